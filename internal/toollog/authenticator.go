package toollog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

var (
	authenticatorLine = regexp.MustCompile(`(?:time="[^"]*" )?level=\w+ msg="(?:access granted|access denied|STS ` +
		`response)"`)
	instanceSession = regexp.MustCompile(`:assumed-role/([^/"]+)/m?i-[0-9a-zA-Z*]+`)
	// nodeRoleName is all that tells a node's role from a person's, once grep has dropped the sessions.
	nodeRoleName = regexp.MustCompile(`(?i)node|worker`)
	logGroup     = regexp.MustCompile(`/aws/eks/([\w-]+)/cluster`)
)

// authenticatorLines returns the lines about a caller, without what an export puts around them.
func (t Text) authenticatorLines() (found []line) {
	if !lex.Contains(t.Body, "access granted", "access denied", "STS response") {
		return nil
	}
	for _, l := range t.lines() {
		// An export may be one line of JSON.
		text := unwrapExport(l.text, `msg="`)
		starts := authenticatorLine.FindAllStringIndex(text, -1)
		for i, at := range starts {
			end := len(text)
			if i+1 < len(starts) {
				end = starts[i+1][0]
			}
			own, _, _ := strings.Cut(text[at[0]:end], `",`)
			if strings.Count(own, `"`)%2 == 1 {
				own = strings.TrimSuffix(own, `"`) // it closes the export's field
			}
			isMentioned := i == 0 && proseOrCode.MatchString(text[:at[0]])
			if lex.Contains(own, " arn=", " client=", "/authenticate") && !isMentioned {
				found = append(found, line{own, l.place})
			}
		}
	}
	return found
}

// IsAuthenticator says whether a text is the log of the control plane's authenticator.
func IsAuthenticator(t Text) bool { return len(t.authenticatorLines()) > 0 && !t.holdsMore() }

func logfmtField(text, name string) string {
	_, value, _ := strings.Cut(" "+text, " "+name+`="`)
	return quotedAt(value)
}

func roleName(arn string) string { return strings.ToLower(arn[strings.LastIndexByte(arn, '/')+1:]) }

// ReadAuthenticator adds the last verdict on each node role, and the last tokens that could not be verified.
// What it says of people is left out.
func ReadAuthenticator(b *evidence.Builder, t Text) {
	var verdicts []evidence.AuthVerdict
	// ofInstance says, for each role whose sessions the log shows, whether one is an instance's.
	ofInstance := map[string]bool{}
	for _, l := range t.authenticatorLines() {
		arn := logfmtField(l.text, "arn")
		message := logfmtField(l.text, "msg")
		if _, session, assumed := strings.Cut(arn, ":assumed-role/"); assumed {
			name, _, _ := strings.Cut(strings.ToLower(session), "/")
			ofInstance[name] = ofInstance[name] || instanceSession.MatchString(arn)
		}
		if message == "STS response" {
			continue
		}
		// From there on, STS quotes the request with its session token.
		text, _, _ := strings.Cut(l.text, "The Canonical String")
		at, _ := time.Parse(time.RFC3339, logfmtField(text, "time"))
		verdicts = append(verdicts, evidence.AuthVerdict{
			At: at, Role: arn, Granted: message == "access granted", Error: logfmtField(text, "error"), Text: text,
			From: l.place,
		})
	}
	slices.SortStableFunc(verdicts, func(x, y evidence.AuthVerdict) int { return x.At.Compare(y.At) })
	var kept []evidence.AuthVerdict
	counts := map[string]int{}
	for _, v := range slices.Backward(verdicts) {
		counts[v.Role]++
		isUnverified := v.Role == "" && counts[v.Role] <= mostFacts
		if isUnverified || (counts[v.Role] == 1 && isOfNode(v, ofInstance) && len(kept) < mostGroups) {
			kept = append(kept, v)
		}
	}
	slices.Reverse(kept)
	addKnown(&b.Cluster.Authenticator, kept)
	b.Cluster.Name = cmp.Or(b.Cluster.Name, nameOrNothing(firstGroup(logGroup, t.Body)))
	t.noteRegion(&b.Cluster)
	for _, v := range kept {
		if v.Role != "" && !v.Granted {
			addRole(b, v.Role)
		}
	}
}

func isOfNode(v evidence.AuthVerdict, ofInstance map[string]bool) bool {
	if lex.Contains(v.Text, "system:node:", "private DNS") {
		return true
	}
	if isInstance, seen := ofInstance[roleName(v.Role)]; seen {
		return isInstance
	}
	return strings.Contains(v.Role, ":role/") && nodeRoleName.MatchString(roleName(v.Role))
}

// addRole gives a refused role a group, because the rules ask about the role of each group.
func addRole(b *evidence.Builder, role string) {
	hasRole := func(g evidence.Group) bool { return strings.EqualFold(roleName(g.Role), roleName(role)) }
	if slices.ContainsFunc(b.Cluster.Groups, hasRole) {
		return
	}
	if group := b.Group(""); group.Role == "" {
		group.Role = role
		return
	}
	b.Cluster.Groups = append(b.Cluster.Groups, evidence.Group{Role: role})
}
