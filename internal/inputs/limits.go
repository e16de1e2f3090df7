package inputs

// This file limits how much an archive may unpack to.

import (
	"io"
)

const (
	// maxMembers is the most files that an archive or a folder may hold.
	maxMembers = 20_000
	// maxLogs limits the size of the snapshot, because an excerpt of each log is kept.
	maxLogs = 64
	// maxUnpacked is the most bytes that all compressed input together may unpack to.
	maxUnpacked = 4 << 30
	// maxRatio is how many times its own size one file may unpack to. Real logs reach about 50.
	maxRatio = 250
	// maxRatio applies only once all input has unpacked to alwaysAllowedBytes, and that file to smallFile.
	alwaysAllowedBytes = 32 << 20
	smallFile          = 1 << 20
)

// countingReader counts the bytes that are read through it.
type countingReader struct {
	in    io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	c.count += int64(n)
	return n, err
}

// unpackLimiter reads unpacked data, and fails when there is too much of it. A small file could otherwise
// unpack for ever.
type unpackLimiter struct {
	countingReader
	// allUnpacked counts the bytes of all files, and is shared by their limiters.
	allUnpacked *int64
	// packedSize returns how many compressed bytes this file has used.
	packedSize func() int64
}

func (r *reader) limitUnpacking(plain io.Reader, packedSize func() int64) io.Reader {
	return &unpackLimiter{countingReader: countingReader{in: plain}, allUnpacked: &r.unpacked, packedSize: packedSize}
}

func (l *unpackLimiter) Read(p []byte) (int, error) {
	n, err := l.countingReader.Read(p)
	*l.allUnpacked += int64(n)
	tooLarge := *l.allUnpacked > maxUnpacked
	ratioApplies := *l.allUnpacked > alwaysAllowedBytes && l.count > smallFile
	if tooLarge || (ratioApplies && l.count > maxRatio*l.packedSize()) {
		return 0, errUnpacksTooLarge
	}
	return n, err
}
