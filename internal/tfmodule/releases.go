// Package tfmodule knows what the popular Terraform modules for EKS nodes do with their arguments:
// terraform-aws-modules/eks 18 to 21, and cloudposse/eks-node-group 3. The arguments may come from a
// plan or from source.
package tfmodule

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// Family is a module, by its address in the registry.
type Family string

// The families.
const (
	EKS        Family = "terraform-aws-modules/eks/aws"
	CloudPosse Family = "cloudposse/eks-node-group/aws"
)

// Release is a range of a module's versions that all treat their arguments in the same way.
type Release struct {
	Family Family
	// First and Last are the versions at both ends. The newest Last is the last version whose source was checked.
	First, Last string
	// marker is a variable of the user data's module that no earlier release has.
	marker string
	// readsPlatform and readsAMIType say which arguments choose the user data. The AMI type comes first.
	readsPlatform, readsAMIType bool
	// managedType and selfManagedType are the defaults of ami_type.
	managedType, selfManagedType string
	// hasDefaults says that *_node_group_defaults fills in what a group leaves out.
	hasDefaults bool
	// passesServiceRange says that Linux and Bottlerocket get the cluster's service range or DNS address.
	passesServiceRange bool
	// windowsNeedsBootstrap says that Windows gets no user data at all while the bootstrap is off.
	windowsNeedsBootstrap bool
}

// releases is newest first. It follows modules/_user_data, templates and node_groups.tf of
// terraform-aws-eks, and userdata.tf and its templates in cloudposse's module.
var releases = []Release{
	{
		Family:             EKS,
		First:              "21.0.0",
		Last:               "21.19.0",
		marker:             "ami_type",
		readsAMIType:       true,
		managedType:        "AL2023_x86_64_STANDARD",
		selfManagedType:    "AL2023_x86_64_STANDARD",
		passesServiceRange: true,
	},
	{
		Family:             EKS,
		First:              "20.9.0",
		Last:               "20.37.2",
		marker:             "ami_type",
		readsAMIType:       true,
		readsPlatform:      true,
		selfManagedType:    "AL2_x86_64",
		hasDefaults:        true,
		passesServiceRange: true,
	},
	{
		Family:             EKS,
		First:              "20.8.3",
		Last:               "20.8.5",
		marker:             "cluster_ip_family",
		readsPlatform:      true,
		hasDefaults:        true,
		passesServiceRange: true,
	},
	{
		Family:        EKS,
		First:         "20.0.0",
		Last:          "20.8.2",
		marker:        "cloudinit_pre_nodeadm",
		readsPlatform: true,
		hasDefaults:   true,
	},
	{
		Family:                EKS,
		First:                 "18.0.0",
		Last:                  "19.21.0",
		marker:                "platform",
		readsPlatform:         true,
		hasDefaults:           true,
		windowsNeedsBootstrap: true,
	},
	{
		Family:       CloudPosse,
		First:        "3.0.0",
		Last:         "3.4.0",
		marker:       "random_pet_length",
		readsAMIType: true,
		managedType:  "AL2_x86_64",
	},
}

// Entry is the part of a module that a call's source points to.
type Entry int

// The entries.
const (
	Cluster          Entry = iota // the whole module, which takes maps of groups
	ManagedGroup                  // one managed group
	SelfManagedGroup              // one self-managed group
)

// Call is a use of a known module.
type Call struct {
	Release
	Entry Entry
}

var (
	// eksSource matches "terraform-aws-modules/eks/aws", or the module's Git address.
	eksSource = regexp.MustCompile(`terraform-aws-modules/(?:eks/aws|terraform-aws-eks(?:\.git)?)(?:$|\?|//)`)
	// cloudPosseSource matches "cloudposse/eks-node-group/aws", or the module's Git address.
	cloudPosseSource = regexp.MustCompile(`cloudposse/(?:eks-node-group/aws|terraform-aws-eks-node-group)\b`)
	// versionNumber matches "20.8" in a constraint such as "~> 20.8".
	versionNumber = regexp.MustCompile(`\d+(?:\.\d+){0,2}`)
	// gitTag captures the version in "?ref=v20.8.5".
	gitTag = regexp.MustCompile(`[?&]ref=(?:tags/)?v?(\d+\.\d+\.\d+)`)
)

// BySource recognises a module by the source and version arguments of its call. Like Terraform, it takes the
// newest release that the constraint allows.
func BySource(source, constraint string) (Call, bool) {
	if tag := gitTag.FindStringSubmatch(source); tag != nil {
		constraint = tag[1]
	}
	path, _, _ := strings.Cut(source, "?")
	family := EKS
	entry := Cluster
	switch {
	case cloudPosseSource.MatchString(source):
		family = CloudPosse
		entry = ManagedGroup
	case strings.HasSuffix(path, "/eks-managed-node-group"):
		entry = ManagedGroup
	case strings.HasSuffix(path, "/self-managed-node-group"):
		entry = SelfManagedGroup
	case !eksSource.MatchString(source) || strings.Contains(path, "//modules/"):
		return Call{}, false
	}
	at := slices.IndexFunc(releases, func(r Release) bool { return r.Family == family && r.satisfies(constraint) })
	if at < 0 {
		return Call{}, false
	}
	return Call{Release: releases[at], Entry: entry}, true
}

// satisfies reports whether the constraint allows one of the versions. A version after Last also counts, if it has
// the same major version.
func (r Release) satisfies(constraint string) bool {
	if strings.TrimSpace(constraint) == "" {
		return true
	}
	allowed, err := version.NewConstraint(constraint)
	if err != nil {
		return false
	}
	first := version.Must(version.NewVersion(r.First))
	last := version.Must(version.NewVersion(r.Last))
	// The versions that exist are not known here. So both ends are tried, and each version that the constraint
	// mentions.
	candidates := append(versionNumber.FindAllString(constraint, -1), r.First, r.Last)
	return slices.ContainsFunc(candidates, func(text string) bool {
		candidate, err := version.NewVersion(text)
		if err != nil {
			return false
		}
		inRange := !candidate.LessThan(first) && candidate.Segments()[0] <= last.Segments()[0]
		return inRange && allowed.Check(candidate)
	})
}

// ByVariables recognises the module that renders user data by the variables that it declares, which a plan lists.
// This also works for a copy, a fork or a mirror.
func ByVariables(declares func(name string) bool) (Release, bool) {
	var family Family
	switch {
	case declares("enable_bootstrap_user_data") && declares("is_eks_managed_node_group"):
		family = EKS
	case declares("before_cluster_joining_userdata") && declares("userdata_override_base64"):
		family = CloudPosse
	}
	at := slices.IndexFunc(releases, func(r Release) bool {
		return r.Family == family && declares(r.marker) && r.readsPlatform == declares("platform")
	})
	if at < 0 {
		return Release{}, false
	}
	return releases[at], true
}
