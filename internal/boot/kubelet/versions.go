package kubelet

import (
	"fmt"
	"maps"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file says which versions have each flag, field and feature gate. It adds, to the generated tables, the names
// that were removed before those tables start.

//go:generate go run ./generate

// IsNewerThanTables says whether a minor version is newer than the tables, and so may have names that they do not.
func IsNewerThanTables(minor int) bool { return minor > newestMinor }

// lifetime is the range of versions that have a name. An end is 0 if it is outside the tables.
type lifetime struct{ addedIn, removedIn int }

// complaints returns a copy of a complaint for the versions before the lifetime, and one for those after it. It
// fills in their Problem.
func (l lifetime) complaints(name string, complaint Complaint) (complaints []Complaint) {
	if l.addedIn != 0 {
		early := complaint
		early.Problem = fmt.Sprintf("%s was not added until 1.%d", name, l.addedIn)
		early.until = l.addedIn
		complaints = append(complaints, early)
	}
	if l.removedIn != 0 {
		late := complaint
		late.Problem = fmt.Sprintf("%s was removed in 1.%d", name, l.removedIn)
		late.from = l.removedIn
		complaints = append(complaints, late)
	}
	return complaints
}

func (l lifetime) includes(minor int) bool {
	return minor >= l.addedIn && (l.removedIn == 0 || minor < l.removedIn)
}

// flagFacts is an entry of the table of flags.
type flagFacts struct {
	takes valueType
	// field is the configuration field that the flag overrides, or "".
	field string
	lifetime
}

// fieldFacts is an entry of the table of configuration fields.
type fieldFacts struct {
	takes fieldType
	lifetime
}

// IsFlag says whether any version of kubelet has a flag of this name.
func IsFlag(name string) bool {
	_, listed := flags[name]
	return listed
}

// flags holds every flag of the versions from 1.21 on.
var flags = allFlags()

func allFlags() map[string]flagFacts {
	all := maps.Clone(publishedFlags)
	for name, removedIn := range retiredFlags {
		facts := flagFacts{takes: text, lifetime: lifetime{removedIn: removedIn}}
		if retiredSwitches[name] {
			facts.takes = boolean
		}
		all[name] = facts
	}
	return all
}

// retiredFlags holds the flags that were removed before the generated tables start, with the version that
// removed each.
var retiredFlags = versionByName(map[int]string{
	15: "allow-privileged",
	21: "enable-cadvisor-json-endpoints",
	22: "chaos-chance redirect-container-streaming",
	23: "experimental-bootstrap-kubeconfig seccomp-profile-root",
	24: `network-plugin network-plugin-mtu cni-bin-dir cni-conf-dir cni-cache-dir docker-endpoint
		image-pull-progress-deadline non-masquerade-cidr dynamic-config-dir experimental-dockershim-root-directory
		experimental-check-node-capabilities-before-mount experimental-logging-sanitization really-crash-for-testing
		docker docker-env-metadata-whitelist docker-only docker-root docker-tls docker-tls-ca docker-tls-cert
		docker-tls-key`,
	25: "experimental-kernel-memcg-notification",
	26: `logtostderr alsologtostderr add-dir-header log-backtrace-at log-dir log-file log-file-max-size one-output
		skip-headers skip-log-headers stderrthreshold`,
})

// retiredSwitches are the retired flags that need no value.
var retiredSwitches = lex.Set(`logtostderr alsologtostderr add-dir-header one-output skip-headers skip-log-headers
	experimental-kernel-memcg-notification allow-privileged experimental-check-node-capabilities-before-mount
	really-crash-for-testing enable-cadvisor-json-endpoints redirect-container-streaming
	experimental-logging-sanitization docker-only docker-tls`)

// retiredGates is like retiredFlags, for the feature gates that nodes often set.
var retiredGates = versionByName(map[int]string{
	21: "RotateKubeletClientCertificate",
	22: "VolumeSnapshotDataSource CRIContainerLogRotation RunAsGroup",
	23: "SupportPodPidsLimit SupportNodePidsLimit StartupProbe Sysctls NodeLease BoundServiceAccountTokenVolume",
	24: "RuntimeClass HugePageStorageMediumSize",
	25: "IPv6DualStack TTLAfterFinished GenericEphemeralVolume VolumeSubpath",
	26: "DynamicKubeletConfig PodOverhead",
})

// versionByName turns lists of names by version into a version for each name.
func versionByName(lists map[int]string) map[string]int {
	table := map[string]int{}
	for version, names := range lists {
		for name := range strings.FieldsSeq(names) {
			table[name] = version
		}
	}
	return table
}
