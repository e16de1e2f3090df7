package boot

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

const (
	dropInDir = "/etc/eks/nodeadm.d/"
	// firstWithDropIns is the month from which releases read that directory.
	firstWithDropIns = "v202510"
)

// nodeConfigs is NodeConfigs in the order in which they merge.
type nodeConfigs struct {
	roots []*unwrap.Node
	// kubelet holds the kubelet.config of each, and of Karpenter's own.
	kubelet []*unwrap.Node
	// unknown says that one of them could not be read.
	unknown bool
	// strays holds the keys that nodeadm drops.
	strays []strayKey
}

type strayKey struct {
	entry       *unwrap.Node
	table, near string
}

// last returns the value that wins the merge.
func (c *nodeConfigs) last(keys ...string) (found *unwrap.Node) {
	for _, root := range c.roots {
		if node := root.Get(keys...); node != nil && (node.Value().Len() > 0 || node.Items != nil) {
			found = node
		}
	}
	return found
}

// karpenterTaints stands for the list that Karpenter always writes over the user's. It has checked its own.
var karpenterTaints = unwrap.Outside("Karpenter", "{registerWithTaints: []}")

// nodeadm replays the two nodeadm services, and any nodeadm init that a script adds.
func (r *replayer) nodeadm() {
	configs := &nodeConfigs{}
	r.readConfigs(configs, r.text)
	if r.byKarpenter() {
		configs.kubelet = append(configs.kubelet, r.classKubelet(), karpenterTaints)
	}
	var manual *trace.Call
	for _, call := range r.Record.Calls {
		if call.Program == trace.Nodeadm && call.SkippedBy == nil {
			manual = call
		}
	}
	if manual != nil {
		r.manualInit(manual, configs)
		return
	}
	if len(configs.roots) == 0 && !r.Added {
		return
	}
	r.checkRequired(configs, r.Added)
	r.checkOutpost(configs)
	for _, name := range trace.Named(r.Files, func(name string) bool { return strings.HasPrefix(name, dropInDir) }) {
		content := r.Files[name].Content
		release := r.Input.AMIRelease
		why := ""
		if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))) {
			why = "its name does not end in .yaml, .yml or .json"
		} else if release != "" && release < firstWithDropIns {
			why = "AMIs read that directory only from October 2025"
		}
		if why == "" {
			r.readConfigs(configs, content)
			continue
		}
		r.report(Problem{
			Cause: ConfigInvalid, Weight: Warns, Marks: At(r.firstLine(content), ""),
			Summary: "nodeadm ignores " + name + ": " + why + ".", Fix: "Name the file *.yaml, and use a current AMI.",
		})
	}
	if len(configs.roots) > 0 {
		r.Nodes = append(r.Nodes, r.configuredNode(configs))
	}
}

// manualInit replays a nodeadm init, which may name other sources than the user data.
func (r *replayer) manualInit(call *trace.Call, fromUserData *nodeConfigs) {
	configs := &nodeConfigs{}
	sourced := false
	for _, arg := range call.Args {
		_, name, isFile := strings.Cut(arg.String(), "file://")
		switch {
		case strings.Contains(arg.String(), "imds://"):
			sourced = true
			configs.roots = append(configs.roots, fromUserData.roots...)
			configs.kubelet = append(configs.kubelet, fromUserData.kubelet...)
		case isFile || !arg.Known():
			sourced = true
			before := len(configs.roots)
			source := path.Clean("/" + name)
			for _, written := range trace.Named(call.Files, func(written string) bool { return isFile && (written == source || path.Dir(written) == source) }) {
				r.readConfigs(configs, call.Files[written].Content)
			}
			configs.unknown = configs.unknown || len(configs.roots) == before
		}
	}
	if !sourced {
		configs = fromUserData
	}
	r.Opaque = r.Opaque || configs.unknown
	if len(configs.roots) == 0 && !configs.unknown && !r.Added {
		return
	}
	r.checkRequired(configs, r.Added || len(fromUserData.roots) > 0 && sourced)
	node := r.configuredNode(configs)
	node.Call = call
	node.Certain = call.Certain
	node.At = call.Name
	if r.Nodes = append(r.Nodes, node); len(fromUserData.roots) > 0 {
		r.Record.Bootstraps++
	}
}

