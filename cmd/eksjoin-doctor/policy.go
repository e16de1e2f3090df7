package main

import (
	"github.com/spf13/cobra"

	"eksjoin-doctor/collectors"
	"eksjoin-doctor/internal/awsname"
)

func newPolicyCommand() *cobra.Command {
	options := collectors.PolicyOptions{Partition: "aws"}
	var rbac bool
	cmd := &cobra.Command{
		Use:   "iam-policy",
		Short: "Print the smallest IAM policy, or Kubernetes RBAC, that this tool needs",
		Long: `Print the smallest IAM policy that diagnose and audit need. It is read-only, unless
--ssm adds permission to run the node scripts, limited by document and cluster
tag. With --rbac, print the Kubernetes roles instead.`,
		Example: `  eksjoin-doctor iam-policy > policy.json
  eksjoin-doctor iam-policy --ssm --ssm-document EKSJoinDoctor --cluster prod
  eksjoin-doctor iam-policy --rbac > rbac.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.SSM = options.SSM || options.SSMDocument != ""
			text, roles := collectors.Policy(options)
			if rbac {
				text = roles
			} else {
				progress(cmd)("To print the Kubernetes roles that go with this policy, run: " +
					"eksjoin-doctor iam-policy --rbac")
			}
			_, err := cmd.OutOrStdout().Write(text)
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.SSM, "ssm", false, "also allow running the node scripts")
	flags.StringVar(&options.SSMDocument, "ssm-document", "",
		"allow only this installed document, in place of AWS's own")
	flags.StringVar(&options.Cluster, "cluster", "", "scope the EKS and log reads, and the scripts, to this cluster")
	flags.BoolVar(&options.Organization, "organization", false, "also allow what audit --organization-role needs")
	flags.BoolVar(&rbac, "rbac", false, "print the Kubernetes RBAC")
	addChoice(cmd, &options.Partition, "partition", "", "AWS partition", awsname.PartitionIDs()...)
	return cmd
}
