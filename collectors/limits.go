package collectors

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
)

// This file limits the rate of requests to AWS, and sets their timeouts and retries.

// maxAttempts is how many times one request is tried, to AWS or to Kubernetes.
const maxAttempts = 6

// rateLimit is how often one IAM action may be called.
type rateLimit struct {
	perSecond rate.Limit
	burst     int
}

// rateLimitOf returns at most half of the limit that AWS documents, because the account's autoscalers share
// that limit. EC2 allows 20 calls a second with a burst of 100. FilterLogEvents, Route 53 and its Resolver
// allow as few as 5. AWS publishes no limit for the other services.
func rateLimitOf(action string) rateLimit {
	switch service, _, _ := strings.Cut(action, ":"); service {
	case "ec2":
		return rateLimit{perSecond: 8, burst: 40}
	case "cloudtrail":
		return rateLimit{perSecond: 1, burst: 2} // AWS allows 2 calls in any second.
	case "logs", "organizations", "route53", "route53resolver":
		return rateLimit{perSecond: 2, burst: 5}
	default:
		return rateLimit{perSecond: 5, burst: 20}
	}
}

// actionName returns the IAM action of an SDK operation, such as "logs:FilterLogEvents".
func actionName(serviceID, operation string) string {
	service := strings.ToLower(strings.ReplaceAll(serviceID, " ", ""))
	return strings.TrimPrefix(service, "cloudwatch") + ":" + operation
}

// rateLimiter is SDK middleware that paces the requests to one account in one region.
type rateLimiter struct {
	// factor multiplies every rate. It is Options.Rate.
	factor float64
	// timeout limits one attempt.
	timeout time.Duration
	// buckets maps each IAM action to its *rate.Limiter.
	buckets sync.Map
}

// withLimits returns a copy of the configuration. All clients made from that copy share one new rate limiter,
// and have timeouts and retries.
func withLimits(config aws.Config, options Options) aws.Config {
	limiter := &rateLimiter{factor: options.Rate, timeout: options.timing.call}
	ours := []func(*middleware.Stack) error{limiter.install, refuseEmptyAnswers}
	config = config.Copy()
	config.APIOptions = append(ours, config.APIOptions...)
	config.Logger = logging.Nop{} // The SDK would print warnings about attempts that it then retries.
	config.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts = maxAttempts
			o.Backoff = backoff(options.timing.backoff)
			// The SDK's retry quota would give up on requests, and our limiter already slows them down.
			o.RateLimiter = ratelimit.None
		})
	}
	return config
}

// install puts the limiter after the SDK's retry step, so that it sees each attempt.
func (l *rateLimiter) install(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("Limits", l.attempt), "Retry", middleware.After)
}

// When AWS throttles an action, its rate is halved, but not below minRateShare of the full rate. Each answer
// that is not throttled gives back recoveryShare of the full rate.
const (
	minRateShare  = 1.0 / 8
	recoveryShare = 1.0 / 20
)

// attempt waits for the action's turn, sends the request, and adjusts the action's rate to the answer.
func (l *rateLimiter) attempt(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (
	middleware.FinalizeOutput, middleware.Metadata, error,
) {
	action := actionName(awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx))
	limit := rateLimitOf(action)
	fullRate := limit.perSecond * rate.Limit(l.factor)
	// A factor below 1 shrinks the burst too, but a greater one does not raise it.
	burst := max(1, int(float64(limit.burst)*min(l.factor, 1)))
	stored, _ := l.buckets.LoadOrStore(action, rate.NewLimiter(fullRate, burst))
	bucket := stored.(*rate.Limiter)
	if err := bucket.Wait(ctx); err != nil {
		if ctx.Err() == nil {
			err = context.DeadlineExceeded // The request's turn would come after the deadline.
		}
		canceled := &aws.RequestCanceledError{Err: fmt.Errorf("waiting to call: %w", err)}
		return middleware.FinalizeOutput{}, middleware.Metadata{}, canceled
	}
	ctx, cancel := withCallTimeout(ctx, l.timeout)
	defer cancel()
	out, metadata, err := next.HandleFinalize(ctx, in)
	switch {
	case isThrottled(err):
		bucket.SetLimit(max(bucket.Limit()/2, fullRate*minRateShare))
	case bucket.Limit() < fullRate:
		bucket.SetLimit(min(bucket.Limit()+fullRate*recoveryShare, fullRate))
	}
	return out, metadata, err
}

// withCallTimeout gives one call at most a third of the time that is left, so that a service that
// hangs leaves time for the reads that follow it.
func withCallTimeout(ctx context.Context, longest time.Duration) (context.Context, context.CancelFunc) {
	const shortest = time.Second
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		longest = min(longest, max(shortest, time.Until(deadline)/3))
	}
	return context.WithTimeout(ctx, longest)
}

// backoff is the longest wait between two attempts. The wait doubles with each attempt until it gets there. It
// starts lower than the SDK's, because a person is waiting.
type backoff time.Duration

// BackoffDelay returns a random wait, from half to all of what the attempt allows.
func (b backoff) BackoffDelay(attempt int, _ error) (time.Duration, error) {
	halvings := max(0, maxAttempts-1-attempt) // The wait before the last attempt is not halved.
	longest := time.Duration(b) >> halvings
	return longest/2 + rand.N(longest/2+1), nil
}
