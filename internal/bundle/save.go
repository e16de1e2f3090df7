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

// This file puts a bundle on the disk without harming a file that is already there.

// WriteFile saves the data in the same way as Write.
func WriteFile(path string, data []byte) error {
	return withoutTempPath(writeAtomically(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}))
}

// Write saves a masked snapshot, and reports by their file names, as a bundle. The file appears whole or not
// at all, and only its owner can read it.
func Write(
	ctx context.Context, path string, snapshot *evidence.Snapshot, toolVersion string, reports map[string][]byte,
) error {
	err := writeAtomically(path, func(w io.Writer) error { return pack(ctx, w, snapshot, toolVersion, reports) })
	if err != nil {
		return fmt.Errorf("the bundle %s was not written: %w", path, withoutTempPath(err))
	}
	return nil
}

// ChoosePath chooses the path for a bundle that the user asked for at the given path, so that no file is lost. Only
// a complete run may replace a file, and only if that file is an earlier bundle. If ChoosePath chooses another
// path, it also returns the reason.
func ChoosePath(path string, complete bool) (place, why string) {
	if _, err := os.Lstat(path); err != nil {
		return path, ""
	}
	switch {
	case !IsUntouched(path):
		why = path + " exists and is not a bundle"
	case !complete:
		why = "this run did not finish, and " + path + " holds an earlier bundle"
	default:
		return path, ""
	}
	extension := filepath.Ext(path)
	for n := 2; ; n++ {
		place = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, extension), n, extension)
		if _, err := os.Lstat(place); err != nil {
			return place, why
		}
	}
}

// IsUntouched reports whether the file is a bundle to which no one has added anything.
func IsUntouched(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer func() { _ = archive.Close() }() // it was only read
	index, err := readManifest(archive, manifestName)
	return err == nil && len(archive.File) == len(index.Members)+1
}

// writeAtomically writes a temporary file beside the path and then renames it, so that a failure harms no
// earlier file.
func writeAtomically(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it exists and is not a regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".eksjoin-doctor-*.tmp")
	if err != nil {
		return err
	}
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close())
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
