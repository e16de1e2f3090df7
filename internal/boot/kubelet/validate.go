package kubelet

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/boot/unwrap"
)

// This file checks the values of kubelet's merged configuration, alone and against each other. It follows
// pkg/kubelet/apis/config/validation of Kubernetes 1.37, and the checks that kubelet's managers make after that. A
// check says nothing about a value that is not known: m.number, m.duration and m.text then return false.

func (m *mergedConfig) validate() []Complaint {
	return slices.Concat(
		m.checkRanges(),
		m.checkChoices(),
		m.checkNeededGates(),
		m.checkImageGCThresholds(),
		m.checkImageGCAges(),
		m.checkImagePulls(),
		m.checkShutdown(),
		m.checkReservedCPUs(),
		m.checkCPUOptions(),
		m.checkEnforcement(),
		m.checkReservations(),
		m.checkEviction(),
	)
}

// complain returns one complaint about the values of some fields.
func (m *mergedConfig) complain(problem, fix string, fields ...string) []Complaint {
	values := make([]*unwrap.Value, len(fields))
	for i, field := range fields {
		values[i] = m.values[field]
	}
	return []Complaint{newComplaint(problem, fix, values...)}
}

// versionHas says whether this version of kubelet has a field.
func (m *mergedConfig) versionHas(field string) bool { return publishedFields[field].includes(m.minor) }

const unbounded = math.MaxInt64

// ranges holds the lowest and highest value of the fields that are numbers.
var ranges = []struct {
	fields      string
	least, most int64
}{
	{"eventBurst eventRecordQPS kubeAPIBurst kubeAPIQPS maxOpenFiles maxPods podsPerCore", 0, unbounded},
	{"registryBurst registryPullQPS nodeLeaseDurationSeconds", 0, unbounded},
	{"imageGCHighThresholdPercent imageGCLowThresholdPercent", 0, 100},
	{"port healthzPort readOnlyPort", 0, math.MaxUint16},
	{"oomScoreAdj", -1000, 1000},
	{"nodeStatusMaxImages", -1, unbounded},
	{"maxParallelImagePulls containerLogMaxWorkers", 1, unbounded},
	{"containerLogMaxFiles", 2, unbounded},
}

func (m *mergedConfig) checkRanges() (complaints []Complaint) {
	for _, limits := range ranges {
		for field := range strings.FieldsSeq(limits.fields) {
			// A field that is not set gets the lowest valid value here, so it passes.
			number, ok := m.number(field, int(limits.least))
			isInRange := limits.least <= number && number <= limits.most
			if !ok || !m.versionHas(field) || isInRange {
				continue
			}
			name := m.userName(field)
			problem := fmt.Sprintf("%s is %d but must be from %d to %d", name, number, limits.least, limits.most)
			fix := fmt.Sprintf("Set %s to a value from %d to %d.", name, limits.least, limits.most)
			if limits.most == unbounded {
				problem = fmt.Sprintf("%s is %d but must be %d or more", name, number, limits.least)
				fix = fmt.Sprintf("Set %s to %d or more.", name, limits.least)
			}
			complaints = append(complaints, newComplaint(problem, fix, m.values[field]))
		}
	}
	return complaints
}

// choices holds the valid values of the fields that accept only a few.
var choices = []struct {
	field  string
	values []string
}{
	{"topologyManagerPolicy", []string{"none", "best-effort", "restricted", "single-numa-node"}},
	{"topologyManagerScope", []string{"container", "pod"}},
	{"hairpinMode", []string{"hairpin-veth", "promiscuous-bridge", "none"}},
	{"cpuManagerPolicy", []string{"none", "static"}},
}

func (m *mergedConfig) checkChoices() (complaints []Complaint) {
	for _, choice := range choices {
		text, ok := m.text(choice.field)
		if !ok || text == "" || slices.Contains(choice.values, text) {
			continue
		}
		name := m.userName(choice.field)
		fix := fmt.Sprintf("Set %s to one of: %s.", name, strings.Join(choice.values, ", "))
		complaint := newComplaint(fmt.Sprintf("%s cannot be %q", name, text), fix, m.values[choice.field])
		// A newer kubelet may have a new choice, but not one that differs from an old one only in case.
		complaint.nameUnknown = !slices.Contains(choice.values, strings.ToLower(text))
		complaints = append(complaints, complaint)
	}
	return complaints
}

