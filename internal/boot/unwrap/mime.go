package unwrap

import (
	"cmp"
	"io"
	"mime/quotedprintable"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file splits MIME as cloud-init does, with Python's email package. That package accepts almost anything, and
// Go's does not, so this is written by hand. mime_strict.go reads MIME as nodeadm and Karpenter do.

// The content types that matter to a node.
const (
	ShellScript = "text/x-shellscript"
	CloudConfig = "text/cloud-config"
	Boothook    = "text/cloud-boothook"
	NodeConfig  = "application/node.eks.aws"
	Jinja       = "text/jinja2"
	// NotMultipart is the type of user data that is not MIME, and that cloud-init does not recognise.
	NotMultipart = "text/x-not-multipart"

	plainText = "text/plain"
)

// Part is one part of the user data, as cloud-init sees it.
type Part struct {
	Type     string
	Filename string
	Body     trace.Text
	// TypeAt is the value of the Content-Type header. If there is no such header, it is the part's first line.
	TypeAt trace.Span
	// Merges says that the part asks for its lists to be added to those of earlier parts.
	Merges bool
}

// Message is the whole user data, as cloud-init sees it.
type Message struct {
	Parts []Part
	// Multipart says that the user data has headers that give it a multipart type.
	Multipart bool
	Boundary  string
	// TypeAt is the value of the Content-Type header.
	TypeAt trace.Span
	// Closed says that the closing boundary is there.
	Closed bool
	// Unread holds the text before the first boundary, and after the closing one.
	Unread []trace.Text
	// Err is ErrLimit, or nil.
	Err error
}

// CloudInit splits user data into the parts that cloud-init hands to its handlers.
func CloudInit(text trace.Text) *Message {
	// cloud-init looks for the header only in this many bytes.
	const headSize = 4096
	if head := text.Slice(0, headSize).String(); strings.Contains(strings.ToLower(head), "mime-version:") {
		return Multipart(text)
	}
	whole := Part{Type: cmp.Or(TypeByOpening(text.String()), NotMultipart), Body: text, TypeAt: lineAt(text, 0)}
	return &Message{Parts: []Part{whole}}
}

// Multipart splits user data by its headers, as a reader does that needs no MIME-Version header.
func Multipart(text trace.Text) *Message {
	message := &Message{}
	message.read(text, 0)
	return message
}

// The limits of a MIME document.
const (
	maxParts     = 200
	maxMIMEDepth = 10
)

// read adds a part to the message. If the part is itself multipart, read adds the parts inside it.
func (m *Message) read(text trace.Text, depth int) {
	if depth > maxMIMEDepth || len(m.Parts) > maxParts {
		m.Err = ErrLimit
		return
	}
	fields, body := readHeaders(text)
	contentType := fields["content-type"]
	mediaType, _, _ := contentType.Cut(";")
	typeName := mediaType.TrimSpace()
	part := Part{Type: strings.ToLower(typeName.String()), Body: body, TypeAt: typeName.Span()}
	// A type that is missing, or is not written like text/plain, counts as plain text.
	if strings.Count(part.Type, "/") != 1 {
		part.Type = plainText
	}
	if mediaType.Len() == 0 {
		part.TypeAt = lineAt(text, 0)
	}
	if !strings.HasPrefix(part.Type, "multipart/") {
		m.add(part, fields)
		return
	}
	boundary := optionValue(contentType, boundaryOption)
	innerParts, isClosed := m.splitAtBoundary(body, boundary)
	if depth == 0 {
		m.Multipart = true
		m.Boundary = boundary
		m.Closed = isClosed
		m.TypeAt = contentType.TrimSpace().Span()
	}
	for _, inner := range innerParts {
		m.read(inner, depth+1)
	}
}

// splitAtBoundary returns the texts between the boundary lines of a body. It adds the text outside them to m.Unread.
func (m *Message) splitAtBoundary(body trace.Text, boundary string) (parts []trace.Text, isClosed bool) {
	const noBoundaryYet = -1
	partStart := noBoundaryYet
	lineEnd := 0
	for line := range strings.Lines(body.String()) {
		lineStart := lineEnd
		lineEnd += len(line)
		trimmed := strings.TrimRight(line, " \t\r\n")
		isClosing := trimmed == "--"+boundary+"--"
		if boundary == "" || (trimmed != "--"+boundary && !isClosing) {
			continue
		}
		if partStart == noBoundaryYet {
			m.Unread = append(m.Unread, body.Slice(0, lineStart))
		} else if lineStart > partStart {
			parts = append(parts, withoutLineEnd(body.Slice(partStart, lineStart)))
		}
		if isClosing {
			m.Unread = append(m.Unread, body.From(lineEnd))
			return parts, true
		}
		partStart = lineEnd
	}
	if partStart == noBoundaryYet {
		m.Unread = append(m.Unread, body)
		return nil, false
	}
	return append(parts, withoutLineEnd(body.From(partStart))), false
}

func withoutLineEnd(text trace.Text) trace.Text {
	return text.Slice(0, len(strings.TrimSuffix(strings.TrimSuffix(text.String(), "\n"), "\r")))
}

// add decodes a part's body, works out the type that cloud-init gives it, and adds it to the message.
func (m *Message) add(part Part, fields headers) {
	part.Filename = optionValue(fields["content-disposition"], filenameOption)
	part.Merges = fields["merge-type"].Len() > 0 || fields["x-merge-type"].Len() > 0
	switch strings.ToLower(fields["content-transfer-encoding"].TrimSpace().String()) {
	case "base64":
		decoded, err := Decode(part.Body)
		part.Body = decoded
		m.Err = cmp.Or(m.Err, err)
	case "quoted-printable":
		decoded, _ := io.ReadAll(quotedprintable.NewReader(strings.NewReader(part.Body.String())))
		part.Body = part.Body.Derive(string(decoded))
	}
	if isCompressed := strings.Contains(part.Type, "zip") || strings.Contains(part.Type, "x-compress"); isCompressed {
		part.Type = plainText
	}
	// For these types, cloud-init trusts the first line more than the header.
	if part.Type == plainText || part.Type == NotMultipart || part.Type == ShellScript {
		part.Type = cmp.Or(TypeByOpening(part.Body.String()), part.Type)
	}
	m.Parts = append(m.Parts, part)
}

// headers holds the value of each header, by its name in lower case.
type headers map[string]trace.Text

var (
	// headerLine matches a line that Python reads as a header, or as the continuation of one. A header's name may have
	// any printable ASCII character but a space or a colon.
	headerLine = regexp.MustCompile(`^([!-9;-~]*:|[\t ]|From )`)
	// These capture an option's value, as in ; boundary="//". The first group is for a value in quotes, and the
	// second for one without.
	boundaryOption = regexp.MustCompile(`(?i);\s*boundary\s*=\s*(?:"([^"]*)"\s*(?:;|$)|([^;]*[^;\s]))`)
	filenameOption = regexp.MustCompile(`(?i);\s*filename\s*=\s*(?:"([^"]*)"|([^;\s]*))`)
)

func optionValue(header trace.Text, option *regexp.Regexp) string {
	if match := option.FindStringSubmatch(header.String()); match != nil {
		return cmp.Or(match[1], match[2])
	}
	return ""
}

// readHeaders reads up to a blank line, or to any other line that is not a header. Of two headers with the same name,
// the first one counts.
func readHeaders(text trace.Text) (fields headers, body trace.Text) {
	fields = headers{}
	current := "" // the name of the header that is being read, or "" for one that does not count
	valueStart := 0
	offset := 0
	for line := range strings.Lines(text.String()) {
		if !headerLine.MatchString(line) {
			if isBlank := strings.Trim(line, "\r\n") == ""; isBlank {
				offset += len(line)
			}
			break
		}
		if isContinuation := line[0] == ' ' || line[0] == '\t'; !isContinuation {
			name, _, _ := strings.Cut(line, ":")
			current = strings.ToLower(name)
			valueStart = offset + len(name) + len(":")
			if _, isRepeated := fields[current]; isRepeated {
				current = ""
			}
		}
		offset += len(line)
		if current != "" {
			fields[current] = text.Slice(valueStart, offset)
		}
	}
	return fields, text.From(offset)
}
