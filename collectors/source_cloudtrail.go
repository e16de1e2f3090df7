package collectors

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudtrail"
	trailtypes "github.com/aws/aws-sdk-go-v2/service/cloudtrail/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file asks CloudTrail who changed the resources that seem to be at fault, and when. The analyzers choose the
// questions: each lookup lists actions, resources and a time range.

// This source runs last, because it asks only about what the others' evidence shows to be at fault.
var _ = register(&source{
	name:       "CloudTrail",
	actions:    []string{"cloudtrail:LookupEvents"},
	runsLast:   true,
	condition:  func(r *clusterReader) bool { return isDiagnosis(r) && r.options.Lookups != nil },
	isOptional: true,
	read:       readChanges,
})

// CloudTrail allows only two calls a second, so these limits keep the wait short.
const (
	maxSearches    = 5
	maxSearchPages = 4
)

// trailSearch is one query to LookupEvents, which accepts only one key and value at a time.
type trailSearch struct {
	lookup evidence.Lookup
	key    trailtypes.LookupAttributeKey
	value  string
	// isGlobal is true for the events of IAM and Route 53, which CloudTrail keeps in one region only.
	isGlobal bool
}

// searchesFor returns the queries that answer one of the analyzers' questions.
func searchesFor(lookup evidence.Lookup) []trailSearch {
	search := func(key trailtypes.LookupAttributeKey, value string) trailSearch {
		return trailSearch{lookup: lookup, key: key, value: value}
	}
	var searches []trailSearch
	switch lookup.Index {
	case evidence.ByTime:
		regionalWrites := search(trailtypes.LookupAttributeKeyReadOnly, "false")
		globalWrites := regionalWrites
		globalWrites.isGlobal = true
		searches = append(searches, globalWrites, regionalWrites)
	case evidence.ByResource:
		for _, resource := range lookup.Resources {
			byResource := search(trailtypes.LookupAttributeKeyResourceName, resource)
			byResource.isGlobal = isGlobalAction(lookup.Actions[0])
			searches = append(searches, byResource)
		}
	default: // evidence.ByAction
		for _, action := range lookup.Actions {
			_, eventName, _ := strings.Cut(action, ":")
			byName := search(trailtypes.LookupAttributeKeyEventName, eventName)
			byName.isGlobal = isGlobalAction(action)
			searches = append(searches, byName)
		}
	}
	return searches
}

func isGlobalAction(action string) bool {
	return strings.HasPrefix(action, "iam:") || strings.HasPrefix(action, "route53:")
}

func readChanges(ctx context.Context, reader *clusterReader) {
	var searches []trailSearch
	for _, lookup := range reader.options.Lookups(reader.unmaskedSnapshot()) {
		searches = append(searches, searchesFor(lookup)...)
	}
	if len(searches) == 0 {
		return
	}
	if len(searches) > maxSearches {
		reader.notRead.add(evidence.Gap{
			Source: "CloudTrail",
			Reason: fmt.Sprintf("only the first %d of %d searches were made", maxSearches, len(searches)),
			Hint:   "To see who changed a group, diagnose only that group.",
		})
	}
	var (
		mu      sync.Mutex
		changes []evidence.Change
	)
	isComplete := len(searches) <= maxSearches
	forEachParallel(atMost(searches, maxSearches), func(search trailSearch) {
		found, err := searchTrail(ctx, reader.session, search, reader.cluster.Name)
		reader.notRead.record("CloudTrail", err)
		mu.Lock()
		defer mu.Unlock()
		changes = append(changes, found...)
		isComplete = isComplete && err == nil
	})
	order := func(a, b evidence.Change) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Action, b.Action), slices.Compare(a.Resources, b.Resources))
	}
	slices.SortFunc(changes, order)
	reader.cluster.Changes = slices.CompactFunc(changes, func(a, b evidence.Change) bool { return order(a, b) == 0 })
	reader.cluster.ChangesSearched = isComplete
}

