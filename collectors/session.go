package collectors

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/cloudtrail"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	kmstypes "github.com/aws/aws-sdk-go-v2/service/kms/types"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	zonetypes "github.com/aws/aws-sdk-go-v2/service/route53/types"
	"github.com/aws/aws-sdk-go-v2/service/route53resolver"
	resolvertypes "github.com/aws/aws-sdk-go-v2/service/route53resolver/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// account holds what an account's regions have in common. IAM and Route 53 are global, so their
// limits and answers serve them all.
type account struct {
	id       string // empty until something tells it
	config   aws.Config
	options  Options
	iam      *iam.Client
	zones    *route53.Client
	iamCache *iamCache
}

func newAccount(config aws.Config, options Options) *account {
	global := limited(config, options)
	return &account{
		config:   config,
		options:  options,
		iam:      iam.NewFromConfig(global),
		zones:    route53.NewFromConfig(global),
		iamCache: &iamCache{},
	}
}

// session holds the clients, with their rate limits, of one account in one region. It outlives any one read.
type session struct {
	id       string
	name     string
	config   aws.Config
	options  Options
	iam      *iam.Client
	eks      *eks.Client
	ec2      *ec2.Client
	scaling  *autoscaling.Client
	ssm      *ssm.Client
	kms      *kms.Client
	logs     *cloudwatchlogs.Client
	zones    *route53.Client
	resolver *route53resolver.Client
	// trail has the region's events, and globalTrail those of IAM and Route 53.
	trail, globalTrail *cloudtrail.Client
	presign            *sts.PresignClient
}

// in opens a session in the region, and starts a read of it.
func (a *account) in(name string) *region {
	plain := a.config.Copy()
	plain.Region = name
	config := limited(plain, a.options)
	opened := &session{
		id:       a.id,
		name:     name,
		config:   plain,
		options:  a.options,
		iam:      a.iam,
		eks:      eks.NewFromConfig(config),
		ec2:      ec2.NewFromConfig(config),
		scaling:  autoscaling.NewFromConfig(config),
		ssm:      ssm.NewFromConfig(config),
		kms:      kms.NewFromConfig(config),
		logs:     cloudwatchlogs.NewFromConfig(config),
		zones:    a.zones,
		resolver: route53resolver.NewFromConfig(config),
		trail:    cloudtrail.NewFromConfig(config),
		presign:  sts.NewPresignClient(sts.NewFromConfig(plain)),
	}
	opened.globalTrail = globalTrailOf(opened.trail, plain, a.options)
	return opened.begin(a.iamCache)
}

// afresh starts a read that remembers nothing of an earlier one.
func (s *session) afresh() *region { return s.begin(&iamCache{}) }

func (s *session) begin(identities *iamCache) *region {
	r := &region{session: s, iamCache: identities}
	r.networks.size = 16 // each may hold thousands of rules
	return r
}

// iamCache holds IAM's answers.
type iamCache struct {
	roles           cache[*iamtypes.Role]
	rolePolicies    cache[rolePolicies]
	managedPolicies cache[[]iamdoc.Statement]
	profiles        cache[evidence.Profile]
}

// region is one read of a region: a session, and the answers that its clusters have in common.
type region struct {
	*session
	*iamCache

	networks      cache[*network]
	dhcpSets      cache[[]ec2types.DhcpOptions]
	prefixLists   cache[[]ec2types.PrefixListEntry]
	exclusions    cache[[]ec2types.VpcBlockPublicAccessExclusion]
	strayGroups   cache[*ec2types.SecurityGroup]
	transitTables cache[[]evidence.Route]
	zoneLists     cache[[]zonetypes.HostedZoneSummary]
	records       cache[[]zonetypes.ResourceRecordSet]
	ruleLists     cache[[]resolvertypes.ResolverRule]
	templates     cache[*launchSource]
	images        cache[*ec2types.Image]
	parameters    cache[string]
	types         cache[[]string]
	offerings     cache[[]string]
	keyPairs      cache[bool]
	keys          cache[*kmstypes.KeyMetadata]
	keyPolicies   cache[[]iamdoc.Statement]
	keyGrantees   cache[[]string]
	simulations   cache[[]iamtypes.EvaluationResult]
}

var regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)

func checkRegion(name string) error {
	switch {
	case name == "":
		return errors.New("no AWS region is set: pass --region, or set AWS_REGION")
	case !regionName.MatchString(name):
		return fmt.Errorf("%q is not an AWS region: pass one such as us-west-2", name)
	}
	return nil
}

const signIn = `sign in (as with "aws sso login") or choose others with --profile`

// checkCredentials fails early, and in one place, where there are none to sign with.
func checkCredentials(ctx context.Context, config aws.Config) error {
	if config.Credentials == nil {
		return errors.New("no AWS credentials were found: " + signIn)
	}
	_, err := config.Credentials.Retrieve(ctx)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.New("stopped while waiting for AWS credentials: " + signIn)
	case isDenied(err):
		return errors.New("the role could not be assumed: check its ARN, its trust policy and your sts:AssumeRole permission")
	case isBadCredentials(err), strings.Contains(err.Error(), "SSO"), strings.Contains(err.Error(), "expired"):
		return errors.New("the AWS credentials have expired or are not valid: " + signIn)
	case strings.Contains(err.Error(), "IMDS"): // the last place that the SDK looks
		return errors.New("no AWS credentials were found: " + signIn)
	}
	return fmt.Errorf("the AWS credentials could not be loaded (%s): %s", reasonOf(err), signIn)
}

// connect returns the configured region, or why nothing can be read there.
func connect(ctx context.Context, config aws.Config, options Options) (*region, error) {
	if err := checkRegion(config.Region); err != nil {
		return nil, err
	}
	if err := checkCredentials(ctx, config); err != nil {
		return nil, err
	}
	return newAccount(config, options).in(config.Region), nil
}

// cannotRun turns a first call's failure into an error where every other call would fail too.
func cannotRun(err error, region string) error {
	if isBadCredentials(err) {
		return fmt.Errorf("AWS refuses the credentials in %s, as expired or not valid there: %s", region, signIn)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op != "read" && !isCutShort(err) {
		return fmt.Errorf("AWS cannot be reached in %s (%w): check the region, the network and AWS_ENDPOINT_URL", region, network)
	}
	return nil
}

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// where is an EC2 filter whose values match only themselves.
func where(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: &name, Values: lists.Convert(values, wildcards.Replace)}}
}
