package logs

// This file parses one plain line into a [record]: its time stamps, its host, its tag and its logger's format.
// In "Jun  3 11:46:09 ip-10-0-1-5 kubelet[2291]: E0603 ...", the tag is "kubelet[2291]:", and so the unit that wrote
// the line is kubelet. A stamp's clock is its kind: unstamped, uptime, yearless or dated.

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

var (
	// consoleTag matches a program's name and process ID, such as "cloud-init[2291]: ".
	consoleTag = regexp.MustCompile(`^([\w./@-]+)\[(\d+)\]:(?: |$)`)
	// launchLevel matches what follows EC2Launch's time stamp: ": " in version 1, and " Info: " in version 2.
	launchLevel = regexp.MustCompile(`^(?:: |:$| (?:Info|Console|Warning|Error|Debug): )`)
	// systemdStatus matches the mark that systemd prints on the console, such as "[FAILED] ".
	systemdStatus = regexp.MustCompile(`^\[ *(?:OK|FAILED|DEPEND|TIME|SKIP) *\] `)
	// brokenColourCode matches a colour code whose escape byte was changed or lost, such as "#033[0;32m" or "[0m".
	brokenColourCode = regexp.MustCompile(`(?:#033|\^\[|\\u001b|\\x1b|\\033|␛|\x{fffd})?\[(?:\d{1,3};)*\d{1,3}m`)
	// zapText matches a line of the zap logger in its text form: "info init/init.go:55 ".
	zapText = regexp.MustCompile(`^(?i:debug|info|warn|error|fatal)\s+([\w/-]+)\.go:\d+\s`)
	// zapFields captures the time and the source file in its JSON form: "ts":1748951169.5,"caller":"init/init.go.
	zapFields = regexp.MustCompile(`"ts": ?"?([^",]+)"?(?:.*?"caller": ?"([\w/-]+)\.(?:go|sh))?`)
	// cloudInitLog matches what follows the time in cloud-init.log, such as "- util.py[WARNING]: ".
	cloudInitLog = regexp.MustCompile(`^(?:- |\[CLOUDINIT\] )?\w+\.py\[[A-Z]+\]: `)
)

// readLine makes a record of one plain line.
func readLine(line evidence.Line, text string) record {
	r := record{line: line, lastLine: line.Number}
	r.readText(text)
	return r
}

// readText removes the prefixes of a line from left to right, and records what each of them shows.
func (r *record) readText(whole string) {
	r.message = whole
	if IsPrompt(whole) {
		r.isPrompt = true
		return
	}
	// A paste may be indented or quoted.
	text := strings.TrimLeft(whole, " \t>")
	if lex.Contains(text, "[0m", "[0;") {
		text = brokenColourCode.ReplaceAllString(text, "")
		r.message = text
	}
	// Prefixes can be nested: a line of the console may hold a line of cloud-init, with its own time and tag.
	const maxPrefixes = 4
	for range maxPrefixes {
		s, rest := cutStamp(text)
		if s.clock == unstamped {
			// Another tool, such as grep, may have put a prefix of its own before the stamp.
			at := r.logStart(text)
			if at == 0 {
				break
			}
			text = text[at:]
		} else {
			r.addStamp(s)
			text = r.cutTag(s, rest)
		}
		r.message = text
	}
	if match := consoleTag.FindStringSubmatch(lineStart(text)); match != nil && !r.tagged {
		r.setTag(match[1], match[2])
		text = text[len(match[0]):]
		r.message = text
	}
	r.readMessage(text)
	// A line of a log loses its indentation and quote marks. Any other line keeps them.
	if r.looksLikeLog && r.message == whole {
		r.message = text
	}
}

// addStamp takes in one of the time stamps of a line, which are read from left to right. The stamp of a journal,
// an event or the console is kept. Any other gives way to the next one, and becomes the exportStamp.
func (r *record) addStamp(s stamp) {
	if s.clock == unstamped {
		return
	}
	r.looksLikeLog = true
	switch {
	case r.stamp.clock == unstamped:
		r.stamp = s
	case !r.tagged && !r.windowsEvent && r.stamp.clock != uptime:
		r.exportStamp = cmp.Or(r.exportStamp, r.stamp)
		r.stamp = s
	}
	if s.clock == dated && r.fullDate.IsZero() {
		r.fullDate = s.time
	}
}

// setTag records the program and the process ID of a tag such as "kubelet[2291]:".
func (r *record) setTag(program, process string) {
	r.unit = unitName(program)
	r.process = process
	r.mayBeFrom = 0
	r.tagged = true
	r.looksLikeLog = true
}

