package boot

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// This file replays nodeadm, the bootstrap of Amazon Linux 2023. It finds the NodeConfigs, and merges them into the
// node's settings. nodeadm_faults.go describes their mistakes, and nodeadm_schema.go checks their keys and types.

const (
	// dropInFolder holds more NodeConfigs, which nodeadm reads after the scripts have run.
	dropInFolder = "/etc/eks/nodeadm.d/"
	// firstWithDropIns is the first month whose AMI releases read that folder.
	firstWithDropIns = "v202510"
)

// nodeConfigs is a list of NodeConfigs, in the order in which nodeadm merges them.
type nodeConfigs struct {
	// roots holds the top table of each NodeConfig.
	roots []*unwrap.Value
	// kubelet holds the spec.kubelet.config of each, and of Karpenter's own NodeConfig.
	kubelet []*unwrap.Value
	// incomplete says that a NodeConfig could not be read, so any setting may be missing here.
	incomplete bool
	// unknownKeys holds the keys that nodeadm ignores.
	unknownKeys []unknownKey
}

// get returns the value at a path of keys that wins the merge, or nil.
func (c *nodeConfigs) get(keys ...string) *unwrap.Value {
	for _, root := range slices.Backward(c.roots) {
		if node := root.Get(keys...); node != nil && (node.Scalar().Len() > 0 || node.Items != nil) {
			return node
		}
	}
	return nil
}

// karpenterTaints stands for the list of taints that Karpenter always writes over the user's. It is empty here,
// because Karpenter has already checked its own.
var karpenterTaints = unwrap.ParseExternal("Karpenter", "{registerWithTaints: []}")

// nodeadm reads NodeConfigs, and adds the node that they describe to the plan.
type nodeadm struct{ *replayer }

// replayNodeadm replays the last nodeadm init that a script calls, or else the AMI's own nodeadm services.
func replayNodeadm(r *replayer) {
	n := nodeadm{r}
	configs := &nodeConfigs{}
	n.readInto(configs, r.source)
	if r.karpenterAddsBootstrap() {
		configs.kubelet = append(configs.kubelet, nodeClassKubelet(r.Plan), karpenterTaints)
	}
	for _, call := range slices.Backward(r.Record.Calls) {
		if call.Program == trace.Nodeadm && call.SkippedBy == nil {
			n.replayInit(call, configs)
			return
		}
	}
	n.replayServices(configs)
}

// replayServices replays the AMI's two services. The first checks the user data, before any script runs. The second
// adds the drop-in files and starts kubelet.
func (n nodeadm) replayServices(configs *nodeConfigs) {
	if len(configs.roots) == 0 && !n.BootstrapAdded {
		return
	}
	n.Hybrid = configs.get("spec", "hybrid") != nil
	if !n.BootstrapAdded {
		n.reportIfAny(missingFieldsProblem(n.Plan, configs))
		n.reportIfAny(outpostProblem(n.Plan, configs))
	}
	isDropIn := func(name string) bool { return strings.HasPrefix(name, dropInFolder) }
	for _, name := range trace.FileNames(n.Files, isDropIn) {
		content := n.Files[name].Content
		if problem := ignoredDropInProblem(name, content, n.Input.AMIRelease); problem != nil {
			n.report(*problem)
		} else {
			n.readInto(configs, content)
		}
	}
	if len(configs.roots) > 0 {
		n.Bootstraps = append(n.Bootstraps, n.nodeOf(configs))
	}
}

