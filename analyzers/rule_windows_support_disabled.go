package analyzers

import (
	"cmp"
	"strconv"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

const enableWindowsIPAM = `Set enable-windows-ipam to "true" in the ConfigMap kube-system/amazon-vpc-cni`

var _ = register(rule{
	id:    "windows-support-disabled",
	stage: stageReady,
	title: "The cluster gives Windows pods no addresses",
	explain: "Windows nodes run no aws-node. The control plane's VPC resource controller assigns their pods' addresses, once Windows " +
		"IPAM is on and the cluster's role has AmazonEKSVPCResourceController. IPv6 clusters cannot run Windows pods.",
	fix:   enableWindowsIPAM + ", and attach AmazonEKSVPCResourceController to the cluster's role.",
	links: []string{userGuide("windows-support")},
	check: checkWindowsSupport,
	signatures: []signature{{
		speaker:   logs.Kubelet | logs.Runtime,
		contains:  "does not have label vpc.amazonaws.com/PrivateIPv4Address",
		retried:   true,
		clearedBy: logs.PodStarted,
		example: `networkPlugin cni failed to set up pod "web_shop" network: failed to parse Kubernetes ` +
			"args: pod does not have label vpc.amazonaws.com/PrivateIPv4Address",
		origin: closedWindowsCNI.seenIn("aws/amazon-vpc-resource-controller-k8s#86"),
		fault: fault{
			effect:  degrades,
			summary: "No pod on the Windows node is given an address, so none can start.",
		},
	}},
})

func checkWindowsSupport(p *pass) {
	if p.os != evidence.Windows {
		return
	}
	cluster := p.cluster
	report := func(f fault) {
		f.effect = degrades
		f.outcome = "pods get no address"
		p.report(f)
	}
	if cluster.IsIPv6() {
		report(fault{
			summary: "The cluster uses IPv6, which Windows nodes do not support.", fix: "Run Windows nodes in an IPv4 cluster.",
			evidence: []Evidence{field("cluster "+cluster.Name, "serviceIpv6Cidr", cluster.ServiceCIDR)},
		})
	}
	if setting, read := cluster.Kubernetes.WindowsIPAM.Get(); !read {
		p.skip("the ConfigMap amazon-vpc-cni")
	} else if on, _ := strconv.ParseBool(setting); !on {
		report(fault{
			summary:  "Windows IPAM is off, so no pod on a Windows node gets an address.",
			evidence: []Evidence{field("ConfigMap kube-system/amazon-vpc-cni", "enable-windows-ipam", cmp.Or(setting, "not set"))},
			fix:      enableWindowsIPAM + ". If the vpc-cni add-on owns it, set enableWindowsIpam there too, or an update undoes it.",
			commands: []string{command("kubectl", "patch", "configmap", "amazon-vpc-cni", "--namespace", "kube-system", "--patch", `{"data":{"enable-windows-ipam":"true"}}`)},
		})
	}
	reportOrganizationDenial(p, cluster.Role, evidence.ControllerActions,
		fault{effect: degrades, summary: "no pod on a Windows node gets an address"})
	for _, action := range evidence.ControllerActions {
		if decision := cluster.Roles[cluster.Role].Decisions[action]; isDenial(decision) {
			report(fault{
				summary:  "The cluster's role is not allowed to call " + action + ", so no pod on a Windows node gets an address.",
				evidence: []Evidence{field("policy simulation of "+nameOf(cluster.Role), action, string(decision))},
				fix:      "Attach AmazonEKSVPCResourceController to the cluster's role.", commands: []string{attachPolicy(p, nameOf(cluster.Role), "AmazonEKSVPCResourceController")},
			})
		}
	}
}
