package bundle

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	"eksjoin-doctor/internal/evidence"
)

// Bytes returns what Write would save, for a caller that may have to wait for room on the disk.
func Bytes(snapshot *evidence.Snapshot, toolVersion string, reports map[string][]byte) ([]byte, error) {
	var packed bytes.Buffer
	err := pack(context.Background(), &packed, snapshot, toolVersion, reports)
	return packed.Bytes(), err
}

// WriteFile saves the data as Write does: whole or not at all, and for its owner alone.
func WriteFile(path string, data []byte) error {
	err := replace(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err // its path is the temporary file's
	}
	return err
}
