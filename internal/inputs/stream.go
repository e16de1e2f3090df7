package inputs

// This file reads the start of a file, so that its kind can be recognised before the rest is read.

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"

	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/paste"
)

const (
	// headSize is how much of a file is read to recognise it. Only logs, archives and JSON are longer.
	headSize = 2 * intake.MaxUserData
	// maxInMemory is the largest size of a file that must be read whole: a JSON document, or a zip file that is
	// not on disk.
	maxInMemory = 128 << 20
	// maxNesting is the most archives, compressions and encodings that may be inside one another.
	maxNesting = 6
)

// openFile is a file whose start has been read into memory.
type openFile struct {
	name string
	head []byte
	// isWhole is true if head is all of the file. Otherwise the remainder can be read from rest, once.
	isWhole bool
	rest    io.Reader
}

// contents returns a reader of the whole file from its start. It can be used only once.
func (in *openFile) contents() io.Reader { return io.MultiReader(bytes.NewReader(in.head), in.rest) }

// readAll reads r into memory. If it is too large, the error ends in the advice.
func (in *openFile) readAll(r io.Reader, advice string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxInMemory+1))
	if err != nil {
		return nil, readError(in.name, err)
	}
	if len(data) > maxInMemory {
		return nil, intake.CannotUse(in.name, fmt.Sprintf("it is larger than %d MB", maxInMemory>>20), advice)
	}
	return data, nil
}

// readStream reads the start of a file, works out its kind, and reads it as that. depth counts the archives and
// encodings around it.
func (r *reader) readStream(name string, from io.Reader, depth int) error {
	if depth > maxNesting {
		problem := fmt.Sprintf("it has more than %d layers of archives, compression or base64", maxNesting)
		return intake.CannotUse(name, problem, unpackIt)
	}
	head, err := io.ReadAll(io.LimitReader(from, headSize))
	if err != nil {
		return readError(name, err)
	}
	in := &openFile{name: name, head: head, isWhole: len(head) < headSize, rest: from}
	p, decodeErr := in.piece(depth)
	// Note the names of the cluster, region and node group, from the first file that mentions any.
	// A later file may be about another cluster, so its names are not mixed in.
	if len(p.verbatim) <= paste.MaxSize && !unwrap.StartsUserData(p.verbatim) {
		r.node.names = cmp.Or(r.node.names, paste.NamesIn(p.verbatim))
	}
	if kind, err := r.readPiece(p); kind != "" {
		return err
	}
	switch {
	case decodeErr != nil:
		return decodeErr
	case depth > 0:
		return notEvidence(name, p.verbatim)
	}
	// A readable text that the user gave is no error. The report then says what to collect.
	r.skip(name, notEvidence(name, p.verbatim))
	return nil
}

// piece makes the piece for the file. If the file is not text, it returns an error and also a piece with no text,
// which may still match an archive.
func (in *openFile) piece(depth int) (piece, error) {
	p := piece{source: in.name}
	text, err := in.decode()
	if in.isWhole {
		p = wholePiece(in.name, text)
	}
	p.verbatim = text
	p.file = in
	p.depth = depth
	p.split = sync.OnceValue(func() paste.Text { return paste.Split(text) })
	return p, err
}

// decode returns the start of the file as text. A JSON document is read to its end.
func (in *openFile) decode() (string, error) {
	decoded, err := intake.DecodeBytes(in.head)
	if err != nil {
		return "", readError(in.name, err)
	}
	text := string(decoded)
	switch {
	case strings.TrimSpace(text) == "":
		return "", unrecognised(in.name, "it is empty", "Check the command that wrote it.")
	case !intake.IsText(decoded):
		return "", notText(in.name, text)
	case in.isWhole || !startsJSONDocument(withoutPrompts(text)):
		return text, nil
	}
	data, err := in.readAll(intake.Decode(in.contents()), "Plan or list fewer resources at a time.")
	in.head = data // This is the whole file.
	return string(data), err
}

// startsWith turns a test of a file's first bytes into a test of a piece.
func startsWith(test func(head []byte) bool) func(piece) bool {
	return func(p piece) bool { return p.file != nil && test(p.file.head) }
}

// textStart returns enough of a text to recognise its format.
func textStart(text string) string {
	const enough = 4096
	return text[:min(len(text), enough)]
}
