package main

import (
	"io"

	"github.com/spf13/cobra"

	"eksjoin-doctor/scripts"
)

func newScriptCommand() *cobra.Command {
	system := "linux"
	var document bool
	cmd := &cobra.Command{
		Use:   "script",
		Short: "Print the read-only script that runs on nodes",
		Long: `Print the read-only script that diagnose runs on nodes, to review it or to run it
by hand; analyze reads what it prints.

With --document, print both systems' scripts as an SSM document with no free-text
parameter. Once it is installed, diagnose --ssm-document NAME runs that, and
needs no permission for AWS-RunShellScript.`,
		Example: `  eksjoin-doctor script --os linux > collect.sh
  eksjoin-doctor script --os windows > collect.ps1
  eksjoin-doctor script --document > document.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			text := scripts.Linux()
			if document {
				text = string(scripts.Document())
			} else if system == "windows" {
				text = scripts.Windows()
			}
			_, err := io.WriteString(cmd.OutOrStdout(), text)
			return err
		},
	}
	addChoice(cmd, &system, "os", "", "node's OS", "linux", "windows")
	cmd.Flags().BoolVar(&document, "document", false, "print an SSM document")
	cmd.MarkFlagsMutuallyExclusive("os", "document")
	return cmd
}
