package awsname

import "regexp"

var karpenterProfile = regexp.MustCompile(`_\d{6,}$`)

// IsKarpenterProfile reports whether an instance profile has a name like those that Karpenter gives: the
// cluster's name, an underscore and a hash.
func IsKarpenterProfile(name string) bool { return karpenterProfile.MatchString(name) }
