package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/report"
)

func newExplainCommand() *cobra.Command {
	format := "text"
	cmd := &cobra.Command{
		Use:   "explain [RULE]",
		Short: "Say what a rule checks and how to fix it, or list the rules",
		Example: `  eksjoin-doctor explain
  eksjoin-doctor explain bootstrap-doubled
  eksjoin-doctor explain kubelet`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(ruleIDs(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			rules := matchingRules(strings.Join(args, ""))
			if len(rules) == 0 {
				return fmt.Errorf("there is no rule %q: eksjoin-doctor explain lists them", args[0])
			}
			return report.WriteRules(cmd.OutOrStdout(), rules, layoutFor(cmd.OutOrStdout(), format))
		},
	}
	addChoice(cmd, &format, "output", "o", "format", "text", "json", "markdown")
	return cmd
}

func ruleIDs() []string {
	var ids []string
	for _, rule := range analyzers.Rules() {
		ids = append(ids, rule.ID)
	}
	return ids
}

// matchingRules returns the rule with this ID or, if there is none, all whose ID holds the word.
func matchingRules(word string) []analyzers.Rule {
	word = strings.ToLower(word)
	// A report's "error[rule]:" is often pasted whole.
	if _, inBrackets, found := strings.Cut(word, "["); found {
		word = strings.TrimRight(inBrackets, "]:")
	}
	rules := analyzers.Rules()
	if exact := lists.Keep(rules, func(rule analyzers.Rule) bool { return rule.ID == word }); exact != nil {
		return exact
	}
	return lists.Keep(rules, func(rule analyzers.Rule) bool { return strings.Contains(rule.ID, word) })
}
