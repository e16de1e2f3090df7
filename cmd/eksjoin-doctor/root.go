package main

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// version is set by a release's linker flags.
var version string

// toolVersion falls back on the module's version, which go install records.
func toolVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && info.Main.Version != "" {
		return strings.TrimPrefix(info.Main.Version, "v")
	}
	return version
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "eksjoin-doctor",
		Short: "Say why a node did not join an Amazon EKS cluster",
		Long: `Say why a node did not join an Amazon EKS cluster: the root cause, the line to
blame and the fix. It changes nothing in the account.

Exit status: 0 no error found, 1 an error found, 2 could not run, 3 inconclusive.`,
		Example: `  eksjoin-doctor demo
  eksjoin-doctor diagnose --cluster prod --nodegroup app
  eksjoin-doctor analyze user-data.txt cloud-init-output.log`,
		Version:       toolVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newDiagnoseCommand(), newWatchCommand(), newAnalyzeCommand(), newAuditCommand(), newMergeCommand(),
		newExplainCommand(), newScriptCommand(), newPolicyCommand(), newDemoCommand())
	return root
}
