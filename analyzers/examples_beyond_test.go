package analyzers

import (
	"net/netip"

	"eksjoin-doctor/internal/evidence"
)

const ec2Timeout = `operation error EC2: DescribeInstances, request send failed, ` +
	`Post "https://ec2.us-west-2.amazonaws.com/": dial tcp 10.9.0.7:443: i/o timeout`

// cutOff leaves the nodes out, with a log in which kubelet cannot reach EC2.
func (a *account) cutOff() {
	a.missing()
	a.logs(ec2Timeout)
}

// transit sends the default route through a gateway and an egress VPC, with every route in place.
func (a *account) transit(change func(transit *evidence.Transit, exit *evidence.VPC)) {
	home := cidrs("10.0.0.0/16")[0]
	exit := healthyVPC()
	exit.ID = "vpc-exit"
	for i := range exit.RouteTables.Value {
		table := &exit.RouteTables.Value[i]
		table.ID += "-exit"
		table.Routes[0].CIDR = cidrs("10.9.0.0/16")[0]
	}
	public := &exit.RouteTables.Value[1]
	public.Routes = append(public.Routes, evidence.Route{CIDR: cidrs("10.0.0.0/8")[0], Target: "tgw-1"})
	core := evidence.Known([]string{"subnet-core"})
	transit := evidence.Transit{
		Attachments: []evidence.Attachment{
			{
				ID:       "tgw-attach-home",
				Type:     "vpc",
				Resource: "vpc-1",
				State:    "available",
				Table:    "tgw-rtb-out",
				Subnets:  core,
			},
			{
				ID:       "tgw-attach-exit",
				Type:     "vpc",
				Resource: exit.ID,
				State:    "available",
				Table:    "tgw-rtb-back",
				Subnets:  core,
			},
		},
		Tables: map[string][]evidence.Route{
			"tgw-rtb-out": {
				{CIDR: anywhere, Target: "tgw-attach-exit"},
				{CIDR: cidrs("10.99.0.0/16")[0], Blackhole: true},
			},
			"tgw-rtb-back": {{CIDR: home, Target: "tgw-attach-home"}},
		},
	}
	change(&transit, &exit)
	a.names(nil)
	a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "tgw-1"})
	a.vpc.Transits = map[string]evidence.Transit{"tgw-1": transit}
	a.vpc.Exits = map[string]evidence.VPC{exit.ID: exit}
}

func viaTransit(change func(*evidence.Transit, *evidence.VPC)) func(*account) {
	return func(a *account) {
		a.scaledToZero()
		a.transit(change)
	}
}

