package collectors

import (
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
)

// This file holds the AWS clients and caches, from the longest-lived to the shortest: an account, a session in
// one of its regions, and a regionReader for one read.

// account holds what an account's regions have in common. IAM and Route 53 are global, so their
// limits and answers serve them all.
type account struct {
	// id is empty unless an audit has looked it up.
	id       string
	config   aws.Config
	options  Options
	iam      *iam.Client
	route53  *route53.Client
	iamCache *iamCache
}

func newAccount(config aws.Config, options Options) *account {
	global := withLimits(config, options)
	return &account{
		config:   config,
		options:  options,
		iam:      iam.NewFromConfig(global),
		route53:  route53.NewFromConfig(global),
		iamCache: &iamCache{},
	}
}

// session holds the clients, with their rate limits, of one account in one region. It outlives any one read.
type session struct {
	accountID   string
	region      string
	config      aws.Config
	options     Options
	iam         *iam.Client
	eks         *eks.Client
	ec2         *ec2.Client
	autoscaling *autoscaling.Client
	ssm         *ssm.Client
	kms         *kms.Client
	logs        *cloudwatchlogs.Client
	route53     *route53.Client
	resolver    *route53resolver.Client
	// trail has the region's CloudTrail events.
	trail *cloudtrail.Client
	// globalTrail has the events of IAM and Route 53.
	globalTrail *cloudtrail.Client
	// presign makes tokens for the Kubernetes API.
	presign *sts.PresignClient
}

// openRegion opens a session in the named region, and returns a reader that shares the account's IAM cache.
func (a *account) openRegion(name string) *regionReader {
	// withLimits adds rate limits, timeouts and retries to the plain configuration.
	unlimited := a.config.Copy()
	unlimited.Region = name
	config := withLimits(unlimited, a.options)
	opened := &session{
		accountID:   a.id,
		region:      name,
		config:      unlimited,
		options:     a.options,
		iam:         a.iam,
		eks:         eks.NewFromConfig(config),
		ec2:         ec2.NewFromConfig(config),
		autoscaling: autoscaling.NewFromConfig(config),
		ssm:         ssm.NewFromConfig(config),
		kms:         kms.NewFromConfig(config),
		logs:        cloudwatchlogs.NewFromConfig(config),
		route53:     a.route53,
		resolver:    route53resolver.NewFromConfig(config),
		trail:       cloudtrail.NewFromConfig(config),
		presign:     sts.NewPresignClient(sts.NewFromConfig(unlimited)),
	}
	opened.globalTrail = globalTrailOf(opened.trail, unlimited, a.options)
	return opened.newRegionReaderWith(a.iamCache)
}

// newRegionReader returns a reader with empty caches, so that nothing from an earlier read is reused.
func (s *session) newRegionReader() *regionReader { return s.newRegionReaderWith(&iamCache{}) }

func (s *session) newRegionReaderWith(iamCache *iamCache) *regionReader {
	const maxCachedVPCs = 16 // Each may hold thousands of rules.
	reader := &regionReader{session: s, iamCache: iamCache}
	reader.regionCache.vpcs.size = maxCachedVPCs
	return reader
}

// iamCache holds IAM's answers, which are the same in every region of an account.
type iamCache struct {
	roles           cache[*iamtypes.Role]
	rolePolicies    cache[rolePolicies]
	managedPolicies cache[[]iamdoc.Statement]
	profiles        cache[evidence.Profile]
}

// regionReader is a session with the caches of one read. The clusters of a region share it during an audit.
type regionReader struct {
	*session
	iamCache    *iamCache
	regionCache regionCache
}

// regionCache holds the answers that the clusters of one region may have in common, by the ID or name of the
// resource.
type regionCache struct {
	vpcs           cache[*rawVPC]
	dhcpOptions    cache[[]ec2types.DhcpOptions]
	prefixLists    cache[[]ec2types.PrefixListEntry]
	exclusions     cache[[]ec2types.VpcBlockPublicAccessExclusion]
	securityGroups cache[*ec2types.SecurityGroup]
	transitRoutes  cache[[]evidence.Route]
	hostedZones    cache[[]zonetypes.HostedZoneSummary]
	dnsRecords     cache[[]zonetypes.ResourceRecordSet]
	resolverRules  cache[[]resolvertypes.ResolverRule]
	templates      cache[*rawTemplate]
	images         cache[*ec2types.Image]
	parameters     cache[string]
	architectures  cache[[]string]
	offeredZones   cache[[]string]
	keyPairs       cache[bool]
	keys           cache[*kmstypes.KeyMetadata]
	keyPolicies    cache[[]iamdoc.Statement]
	keyGrantees    cache[[]string]
	simulations    cache[[]iamtypes.EvaluationResult]
}
