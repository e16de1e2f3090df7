// Package kubelet knows which flags, labels, taints and settings each version of kubelet accepts.
//
// [Parse] reads a command line, and a [Setup] adds the configuration files to it. The table_ files are generated from
// the source of Kubernetes. Every version here is a minor version: 31 stands for 1.31.
package kubelet

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/boot/trace"
)

// Flag is a flag on kubelet's command line.
type Flag struct {
	// Name is written like max-pods, even if the user wrote --max_pods.
	Name  string
	Value trace.Text
	// At is the flag's first word.
	At trace.Span
	// Bare says that the flag has no value.
	Bare bool
	// Words holds the flag and its value, as they were given.
	Words []trace.Text
}

// span returns the place of the flag and its value.
func (f Flag) span() trace.Span { return trace.Join(f.Words, " ").Span() }

// CommandLine is kubelet's arguments, parsed.
type CommandLine struct {
	Flags      []Flag
	Complaints []Complaint
	// Incomplete says that some words are unknown, so there may be more flags.
	Incomplete bool
}

// Parse reads arguments as kubelet's flag parser does.
func Parse(words []trace.Text) (line CommandLine) {
	for i := 0; i < len(words); i++ {
		word := words[i]
		name, value, hasValue := splitFlag(word)
		line.Incomplete = line.Incomplete || strings.Contains(word.String(), trace.UnknownMarker) || !name.Known()
		if !name.Known() {
			continue
		}
		if !strings.HasPrefix(name.String(), "--") {
			if mayBeValueOfUnknownFlag := i > 0 && !words[i-1].Known(); !mayBeValueOfUnknownFlag {
				line.Complaints = append(line.Complaints, notFlagComplaint(word))
			}
			continue
		}
		flag := Flag{
			Name:  strings.ReplaceAll(strings.TrimPrefix(name.String(), "--"), "_", "-"),
			Value: value,
			At:    word.Span(),
			Words: words[i : i+1],
		}
		if !hasValue && takesNextWord(flag.Name, words[i+1:]) {
			flag.Value = words[i+1]
			flag.Words = words[i : i+2]
			i++
		} else {
			flag.Bare = !hasValue
		}
		line.Flags = append(line.Flags, flag)
		line.Complaints = append(line.Complaints, flag.complaints()...)
	}
	return line
}

// splitFlag splits --name=value. It reads -v and -v2, the only short flag, as --v.
func splitFlag(word trace.Text) (name, value trace.Text, hasValue bool) {
	name, value, hasValue = word.Cut("=")
	digits, isShort := strings.CutPrefix(name.String(), "-v")
	if !isShort || strings.Trim(digits, "0123456789") != "" {
		return name, value, hasValue
	}
	if digits != "" {
		return name.Derive("--v"), word.From(len("-v")), true
	}
	return name.Derive("--v"), value, hasValue
}

// takesNextWord says whether a flag that has no = takes the first of the following words as its value.
func takesNextWord(name string, following []trace.Text) bool {
	if len(following) == 0 || flags[name].takes == boolean {
		return false
	}
	return IsFlag(name) || !strings.HasPrefix(following[0].String(), "-")
}

// notFlagComplaint describes a word that is neither a flag nor a flag's value.
func notFlagComplaint(word trace.Text) Complaint {
	complaint := Complaint{At: word.Span()}
	switch withHyphens := WithHyphens(word.String()); {
	case withHyphens != "":
		complaint.Problem = withHyphens + " is written with a long dash in the place of hyphens"
		complaint.Fix = "Type " + withHyphens + " again, with normal hyphens."
	case strings.HasPrefix(word.String(), "-"):
		complaint.Problem = word.String() + " starts with one dash, but kubelet's flags need two"
		complaint.Fix = fmt.Sprintf("Replace %s with -%[1]s.", word)
	default:
		complaint.Problem = fmt.Sprintf("the word %q is not a flag or the value of one", word)
		complaint.Fix = "Write each flag as --name=value, with no space inside the value or after a comma."
	}
	return complaint
}

// firstWithoutAWSProvider is the first version that does not have the built-in cloud provider for AWS.
const firstWithoutAWSProvider = 27

// complaints lists what any version of kubelet has against the flag.
func (f Flag) complaints() []Complaint {
	name := "--" + f.Name
	if WithHyphens(name) != "" {
		return []Complaint{notFlagComplaint(f.Words[0])}
	}
	if !IsFlag(f.Name) {
		fix := "Fix the spelling of " + name + ", or remove it."
		return []Complaint{{At: f.At, Problem: "it has no flag " + name, Fix: fix, nameUnknown: true}}
	}
	if problem, fix := f.valueProblem(); problem != "" {
		return []Complaint{{At: f.span(), Problem: problem, Fix: fix}}
	}
	removal := Complaint{At: f.span(), Fix: "Remove " + name + ".", Drop: f.span()}
	if f.Name == "cloud-provider" && f.Value.String() == "aws" {
		return lifetime{removedIn: firstWithoutAWSProvider}.complaints("--cloud-provider=aws", removal)
	}
	return flags[f.Name].complaints(name, removal)
}

// valueProblem says what is wrong with the type of a flag's value, and how to fix that. Both are "" if nothing is.
func (f Flag) valueProblem() (problem, fix string) {
	wanted := flags[f.Name].takes
	switch {
	case f.Bare && wanted != boolean:
		return fmt.Sprintf("--%s has no value", f.Name), fmt.Sprintf("Write --%s=VALUE, or remove the flag.", f.Name)
	case !f.Bare && f.Value.Known() && !wanted.accepts(f.Value.String()):
		problem = fmt.Sprintf("--%s needs %s but is set to %q", f.Name, wanted, f.Value)
		return problem, fmt.Sprintf("Set --%s to %s.", f.Name, wanted)
	case f.Name == "feature-gates":
		for _, gate := range f.Value.Split(",") {
			name, value, _ := gate.Cut("=")
			if gate.Known() && gate.Len() > 0 && !boolean.accepts(value.TrimSpace().String()) {
				problem = fmt.Sprintf("the feature gate %s is not set to true or false", name)
				return problem, fmt.Sprintf("In --feature-gates, write %s=true or %[1]s=false.", name)
			}
		}
	}
	return "", ""
}

// valueType is the type of a flag's value.
type valueType int

const (
	text valueType = iota
	boolean
	integer
	duration
	address
	// pairs is written like a=1,b=2.
	pairs
	// thresholds is written like memory.available<100Mi.
	thresholds
)

var valueTypeNames = map[valueType]string{
	text:       "text",
	boolean:    "true or false",
	integer:    "a whole number",
	duration:   "a duration such as 30s",
	address:    "an IP address",
	pairs:      "name=value pairs",
	thresholds: "pairs such as memory.available<100Mi",
}

func (t valueType) String() string { return valueTypeNames[t] }

// separator returns what stands between a name and its value, in pairs or thresholds.
func (t valueType) separator() string {
	if t == thresholds {
		return "<"
	}
	return "="
}

func (t valueType) accepts(value string) bool {
	var err error
	switch t {
	case boolean:
		_, err = strconv.ParseBool(value)
	case integer:
		_, err = strconv.ParseInt(value, 0, 64)
	case duration:
		_, err = time.ParseDuration(value)
	case address:
		_, err = netip.ParseAddr(value)
		return err == nil || value == ""
	case pairs, thresholds:
		for pair := range strings.SplitSeq(value, ",") {
			if pair != "" && !strings.Contains(pair, t.separator()) {
				return false
			}
		}
	}
	return err == nil
}
