package sim

import (
	"cmp"
	"encoding/xml"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// vpc returns the cluster whose VPC the request names, or an empty one.
func (r *request) vpc() *Cluster {
	ids := slices.Concat(r.filters()["vpc-id"], r.form["VpcId"], r.form["VpcId.1"])
	for _, c := range r.here() {
		if slices.Contains(ids, c.Network.ID) {
			return c
		}
		if t := c.Network.Transit; t != nil && slices.Contains(ids, t.Exit.ID) {
			return &Cluster{Account: c.Account, Network: t.Exit}
		}
	}
	return &Cluster{}
}

func describeVPCs(r *request) ([]byte, *failure) {
	c := r.vpc()
	return ec2Page(r, "vpcSet", []struct {
		ID    string       `xml:"vpcId"`
		CIDR  netip.Prefix `xml:"cidrBlock"`
		Owner string       `xml:"ownerId"`
		DHCP  string       `xml:"dhcpOptionsId"`
	}{{c.Network.ID, vpcRange, cmp.Or(c.Network.Owner, c.Account), strings.Replace(c.Network.ID, "vpc", "dopt", 1)}})
}

func describeVPCAttribute(r *request) ([]byte, *failure) {
	var answer struct {
		Support   *bool `xml:"enableDnsSupport>value"`
		Hostnames *bool `xml:"enableDnsHostnames>value"`
	}
	if r.form.Get("Attribute") == "enableDnsSupport" {
		answer.Support = new(true)
	} else {
		answer.Hostnames = new(true)
	}
	return reply(r, answer)
}

func describeDHCPOptions(r *request) ([]byte, *failure) {
	type option struct {
		Key   string `xml:"key"`
		Value string `xml:"valueSet>item>value"`
	}
	type set struct {
		ID      string   `xml:"dhcpOptionsId"`
		Options []option `xml:"dhcpConfigurationSet>item"`
	}
	return ec2Page(r, "dhcpOptionsSet", each(r.filters()["dhcp-options-id"], func(id string) set {
		return set{id, []option{{"domain-name", r.region + ".compute.internal"}, {"domain-name-servers", "AmazonProvidedDNS"}}}
	}))
}

func describeSubnets(r *request) ([]byte, *failure) {
	type subnet struct {
		ID     string       `xml:"subnetId"`
		Zone   string       `xml:"availabilityZone"`
		CIDR   netip.Prefix `xml:"cidrBlock"`
		Free   int          `xml:"availableIpAddressCount"`
		Public bool         `xml:"mapPublicIpOnLaunch"`
		Block  string       `xml:"blockPublicAccessStates>internetGatewayBlockMode"`
	}
	return ec2Page(r, "subnetSet", each(r.vpc().Network.Subnets, func(s evidence.Subnet) subnet {
		return subnet{s.ID, s.Zone, s.CIDR, s.FreeAddresses, s.MapsPublicIP, cmp.Or(s.PublicAccessBlock, "off")}
	}))
}

func describeExclusions(r *request) ([]byte, *failure) {
	type exclusion struct {
		ARN   string `xml:"resourceArn"`
		Mode  string `xml:"internetGatewayExclusionMode"`
		State string `xml:"state"`
	}
	var found []exclusion
	for _, c := range r.here() {
		for _, e := range c.Network.Exclusions {
			found = append(found, exclusion{"arn:aws:ec2:" + r.region + ":" + r.account + ":" + e.Resource, e.Mode, e.State})
		}
	}
	return ec2Page(r, "vpcBlockPublicAccessExclusionSet", found)
}

func describeRouteTables(r *request) ([]byte, *failure) {
	type table struct {
		ID           string      `xml:"routeTableId"`
		Associations []item      `xml:"associationSet>item"`
		Routes       []wireRoute `xml:"routeSet>item"`
	}
	return ec2Page(r, "routeTableSet", each(r.vpc().Network.RouteTables, func(t evidence.RouteTable) table {
		associations := holding("subnetId", t.Subnets...)
		if t.Main {
			associations = append(associations, holding("main", "true")...)
		}
		return table{t.ID, associations, each(t.Routes, describeRoute)}
	}))
}

type wireRoute struct {
	CIDR       *netip.Prefix `xml:"destinationCidrBlock"`
	PrefixList string        `xml:"destinationPrefixListId,omitempty"`
	State      string        `xml:"state"`
	Target     field
}

func describeRoute(route evidence.Route) wireRoute {
	kind, _, _ := strings.Cut(route.Target, "-")
	target := cmp.Or(map[string]string{"nat": "natGatewayId", "tgw": "transitGatewayId"}[kind], "gatewayId")
	described := wireRoute{PrefixList: route.PrefixList, State: "active", Target: field{xml.Name{Local: target}, route.Target}}
	if route.CIDR.IsValid() {
		described.CIDR = &route.CIDR
	}
	if route.Blackhole {
		described.State = "blackhole"
	}
	return described
}

func protocolOf(ports evidence.Ports, tcp string) string {
	if ports == everyPort {
		return "-1"
	}
	return tcp
}

func describeACLs(r *request) ([]byte, *failure) {
	type entry struct {
		Number   int          `xml:"ruleNumber"`
		Egress   bool         `xml:"egress"`
		CIDR     netip.Prefix `xml:"cidrBlock"`
		Action   string       `xml:"ruleAction"`
		Protocol string       `xml:"protocol"`
		From     int          `xml:"portRange>from"`
		To       int          `xml:"portRange>to"`
	}
	type acl struct {
		ID      string  `xml:"networkAclId"`
		Subnets []item  `xml:"associationSet>item"`
		Entries []entry `xml:"entrySet>item"`
	}
	entries := func(rules []evidence.ACLRule, egress bool) []entry {
		return each(rules, func(rule evidence.ACLRule) entry {
			action := map[bool]string{true: "allow", false: "deny"}[rule.Allow]
			return entry{rule.Number, egress, rule.CIDR, action, protocolOf(rule.Ports, "6"), rule.Ports.From, rule.Ports.To}
		})
	}
	return ec2Page(r, "networkAclSet", each(r.vpc().Network.ACLs, func(a evidence.ACL) acl {
		return acl{a.ID, holding("subnetId", a.Subnets...), append(entries(a.Inbound, false), entries(a.Outbound, true)...)}
	}))
}

func describeSecurityGroups(r *request) ([]byte, *failure) {
	groups := slices.Clone(r.vpc().Network.SecurityGroups)
	for _, id := range r.filters()["group-id"] {
		if _, exists := r.ForeignGroups[id]; exists {
			groups = append(groups, openGroup(id, id))
		}
	}
	type permission struct {
		Protocol    string `xml:"ipProtocol"`
		From        int    `xml:"fromPort"`
		To          int    `xml:"toPort"`
		CIDRs       []item `xml:"ipRanges>item"`
		Groups      []item `xml:"groups>item"`
		PrefixLists []item `xml:"prefixListIds>item"`
	}
	type group struct {
		ID       string       `xml:"groupId"`
		Inbound  []permission `xml:"ipPermissions>item"`
		Outbound []permission `xml:"ipPermissionsEgress>item"`
	}
	permit := func(rule evidence.GroupRule) permission {
		return permission{
			protocolOf(rule.Ports, "tcp"), rule.Ports.From, rule.Ports.To,
			holding("cidrIp", each(rule.CIDRs, netip.Prefix.String)...), holding("groupId", rule.Groups...), holding("prefixListId", rule.PrefixLists...),
		}
	}
	return ec2Page(r, "securityGroupInfo", each(groups, func(g evidence.SecurityGroup) group {
		return group{g.ID, each(g.Inbound, permit), each(g.Outbound, permit)}
	}))
}

func describeGroupAssociations(r *request) ([]byte, *failure) {
	type association struct {
		Group string `xml:"groupId"`
		State string `xml:"state"`
	}
	ids := slices.DeleteFunc(r.filters()["group-id"], func(id string) bool { return r.ForeignGroups[id] != r.vpc().Network.ID })
	return ec2Page(r, "securityGroupVpcAssociationSet", each(ids, func(id string) association { return association{id, "associated"} }))
}

func describeNATGateways(r *request) ([]byte, *failure) {
	type gateway struct {
		ID           string `xml:"natGatewayId"`
		State        string `xml:"state"`
		Subnet       string `xml:"subnetId,omitempty"`
		Connectivity string `xml:"connectivityType"`
		Addresses    []item `xml:"natGatewayAddressSet>item"`
	}
	return ec2Page(r, "natGatewaySet", each(r.vpc().Network.NATGateways, func(nat evidence.NATGateway) gateway {
		return gateway{nat.ID, nat.State, nat.Subnet, "public", holding("publicIp", each(nat.PublicAddresses, netip.Addr.String)...)}
	}))
}

func describeEndpoints(r *request) ([]byte, *failure) {
	type endpoint struct {
		ID          string   `xml:"vpcEndpointId"`
		Service     string   `xml:"serviceName"`
		State       string   `xml:"state"`
		Type        string   `xml:"vpcEndpointType"`
		PrivateDNS  bool     `xml:"privateDnsEnabled"`
		Subnets     []string `xml:"subnetIdSet>item"`
		RouteTables []string `xml:"routeTableIdSet>item"`
		Groups      []item   `xml:"groupSet>item"`
	}
	return ec2Page(r, "vpcEndpointSet", each(r.vpc().Network.Endpoints, func(e evidence.Endpoint) endpoint {
		return endpoint{
			e.ID, "com.amazonaws." + r.region + "." + e.Service, e.State, map[bool]string{true: "Gateway", false: "Interface"}[e.Gateway],
			e.PrivateDNS, e.Subnets, e.RouteTables, holding("groupId", e.SecurityGroups...),
		}
	}))
}

// describeInterfaces knows only the control plane's.
func describeInterfaces(r *request) ([]byte, *failure) {
	type card struct {
		ID      string     `xml:"networkInterfaceId"`
		Subnet  string     `xml:"subnetId"`
		Address netip.Addr `xml:"privateIpAddress"`
		Group   string     `xml:"groupSet>item>groupId"`
	}
	n := r.vpc().Network
	return ec2Page(r, "networkInterfaceSet", each(n.Subnets[:min(2, len(n.Subnets))], func(s evidence.Subnet) card {
		return card{strings.Replace(s.ID, "subnet", "eni", 1), s.ID, s.CIDR.Addr().Next().Next().Next().Next(), n.ClusterGroup}
	}))
}

func getPrefixListEntries(r *request) ([]byte, *failure) {
	return ec2Page(r, "entrySet", holding("cidr", r.PrefixLists[r.form.Get("PrefixListId")]...))
}
