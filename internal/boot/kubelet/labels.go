package kubelet

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file checks the labels and taints that kubelet gives its node.

// allowedLabels are the labels under kubernetes.io that kubelet is allowed to set.
var allowedLabels = lex.Set(`kubernetes.io/hostname kubernetes.io/os kubernetes.io/arch beta.kubernetes.io/os
	beta.kubernetes.io/arch beta.kubernetes.io/instance-type topology.kubernetes.io/zone topology.kubernetes.io/region
	failure-domain.beta.kubernetes.io/zone failure-domain.beta.kubernetes.io/region`)

// Reserved says whether kubelet is not allowed to give its node a label with this key.
func Reserved(key string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	isUnder := func(parent string) bool { return hasDomain && strings.HasSuffix("."+domain, "."+parent) }
	isProtected := isUnder("kubernetes.io") || isUnder("k8s.io")
	isAllowed := isUnder("node.kubernetes.io") || isUnder("kubelet.kubernetes.io") || allowedLabels[key]
	return isProtected && !isAllowed
}

// wordRule describes a valid name or value.
const wordRule = "at most 63 letters, digits, '-', '_' and '.', and must start and end with a letter or digit"

// checkKey says what is wrong with the key of a label or taint, or returns "".
func checkKey(key string) string {
	if trace.Known(key) && len(content.IsLabelKey(key)) > 0 {
		return fmt.Sprintf("its key %q is not valid. After an optional domain and '/', a key must be %s", key, wordRule)
	}
	return ""
}

// checkValue says what is wrong with the value of a label or taint, or returns "".
func checkValue(value string) string {
	if trace.Known(value) && len(content.IsLabelValue(value)) > 0 {
		return fmt.Sprintf("its value %q must be %s", value, wordRule)
	}
	return ""
}

// CheckLabel says what is wrong with an item of --node-labels, or returns "".
func CheckLabel(label string) string {
	key, value, _ := strings.Cut(label, "=")
	switch {
	case label == "" || !trace.Known(key):
		return ""
	case Reserved(key):
		return "a node is not allowed to give itself a label under kubernetes.io or k8s.io"
	}
	return cmp.Or(checkKey(key), checkValue(value))
}

// effects are the effects of a taint, as kubelet spells them.
var effects = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}

// Effect returns kubelet's spelling of an effect, such as NoSchedule for NO_SCHEDULE, or "".
func Effect(written string) string {
	for _, effect := range effects {
		if strings.EqualFold(strings.NewReplacer("_", "", "-", "").Replace(written), effect) {
			return effect
		}
	}
	return ""
}

// SplitTaint splits key=value:Effect.
func SplitTaint(taint trace.Text) (key, value, effect trace.Text) {
	pair, effect, _ := taint.Cut(":")
	key, value, _ = pair.Cut("=")
	return key, value, effect
}

// CheckTaint says what is wrong with an item of --register-with-taints, or returns "".
func CheckTaint(taint trace.Text) string {
	key, value, effect := SplitTaint(taint)
	switch {
	case strings.HasSuffix(taint.String(), "-"): // kubectl's syntax for a removal, which kubelet ignores
		return ""
	case taint.Len() == 0:
		return "it is empty, which happens when there is an extra comma"
	case effect.Len() == 0 && taint.Known():
		return "it does not end in an effect, such as :NoSchedule"
	case effect.Len() > 0 && effect.Known() && Effect(effect.String()) != effect.String():
		return fmt.Sprintf("its effect %q is not NoSchedule, PreferNoSchedule or NoExecute", effect)
	}
	return cmp.Or(checkKey(key.String()), checkValue(value.String()))
}

// RepeatedTaint finds the first two taints that share a key and an effect.
func RepeatedTaint(taints []trace.Text) (first, second trace.Text, found bool) {
	seen := map[string]trace.Text{}
	for _, taint := range taints {
		key, _, effect := SplitTaint(taint)
		if !key.Known() || !effect.Known() || effect.Len() == 0 || strings.HasSuffix(effect.String(), "-") {
			continue
		}
		identity := key.String() + ":" + effect.String()
		if earlier, isRepeated := seen[identity]; isRepeated {
			return earlier, taint, true
		}
		seen[identity] = taint
	}
	return first, second, false
}
