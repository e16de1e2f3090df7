package analyzers

import (
	"net/netip"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

const apiTimeout = `"Unable to register node with API server" err="Post \"` + endpoint + `/api/v1/nodes\": dial tcp 10.0.0.9:443: i/o timeout"`

func (a *account) ownSecurityGroup() {
	a.template.SecurityGroups = []string{"sg-nodes"}
	a.instances(func(i *evidence.Instance) { i.SecurityGroups = a.template.SecurityGroups })
}

func (a *account) admitToControlPlane(rule evidence.GroupRule) {
	rule.Ports = evidence.Ports{From: 443, To: 443}
	a.vpc.SecurityGroups.Value[1].Inbound = []evidence.GroupRule{rule}
}

func (a *account) defaultRoute(routes ...evidence.Route) {
	table := &a.vpc.RouteTables.Value[0]
	table.Routes = append(table.Routes[:1], routes...)
}

func (a *account) endpoints(services ...string) {
	a.defaultRoute()
	for _, service := range services {
		a.vpc.Endpoints.Value = append(a.vpc.Endpoints.Value, evidence.Endpoint{
			ID:             "vpce-" + service,
			Service:        service,
			State:          "available",
			Gateway:        service == "s3",
			PrivateDNS:     service != "s3",
			Subnets:        []string{"subnet-core"},
			SecurityGroups: []string{"sg-cluster"},
			RouteTables:    []string{"rtb-app"},
		})
	}
}

func (a *account) privateDNSOff() {
	a.endpoints("ec2", "ecr.api", "ecr.dkr", "s3")
	a.vpc.Endpoints.Value[0].PrivateDNS = false
}

// hub leaves the nodes no way out but to another private network.
func (a *account) hub(through string) {
	a.defaultRoute(evidence.Route{CIDR: cidrs("10.9.0.0/16")[0], Target: through})
}

func cidrs(cidr string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(cidr)} }

func aclRule(number int, allow bool, cidr string, from, to int) evidence.ACLRule {
	return evidence.ACLRule{
		Number: number,
		Allow:  allow,
		CIDR:   netip.MustParsePrefix(cidr),
		Ports:  evidence.Ports{From: from, To: to},
	}
}

var _ = addExamples("security-group-blocks",
	accountExample{
		name:   "own-group-not-admitted",
		change: func(a *account) { a.missing(); a.ownSecurityGroup(); a.logs(apiTimeout) },
		want:   want("error security-group-blocks", "error endpoint-unreachable consequence"),
		says:   want("Add the cluster security group, sg-cluster", "from subnet-app"),
	},
	accountExample{
		name: "only-https-is-missing", change: (*account).lacksOnlyHTTPS, want: want("error security-group-blocks"),
		says: want("authorize-security-group-ingress --group-id sg-cluster", "GroupId=sg-nodes", "--region us-west-2"),
	},
	accountExample{
		name:   "no-outbound-rule",
		change: func(a *account) { a.missing(); a.vpc.SecurityGroups.Value[0].Outbound = nil },
		want:   want("error security-group-blocks"),
		says:   want("authorize-security-group-egress", "the API server, EC2"),
	},
	accountExample{
		name:   "ready-nodes-lower-it",
		change: (*account).ownSecurityGroup,
		want:   want("warning security-group-blocks possible"),
	},
	accountExample{
		name:   "audit-keeps-it",
		change: func(a *account) { a.audit(); a.ownSecurityGroup() },
		want:   want("error security-group-blocks predicted"),
	},
	accountExample{name: "by-reference-ok", change: func(a *account) {
		a.scaledToZero()
		a.ownSecurityGroup()
		a.admitToControlPlane(evidence.GroupRule{Groups: []string{"sg-nodes"}})
	}, verdict: Healthy},
	accountExample{name: "by-prefix-list-ok", change: func(a *account) {
		a.scaledToZero()
		a.ownSecurityGroup()
		a.admitToControlPlane(evidence.GroupRule{PrefixLists: []string{"pl-1"}})
		a.vpc.PrefixLists = map[string][]netip.Prefix{"pl-1": cidrs("10.0.0.0/8")}
	}},
	accountExample{name: "prefix-list-of-others", change: func(a *account) {
		a.scaledToZero()
		a.ownSecurityGroup()
		a.admitToControlPlane(evidence.GroupRule{PrefixLists: []string{"pl-1"}})
		a.vpc.PrefixLists = map[string][]netip.Prefix{"pl-1": cidrs("192.168.0.0/16")}
	}, want: want("error security-group-blocks")},
	accountExample{name: "unread-prefix-list-ok", change: func(a *account) {
		a.missing()
		a.ownSecurityGroup()
		a.admitToControlPlane(evidence.GroupRule{PrefixLists: []string{"pl-1"}})
	}, verdict: Inconclusive},
	accountExample{
		name:   "public-endpoint-ok",
		change: func(a *account) { a.scaledToZero(); a.ownSecurityGroup(); a.cluster.Access.Value.Private = false },
	},
)

