package collectors

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go/logging"

	"eksjoin-doctor/internal/sim"
)

// These run on synctest's clock, so they take no time and do not depend on the machine's speed.

func describeRegions(t *testing.T, client *ec2.Client, times int) (took time.Duration) {
	t.Helper()
	began := time.Now()
	forEachParallel(make([]struct{}, times), func(struct{}) {
		if _, err := client.DescribeRegions(t.Context(), &ec2.DescribeRegionsInput{}); err != nil {
			t.Error(err)
		}
	})
	return time.Since(began).Round(100 * time.Millisecond)
}

func TestRequestsArePaced(t *testing.T) {
	for factor, want := range map[float64]time.Duration{
		0:   10 * time.Second,
		2:   5 * time.Second,
		0.5: 25 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			client := ec2.NewFromConfig(withLimits(build(t, func(*sim.World) {}).Config(),
				Options{Rate: factor}.withDefaults()))
			equal(t, "the time of 120 calls", describeRegions(t, client, 120), want)
			began := time.Now()
			must(client.DescribeKeyPairs(t.Context(), &ec2.DescribeKeyPairsInput{}))(t)
			equal(t, "another action's wait", time.Since(began), 0)
		})
	}
}

func TestThrottlingSlowsDownAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := build(t, func(*sim.World) {})
		client := ec2.NewFromConfig(withLimits(account.Config(), Options{}.withDefaults()))
		account.Set(fault("ec2:DescribeRegions", sim.Throttle))
		_, err := client.DescribeRegions(t.Context(), &ec2.DescribeRegionsInput{})
		equal(t, "reason and attempts", []any{reasonOf(err), len(account.Calls())}, []any{"throttled", maxAttempts})

		account.Set(sim.Conditions{Latency: time.Second})
		slowed := describeRegions(t, client, 120)
		time.Sleep(time.Minute)
		if recovered := describeRegions(t, client, 120); slowed < 2*recovered || recovered != 11*time.Second {
			t.Errorf("120 calls took %s after throttling, and %s later", slowed, recovered)
		}
	})
}

// brokenAfterAnswer is an HTTP client whose connection is closed while the answer is read.
type brokenAfterAnswer struct{}

func (brokenAfterAnswer) Do(*http.Request) (*http.Response, error) {
	body := io.MultiReader(strings.NewReader(`{"clusters":["prod"]}`), iotest.ErrReader(net.ErrClosed))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
}

func TestTheSDKsOwnWarningsAreNotShown(t *testing.T) {
	var logged strings.Builder
	config := start(t, "healthy").Config()
	config.HTTPClient = brokenAfterAnswer{}
	config.Logger = logging.NewStandardLogger(&logged)
	reader := newAccount(config, brisk()).openRegion(sim.Region)
	if _, err := reader.clusterNames(t.Context()); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the error is %v", err)
	}
	equal(t, "the SDK's log", logged.String(), "")
}