// replayInit replays a script's own call of nodeadm init. That reads the user data, unless it is given other sources.
func (n nodeadm) replayInit(call *trace.Call, inUserData *nodeConfigs) {
	configs, hasSources := n.readSources(call, inUserData)
	if !hasSources {
		configs = inUserData
	}
	n.RunsUnreadableCode = n.RunsUnreadableCode || configs.incomplete
	if len(configs.roots) == 0 && !configs.incomplete && !n.BootstrapAdded {
		return
	}
	n.Hybrid = configs.get("spec", "hybrid") != nil
	// If the user data has a NodeConfig, the AMI's own services bootstrap the node as well.
	servicesRunToo := len(inUserData.roots) > 0
	if clusterIsSetElsewhere := n.BootstrapAdded || (servicesRunToo && hasSources); !clusterIsSetElsewhere {
		n.reportIfAny(missingFieldsProblem(n.Plan, configs))
	}
	bootstrap := n.nodeOf(configs)
	bootstrap.Call = call
	bootstrap.Certain = call.Certain
	bootstrap.At = call.Name
	n.Bootstraps = append(n.Bootstraps, bootstrap)
	if servicesRunToo {
		n.Record.Bootstraps++
	}
}

// readSources reads the imds:// and file:// sources among the arguments of nodeadm init, and says whether it has any.
func (n nodeadm) readSources(call *trace.Call, inUserData *nodeConfigs) (configs *nodeConfigs, hasSources bool) {
	configs = &nodeConfigs{}
	for _, arg := range call.Args {
		_, name, isFile := strings.Cut(arg.String(), "file://")
		switch {
		case strings.Contains(arg.String(), "imds://"):
			configs.roots = append(configs.roots, inUserData.roots...)
			configs.kubelet = append(configs.kubelet, inUserData.kubelet...)
		case isFile:
			n.readFileSource(configs, call.Files, path.Clean("/"+name))
		case !arg.Known():
			configs.incomplete = true
		default:
			continue
		}
		hasSources = true
	}
	return configs, hasSources
}

// readFileSource reads a file, or all the files in a folder. If the user data wrote none there, the AMI may have one.
func (n nodeadm) readFileSource(configs *nodeConfigs, files map[string]trace.File, source string) {
	countBefore := len(configs.roots)
	isInSource := func(name string) bool { return name == source || path.Dir(name) == source }
	for _, name := range trace.FileNames(files, isInSource) {
		n.readInto(configs, files[name].Content)
	}
	if len(configs.roots) == countBefore {
		configs.incomplete = true
	}
}

// readInto adds the NodeConfigs in the user data, or in a file, to configs.
func (n nodeadm) readInto(configs *nodeConfigs, text trace.Text) {
	for _, encoded := range nodeConfigTexts(text) {
		body, err := unwrap.Decode(encoded)
		if !n.checkParsed(err, nodeConfigDocument) || !n.Record.AllowValueSize(body.Len()*decodeCost) {
			n.Record.LocateHaltIfAny(firstLine(encoded))
			return
		}
		root, secondDocument, err := unwrap.YAML(body)
		if !n.checkParsed(err, nodeConfigDocument) || !n.checkHeader(root, body) {
			n.Record.LocateHaltIfAny(firstLine(encoded))
			configs.incomplete = true
			continue
		}
		if secondDocument != nil {
			n.report(secondDocumentProblem(n.Plan, secondDocument.At))
		}
		const topTable = "" // its path
		n.checkTable(configs, root, topTable, topTable)
		configs.roots = append(configs.roots, root)
		configs.kubelet = append(configs.kubelet, root.Get("spec", "kubelet", "config"))
	}
}

// nodeConfigTexts returns the NodeConfig parts of a MIME document, or else the whole text if that is a NodeConfig.
func nodeConfigTexts(text trace.Text) []trace.Text {
	bodies, isMultipart, err := unwrap.ReadAsNodeadm(text.TrimSpace())
	if err == nil && isMultipart {
		return bodies
	}
	// Faulty MIME is reported elsewhere. Read its parts as they will be once it is fixed.
	for _, part := range unwrap.Multipart(text).Parts {
		if part.Type == unwrap.NodeConfig {
			bodies = append(bodies, part.Body)
		}
	}
	if len(bodies) == 0 && isNodeConfig(text.String()) {
		return []trace.Text{text}
	}
	return bodies
}

