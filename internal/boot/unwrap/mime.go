package unwrap

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// The content types that matter to a node.
const (
	ShellScript = "text/x-shellscript"
	CloudConfig = "text/cloud-config"
	Boothook    = "text/cloud-boothook"
	NodeConfig  = "application/node.eks.aws"
	Jinja       = "text/jinja2"
	// NotMultipart is user data that cloud-init cannot place, and ignores.
	NotMultipart = "text/x-not-multipart"
)

// Part is a part of the user data, as cloud-init sees it.
type Part struct {
	Type     string
	Filename string
	Body     trace.Text
	// TypeAt is the value of the Content-Type header, or the first line where there is none.
	TypeAt trace.Span
	// Merges says that the part asks for its lists to be added to earlier parts'.
	Merges bool
}

// Message is user data as Python's email package reads it for cloud-init.
type Message struct {
	Parts []Part
	// Multipart says that the headers were found, and name a multipart type.
	Multipart bool
	Boundary  string
	// TypeAt is the value of the Content-Type header.
	TypeAt trace.Span
	// Closed says that the closing boundary is there.
	Closed bool
	// Unread is the text before the first boundary and after the closing one.
	Unread []trace.Text
	// Err is ErrLimit, or nil.
	Err error
}

type headers map[string]trace.Text

var (
	headerLine     = regexp.MustCompile(`^([!-9;-~]*:|[\t ]|From )`)
	boundaryOption = regexp.MustCompile(`(?i);\s*boundary\s*=\s*(?:"([^"]*)"\s*(?:;|$)|([^;]*[^;\s]))`)
	filenameOption = regexp.MustCompile(`(?i);\s*filename\s*=\s*(?:"([^"]*)"|([^;\s]*))`)
)

func option(header trace.Text, pattern *regexp.Regexp) string {
	if found := pattern.FindStringSubmatch(header.String()); found != nil {
		return found[1] + found[2]
	}
	return ""
}

// readHeaders ends at a blank line, or at any line that is not a header. The first of a name counts.
func readHeaders(text trace.Text) (headers, trace.Text) {
	found := headers{}
	last := ""
	at := 0
	starts := map[string]int{}
	for line := range strings.Lines(text.String()) {
		if !headerLine.MatchString(line) {
			if strings.Trim(line, "\r\n") == "" {
				at += len(line)
			}
			break
		}
		name, _, _ := strings.Cut(line, ":")
		if line[0] != ' ' && line[0] != '\t' {
			last = strings.ToLower(name)
			if _, repeated := starts[last]; repeated {
				last = ""
			}
			starts[last] = at + len(name) + 1
		}
		if at += len(line); last != "" {
			found[last] = text.Slice(starts[last], at)
		}
	}
	return found, text.From(at)
}

// CloudInit splits user data into the parts that cloud-init hands to its handlers.
func CloudInit(text trace.Text) *Message {
	m := &Message{}
	if head := text.Slice(0, 4096).String(); !strings.Contains(strings.ToLower(head), "mime-version:") {
		m.Parts = []Part{{Type: cmp.Or(Sniff(text.String()), NotMultipart), Body: text, TypeAt: lineAt(text, 0)}}
		return m
	}
	m.read(text, 0)
	return m
}

// Multipart splits user data by its headers alone, as readers that need no MIME-Version do.
func Multipart(text trace.Text) *Message {
	m := &Message{}
	m.read(text, 0)
	return m
}

func (m *Message) read(text trace.Text, depth int) {
	h, body := readHeaders(text)
	mediaType, _, _ := h["content-type"].Cut(";")
	part := Part{Type: strings.ToLower(mediaType.TrimSpace().String()), Body: body, TypeAt: mediaType.TrimSpace().Span()}
	if strings.Count(part.Type, "/") != 1 {
		part.Type = "text/plain"
	}
	if mediaType.Len() == 0 {
		part.TypeAt = lineAt(text, 0)
	}
	switch {
	case depth > trace.MaxDepth/10 || len(m.Parts) > trace.MaxRounds:
		m.Err = ErrLimit
	case !strings.HasPrefix(part.Type, "multipart/"):
		m.add(part, h)
	default:
		boundary := option(h["content-type"], boundaryOption)
		bodies, closed := m.split(body, boundary)
		if depth == 0 {
			m.Multipart = true
			m.Boundary = boundary
			m.Closed = closed
			m.TypeAt = h["content-type"].TrimSpace().Span()
		}
		for _, inner := range bodies {
			m.read(inner, depth+1)
		}
	}
}

func (m *Message) split(body trace.Text, boundary string) (parts []trace.Text, closed bool) {
	start := -1
	at := 0
	for line := range strings.Lines(body.String()) {
		rest, delimits := strings.CutPrefix(strings.TrimRight(line, " \t\r\n"), "--"+boundary)
		if delimits && boundary != "" && (rest == "" || rest == "--") {
			if start < 0 {
				m.Unread = append(m.Unread, body.Slice(0, at))
			} else if at > start {
				parts = append(parts, withoutLineEnd(body.Slice(start, at)))
			}
			if start = at + len(line); rest == "--" {
				m.Unread = append(m.Unread, body.From(start))
				return parts, true
			}
		}
		at += len(line)
	}
	if start < 0 {
		m.Unread = append(m.Unread, body)
		return nil, false
	}
	return append(parts, withoutLineEnd(body.From(start))), false
}

