package logs

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/lex"
)

func opensWith(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("^(?:" + strings.Join(patterns, "|") + ")")
}

// bareForms are the openings that tell whose a line is, where no time or tag stands before it.
var bareForms = []struct {
	unit    string
	opening *regexp.Regexp
}{
	{"systemd", opensWith(
		`(?:[●×○*] )\S+\.(?:service|mount)\b`, `(?:Loaded|Active|Main PID|Process): `, `\S+\.(?:service|mount)(?::| failed)`,
		`(?:Starting|Started|Stopped|Finished) .*(?:\.service.*|Kubelet\.+)$`, `See 'systemctl status `,
		`(?:Failed to start|Dependency failed for) (?:\S+service\b|[A-Z].*\.$)`, `Timed out waiting for device`,
		`(?:Unit|Failed to \w+) \S+\.service\b`,
	)},
	{"aws-node", opensWith(
		`(?:\[INFO\] )?Starting L-IPAMD`, `(?:Starting|Foregrounding) IPAM daemon`, `Checking for IPAM`, `Timed out waiting for IPAM`,
		`Copying (?:portmap|CNI plugin) binar`, `Installed /host/opt/cni`,
	)},
	{"cloud-init", opensWith(
		`\++ \S`, `\S+: (?:\pL+\.? )?\d+ ?: `, `\S+: command not found$`, `curl: \(\d+\) `, `Exited with error on line`, `E: [A-Z]`,
		`An error occurred \(`, `(?:Connect timeout on|Could not connect to the) endpoint URL`, `Job for \S+ failed`,
		`Created symlink`, `No entry for type `, `Waiter \w+ failed`, `failed run of stage`,
	)},
	{"kubelet", opensWith(`Flag --\S+ has been deprecated`, `(?:Error: )?failed to run Kubelet: `, `"?Unable to register node`,
		`(?:kubelet\w*|reflector|eviction_manager|csi_plugin|pod_workers)\.go:\d+\] `)},
}

// bareLine matches what some program says, though not which.
var bareLine = lex.AnyOf(
	`^At (?:line|\S.*):\d+ char:\d+`, `^[A-Z]\w+-\w+ : `, `^\S+\.ps1 : `,
	`^Traceback \(most recent`, `^Kernel panic`, `^-- (?:Logs|Journal) begin`,
	`^(?:Starting|Started|Stopped|Finished|Failed to start|Dependency failed for) .*\.$`,
	`\.go:\d+\] `, `\b(?:err|error|msg)=\\?["<]`, `\.py\[[A-Z]+\]`, `^Welcome to (?:Bottlerocket|Amazon Linux|Ubuntu)`,
	`^(?:Creating/Updating|Initializing AWS default|Registering kub)`, `bootstrap\.sh has been removed`,
	`^(?:Error|error|ERROR|FATAL|fatal|panic)\b:? .*(?i:kubelet|flag|label|taint|cluster|node|containerd|config)`,
	`^(?:\S+: )*(?:failed|Failed|unable|Unable) to .*: `, `\brpc error: code = `, `NetworkPluginNotReady`,
)

func bareUnit(text string) string {
	for _, form := range bareForms {
		if form.opening.MatchString(opening(text)) {
			return form.unit
		}
	}
	return ""
}

// SpeaksBare says whether a line with no time or tag opens as one of a node's programs' lines do.
func SpeaksBare(text string) bool { return bareUnit(text) != "" }

// IsOutput says whether a line with no time or tag is what a program prints, rather than what a person writes.
func IsOutput(line string) bool {
	text := strings.TrimSpace(withoutLineNumber(line))
	return SpeaksBare(text) || bareLine.MatchString(text) || strings.Contains(text, ": ") && errkind.Of(text).Kind != 0
}
