package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
)

// This file gives the general fix for an error such as a timeout, a denial or a full disk. Package
// errkind finds that error inside a log line.

const (
	metadataFix = "Set HttpEndpoint to enabled" + newVersionFix +
		" Make sure that no firewall or proxy blocks 169.254.169.254."
	diskFix    = "Give the root volume (on Bottlerocket, /dev/xvdb) more space" + newVersionFix
	profileFix = "Choose an instance profile that holds the node role" + newVersionFix
	runtimeFix = "Check that containerd runs, with systemctl status containerd, " +
		"and that kubelet's --container-runtime-endpoint is its socket."
)

// fixForError is the fix for the innermost error of a message, such as a timeout or a denial, whichever program
// met it. It is empty if the error is of no known kind.
func fixForError(cause errkind.Cause) string {
	switch cause.Kind {
	case errkind.Denied:
		return fixForDenial(cause)
	case errkind.TimedOut, errkind.Refused, errkind.NoSuchHost:
		return fixForNetworkError(cause)
	case errkind.BadCertificate:
		if cause.Peer == errkind.APIServer {
			return verbatimCAFix
		}
		return "Add the CA that signs the certificate of " + cmp.Or(cause.Host, "that server") +
			" to the node's trust store. A proxy that inspects TLS has a CA of its own."
	case errkind.NoCredentials:
		return fixForCredentialsError(cause)
	case errkind.NoRegion:
		return "Give the command a region, with --region or AWS_DEFAULT_REGION. " +
			"If it is one of the AMI's own scripts, use a newer AMI."
	case errkind.NoSpace:
		return diskFix
	case errkind.MissingProgram:
		if strings.HasPrefix(cause.Path, "-") {
			return "Join the line that starts with " + cause.Path + " to the command above it. It is a flag, " +
				"not a program."
		}
		return "Install " + cmp.Or(cause.Path, "the missing program") + " in the AMI, " +
			"or call a program that the AMI has."
	case errkind.MissingFile:
		if cause.Path != "" {
			return "Create " + cause.Path + " before it is read, or correct its path."
		}
	}
	return ""
}

// fixForDenial is the fix for an IAM denial. It goes by the kind of policy that the error names, else by the
// action.
func fixForDenial(cause errkind.Cause) string {
	action := cmp.Or(cause.Action, "the call")
	policy := cause.Policy
	switch {
	case action == "sts:AssumeRoleWithWebIdentity":
		return "Let the service account assume its role. Add the cluster's OIDC provider and the service account to " +
			"the role's trust policy."
	case policy.Kind == errkind.Boundary:
		return "Allow " + action + " in the role's permissions boundary. The role's own policies cannot override it."
	case policy.Kind == errkind.EndpointPolicy:
		return "Allow " + action + " in the VPC endpoint's policy. The role's own policies cannot override it."
	case strings.HasSuffix(policy.Kind, "control policy"):
		return "Ask the owner of your AWS Organization to allow " + action + " in the " + policy.Kind +
			". The role's own policies cannot override it."
	case policy.Explicit:
		return "Remove the Deny statement for " + action + " from the " + cmp.Or(policy.Kind, "policy") +
			" that holds it."
	case policy.Kind != "" && policy.Kind != errkind.IdentityPolicy:
		return "Allow " + action + " in the " + policy.Kind + "."
	case slices.Contains(evidence.NodeActions, action):
		return "Allow " + action + " to the node role. AmazonEKSWorkerNodePolicy includes it."
	case strings.HasPrefix(action, "ecr:"):
		return "Attach AmazonEC2ContainerRegistryPullOnly to the node role."
	case strings.Contains(action, "NetworkInterface"), strings.Contains(action, "PrivateIpAddresses"):
		return "Attach AmazonEKS_CNI_Policy to the role that aws-node uses."
	}
	if cause.Action == "" {
		return ""
	}
	return "Allow " + action + " in a policy of the role that is in the error."
}

// fixForNetworkError is the fix for a timeout, a refused connection or a name that does not resolve.
func fixForNetworkError(cause errkind.Cause) string {
	switch {
	case cause.Peer == errkind.Proxy:
		return proxyFix
	case cause.Peer == errkind.Metadata:
		return metadataFix
	case cause.Host == "169.254.170.23", cause.Host == "fd00:ec2::23":
		return "Check that the add-on " + podIdentityAgent + " runs on the node, because it answers at that address. " +
			"If the node uses a proxy, add the address to NO_PROXY."
	case cause.Peer == errkind.Runtime:
		return runtimeFix
	case cause.Kind == errkind.NoSuchHost && cause.Peer == 0: // a host of no known kind
		return "Check the spelling of " + cmp.Or(cause.Host, "the host's name") +
			", and that the VPC's DNS servers resolve it."
	case cause.Kind == errkind.NoSuchHost:
		return resolverFix
	case cause.Peer == errkind.APIServer:
		return endpointFix
	case cause.Peer == errkind.AWS:
		return "Give the node's subnet a NAT gateway, or a VPC endpoint for " + cause.Service +
			" with private DNS on and TCP 443 open to the nodes."
	case cause.Service != "": // a registry in ECR, or its layers in S3
		return "Give the node's subnet a NAT gateway, or VPC endpoints for ecr.api, ecr.dkr and s3."
	case cause.Host != "":
		return "Let the nodes reach " + cause.Host + ". Check the subnet's default route, " +
			"the security groups and any proxy. Or build what the node downloads from there into the AMI."
	}
	return ""
}

// fixForCredentialsError is the fix for a call that had no credentials, or whose credentials were refused.
func fixForCredentialsError(cause errkind.Cause) string {
	switch {
	case strings.HasPrefix(cause.Words, "403"):
		return "Attach AmazonEC2ContainerRegistryPullOnly to the node role, " +
			"and let the repository's and the VPC endpoints' policies allow the pull."
	case cause.Peer == errkind.Registry, strings.Contains(cause.Words, "basic auth"):
		return "Let the runtime log in to the registry. containerd has no credentials of its own for the sandbox " +
			"image, so use a current AMI, which keeps that image from being removed."
	case strings.Contains(cause.Words, "Token"):
		return "Check that IAM has an OIDC provider for the cluster's issuer, with the audience sts.amazonaws.com."
	}
	return profileFix
}
