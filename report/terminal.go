package report

import (
	"bytes"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/fatih/color"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"

	"eksjoin-doctor/internal/printable"
)

const (
	defaultWidth = 80
	narrowest    = 40
	// widestProse keeps sentences readable on a very wide terminal.
	widestProse = 110
)

// terminal lays text out in a width, in colour or not.
type terminal struct {
	out   *bytes.Buffer
	width int
	color bool
}

func newTerminal(out *bytes.Buffer, options Options) *terminal {
	if options.Width == 0 {
		options.Width = defaultWidth
	}
	return &terminal{out, max(options.Width, narrowest), options.Color}
}

// paint gives a text colours, if the terminal takes them.
func (t *terminal) paint(text string, attributes ...color.Attribute) string {
	if !t.color || text == "" || len(attributes) == 0 {
		return text
	}
	brush := color.New(attributes...)
	brush.EnableColor()
	return brush.Sprint(text)
}

func (t *terminal) line(text string) { t.out.WriteString(strings.TrimRight(text, " ") + "\n") }

// para writes untrusted text after a lead such as "fix: ". It wraps the text, and indents the later lines.
func (t *terminal) para(lead, text string, indent int, attributes ...color.Attribute) {
	width := min(t.width, widestProse)
	for i, line := range wrap(printable.Line(text), width-ansi.StringWidth(lead), width-indent) {
		if i > 0 {
			lead = strings.Repeat(" ", indent)
		}
		t.line(lead + t.paint(line, attributes...))
	}
}

// wrap breaks a text into lines, of which the first may have another width than the rest. It breaks only at
// spaces. Libraries also break at hyphens, which cuts IDs and flags in two.
func wrap(text string, firstWidth, laterWidth int) []string {
	var lines []string
	line := ""
	room := firstWidth
	for word := range strings.FieldsSeq(text) {
		switch width := ansi.StringWidth(word); {
		case line == "" && (width <= room || room == laterWidth): // a word that fits nowhere starts here too
			line = word
			room -= width
		case line != "" && width < room:
			line += " " + word
			room -= 1 + width
		default:
			lines = append(lines, line)
			line = word
			room = laterWidth - width
		}
	}
	return append(lines, line)
}

// table writes rows as a table, with the first as its heading. Its widest columns wrap until it fits. A row's
// first word is coloured if it is a verdict or a status.
func (t *terminal) table(rows [][]string) error {
	const gap = 2
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i] = printable.Line(row[i])
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	for excess := sum(widths) + gap*(len(widths)-1) - t.width; excess > 0; excess-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	for _, row := range rows {
		for i := range row {
			row[i] = ansi.Wrap(row[i], widths[i], "/,.")
		}
	}
	var laid bytes.Buffer
	table := tablewriter.NewTable(&laid,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
		})),
		tablewriter.WithPadding(tw.Padding{Right: strings.Repeat(" ", gap), Overwrite: true}),
		tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
	)
	table.Header(rows[0])
	if err := table.Bulk(rows[1:]); err != nil {
		return err
	}
	if err := table.Render(); err != nil {
		return err
	}
	for line := range strings.Lines(laid.String()) {
		first, rest, _ := strings.Cut(strings.TrimRight(line, " \n"), " ")
		t.line(t.paint(first, wordColors[first]...) + " " + rest)
	}
	return nil
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// wordColors holds the colour of each verdict, severity and status.
var wordColors = map[string][]color.Attribute{
	"broken":       {color.FgRed, color.Bold},
	"error":        {color.FgRed, color.Bold},
	"failed":       {color.FgRed, color.Bold},
	"blocked":      {color.FgRed, color.Bold},
	"inconclusive": {color.FgMagenta, color.Bold},
	"at-risk":      {color.FgYellow, color.Bold},
	"warning":      {color.FgYellow, color.Bold},
	"healthy":      {color.FgGreen, color.Bold},
	"passed":       {color.FgGreen},
	"open":         {color.FgGreen},
	"info":         {color.FgCyan, color.Bold},
	"not-reached":  {color.Faint},
}
