package source

import (
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

var escapes = map[evidence.Syntax]*strings.Replacer{
	evidence.HCLTemplate: strings.NewReplacer("${", "$${", "%{", "%%{"),
	evidence.HCLQuoted: strings.NewReplacer(
		"${", "$${", "%{", "%%{", `\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`),
	evidence.DoubleQuoted: strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`),
	evidence.SingleQuoted: strings.NewReplacer("'", "''"),
}

// escape spells a text as it stands in a string of that syntax.
func escape(text string, syntax evidence.Syntax) string {
	if replacer := escapes[syntax]; replacer != nil {
		return replacer.Replace(text)
	}
	return text
}

func isBlock(syntax evidence.Syntax) bool {
	return syntax == evidence.Raw || syntax == evidence.HCLTemplate
}

// Margin is the indentation that the lines of a range share.
func (f *File) Margin(first, last int) int {
	margin := -1
	for number := first; number <= last; number++ {
		if line := f.Line(number); strings.TrimSpace(line) != "" && (margin < 0 || lex.Indent(line) < margin) {
			margin = lex.Indent(line)
		}
	}
	return max(0, margin)
}

// Block finds a text that has a line of the file for each of its own. It starts at an offset in that line.
func (f *File) Block(text string, line, column int, syntax evidence.Syntax, margin int) Text {
	var parts Text
	for each := range strings.Lines(text) {
		p := f.Computed(each, line)[0]
		written := strings.TrimRight(escape(each, syntax), "\r\n")
		whole := strings.TrimSuffix(f.Line(line), "\r")
		column = min(column, len(whole))
		if strings.HasSuffix(each, "\n") && strings.HasSuffix(whole[column:], written) {
			column = len(whole) - len(written)
		}
		if strings.HasPrefix(whole[column:], written) {
			p.Syntax = syntax
			p.Column = column
			p.Margin = margin
		}
		parts = append(parts, p)
		line++
		column = margin
	}
	return parts
}

// Inline finds a text that is written in quotes, or bare, from an offset in a line. YAML may fold it over more.
func (f *File) Inline(text string, line, column int, syntax evidence.Syntax) Text {
	var parts Text
	for each := range strings.Lines(text) {
		written := escape(each, syntax)
		whole := f.Line(line)
		if strings.HasPrefix(whole[min(column, len(whole)):], written) {
			p := f.Computed(each, line)[0]
			p.Syntax = syntax
			p.Column = column
			parts = append(parts, p)
			column += len(written)
			continue
		}
		line, column = f.seek(written, line, column)
		parts = append(parts, f.Computed(each, line)...)
		if ends := strings.Index(opening(f.Line(line), column), `\n`); ends >= 0 {
			column += ends + len(`\n`)
		}
	}
	return parts
}

// opening is the start of what follows an offset. It is short, as a whole file may be one line.
func opening(line string, column int) string {
	const reach = 1000
	return line[min(column, len(line)):min(column+reach, len(line))]
}

// seek finds the first words of a text that was folded, or spelled with rare escapes. It stays where they are not near.
func (f *File) seek(written string, line, column int) (int, int) {
	const firstBytes, linesAhead = 12, 8
	start := strings.TrimSpace(written[:min(len(written), firstBytes)])
	for ahead, from := 0, column; ahead < linesAhead && start != ""; ahead, from = ahead+1, 0 {
		if at := strings.Index(opening(f.Line(line+ahead), from), start); at >= 0 {
			return line + ahead, from + at
		}
	}
	return line, column
}
