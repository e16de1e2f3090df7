package sim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// World is all that an account holds. Whatever is added to it starts healthy.
type World struct {
	// Now is when the world was built. Its history is told from then.
	Now time.Time
	// Organization lists the member accounts. A role cannot be assumed in ClosedAccounts, and
	// every call is denied in ClosedRegions.
	Organization, ClosedAccounts, ClosedRegions []string
	// Documents names the installed SSM documents, and KeyPairs the SSH keys.
	Documents, KeyPairs []string
	// Parameters holds SSM parameters, and Keys KMS keys by ARN.
	Parameters map[string]string
	Keys       map[string]*Key
	// PrefixLists holds ranges by the list's ID.
	PrefixLists map[string][]string
	// ForeignGroups holds the security groups of other VPCs, and the VPC that each is associated with, if any.
	ForeignGroups map[string]string
	// Changes is CloudTrail's history, oldest first.
	Changes []Change

	account   *Account
	err       error
	serial    map[string]int
	clusters  []*Cluster
	roles     map[string]*Role
	profiles  map[string]*Role
	images    map[string]*Image
	templates map[string]*Template
	instances map[string]*Instance
}

func newWorld(account *Account) *World {
	return &World{
		Now: time.Now().UTC().Truncate(time.Second), account: account,
		Parameters: map[string]string{}, Keys: map[string]*Key{}, PrefixLists: map[string][]string{}, ForeignGroups: map[string]string{},
		serial: map[string]int{}, roles: map[string]*Role{}, profiles: map[string]*Role{}, images: map[string]*Image{},
		templates: map[string]*Template{}, instances: map[string]*Instance{},
	}
}

// ID returns the next ID of a kind, such as "sg".
func (w *World) ID(kind string) string {
	w.serial[kind]++
	return fmt.Sprintf("%s-0a1b2c3d4e5f%05x", kind, 0x60000+w.serial[kind])
}

func (w *World) uuid() string {
	w.serial["uuid"]++
	return fmt.Sprintf("7cc9a1d2-4e5b-4f60-8a71-%012x", w.serial["uuid"])
}

func (w *World) ago(d time.Duration) time.Time { return w.Now.Add(-d) }

const longAgo = 90 * 24 * time.Hour

// Key is a customer's KMS key.
type Key struct {
	Policy   string
	Grantees []string
	// Owner is another account's ID, where the key is shared.
	Owner string
}

// Role is an IAM role. It may do whatever Verdicts does not name.
type Role struct {
	Name, ARN string
	// Service names those that it trusts, with spaces between.
	Service   string
	CreatedAt time.Time
	Verdicts  map[string]Verdict
}

// Verdict is why the simulator does not allow an action.
type Verdict struct {
	// Explicit makes it a Deny statement, and not the lack of an Allow.
	Explicit, ByOrganization, ByBoundary bool
	// MissingContext names a condition key that the simulator lacks.
	MissingContext string
	// OfOtherAction puts that key in a statement about another action. IAM lists it all the same.
	OfOtherAction bool
	// AllowedOn is the end of the ARN of the one resource on which the action is allowed.
	AllowedOn string
}

// Role adds a role that EC2 may assume. The name may start with a path.
func (c *Cluster) Role(name string) *Role {
	role := &Role{
		Name: name[strings.LastIndex(name, "/")+1:], ARN: "arn:aws:iam::" + c.Account + ":role/" + name,
		Service: "ec2.amazonaws.com", CreatedAt: c.world.ago(longAgo), Verdicts: map[string]Verdict{},
	}
	c.world.roles[role.Name] = role
	return role
}

// Image is an AMI.
type Image struct {
	ID, Name, Source string
	OS               evidence.OS
}

// image returns EKS's own image, or one that was built from it.
func (w *World) image(os evidence.OS, version string, custom bool) *Image {
	name := map[evidence.OS]string{
		evidence.AL2:          "amazon-eks-node-" + version + "-v20251007",
		evidence.AL2023:       "amazon-eks-node-al2023-x86_64-standard-" + version + "-v20251007",
		evidence.Bottlerocket: "bottlerocket-aws-k8s-" + version + "-x86_64-v1.48.0-5e3a7c19",
		evidence.Windows:      "Windows_Server-2022-English-Core-EKS_Optimized-" + version + "-2025.10.07",
	}[os]
	var source string
	if custom {
		source = w.image(os, version, false).ID
		name = "golden-node-" + source[len(source)-4:]
	}
	for _, image := range w.images {
		if image.Name == name {
			return image
		}
	}
	image := &Image{ID: w.ID("ami"), Name: name, Source: source, OS: os}
	w.images[image.ID] = image
	return image
}

// Cluster is an EKS cluster in a VPC of its own.
type Cluster struct {
	Account, Region, Name, Version, ServiceCIDR string
	AuthMode                                    evidence.AuthMode
	// Endpoint and CA are those of the simulated Kubernetes API, unless a test has a real one.
	Endpoint, CA string
	// Logging sends the authenticator's and the audit log to CloudWatch.
	Logging bool
	// TokenErrors holds the authenticator's errors for tokens that it could not verify.
	TokenErrors []string
	// Entries holds the type of each access entry, by principal.
	Entries map[string]string
	// ConfigMaps holds those of kube-system.
	ConfigMaps map[string]map[string]string
	// CNIPodIdentity and CNIWebIdentity give aws-node a role of its own.
	CNIPodIdentity, CNIWebIdentity bool
	NoOIDCProvider                 bool
	// ENIConfigs names them. It is nil where the CNI does not use custom networking.
	ENIConfigs []string
	// ControllerLog is Karpenter's. With none, the cluster shows no pod of it.
	ControllerLog   string
	ControllerFails bool
	// HybridNodes names the joined nodes outside EC2. It is nil where the cluster takes none.
	HybridNodes []string
	Network     Network
	Groups      []*Group

	world  *World
	role   *Role
	server *http.Server
	hosts  int
}