var _ = addExamples("nacl-blocks",
	accountExample{
		name: "replies",
		change: func(a *account) {
			a.missing()
			a.vpc.ACLs.Value[0].Inbound = []evidence.ACLRule{aclRule(100, true, "0.0.0.0/0", 443, 443)}
		},
		want: want("error nacl-blocks"),
		says: want("on ports 32768-60999", "--network-acl-id acl-app --ingress",
			"From=1024,To=65535 --cidr-block 0.0.0.0/0"),
	},
	accountExample{
		name: "deny-before-allow", change: func(a *account) {
			a.missing()
			a.vpc.ACLs.Value[1].Inbound = []evidence.ACLRule{
				allowAll[0],
				aclRule(89, true, "192.168.0.0/16", 0, 65535),
				aclRule(90, false, "10.0.64.0/18", 0, 65535),
			}
		},
		want: want("error nacl-blocks"), says: want("rule 90 of the network ACL acl-core denies", "--rule-number 88"),
	},
	accountExample{
		name: "nat-subnet", change: func(a *account) { a.missing(); a.vpc.ACLs.Value[2].Outbound = nil },
		want: want("error nacl-blocks"), says: want("acl-public has no outbound rule", "cannot reach EC2"),
	},
	accountExample{name: "deny-after-allow-ok", change: func(a *account) {
		a.scaledToZero()
		a.vpc.ACLs.Value[1].Inbound = []evidence.ACLRule{aclRule(110, false, "10.0.64.0/18", 0, 65535), allowAll[0]}
	}},
	accountExample{name: "linux-range-alone-ok", change: func(a *account) {
		a.scaledToZero()
		a.vpc.ACLs.Value[0].Inbound = []evidence.ACLRule{
			aclRule(90, false, "0.0.0.0/0", 3389, 3389),
			aclRule(100, true, "0.0.0.0/0", 32768, 61000),
		}
	}},
)

