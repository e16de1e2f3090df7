package collectors

import (
	"slices"
	"testing"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
)

func blockPublicAccess(w *sim.World) {
	subnets := w.Cluster("prod").Network.Subnets
	for i := range subnets {
		subnets[i].PublicAccessBlock = evidence.BlockBidirectional
	}
}

func TestBlockPublicAccessIsReadWithItsExclusions(t *testing.T) {
	const action = "ec2:DescribeVpcBlockPublicAccessExclusions"
	var n *sim.Network
	account := build(t, func(w *sim.World) {
		w.Cluster("prod").Group("app", sim.Spec{})
		n = &w.Cluster("prod").Network
	})
	equal(t, "errors while it is off", errorsOf(collect(t, account, appGroup), true), nil)
	equal(t, "whether exclusions were read while it is off", slices.Contains(actionsOf(account.Calls()), action), false)

	account.Change(func(w *sim.World) {
		blockPublicAccess(w)
		n.Exclusions = []sim.Exclusion{
			{Resource: "vpc/vpc-other", Mode: "allow-bidirectional", State: "create-complete"},
			{Resource: "vpc/" + n.ID, Mode: "allow-bidirectional", State: "delete-complete"},
		}
	})
	equal(t, "errors while it is on", errorsOf(collect(t, account, appGroup), true), []string{"no-egress-route"})

	account.Set(fault(action, sim.Deny))
	snapshot := collect(t, account, appGroup)
	equal(t, "errors where exclusions are hidden", errorsOf(snapshot, true), nil)
	equal(t, "permission", gapAbout(t, snapshot, "exclusions").Permission, action)

	account.Set(sim.Conditions{PageSize: 1})
	nat := n.NATGateways[0].Subnet
	account.Change(func(*sim.World) {
		n.Exclusions = append(n.Exclusions, sim.Exclusion{
			Resource: "subnet/" + nat,
			Mode:     "allow-egress",
			State:    "create-complete",
		})
	})
	snapshot = collect(t, account, appGroup)
	equal(t, "exclusions", snapshot.Clusters[0].VPC.Exclusions,
		evidence.Known([]evidence.Exclusion{{Resource: nat, EgressOnly: true}}))
	equal(t, "errors once the NAT gateway is excluded", errorsOf(snapshot, true), nil)

	account.Change(func(*sim.World) { n.Owner = secondAccount })
	equal(t, "whether a shared VPC's exclusions are known",
		collect(t, account, appGroup).Clusters[0].VPC.Exclusions.Known, false)
}
