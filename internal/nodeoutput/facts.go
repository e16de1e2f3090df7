package nodeoutput

import (
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file reads the lines in which a node script describes the machine, such as "fact os al2023".

// setFact stores one "fact KEY VALUE" line in the machine. It ignores a value that cannot be parsed.
func setFact(machine *evidence.Machine, key, value string) {
	switch key {
	case "os":
		machine.OS = evidence.OS(value)
	case "kubelet":
		machine.KubeletVersion = value
	case "cluster":
		machine.ClusterName = value
	case "endpoint":
		machine.Endpoint = value
	case "dns":
		machine.ClusterDNS = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	case "cidr":
		machine.ServiceCIDR = value
	case "bootstrapped":
		if bootstrapped, err := strconv.ParseBool(value); err == nil {
			machine.Bootstrapped = evidence.Known(bootstrapped)
		}
	case "disk":
		if percent, err := strconv.Atoi(value); err == nil {
			machine.DiskUsedPercent = evidence.Known(percent)
		}
	case "clock":
		machine.Clock, _ = time.Parse(time.RFC3339, value)
	case "probe":
		if probe, ok := parseProbe(value); ok {
			machine.Probes = append(machine.Probes, probe)
		}
	default:
		if service, ok := strings.CutPrefix(key, "service."); ok {
			if machine.Services == nil {
				machine.Services = map[string]evidence.ServiceState{}
			}
			machine.Services[service] = evidence.ServiceState(value)
		}
	}
}

// parseProbe parses "KIND TARGET RESULT", which may be followed by a detail.
func parseProbe(value string) (evidence.Probe, bool) {
	kind, rest, _ := strings.Cut(value, " ")
	target, rest, hasResult := strings.Cut(rest, " ")
	result, detail, _ := strings.Cut(rest, " ")
	probe := evidence.Probe{
		Kind:   evidence.ProbeKind(kind),
		Target: target,
		OK:     result == "ok",
		Detail: strings.TrimSpace(detail),
	}
	return probe, hasResult
}
