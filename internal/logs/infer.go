package logs

// This file works out which unit, such as kubelet, wrote a line that has no tag. A tag is a prefix such as
// "kubelet[2291]:". klog is the logger of Kubernetes' programs, whose lines start as "E0603 11:46:09.543987" does.

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

var (
	// askedUnit captures the unit in a command such as "journalctl -u kubelet" or "systemctl status kubelet".
	askedUnit = regexp.MustCompile(`(?:\s-\w*u ?|--unit[= ]|systemctl status (?:-\S+ )*)([\w.@-]+)`)
	// pluginLog matches a path or a command that is about a log of the VPC CNI, such as "ipamd.log".
	pluginLog = regexp.MustCompile(`aws-node|ipamd|aws-routed-eni|aws-vpc-cni`)
	// otherKlog matches a line that has kubelet's format but comes from another program, by its source file:
	// "I0603 11:46:09.543987 1 static_autoscaler.go:".
	otherKlog = regexp.MustCompile(`^\S+ \S+ +\d+ ` +
		`(?:\w*_controller|leaderelection|static_autoscaler|clusterstate|scraper|csi_handler|node_register)\.go:`)
)

// inferUnits sets the unit of the lines that have no tag. It goes by the name of the log, the command that was
// typed above them, and the lines around them.
func inferUnits(records []record, source string) {
	// klogUnit writes the lines in klog's format, and surrounding writes the lines that have no format.
	klogUnit := "kubelet"
	surrounding := ""
	switch {
	case strings.Contains(source, "kube-proxy") || isProxyLog(records):
		klogUnit = "kube-proxy"
	case pluginLog.MatchString(source):
		surrounding = "aws-node"
	}
	for i := range records {
		switch r := &records[i]; {
		case r.isPrompt:
			surrounding = unitAskedFor(r.message)
		case r.unit == "cloud-init" || r.unit == "ec2launch" || r.unit == "aws-node":
			// A script's output has no prefix, and aws-node passes on what its libraries print.
			surrounding = r.unit
		case r.unit == "containerd" && !r.tagged && surrounding != "":
			r.unit = surrounding // Other programs, such as ctr, use containerd's format.
		case r.unit != "":
			continue
		case isKlog(r.message) && otherKlog.MatchString(lineStart(r.message)):
			r.mayBeFrom = OtherProgram
		case isKlog(r.message) && !klogBelongsTo(surrounding, r.message):
			r.unit = klogUnit
		case !r.windowsEvent:
			r.inferBare(surrounding)
			if r.unit == "aws-node" {
				surrounding = r.unit
			}
		}
	}
}

// klogBelongsTo reports whether a line in klog's format comes from the surrounding unit, and not from kubelet.
func klogBelongsTo(surrounding, message string) bool {
	return surrounding == "kube-proxy" || (surrounding == "aws-node" && !isKubeletSource(message))
}

// inferBare sets the unit of a line that has no time, tag or logger's format.
func (r *record) inferBare(surrounding string) {
	unit := bareUnit(strings.TrimSpace(r.message))
	if surrounding != "" && unit != "systemd" {
		unit = surrounding
	}
	r.unit = unit
}

// unitAskedFor returns the unit whose log a typed command prints. It is "" if the command asks for none, or for
// several.
func unitAskedFor(command string) string {
	if pluginLog.MatchString(command) {
		return "aws-node"
	}
	if asked := askedUnit.FindAllStringSubmatch(command, 2); len(asked) == 1 {
		return unitName(asked[0][1])
	}
	return ""
}

// isKubeletSource reports whether a klog header shows a source file that only kubelet has.
func isKubeletSource(message string) bool {
	return lex.Contains(message, " kubelet.go:", " kubelet_node_status.go:")
}

// isProxyLog reports whether the lines without a tag come from kube-proxy, and none from kubelet.
func isProxyLog(records []record) bool {
	proxy := false
	for _, r := range records {
		if r.unit != "" {
			continue
		}
		if isKubeletSource(r.message) {
			return false
		}
		proxy = proxy || lex.Contains(r.message, " proxier.go:", "Proxier", "endpoint slice config", "v1.EndpointSlice")
	}
	return proxy
}
