package source

// This file turns the node groups that were read from Terraform, eksctl or CloudFormation into the clusters of a
// snapshot.

import (
	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
)

// Clusters turns node groups into evidence. Groups that say the same about their cluster are put into one cluster.
func Clusters(groups []Group, evidenceReader *intake.Reader) []evidence.Cluster {
	var clusters []evidence.Cluster
	indexOf := map[Cluster]int{}
	// Two node groups with the same name in the same cluster are called by their addresses.
	type fullName struct{ cluster, group string }
	nameCount := map[fullName]int{}
	for _, group := range groups {
		nameCount[fullName{group.Cluster.Name, group.Name}]++
	}
	for _, group := range groups {
		if nameCount[fullName{group.Cluster.Name, group.Name}] > 1 {
			group.Name = group.Address
		}
		if _, seen := indexOf[group.Cluster]; !seen {
			indexOf[group.Cluster] = len(clusters)
			clusters = append(clusters, evidence.Cluster{
				Name:          group.Cluster.Name,
				Version:       group.Cluster.Version,
				ServiceCIDR:   group.Cluster.ServiceCIDR,
				Images:        map[string]evidence.Image{},
				InstanceTypes: map[string]evidence.InstanceType{},
			})
		}
		group.addTo(&clusters[indexOf[group.Cluster]], evidenceReader)
	}
	return clusters
}

// addTo adds the group to a cluster, with its AMI and instance types.
func (g Group) addTo(cluster *evidence.Cluster, evidenceReader *intake.Reader) {
	// EKS chooses the AMI of a managed node group, so its AMI type stands in for an AMI ID.
	if g.Kind == evidence.Managed && awsname.OS(g.AMIType) != "" {
		g.image = decode.VendorImage(g.AMIType)
		g.Template.Image = g.AMIType
	}
	if g.image.Name != "" {
		cluster.Images[g.image.Name] = g.image
	}
	for _, name := range append([]string{g.Template.InstanceType}, g.InstanceTypes...) {
		if architecture := awsname.Architecture(name); architecture != "" {
			cluster.InstanceTypes[name] = evidence.InstanceType{Architectures: []string{architecture}}
		}
	}
	cluster.Groups = append(cluster.Groups, g.toEvidence(evidenceReader))
}
