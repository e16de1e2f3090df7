package bundle

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// Write saves a finished snapshot, and reports by their file names. The file appears whole or not at
// all, and only its owner can read it.
func Write(ctx context.Context, path string, snapshot *evidence.Snapshot, toolVersion string, reports map[string][]byte) error {
	err := replace(path, func(w io.Writer) error { return pack(ctx, w, snapshot, toolVersion, reports) })
	if err == nil {
		return nil
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err // its path is the temporary file's
	}
	return fmt.Errorf("the bundle %s was not written: %w", path, err)
}

// Place chooses where to write a bundle that was asked for at the path, so that nothing is lost. Only a
// complete run may replace a file, and only an earlier bundle. If the place is another, why says why.
func Place(path string, complete bool) (place, why string) {
	if _, err := os.Lstat(path); err != nil {
		return path, ""
	}
	switch {
	case !IsUntouched(path):
		why = path + " exists and is not a bundle"
	case !complete:
		why = "this run was cut short, and " + path + " holds an earlier bundle"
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

// IsUntouched says whether the file is a bundle to which no one has added anything.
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

// replace writes beside the path and then renames, so that a failure harms no earlier file.
func replace(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it exists and is not a regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".eksjoin-doctor-*.tmp")
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // the first error says more
	}
	return err
}

func pack(ctx context.Context, w io.Writer, snapshot *evidence.Snapshot, toolVersion string, reports map[string][]byte) error {
	index := describe(snapshot, toolVersion)
	archive := zip.NewWriter(w)
	add := func(f file) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: index.CreatedAt}
		header.SetMode(0o600)
		out, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		sum := sha256.Sum256(f.data)
		index.Members = append(index.Members, member{f.name, f.source, int64(len(f.data)), hex.EncodeToString(sum[:])})
		_, err = out.Write(f.data)
		return err
	}
	addJSON := func(name string, value any) error {
		data, err := json.MarshalIndent(value, "", " ")
		if err != nil {
			return err
		}
		if len(data) > maxMember {
			return fmt.Errorf("the evidence is over %d MB: diagnose one group at a time", maxMember>>20)
		}
		return add(file{name: name, data: append(data, '\n')})
	}

	for _, name := range slices.Sorted(maps.Keys(reports)) {
		if err := add(file{name: safeName(name), data: reports[name]}); err != nil {
			return err
		}
	}
	for f := range plainFiles(snapshot) {
		if err := add(f); err != nil {
			return err
		}
	}
	if err := addJSON(snapshotName, snapshot); err != nil {
		return err
	}
	if err := addJSON(manifestName, index); err != nil {
		return err
	}
	return errors.Join(archive.Close(), ctx.Err())
}

func describe(snapshot *evidence.Snapshot, toolVersion string) manifest {
	m := manifest{
		Format: formatName, FormatVersion: formatVersion, ToolVersion: toolVersion,
		CreatedAt: time.Now().UTC().Truncate(time.Second), Purpose: snapshot.Purpose,
		Targets: []target{}, Gaps: append([]evidence.Gap{}, snapshot.Gaps...), Redactions: append([]evidence.Redaction{}, snapshot.Redactions...),
	}
	for _, cluster := range snapshot.Clusters {
		m.Gaps = append(m.Gaps, cluster.Gaps...)
		for _, group := range cluster.Groups {
			m.Targets = append(m.Targets, target{cluster.Account, cluster.Region, cluster.Name, group.Name})
			m.Gaps = append(m.Gaps, group.Gaps...)
		}
	}
	return m
}
