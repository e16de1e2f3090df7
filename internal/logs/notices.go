package logs

// This file parses the lines that systemd writes about a unit, such as "Failed to start Kubelet.".

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// noticeKind is what one of systemd's lines says about a unit.
type noticeKind int

const (
	unitStarting noticeKind = iota + 1
	unitStarted
	unitStopping
	unitFailed
	// unitIdle means that the unit is not running, and has not failed.
	unitIdle
	// unitBlocked means that the unit was not started, because one that it needs has failed.
	unitBlocked
	// unitNamed gives the name of the unit for which the line above gave only a description.
	unitNamed
	// unitHeading is the first line of systemctl status. The lines below it do not repeat the unit's name.
	unitHeading
)

// notice is one of systemd's lines about a unit.
type notice struct {
	kind noticeKind
	unit unitRef
}

// noticeOpenings are the words with which systemd starts a line, before the name or description of a unit.
var noticeOpenings = []struct {
	text string
	kind noticeKind
}{
	{"Starting ", unitStarting},
	{"Mounting ", unitStarting},
	{"Started ", unitStarted},
	{"Finished ", unitStarted},
	{"Mounted ", unitStarted},
	{"Found device ", unitStarted},
	{"Reached target ", unitStarted},
	{"Stopping ", unitStopping},
	{"Failed to start ", unitFailed},
	{"Failed to mount ", unitFailed},
	{"Timed out waiting for device ", unitFailed},
	{"Dependency failed for ", unitBlocked},
}

// noticePatterns match systemd's other lines about a unit. The first group of each captures the unit.
var noticePatterns = []struct {
	kind    noticeKind
	pattern *regexp.Regexp
}{
	// kubelet.service: Main process exited, code=exited, status=1/FAILURE
	{unitFailed, regexp.MustCompile(`^(?:Unit |Job for |[●×*] )?(\S+\.(?:service|mount))(?:` +
		`: (?:[Mm]ain|[Cc]ontrol|Mount) process exited, code=(?:killed|dumped|exited,? status=[1-9])|` +
		`: Failed with result|: Failed at step|: Start request repeated|` +
		`:? (?:entered failed|Unit entered failed)| failed\b| +loaded +failed)`)},
	// ● kubelet.service - Kubernetes Kubelet
	{unitHeading, regexp.MustCompile(`^(?:[●×○*] )?(\S+\.(?:service|mount) - .*)`)},
	// See 'systemctl status pluto.service' for details.
	{unitNamed, regexp.MustCompile(`^See ['"]systemctl status "?([^'" ]+)`)},
}

// mainProcessFailed matches this line of systemctl status: "Main PID: 2291 (code=exited, status=1/FAILURE)".
var mainProcessFailed = regexp.MustCompile(`^Main PID: \d+ \(code=exited, status=[1-9]`)

// readNotice reads one of systemd's lines about a unit, and reports false for any other line.
// A notice with no unit is about the unit in the last heading of systemctl status.
func readNotice(message string) (notice, bool) {
	if strings.HasPrefix(message, "[") {
		message = strings.TrimPrefix(message, systemdStatus.FindString(message))
	}
	for _, opening := range noticeOpenings {
		if rest, found := strings.CutPrefix(message, opening.text); found {
			return notice{kind: opening.kind, unit: readRef(rest)}, true
		}
	}
	switch {
	case lex.HasPrefix(message, "Active: failed", "Active: activating (auto-restart)"),
		mainProcessFailed.MatchString(lineStart(message)):
		return notice{kind: unitFailed}, true
	case strings.HasPrefix(message, "Active: inactive"):
		return notice{kind: unitIdle}, true
	case strings.HasPrefix(message, "Active: active"):
		return notice{kind: unitStarted}, true
	case !lex.Contains(message, ".service", ".mount"):
		return notice{}, false
	}
	for _, form := range noticePatterns {
		if match := form.pattern.FindStringSubmatch(message); match != nil {
			return notice{kind: form.kind, unit: readRef(match[1])}, true
		}
	}
	return notice{}, false
}
