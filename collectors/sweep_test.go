package collectors

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/sync/errgroup"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

// TestFaultSweep breaks each call of each scenario in turn, in each way that AWS can.
func TestFaultSweep(t *testing.T) {
	t.Parallel()
	scenarios := sim.Scenarios()
	if testing.Short() {
		scenarios = scenarios[:1]
	}
	var running errgroup.Group
	running.SetLimit(4) // more than the cores, as a hang only waits
	for _, scenario := range scenarios {
		running.Go(func() error {
			t.Run(scenario.Name, func(t *testing.T) { sweep(t, scenario) })
			return nil
		})
	}
	_ = running.Wait()
}

func sweep(t *testing.T, scenario sim.Scenario) {
	account := start(t, scenario.Name)
	sound := collect(t, account, targetOf(scenario))
	calls := account.Calls()
	trueErrors := errorsOf(sound, true)
	listCalls := actionsOf(lists.Keep(calls, func(call sim.Call) bool { return call.Paged }))
	for _, action := range actionsOf(calls) {
		for _, how := range []sim.Fault{sim.Deny, sim.Throttle, sim.Hang, sim.EmptyPage, sim.Nothing} {
			if how == sim.EmptyPage && !slices.Contains(listCalls, action) {
				continue
			}
			if how == sim.Nothing && strings.HasPrefix(action, "kubernetes:") {
				continue
			}
			account.Set(fault(action, how))
			config := account.Config()
			options := brisk()
			if how == sim.Hang {
				hurry(&config, &options, action)
			}
			what := action + ", " + string(how)
			snapshot, err := Collect(t.Context(), config, targetOf(scenario), options)
			if err != nil {
				t.Errorf("%s: no report: %v", what, err)
				continue
			}
			if how == sim.EmptyPage {
				equal(t, what, timeless(snapshot), timeless(sound))
				continue
			}
			found := errorsOf(snapshot, true)
			for _, rule := range found {
				if !slices.Contains(trueErrors, rule) && !slices.Contains(vaguer, rule) || len(trueErrors) == 0 {
					t.Errorf("%s: the false error %s", what, rule)
				}
			}
			fresh := lists.Keep(gapsOf(snapshot), func(gap evidence.Gap) bool {
				return !slices.Contains(gapsOf(sound), gap)
			})
			named := slices.ContainsFunc(fresh, func(gap evidence.Gap) bool {
				return how != sim.Deny || strings.HasPrefix(gap.Permission, strings.TrimPrefix(action, "kubernetes:"))
			})
			if lost := slices.ContainsFunc(scenario.Want, func(rule string) bool {
				return !slices.Contains(found, rule)
			}); lost && !named {
				t.Errorf("%s: the fault is lost, and no gap names the call: %+v", what, fresh)
			}
		}
	}
}

// vaguer holds the rules that state a true symptom where its cause cannot be seen.
var vaguer = []string{"endpoint-unreachable", "node-unauthorized", "group-unhealthy"}

// hurry shortens the wait for the call that hangs. Other AWS calls keep theirs, however busy the machine.
func hurry(config *aws.Config, options *Options, action string) {
	if strings.HasPrefix(action, "kubernetes:") {
		options.timing.call = 400 * time.Millisecond
		return
	}
	config.APIOptions = append(config.APIOptions, func(stack *middleware.Stack) error {
		return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc("Hurry", func(
			ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
		) (middleware.FinalizeOutput, middleware.Metadata, error) {
			if actionName(awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx)) == action {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Millisecond)
				defer cancel()
			}
			return next.HandleFinalize(ctx, in)
		}), middleware.After)
	})
}

// timeless returns the clusters without what grows or moves as the clock does.
func timeless(snapshot *evidence.Snapshot) []evidence.Cluster {
	for _, group := range snapshot.Clusters[0].Groups {
		for _, instance := range group.Instances.Value {
			if instance.Machine != nil {
				instance.Machine.Clock = time.Time{}
			}
			for i, log := range instance.Logs {
				instance.Logs[i] = evidence.Log{Source: log.Source}
			}
		}
	}
	return snapshot.Clusters
}
