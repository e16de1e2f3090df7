package main

import (
	"errors"

	"github.com/spf13/cobra"

	"eksjoin-doctor/analyzers"
)

func newMergeCommand() *cobra.Command {
	var out output
	cmd := &cobra.Command{
		Use:   "merge REPORT.json...",
		Short: "Join the JSON reports of an audit's shards",
		Long: `Join the JSON reports of an audit's shards. It refuses if one is missing, or if
they are over a day apart. Given one whole report, it writes that in another
format.`,
		Example: `  eksjoin-doctor merge shard-*.json --baseline yesterday.json
  eksjoin-doctor merge today.json -o sarif > audit.sarif`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				return errors.New("no report is given: pass the files that audit -o json wrote")
			}
			if err := out.load(cmd); err != nil {
				return err
			}
			parts := make([]*analyzers.Report, len(names))
			for i, name := range names {
				var err error
				if parts[i], err = readReport(cmd, name); err != nil {
					return err
				}
			}
			whole, err := analyzers.Merge(parts...)
			if err != nil {
				return err
			}
			return out.write(cmd, whole)
		},
	}
	out.addFlags(cmd)
	out.addScheduleFlags(cmd)
	return cmd
}
