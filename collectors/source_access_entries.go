package collectors

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

// This file reads the EKS access entry of each node role. An access entry is what lets an IAM role into a cluster.

var _ = register(&source{
	name:      "access entries",
	actions:   []string{"eks:DescribeAccessEntry", "iam:GetRole"},
	runsAfter: []*source{profileSource},
	read:      readEntries,
})

// readEntries reads the access entry of each node role.
func readEntries(ctx context.Context, reader *clusterReader) {
	reader.cluster.Entries = mapParallel(nodeRoles(reader), func(arn string) (_ *evidence.AccessEntry, keep bool) {
		return readEntry(ctx, reader, arn, &reader.notRead)
	})
}

// entry returns the access entry with exactly this principal ARN, or nil if there is none.
func (r *clusterReader) entry(ctx context.Context, principal string) (*ekstypes.AccessEntry, error) {
	if r.cluster.AuthMode == evidence.AuthConfigMap {
		return nil, nil
	}
	return r.clusterCache.accessEntries.get(principal, func() (*ekstypes.AccessEntry, error) {
		in := &eks.DescribeAccessEntryInput{ClusterName: &r.cluster.Name, PrincipalArn: &principal}
		out, err := r.eks.DescribeAccessEntry(ctx, in)
		_, message := apiError(err)
		entriesAreOff := strings.Contains(message, "authentication mode must be set")
		switch {
		case isAWSNotFound(err), entriesAreOff:
			return nil, nil
		case err != nil:
			return nil, err
		}
		return out.AccessEntry, nil
	})
}

// readEntry returns a role's access entry, or nil if it has none. known is false if the read failed.
func readEntry(
	ctx context.Context, reader *clusterReader, roleARN string, notRead *gapList,
) (_ *evidence.AccessEntry, known bool) {
	entry, err := reader.entry(ctx, roleARN)
	if entry == nil && err == nil {
		entry, err = reader.entry(ctx, reader.otherSpellingOf(ctx, roleARN))
	}
	notRead.record("access entry of role "+awsname.LastPart(roleARN), err)
	if err != nil || entry == nil {
		return nil, err == nil
	}
	return decode.AccessEntry(entry), true
}

// otherSpellingOf returns a role's ARN without its path if it has one, and otherwise with its path. An access
// entry may use either.
func (r *regionReader) otherSpellingOf(ctx context.Context, roleARN string) string {
	withoutPath := iamdoc.WithoutPath(roleARN)
	role, _ := r.role(ctx, awsname.LastPart(roleARN)) // readRole records any failure.
	if withoutPath == roleARN && role != nil {
		return aws.ToString(role.Arn)
	}
	return withoutPath
}
