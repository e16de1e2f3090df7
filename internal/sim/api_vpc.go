package sim

import (
	"cmp"
	"encoding/xml"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file answers EC2's calls about VPCs and their parts.

// clusterOfVPC returns the cluster whose VPC the request is about. For an egress VPC, or an unknown one, it
// makes up a cluster.
func (r *request) clusterOfVPC() *Cluster {
	ids := slices.Concat(r.filters()["vpc-id"], r.form["VpcId"], r.form["VpcId.1"])
	for _, cluster := range r.clustersHere() {
		if slices.Contains(ids, cluster.Network.ID) {
			return cluster
		}
		if t := cluster.Network.Transit; t != nil && slices.Contains(ids, t.Exit.ID) {
			return &Cluster{Account: cluster.Account, Network: t.Exit}
		}
	}
	return &Cluster{}
}

func describeVPCs(req *request) ([]byte, *awsError) {
	cluster := req.clusterOfVPC()
	return ec2Page(req, "vpcSet", []struct {
		ID    string       `xml:"vpcId"`
		CIDR  netip.Prefix `xml:"cidrBlock"`
		Owner string       `xml:"ownerId"`
		DHCP  string       `xml:"dhcpOptionsId"`
	}{{
		ID:    cluster.Network.ID,
		CIDR:  vpcRange,
		Owner: cmp.Or(cluster.Network.Owner, cluster.Account),
		DHCP:  strings.Replace(cluster.Network.ID, "vpc", "dopt", 1),
	}})
}

func describeVPCAttribute(req *request) ([]byte, *awsError) {
	var answer struct {
		Support   *bool `xml:"enableDnsSupport>value"`
		Hostnames *bool `xml:"enableDnsHostnames>value"`
	}
	if req.form.Get("Attribute") == "enableDnsSupport" {
		answer.Support = new(true)
	} else {
		answer.Hostnames = new(true)
	}
	return reply(req, answer)
}

func describeDHCPOptions(req *request) ([]byte, *awsError) {
	type option struct {
		Key   string `xml:"key"`
		Value string `xml:"valueSet>item>value"`
	}
	type set struct {
		ID      string   `xml:"dhcpOptionsId"`
		Options []option `xml:"dhcpConfigurationSet>item"`
	}
	return ec2Page(req, "dhcpOptionsSet", lists.Convert(req.filters()["dhcp-options-id"], func(id string) set {
		domain := option{Key: "domain-name", Value: req.region + ".compute.internal"}
		servers := option{Key: "domain-name-servers", Value: "AmazonProvidedDNS"}
		return set{ID: id, Options: []option{domain, servers}}
	}))
}

func describeSubnets(req *request) ([]byte, *awsError) {
	type subnet struct {
		ID     string       `xml:"subnetId"`
		Zone   string       `xml:"availabilityZone"`
		CIDR   netip.Prefix `xml:"cidrBlock"`
		Free   int          `xml:"availableIpAddressCount"`
		Public bool         `xml:"mapPublicIpOnLaunch"`
		Block  string       `xml:"blockPublicAccessStates>internetGatewayBlockMode"`
	}
	return ec2Page(req, "subnetSet", lists.Convert(req.clusterOfVPC().Network.Subnets, func(s evidence.Subnet) subnet {
		return subnet{
			ID:     s.ID,
			Zone:   s.Zone,
			CIDR:   s.CIDR,
			Free:   s.FreeAddresses,
			Public: s.MapsPublicIP,
			Block:  cmp.Or(s.PublicAccessBlock, "off"),
		}
	}))
}

func describeExclusions(req *request) ([]byte, *awsError) {
	type exclusion struct {
		ARN   string `xml:"resourceArn"`
		Mode  string `xml:"internetGatewayExclusionMode"`
		State string `xml:"state"`
	}
	var found []exclusion
	for _, cluster := range req.clustersHere() {
		for _, e := range cluster.Network.Exclusions {
			found = append(found, exclusion{
				ARN:   "arn:aws:ec2:" + req.region + ":" + req.account + ":" + e.Resource,
				Mode:  e.Mode,
				State: e.State,
			})
		}
	}
	return ec2Page(req, "vpcBlockPublicAccessExclusionSet", found)
}

func describeRouteTables(req *request) ([]byte, *awsError) {
	type wireTable struct {
		ID           string      `xml:"routeTableId"`
		Associations []xmlItem   `xml:"associationSet>item"`
		Routes       []wireRoute `xml:"routeSet>item"`
	}
	tables := req.clusterOfVPC().Network.RouteTables
	return ec2Page(req, "routeTableSet", lists.Convert(tables, func(table evidence.RouteTable) wireTable {
		associations := xmlItemsWith("subnetId", table.Subnets...)
		if table.Main {
			associations = append(associations, xmlItemsWith("main", "true")...)
		}
		return wireTable{ID: table.ID, Associations: associations, Routes: lists.Convert(table.Routes, describeRoute)}
	}))
}

type wireRoute struct {
	CIDR       *netip.Prefix `xml:"destinationCidrBlock"`
	PrefixList string        `xml:"destinationPrefixListId,omitempty"`
	State      string        `xml:"state"`
	Target     xmlField
}

func describeRoute(route evidence.Route) wireRoute {
	kind, _, _ := strings.Cut(route.Target, "-")
	target := cmp.Or(map[string]string{"nat": "natGatewayId", "tgw": "transitGatewayId"}[kind], "gatewayId")
	described := wireRoute{
		PrefixList: route.PrefixList,
		State:      "active",
		Target:     xmlField{XMLName: xml.Name{Local: target}, Text: route.Target},
	}
	if route.CIDR.IsValid() {
		described.CIDR = &route.CIDR
	}
	if route.Blackhole {
		described.State = "blackhole"
	}
	return described
}

// protocolOf returns "-1", which means all protocols, for a rule on every port. Otherwise it returns the given
// word for TCP.
func protocolOf(ports evidence.Ports, tcp string) string {
	if ports == everyPort {
		return "-1"
	}
	return tcp
}

func describeACLs(req *request) ([]byte, *awsError) {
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
		ID      string    `xml:"networkAclId"`
		Subnets []xmlItem `xml:"associationSet>item"`
		Entries []entry   `xml:"entrySet>item"`
	}
	const tcp = "6"
	entries := func(rules []evidence.ACLRule, direction string) []entry {
		egress := direction == "outbound"
		return lists.Convert(rules, func(rule evidence.ACLRule) entry {
			action := choose(rule.Allow, "allow", "deny")
			return entry{
				Number:   rule.Number,
				Egress:   egress,
				CIDR:     rule.CIDR,
				Action:   action,
				Protocol: protocolOf(rule.Ports, tcp),
				From:     rule.Ports.From,
				To:       rule.Ports.To,
			}
		})
	}
	return ec2Page(req, "networkAclSet", lists.Convert(req.clusterOfVPC().Network.ACLs, func(a evidence.ACL) acl {
		return acl{
			ID:      a.ID,
			Subnets: xmlItemsWith("subnetId", a.Subnets...),
			Entries: append(entries(a.Inbound, "inbound"), entries(a.Outbound, "outbound")...),
		}
	}))
}

