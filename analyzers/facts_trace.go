package analyzers

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

// awsServices lists those that a node of the cluster may need, by the names of their VPC endpoints.
func awsServices(cluster *evidence.Cluster) []string {
	services := []string{"ec2", "eks", "ecr.api", "ecr.dkr", "s3", "sts"}
	if cluster.Kubernetes.CNIRoleSource == evidence.PodIdentity {
		services = append(services, "eks-auth")
	}
	return services
}

// traceKey is all that a node's paths depend on.
type traceKey struct {
	subnet, groups   string
	hasPublic        evidence.Fact[bool]
	public           netip.Addr
	windows, proxied bool
}

// traces holds the paths from one subnet: to the API server first, then to each service.
type traces struct {
	subnet string
	paths  []netpath.Path
}

// trace returns the paths from each subnet that the node is, or may be, launched into.
func (p *pass) trace() []*traces {
	if p.group.Kind == evidence.Hybrid {
		return nil
	}
	var all []*traces
	for _, subnet := range p.launch.subnets {
		node := netpath.Node{
			Subnet: subnet, SecurityGroups: p.launch.securityGroups, HasPublicAddress: p.launch.publicAddress,
			Windows: p.os == evidence.Windows, Proxied: p.plan != nil && p.plan.Proxied,
		}
		if p.instance != nil {
			node.PublicAddress, _ = netip.ParseAddr(p.instance.PublicAddress)
		}
		key := traceKey{subnet, strings.Join(node.SecurityGroups, ","), node.HasPublicAddress, node.PublicAddress, node.Windows, node.Proxied}
		if p.shared.traces[key] == nil {
			traced := &traces{subnet, []netpath.Path{netpath.ToAPI(p.cluster, node)}}
			for _, service := range awsServices(p.cluster) {
				traced.paths = append(traced.paths, netpath.ToService(p.cluster, node, service))
			}
			if p.cluster.IsIPv6() {
				traced.paths = append(traced.paths, netpath.ToAPIOverIPv6(p.cluster, node))
			}
			p.shared.traces[key] = traced
		}
		all = append(all, p.shared.traces[key])
	}
	return all
}

// block is a hop that keeps a subnet's nodes from what they need.
type block struct {
	netpath.Hop
	subnet string
	// cutOff names the destinations, the API server first if it is one.
	cutOff []string
	effect effect
}

func (b block) stopsAPI() bool { return strings.HasPrefix(b.cutOff[0], netpath.APIServer) }

// blocks returns each hop that blocks a needed path, and skips the rule where some hop was not read.
func (p *pass) blocks() []block {
	var found []block
	for _, traced := range p.trace() {
		first := len(found)
		for _, path := range traced.paths {
			hop, blocked := path.Block()
			effect, needed := p.needs(path.To)
			if !blocked || !needed {
				continue
			}
			at := slices.IndexFunc(found[first:], func(b block) bool { return isSameBlock(b.Hop, hop) })
			if at < 0 {
				found = append(found, block{hop, traced.subnet, []string{path.To}, effect})
			} else {
				same := &found[first+at]
				same.cutOff = append(same.cutOff, path.To)
				same.effect = min(same.effect, effect)
			}
		}
	}
	if all := p.trace(); len(all) == 0 || slices.ContainsFunc(all, p.isUnread) {
		p.skip("the VPC's configuration")
	}
	return found
}

// isSameBlock keeps the IP families apart, as each needs a rule of its own.
func isSameBlock(a, b netpath.Hop) bool {
	sameFamily := strings.Contains(a.Peer, ":") == strings.Contains(b.Peer, ":")
	return a.Resource == b.Resource && a.Obstacle == b.Obstacle && sameFamily
}

// reportBlock reports a blocked hop, with the fix that opens it.
func (p *pass) reportBlock(b block, fix string, commands ...string) {
	destinations := slices.Clone(b.cutOff)
	for i, destination := range destinations {
		if strings.HasPrefix(destination, netpath.APIServer) {
			destinations[i] = "the " + destination
		}
	}
	var why string
	if slices.Contains(b.cutOff, "sts") || slices.Contains(b.cutOff, "eks-auth") {
		why = " aws-node has a role of its own, and cannot start without its credentials."
	}
	sure := p.trustInNetwork(b.Obstacle)
	if p.cluster.VPC.MayHaveEndpoints && !b.stopsAPI() && b.Obstacle == netpath.NoRoute {
		sure = possible
		why += " VPC endpoints that are managed elsewhere may serve them."
	}
	summary := fmt.Sprintf("The nodes cannot reach %s, because the path is blocked at %s: %s.",
		list(destinations), describeHop(b.Hop), b.Note)
	p.report(fault{
		confidence: sure, effect: b.effect, resource: b.Resource,
		summary:  summary + why,
		subnet:   b.subnet,
		blames:   blameHop(p, b.Hop),
		evidence: []Evidence{p.citeHop(b.Hop)},
		fix:      fix, commands: commands, recovery: p.recoveryFromOutage(b.cutOff),
	})
}

