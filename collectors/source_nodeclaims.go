package collectors

import (
	"context"
	"slices"
	"strings"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads a NodePool's NodeClaims, and the events of those that found no capacity.

const (
	// claimPrefix comes before a NodeClaim's name in a condition or an event.
	claimPrefix       = "NodeClaim/"
	maxClaims         = 20
	maxCapacityErrors = 3
)

// A NodeClaim's name is its NodePool's name and a dash, cut to claimStemLength, and then claimSuffixLength
// letters or digits.
const (
	claimStemLength   = 58
	claimSuffixLength = 5
)

// isClaimOf reports whether a NodeClaim belongs to the NodePool. It goes by the name, because nothing else is
// left of a deleted NodeClaim.
func isClaimOf(pool, claim string) bool {
	stem := pool + "-"
	stem = stem[:min(len(stem), claimStemLength)]
	suffix, found := strings.CutPrefix(claim, stem)
	return found && len(suffix) == claimSuffixLength && !strings.Contains(suffix, "-")
}

func isClaim(c evidence.Condition) bool { return strings.HasPrefix(c.Object, claimPrefix) }

func (r *clusterReader) claims(ctx context.Context) ([]decode.NodeClaim, error) {
	return r.clusterCache.nodeClaims.get(wholeList, func() ([]decode.NodeClaim, error) {
		return kubeListAs(ctx, r.kube, nodeClaimResource, nil, decode.NodeClaim.Trimmed)
	})
}

// readClaims counts the NodePool's NodeClaims. It keeps the conditions of the oldest ones that have not yet
// launched, registered or initialized.
func readClaims(ctx context.Context, reader *clusterReader, group *groupState) {
	claims, err := reader.claims(ctx)
	claims = lists.Keep(claims, func(c decode.NodeClaim) bool {
		return c.Metadata.Labels[tagNodePool] == group.Name && c.Metadata.DeletionTimestamp == nil
	})
	group.notRead.record("NodeClaims", err)
	group.Desired = evidence.Fact[int]{Value: len(claims), Known: err == nil}
	// A claim's steps are its Launched, Registered and Initialized conditions.
	claims = lists.Keep(claims, func(claim decode.NodeClaim) bool {
		return slices.ContainsFunc(claim.Steps(), isNotTrue)
	})
	slices.SortStableFunc(claims, func(a, b decode.NodeClaim) int {
		return a.Metadata.CreationTimestamp.Compare(b.Metadata.CreationTimestamp.Time)
	})
	for _, claim := range atMost(claims, maxClaims) {
		group.Conditions = append(group.Conditions, claim.Steps()...)
	}
}

const capacityErrorSelector = "involvedObject.kind=NodeClaim,reason=InsufficientCapacityError"

// readCapacityErrors returns the NodePool's latest events about missing capacity. Karpenter deletes such a
// NodeClaim, so only the event is left. A NodeClaim has no namespace, so its events are in "default".
func readCapacityErrors(ctx context.Context, reader *clusterReader, pool string) ([]evidence.Event, error) {
	all, err := reader.cachedEvents(ctx, claimEventResource, capacityErrorSelector)
	var events []evidence.Event
	for _, event := range all {
		if claim := event.Object; isClaimOf(pool, claim) {
			events = append(events, evidence.Event{Object: claimPrefix + claim, At: event.At, Message: event.Message})
		}
	}
	slices.SortStableFunc(events, func(a, b evidence.Event) int { return b.At.Compare(a.At) })
	return atMost(events, maxCapacityErrors), err
}
