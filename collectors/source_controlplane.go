package collectors

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	logtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

const (
	// A failing kubelet tries again within seconds, so the recent past is enough, but for an
	// instance that is gone.
	logWindow, postMortemWindow = 30 * time.Minute, 2 * time.Hour
	maxLogPages, maxLogEvents   = 8, 1000
	maxFilterPattern            = 1024
	verdictsKept, refusalsKept  = 5, 20
)

// searchWindow says how far back the control plane's logs matter, or that they do not.
func searchWindow(ctx context.Context, r *reading) (time.Duration, bool) {
	if r.auditing() {
		_, nodesFailure := r.nodes(ctx)
		mappingUnread := r.awsAuth == nil && r.cluster.AuthMode != evidence.AuthAPI
		return logWindow, nodesFailure != nil || mappingUnread
	}
	window := logWindow
	matters := false
	for _, g := range r.groups {
		for _, instance := range g.instances() {
			if g.failing(instance) || !instance.Node.Known {
				matters = true
			}
			if instance.Gone() {
				window = postMortemWindow
			}
		}
	}
	return window, matters
}

// searchLog returns the newest matching events, oldest first. Known is false where the log is off,
// or nothing calls for it.
func searchLog(ctx context.Context, r *reading, kind ekstypes.LogType, stream, pattern string) (events []logtypes.FilteredLogEvent, known bool) {
	window, matters := searchWindow(ctx, r)
	if !matters || !r.logging(kind) {
		return nil, false
	}
	source := "the control plane's " + string(kind) + " log"
	pages := cloudwatchlogs.NewFilterLogEventsPaginator(r.logs, &cloudwatchlogs.FilterLogEventsInput{
		LogGroupName: aws.String("/aws/eks/" + r.cluster.Name + "/cluster"), LogStreamNamePrefix: &stream, FilterPattern: &pattern,
		StartTime: aws.Int64(r.started.Add(-window).UnixMilli()), StartFromHead: aws.Bool(false), Limit: aws.Int32(maxLogEvents),
	})
	for n := 0; n < maxLogPages && pages.HasMorePages() && len(events) < maxLogEvents; n++ {
		page, err := pages.NextPage(ctx)
		if !r.gaps.record(source, err) {
			return nil, false
		}
		events = append(events, page.Events...)
	}
	if pages.HasMorePages() && len(events) == 0 {
		return nil, r.gaps.record(source, errors.New("it is too large to search to the end"))
	}
	slices.SortStableFunc(events, func(a, b logtypes.FilteredLogEvent) int { return timeOf(a).Compare(timeOf(b)) })
	return events, true
}

func timeOf(event logtypes.FilteredLogEvent) time.Time {
	return time.UnixMilli(aws.ToInt64(event.Timestamp)).UTC()
}

var (
	logField = regexp.MustCompile(`(\w+)=("(?:[^"\\]|\\.)*"|\S*)`)
	// plainName is what IAM allows in a role's name, none of which can end a quoted term.
	plainName = regexp.MustCompile(`^[\w+=,.@-]+$`)
)

var authenticatorSource = &source{
	name:    "authenticator's log",
	actions: []string{"logs:FilterLogEvents"},
	follows: []*source{profileSource, nodeSource, awsAuthSource},
	read:    readAuthenticator,
}

// readAuthenticator keeps the last few grants and denials of each node role, oldest first.
func readAuthenticator(ctx context.Context, r *reading) {
	roles := nodeRoles(r)
	names := lists.Keep(lists.Convert(roles, awsname.LastPart), plainName.MatchString)
	if len(names) == 0 {
		return
	}
	pattern := strings.Join(lists.Convert(names, func(name string) string { return `?":role/` + name + `"` }), " ")
	if len(pattern) > maxFilterPattern {
		pattern = `?"access denied" ?"access granted"`
	}
	var (
		events     []logtypes.FilteredLogEvent
		known      bool
		unverified []evidence.AuthVerdict
	)
	together(
		func() { events, known = searchLog(ctx, r, ekstypes.LogTypeAuthenticator, "authenticator-", pattern) },
		func() { unverified = unverifiedTokens(ctx, r) },
	)
	type outcome struct {
		role    string
		granted bool
	}
	var verdicts []evidence.AuthVerdict
	seen := map[outcome]int{}
	for _, event := range slices.Backward(events) {
		verdict, ok := verdictOf(event)
		if !ok || !slices.ContainsFunc(roles, func(role string) bool { return strings.EqualFold(iamdoc.WithoutPath(role), verdict.Role) }) {
			continue
		}
		key := outcome{verdict.Role, verdict.Granted}
		if seen[key]++; seen[key] <= verdictsKept {
			verdicts = append(verdicts, verdict)
		}
	}
	verdicts = append(verdicts, unverified...)
	slices.Reverse(verdicts)
	slices.SortStableFunc(verdicts, func(a, b evidence.AuthVerdict) int { return a.At.Compare(b.At) })
	r.cluster.Authenticator = evidence.Fact[[]evidence.AuthVerdict]{Value: verdicts, Known: known}
}

