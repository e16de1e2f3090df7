package evidence

import (
	"regexp"
	"strings"
)

// startupKey matches the keys of taints that are, by convention, only meant for a node's first minutes,
// such as "node.cilium.io/agent-not-ready" and "karpenter.sh/unregistered".
var startupKey = regexp.MustCompile(`(?:^|/)(agent-not-ready|uninitialized|unregistered)$|^cni\.istio\.io/not-ready$|` +
	`^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io/`)

// IsStartupTaint says whether key=value:Effect keeps pods off a node, and is by its key meant to be removed.
func IsStartupTaint(taint string) bool {
	pair, effect, _ := strings.Cut(taint, ":")
	key, _, _ := strings.Cut(pair, "=")
	return effect != "PreferNoSchedule" && startupKey.MatchString(key)
}
