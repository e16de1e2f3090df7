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

// This file converts the parts of a VPC from EC2's types to evidence. Of security groups and network ACLs it
// keeps only the rules that apply to TCP.

// prefixOf parses the first CIDR that is set. The result is invalid if none is.
func prefixOf(cidrs ...*string) netip.Prefix {
	prefix, _ := netip.ParsePrefix(cmp.Or(aws.ToStringSlice(cidrs)...))
	return prefix
}

func addressOf(text *string) netip.Addr {
	address, _ := netip.ParseAddr(aws.ToString(text))
	return address
}

// rangesOf returns the VPC's IPv4 and IPv6 ranges, its primary range first.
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
		var words []string
		for _, value := range option.Values {
			words = append(words, strings.Fields(strings.ReplaceAll(aws.ToString(value.Value), ",", " "))...)
		}
		switch aws.ToString(option.Key) {
		case "domain-name":
			dhcp.Domains = words
		case "domain-name-servers":
			dhcp.Servers = words
		}
	}
	return dhcp
}

func subnetOf(subnet ec2types.Subnet) evidence.Subnet {
	var ipv6 netip.Prefix
	for _, block := range subnet.Ipv6CidrBlockAssociationSet {
		state := block.Ipv6CidrBlockState
		if state == nil || state.State == ec2types.SubnetCidrBlockStateCodeAssociated {
			ipv6 = prefixOf(block.Ipv6CidrBlock)
		}
	}
	return evidence.Subnet{
		ID:                aws.ToString(subnet.SubnetId),
		Zone:              aws.ToString(subnet.AvailabilityZone),
		CIDR:              prefixOf(subnet.CidrBlock),
		IPv6:              ipv6,
		HasIPv6:           len(subnet.Ipv6CidrBlockAssociationSet) > 0,
		AssignsIPv6:       aws.ToBool(subnet.AssignIpv6AddressOnCreation),
		FreeAddresses:     int(aws.ToInt32(subnet.AvailableIpAddressCount)),
		MapsPublicIP:      aws.ToBool(subnet.MapPublicIpOnLaunch),
		Outpost:           aws.ToString(subnet.OutpostArn) != "",
		PublicAccessBlock: publicAccessBlockOf(subnet),
		Owner:             decode.EC2Owner(nil, subnet.Tags),
	}
}

func routeTableOf(in ec2types.RouteTable) evidence.RouteTable {
	table := evidence.RouteTable{ID: aws.ToString(in.RouteTableId), Routes: lists.Convert(in.Routes, routeOf)}
	table.Owner = decode.EC2Owner(nil, in.Tags)
	for _, association := range in.Associations {
		state := association.AssociationState
		if state != nil && state.State != ec2types.RouteTableAssociationStateCodeAssociated {
			continue
		}
		table.Main = table.Main || aws.ToBool(association.Main)
		if association.SubnetId != nil {
			table.Subnets = append(table.Subnets, *association.SubnetId)
		}
	}
	return table
}

func routeOf(route ec2types.Route) evidence.Route {
	// EC2 has a field for each kind of target. The first that is set counts.
	targets := aws.ToStringSlice([]*string{
		route.NatGatewayId, route.TransitGatewayId, route.GatewayId, route.EgressOnlyInternetGatewayId,
		route.VpcPeeringConnectionId, route.NetworkInterfaceId, route.InstanceId, route.LocalGatewayId,
		route.CarrierGatewayId, route.CoreNetworkArn, route.OdbNetworkArn, route.IpAddress,
	})
	return evidence.Route{
		CIDR:       prefixOf(route.DestinationCidrBlock, route.DestinationIpv6CidrBlock),
		PrefixList: aws.ToString(route.DestinationPrefixListId),
		Target:     cmp.Or(targets...),
		Blackhole:  route.State == ec2types.RouteStateBlackhole,
	}
}

// tcpPorts returns the TCP ports that a rule applies to. It returns false if the rule is for another protocol.
func tcpPorts(protocol *string, from, to *int32) (evidence.Ports, bool) {
	everyPort := evidence.Ports{From: 0, To: 65535}
	switch aws.ToString(protocol) {
	case "-1": // All protocols.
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
	acl := evidence.ACL{ID: aws.ToString(in.NetworkAclId), Owner: decode.EC2Owner(nil, in.Tags)}
	for _, association := range in.Associations {
		acl.Subnets = append(acl.Subnets, aws.ToString(association.SubnetId))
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
			Number: int(aws.ToInt32(entry.RuleNumber)),
			Allow:  entry.RuleAction == ec2types.RuleActionAllow,
			CIDR:   prefixOf(entry.CidrBlock, entry.Ipv6CidrBlock),
			Ports:  ports,
		})
	}
	return acl
}

