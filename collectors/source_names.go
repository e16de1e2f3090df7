package collectors

import (
	"cmp"
	"context"
	"errors"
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

var zoneSource = &source{
	name:    "private hosted zones",
	actions: []string{"route53:ListHostedZonesByVPC", "route53:ListResourceRecordSets"},
	follows: []*source{vpcSource},
	extra:   true,
	read:    readZones,
}

var resolverRuleSource = &source{
	name:    "Resolver rules",
	actions: []string{"route53resolver:ListResolverRuleAssociations", "route53resolver:ListResolverRules"},
	follows: []*source{vpcSource},
	extra:   true,
	read:    readResolverRules,
}

// ownsVPC is false where only another account can see what is associated with the VPC.
func ownsVPC(r *reading) bool { return r.cluster.VPC.ID != "" && !r.cluster.VPC.Shared }

// hostsOf returns the hosts that the cluster's nodes may call, by service.
func hostsOf(r *reading) map[string]string {
	hosts := awsname.NodeHosts(r.name, mainRegistry)
	// A private endpoint's name is in a zone of EKS's own, which no wider zone or rule displaces.
	if host, found := strings.CutPrefix(r.cluster.Endpoint, "https://"); found && !r.cluster.Access.Value.Private {
		hosts[evidence.APIServer] = strings.ToLower(host)
	}
	return hosts
}

// domainOf spells a name without its final dot. The root is empty.
func domainOf(name *string) string {
	return strings.ToLower(strings.TrimSuffix(aws.ToString(name), "."))
}

func servicesIn(domain string, hosts map[string]string) []string {
	return lists.Keep(lists.SortedKeys(hosts), func(service string) bool {
		return domain == "" || strings.HasSuffix("."+hosts[service], "."+domain)
	})
}

// otherAccount is empty for the cluster's own.
func otherAccount(r *reading, id *string) string {
	if aws.ToString(id) == r.cluster.Account {
		return ""
	}
	return aws.ToString(id)
}

// readZones keeps only the zones that hold a name that nodes need.
func readZones(ctx context.Context, r *reading) {
	if !ownsVPC(r) {
		return
	}
	vpc := &r.cluster.VPC
	hosts := hostsOf(r)
	found, err := r.zoneLists.one(vpc.ID, func() ([]zonetypes.HostedZoneSummary, error) {
		return listZones(ctx, r.region, vpc.ID)
	})
	vpc.Zones.Known = r.gaps.record("private hosted zones", err)
	var readable []*evidence.Zone
	for _, summary := range found {
		owner := cmp.Or(summary.Owner, &zonetypes.HostedZoneOwner{})
		zone := evidence.Zone{
			ID:        aws.ToString(summary.HostedZoneId),
			Domain:    domainOf(summary.Name),
			Services:  servicesIn(domainOf(summary.Name), hosts),
			Owner:     otherAccount(r, owner.OwningAccount),
			OfService: owner.OwningService != nil,
		}
		if len(zone.Services) > 0 {
			vpc.Zones.Value = append(vpc.Zones.Value, zone)
		}
	}
	for i, zone := range vpc.Zones.Value {
		if zone.Owner == "" && !zone.OfService {
			readable = append(readable, &vpc.Zones.Value[i])
		}
	}
	forEach(readable, func(zone *evidence.Zone) { readAnswers(ctx, r, zone, hosts) })
}

func listZones(ctx context.Context, r *region, vpc string) ([]zonetypes.HostedZoneSummary, error) {
	in := &route53.ListHostedZonesByVPCInput{VPCId: &vpc, VPCRegion: zonetypes.VPCRegion(r.name)}
	var found []zonetypes.HostedZoneSummary
	for {
		page, err := r.zones.ListHostedZonesByVPC(ctx, in)
		if err != nil {
			return nil, err
		}
		found = append(found, page.HostedZoneSummaries...)
		if next := aws.ToString(page.NextToken); next == "" || next == aws.ToString(in.NextToken) {
			return found, nil
		}
		in.NextToken = page.NextToken
	}
}

func readAnswers(ctx context.Context, r *reading, zone *evidence.Zone, hosts map[string]string) {
	records, err := r.records.one(zone.ID, func() ([]zonetypes.ResourceRecordSet, error) {
		return listRecords(ctx, r.region, zone.ID)
	})
	if !r.gaps.record("records of the hosted zone "+zone.ID, err) {
		return
	}
	zone.Answers = map[string]evidence.Answer{}
	for _, service := range zone.Services {
		answer, found := answerFor(hosts[service], records)
		// Elsewhere the registry's account is not known here, and a record may name it.
		if found || service != "ecr.dkr" || mainRegistryRegion.MatchString(r.name) {
			zone.Answers[service] = answer
		}
	}
}

// maxRecords is far more than a zone for AWS's names holds.
const maxRecords = 900

func listRecords(ctx context.Context, r *region, zone string) ([]zonetypes.ResourceRecordSet, error) {
	in := &route53.ListResourceRecordSetsInput{HostedZoneId: &zone}
	pages := route53.NewListResourceRecordSetsPaginator(r.zones, in)
	var found []zonetypes.ResourceRecordSet
	for pages.HasMorePages() {
		if len(found) >= maxRecords {
			return nil, errors.New("there are too many to read")
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		found = append(found, page.ResourceRecordSets...)
	}
	return found, nil
}

var endpointInName = regexp.MustCompile(`\bvpce-[0-9a-f]+`)

// answerFor takes the host's own records, or else those of the nearest wildcard, whose star Route 53 spells \052.
func answerFor(host string, records []zonetypes.ResourceRecordSet) (answer evidence.Answer, found bool) {
	for name, rest, more := host, host, true; more; name = `\052.` + rest {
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
		_, rest, more = strings.Cut(rest, ".")
	}
	return answer, found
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
func readResolverRules(ctx context.Context, r *reading) {
	if !ownsVPC(r) {
		return
	}
	vpc := &r.cluster.VPC
	hosts := hostsOf(r)
	rules, err := r.ruleLists.one(vpc.ID, func() ([]resolvertypes.ResolverRule, error) {
		return associatedRules(ctx, r.region, vpc.ID)
	})
	vpc.ResolverRules.Known = r.gaps.record("Resolver rules", err)
	for _, in := range rules {
		servers := lists.Convert(in.TargetIps, func(t resolvertypes.TargetAddress) netip.Addr {
			return addressOf(cmp.Or(t.Ip, t.Ipv6))
		})
		rule := evidence.ResolverRule{
			ID:       aws.ToString(in.Id),
			Domain:   domainOf(in.DomainName),
			Services: servicesIn(domainOf(in.DomainName), hosts),
			Owner:    otherAccount(r, in.OwnerId),
			Forwards: in.RuleType == resolvertypes.RuleTypeOptionForward,
			Servers:  lists.Keep(servers, netip.Addr.IsValid),
		}
		// A rule of delegation acts only on an NS record of a zone.
		if len(rule.Services) > 0 && (rule.Forwards || in.RuleType == resolvertypes.RuleTypeOptionSystem) {
			vpc.ResolverRules.Value = append(vpc.ResolverRules.Value, rule)
		}
	}
}

// associatedRules leaves out the rule that every VPC has, which forwards nothing.
func associatedRules(ctx context.Context, r *region, vpc string) ([]resolvertypes.ResolverRule, error) {
	in := &route53resolver.ListResolverRuleAssociationsInput{
		Filters: []resolvertypes.Filter{{Name: aws.String("VPCId"), Values: []string{vpc}}},
	}
	associations, err := all(ctx, route53resolver.NewListResolverRuleAssociationsPaginator(r.resolver, in),
		func(page *route53resolver.ListResolverRuleAssociationsOutput) []resolvertypes.ResolverRuleAssociation {
			return page.ResolverRuleAssociations
		})
	var ids []string
	for _, association := range associations {
		id := aws.ToString(association.ResolverRuleId)
		inForce := association.Status == resolvertypes.ResolverRuleAssociationStatusComplete
		if inForce && !strings.HasPrefix(id, "rslvr-autodefined-") {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, err
	}
	rules, err := r.ruleLists.one("", func() ([]resolvertypes.ResolverRule, error) {
		pages := route53resolver.NewListResolverRulesPaginator(r.resolver, &route53resolver.ListResolverRulesInput{})
		return all(ctx, pages, func(page *route53resolver.ListResolverRulesOutput) []resolvertypes.ResolverRule {
			return page.ResolverRules
		})
	})
	isAssociated := func(rule resolvertypes.ResolverRule) bool { return slices.Contains(ids, aws.ToString(rule.Id)) }
	return lists.Keep(rules, isAssociated), err
}