var _ = addExamples("no-egress-route",
	accountExample{
		name: "blackhole",
		change: func(a *account) {
			a.missing()
			a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "nat-gone", Blackhole: true})
		},
		want: want("error no-egress-route"),
		says: want("blackhole", "replace-route --route-table-id rtb-app", "--nat-gateway-id nat-1"),
	},
	accountExample{
		name: "each-subnet-has-its-own-table",
		change: func(a *account) {
			a.missing()
			a.defaultRoute()
			second := a.vpc.RouteTables.Value[0]
			second.ID = "rtb-second"
			second.Main = false
			second.Subnets = []string{"subnet-core"}
			a.vpc.RouteTables.Value = append(a.vpc.RouteTables.Value, second)
			a.group.Subnets = append(a.group.Subnets, "subnet-core")
		},
		want: want("error no-egress-route"),
		says: want("In the route table rtb-app", "Fix rtb-second too."),
	},
	accountExample{
		name:   "own-image-may-hide-a-proxy",
		change: func(a *account) { a.audit(); a.ownImage(); a.defaultRoute() },
		want:   want("warning no-egress-route possible"),
	},
	accountExample{name: "own-image-and-a-blackhole", change: func(a *account) {
		a.audit()
		a.ownImage()
		a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "nat-gone", Blackhole: true})
	}, want: want("error no-egress-route")},
	accountExample{
		name:   "no-route",
		change: func(a *account) { a.missing(); a.defaultRoute() },
		want:   want("error no-egress-route"),
		says:   want("create-route"),
	},
	accountExample{
		name:   "no-public-address",
		change: func(a *account) { a.missing(); a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "igw-1"}) },
		want:   want("error no-egress-route"),
		says:   want("--map-public-ip-on-launch"),
	},
	accountExample{
		name:   "nat-in-private-subnet",
		change: func(a *account) { a.missing(); a.vpc.NATGateways.Value[0].Subnet = "subnet-core" },
		want:   want("error no-egress-route"),
		says:   want("routes back to it"),
	},
	accountExample{
		name:    "transit-gateway-ok",
		change:  func(a *account) { a.missing(); a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "tgw-1"}) },
		verdict: Inconclusive,
	},
	accountExample{
		name:   "guardduty-endpoint-alone",
		change: func(a *account) { a.missing(); a.endpoints("guardduty-data") },
		want:   want("error no-egress-route"),
	},
	accountExample{
		name:   "unread-endpoints-ok",
		change: func(a *account) { a.scaledToZero(); a.defaultRoute(); a.vpc.Endpoints.Known = false },
	},
	accountExample{name: "public-address-from-template-ok", change: func(a *account) {
		a.scaledToZero()
		a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "igw-1"})
		a.template.PublicAddress = evidence.Known(true)
	}},
)

// blockPublicAccess turns it on under a group that has yet to launch.
func (a *account) blockPublicAccess(mode string, exclusions ...evidence.Exclusion) {
	a.scaledToZero()
	for i := range a.vpc.Subnets.Value {
		a.vpc.Subnets.Value[i].PublicAccessBlock = mode
	}
	a.vpc.Exclusions = evidence.Known(exclusions)
}

func (a *account) inPublicSubnet() {
	a.group.Subnets = []string{"subnet-public"}
	a.template.PublicAddress = evidence.Known(true)
}

