package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"

	"github.com/spf13/cobra"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
)

// This file is the analyze command. It reads the user's files into a snapshot of evidence, and prints the report
// on that.

type analyzeCommand struct {
	facts   inputs.Facts
	sharing sharing
	output  output
}

func newAnalyzeCommand() *cobra.Command {
	a := &analyzeCommand{}
	cmd := &cobra.Command{
		Use:   "analyze PATH...",
		Short: "Analyze user data, logs, bundles, archives, plans or source, offline",
		Long: `Analyze user data, logs, bundles, log collectors' archives, Terraform plans,
EC2NodeClass manifests, or the source of Terraform, eksctl or CloudFormation,
with no network or credentials. - is standard input.

Files given together describe one node. Each is recognised by its content, and
may be the JSON or base64 that the AWS CLI prints. The flags state what only the
cluster could tell. A rule that needs a fact which is not given is skipped.

With --group-type managed or karpenter, user data is what you wrote, before EKS
or Karpenter adds to it. For an instance's own user data, leave the flag out.`,
		Example: `  eksjoin-doctor analyze user-data.txt cloud-init-output.log
  eksjoin-doctor analyze --os al2023 --group-type managed --show-plan user-data.txt
  journalctl -u kubelet | eksjoin-doctor analyze -
  terraform show -json plan.out | eksjoin-doctor analyze -
  eksjoin-doctor analyze ticket.zip -o html > report.html`,
		RunE: a.run,
	}
	flags := cmd.Flags()
	facts := &a.facts
	flags.SortFlags = false
	addChoice(cmd, (*string)(&facts.OS), "os", "", "node's OS", "al2", "al2023", "bottlerocket", "ubuntu", "windows")
	addChoice(cmd, (*string)(&facts.Kind), "group-type", "", "kind of group",
		"managed", "managed-custom-ami", "self-managed", "karpenter", "karpenter-custom-ami")
	flags.StringVar(&facts.Cluster, "cluster", "", "cluster's name")
	flags.StringVar(&facts.KubernetesVersion, "kubernetes-version", "", "cluster's version, such as 1.31")
	flags.StringVar(&facts.AMIRelease, "ami-release", "", "AMI's release, such as v20240625")
	flags.StringVar(&facts.ServiceCIDR, "service-cidr", "", "cluster's service range, such as 10.96.0.0/12")
	flags.BoolVar(&a.output.showPlan, "show-plan", false,
		"also print the node's effective settings, and the line that set each")
	a.output.addFlags(cmd)
	a.output.addScheduleFlags(cmd)
	a.sharing.addFlags(cmd)
	return cmd
}

func (a *analyzeCommand) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("no file is given: pass user data, logs, a bundle or a plan, or - for standard input")
	}
	if err := errors.Join(a.checkFacts(), a.sharing.check(), a.output.load(cmd)); err != nil {
		return err
	}
	for _, path := range paths {
		if sameFile(path, a.sharing.bundle) {
			return fmt.Errorf("--bundle would replace the input %s: give it another name", path)
		}
	}
	snapshot, err := inputs.Read(paths, cmd.InOrStdin(), a.facts, intake.New(nil))
	if err != nil {
		return err
	}
	return a.sharing.conclude(cmd, snapshot, &a.output)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

var (
	// kubernetesVersion matches 1.31, or v1.31.2-eks-1.
	kubernetesVersion = regexp.MustCompile(`^[vV]?(1\.\d{2})(?:[.-].*)?$`)
	// amiRelease matches the date at the end of an AMI's name, as in v20240625 or 2024.06.25.
	amiRelease = regexp.MustCompile(`(20\d\d)\.?(\d\d)\.?(\d\d)$`)
)

// checkFacts checks the flags that describe the cluster. It accepts each as the consoles and CLIs print it, and
// rewrites it in the one form that the rules read.
func (a *analyzeCommand) checkFacts() error {
	facts := &a.facts
	if cluster, isARN := awsname.ParseClusterARN(facts.Cluster); isARN {
		facts.Cluster = cluster.Name
	}
	if parts := kubernetesVersion.FindStringSubmatch(facts.KubernetesVersion); parts != nil {
		facts.KubernetesVersion = parts[1]
	} else if facts.KubernetesVersion != "" {
		return fmt.Errorf("--kubernetes-version takes a version such as 1.30, not %q", facts.KubernetesVersion)
	}
	if parts := amiRelease.FindStringSubmatch(facts.AMIRelease); parts != nil {
		facts.AMIRelease = "v" + parts[1] + parts[2] + parts[3]
	} else if facts.AMIRelease != "" {
		return fmt.Errorf("--ami-release takes the date at the end of the AMI's name, such as v20240625, not %q",
			facts.AMIRelease)
	}
	if _, err := netip.ParsePrefix(facts.ServiceCIDR); err != nil && facts.ServiceCIDR != "" {
		return fmt.Errorf("--service-cidr takes a range such as 10.96.0.0/12, not %q", facts.ServiceCIDR)
	}
	return nil
}