// The authenticator's two errors for a token that fails verification.
const (
	malformedToken = "input token was not properly formatted"
	refusedBySTS   = "sts getCallerIdentity failed"
)

var (
	digits = regexp.MustCompile(`\d+`)
	// signedRequest is where STS starts to quote the request, with its session token.
	signedRequest = regexp.MustCompile(`(?s)The Canonical String.*`)
)

// unverifiedTokens returns the last few refusals of each kind that name no role, newest first. They
// have a search of their own, so that one noisy client cannot crowd out the lines about the roles.
func unverifiedTokens(ctx context.Context, r *reading) []evidence.AuthVerdict {
	const kindLength = 200 // STS's request ID comes later
	if r.auditing() {
		return nil
	}
	pattern := `?"` + malformedToken + `" ?"` + refusedBySTS + `"`
	events, _ := searchLog(ctx, r, ekstypes.LogTypeAuthenticator, "authenticator-", pattern)
	var verdicts []evidence.AuthVerdict
	seen := map[string]int{}
	for _, event := range slices.Backward(events) {
		verdict, ok := verdictOf(event)
		unverified := strings.HasPrefix(verdict.Error, malformedToken) || strings.HasPrefix(verdict.Error, refusedBySTS)
		if !ok || !unverified || verdict.Role != "" {
			continue
		}
		verdict.Error = signedRequest.ReplaceAllString(verdict.Error, "")
		verdict.Text = signedRequest.ReplaceAllString(verdict.Text, "")
		kind := digits.ReplaceAllString(verdict.Error, "")
		kind = kind[:min(len(kind), kindLength)]
		seen[kind]++
		if seen[kind] <= verdictsKept {
			verdicts = append(verdicts, verdict)
		}
	}
	return first(verdicts, refusalsKept)
}

func verdictOf(event logtypes.FilteredLogEvent) (evidence.AuthVerdict, bool) {
	text := strings.TrimSpace(aws.ToString(event.Message))
	fields := map[string]string{}
	for _, field := range logField.FindAllStringSubmatch(text, -1) {
		fields[field[1]] = field[2]
		if unquoted, err := strconv.Unquote(field[2]); err == nil {
			fields[field[1]] = unquoted
		}
	}
	verdict := evidence.AuthVerdict{At: timeOf(event), Role: fields["arn"], Granted: fields["msg"] == "access granted", Error: fields["error"], Text: text}
	return verdict, verdict.Granted || fields["msg"] == "access denied"
}

// refusalPattern leaves out 409, which only says that the Node is there already.
const refusalPattern = `{ $.verb = "create" && $.objectRef.resource = "nodes" && $.responseStatus.code >= 400 && $.responseStatus.code != 409 }`

var refusalSource = &source{
	name:    "audit log",
	actions: []string{"logs:FilterLogEvents"},
	follows: []*source{nodeSource, bystanderSource},
	wanted:  diagnosing,
	read:    readRefusals,
}

// readRefusals keeps the last refusal of each node, oldest first, and none of a person's.
func readRefusals(ctx context.Context, r *reading) {
	events, known := searchLog(ctx, r, ekstypes.LogTypeAudit, "kube-apiserver-audit-", refusalPattern)
	var refusals []evidence.Refusal
	for _, event := range slices.Backward(events) {
		refusal, ok := refusalOf(event)
		isRepeat := slices.ContainsFunc(refusals, func(later evidence.Refusal) bool {
			return later.Instance == refusal.Instance && later.Node == refusal.Node
		})
		if ok && !isRepeat && len(refusals) < refusalsKept {
			refusals = append(refusals, refusal)
		}
	}
	slices.Reverse(refusals)
	r.cluster.Refusals = evidence.Fact[[]evidence.Refusal]{Value: refusals, Known: known}
}

func refusalOf(event logtypes.FilteredLogEvent) (evidence.Refusal, bool) {
	var entry struct {
		User struct {
			Username string
			Extra    struct{ SessionName []string }
		}
		ObjectRef      struct{ Name string }
		ResponseStatus struct {
			Code            int
			Message, Reason string
		}
	}
	if json.Unmarshal([]byte(aws.ToString(event.Message)), &entry) != nil {
		return evidence.Refusal{}, false
	}
	refusal := evidence.Refusal{At: timeOf(event), Node: entry.ObjectRef.Name, Code: entry.ResponseStatus.Code, Message: entry.ResponseStatus.Message}
	if refusal.Message == "" {
		refusal.Message = entry.ResponseStatus.Reason
	}
	if sessions := entry.User.Extra.SessionName; len(sessions) > 0 && awsname.IsInstanceID(sessions[0]) {
		refusal.Instance = sessions[0]
	}
	return refusal, refusal.Instance != "" || strings.HasPrefix(entry.User.Username, "system:node:")
}
