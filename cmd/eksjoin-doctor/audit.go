package main

import (
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/collectors"
	"eksjoin-doctor/internal/evidence"
)

// This file is the audit command. It judges each cluster as soon as it is read, and merges the reports at the end.

type auditCommand struct {
	account account
	sharing sharing
	output  output
	fleet   collectors.Fleet
	shard   string
}

func newAuditCommand() *cobra.Command {
	a := &auditCommand{}
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Say, for every node group, whether its next node will join",
		Long: `Say, for every managed, self-managed and Karpenter group, whether its next node
will join. It runs nothing on nodes. If an account or region cannot be read, the
report says so, and the audit goes on with the others.`,
		Example: `  eksjoin-doctor audit --cluster prod
  eksjoin-doctor audit --regions all --profiles dev,prod -o json > today.json
  eksjoin-doctor audit --baseline yesterday.json --config eksjoin.yaml
  eksjoin-doctor audit --organization-role eksjoin-doctor --shard 2/4 -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.run(cmd) },
	}
	flags := cmd.Flags()
	fleet := &a.fleet
	flags.SortFlags = false
	flags.StringSliceVar(&fleet.Clusters, "cluster", nil, "only this cluster (repeatable; default: all)")
	flags.StringSliceVar(&fleet.Regions, "regions", nil, "regions to audit, or all (default: --region)")
	flags.StringSliceVar(&fleet.Profiles, "profiles", nil, "audit the account of each of these profiles")
	flags.StringSliceVar(&fleet.RoleARNs, "role-arn", nil, "audit the account of this role (repeatable)")
	flags.StringVar(&fleet.OrganizationRole, "organization-role", "",
		"audit each account of the Organization through its role of this `NAME`")
	flags.StringVar(&a.shard, "shard", "",
		"do only part `I/N` of the accounts and regions, from 1; see the merge command")
	a.output.addFlags(cmd)
	a.output.addScheduleFlags(cmd)
	a.sharing.addRedactFlag(cmd)
	a.account.addFlags(cmd, noTimeout)
	complete(cmd, "cluster", a.account.completeNames(noCluster))
	return cmd
}

var shardFlag = regexp.MustCompile(`^(\d{1,4})/(\d{1,4})$`)

// readShard reads --shard, such as 2/4.
func (a *auditCommand) readShard() error {
	if parts := shardFlag.FindStringSubmatch(a.shard); parts != nil {
		a.fleet.Shard, _ = strconv.Atoi(parts[1])
		a.fleet.Shards, _ = strconv.Atoi(parts[2])
	}
	if a.shard != "" && (a.fleet.Shard < 1 || a.fleet.Shard > a.fleet.Shards) {
		return fmt.Errorf("--shard takes I/N with I from 1 to N, such as 1/4, not %q", a.shard)
	}
	return nil
}

func (a *auditCommand) run(cmd *cobra.Command) error {
	if err := errors.Join(a.readShard(), a.sharing.check(), a.output.load(cmd)); err != nil {
		return err
	}
	cfg, err := a.account.load(cmd)
	if err != nil {
		return err
	}
	options := a.account.options
	options.Progress = a.sharing.progress(cmd)
	// An audit waits on rate limits, so it has the time to collect garbage sooner, in less memory.
	usualPercent := debug.SetGCPercent(40)
	defer debug.SetGCPercent(usualPercent)
	// The empty report dates the audit by its start.
	empty := &evidence.Snapshot{Purpose: evidence.Audit, TakenAt: time.Now().UTC()}
	parts := []*analyzers.Report{analyzers.Analyze(empty)}
	ctx, stop := interruptible(cmd, a.account.timeout)
	err = collectors.Audit(ctx, cfg, a.fleet, options, func(snapshot *evidence.Snapshot) {
		parts = append(parts, a.sharing.analyze(cmd, snapshot))
	})
	stop()
	if err != nil {
		return err
	}
	whole, err := analyzers.Merge(parts...)
	if err != nil {
		return err
	}
	if a.shard != "" {
		whole.Shard = fmt.Sprintf("%d/%d", a.fleet.Shard, a.fleet.Shards)
	}
	return a.output.write(cmd, whole)
}
