package awsname

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// osNames holds a pattern for each OS. For AL2023, for example, it matches an AMI type (AL2023_x86_64_STANDARD), a
// Karpenter family or alias (al2023@latest), a vendor's AMI name (amazon-eks-node-al2023-...), its SSM parameter
// (.../amazon-linux-2023/...), and what the system calls itself (Amazon Linux 2023).
var osNames = []struct {
	os      evidence.OS
	pattern *regexp.Regexp
}{
	{evidence.AL2023, regexp.MustCompile(
		`^(?i)al2023(?:$|[_@]|-ami-)|^amazon-eks-node-al2023-|/amazon-linux-2023/|^Amazon Linux 2023`)},
	{evidence.AL2, regexp.MustCompile(`^(?i)al2(?:$|[_@])|^amzn2-ami-|^amazon-eks-(?:gpu-|arm64-)?node-1\.|` +
		`/amazon-linux-2(?:-gpu|-arm64)?/|^Amazon Linux 2\b`)},
	{evidence.Bottlerocket, regexp.MustCompile(`^(?i)bottlerocket|/aws/service/bottlerocket/`)},
	{evidence.Windows, regexp.MustCompile(`^(?i)windows|/ami-windows-latest/`)},
	{evidence.Ubuntu, regexp.MustCompile(`^(?i)ubuntu|/canonical/ubuntu/`)},
}

// OS returns the operating system that a name shows, or "". The name must come from AWS, Karpenter or the
// system itself. Do not pass a team's name for its own AMI, because that proves nothing.
func OS(name string) evidence.OS {
	for _, candidate := range osNames {
		if candidate.pattern.MatchString(name) {
			return candidate.os
		}
	}
	return ""
}

var vendorImage = regexp.MustCompile(`^(?:amazon-eks-|bottlerocket-aws-|Windows_Server-|ubuntu-eks/|/aws/service/)`)

// IsVendorsImage reports whether a name is that of a vendor's AMI or SSM parameter, and not a team's own.
func IsVendorsImage(name string) bool { return vendorImage.MatchString(name) }

// releaseDate matches the end of "1.31.0-20240625", "al2023@v20240625" and "EKS_Optimized-1.31-2024.06.25".
var releaseDate = regexp.MustCompile(`[-@]v?(20\d\d)\.?(\d\d)\.?(\d\d)$`)

// Release returns the date at the end of a release, an alias or an AMI's name, in the form "v20240625".
func Release(name string) string {
	if date := releaseDate.FindStringSubmatch(name); date != nil {
		return "v" + strings.Join(date[1:], "")
	}
	return ""
}
