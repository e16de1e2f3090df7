package boot

import (
	"cmp"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file lists a plan's settings for analyze --show-plan.

// Setting is one setting of the node, with the line that set it, if a line did.
type Setting struct {
	Name, Value string
	Origin      Origin
}

// Settings lists the settings that the node will have.
func (p *Plan) Settings() []Setting {
	list := &settingList{plan: p}
	list.add("os", string(p.OS), trace.Nowhere)
	if p.Refused != "" {
		list.add("not replayed", p.Refused, p.StoppedAt)
	}
	for _, node := range p.Nodes {
		list.addNode(node)
		list.addKubelet(node.Kubelet)
	}
	if p.Added {
		list.add("bootstrap", "added by "+p.Adder(), trace.Nowhere)
	}
	for _, proxy := range p.Proxies {
		list.add("proxy for "+proxy.For, proxy.URL.String(), proxy.URL.Span())
	}
	for _, at := range p.Unseen() {
		if p.Refused == "" || at != p.StoppedAt {
			list.add("unseen", "runs code that is not in the user data", at)
		}
	}
	return list.settings
}

type settingList struct {
	plan     *Plan
	settings []Setting
}

// add appends a setting, unless its value is empty.
func (l *settingList) add(name, value string, at trace.Span) {
	if value != "" {
		l.settings = append(l.settings, Setting{Name: name, Value: Shown(value), Origin: l.plan.Origin(at)})
	}
}

func (l *settingList) addNode(node *Node) {
	// A value that has no line of its own is shown at the bootstrap's line.
	addText := func(name string, value trace.Text) {
		l.add(name, value.String(), cmp.Or(spanOrZero(value.Span()), node.At))
	}
	l.add("bootstrap", bootstrapName(node, l.plan.OS), node.At)
	addText("cluster", node.Cluster)
	if node.Describes {
		l.add("endpoint and CA", "read from the EKS API", node.At)
	} else {
		addText("endpoint", node.Endpoint)
		l.add("CA", shorten(node.CA.String()), node.CA.Span())
	}
	addText("service CIDR", node.ServiceCIDR)
	addText("cluster DNS", node.DNS)
	if node.Guesses && node.DNS.Len() == 0 {
		l.add("cluster DNS", "guessed: 172.20.0.10 or 10.100.0.10", node.At)
	}
	for _, label := range node.Labels {
		addText("label", label)
	}
	for _, taint := range node.Taints {
		addText("taint", taint)
	}
}

func bootstrapName(node *Node, os evidence.OS) string {
	name := "NodeConfig"
	if node.Call != nil {
		name = string(node.Call.Program)
	} else if os == evidence.Bottlerocket {
		name = "settings"
	}
	if !node.Certain {
		name += ", on some nodes"
	}
	return name
}

func (l *settingList) addKubelet(setup kubelet.Setup) {
	for _, flag := range setup.Flags {
		if flag.Name == labelsFlag || flag.Name == taintsFlag {
			continue // addNode has listed their items
		}
		ifEmpty := `""`
		if flag.Bare {
			ifEmpty = "true"
		}
		l.add("kubelet --"+flag.Name, cmp.Or(flag.Value.String(), ifEmpty), flag.At)
	}
	if setup.Names != nil {
		return // a Bottlerocket user knows kubelet's fields by other names
	}
	for _, field := range unwrap.Merge(setup.Config...).Items {
		if setByUser := field.At != trace.Nowhere || field.From == ClassKubelet; setByUser {
			value := cmp.Or(field.Value().String(), "("+string(field.Kind)+")")
			l.add("kubelet "+field.Key.String(), value, field.At)
		}
	}
}