// readConfigs reads user data or a file as nodeadm does: as MIME, or else as one NodeConfig.
func (r *replayer) readConfigs(configs *nodeConfigs, text trace.Text) {
	bodies, multipart, err := unwrap.Strict(text.TrimSpace())
	if err != nil || !multipart {
		// Where the MIME is at fault, its parts are read as they will be once it is fixed.
		for _, part := range unwrap.Multipart(text).Parts {
			if part.Type == unwrap.NodeConfig {
				bodies = append(bodies, part.Body)
			}
		}
		if len(bodies) == 0 && isNodeConfig(text.String()) {
			bodies = []trace.Text{text}
		}
	}
	for _, encoded := range bodies {
		body, err := unwrap.Decode(encoded)
		if !r.parsed(err, "", Blocks) || !r.Record.Afford(body.Len()*16) {
			r.Record.Locate(r.firstLine(encoded))
			return
		}
		root, second, err := unwrap.YAML(body)
		if !r.parsed(err, "The NodeConfig", Blocks) || !r.checkHeader(root, body) {
			r.Record.Locate(r.firstLine(encoded))
			configs.unknown = true
			continue
		}
		if second != nil {
			r.report(Problem{
				Cause: ConfigInvalid, Weight: Warns, Marks: At(second.At, "a second document"),
				Summary: fmt.Sprintf("nodeadm reads only the first YAML document of a part, and ignores the one on line %d.", r.Line(second.At)),
				Fix:     "Put each NodeConfig in a MIME part of its own.",
			})
		}
		r.checkTable(configs, root, "", "")
		configs.roots = append(configs.roots, root)
		configs.kubelet = append(configs.kubelet, root.Get("spec", "kubelet", "config"))
	}
}

var requiredFields = []string{"name", "apiServerEndpoint", "certificateAuthority", "cidr"}

// checkRequired reports the cluster's fields that no NodeConfig gives, unless they are supplied.
func (r *replayer) checkRequired(configs *nodeConfigs, supplied bool) {
	r.Hybrid = configs.last("spec", "hybrid") != nil
	missing := slices.DeleteFunc(slices.Clone(requiredFields), func(field string) bool { return configs.last("spec", "cluster", field) != nil })
	if len(missing) == 0 || supplied || r.Hybrid || configs.unknown || len(configs.roots) == 0 || r.Input.UserData.Partial {
		return
	}
	cluster := configs.last("spec", "cluster")
	problem := Problem{
		Cause: ConfigInvalid, Marks: At(cmp.Or(cluster, configs.last("spec"), configs.roots[0]).At, "lacks "+strings.Join(missing, ", ")),
		Summary: fmt.Sprintf("The NodeConfig lacks spec.cluster.%s, so nodeadm stops and kubelet never starts.", strings.Join(missing, ", ")),
		Fix:     "Add " + strings.Join(missing, ", ") + " under spec.cluster. aws eks describe-cluster prints the values; cidr is the service CIDR.",
	}
	if len(missing) == len(requiredFields) {
		problem.Weight = r.unlessUnsure(Blocks)
	}
	for _, stray := range configs.strays {
		if slices.Contains(missing, stray.near) || stray.near == "cluster" {
			problem.Marks = append(At(stray.entry.At, "nodeadm drops this key"), problem.Marks...)
			problem.Fix = fmt.Sprintf("Spell %s as %s.", stray.entry.Key, stray.near)
			problem.Edits = append(problem.Edits, Replace(stray.entry.At, stray.near)...)
		}
	}
	if problem.Edits == nil && len(cluster.Entries()) > 0 {
		first := r.Origin(cluster.Entries()[0].At)
		for _, field := range missing {
			if value := r.clusterField(field); value != "" && strings.TrimSpace(first.Text[:first.Column]) == "" {
				problem.Edits = append(problem.Edits, Insert(r.wholeLines(cluster.Entries()[0].At).Start, first.Text[:first.Column]+field+": "+value+"\n")...)
			}
		}
	}
	r.report(problem)
}

// checkOutpost reports a local cluster on an Outpost without the ID for which its nodes sign tokens.
func (r *replayer) checkOutpost(configs *nodeConfigs) {
	outpost := configs.last("spec", "cluster", "enableOutpost")
	if outpost.Value().String() != "true" || configs.last("spec", "cluster", "id") != nil || r.Added || configs.unknown || r.Input.UserData.Partial {
		return
	}
	r.report(Problem{
		Cause: ConfigInvalid, Marks: At(outpost.At, "needs id"),
		Summary: "The NodeConfig sets enableOutpost and lacks spec.cluster.id, so nodeadm stops and kubelet never starts.",
		Fix:     "Add id under spec.cluster. aws eks describe-cluster prints it as cluster.id.",
	})
}

// clusterField is the true value of a field of spec.cluster, where it is known.
func (r *replayer) clusterField(field string) string {
	cluster := r.Input.Cluster
	return map[string]string{"name": cluster.Name, "apiServerEndpoint": cluster.Endpoint, "certificateAuthority": cluster.CA, "cidr": cluster.ServiceCIDR}[field]
}

