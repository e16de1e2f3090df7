package analyzers

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/netpath"
)

// This file traces the paths from a node's subnet to the API server and to AWS's services, and reports
// a hop that blocks one. A hop is a security group, a network ACL, a route or a gateway.

// awsServices lists the AWS services that a node of the cluster may need, by the names of their VPC endpoints.
func awsServices(cluster *evidence.Cluster) []string {
	services := []string{"ec2", "eks", "ecr.api", "ecr.dkr", "s3", "sts"}
	if cluster.Kubernetes.CNIRoleSource == evidence.PodIdentity {
		services = append(services, "eks-auth")
	}
	return services
}

// traceKey is all that a node's network paths depend on.
type traceKey struct {
	subnet           string
	securityGroups   string
	hasPublicAddress evidence.Fact[bool]
	publicAddress    netip.Addr
	windows          bool
	proxied          bool
}

// subnetPaths holds the paths from one subnet: to the API server first, then to each service.
type subnetPaths struct {
	subnet string
	paths  []netpath.Path
	// allOpen says that every hop is open, so that the rules need not search them again for each instance.
	allOpen bool
}

// tracePaths returns the network paths from each subnet that the node is, or may be, launched into.
func tracePaths(p *pass) []*subnetPaths {
	if p.group.Kind == evidence.Hybrid {
		return nil
	}
	var all []*subnetPaths
	for _, subnet := range p.launch.subnets {
		node := netpath.Origin{
			Subnet:           subnet,
			SecurityGroups:   p.launch.securityGroups,
			HasPublicAddress: p.launch.publicAddress,
			Windows:          p.os == evidence.Windows,
			Proxied:          p.bootPlan != nil && p.bootPlan.Proxied,
		}
		if p.instance != nil {
			node.PublicAddress, _ = netip.ParseAddr(p.instance.PublicAddress)
		}
		key := traceKey{
			subnet:           subnet,
			securityGroups:   strings.Join(node.SecurityGroups, ","),
			hasPublicAddress: node.HasPublicAddress,
			publicAddress:    node.PublicAddress,
			windows:          node.Windows,
			proxied:          node.Proxied,
		}
		if p.cache.paths[key] == nil {
			p.cache.paths[key] = traceFrom(p.cluster, node)
		}
		all = append(all, p.cache.paths[key])
	}
	return all
}

func traceFrom(cluster *evidence.Cluster, node netpath.Origin) *subnetPaths {
	paths := []netpath.Path{netpath.ToAPI(cluster, node)}
	for _, service := range awsServices(cluster) {
		paths = append(paths, netpath.ToService(cluster, node, service))
	}
	if cluster.IsIPv6() {
		paths = append(paths, netpath.ToAPIOverIPv6(cluster, node))
	}
	isInDoubt := func(path netpath.Path) bool { return path.Status() != netpath.Open }
	return &subnetPaths{subnet: node.Subnet, paths: paths, allOpen: !slices.ContainsFunc(paths, isInDoubt)}
}

// blockedHop is a hop that keeps the nodes of one subnet from something that they need.
type blockedHop struct {
	netpath.Hop
	subnet string
	// cutOff lists the destinations that the hop blocks. If the API server is one, it is the first.
	cutOff []string
	effect effect
}

func (b blockedHop) stopsAPI() bool { return strings.HasPrefix(b.cutOff[0], netpath.APIServer) }

// blockedHops returns each hop that blocks a path which the node needs. If some hop could not be read,
// it also skips the running rule.
func blockedHops(p *pass) []blockedHop {
	all := tracePaths(p)
	isUnread := func(from *subnetPaths) bool { return hasUnreadHop(p, from) }
	if len(all) == 0 || slices.ContainsFunc(all, isUnread) {
		p.skipWithout("the VPC's configuration")
	}
	var found []blockedHop
	for _, from := range all {
		found = append(found, blockedHopsFrom(p, from)...)
	}
	return found
}

// blockedHopsFrom lists a hop once, however many of the subnet's paths it blocks.
func blockedHopsFrom(p *pass, from *subnetPaths) []blockedHop {
	if from.allOpen {
		return nil
	}
	var found []blockedHop
	for _, path := range from.paths {
		hop, isBlocked := path.Block()
		if !isBlocked {
			continue
		}
		effect, isNeeded := needsDestination(p, path.To)
		if !isNeeded {
			continue
		}
		at := slices.IndexFunc(found, func(b blockedHop) bool { return isSameBlock(b.Hop, hop) })
		if at < 0 {
			found = append(found, blockedHop{Hop: hop, subnet: from.subnet, cutOff: []string{path.To}, effect: effect})
			continue
		}
		found[at].cutOff = append(found[at].cutOff, path.To)
		found[at].effect = min(found[at].effect, effect) // the lower effect stops the node earlier
	}
	return found
}

// isSameBlock says whether one fix opens both hops. IPv4 and IPv6 each need a rule of their own.
func isSameBlock(a, b netpath.Hop) bool {
	isIPv6 := func(hop netpath.Hop) bool { return strings.Contains(hop.Peer, ":") }
	return a.Resource == b.Resource && a.Obstacle == b.Obstacle && isIPv6(a) == isIPv6(b)
}

