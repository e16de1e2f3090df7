package paste

// This file finds the values and lines that are hidden or missing in a copy of user data, and marks them as
// unknown.

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// hidingWord matches the words with which people say that they hid something.
const hidingWord = `(?:redacted|hidden|masked|removed|omitted|snip(?:ped)?|obfuscated|censored|sensitive|truncated|` +
	`scrubbed)`

var (
	// hiddenValue matches what people put in place of a value before they pass a file on.
	hiddenValue = lex.AnyOf(
		`(?i)[<\[(][\w -]{0,24}`+hidingWord+`[\w -]{0,24}[>\])]`, // <redacted>
		`\b_*REDACTED_*\b`,
		`\*{3,}`,   // ***
		`[Xx]{5,}`, // xxxxx
		`<\.{3}>`,  // <...>
		`\b(?:LS0t|[0-9A-F]{4})[\w+/]*(?:\.{3,}|…)[\w+/=]*`, // LS0tLS1CRUdJ..., a shortened certificate or ID
	)
	// placeholder matches what stands for a value in a ticket. In a real file, the same text would be a fault.
	placeholder = lex.AnyOf(
		`<[A-Za-z][\w .-]*\w>`,                            // <cluster-name>
		`\$\{(?:AWS::|Token\[| ?[A-Za-z_]\w*[.(])[^}]*\}`, // ${var.name} or ${AWS::Region}
		`\{\{[^{}]*\}\}`,                                  // {{ .Values.name }}
		`\b[Xx]{3,}\b`,                                    // xxx
	)
	// plainReference matches "${name}", which belongs to the shell or to a template, and its escape "$${name}".
	plainReference = regexp.MustCompile(`\$?\$\{([A-Za-z_]\w*)(?: ?~)?\}`)
	// emptyAssignment matches an assignment whose value the poster took out, such as "API_SERVER_URL=".
	emptyAssignment = regexp.MustCompile(`^(\s*(?:export )?[A-Z]\w*=) *(?:` + evidence.Mask + `)? *(\n?)$`)
	// shortCA matches a value that is far too short to be a certificate, as in "--b64-cluster-ca MY_CA ".
	shortCA = regexp.MustCompile(`((?i:cluster[-_]ca|cluster-certificate|certificateAuthority|ClusterCA)` +
		`["']?[ =:]+["']?)\w[\w+/=.-]{0,200}(["'\s])`)
	// templateDirective matches a line such as "%{ if enabled }" of a Terraform template.
	templateDirective = regexp.MustCompile(`^\s*%\{.*\}\s*$`)
	// elision matches a line such as "..." or "# [...]". It captures the indentation, and a backslash at the end.
	elision = regexp.MustCompile(`^(\s*)(?:#\s*)?[\[(<]?(?:\.{3,}|…)[\])>]?\s*(\\?)\s*$`)
	// windowsTag matches a tag of Windows user data, such as "<powershell>", which only looks like a placeholder.
	windowsTag = regexp.MustCompile(`^(?i)<(?:powershell\w*|script|persist|runAsLocalSystem|detach)>$`)
)

// IsElision reports whether a line stands for lines that were left out.
func IsElision(line string) bool { return elision.MatchString(line) }

