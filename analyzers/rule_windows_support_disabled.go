package analyzers

import (
	"cmp"
	"strconv"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

const enableWindowsIPAM = `Set enable-windows-ipam to "true" in the ConfigMap kube-system/amazon-vpc-cni`

var _ = register(rule{
	id:    "windows-support-disabled",
	stage: stageReady,
	title: "The cluster gives Windows pods no addresses",
	explain: "Windows nodes run no aws-node. The control plane's VPC resource controller assigns their pods' " +
		"addresses, once Windows IPAM is on and the cluster's role has AmazonEKSVPCResourceController. " +
		"IPv6 clusters cannot run Windows pods.",
	fix:   enableWindowsIPAM + ", and attach AmazonEKSVPCResourceController to the cluster's role.",
	links: []string{userGuide("windows-support")},
	check: checkWindowsSupport,
	signatures: []signature{{
		loggedBy:  logs.Kubelet | logs.Runtime,
		contains:  "does not have label vpc.amazonaws.com/PrivateIPv4Address",
		retried:   true,
		clearedBy: logs.PodStarted,
		example: `networkPlugin cni failed to set up pod "web_shop" network: failed to parse Kubernetes ` +
			"args: pod does not have label vpc.amazonaws.com/PrivateIPv4Address",
		checkedIn: closedWindowsCNI.seenIn("aws/amazon-vpc-resource-controller-k8s#86"),
		fault: fault{
			effect:  degrades,
			summary: "No pod on the Windows node is given an address, so none can start.",
		},
	}},
})

// checkWindowsSupport checks the three things without which Windows pods get no address: IPv4, Windows IPAM and
// the cluster role's permissions.
func checkWindowsSupport(p *pass) {
	if p.os != evidence.Windows {
		return
	}
	if p.cluster.IsIPv6() {
		reportNoPodAddresses(p, fault{
			summary:  "The cluster uses IPv6, which Windows nodes do not support.",
			evidence: []Evidence{citeField("cluster "+p.cluster.Name, "serviceIpv6Cidr", p.cluster.ServiceCIDR)},
			fix:      "Run Windows nodes in an IPv4 cluster.",
		})
	}
	checkWindowsIPAM(p)
	checkControllerActions(p)
}

func reportNoPodAddresses(p *pass, f fault) {
	f.effect = degrades
	f.outcome = "pods get no address"
	p.report(f)
}

func checkWindowsIPAM(p *pass) {
	setting, wasRead := p.cluster.Kubernetes.WindowsIPAM.Get()
	if !wasRead {
		p.skipWithout("the ConfigMap amazon-vpc-cni")
		return
	}
	if isOn, _ := strconv.ParseBool(setting); isOn {
		return
	}
	cited := citeField("ConfigMap kube-system/amazon-vpc-cni", "enable-windows-ipam", cmp.Or(setting, "not set"))
	patch := shellCommand("kubectl", "patch", "configmap", "amazon-vpc-cni", "--namespace", "kube-system",
		"--patch", `{"data":{"enable-windows-ipam":"true"}}`)
	reportNoPodAddresses(p, fault{
		summary:  "Windows IPAM is off, so no pod on a Windows node gets an address.",
		evidence: []Evidence{cited},
		fix: enableWindowsIPAM + ". If the vpc-cni add-on owns it, set enableWindowsIpam there too, " +
			"or an update undoes it.",
		commands: []string{patch},
	})
}

// checkControllerActions checks the cluster role, with which the VPC resource controller assigns the addresses.
func checkControllerActions(p *pass) {
	const consequence = "no pod on a Windows node gets an address"
	arn := p.cluster.Role
	name := awsname.LastPart(arn)
	reportOrganizationDenial(p, arn, neededActions{
		actions:     evidence.ControllerActions,
		consequence: consequence,
		effect:      degrades,
	})
	for _, action := range evidence.ControllerActions {
		if decision := p.cluster.Roles[arn].Decisions[action]; isDenial(decision) {
			reportNoPodAddresses(p, fault{
				summary:  "The cluster's role is not allowed to call " + action + ", so " + consequence + ".",
				evidence: []Evidence{citeField("policy simulation of "+name, action, string(decision))},
				fix:      "Attach AmazonEKSVPCResourceController to the cluster's role.",
				commands: []string{attachPolicy(p, name, "AmazonEKSVPCResourceController")},
			})
		}
	}
}
