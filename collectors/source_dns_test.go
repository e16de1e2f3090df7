package collectors

import (
	"net/netip"
	"testing"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
)

func ownNames(w *sim.World) {
	network := &w.Cluster("prod").Network
	network.Zones = []sim.Zone{
		{ID: "Z1", Domain: "corp.example", Records: map[string]string{"wiki.corp.example": "10.20.0.9"}},
		{ID: "Z2", Domain: "ecr.us-west-2.amazonaws.com", Records: map[string]string{
			"*.dkr.ecr.us-west-2.amazonaws.com": "10.20.0.7",
		}},
	}
	network.ResolverRules = []sim.ResolverRule{
		{ID: "rslvr-rr-1", Domain: "corp.example", Server: "192.168.0.53"},
		{ID: "rslvr-rr-2", Domain: "api.aws", Server: "192.168.0.53"},
	}
}

func TestOnlyTheNamesThatNodesNeedAreKept(t *testing.T) {
	account := build(t, func(w *sim.World) {
		ownNames(w)
		w.Cluster("prod").Group("app", sim.Spec{})
	})
	account.Set(sim.Conditions{PageSize: 1})
	vpc := collect(t, account, appGroup).Clusters[0].VPC
	equal(t, "zones", vpc.Zones, evidence.Known([]evidence.Zone{{
		ID: "Z2", Domain: "ecr.us-west-2.amazonaws.com", Services: []string{"ecr.api", "ecr.dkr"},
		Answers: map[string]evidence.Answer{
			"ecr.api": {},
			"ecr.dkr": {Addresses: []netip.Addr{netip.MustParseAddr("10.20.0.7")}},
		},
	}}))
	equal(t, "rules", vpc.ResolverRules, evidence.Known([]evidence.ResolverRule{{
		ID: "rslvr-rr-2", Domain: "api.aws", Services: []string{"eks-auth"},
		Forwards: true, Servers: []netip.Addr{netip.MustParseAddr("192.168.0.53")},
	}}))
}

func TestASoundTransitGatewayIsFollowedToTheInternet(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		w.Cluster("prod").LeaveByTransit()
		w.Cluster("prod").Group("app", sim.Spec{})
	}), appGroup)
	equal(t, "errors", errorsOf(snapshot, true), nil)
	equal(t, "gaps", gapsOf(snapshot), nil)
	equal(t, "egress VPCs", len(snapshot.Clusters[0].VPC.Exits), 1)
}
