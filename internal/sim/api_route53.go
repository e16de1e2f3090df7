package sim

import (
	"net/url"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// This file answers the calls of Route 53 and its Resolver, about private hosted zones and forwarding rules.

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
		"ListResolverRuleAssociations": listRuleAssociations,
		"ListResolverRules":            listResolverRules,
	}
)

// routeZones returns the operation of a Route 53 URL, and its parameters with the zone's "id" from the path.
func routeZones(address *url.URL) (operation string, form url.Values) {
	form = address.Query()
	if _, rest, isAboutZone := strings.Cut(address.Path, "/hostedzone/"); isAboutZone {
		form.Set("id", strings.TrimSuffix(rest, "/rrset"))
		return "ListResourceRecordSets", form
	}
	return "ListHostedZonesByVPC", form
}

// ownNetworks returns the account's VPCs in every region, because Route 53 is global.
func (r *request) ownNetworks() (networks []*Network) {
	for _, cluster := range r.clusters {
		if cluster.Account == r.account {
			networks = append(networks, &cluster.Network)
		}
	}
	return networks
}

func listZones(req *request) ([]byte, *awsError) {
	type summary struct {
		ID    string `xml:"HostedZoneId"`
		Name  string
		Owner string `xml:"Owner>OwningAccount"`
	}
	var found []summary
	for _, network := range req.ownNetworks() {
		if network.ID == req.form.Get("vpcid") {
			found = lists.Convert(network.Zones, func(zone Zone) summary {
				return summary{
					ID:    zone.ID,
					Name:  zone.Domain + ".",
					Owner: req.account,
				}
			})
		}
	}
	page, next := pageOf(req.pager, found, req.form.Get("nexttoken"), 100)
	return reply(req, struct {
		Zones     []summary `xml:"HostedZoneSummaries>HostedZoneSummary"`
		NextToken string    `xml:",omitempty"`
		MaxItems  int
	}{Zones: page, NextToken: next, MaxItems: 100})
}

func listRecords(req *request) ([]byte, *awsError) {
	type record struct {
		Name, Type string
		Value      string `xml:"ResourceRecords>ResourceRecord>Value"`
	}
	var answer struct {
		Records  []record `xml:"ResourceRecordSets>ResourceRecordSet"`
		MaxItems int
	}
	answer.MaxItems = 300
	for _, network := range req.ownNetworks() {
		for _, zone := range network.Zones {
			if zone.ID == req.form.Get("id") {
				answer.Records = lists.Convert(lists.SortedKeys(zone.Records), func(name string) record {
					return record{ // Route 53 writes "*" in octal.
						Name:  strings.ReplaceAll(name, "*", `\052`) + ".",
						Type:  "A",
						Value: zone.Records[name],
					}
				})
			}
		}
	}
	return reply(req, answer)
}

type resolverQuery struct {
	NextToken string
	Filters   []struct{ Values []string }
}

func listRuleAssociations(req *request) ([]byte, *awsError) {
	in := jsonInput[resolverQuery](req)
	ids := []string{"rslvr-autodefined-rr-internet-resolver"} // Every VPC has this default rule.
	for _, cluster := range req.clustersHere() {
		if len(in.Filters) > 0 && slices.Contains(in.Filters[0].Values, cluster.Network.ID) {
			for _, rule := range cluster.Network.ResolverRules {
				ids = append(ids, rule.ID)
			}
		}
	}
	found := lists.Convert(ids, func(id string) map[string]string {
		return map[string]string{"ResolverRuleId": id, "Status": "COMPLETE"}
	})
	return jsonPage(req, "ResolverRuleAssociations", found, in.NextToken, "NextToken", 100)
}

func listResolverRules(req *request) ([]byte, *awsError) {
	type rule struct {
		ID                   string `json:"Id"`
		DomainName, RuleType string
		Owner                string              `json:"OwnerId"`
		Servers              []map[string]string `json:"TargetIps"`
	}
	var found []rule
	for _, cluster := range req.clustersHere() {
		for _, known := range cluster.Network.ResolverRules {
			found = append(found, rule{
				ID:         known.ID,
				DomainName: known.Domain + ".",
				RuleType:   "FORWARD",
				Owner:      req.account,
				Servers:    objectsWith("Ip", known.Server),
			})
		}
	}
	return jsonPage(req, "ResolverRules", found, jsonInput[resolverQuery](req).NextToken, "NextToken", 100)
}
