package analyzers

import (
	"time"

	"eksjoin-doctor/internal/awsname"
)

var _ = register(rule{
	id:    "access-entry-stale",
	stage: stageAuth,
	title: "The role was recreated after its access entry",
	explain: "An access entry holds the role's hidden ID as well as its ARN. A role that is deleted and made again " +
		"under the same name has a new ID, so the entry looks right but does not admit it.",
	fix:        "Delete the role's access entry, and create it again.",
	cloudTrail: onNodeRole("iam:DeleteRole"),
	links:      []string{userGuide("creating-access-entries")},
	symptoms:   authSymptoms,
	check:      checkEntryIsCurrent,
})

// checkEntryIsCurrent finds a node role that is newer than its access entry, or whose ID the authenticator refuses.
func checkEntryIsCurrent(p *pass) {
	mapping, _ := mappingOrSkip(p)
	entry := mapping.entry
	if entry == nil {
		return
	}
	// The clocks of IAM and EKS need not agree to the second.
	const clockTolerance = 5 * time.Second
	name := awsname.LastPart(p.launch.role)
	roleCreated := p.cluster.Roles[p.launch.role].CreatedAt
	hasDates := !roleCreated.IsZero() && !entry.CreatedAt.IsZero()
	roleIsNewer := hasDates && roleCreated.Sub(entry.CreatedAt) > clockTolerance

	f := fault{
		summary: "The node role " + name + " was deleted and created again. " +
			"Its access entry still holds the old role's ID, so the cluster refuses the nodes.",
	}
	if roleIsNewer {
		f.evidence = []Evidence{
			citeTime("role "+name, "CreateDate", roleCreated).withNote("later than its entry"),
			citeTime("access entry of "+name, "createdAt", entry.CreatedAt),
		}
	}
	f, isDenied := confirmedByDenial(p, f, "does not match User ID")
	if !roleIsNewer && !isDenied {
		if !hasDates {
			p.skipWithout("the role's creation date")
		}
		return
	}
	// Other groups may rely on the entry's type, so it stays unless it is wrong.
	entryType := entry.Type
	if _, isWrong := wrongType(p, entry); isWrong || entryType == "" {
		entryType = neededEntryType(p)
	}
	p.report(ifHybridRole(p, withRecreatedEntry(p, f, entryType), entry))
}
