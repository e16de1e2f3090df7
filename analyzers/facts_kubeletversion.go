package analyzers

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// This file finds the Kubernetes version of a node's kubelet, from the best evidence that there is.

var (
	// minorVersion matches the 1.31 of v1.31.2-eks-1.
	minorVersion = regexp.MustCompile(`1\.\d+`)
	// kubeletVersionLine matches the line in which kubelet or bootstrap.sh states kubelet's version.
	kubeletVersionLine = regexp.MustCompile(`(?:kubeletVersion="|Using kubelet version )v?(1\.\d+\.\d+)`)
)

// minorOf is the 31 of 1.31, or 0 where there is no version.
func minorOf(version string) int {
	minor, _ := strconv.Atoi(strings.TrimPrefix(minorVersion.FindString(version), "1."))
	return minor
}

// kubeletVersion is the stated version, else the cluster's. It is empty where neither is known.
func kubeletVersion(p *pass) string {
	stated, _ := statedKubeletVersion(p)
	return cmp.Or(stated, minorVersion.FindString(p.cluster.Version))
}

// statedKubeletVersion is the node's version, as 1.31, where the node or its image states it.
func statedKubeletVersion(p *pass) (version string, cited Evidence) {
	node := p.node()
	machine := p.machine()
	switch {
	case node != nil && node.KubeletVersion != "":
		version = node.KubeletVersion
		cited = citeField("Node "+node.Name, "kubeletVersion", node.KubeletVersion)
	case machine != nil && machine.KubeletVersion != "":
		version = machine.KubeletVersion
		cited = citeField(machine.Source, "kubelet --version", machine.KubeletVersion)
	case p.versionLine != nil:
		version = kubeletVersionLine.FindStringSubmatch(p.versionLine.Message)[1]
		cited = citeLine(p.versionLine)
	case p.launch.image.Version != "":
		version = p.launch.image.Version
		cited = citeField("image "+p.launch.imageID, "Name", p.launch.image.Name)
	case p.group.Kind == evidence.Managed:
		version = p.group.Version
		cited = citeField("node group "+p.group.Name, "version", p.group.Version)
	}
	return minorVersion.FindString(version), cited
}

// lastVersionLine returns the last log line that states kubelet's version, or nil.
func lastVersionLine(journal *logs.Journal) *logs.Entry {
	var last *logs.Entry
	for entry := range journal.Entries() {
		mayState := lex.Contains(entry.Message, "kubeletVersion=", "Using kubelet version")
		if mayState && entry.Speaker.MayBe(logs.Kubelet|logs.Script) && kubeletVersionLine.MatchString(entry.Message) {
			last = entry
		}
	}
	return last
}
