package collectors

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var _ = register(&source{
	name:      "key pairs",
	actions:   []string{"ec2:DescribeKeyPairs"},
	runsAfter: launchSources,
	read:      readKeyPairs,
})

// readKeyPairs records whether each key pair that a launch template uses exists.
func readKeyPairs(ctx context.Context, reader *clusterReader) {
	names := lists.Convert(reader.allTemplates(), func(t *evidence.Template) string { return t.KeyName })
	describe := func(batch []string) (map[string]bool, error) { return reader.describeKeyPairs(ctx, batch) }
	// A name that EC2 did not list maps to false, and a name whose call failed has no entry.
	exists, err := reader.regionCache.keyPairs.getMany(lists.DistinctNonEmpty(names), describe)
	reader.notRead.record("key pairs", err)
	reader.cluster.KeyPairs = exists
}

func (r *regionReader) describeKeyPairs(ctx context.Context, names []string) (map[string]bool, error) {
	out, err := r.ec2.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{Filters: ec2Filter("key-name", names...)})
	if err != nil {
		return nil, err
	}
	exists := map[string]bool{}
	for _, pair := range out.KeyPairs {
		exists[aws.ToString(pair.KeyName)] = true
	}
	return exists, nil
}
