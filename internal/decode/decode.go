// Package decode turns AWS's and Kubernetes' shapes into evidence, for collectors and files alike.
// It imports the SDK's types, and no client.
package decode

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// UTC converts a time of the SDK, so that snapshots are the same in every time zone.
func UTC(t *time.Time) time.Time { return aws.ToTime(t).UTC() }
