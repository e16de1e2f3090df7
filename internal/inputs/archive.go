package inputs

// This file opens gzip, tar and zip files, and folders. collection.go reads the files inside them. A bundle is a
// snapshot that an earlier run of this tool has saved, as a zip file or a folder.

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/bundle"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/printable"
)

func isZip(head []byte) bool { return bytes.HasPrefix(head, []byte("PK\x03\x04")) }

// isTar looks for the word "ustar" at its fixed place in the header of a tar file.
func isTar(head []byte) bool {
	const magicStart, magicEnd = 257, 262
	return len(head) > magicEnd && string(head[magicStart:magicEnd]) == "ustar"
}

// readGzip reads what a gzip file holds. User data is kept with its gzip layer, because rules check that layer.
func (r *reader) readGzip(p piece) error {
	text, _, err := intake.Unwrap(p.file.head)
	if errors.Is(err, intake.ErrTooManyLayers) {
		return intake.CannotUse(p.source, err.Error(), unpackIt)
	}
	if p.file.isWhole && err == nil && !preflight.IsManifest(text) && boot.IsUserData(text) {
		return r.addUserData(p.source, rawUserData{raw: p.file.head})
	}
	packed := &countingReader{in: p.file.contents()}
	plain, err := gzip.NewReader(packed)
	if err != nil {
		return readError(p.source, err)
	}
	return r.readStream(p.source, r.limitUnpacking(plain, func() int64 { return packed.count }), p.depth+1)
}

// readTar reads each regular file of a tar archive.
func (r *reader) readTar(p piece) error {
	name := p.source
	c := collection{reader: r, name: name, depth: p.depth}
	members := tar.NewReader(p.file.contents())
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return c.finish()
		}
		if err != nil {
			return readError(name, err)
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if header.Size > maxUnpacked { // A sparse file can be larger than its archive.
			return readError(name, errUnpacksTooLarge)
		}
		open := func() (io.ReadCloser, error) { return io.NopCloser(members), nil }
		if err := c.readMember(header.Name, open); err != nil {
			return err
		}
	}
}

// readZipStream reads a zip file that is not on disk.
func (r *reader) readZipStream(p piece) error {
	data, err := p.file.readAll(p.file.contents(), "Save it as a file, and pass its path instead.")
	if err != nil {
		return err
	}
	return r.readZip(p.source, bytes.NewReader(data), int64(len(data)), p.depth)
}

// readZip reads a zip file, which may be a bundle or a collection of files.
func (r *reader) readZip(name string, in io.ReaderAt, size int64, depth int) error {
	archive, err := zip.NewReader(in, size)
	if err != nil {
		return readError(name, zip.ErrFormat)
	}
	if found, err := r.readBundle(name, archive); found {
		return err
	}
	if hasFile(archive, "tfplan") {
		return unrecognised(name, "it is a binary Terraform plan",
			`Run analyze with the output of "terraform show -json `+name+`".`)
	}
	c := collection{reader: r, name: name, depth: depth}
	for _, file := range archive.File {
		if !file.Mode().IsRegular() {
			continue
		}
		open := func() (io.ReadCloser, error) {
			plain, err := file.Open()
			packedSize := func() int64 { return min(size, int64(file.CompressedSize64)) }
			return struct {
				io.Reader
				io.Closer
			}{r.limitUnpacking(plain, packedSize), plain}, err
		}
		if err := c.readMember(file.Name, open); err != nil {
			return err
		}
	}
	return c.finish()
}

// readFolder reads a folder, which may be an unpacked bundle. It skips hidden folders, and follows no link.
func (r *reader) readFolder(root string) error {
	files := os.DirFS(root)
	c := collection{reader: r, name: printable.Line(filepath.ToSlash(filepath.Clean(root)))}
	if found, err := r.readBundle(c.name, files); found {
		return err
	}
	// logdog, the log collector of Bottlerocket, writes these two files.
	c.isLogdog = hasFile(files, "journalctl.log") && hasFile(files, "settings.json")
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return cannotRead(path.Join(c.name, name), err)
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		return c.readMember(name, func() (io.ReadCloser, error) { return files.Open(name) })
	})
	if err != nil {
		return err
	}
	return c.finish()
}

// readBundle reads the files as a bundle. found is false if they are not one, and the caller must then read them.
func (r *reader) readBundle(name string, files fs.FS) (found bool, err error) {
	snapshot, err := bundle.Read(files)
	switch {
	case errors.Is(err, bundle.ErrNotBundle):
		return false, nil
	case err != nil:
		return true, intake.CannotUse(name, err.Error(), "")
	case r.bundle != nil:
		return true, intake.CannotUse(name, "it and "+r.bundleFile+" are both bundles",
			"Analyze each bundle separately.")
	}
	r.bundle = snapshot
	r.bundleFile = name
	return true, nil
}

func hasFile(files fs.FS, name string) bool {
	_, err := fs.Stat(files, name)
	return err == nil
}
