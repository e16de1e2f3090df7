package collectors

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	zonetypes "github.com/aws/aws-sdk-go-v2/service/route53/types"
	"github.com/aws/aws-sdk-go-v2/service/route53resolver"
	resolvertypes "github.com/aws/aws-sdk-go-v2/service/route53resolver/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads the private hosted zones and the Route 53 Resolver rules that can change what a node's DNS
// lookups return.

var zoneSource = register(&source{
	name:       "private hosted zones",
	actions:    []string{"route53:ListHostedZonesByVPC", "route53:ListResourceRecordSets"},
	runsAfter:  []*source{vpcSource},
	isOptional: true,
	read:       readZones,
})

var _ = register(&source{
	name:       "Resolver rules",
	actions:    []string{"route53resolver:ListResolverRuleAssociations", "route53resolver:ListResolverRules"},
	runsAfter:  []*source{vpcSource},
	isOptional: true,
	read:       readResolverRules,
})

// domainOf returns a DNS name in lower case and without its final dot. The root domain becomes "".
func domainOf(name *string) string {
	return strings.ToLower(strings.TrimSuffix(aws.ToString(name), "."))
}

// serviceHosts maps each service that nodes call to its host name.
type serviceHosts map[string]string

func serviceHostsOf(cluster *evidence.Cluster) serviceHosts {
	hosts := awsname.NodeHosts(cluster.Region, mainRegistry)
	// With private access, the API server's name is in a zone of EKS's own, which no wider zone or rule overrides.
	if host, found := strings.CutPrefix(cluster.Endpoint, "https://"); found && !cluster.Access.Value.Private {
		hosts[evidence.APIServer] = strings.ToLower(host)
	}
	return hosts
}

// servicesIn returns the services whose host names are in the domain.
func (h serviceHosts) servicesIn(domain string) []string {
	return lists.Keep(lists.SortedKeys(h), func(service string) bool {
		return domain == "" || strings.HasSuffix("."+h[service], "."+domain)
	})
}

// readZones keeps only the zones that hold a name that nodes need.
func readZones(ctx context.Context, reader *clusterReader) {
	hosts := serviceHostsOf(&reader.cluster)
	list := func(vpcID string) ([]zonetypes.HostedZoneSummary, error) {
		return listZones(ctx, reader.session, vpcID)
	}
	convert := func(in zonetypes.HostedZoneSummary) (evidence.Zone, bool) {
		owner := cmp.Or(in.Owner, &zonetypes.HostedZoneOwner{})
		zone := evidence.Zone{
			ID:        aws.ToString(in.HostedZoneId),
			Domain:    domainOf(in.Name),
			Services:  hosts.servicesIn(domainOf(in.Name)),
			Owner:     ownerIfOther(owner.OwningAccount, reader.cluster.Account),
			OfService: owner.OwningService != nil,
		}
		return zone, len(zone.Services) > 0
	}
	zones := readDNSSettings(reader, "private hosted zones", &reader.regionCache.hostedZones, list, convert)
	reader.cluster.VPC.Zones = zones

	// The records of a zone that another account or an AWS service owns cannot be listed.
	var ownZones []*evidence.Zone
	for i, zone := range zones.Value {
		if zone.Owner == "" && !zone.OfService {
			ownZones = append(ownZones, &zones.Value[i])
		}
	}
	forEachParallel(ownZones, func(zone *evidence.Zone) { readZoneAnswers(ctx, reader, zone, hosts) })
}

func listZones(ctx context.Context, session *session, vpc string) ([]zonetypes.HostedZoneSummary, error) {
	in := &route53.ListHostedZonesByVPCInput{VPCId: &vpc, VPCRegion: zonetypes.VPCRegion(session.region)}
	var found []zonetypes.HostedZoneSummary
	for {
		page, err := session.route53.ListHostedZonesByVPC(ctx, in)
		if err != nil {
			return nil, err
		}
		found = append(found, page.HostedZoneSummaries...)
		// A token that repeats would loop without end.
		if next := aws.ToString(page.NextToken); next == "" || next == aws.ToString(in.NextToken) {
			return found, nil
		}
		in.NextToken = page.NextToken
	}
}

// readZoneAnswers records what the zone answers for the host name of each of its services.
func readZoneAnswers(ctx context.Context, reader *clusterReader, zone *evidence.Zone, hosts serviceHosts) {
	records, err := reader.regionCache.dnsRecords.get(zone.ID, func() ([]zonetypes.ResourceRecordSet, error) {
		return listRecords(ctx, reader.session, zone.ID)
	})
	if err != nil {
		reader.notRead.record("records of the hosted zone "+zone.ID, err)
		return
	}
	zone.Answers = map[string]evidence.Answer{}
	for _, service := range zone.Services {
		answer, found := answerFor(hosts[service], records)
		// The registry's host name has an account ID in it, which we know only for some regions. Elsewhere, a
		// missing record for our guess proves nothing.
		hostIsGuessed := service == "ecr.dkr" && !usesMainRegistry(reader.region)
		if found || !hostIsGuessed {
			zone.Answers[service] = answer
		}
	}
}

// maxRecords is far more than a zone for AWS's host names needs.
const maxRecords = 900