var _ = addExamples("no-egress-route",
	accountExample{
		name:   "public-access-blocked-both-ways",
		change: func(a *account) { a.blockPublicAccess(evidence.BlockBidirectional) },
		want:   want("error no-egress-route predicted"),
		says:   want("Block Public Access", "--subnet-id subnet-public --internet-gateway-exclusion-mode allow-egress"),
	},
	accountExample{name: "another-subnet-is-excluded", change: func(a *account) {
		a.blockPublicAccess(evidence.BlockBidirectional, evidence.Exclusion{Resource: "subnet-core"})
	}, want: want("error no-egress-route")},
	accountExample{name: "regional-nat-is-blocked", change: func(a *account) {
		a.blockPublicAccess(evidence.BlockBidirectional)
		a.vpc.NATGateways.Value[0].Subnet = ""
	}, want: want("error no-egress-route"), says: want("--vpc-id vpc-1")},
	accountExample{
		name:   "ingress-blocked-without-nat",
		change: func(a *account) { a.blockPublicAccess(evidence.BlockIngress); a.inPublicSubnet() },
		want:   want("error no-egress-route"),
		says:   want("block-ingress", "behind a NAT gateway"),
	},
	accountExample{
		name:    "ingress-blocked-behind-nat-ok",
		change:  func(a *account) { a.blockPublicAccess(evidence.BlockIngress) },
		verdict: Healthy,
	},
	accountExample{name: "nat-subnet-is-excluded-ok", change: func(a *account) {
		a.blockPublicAccess(evidence.BlockBidirectional, evidence.Exclusion{
			Resource:   "subnet-public",
			EgressOnly: true,
		})
	}, verdict: Healthy},
	accountExample{name: "vpc-is-excluded-ok", change: func(a *account) {
		a.blockPublicAccess(evidence.BlockIngress, evidence.Exclusion{Resource: "vpc-1"})
		a.inPublicSubnet()
	}, verdict: Healthy},
	accountExample{name: "own-subnet-alone-is-excluded-ok", change: func(a *account) {
		a.blockPublicAccess(evidence.BlockBidirectional, evidence.Exclusion{Resource: "subnet-app"})
	}},
	accountExample{name: "egress-exclusion-without-nat-ok", change: func(a *account) {
		a.blockPublicAccess(evidence.BlockBidirectional, evidence.Exclusion{
			Resource:   "subnet-public",
			EgressOnly: true,
		})
		a.inPublicSubnet()
	}},
	accountExample{
		name:   "unread-exclusions-ok",
		change: func(a *account) { a.blockPublicAccess(evidence.BlockBidirectional); a.vpc.Exclusions.Known = false },
	},
	accountExample{name: "public-access-blocked-and-unneeded-ok", change: func(a *account) {
		a.blockPublicAccess(evidence.BlockBidirectional)
		a.endpoints("ec2", "ecr.api", "ecr.dkr", "s3")
		a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "nat-1"})
	}, verdict: Healthy},
)

var _ = addExamples("public-access-cidr",
	accountExample{name: "nat-not-listed", change: func(a *account) {
		a.missing()
		a.cluster.Access.Value.Private = false
		a.cluster.Access.Value.PublicCIDRs = []string{"192.0.2.0/24"}
	}, want: want("error public-access-cidr"), says: want("publicAccessCidrs=192.0.2.0/24,203.0.113.10/32")},
	accountExample{name: "nat-listed-ok", change: func(a *account) {
		a.scaledToZero()
		a.cluster.Access.Value.Private = false
		a.cluster.Access.Value.PublicCIDRs = []string{"203.0.113.0/24"}
	}},
	accountExample{
		name:   "private-access-ok",
		change: func(a *account) { a.scaledToZero(); a.cluster.Access.Value.PublicCIDRs = []string{"192.0.2.0/24"} },
	},
)

// endpointsMissingIn is a private VPC of the region with an endpoint for STS alone.
func endpointsMissingIn(partition, region string, names ...string) accountExample {
	return accountExample{name: "endpoints-missing-in-" + region, change: func(a *account) {
		a.missing()
		a.endpoints("sts")
		a.cluster.Partition = partition
		a.cluster.Region = region
	}, want: want("error aws-api-unreachable"), says: append(names, "name com.amazonaws."+region+".s3")}
}

