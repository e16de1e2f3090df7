// Package anonymize replaces what identifies an owner with stand-ins that lead to the same findings:
// all of it for a report that is to be public, or what the user's own patterns match.
package anonymize

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/walk"
)

// Apply replaces each account, ID, public address, host name, certificate and name with the same
// stand-in wherever it occurs, so that what was equal stays equal and the findings do not change.
//
// Stand-ins are numbered, not hashed: a hash of an account ID or a name can be guessed back.
func Apply(snapshot *evidence.Snapshot) {
	hidePeople(snapshot)
	a := survey(snapshot)
	visitor := walk.Texts(func(text string) string { return redact.RewriteEncoded(a.replace(text), a.replace) })
	inText := visitor.Field
	visitor.Field = func(text string) string { return cmp.Or(a.names.standIns[text], inText(text)) }
	visitor.Range = a.addresses.standIn
	walk.Rewrite(snapshot, visitor)
}

// hidePeople replaces the users and sessions that made changes, even those whose name is a common word.
func hidePeople(snapshot *evidence.Snapshot) {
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

type anonymizer struct {
	names        *replacer
	addresses    *addressBook
	certificates certificates
	ids, hosts   map[string]string
	// domains are those of the VPCs, which may end in any word.
	domains []string
}

// visit shows each text of the snapshot, also those inside base64, and each address range.
func visit(snapshot *evidence.Snapshot, see func(text string), seeRange func(netip.Prefix)) {
	look := func(text string) string {
		see(text)
		return text
	}
	visitor := walk.Texts(func(text string) string {
		redact.RewriteEncoded(look(text), look)
		return text
	})
	visitor.Range = func(p netip.Prefix) netip.Prefix {
		seeRange(p)
		return p
	}
	walk.Rewrite(snapshot, visitor)
}

// survey chooses the stand-ins, in an order that depends on the snapshot's content alone.
func survey(snapshot *evidence.Snapshot) *anonymizer {
	a := &anonymizer{addresses: newAddressBook(), certificates: certificates{}, hosts: map[string]string{}}
	for _, c := range snapshot.Clusters {
		for _, domain := range c.VPC.DHCP.Value.Domains {
			a.domains = append(a.domains, strings.Fields(strings.ToLower(domain))...)
		}
	}
	ids := map[string]bool{}
	hosts := map[string]bool{}
	mentioned := map[category]map[string]bool{}
	for _, c := range categories {
		mentioned[c] = map[string]bool{}
	}
	visit(snapshot, func(text string) {
		findMentions(text, mentioned)
		for _, found := range addressesIn(text) {
			a.addresses.note(found.at, isPublic(found.at) || found.host != "")
		}
		for _, found := range idsIn(text) {
			ids[text[found.start:found.end]] = true
		}
		for _, found := range labelsIn(text, a.domains) {
			hosts[strings.ToLower(text[found.start:found.end])] = true
			mentioned[host][strings.ToLower(text[found.start:found.end])] = true
		}
	}, func(p netip.Prefix) { a.addresses.note(p, isPublic(p)) })
	a.addresses.plan()
	a.ids = numbered(ids)

	names := collect(snapshot)
	for _, c := range categories {
		names[c] = append(names[c], slices.Sorted(maps.Keys(mentioned[c]))...)
	}
	a.names = newReplacer(names)
	// A label that is a common word is replaced only within a host name.
	for i, name := range slices.Sorted(maps.Keys(hosts)) {
		a.hosts[name] = cmp.Or(a.names.standIns[name], fmt.Sprintf(string(host), len(names[host])+i+1))
	}
	return a
}

func (a *anonymizer) replace(text string) string {
	text = a.certificates.replace(text)
	var edits []edit
	for _, found := range addressesIn(text) {
		if moved := a.addresses.standIn(found.at); moved != found.at {
			edits = append(edits, edit{found.start, found.end, found.spelled(moved.Addr())})
		}
	}
	for _, found := range idsIn(text) {
		if standIn, known := a.ids[text[found.start:found.end]]; known {
			edits = append(edits, edit{found.start, found.end, standIn})
		}
	}
	edits = append(edits, a.names.edits(text)...)
	for _, found := range accountsIn(text) {
		if standIn, known := a.names.standIns[strings.ReplaceAll(text[found[0]:found[1]], "-", "")]; known {
			edits = append(edits, edit{found[0], found[1], standIn})
		}
	}
	for _, found := range labelsIn(text, a.domains) {
		if standIn, known := a.hosts[strings.ToLower(text[found.start:found.end])]; known {
			edits = append(edits, edit{found.start, found.end, standIn})
		}
	}
	return edited(text, edits)
}

// edit puts a stand-in in the place of some text.
type edit struct {
	start, end int
	standIn    string
}

// edited makes the edits. Of two that start together the longer wins, and then the one listed first.
func edited(text string, edits []edit) string {
	if len(edits) == 0 {
		return text
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	var out strings.Builder
	done := 0
	for _, e := range edits {
		if e.end <= done {
			continue
		}
		out.WriteString(text[done:max(done, e.start)])
		out.WriteString(e.standIn)
		done = e.end
	}
	return out.String() + text[done:]
}

// searchable matches the names that are looked for inside other text.
var searchable = regexp.MustCompile(`^[\w .+=,@/:()#-]{2,255}$`)

type replacer struct {
	standIns map[string]string
	// names are distinct but for case, and in the order of set's words.
	names []string
	set   *keywords.Set
}

func newReplacer(found map[category][]string) *replacer {
	r := &replacer{standIns: map[string]string{}}
	taken := map[string]bool{}
	for _, names := range found {
		for _, name := range names {
			taken[strings.ToLower(name)] = true
		}
	}
	done := map[string]bool{}
	for _, c := range categories {
		number := 0
		for _, name := range found[c] {
			if done[strings.ToLower(name)] || c.isGeneric(name) {
				continue
			}
			for number++; taken[strings.ToLower(fmt.Sprintf(string(c), number))]; {
				number++
			}
			done[strings.ToLower(name)] = true
			r.standIns[name] = fmt.Sprintf(string(c), number)
			if searchable.MatchString(name) {
				r.names = append(r.names, name)
			}
		}
	}
	r.set = keywords.New(r.names)
	return r
}

// edits takes each name that is not part of a longer word. An account's ID may follow a letter.
func (r *replacer) edits(text string) []edit {
	var edits []edit
	r.set.Each(text, func(index, start int) {
		name := r.names[index]
		end := start + len(name)
		continues := lex.IsAlnum
		if strings.Trim(name, "0123456789") == "" {
			continues = lex.IsDigit
		}
		afterEscape := strings.HasSuffix(text[:start], `\n`) || (start >= 3 && text[start-3] == '%')
		if (start > 0 && continues(text[start-1]) && !afterEscape) || (end < len(text) && continues(text[end])) {
			return
		}
		standIn := r.standIns[name]
		// A cluster's name in the wrong case must stay wrong, and an ARN in another case stay equal.
		if text[start:end] != name {
			inConstant := strings.HasSuffix(text[:start], "_") || strings.HasPrefix(text[end:], "_")
			if inConstant && redact.IsCommonWord(name) {
				return // HYBRID_LINUX does not name the group "hybrid"
			}
			standIn = strings.ToUpper(standIn)
		}
		edits = append(edits, edit{start, end, standIn})
	})
	return edits
}
