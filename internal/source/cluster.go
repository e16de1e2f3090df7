package source

import (
	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
)

// Clusters gathers groups by what they say of their clusters.
func Clusters(groups []Group, evidenceReader *intake.Reader) []evidence.Cluster {
	var clusters []evidence.Cluster
	at := map[Cluster]int{}
	// A report tells groups apart by their cluster's name and their own.
	named := map[[2]string]int{}
	for _, g := range groups {
		named[[2]string{g.Cluster.Name, g.Name}]++
	}
	for _, g := range groups {
		if named[[2]string{g.Cluster.Name, g.Name}] > 1 {
			g.Name = g.Address
		}
		if _, met := at[g.Cluster]; !met {
			at[g.Cluster] = len(clusters)
			clusters = append(clusters, evidence.Cluster{
				Name: g.Cluster.Name, Version: g.Cluster.Version, ServiceCIDR: g.Cluster.ServiceCIDR,
				Images: map[string]evidence.Image{}, InstanceTypes: map[string]evidence.InstanceType{},
			})
		}
		g.addTo(&clusters[at[g.Cluster]], evidenceReader)
	}
	return clusters
}

func (g Group) addTo(cluster *evidence.Cluster, evidenceReader *intake.Reader) {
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
	cluster.Groups = append(cluster.Groups, g.withTemplate(evidenceReader))
}
