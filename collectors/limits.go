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
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
)

const maxAttempts = 6

// allowance is the requests a second, and the burst, of each action of a service.
type allowance struct {
	rate  rate.Limit
	burst int
}

// allowanceOf stays at or under half of what AWS documents, as the account's autoscalers share it.
// EC2 allows 20 a second with a burst of 100, FilterLogEvents as few as 5, and Route 53 and its Resolver 5 each.
// The rest have no published figure.
func allowanceOf(action string) allowance {
	switch service, _, _ := strings.Cut(action, ":"); service {
	case "ec2":
		return allowance{8, 40}
	case "cloudtrail":
		return allowance{1, 2} // no second then holds more than the 2 calls that AWS allows
	case "logs", "organizations", "route53", "route53resolver":
		return allowance{2, 5}
	default:
		return allowance{5, 20}
	}
}

// actionName spells an operation as IAM does.
func actionName(serviceID, operation string) string {
	service := strings.ToLower(strings.ReplaceAll(serviceID, " ", ""))
	return strings.TrimPrefix(service, "cloudwatch") + ":" + operation
}

// limits paces the requests to one account in one region, with a bucket for each action.
type limits struct {
	factor  float64
	timeout time.Duration
	buckets sync.Map // action → *rate.Limiter
}

// limited returns a configuration whose clients share new limits, time out and retry.
func limited(config aws.Config, options Options) aws.Config {
	l := &limits{factor: options.Rate, timeout: options.pace.call}
	config = config.Copy()
	config.APIOptions = append([]func(*middleware.Stack) error{l.install, refuseEmptyAnswers}, config.APIOptions...)
	config.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts = maxAttempts
			o.Backoff = backoff(options.pace.backoff)
			o.RateLimiter = ratelimit.None // the buckets already slow down, and a quota would lose evidence
		})
	}
	return config
}

func (l *limits) install(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("Limits", l.attempt), "Retry", middleware.After)
}

func (l *limits) attempt(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (
	middleware.FinalizeOutput, middleware.Metadata, error,
) {
	action := actionName(awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx))
	allowed := allowanceOf(action)
	full := allowed.rate * rate.Limit(l.factor)
	stored, _ := l.buckets.LoadOrStore(action, rate.NewLimiter(full, max(1, int(float64(allowed.burst)*min(l.factor, 1)))))
	bucket := stored.(*rate.Limiter)
	if err := bucket.Wait(ctx); err != nil {
		if ctx.Err() == nil {
			err = context.DeadlineExceeded // its turn would come too late
		}
		return middleware.FinalizeOutput{}, middleware.Metadata{}, &aws.RequestCanceledError{Err: fmt.Errorf("waiting to call: %w", err)}
	}
	ctx, cancel := withCallTimeout(ctx, l.timeout)
	defer cancel()
	out, metadata, err := next.HandleFinalize(ctx, in)
	switch {
	case isThrottled(err):
		bucket.SetLimit(max(bucket.Limit()/2, full/8))
	case bucket.Limit() < full:
		bucket.SetLimit(min(bucket.Limit()+full/20, full))
	}
	return out, metadata, err
}

// withCallTimeout gives one call at most a third of the time that is left, so that a service that
// hangs leaves time for the sources that follow it.
func withCallTimeout(ctx context.Context, longest time.Duration) (context.Context, context.CancelFunc) {
	const shortest = time.Second
	if deadline, limited := ctx.Deadline(); limited {
		longest = min(longest, max(shortest, time.Until(deadline)/3))
	}
	return context.WithTimeout(ctx, longest)
}

// backoff doubles up to its own value. It starts lower than the SDK's, as a person is waiting.
type backoff time.Duration

func (b backoff) BackoffDelay(attempt int, _ error) (time.Duration, error) {
	longest := time.Duration(b) >> max(0, maxAttempts-1-attempt)
	return longest/2 + rand.N(longest/2+1), nil
}
