package collectors

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/organizations"
	orgtypes "github.com/aws/aws-sdk-go-v2/service/organizations/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lists"
)

// This file finds the accounts that an audit covers, and signs in to each of them. An account that cannot be read
// does not stop the audit: emitGap reports it as not read.

// accountLogin is one way to sign in to an account: a profile, a role to assume, or the caller's own credentials.
type accountLogin struct {
	// label describes the login in the report, such as "profile prod".
	label string
	// accountID is empty for a profile until STS has been asked.
	accountID string
	config    aws.Config
	// loadErr says why a profile could not be loaded.
	loadErr error
}

// logins returns a login for each account of the fleet. If the fleet lists none, it returns the caller's own.
func (a *audit) logins(ctx context.Context, base aws.Config) ([]accountLogin, error) {
	var logins []accountLogin
	for _, profile := range lists.DistinctNonEmpty(a.fleet.Profiles) {
		logins = append(logins, profileLogin(ctx, base, profile))
	}
	assumesRoles := len(a.fleet.RoleARNs) > 0 || a.fleet.OrganizationRole != ""
	if len(logins) > 0 && !assumesRoles {
		return logins, nil
	}

	if err := cmp.Or(checkRegion(base.Region), checkCredentials(ctx, base)); err != nil {
		return nil, err
	}
	client := sts.NewFromConfig(withLimits(base, a.options))
	for _, role := range lists.DistinctNonEmpty(a.fleet.RoleARNs) {
		parsed, err := arn.Parse(role)
		if err != nil || !strings.HasPrefix(parsed.Resource, "role/") {
			const example = "arn:aws:iam::111122223333:role/audit"
			return nil, fmt.Errorf("%q is not the ARN of an IAM role: pass one such as %s", role, example)
		}
		logins = append(logins, roleLogin(base, client, parsed))
	}

	callerID, err := callerAccountID(ctx, client)
	if fatal := fatalError(err, base.Region); fatal != nil {
		return nil, fatal
	}
	if err != nil {
		return nil, fmt.Errorf("the account of the credentials could not be looked up (%s): run again", reasonOf(err))
	}
	caller := accountLogin{label: "account " + callerID, accountID: callerID, config: base}
	if a.fleet.OrganizationRole != "" {
		return append(logins, a.organizationLogins(ctx, caller, client)...), nil
	}
	if len(logins) == 0 {
		logins = append(logins, caller)
	}
	return logins, nil
}

func callerAccountID(ctx context.Context, client *sts.Client) (string, error) {
	identity, err := client.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", err
	}
	return aws.ToString(identity.Account), nil
}

func profileLogin(ctx context.Context, base aws.Config, name string) accountLogin {
	config, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithSharedConfigProfile(name), awsconfig.WithDefaultRegion(base.Region))
	return accountLogin{label: "profile " + name, config: config, loadErr: err}
}

func roleLogin(base aws.Config, client *sts.Client, role arn.ARN) accountLogin {
	provider := stscreds.NewAssumeRoleProvider(client, role.String(), func(options *stscreds.AssumeRoleOptions) {
		options.RoleSessionName = "eksjoin-doctor"
		options.Duration = time.Hour // Every role allows an hour, even in a chain of roles.
	})
	config := base.Copy()
	config.Credentials = aws.NewCredentialsCache(provider, func(options *aws.CredentialsCacheOptions) {
		options.ExpiryWindow = time.Minute // Renew early, so that credentials do not expire during a request.
	})
	return accountLogin{label: "role " + role.String(), accountID: role.AccountID, config: config}
}

// organizationLogins returns a login for each active account of the Organization. The caller's own account
// keeps the caller's login, because a management account does not have the role.
func (a *audit) organizationLogins(ctx context.Context, caller accountLogin, client *sts.Client) []accountLogin {
	lister := organizations.NewFromConfig(withLimits(caller.config, a.options))
	pages := organizations.NewListAccountsPaginator(lister, &organizations.ListAccountsInput{})
	accounts, err := allPages(ctx, pages,
		func(page *organizations.ListAccountsOutput) []orgtypes.Account { return page.Accounts })
	if err != nil {
		a.emitGap(caller.accountID, "", "accounts of the Organization", err)
	}
	logins := []accountLogin{caller}
	for _, account := range accounts {
		id := aws.ToString(account.Id)
		isActive := account.State == "" || account.State == orgtypes.AccountStateActive
		if id == caller.accountID || !isActive {
			continue
		}
		role := arn.ARN{
			Partition: awsname.PartitionOf(caller.config.Region).ID,
			Service:   "iam",
			AccountID: id,
			Resource:  "role/" + strings.TrimPrefix(a.fleet.OrganizationRole, "/"),
		}
		logins = append(logins, roleLogin(caller.config, client, role))
	}
	return logins
}

// openAccount signs in, and returns the account with those of its regions that this shard audits. If that
// fails, it reports the failure and returns no regions. Every shard reports such a failure, because it cannot know
// whether another shard did.
func (a *audit) openAccount(ctx context.Context, login accountLogin) (*account, []string) {
	regions := a.fleet.Regions
	if len(regions) == 0 {
		regions = []string{login.config.Region}
	}
	wantsAllRegions := slices.Contains(regions, allRegions)
	isInShard := func(region string) bool { return a.fleet.isInShard(login.accountID, region) }
	if login.accountID != "" && !wantsAllRegions && !slices.ContainsFunc(regions, isInShard) {
		return nil, nil
	}
	if err := login.signIn(ctx, a.options); err != nil {
		a.emitGap(login.accountID, "", login.label, err)
		return nil, nil
	}
	if wantsAllRegions {
		client := ec2.NewFromConfig(withLimits(login.config, a.options))
		out, err := client.DescribeRegions(ctx, &ec2.DescribeRegionsInput{})
		if err != nil {
			a.emitGap(login.accountID, "", "regions of "+login.label, err)
			return nil, nil
		}
		regions = lists.Convert(out.Regions, func(in ec2types.Region) string { return aws.ToString(in.RegionName) })
	}
	account := newAccount(login.config, a.options)
	account.id = login.accountID
	return account, lists.Keep(regions, isInShard)
}

// signIn checks that the login gives credentials, and fills in accountID if it is still empty.
func (l *accountLogin) signIn(ctx context.Context, options Options) error {
	if err := cmp.Or(l.loadErr, checkRegion(l.config.Region)); err != nil {
		return err
	}
	_, err := l.config.Credentials.Retrieve(ctx)
	if err == nil && l.accountID == "" {
		l.accountID, err = callerAccountID(ctx, sts.NewFromConfig(withLimits(l.config, options)))
	}
	return err
}