func withoutLineEnd(text trace.Text) trace.Text {
	return text.Slice(0, len(strings.TrimSuffix(strings.TrimSuffix(text.String(), "\n"), "\r")))
}

func (m *Message) add(part Part, h headers) {
	part.Filename = option(h["content-disposition"], filenameOption)
	part.Merges = h["merge-type"].Len()+h["x-merge-type"].Len() > 0
	var err error
	switch strings.ToLower(h["content-transfer-encoding"].TrimSpace().String()) {
	case "base64":
		part.Body, err = Decode(part.Body)
	case "quoted-printable":
		plain, _ := io.ReadAll(quotedprintable.NewReader(strings.NewReader(part.Body.String())))
		part.Body = part.Body.Derive(string(plain))
	}
	m.Err = cmp.Or(m.Err, err)
	if strings.Contains(part.Type, "zip") || strings.Contains(part.Type, "x-compress") {
		part.Type = "text/plain"
	}
	if part.Type == "text/plain" || part.Type == NotMultipart || part.Type == ShellScript {
		part.Type = cmp.Or(Sniff(part.Body.String()), part.Type)
	}
	m.Parts = append(m.Parts, part)
}

// openings tells a part's type by its first words. A longer opening comes before its prefix.
var openings = [][2]string{
	{"#cloud-config-archive", "text/cloud-config-archive"}, {"#cloud-config-jsonp", "text/cloud-config-jsonp"},
	{"#cloud-config", CloudConfig}, {"#cloud-boothook", Boothook}, {"#!", ShellScript}, {"## template: jinja", Jinja},
	{"#include", "text/x-include-url"}, {"#part-handler", "text/part-handler"},
}

// Sniff returns the type that cloud-init gives a text by its first words, or "".
func Sniff(text string) string {
	text = strings.TrimLeft(text, " \t\r\n")
	text = strings.ToLower(text[:min(len(text), 32)])
	for _, opening := range openings {
		if strings.HasPrefix(text, opening[0]) {
			return opening[1]
		}
	}
	return ""
}

// Strict reads user data with Go's MIME reader, as nodeadm does. It returns the bodies of the
// NodeConfig parts. The error is a [*SyntaxError].
func Strict(text trace.Text) (configs []trace.Text, isMultipart bool, err error) {
	return goParts(text, false)
}

// Karpenter reads user data as Karpenter does before it writes the parts anew. It uses nodeadm's
// reader, but lets the text end at any boundary and does not look into content types.
func Karpenter(text trace.Text) (isMultipart bool, err error) {
	_, isMultipart, err = goParts(text, true)
	return isMultipart, err
}

func goParts(text trace.Text, lenient bool) (configs []trace.Text, isMultipart bool, err error) {
	src := text.String()
	message, err := mail.ReadMessage(strings.NewReader(src))
	if err != nil {
		return nil, false, nil //nolint:nilerr // nodeadm then reads the whole text as a NodeConfig
	}
	mediaType, options, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil || !strings.HasPrefix(mediaType, "multipart/") {
		return nil, false, nil //nolint:nilerr // likewise
	}
	reader := multipart.NewReader(message.Body, options["boundary"])
	at := 0
	for {
		part, err := reader.NextPart()
		if err == io.EOF || lenient && errors.Is(err, io.EOF) { //nolint:errorlint // a wrapped EOF is a missing closing boundary
			return configs, true, nil
		}
		if err != nil {
			return nil, true, strictError(text, at, err)
		}
		header := part.Header.Get("Content-Type")
		if mediaType, _, err = mime.ParseMediaType(header); err != nil && header != "" && !lenient {
			at += max(0, strings.Index(src[at:], header))
			return nil, true, &SyntaxError{At: text.Between(at, at+len(header)), Message: fmt.Sprintf("it cannot read the content type (%v)", err)}
		}
		body, err := io.ReadAll(part)
		if err != nil {
			return nil, true, strictError(text, at, err)
		}
		placed := text.From(at).Derive(string(body))
		if i := strings.Index(src[at:], string(body)); i >= 0 {
			placed = text.Slice(at+i, at+i+len(body))
			at = at + i + len(body)
		}
		if mediaType == NodeConfig {
			configs = append(configs, placed)
		}
	}
}

// The messages of [Strict] that have a mechanical fix.
const (
	NoBlankLine       = "no blank line ends the part's headers"
	NoClosingBoundary = "the closing boundary is missing"
)

var malformedLine = regexp.MustCompile(`malformed MIME header(?: initial line| line|: missing colon)?: "?([^"\\]*)`)

func strictError(text trace.Text, from int, err error) error {
	src := text.String()
	if found := malformedLine.FindStringSubmatch(err.Error()); found != nil {
		at := from + max(0, strings.Index(src[from:], "\n"+found[1])) + 1
		return &SyntaxError{At: lineAt(text, at), Message: NoBlankLine}
	}
	last := lineAt(text, strings.LastIndexByte(strings.TrimRight(src, " \t\r\n"), '\n')+1)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &SyntaxError{At: last, Message: NoClosingBoundary}
	}
	return &SyntaxError{At: lineAt(text, 0), Message: err.Error()}
}