// cutTag reads the host and the tag that follow the time stamp s, and returns the rest of the line.
func (r *record) cutTag(s stamp, rest string) string {
	const levelWithinBytes = 12
	if s.clock == dated && launchLevel.MatchString(firstBytes(rest, levelWithinBytes)) {
		if r.unit == "" {
			r.setTag("ec2launch", "")
		}
		return strings.TrimPrefix(rest[1:], " ")
	}
	if host, tag, message, ok := splitTag(rest); ok {
		program, process, _ := strings.Cut(tag, "[")
		// process still has its closing bracket, as in "2291]".
		hasPID := len(process) > 1 && strings.TrimLeft(process, "0123456789") == "]"
		// The kernel's own messages start with "driver device: ", which looks like "host tag: ".
		isHost := s.clock != uptime && host != "" && process == "" && !levelNames[host]
		isKnownProgram := unitSpeakers[program] != 0 && (s.clock != uptime || program == "kernel")
		if hasPID || isHost || isKnownProgram {
			if !r.tagged {
				r.host = cmp.Or(host, r.host)
			}
			r.setTag(program, strings.TrimSuffix(process, "]"))
			return message
		}
	}
	if s.clock == uptime && r.unit == "" {
		// A line of the console with no tag is usually the kernel's, but other programs also write there.
		r.unit = "kernel"
		r.mayBeFrom = Kernel | Script | Settings
	}
	return strings.TrimLeft(rest, " \t")
}

// levelNames are words that look like a host's name, because programs such as the SSM agent print them after the time.
var levelNames = lex.Set("- DEBUG INFO WARN WARNING ERROR FATAL")

// splitTag splits what follows a time stamp in a journal, such as " ip-10-0-1-5 kubelet[2291]: message".
// The host may be missing.
func splitTag(text string) (host, tag, message string, ok bool) {
	tag, message, _ = strings.Cut(strings.TrimLeft(text, " "), " ")
	if !strings.HasSuffix(tag, ":") {
		host = tag
		tag, message, _ = strings.Cut(message, " ")
	}
	tag, hasColon := strings.CutSuffix(tag, ":")
	ok = hasColon && strings.HasPrefix(text, " ") && !strings.HasPrefix(host, "[")
	return host, tag, message, ok
}

// isZapJSON reports whether a line is the JSON form of the zap logger, which nodeadm, the VPC CNI and kubelet use.
func isZapJSON(text string) bool { return lex.HasPrefix(text, `{"level":`, `{"ts":`) }

// readMessage recognises the format of a program's own logger, and takes the time and the unit from it.
func (r *record) readMessage(text string) {
	unit := ""
	switch klog := klogStamp(text); {
	case klog.clock != unstamped:
		r.addStamp(klog)
		if r.process == "" {
			// The process ID follows klog's header.
			r.process, _, _ = strings.Cut(strings.TrimLeft(text[klogHeaderLength:], " "), " ")
		}
	case strings.HasPrefix(text, "Cloud-init v. "):
		unit = "cloud-init"
		r.addStamp(parseStamp(time.RFC1123Z, bannerDate.FindString(text), dated))
	case lex.HasPrefix(text, "ci-info: ", "[eks-bootstrap] "), cloudInitLog.MatchString(lineStart(text)):
		unit = "cloud-init"
		r.message = strings.TrimPrefix(text, "- ")
	case strings.HasPrefix(text, `time="`):
		unit = logrusUnit(text)
		s, _ := cutStamp(text[len(`time="`):])
		r.addStamp(s)
	case isZapJSON(text):
		unit = r.readZap(text)
		r.looksLikeLog = true
	case lex.HasPrefix(text, "-- Logs begin ", "-- Journal begins "):
		// The journal may begin when the image was built, so its end is the better guide to the year.
		if dates := anyISOStamp.FindAllStringSubmatch(text, 2); dates != nil {
			r.fullDate = parseISO(dates[len(dates)-1]).time
		}
		r.looksLikeLog = true
	case lex.HasPrefix(text, "-- Reboot --", "-- Boot ", "-- No entries --"):
		r.looksLikeLog = true
	case systemdStatus.MatchString(text):
		unit = "systemd"
	case lex.HasPrefix(text, "Warning ", "Normal "):
		unit = r.readDescribedEvent(text)
	case lex.Contains(lineStart(text), "  Warning  ", "  Normal  "):
		unit = r.readListedEvent(text)
	default:
		if match := zapText.FindStringSubmatch(lineStart(text)); match != nil {
			unit = zapUnit(match[1])
			r.looksLikeLog = true
		}
	}
	// A tag usually wins over the format, because programs share formats: dockerd logs as containerd does.
	// nodeadm is the exception, because it has cloud-init's tag when a script runs it.
	unitIsUnsure := r.unit == "" || r.mayBeFrom != 0
	isNodeadmInScript := unit == "nodeadm" && r.unit != "kubelet"
	if unit != "" && (unitIsUnsure || isNodeadmInScript) {
		r.unit = unit
		r.mayBeFrom = 0
		r.looksLikeLog = true
	}
}

// readZap takes the time from a line of zap's JSON, and returns the unit that wrote it, or "".
func (r *record) readZap(text string) (unit string) {
	match := zapFields.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	s, _ := cutStamp(match[1])
	if s.clock == unstamped {
		s = parseUnix(match[1])
	}
	r.addStamp(s)
	// Of the programs on a node that log JSON, only kubelet puts the time first.
	if strings.HasPrefix(text, `{"ts":`) {
		return "kubelet"
	}
	return zapUnit(match[2])
}
