package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

var (
	// fatalClusterIssues stop the control plane, or its checks of who a node is. Most others only
	// keep EKS from updating the cluster.
	fatalClusterIssues = []string{
		"ClusterUnreachable", "VpcNotFound", "StsRegionalEndpointDisabled", "IamRoleNotFound",
		"Ec2ServiceNotSubscribed", "KmsGrantRevoked", "KmsKeyNotFound", "KmsKeyDisabled",
	}
	// interfaceIssues may have cost the control plane its interfaces in the VPC.
	interfaceIssues = []string{"Ec2SubnetNotFound", "Ec2SecurityGroupNotFound", "ResourceNotFound", "AccessDenied"}
)

const (
	lostForGoodFix = "Contact AWS Support at once. What was deleted cannot be made again, " +
		"so the workloads may need a new cluster."
	lostNetworkFix = "Update the cluster's VPC configuration to use subnets and security groups that exist."
)

// clusterIssueFixes holds a fix for each health code that names a cause.
var clusterIssueFixes = map[string]string{
	"AccessDenied": "Attach AmazonEKSClusterPolicy to the cluster's role, " +
		"and remove any policy that denies the call in the message.",
	"ClusterUnreachable": "Check the cluster's KMS key and any admission webhook. If the issue stays, " +
		"contact AWS Support.",
	"ConfigurationConflict":    "Undo the setting that is in the message, then retry the cluster's update.",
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
	"ResourceLimitExceeded":   "Raise the quota that is in the message, in Service Quotas.",
	"ResourceNotFound": "Create the resource that is in the message again, " +
		"or update the cluster to use another.",
	"StsRegionalEndpointDisabled": "Activate the region's STS endpoint, in IAM's account settings.",
	"UnsupportedVersion":          "Upgrade the cluster to a Kubernetes version that EKS supports.",
	"VpcNotFound":                 lostForGoodFix,
}

var _ = register(rule{
	id:    "cluster-unhealthy",
	stage: stageLaunch,
	title: "The cluster cannot take nodes",
	explain: "The control plane must be active, and needs its role, subnets, security groups, " +
		"KMS key and the region's STS endpoint. EKS lists what it has lost under the cluster's health.",
	fix:      "Restore the resource that the evidence shows. The nodes keep trying to join in the meantime.",
	links:    []string{userGuide("troubleshooting")},
	symptoms: []string{"endpoint-unreachable", "node-unauthorized", "dns-resolution", "cni-not-ready"},
	check:    checkCluster,
})

// checkCluster reports a control plane that is not active, has health issues or has lost its role.
func checkCluster(p *pass) {
	cluster := p.cluster
	if cluster.Status == "" {
		p.skipWithout("the cluster's status")
		return
	}
	if cluster.Status != "ACTIVE" && cluster.Status != "UPDATING" {
		reportClusterDown(p, fault{
			summary:  "The cluster is " + cluster.Status + ", so no node can join it.",
			evidence: []Evidence{citeField("cluster "+cluster.Name, "status", cluster.Status)},
		})
	}
	checkClusterIssues(p)
	checkClusterRole(p)
	for _, issue := range p.group.Issues.Value {
		if issue.Code == "ClusterUnreachable" {
			reportClusterDown(p, fault{
				summary:  "EKS cannot reach the cluster's API server on the group's behalf.",
				evidence: []Evidence{citeIssue(p.group, issue)},
				fix:      clusterIssueFixes[issue.Code],
			})
		}
	}
}

// checkClusterIssues reports the cluster's health issues, and a control plane that has lost its place in the VPC.
func checkClusterIssues(p *pass) {
	cluster := p.cluster
	timesOutOnOpenPath := p.logs.Find(logs.Kubelet, "i/o timeout") != nil && arePathsOpen(p)
	for _, issue := range cluster.Issues {
		f := fault{
			confidence: confirmed,
			summary:    "EKS reports that the cluster is unhealthy: " + issue.Code + ".",
			evidence:   []Evidence{citeField("health of cluster "+cluster.Name, issue.Code, issue.Message)},
			fix:        clusterIssueFixes[issue.Code],
		}
		lostInterfaces := timesOutOnOpenPath && slices.Contains(interfaceIssues, issue.Code)
		if lostInterfaces || slices.Contains(fatalClusterIssues, issue.Code) {
			reportClusterDown(p, f)
		} else if p.isNextLaunch() {
			f.severity = Warning
			p.report(f)
		}
	}
	// Interfaces in another account cannot be listed, so an empty list counts only along with the timeouts.
	access := cluster.Access.Value
	if access.Private && access.Interfaces.Known && len(access.Interfaces.Value) == 0 && timesOutOnOpenPath {
		reportClusterDown(p, fault{
			summary:  "The control plane has no network interface in the VPC, so its private endpoint does not answer.",
			evidence: []Evidence{citeField("ec2:DescribeNetworkInterfaces", "Amazon EKS "+cluster.Name, "none")},
		})
	}
}

// checkClusterRole finds a cluster role that is gone, or that EKS cannot assume.
func checkClusterRole(p *pass) {
	arn := p.cluster.Role
	role := p.cluster.Roles[arn]
	if role.Gone {
		reportClusterDown(p, fault{
			summary:  "The cluster's role no longer exists, so the control plane cannot look nodes up.",
			evidence: []Evidence{citeField("iam:GetRole", arn, "NoSuchEntity")},
		})
	}
	principals := awsname.Principals("eks")
	if mayBeLocal(p.cluster) {
		principals = append(principals, ec2Principals...)
	}
	if services, wasRead := role.TrustedServices.Get(); wasRead && !trusts(services, principals...) {
		cited := citeList("trust policy of "+awsname.LastPart(arn), "Principal.Service", services)
		reportClusterDown(p, fault{
			summary:  "EKS is not allowed to assume the cluster's role, so the control plane cannot look nodes up.",
			evidence: []Evidence{cited.withNote("it does not include eks.amazonaws.com")},
		})
	}
}

// mayBeLocal says whether the control plane may run on an Outpost, where EC2 assumes its role.
func mayBeLocal(cluster *evidence.Cluster) bool {
	return slices.ContainsFunc(cluster.Access.Value.Subnets, func(id string) bool {
		subnet, found := netpath.FindSubnet(&cluster.VPC, id)
		return !found || subnet.Outpost
	})
}

// reportClusterDown reports a fault that stops the control plane. Ready nodes show that it has not, so
// with those it is a warning.
func reportClusterDown(p *pass, f fault) {
	f.confidence = confirmed
	if len(p.healthyPeers) > 0 {
		f.severity = Warning
	}
	p.report(f)
}
