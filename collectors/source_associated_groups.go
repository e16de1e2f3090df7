package collectors

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads security groups that belong to another VPC and are associated with the cluster's. They work
// here, but they are not in the VPC's own list, and so would look deleted.

var _ = register(&source{
	name:      "security groups of other VPCs",
	actions:   []string{"ec2:DescribeSecurityGroupVpcAssociations", "ec2:DescribeSecurityGroups"},
	runsAfter: append([]*source{vpcSource, prefixListSource}, launchSources...),
	read:      readAssociatedSecurityGroups,
})

// readAssociatedSecurityGroups looks for the security groups that launches use and that the VPC's list does not have.
func readAssociatedSecurityGroups(ctx context.Context, reader *clusterReader) {
	vpcGroups := &reader.cluster.VPC.SecurityGroups
	if !vpcGroups.Known {
		return
	}
	used := securityGroupsOf(reader.allTemplates(), reader.instances())
	missing := lists.Keep(used, func(id string) bool {
		return !slices.ContainsFunc(vpcGroups.Value, func(group evidence.SecurityGroup) bool { return group.ID == id })
	})
	associated, err := reader.groupsAssociatedWith(ctx, reader.cluster.VPC.ID, missing)
	if err != nil {
		reader.notRead.record("security groups of other VPCs", err)
		// Mark the whole list as not read, because it may be incomplete.
		*vpcGroups = evidence.Fact[[]evidence.SecurityGroup]{}
		return
	}
	vpcGroups.Value = append(vpcGroups.Value, associated...)
}

// groupsAssociatedWith returns those of the security groups that exist and are associated with the VPC.
func (r *regionReader) groupsAssociatedWith(
	ctx context.Context, vpcID string, ids []string,
) ([]evidence.SecurityGroup, error) {
	describe := func(batch []string) (map[string]*ec2types.SecurityGroup, error) {
		found := r.describeSecurityGroups(ctx, ec2Filter("group-id", batch...))
		byID := map[string]*ec2types.SecurityGroup{}
		for _, group := range found.items {
			byID[aws.ToString(group.GroupId)] = &group
		}
		return byID, found.err
	}
	groups, err := r.regionCache.securityGroups.getMany(ids, describe)
	// A group that does not exist maps to nil.
	existing := lists.Keep(ids, func(id string) bool { return groups[id] != nil })
	if err != nil || len(existing) == 0 {
		return nil, err
	}
	in := &ec2.DescribeSecurityGroupVpcAssociationsInput{
		Filters: append(ec2Filter("vpc-id", vpcID), ec2Filter("group-id", existing...)...),
	}
	associations, err := allPages(ctx, ec2.NewDescribeSecurityGroupVpcAssociationsPaginator(r.ec2, in),
		func(page *ec2.DescribeSecurityGroupVpcAssociationsOutput) []ec2types.SecurityGroupVpcAssociation {
			return page.SecurityGroupVpcAssociations
		})
	var associated []evidence.SecurityGroup
	for _, association := range associations {
		group := groups[aws.ToString(association.GroupId)]
		if group != nil && association.State == ec2types.SecurityGroupVpcAssociationStateAssociated {
			associated = append(associated, securityGroupOf(*group))
		}
	}
	return associated, err
}

// securityGroupsOf returns the IDs of the security groups that the templates and the instances use.
func securityGroupsOf(templates []*evidence.Template, instances []*evidence.Instance) []string {
	var ids []string
	for _, template := range templates {
		ids = append(ids, template.SecurityGroups...)
	}
	for _, instance := range instances {
		ids = append(ids, instance.SecurityGroups...)
	}
	return lists.DistinctNonEmpty(ids)
}
