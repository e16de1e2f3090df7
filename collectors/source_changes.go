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

// changeSource follows every other source, as it asks only about what they show to be at fault.
var changeSource = &source{
	name:    "CloudTrail",
	actions: []string{"cloudtrail:LookupEvents"},
	follows: evidenceSources,
	wanted:  func(r *reading) bool { return diagnosing(r) && r.options.Lookups != nil },
	extra:   true,
	read:    readChanges,
}

// CloudTrail answers twice a second, so these bound the wait.
const (
	maxSearches    = 5
	maxSearchPages = 4
)

// search is one of the calls that a lookup takes.
type search struct {
	lookup evidence.Lookup
	key    trailtypes.LookupAttributeKey
	value  string
	// global says that the events are IAM's, which CloudTrail keeps in one region.
	global bool
}

func searchesFor(lookup evidence.Lookup) []search {
	switch lookup.Index {
	case evidence.ByTime:
		return []search{{lookup: lookup, key: trailtypes.LookupAttributeKeyReadOnly, value: "false"}}
	case evidence.ByResource:
		return lists.Convert(lookup.Resources, func(resource string) search {
			return search{lookup, trailtypes.LookupAttributeKeyResourceName, resource, isGlobal(lookup.Actions[0])}
		})
	}
	return lists.Convert(lookup.Actions, func(action string) search {
		_, name, _ := strings.Cut(action, ":")
		return search{lookup, trailtypes.LookupAttributeKeyEventName, name, isGlobal(action)}
	})
}

func isGlobal(action string) bool {
	return strings.HasPrefix(action, "iam:") || strings.HasPrefix(action, "route53:")
}

func readChanges(ctx context.Context, r *reading) {
	var searches []search
	for _, lookup := range r.options.Lookups(r.assembled()) {
		for _, s := range searchesFor(lookup) {
			if lookup.Index == evidence.ByTime {
				inIAM := s
				inIAM.global = true
				searches = append(searches, inIAM)
			}
			searches = append(searches, s)
		}
	}
	if len(searches) == 0 {
		return
	}
	if len(searches) > maxSearches {
		r.gaps.add(evidence.Gap{
			Source: "CloudTrail",
			Reason: fmt.Sprintf("only the first %d of %d searches were made", maxSearches, len(searches)),
			Hint:   "Diagnose one group to see who changed it.",
		})
	}
	var (
		mu      sync.Mutex
		changes []evidence.Change
	)
	whole := len(searches) <= maxSearches
	forEach(first(searches, maxSearches), func(s search) {
		found, err := searchTrail(ctx, r, s)
		mu.Lock()
		defer mu.Unlock()
		changes = append(changes, found...)
		whole = r.gaps.record("CloudTrail", err) && whole
	})
	order := func(a, b evidence.Change) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Action, b.Action), slices.Compare(a.Resources, b.Resources))
	}
	slices.SortFunc(changes, order)
	r.cluster.Changes = slices.CompactFunc(changes, func(a, b evidence.Change) bool { return order(a, b) == 0 })
	r.cluster.ChangesSearched = whole
}

// searchTrail returns what it found even where it fails later, as each change is true by itself.
func searchTrail(ctx context.Context, r *reading, s search) ([]evidence.Change, error) {
	client := r.trail
	if s.global {
		client = r.globalTrail
	}
	pages := cloudtrail.NewLookupEventsPaginator(client, &cloudtrail.LookupEventsInput{
		LookupAttributes: []trailtypes.LookupAttribute{{AttributeKey: s.key, AttributeValue: &s.value}},
		StartTime:        &s.lookup.Since,
		EndTime:          &s.lookup.Until,
	})
	var changes []evidence.Change
	for read := 0; pages.HasMorePages(); read++ {
		if read == maxSearchPages {
			return changes, errTooManyEvents
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return changes, err
		}
		for _, event := range page.Events {
			if change, matters := changeOf(event, s.lookup, r.cluster.Name); matters {
				changes = append(changes, change)
			}
		}
	}
	return changes, nil
}

var errTooManyEvents = fmt.Errorf("the account has too many events, and only the latest %d pages were read",
	maxSearchPages)

// trailRecord holds the fields of an event that are read. Its parameters are searched, and never kept.
type trailRecord struct {
	ErrorCode         string
	RequestParameters json.RawMessage
	UserIdentity      struct {
		Type, ARN, UserName, InvokedBy string
		SessionContext                 struct{ SessionIssuer struct{ ARN string } }
	}
}

// jsonText matches each string of a JSON text.
var jsonText = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"`)

func changeOf(event trailtypes.Event, lookup evidence.Lookup, cluster string) (evidence.Change, bool) {
	service, _, _ := strings.Cut(aws.ToString(event.EventSource), ".")
	change := evidence.Change{At: decode.UTC(event.EventTime), Action: service + ":" + aws.ToString(event.EventName)}
	var record trailRecord
	if !slices.Contains(lookup.Actions, change.Action) ||
		json.Unmarshal([]byte(aws.ToString(event.CloudTrailEvent)), &record) != nil || record.ErrorCode != "" {
		return change, false
	}
	named := lists.Convert(event.Resources, func(r trailtypes.Resource) string { return aws.ToString(r.ResourceName) })
	for _, match := range jsonText.FindAllStringSubmatch(string(record.RequestParameters), -1) {
		// An ARN from a URL's path is still percent-encoded.
		if value, err := url.PathUnescape(match[1]); err == nil {
			named = append(named, value, awsname.LastPart(value))
		}
	}
	isParameter := func(name string) bool { return strings.EqualFold(name, lookup.Parameter) }
	if lookup.Parameter != "" && !slices.ContainsFunc(named, isParameter) {
		return change, false
	}
	// One role, or one group's name, may be used in several clusters.
	if service == "eks" && !slices.Contains(named, cluster) {
		return change, false
	}
	isNamed := func(resource string) bool { return slices.Contains(named, resource) }
	change.Resources = lists.Keep(lookup.Resources, isNamed)
	change.By = actorOf(record)
	return change, len(change.Resources) > 0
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

// globalTrailOf returns the region's own client where that has those events too, so that they share its limit.
func globalTrailOf(own *cloudtrail.Client, config aws.Config, options Options) *cloudtrail.Client {
	home := cmp.Or(globalRegions[awsname.PartitionOf(config.Region).ID], config.Region)
	if home == config.Region {
		return own
	}
	config = config.Copy()
	config.Region = home
	return cloudtrail.NewFromConfig(limited(config, options))
}
