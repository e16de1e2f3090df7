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

// This file reads the exclusions from VPC Block Public Access, which can cut a subnet off from its internet gateway.

// publicAccessBlockOf returns the mode of VPC Block Public Access in a subnet, or "" if it is off.
func publicAccessBlockOf(subnet ec2types.Subnet) string {
	states := subnet.BlockPublicAccessStates
	if states == nil || states.InternetGatewayBlockMode == ec2types.BlockPublicAccessModeOff {
		return ""
	}
	return string(states.InternetGatewayBlockMode)
}

// inactiveExclusionStates holds the states in which an exclusion excludes nothing.
var inactiveExclusionStates = []ec2types.VpcBlockPublicAccessExclusionState{
	ec2types.VpcBlockPublicAccessExclusionStateCreateFailed,
	ec2types.VpcBlockPublicAccessExclusionStateDeleteComplete,
	ec2types.VpcBlockPublicAccessExclusionStateDisableComplete,
}

var _ = register(&source{
	name:      "exclusions from Block Public Access",
	actions:   []string{"ec2:DescribeVpcBlockPublicAccessExclusions"},
	runsAfter: []*source{vpcSource},
	read:      readExclusions,
})

// readExclusions reads the exclusions only if VPC Block Public Access is on.
func readExclusions(ctx context.Context, reader *clusterReader) {
	const source = "exclusions from VPC Block Public Access"
	vpc := &reader.cluster.VPC
	isBlocked := func(subnet evidence.Subnet) bool { return subnet.PublicAccessBlock != "" }
	if !slices.ContainsFunc(vpc.Subnets.Value, isBlocked) {
		return
	}
	if vpc.Shared {
		reader.notRead.add(evidence.Gap{Source: source, Reason: onlyOwnerCanRead(vpc.ID)})
		return
	}
	list := func() ([]ec2types.VpcBlockPublicAccessExclusion, error) { return reader.listExclusions(ctx) }
	found, err := reader.regionCache.exclusions.get(wholeList, list)
	reader.notRead.record(source, err)
	vpc.Exclusions.Known = err == nil
	for _, exclusion := range found {
		id := awsname.LastPart(aws.ToString(exclusion.ResourceArn))
		isSubnet := func(subnet evidence.Subnet) bool { return subnet.ID == id }
		isInVPC := id == vpc.ID || slices.ContainsFunc(vpc.Subnets.Value, isSubnet)
		if isInVPC && !slices.Contains(inactiveExclusionStates, exclusion.State) {
			egressOnly := exclusion.InternetGatewayExclusionMode == ec2types.InternetGatewayExclusionModeAllowEgress
			vpc.Exclusions.Value = append(vpc.Exclusions.Value, evidence.Exclusion{
				Resource:   id,
				EgressOnly: egressOnly,
			})
		}
	}
}

// listExclusions reads every page by itself, because the SDK has no paginator for this call.
func (r *regionReader) listExclusions(ctx context.Context) ([]ec2types.VpcBlockPublicAccessExclusion, error) {
	const pageSize = 100
	in := &ec2.DescribeVpcBlockPublicAccessExclusionsInput{MaxResults: aws.Int32(pageSize)}
	var found []ec2types.VpcBlockPublicAccessExclusion
	for {
		page, err := r.ec2.DescribeVpcBlockPublicAccessExclusions(ctx, in)
		if err != nil {
			return nil, err
		}
		found = append(found, page.VpcBlockPublicAccessExclusions...)
		// A token that repeats would loop without end.
		if next := aws.ToString(page.NextToken); next == "" || next == aws.ToString(in.NextToken) {
			return found, nil
		}
		in.NextToken = page.NextToken
	}
}