// checkHeader says whether a document is known to have the apiVersion and kind of a NodeConfig.
func (n nodeadm) checkHeader(root *unwrap.Value, body trace.Text) bool {
	if isUnknownText := root.Is(unwrap.String) && !root.Text.Known(); isUnknownText {
		n.RunsUnreadableCode = true
		return false
	}
	problem := nodeConfigHeaderProblem(n.Plan, root, body)
	n.reportIfAny(problem)
	return problem == nil
}

// nodeOf returns the settings of the merged NodeConfigs, and reports the values that nodeadm refuses.
func (n nodeadm) nodeOf(configs *nodeConfigs) *Bootstrap {
	clusterValue := func(key string) trace.Text {
		return n.checkPlaceholders(configs.get("spec", "cluster", key).Scalar())
	}
	bootstrap := &Bootstrap{
		Certain:     true,
		Cluster:     clusterValue("name"),
		Endpoint:    clusterValue("apiServerEndpoint"),
		CA:          clusterValue("certificateAuthority"),
		ServiceCIDR: clusterValue("cidr"),
	}
	if len(configs.roots) > 0 {
		bootstrap.At = headerField(configs.roots[0], "kind").At
	}
	var flags []trace.Text
	for _, root := range configs.roots {
		flags = append(flags, n.checkItems(root.Get("spec", "kubelet", "flags"))...)
		if toml := root.Get("spec", "containerd", "config").Scalar(); toml.Len() > 0 {
			bootstrap.Containerd = append(bootstrap.Containerd, toml)
		}
		n.Proxies = append(n.Proxies, nodeConfigProxies(root.Get("spec", "instance", "environment"))...)
	}

	bootstrap.Kubelet.Base = kubelet.Nodeadm
	bootstrap.Kubelet.Config = configs.kubelet
	merged := unwrap.Merge(configs.kubelet...)
	bootstrap.DNS = trace.Join(n.checkItems(merged.Get("clusterDNS")), ",")
	bootstrap.forgetDNSIfFromClass(merged.Get("clusterDNS"))
	for _, taint := range merged.Get("registerWithTaints").Elements() {
		bootstrap.Taints = append(bootstrap.Taints, n.checkPlaceholders(taintText(taint)))
	}
	n.setKubeletFlags(bootstrap, n.Record.Join(flags, " "))
	bootstrap.Kubelet.Incomplete = bootstrap.Kubelet.Incomplete || configs.incomplete

	n.InstanceIDName = configs.get("spec", "featureGates", "InstanceIdNodeName").Scalar().String() == "true"
	n.checkValues(bootstrap, configs)
	n.reportUnknownKeys(configs.unknownKeys)
	return bootstrap
}

// checkItems returns the items of a list. It reports any placeholder in them, such as ${name}, and makes that part
// unknown.
func (n nodeadm) checkItems(list *unwrap.Value) (items []trace.Text) {
	for _, item := range list.Elements() {
		items = append(items, n.checkPlaceholders(item.Scalar()))
	}
	return items
}

// taintText writes an item of registerWithTaints as key=value:Effect.
func taintText(taint *unwrap.Value) trace.Text {
	key := taint.Get("key").Scalar()
	value := taint.Get("value").Scalar()
	effect := taint.Get("effect").Scalar()
	return trace.Concat(key, trace.Plain("="), value, trace.Plain(":"), effect)
}

// nodeConfigOpening matches YAML or JSON that starts as a Kubernetes object does, and is about a NodeConfig.
var nodeConfigOpening = regexp.MustCompile(`^(?:\s*(?:#.*|---)\s*\n)*\s*` + // comments and separators
	`(?:\{[^#]*|(?:(?i:apiVersion|kind)|spec|metadata):[\s\S]*)` +
	`(?:NodeConfig|node\.eks\.aws/)`)

// isNodeConfig says whether a whole text is meant to be a NodeConfig.
func isNodeConfig(text string) bool {
	return strings.Contains(text, "node.eks.aws") && nodeConfigOpening.MatchString(text)
}