// Unknowns puts [evidence.Mask] where the owner of user data hid a value. partial says that lines are missing too.
func Unknowns(text string) (masked string, partial bool) {
	isYAML := lex.Contains(text, "#cloud-config", "apiVersion:")
	var out strings.Builder
	continued := false             // The line above ends in a backslash.
	const indent, backslash = 1, 2 // the groups of elision
	for line := range strings.Lines(text) {
		body := strings.TrimRight(line, "\r\n")
		endsDocument := isYAML && body == "..."
		switch omitted := elision.FindStringSubmatch(body); {
		case omitted == nil || endsDocument || strings.Contains(body, "#"):
			out.WriteString(hiddenValue.ReplaceAllLiteralString(body, evidence.Mask))
		case continued: // Some arguments of a command were left out.
			partial = true
			out.WriteString(omitted[indent] + evidence.Mask + " " + omitted[backslash])
		default: // Whole lines were left out, and a comment stands for them.
			partial = true
			out.WriteString(omitted[indent] + "# " + evidence.Mask)
		}
		out.WriteString(line[len(body):]) // the line's end
		continued = strings.HasSuffix(body, `\`)
	}
	if partial {
		return SetElsewhere(out.String()), true
	}
	return out.String(), false
}

// Unrendered puts [evidence.Mask] in place of each placeholder in quoted user data, because a ticket may quote a
// template and not its result. partial is true if a placeholder may stand for whole lines.
func Unrendered(text string) (masked string, partial bool) {
	assigned := assignedIn(text)
	var out strings.Builder
	for line := range strings.Lines(text) {
		if templateDirective.MatchString(line) {
			line = "# " + evidence.Mask + "\n"
		}
		line = placeholder.ReplaceAllStringFunc(line, func(found string) string {
			if windowsTag.MatchString(found) {
				return found
			}
			return evidence.Mask
		})
		line = plainReference.ReplaceAllStringFunc(line, func(found string) string {
			if strings.HasPrefix(found, "$$") {
				return found[1:] // Terraform's escape
			}
			if assigned[strings.Trim(found, "${}")] {
				return found
			}
			return evidence.Mask
		})
		line = shortCA.ReplaceAllString(line, "${1}"+evidence.Mask+"${2}")
		line = emptyAssignment.ReplaceAllString(line, "${1}"+evidence.Mask+"${2}")
		partial = partial || strings.Trim(line, "# \t\n") == evidence.Mask
		out.WriteString(line)
	}
	return out.String(), partial
}

var (
	// assignment captures the variable that a script sets, as in "NAME=", "for name" or "read -r name".
	assignment = regexp.MustCompile(`(?m)(?:^|[\s;$])(\w+) ?=|\b(?:for|read(?: -r)?) (\w+)`)
	// variable matches the use of one, as in "$NAME", "${NAME}" or PowerShell's "$env:".
	variable = regexp.MustCompile(`\$(?:\{[A-Za-z]\w*\}|[A-Za-z]\w*:?)`)
)

func assignedIn(text string) map[string]bool {
	assigned := map[string]bool{}
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		assigned[match[1]+match[2]] = true
	}
	return assigned
}

// SetElsewhere puts [evidence.Mask] in place of each variable that a part of a script uses but does not set. The
// missing part may set it.
func SetElsewhere(text string) string {
	assigned := assignedIn(text)
	return variable.ReplaceAllStringFunc(text, func(found string) string {
		name, scoped := strings.CutSuffix(strings.Trim(found, "${}"), ":")
		switch {
		case assigned[name], strings.EqualFold(name, "env"):
			return found
		case scoped:
			return evidence.Mask + ":"
		}
		return evidence.Mask
	})
}

// WithUnknownEnd puts [evidence.Mask] in place of the last word of a text that was cut short, because that word may be
// incomplete.
func WithUnknownEnd(text string) string {
	text = strings.TrimRight(text, "\n")
	return text[:strings.LastIndexAny(text, " \n")+1] + evidence.Mask + "\n"
}

// CutByPager returns the number, from 1, of the first line that a pager cut at the screen's edge and marked with ">".
// It returns 0 if there is none.
func CutByPager(text string) int {
	const narrowestScreen = 60
	lines := strings.Split(strings.ReplaceAll(text, "\r", ""), "\n")
	widest := 0
	for _, line := range lines {
		widest = max(widest, len(line))
	}
	for i, line := range lines {
		fillsScreen := len(line) == widest && widest >= narrowestScreen
		hasPagerMark := strings.HasSuffix(line, ">") && !strings.Contains(line, "<")
		if fillsScreen && hasPagerMark {
			return i + 1
		}
	}
	return 0
}

// mimeBoundary captures the boundary in a MIME header: boundary="//".
var mimeBoundary = regexp.MustCompile(`(?i)boundary *= *"?([^\s";]+)`)

// EndsEarly reports whether user data stops in the middle of a line that cannot be its last.
func EndsEarly(text string) bool {
	last := text[strings.LastIndexByte(text, '\n')+1:]
	if last == "" {
		return false
	}
	if boundary := mimeBoundary.FindStringSubmatch(text); boundary != nil {
		return !strings.Contains(text, "--"+boundary[1]+"--")
	}
	inString := strings.Count(last, `"`)%2 == 1 || strings.Count(last, "'")%2 == 1
	// In base64, a certificate starts with LS0t, and ends in one of three ways that depend on its length.
	inCertificate := strings.Contains(last, "LS0t") && !lex.Contains(last, "LS0tLQo", "LS0tCg", "LS0tLS0K")
	return inString || inCertificate
}
