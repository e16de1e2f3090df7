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

// This file reads the KMS keys that encrypt the nodes' volumes, and whether Auto Scaling is allowed to use them.

var _ = register(&source{
	name:      "KMS keys",
	actions:   []string{"kms:DescribeKey", "kms:GetKeyPolicy", "kms:ListGrants"},
	runsAfter: launchSources,
	read:      readKeys,
})

func readKeys(ctx context.Context, reader *clusterReader) {
	defaultRole := iamdoc.DefaultScalingRole(reader.cluster.Partition, reader.cluster.Account)
	rolesByKey := scalingRolesByKey(reader.groups, defaultRole)
	keyIDs := lists.DistinctNonEmpty(lists.SortedKeys(rolesByKey))
	reader.cluster.Keys = mapParallel(keyIDs, func(id string) (_ evidence.Key, keep bool) {
		return readKey(ctx, reader, id, lists.DistinctNonEmpty(rolesByKey[id]), defaultRole)
	})
}

// scalingRolesByKey maps each KMS key to the service-linked roles with which Auto Scaling launches volumes
// that use it. The key is empty for a volume that has none, and the role is empty for a NodePool.
func scalingRolesByKey(groups []*groupState, defaultRole string) map[string][]string {
	roles := map[string][]string{}
	for _, group := range groups {
		role := cmp.Or(group.ScalingRole, defaultRole)
		if group.isNodePool {
			role = "" // Karpenter does not use Auto Scaling.
		}
		for _, template := range group.templates() {
			for _, volume := range template.Volumes {
				roles[volume.KMSKey] = append(roles[volume.KMSKey], role)
			}
		}
	}
	return roles
}

// readKey reads a key's state, and whether each of the roles is allowed to use it.
func readKey(
	ctx context.Context, reader *clusterReader, id string, roles []string, defaultRole string,
) (key evidence.Key, known bool) {
	// DescribeKey on the alias of an AWS managed key would create that key, and we must change nothing.
	if strings.Contains(id, "alias/aws/") {
		return evidence.Key{AdmitsAutoScaling: evidence.Known(true)}, true
	}
	metadata, err := reader.describeKey(ctx, id)
	if hasCode(err, "NotFoundException") {
		return evidence.Key{Gone: true}, true
	}
	reader.notRead.record("KMS key "+id, err)
	if err != nil || metadata == nil {
		return evidence.Key{}, false
	}
	// isAllowed has no entry for a role whose answer is not known.
	isAllowed := mapParallel(roles, func(role string) (_, keep bool) {
		allowed, err := keyAllowsRole(ctx, reader, metadata, role)
		reader.notRead.record("policy and grants of KMS key "+id, err)
		return allowed.Get()
	})
	key = evidence.Key{ARN: aws.ToString(metadata.Arn), State: string(metadata.KeyState)}
	// The default role has a field of its own. The other roles go into a map.
	if allowed, found := isAllowed[defaultRole]; found {
		key.AdmitsAutoScaling = evidence.Known(allowed)
		delete(isAllowed, defaultRole)
	}
	if len(isAllowed) > 0 {
		key.AdmitsScalingRoles = isAllowed
	}
	return key, true
}

func (r *regionReader) describeKey(ctx context.Context, id string) (*kmstypes.KeyMetadata, error) {
	return r.regionCache.keys.get(id, func() (*kmstypes.KeyMetadata, error) {
		out, err := r.kms.DescribeKey(ctx, &kms.DescribeKeyInput{KeyId: &id})
		if err != nil {
			return nil, err
		}
		return out.KeyMetadata, nil
	})
}

// keyAllowsRole says whether the key's policy, or a grant, lets a service-linked role use the key. A statement
// for the whole account is not enough, because such a role's own policy has no KMS actions and cannot be
// changed.
func keyAllowsRole(
	ctx context.Context, reader *clusterReader, key *kmstypes.KeyMetadata, role string,
) (evidence.Fact[bool], error) {
	if key.KeyManager == kmstypes.KeyManagerTypeAws {
		return evidence.Known(true), nil
	}
	arn := aws.ToString(key.Arn)
	// KMS does not show a key's policy to other accounts, so only the grants can be checked.
	if owner := aws.ToString(key.AWSAccountId); owner != "" && owner != reader.cluster.Account {
		return reader.keyGrants(ctx, arn, role)
	}
	statements, err := reader.regionCache.keyPolicies.get(arn, func() ([]iamdoc.Statement, error) {
		in := &kms.GetKeyPolicyInput{KeyId: &arn, PolicyName: aws.String("default")}
		out, err := reader.kms.GetKeyPolicy(ctx, in)
		if err != nil {
			return nil, err
		}
		return iamdoc.AllowStatements(aws.ToString(out.Policy))
	})
	if err != nil {
		return evidence.Fact[bool]{}, err
	}
	byPolicy := iamdoc.KeyAllowsRole(statements, func(principals []string) bool {
		return containsRole(principals, role)
	})
	if byPolicy.Value {
		return byPolicy, nil
	}
	if granted, err := reader.keyGrants(ctx, arn, role); err != nil || granted.Known {
		return granted, err
	}
	return byPolicy, nil
}

// keyGrants returns true if a grant lets the role use the key. Otherwise the answer is unknown, because the
// key's policy may still allow it.
func (r *regionReader) keyGrants(ctx context.Context, key, role string) (evidence.Fact[bool], error) {
	const pageSize = 100
	grantees, err := r.regionCache.keyGrantees.get(key, func() ([]string, error) {
		pages := kms.NewListGrantsPaginator(r.kms, &kms.ListGrantsInput{KeyId: &key, Limit: aws.Int32(pageSize)})
		grants, err := allPages(ctx, pages,
			func(page *kms.ListGrantsOutput) []kmstypes.GrantListEntry { return page.Grants })
		granteeOf := func(grant kmstypes.GrantListEntry) string { return aws.ToString(grant.GranteePrincipal) }
		return lists.Convert(grants, granteeOf), err
	})
	if containsRole(grantees, role) {
		return evidence.Known(true), err
	}
	return evidence.Fact[bool]{}, err
}

func containsRole(principals []string, role string) bool {
	return slices.ContainsFunc(principals, func(principal string) bool {
		return strings.EqualFold(iamdoc.WithoutPath(principal), iamdoc.WithoutPath(role))
	})
}
