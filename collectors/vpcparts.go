package collectors

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// prefixOf returns the first range that is set, or an invalid one.
func prefixOf(cidrs ...*string) netip.Prefix {
	prefix, _ := netip.ParsePrefix(cmp.Or(aws.ToStringSlice(cidrs)...))
	return prefix
}

func addressOf(text *string) netip.Addr {
	address, _ := netip.ParseAddr(aws.ToString(text))
	return address
}

func rangesOf(vpc ec2types.Vpc) []netip.Prefix {
	inUse := func(state *ec2types.VpcCidrBlockState) bool {
		return state == nil || state.State == ec2types.VpcCidrBlockStateCodeAssociated
	}
	ranges := []netip.Prefix{prefixOf(vpc.CidrBlock)}
	for _, block := range vpc.CidrBlockAssociationSet {
		if inUse(block.CidrBlockState) && prefixOf(block.CidrBlock) != ranges[0] {
			ranges = append(ranges, prefixOf(block.CidrBlock))
		}
	}
	for _, block := range vpc.Ipv6CidrBlockAssociationSet {
		if inUse(block.Ipv6CidrBlockState) {
			ranges = append(ranges, prefixOf(block.Ipv6CidrBlock))
		}
	}
	return lists.Keep(ranges, netip.Prefix.IsValid)
}

func dhcpOf(options ec2types.DhcpOptions) evidence.DHCP {
	dhcp := evidence.DHCP{ID: aws.ToString(options.DhcpOptionsId)}
	for _, option := range options.DhcpConfigurations {
		values := lists.Convert(option.Values, func(value ec2types.AttributeValue) string { return aws.ToString(value.Value) })
		words := strings.Fields(strings.ReplaceAll(strings.Join(values, " "), ",", " "))
		switch aws.ToString(option.Key) {
		case "domain-name":
			dhcp.Domains = words
		case "domain-name-servers":
			dhcp.Servers = words
		}
	}
	return dhcp
}

func subnetOf(s ec2types.Subnet) evidence.Subnet {
	var ipv6 netip.Prefix
	for _, block := range s.Ipv6CidrBlockAssociationSet {
		if state := block.Ipv6CidrBlockState; state == nil || state.State == ec2types.SubnetCidrBlockStateCodeAssociated {
			ipv6 = prefixOf(block.Ipv6CidrBlock)
		}
	}
	return evidence.Subnet{
		ID: aws.ToString(s.SubnetId), Zone: aws.ToString(s.AvailabilityZone), CIDR: prefixOf(s.CidrBlock), IPv6: ipv6,
		HasIPv6: len(s.Ipv6CidrBlockAssociationSet) > 0, AssignsIPv6: aws.ToBool(s.AssignIpv6AddressOnCreation),
		FreeAddresses: int(aws.ToInt32(s.AvailableIpAddressCount)), MapsPublicIP: aws.ToBool(s.MapPublicIpOnLaunch),
		Outpost: aws.ToString(s.OutpostArn) != "", PublicAccessBlock: publicAccessBlockOf(s),
		Owner: decode.EC2Owner(nil, s.Tags),
	}
}

func routeTableOf(in ec2types.RouteTable) evidence.RouteTable {
	table := evidence.RouteTable{ID: aws.ToString(in.RouteTableId), Routes: lists.Convert(in.Routes, routeOf)}
	table.Owner = decode.EC2Owner(nil, in.Tags)
	for _, association := range in.Associations {
		if state := association.AssociationState; state != nil && state.State != ec2types.RouteTableAssociationStateCodeAssociated {
			continue
		}
		table.Main = table.Main || aws.ToBool(association.Main)
		if association.SubnetId != nil {
			table.Subnets = append(table.Subnets, *association.SubnetId)
		}
	}
	return table
}

func routeOf(r ec2types.Route) evidence.Route {
	targets := aws.ToStringSlice([]*string{
		r.NatGatewayId, r.TransitGatewayId, r.GatewayId, r.EgressOnlyInternetGatewayId, r.VpcPeeringConnectionId, r.NetworkInterfaceId,
		r.InstanceId, r.LocalGatewayId, r.CarrierGatewayId, r.CoreNetworkArn, r.OdbNetworkArn, r.IpAddress,
	})
	return evidence.Route{
		CIDR: prefixOf(r.DestinationCidrBlock, r.DestinationIpv6CidrBlock), PrefixList: aws.ToString(r.DestinationPrefixListId),
		Target: cmp.Or(targets...), Blackhole: r.State == ec2types.RouteStateBlackhole,
	}
}

