package evidence

import "net/netip"

// This file holds a cluster's VPC and its parts. A Fact is a value that may not have been read.

// VPC is the cluster's network. A list that is known is complete: if an ID is not in it, that resource is
// not in this VPC.
type VPC struct {
	ID           string               `json:"id,omitempty"`
	CIDRs        Fact[[]netip.Prefix] `json:"cidrs,omitzero"`
	DNSSupport   Fact[bool]           `json:"dnsSupport,omitzero"`
	DNSHostnames Fact[bool]           `json:"dnsHostnames,omitzero"`
	DHCP         Fact[DHCP]           `json:"dhcp,omitzero"`
	// Partial says that the lists hold only what a Terraform plan shows, so an ID that they lack is unknown.
	Partial bool `json:"partial,omitempty"`
	// MayHaveEndpoints says that another configuration may hold endpoints that the plan does not.
	MayHaveEndpoints bool `json:"mayHaveEndpoints,omitempty"`
	// Shared says that another account owns the VPC, so that some of it cannot be seen.
	Shared         bool                  `json:"shared,omitempty"`
	Subnets        Fact[[]Subnet]        `json:"subnets,omitzero"`
	RouteTables    Fact[[]RouteTable]    `json:"routeTables,omitzero"`
	ACLs           Fact[[]ACL]           `json:"acls,omitzero"`
	SecurityGroups Fact[[]SecurityGroup] `json:"securityGroups,omitzero"`
	NATGateways    Fact[[]NATGateway]    `json:"natGateways,omitzero"`
	Endpoints      Fact[[]Endpoint]      `json:"endpoints,omitzero"`
	// Exclusions is read only where a subnet has a PublicAccessBlock.
	Exclusions Fact[[]Exclusion] `json:"exclusions,omitzero"`
	// PrefixLists holds the entries of the lists that routes and rules name. A missing key is unknown.
	PrefixLists map[string][]netip.Prefix `json:"prefixLists,omitempty"`
	// Zones and ResolverRules hold only the zones and rules that cover a host name that nodes need.
	Zones         Fact[[]Zone]         `json:"zones,omitzero"`
	ResolverRules Fact[[]ResolverRule] `json:"resolverRules,omitzero"`
	// Transits holds the transit gateways that carry the nodes' calls, and Exits the VPCs that their
	// default routes lead to. Both are by ID, and a missing key is unknown.
	Transits map[string]Transit `json:"transits,omitempty"`
	Exits    map[string]VPC     `json:"exits,omitempty"`
}

// DHCP is the VPC's option set.
type DHCP struct {
	ID      string   `json:"id,omitempty"`
	Domains []string `json:"domains,omitempty"`
	Servers []string `json:"servers,omitempty"`
}

// Subnet is a subnet. CIDR is its IPv4 range, and invalid where it has none.
type Subnet struct {
	ID            string       `json:"id"`
	Zone          string       `json:"zone"`
	CIDR          netip.Prefix `json:"cidr,omitzero"`
	IPv6          netip.Prefix `json:"ipv6,omitzero"`
	HasIPv6       bool         `json:"hasIPv6,omitempty"`
	AssignsIPv6   bool         `json:"assignsIPv6,omitempty"`
	FreeAddresses int          `json:"freeAddresses"`
	MapsPublicIP  bool         `json:"mapsPublicIP,omitempty"`
	Outpost       bool         `json:"outpost,omitempty"`
	// PublicAccessBlock is the mode of VPC Block Public Access, and empty where that is off.
	PublicAccessBlock string `json:"publicAccessBlock,omitempty"`
	Owner             Owner  `json:"owner,omitzero"`
}

// The modes of VPC Block Public Access.
const (
	BlockBidirectional = "block-bidirectional"
	BlockIngress       = "block-ingress"
)

