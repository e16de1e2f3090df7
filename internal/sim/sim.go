// Package sim is a simulated AWS account, behind the real SDK clients, with a Kubernetes API for
// each of its clusters. The demo, tests and benchmarks share it.
//
// It runs nothing. A scenario states what each instance did at boot, and the logs are made from that.
//
// world.go and group.go build the account. The api_*.go files answer for the AWS services, and the kube_*.go
// files for Kubernetes.
package sim

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// Where the clusters are, unless a scenario says otherwise.
const (
	AccountID = "111122223333"
	Region    = "us-west-2"
)

// Account is a running simulated account. It is an HTTP handler that answers for every AWS service.
type Account struct {
	// worldMu guards the world. After the world is built, only Change alters it.
	worldMu sync.RWMutex
	world   *World
	// clockOffset is how far the account's time is ahead of the real one.
	clockOffset atomic.Int64

	mu         sync.Mutex
	conditions Conditions
	calls      []Call
	commands   []command
}

// Conditions is how the account treats its callers.
type Conditions struct {
	// Latency delays every answer.
	Latency time.Duration
	// PageSize, if set, is the most items in a page.
	PageSize int
	// Faults holds a fault for each action that must fail, such as "ec2:DescribeSubnets" or "kubernetes:list nodes".
	Faults map[string]Fault
}

// Fault is a way for every call of an action to go wrong.
type Fault string

// The faults.
const (
	Deny      Fault = "deny"
	Throttle  Fault = "throttle"
	Hang      Fault = "hang"
	EmptyPage Fault = "empty page" // Each list starts with an empty page.
	Nothing   Fault = "nothing"    // The call succeeds, but its answer has no fields.
	Expired   Fault = "expired credentials"
)

// Call is a request that the account received.
type Call struct {
	Account string
	Region  string
	Action  string
	// Input is the request as it was sent. Two calls that ask the same thing have the same Input.
	Input string
	At    time.Time
	// Paged is true if the answer was a page of a list.
	Paged bool
}

// Start starts the scenario of that name.
func Start(name string) (*Account, error) {
	var names []string
	for _, scenario := range scenarios {
		if scenario.Name == name {
			return New(scenario.build)
		}
		names = append(names, scenario.Name)
	}
	return nil, fmt.Errorf("there is no scenario %q: choose one of %s", name, strings.Join(names, ", "))
}

// New starts an account that holds whatever build puts in it.
func New(build func(*World)) (*Account, error) {
	account := &Account{}
	account.world = newWorld(account)
	build(account.world)
	if account.world.err != nil {
		account.Close()
		return nil, fmt.Errorf("the simulated account cannot open a port on this machine: %w", account.world.err)
	}
	return account, nil
}

// Config returns a configuration whose SDK clients call the account in memory. It takes nothing from the environment.
func (a *Account) Config() aws.Config {
	return aws.Config{
		Region:       Region,
		BaseEndpoint: aws.String("http://127.0.0.1"),
		HTTPClient:   inMemory{a},
		Credentials:  credentials.NewStaticCredentialsProvider("SIMULATED", "simulated", ""),
	}
}

// inMemory is an HTTP client that calls a handler directly.
type inMemory struct{ handler http.Handler }

func (m inMemory) Do(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	m.handler.ServeHTTP(recorder, request)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

// Close stops the Kubernetes APIs.
func (a *Account) Close() {
	for _, cluster := range a.world.clusters {
		_ = cluster.server.Close()
	}
}

// Set changes how the account treats its callers.
func (a *Account) Set(conditions Conditions) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.conditions = conditions
}

// Change alters the world while the account runs.
func (a *Account) Change(change func(*World)) {
	a.worldMu.Lock()
	defer a.worldMu.Unlock()
	change(a.world)
}

// Calls returns the requests so far, including retries.
func (a *Account) Calls() []Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls)
}

// recordCall records a call, and delays it if the conditions say so. It returns the call's fault, and a pager
// for its answer.
func (a *Account) recordCall(ctx context.Context, call Call) (Fault, pager) {
	call.At = time.Now()
	a.mu.Lock()
	index := len(a.calls)
	conditions := a.conditions
	a.calls = append(a.calls, call)
	a.mu.Unlock()

	fault := conditions.Faults[call.Action]
	if fault == Hang {
		<-ctx.Done()
	} else if conditions.Latency > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(conditions.Latency):
		}
	}
	markPaged := func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if index < len(a.calls) { // TakeCalls may have emptied the list.
			a.calls[index].Paged = true
		}
	}
	return fault, pager{size: conditions.PageSize, startsEmpty: fault == EmptyPage, markPaged: markPaged}
}

// TakeCalls returns the requests so far and forgets them, so that a long run does not grow.
func (a *Account) TakeCalls() []Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls := a.calls
	a.calls = nil
	return calls
}
