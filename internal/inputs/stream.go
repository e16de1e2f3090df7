package inputs

import (
	"bytes"
	"cmp"
	"errors"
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
	// maxInMemory bounds what cannot be streamed: a JSON document, or a zip file that is not on disk.
	maxInMemory = 128 << 20
	// maxNesting bounds archives, compression and encodings within one another.
	maxNesting = 6
)

// errUnrecognised marks a file that is none of the kinds that analyze reads.
var errUnrecognised = errors.New("is not recognised")

func unrecognised(name, why string) error {
	return fmt.Errorf("%s %w, because %s", name, errUnrecognised, why)
}

const saveWhole = "save the command's whole output to a file with >"

const whatIsRead = "give a tool's error, kubectl's output, user data, a node's log, a bundle, " +
	"a Terraform plan as JSON, or the source of Terraform, eksctl or CloudFormation"

// input is a file whose start has been read.
type input struct {
	name string
	head []byte
	// whole says that head is all of the file. Otherwise rest follows it.
	whole bool
	rest  io.Reader
}

func (in *input) all() io.Reader { return io.MultiReader(bytes.NewReader(in.head), in.rest) }

func (in *input) inMemory(r io.Reader, advice string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxInMemory+1))
	if err != nil {
		return nil, readError(in.name, err)
	}
	if len(data) > maxInMemory {
		return nil, fmt.Errorf("%s is over %d MB: %s", in.name, maxInMemory>>20, advice)
	}
	return data, nil
}

func (r *reader) stream(name string, from io.Reader, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("%s is packed or encoded more than %d times over: unpack it first", name, maxNesting)
	}
	head, err := io.ReadAll(io.LimitReader(from, headSize))
	if err != nil {
		return readError(name, err)
	}
	in := &input{name: name, head: head, whole: len(head) < headSize, rest: from}
	p, notText := in.piece(depth)
	if len(p.exact) <= paste.MaxSize && !unwrap.StartsUserData(p.exact) {
		r.names = cmp.Or(r.names, paste.NamesIn(p.exact))
	}
	if kind, err := r.read(p); kind != "" {
		return err
	}
	switch {
	case notText != nil:
		return notText
	case depth > 0:
		return unrecognised(name, whyUnknown(p.exact))
	}
	r.skip(name, whyUnknown(p.exact))
	return nil
}

// piece decodes the file. With an error, the piece has no text, and only a test of its bytes can take it.
func (in *input) piece(depth int) (piece, error) {
	p := piece{source: in.name}
	text, err := in.text()
	if in.whole {
		p = wholePiece(in.name, text)
	}
	p.exact = text
	p.file = in
	p.depth = depth
	p.split = sync.OnceValue(func() paste.Text { return paste.Split(text) })
	return p, err
}

// text is the file's start, or all of a JSON document.
func (in *input) text() (string, error) {
	decoded, err := intake.DecodeBytes(in.head)
	if err != nil {
		return "", readError(in.name, err)
	}
	text := string(decoded)
	switch {
	case strings.TrimSpace(text) == "":
		return "", unrecognised(in.name, "it is empty: check the command that wrote it")
	case !intake.IsText(decoded):
		return "", unrecognised(in.name, whyNotText(text))
	case in.whole || !startsJSONDocument(withoutPrompts(text)):
		return text, nil
	}
	data, err := in.inMemory(intake.Decode(in.all()), "plan or show fewer resources at a time")
	in.head = data
	return string(data), err
}

// startsWith makes a test of a file's first bytes.
func startsWith(test func(head []byte) bool) func(piece) bool {
	return func(p piece) bool { return p.file != nil && test(p.file.head) }
}

// opening is as much of a text as shows its form.
func opening(text string) string { return text[:min(len(text), 4096)] }

// whyUnknown says why a text is no evidence, and names the near misses that people give.
func whyUnknown(text string) string {
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "-----") && strings.Contains(text, "|  "):
		return "it is a table of the AWS CLI: run the command again with --output json"
	case start == "None" || start == "null":
		return "it holds the AWS CLI's answer for no value: check the command's --query"
	case strings.Contains(text, `"schemaVersion"`) && strings.Contains(text, `"findings"`):
		return "it is a report, not evidence: give the bundle or the files that it was made from"
	}
	return "it holds no evidence of a node: " + whatIsRead
}
