package collectors

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
)

// This file sorts the SDK's errors into kinds, and says each kind in a few words.

// reasonOf says briefly why a call failed, for the report or for an error message.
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
		return "access denied" // AWS's message is left out, because it may hold a person's name.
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

// apiError returns the code and the message that AWS answered with. Both are empty for any other error.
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
	return hasCode(err,
		"ExpiredToken", "ExpiredTokenException", "RequestExpired", "InvalidClientTokenId",
		"AuthFailure", "UnrecognizedClientException", "InvalidSignatureException", "SignatureDoesNotMatch")
}

// isAWSNotFound reports whether EKS or CloudWatch said that the resource does not exist.
func isAWSNotFound(err error) bool { return hasCode(err, "ResourceNotFoundException") }

// isPointlessToRetry reports whether asking in another way would fail too.
func isPointlessToRetry(err error) bool {
	hasEnded := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	return hasEnded || isDenied(err) || isThrottled(err)
}

// deniedAction returns the IAM action that was denied. That is the innermost operation of the error, which may
// be an AssumeRole that the SDK made to get credentials.
func deniedAction(err error) string {
	var action string
	for ; err != nil; err = errors.Unwrap(err) {
		if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
			action = actionName(operation.ServiceID, operation.OperationName)
		}
	}
	return action
}