// gatedFields lists the fields that kubelet refuses while their feature gate is off, unless they have their default.
var gatedFields = []struct{ field, gate, defaultValue string }{
	{"cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod", "100ms"},
	{"imageMaximumGCAge", "ImageMaximumGCAge", "0s"},
	{"enableSystemLogQuery", "NodeLogQuery", "false"},
	{"serverTLSBootstrap", "RotateKubeletServerCertificate", "false"},
	{"shutdownGracePeriod", "GracefulNodeShutdown", "0s"},
	{"shutdownGracePeriodByPodPriority", "GracefulNodeShutdownBasedOnPodPriority", ""},
	{"crashLoopBackOff", "KubeletCrashLoopBackOffMax", ""},
	{"memorySwap", "NodeSwap", ""},
	{"imagePullCredentialsVerificationPolicy", "KubeletEnsureSecretPulledImages", ""},
}

func (m *mergedConfig) checkNeededGates() (complaints []Complaint) {
	for _, gated := range gatedFields {
		isInUse := m.isSet(gated.field) && m.versionHas(gated.field) && !m.isDefault(gated.field, gated.defaultValue)
		if !isInUse || !m.gateIsOff(gated.gate) {
			continue
		}
		name := m.userName(gated.field)
		problem := fmt.Sprintf("%s%s needs the feature gate %s, which is off", name, m.setBy(gated.field), gated.gate)
		fix := fmt.Sprintf("Turn on the feature gate %s, or remove %s.", gated.gate, name)
		gate := m.values["featureGates"].Get(gated.gate)
		complaints = append(complaints, newComplaint(problem, fix, m.values[gated.field], gate))
	}
	return complaints
}

// isDefault says whether a field that is set has its default value. A table has it if all its fields are empty.
func (m *mergedConfig) isDefault(field, defaultValue string) bool {
	value := m.values[field]
	if want, err := time.ParseDuration(defaultValue); err == nil {
		duration, ok := m.duration(field)
		return !ok || duration == want
	}
	if on, ok := value.Switch(); ok {
		return strconv.FormatBool(on) == defaultValue
	}
	isFilled := func(entry *unwrap.Value) bool {
		_, listed := publishedFields[field+"."+entry.Key.String()]
		return listed && entry.Scalar().Len() > 0
	}
	return value.Is(unwrap.Map) && !slices.ContainsFunc(value.Items, isFilled)
}

func (m *mergedConfig) checkImageGCThresholds() []Complaint {
	const highField, lowField = "imageGCHighThresholdPercent", "imageGCLowThresholdPercent"
	const defaultHigh, defaultLow = 85, 80
	high, isHighKnown := m.number(highField, defaultHigh)
	low, isLowKnown := m.number(lowField, defaultLow)
	if !isHighKnown || !isLowKnown || low < high {
		return nil
	}
	problem := fmt.Sprintf("its low image GC threshold, %d%s, is not below the high one, %d%s",
		low, m.setBy(lowField), high, m.setBy(highField))
	fix := fmt.Sprintf("Set both thresholds, with %s below %s.", m.userName(lowField), m.userName(highField))
	return m.complain(problem, fix, lowField, highField)
}

func (m *mergedConfig) checkImageGCAges() []Complaint {
	const maxField, minField = "imageMaximumGCAge", "imageMinimumGCAge"
	const defaultMinAge = 2 * time.Minute
	maxAge, isMaxKnown := m.duration(maxField)
	minAge, isMinKnown := m.duration(minField)
	minAge = cmp.Or(minAge, defaultMinAge)
	hasMaxAge := isMaxKnown && maxAge != 0 && m.versionHas(maxField)
	if !hasMaxAge || !isMinKnown || maxAge > minAge {
		return nil
	}
	problem := fmt.Sprintf("%s, %s, is not above %s, %s%s",
		m.userName(maxField), maxAge, m.userName(minField), minAge, m.setBy(minField))
	fix := fmt.Sprintf("Raise %s, or lower %s.", m.userName(maxField), m.userName(minField))
	return m.complain(problem, fix, maxField, minField)
}

func (m *mergedConfig) checkImagePulls() []Complaint {
	const parallelField, serialField = "maxParallelImagePulls", "serializeImagePulls"
	pulls, ok := m.number(parallelField, 1)
	isSerial, _ := m.values[serialField].Switch()
	if !ok || pulls <= 1 || !isSerial || !m.versionHas(parallelField) {
		return nil
	}
	problem := fmt.Sprintf("%s is %d while %s is true", m.userName(parallelField), pulls, m.userName(serialField))
	return m.complain(problem, "Set "+m.userName(serialField)+" to false.", parallelField, serialField)
}