// Exclusion exempts the VPC or one of its subnets from VPC Block Public Access.
type Exclusion struct {
	// Resource is the ID of the VPC or of the subnet.
	Resource   string `json:"resource"`
	EgressOnly bool   `json:"egressOnly,omitempty"`
}

// RouteTable is a route table. The main one serves every subnet that no other names.
type RouteTable struct {
	ID      string   `json:"id"`
	Main    bool     `json:"main,omitempty"`
	Subnets []string `json:"subnets,omitempty"`
	Routes  []Route  `json:"routes"`
	Owner   Owner    `json:"owner,omitzero"`
}

// Route leads a CIDR or a prefix list to a target: "local", or an ID such as nat-0a1b2c3d.
type Route struct {
	CIDR       netip.Prefix `json:"cidr,omitzero"`
	PrefixList string       `json:"prefixList,omitempty"`
	Target     string       `json:"target"`
	Blackhole  bool         `json:"blackhole,omitempty"`
}

// Ports is a range of TCP ports. Rules that hold for no TCP port stay out of the snapshot.
type Ports struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// Has says whether the port is in the range.
func (p Ports) Has(port int) bool { return p.From <= port && port <= p.To }

// ACL is a network ACL.
type ACL struct {
	ID       string    `json:"id"`
	Subnets  []string  `json:"subnets,omitempty"`
	Inbound  []ACLRule `json:"inbound"`
	Outbound []ACLRule `json:"outbound"`
	Owner    Owner     `json:"owner,omitzero"`
}

// ACLRule is an entry of a network ACL. The lowest number that matches decides.
type ACLRule struct {
	Number int          `json:"number"`
	Allow  bool         `json:"allow"`
	CIDR   netip.Prefix `json:"cidr"`
	Ports  Ports        `json:"ports"`
}

// SecurityGroup is a security group.
type SecurityGroup struct {
	ID string `json:"id"`
	// Name is set only for a group on the nodes' own network paths, and never in an anonymized snapshot.
	Name     string      `json:"name,omitempty"`
	Inbound  []GroupRule `json:"inbound,omitempty"`
	Outbound []GroupRule `json:"outbound,omitempty"`
	Owner    Owner       `json:"owner,omitzero"`
}

// GroupRule lets some ports through, to or from any of its peers.
type GroupRule struct {
	Ports       Ports          `json:"ports"`
	CIDRs       []netip.Prefix `json:"cidrs,omitempty"`
	Groups      []string       `json:"groups,omitempty"`
	PrefixLists []string       `json:"prefixLists,omitempty"`
}

// NATGateway is a NAT gateway. A regional one has no subnet.
type NATGateway struct {
	ID              string       `json:"id"`
	State           string       `json:"state"`
	Subnet          string       `json:"subnet,omitempty"`
	Private         bool         `json:"private,omitempty"`
	PublicAddresses []netip.Addr `json:"publicAddresses,omitempty"`
	// NewAddress says that AWS will choose its address when a plan is applied.
	NewAddress bool `json:"newAddress,omitempty"`
}

// Endpoint is a VPC endpoint of an AWS service.
type Endpoint struct {
	ID string `json:"id"`
	// Service is the name after the region, such as ecr.dkr.
	Service string `json:"service"`
	Gateway bool   `json:"gateway,omitempty"`
	// State is in lower case.
	State          string   `json:"state"`
	PrivateDNS     bool     `json:"privateDNS,omitempty"`
	Subnets        []string `json:"subnets,omitempty"`
	SecurityGroups []string `json:"securityGroups,omitempty"`
	RouteTables    []string `json:"routeTables,omitempty"`
	// Decisions holds, by action, the calls of a node that the endpoint's policy does not allow outright.
	Decisions map[string]Decision `json:"decisions,omitempty"`
}

// Interface is a network interface.
type Interface struct {
	ID             string     `json:"id"`
	Subnet         string     `json:"subnet"`
	Address        netip.Addr `json:"address,omitzero"`
	SecurityGroups []string   `json:"securityGroups,omitempty"`
}
