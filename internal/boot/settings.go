package boot

import (
	"cmp"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file lists a plan's settings for analyze --show-plan: what the node will get from its user data, each with the
// line that sets it.

// Setting is one setting of the node, with the line that set it, if a line did.
type Setting struct {
	Name, Value string
	Origin      Origin
}

// Settings lists the settings that the node will have.
func (p *Plan) Settings() []Setting {
	list := &settingList{plan: p}
	list.add("os", string(p.OS), trace.Nowhere)
	if p.WhyUnfinished != "" {
		list.add("not replayed", p.WhyUnfinished, p.StoppedAt)
	}
	for _, bootstrap := range p.Bootstraps {
		list.addNode(bootstrap)
		list.addKubelet(bootstrap.Kubelet)
	}
	if p.BootstrapAdded {
		list.add("bootstrap", "added by "+p.Adder(), trace.Nowhere)
	}
	for _, proxy := range p.Proxies {
		list.add("proxy for "+proxy.For, proxy.URL.String(), proxy.URL.Span())
	}
	for _, at := range p.UnreadablePlaces() {
		if p.WhyUnfinished == "" || at != p.StoppedAt {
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
		l.settings = append(l.settings, Setting{Name: name, Value: ForDisplay(value), Origin: l.plan.Origin(at)})
	}
}

func (l *settingList) addNode(bootstrap *Bootstrap) {
	// A value that has no line of its own is shown at the bootstrap's line.
	addText := func(name string, value trace.Text) {
		l.add(name, value.String(), cmp.Or(spanOrZero(value.Span()), bootstrap.At))
	}
	l.add("bootstrap", bootstrapName(bootstrap, l.plan.OS), bootstrap.At)
	addText("cluster", bootstrap.Cluster)
	if bootstrap.CallsDescribeCluster {
		l.add("endpoint and CA", "read from the EKS API", bootstrap.At)
	} else {
		addText("endpoint", bootstrap.Endpoint)
		l.add("CA", shorten(bootstrap.CA.String()), bootstrap.CA.Span())
	}
	addText("service CIDR", bootstrap.ServiceCIDR)
	addText("cluster DNS", bootstrap.DNS)
	if bootstrap.GuessesServiceCIDR && bootstrap.DNS.Len() == 0 {
		l.add("cluster DNS", "guessed: 172.20.0.10 or 10.100.0.10", bootstrap.At)
	}
	for _, label := range bootstrap.Labels {
		addText("label", label)
	}
	for _, taint := range bootstrap.Taints {
		addText("taint", taint)
	}
}

func bootstrapName(bootstrap *Bootstrap, os evidence.OS) string {
	name := "NodeConfig"
	if bootstrap.Call != nil {
		name = string(bootstrap.Call.Program)
	} else if os == evidence.Bottlerocket {
		name = "settings"
	}
	if !bootstrap.Certain {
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
			value := cmp.Or(field.Scalar().String(), "("+string(field.Kind)+")")
			l.add("kubelet "+field.Key.String(), value, field.At)
		}
	}
}
