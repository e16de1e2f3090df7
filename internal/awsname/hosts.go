package awsname

import (
	"regexp"
	"slices"
	"strings"
)

// This file recognizes the host names of AWS services and of cluster endpoints, in every partition.

// Patterns for use inside a regular expression. None has a group that captures.
var (
	ipv4Domain      = anyDomain(func(p Partition) string { return p.Domain })
	dualStackDomain = anyDomain(func(p Partition) string { return p.DualStackDomain })
	// DomainPattern matches any domain of any partition.
	DomainPattern = `(?:` + ipv4Domain + `|` + dualStackDomain + `)`
	// EndpointDomainPattern matches what follows the region in the host of a cluster's endpoint.
	EndpointDomainPattern = `(?:eks\.` + ipv4Domain + `|` + dualStackDomain + `)`
)

// anyDomain returns a pattern that matches the domain of any partition. A regular expression takes the first choice
// that fits, so "amazonaws.com.cn" must come before "amazonaws.com", or a search would match only a part of it.
func anyDomain(domain func(Partition) string) string {
	domains := eachPartition(func(p Partition) string { return regexp.QuoteMeta(domain(p)) })
	slices.Reverse(domains) // They were sorted, which puts a domain before the longer ones that start with it.
	return `(?:` + strings.Join(domains, "|") + `)`
}

var (
	// serviceHost captures the service in hosts like these:
	//
	//	ec2.us-west-2.amazonaws.com
	//	api.ecr.us-west-2.amazonaws.com
	//	sts-fips.us-west-2.amazonaws.com
	//	sts.amazonaws.com
	//
	// The region is optional, because a global host has none, and a script that could not learn its region leaves
	// it empty. The limit of 31 characters keeps out the ID of a cluster, which has 32.
	serviceHost = regexp.MustCompile(
		`(?i)^(?:api\.)?([a-z0-9-]{1,31}?)(?:-fips)?\.(?:[a-z0-9-]*\.)?` + DomainPattern + `\.?$`)
	// endpointHost captures the cluster's ID and its region in hosts like these:
	//
	//	ID.gr7.us-west-2.eks.amazonaws.com
	//	ID.gr7.us-west-2.api.aws
	//	ID.eks-cluster.us-west-2.api.aws
	endpointHost = regexp.MustCompile(
		`(?i)^(\w+)\.(?:\w+\.)?(?:eks-cluster\.)?([a-z]{2,4}(?:-[a-z]+)+-\d+)\.` + EndpointDomainPattern + `$`)
	// inEKSDomain matches any host that ends like ".eks.amazonaws.com", or has ".eks-cluster." in it.
	inEKSDomain = regexp.MustCompile(`(?i)\.eks\.` + ipv4Domain + `\.?$|\.eks-cluster\.`)
	// ecrHost matches "111122223333.dkr.ecr.us-west-2.amazonaws.com", and the "dkr-ecr" and "-fips" forms of it.
	ecrHost = regexp.MustCompile(`(?i)\.dkr[.-]ecr(?:-fips)?\.`)
)

// ServiceOf returns the service whose API has this host, such as "ec2" or "eks-auth". It returns "" for any
// other host.
func ServiceOf(host string) string {
	match := serviceHost.FindStringSubmatch(host)
	if match == nil || inEKSDomain.MatchString(host) {
		return ""
	}
	return strings.ToLower(match[1])
}

// Endpoint is what the host of a cluster's API server says of the cluster.
type Endpoint struct{ ID, Region string }

// ParseEndpoint reads the host of a cluster's endpoint, IPv4 or dual-stack.
func ParseEndpoint(host string) (Endpoint, bool) {
	match := endpointHost.FindStringSubmatch(host)
	// A service's dual-stack host has the same form, with the service in place of the ID.
	if match == nil || ServiceOf(host) != "" {
		return Endpoint{}, false
	}
	return Endpoint{ID: match[1], Region: match[2]}, true
}

// IsEndpoint reports whether a host is a cluster's endpoint, even one that is mistyped or partly masked.
func IsEndpoint(host string) bool {
	_, parsed := ParseEndpoint(host)
	return parsed || inEKSDomain.MatchString(host)
}

// IsECR reports whether a host is a private registry of ECR.
func IsECR(host string) bool { return ecrHost.MatchString(host) }

// LayerBucket names the S3 bucket that holds the layers of a region's ECR images.
func LayerBucket(region string) string { return "prod-" + region + "-starport-layer-bucket" }

// NodeHosts returns the hosts that a node may call, by the names of their services' VPC endpoints.
// The registry is the ID of the account that holds the system images.
func NodeHosts(region, registry string) map[string]string {
	partition := PartitionOf(region)
	regional := "." + region + "." + partition.Domain
	return map[string]string{
		"ec2":      "ec2" + regional,
		"ecr.api":  "api.ecr" + regional,
		"ecr.dkr":  registry + ".dkr.ecr" + regional,
		"eks":      "eks" + regional,
		"eks-auth": "eks-auth." + region + "." + partition.DualStackDomain,
		"s3":       LayerBucket(region) + ".s3" + regional,
		"sts":      "sts" + regional,
	}
}
