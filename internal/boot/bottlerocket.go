package boot

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

const settingsName = "The TOML"

const rejectsSettings = ", so Bottlerocket rejects all of the user data."

func (r *replayer) bottlerocket() {
	root, err := unwrap.TOML(r.text)
	if !r.parsed(err, settingsName, Blocks) {
		return
	}
	settings := root.Get("settings", "kubernetes")
	if r.byKarpenter() {
		r.checkKarpenterTypes(root)
	}
	r.checkSettings(root, "")
	value := func(key string) trace.Text { return r.filled(settings.Get(key).Value()) }
	node := &Node{
		Certain: true, At: r.firstLine(r.text), Cluster: value("cluster-name"), Endpoint: value("api-server"), CA: value("cluster-certificate"),
		Region: r.filled(root.Get("settings", "aws", "region").Value()),
	}
	if settings != nil {
		node.At = settings.At
	}
	// Karpenter writes its own identity and taints over the user's.
	overwritten := r.Added && r.Input.Kind.IsKarpenter()
	if overwritten {
		node.Cluster = trace.Text{}
		node.Endpoint = trace.Text{}
		node.CA = trace.Text{}
	}
	if r.readSettings(node, settings); overwritten {
		node.Taints = nil
	}
	node.Kubelet = r.settingsKubelet(settings)
	node.overrideDNS(r.classKubelet().Get("clusterDNS"))
	r.Nodes = append(r.Nodes, node)
	r.InstanceIDName = value("hostname-override-source").String() == "instance-id"
	network := root.Get("settings", "network")
	if proxy := network.Get("https-proxy").Value(); proxy.Len() > 0 {
		// Bottlerocket adds the API server to the list by itself.
		r.Proxies = append(r.Proxies, Proxy{For: "the host", URL: proxy, Bypass: trace.Plain(trace.Unknown)})
	}
	// A bootstrap container or command may set anything through the API.
	for _, key := range []string{"bootstrap-containers", "bootstrap-commands"} {
		if table := root.Get("settings", key); table != nil {
			r.Record.Unseen = append(r.Record.Unseen, table.At)
		}
	}
	for _, container := range root.Get("settings", "bootstrap-containers").Entries() {
		isOn := container.Is(unwrap.Map) && container.Get("mode").Value().String() != "off"
		if isOn && container.Get("source") == nil {
			r.Sourceless = append(r.Sourceless, container)
		}
	}
	missing := slices.DeleteFunc([]string{"cluster-name", "api-server", "cluster-certificate"}, func(key string) bool { return settings.Get(key).Value().Len() > 0 })
	if len(missing) == 0 || r.Added || r.Broken() || r.Input.UserData.Partial || value("standalone-mode").String() == "true" {
		return
	}
	problem := Problem{
		Cause: SettingsInvalid, Marks: At(node.At, "lacks "+strings.Join(missing, ", ")),
		Summary: "The user data lacks settings.kubernetes." + strings.Join(missing, ", ") + ", so kubelet has no cluster to join.",
		Fix:     "Add " + strings.Join(missing, ", ") + " under [settings.kubernetes]. EKS adds them only when the launch template names no AMI.",
	}
	if len(r.Record.Unseen) > 0 {
		problem.Weight = Suspect
	} else if len(missing) == 3 {
		problem.Weight = r.unlessUnsure(Blocks)
	}
	r.report(problem)
}

func (r *replayer) rejectSetting(at trace.Span, what, fix string, edits []Edit) {
	r.report(Problem{Cause: SettingsInvalid, Marks: At(at, ""), Summary: what + rejectsSettings, Fix: fix, Edits: edits})
}

func (r *replayer) readSettings(node *Node, settings *unwrap.Node) {
	var addresses []trace.Text
	for _, item := range settings.Get("cluster-dns-ip").Elements() {
		address := r.filled(item.Value())
		if _, err := netip.ParseAddr(address.String()); err != nil && address.Known() {
			r.rejectSetting(cmp.Or(placed(address.Span()), item.At), fmt.Sprintf("cluster-dns-ip is the text %q, which is no IP address", address),
				`Write it as "172.20.0.10" or as ["172.20.0.10"]. In Terraform, use jsonencode() for a list.`, Replace(address.Span(), strings.Trim(address.String(), "[] ")))
			address = address.Unknown()
		}
		addresses = append(addresses, address)
	}
	node.DNS = trace.Join(addresses, ",")
	if ca, ok := node.CA.Get(); ok && !r.Elided(ca) {
		if _, err := base64.StdEncoding.DecodeString(ca); err != nil {
			r.rejectSetting(node.CA.Span(), "cluster-certificate is not base64", "Use cluster.certificateAuthority.data just as aws eks describe-cluster prints it.", nil)
			node.CA = node.CA.Unknown()
		}
	}
	for _, label := range settings.Get("node-labels").Entries() {
		if label.Kind == unwrap.String {
			node.Labels = append(node.Labels, r.filled(trace.Concat(label.Key, trace.Plain("="), label.Text)))
		}
	}
	for _, taint := range settings.Get("node-taints").Entries() {
		for _, item := range taint.Elements() {
			node.Taints = append(node.Taints, trace.Concat(taint.Key, trace.Plain("="), r.filled(item.Value())))
		}
	}
}

