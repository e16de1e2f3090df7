package analyzers

import "time"

var _ = register(rule{
	id:    "access-entry-stale",
	stage: stageAuth,
	title: "The role was recreated after its access entry",
	explain: "An access entry holds the role's hidden ID as well as its ARN. A role that is deleted and made again under the same " +
		"name has a new ID, so the entry looks right and admits no one.",
	fix:      "Delete the role's access entry, and create it again.",
	blames:   onNodeRole("iam:DeleteRole"),
	links:    []string{userGuide("creating-access-entries")},
	symptoms: authSymptoms,
	check: func(p *pass) {
		mapped, _ := p.admission()
		if mapped.entry == nil {
			return
		}
		name := nameOf(p.launch.role)
		created := p.cluster.Roles[p.launch.role].CreatedAt
		f := fault{summary: "The role " + name + " was recreated after its access entry, which still holds the old role's ID."}
		dated := !created.IsZero() && !mapped.entry.CreatedAt.IsZero()
		// Two services' clocks need not agree to the second.
		newer := dated && created.Sub(mapped.entry.CreatedAt) > 5*time.Second
		if newer {
			f.evidence = []Evidence{
				field("role "+name, "CreateDate", created.UTC().Format(time.RFC3339)).noted("later than its entry"),
				field("access entry of "+name, "createdAt", mapped.entry.CreatedAt.UTC().Format(time.RFC3339)),
			}
		}
		switch f, denied := p.confirmedByDenial(f, "does not match User ID"); {
		case newer || denied:
			// Other groups may rely on the entry's type, so it stays unless it is wrong.
			kind := mapped.entry.Type
			if _, wrong := wrongType(p, mapped.entry); wrong || kind == "" {
				kind = p.entryType()
			}
			p.report(ifHybridRole(p, p.recreateEntry(f, kind), mapped.entry))
		case !dated:
			p.skip("the role's creation date")
		}
	},
})
