// Package source holds what the readers of Terraform, eksctl and CloudFormation share: text that knows
// where it is written, and the way back from user data to the user's own lines.
package source

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// File is a file of source, or a piece of a ticket.
type File struct {
	Name       string
	LinesAbove int
	// Recoded says that the text is not the file's own bytes, so that no patch would fit.
	Recoded bool
	text    string
	lines   []string
	// starts holds the offset of each line.
	starts []int
}

// NewFile splits a text into its lines.
func NewFile(name, text string) *File {
	f := &File{Name: name, text: text, lines: strings.Split(text, "\n")}
	start := 0
	for _, line := range f.lines {
		f.starts = append(f.starts, start)
		start += len(line) + 1
	}
	return f
}

// IsRecoded says whether decoding changed more of a file than to drop a byte order mark.
func IsRecoded(raw, decoded []byte) bool {
	return !bytes.Equal(bytes.TrimPrefix(raw, []byte("\ufeff")), decoded)
}

// Text is all of the file.
func (f *File) Text() string { return f.text }

// Offset turns an offset in the text into one in its line.
func (f *File) Offset(inText int) int {
	at, isStart := slices.BinarySearch(f.starts, inText)
	if isStart || at == 0 {
		return 0
	}
	return inText - f.starts[at-1]
}

// Place is a line of the text, from 1.
func (f *File) Place(line int) evidence.Place {
	return evidence.Place{Source: f.Name, Line: f.LinesAbove + line}
}

// Line is a line of the text, from 1, without its line feed. It is empty past the end.
func (f *File) Line(number int) string {
	if number < 1 || number > len(f.lines) {
		return ""
	}
	return f.lines[number-1]
}

// Computed is a text that a line gives, and that does not stand there letter for letter.
func (f *File) Computed(text string, line int) Text {
	parts := Added(text)
	for i := range parts {
		parts[i].file = f
		parts[i].Place = f.Place(line)
	}
	return parts
}

// Text is a string, with the place of each of its parts. What is not known is [evidence.Mask].
type Text []part

// part holds at most one line end, at its end. It has no file where a tool or a module writes it.
type part struct {
	text string
	file *File
	evidence.Written
}

// Added is a text that a tool or a module writes.
func Added(text string) Text {
	var parts Text
	for line := range strings.Lines(text) {
		parts = append(parts, part{text: line})
	}
	return parts
}

func (t Text) String() string {
	var whole strings.Builder
	for _, p := range t {
		whole.WriteString(p.text)
	}
	return whole.String()
}

// Len counts the bytes.
func (t Text) Len() (length int) {
	for _, p := range t {
		length += len(p.text)
	}
	return length
}

// cut splits a part at an offset within it.
func (p part) cut(offset int) (head, tail part) {
	head = p
	tail = p
	head.text = p.text[:offset]
	head.Heredoc = nil
	tail.text = p.text[offset:]
	tail.Column += len(escape(head.text, p.Syntax))
	return head, tail
}

// take moves the first bytes of the text into a new one. It changes the parts that it leaves.
func (t *Text) take(count int) (taken Text) {
	for len(*t) > 0 && count > 0 {
		first := (*t)[0]
		if len(first.text) <= count {
			*t = (*t)[1:]
		} else {
			first, (*t)[0] = first.cut(count)
		}
		count -= len(first.text)
		taken = append(taken, first)
	}
	return taken
}

// Slice is the text between two offsets.
func (t Text) Slice(from, to int) Text {
	rest := slices.Clone(t)
	rest.take(from)
	return rest.take(to - from)
}

// Replace puts another text in the place of each match.
func (t Text) Replace(pattern *regexp.Regexp, with func(found Text) Text) Text {
	var replaced Text
	rest := slices.Clone(t)
	done := 0
	for _, match := range pattern.FindAllStringIndex(t.String(), -1) {
		replaced = append(replaced, rest.take(match[0]-done)...)
		replaced = append(replaced, with(rest.take(match[1]-match[0]))...)
		done = match[1]
	}
	return append(replaced, rest...)
}

// Trim drops the characters of left from the start, and those of right from the end.
func (t Text) Trim(left, right string) Text {
	kept := strings.TrimRight(t.String(), right)
	return t.Slice(len(kept)-len(strings.TrimLeft(kept, left)), len(kept))
}

// Indent adds spaces after each line end.
func (t Text) Indent(spaces int) Text {
	var indented Text
	for _, p := range t {
		if indented = append(indented, p); strings.HasSuffix(p.text, "\n") {
			indented = append(indented, Added(strings.Repeat(" ", spaces))...)
		}
	}
	return indented
}

// Instead is another text that is computed at the place where this one starts.
func (t Text) Instead(text string) Text {
	for _, p := range t {
		if p.file != nil {
			return p.file.Computed(text, p.Line-p.file.LinesAbove)
		}
	}
	return Added(text)
}

// HasOwnPart says whether the user wrote any of it.
func (t Text) HasOwnPart() bool {
	return slices.ContainsFunc(t, func(p part) bool { return p.file != nil })
}

// OrAt gives a text that has no place one that is computed.
func (t Text) OrAt(computed func(string) Text) Text {
	if t.HasOwnPart() {
		return t
	}
	return computed(t.String())
}

// WholeFile is the file that the text is all of, or nil.
func (t Text) WholeFile() *File {
	if len(t) == 0 || t[0].file == nil || t[0].file.text != t.String() {
		return nil
	}
	return t[0].file
}

// Substituted marks the text as one that Fn::Sub fills in.
func (t Text) Substituted() Text {
	t = slices.Clone(t)
	for i := range t {
		t[i].Substituted = true
	}
	return t
}

// AsHeredoc notes where the text opens and closes, so that its last line end can be blamed.
func (t Text) AsHeredoc(at evidence.Heredoc) Text {
	if len(t) > 0 && t[len(t)-1].Syntax == evidence.HCLTemplate {
		t = slices.Clone(t)
		t[len(t)-1].Heredoc = &at
	}
	return t
}

// Join puts a separator between texts.
func Join(texts []Text, separator Text) Text {
	var whole Text
	for i, text := range texts {
		if i > 0 {
			whole = append(whole, separator...)
		}
		whole = append(whole, text...)
	}
	return whole
}

// lines groups the parts by the line that they make.
func (t Text) lines() []Text {
	var lines []Text
	start := 0
	for i, p := range t {
		if strings.HasSuffix(p.text, "\n") || i == len(t)-1 {
			lines = append(lines, t[start:i+1])
			start = i + 1
		}
	}
	return lines
}

// Over gives its places to another text that was made from the same source, such as a plan's.
func (t Text) Over(made string) Text {
	// A shorter part may be found anywhere, so it counts only where it goes on with a line.
	const telling = 8
	var over Text
	for _, p := range t {
		if p.file == nil || p.text == evidence.Mask {
			continue
		}
		reach := min(len(made), maxSkipped+len(p.text))
		if len(strings.TrimSpace(p.text)) < telling {
			line, _, _ := strings.Cut(made[:reach], "\n")
			reach = min(reach, len(line)+1)
		}
		if at := strings.Index(made[:reach], p.text); at >= 0 {
			over = append(append(over, Added(made[:at])...), p)
			made = made[at+len(p.text):]
		}
	}
	if over == nil {
		return nil
	}
	return append(over, Added(made)...)
}

// maxSkipped bounds what a plan may have filled in between two parts. EC2 takes no more user data.
const maxSkipped = 16 << 10
