package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

const openServiceFix = "Give the node's subnet a NAT gateway, or a VPC endpoint for ${1} with private DNS on " +
	"and TCP 443 allowed from the nodes."

// systemImage matches the images without which a node is not Ready.
var systemImage = regexp.MustCompile(`amazon-k8s-cni|kube-proxy|pause|network-policy-agent`)

var _ = register(rule{
	id:    "aws-api-unreachable",
	stage: stageNetwork,
	title: "The nodes cannot reach EC2, ECR, S3 or EKS",
	explain: "Bootstrap always asks EC2 for the node's name. It also asks EKS for the cluster's endpoint and CA, " +
		"unless it is given them. System images come from ECR, which keeps their layers in S3, unless the cluster " +
		"uses another registry. A VPC with no route to the internet needs VPC endpoints for ec2, ecr.api, ecr.dkr " +
		"and s3, with private DNS on and TCP 443 allowed from the nodes. If aws-node has its own IAM role, it also " +
		"needs sts (IRSA) or eks-auth (Pod Identity). A private hosted zone or a Resolver rule can replace private " +
		"DNS. Each endpoint's policy must allow the nodes' calls. For S3, it must allow the bucket of ECR's layers.",
	fix:   "Give the subnet a NAT gateway, or add the missing VPC endpoints.",
	links: []string{userGuide("private-clusters")},
	symptoms: []string{
		"userdata-aborted", "bootstrap-failed", "bootstrap-missing", "kubelet-start-failed", "image-pull-failed",
		"cni-not-ready",
	},
	check: checkServicePaths,
	signatures: []signature{
		{
			loggedBy:  logs.Settings,
			contains:  "Timed out retrieving",
			match:     regexp.MustCompile(`Timed out retrieving .* from (EC2)`),
			clearedBy: logs.Bootstrapped,
			example:   "Timed out retrieving private DNS name from EC2: deadline has elapsed",
			checkedIn: fromPluto,
			fault: fault{
				summary: "Bottlerocket got no answer from the ${1} API, so it never started kubelet.",
				fix: openServiceFix +
					" Bottlerocket waits in the same way if its role is not allowed to call ec2:DescribeInstances.",
				recovery: needsReplacing,
			},
		},
		{
			loggedBy:  logs.Bootstrap,
			kinds:     errkind.NoConnection,
			peers:     errkind.AWS,
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   `Connect timeout on endpoint URL: "https://eks.us-west-2.amazonaws.com/clusters/prod"`,
			checkedIn: fromAWSCLI,
			fault: fault{
				summary:    "${program} could not reach the ${service} API, so kubelet was never set up.",
				fixByCause: true,
				recovery:   needsReplacing,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			kinds:     errkind.NoConnection,
			peers:     errkind.AWS,
			unless:    regexp.MustCompile(`\.ecr\.|ECR`),
			clearedBy: logs.KubeletStarted,
			example: `error listing AWS instances: "RequestError: send request failed\ncaused by: ` +
				`Post "https://ec2.us-west-2.amazonaws.com/": dial tcp 10.0.0.9:443: i/o timeout"`,
			checkedIn: fromKubeletBinary.withVersions("1.17, 1.21"),
			fault: fault{
				summary:    "kubelet could not reach the ${service} API to look up its own instance.",
				fixByCause: true,
			},
		},
		{
			loggedBy:  logs.Nodeadm,
			contains:  "retrying request EC2/",
			match:     regexp.MustCompile(`retrying request (EC2)/`),
			retried:   true,
			clearedBy: logs.Bootstrapped,
			example:   "SDK 2026/03/04 05:00:00 DEBUG retrying request EC2/DescribeInstances, attempt 2",
			checkedIn: fromSDKRetries,
			fault: fault{
				summary:  "nodeadm gets no answer from the ${1} API, and cannot configure kubelet without it.",
				fix:      openServiceFix,
				recovery: needsReplacing,
			},
		},
		{
			loggedBy: logs.Kubelet | logs.Runtime | logs.Script,
			kinds:    errkind.NoConnection,
			peers:    errkind.Registry,
			match:    regexp.MustCompile(`\.` + awsname.DomainPattern + `.*(?:` + systemImage.String() + `)`),
			retried:  true,
			example: "failed to do request: Head " +
				`"https://602401143452.dkr.ecr.us-west-2.amazonaws.com/v2/amazon-k8s-cni/manifests/v1": dial tcp ` +
				"10.0.0.9:443: i/o timeout",
			checkedIn: fromRegistryClient,
			fault: fault{
				effect:     blocksReady,
				summary:    "The node cannot reach ${service}, so it gets no system images.",
				fixByCause: true,
			},
		},
		{
			loggedBy:  logs.Kubelet | logs.Plugin,
			kinds:     errkind.NoConnection,
			peers:     errkind.AWS,
			retried:   true,
			clearedBy: logs.PluginStarted,
			example: `Initialization failure: Post "https://ec2.us-west-2.amazonaws.com/": dial tcp 10.0.0.9:443: ` +
				`i/o timeout`,
			checkedIn: fromIPAMD,
			fault: fault{
				effect:     blocksReady,
				summary:    "${program} cannot reach the ${service} API, so the node stays NotReady.",
				fixByCause: true,
			},
		},
		{
			// Bottlerocket's host containers come from ECR too, and its console shows nothing of kubelet's pulls.
			loggedBy: logs.OtherProgram,
			kinds:    errkind.NoConnection,
			peers:    errkind.Registry | errkind.AWS,
			contains: "ecr",
			retried:  true,
			when:     func(p *pass) bool { return !p.logs.HasLinesOf(logs.Kubelet) },
			example: `time="2026-03-04T05:00:00Z" level=warning msg="failed to pull image. waiting 4s before ` +
				`retrying..." error="Post "https://api.ecr.us-west-2.amazonaws.com/": dial tcp 10.0.0.9:443: ` +
				`i/o timeout"`,
			checkedIn: fromHostContainers,
			fault: fault{
				confidence: possible,
				effect:     blocksReady,
				summary:    "A program on the node cannot reach ${service}, where the system images come from too.",
				fixByCause: true,
			},
		},
	},
})

// checkServicePaths reports what blocks the network path from the nodes' subnets to an AWS service.
func checkServicePaths(p *pass) {
	for _, b := range blockedHops(p) {
		switch {
		case b.stopsAPI():
			continue // the rules for security groups and routes report these
		case b.Obstacle == netpath.GroupInbound || b.Obstacle == netpath.GroupOutbound:
			fix, open := openSecurityGroup(p, b)
			reportBlock(p, b, fix, open)
		case b.Obstacle == netpath.EndpointPolicy:
			reportBlock(p, b, allowInEndpoint(p, b.Hop, b.cutOff[0]))
		case b.Obstacle == netpath.NoRoute && meantToBePrivate(p, b):
			reportMissingEndpoints(p, b)
		}
	}
	for _, from := range tracePaths(p) {
		checkServiceNames(p, from)
	}
}

// reportMissingEndpoints reports the services that a private VPC cannot reach: those with no VPC endpoint, and
// those whose endpoint has private DNS off.
func reportMissingEndpoints(p *pass, b blockedHop) {
	var missing, withoutDNS, commands, fixes []string
	for _, service := range b.cutOff {
		commands = append(commands, addEndpoint(p, service, b.Resource))
		at := slices.IndexFunc(p.cluster.VPC.Endpoints.Value, func(e evidence.Endpoint) bool {
			return e.Service == service && e.State == "available" && !e.Gateway
		})
		if at < 0 {
			missing = append(missing, service)
		} else {
			withoutDNS = append(withoutDNS, p.cluster.VPC.Endpoints.Value[at].ID)
		}
	}
	if len(missing) > 0 {
		b.Problem += " The nodes' subnet has no VPC endpoint for " + joinWords(missing) + "."
		fixes = append(fixes, "Add VPC endpoints for "+joinWords(missing)+
			", with private DNS on and TCP 443 allowed from the nodes.")
	}
	if len(withoutDNS) > 0 {
		fixes = append(fixes, "Turn on private DNS for "+joinWords(withoutDNS)+", and allow TCP 443 from the nodes.")
	}
	reportBlock(p, b, strings.Join(fixes, " "), commands...)
	if len(withoutDNS) > 0 {
		p.faults[len(p.faults)-1].cloudTrail = bySetting(withoutDNS[0], "ec2:ModifyVpcEndpoint", "PrivateDnsEnabled")
	}
}

// checkServiceNames reports the services that a subnet reaches only if the account's own DNS resolves their
// names to a VPC endpoint. A Ready node shows that it does. A route to another network usually leads to such
// endpoints or to a proxy, so it is in doubt only once a node has failed.
func checkServiceNames(p *pass, from *subnetPaths) {
	_, apiIsBlocked := from.paths[0].Block()
	isInSubnet := func(_ *evidence.Group, instance *evidence.Instance) bool { return instance.Subnet == from.subnet }
	if apiIsBlocked || len(p.healthyPeers) > 0 || hasReadyLinuxNode(p.cluster, isInSubnet) {
		return
	}
	hasFailed := !p.isNextLaunch() && p.instance.Node.Known && !isWithinGrace(p)
	f := fault{confidence: possible, effect: blocksReady, subnet: from.subnet}
	var services, endpoints []string
	for _, path := range from.paths {
		hop, dependsOnDNS := path.BlockByName()
		effect, isNeeded := needsDestination(p, path.To)
		isInDoubt := hop.Endpoint != "" || hasFailed
		isRefuted := effect == blocksJoin && p.node() != nil
		if !dependsOnDNS || !isNeeded || !isInDoubt || isRefuted {
			continue
		}
		if services == nil {
			f.evidence = append(f.evidence, citeHop(p, hop))
		}
		if hop.Endpoint != "" {
			endpoints = append(endpoints, hop.Endpoint)
			f.evidence = append(f.evidence, citeField(hop.Endpoint, "PrivateDnsEnabled", "false"))
		}
		services = append(services, path.To)
		f.effect = min(f.effect, effect) // the lower effect stops the node earlier
	}
	if services == nil {
		return
	}
	f.summary = "The nodes cannot reach " + destinationNames(services) +
		", unless a private hosted zone or a Resolver rule points them to a VPC endpoint."
	f.fix = "From the subnet " + from.subnet +
		", check that each service's host name resolves to a private address that answers on TCP 443. "
	f.recovery = recoveryFromOutage(p, services)
	if len(endpoints) == len(services) {
		f.fix += "If not, turn on private DNS for " + joinWords(endpoints) + "."
	} else {
		f.fix += "If not, associate the endpoint's hosted zone or Resolver rule with " + p.cluster.VPC.ID +
			", or give the subnet a route to the internet."
	}
	p.report(f)
}

// addEndpoint is the command that makes a service's VPC endpoint serve the nodes. It changes the endpoint
// if there is one. Otherwise it creates one with the subnets and security groups of another in the VPC.
func addEndpoint(p *pass, service, routeTable string) string {
	vpc := &p.cluster.VPC
	for _, endpoint := range vpc.Endpoints.Value {
		if endpoint.Service != service || endpoint.State != "available" {
			continue
		}
		modify := []string{"ec2", "modify-vpc-endpoint", "--vpc-endpoint-id", endpoint.ID}
		if endpoint.Gateway {
			return awsCommand(p, append(modify, "--add-route-table-ids", routeTable)...)
		}
		return awsCommand(p, append(modify, "--private-dns-enabled")...)
	}
	create := []string{"ec2", "create-vpc-endpoint", "--vpc-id", vpc.ID, "--service-name", endpointService(p, service)}
	if service == "s3" {
		return awsCommand(p, append(create, "--route-table-ids", routeTable)...)
	}
	// The caller has checked that the VPC has an interface endpoint.
	model := vpc.Endpoints.Value[slices.IndexFunc(vpc.Endpoints.Value, isInterfaceEndpoint)]
	create = append(create, "--vpc-endpoint-type", "Interface", "--private-dns-enabled")
	create = slices.Concat(create, []string{"--subnet-ids"}, model.Subnets)
	create = slices.Concat(create, []string{"--security-group-ids"}, model.SecurityGroups)
	return awsCommand(p, create...)
}

// endpointService is the full name of a service's VPC endpoint, such as com.amazonaws.us-west-2.ec2. Outside the
// commercial partition, some names start with the partition's own domain: ECR's always, EC2's in some isolated
// regions, and all but S3's in China.
func endpointService(p *pass, service string) string {
	partition := p.cluster.Partition
	region := p.cluster.Region
	ownEC2 := service == "ec2" && (partition == "aws-iso" || region == "us-isob-east-1")
	ownInChina := partition == "aws-cn" && service != "s3"
	if !strings.HasPrefix(service, "ecr.") && !ownInChina && !ownEC2 {
		partition = awsname.Commercial
	}
	return awsname.PartitionNamed(partition).ReversedDomain() + "." + region + "." + service
}
