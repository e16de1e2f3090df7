package preflight

// This file turns a Terraform plan into clusters: it finds the node groups, and then adds what each cluster's nodes
// depend on.

import (
	"cmp"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/source"
)

// builder turns one plan into clusters.
type builder struct {
	*plan
	// clusters and byKey hold the same clusters.
	clusters []*plannedCluster
	byKey    map[clusterKey]*plannedCluster

	// These are read once, for all clusters.
	network  *network
	keys     *kmsKeys
	userData userDataReader
	hidden   hiddenChanges
	// parameters maps the ID of an AMI to the public SSM parameter that it was read from.
	parameters map[string]string
}

// clusterKey identifies a cluster: by its resource or, if that is not in the plan, by its name.
type clusterKey struct {
	resource *resource
	name     string
}

// plannedCluster is a cluster while its evidence is being put together.
type plannedCluster struct {
	evidence.Builder
	// resource is nil if the plan has only the cluster's name.
	resource *resource
	// groupResources holds the resource of each of Cluster.Groups, in the same order.
	groupResources []*resource
	groupNames     map[string]bool
	// nodeRoles holds the node roles that are in the plan, by the result of [roleKey].
	nodeRoles map[string]*resource
	// entries holds the cluster's access entries, and addons its add-ons and Pod Identity associations.
	entries, addons []*resource
}

// Result is what a plan or state shows.
type Result struct {
	Clusters []evidence.Cluster
	// UserDataGaps says which gaps of the node groups are about user data. Terraform's source may show what is missing.
	UserDataGaps source.UserDataGaps
}

// Terraform returns the clusters and node groups in the output of terraform show -json, for a plan
// or for state.
func Terraform(file string, text []byte, evidenceReader *intake.Reader) (Result, error) {
	p, err := readPlan(file, text)
	if err != nil {
		return Result{}, err
	}
	// The values that Terraform marks as sensitive are masked wherever else they appear.
	for _, secret := range p.secrets {
		if !p.isPublic(secret) && !strings.Contains(secret, "\n") {
			evidenceReader.Secret(secret)
		}
	}
	b := &builder{
		plan:       p,
		byKey:      map[clusterKey]*plannedCluster{},
		network:    readNetwork(p),
		keys:       readKeys(p),
		userData:   userDataReader{plan: p, evidenceReader: evidenceReader, gaps: source.UserDataGaps{}},
		hidden:     findHiddenChanges(p),
		parameters: imageParameters(p),
	}
	for _, group := range p.byKind["aws_eks_node_group"] {
		b.addManaged(group)
	}
	for _, group := range p.byKind["aws_autoscaling_group"] {
		b.addSelfManaged(group)
	}
	if len(b.clusters) == 0 {
		return Result{}, intake.CannotUse(file,
			"it has no aws_eks_node_group, and no aws_autoscaling_group of EKS nodes",
			"Run analyze with the plan or the state that has the node groups.")
	}
	b.assignEntries()
	b.assignAddons()
	rolePolicies := readPolicies(p)
	clusters := make([]evidence.Cluster, len(b.clusters))
	for i, cluster := range b.clusters {
		access := accessReader{plan: p, cluster: cluster, hidden: b.hidden}
		access.addEntries()
		access.addAWSAuth(len(b.clusters))
		if !b.hidden.plugin && !b.hidden.scripts {
			addCNI(cluster, p)
		}
		rolePolicies.addDecisions(cluster)
		b.network.addTo(cluster)
		clusters[i] = cluster.Cluster
	}
	return Result{Clusters: clusters, UserDataGaps: b.userData.gaps}, nil
}

// clusterNamedBy returns the cluster in a resource's cluster_name. The key is zero if that is unknown.
func (b *builder) clusterNamedBy(res *resource) clusterKey {
	if found := b.linkedResource(res, "aws_eks_cluster", "cluster_name"); found != nil {
		return clusterKey{resource: found}
	}
	return clusterKey{name: res.at("cluster_name").text}
}

