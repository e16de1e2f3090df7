package analyzers

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "cluster-dns-mismatch",
	stage: stageBootstrap,
	title: "The node's cluster DNS address or service CIDR is not the cluster's",
	explain: "Pods look names up at the address that kubelet gives them: the tenth of the service CIDR. Given the endpoint and CA, " +
		"bootstrap does not ask EKS for that CIDR, and guesses 172.20.0.0/16 or 10.100.0.0/16. The node joins and turns Ready, and " +
		"no pod on it resolves a name. On Windows, -DNSClusterIP does not replace -ServiceCIDR.",
	fix:     "Give bootstrap the cluster's service CIDR, or its DNS address.",
	changes: userDataSetting,
	links:   []string{userGuide("private-clusters")},
	review:  reviewDNS,
	check:   checkWrittenDNS,
})

// servesDNS says whether an address may be where a cluster's pods resolve names. A link-local one
// is a node-local cache, and one in the VPC a resolver of the user's own.
func servesDNS(cluster *evidence.Cluster, services netip.Prefix, address netip.Addr) bool {
	return services.Contains(address) || address.IsLinkLocalUnicast() || address.IsLoopback() ||
		slices.ContainsFunc(cluster.VPC.CIDRs.Value, func(cidr netip.Prefix) bool { return cidr.Contains(address) })
}

// guessedCIDRs lists the service CIDRs that bootstrap may fall back on in this VPC.
func guessedCIDRs(cluster *evidence.Cluster) []netip.Prefix {
	inTen := netip.MustParsePrefix("172.20.0.0/16")
	otherwise := netip.MustParsePrefix("10.100.0.0/16")
	switch cidrs := cluster.VPC.CIDRs.Value; {
	case len(cidrs) == 0:
		return []netip.Prefix{inTen, otherwise}
	case slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return strings.HasPrefix(cidr.String(), "10.") }):
		return []netip.Prefix{inTen}
	}
	return []netip.Prefix{otherwise}
}

func reviewDNS(plan *boot.Plan) (problems []boot.Problem) {
	services, err := netip.ParsePrefix(plan.Input.Cluster.ServiceCIDR)
	if err != nil {
		return nil
	}
	for _, node := range plan.Nodes {
		for _, problem := range []*boot.Problem{wrongAddress(plan, node, services), wrongRange(plan, node, services), wrongGuess(plan, node, services)} {
			if problem != nil {
				problem.Weight = max(problem.Weight, boot.Degrades)
				problem.Outcome = "pods cannot resolve names"
				problems = append(problems, *problem)
			}
		}
	}
	return problems
}

func wrongAddress(plan *boot.Plan, node *boot.Node, services netip.Prefix) *boot.Problem {
	first := node.DNS.Split(",")[0]
	address, err := netip.ParseAddr(first.String())
	if _, given := node.DNS.Get(); !given || err == nil && servesDNS(plan.Input.Cluster, services, address) {
		return nil
	}
	want := boot.DNSAddress(services).String()
	return &boot.Problem{
		Marks: boot.At(first.Span(), "outside "+services.String()), Edits: replaceValue(plan, first, want), Fix: "Change the address to " + want + ".",
		Summary: fmt.Sprintf("The node gives pods the DNS address %s, which is outside the service CIDR %s, so DNS fails in pods.", first, services),
	}
}

func wrongRange(plan *boot.Plan, node *boot.Node, services netip.Prefix) *boot.Problem {
	cidr, err := netip.ParsePrefix(node.ServiceCIDR.String())
	// On Linux the CIDR serves only to derive the address, which EKS and Karpenter give outright.
	if err != nil || boot.DNSAddress(cidr) == boot.DNSAddress(services) || plan.OS != evidence.Windows && (node.DNS.Len() > 0 || plan.Added) {
		return nil
	}
	return &boot.Problem{
		Marks: boot.At(node.ServiceCIDR.Span(), "not the service CIDR"), Edits: replaceValue(plan, node.ServiceCIDR, services.String()),
		Summary: fmt.Sprintf("The user data gives the service CIDR as %s, and the cluster's is %s, so DNS fails in pods.", cidr, services),
		Fix:     "Change it to " + services.String() + ". It is the range of Services, not of the VPC.",
	}
}

