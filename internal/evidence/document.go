package evidence

import (
	"strings"
	"time"
)

// This file holds the texts that come from a node: its user data, its logs, and the state of its operating system.

// Document is user data: decoded, redacted, and otherwise as written, line ends included.
type Document struct {
	// Source names it for a reader: a file's name, or "user data of lt-0a1b2c3d, version 4".
	Source string `json:"source"`
	// Text is empty where there is no user data.
	Text string `json:"text"`
	// LinesAbove counts the lines of the file before Text: a prompt that was pasted with it.
	LinesAbove int `json:"linesAbove,omitempty"`
	// Lines holds the file's line for each line of Text, where that was put together from several places.
	// It is a pointer so that documents can be compared.
	Lines *[]int `json:"lines,omitempty"`
	// Origin is set if the text was worked out from source files, such as Terraform's.
	Origin *Origin `json:"origin,omitempty"`
	// Quoted says that the text is from a support ticket or a source file, and may not be what a node got.
	Quoted bool `json:"quoted,omitempty"`
	// Merged says that the text already holds what EKS or Karpenter adds.
	Merged bool `json:"merged,omitempty"`
	// Partial says that some of the text was left out, or is not known until apply. Each such place holds [Mask].
	Partial bool  `json:"partial,omitempty"`
	Bytes   Bytes `json:"bytes"`
}

// LineOf is the file's line for a line of Text, which is counted from 0.
func (d Document) LineOf(index int) int {
	if d.Lines == nil || len(*d.Lines) == 0 {
		return d.LinesAbove + index + 1
	}
	return (*d.Lines)[min(index, len(*d.Lines)-1)]
}

// Bytes is what decoding and redaction hide about a document's raw form.
type Bytes struct {
	// Size counts the bytes that the node gets: without the API's base64, before gunzip.
	Size int `json:"size"`
	// Exact says that these were the very bytes that the node gets, from an API's answer, rather
	// than a file that an editor or a shell may have encoded in its own way.
	Exact bool `json:"exact,omitempty"`
	BOM   bool `json:"bom,omitempty"`
	UTF16 bool `json:"utf16,omitempty"`
	Gzip  bool `json:"gzip,omitempty"`
	// ExtraBase64 counts the layers of base64 beyond the one that the API asks for.
	ExtraBase64 int `json:"extraBase64,omitempty"`
	// WrappedBase64 says that an extra layer was spread over several lines.
	WrappedBase64 bool `json:"wrappedBase64,omitempty"`
}

// Log is a redacted log, whole or in excerpt. A line that is missing from an excerpt may still be in the log.
type Log struct {
	// Source names it for a reader: a file's name, or "/var/log/messages on i-0a1b2c3d".
	Source string `json:"source"`
	// Lines are in the file's order.
	Lines []Line `json:"lines"`
	// Total counts the lines of the whole log.
	Total int `json:"total"`
}

// Line is one line of a log, without its line end or terminal escape codes.
type Line struct {
	Number int    `json:"number"` // from 1, in the whole log
	Text   string `json:"text"`
}

// Machine is the state of a node's operating system, from the node script or a log collector's archive.
type Machine struct {
	// Source names where this came from.
	Source         string `json:"source"`
	OS             OS     `json:"os,omitempty"`
	KubeletVersion string `json:"kubeletVersion,omitempty"`
	// ClusterName, Endpoint, ClusterDNS and ServiceCIDR are as bootstrap wrote them to disk.
	ClusterName string   `json:"clusterName,omitempty"`
	Endpoint    string   `json:"endpoint,omitempty"`
	ClusterDNS  []string `json:"clusterDNS,omitempty"`
	ServiceCIDR string   `json:"serviceCIDR,omitempty"`
	// Bootstrapped says whether kubelet has a kubeconfig that names a server.
	Bootstrapped Fact[bool] `json:"bootstrapped,omitzero"`
	// Services holds a state by name, without ".service": kubelet, containerd, cloud-final, ...
	Services map[string]ServiceState `json:"services,omitempty"`
	// DiskUsedPercent is that of the fullest of the root, kubelet and containerd file systems.
	DiskUsedPercent Fact[int] `json:"diskUsedPercent,omitzero"`
	Clock           time.Time `json:"clock,omitzero"`
	Probes          []Probe   `json:"probes,omitempty"`
}

// ServiceState is a service's state, in the same words on every OS.
type ServiceState string

// The service states.
const (
	ServiceRunning  ServiceState = "running"
	ServiceStarting ServiceState = "starting" // also while it waits to restart
	ServiceStopped  ServiceState = "stopped"
	ServiceFailed   ServiceState = "failed"
	ServiceAbsent   ServiceState = "absent"
)

// ProbeKind is a step of reaching the cluster's endpoint.
type ProbeKind string

// The steps, in order.
const (
	ProbeDNS ProbeKind = "dns"
	ProbeTCP ProbeKind = "tcp"
	ProbeTLS ProbeKind = "tls"
)

// Probe is a node's attempt at one step of reaching the cluster's endpoint, without any proxy.
type Probe struct {
	Kind   ProbeKind `json:"kind"`
	Target string    `json:"target"`
	OK     bool      `json:"ok"`
	Detail string    `json:"detail,omitempty"`
}

// NodeScriptPrefix starts the Source of a Machine that the node script described. Bundles store it.
const NodeScriptPrefix = "node script on "

// Origin is the instance or file that the machine was read from, written as in the Source of its logs.
func (m *Machine) Origin() string { return strings.TrimPrefix(m.Source, NodeScriptPrefix) }
