package logs

// This file recognises bare lines. A bare line has no time stamp and no tag, because it was pasted without them or
// its program prints none.

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/lex"
)

// opensWith compiles a pattern that matches a line which starts with any of the patterns.
func opensWith(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("^(?:" + strings.Join(patterns, "|") + ")")
}

// bareForms tells which unit wrote a bare line, from the way in which the line starts.
var bareForms = []struct {
	unit    string
	opening *regexp.Regexp
}{
	{"systemd", opensWith(
		`(?:[●×○*] )\S+\.(?:service|mount)\b`,                                 // ● kubelet.service
		`(?:Loaded|Active|Main PID|Process): `,                                // Active: failed
		`\S+\.(?:service|mount)(?::| failed)`,                                 // kubelet.service: Main process exited
		`(?:Starting|Started|Stopped|Finished) .*(?:\.service.*|Kubelet\.+)$`, // Started Kubernetes Kubelet.
		`See 'systemctl status `,
		`(?:Failed to start|Dependency failed for) (?:\S+service\b|[A-Z].*\.$)`, // Failed to start Kubelet.
		`Timed out waiting for device`,
		`(?:Unit|Failed to \w+) \S+\.service\b`, // Failed to restart kubelet.service
	)},
	{"aws-node", opensWith(
		`(?:\[INFO\] )?Starting L-IPAMD`,
		`(?:Starting|Foregrounding) IPAM daemon`,
		`Checking for IPAM`,
		`Timed out waiting for IPAM`,
		`Copying (?:portmap|CNI plugin) binar`,
		`Installed /host/opt/cni`,
	)},
	{"cloud-init", opensWith(
		`\++ \S`,                    // + yum install, from set -x
		`\S+: (?:\pL+\.? )?\d+ ?: `, // part-001: line 7: , in any language
		`\S+: command not found$`,
		`curl: \(\d+\) `,
		`Exited with error on line`,
		`E: [A-Z]`, // E: Unable to locate package, from apt
		`An error occurred \(`,
		`(?:Connect timeout on|Could not connect to the) endpoint URL`,
		`Job for \S+ failed`,
		`Created symlink`,
		`No entry for type `,
		`Waiter \w+ failed`,
		`failed run of stage`,
	)},
	{"kubelet", opensWith(
		`Flag --\S+ has been deprecated`,
		`(?:Error: )?failed to run Kubelet: `,
		`"?Unable to register node`,
		`(?:kubelet\w*|reflector|eviction_manager|csi_plugin|pod_workers)\.go:\d+\] `, // kubelet.go:2855]
	)},
}

// anyProgramOutput matches a bare line that a program printed, when the line does not show which program.
var anyProgramOutput = lex.AnyOf(
	`^At (?:line|\S.*):\d+ char:\d+`, // PowerShell: At line:3 char:1
	`^[A-Z]\w+-\w+ : `,               // PowerShell: Get-EKSCluster : The request failed
	`^\S+\.ps1 : `,                   // PowerShell: Start-EKSBootstrap.ps1 : A parameter cannot be found
	`^Traceback \(most recent`,
	`^Kernel panic`,
	`^-- (?:Logs|Journal) begin`,
	`^(?:Starting|Started|Stopped|Finished|Failed to start|Dependency failed for) .*\.$`,
	`\.go:\d+\] `,                 // server.go:302]
	`\b(?:err|error|msg)=\\?["<]`, // err="timed out"
	`\.py\[[A-Z]+\]`,              // util.py[WARNING]
	`^Welcome to (?:Bottlerocket|Amazon Linux|Ubuntu)`,
	`^(?:Creating/Updating|Initializing AWS default|Registering kub)`,
	`bootstrap\.sh has been removed`,
	`^(?:Error|error|ERROR|FATAL|fatal|panic)\b:? .*(?i:kubelet|flag|label|taint|cluster|node|containerd|config)`,
	`^(?:\S+: )*(?:failed|Failed|unable|Unable) to .*: `, // ctr: failed to resolve reference: EOF
	`\brpc error: code = `,
	`NetworkPluginNotReady`,
)

// bareUnit returns the unit that wrote a bare line, or "" if the line does not show it.
func bareUnit(text string) string {
	for _, form := range bareForms {
		if form.opening.MatchString(lineStart(text)) {
			return form.unit
		}
	}
	return ""
}

// StartsAsNodeOutput reports whether a line with no time or tag starts in the way that a line of a node's program does.
func StartsAsNodeOutput(text string) bool { return bareUnit(text) != "" }

// IsOutput reports whether a line with no time or tag is what a program prints, rather than what a person writes.
func IsOutput(line string) bool {
	text := strings.TrimSpace(withoutLineNumber(line))
	if StartsAsNodeOutput(text) || anyProgramOutput.MatchString(text) {
		return true
	}
	return strings.Contains(text, ": ") && errkind.Of(text).Kind != 0
}
