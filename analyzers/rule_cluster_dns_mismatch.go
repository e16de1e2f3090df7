package analyzers

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "cluster-dns-mismatch",
	stage: stageBootstrap,
	title: "The node's cluster DNS address or service CIDR is not the cluster's",
	explain: "Pods look names up at the address that kubelet gives them: the tenth of the service CIDR. Given the " +
		"endpoint and CA, bootstrap does not ask EKS for that CIDR, and guesses 172.20.0.0/16 or 10.100.0.0/16. The " +
		"node joins and turns Ready, but DNS fails in its pods. On Windows, " +
		"-DNSClusterIP does not replace -ServiceCIDR.",
	fix:           "Give bootstrap the cluster's service CIDR, or its DNS address.",
	fixChanges:    userDataSetting,
	links:         []string{userGuide("private-clusters")},
	checkUserData: reviewDNS,
	check:         checkWrittenDNS,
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

// reviewDNS compares the DNS address and service CIDR that the user data leads to with the cluster's.
func reviewDNS(plan *boot.Plan) []boot.Problem {
	services, err := netip.ParsePrefix(plan.Input.Cluster.ServiceCIDR)
	if err != nil {
		return nil
	}
	var problems []boot.Problem
	for _, bootstrap := range plan.Bootstraps {
		problems = append(problems, wrongAddress(plan, bootstrap, services)...)
		problems = append(problems, wrongRange(plan, bootstrap, services)...)
		problems = append(problems, wrongGuess(plan, bootstrap, services)...)
	}
	for i := range problems {
		problems[i].Weight = boot.Degrades
		problems[i].Outcome = "DNS fails in pods"
	}
	return problems
}

// wrongAddress finds a DNS address in the user data at which the cluster cannot have a DNS server.
func wrongAddress(plan *boot.Plan, bootstrap *boot.Bootstrap, services netip.Prefix) []boot.Problem {
	if _, isGiven := bootstrap.DNS.Get(); !isGiven {
		return nil
	}
	first := bootstrap.DNS.Split(",")[0]
	address, err := netip.ParseAddr(first.String())
	if err == nil && servesDNS(plan.Input.Cluster, services, address) {
		return nil
	}
	want := boot.DNSAddress(services).String()
	return []boot.Problem{{
		Marks:   boot.MarkAt(first.Span(), "outside "+services.String()),
		Summary: wrongAddressSummary(first.String(), services),
		Fix:     "Change the address to " + want + ".",
		Edits:   replaceValue(plan, first, want),
	}}
}

func wrongAddressSummary(address string, services netip.Prefix) string {
	return "The node gives pods the DNS address " + address + ", which is outside the service CIDR " +
		services.String() + ", so DNS fails in pods."
}

// wrongRange finds a service CIDR in the user data that is not the cluster's.
func wrongRange(plan *boot.Plan, bootstrap *boot.Bootstrap, services netip.Prefix) []boot.Problem {
	cidr, err := netip.ParsePrefix(bootstrap.ServiceCIDR.String())
	if err != nil || boot.DNSAddress(cidr) == boot.DNSAddress(services) {
		return nil
	}
	// Linux uses the CIDR only to work out the DNS address. EKS and Karpenter give that address themselves.
	hasAddress := bootstrap.DNS.Len() > 0 || plan.BootstrapAdded
	if hasAddress && plan.OS != evidence.Windows {
		return nil
	}
	return []boot.Problem{{
		Marks: boot.MarkAt(bootstrap.ServiceCIDR.Span(), "not the service CIDR"),
		Summary: fmt.Sprintf("The user data gives the service CIDR as %s, but the cluster's is %s, "+
			"so DNS fails in pods.",
			cidr, services),
		Fix: "Change it to " + services.String() + ". This is the address range of Kubernetes Services, " +
			"not of the VPC.",
		Edits: replaceValue(plan, bootstrap.ServiceCIDR, services.String()),
	}}
}

