package logs

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

var (
	prompt = regexp.MustCompile(`^(?:\[[\w.-]+@[^\]]+\] ?[$#]|[\w.-]+@[\w.-]+:\S*[$#]|(?:ba)?sh-[\d.]+[$#]|PS(?: [A-Za-z]:[^>]*| /[^>]*)?>|[$❯](?: |$)|` +
		`[\w.-]+@[\w.-]+ \S+ [%$](?: |$)|[\w.-]+:\S+ [\w.-]+\$(?: |$)|➜ |~\S* ?[$%❯] |` +
		`[#%] (?:sudo|journalctl|systemctl|cat|tail|aws|dmesg) )`)
	consoleTag = regexp.MustCompile(`^([\w./@-]+)\[(\d+)\]:(?: |$)`)
	// launchLevel follows EC2Launch's stamp: a colon in version 1, a level in version 2.
	launchLevel   = regexp.MustCompile(`^(?:: |:$| (?:Info|Console|Warning|Error|Debug): )`)
	systemdStatus = regexp.MustCompile(`^\[ *(?:OK|FAILED|DEPEND|TIME|SKIP) *\] `)
	// spelledColour is a colour code whose escape byte syslog, a pager or a clipboard has changed or lost.
	spelledColour = regexp.MustCompile(`(?:#033|\^\[|\\u001b|\\x1b|\\033|␛|\x{fffd})?\[(?:\d{1,3};)*\d{1,3}m`)
	zapText       = regexp.MustCompile(`^(?i:debug|info|warn|error|fatal)\s+([\w/-]+)\.go:\d+\s`)
	zapFields     = regexp.MustCompile(`"ts": ?"?([^",]+)"?(?:.*?"caller": ?"([\w/-]+)\.(?:go|sh))?`)
	cloudInitLog  = regexp.MustCompile(`^(?:- |\[CLOUDINIT\] )?\w+\.py\[[A-Z]+\]: `)
)

// IsPrompt says whether a line is a shell's prompt, with or without a command.
func IsPrompt(line string) bool {
	head := opening(line)
	return strings.ContainsAny(head, "$#>%❯➜") && prompt.MatchString(head)
}

// TypedAt is the offset of the command that follows a prompt, or 0 for any other line.
func TypedAt(line string) int {
	text := strings.TrimLeft(line, " \t")
	if !IsPrompt(text) {
		return 0
	}
	end := len(prompt.FindString(opening(text)))
	if text[0] == '#' || text[0] == '%' {
		end = 1 // the pattern takes the program too
	}
	return len(line) - len(text) + end
}

// readLine reads the text of a line that stands alone.
func readLine(line evidence.Line, text string) record {
	r := record{line: line, lastLine: line.Number}
	r.readText(text)
	return r
}

// readText reads a line's prefixes, from the outside in.
func (r *record) readText(whole string) {
	r.message = whole
	if IsPrompt(whole) {
		r.prompt = true
		return
	}
	// A paste may be indented or quoted.
	text := strings.TrimLeft(whole, " \t>")
	if strings.Contains(text, "[0m") || strings.Contains(text, ";") && strings.Contains(text, "[0;") {
		text = spelledColour.ReplaceAllString(text, "")
		r.message = text
	}
	// A console's line may hold cloud-init's, with a stamp and a tag of its own.
	for range 4 {
		s, rest := cutStamp(text)
		if s.clock == unstamped {
			at := r.logStart(text)
			if at == 0 {
				break
			}
			text = text[at:]
		} else {
			r.note(s)
			text = r.cutTag(s, rest)
		}
		r.message = text
	}
	if match := consoleTag.FindStringSubmatch(opening(text)); match != nil && !r.tagged {
		r.setTag(match[1], match[2])
		text = text[len(match[0]):]
		r.message = text
	}
	if r.readMessage(text); r.framed && r.message == whole {
		r.message = text
	}
}

// note keeps the stamp of the journal or else of the program, and the year of any.
func (r *record) note(s stamp) {
	if s.clock == unstamped {
		return
	}
	r.framed = true
	switch {
	case r.stamp.clock == unstamped:
		r.stamp = s
	case !r.tagged && !r.event && r.stamp.clock != uptime:
		r.printed = cmp.Or(r.printed, r.stamp)
		r.stamp = s
	}
	if s.clock == dated && r.anchor.IsZero() {
		r.anchor = s.time
	}
}

func (r *record) setTag(program, process string) {
	r.unit = unitName(program)
	r.process = process
	r.speaker = 0
	r.tagged = true
	r.framed = true
}

