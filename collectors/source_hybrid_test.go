package collectors

import (
	"strconv"
	"testing"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

const (
	trustsSSM      = "ssm.amazonaws.com"
	trustsAnywhere = "rolesanywhere.amazonaws.com"
)

func admit(c *sim.Cluster, name, services, entryType string) {
	role := c.Role(name)
	role.Service = services
	c.Entries[role.ARN] = entryType
}

func hybridCluster(change func(*sim.Cluster)) func(*sim.World) {
	return func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.HybridNodes = []string{}
		admit(prod, "deploy", "codebuild.amazonaws.com", "STANDARD")
		change(prod)
	}
}

func TestHybridRoleIsFoundByItsTrust(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*sim.Cluster)
		// finding is the severity and the rule.
		role, finding string
	}{
		"a node's type": {
			func(c *sim.Cluster) { admit(c, "edge", trustsAnywhere, "EC2_LINUX") },
			"edge",
			"error access-entry-wrong-type",
		},
		"the default type": {
			func(c *sim.Cluster) { admit(c, "HybridNodes", trustsSSM, "STANDARD") },
			"HybridNodes",
			"error access-entry-wrong-type",
		},
		"maybe another's": {
			func(c *sim.Cluster) { admit(c, "runbooks", trustsSSM, "STANDARD") },
			"runbooks",
			"warning access-entry-wrong-type",
		},
		"the right type": {func(c *sim.Cluster) {
			admit(c, "edge", trustsSSM, "HYBRID_LINUX")
			admit(c, "runbooks", trustsSSM, "STANDARD")
		}, "edge", ""},
		"two that fit": {func(c *sim.Cluster) {
			admit(c, "edge", trustsAnywhere, "STANDARD")
			admit(c, "runbooks", trustsSSM, "STANDARD")
		}, "", ""},
		"an instance's role": {
			func(c *sim.Cluster) { admit(c, "app", "ec2.amazonaws.com "+trustsSSM, "EC2_LINUX") }, "", "",
		},
		"a Ready node": {func(c *sim.Cluster) {
			admit(c, "runbooks", trustsSSM, "STANDARD")
			c.HybridNodes = []string{"mi-0a1b2c3d4e5f60001"}
		}, "", ""},
		"mapped in aws-auth": {func(c *sim.Cluster) {
			admit(c, "runbooks", trustsSSM, "STANDARD")
			c.ConfigMaps["aws-auth"] = map[string]string{
				"mapRoles": "- {rolearn: '" + c.Role("edge").ARN + "', username: 'system:node:{{SessionName}}'}",
			}
		}, "", ""},
		"entries left unread": {func(c *sim.Cluster) {
			admit(c, "edge", trustsSSM, "EC2_LINUX")
			for n := range maxEntriesSearched {
				admit(c, "team-"+strconv.Itoa(n), "codebuild.amazonaws.com", "STANDARD")
			}
		}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			snapshot := auditOne(t, build(t, hybridCluster(test.change)))
			equal(t, "role", awsname.LastPart(onlyGroup(snapshot).Role), test.role)
			findings := lists.Convert(analyzers.Analyze(snapshot).Findings, func(f analyzers.Finding) string {
				return string(f.Severity) + " " + f.Rule
			})
			equal(t, "findings", findings, lists.DistinctNonEmpty([]string{test.finding}))
			if test.role == "" {
				contains(t, "the gap", gapAbout(t, snapshot, hybridEntryLabel).Reason, "HYBRID_LINUX")
			}
		})
	}
}

func TestSearchForTheHybridRoleStaysWithinTheBudget(t *testing.T) {
	const teams = maxEntriesSearched - 2
	account := build(t, hybridCluster(func(c *sim.Cluster) {
		admit(c, "edge", trustsSSM, "EC2_LINUX")
		for n := range teams {
			admit(c, "team-"+strconv.Itoa(n), "codebuild.amazonaws.com", "STANDARD")
		}
	}))
	equal(t, "causes", errorsOf(auditOne(t, account), false), []string{"access-entry-wrong-type"})
	noRepeats(t, account.Calls())
	// The group, its role and the cluster cost as others do, and every other role its entry and its trust.
	if calls, budget := len(account.Calls()), 5+5+25+2*(teams+1); calls > budget {
		t.Errorf("%d calls, of %d allowed", calls, budget)
	}
	account.Set(fault("iam:GetRole", sim.Deny))
	equal(t, "causes where trust is hidden", errorsOf(auditOne(t, account), false), nil)
}