// clusterFor returns the cluster with this key, and adds it on first use.
func (b *builder) clusterFor(key clusterKey) *plannedCluster {
	if cluster := b.byKey[key]; cluster != nil {
		return cluster
	}
	cluster := &plannedCluster{resource: key.resource, nodeRoles: map[string]*resource{}, groupNames: map[string]bool{}}
	cluster.Cluster = evidence.Cluster{Name: key.name}
	if key.resource != nil {
		cluster.Cluster = describeCluster(b.plan, key.resource)
	}
	described := &cluster.Cluster
	described.TerraformPlan = &evidence.Planned{Addresses: map[string]string{}, Deletes: map[string][]string{}}
	described.Roles = map[string]evidence.Role{}
	described.Profiles = map[string]evidence.Profile{}
	described.Entries = map[string]*evidence.AccessEntry{}
	described.Images = map[string]evidence.Image{}
	described.InstanceTypes = map[string]evidence.InstanceType{}
	described.Keys = map[string]evidence.Key{}
	if res := key.resource; res != nil {
		described.Role = b.addRole(cluster, b.linkedResource(res, "aws_iam_role", "role_arn"), res.at("role_arn").text)
	}
	b.byKey[key] = cluster
	b.clusters = append(b.clusters, cluster)
	return cluster
}

// describeCluster returns an aws_eks_cluster as the API will describe it.
func describeCluster(p *plan, res *resource) evidence.Cluster {
	ranges := res.at("kubernetes_network_config")
	mode := ekstypes.AuthenticationMode(res.at("access_config", "authentication_mode").text)
	described := decode.Cluster(&ekstypes.Cluster{
		Name:                 new(res.at("name").text),
		Arn:                  new(res.at("arn").text),
		Version:              new(res.at("version").text),
		Endpoint:             new(res.at("endpoint").text),
		CertificateAuthority: &ekstypes.Certificate{Data: new(res.at("certificate_authority", "data").text)},
		AccessConfig:         &ekstypes.AccessConfigResponse{AuthenticationMode: mode},
		ResourcesVpcConfig:   describeAccess(p, res),
		KubernetesNetworkConfig: &ekstypes.KubernetesNetworkConfigResponse{
			ServiceIpv4Cidr: new(ranges.at("service_ipv4_cidr").text),
			ServiceIpv6Cidr: new(ranges.at("service_ipv6_cidr").text),
		},
	})
	described.IPv6 = ranges.at("ip_family").text == "ipv6"
	return described
}

// describeAccess returns the cluster's VPC settings. It returns nil if the plan does not show who can reach the
// API server.
func describeAccess(p *plan, res *resource) *ekstypes.VpcConfigResponse {
	config := res.at("vpc_config")
	public := config.at("endpoint_public_access")
	private := config.at("endpoint_private_access")
	cidrs := config.at("public_access_cidrs")
	cidrsAreUnknown := !cidrs.isKnown() && !res.omits("vpc_config", "public_access_cidrs")
	publicIsKnown := public.isTrue && !cidrsAreUnknown
	if private.unknown || (!private.isTrue && !publicIsKnown) {
		return nil
	}
	return &ekstypes.VpcConfigResponse{
		EndpointPublicAccess:   public.isTrue,
		EndpointPrivateAccess:  private.isTrue,
		PublicAccessCidrs:      cidrs.texts(),
		VpcId:                  new(config.at("vpc_id").text),
		SubnetIds:              p.idsAt(res, "aws_subnet", "vpc_config", "subnet_ids").ids,
		SecurityGroupIds:       p.idsAt(res, "aws_security_group", "vpc_config", "security_group_ids").securityGroups(),
		ClusterSecurityGroupId: new(p.idOf(p.implicitPart(res, "cluster_security_group_id"))),
	}
}

// add adds a node group. If another has the same name, this one is called by its address.
func (c *plannedCluster) add(res *resource, group evidence.Group) {
	if c.groupNames[group.Name] {
		group.Name = res.address
	}
	c.groupNames[group.Name] = true
	// Group adds a group with this name. Given no name, it would return an earlier group.
	*c.Group(cmp.Or(group.Name, res.kind)) = group
	if len(c.groupResources) < len(c.Cluster.Groups) {
		c.groupResources = append(c.groupResources, res)
	}
}

// noteDeletion records that the plan deletes a part of the resource with this ID.
func (c *plannedCluster) noteDeletion(id string, addresses ...string) {
	if len(addresses) > 0 {
		c.Cluster.TerraformPlan.Deletes[id] = append(c.Cluster.TerraformPlan.Deletes[id], addresses...)
	}
}
