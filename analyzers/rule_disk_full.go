package analyzers

import (
	"regexp"
	"strconv"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "disk-full",
	stage: stageBoot,
	title: "The node has no disk space left",
	explain: "Bootstrap, containerd and kubelet all write to disk. The AMI's default volume is soon full when user " +
		"data installs or pulls a lot, or when the larger volume is mapped to the wrong device name.",
	fix:   diskFix,
	links: []string{userGuide("launch-templates")},
	symptoms: []string{
		"userdata-aborted", "bootstrap-failed", "bootstrap-missing", "runtime-failed", "kubelet-start-failed",
		"image-pull-failed", "cni-not-ready", "boot-unit-failed",
	},
	check: checkDisk,
	signatures: []signature{
		{
			loggedBy:  logs.Anyone,
			kinds:     errkind.NoSpace,
			example:   "write /var/lib/containerd/a: no space left on device",
			checkedIn: fromGoErrno,
			fault: fault{
				effect:  blocksReady,
				summary: "The node ran out of disk space.",
			},
		},
		{
			loggedBy:   logs.Kubelet,
			contains:   " manager: ",
			match:      regexp.MustCompile(`(?:attempting|must evict pod.s.) to reclaim.*ephemeral-storage`),
			restartsAt: "NodeHasNoDiskPressure",
			retried:    true,
			example:    `"Eviction manager: must evict pod(s) to reclaim" resourceName="ephemeral-storage"`,
			checkedIn:  fromEviction,
			fault: fault{
				severity: Warning,
				effect:   degrades,
				summary:  "The node is short of disk space, and evicts its pods.",
			},
		},
	},
})

// checkDisk reads the disk's use from the node script, and disk pressure from the Node.
func checkDisk(p *pass) {
	machine := p.machine()
	node := p.node()
	if machine == nil && node == nil && p.logs.Empty() {
		p.skipWithout("the node's logs")
	}
	if machine != nil && machine.DiskUsedPercent.Value >= 100 {
		used := strconv.Itoa(machine.DiskUsedPercent.Value) + "%"
		p.report(fault{
			confidence: confirmed,
			effect:     blocksReady,
			summary:    "The node's disk is full.",
			evidence:   []Evidence{citeField(machine.Source, "disk used", used)},
		})
	}
	if node == nil {
		return
	}
	for _, pressure := range node.Pressures {
		if pressure.Type != "DiskPressure" {
			continue
		}
		f := fault{
			confidence: confirmed,
			effect:     degrades,
			summary:    "The node is short of disk space, and evicts its pods.",
			evidence:   []Evidence{citeField("Node "+node.Name, pressure.Type, pressure.Message)},
		}
		if node.IsReady() {
			f.severity = Warning
		}
		p.report(f)
	}
}