func describeSecurityGroups(req *request) ([]byte, *awsError) {
	groups := slices.Clone(req.clusterOfVPC().Network.SecurityGroups)
	for _, id := range req.filters()["group-id"] {
		if _, exists := req.ForeignGroups[id]; exists {
			groups = append(groups, groupAdmitting(id, id))
		}
	}
	type permission struct {
		Protocol    string    `xml:"ipProtocol"`
		From        int       `xml:"fromPort"`
		To          int       `xml:"toPort"`
		CIDRs       []xmlItem `xml:"ipRanges>item"`
		Groups      []xmlItem `xml:"groups>item"`
		PrefixLists []xmlItem `xml:"prefixListIds>item"`
	}
	type group struct {
		ID       string       `xml:"groupId"`
		Name     string       `xml:"groupName,omitempty"`
		Inbound  []permission `xml:"ipPermissions>item"`
		Outbound []permission `xml:"ipPermissionsEgress>item"`
	}
	permit := func(rule evidence.GroupRule) permission {
		return permission{
			Protocol:    protocolOf(rule.Ports, "tcp"),
			From:        rule.Ports.From,
			To:          rule.Ports.To,
			CIDRs:       xmlItemsWith("cidrIp", lists.Convert(rule.CIDRs, netip.Prefix.String)...),
			Groups:      xmlItemsWith("groupId", rule.Groups...),
			PrefixLists: xmlItemsWith("prefixListId", rule.PrefixLists...),
		}
	}
	return ec2Page(req, "securityGroupInfo", lists.Convert(groups, func(g evidence.SecurityGroup) group {
		return group{
			ID:       g.ID,
			Name:     g.Name,
			Inbound:  lists.Convert(g.Inbound, permit),
			Outbound: lists.Convert(g.Outbound, permit),
		}
	}))
}