// hopKinds holds what AWS's console calls a resource, by the start of its ID. A longer start comes first.
var hopKinds = []struct{ prefix, kind string }{
	{"sg-", "security group"},
	{"acl-", "network ACL"},
	{"rtb-", "route table"},
	{"nat-", "NAT gateway"},
	{"igw-", "internet gateway"},
	{"vpce-", "VPC endpoint"},
	{"tgw-rtb-", "transit gateway route table"},
	{"tgw-attach-", "transit gateway attachment"},
	{"tgw-", "transit gateway"},
}

// describeHop says what kind of resource a hop is, before its ID.
func describeHop(hop netpath.Hop) string {
	if hop.Obstacle == netpath.AllowList {
		return "the cluster's " + hop.Name
	}
	for _, known := range hopKinds {
		if strings.HasPrefix(hop.Name, known.prefix) {
			return "the " + known.kind + " " + hop.Name
		}
	}
	return hop.Name
}

// citeHop cites the setting by which a hop blocks.
func (p *pass) citeHop(hop netpath.Hop) Evidence {
	source := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(hop.Name, " (replies)"), " inbound"), " outbound")
	switch hop.Obstacle {
	case netpath.AllowList:
		source = "cluster " + p.cluster.Name
	case netpath.DeadRoute, netpath.NoPublicAddress, netpath.PublicAccessBlock:
		source = hop.Resource
	}
	return Evidence{Source: source, Text: hop.Setting, Note: hop.Note}
}

// trustInNetwork lowers a prediction that Ready nodes of the same template speak against. An audit
// keeps it, as open connections and pulled images outlive a change, unless a proxy may be hidden.
func (p *pass) trustInNetwork(obstacle netpath.Obstacle) confidence {
	// Those who use a proxy close the way out on purpose, which a dead route never is.
	hidden := (p.plan == nil || p.plan.Opaque || !p.launch.image.EKSOptimized.Value) && obstacle != netpath.DeadRoute && obstacle != netpath.GroupInbound
	if len(p.healthyPeers) > 0 && (p.snapshot.Purpose != evidence.Audit || hidden) {
		return possible
	}
	return predicted
}

// recoveryFromOutage says that kubelet retries for ever, and bootstrap does not.
func (p *pass) recoveryFromOutage(cutOff []string) recovery {
	// AL2 pulls its sandbox image before kubelet starts.
	if slices.Contains(cutOff, "ec2") || slices.Contains(cutOff, "eks") || (p.os == evidence.AL2 && len(cutOff) > 1) {
		return needsReplacing
	}
	return recoversByItself
}

// openGroup is the command that lets a blocked security group's traffic through.
func (p *pass) openGroup(b block) (fix, commandLine string) {
	verb := "authorize-security-group-egress"
	way := "outbound TCP 443 to"
	if b.Obstacle == netpath.GroupInbound {
		verb = "authorize-security-group-ingress"
		way = "inbound TCP 443 from"
	}
	peer := "IpRanges=[{CidrIp=" + b.Peer + "}]"
	if strings.Contains(b.Peer, ":") {
		peer = "Ipv6Ranges=[{CidrIpv6=" + b.Peer + "}]"
	} else if strings.HasPrefix(b.Peer, "sg-") {
		peer = "UserIdGroupPairs=[{GroupId=" + b.Peer + "}]"
	}
	return fmt.Sprintf("Allow %s %s in %s.", way, b.Peer, b.Resource),
		p.aws("ec2", verb, "--group-id", b.Resource, "--ip-permissions", "IpProtocol=tcp,FromPort=443,ToPort=443,"+peer)
}

// failedProbe returns the node's first failed probe of the endpoint, if it is of this kind.
func (p *pass) failedProbe(kind evidence.ProbeKind) (Evidence, bool) {
	machine := p.machine()
	if machine == nil || (p.plan != nil && p.plan.Proxied) {
		return Evidence{}, false
	}
	for _, probe := range machine.Probes {
		if !probe.OK {
			text := fmt.Sprintf("%s probe of %s failed", strings.ToUpper(string(probe.Kind)), probe.Target)
			return Evidence{Source: machine.Source, Text: text, Note: probe.Detail}, probe.Kind == kind
		}
	}
	return Evidence{}, false
}
