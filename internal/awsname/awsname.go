// Package awsname knows AWS's partitions, and reads the names of hosts in any of them.
package awsname

//go:generate go test -run TestPartitionsAreThoseOfTheSDK -update

import (
	"regexp"
	"slices"
	"strings"
)

// Partition is a set of regions that share their accounts and domains.
type Partition struct {
	// ID is as an ARN spells it, such as aws-cn.
	ID string
	// Domain is the end of a service's IPv4 host name. DualStackDomain is that of a host with IPv6 too.
	Domain, DualStackDomain string

	regions *regexp.Regexp
}

// Commercial is the ID of the main partition. As in the SDK, a region that is in no other partition is in this one.
const Commercial = "aws"

// PartitionIDs lists every partition.
func PartitionIDs() []string {
	return eachPartition(func(p Partition) string { return p.ID })
}

// PartitionOf returns a region's partition.
func PartitionOf(region string) Partition {
	at := slices.IndexFunc(partitions, func(p Partition) bool { return p.regions.MatchString(region) })
	if at < 0 {
		return PartitionNamed(Commercial)
	}
	return partitions[at]
}

// PartitionNamed returns the partition with the ID, or else the commercial one.
func PartitionNamed(id string) Partition {
	at := slices.IndexFunc(partitions, func(p Partition) bool { return p.ID == id })
	if at < 0 {
		return PartitionNamed(Commercial)
	}
	return partitions[at]
}

// ReversedDomain returns the domain as it appears in the name of a VPC endpoint's service, such as "com.amazonaws".
func (p Partition) ReversedDomain() string {
	labels := strings.Split(p.Domain, ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".")
}

// Principals lists the names that a service may have in a trust policy, in any partition.
func Principals(service string) []string {
	return eachPartition(func(p Partition) string { return service + "." + p.Domain })
}

// Domains lists the domains of every partition.
func Domains() []string {
	return slices.Concat(
		eachPartition(func(p Partition) string { return p.Domain }),
		eachPartition(func(p Partition) string { return p.DualStackDomain }))
}

// eachPartition returns one value from each partition, sorted and without repeats.
func eachPartition(text func(Partition) string) []string {
	texts := make([]string, len(partitions))
	for i, p := range partitions {
		texts[i] = text(p)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