// wrongGuess finds a bootstrap call that is left to guess the service CIDR, and guesses wrong.
func wrongGuess(plan *boot.Plan, bootstrap *boot.Bootstrap, services netip.Prefix) []boot.Problem {
	isWindows := plan.OS == evidence.Windows
	hasAddress := bootstrap.DNS.Len() > 0
	isWrittenByEKS := plan.Input.Kind == evidence.Managed && !plan.BootstrapAdded && callAuthor(bootstrap) != ""
	if !bootstrap.GuessesServiceCIDR || (hasAddress && !isWindows) || isWrittenByEKS {
		return nil
	}
	want := boot.DNSAddress(services).String()
	guesses := lists.Convert(guessedCIDRs(plan.Input.Cluster), func(guess netip.Prefix) string {
		return boot.DNSAddress(guess).String()
	})
	if slices.Contains(guesses, want) {
		return nil
	}
	call := bootstrap.Call
	summary := fmt.Sprintf("%s guesses the DNS address %s, but this cluster's is %s, so DNS fails in pods.",
		call.Program, strings.Join(guesses, " or "), want)
	argument := "--dns-cluster-ip " + want
	switch {
	case isWindows && hasAddress:
		summary = fmt.Sprintf("%s guesses the service CIDR, but this cluster's is %s, "+
			"so pods on the node cannot reach any Service, not even DNS.",
			call.Program, services)
		argument = "-ServiceCIDR " + services.String()
	case isWindows:
		argument = "-ServiceCIDR " + services.String() + " -DNSClusterIP " + want
	case services.Addr().Is6():
		argument = "--ip-family ipv6 --service-ipv6-cidr " + services.String()
	}
	problem := boot.Problem{
		Marks:   boot.MarkAt(call.Name, "gets the endpoint and CA, so never asks EKS for the service CIDR"),
		Summary: summary,
		Fix:     "Add " + argument + " to the call.",
	}
	// A patch can add the argument only if the last one is written in the call itself.
	if len(call.Args) > 0 && !call.At.Empty() {
		if last := call.Args[len(call.Args)-1]; call.At.Holds(last.At) {
			problem.Edits = boot.Insert(last.At.End, " "+argument)
		}
	}
	return []boot.Problem{problem}
}

// checkWrittenDNS compares the DNS address that kubelet really has with the cluster's service CIDR.
func checkWrittenDNS(p *pass) {
	services, err := netip.ParsePrefix(p.cluster.ServiceCIDR)
	if err != nil {
		p.skipWithout("the cluster's service CIDR")
		return
	}
	written, cited := writtenDNS(p)
	address, err := netip.ParseAddr(written)
	if err != nil {
		return
	}
	if !servesDNS(p.cluster, services, address) {
		p.report(fault{
			confidence: confirmed,
			effect:     degrades,
			fromLog:    true,
			evidence:   []Evidence{cited.highlighting(written)},
			outcome:    "DNS fails in pods",
			summary:    wrongAddressSummary(address.String(), services),
			fix: fmt.Sprintf("Give bootstrap the service CIDR %s, or the DNS address %s.", services,
				boot.DNSAddress(services)),
		})
	} else if p.os != evidence.Windows {
		// The address is right, so any fault that was predicted from the user data is untrue. Windows
		// needs the CIDR too.
		p.faults = slices.DeleteFunc(p.faults, func(f *fault) bool { return f.rule == p.rule })
	}
}

// loggedDNS matches the DNS address in the log of bootstrap.sh or of kubelet.
var loggedDNS = regexp.MustCompile(`(?:Will set DNS_CLUSTER_IP as '|FLAG: --cluster-dns="\[)([0-9a-f.:]+)`)

// writtenDNS is the node's first DNS address, from its files or else its logs.
func writtenDNS(p *pass) (string, Evidence) {
	if machine := p.machine(); machine != nil && len(machine.ClusterDNS) > 0 {
		return machine.ClusterDNS[0], citeField(machine.Source, "clusterDNS", machine.ClusterDNS[0])
	}
	for _, text := range []string{`FLAG: --cluster-dns="[`, "Will set DNS_CLUSTER_IP as"} {
		entry := p.logs.Find(logs.Kubelet|logs.Script, text)
		if entry == nil {
			continue
		}
		if found := loggedDNS.FindStringSubmatch(entry.Message); found != nil {
			return found[1], citeLine(entry)
		}
	}
	return "", Evidence{}
}
