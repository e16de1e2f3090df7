package logs

// This file decides how serious a line is, and whether it is only about a workload's pod. An entry's Speaker is the
// program that wrote it. It is Anyone if the line does not show that, and Speaker.Is then holds for every program.

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
)

// Level is how serious a line is. It comes from the level that the program printed, or else from the line's words.
type Level uint8

// The levels.
const (
	Info Level = iota
	Error
	// Fatal is the line with which a program gives up.
	Fatal
)

var (
	// fatalWords lists, for each program, the words with which it gives up, at whatever level it logs them.
	fatalWords = map[Speaker][]string{
		Kubelet: {
			// Kubernetes 1.24 to 1.37: cmd/kubelet/app/server.go, and component-base's cli/run.go.
			`"command failed"`, "failed to run Kubelet: ", "failed to parse kubelet flag", "failed to validate kubelet",
			"failed to load kubelet config", "failed to construct kubelet",
			// Kubernetes 1.23: cmd/kubelet/app/server.go.
			"Failed to run kubelet", "Failed to parse kubelet flag", "Failed to validate kubelet",
			"Failed to load kubelet config", "Failed to construct kubelet",
			// Kubernetes 1.23 to 1.37: pkg/kubelet/kubelet.go and pkg/kubelet/server/server.go.
			"Failed to start ContainerManager", "Failed to start cAdvisor", "Failed to listen and serve",
		},
		// amazon-eks-ami v20240213 to v20260724: nodeadm's main.go.
		Nodeadm: {"Command failed"},
		// amazon-eks-ami's bootstrap.sh: the first from v20190109, and the second from v20230501.
		Script: {"Exited with error on line", "[eks-bootstrap] ERROR: "},
		Plugin: {
			// amazon-vpc-cni-k8s 1.12.6 and 1.23.0: cmd/aws-vpc-cni/main.go and cmd/aws-k8s-agent/main.go.
			"Timed out waiting for IPAM", "Failed to wait for IPAM daemon", "Failed to install CNI",
			"Initialization failure", "Failed to check API server connectivity", "Failed to create kube client",
			// amazon-vpc-cni-k8s 1.7.10: cmd/aws-k8s-agent/main.go.
			"Failed to create client",
		},
	}
	// errorMarkers make a line an error, if its program gives it no level.
	errorMarkers = keywords.New([]string{
		"error", "fail", "fatal", "denied", "unable", "cannot", "can't", "could not", "couldn't", "not found",
		"no such", "no package", "no match", "unbound", "invalid", "unknown", "curl: (", "nothing provides",
		"not permitted", "unexpected",
	})
	// zeroErrors matches a count which says that nothing went wrong, such as "0 errors" or "failed=0".
	zeroErrors = regexp.MustCompile(`(?i)\b(?:0|no) (?:errors?|fail\w*)\b|(?:errors?|fail\w*)[=:] ?0\b`)
	// levelField captures the level at the start of a line, as in `{"level":"error"` or "level=warn".
	levelField = regexp.MustCompile(`^(?:\{"level":"|time="[^"]*" level=|level=)?` +
		`(debug|info|warn|warning|error|fatal|panic)\b`)
)

// classify sets the entry's Cause, Workload and Level.
func (e *Entry) classify() {
	// set -x prints each command before it runs. Such a line is no error, whatever words it has.
	if lex.HasPrefix(e.Message, "+ ", "++ ", "+++ ") {
		return
	}
	e.Cause = errkind.Of(e.Message)
	e.Workload = e.Speaker.MayBe(Kubelet|Runtime) && isAboutWorkload(e.Message)
	e.Level = e.statedLevel()
	for speaker, words := range fatalWords {
		if e.Speaker.MayBe(speaker) && !e.Workload && lex.Contains(e.Message, words...) {
			e.Level = Fatal
			e.setSpeakerIfUnknown(speaker)
		}
	}
}

// setSpeakerIfUnknown gives the entry a speaker and that speaker's usual unit, unless it has one already.
func (e *Entry) setSpeakerIfUnknown(speaker Speaker) {
	if e.Speaker == Anyone {
		e.Speaker = speaker
		e.Unit = usualUnits[speaker]
	}
}

var usualUnits = map[Speaker]string{Kubelet: "kubelet", Nodeadm: "nodeadm", Script: "cloud-init", Plugin: "aws-node"}

// statedLevel returns the level that the program printed. If it printed none, the words of the message decide.
func (e *Entry) statedLevel() Level {
	message := e.Message
	if hasKlogHeader(message) {
		return map[byte]Level{'E': Error, 'F': Fatal}[message[0]] // Any other letter gives Info.
	}
	if strings.HasPrefix(message, "panic: ") {
		return Fatal
	}
	const levelWithinBytes = 64
	if match := levelField.FindStringSubmatch(firstBytes(message, levelWithinBytes)); match != nil {
		return map[string]Level{"error": Error, "fatal": Fatal, "panic": Fatal}[match[1]]
	}
	if lex.Contains(lineStart(message), "INFO: ", "[DEBUG]", "[INFO]") {
		return Info
	}
	// Cause.Kind is set for a known error, such as a timeout. apt starts its errors with "E: ".
	complains := e.Cause.Kind != 0 || strings.HasPrefix(message, "E: ")
	errorMarkers.Each(message, func(_, at int) {
		// A word inside a path or a package's name, as in libgpg-error, does not count.
		complains = complains || at == 0 || strings.IndexByte("-_/.", message[at-1]) < 0
	})
	if complains && !zeroErrors.MatchString(message) {
		return Error
	}
	return Info
}

// hasKlogHeader is a quick test for a message that starts as "E0603 11:46:09.543987 " does.
func hasKlogHeader(message string) bool {
	if len(message) <= klogHeaderLength {
		return false
	}
	hasLevel := strings.IndexByte("IWEF", message[0]) >= 0
	return hasLevel && lex.IsDigit(message[1]) && message[5] == ' ' && message[8] == ':'
}

// isAboutWorkload reports whether a line of kubelet or the runtime is about a pod or an image that the node does
// not need in order to become Ready.
func isAboutWorkload(message string) bool {
	return lex.Contains(message, podWords...) && !lex.Contains(message, essentialPodWords...)
}

var (
	// podWords show that a line is about one pod or one image.
	podWords = []string{
		` pod="`, `PullImage`, ` image="`, "pod_workers.go", "Pull image", "pull image", "Pull and unpack",
		"pull and unpack", "MountVolume", "Probe failed", "probe failed", "/var/lib/kubelet/pods/", "StopPodSandbox",
		"StopContainer", "killing pod", "ExecSync",
	}
	// essentialPodWords show that the node itself needs that pod or image, or that the node's network is at fault.
	essentialPodWords = []string{
		"sandbox image", "/pause", "amazon-k8s-cni", "kube-proxy", "aws-node", "network-policy-agent",
		"setup network for sandbox", "set up sandbox container", "vpc.amazonaws.com", "network is not ready",
	}
)
