package evidence

import "strings"

// Origin ties user data to the source that it is written in: Terraform's, eksctl's or CloudFormation's.
type Origin struct {
	// Files holds the file of each line of the user data, as [Document.Lines] holds the number.
	Files []string `json:"files"`
	// Rejections say why the tool refuses to produce the user data. The document's text then holds only the
	// lines that cause the errors.
	Rejections []Rejection `json:"rejections,omitempty"`

	// The fields below are never saved, because source files are not masked well enough to be shared.

	// Lines has an item for each line of the user data.
	Lines []WrittenLine `json:"-"`
	// Sources holds the lines of the source files that the user data comes from, and the lines around them.
	Sources []Log `json:"-"`
}

// Rejection is an error that a tool gives in place of user data.
type Rejection struct {
	Rule    string `json:"rule"`
	Summary string `json:"summary"`
	Fix     string `json:"fix"`
	// Line is the line of the user data to blame, from 0.
	Line int `json:"line"`
}

// WrittenLine says where the parts of one line of user data are written.
type WrittenLine struct {
	// Sum is a hash of the line before it was masked.
	Sum       uint64
	Stretches []Stretch
}

// Stretch is a part of a line of user data that the user wrote.
type Stretch struct {
	// Start and End are offsets in the line, which counts its line end.
	Start, End int
	Written
}

// Written says where and how a text stands in a file.
type Written struct {
	Place
	// Syntax is empty where the text is not there letter for letter, and then Column means nothing.
	Syntax Syntax
	// Column is an offset in the line, and Margin the indentation that a block's lines lose.
	Column, Margin int
	// Substituted says that Fn::Sub fills in the text.
	Substituted bool
	// Heredoc is set if the text is on the last line of a heredoc.
	Heredoc *Heredoc
}

// Heredoc is the position where a heredoc opens, and the line where it closes.
type Heredoc struct{ Line, Column, LastLine int }

// Syntax is a way to write a string.
type Syntax string

// The syntaxes.
const (
	Raw          Syntax = "raw" // a whole file, or a YAML block
	HCLTemplate  Syntax = "hcl-template"
	HCLQuoted    Syntax = "hcl-quoted"
	DoubleQuoted Syntax = "double-quoted" // in JSON or YAML
	SingleQuoted Syntax = "single-quoted"
	Unquoted     Syntax = "unquoted"
)

// FileOf is the file of a line of Text, which is counted from 0.
func (d Document) FileOf(index int) string {
	if d.Origin == nil || len(d.Origin.Files) == 0 {
		return d.Source
	}
	return d.Origin.Files[min(index, len(d.Origin.Files)-1)]
}

// Enclosing looks up a Terraform address. If it is not in the map, Enclosing drops parts from its end until it
// finds the resource or module that contains it.
func Enclosing[T any](byAddress map[string]T, address string) (T, bool) {
	for address != "" && len(byAddress) > 0 {
		if value, found := byAddress[address]; found {
			return value, true
		}
		// For example, "module.eks.aws_subnet.a[0]" becomes "module.eks.aws_subnet.a".
		address = address[:max(0, strings.LastIndexAny(address, ".[ "))]
	}
	var none T
	return none, false
}