func describeGroupAssociations(req *request) ([]byte, *awsError) {
	type association struct {
		Group string `xml:"groupId"`
		State string `xml:"state"`
	}
	var found []association
	for _, id := range req.filters()["group-id"] {
		if req.ForeignGroups[id] == req.clusterOfVPC().Network.ID {
			found = append(found, association{Group: id, State: "associated"})
		}
	}
	return ec2Page(req, "securityGroupVpcAssociationSet", found)
}

func describeNATGateways(req *request) ([]byte, *awsError) {
	type gateway struct {
		ID           string    `xml:"natGatewayId"`
		State        string    `xml:"state"`
		Subnet       string    `xml:"subnetId,omitempty"`
		Connectivity string    `xml:"connectivityType"`
		Addresses    []xmlItem `xml:"natGatewayAddressSet>item"`
	}
	gateways := req.clusterOfVPC().Network.NATGateways
	return ec2Page(req, "natGatewaySet", lists.Convert(gateways, func(nat evidence.NATGateway) gateway {
		return gateway{
			ID:           nat.ID,
			State:        nat.State,
			Subnet:       nat.Subnet,
			Connectivity: "public",
			Addresses:    xmlItemsWith("publicIp", lists.Convert(nat.PublicAddresses, netip.Addr.String)...),
		}
	}))
}

func describeEndpoints(req *request) ([]byte, *awsError) {
	type wireEndpoint struct {
		ID          string    `xml:"vpcEndpointId"`
		Service     string    `xml:"serviceName"`
		State       string    `xml:"state"`
		Type        string    `xml:"vpcEndpointType"`
		PrivateDNS  bool      `xml:"privateDnsEnabled"`
		Subnets     []string  `xml:"subnetIdSet>item"`
		RouteTables []string  `xml:"routeTableIdSet>item"`
		Groups      []xmlItem `xml:"groupSet>item"`
	}
	endpoints := req.clusterOfVPC().Network.Endpoints
	return ec2Page(req, "vpcEndpointSet", lists.Convert(endpoints, func(endpoint evidence.Endpoint) wireEndpoint {
		return wireEndpoint{
			ID:          endpoint.ID,
			Service:     "com.amazonaws." + req.region + "." + endpoint.Service,
			State:       endpoint.State,
			Type:        choose(endpoint.Gateway, "Gateway", "Interface"),
			PrivateDNS:  endpoint.PrivateDNS,
			Subnets:     endpoint.Subnets,
			RouteTables: endpoint.RouteTables,
			Groups:      xmlItemsWith("groupId", endpoint.SecurityGroups...),
		}
	}))
}

// describeInterfaces returns only the control plane's network interfaces.
func describeInterfaces(req *request) ([]byte, *awsError) {
	type networkInterface struct {
		ID      string     `xml:"networkInterfaceId"`
		Subnet  string     `xml:"subnetId"`
		Address netip.Addr `xml:"privateIpAddress"`
		Group   string     `xml:"groupSet>item>groupId"`
	}
	network := req.clusterOfVPC().Network
	subnets := network.Subnets[:min(2, len(network.Subnets))] // The first two are the private subnets.
	return ec2Page(req, "networkInterfaceSet", lists.Convert(subnets, func(subnet evidence.Subnet) networkInterface {
		firstUsable := subnet.CIDR.Addr().Next().Next().Next().Next() // AWS reserves the first four addresses.
		return networkInterface{
			ID:      strings.Replace(subnet.ID, "subnet", "eni", 1),
			Subnet:  subnet.ID,
			Address: firstUsable,
			Group:   network.ClusterGroup,
		}
	}))
}

func getPrefixListEntries(r *request) ([]byte, *awsError) {
	return ec2Page(r, "entrySet", xmlItemsWith("cidr", r.PrefixLists[r.form.Get("PrefixListId")]...))
}