var _ = addExamples("no-egress-route",
	accountExample{
		name: "forwarded-names-still-need-a-route", change: func(a *account) {
			a.scaledToZero()
			a.defaultRoute()
			rule := forwarding("")
			rule.Services = []string{"ec2", "ecr.api", "ecr.dkr", "s3"}
			a.names(nil, rule)
		},
		want: want("error no-egress-route"),
	},
	accountExample{name: "transit-ok", change: viaTransit(func(*evidence.Transit, *evidence.VPC) {}), verdict: Healthy},
	accountExample{
		name:   "transit-has-no-route-back",
		change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) { t.Tables["tgw-rtb-back"] = nil }),
		want:   want("error no-egress-route"),
		says: want("create-transit-gateway-route --transit-gateway-route-table-id tgw-rtb-back " +
			"--destination-cidr-block 10.0.0.0/16 --transit-gateway-attachment-id tgw-attach-home"),
	},
	accountExample{
		name: "transit-sends-replies-out-again",
		change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) {
			t.Tables["tgw-rtb-back"] = t.Tables["tgw-rtb-out"]
		}),
		want: want("error no-egress-route"), says: want("no route back"),
	},
	accountExample{
		name: "transit-blackholes-the-subnet",
		change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) {
			t.Tables["tgw-rtb-back"] = append(t.Tables["tgw-rtb-back"],
				evidence.Route{CIDR: cidrs("10.0.64.0/19")[0], Blackhole: true})
		}),
		want: want("error no-egress-route"), says: want("replace-transit-gateway-route", "10.0.64.0/19"),
	},
	accountExample{
		name:   "transit-has-no-default-route",
		change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) { t.Tables["tgw-rtb-out"] = nil }),
		want:   want("error no-egress-route"), says: want("tgw-rtb-out, route 0.0.0.0/0"),
	},
	accountExample{
		name: "attachment-lacks-the-zone",
		change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) {
			t.Attachments[0].Subnets.Value = []string{"subnet-public"}
		}),
		want: want("error no-egress-route"), says: want("no subnet in us-west-2a", "--add-subnet-ids subnet-app"),
	},
	accountExample{
		name:   "attachment-awaits-acceptance",
		change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) { t.Attachments[0].State = "pendingAcceptance" }),
		want:   want("error no-egress-route"), says: want("pendingAcceptance"),
	},
	accountExample{
		name:   "attachment-has-no-table",
		change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) { t.Attachments[0].Table = "" }),
		want:   want("error no-egress-route"), says: want("Associate the attachment tgw-attach-home"),
	},
	accountExample{
		name: "egress-vpc-has-no-route-back",
		change: viaTransit(func(_ *evidence.Transit, exit *evidence.VPC) {
			exit.RouteTables.Value[1].Routes = exit.RouteTables.Value[1].Routes[:2]
		}),
		want: want("error no-egress-route"),
		says: want("--route-table-id rtb-public-exit --destination-cidr-block 10.0.0.0/16 --transit-gateway-id tgw-1"),
	},
	accountExample{
		name: "egress-vpc-has-no-nat",
		change: viaTransit(func(_ *evidence.Transit, exit *evidence.VPC) {
			exit.RouteTables.Value[0].Routes[1].Target = "igw-1"
		}),
		want: want("error no-egress-route"), says: want("rtb-app-exit", "and not to a NAT gateway"),
	},
	accountExample{
		name: "replies-through-inspection-ok",
		change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) {
			t.Tables["tgw-rtb-back"] = []evidence.Route{{CIDR: anywhere, Target: "tgw-attach-firewall"}}
		}),
	},
	accountExample{name: "replies-by-prefix-list-ok", change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) {
		t.Tables["tgw-rtb-back"] = []evidence.Route{{PrefixList: "pl-1", Target: "tgw-attach-home"}}
	})},
	accountExample{name: "unread-transit-table-ok", change: viaTransit(func(t *evidence.Transit, _ *evidence.VPC) {
		delete(t.Tables, "tgw-rtb-back")
	})},
)

// names says that the zones and rules were read, and that these are all that there are.
func (a *account) names(zones []evidence.Zone, rules ...evidence.ResolverRule) {
	a.vpc.Zones = evidence.Known(zones)
	a.vpc.ResolverRules = evidence.Known(rules)
}

func ec2Zone(answer evidence.Answer) []evidence.Zone {
	return []evidence.Zone{{
		ID: "Z1", Domain: "ec2.us-west-2.amazonaws.com", Services: []string{"ec2"},
		Answers: map[string]evidence.Answer{"ec2": answer},
	}}
}

func addresses(address string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(address)} }

func forwarding(domain string) evidence.ResolverRule {
	return evidence.ResolverRule{
		ID: "rslvr-rr-1", Domain: domain, Services: []string{"ec2"}, Forwards: true, Servers: addresses("192.168.0.53"),
	}
}

const ec2Unresolved = `Post "https://ec2.us-west-2.amazonaws.com/": dial tcp: ` +
	`lookup ec2.us-west-2.amazonaws.com on 10.0.0.2:53: server misbehaving`

