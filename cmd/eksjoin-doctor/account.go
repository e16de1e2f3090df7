package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/spf13/cobra"

	"eksjoin-doctor/collectors"
)

const (
	defaultGrace = 10 * time.Minute
	// completionTimeout is as long as anyone waits for the Tab key.
	completionTimeout = 3 * time.Second
	noTimeout         = time.Duration(0)
)

// account holds the flags of the commands that call AWS.
type account struct {
	region  string
	profile string
	roleARN string
	timeout time.Duration
	options collectors.Options
}

// addFlags adds the flags that every command which calls AWS has. The timeout is the default of --timeout.
func (a *account) addFlags(cmd *cobra.Command, timeout time.Duration) {
	flags := cmd.Flags()
	flags.StringVar(&a.region, "region", "", "AWS region (default: the SDK's own setting)")
	flags.StringVar(&a.profile, "profile", "", "AWS profile")
	flags.DurationVar(&a.timeout, "timeout", timeout,
		"stop collecting after this long, and report what was read; 0 is no limit")
	flags.DurationVar(&a.options.Grace, "grace", defaultGrace,
		"how long a new instance with no fault counts as still joining")
	flags.Float64Var(&a.options.Rate, "rate", 1, "multiply the default request rates by this `FACTOR`")
}

func (a *account) addScriptFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	options := &a.options
	flags.BoolVar(&options.NoSSM, "no-ssm", false, "run nothing on nodes")
	flags.StringVar(&options.SSMDocument, "ssm-document", "",
		"run the node scripts through this installed document; see the script command")
	cmd.MarkFlagsMutuallyExclusive("no-ssm", "ssm-document")
}

// addAccessFlags adds the flags for other ways to reach one cluster: a role, or a kubeconfig.
func (a *account) addAccessFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	options := &a.options
	flags.StringVar(&a.roleARN, "role-arn", "", "role to assume first")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "",
		"reach the Kubernetes API through this `FILE`, as for a tunnel or a proxy")
	flags.StringVar(&options.Context, "context", "", "reach the Kubernetes API through this kubeconfig context")
}

// load checks the flags, and loads the AWS configuration that they select.
func (a *account) load(cmd *cobra.Command) (aws.Config, error) {
	hasRate := a.options.Rate > 0 // false for NaN too
	if !hasRate || a.timeout < 0 || a.options.Grace < 0 {
		return aws.Config{}, errors.New("--rate must be above 0, and --timeout and --grace must not be negative")
	}
	withMFAPrompt := func(o *stscreds.AssumeRoleOptions) { o.TokenProvider = askForMFACode(cmd) }
	cfg, err := config.LoadDefaultConfig(cmd.Context(),
		config.WithRegion(a.region),
		config.WithSharedConfigProfile(a.profile),
		config.WithAppID("eksjoin-doctor"),
		config.WithAssumeRoleCredentialOptions(withMFAPrompt),
	)
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return cfg, fmt.Errorf("there is no AWS profile %q: aws configure list-profiles lists them", missing.Profile)
	}
	if err != nil {
		return cfg, fmt.Errorf("the AWS configuration cannot be read: %w", err)
	}
	if a.roleARN != "" {
		withSessionName := func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = "eksjoin-doctor" }
		provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), a.roleARN, withSessionName)
		cfg.Credentials = aws.NewCredentialsCache(provider)
	}
	return cfg, nil
}

// askForMFACode prompts on standard error. The SDK's own prompt would land in the report.
func askForMFACode(cmd *cobra.Command) func() (string, error) {
	return func() (code string, err error) {
		fmt.Fprint(cmd.ErrOrStderr(), "MFA code: ")
		_, err = fmt.Fscanln(cmd.InOrStdin(), &code)
		return code, err
	}
}

// completeNames is the Tab completion of a flag. It offers the managed node groups of the cluster that the
// function names, or all clusters if that name is empty. If ok is false, it offers nothing.
func (a *account) completeNames(cluster func(*cobra.Command) (name string, ok bool)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		name, ok := cluster(cmd)
		cfg, err := a.load(cmd)
		if !ok || err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, stop := context.WithTimeout(cmd.Context(), completionTimeout)
		defer stop()
		names, _ := collectors.Names(ctx, cfg, name) // an error would only garble the prompt
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// noCluster makes completeNames offer clusters.
func noCluster(*cobra.Command) (string, bool) { return "", true }
