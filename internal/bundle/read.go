package bundle

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"eksjoin-doctor/internal/evidence"
)

// This file opens a bundle, and checks each of its files against the manifest that lists them.

// The most bytes that are unpacked, so that a hostile zip file cannot fill the memory.
const (
	maxManifest = 16 << 20
	maxMember   = 256 << 20
	maxTotal    = 4 * maxMember
)

// ErrNotBundle says that a zip file or folder has no manifest of a bundle.
var ErrNotBundle = errors.New("not a bundle")

// Read checks a bundle's zip file or unpacked folder, and returns its snapshot.
func Read(files fs.FS) (*evidence.Snapshot, error) {
	// Someone may have unpacked the bundle, and zipped its folder again.
	nested, _ := fs.Glob(files, "*/"+manifestName)
	for _, name := range append([]string{manifestName}, nested...) {
		index, err := readManifest(files, name)
		if errors.Is(err, ErrNotBundle) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return readSnapshot(files, path.Dir(name), index)
	}
	return nil, ErrNotBundle
}

func damaged(format string, args ...any) error {
	problem := fmt.Sprintf(format, args...)
	return fmt.Errorf("the bundle is damaged or was edited (%s): ask for a new copy", problem)
}

func readManifest(files fs.FS, name string) (manifest, error) {
	var text bytes.Buffer
	var version struct {
		Format        string `json:"format"`
		FormatVersion int    `json:"formatVersion"`
		ToolVersion   string `json:"toolVersion"`
	}
	err := copyMember(&text, files, name, maxManifest)
	if err == nil {
		err = json.Unmarshal(text.Bytes(), &version)
	}
	if err != nil || version.Format != formatName {
		// If a snapshot is beside it, this is a damaged bundle, and not some other program's manifest.
		if _, err := fs.Stat(files, path.Join(path.Dir(name), snapshotName)); err == nil {
			return manifest{}, damaged("its manifest cannot be read")
		}
		return manifest{}, ErrNotBundle
	}
	if version.FormatVersion > formatVersion {
		return manifest{}, fmt.Errorf("the bundle has the newer format %d, from eksjoin-doctor %q, "+
			"and this version reads only up to format %d: upgrade eksjoin-doctor",
			version.FormatVersion, version.ToolVersion, formatVersion)
	}
	var index manifest
	if json.Unmarshal(text.Bytes(), &index) != nil {
		return manifest{}, damaged("its manifest cannot be read")
	}
	return index, nil
}

// readSnapshot checks the size and the checksum of every member, and decodes the snapshot.
func readSnapshot(files fs.FS, folder string, index manifest) (*evidence.Snapshot, error) {
	var total int64
	for _, member := range index.Members {
		const overheadPerFile = 1024 // So that very many empty files reach the limit too.
		total += member.Size + overheadPerFile
		if member.Size < 0 || member.Size > maxMember || total > maxTotal {
			return nil, fmt.Errorf("the bundle unpacks to more than %d MB in one file or %d MB in all: "+
				"ask for a bundle of a single group", maxMember>>20, maxTotal>>20)
		}
	}
	var text bytes.Buffer
	for _, member := range index.Members {
		if !fs.ValidPath(member.Name) {
			return nil, damaged("its manifest lists the invalid file name %q", member.Name)
		}
		sum := sha256.New()
		var out io.Writer = sum
		if member.Name == snapshotName {
			out = io.MultiWriter(sum, &text)
		}
		// One extra byte is read, so that a file that has grown gets the wrong checksum.
		err := copyMember(out, files, path.Join(folder, member.Name), member.Size+1)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, damaged("%q is missing", member.Name)
		}
		if err != nil || hex.EncodeToString(sum.Sum(nil)) != member.SHA256 {
			return nil, damaged("%q has the wrong checksum", member.Name)
		}
	}
	var snapshot evidence.Snapshot
	if json.Unmarshal(text.Bytes(), &snapshot) != nil {
		return nil, damaged("its snapshot cannot be read")
	}
	return &snapshot, nil
}

func copyMember(out io.Writer, files fs.FS, name string, limit int64) error {
	in, err := files.Open(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.LimitReader(in, limit))
	return errors.Join(err, in.Close())
}
