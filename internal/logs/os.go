package logs

// This file tells the operating system of a node from the lines of its logs.

import (
	"iter"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// osSign is a line that only one operating system prints.
type osSign struct {
	os evidence.OS
	// contains is a quick test that a line must pass before the pattern is tried.
	contains string
	pattern  *regexp.Regexp
}

func newOSSign(os evidence.OS, contains string, patterns ...string) osSign {
	return osSign{os: os, contains: contains, pattern: lex.AnyOf(patterns...)}
}

// osSigns lists such lines. The name of an OS alone is never enough, because a script may print any name.
var osSigns = []osSign{
	// Welcome to Bottlerocket OS; Starting Bottlerocket API server
	newOSSign(evidence.Bottlerocket, "Bottlerocket",
		"^(?:Welcome to |Booting `)Bottlerocket OS",
		`(?:Start(?:ing|ed)|Finished|target|start) (?:\S+ - )?Bottlerocket `),
	// Mounted Local Directory (/local)
	newOSSign(evidence.Bottlerocket, " Directory (/", `(?:Local|Var|Opt) Directory \(/(?:local|var|opt)`),
	// Starting Isolates configured.target
	newOSSign(evidence.Bottlerocket, "Isolates ", `Isolates (?:configured|multi-user)\.target`),

	// Linux version 5.10.234-225.910.amzn2.x86_64
	newOSSign(evidence.AL2, "amzn2", `(?:Cloud-init v\.|^Linux version|^Kernel) \S+\.amzn2[. ]`),

	// Linux version 6.1.134-150.224.amzn2023.x86_64
	newOSSign(evidence.AL2023, "amzn2023", `^(?:Linux version|Kernel) \S+\.amzn2023[. ]`),
	// Welcome to Amazon Linux 2023.7.20250512!
	newOSSign(evidence.AL2023, "Amazon Linux 2023", `^(?:Welcome to )?Amazon Linux 2023(?:[.!][\d.!]*)?$`),
	// Amazon Linux 2023 has stayed on this version of cloud-init, and no other OS prints it without a suffix.
	newOSSign(evidence.AL2023, "Cloud-init v. 22.2.2 ", `Cloud-init v\. 22\.2\.2 `),

	// Cloud-init v. 24.4-0ubuntu1
	newOSSign(evidence.Ubuntu, "ubuntu", `Cloud-init v\. \S+ubuntu`),
	// Linux version 6.8.0-1029-aws (Ubuntu 12.3.0); Welcome to Ubuntu 22.04
	newOSSign(evidence.Ubuntu, "Ubuntu", `^Linux version .*\(Ubuntu `, `^(?:Welcome to )?Ubuntu \d\d\.\d\d`),

	// Userdata execution begins
	newOSSign(evidence.Windows, "Userdata execution ", `^Userdata execution `),
	// Info: EC2Launch Service starting; At C:\Temp\EC2Launch123\UserScript.ps1:3
	newOSSign(evidence.Windows, "EC2Launch", `^Info: .*EC2Launch`, `^At \S+EC2Launch\d+`),
	// Message: Windows is Ready to use
	newOSSign(evidence.Windows, " Windows", `^(?:Console: )?(?:Message: Windows is Ready|OsProductName: Windows)`),
	// I0603 11:46:09.543987 2291 server_windows.go:54]
	newOSSign(evidence.Windows, "_windows.go:", `^[IWEF]\d{4} \S+ +\d+ \w+_windows\.go:`),
	// OnStart(): Starting service
	newOSSign(evidence.Windows, "OnStart()", `^OnStart\(\):`),
}

// OS returns the operating system that the entries show. It is empty if they show none, or more than one.
func OS(entries iter.Seq[*Entry]) evidence.OS {
	var shown evidence.OS
	for entry := range entries {
		os := osOf(entry)
		if os == "" {
			continue
		}
		if shown != "" && os != shown {
			return ""
		}
		shown = os
	}
	return shown
}

// osOf returns the operating system that one entry shows, or "".
func osOf(entry *Entry) evidence.OS {
	// Settings stands for the programs that configure Bottlerocket. The name apiserver is too common to prove anything.
	if entry.Speaker == Settings && entry.Unit != "apiserver" {
		return evidence.Bottlerocket
	}
	for _, sign := range osSigns {
		if strings.Contains(entry.Message, sign.contains) && sign.pattern.MatchString(entry.Message) {
			return sign.os
		}
	}
	if entry.windowsEvent {
		return evidence.Windows
	}
	return ""
}
