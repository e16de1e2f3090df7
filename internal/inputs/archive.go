package inputs

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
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

const (
	maxMembers = 20_000
	// maxLogs bounds the snapshot, as each log may keep an excerpt.
	maxLogs     = 64
	maxUnpacked = 4 << 30
	// Past freeUnpacked bytes, data may unpack to at most maxRatio times its size. Logs reach about 50.
	freeUnpacked = 32 << 20
	maxRatio     = 250
)

var errBomb = fmt.Errorf("it unpacks to over %d GB, or over %d times its size", maxUnpacked>>30, maxRatio)

func isZip(head []byte) bool { return bytes.HasPrefix(head, []byte("PK\x03\x04")) }
func isTar(head []byte) bool { return len(head) > 262 && string(head[257:262]) == "ustar" }

// readError says what to do about a failed read of a file that may be compressed.
func readError(name string, err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, errBomb):
		return fmt.Errorf("%s is refused, because %w: unpack it, and give the logs that matter", name, errBomb)
	case corrupt, errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader),
		errors.Is(err, tar.ErrHeader), errors.Is(err, zip.ErrFormat), errors.Is(err, zip.ErrChecksum):
		return fmt.Errorf("%s is cut short or damaged: copy or download it again", name)
	}
	return unreadable(name, err)
}

type countingReader struct {
	in    io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	c.count += int64(n)
	return n, err
}

// guardedReader stops unpacking at the limits.
type guardedReader struct {
	countingReader
	total  *int64
	packed func() int64
}

func (r *reader) guard(plain io.Reader, packed func() int64) io.Reader {
	return &guardedReader{countingReader{in: plain}, &r.unpacked, packed}
}

func (g *guardedReader) Read(p []byte) (int, error) {
	n, err := g.countingReader.Read(p)
	if *g.total += int64(n); *g.total > maxUnpacked || *g.total > freeUnpacked && g.count > 1<<20 && g.count > maxRatio*g.packed() {
		return 0, errBomb
	}
	return n, err
}

func (r *reader) gzip(p piece) error {
	text, _, err := intake.Unwrap(p.file.head)
	if errors.Is(err, intake.ErrTooManyLayers) {
		return fmt.Errorf("%s is refused, because %w: unpack it first", p.source, err)
	}
	if p.file.whole && err == nil && !preflight.IsManifest(text) && boot.IsUserData(text) {
		return r.addUserData(p.source, userData{raw: p.file.head})
	}
	packed := &countingReader{in: p.file.all()}
	plain, err := gzip.NewReader(packed)
	if err != nil {
		return readError(p.source, err)
	}
	return r.stream(p.source, r.guard(plain, func() int64 { return packed.count }), p.depth+1)
}

func (r *reader) tar(p piece) error {
	name := p.source
	c := collection{reader: r, name: name, depth: p.depth}
	for members := tar.NewReader(p.file.all()); ; {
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
		if header.Size > maxUnpacked { // a sparse member is larger than its archive
			return readError(name, errBomb)
		}
		open := func() (io.ReadCloser, error) { return io.NopCloser(members), nil }
		if err := c.member(header.Name, open); err != nil {
			return err
		}
	}
}

// zipStream reads a zip file that is not on disk.
func (r *reader) zipStream(p piece) error {
	data, err := p.file.inMemory(p.file.all(), "save it as a file, and give its path")
	if err != nil {
		return err
	}
	return r.zip(p.source, bytes.NewReader(data), int64(len(data)), p.depth)
}

func (r *reader) zip(name string, in io.ReaderAt, size int64, depth int) error {
	archive, err := zip.NewReader(in, size)
	if err != nil {
		return readError(name, zip.ErrFormat)
	}
	if found, err := r.readBundle(name, archive); found {
		return err
	}
	if _, err := fs.Stat(archive, "tfplan"); err == nil {
		return unrecognised(name, "it is a binary Terraform plan: give the output of terraform show -json "+name)
	}
	c := collection{reader: r, name: name, depth: depth}
	for _, file := range archive.File {
		open := func() (io.ReadCloser, error) {
			plain, err := file.Open()
			packed := func() int64 { return min(size, int64(file.CompressedSize64)) }
			return struct {
				io.Reader
				io.Closer
			}{r.guard(plain, packed), plain}, err
		}
		if file.Mode().IsRegular() {
			if err := c.member(file.Name, open); err != nil {
				return err
			}
		}
	}
	return c.finish()
}

// folder reads regular files only, and follows no link.
func (r *reader) folder(root string) error {
	files := os.DirFS(root)
	c := collection{reader: r, name: printable.Line(filepath.ToSlash(filepath.Clean(root)))}
	if found, err := r.readBundle(c.name, files); found {
		return err
	}
	_, noJournal := fs.Stat(files, "journalctl.log")
	_, noSettings := fs.Stat(files, "settings.json")
	c.logdog = noJournal == nil && noSettings == nil
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return unreadable(path.Join(c.name, name), err)
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		return c.member(name, func() (io.ReadCloser, error) { return files.Open(name) })
	})
	if err != nil {
		return err
	}
	return c.finish()
}

func (r *reader) readBundle(name string, files fs.FS) (found bool, err error) {
	snapshot, err := bundle.Read(files)
	switch {
	case errors.Is(err, bundle.ErrNotBundle):
		return false, nil
	case err != nil:
		return true, fmt.Errorf("%s: %w", name, err)
	case r.bundle != nil:
		return true, fmt.Errorf("%s and %s are both bundles: analyze each on its own", r.bundleFile, name)
	}
	r.bundle = snapshot
	r.bundleFile = name
	return true, nil
}