func (r *replayer) configuredNode(configs *nodeConfigs) *Node {
	node := &Node{Certain: true}
	if len(configs.roots) > 0 {
		node.At = headerField(configs.roots[0], "kind").At
	}
	field := func(name string) trace.Text { return r.filled(configs.last("spec", "cluster", name).Value()) }
	node.Cluster, node.Endpoint, node.CA, node.ServiceCIDR = field("name"), field("apiServerEndpoint"), field("certificateAuthority"), field("cidr")
	var flags, dns []trace.Text
	for _, root := range configs.roots {
		for _, flag := range root.Get("spec", "kubelet", "flags").Elements() {
			flags = append(flags, r.filled(flag.Value()))
		}
		if toml := root.Get("spec", "containerd", "config").Value(); toml.Len() > 0 {
			node.Containerd = append(node.Containerd, toml)
		}
		r.environmentProxies(root.Get("spec", "instance", "environment"))
	}
	node.Kubelet.Base = kubelet.Nodeadm
	node.Kubelet.Config = configs.kubelet
	merged := unwrap.Merge(configs.kubelet...)
	for _, address := range merged.Get("clusterDNS").Elements() {
		dns = append(dns, r.filled(address.Value()))
	}
	node.DNS = trace.Join(dns, ",")
	node.overrideDNS(merged.Get("clusterDNS"))
	for _, taint := range merged.Get("registerWithTaints").Elements() {
		node.Taints = append(node.Taints, r.filled(trace.Concat(
			taint.Get("key").Value(), trace.Plain("="), taint.Get("value").Value(), trace.Plain(":"), taint.Get("effect").Value())))
	}
	r.setKubelet(node, r.Record.Join(flags, " "))
	node.Kubelet.Open = node.Kubelet.Open || configs.unknown
	r.InstanceIDName = configs.last("spec", "featureGates", "InstanceIdNodeName").Value().String() == "true"
	r.checkConfigValues(node, configs)
	return node
}

func (r *replayer) checkConfigValues(node *Node, configs *nodeConfigs) {
	report := func(value trace.Text, summary, fix string) {
		r.report(Problem{Cause: ConfigInvalid, Marks: At(value.Span(), ""), Summary: summary, Fix: fix})
	}
	if ca, ok := node.CA.Get(); ok && !r.Elided(ca) {
		if _, err := base64.StdEncoding.DecodeString(ca); err != nil {
			report(node.CA, "certificateAuthority is not base64, so nodeadm drops all of the user data.",
				"Use cluster.certificateAuthority.data just as aws eks describe-cluster prints it, not decoded.")
			node.CA = node.CA.Unknown()
		}
	}
	if cidr, ok := node.ServiceCIDR.Get(); ok {
		if _, err := netip.ParsePrefix(cidr); err != nil {
			report(node.ServiceCIDR, fmt.Sprintf("cidr is %q, which is no CIDR block, so nodeadm stops.", cidr), "Use the cluster's service CIDR, such as 172.20.0.0/16.")
			node.ServiceCIDR = node.ServiceCIDR.Unknown()
		}
	}
	strategy := configs.last("spec", "instance", "localStorage", "strategy").Value()
	if name, ok := strategy.Get(); ok && !slices.Contains([]string{"raid0", "raid10", "mount", "none"}, strings.ToLower(name)) {
		report(strategy, fmt.Sprintf("nodeadm stops on the local storage strategy %q.", name), "Use RAID0, RAID10 or Mount.")
	}
	if slices.ContainsFunc(r.Problems, func(p Problem) bool { return p.Cause == ConfigInvalid && p.Weight == Blocks }) {
		return
	}
	for _, stray := range configs.strays {
		if r.nodeadmIsNewer() && fold(stray.near) != fold(stray.entry.Key.String()) {
			continue
		}
		problem := Problem{
			Cause: ConfigInvalid, Weight: Suspect, Marks: At(stray.entry.At, "nodeadm drops this key"),
			Summary: fmt.Sprintf("A NodeConfig has no key %s, so nodeadm drops it without a word.", strings.TrimPrefix(stray.table+"."+stray.entry.Key.String(), ".")),
			Fix:     "Check the key's spelling and indentation.",
		}
		if stray.near != "" {
			problem.Weight = Warns
			problem.Fix = "Spell it " + stray.near + "."
			problem.Edits = Replace(stray.entry.At, stray.near)
		}
		r.report(problem)
	}
}

// Elided says that a value in a file was cut short or blanked by the person who shared it.
func (p *Plan) Elided(value string) bool {
	lower := strings.ToLower(value)
	return !p.Input.UserData.Bytes.Exact &&
		slices.ContainsFunc([]string{"...", "…", "xxxxx", "***", "redacted"}, func(mark string) bool { return strings.Contains(lower, mark) })
}
