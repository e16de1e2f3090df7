package collectors

import (
	"context"
	"errors"
	"reflect"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/smithy-go/middleware"
)

var errEmptyAnswer = errors.New("AWS returned an empty answer")

// refuseEmptyAnswers is SDK middleware that turns a successful but completely empty answer into an error. Otherwise
// such an answer would be taken to mean that the resource does not exist. A list with no items is not empty in this
// sense, because the SDK makes it non-nil.
func refuseEmptyAnswers(stack *middleware.Stack) error {
	check := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
		middleware.InitializeOutput, middleware.Metadata, error,
	) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		// Most accounts have no exclusions from VPC Block Public Access, and EC2 may then leave out the list itself.
		mayBeEmpty := awsmiddleware.GetOperationName(ctx) == "DescribeVpcBlockPublicAccessExclusions"
		if err == nil && !mayBeEmpty && holdsNothing(reflect.ValueOf(out.Result)) {
			err = errEmptyAnswer
		}
		return out, metadata, err
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("RefuseEmptyAnswers", check), middleware.After)
}

// holdsNothing reports whether every exported field of an answer, at any depth, has its zero value.
func holdsNothing(value reflect.Value) bool {
	if value.Kind() == reflect.Pointer && value.Elem().Kind() == reflect.Struct {
		value = value.Elem()
	}
	if value.Kind() != reflect.Struct {
		return !value.IsValid() || value.IsZero()
	}
	for i := range value.NumField() {
		if value.Type().Field(i).IsExported() && !holdsNothing(value.Field(i)) {
			return false
		}
	}
	return true
}
