package evidence

import "strings"

// Origin ties user data to the source that it is written in: Terraform's, eksctl's or CloudFormation's.
type Origin struct {
	// Files holds the file of each line of the user data, as [Document.Lines] holds the number.
	Files []string `json:"files"`
	// Rejections say why the tool will not make the user data at all. The text is then the lines that they blame.
	Rejections []Rejection `json:"rejections,omitempty"`

	// The rest is never saved, as only user data is masked well enough to be passed on.

	// Lines has an item for each line of the user data.
	Lines []WrittenLine `json:"-"`
	// Sources holds the lines of each file that those come from, and their neighbours.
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
	// Heredoc is set on the last line of one.
	Heredoc *Heredoc
}

// Heredoc is where one opens and closes.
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

// Enclosing looks up a Terraform address, or else the nearest resource or module that holds it, whatever its keys.
func Enclosing[T any](byAddress map[string]T, address string) (found T, ok bool) {
	for address != "" && len(byAddress) > 0 {
		if found, ok = byAddress[address]; ok {
			return found, true
		}
		address = address[:max(0, strings.LastIndexAny(address, ".[ "))]
	}
	return found, false
}
