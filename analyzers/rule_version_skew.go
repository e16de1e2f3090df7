package analyzers

import (
	"fmt"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "version-skew",
	stage: stageRegister,
	title: "kubelet is newer than the control plane, or too old for it",
	explain: "kubelet must not be newer than the API server. It can be three minor versions older, or two if it is " +
		"1.24 or earlier. A node outside that range may still join, but that is not supported, " +
		"and it may fail in any way.",
	fix:        "Use the AMI for the cluster's Kubernetes version.",
	fixChanges: imageSetting,
	links:      []string{userGuide("update-cluster"), "https://kubernetes.io/releases/version-skew-policy/"},
	symptoms:   []string{"cni-not-ready"},
	check:      checkVersionSkew,
})

// checkVersionSkew compares the minor versions of kubelet and the control plane. If a node is Ready all the same,
// it only warns.
func checkVersionSkew(p *pass) {
	version, cited := statedKubeletVersion(p)
	kubelet := minorOf(version)
	server := minorOf(p.cluster.Version)
	if kubelet == 0 || server == 0 {
		p.skipWithout("the versions of kubelet and the cluster")
		return
	}
	allowed := 3
	if kubelet <= 24 {
		allowed = 2
	}
	f := fault{
		evidence: []Evidence{cited},
		effect:   degrades,
		fix:      fmt.Sprintf("Use an AMI for Kubernetes 1.%d.", server),
	}
	if p.group.Kind == evidence.Managed {
		f.fixChanges = groupVersion
	}
	switch {
	case kubelet > server:
		f.summary = fmt.Sprintf("kubelet 1.%d is newer than the control plane's 1.%d, which is not supported.",
			kubelet, server)
	case server-kubelet > allowed:
		f.summary = fmt.Sprintf("kubelet 1.%d is more than %d versions older than the control plane's 1.%d.", kubelet,
			allowed, server)
	case server-kubelet == allowed && p.snapshot.Purpose == evidence.Audit:
		f.severity = Warning
		f.key = "next-upgrade"
		f.summary = fmt.Sprintf("kubelet 1.%d will be too old once the control plane is upgraded to 1.%d.", kubelet,
			server+1)
	default:
		return
	}
	if node := p.node(); isReady(node) || len(p.healthyPeers) > 0 || p.logs.Reached(logs.NodeReady) {
		f.severity = Warning
	}
	p.report(f)
}
