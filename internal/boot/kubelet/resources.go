package kubelet

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/lex"
)

// This file checks the resources that kubelet reserves, and its eviction thresholds.

var (
	reservableResources = lex.Set("cpu memory ephemeral-storage pid")
	evictionSignals     = lex.Set(`memory.available allocatableMemory.available nodefs.available nodefs.inodesFree
		imagefs.available imagefs.inodesFree containerfs.available containerfs.inodesFree pid.available`)
)

const unitsFix = "Write the amount like 500Mi, 1Gi or 250m."

// knownEntries lists the entries of some tables whose key and value are known scalars.
func (m *mergedConfig) knownEntries(fields ...string) (entries []*unwrap.Value) {
	for _, field := range fields {
		for _, entry := range m.values[field].Entries() {
			isScalar := !entry.Is(unwrap.Null) && !entry.Is(unwrap.Map) && !entry.Is(unwrap.List)
			if isScalar && isKnown(entry.Key) && isKnown(entry.Text) {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func (m *mergedConfig) checkReservations() (complaints []Complaint) {
	for _, entry := range m.knownEntries("kubeReserved", "systemReserved") {
		switch amount := entry.Text.String(); {
		case !reservableResources[entry.Key.String()]:
			problem := fmt.Sprintf("it cannot reserve %q", entry.Key)
			const fix = "Reserve only cpu, memory, ephemeral-storage and pid."
			complaints = append(complaints, unknownNameComplaint(problem, fix, entry))
		case !isQuantity(amount):
			problem := fmt.Sprintf("the reserved amount %q is not a valid quantity", amount)
			complaints = append(complaints, newComplaint(problem, unitsFix, entry))
		case sign(amount) < 0:
			problem := fmt.Sprintf("the reserved amount %q is negative", amount)
			complaints = append(complaints, newComplaint(problem, unitsFix, entry))
		}
	}
	return complaints
}

func (m *mergedConfig) checkEviction() (complaints []Complaint) {
	const hard, soft, grace = "evictionHard", "evictionSoft", "evictionSoftGracePeriod"
	for _, entry := range m.knownEntries(hard, soft, grace, "evictionMinimumReclaim") {
		if !evictionSignals[entry.Key.String()] {
			problem := fmt.Sprintf("it has no eviction signal %q", entry.Key)
			const fix = "Use a signal such as memory.available or nodefs.available."
			complaints = append(complaints, unknownNameComplaint(problem, fix, entry))
		}
	}
	for _, entry := range m.knownEntries(hard, soft) {
		if fault := thresholdFault(entry.Text.String()); fault != "" {
			problem := fmt.Sprintf("the eviction threshold %q %s", entry.Text, fault)
			const fix = "Write the threshold like 500Mi or 10%. To turn it off, write 0%."
			complaints = append(complaints, newComplaint(problem, fix, entry))
		}
	}
	for _, entry := range m.knownEntries(grace) {
		if period, err := time.ParseDuration(entry.Text.String()); err != nil || period < 0 {
			problem := fmt.Sprintf("the grace period %q is not a valid duration", entry.Text)
			const fix = "Write the grace period like 30s or 2m."
			complaints = append(complaints, newComplaint(problem, fix, entry))
		}
	}
	if m.Incomplete || hasUnknownKey(m.values[grace]) {
		return complaints // there may be more grace periods
	}
	for _, entry := range m.knownEntries(soft) {
		signal := entry.Key.String()
		isOff := entry.Text.String() == "0%" || entry.Text.String() == "100%"
		if evictionSignals[signal] && !isOff && m.values[grace].Get(signal) == nil {
			problem := "the soft eviction threshold " + signal + " has no grace period"
			where := cmp.Or(m.Names[grace], grace+" or --eviction-soft-grace-period")
			fix := "Add a grace period for it in " + where + "."
			complaints = append(complaints, newComplaint(problem, fix, entry))
		}
	}
	return complaints
}

// thresholdFault says what is wrong with an eviction threshold, or returns "".
func thresholdFault(threshold string) string {
	digits, isPercentage := strings.CutSuffix(threshold, "%")
	percent, err := strconv.ParseFloat(digits, 32)
	switch {
	case isPercentage && err == nil && (percent < 0 || percent > 100):
		return "is not between 0% and 100%"
	case isPercentage && err == nil:
		return ""
	case !isQuantity(threshold):
		return "is not a quantity or a percentage"
	case sign(threshold) <= 0:
		return "is not above zero"
	}
	return ""
}

// withExponent matches a quantity such as 1e9.
var withExponent = regexp.MustCompile(`^[-+]?[\d.]+[eE][-+]?\d+$`)

// isQuantity says whether a text is a Kubernetes quantity. The parser is slow on huge numbers, so it gets none.
func isQuantity(amount string) bool {
	const maxLength = 20
	if len(amount) > maxLength {
		return false
	}
	if withExponent.MatchString(amount) {
		return true
	}
	_, err := resource.ParseQuantity(amount)
	return err == nil
}

// sign returns -1, 0 or 1 for a valid quantity.
func sign(quantity string) int {
	// The digits of an exponent, as in 0e5, do not count.
	mantissa, _, _ := strings.Cut(strings.ToLower(quantity), "e")
	switch {
	case !strings.ContainsAny(mantissa, "123456789"):
		return 0
	case strings.HasPrefix(mantissa, "-"):
		return -1
	}
	return 1
}
