package boot

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// This file reads Bottlerocket's user data, which is TOML, into the node's settings. bottlerocket_checks.go checks
// its keys and types against the tables in bottlerocket_schema.go.

// bottlerocket reads the TOML of one node.
type bottlerocket struct {
	*replayer
	root *unwrap.Value
	// kubernetes is the table settings.kubernetes, or nil.
	kubernetes *unwrap.Value
}

// replayBottlerocket parses the user data, and adds its settings and its problems to the plan.
func replayBottlerocket(r *replayer) {
	root, err := unwrap.TOML(r.source)
	if !r.checkParsed(err, settingsDocument) {
		return
	}
	b := bottlerocket{replayer: r, root: root, kubernetes: root.Get("settings", "kubernetes")}
	if r.karpenterAddsBootstrap() {
		b.checkKarpenterTypes()
	}
	b.checkTable(root, "")
	bootstrap := b.node()
	r.Bootstraps = append(r.Bootstraps, bootstrap)
	r.InstanceIDName = b.setting("hostname-override-source").String() == "instance-id"
	if url := root.Get("settings", "network", "https-proxy").Scalar(); url.Len() > 0 {
		// Bottlerocket adds the API server to no-proxy by itself, so the user's list is not the whole one.
		r.Proxies = append(r.Proxies, Proxy{For: "the host", URL: url, Bypass: trace.Plain(trace.UnknownMarker)})
	}
	b.readBootstrapContainers()
	b.checkRequired(bootstrap.At)
}

// setting returns the value of a key of settings.kubernetes. It reports any placeholder in it, such as ${name}, and
// makes that part unknown.
func (b bottlerocket) setting(key string) trace.Text {
	return b.checkPlaceholders(b.kubernetes.Get(key).Scalar())
}

// node returns the node's settings, and reports the values that Bottlerocket rejects.
func (b bottlerocket) node() *Bootstrap {
	bootstrap := &Bootstrap{
		Certain:  true,
		At:       firstLine(b.source),
		Cluster:  b.setting("cluster-name"),
		Endpoint: b.setting("api-server"),
		CA:       b.setting("cluster-certificate"),
		Region:   b.checkPlaceholders(b.root.Get("settings", "aws", "region").Scalar()),
	}
	if b.kubernetes != nil {
		bootstrap.At = b.kubernetes.At
	}
	bootstrap.DNS = b.dnsAddresses()
	// Karpenter writes its own cluster settings and taints over the user's.
	isOverwritten := b.BootstrapAdded && b.Input.Kind.IsKarpenter()
	if ca, isKnown := bootstrap.CA.Get(); isKnown && !isOverwritten && !b.Elided(ca) && !isBase64(ca) {
		b.report(rejectedSettingProblem(bootstrap.CA.Span(),
			"cluster-certificate is not base64",
			"Copy cluster.certificateAuthority.data from the output of aws eks describe-cluster, "+
				"and do not decode it."))
		bootstrap.CA = bootstrap.CA.AsUnknown()
	}
	bootstrap.Labels = b.labels()
	bootstrap.Taints = b.taints()
	if isOverwritten {
		bootstrap.Cluster = trace.Text{}
		bootstrap.Endpoint = trace.Text{}
		bootstrap.CA = trace.Text{}
		bootstrap.Taints = nil
	}
	spec := nodeClassKubelet(b.Plan)
	bootstrap.Kubelet = b.kubeletSetup(spec)
	bootstrap.forgetDNSIfFromClass(spec.Get("clusterDNS"))
	return bootstrap
}

// dnsAddresses returns the addresses in cluster-dns-ip with commas between them, and reports those that are not valid.
func (b bottlerocket) dnsAddresses() trace.Text {
	var addresses []trace.Text
	for _, item := range b.kubernetes.Get("cluster-dns-ip").Elements() {
		address := b.checkPlaceholders(item.Scalar())
		if _, err := netip.ParseAddr(address.String()); err != nil && address.Known() {
			problem := rejectedSettingProblem(cmp.Or(spanOrZero(address.Span()), item.At),
				fmt.Sprintf("cluster-dns-ip is the text %q, which is not an IP address", address),
				"Write the address in the form \"172.20.0.10\" or [\"172.20.0.10\"]. "+
					"In Terraform, use jsonencode() for a list.")
			problem.Edits = Replace(address.Span(), strings.Trim(address.String(), "[] "))
			b.report(problem)
			address = address.AsUnknown()
		}
		addresses = append(addresses, address)
	}
	return trace.Join(addresses, ",")
}

