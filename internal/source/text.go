// Package source holds what the readers of Terraform, eksctl and CloudFormation share.
//
// Each reader works out the user data of a [Group] as a [Text], which knows the file and line of each of its parts.
// Those places are saved with the user data. A [View] later uses them to cite the user's own line in a finding, and
// to turn a fix of the user data into a patch of the source.
package source

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// Text is a string that knows where each of its parts is written. An unknown part is [evidence.Mask].
type Text []fragment

// fragment is a part of a [Text] that comes from one place. It has at most one line break, at its end.
type fragment struct {
	text string
	// file is nil if a tool or a module adds the text.
	file *File
	// Written is the place in the file. Its Syntax is empty if the text is computed there, and not written out.
	evidence.Written
}

// Added returns a text that a tool or a module adds, and that so has no place in the user's source.
func Added(text string) Text {
	var parts Text
	for line := range strings.Lines(text) {
		parts = append(parts, fragment{text: line})
	}
	return parts
}

func (t Text) String() string {
	var whole strings.Builder
	for _, part := range t {
		whole.WriteString(part.text)
	}
	return whole.String()
}

// Len counts the bytes.
func (t Text) Len() (length int) {
	for _, part := range t {
		length += len(part.text)
	}
	return length
}

// cut splits a part at an offset within it.
func (p fragment) cut(offset int) (head, tail fragment) {
	head = p
	tail = p
	head.text = p.text[:offset]
	head.Heredoc = nil // Only the fragment that ends a heredoc has this.
	tail.text = p.text[offset:]
	tail.Column += len(escape(head.text, p.Syntax)) // Escapes make the head longer in the file.
	return head, tail
}

// take removes the first count bytes from the text, and returns them. It writes to the slice, so clone it first.
func (t *Text) take(count int) (taken Text) {
	for len(*t) > 0 && count > 0 {
		first := (*t)[0]
		if len(first.text) <= count {
			*t = (*t)[1:]
		} else {
			head, tail := first.cut(count)
			first = head
			(*t)[0] = tail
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
	for _, part := range t {
		indented = append(indented, part)
		if strings.HasSuffix(part.text, "\n") {
			indented = append(indented, Added(strings.Repeat(" ", spaces))...)
		}
	}
	return indented
}

// Instead returns another text in place of this one. It gets the first line of source that this one has, as a value
// that is computed there and not written out.
func (t Text) Instead(text string) Text {
	for _, part := range t {
		if part.file != nil {
			return part.file.Computed(text, part.Line-part.file.LinesAbove)
		}
	}
	return Added(text)
}

// HasOwnPart reports whether the user wrote any of it.
func (t Text) HasOwnPart() bool {
	return slices.ContainsFunc(t, func(part fragment) bool { return part.file != nil })
}

// OrAt returns the text if the user wrote any of it. Otherwise it returns what computed makes of it, which is the same
// string with a place in the source.
func (t Text) OrAt(computed func(string) Text) Text {
	if t.HasOwnPart() {
		return t
	}
	return computed(t.String())
}

// WholeFile returns the file whose whole content the text is, or nil.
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

// AsHeredoc records where the text's heredoc opens and closes, so that a finding can point to its last line break.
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
	for i, part := range t {
		if strings.HasSuffix(part.text, "\n") || i == len(t)-1 {
			lines = append(lines, t[start:i+1])
			start = i + 1
		}
	}
	return lines
}

// Over returns the other text with the places of this one. Both must come from the same source, as a plan's user
// data does. It returns nil if they have nothing in common.
func (t Text) Over(other string) Text {
	// A fragment shorter than this could match anywhere by chance, so it is looked for only in the current line.
	const minDistinct = 8
	var placed Text
	for _, part := range t {
		if part.file == nil || part.text == evidence.Mask {
			continue
		}
		reach := min(len(other), maxSkipped+len(part.text))
		if len(strings.TrimSpace(part.text)) < minDistinct {
			line, _, _ := strings.Cut(other[:reach], "\n")
			reach = min(reach, len(line)+1)
		}
		if at := strings.Index(other[:reach], part.text); at >= 0 {
			placed = append(placed, Added(other[:at])...)
			placed = append(placed, part)
			other = other[at+len(part.text):]
		}
	}
	if placed == nil {
		return nil
	}
	return append(placed, Added(other)...)
}

// maxSkipped is the most bytes that a plan may have filled in between two fragments. It is EC2's limit for user
// data.
const maxSkipped = 16 << 10
