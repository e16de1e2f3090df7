package awsname

import "regexp"

var (
	// A g after the generation stands for Graviton, as in m7g, c6gn and g5g.
	armType = regexp.MustCompile(`^(?:a1|[a-z]+\d+g[a-z]*(?:-flex)?)\.`)
	// x86Type matches the families that are known to be x86 if no g follows the generation, as in t3a and g4dn.
	x86Type = regexp.MustCompile(`^(?:[cdfghimprtxz]|inf|trn|dl|vt|hpc)\d+[a-fh-z]*(?:-flex)?\.`)
)

// Architecture returns "arm64" or "x86_64" for a type such as "m7g.large". It returns "" if the name does not show
// which.
func Architecture(instanceType string) string {
	switch {
	case armType.MatchString(instanceType):
		return "arm64"
	case x86Type.MatchString(instanceType):
		return "x86_64"
	}
	return ""
}