func (b bottlerocket) labels() (labels []trace.Text) {
	for _, label := range b.kubernetes.Get("node-labels").Entries() {
		if label.Kind == unwrap.String {
			labels = append(labels, b.checkPlaceholders(trace.Concat(label.Key, trace.Plain("="), label.Text)))
		}
	}
	return labels
}

func (b bottlerocket) taints() (taints []trace.Text) {
	for _, taint := range b.kubernetes.Get("node-taints").Entries() {
		for _, valueAndEffect := range taint.Elements() {
			checked := b.checkPlaceholders(valueAndEffect.Scalar())
			taints = append(taints, trace.Concat(taint.Key, trace.Plain("="), checked))
		}
	}
	return taints
}

// kubeletSetup returns the kubelet that Bottlerocket starts. classSpec is what Karpenter adds to it, or nil.
func (b bottlerocket) kubeletSetup(classSpec *unwrap.Value) kubelet.Setup {
	// Names lets a message call a field by the name of its setting, unless the value is Karpenter's.
	setup := kubelet.Setup{Base: kubelet.Bottlerocket, Names: map[string]string{}}
	setup.Incomplete = b.kubernetes.Get("kubelet-extra-config") != nil
	for setting, field := range kubeletFieldOfSetting {
		if classSpec.Get(field) == nil {
			setup.Names[field] = setting
		}
	}
	userFields := &unwrap.Value{Kind: unwrap.Map}
	for _, setting := range b.kubernetes.Entries() {
		key := setting.Key.String()
		field := kubeletFieldOfSetting[key]
		// Karpenter replaces a whole table with its own, and removes the settings that it does not know.
		isRemoved := b.karpenterAddsBootstrap() && (classSpec.Get(field) != nil || !karpenterSettings.has(key))
		if field != "" && !isRemoved {
			renamed := *setting
			renamed.Key = setting.Key.Derive(field)
			userFields.Items = append(userFields.Items, &renamed)
		}
	}
	setup.Config = []*unwrap.Value{userFields, classSpec}
	return setup
}

// readBootstrapContainers notes the bootstrap containers and commands. They may change any setting at boot.
func (b bottlerocket) readBootstrapContainers() {
	for _, key := range []string{"bootstrap-containers", "bootstrap-commands"} {
		if table := b.root.Get("settings", key); table != nil {
			b.Record.UnreadableCode = append(b.Record.UnreadableCode, table.At)
		}
	}
	for _, container := range b.root.Get("settings", "bootstrap-containers").Entries() {
		isOn := container.Is(unwrap.Map) && container.Get("mode").Scalar().String() != "off"
		if isOn && container.Get("source") == nil {
			b.ContainersWithoutImage = append(b.ContainersWithoutImage, container)
		}
	}
}

// requiredSettings are the keys of settings.kubernetes that kubelet needs to find its cluster.
var requiredSettings = []string{"cluster-name", "api-server", "cluster-certificate"}

// checkRequired reports the required settings that are missing. at is the place to mark.
func (b bottlerocket) checkRequired(at trace.Span) {
	missing := slices.DeleteFunc(slices.Clone(requiredSettings), func(key string) bool {
		return b.kubernetes.Get(key).Scalar().Len() > 0
	})
	// EKS or Karpenter may add the settings, or they may be in text that was rejected or left out.
	mayBeElsewhere := b.BootstrapAdded || b.Broken() || b.Input.UserData.Partial
	if len(missing) == 0 || mayBeElsewhere || b.setting("standalone-mode").String() == "true" {
		return
	}
	weight := Blocks
	if hasBootstrapContainer := len(b.Record.UnreadableCode) > 0; hasBootstrapContainer {
		weight = Suspect
	} else if len(missing) == len(requiredSettings) {
		weight = b.MissingWeight()
	}
	names := joinWithAnd(missing)
	b.report(Problem{
		Cause:  SettingsInvalid,
		Weight: weight,
		Summary: fmt.Sprintf("The user data is missing settings.kubernetes.%s, "+
			"so kubelet cannot join the cluster.", names),
		Fix: fmt.Sprintf("Add %s under [settings.kubernetes]. "+
			"EKS adds these settings only when the launch template does not set an AMI.", names),
		Marks: MarkAt(at, "missing: "+names),
	})
}
