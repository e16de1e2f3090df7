// Package sim is a simulated AWS account, behind the real SDK clients, with a Kubernetes API for
// each of its clusters. The demo, tests and benchmarks share it.
//
// It runs nothing. A scenario states what each instance did at boot, and the logs follow from that.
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

// Account is a running simulated account. As a handler, it answers for every AWS service.
type Account struct {
	// state guards the world, which only Change alters once it is built.
	state sync.RWMutex
	world *World
	// ahead is how far the account's time is ahead of the real one.
	ahead atomic.Int64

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
	// Faults is by action, such as "ec2:DescribeSubnets" or "kubernetes:list nodes".
	Faults map[string]Fault
}

// Fault is a way for every call of an action to go wrong.
type Fault string

// The faults.
const (
	Deny      Fault = "deny"
	Throttle  Fault = "throttle"
	Hang      Fault = "hang"
	EmptyPage Fault = "empty page" // before the first page of a list
	Nothing   Fault = "nothing"    // a success with no field in it
	Expired   Fault = "expired credentials"
)

// Call is a request that the account received.
type Call struct {
	Account, Region, Action string
	// Input is the request as sent, the same for the same question.
	Input string
	At    time.Time
	// Paged says that the answer was a page of a list.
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
	a := &Account{}
	a.world = newWorld(a)
	build(a.world)
	if a.world.err != nil {
		a.Close()
		return nil, fmt.Errorf("the simulated account cannot listen on loopback: %w", a.world.err)
	}
	return a, nil
}

// Config leads SDK clients to the account, in memory. Nothing of the environment is in it.
func (a *Account) Config() aws.Config {
	return aws.Config{
		Region: Region, BaseEndpoint: aws.String("http://127.0.0.1"), HTTPClient: inMemory{a},
		Credentials: credentials.NewStaticCredentialsProvider("SIMULATED", "simulated", ""),
	}
}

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
	a.state.Lock()
	defer a.state.Unlock()
	change(a.world)
}

// Calls returns the requests so far, retries too.
func (a *Account) Calls() []Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls)
}

// admit notes a call and delays it. It returns the call's fault, and the means to page its answer.
func (a *Account) admit(ctx context.Context, call Call) (Fault, pager) {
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
	return fault, pager{size: conditions.PageSize, emptyFirst: fault == EmptyPage, used: func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if index < len(a.calls) {
			a.calls[index].Paged = true
		}
	}}
}