func securityGroupOf(group ec2types.SecurityGroup) evidence.SecurityGroup {
	return evidence.SecurityGroup{
		ID:       aws.ToString(group.GroupId),
		Name:     aws.ToString(group.GroupName),
		Inbound:  groupRules(group.IpPermissions),
		Outbound: groupRules(group.IpPermissionsEgress),
		Owner:    decode.EC2Owner(group.GroupName, group.Tags),
	}
}

func groupRules(permissions []ec2types.IpPermission) (rules []evidence.GroupRule) {
	for _, permission := range permissions {
		ports, ok := tcpPorts(permission.IpProtocol, permission.FromPort, permission.ToPort)
		if !ok {
			continue
		}
		rule := evidence.GroupRule{Ports: ports}
		for _, ipv4 := range permission.IpRanges {
			rule.CIDRs = append(rule.CIDRs, prefixOf(ipv4.CidrIp))
		}
		for _, ipv6 := range permission.Ipv6Ranges {
			rule.CIDRs = append(rule.CIDRs, prefixOf(ipv6.CidrIpv6))
		}
		for _, pair := range permission.UserIdGroupPairs {
			rule.Groups = append(rule.Groups, aws.ToString(pair.GroupId))
		}
		for _, list := range permission.PrefixListIds {
			rule.PrefixLists = append(rule.PrefixLists, aws.ToString(list.PrefixListId))
		}
		rules = append(rules, rule)
	}
	return rules
}

func natGatewayOf(gateway ec2types.NatGateway) evidence.NATGateway {
	var addresses []netip.Addr
	for _, address := range gateway.NatGatewayAddresses {
		addresses = append(addresses, addressOf(address.PublicIp))
	}
	return evidence.NATGateway{
		ID:              aws.ToString(gateway.NatGatewayId),
		State:           string(gateway.State),
		Subnet:          aws.ToString(gateway.SubnetId),
		Private:         gateway.ConnectivityType == ec2types.ConnectivityTypePrivate,
		PublicAddresses: lists.Keep(addresses, netip.Addr.IsValid),
	}
}

// endpointOf leaves Service empty if nodes cannot use the endpoint to reach an AWS service of this region.
// That includes an endpoint whose private DNS works only from outside the VPC, which is the default for S3.
func endpointOf(endpoint ec2types.VpcEndpoint, region string) evidence.Endpoint {
	// A service's name is like "com.amazonaws.REGION.ecr.api". The part before the region varies.
	_, service, _ := strings.Cut(aws.ToString(endpoint.ServiceName), "."+region+".")
	hasPrivateDNS := aws.ToBool(endpoint.PrivateDnsEnabled)
	dns := endpoint.DnsOptions
	inboundOnly := dns != nil && aws.ToBool(dns.PrivateDnsOnlyForInboundResolverEndpoint)
	groupID := func(group ec2types.SecurityGroupIdentifier) string { return aws.ToString(group.GroupId) }
	isThirdParty := strings.HasPrefix(service, "vpce-svc-")
	if (hasPrivateDNS && inboundOnly) || isThirdParty {
		service = ""
	}
	return evidence.Endpoint{
		ID:             aws.ToString(endpoint.VpcEndpointId),
		Service:        service,
		State:          strings.ToLower(string(endpoint.State)),
		Gateway:        endpoint.VpcEndpointType == ec2types.VpcEndpointTypeGateway,
		PrivateDNS:     hasPrivateDNS,
		Subnets:        lists.DistinctNonEmpty(endpoint.SubnetIds),
		RouteTables:    lists.DistinctNonEmpty(endpoint.RouteTableIds),
		SecurityGroups: lists.Convert(endpoint.Groups, groupID),
		Decisions:      iamdoc.EndpointDecisions(aws.ToString(endpoint.PolicyDocument), service, region),
	}
}

func interfaceOf(in ec2types.NetworkInterface) evidence.Interface {
	return evidence.Interface{
		ID:             aws.ToString(in.NetworkInterfaceId),
		Subnet:         aws.ToString(in.SubnetId),
		Address:        addressOf(in.PrivateIpAddress),
		SecurityGroups: lists.Convert(in.Groups, decode.GroupID),
	}
}
