package analyzers

import (
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads launch errors from Karpenter's conditions, events and log.

// karpenterRetry is how long Karpenter may wait before it tries a launch again. It is well above the three
// minutes for which Karpenter avoids an instance type and zone that had no capacity.
const karpenterRetry = 10 * time.Minute

// loggedLaunchFailures returns the launch errors in Karpenter's log that still stand.
func loggedLaunchFailures(p *pass) []evidence.Condition {
	return lists.Keep(p.group.ControllerErrors, func(logged evidence.Condition) bool {
		return logged.Type == "Launched" && isStillRetried(p, logged.Since)
	})
}

// karpenterErrors returns the launch errors in the conditions of Karpenter's objects, and in its log.
func karpenterErrors(p *pass) []launchError {
	var found []launchError
	for _, c := range p.group.Conditions {
		isAboutLaunch := c.Type != "Registered" && c.Type != "Initialized" && c.Type != "Ready"
		if c.Status != "True" && isAboutLaunch && !selectsNothing(c) {
			text := c.Reason + ": " + c.Message
			found = append(found, launchError{cited: citeCondition(c), text: text, stopsAll: stopsPool(c)})
		}
	}
	logged := loggedLaunchFailures(p)
	// The condition of a node class that is not Ready shortens a denial. The log has it in full.
	if len(poolStoppers(p.group.Conditions)) > 0 {
		logged = append(logged, lists.Keep(p.group.ControllerErrors, func(c evidence.Condition) bool {
			return c.Type == "Reconciled" && launchDenial.MatchString(c.Message)
		})...)
	}
	for _, c := range logged {
		found = append(found, launchError{cited: citeControllerError(c), text: c.Message, stopsAll: true})
	}
	return found
}

// isStillRetried says whether an error of this time is recent, and the pool has launched no instance since.
func isStillRetried(p *pass, at time.Time) bool {
	return !at.IsZero() && p.snapshot.TakenAt.Sub(at) <= karpenterRetry && !launchedSince(p.group, at)
}

func citeControllerError(c evidence.Condition) Evidence {
	return Evidence{Text: c.Message}.fromControlPlane().inFile(c.From)
}

func citeCondition(c evidence.Condition) Evidence {
	return citeField(c.Object, c.Type+"="+c.Status, c.Reason+": "+c.Message).inFile(c.From)
}

// capacityErrors returns the last launch that Karpenter gave up, unless the pool has launched a node since.
// Karpenter then deletes the claim, so nothing looks missing.
func capacityErrors(p *pass) []launchError {
	if len(p.group.CapacityErrors) == 0 {
		return nil
	}
	event := p.group.CapacityErrors[0]
	if launchedSince(p.group, event.At) {
		return nil
	}
	// Karpenter gives the same reason for a full subnet, a missing Spot role and a denial. The rules go by an
	// error's code, so the text gets the one that fits.
	text := event.Message
	switch {
	case strings.Contains(text, "ServiceLinkedRole"):
		text = "SpotSLRCreationFailed: " + text
	case !strings.Contains(text, "InsufficientFreeAddresses") && !launchDenial.MatchString(text):
		text = "InsufficientCapacityError: " + text
	}
	// It tries again within minutes while pods wait, unless another pool has taken them.
	isOver := p.snapshot.TakenAt.Sub(event.At) > karpenterRetry
	for i := range p.cluster.Groups {
		other := &p.cluster.Groups[i]
		isOver = isOver || (other.Kind == p.group.Kind && launchedSince(other, event.At))
	}
	cited := citeField("event of "+event.Object, "InsufficientCapacityError", event.Message).inFile(event.From)
	return []launchError{{cited: cited, text: text, stopsAll: !isOver, isOver: isOver}}
}
