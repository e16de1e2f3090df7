package awsname

import "regexp"

var karpenterProfile = regexp.MustCompile(`_\d{6,}$`)

// IsKarpenterProfile says whether an instance profile is named as Karpenter names its own: with the
// cluster's name and a hash.
func IsKarpenterProfile(name string) bool { return karpenterProfile.MatchString(name) }
