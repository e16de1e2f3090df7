package netpath

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file traces the path to the cluster's API server, through its private or its public endpoint. A way is the
// list of hops to one of the server's addresses.

// APIServer names the cluster's endpoint as a destination.
const APIServer = evidence.APIServer

// ToAPI traces the path to the cluster's API server.
func ToAPI(cluster *evidence.Cluster, node Origin) Path {
	path := Path{To: APIServer}
	access, known := cluster.Access.Get()
	if !known {
		path.Hops = []Hop{unreadHop("endpoint access")}
		return path
	}
	t, whyNot := newTracer(&cluster.VPC, node)
	if t == nil {
		path.Hops = whyNot
		return path
	}
	if !access.Private {
		path.Hops = t.toPublicAPI(access)
		path, _ = t.followDNS(path) // The account's own DNS may give the name another address.
		return t.allowForIPv6(cluster, path, (*tracer).toIPv6Internet)
	}
	path.Hops = t.toPrivateAPI(access)
	if access.Public && !UsesAmazonDNS(t.vpc) {
		// The account's own DNS servers may answer with either the private or the public address.
		path.Hops = bestWay([][]Hop{path.Hops, t.toPublicAPI(access)})
	}
	return t.allowForIPv6(cluster, path, func(t *tracer) []Hop { return t.toPrivateAPI(access) })
}

// toPrivateAPI traces the best way to one of the control plane's network interfaces. If those were not read,
// it uses the cluster's subnets and security groups.
func (t *tracer) toPrivateAPI(access evidence.APIAccess) []Hop {
	const controlPlane = "the control plane"
	var ways [][]Hop
	for _, nic := range access.Interfaces.Value {
		// A fix changes the first group of a hop, and the cluster security group is the right one to change.
		groups := moveToFront(nic.SecurityGroups, access.ClusterSecurityGroup)
		target := networkInterface{label: controlPlane, subnet: nic.Subnet, address: nic.Address, groups: groups}
		ways = append(ways, t.withinVPC(target))
	}
	if len(ways) == 0 {
		groups := append([]string{access.ClusterSecurityGroup}, access.ExtraSecurityGroups...)
		groups = lists.Keep(groups, func(id string) bool { return id != "" })
		for _, subnet := range access.Subnets {
			ways = append(ways, t.withinVPC(networkInterface{label: controlPlane, subnet: subnet, groups: groups}))
		}
	}
	if len(ways) == 0 {
		return []Hop{unreadHop("control plane's interfaces")}
	}
	return bestWay(ways)
}

func moveToFront(ids []string, first string) []string {
	if !slices.Contains(ids, first) {
		return ids
	}
	others := lists.Keep(ids, func(id string) bool { return id != first })
	return append([]string{first}, others...)
}

func (t *tracer) toPublicAPI(access evidence.APIAccess) []Hop {
	hops, sources := t.toInternet()
	if statusOf(hops) == Blocked {
		return hops
	}
	return append(hops, t.publicCIDRsHop(access.PublicCIDRs, sources))
}

// publicCIDRsHop checks the public addresses that the node's traffic comes from against the cluster's public
// access CIDRs.
func (t *tracer) publicCIDRsHop(cidrs []string, sources []netip.Addr) Hop {
	hop := Hop{Name: "public access CIDRs", Status: Open}
	if len(cidrs) == 0 || slices.Contains(cidrs, "0.0.0.0/0") {
		return hop
	}
	notAllowed := slices.DeleteFunc(slices.Clone(sources), func(source netip.Addr) bool {
		return slices.ContainsFunc(cidrs, func(cidr string) bool {
			prefix, err := netip.ParsePrefix(cidr)
			return err == nil && prefix.Contains(source)
		})
	})
	switch {
	case len(sources) == 0:
		hop.Status = Unknown
		hop.Note = "the node's public address is not known"
	case len(notAllowed) == len(sources):
		hop.Status = Blocked
		hop.Obstacle = PublicAccessCIDRs
		hop.Note = "they do not include " + notAllowed[0].String()
		whose := "the address of the nodes' NAT gateway"
		if notAllowed[0] == t.node.PublicAddress {
			whose = "the public IP address of the instance"
		}
		hop.Problem = fmt.Sprintf("The cluster's public access CIDRs do not include %s, %s.", notAllowed[0], whose)
		hop.Setting = "publicAccessCidrs: " + strings.Join(cidrs, ", ")
		hop.Peer = netip.PrefixFrom(notAllowed[0], ipv4Bits).String()
	case len(notAllowed) > 0:
		hop.Status = Unknown
		hop.Note = "they do not include " + notAllowed[0].String() + ", one of the NAT gateway's addresses"
	}
	return hop
}
