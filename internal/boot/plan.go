// Package boot reads user data as a node would, and executes nothing.
//
// [Replay] gives one [Plan] for every OS. The plan holds the node's settings, the line that set each of them, and
// the problems that keep the user data from being read or run. The rules in package analyzers judge the settings.
//
// Start with replay.go. It hands the text to the reader for the node's OS: cloudinit.go for Amazon Linux and
// Ubuntu, bottlerocket.go, or ec2launch.go for Windows. A function whose name ends in Problem only describes a
// problem. Its caller adds that to the plan.
package boot

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// Input is user data, and what is known of the node that gets it. Any field may be empty.
type Input struct {
	UserData evidence.Document
	OS       evidence.OS
	// Kind is the kind of the node group, such as managed.
	Kind    evidence.Kind
	Cluster *evidence.Cluster
	// AMIName is the name of the node's AMI.
	AMIName string
	// AMIRelease is written like v20250610, so releases sort as text.
	AMIRelease string
	// KubeletVersion is written like 1.31.
	KubeletVersion string
	// ClassFamily is the EC2NodeClass's amiFamily. Karpenter writes its bootstrap for that OS, whatever the AMI is.
	ClassFamily evidence.OS
	// ClassKubelet is the EC2NodeClass's spec.kubelet, as JSON.
	ClassKubelet string
}

// Plan is what a node will do with its user data.
type Plan struct {
	// Input is what Replay was given. Its Cluster is never nil.
	Input Input
	// OS is the one in Input, or else the one that the user data is written for.
	OS evidence.OS
	// DescribesCluster says that the bootstrap certainly calls eks:DescribeCluster.
	DescribesCluster bool
	// Proxied says that the user data sets a proxy for the bootstrap, kubelet or containerd.
	Proxied bool
	// InstanceIDName says that the node's name is its instance ID.
	InstanceIDName bool
	// Hybrid says that the NodeConfig is for a hybrid node.
	Hybrid bool
	// RunsUnreadableCode says that the node runs something that replay cannot read. That may do anything, so
	// nothing may be reported as missing.
	RunsUnreadableCode bool
	// WhyUnfinished says why replay did not reach the end of the user data, as a clause such as "it nests too deeply".
	// It is empty if replay did. Otherwise RunsUnreadableCode is set, and the plan holds what could be read.
	WhyUnfinished string
	// StoppedAt is the place that WhyUnfinished is about.
	StoppedAt trace.Span

	// BootstrapAdded says that EKS or Karpenter adds a bootstrap that is not in the text.
	BootstrapAdded bool
	// Bootstraps holds the settings of each bootstrap that may run.
	Bootstraps []*Bootstrap
	// Kubelets holds the whole configuration of each kubelet that may start, also of the one that Karpenter starts.
	Kubelets []kubelet.Setup
	// Record is what the scripts do.
	Record *trace.Record
	// Files holds the files that the scripts leave on disk, by path.
	Files map[string]trace.File
	// Proxies lists the proxies that are set.
	Proxies []Proxy
	// ContainersWithoutImage lists Bottlerocket's bootstrap containers that are turned on and have no image.
	ContainersWithoutImage []*unwrap.Value
	// Problems lists what keeps the user data from being read or run as it was meant.
	Problems []Problem
}

// Bootstrap holds the settings that one bootstrap gives the node. A setting that the user data leaves out is empty.
type Bootstrap struct {
	// Call is the call of the bootstrap program. It is nil if a NodeConfig or TOML declares the settings.
	Call *trace.Call
	// At is the name of the program, or the start of the declared settings.
	At trace.Span
	// Certain is false if this bootstrap depends on a condition that only the node can decide.
	Certain bool

	Cluster, Endpoint, CA, ServiceCIDR trace.Text
	// DNS holds the cluster DNS addresses that the user data sets, with commas between them.
	DNS trace.Text
	// CallsDescribeCluster says that the bootstrap asks EKS for the endpoint, the CA and the service CIDR.
	CallsDescribeCluster bool
	// GuessesServiceCIDR says that the bootstrap certainly uses a default service CIDR, because it is given none.
	GuessesServiceCIDR bool

	Kubelet kubelet.Setup
	// Labels are written like key=value, and Taints like key=value:Effect.
	Labels, Taints []trace.Text
	// Containerd holds the TOML that is added to containerd's configuration.
	Containerd []trace.Text
	// Region is Bottlerocket's settings.aws.region.
	Region trace.Text
}

// Flag returns the kubelet flag with this name. If there are several, it returns the last, which wins.
func (n *Bootstrap) Flag(name string) (kubelet.Flag, bool) {
	for _, flag := range slices.Backward(n.Kubelet.Flags) {
		if flag.Name == name {
			return flag, true
		}
	}
	return kubelet.Flag{}, false
}

// UnreadablePlaces lists the places where something runs that replay cannot read, in order, and at most one on a
// line.
func (p *Plan) UnreadablePlaces() []trace.Span {
	places := make([]trace.Span, len(p.Record.UnreadableCode))
	for i, at := range p.Record.UnreadableCode {
		places[i] = spanOrZero(at)
	}
	slices.SortStableFunc(places, func(a, b trace.Span) int { return cmp.Compare(a.Start, b.Start) })
	onSameLine := func(a, b trace.Span) bool {
		between := p.userData()[min(a.Start, b.Start):max(a.Start, b.Start)]
		return !strings.Contains(between, "\n")
	}
	return slices.CompactFunc(places, onSameLine)
}

// Broken says whether a problem keeps some of the user data from running.
func (p *Plan) Broken() bool {
	return slices.ContainsFunc(p.Problems, func(problem Problem) bool {
		return problem.Weight == Blocks || problem.Weight == Degrades || problem.Weight == scriptLost
	})
}

// MissingWeight is the weight of a bootstrap that is not in the text. If the text is from a file and the kind of
// the node group is not known, EKS may still add the bootstrap.
func (p *Plan) MissingWeight() Weight {
	if p.Input.Kind == "" && !p.Input.UserData.Bytes.Exact {
		return Suspect
	}
	return Blocks
}

// Adder returns the name of the service that adds a bootstrap to the user's text.
func (p *Plan) Adder() string {
	if p.Input.Kind.IsKarpenter() {
		return "Karpenter"
	}
	return "EKS"
}

// karpenterAddsBootstrap says whether Karpenter has yet to add its bootstrap to the text.
func (p *Plan) karpenterAddsBootstrap() bool {
	return p.BootstrapAdded && p.Input.Kind == evidence.Karpenter
}

// KubeletMinor returns the 31 of version 1.31, or 0 if the version is not known.
func (p *Plan) KubeletMinor() int {
	_, rest, _ := strings.Cut(p.Input.KubeletVersion, ".")
	digits, _, _ := strings.Cut(rest, ".")
	minor, _ := strconv.Atoi(digits)
	return minor
}

// elisionMarks are what people write in the place of a value that they do not want to share.
var elisionMarks = []string{"...", "…", "xxxxx", "***", "redacted"}

// Elided says whether a value in a file was shortened or hidden by the person who shared the file.
func (p *Plan) Elided(value string) bool {
	return !p.Input.UserData.Bytes.Exact && containsAny(strings.ToLower(value), elisionMarks...)
}

// DNSAddress returns the cluster DNS address that every bootstrap derives from a service CIDR. It ends in 10.
func DNSAddress(cidr netip.Prefix) netip.Addr {
	bytes := cidr.Addr().AsSlice()
	bytes[len(bytes)-1] = 10
	address, _ := netip.AddrFromSlice(bytes)
	return address
}
