package collectors

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// This file checks the region and the credentials before a read starts, so that the user gets one clear error
// in place of a report in which every call has failed.

// connect returns a reader for the configured region, or an error that says why nothing can be read there.
func connect(ctx context.Context, config aws.Config, options Options) (*regionReader, error) {
	if err := checkRegion(config.Region); err != nil {
		return nil, err
	}
	if err := checkCredentials(ctx, config); err != nil {
		return nil, err
	}
	return newAccount(config, options).openRegion(config.Region), nil
}

// regionName matches "us-west-2" and "us-gov-east-1".
var regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)

func checkRegion(name string) error {
	switch {
	case name == "":
		return errors.New("no AWS region is set: pass --region, or set AWS_REGION")
	case !regionName.MatchString(name):
		return fmt.Errorf("%q is not an AWS region: pass one such as us-west-2", name)
	}
	return nil
}

const signInAdvice = `sign in, for example with "aws sso login", or choose other credentials with --profile`

// checkCredentials returns an error, with advice, if the configuration gives no credentials.
func checkCredentials(ctx context.Context, config aws.Config) error {
	if config.Credentials == nil {
		return errors.New("no AWS credentials were found: " + signInAdvice)
	}
	_, err := config.Credentials.Retrieve(ctx)
	if err == nil {
		return nil
	}
	// The SDK's credential providers have no typed errors, so their text must be searched.
	mentions := func(word string) bool { return strings.Contains(err.Error(), word) }
	switch {
	case ctx.Err() != nil:
		return errors.New("the command was stopped while it waited for AWS credentials: " + signInAdvice)
	case isDenied(err):
		return errors.New("the role could not be assumed: " +
			"check its ARN, its trust policy and your sts:AssumeRole permission")
	case isBadCredentials(err), mentions("SSO"), mentions("expired"):
		return errors.New("the AWS credentials have expired or are not valid: " + signInAdvice)
	case mentions("IMDS"): // The instance metadata service is the last place where the SDK looks.
		return errors.New("no AWS credentials were found: " + signInAdvice)
	}
	return fmt.Errorf("the AWS credentials could not be loaded (%s): %s", reasonOf(err), signInAdvice)
}

// fatalError takes the error of a first call, which may be nil. If every other call would fail in the same way,
// because the credentials are bad or AWS cannot be reached, it returns an error for the user. Otherwise it returns
// nil, and the caller must still handle the call's own error.
func fatalError(err error, region string) error {
	if isBadCredentials(err) {
		return fmt.Errorf("the AWS credentials have expired or are not valid in %s: %s", region, signInAdvice)
	}
	network, isNetworkError := errors.AsType[*net.OpError](err)
	// A failed "read" means that a connection was made and then broke, so the next call may work.
	cannotConnect := isNetworkError && network.Op != "read"
	// If the call timed out, was interrupted or was refused by AWS, that is the cause, and not the network.
	hasOtherCause := isPointlessToRetry(err)
	if cannotConnect && !hasOtherCause {
		return fmt.Errorf("AWS cannot be reached in %s (%w): check the region, the network and AWS_ENDPOINT_URL",
			region, network)
	}
	return nil
}
