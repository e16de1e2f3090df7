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

// validate follows pkg/kubelet/apis/config/validation of Kubernetes 1.37, and what kubelet's managers check after it.
func (m *merged) validate() []Complaint {
	return slices.Concat(
		m.checkRanges(), m.checkChoices(), m.checkNeededGates(), m.checkImageGC(), m.checkImagePulls(), m.checkShutdown(),
		m.checkReservedCPUs(), m.checkCPUOptions(), m.checkEnforcement(), m.checkReservations(), m.checkEviction(),
	)
}

// complain is a complaint of some fields.
func (m *merged) complain(problem, fix string, fields ...string) []Complaint {
	values := make([]*unwrap.Node, len(fields))
	for i, field := range fields {
		values[i] = m.values[field]
	}
	return []Complaint{about(problem, fix, values...)}
}

// has says whether the version reads the field.
func (m *merged) has(field string) bool { return publishedFields[field].holds(m.minor) }

const unbounded = math.MaxInt64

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

func (m *merged) checkRanges() (complaints []Complaint) {
	for _, limits := range ranges {
		for field := range strings.FieldsSeq(limits.fields) {
			number, ok := m.number(field, int(limits.least))
			if !ok || !m.has(field) || (limits.least <= number && number <= limits.most) {
				continue
			}
			allowed := fmt.Sprintf("from %d to %d", limits.least, limits.most)
			if limits.most == unbounded {
				allowed = fmt.Sprintf("%d or more", limits.least)
			}
			complaints = append(complaints, m.complain(fmt.Sprintf("%s is %d, and must be %s", m.name(field), number, allowed),
				fmt.Sprintf("Set %s to a value of %s.", m.name(field), strings.TrimPrefix(allowed, "from ")), field)...)
		}
	}
	return complaints
}

var choices = []struct {
	field  string
	values []string
}{
	{"topologyManagerPolicy", []string{"none", "best-effort", "restricted", "single-numa-node"}},
	{"topologyManagerScope", []string{"container", "pod"}},
	{"hairpinMode", []string{"hairpin-veth", "promiscuous-bridge", "none"}},
	{"cpuManagerPolicy", []string{"none", "static"}},
}

func (m *merged) checkChoices() (complaints []Complaint) {
	for _, choice := range choices {
		text, ok := m.text(choice.field)
		if !ok || text == "" || slices.Contains(choice.values, text) {
			continue
		}
		name := m.name(choice.field)
		complaint := about(fmt.Sprintf("%s cannot be %q", name, text),
			fmt.Sprintf("Set %s to one of: %s.", name, strings.Join(choice.values, ", ")), m.values[choice.field])
		complaint.unlisted = !slices.Contains(choice.values, strings.ToLower(text))
		complaints = append(complaints, complaint)
	}
	return complaints
}