var _ = addExamples("aws-api-unreachable",
	endpointsMissingIn("aws-us-gov", "us-gov-west-1", "name com.amazonaws.us-gov-west-1.ecr.api"),
	endpointsMissingIn("aws-cn", "cn-north-1", "cn.com.amazonaws.cn-north-1.ecr.api",
		"cn.com.amazonaws.cn-north-1.ec2"),
	endpointsMissingIn("aws-eusc", "eusc-de-east-1", "eu.amazonaws.eusc-de-east-1.ecr.dkr",
		"com.amazonaws.eusc-de-east-1.ec2"),
	endpointsMissingIn("aws-iso", "us-iso-west-1", "gov.ic.c2s.us-iso-west-1.ecr.api", "gov.ic.c2s.us-iso-west-1.ec2"),
	endpointsMissingIn("aws-iso-b", "us-isob-east-1", "gov.sgov.sc2s.us-isob-east-1.ec2"),
	endpointsMissingIn("aws-iso-b", "us-isob-west-1", "gov.sgov.sc2s.us-isob-west-1.ecr.api",
		"com.amazonaws.us-isob-west-1.ec2"),
	endpointsMissingIn("aws-iso-e", "eu-isoe-west-1", "uk.adc-e.cloud.eu-isoe-west-1.ecr.api"),
	endpointsMissingIn("aws-iso-f", "us-isof-south-1", "gov.ic.hci.csp.us-isof-south-1.ecr.api"),
	accountExample{
		name: "endpoint-missing", change: func(a *account) { a.missing(); a.endpoints("ecr.api", "ecr.dkr", "s3") },
		want: want("error aws-api-unreachable"), says: want("--service-name com.amazonaws.us-west-2.ec2"),
	},
	accountExample{
		name:    "private-dns-off",
		change:  func(a *account) { a.missing(); a.privateDNSOff() },
		want:    want("warning aws-api-unreachable possible"),
		says:    want("From the subnet subnet-app", "private DNS for vpce-ec2"),
		verdict: Inconclusive,
	},
	accountExample{
		name:   "private-dns-off-before-any-launch",
		change: func(a *account) { a.audit(); a.scaledToZero(); a.privateDNSOff() },
		want:   want("warning aws-api-unreachable possible"),
	},
	accountExample{
		name: "private-dns-off-and-closed",
		change: func(a *account) {
			a.missing()
			a.privateDNSOff()
			a.vpc.Endpoints.Value[0].SecurityGroups = []string{"sg-extra"}
		},
		want: want("error aws-api-unreachable"),
		says: want("the nodes cannot connect to it", "--vpc-endpoint-id vpce-ec2 --private-dns-enabled"),
	},
	accountExample{
		name:    "own-hosted-zone-ok",
		change:  func(a *account) { a.audit(); a.privateDNSOff() },
		verdict: Healthy,
	},
	accountExample{name: "own-hosted-zone-serves-a-neighbour-ok", change: func(a *account) {
		a.audit()
		a.privateDNSOff()
		idle := *a.group
		idle.Name = "idle"
		idle.Desired.Value = 0
		idle.Instances.Value = nil
		a.cluster.Groups = append(a.cluster.Groups, idle)
	}, verdict: Healthy},
	accountExample{name: "own-hosted-zone-and-no-way-out-ok", change: func(a *account) {
		a.audit()
		a.endpoints("ec2", "ecr.api", "ecr.dkr", "s3")
		a.vpc.Endpoints.Value[3].Gateway = false
		a.vpc.SecurityGroups.Value[0].Outbound = []evidence.GroupRule{{Ports: allPorts, CIDRs: cidrs("10.0.0.0/16")}}
		a.vpc.Endpoints.Value = append(a.vpc.Endpoints.Value, evidence.Endpoint{
			ID:          "vpce-gateway",
			Service:     "s3",
			State:       "available",
			Gateway:     true,
			RouteTables: []string{"rtb-app"},
		})
	}, verdict: Healthy},
	accountExample{
		name:    "hub-and-no-node",
		change:  func(a *account) { a.missing(); a.hub("tgw-1") },
		want:    want("warning aws-api-unreachable possible"),
		says:    want("EC2, ECR", "Resolver rule with vpc-1"),
		verdict: Inconclusive,
	},
	accountExample{
		name:    "hub-ok",
		change:  func(a *account) { a.audit(); a.scaledToZero(); a.hub("pcx-1") },
		verdict: Healthy,
	},
	accountExample{
		name:    "hub-behind-a-firewall-ok",
		change:  func(a *account) { a.audit(); a.hub("vpce-firewall") },
		verdict: Healthy,
	},
	accountExample{name: "own-resolver-may-lead-to-the-hub-ok", change: func(a *account) {
		a.audit()
		a.endpoints("ec2")
		a.hub("tgw-1")
		a.vpc.Endpoints.Value[0].SecurityGroups = []string{"sg-extra"}
		a.vpc.DHCP.Value.Servers = []string{"10.9.0.2"}
	}, verdict: Healthy},
	accountExample{
		name: "endpoint-closed",
		change: func(a *account) {
			a.notReady()
			a.endpoints("ec2", "ecr.api", "ecr.dkr", "s3")
			a.vpc.Endpoints.Value[2].SecurityGroups = []string{"sg-extra"}
		},
		want: want("error aws-api-unreachable", "error cni-not-ready consequence"),
		says: want("ecr.dkr", "--group-id sg-extra"),
	},
	accountExample{name: "own-resolver-may-pass-the-endpoint-by-ok", change: func(a *account) {
		a.scaledToZero()
		a.endpoints("ec2")
		a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "nat-1"})
		a.vpc.Endpoints.Value[0].SecurityGroups = []string{"sg-extra"}
		a.vpc.DHCP.Value.Servers = []string{"10.9.0.2"}
	}},
	accountExample{
		name:   "no-sts-or-eks-ok",
		change: func(a *account) { a.scaledToZero(); a.endpoints("ec2", "ecr.api", "ecr.dkr", "s3") },
	},
)

