package analyzers

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

var (
	// fatalClusterIssues stop the control plane, or its checks of who a node is. Most others only
	// keep EKS from updating the cluster.
	fatalClusterIssues = []string{
		"ClusterUnreachable", "VpcNotFound", "StsRegionalEndpointDisabled", "IamRoleNotFound", "Ec2ServiceNotSubscribed",
		"KmsGrantRevoked", "KmsKeyNotFound", "KmsKeyDisabled",
	}
	// interfaceIssues may have cost the control plane its interfaces in the VPC.
	interfaceIssues = []string{"Ec2SubnetNotFound", "Ec2SecurityGroupNotFound", "ResourceNotFound", "AccessDenied"}
)

const (
	lostForGoodFix = "Contact AWS Support at once. What was deleted cannot be made again, " +
		"so the workloads may need a new cluster."
	lostNetworkFix = "Update the cluster's VPC configuration to name subnets and security groups that exist."
)

// clusterIssueFixes holds a fix for each health code that names a cause.
var clusterIssueFixes = map[string]string{
	"AccessDenied": "Attach AmazonEKSClusterPolicy to the cluster's role, " +
		"and remove any policy that denies the call in the message.",
	"ClusterUnreachable": "Check the cluster's KMS key and any admission webhook. " +
		"If the issue stays, contact AWS Support.",
	"ConfigurationConflict":    "Undo the setting that the message names, then retry the cluster's update.",
	"Ec2SecurityGroupNotFound": lostNetworkFix,
	"Ec2ServiceNotSubscribed":  "Ask AWS Support to restore the account's subscription to EC2.",
	"Ec2SubnetNotFound":        lostNetworkFix,
	"IamRoleNotFound": "Create the cluster's role again, with the same name and path, " +
		"and let eks.amazonaws.com assume it.",
	"InsufficientFreeAddresses": "Free some addresses in the cluster's subnets, " +
		"or update the cluster to use larger ones.",
	"KmsGrantRevoked":         lostForGoodFix,
	"KmsKeyDisabled":          "Enable the cluster's KMS key.",
	"KmsKeyMarkedForDeletion": "Cancel the deletion of the cluster's KMS key, then enable the key.",
	"KmsKeyNotFound":          lostForGoodFix,
	"ResourceLimitExceeded":   "Raise the quota that the message names, in Service Quotas.",
	"ResourceNotFound": "Create the resource that the message names again, " +
		"or update the cluster to use another.",
	"StsRegionalEndpointDisabled": "Activate the region's STS endpoint, in IAM's account settings.",
	"UnsupportedVersion":          "Upgrade the cluster to a Kubernetes version that EKS supports.",
	"VpcNotFound":                 lostForGoodFix,
}

var _ = register(rule{
	id:    "cluster-unhealthy",
	stage: stageLaunch,
	title: "The cluster cannot take nodes",
	explain: "The control plane must be active, and needs its role, subnets, security groups, KMS key and the region's STS endpoint. " +
		"EKS lists what it has lost under the cluster's health.",
	fix:      "Restore what the evidence names. The nodes keep trying meanwhile.",
	links:    []string{userGuide("troubleshooting")},
	symptoms: []string{"endpoint-unreachable", "node-unauthorized", "dns-resolution", "cni-not-ready"},
	check:    checkCluster,
})

func checkCluster(p *pass) {
	cluster := p.cluster
	if cluster.Status == "" {
		p.skip("the cluster's status")
		return
	}
	source := "cluster " + cluster.Name
	if cluster.Status != "ACTIVE" && cluster.Status != "UPDATING" {
		reportCluster(p, "The cluster is "+cluster.Status+", and takes no nodes.", field(source, "status", cluster.Status), true)
	}
	timesOut := p.logs.Find(logs.Kubelet, "i/o timeout") != nil
	unanswered := timesOut && p.pathsOpen()
	for _, issue := range cluster.Issues {
		fatal := slices.Contains(fatalClusterIssues, issue.Code) || (slices.Contains(interfaceIssues, issue.Code) && unanswered)
		reportClusterFault(p, fatal, fault{
			summary:  "EKS reports that the cluster is unhealthy: " + issue.Code + ".",
			evidence: []Evidence{field("health of "+source, issue.Code, issue.Message)},
			fix:      clusterIssueFixes[issue.Code],
		})
	}
	// Another account's interfaces cannot be listed, so their absence needs the timeouts beside it.
	if access := cluster.Access.Value; access.Private && access.Interfaces.Known && len(access.Interfaces.Value) == 0 && unanswered {
		reportCluster(p, "The control plane has no network interface in the VPC, so its private endpoint does not answer.",
			field("ec2:DescribeNetworkInterfaces", "Amazon EKS "+cluster.Name, "none"), true)
	}
	role := cluster.Roles[cluster.Role]
	if role.Gone {
		reportCluster(p, "The cluster's role no longer exists, so the control plane cannot look nodes up.", field("iam:GetRole", cluster.Role, "NoSuchEntity"), true)
	}
	principals := awsname.Principals("eks")
	if mayBeLocal(cluster) {
		principals = append(principals, ec2Principals...)
	}
	if services, read := role.TrustedServices.Get(); read && !trusts(services, principals...) {
		reportCluster(p, "EKS is not allowed to assume the cluster's role, so the control plane cannot look nodes up.",
			field("trust policy of "+nameOf(cluster.Role), "Principal.Service", "["+strings.Join(services, ", ")+"]").noted("it does not include eks.amazonaws.com"), true)
	}
	for _, issue := range p.group.Issues.Value {
		if issue.Code == "ClusterUnreachable" {
			reportClusterFault(p, true, fault{
				summary:  "EKS cannot reach the cluster's API server on the group's behalf.",
				evidence: []Evidence{p.citeIssue(issue)},
				fix:      clusterIssueFixes[issue.Code],
			})
		}
	}
}

// mayBeLocal says whether the control plane may run on an Outpost, where EC2 assumes its role.
func mayBeLocal(cluster *evidence.Cluster) bool {
	return slices.ContainsFunc(cluster.Access.Value.Subnets, func(id string) bool {
		subnet, found := netpath.FindSubnet(&cluster.VPC, id)
		return !found || subnet.Outpost
	})
}

func reportCluster(p *pass, summary string, cited Evidence, fatal bool) {
	reportClusterFault(p, fatal, fault{summary: summary, evidence: []Evidence{cited}})
}

// reportClusterFault makes an error of what is fatal, unless Ready nodes show that it is not.
func reportClusterFault(p *pass, fatal bool, f fault) {
	f.confidence = confirmed
	if !fatal || len(p.healthyPeers) > 0 {
		f.severity = Warning
	}
	if p.isNext() || fatal {
		p.report(f)
	}
}