func (m *mergedConfig) checkShutdown() []Complaint {
	const (
		totalField    = "shutdownGracePeriod"
		criticalField = "shutdownGracePeriodCriticalPods"
		priorityField = "shutdownGracePeriodByPodPriority"
	)
	total, isTotalKnown := m.duration(totalField)
	critical, isCriticalKnown := m.duration(criticalField)
	isTooShort := func(period time.Duration) bool { return period > 0 && period < time.Second }
	switch {
	case !isTotalKnown || !isCriticalKnown || m.gateIsOff("GracefulNodeShutdown"):
		return nil
	case critical > total:
		criticalName := m.userName(criticalField)
		totalName := m.userName(totalField)
		problem := fmt.Sprintf("%s, %s%s, is longer than %s, %s%s",
			criticalName, critical, m.setBy(criticalField), totalName, total, m.setBy(totalField))
		fix := fmt.Sprintf("Set both, with %s no longer than %s.", criticalName, totalName)
		return m.complain(problem, fix, totalField, criticalField)
	case critical < 0 || isTooShort(critical) || isTooShort(total):
		const problem = "a shutdown period is shorter than one second and is not 0s"
		return m.complain(problem, "Set that period to 0s, or to 1s or more.", criticalField, totalField)
	case total > 0 && m.isSet(priorityField):
		problem := fmt.Sprintf("%s is set together with %s%s", priorityField, totalField, m.setBy(totalField))
		fix := fmt.Sprintf("Set %s and %s to 0s, or remove %s.", totalField, criticalField, priorityField)
		return m.complain(problem, fix, priorityField, totalField)
	}
	return nil
}

// cpuList matches a list such as 0-3,8.
var cpuList = regexp.MustCompile(`^\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*$`)

func (m *mergedConfig) checkReservedCPUs() []Complaint {
	const cpusField = "reservedSystemCPUs"
	cpus, ok := m.text(cpusField)
	if !ok || cpus == "" {
		return nil
	}
	name := m.userName(cpusField)
	if !cpuList.MatchString(cpus) {
		problem := fmt.Sprintf("%s is %q, which is not a list of CPUs", name, cpus)
		return m.complain(problem, "Write the list like 0-1 or 0,2.", cpusField)
	}
	for _, cgroupField := range []string{"systemReservedCgroup", "kubeReservedCgroup"} {
		if m.isSet(cgroupField) && !m.Incomplete {
			problem := fmt.Sprintf("%s cannot be used with %s%s", name, m.userName(cgroupField), m.setBy(cgroupField))
			const fix = `Set systemReservedCgroup: "" and kubeReservedCgroup: "" in kubelet's configuration, ` +
				"or reserve CPU with kubeReserved instead."
			return m.complain(problem, fix, cpusField, cgroupField)
		}
	}
	return nil
}

func (m *mergedConfig) checkCPUOptions() []Complaint {
	const policyField, optionsField = "cpuManagerPolicy", "cpuManagerPolicyOptions"
	policy, ok := m.textOr(policyField, "none")
	if !ok || policy != "none" || m.Base == "" || !m.isSet(optionsField) {
		return nil
	}
	options := m.userName(optionsField)
	problem := fmt.Sprintf("%s is set, but the CPU manager's policy is none%s", options, m.setBy(policyField))
	fix := fmt.Sprintf("Set %s to static, or remove %s.", m.userName(policyField), options)
	return m.complain(problem, fix, optionsField, policyField)
}

// enforcedCgroups holds each value of enforceNodeAllocatable, with the field that it needs, if it needs one.
var enforcedCgroups = map[string]string{
	"none":                         "",
	"pods":                         "",
	"kube-reserved":                "kubeReservedCgroup",
	"kube-reserved-compressible":   "kubeReservedCgroup",
	"system-reserved":              "systemReservedCgroup",
	"system-reserved-compressible": "systemReservedCgroup",
}

func (m *mergedConfig) checkEnforcement() (complaints []Complaint) {
	const field = "enforceNodeAllocatable"
	items := m.values[field].Elements()
	name := m.userName(field)
	for _, item := range items {
		if !isKnown(item.Text) {
			continue
		}
		value := item.Scalar().String()
		switch cgroupField, isValid := enforcedCgroups[value]; {
		case !isValid:
			problem := fmt.Sprintf("%s cannot include %q", name, value)
			const fix = "List only pods, kube-reserved and system-reserved."
			complaints = append(complaints, unknownNameComplaint(problem, fix, item))
		case value == "none" && len(items) > 1:
			problem := name + ` lists "none" together with other values`
			complaints = append(complaints, newComplaint(problem, `Remove "none", or remove the other values.`, item))
		case cgroupField != "" && m.isEmpty(cgroupField):
			problem := fmt.Sprintf("%s lists %s, but %s is empty", name, value, cgroupField)
			fix := fmt.Sprintf("Remove %s from %s, or set %s.", value, name, cgroupField)
			complaints = append(complaints, newComplaint(problem, fix, item, m.values[cgroupField]))
		}
	}
	return complaints
}