// tcpPorts returns the TCP ports that a rule holds for, if any.
func tcpPorts(protocol *string, from, to *int32) (evidence.Ports, bool) {
	everyPort := evidence.Ports{From: 0, To: 65535}
	switch aws.ToString(protocol) {
	case "-1":
		return everyPort, true
	case "6", "tcp":
		if from == nil || to == nil || *to < 0 {
			return everyPort, true
		}
		return evidence.Ports{From: int(*from), To: int(*to)}, true
	}
	return evidence.Ports{}, false
}

func aclOf(in ec2types.NetworkAcl) evidence.ACL {
	acl := evidence.ACL{
		ID:      aws.ToString(in.NetworkAclId),
		Owner:   decode.EC2Owner(nil, in.Tags),
		Subnets: lists.Convert(in.Associations, func(a ec2types.NetworkAclAssociation) string { return aws.ToString(a.SubnetId) }),
	}
	for _, entry := range in.Entries {
		span := cmp.Or(entry.PortRange, &ec2types.PortRange{})
		ports, ok := tcpPorts(entry.Protocol, span.From, span.To)
		if !ok {
			continue
		}
		rules := &acl.Inbound
		if aws.ToBool(entry.Egress) {
			rules = &acl.Outbound
		}
		*rules = append(*rules, evidence.ACLRule{
			Number: int(aws.ToInt32(entry.RuleNumber)), Allow: entry.RuleAction == ec2types.RuleActionAllow,
			CIDR: prefixOf(entry.CidrBlock, entry.Ipv6CidrBlock), Ports: ports,
		})
	}
	return acl
}

func securityGroupOf(g ec2types.SecurityGroup) evidence.SecurityGroup {
	return evidence.SecurityGroup{
		ID: aws.ToString(g.GroupId), Inbound: groupRules(g.IpPermissions), Outbound: groupRules(g.IpPermissionsEgress),
		Owner: decode.EC2Owner(g.GroupName, g.Tags),
	}
}

func groupRules(permissions []ec2types.IpPermission) (rules []evidence.GroupRule) {
	for _, p := range permissions {
		ports, ok := tcpPorts(p.IpProtocol, p.FromPort, p.ToPort)
		if !ok {
			continue
		}
		rules = append(rules, evidence.GroupRule{
			Ports: ports,
			CIDRs: append(lists.Convert(p.IpRanges, func(r ec2types.IpRange) netip.Prefix { return prefixOf(r.CidrIp) }),
				lists.Convert(p.Ipv6Ranges, func(r ec2types.Ipv6Range) netip.Prefix { return prefixOf(r.CidrIpv6) })...),
			Groups:      lists.Convert(p.UserIdGroupPairs, func(pair ec2types.UserIdGroupPair) string { return aws.ToString(pair.GroupId) }),
			PrefixLists: lists.Convert(p.PrefixListIds, func(list ec2types.PrefixListId) string { return aws.ToString(list.PrefixListId) }),
		})
	}
	return rules
}

func natGatewayOf(n ec2types.NatGateway) evidence.NATGateway {
	addresses := lists.Convert(n.NatGatewayAddresses, func(a ec2types.NatGatewayAddress) netip.Addr { return addressOf(a.PublicIp) })
	return evidence.NATGateway{
		ID: aws.ToString(n.NatGatewayId), State: string(n.State), Subnet: aws.ToString(n.SubnetId),
		Private: n.ConnectivityType == ec2types.ConnectivityTypePrivate, PublicAddresses: lists.Keep(addresses, netip.Addr.IsValid),
	}
}

// endpointOf leaves Service empty where the service is not AWS's own in this region, and where
// the endpoint's name resolves only for callers outside the VPC, as S3's does by default.
func endpointOf(e ec2types.VpcEndpoint, region string) evidence.Endpoint {
	// The domain before the region differs by partition, and within one by service.
	_, service, _ := strings.Cut(aws.ToString(e.ServiceName), "."+region+".")
	inboundOnly := aws.ToBool(e.PrivateDnsEnabled) && e.DnsOptions != nil && aws.ToBool(e.DnsOptions.PrivateDnsOnlyForInboundResolverEndpoint)
	if inboundOnly || strings.HasPrefix(service, "vpce-svc-") {
		service = ""
	}
	return evidence.Endpoint{
		ID: aws.ToString(e.VpcEndpointId), Service: service, State: strings.ToLower(string(e.State)),
		Gateway: e.VpcEndpointType == ec2types.VpcEndpointTypeGateway, PrivateDNS: aws.ToBool(e.PrivateDnsEnabled),
		Subnets: lists.Distinct(e.SubnetIds), RouteTables: lists.Distinct(e.RouteTableIds),
		SecurityGroups: lists.Convert(e.Groups, func(g ec2types.SecurityGroupIdentifier) string { return aws.ToString(g.GroupId) }),
		Decisions:      iamdoc.EndpointDecisions(aws.ToString(e.PolicyDocument), service, region),
	}
}