var _ = addExamples("endpoint-unreachable",
	accountExample{
		name:   "timeouts",
		change: func(a *account) { a.missing(); a.logs(apiTimeout) },
		want:   want("error endpoint-unreachable confirmed"),
	},
	accountExample{name: "probe", change: func(a *account) {
		a.missing()
		a.first().Machine = &evidence.Machine{
			Source: "i-1",
			Probes: []evidence.Probe{
				{Kind: evidence.ProbeDNS, OK: true},
				{Kind: evidence.ProbeTCP, Target: "10.0.0.9:443"},
			},
		}
	}, want: want("error endpoint-unreachable")},
	accountExample{name: "ready-since-ok", change: func(a *account) { a.logs(apiTimeout) }, verdict: Healthy},
)

var _ = addExamples("dns-resolution",
	accountExample{
		name:   "support-off",
		change: func(a *account) { a.missing(); a.vpc.DNSSupport.Value = false },
		want:   want("error dns-resolution"),
		says:   want(`--enable-dns-support '{"Value":true}'`),
	},
	accountExample{name: "no-such-host", change: func(a *account) {
		a.missing()
		a.logs(`Post "` + endpoint + `/api/v1/nodes": dial tcp: lookup ` + endpoint[len("https://"):] + ` on 10.9.0.2:53: no such host`)
	}, want: want("error dns-resolution")},
	accountExample{
		name:   "own-servers-ok",
		change: func(a *account) { a.vpc.DHCP.Value.Servers = []string{"10.9.0.2"} },
	},
)

// servers gives the cluster one endpoint, and the user data another.
func (a *account) servers(own, given string) {
	a.scaledToZero()
	a.cluster.Endpoint = own
	a.userData(strings.Replace(a.template.UserData.Value.Text, endpoint, given, 1))
}

var _ = addExamples("cluster-identity-mismatch",
	accountExample{name: "dual-stack-of-another-cluster", change: func(a *account) {
		a.servers("https://AAAA.gr7.eks-cluster.us-west-2.api.aws", "https://BBBB.gr7.eks-cluster.us-west-2.api.aws")
	}, want: want("error cluster-identity-mismatch predicted")},
	accountExample{name: "dual-stack-in-china", change: func(a *account) {
		a.servers("https://AAAA.yl4.cn-north-1.eks.amazonaws.com.cn",
			"https://BBBB.yl4.eks-cluster.cn-north-1.api.amazonwebservices.com.cn")
	}, want: want("error cluster-identity-mismatch predicted")},
	accountExample{name: "dual-stack-of-this-cluster-ok", change: func(a *account) {
		a.servers("https://AAAA.gr7.eks-cluster.us-west-2.api.aws", "https://AAAA.gr7.us-west-2.eks.amazonaws.com")
	}},
)
