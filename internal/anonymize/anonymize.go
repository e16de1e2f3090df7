// Package anonymize replaces whatever identifies the owner of a snapshot with stand-ins that lead to the same
// findings. Apply replaces all of it, for a report that will be public. Hide replaces only what the user's own
// patterns match.
package anonymize

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/walk"
)

// Apply replaces each account, ID, public address, host name, certificate and name with the same
// stand-in wherever it occurs, so that what was equal stays equal and the findings do not change.
//
// Stand-ins are numbered, not hashed: a hash of an account ID or a name can be guessed back.
func Apply(snapshot *evidence.Snapshot) {
	hidePeople(snapshot)
	dropSecurityGroupNames(snapshot)
	anonymizer := newAnonymizer(snapshot)
	visitor := walk.Texts(func(text string) string {
		return redact.RewriteEncoded(anonymizer.replace(text), anonymizer.replace)
	})
	replaceInText := visitor.Field
	// A field that holds just one name gets its stand-in, even if that name cannot be searched for in a text.
	visitor.Field = func(text string) string { return cmp.Or(anonymizer.names.standIns[text], replaceInText(text)) }
	visitor.Range = anonymizer.addresses.standIn
	walk.Rewrite(snapshot, visitor)
}

// hidePeople replaces the users and sessions that made changes, even those whose name is a common word.
func hidePeople(snapshot *evidence.Snapshot) {
	// An empty name stays empty. Its entry also makes the numbers start at 1.
	standIns := map[string]string{"": ""}
	snapshot.Clusters = slices.Clone(snapshot.Clusters)
	for i := range snapshot.Clusters {
		changes := slices.Clone(snapshot.Clusters[i].Changes)
		for j := range changes {
			for _, name := range []*string{&changes[j].By.Session, &changes[j].By.User} {
				if _, has := standIns[*name]; !has {
					standIns[*name] = fmt.Sprint("person", len(standIns))
				}
				*name = standIns[*name]
			}
		}
		snapshot.Clusters[i].Changes = changes
	}
}

// dropSecurityGroupNames removes the names, and does not replace them. They are often words such as
// "endpoints", and replacing those would change the logs too.
func dropSecurityGroupNames(snapshot *evidence.Snapshot) {
	snapshot.Clusters = slices.Clone(snapshot.Clusters)
	for i := range snapshot.Clusters {
		groups := slices.Clone(snapshot.Clusters[i].VPC.SecurityGroups.Value)
		for j := range groups {
			groups[j].Name = ""
		}
		snapshot.Clusters[i].VPC.SecurityGroups.Value = groups
	}
}

// anonymizer holds the stand-ins for one snapshot.
type anonymizer struct {
	names        *nameReplacer
	addresses    *addressBook
	certificates certificates
	// ids holds the stand-ins of resource IDs, without their prefixes.
	ids map[string]string
	// hostLabels holds the stand-ins of the parts of host names.
	hostLabels map[string]string
	// vpcDomains holds the domain names in the VPCs' DHCP options. They may end in any word.
	vpcDomains []string
}

// visitTexts passes each text of the snapshot to see, including texts inside base64, and each range to seeRange.
func visitTexts(snapshot *evidence.Snapshot, see func(text string), seeRange func(netip.Prefix)) {
	look := func(text string) string {
		see(text)
		return text
	}
	visitor := walk.Texts(func(text string) string {
		redact.RewriteEncoded(look(text), look)
		return text
	})
	visitor.Range = func(prefix netip.Prefix) netip.Prefix {
		seeRange(prefix)
		return prefix
	}
	walk.Rewrite(snapshot, visitor)
}

// newAnonymizer chooses the stand-ins. Their numbers depend only on the snapshot's content.
func newAnonymizer(snapshot *evidence.Snapshot) *anonymizer {
	anonymizer := &anonymizer{
		addresses:    newAddressBook(),
		certificates: certificates{},
		hostLabels:   map[string]string{},
	}
	for _, cluster := range snapshot.Clusters {
		for _, domain := range cluster.VPC.DHCP.Value.Domains {
			anonymizer.vpcDomains = append(anonymizer.vpcDomains, strings.Fields(strings.ToLower(domain))...)
		}
	}
	ids := map[string]bool{}
	labels := map[string]bool{}
	namesInText := map[category]map[string]bool{}
	for _, category := range categories {
		namesInText[category] = map[string]bool{}
	}
	seeText := func(text string) {
		findNamesInText(text, namesInText)
		for _, address := range addressesIn(text) {
			mustHide := isPublic(address.prefix) || address.hostPrefix != ""
			anonymizer.addresses.add(address.prefix, mustHide)
		}
		for _, id := range idsIn(text) {
			ids[id.in(text)] = true
		}
		for _, at := range labelsIn(text, anonymizer.vpcDomains) {
			label := strings.ToLower(at.in(text))
			labels[label] = true
			namesInText[hostNames][label] = true
		}
	}
	visitTexts(snapshot, seeText, func(prefix netip.Prefix) { anonymizer.addresses.add(prefix, isPublic(prefix)) })
	anonymizer.addresses.chooseStandIns()
	anonymizer.ids = numberInOrder(ids)

	names := namesInFields(snapshot)
	for _, category := range categories {
		names[category] = append(names[category], lists.SortedKeys(namesInText[category])...)
	}
	anonymizer.names = newNameReplacer(names)
	// A label that is a common word has no stand-in yet. It gets one that is used only inside host names.
	for i, label := range lists.SortedKeys(labels) {
		unused := hostNames.standIn(len(names[hostNames]) + i + 1)
		anonymizer.hostLabels[label] = cmp.Or(anonymizer.names.standIns[label], unused)
	}
	return anonymizer
}

// replace returns a text with each certificate, address, ID, name and host replaced by its stand-in.
func (a *anonymizer) replace(text string) string {
	text = a.certificates.replace(text)
	var edits []edit
	for _, address := range addressesIn(text) {
		if moved := a.addresses.standIn(address.prefix); moved != address.prefix {
			edits = append(edits, edit{span: address.span, standIn: address.spell(moved.Addr())})
		}
	}
	for _, id := range idsIn(text) {
		if standIn, known := a.ids[id.in(text)]; known {
			edits = append(edits, edit{span: id.span, standIn: standIn})
		}
	}
	edits = append(edits, a.names.edits(text)...)
	for _, account := range accountsIn(text) {
		if standIn, known := a.names.standIns[withoutDashes(account.in(text))]; known {
			edits = append(edits, edit{span: account, standIn: standIn})
		}
	}
	for _, label := range labelsIn(text, a.vpcDomains) {
		if standIn, known := a.hostLabels[strings.ToLower(label.in(text))]; known {
			edits = append(edits, edit{span: label, standIn: standIn})
		}
	}
	return applyEdits(text, edits)
}
