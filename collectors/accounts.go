package collectors

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lists"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/organizations"
	orgtypes "github.com/aws/aws-sdk-go-v2/service/organizations/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// member is a way into an account of the fleet.
type member struct {
	// source names it in a gap.
	source string
	// id is empty for a profile, until it is asked.
	id     string
	config aws.Config
	// err says why a profile could not be loaded.
	err error
}

// members lists the fleet's accounts. With none named, it is the caller's own.
func (a *audit) members(ctx context.Context, base aws.Config) ([]member, error) {
	members := lists.Convert(lists.Distinct(a.fleet.Profiles), func(name string) member { return profileMember(ctx, base, name) })
	if len(members) > 0 && len(a.fleet.RoleARNs) == 0 && a.fleet.OrganizationRole == "" {
		return members, nil
	}
	if err := cmp.Or(checkRegion(base.Region), checkCredentials(ctx, base)); err != nil {
		return nil, err
	}
	client := sts.NewFromConfig(limited(base, a.options))
	for _, role := range lists.Distinct(a.fleet.RoleARNs) {
		parsed, err := arn.Parse(role)
		if err != nil || !strings.HasPrefix(parsed.Resource, "role/") {
			return nil, fmt.Errorf("%q is not a role's ARN: pass one such as arn:aws:iam::111122223333:role/audit", role)
		}
		members = append(members, roleMember(base, client, parsed))
	}
	caller, err := client.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, cmp.Or(cannotRun(err, base.Region), fmt.Errorf("AWS did not say whose the credentials are (%s): run again", reasonOf(err)))
	}
	own := member{source: "account " + aws.ToString(caller.Account), id: aws.ToString(caller.Account), config: base}
	if a.fleet.OrganizationRole != "" {
		return append(members, a.organization(ctx, own, client)...), nil
	}
	if len(members) == 0 {
		members = append(members, own)
	}
	return members, nil
}

func profileMember(ctx context.Context, base aws.Config, name string) member {
	config, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithSharedConfigProfile(name), awsconfig.WithDefaultRegion(base.Region))
	return member{source: "profile " + name, config: config, err: err}
}

func roleMember(base aws.Config, client *sts.Client, role arn.ARN) member {
	config := base.Copy()
	config.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(client, role.String(), func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = "eksjoin-doctor"
		o.Duration = time.Hour // which every role allows, even through a chain
	}), func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }) // lest they end under a request
	return member{source: "role " + role.String(), id: role.AccountID, config: config}
}

// organization reads the caller's own account as the caller, since a management account lacks the role.
func (a *audit) organization(ctx context.Context, own member, client *sts.Client) []member {
	pages := organizations.NewListAccountsPaginator(organizations.NewFromConfig(limited(own.config, a.options)), &organizations.ListAccountsInput{})
	accounts, err := all(ctx, pages, func(page *organizations.ListAccountsOutput) []orgtypes.Account { return page.Accounts })
	if err != nil {
		a.emitGap(own.id, "", "accounts of the Organization", err)
	}
	members := []member{own}
	for _, account := range accounts {
		if id := aws.ToString(account.Id); id != own.id && cmp.Or(account.State, orgtypes.AccountStateActive) == orgtypes.AccountStateActive {
			role := arn.ARN{Partition: awsname.PartitionOf(own.config.Region).ID, Service: "iam", AccountID: id, Resource: "role/" + strings.TrimPrefix(a.fleet.OrganizationRole, "/")}
			members = append(members, roleMember(own.config, client, role))
		}
	}
	return members
}

// enter returns the account and this shard's regions of it, or else emits a gap and returns no region.
// Every shard that meets a failure reports it, as it cannot know that another did.
func (a *audit) enter(ctx context.Context, m member) (*account, []string) {
	regions := a.fleet.Regions
	if len(regions) == 0 {
		regions = []string{m.config.Region}
	}
	everywhere := slices.Contains(regions, allRegions)
	mine := func(region string) bool { return a.fleet.owns(m.id, region) }
	if m.id != "" && !everywhere && !slices.ContainsFunc(regions, mine) {
		return nil, nil
	}
	err := cmp.Or(m.err, checkRegion(m.config.Region))
	if err == nil {
		_, err = m.config.Credentials.Retrieve(ctx)
	}
	if err == nil && m.id == "" {
		var caller *sts.GetCallerIdentityOutput
		if caller, err = sts.NewFromConfig(limited(m.config, a.options)).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{}); err == nil {
			m.id = aws.ToString(caller.Account)
		}
	}
	if err != nil {
		a.emitGap(m.id, "", m.source, err)
		return nil, nil
	}
	if everywhere {
		out, err := ec2.NewFromConfig(limited(m.config, a.options)).DescribeRegions(ctx, &ec2.DescribeRegionsInput{})
		if err != nil {
			a.emitGap(m.id, "", "regions of "+m.source, err)
			return nil, nil
		}
		regions = lists.Convert(out.Regions, func(region ec2types.Region) string { return aws.ToString(region.RegionName) })
	}
	account := newAccount(m.config, a.options)
	account.id = m.id
	return account, lists.Keep(regions, mine)
}
