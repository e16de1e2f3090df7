package collectors

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	logtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// This file searches the log of the control plane's authenticator, which says whether it accepted each node role. A
// verdict is one line of that log that grants or denies access.

var (
	// logField matches one key=value pair of a log line, such as msg="access denied" or method=POST.
	logField = regexp.MustCompile(`(\w+)=("(?:[^"\\]|\\.)*"|\S*)`)
	// validRoleName matches what IAM allows in a role's name. Such a name is safe inside a quoted filter term.
	validRoleName = regexp.MustCompile(`^[\w+=,.@-]+$`)
)

var _ = register(&source{
	name:      "authenticator's log",
	actions:   []string{"logs:FilterLogEvents"},
	runsAfter: []*source{profileSource, nodeSource, awsAuthSource},
	read:      readAuthenticator,
})

// readAuthenticator keeps the last few grants and denials of each node role, oldest first.
func readAuthenticator(ctx context.Context, reader *clusterReader) {
	roles := nodeRoles(reader)
	names := lists.Keep(lists.Convert(roles, awsname.LastPart), validRoleName.MatchString)
	if len(names) == 0 {
		return
	}
	var (
		events     []logtypes.FilteredLogEvent
		known      bool
		unverified []evidence.AuthVerdict
	)
	inParallel(
		func() { events, known = searchLog(ctx, reader, authenticatorLog, filterForRoles(names)) },
		func() { unverified = unverifiedTokens(ctx, reader) },
	)
	verdicts := append(latestVerdictsOn(roles, events), unverified...)
	slices.Reverse(verdicts) // Both lists are newest first, and the sort keeps the order of equal times.
	slices.SortStableFunc(verdicts, func(a, b evidence.AuthVerdict) int { return a.At.Compare(b.At) })
	reader.cluster.Authenticator = evidence.Fact[[]evidence.AuthVerdict]{Value: verdicts, Known: known}
}

// filterForRoles returns a CloudWatch filter for the lines about any of the roles. If that filter would be too
// long, it returns one for every grant and denial.
func filterForRoles(names []string) string {
	const maxFilterLength = 1024
	// In a CloudWatch filter, a line needs only one of the terms that start with "?".
	terms := lists.Convert(names, func(name string) string { return `?":role/` + name + `"` })
	if filter := strings.Join(terms, " "); len(filter) <= maxFilterLength {
		return filter
	}
	return `?"access denied" ?"access granted"`
}

// maxVerdictsPerKind limits how many alike grants or denials are kept.
const maxVerdictsPerKind = 5

// latestVerdictsOn returns the last few grants, and the last few denials, of each role, newest first.
func latestVerdictsOn(roleARNs []string, events []logtypes.FilteredLogEvent) []evidence.AuthVerdict {
	type outcome struct {
		role    string
		granted bool
	}
	var verdicts []evidence.AuthVerdict
	counts := map[outcome]int{}
	for _, event := range slices.Backward(events) {
		verdict, ok := verdictOf(event)
		if !ok || !includesMappedRole(roleARNs, verdict.Role) {
			continue
		}
		key := outcome{role: verdict.Role, granted: verdict.Granted}
		counts[key]++
		if counts[key] <= maxVerdictsPerKind {
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts
}

// includesMappedRole reports whether one of the ARNs is the mapped role. The authenticator and aws-auth write
// a role's ARN without its path.
func includesMappedRole(roleARNs []string, mapped string) bool {
	return slices.ContainsFunc(roleARNs, func(arn string) bool {
		return strings.EqualFold(iamdoc.WithoutPath(arn), mapped)
	})
}

// The authenticator's two errors for a token that fails verification.
const (
	malformedToken = "input token was not properly formatted"
	refusedBySTS   = "sts getCallerIdentity failed"
)

var (
	digits = regexp.MustCompile(`\d+`)
	// signedRequest matches STS's quote of the request. It is cut off, because it holds a session token.
	signedRequest = regexp.MustCompile(`(?s)The Canonical String.*`)
)

// unverifiedTokens returns the last few denials of each kind whose token could not be verified, newest first.
// Such lines have no role in them. They get a search of their own, so that one noisy client cannot crowd out
// the lines about the node roles.
func unverifiedTokens(ctx context.Context, reader *clusterReader) []evidence.AuthVerdict {
	// Errors are of one kind if they start alike, apart from digits. STS's request ID comes after this length.
	const kindLength = 200
	if reader.isAudit() {
		return nil // these lines only help to explain one failing instance
	}
	pattern := `?"` + malformedToken + `" ?"` + refusedBySTS + `"`
	events, _ := searchLog(ctx, reader, authenticatorLog, pattern) // no rule concludes from finding none
	var verdicts []evidence.AuthVerdict
	seen := map[string]int{}
	for _, event := range slices.Backward(events) {
		verdict, ok := verdictOf(event)
		isUnverified := strings.HasPrefix(verdict.Error, malformedToken) ||
			strings.HasPrefix(verdict.Error, refusedBySTS)
		if !ok || !isUnverified || verdict.Role != "" {
			continue
		}
		verdict.Error = signedRequest.ReplaceAllString(verdict.Error, "")
		verdict.Text = signedRequest.ReplaceAllString(verdict.Text, "")
		kind := digits.ReplaceAllString(verdict.Error, "")
		kind = kind[:min(len(kind), kindLength)]
		seen[kind]++
		if seen[kind] <= maxVerdictsPerKind {
			verdicts = append(verdicts, verdict)
		}
	}
	return atMost(verdicts, maxRefusals)
}

// verdictOf parses a line of the authenticator's log. It returns false unless the line grants or denies access.
func verdictOf(event logtypes.FilteredLogEvent) (evidence.AuthVerdict, bool) {
	text := strings.TrimSpace(aws.ToString(event.Message))
	fields := map[string]string{}
	for _, field := range logField.FindAllStringSubmatch(text, -1) {
		key := field[1]
		fields[key] = field[2]
		if unquoted, err := strconv.Unquote(fields[key]); err == nil {
			fields[key] = unquoted
		}
	}
	verdict := evidence.AuthVerdict{
		At:      timeOf(event),
		Role:    fields["arn"],
		Granted: fields["msg"] == "access granted",
		Error:   fields["error"],
		Text:    text,
	}
	return verdict, verdict.Granted || fields["msg"] == "access denied"
}
