package logs

import (
	"maps"
	"slices"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/lex"
)

// A long log is cut down to the lines that hold one of these words, in upper or lower case. The scripts that run
// on nodes cut logs down too, and a test checks that they keep the same words.
var (
	// BootWords show that a boot begins.
	BootWords = []string{
		"-- reboot --", "-- boot ", "linux version ", "running 'init-local'", "welcome to bottlerocket",
		"ec2launch service starting", "userdata execution begins",
	}
	// RecoveryWords show that the node has recovered from the errors before them.
	RecoveryWords = []string{
		"successfully registered node", "was previously registered", "fast updating node status", "nodeready",
	}

	progressWords = []string{
		"cloud-init v.", "bootstrap", "nodeadm", "done!", "kubelet version", "started kubelet", "kubernetes kubelet",
		"stopped kubelet", "stopping kubelet", ".service", "container runtime", "reached target", "to register node",
		"observed pod startup duration", "caches are synced", "was skipped", "ec2launch", "userdata", "user data",
		"user-data", "user scripts", "windows is ready", "stage: ", "script execution", "early-boot-config", "pluto",
		"sandbox", "flag: --", "providername", "osproductname", "unique dns servers", "kubelet daemon",
		"applies settings", "ipam", "serving rpc", "addnetwork", "delnetwork", "cni plugin", "dns_cluster_ip",
		"<powershell>", "mime-version", "content-type",
	}
	errorWords = []string{
		"error", "err=", "fail", "fatal", "panic", "warn", "exception", "denied", "unauthorized", "forbidden",
		"refused", "timeout", "timed out", "deadline", "unable", "cannot", "can't", "could not", "couldn't",
		"invalid", "unknown", "not found", "no such", "no route", "no entry", "not ready", "notready", "not allowed",
		"not authorized", "not healthy", "not recognized", "not defined", "not supported", "unreachable", "unhandled",
		"unexpected", "unbound", "missing", "expired", "exited", "killed", "out of memory", "emergency", "traceback",
		"bad interpreter", "bad substitution", "has been removed", "exhausted", "insufficient", "must be", "curl: (",
		": line ", " char:", "duplicate", "pressure", "back-off", "retrying", "giving up", "no serving certificate",
		"not signed", "eviction manager", "no networks found",
	}
)

// NotableWords lists every word that makes a line matter. It starts with [BootWords], then [RecoveryWords].
func NotableWords() []string {
	words := slices.Concat(BootWords, RecoveryWords, progressWords, errorWords)
	return append(words, phrasesWithout(errkind.Words(), words)...)
}

// phrasesWithout returns, in lower case, the phrases that contain none of the words.
func phrasesWithout(phrases, words []string) []string {
	var left []string
	for _, phrase := range phrases {
		if lower := strings.ToLower(phrase); !lex.Contains(lower, words...) {
			left = append(left, lower)
		}
	}
	return left
}

// KeyLines lists the words of each line that shows a step of the join, the loss of one, or a program's start or end.
func KeyLines() []string {
	var lines []string
	for _, key := range slices.Concat(milestoneLines, setbackLines) {
		lines = append(lines, strings.TrimSpace(key.contains+" "+key.andContains))
	}
	for _, speaker := range slices.Sorted(maps.Keys(fatalWords)) {
		lines = append(lines, fatalWords[speaker]...)
	}
	return slices.Concat(lines, pluginStarts)
}