func wrongGuess(plan *boot.Plan, node *boot.Node, services netip.Prefix) *boot.Problem {
	windows := plan.OS == evidence.Windows
	want := boot.DNSAddress(services)
	if !node.Guesses || node.DNS.Len() > 0 && !windows || plan.Input.Kind == evidence.Managed && !plan.Added && adderOf(node) != "" {
		return nil
	}
	var guesses []string
	for _, guess := range guessedCIDRs(plan.Input.Cluster) {
		if boot.DNSAddress(guess) == want {
			return nil
		}
		guesses = append(guesses, boot.DNSAddress(guess).String())
	}
	argument := "--dns-cluster-ip " + want.String()
	if services.Addr().Is6() {
		argument = "--ip-family ipv6 --service-ipv6-cidr " + services.String()
	}
	problem := &boot.Problem{
		Marks: boot.At(node.Call.Name, "gets the endpoint and CA, so never asks EKS for the service CIDR"),
		Summary: fmt.Sprintf("%s guesses the DNS address %s, and this cluster's is %s, so DNS fails in pods.",
			node.Call.Program, strings.Join(guesses, " or "), want),
	}
	if windows {
		argument = "-ServiceCIDR " + services.String()
		if node.DNS.Len() == 0 {
			argument += " -DNSClusterIP " + want.String()
		} else {
			problem.Summary = fmt.Sprintf("%s guesses the service CIDR, and this cluster's is %s, so pods on the node reach no Service, not even DNS.", node.Call.Program, services)
		}
	}
	problem.Fix = "Add " + argument + " to the call."
	if last := node.Call.Args; len(last) > 0 && !node.Call.At.Empty() && node.Call.At.Holds(last[len(last)-1].At) {
		problem.Edits = boot.Insert(last[len(last)-1].At.End, " "+argument)
	}
	return problem
}

// checkWrittenDNS holds the address that kubelet really has to the cluster's service CIDR.
func checkWrittenDNS(p *pass) {
	services, err := netip.ParsePrefix(p.cluster.ServiceCIDR)
	if err != nil {
		p.skip("the cluster's service CIDR")
		return
	}
	written, cited := writtenDNS(p)
	address, err := netip.ParseAddr(written)
	switch {
	case err != nil:
	case !servesDNS(p.cluster, services, address):
		p.report(fault{
			confidence: confirmed, effect: degrades, fromLog: true, evidence: []Evidence{cited.marking(written)}, outcome: "pods cannot resolve names",
			summary: fmt.Sprintf("The node gives pods the DNS address %s, which is outside the service CIDR %s, so DNS fails in pods.", address, services),
			fix:     fmt.Sprintf("Give bootstrap the service CIDR %s, or the DNS address %s.", services, boot.DNSAddress(services)),
		})
	case p.os != evidence.Windows:
		// Something that replay did not see has set it right.
		p.faults = slices.DeleteFunc(p.faults, func(f *fault) bool { return f.rule == p.rule })
	}
}

var loggedDNS = regexp.MustCompile(`(?:Will set DNS_CLUSTER_IP as '|FLAG: --cluster-dns="\[)([0-9a-f.:]+)`)

// writtenDNS is the node's first DNS address, from its files or else its logs.
func writtenDNS(p *pass) (string, Evidence) {
	if machine := p.machine(); machine != nil && len(machine.ClusterDNS) > 0 {
		return machine.ClusterDNS[0], field(machine.Source, "clusterDNS", machine.ClusterDNS[0])
	}
	for _, text := range []string{`FLAG: --cluster-dns="[`, "Will set DNS_CLUSTER_IP as"} {
		entry := p.logs.Find(logs.Kubelet|logs.Script, text)
		if entry == nil {
			continue
		}
		if found := loggedDNS.FindStringSubmatch(entry.Message); found != nil {
			return found[1], quote(entry)
		}
	}
	return "", Evidence{}
}
