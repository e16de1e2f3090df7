package bundle

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file puts a bundle, which is a zip file of a snapshot and its reports, on the disk without harming a file
// that is already there. ChoosePath says where it may go, and Write saves it there.

// WriteFile saves data that is already in memory, such as a packed bundle. The file appears whole or not at all,
// and only its owner can read it.
func WriteFile(path string, data []byte) error {
	return withoutTempPath(writeAtomically(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}))
}

// Write packs a bundle and saves it, replacing any file at the path. The snapshot must already be masked. reports
// holds the content of each report by its file name. The file appears whole or not at all, and only its owner can
// read it.
func Write(
	ctx context.Context, path string, snapshot *evidence.Snapshot, toolVersion string, reports map[string][]byte,
) error {
	err := writeAtomically(path, func(w io.Writer) error { return pack(ctx, w, snapshot, toolVersion, reports) })
	if err != nil {
		return fmt.Errorf("the bundle %s was not written: %w", path, withoutTempPath(err))
	}
	return nil
}

// ChoosePath returns where to save a bundle so that no file is lost. That is the path that the user asked for, if
// it is free, or if it holds an earlier bundle and this run is complete (it was not cut short). Otherwise it is the
// first free name like "NAME-2.zip", and why tells the user the reason.
func ChoosePath(path string, complete bool) (place, why string) {
	if !exists(path) {
		return path, ""
	}
	switch {
	case !IsUntouched(path):
		why = path + " already exists, and may hold files of your own"
	case !complete:
		why = "this run did not finish, and " + path + " holds an earlier bundle"
	default:
		return path, ""
	}
	extension := filepath.Ext(path)
	for n := 2; ; n++ {
		place = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, extension), n, extension)
		if !exists(place) {
			return place, why
		}
	}
}

// exists reports whether anything is at the path, even a broken link. Any error counts as "no", because writing
// there then fails with a better message.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsUntouched reports whether the file is a bundle to which no one has added anything. It only counts the files
// in the zip, and does not check their content.
func IsUntouched(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer func() { _ = archive.Close() }() // it was only read
	listed, err := readManifest(archive, manifestName)
	// The manifest lists every file of the bundle but itself.
	return err == nil && len(archive.File) == len(listed.Members)+1
}

// writeAtomically writes a temporary file beside the path and then renames it, so that a failure harms no
// earlier file.
func writeAtomically(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it exists and is not a regular file")
	}
	// CreateTemp makes a file that only its owner can read.
	file, err := os.CreateTemp(filepath.Dir(path), ".eksjoin-doctor-*.tmp")
	if err != nil {
		return err
	}
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close()) // The file is always closed, and the first error is kept.
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // If this fails too, the first error is still the one to report.
	}
	return err
}

// withoutTempPath removes the path from a file error, because the name of the temporary file would only confuse.
func withoutTempPath(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}
