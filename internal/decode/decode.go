// Package decode converts the types of the AWS SDK and of Kubernetes into those of package evidence, whether they come
// from an API or from a file. It imports the SDK's types, and no client.
package decode

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// UTC converts a time of the SDK, so that snapshots are the same in every time zone.
func UTC(t *time.Time) time.Time { return aws.ToTime(t).UTC() }
