package collectors

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	kmstypes "github.com/aws/aws-sdk-go-v2/service/kms/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

var keySource = &source{
	name:    "KMS keys",
	actions: []string{"kms:DescribeKey", "kms:GetKeyPolicy", "kms:ListGrants"},
	follows: launchSources,
	read:    readKeys,
}

func readKeys(ctx context.Context, r *reading) {
	usualRole := iamdoc.DefaultScalingRole(r.cluster.Partition, r.cluster.Account)
	users := map[string][]string{}
	for _, g := range r.groups {
		role := cmp.Or(g.ScalingRole, usualRole)
		if g.pool {
			role = "" // Karpenter launches as itself
		}
		for _, template := range g.templates() {
			for _, volume := range template.Volumes {
				users[volume.KMSKey] = append(users[volume.KMSKey], role)
			}
		}
	}
	r.cluster.Keys = gather(lists.Distinct(lists.SortedKeys(users)), func(id string) (evidence.Key, bool) {
		// To describe an alias of AWS's own makes its key, if the account has none yet.
		if strings.Contains(id, "alias/aws/") {
			return evidence.Key{AdmitsAutoScaling: evidence.Known(true)}, true
		}
		metadata, err := r.describeKey(ctx, id)
		if hasCode(err, "NotFoundException") {
			return evidence.Key{Gone: true}, true
		}
		if !r.gaps.record("KMS key "+id, err) || metadata == nil {
			return evidence.Key{}, false
		}
		key := evidence.Key{ARN: aws.ToString(metadata.Arn), State: string(metadata.KeyState)}
		admits := gather(lists.Distinct(users[id]), func(role string) (bool, bool) {
			admitted, err := keyAdmits(ctx, r, metadata, role)
			r.gaps.record("policy and grants of KMS key "+id, err)
			return admitted.Get()
		})
		key.AdmitsAutoScaling.Value, key.AdmitsAutoScaling.Known = admits[usualRole]
		delete(admits, usualRole)
		if len(admits) > 0 {
			key.AdmitsScalingRoles = admits
		}
		return key, true
	})
}

func (r *region) describeKey(ctx context.Context, id string) (*kmstypes.KeyMetadata, error) {
	return r.keys.one(id, func() (*kmstypes.KeyMetadata, error) {
		out, err := r.kms.DescribeKey(ctx, &kms.DescribeKeyInput{KeyId: &id})
		if err != nil {
			return nil, err
		}
		return out.KeyMetadata, nil
	})
}

// keyAdmits says no only where neither the policy nor a grant could mean the service-linked role. The
// account's root does not: the role's own policy has no KMS actions, and cannot be given any.
func keyAdmits(ctx context.Context, r *reading, key *kmstypes.KeyMetadata, role string) (evidence.Fact[bool], error) {
	var unknown evidence.Fact[bool]
	if key.KeyManager == kmstypes.KeyManagerTypeAws {
		return evidence.Known(true), nil
	}
	arn := aws.ToString(key.Arn)
	// KMS shows no other account a key's policy, so the lack of a grant proves nothing.
	if owner := aws.ToString(key.AWSAccountId); owner != "" && owner != r.cluster.Account {
		return r.keyGrants(ctx, arn, role)
	}
	statements, err := r.keyPolicies.one(arn, func() ([]iamdoc.Statement, error) {
		out, err := r.kms.GetKeyPolicy(ctx, &kms.GetKeyPolicyInput{KeyId: &arn, PolicyName: aws.String("default")})
		if err != nil {
			return nil, err
		}
		return iamdoc.Allowances(aws.ToString(out.Policy))
	})
	if err != nil {
		return unknown, err
	}
	byPolicy := iamdoc.KeyAdmits(statements, func(principals []string) bool { return namesRole(principals, role) })
	if byPolicy.Value {
		return byPolicy, nil
	}
	if granted, err := r.keyGrants(ctx, arn, role); err != nil || granted.Known {
		return granted, err
	}
	return byPolicy, nil
}

// keyGrants says yes or nothing, as the key's policy may do what no grant does.
func (r *region) keyGrants(ctx context.Context, key, role string) (evidence.Fact[bool], error) {
	grantees, err := r.keyGrantees.one(key, func() ([]string, error) {
		pages := kms.NewListGrantsPaginator(r.kms, &kms.ListGrantsInput{KeyId: &key, Limit: aws.Int32(100)})
		grants, err := all(ctx, pages, func(page *kms.ListGrantsOutput) []kmstypes.GrantListEntry { return page.Grants })
		return lists.Convert(grants, func(g kmstypes.GrantListEntry) string { return aws.ToString(g.GranteePrincipal) }), err
	})
	granted := namesRole(grantees, role)
	return evidence.Fact[bool]{Value: granted, Known: granted}, err
}

func namesRole(principals []string, role string) bool {
	return slices.ContainsFunc(principals, func(principal string) bool {
		return strings.EqualFold(iamdoc.WithoutPath(principal), iamdoc.WithoutPath(role))
	})
}
