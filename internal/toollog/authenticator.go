package toollog

// This file reads the log of the authenticator, which is the part of the EKS control plane that maps IAM roles to
// Kubernetes users. Each "access granted" or "access denied" in that log is a verdict. An export is the same log as
// CloudWatch gives it, with each line inside JSON or CSV.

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
	// authenticatorLine matches the start of a line such as: time="..." level=warning msg="access denied".
	authenticatorLine = regexp.MustCompile(
		`(?:time="[^"]*" )?level=\w+ msg="(?:access granted|access denied|STS response)"`)
	// instanceSession matches the session of an instance in an ARN: ":assumed-role/nodes/i-0abc".
	instanceSession = regexp.MustCompile(`:assumed-role/([^/"]+)/m?i-[0-9a-zA-Z*]+`)
	// nodeRoleName matches a name such as "eks-node-role". It is the last resort, when the log shows no sessions.
	nodeRoleName = regexp.MustCompile(`(?i)node|worker`)
	// logGroup captures the cluster's name in "/aws/eks/prod/cluster".
	logGroup = regexp.MustCompile(`/aws/eks/([\w-]+)/cluster`)
)

// authenticatorLines returns the authenticator's lines about who called, without what an export has put around
// them.
func (t Text) authenticatorLines() (found []line) {
	if !lex.Contains(t.Body, "access granted", "access denied", "STS response") {
		return nil
	}
	for _, each := range t.lines() {
		// An export may have many entries on one line of JSON.
		text := unwrapExport(each.text, `msg="`)
		starts := authenticatorLine.FindAllStringIndex(text, -1)
		for i, at := range starts {
			end := len(text)
			if i+1 < len(starts) {
				end = starts[i+1][0]
			}
			entryText, _, _ := strings.Cut(text[at[0]:end], `",`)
			if strings.Count(entryText, `"`)%2 == 1 {
				entryText = strings.TrimSuffix(entryText, `"`) // This quote closes the field of the export.
			}
			// A sentence or a command that quotes the line is no part of the log.
			isMentioned := i == 0 && proseOrCode.MatchString(text[:at[0]])
			if lex.Contains(entryText, " arn=", " client=", "/authenticate") && !isMentioned {
				found = append(found, line{entryText, each.place})
			}
		}
	}
	return found
}

// IsAuthenticator reports whether a text is the log of the control plane's authenticator.
func IsAuthenticator(t Text) bool { return len(t.authenticatorLines()) > 0 && !t.hasOtherContent() }

// logfmtField returns the value of a field such as arn="...", or "".
func logfmtField(text, name string) string {
	_, value, _ := strings.Cut(" "+text, " "+name+`="`)
	return untilClosingQuote(value)
}

// roleName returns the last part of a role's ARN, in lower case.
func roleName(arn string) string { return strings.ToLower(arn[strings.LastIndexByte(arn, '/')+1:]) }

// ReadAuthenticator adds the last verdict on each node role, and the last tokens that could not be verified.
// The lines about people are left out.
func ReadAuthenticator(builder *evidence.Builder, t Text) {
	verdicts, usedByInstance := t.verdicts()
	// The verdicts are read newest first, so the first of each role is its last verdict.
	var kept []evidence.AuthVerdict
	counts := map[string]int{}
	for _, verdict := range slices.Backward(verdicts) {
		counts[verdict.Role]++
		// A token that could not be verified has no role.
		isUnverified := verdict.Role == "" && counts[verdict.Role] <= maxPerGroup
		isLastOfNodeRole := counts[verdict.Role] == 1 && isOfNode(verdict, usedByInstance)
		if isUnverified || (isLastOfNodeRole && len(kept) < maxGroups) {
			kept = append(kept, verdict)
		}
	}
	slices.Reverse(kept)
	addKnown(&builder.Cluster.Authenticator, kept)
	builder.Cluster.Name = cmp.Or(builder.Cluster.Name, unlessHidden(firstCapture(logGroup, t.Body)))
	t.setRegion(&builder.Cluster)
	for _, verdict := range kept {
		if verdict.Role != "" && !verdict.Granted {
			addRole(builder, verdict.Role)
		}
	}
}

// verdicts returns each "access granted" and "access denied" of the log, oldest first. usedByInstance has the name of
// each role for which the log shows a session, and is true if one of those sessions is an instance's.
func (t Text) verdicts() (verdicts []evidence.AuthVerdict, usedByInstance map[string]bool) {
	usedByInstance = map[string]bool{}
	for _, each := range t.authenticatorLines() {
		arn := logfmtField(each.text, "arn")
		message := logfmtField(each.text, "msg")
		if _, session, assumed := strings.Cut(arn, ":assumed-role/"); assumed {
			name, _, _ := strings.Cut(strings.ToLower(session), "/")
			usedByInstance[name] = usedByInstance[name] || instanceSession.MatchString(arn)
		}
		if message == "STS response" {
			continue
		}
		// After these words, STS quotes the request with its session token, which is a secret.
		text, _, _ := strings.Cut(each.text, "The Canonical String")
		at, _ := time.Parse(time.RFC3339, logfmtField(text, "time"))
		verdicts = append(verdicts, evidence.AuthVerdict{
			At:      at,
			Role:    arn,
			Granted: message == "access granted",
			Error:   logfmtField(text, "error"),
			Text:    text,
			From:    each.place,
		})
	}
	slices.SortStableFunc(verdicts, func(a, b evidence.AuthVerdict) int { return a.At.Compare(b.At) })
	return verdicts, usedByInstance
}

// isOfNode reports whether a verdict is about a node and not a person: by its words, by the sessions of its role,
// or else by the role's name.
func isOfNode(verdict evidence.AuthVerdict, usedByInstance map[string]bool) bool {
	if lex.Contains(verdict.Text, "system:node:", "private DNS") {
		return true
	}
	if isInstance, hasSessions := usedByInstance[roleName(verdict.Role)]; hasSessions {
		return isInstance
	}
	return strings.Contains(verdict.Role, ":role/") && nodeRoleName.MatchString(roleName(verdict.Role))
}

// addRole gives a refused role a group, because the rules ask about the role of each group.
func addRole(builder *evidence.Builder, role string) {
	hasRole := func(g evidence.Group) bool { return strings.EqualFold(roleName(g.Role), roleName(role)) }
	if slices.ContainsFunc(builder.Cluster.Groups, hasRole) {
		return
	}
	// Given no name, the builder returns the only group, or else the one without a name.
	if group := builder.Group(""); group.Role == "" {
		group.Role = role
		return
	}
	builder.Cluster.Groups = append(builder.Cluster.Groups, evidence.Group{Role: role})
}
