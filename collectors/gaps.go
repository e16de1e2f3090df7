package collectors

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// gaps gathers what could not be read. It is safe for concurrent use.
type gaps struct {
	mu   sync.Mutex
	list []evidence.Gap
}

func (g *gaps) add(gap evidence.Gap) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Contains(g.list, gap) {
		g.list = append(g.list, gap)
	}
}

// record adds a gap, unless err is nil. It reports whether the read succeeded.
func (g *gaps) record(source string, err error) bool {
	if err != nil {
		g.add(gapOf(source, err))
	}
	return err == nil
}

// recordEssential adds a gap that makes the verdict inconclusive, unless err is nil.
// It reports whether the read succeeded.
func (g *gaps) recordEssential(source string, err error) bool {
	if err != nil {
		g.add(essential(source, err))
	}
	return err == nil
}

// sorted is the same whatever order the reads ended in. Instances that fail alike share a gap.
func (g *gaps) sorted() []evidence.Gap {
	g.mu.Lock()
	defer g.mu.Unlock()
	var list []evidence.Gap
	instances := map[evidence.Gap][]string{}
	for _, gap := range g.list {
		if what, id, _ := strings.Cut(gap.Source, " of "); awsname.IsInstanceID(id) {
			gap.Source = what
			instances[gap] = append(instances[gap], id)
		} else {
			list = append(list, gap)
		}
	}
	for gap, ids := range instances {
		gap.Source += listed(" of ", ids)
		list = append(list, gap)
	}
	slices.SortFunc(list, func(a, b evidence.Gap) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Reason, b.Reason))
	})
	return list
}

func essential(source string, err error) evidence.Gap {
	gap := gapOf(source, err)
	gap.Essential = true
	return gap
}

func gapOf(source string, err error) evidence.Gap {
	if refusal, ok := errors.AsType[*kubeError](err); ok {
		return refusal.gap(source)
	}
	gap := evidence.Gap{Source: source, Reason: reasonOf(err)}
	if isDenied(err) {
		// The innermost operation is the denied one, such as an AssumeRole for credentials.
		for ; err != nil; err = errors.Unwrap(err) {
			if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
				gap.Permission = actionName(operation.ServiceID, operation.OperationName)
			}
		}
	}
	if isThrottled(err) {
		gap.Hint = "Run again with a lower --rate."
	}
	return gap
}

func reasonOf(err error) string {
	code, message := apiError(err)
	switch {
	case errors.Is(err, context.Canceled):
		return "interrupted"
	case errors.Is(err, context.DeadlineExceeded):
		return "timed out"
	case isDenied(err) && strings.Contains(message, "service control policy"):
		return "access denied by a service control policy"
	case isDenied(err):
		return "access denied" // AWS's own message names the caller, who may be a person
	case isThrottled(err):
		return "throttled"
	case isBadCredentials(err):
		return "the credentials have expired or are not valid"
	case code != "":
		return strings.TrimSuffix(code+": "+message, ": ")
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Error()
	}
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		return operation.Err.Error()
	}
	return err.Error()
}

func apiError(err error) (code, message string) {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode(), api.ErrorMessage()
	}
	return "", ""
}

func hasCode(err error, codes ...string) bool {
	code, _ := apiError(err)
	return slices.Contains(codes, code)
}

func isDenied(err error) bool {
	return hasCode(err, "AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
}

func isThrottled(err error) bool {
	code, _ := apiError(err)
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	return throttled
}

func isBadCredentials(err error) bool {
	return hasCode(err, "ExpiredToken", "ExpiredTokenException", "RequestExpired", "InvalidClientTokenId", "AuthFailure",
		"UnrecognizedClientException", "InvalidSignatureException", "SignatureDoesNotMatch")
}

// isAbsent is EKS's and CloudWatch's word that there is no such thing.
func isAbsent(err error) bool { return hasCode(err, "ResourceNotFoundException") }

// isCutShort says that asking again in another way would fare no better.
func isCutShort(err error) bool {
	return isDenied(err) || isThrottled(err) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
