package unwrap

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file reads MIME with Go's own packages, as nodeadm and Karpenter do. They refuse some documents that
// cloud-init accepts.

// ReadAsNodeadm reads user data as nodeadm does, and returns the bodies of its NodeConfig parts. The error is a
// [*SyntaxError].
func ReadAsNodeadm(text trace.Text) (configs []trace.Text, isMultipart bool, err error) {
	parts := newStrictReader(text)
	if parts == nil {
		return nil, false, nil
	}
	for {
		part, err := parts.reader.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF means that the closing boundary is missing
			return configs, true, nil
		}
		if err != nil {
			return nil, true, parts.syntaxError(err)
		}
		header := part.Header.Get("Content-Type")
		mediaType, _, err := mime.ParseMediaType(header)
		if err != nil && header != "" {
			return nil, true, parts.contentTypeError(header, err)
		}
		body, err := parts.readBody(part)
		if err != nil {
			return nil, true, err
		}
		if mediaType == NodeConfig {
			configs = append(configs, body)
		}
	}
}

// ReadAsKarpenter reads user data as Karpenter does, before it writes the parts again. Unlike nodeadm, it lets the text
// end at any boundary, and does not parse the content types. The error is a [*SyntaxError].
func ReadAsKarpenter(text trace.Text) (isMultipart bool, err error) {
	parts := newStrictReader(text)
	if parts == nil {
		return false, nil
	}
	for {
		part, err := parts.reader.NextPart()
		if errors.Is(err, io.EOF) {
			return true, nil
		}
		if err != nil {
			return true, parts.syntaxError(err)
		}
		if _, err := parts.readBody(part); err != nil {
			return true, err
		}
	}
}

// strictReader is Go's reader of parts. That gives no positions, so this finds them by searching the text.
type strictReader struct {
	reader *multipart.Reader
	text   trace.Text
	// offset is the end of the last body that was found.
	offset int
}

// newStrictReader returns nil if the text does not start with the headers of a multipart document.
func newStrictReader(text trace.Text) *strictReader {
	message, err := mail.ReadMessage(strings.NewReader(text.String()))
	if err != nil {
		return nil
	}
	mediaType, options, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil || !strings.HasPrefix(mediaType, "multipart/") {
		return nil
	}
	return &strictReader{reader: multipart.NewReader(message.Body, options["boundary"]), text: text}
}

// find returns the offset of some text after the last body. If it is not there, find returns the end of that body.
func (s *strictReader) find(wanted string) (offset int, found bool) {
	distance := strings.Index(s.text.String()[s.offset:], wanted)
	return s.offset + max(distance, 0), distance >= 0
}

func (s *strictReader) readBody(part *multipart.Part) (trace.Text, error) {
	body, err := io.ReadAll(part)
	if err != nil {
		return trace.Text{}, s.syntaxError(err)
	}
	start, found := s.find(string(body))
	if !found {
		return s.text.From(s.offset).Derive(string(body)), nil // the reader has decoded it
	}
	s.offset = start + len(body)
	return s.text.Slice(start, s.offset), nil
}

func (s *strictReader) contentTypeError(header string, err error) error {
	start, _ := s.find(header)
	return &SyntaxError{
		At:      s.text.Between(start, start+len(header)),
		Message: fmt.Sprintf("the Content-Type is not valid (%v)", err),
	}
}

// malformedHeader matches Go's error for a line among the headers that is not a header, and captures that line.
var malformedHeader = regexp.MustCompile(`malformed MIME header(?: initial line| line|: missing colon)?: "?([^"\\]*)`)

// syntaxError gives a place and a plainer message to an error of Go's reader.
func (s *strictReader) syntaxError(err error) error {
	if match := malformedHeader.FindStringSubmatch(err.Error()); match != nil {
		newline, _ := s.find("\n" + match[1])
		return &SyntaxError{
			Kind:    NoBlankLine,
			At:      lineAt(s.text, newline+1),
			Message: "there is no blank line after the part's headers",
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		lastLine := strings.LastIndexByte(strings.TrimRight(s.text.String(), " \t\r\n"), '\n') + 1
		return &SyntaxError{
			Kind:    NoClosingBoundary,
			At:      lineAt(s.text, lastLine),
			Message: "the closing boundary is missing",
		}
	}
	return &SyntaxError{At: lineAt(s.text, 0), Message: err.Error()}
}