func (r *replayer) checkSettings(table *unwrap.Node, name string) {
	keys := settingsSchema[name]
	for _, entry := range table.Entries() {
		key := entry.Key.String()
		full := strings.TrimPrefix(name+"."+key, ".")
		wanted := keys.wants(entry)
		if textTables[name] && entry.Kind != unwrap.String {
			wanted = unwrap.String
		}
		switch {
		case !entry.Key.Known():
		case r.byKarpenter() && name == "settings.kubernetes" && keys[key] != nil && settledByKarpenter(entry):
		case entry.Kind == unwrap.Map && (textTables[name] || name == "settings.kubernetes.node-taints"):
			r.rejectSetting(entry.At, fmt.Sprintf("The key on line %d has a dot and no quotes, which makes it a table", r.Line(entry.At)), "Put the whole key in double quotes.", nil)
		case wanted != "":
			r.rejectSetting(entry.At, fmt.Sprintf("%s must be %s and is %s", full, wanted, entry.Kind),
				fmt.Sprintf("Write %s as %s.", key, wanted), r.retype(entry, wanted))
		case keys != nil && keys[key] == nil:
			r.unknownSetting(entry, name, name == "" && (r.Added || table.Get("settings") != nil))
		case settingsSchema[name+".*"] != nil:
			r.checkSettings(entry, name+".*")
		case key == "user-data" && entry.Text.Known():
			if _, err := base64.StdEncoding.DecodeString(r.filled(entry.Text).String()); err != nil && !r.Broken() && !r.Elided(entry.Text.String()) {
				r.rejectSetting(entry.At, "A container's user-data is not base64", "Encode it as base64, on one line.", nil)
			}
		default:
			r.checkSettings(entry, full)
		}
	}
}

// retype is the edit that adds or drops a scalar's quotes.
func (r *replayer) retype(entry *unwrap.Node, wanted unwrap.Kind) []Edit {
	at := entry.Text.Span()
	switch {
	case at.Empty():
		return nil
	case wanted == unwrap.String:
		return Replace(at, `"`+entry.Text.String()+`"`)
	case entry.Kind == unwrap.String && (wanted == unwrap.Int || wanted == unwrap.Bool):
		return Replace(trace.Span{Start: at.Start - 1, End: at.End + 1}, entry.Text.String())
	}
	return nil
}

// unknownSetting reports a key that a table lacks. One beside the settings table is never read.
func (r *replayer) unknownSetting(entry *unwrap.Node, table string, beside bool) {
	key := entry.Key.String()
	full := strings.TrimPrefix(strings.ReplaceAll(table, "*", "NAME")+"."+key, ".")
	problem := Problem{Cause: SettingsInvalid, Marks: At(entry.At, "no such setting"), Summary: "There is no setting " + full + rejectsSettings}
	home := ""
	for _, other := range []string{"settings", "settings.kubernetes"} {
		if settingsSchema[other][key] != nil {
			home = other
		}
	}
	near := settingsSchema[table].nearest(key)
	isPlausible := table != "" && home == "" && strings.ToLower(key) == key && fold(near) != fold(key)
	if isPlausible && kubelet.Newer(r.KubeletMinor()) {
		return // a release for so new a Kubernetes is past the tables too
	}
	switch {
	case table == "" && home == "settings" && entry.Kind == unwrap.Map:
		problem.Fix = "Write its header as [settings." + key + "]."
	case home != "":
		problem.Fix = "Move it under [" + home + "]. A key belongs to the last table header above it."
	case near != "":
		problem.Fix = "Spell it " + near + "."
		problem.Edits = Replace(entry.At, near)
	case table == "" || kubelet.IsFlag(key) || strings.Contains(key, "extra-args") || strings.ToLower(key) != key:
		problem.Fix = "Remove it. Bottlerocket takes only the settings that it documents, and no kubelet flags."
	default:
		// A newer release may have added it.
		problem.Weight = Suspect
		problem.Fix = "Check it against the settings of your Bottlerocket version."
		problem.Summary = full + " is not a known setting, and Bottlerocket rejects user data that has an unknown one."
	}
	switch {
	case beside:
		problem.Weight = Warns
		problem.Summary = full + " stands outside [settings], so Bottlerocket ignores it."
	case table == "":
		problem.Summary = "The TOML has " + full + " and no [settings] table" + rejectsSettings
	case r.Added && r.Input.Kind.IsKarpenter() && table == "settings.kubernetes":
		// Karpenter rewrites this table from the keys that it knows, and passes the others on.
		problem.Weight = max(problem.Weight, Warns)
		problem.Summary = "There is no setting " + full + ", so Karpenter drops it."
	}
	r.report(problem)
}
