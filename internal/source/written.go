package source

// This file finds where the value of a string stands in a file, byte for byte.

import (
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// escapes has, for each kind of string, the characters that are written differently in it.
var escapes = map[evidence.Syntax]*strings.Replacer{
	evidence.HCLTemplate: strings.NewReplacer("${", "$${", "%{", "%%{"),
	evidence.HCLQuoted: strings.NewReplacer(
		"${", "$${", "%{", "%%{", `\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`),
	evidence.DoubleQuoted: strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`),
	evidence.SingleQuoted: strings.NewReplacer("'", "''"),
}

// escape returns a text as it must be written in a string of that syntax.
func escape(text string, syntax evidence.Syntax) string {
	if replacer := escapes[syntax]; replacer != nil {
		return replacer.Replace(text)
	}
	return text
}

// isBlock reports whether each line of such a string is a line of the file, as in a heredoc or in YAML's "|".
func isBlock(syntax evidence.Syntax) bool {
	return syntax == evidence.Raw || syntax == evidence.HCLTemplate
}

// Margin is the indentation that the lines of a range share.
func (f *File) Margin(first, last int) int {
	margin := -1
	for number := first; number <= last; number++ {
		line := f.Line(number)
		if strings.TrimSpace(line) != "" && (margin < 0 || lex.Indent(line) < margin) {
			margin = lex.Indent(line)
		}
	}
	return max(0, margin)
}

// Block returns a text with its places, for a string in which each line is a line of the file. The text starts at
// this line and column. margin is the indentation of the lines after the first.
func (f *File) Block(text string, line, column int, syntax evidence.Syntax, margin int) Text {
	var parts Text
	for textLine := range strings.Lines(text) {
		part := f.Computed(textLine, line)[0]
		written := strings.TrimRight(escape(textLine, syntax), "\r\n")
		whole := strings.TrimSuffix(f.Line(line), "\r")
		column = min(column, len(whole))
		// A whole line is found from its end, because the parser may have removed indentation from its start.
		if strings.HasSuffix(textLine, "\n") && strings.HasSuffix(whole[column:], written) {
			column = len(whole) - len(written)
		}
		// A line that is not there letter for letter stays computed: it can be cited, but not patched.
		if strings.HasPrefix(whole[column:], written) {
			part.Syntax = syntax
			part.Column = column
			part.Margin = margin
		}
		parts = append(parts, part)
		line++
		column = margin
	}
	return parts
}

// Inline returns a text with its places, for a string in quotes or without any. The text starts at this line and
// column, and YAML may have folded it over several lines.
func (f *File) Inline(text string, line, column int, syntax evidence.Syntax) Text {
	var parts Text
	for textLine := range strings.Lines(text) {
		written := escape(textLine, syntax)
		whole := f.Line(line)
		if strings.HasPrefix(whole[min(column, len(whole)):], written) {
			part := f.Computed(textLine, line)[0]
			part.Syntax = syntax
			part.Column = column
			parts = append(parts, part)
			column += len(written)
			continue
		}
		// This part is not there letter for letter. It gets only its line, and the search goes on after its \n.
		foundLine, foundColumn := f.findFolded(written, line, column)
		line = foundLine
		column = foundColumn
		parts = append(parts, f.Computed(textLine, line)...)
		if ends := strings.Index(restOfLine(f.Line(line), column), `\n`); ends >= 0 {
			column += ends + len(`\n`)
		}
	}
	return parts
}

// restOfLine returns the start of what follows a column. Its length is limited, because a whole file may be one
// line.
func restOfLine(line string, column int) string {
	const reach = 1000
	return line[min(column, len(line)):min(column+reach, len(line))]
}

// findFolded returns the line and column at which a text starts that YAML has folded, or that is written with rare
// escapes. It looks for the text's first bytes in the next few lines. If they are not there, it returns the given
// place.
func (f *File) findFolded(written string, line, column int) (int, int) {
	const firstBytes, linesAhead = 12, 8
	start := strings.TrimSpace(written[:min(len(written), firstBytes)])
	if start == "" {
		return line, column
	}
	from := column
	for ahead := range linesAhead {
		if at := strings.Index(restOfLine(f.Line(line+ahead), from), start); at >= 0 {
			return line + ahead, from + at
		}
		from = 0
	}
	return line, column
}