var _ = addExamples("dns-resolution",
	accountExample{
		name: "zone-gives-an-address-with-no-route", change: func(a *account) {
			a.scaledToZero()
			a.names(ec2Zone(evidence.Answer{Addresses: addresses("10.9.0.7")}))
		},
		want: want("error dns-resolution"), says: want("Z1", "10.9.0.7"),
	},
	accountExample{
		name: "zone-lacks-the-record", change: func(a *account) {
			a.scaledToZero()
			a.names(ec2Zone(evidence.Answer{}))
		},
		want: want("error dns-resolution"), says: want("Add a record for EC2 to the hosted zone Z1"),
	},
	accountExample{name: "zone-leads-to-a-peer-ok", change: func(a *account) {
		a.scaledToZero()
		a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "nat-1"}, evidence.Route{
			CIDR:   cidrs("10.9.0.0/16")[0],
			Target: "pcx-1",
		})
		a.names(ec2Zone(evidence.Answer{Addresses: addresses("10.9.0.7")}))
	}},
	accountExample{name: "zone-leads-to-own-endpoint-ok", change: func(a *account) {
		a.scaledToZero()
		a.privateDNSOff()
		a.names(ec2Zone(evidence.Answer{Alias: true, Endpoint: "vpce-ec2"}))
	}, verdict: Healthy},
	accountExample{name: "rule-wins-over-a-stale-zone-ok", change: func(a *account) {
		a.scaledToZero()
		a.names(ec2Zone(evidence.Answer{}), forwarding("ec2.us-west-2.amazonaws.com"))
	}},
	accountExample{
		name: "zone-wins-over-a-wider-rule", change: func(a *account) {
			a.scaledToZero()
			a.names(ec2Zone(evidence.Answer{}), forwarding("amazonaws.com"))
		},
		want: want("error dns-resolution"), says: want("Z1"),
	},
	accountExample{
		name: "forwarded-name-does-not-resolve", change: func(a *account) {
			a.missing()
			a.logs(ec2Unresolved)
			a.names(nil, forwarding(""))
		},
		want: want("error dns-resolution"), says: want("Check the Resolver rule rslvr-rr-1"),
	},
)

func (a *account) endpointPolicy(service, action string, decision evidence.Decision) {
	a.endpoints("ec2", "ecr.api", "ecr.dkr", "s3")
	for i, endpoint := range a.vpc.Endpoints.Value {
		if endpoint.Service == service {
			a.vpc.Endpoints.Value[i].Decisions = map[string]evidence.Decision{action: decision}
		}
	}
}

var _ = addExamples("aws-api-unreachable",
	accountExample{
		name: "another-account-hides-the-hop", change: func(a *account) {
			a.cutOff()
			a.transit(func(t *evidence.Transit, _ *evidence.VPC) { t.Owner = "444455556666" })
		},
		want: want("error aws-api-unreachable"), says: want("owner of the account 444455556666 to check the transit gateway tgw-1"),
	},
	accountExample{
		name: "the-route-is-sound", change: (*account).cutOff,
		want: want("error aws-api-unreachable"), says: want("now let this traffic through"),
	},
	accountExample{
		name: "no-zone-leads-to-the-endpoint", change: func(a *account) {
			a.scaledToZero()
			a.privateDNSOff()
			a.names(nil)
		},
		want: want("error aws-api-unreachable"), says: want("--private-dns-enabled"),
	},
	accountExample{
		name: "endpoint-policy-omits-the-layers", change: func(a *account) {
			a.scaledToZero()
			a.endpointPolicy("s3", "s3:GetObject", evidence.ImplicitDeny)
		},
		want: want("error aws-api-unreachable"), says: want("vpce-s3", "prod-us-west-2-starport-layer-bucket/*"),
	},
	accountExample{name: "endpoint-policy-with-a-condition-ok", change: func(a *account) {
		a.scaledToZero()
		a.endpointPolicy("ec2", "ec2:DescribeInstances", evidence.Undecided)
	}, verdict: Healthy},
)

const ec2Denied = "error listing AWS instances: UnauthorizedOperation: User: arn:aws:sts::111122223333:" +
	"assumed-role/app-node/i-1 is not authorized to perform: ec2:DescribeInstances"

func deniedBy(change func(*account, *evidence.Role)) func(*account) {
	return func(a *account) {
		a.missing()
		a.logs(ec2Denied)
		a.role(func(role *evidence.Role) { change(a, role) })
	}
}