// cutTag takes what follows a stamp and names the speaker.
func (r *record) cutTag(s stamp, rest string) string {
	if level := launchLevel.FindString(rest[:min(len(rest), 12)]); s.clock == dated && level != "" {
		if r.unit == "" {
			r.setTag("ec2launch", "")
		}
		return strings.TrimPrefix(rest[1:], " ")
	}
	if host, tag, message, ok := splitTag(rest); ok {
		program, process, _ := strings.Cut(tag, "[")
		hasPID := len(process) > 1 && strings.TrimLeft(process, "0123456789") == "]"
		// The kernel's own messages start with "driver device: ", which looks like "host tag: ".
		isHost := s.clock != uptime && host != "" && process == "" && !levels[host]
		if hasPID || isHost || unitSpeakers[program] != 0 && (s.clock != uptime || program == "kernel") {
			if !r.tagged {
				r.host = cmp.Or(host, r.host)
			}
			r.setTag(program, strings.TrimSuffix(process, "]"))
			return message
		}
	}
	if s.clock == uptime && r.unit == "" {
		// Programs write to the console through the kernel too.
		r.unit = "kernel"
		r.speaker = Kernel | Script | Settings
	}
	return strings.TrimLeft(rest, " \t")
}

// levels stand where a host would, in the logs of programs such as the SSM agent.
var levels = map[string]bool{"-": true, "DEBUG": true, "INFO": true, "WARN": true, "WARNING": true, "ERROR": true, "FATAL": true}

// splitTag reads what follows a stamp in a journal: an optional host, the tag and a colon.
func splitTag(text string) (host, tag, message string, ok bool) {
	ok = strings.HasPrefix(text, " ")
	tag, message, _ = strings.Cut(strings.TrimLeft(text, " "), " ")
	if !strings.HasSuffix(tag, ":") {
		host = tag
		tag, message, _ = strings.Cut(message, " ")
	}
	tag, tagged := strings.CutSuffix(tag, ":")
	return host, tag, message, ok && tagged && !strings.HasPrefix(host, "[")
}

// readMessage takes the stamp and the speaker from a program's own format.
func (r *record) readMessage(text string) {
	speaker := ""
	switch klog := klogStamp(text); {
	case klog.clock != unstamped:
		r.note(klog)
		if r.process == "" {
			r.process, _, _ = strings.Cut(strings.TrimLeft(text[klogHeaderLength:], " "), " ")
		}
	case strings.HasPrefix(text, "Cloud-init v. "):
		speaker = "cloud-init"
		r.note(parseStamp(time.RFC1123Z, bannerDate.FindString(text), dated))
	case lex.HasPrefix(text, "ci-info: ", "[eks-bootstrap] "), cloudInitLog.MatchString(opening(text)):
		speaker = "cloud-init"
		r.message = strings.TrimPrefix(text, "- ")
	case strings.HasPrefix(text, `time="`):
		speaker = logrusSpeaker(text)
		s, _ := cutStamp(text[len(`time="`):])
		r.note(s)
	case lex.HasPrefix(text, `{"level":`, `{"ts":`):
		speaker = r.readZap(text)
		r.framed = true
	case lex.HasPrefix(text, "-- Logs begin ", "-- Journal begins "):
		// The journal may begin when the image was built, so its end is the better guide to the year.
		if dates := anyISOStamp.FindAllStringSubmatch(text, 2); dates != nil {
			r.anchor = parseISO(dates[len(dates)-1]).time
		}
		r.framed = true
	case lex.HasPrefix(text, "-- Reboot --", "-- Boot ", "-- No entries --"):
		r.framed = true
	case systemdStatus.MatchString(text):
		speaker = "systemd"
	case lex.HasPrefix(text, "Warning ", "Normal "):
		speaker = r.readDescribedEvent(text)
	case lex.Contains(opening(text), "  Warning  ", "  Normal  "):
		speaker = r.readListedEvent(text)
	default:
		if match := zapText.FindStringSubmatch(opening(text)); match != nil {
			speaker = zapSpeaker(match[1])
			r.framed = true
		}
	}
	// nodeadm run by hand speaks through cloud-init. dockerd shares containerd's format.
	if speaker != "" && (r.unit == "" || r.speaker != 0 || speaker == "nodeadm" && r.unit != "kubelet") {
		r.unit = speaker
		r.speaker = 0
		r.framed = true
	}
}

func (r *record) readZap(text string) (speaker string) {
	match := zapFields.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	s, _ := cutStamp(match[1])
	if s.clock == unstamped {
		s = parseUnix(match[1])
	}
	r.note(s)
	// Of the programs that log JSON, only those of Kubernetes put the time first.
	if strings.HasPrefix(text, `{"ts":`) {
		return "kubelet"
	}
	return zapSpeaker(match[2])
}
