package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"eksjoin-doctor/collectors"
	"eksjoin-doctor/internal/sim"
)

// This file is the demo command. It starts a simulated AWS account on this machine, and runs diagnose against it.

func newDemoCommand() *cobra.Command {
	defaults := account{timeout: diagnoseTimeout, options: collectors.Options{Grace: defaultGrace}}
	d := &diagnoseCommand{account: defaults, simulated: true}
	var list bool
	cmd := &cobra.Command{
		Use:   "demo [SCENARIO]",
		Short: "Run diagnose against a built-in simulated account",
		Long: `Run diagnose against a built-in simulated account. It needs no AWS account and no
network, and exits as diagnose does: 1 for a scenario with a fault.`,
		Example: `  eksjoin-doctor demo
  eksjoin-doctor demo --list
  eksjoin-doctor demo security-group-blocks -o html > report.html`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(scenarioNames(), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !list {
				return runDemo(cmd, d, cmp.Or(strings.Join(args, ""), scenarioNames()[0]))
			}
			for _, scenario := range sim.Scenarios() {
				fmt.Fprintf(cmd.OutOrStdout(), "%s\n    %s\n", scenario.Name, scenario.About)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&list, "list", false, "list the scenarios")
	d.output.addFlags(cmd)
	d.sharing.addFlags(cmd)
	return cmd
}

func scenarioNames() []string {
	var names []string
	for _, scenario := range sim.Scenarios() {
		names = append(names, scenario.Name)
	}
	return names
}

func runDemo(cmd *cobra.Command, d *diagnoseCommand, name string) error {
	at := slices.Index(scenarioNames(), strings.ToLower(name))
	if at < 0 {
		return fmt.Errorf("there is no scenario %q: use one of %s", name, strings.Join(scenarioNames(), ", "))
	}
	if err := d.sharing.check(); err != nil {
		return err
	}
	s := sim.Scenarios()[at]
	simulated, err := sim.Start(s.Name)
	if err != nil {
		return err
	}
	defer simulated.Close()
	d.target = collectors.Target{
		Cluster:   s.Cluster,
		Nodegroup: s.Nodegroup,
		ASG:       s.ASG,
		NodePool:  s.NodePool,
		Instance:  s.Instance,
	}
	return d.diagnose(cmd, simulated.Config())
}
