package preflight

import (
	"cmp"
	"fmt"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
)

// builder turns one plan into clusters.
type builder struct {
	*plan
	evidenceReader *intake.Reader
	clusters       []*cluster
	byKey          map[clusterKey]*cluster
	// The rest is read once, for all clusters.
	network    *network
	policies   *policies
	keys       *keys
	parameters map[string]string
	hidden     hiddenActors
}

// clusterKey has a name only where the plan has no resource for the cluster.
type clusterKey struct {
	resource *instance
	name     string
}

// cluster is one in the making. resource is nil where the plan only names it.
type cluster struct {
	evidence.Builder
	resource *instance
	// members holds the resource of each group, in the same order.
	members []*instance
	names   map[string]bool
	// roles holds the resource, if the plan has it, of each node role's key.
	roles map[string]*instance
	// entries and addons hold the resources that name the cluster.
	entries, addons []*instance
}

// Terraform returns the clusters and node groups in the output of terraform show -json, for a plan
// or for state.
func Terraform(source string, text []byte, evidenceReader *intake.Reader) ([]evidence.Cluster, error) {
	p, err := readPlan(source, text)
	if err != nil {
		return nil, err
	}
	for _, secret := range p.secrets {
		if !p.isPublic(secret) && !strings.Contains(secret, "\n") {
			evidenceReader.Secret(secret)
		}
	}
	b := &builder{
		plan: p, evidenceReader: evidenceReader, byKey: map[clusterKey]*cluster{}, network: readNetwork(p), policies: readPolicies(p),
		keys: readKeys(p), parameters: imageParameters(p), hidden: findHiddenActors(p),
	}
	for _, group := range p.byKind["aws_eks_node_group"] {
		b.addManaged(group)
	}
	for _, group := range p.byKind["aws_autoscaling_group"] {
		b.addSelfManaged(group)
	}
	if len(b.clusters) == 0 {
		return nil, fmt.Errorf("%s has no aws_eks_node_group, and no aws_autoscaling_group of EKS nodes: "+
			"give the plan or state that holds the node groups", source)
	}
	b.placeEntries()
	b.placeAddons()
	clusters := make([]evidence.Cluster, len(b.clusters))
	for i, c := range b.clusters {
		b.addEntries(c)
		b.addAddons(c)
		b.addPermissions(c)
		b.network.addTo(c)
		clusters[i] = c.Cluster
	}
	return clusters, nil
}

// clusterNamedBy is the cluster that a resource's cluster_name stands for. It is zero if that is not known.
func (b *builder) clusterNamedBy(r *instance) clusterKey {
	if resource := b.link(r, "aws_eks_cluster", "cluster_name"); resource != nil {
		return clusterKey{resource: resource}
	}
	return clusterKey{name: r.at("cluster_name").text}
}

func (b *builder) cluster(key clusterKey) *cluster {
	if c := b.byKey[key]; c != nil {
		return c
	}
	c := &cluster{resource: key.resource, roles: map[string]*instance{}, names: map[string]bool{}}
	c.Cluster = evidence.Cluster{Name: key.name}
	if key.resource != nil {
		c.Cluster = b.plannedCluster(key.resource)
	}
	made := &c.Cluster
	made.Planned = &evidence.Planned{Addresses: map[string]string{}, Deletes: map[string][]string{}}
	made.Roles = map[string]evidence.Role{}
	made.Profiles = map[string]evidence.Profile{}
	made.Entries = map[string]*evidence.AccessEntry{}
	made.Images = map[string]evidence.Image{}
	made.InstanceTypes = map[string]evidence.InstanceType{}
	made.Keys = map[string]evidence.Key{}
	if r := key.resource; r != nil {
		made.Role = b.addRole(c, b.link(r, "aws_iam_role", "role_arn"), r.at("role_arn").text)
	}
	b.byKey[key] = c
	b.clusters = append(b.clusters, c)
	return c
}

// plannedCluster is an aws_eks_cluster as the API will describe it.
func (b *builder) plannedCluster(r *instance) evidence.Cluster {
	ranges := r.at("kubernetes_network_config")
	mode := ekstypes.AuthenticationMode(r.at("access_config", "authentication_mode").text)
	ipv6Range := ranges.at("service_ipv6_cidr").text
	made := decode.Cluster(&ekstypes.Cluster{
		Name: new(r.at("name").text), Arn: new(r.at("arn").text),
		Version: new(r.at("version").text), Endpoint: new(r.at("endpoint").text),
		CertificateAuthority: &ekstypes.Certificate{Data: new(r.at("certificate_authority", "data").text)},
		AccessConfig:         &ekstypes.AccessConfigResponse{AuthenticationMode: mode},
		ResourcesVpcConfig:   b.plannedAccess(r),
		KubernetesNetworkConfig: &ekstypes.KubernetesNetworkConfigResponse{
			ServiceIpv4Cidr: new(ranges.at("service_ipv4_cidr").text), ServiceIpv6Cidr: &ipv6Range,
		},
	})
	made.IPv6 = ranges.at("ip_family").text == "ipv6"
	return made
}

// plannedAccess is nil where the plan does not show who may reach the API server.
func (b *builder) plannedAccess(r *instance) *ekstypes.VpcConfigResponse {
	config := r.at("vpc_config")
	public := config.at("endpoint_public_access")
	private := config.at("endpoint_private_access")
	cidrs := config.at("public_access_cidrs")
	listIsHidden := !cidrs.known() && !r.omits("vpc_config", "public_access_cidrs")
	if (!public.isTrue && !private.isTrue) || private.unknown || (listIsHidden && !private.isTrue) {
		return nil
	}
	return &ekstypes.VpcConfigResponse{
		EndpointPublicAccess: public.isTrue, EndpointPrivateAccess: private.isTrue, PublicAccessCidrs: cidrs.texts(),
		VpcId:                  new(config.at("vpc_id").text),
		SubnetIds:              b.idsAt(r, "aws_subnet", "vpc_config", "subnet_ids").ids,
		SecurityGroupIds:       b.idsAt(r, "aws_security_group", "vpc_config", "security_group_ids").securityGroups(),
		ClusterSecurityGroupId: new(b.idOf(b.partOf(r, "cluster_security_group_id"))),
	}
}

// add gives the cluster a group. One whose name is taken, by a group of another kind, goes by its address.
func (c *cluster) add(r *instance, group evidence.Group) {
	if c.names[group.Name] {
		group.Name = r.address
	}
	c.names[group.Name] = true
	*c.Group(cmp.Or(group.Name, r.kind)) = group
	if len(c.members) < len(c.Cluster.Groups) {
		c.members = append(c.members, r)
	}
}

// noteDeletion records that the plan deletes a part of the resource with this ID.
func (c *cluster) noteDeletion(id string, addresses ...string) {
	if len(addresses) > 0 {
		c.Cluster.Planned.Deletes[id] = append(c.Cluster.Planned.Deletes[id], addresses...)
	}
}
