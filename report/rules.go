package report

import (
	"bytes"
	"fmt"
	"io"

	"github.com/fatih/color"

	"eksjoin-doctor/analyzers"
)

// WriteRules describes rules as text, json or markdown. In text, several make a table.
func WriteRules(w io.Writer, rules []analyzers.Rule, options Options) error {
	var out bytes.Buffer
	var err error
	switch options.Format {
	case "", "text":
		err = rulesAsText(newTerminal(&out, options), rules)
	case "json":
		err = encodeJSON(&out, rules)
	case "markdown":
		rulesAsMarkdown(markdown{out: &out}, rules)
	default:
		err = fmt.Errorf("rules cannot be written as %q: use text, json or markdown", options.Format)
	}
	if err == nil {
		_, err = out.WriteTo(w)
	}
	return err
}

func rulesAsText(t *terminal, rules []analyzers.Rule) error {
	if len(rules) != 1 {
		rows := [][]string{{"stage", "rule", "cause"}}
		for _, rule := range rules {
			rows = append(rows, []string{rule.Stage, rule.ID, rule.Title})
		}
		return t.table(rows)
	}
	rule := rules[0]
	t.line(t.paint(rule.ID, color.Bold) + "  stage " + rule.Stage)
	t.para("", rule.Title+".", 0, color.Bold)
	t.line("")
	t.para("", rule.Explanation, 0)
	t.line("")
	t.para(t.paint("fix", color.FgGreen, color.Bold)+": ", rule.Fix, 2)
	for _, link := range rule.Links {
		t.line("see: " + link)
	}
	return nil
}

func rulesAsMarkdown(m markdown, rules []analyzers.Rule) {
	m.block("# Rules")
	m.block("Each rule is one cause, whichever evidence shows it. " +
		"`eksjoin-doctor explain -o markdown` prints this page.")
	for i, rule := range rules {
		if i == 0 || rule.Stage != rules[i-1].Stage {
			m.block("## Stage: " + rule.Stage)
		}
		m.block("### " + rule.ID)
		m.block("**" + inline(rule.Title) + ".** " + inline(rule.Explanation))
		m.block("Fix: " + inline(rule.Fix))
		for _, link := range rule.Links {
			m.out.WriteString("- <" + link + ">\n")
		}
		if len(rule.Links) > 0 {
			m.out.WriteString("\n")
		}
	}
	m.out.Truncate(m.out.Len() - 1) // the blank line after the last block
}
