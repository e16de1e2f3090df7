// Package boot reads user data as a node would, and executes nothing.
//
// [Replay] gives one [Plan] for every OS: the node's effective settings with their origins, and
// the problems met in reading the user data. Judging the settings is left to the rules.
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

// Input is user data and what is known of the node that gets it. Any of it may be unknown.
type Input struct {
	UserData   evidence.Document
	OS         evidence.OS
	Kind       evidence.Kind
	Cluster    *evidence.Cluster
	AMIRelease string
	// KubeletVersion is as 1.31.
	KubeletVersion string
	// ClassFamily is the OS for which Karpenter writes its bootstrap, whatever the image is.
	ClassFamily evidence.OS
	// ClassKubelet is the EC2NodeClass's spec.kubelet, as JSON.
	ClassKubelet string
}

// Origin is a place in the user data.
type Origin struct {
	Source string
	Line   int
	// Text is the whole line.
	Text string
	// Column and Width are the byte offset in Text and the byte length of the span to mark.
	Column, Width int
}

// Plan is what a node will do with its user data.
type Plan struct {
	// Input is as given, but that its Cluster is never nil.
	Input Input
	// OS is as given, or as the user data shows it.
	OS evidence.OS
	// DescribesCluster says that bootstrap certainly calls eks:DescribeCluster.
	DescribesCluster bool
	// Proxied says that the user data sets a proxy for bootstrap, kubelet or containerd.
	Proxied bool
	// InstanceIDName says that the node is named by its instance ID.
	InstanceIDName bool
	// Hybrid says that the NodeConfig is a hybrid node's.
	Hybrid bool
	// Opaque says that something unseen runs, which may do anything.
	Opaque bool
	// Refused is a clause that names the limit or the construct at which replay left some of the user
	// data unread, and StoppedAt is its place. The plan is then opaque, and holds what was found without that part.
	Refused   string
	StoppedAt trace.Span

	// Added says that EKS or Karpenter adds a bootstrap that is not in the text.
	Added bool
	// Nodes holds the settings of each bootstrap that may run.
	Nodes []*Node
	// Kubelets holds the whole configuration of each kubelet that may start, Karpenter's included.
	Kubelets []kubelet.Setup
	// Record is what the scripts do, and Files what they leave on disk.
	Record *trace.Record
	Files  map[string]trace.File
	// Proxies lists where a proxy is set.
	Proxies []Proxy
	// Sourceless lists Bottlerocket's bootstrap containers that are on, and name no image.
	Sourceless []*unwrap.Node
	// Problems lists what keeps the user data from being read or run as it was meant.
	Problems []Problem
}

// Node is what one bootstrap sets up. An empty text is a setting that the user data leaves out.
type Node struct {
	// Call is nil where the settings are declared, in a NodeConfig or in TOML.
	Call *trace.Call
	At   trace.Span
	// Certain is false where this bootstrap depends on something that only the node knows.
	Certain bool

	Cluster, Endpoint, CA, ServiceCIDR trace.Text
	// DNS holds the addresses given outright, with commas between.
	DNS trace.Text
	// Describes says that bootstrap asks EKS for the endpoint, the CA and the service CIDR.
	Describes bool
	// Guesses says that bootstrap certainly falls back on a default service CIDR.
	Guesses bool

	Kubelet kubelet.Setup
	// Labels are as key=value, and Taints as key=value:Effect.
	Labels, Taints []trace.Text
	// Containerd holds the TOML that is added to containerd's configuration.
	Containerd []trace.Text
	// Region is Bottlerocket's settings.aws.region.
	Region trace.Text
}

// Flag returns the last kubelet flag of a name.
func (n *Node) Flag(name string) (kubelet.Flag, bool) {
	for _, flag := range slices.Backward(n.Kubelet.Flags) {
		if flag.Name == name {
			return flag, true
		}
	}
	return kubelet.Flag{}, false
}

// Proxy is a proxy that some of the node's programs are given.
type Proxy struct {
	// For names the programs, as "kubelet".
	For string
	// URL is the proxy, and Bypass the hosts that are reached without it.
	URL, Bypass trace.Text
}

// Unseen lists the places where something runs that replay cannot see, one for each line, in order.
func (p *Plan) Unseen() []trace.Span {
	places := make([]trace.Span, len(p.Record.Unseen))
	for i, at := range p.Record.Unseen {
		places[i] = placed(at)
	}
	slices.SortStableFunc(places, func(a, b trace.Span) int { return cmp.Compare(a.Start, b.Start) })
	text := p.Input.UserData.Text
	return slices.CompactFunc(places, func(a, b trace.Span) bool {
		return !strings.Contains(text[min(a.Start, b.Start):max(a.Start, b.Start)], "\n")
	})
}

// Origin finds a span's line. It is zero for text that is not in the user data.
func (p *Plan) Origin(at trace.Span) Origin {
	text := p.Input.UserData.Text
	if at.Start < 0 || at.Start > len(text) {
		return Origin{}
	}
	start := strings.LastIndexByte(text[:at.Start], '\n') + 1
	line, _, _ := strings.Cut(text[start:], "\n")
	line = strings.TrimSuffix(line, "\r")
	column := min(at.Start-start, len(line))
	index := strings.Count(text[:start], "\n")
	return Origin{
		Source: p.Input.UserData.FileOf(index), Line: p.Input.UserData.LineOf(index), Text: line,
		Column: column, Width: max(0, min(at.End-start, len(line))-column),
	}
}

// Line is the number of the line on which a span starts.
func (p *Plan) Line(at trace.Span) int { return p.Origin(at).Line }

// LastLine is the number of the line on which a span ends.
func (p *Plan) LastLine(at trace.Span) int { return p.Line(trace.Span{Start: max(at.Start, at.End-1)}) }

// Written is the user data's text in a span.
func (p *Plan) Written(at trace.Span) string {
	if text := p.Input.UserData.Text; at.Start >= 0 && !at.Empty() && at.End <= len(text) {
		return text[at.Start:at.End]
	}
	return ""
}

// placed is the span, or zero if it is nowhere.
func placed(at trace.Span) trace.Span {
	if at.Start < 0 {
		return trace.Span{}
	}
	return at
}

// Adder names who adds a bootstrap to the user's text.
func (p *Plan) Adder() string {
	if p.Input.Kind.IsKarpenter() {
		return "Karpenter"
	}
	return "EKS"
}

// Shown is a value as a message gives it.
func Shown(value string) string { return strings.ReplaceAll(value, trace.Unknown, "<unknown>") }

func abridged(value string) string {
	const most = 40
	if runes := []rune(value); len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return value
}

// KubeletMinor is the 31 of 1.31, or 0 where the version is not known.
func (p *Plan) KubeletMinor() int {
	_, rest, _ := strings.Cut(p.Input.KubeletVersion, ".")
	minor, _, _ := strings.Cut(rest, ".")
	n, _ := strconv.Atoi(minor)
	return n
}

// DNSAddress is the address that every bootstrap derives from a service CIDR: the tenth.
func DNSAddress(cidr netip.Prefix) netip.Addr {
	bytes := cidr.Addr().AsSlice()
	bytes[len(bytes)-1] = 10
	address, _ := netip.AddrFromSlice(bytes)
	return address
}