var _ = addExamples("node-role-permissions",
	accountExample{
		name: "the-role-has-it-already", change: deniedBy(func(*account, *evidence.Role) {}),
		want: want("error node-role-permissions"), says: want("allows ec2:DescribeInstances already"),
	},
	accountExample{
		name: "an-endpoint-may-deny-it", change: deniedBy(func(a *account, _ *evidence.Role) {
			a.endpointPolicy("ec2", "ec2:DescribeInstances", evidence.Undecided)
		}),
		want: want("error node-role-permissions"), says: want("policy of the VPC endpoint vpce-ec2"),
	},
	accountExample{
		name: "the-boundary-is-named", change: deniedBy(func(_ *account, role *evidence.Role) {
			role.Boundary = "arn:aws:iam::111122223333:policy/fence"
			role.Decisions["ec2:DescribeInstances"] = evidence.BoundaryDeny
		}),
		want: want("error node-role-permissions"), says: want("in fence, the permissions boundary of app-node"),
	},
	accountExample{
		name: "the-denying-policy-is-named", change: deniedBy(func(_ *account, role *evidence.Role) {
			role.DeniedBy = map[string]string{"ec2:DescribeInstances": "no-ec2"}
			role.Decisions["ec2:DescribeInstances"] = evidence.ExplicitDeny
		}),
		want: want("error node-role-permissions"), says: want("from the policy no-ec2 of the role app-node"),
	},
)

// dualStack makes an IPv6 cluster of a group at zero. Its network ACLs have no IPv6 rules.
func (a *account) dualStack() {
	a.scaledToZero()
	a.cluster.ServiceCIDR = "fd00:1::/108"
	a.template.UserData = evidence.Fact[evidence.Document]{}
	a.vpc.CIDRs.Value = append(a.vpc.CIDRs.Value, cidrs("2001:db8::/56")...)
	for i, cidr := range []string{"2001:db8::/64", "2001:db8:0:1::/64", "2001:db8:0:2::/64"} {
		a.vpc.Subnets.Value[i].IPv6 = cidrs(cidr)[0]
		a.vpc.Subnets.Value[i].HasIPv6 = true
		a.vpc.Subnets.Value[i].AssignsIPv6 = true
	}
	for i := range a.vpc.SecurityGroups.Value {
		a.vpc.SecurityGroups.Value[i].Outbound = []evidence.GroupRule{{
			Ports: allPorts,
			CIDRs: append(cidrs("::/0"), anywhere),
		}}
	}
}

func (a *account) openACLsToIPv6() {
	both := []evidence.ACLRule{allowAll[0], aclRule(101, true, "::/0", 0, 65535)}
	for i := range a.vpc.ACLs.Value {
		a.vpc.ACLs.Value[i].Inbound = both
		a.vpc.ACLs.Value[i].Outbound = both
	}
}

var _ = addExamples("nacl-blocks",
	accountExample{
		name: "no-ipv6-rules", change: (*account).dualStack,
		want: want("error nacl-blocks"), says: want("the API server over IPv6", "--ipv6-cidr-block 2001:db8::/56"),
	},
	accountExample{name: "ipv6-rules-ok", change: func(a *account) {
		a.dualStack()
		a.openACLsToIPv6()
	}},
)

var _ = addExamples("security-group-blocks",
	accountExample{
		name: "only-ipv4-is-admitted", change: func(a *account) {
			a.dualStack()
			a.openACLsToIPv6()
			a.ownSecurityGroup()
			a.admitToControlPlane(evidence.GroupRule{CIDRs: cidrs("10.0.0.0/16")})
		},
		want: want("error security-group-blocks"), says: want("the API server over IPv6"),
	},
)

var _ = addExamples("no-egress-route",
	accountExample{
		name: "neither-family-leads-out", change: func(a *account) {
			a.dualStack()
			a.openACLsToIPv6()
			a.defaultRoute()
		},
		want: want("error no-egress-route"),
	},
	accountExample{name: "ipv6-leads-out-ok", change: func(a *account) {
		a.dualStack()
		a.openACLsToIPv6()
		a.defaultRoute(evidence.Route{CIDR: cidrs("::/0")[0], Target: "eigw-1"})
	}},
)

func noIPv6Address(asks bool) func(*account) {
	return func(a *account) {
		a.dualStack()
		a.openACLsToIPv6()
		a.managed("ACTIVE")
		a.group.Kind = evidence.Managed
		a.userData("")
		a.vpc.Subnets.Value[0].AssignsIPv6 = false
		a.template.AsksIPv6 = asks
	}
}

var _ = addExamples("launch-template-invalid",
	accountExample{
		name: "subnet-assigns-no-ipv6-address", change: noIPv6Address(false),
		want: want("error launch-template-invalid"), says: want("--assign-ipv6-address-on-creation"),
	},
	accountExample{name: "template-asks-for-an-ipv6-address-ok", change: noIPv6Address(true)},
)
