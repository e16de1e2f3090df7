package sim

import (
	"net/url"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// Zone is a private hosted zone of the account's own. Records holds an address by name.
type Zone struct {
	ID, Domain string
	Records    map[string]string
}

// ResolverRule forwards a domain to a name server.
type ResolverRule struct{ ID, Domain, Server string }

var (
	zoneHandlers     = map[string]handler{"ListHostedZonesByVPC": listZones, "ListResourceRecordSets": listRecords}
	resolverHandlers = map[string]handler{
		"ListResolverRuleAssociations": listRuleAssociations, "ListResolverRules": listResolverRules,
	}
)

// routeZones names the operation of a path of Route 53's, and adds the zone's ID to the parameters.
func routeZones(address *url.URL) (operation string, form url.Values) {
	form = address.Query()
	if _, rest, ofZone := strings.Cut(address.Path, "/hostedzone/"); ofZone {
		form.Set("id", strings.TrimSuffix(rest, "/rrset"))
		return "ListResourceRecordSets", form
	}
	return "ListHostedZonesByVPC", form
}

// ownNetworks holds those of every region, as Route 53 is global.
func (r *request) ownNetworks() (networks []*Network) {
	for _, c := range r.clusters {
		if c.Account == r.account {
			networks = append(networks, &c.Network)
		}
	}
	return networks
}

func listZones(r *request) ([]byte, *failure) {
	type summary struct {
		ID    string `xml:"HostedZoneId"`
		Name  string
		Owner string `xml:"Owner>OwningAccount"`
	}
	var found []summary
	for _, n := range r.ownNetworks() {
		if n.ID == r.form.Get("vpcid") {
			found = each(n.Zones, func(zone Zone) summary { return summary{zone.ID, zone.Domain + ".", r.account} })
		}
	}
	page, next := cut(r.pager, found, r.form.Get("nexttoken"), 100)
	return reply(r, struct {
		Zones     []summary `xml:"HostedZoneSummaries>HostedZoneSummary"`
		NextToken string    `xml:",omitempty"`
		MaxItems  int
	}{page, next, 100})
}

func listRecords(r *request) ([]byte, *failure) {
	type record struct {
		Name, Type string
		Value      string `xml:"ResourceRecords>ResourceRecord>Value"`
	}
	var answer struct {
		Records  []record `xml:"ResourceRecordSets>ResourceRecordSet"`
		MaxItems int
	}
	answer.MaxItems = 300
	for _, n := range r.ownNetworks() {
		for _, zone := range n.Zones {
			if zone.ID == r.form.Get("id") {
				answer.Records = each(lists.SortedKeys(zone.Records), func(name string) record {
					return record{strings.ReplaceAll(name, "*", `\052`) + ".", "A", zone.Records[name]}
				})
			}
		}
	}
	return reply(r, answer)
}

type resolverQuery struct {
	NextToken string
	Filters   []struct{ Values []string }
}

func listRuleAssociations(r *request) ([]byte, *failure) {
	in := input[resolverQuery](r)
	ids := []string{"rslvr-autodefined-rr-internet-resolver"}
	for _, c := range r.here() {
		if len(in.Filters) > 0 && slices.Contains(in.Filters[0].Values, c.Network.ID) {
			ids = append(ids, each(c.Network.ResolverRules, func(rule ResolverRule) string { return rule.ID })...)
		}
	}
	found := each(ids, func(id string) map[string]string {
		return map[string]string{"ResolverRuleId": id, "Status": "COMPLETE"}
	})
	return jsonPage(r, "ResolverRuleAssociations", found, in.NextToken, "NextToken", 100)
}

func listResolverRules(r *request) ([]byte, *failure) {
	type rule struct {
		ID                   string `json:"Id"`
		DomainName, RuleType string
		Owner                string              `json:"OwnerId"`
		Servers              []map[string]string `json:"TargetIps"`
	}
	var found []rule
	for _, c := range r.here() {
		for _, each := range c.Network.ResolverRules {
			found = append(found, rule{each.ID, each.Domain + ".", "FORWARD", r.account, under("Ip", each.Server)})
		}
	}
	return jsonPage(r, "ResolverRules", found, input[resolverQuery](r).NextToken, "NextToken", 100)
}