// searchTrail returns the changes that the search finds. If a later page fails, it returns the changes of the
// earlier pages with the error.
func searchTrail(ctx context.Context, session *session, search trailSearch, cluster string) ([]evidence.Change, error) {
	client := session.trail
	if search.isGlobal {
		client = session.globalTrail
	}
	pages := cloudtrail.NewLookupEventsPaginator(client, &cloudtrail.LookupEventsInput{
		LookupAttributes: []trailtypes.LookupAttribute{{AttributeKey: search.key, AttributeValue: &search.value}},
		StartTime:        &search.lookup.Since,
		EndTime:          &search.lookup.Until,
	})
	var changes []evidence.Change
	for pagesRead := 0; pages.HasMorePages(); pagesRead++ {
		if pagesRead == maxSearchPages {
			return changes, errTooManyEvents
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return changes, err
		}
		for _, event := range page.Events {
			if change, matters := changeOf(event, search.lookup, cluster); matters {
				changes = append(changes, change)
			}
		}
	}
	return changes, nil
}

var errTooManyEvents = fmt.Errorf("the account has too many events, and only the latest %d pages were read",
	maxSearchPages)

// trailRecord holds the fields that are read from an event. The request's parameters are searched, but never
// put in a snapshot.
type trailRecord struct {
	ErrorCode         string
	RequestParameters json.RawMessage
	UserIdentity      struct {
		Type, ARN, UserName, InvokedBy string
		SessionContext                 struct{ SessionIssuer struct{ ARN string } }
	}
}

// jsonText matches each string of a JSON text, and captures what is between its quotes.
var jsonText = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"`)

// changeOf converts an event. It returns false unless the event is a successful call that the lookup asks about.
func changeOf(event trailtypes.Event, lookup evidence.Lookup, cluster string) (evidence.Change, bool) {
	service, _, _ := strings.Cut(aws.ToString(event.EventSource), ".") // It is like "eks.amazonaws.com".
	change := evidence.Change{At: decode.UTC(event.EventTime), Action: service + ":" + aws.ToString(event.EventName)}
	if !slices.Contains(lookup.Actions, change.Action) {
		return change, false
	}
	var record trailRecord
	err := json.Unmarshal([]byte(aws.ToString(event.CloudTrailEvent)), &record)
	if err != nil || record.ErrorCode != "" {
		return change, false
	}
	names := namesInEvent(event, record)
	isParameter := func(name string) bool { return strings.EqualFold(name, lookup.Parameter) }
	if lookup.Parameter != "" && !slices.ContainsFunc(names, isParameter) {
		return change, false
	}
	// Several clusters may use the same role, or the same name for a node group.
	if service == "eks" && !slices.Contains(names, cluster) {
		return change, false
	}
	change.Resources = lists.Keep(lookup.Resources, func(name string) bool { return slices.Contains(names, name) })
	change.By = actorOf(record)
	return change, len(change.Resources) > 0
}

// namesInEvent returns the event's resources, and every key and string value in the request's parameters.
func namesInEvent(event trailtypes.Event, record trailRecord) []string {
	var names []string
	for _, resource := range event.Resources {
		names = append(names, aws.ToString(resource.ResourceName))
	}
	for _, match := range jsonText.FindAllStringSubmatch(string(record.RequestParameters), -1) {
		// An ARN that came from a URL's path is still percent-encoded.
		if value, err := url.PathUnescape(match[1]); err == nil {
			names = append(names, value, awsname.LastPart(value))
		}
	}
	return names
}

func actorOf(record trailRecord) evidence.Actor {
	identity := record.UserIdentity
	actor := evidence.Actor{Service: identity.InvokedBy, Root: identity.Type == "Root"}
	switch identity.Type {
	case "AssumedRole":
		actor.Role = identity.SessionContext.SessionIssuer.ARN
		actor.Session = awsname.LastPart(identity.ARN)
	case "IAMUser":
		actor.User = identity.UserName
	}
	return actor
}

// globalRegions holds, by partition, the region in which CloudTrail keeps the events of global services.
var globalRegions = map[string]string{"aws": "us-east-1", "aws-cn": "cn-north-1", "aws-us-gov": "us-gov-west-1"}

// globalTrailOf returns a client for the events of global services. If they are kept in the configured region,
// it returns the regional client, so that both kinds of search share one rate limit.
func globalTrailOf(regional *cloudtrail.Client, config aws.Config, options Options) *cloudtrail.Client {
	home := cmp.Or(globalRegions[awsname.PartitionOf(config.Region).ID], config.Region)
	if home == config.Region {
		return regional
	}
	config = config.Copy()
	config.Region = home
	return cloudtrail.NewFromConfig(withLimits(config, options))
}
