package collectors

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// publicAccessBlockOf is empty where VPC Block Public Access is off.
func publicAccessBlockOf(subnet ec2types.Subnet) string {
	states := subnet.BlockPublicAccessStates
	if states == nil || states.InternetGatewayBlockMode == ec2types.BlockPublicAccessModeOff {
		return ""
	}
	return string(states.InternetGatewayBlockMode)
}

// lapsed holds the states in which an exclusion excludes nothing.
var lapsed = []ec2types.VpcBlockPublicAccessExclusionState{
	ec2types.VpcBlockPublicAccessExclusionStateCreateFailed,
	ec2types.VpcBlockPublicAccessExclusionStateDeleteComplete,
	ec2types.VpcBlockPublicAccessExclusionStateDisableComplete,
}

var exclusionSource = &source{
	name:    "exclusions from Block Public Access",
	actions: []string{"ec2:DescribeVpcBlockPublicAccessExclusions"},
	follows: []*source{vpcSource},
	read:    readExclusions,
}

// readExclusions asks only where VPC Block Public Access is on.
func readExclusions(ctx context.Context, r *reading) {
	const source = "exclusions from VPC Block Public Access"
	vpc := &r.cluster.VPC
	if !slices.ContainsFunc(vpc.Subnets.Value, func(s evidence.Subnet) bool { return s.PublicAccessBlock != "" }) {
		return
	}
	if vpc.Shared {
		r.gaps.add(evidence.Gap{Source: source, Reason: "they are in the account that owns " + vpc.ID})
		return
	}
	found, err := r.exclusions.one("", func() ([]ec2types.VpcBlockPublicAccessExclusion, error) {
		return all(ctx, &exclusionPages{client: r.ec2},
			func(page *ec2.DescribeVpcBlockPublicAccessExclusionsOutput) []ec2types.VpcBlockPublicAccessExclusion {
				return page.VpcBlockPublicAccessExclusions
			})
	})
	vpc.Exclusions.Known = r.gaps.record(source, err)
	for _, exclusion := range found {
		id := awsname.LastPart(aws.ToString(exclusion.ResourceArn))
		ours := id == vpc.ID || slices.ContainsFunc(vpc.Subnets.Value, func(s evidence.Subnet) bool { return s.ID == id })
		if ours && !slices.Contains(lapsed, exclusion.State) {
			vpc.Exclusions.Value = append(vpc.Exclusions.Value, evidence.Exclusion{
				Resource: id, EgressOnly: exclusion.InternetGatewayExclusionMode == ec2types.InternetGatewayExclusionModeAllowEgress,
			})
		}
	}
}

// exclusionPages is the paginator that the SDK lacks.
type exclusionPages struct {
	client *ec2.Client
	token  *string
	done   bool
}

func (p *exclusionPages) HasMorePages() bool { return !p.done }

func (p *exclusionPages) NextPage(ctx context.Context, options ...func(*ec2.Options)) (*ec2.DescribeVpcBlockPublicAccessExclusionsOutput, error) {
	in := &ec2.DescribeVpcBlockPublicAccessExclusionsInput{MaxResults: aws.Int32(100), NextToken: p.token}
	page, err := p.client.DescribeVpcBlockPublicAccessExclusions(ctx, in, options...)
	if err == nil {
		p.done = aws.ToString(page.NextToken) == "" || aws.ToString(page.NextToken) == aws.ToString(p.token)
		p.token = page.NextToken
	}
	return page, err
}
