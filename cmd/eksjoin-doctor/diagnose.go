package main

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/spf13/cobra"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/collectors"
	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/kubecontext"
)

// This file is the diagnose command. It collects the evidence of one cluster from AWS, and prints the report on
// that.

const (
	diagnoseTimeout = 2 * time.Minute
	// watchTimeout outlasts the 15 minutes that EKS and Karpenter give a node.
	watchTimeout = 30 * time.Minute
)

type diagnoseCommand struct {
	account account
	// sharing has the flags that mask and save the evidence, so progress and the report go through it.
	sharing sharing
	output  output
	target  collectors.Target
	watch   bool
	// simulated says that demo runs the command, against the built-in account.
	simulated bool
}

func newDiagnoseCommand() *cobra.Command {
	d := &diagnoseCommand{}
	cmd := &cobra.Command{
		Use:   "diagnose [NAME]",
		Short: "Collect from AWS, and say why nodes did not join",
		Long: `Collect from AWS, and say why nodes did not join.

NAME is whatever you have: a node's name, a NodeClaim, an instance ID, or a group
of any kind. Without --cluster, it is looked for in the region's clusters.

With no group or instance, it reads every group's configuration, and the logs of
those with a node missing. Unless --no-ssm is given, it runs a fixed, read-only
script on a few instances, and lists them first. Ctrl-C reports what was read.`,
		Example: `  eksjoin-doctor diagnose --cluster prod --nodegroup app
  eksjoin-doctor diagnose i-0a1b2c3d4e5f60001
  eksjoin-doctor diagnose --cluster prod --asg batch --no-ssm
  eksjoin-doctor diagnose --cluster prod --nodegroup app --bundle ticket.zip
  eksjoin-doctor diagnose --cluster prod --nodepool default --watch`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d.target.Name = strings.Join(args, "")
			return d.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&d.target.Cluster, "cluster", "",
		"cluster's name or ARN (default: that of the kubeconfig's context)")
	flags.StringVar(&d.target.Nodegroup, "nodegroup", "", "managed node group, or a unique prefix of its name")
	flags.StringVar(&d.target.ASG, "asg", "", "self-managed Auto Scaling group")
	flags.StringVar(&d.target.NodePool, "nodepool", "", "Karpenter NodePool")
	flags.StringVar(&d.target.Instance, "instance", "", "one instance's ID, or its node's name")
	cmd.MarkFlagsMutuallyExclusive("nodegroup", "asg", "nodepool", "instance")
	flags.BoolVar(&d.watch, "watch", false,
		"wait for the group's next instance, and follow it until it joins or fails; also ends on a recovery")
	d.account.addScriptFlags(cmd)
	d.output.addFlags(cmd)
	flags.BoolVar(&d.output.showPlan, "show-plan", false,
		"also print the next node's effective settings, and the line that set each")
	d.sharing.addFlags(cmd)
	d.account.addFlags(cmd, diagnoseTimeout)
	d.account.addAccessFlags(cmd)
	complete(cmd, "cluster", d.account.completeNames(noCluster))
	complete(cmd, "nodegroup", d.account.completeNames(func(*cobra.Command) (string, bool) {
		_, err := d.findCluster()
		return cmp.Or(d.target.Cluster, d.target.DefaultCluster), err == nil
	}))
	return cmd
}

func (d *diagnoseCommand) run(cmd *cobra.Command) error {
	if err := d.sharing.check(); err != nil {
		return err
	}
	fromContext, err := d.findCluster()
	if err != nil {
		return err
	}
	if fromContext {
		d.sharing.progress(cmd)("Starting from the cluster " + d.target.DefaultCluster +
			", which is the kubeconfig's context.")
	}
	cfg, err := d.account.load(cmd)
	if err != nil {
		return err
	}
	return d.diagnose(cmd, cfg)
}

// findCluster fills in the cluster from wherever the user gave it: an ARN, a "cluster:group" name as Terraform
// prints it, or the kubeconfig's context. It says whether it used the context.
func (d *diagnoseCommand) findCluster() (fromContext bool, err error) {
	if arn, isARN := awsname.ParseClusterARN(d.target.Cluster); isARN {
		d.target.Cluster = arn.Name
		d.account.region = cmp.Or(d.account.region, arn.Region)
		return false, nil
	}
	// If both are set, the collector refuses them later. An ARN and a provider ID (aws:///…) have colons too.
	prefix, _, hasColon := strings.Cut(d.target.Nodegroup+d.target.Name, ":")
	if d.target.Cluster == "" && hasColon && prefix != "arn" && prefix != "aws" {
		d.target.Cluster = prefix
	}
	if d.target.Cluster != "" {
		return false, nil
	}
	found, isEKS := kubecontext.Find(d.account.options.Kubeconfig, d.account.options.Context)
	if !isEKS && d.target == (collectors.Target{}) {
		return false, errors.New("no cluster is given, and the kubeconfig's context is not an EKS cluster: " +
			"add --cluster NAME")
	}
	if !isEKS {
		return false, nil
	}
	// The flags win over the context, and so do credentials in the environment.
	d.target.DefaultCluster = found.Name
	d.account.region = cmp.Or(d.account.region, found.Region)
	if os.Getenv("AWS_PROFILE") == "" && os.Getenv("AWS_ACCESS_KEY_ID") == "" {
		d.account.profile = cmp.Or(d.account.profile, found.Profile)
	}
	return true, nil
}

// diagnose collects the evidence, and prints the report.
func (d *diagnoseCommand) diagnose(cmd *cobra.Command, cfg aws.Config) error {
	collect := collectors.Collect
	if d.watch {
		collect = collectors.Watch
		if !cmd.Flags().Changed("timeout") {
			d.account.timeout = watchTimeout
		}
	}
	options := d.account.options
	options.Lookups = analyzers.Lookups // the rules choose what to search CloudTrail for
	options.Progress = d.sharing.progress(cmd)
	if d.sharing.bundle != "" {
		release := outliveTerminal() // the bundle is saved even if the user's connection drops
		defer release()
	}
	ctx, stop := interruptible(cmd, d.account.timeout)
	snapshot, err := collect(ctx, cfg, d.target, options)
	d.sharing.cutShort = ctx.Err() != nil
	stop()
	if err != nil {
		return err
	}
	snapshot.Simulated = d.simulated
	return d.sharing.conclude(cmd, snapshot, &d.output)
}