// Network is a VPC: two private subnets, and a public one with a NAT gateway.
type Network struct {
	ID, ClusterGroup string
	Subnets          []evidence.Subnet
	RouteTables      []evidence.RouteTable
	ACLs             []evidence.ACL
	SecurityGroups   []evidence.SecurityGroup
	NATGateways      []evidence.NATGateway
	Endpoints        []evidence.Endpoint
	Exclusions       []Exclusion
	Zones            []Zone
	ResolverRules    []ResolverRule
	Transit          *Transit
	// Owner is another account's ID, where the VPC is shared.
	Owner string
}

// Exclusion is one from VPC Block Public Access. Resource is the end of an ARN, as subnet/ID.
type Exclusion struct{ Resource, Mode, State string }

var (
	vpcRange  = netip.MustParsePrefix("10.20.0.0/16")
	anywhere  = netip.MustParsePrefix("0.0.0.0/0")
	everyPort = evidence.Ports{From: 0, To: 65535}
)

// Cluster adds a cluster to the usual account and region, or returns the one of that name.
func (w *World) Cluster(name string) *Cluster { return w.ClusterIn(AccountID, Region, name) }

// ClusterIn adds a cluster, or returns the one of that name.
func (w *World) ClusterIn(account, region, name string) *Cluster {
	for _, c := range w.clusters {
		if c.Account == account && c.Region == region && c.Name == name {
			return c
		}
	}
	c := &Cluster{
		Account: account, Region: region, Name: name, Version: "1.32", ServiceCIDR: "172.20.0.0/16", AuthMode: evidence.AuthBoth,
		Entries: map[string]string{}, ConfigMaps: map[string]map[string]string{"amazon-vpc-cni": {"enable-windows-ipam": "true"}},
		Network: w.network(region), world: w,
	}
	c.role = c.Role(name + "-cluster")
	c.role.Service = "eks.amazonaws.com"
	w.clusters = append(w.clusters, c)
	w.err = cmp.Or(w.err, c.listen())
	return c
}

func (w *World) network(region string) Network {
	n := Network{ID: w.ID("vpc"), ClusterGroup: w.ID("sg")}
	var ids []string
	for i, zone := range []string{"a", "b", "a"} {
		ids = append(ids, w.ID("subnet"))
		n.Subnets = append(n.Subnets, evidence.Subnet{
			ID: ids[i], Zone: region + zone, CIDR: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 20, byte(32 * i), 0}), 19),
			FreeAddresses: 7900, MapsPublicIP: i == 2,
		})
	}
	nat := evidence.NATGateway{ID: w.ID("nat"), State: "available", Subnet: ids[2], PublicAddresses: []netip.Addr{netip.MustParseAddr("203.0.113.25")}}
	local := evidence.Route{CIDR: vpcRange, Target: "local"}
	open := []evidence.ACLRule{{Number: 100, Allow: true, CIDR: anywhere, Ports: everyPort}, {Number: 32767, CIDR: anywhere, Ports: everyPort}}
	n.NATGateways = []evidence.NATGateway{nat}
	n.RouteTables = []evidence.RouteTable{
		{ID: w.ID("rtb"), Main: true, Routes: []evidence.Route{local, {CIDR: anywhere, Target: nat.ID}}},
		{ID: w.ID("rtb"), Subnets: ids[2:], Routes: []evidence.Route{local, {CIDR: anywhere, Target: w.ID("igw")}}},
	}
	n.ACLs = []evidence.ACL{{ID: w.ID("acl"), Subnets: ids, Inbound: open, Outbound: open}}
	n.SecurityGroups = []evidence.SecurityGroup{openGroup(n.ClusterGroup, n.ClusterGroup)}
	return n
}

// openGroup lets everything out, and one group's members in.
func openGroup(id, from string) evidence.SecurityGroup {
	return evidence.SecurityGroup{
		ID:       id,
		Inbound:  []evidence.GroupRule{{Ports: everyPort, Groups: []string{from}}},
		Outbound: []evidence.GroupRule{{Ports: everyPort, CIDRs: []netip.Prefix{anywhere}}},
	}
}

// nodeSubnets are the private ones.
func (n *Network) nodeSubnets() []string { return []string{n.Subnets[0].ID, n.Subnets[1].ID} }

func (c *Cluster) dnsAddress() string {
	address := netip.MustParsePrefix(c.ServiceCIDR).Addr().As4()
	address[3] = 10
	return netip.AddrFrom4(address).String()
}

// here returns the clusters that the request's account has in its region.
func (r *request) here() (clusters []*Cluster) {
	for _, c := range r.clusters {
		if c.Account == r.account && c.Region == r.region {
			clusters = append(clusters, c)
		}
	}
	return clusters
}