func listRecords(ctx context.Context, session *session, zone string) ([]zonetypes.ResourceRecordSet, error) {
	in := &route53.ListResourceRecordSetsInput{HostedZoneId: &zone}
	pages := route53.NewListResourceRecordSetsPaginator(session.route53, in)
	var found []zonetypes.ResourceRecordSet
	for pages.HasMorePages() {
		if len(found) >= maxRecords {
			return nil, fmt.Errorf("the hosted zone has more than %d records, which is too many to read", maxRecords)
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		found = append(found, page.ResourceRecordSets...)
	}
	return found, nil
}

// endpointInName finds the ID of a VPC endpoint in its DNS name, such as
// "vpce-0a1b2c3d-x7k2p.ec2.us-west-2.vpce.amazonaws.com".
var endpointInName = regexp.MustCompile(`\bvpce-[0-9a-f]+`)

// answerFor returns what the records answer for a host: its own records, or else those of the nearest wildcard.
func answerFor(host string, records []zonetypes.ResourceRecordSet) (answer evidence.Answer, found bool) {
	for _, name := range append([]string{host}, wildcardsOver(host)...) {
		for _, record := range records {
			isAddress := record.Type == zonetypes.RRTypeA || record.Type == zonetypes.RRTypeCname
			if isAddress && domainOf(record.Name) == name {
				addRecord(&answer, record)
				found = true
			}
		}
		if found {
			break
		}
	}
	return answer, found
}

// wildcardsOver returns the wildcard names that cover a host, the nearest first.
func wildcardsOver(host string) []string {
	const star = `\052` // Route 53 writes "*" in octal.
	var names []string
	labels := strings.Split(host, ".")
	for i := 1; i < len(labels); i++ {
		names = append(names, star+"."+strings.Join(labels[i:], "."))
	}
	return names
}

func addRecord(answer *evidence.Answer, record zonetypes.ResourceRecordSet) {
	values := lists.Convert(record.ResourceRecords, func(r zonetypes.ResourceRecord) *string { return r.Value })
	if record.AliasTarget != nil {
		values = append(values, record.AliasTarget.DNSName)
	}
	for _, value := range values {
		if address := addressOf(value); address.IsValid() {
			answer.Addresses = append(answer.Addresses, address)
		} else {
			answer.Alias = true
			answer.Endpoint = endpointInName.FindString(domainOf(value))
		}
	}
}

// readResolverRules keeps only the rules that cover a name that nodes need.
func readResolverRules(ctx context.Context, reader *clusterReader) {
	hosts := serviceHostsOf(&reader.cluster)
	list := func(vpcID string) ([]resolvertypes.ResolverRule, error) {
		return associatedRules(ctx, reader.regionReader, vpcID)
	}
	convert := func(in resolvertypes.ResolverRule) (evidence.ResolverRule, bool) {
		servers := lists.Convert(in.TargetIps, func(target resolvertypes.TargetAddress) netip.Addr {
			return addressOf(cmp.Or(target.Ip, target.Ipv6))
		})
		rule := evidence.ResolverRule{
			ID:       aws.ToString(in.Id),
			Domain:   domainOf(in.DomainName),
			Services: hosts.servicesIn(domainOf(in.DomainName)),
			Owner:    ownerIfOther(in.OwnerId, reader.cluster.Account),
			Forwards: in.RuleType == resolvertypes.RuleTypeOptionForward,
			Servers:  lists.Keep(servers, netip.Addr.IsValid),
		}
		// A delegation rule is left out, because it applies only through an NS record of a zone.
		changesLookups := rule.Forwards || in.RuleType == resolvertypes.RuleTypeOptionSystem
		return rule, changesLookups && len(rule.Services) > 0
	}
	cache := &reader.regionCache.resolverRules
	reader.cluster.VPC.ResolverRules = readDNSSettings(reader, "Resolver rules", cache, list, convert)
}

// associatedRules returns the Resolver rules of a VPC. It leaves out the default rule, which every VPC has and
// which forwards nothing.
func associatedRules(ctx context.Context, reader *regionReader, vpc string) ([]resolvertypes.ResolverRule, error) {
	in := &route53resolver.ListResolverRuleAssociationsInput{
		Filters: []resolvertypes.Filter{{Name: aws.String("VPCId"), Values: []string{vpc}}},
	}
	associations, err := allPages(ctx, route53resolver.NewListResolverRuleAssociationsPaginator(reader.resolver, in),
		func(page *route53resolver.ListResolverRuleAssociationsOutput) []resolvertypes.ResolverRuleAssociation {
			return page.ResolverRuleAssociations
		})
	var ids []string
	for _, association := range associations {
		id := aws.ToString(association.ResolverRuleId)
		isActive := association.Status == resolvertypes.ResolverRuleAssociationStatusComplete
		if isActive && !strings.HasPrefix(id, "rslvr-autodefined-") {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, err
	}
	rules, err := reader.regionCache.resolverRules.get(wholeList, func() ([]resolvertypes.ResolverRule, error) {
		in := &route53resolver.ListResolverRulesInput{}
		pages := route53resolver.NewListResolverRulesPaginator(reader.resolver, in)
		return allPages(ctx, pages, func(page *route53resolver.ListResolverRulesOutput) []resolvertypes.ResolverRule {
			return page.ResolverRules
		})
	})
	isAssociated := func(rule resolvertypes.ResolverRule) bool { return slices.Contains(ids, aws.ToString(rule.Id)) }
	return lists.Keep(rules, isAssociated), err
}

// readDNSSettings reads one kind of DNS setting of the cluster's VPC. It calls list only if this account can
// see the VPC's settings. It keeps the items for which convert returns true.
func readDNSSettings[T, E any](
	reader *clusterReader, source string, cache *cache[[]T],
	list func(vpcID string) ([]T, error), convert func(T) (E, bool),
) (settings evidence.Fact[[]E]) {
	vpc := &reader.cluster.VPC
	if !isOwnVPC(vpc) {
		return settings
	}
	items, err := cache.get(vpc.ID, func() ([]T, error) { return list(vpc.ID) })
	reader.notRead.record(source, err)
	settings.Known = err == nil
	for _, item := range items {
		if setting, matters := convert(item); matters {
			settings.Value = append(settings.Value, setting)
		}
	}
	return settings
}