// reportBlock reports a blocked hop, with the fix that opens it.
func reportBlock(p *pass, b blockedHop, fix string, commands ...string) {
	summary := b.Problem + " So the nodes cannot reach " + destinationNames(b.cutOff) + "."
	if slices.Contains(b.cutOff, "sts") || slices.Contains(b.cutOff, "eks-auth") {
		summary += " aws-node has its own IAM role, and cannot start without credentials for it."
	}
	certainty := networkConfidence(p, b.Obstacle)
	if p.cluster.VPC.MayHaveEndpoints && !b.stopsAPI() && b.Obstacle == netpath.NoRoute {
		certainty = possible
		summary += " This is not a fault if the VPC has endpoints for them that are managed elsewhere."
	}
	p.report(fault{
		confidence: certainty,
		effect:     b.effect,
		resource:   b.Resource,
		summary:    summary,
		subnet:     b.subnet,
		cloudTrail: blameHop(p, b.Hop),
		evidence:   []Evidence{citeHop(p, b.Hop)},
		fix:        fix,
		commands:   commands,
		recovery:   recoveryFromOutage(p, b.cutOff),
	})
}

// destinationNames lists the destinations of paths in words, such as "EC2, ECR and S3".
func destinationNames(destinations []string) string {
	return joinWords(appendNew(nil, lists.Convert(destinations, netpath.DestinationName)...))
}

// citeHop cites the setting by which a hop blocks.
func citeHop(p *pass, hop netpath.Hop) Evidence {
	source := cmp.Or(hop.SettingOf, hop.Resource)
	if hop.Obstacle == netpath.PublicAccessCIDRs {
		source = "cluster " + p.cluster.Name
	}
	return Evidence{Source: source, Text: hop.Setting, Note: hop.Note}
}

// networkConfidence is how sure a blocked path is to keep nodes out. Ready nodes of the same template speak
// against it. An audit stays sure even then, because open connections and pulled images outlive a change,
// unless the nodes may use a proxy that cannot be seen from here.
func networkConfidence(p *pass, obstacle netpath.Obstacle) confidence {
	mayHideProxy := p.bootPlan == nil || p.bootPlan.RunsUnreadableCode || !p.launch.image.EKSOptimized.Value
	// People who use a proxy close the way out on purpose. Nobody leaves a dead route on purpose.
	mayBeOnPurpose := obstacle != netpath.DeadRoute && obstacle != netpath.GroupInbound
	staysSure := p.snapshot.Purpose == evidence.Audit && (!mayHideProxy || !mayBeOnPurpose)
	if len(p.healthyPeers) > 0 && !staysSure {
		return possible
	}
	return predicted
}

// recoveryFromOutage says what an instance needs once it can reach these destinations again. kubelet
// retries for ever, but the bootstrap runs only once.
func recoveryFromOutage(p *pass, cutOff []string) recovery {
	// AL2 pulls its sandbox image before kubelet starts.
	if slices.Contains(cutOff, "ec2") || slices.Contains(cutOff, "eks") || (p.os == evidence.AL2 && len(cutOff) > 1) {
		return needsReplacing
	}
	return recoversByItself
}

// openSecurityGroup is the fix and the command that let the traffic through a security group that blocks it.
func openSecurityGroup(p *pass, b blockedHop) (fix, commandLine string) {
	verb := "authorize-security-group-egress"
	rule := "an outbound rule to the security group %s that allows TCP 443 to %s"
	if b.Obstacle == netpath.GroupInbound {
		verb = "authorize-security-group-ingress"
		rule = "an inbound rule to the security group %s that allows TCP 443 from %s"
	}
	peer := "IpRanges=[{CidrIp=" + b.Peer + "}]"
	if strings.Contains(b.Peer, ":") {
		peer = "Ipv6Ranges=[{CidrIpv6=" + b.Peer + "}]"
	} else if strings.HasPrefix(b.Peer, "sg-") {
		peer = "UserIdGroupPairs=[{GroupId=" + b.Peer + "}]"
	}
	vpc := &p.cluster.VPC
	fix = fmt.Sprintf("Add "+rule+".", b.Resource, netpath.SecurityGroupName(vpc, b.Peer))
	permission := "IpProtocol=tcp,FromPort=443,ToPort=443," + peer
	return fix, awsCommand(p, "ec2", verb, "--group-id", b.Resource, "--ip-permissions", permission)
}

// failedProbe cites the first of the node script's probes of the API server that failed, and says
// whether it is of this kind.
func failedProbe(p *pass, kind evidence.ProbeKind) (Evidence, bool) {
	machine := p.machine()
	if machine == nil || (p.bootPlan != nil && p.bootPlan.Proxied) {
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

// hasUnreadHop says whether a path that the subnet's nodes need has a hop that could not be read.
func hasUnreadHop(p *pass, from *subnetPaths) bool {
	return !from.allOpen && slices.ContainsFunc(from.paths, func(path netpath.Path) bool {
		if !slices.ContainsFunc(path.Hops, func(hop netpath.Hop) bool { return hop.Unread }) {
			return false
		}
		_, isNeeded := needsDestination(p, path.To)
		return isNeeded
	})
}

// arePathsOpen says whether each path that the node needs was traced, and is open.
func arePathsOpen(p *pass) bool {
	traced := tracePaths(p)
	for _, from := range traced {
		for _, path := range from.paths {
			if _, needed := needsDestination(p, path.To); needed && path.Status() != netpath.Open {
				return false
			}
		}
	}
	return len(traced) > 0
}
