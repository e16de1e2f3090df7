package collectors

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go/middleware"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/internal/testkit/judge"
)

const roundTrip = 100 * time.Millisecond

// overHTTP reaches the account through real connections, each call taking a round trip.
func overHTTP(b *testing.B, account *sim.Account) aws.Config {
	b.Helper()
	account.Set(sim.Conditions{Latency: roundTrip})
	server := httptest.NewServer(account)
	b.Cleanup(server.Close)
	config := account.Config()
	config.BaseEndpoint = &server.URL
	config.HTTPClient = awshttp.NewBuildableClient()
	return config
}

func diagnose(b *testing.B, config aws.Config, want ...string) time.Duration {
	b.Helper()
	began := time.Now()
	options := Options{NoSSM: true, Grace: 10 * time.Minute, Lookups: analyzers.Lookups}
	equal(b, "causes", errorsOf(must(Collect(b.Context(), config, appGroup, options))(b), false), want)
	return time.Since(began)
}

func healthyGroup(size int) func(*sim.World) {
	return func(w *sim.World) { w.Cluster("prod").Group("app", sim.Spec{Size: size}) }
}

// deepFault takes every deeper source: zones, rules, a transit gateway, its egress VPC and CloudTrail.
func deepFault(w *sim.World) {
	ownNames(w)
	prod := w.Cluster("prod")
	prod.Network.Zones[1].Records["api.ecr.us-west-2.amazonaws.com"] = "10.20.0.8"
	transit := prod.LeaveByTransit()
	transit.Tables[transit.Out.Table] = nil
	prod.Group("app", sim.Spec{Size: 5, Boot: sim.Boot{NoKubelet: true}})
}

func BenchmarkDiagnose(b *testing.B) {
	for _, test := range []struct {
		name  string
		world func(*sim.World)
		want  []string
		most  float64
	}{
		{"5 healthy", healthyGroup(5), nil, 8},
		{"500 healthy", healthyGroup(500), nil, 8},
		{"5 refused", failingGroup(5), []string{"access-entry-missing"}, 12},
		{"500 refused", failingGroup(500), []string{"access-entry-missing"}, 12},
		{"5 behind a transit gateway", deepFault, []string{"no-egress-route"}, 12},
	} {
		b.Run(test.name, func(b *testing.B) {
			account := build(b, test.world)
			config := overHTTP(b, account)
			for b.Loop() {
				diagnose(b, config, test.want...)
			}
			trips := float64(b.Elapsed()) / float64(b.N) / float64(roundTrip)
			b.ReportMetric(trips, "round-trips")
			b.ReportMetric(float64(len(account.Calls()))/float64(b.N), "calls")
			if trips > test.most {
				b.Errorf("%.1f round trips, of %.0f allowed", trips, test.most)
			}
		})
	}
}

// BenchmarkAgainstCLI repeats a diagnosis's AWS calls with the AWS CLI, which is spared the
// Kubernetes ones, and any that it is too old to know.
func BenchmarkAgainstCLI(b *testing.B) {
	cli := judge.Find(b, "aws")
	config := overHTTP(b, build(b, failingGroup(5)))
	var (
		mu       sync.Mutex
		commands [][]string
	)
	config.APIOptions = append(config.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("Record", func(
			ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
		) (middleware.InitializeOutput, middleware.Metadata, error) {
			// The Kubernetes token is signed, and never sent to STS.
			if action := actionName(awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx)); action != "sts:GetCallerIdentity" {
				mu.Lock()
				commands = append(commands, cliCommand(b, action, in.Parameters))
				mu.Unlock()
			}
			return next.HandleInitialize(ctx, in)
		}), middleware.After)
	})
	var ours, theirs time.Duration
	var repeated float64
	for b.Loop() {
		commands = nil
		ours += diagnose(b, config, "access-entry-missing")
		for _, args := range commands {
			began := time.Now()
			command := exec.Command(cli, args...)
			command.Env = append(judge.Env(b), "AWS_ENDPOINT_URL="+*config.BaseEndpoint, "AWS_ACCESS_KEY_ID=SIMULATED")
			command.Args = append(command.Args, "--endpoint-url", *config.BaseEndpoint, "--region", sim.Region,
				"--no-paginate")
			said, err := command.CombinedOutput()
			if strings.Contains(string(said), "Invalid choice") {
				continue
			}
			if err != nil && !strings.Contains(string(said), "ResourceNotFoundException") {
				b.Fatalf("aws %s: %v\n%s", args, err, said)
			}
			theirs += time.Since(began)
			repeated++
		}
	}
	b.ReportMetric(repeated/float64(b.N), "calls-cli")
	b.ReportMetric(ours.Seconds()/float64(b.N), "s-ours")
	b.ReportMetric(theirs.Seconds()/float64(b.N), "s-cli")
	b.ReportMetric(float64(theirs)/float64(ours), "times-faster")
	if theirs < 15*ours {
		b.Errorf("%s is not 15 times faster than %s", ours, theirs)
	}
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// cliCommand spells an SDK call as the CLI's arguments.
func cliCommand(b *testing.B, action string, input any) []string {
	service, operation, _ := strings.Cut(action, ":")
	var fields map[string]any
	if err := json.Unmarshal(must(json.Marshal(input))(b), &fields); err != nil {
		b.Error(err)
	}
	delete(fields, "StartFromHead") // newer than most installed CLIs
	set := map[string]any{}
	for name, value := range fields {
		if service == "eks" || service == "logs" {
			name = strings.ToLower(name[:1]) + name[1:]
		}
		if value != nil && value != "" && value != false && name != "IncludeDisabled" {
			set[name] = value
		}
	}
	return []string{
		service, strings.ToLower(wordStart.ReplaceAllString(operation, "$1-$2")), "--cli-input-json",
		string(must(json.Marshal(set))(b)),
	}
}

// floor is the least time that the limiter allows for the calls: that of the busiest action.
func floor(calls []sim.Call, factor float64) (longest time.Duration) {
	counts := map[string]int{}
	for _, call := range calls {
		counts[call.Action]++
	}
	for action, count := range counts {
		if allowed := rateLimitOf(action); !strings.HasPrefix(action, "kubernetes:") {
			longest = max(longest,
				time.Duration(float64(count-allowed.burst)/(float64(allowed.perSecond)*factor)*float64(time.Second)))
		}
	}
	return longest
}

func auditFleet(b *testing.B, config aws.Config, wantBroken int) time.Duration {
	b.Helper()
	var broken int
	began := time.Now()
	if err := Audit(b.Context(), config, Fleet{}, Options{}, func(snapshot *evidence.Snapshot) {
		if analyzers.Analyze(snapshot).Verdict == "broken" && len(gapsOf(snapshot)) == 0 {
			broken++
		}
	}); err != nil {
		b.Error(err)
	}
	equal(b, "broken clusters", broken, wantBroken)
	return time.Since(began)
}

// BenchmarkAudit runs at the default rates, and so takes more than three minutes.
func BenchmarkAudit(b *testing.B) {
	for b.Loop() {
		account := build(b, sim.Fleet(50, 20))
		took := auditFleet(b, overHTTP(b, account), 50)
		least := floor(account.Calls(), 1)
		b.ReportMetric(float64(len(account.Calls())), "calls")
		b.ReportMetric(least.Seconds(), "s-floor")
		b.ReportMetric(float64(took)/float64(least), "times-floor")
		if float64(took) > 1.3*float64(least) {
			b.Errorf("%s over a floor of %s", took, least)
		}
	}
}