// gatedFields are refused while their feature gate is off, unless they hold kubelet's default.
var gatedFields = []struct{ field, gate, standard string }{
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

func (m *merged) checkNeededGates() (complaints []Complaint) {
	for _, gated := range gatedFields {
		if !m.isSet(gated.field) || !m.has(gated.field) || !m.gateIsOff(gated.gate) ||
			m.isDefault(gated.field, gated.standard) {
			continue
		}
		name := m.name(gated.field)
		complaints = append(complaints, about(
			fmt.Sprintf("%s%s needs the feature gate %s, which is off", name, m.setBy(gated.field), gated.gate),
			fmt.Sprintf("Turn the feature gate %s on, or unset %s.", gated.gate, name),
			m.values[gated.field], m.values["featureGates"].Get(gated.gate)))
	}
	return complaints
}

// isDefault says whether a duration or a switch equals a text, or a section holds only empty values.
func (m *merged) isDefault(field, standard string) bool {
	value := m.values[field]
	if want, err := time.ParseDuration(standard); err == nil {
		duration, ok := m.duration(field)
		return !ok || duration == want
	}
	if on, ok := isOn(value); ok {
		return strconv.FormatBool(on) == standard
	}
	isFilled := func(entry *unwrap.Node) bool {
		_, listed := publishedFields[field+"."+entry.Key.String()]
		return listed && entry.Value().Len() > 0
	}
	return value.Is(unwrap.Map) && !slices.ContainsFunc(value.Items, isFilled)
}

func (m *merged) checkImageGC() (complaints []Complaint) {
	const high, low = "imageGCHighThresholdPercent", "imageGCLowThresholdPercent"
	highPercent, highKnown := m.number(high, 85)
	lowPercent, lowKnown := m.number(low, 80)
	if highKnown && lowKnown && lowPercent >= highPercent {
		complaints = m.complain(
			fmt.Sprintf("its low image GC threshold, %d%s, is not below the high one, %d%s",
				lowPercent, m.setBy(low), highPercent, m.setBy(high)),
			fmt.Sprintf("Set both thresholds, with %s below %s.", m.name(low), m.name(high)), low, high)
	}
	const oldest, youngest = "imageMaximumGCAge", "imageMinimumGCAge"
	most, mostKnown := m.duration(oldest)
	least, leastKnown := m.duration(youngest)
	least = cmp.Or(least, 2*time.Minute)
	if mostKnown && leastKnown && m.has(oldest) && most != 0 && most <= least {
		complaints = append(complaints, m.complain(
			fmt.Sprintf("%s, %s, is not above %s, %s%s", m.name(oldest), most, m.name(youngest), least, m.setBy(youngest)),
			fmt.Sprintf("Raise %s, or lower %s.", m.name(oldest), m.name(youngest)), oldest, youngest)...)
	}
	return complaints
}

func (m *merged) checkImagePulls() []Complaint {
	const parallel, serial = "maxParallelImagePulls", "serializeImagePulls"
	pulls, ok := m.number(parallel, 1)
	if oneByOne, _ := isOn(m.values[serial]); !ok || pulls <= 1 || !oneByOne || !m.has(parallel) {
		return nil
	}
	return m.complain(fmt.Sprintf("%s is %d while %s is true", m.name(parallel), pulls, m.name(serial)),
		"Set "+m.name(serial)+" to false.", parallel, serial)
}

func (m *merged) checkShutdown() []Complaint {
	const whole, critical = "shutdownGracePeriod", "shutdownGracePeriodCriticalPods"
	const byPriority = "shutdownGracePeriodByPodPriority"
	period, periodKnown := m.duration(whole)
	share, shareKnown := m.duration(critical)
	switch {
	case !periodKnown || !shareKnown || m.gateIsOff("GracefulNodeShutdown"):
		return nil
	case share > period:
		return m.complain(
			fmt.Sprintf("%s, %s%s, is longer than %s, %s%s",
				m.name(critical), share, m.setBy(critical), m.name(whole), period, m.setBy(whole)),
			fmt.Sprintf("Set both, with %s no longer than %s.", m.name(critical), m.name(whole)), whole, critical)
	case share < 0 || (share > 0 && share < time.Second) || (period > 0 && period < time.Second):
		return m.complain(
			"a shutdown period is neither 0s nor a second or more",
			"Set it to 0s, or to 1s or more.",
			critical,
			whole,
		)
	case period > 0 && m.isSet(byPriority):
		return m.complain(fmt.Sprintf("%s is set beside %s%s", byPriority, whole, m.setBy(whole)),
			fmt.Sprintf("Set %s and %s to 0s, or remove %s.", whole, critical, byPriority), byPriority, whole)
	}
	return nil
}

var cpuList = regexp.MustCompile(`^\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*$`)

func (m *merged) checkReservedCPUs() []Complaint {
	const cpus = "reservedSystemCPUs"
	list, ok := m.text(cpus)
	if !ok || list == "" {
		return nil
	}
	if !cpuList.MatchString(list) {
		return m.complain(
			fmt.Sprintf("%s is %q, which is no list of CPUs", m.name(cpus), list),
			"Write it as 0-1 or 0,2.",
			cpus,
		)
	}
	for _, cgroup := range []string{"systemReservedCgroup", "kubeReservedCgroup"} {
		if m.isSet(cgroup) && !m.Open {
			return m.complain(fmt.Sprintf("%s cannot be used beside %s%s", m.name(cpus), m.name(cgroup), m.setBy(cgroup)),
				`Set systemReservedCgroup: "" and kubeReservedCgroup: "" in kubelet's configuration, `+
					"or reserve CPU with kubeReserved instead.", cpus, cgroup)
		}
	}
	return nil
}

func (m *merged) checkCPUOptions() []Complaint {
	const policy, options = "cpuManagerPolicy", "cpuManagerPolicyOptions"
	name, ok := m.textOr(policy, "none")
	if !ok || name != "none" || m.Base == "" || !m.isSet(options) {
		return nil
	}
	return m.complain(fmt.Sprintf("%s is set, and the CPU manager's policy is none%s", m.name(options), m.setBy(policy)),
		fmt.Sprintf("Set %s to static, or remove %s.", m.name(policy), m.name(options)), options, policy)
}

// enforcedCgroups holds each value of enforceNodeAllocatable, and the field that it needs.
var enforcedCgroups = map[string]string{
	"pods": "", "none": "",
	"system-reserved": "systemReservedCgroup", "system-reserved-compressible": "systemReservedCgroup",
	"kube-reserved": "kubeReservedCgroup", "kube-reserved-compressible": "kubeReservedCgroup",
}

func (m *merged) checkEnforcement() (complaints []Complaint) {
	const field = "enforceNodeAllocatable"
	items := m.values[field].Elements()
	name := m.name(field)
	for _, item := range items {
		value := item.Value().String()
		switch cgroup, listed := enforcedCgroups[value]; {
		case !known(item.Text):
		case !listed:
			complaint := about(
				fmt.Sprintf("%s cannot hold %q", name, value),
				"List only pods, kube-reserved and system-reserved.",
				item,
			)
			complaint.unlisted = true
			complaints = append(complaints, complaint)
		case value == "none" && len(items) > 1:
			complaints = append(complaints, about(name+" holds none beside other values", "Remove none, or the others.", item))
		case cgroup != "" && m.isEmpty(cgroup):
			complaints = append(complaints, about(fmt.Sprintf("%s holds %s, and %s is empty", name, value, cgroup),
				fmt.Sprintf("Remove %s from %s, or set %s.", value, name, cgroup), item, m.values[cgroup]))
		}
	}
	return complaints
}
