// Package kubelet knows which flags, labels, taints and settings each version of kubelet takes.
package kubelet

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/boot/trace"
)

type valueType int

const (
	text valueType = iota
	boolean
	integer
	duration
	address
	pairs
	thresholds
)

// Flag is a flag on kubelet's command line.
type Flag struct {
	// Name has no dashes before it, and dashes for underscores.
	Name  string
	Value trace.Text
	// At is the flag's first word.
	At trace.Span
	// Bare says that no value follows.
	Bare bool
	// Words is the flag and its value as they were given.
	Words []trace.Text
}

// CommandLine is what kubelet makes of its arguments.
type CommandLine struct {
	Flags      []Flag
	Complaints []Complaint
	// Open says that some words are unknown, and may be further flags.
	Open bool
}

// Parse reads arguments as kubelet's flag parser does.
func Parse(words []trace.Text) (line CommandLine) {
	for i := 0; i < len(words); i++ {
		word := words[i]
		name, value, hasValue := word.Cut("=")
		if verbosity, short := strings.CutPrefix(name.String(), "-v"); short && strings.Trim(verbosity, "0123456789") == "" {
			if name = name.Derive("--v"); verbosity != "" {
				value = word.From(2)
				hasValue = true
			}
		}
		flag := Flag{
			Name:  strings.ReplaceAll(strings.TrimPrefix(name.String(), "--"), "_", "-"),
			Value: value,
			At:    word.Span(),
			Words: words[i : i+1],
		}
		line.Open = line.Open || strings.Contains(word.String(), trace.Unknown)
		switch {
		case !name.Known():
			line.Open = true
			continue
		case !strings.HasPrefix(name.String(), "--"):
			if i == 0 || words[i-1].Known() {
				line.Complaints = append(line.Complaints, stray(word))
			}
			continue
		case hasValue:
		case flags[flag.Name].takes == boolean, i+1 == len(words),
			!IsFlag(flag.Name) && strings.HasPrefix(words[i+1].String(), "-"):
			flag.Bare = true
		default:
			flag.Value = words[i+1]
			flag.Words = words[i : i+2]
			i++
		}
		line.Flags = append(line.Flags, flag)
		line.Complaints = append(line.Complaints, flag.complaints()...)
	}
	return line
}

func stray(word trace.Text) Complaint {
	if plain := Retyped(word.String()); plain != "" {
		return Complaint{
			At:      word.Span(),
			Problem: plain + " is written with a typographic dash",
			Fix:     "Type " + plain + " anew, with plain hyphens.",
		}
	}
	if strings.HasPrefix(word.String(), "-") {
		return Complaint{
			At:      word.Span(),
			Problem: word.String() + " has one dash, and its flags take two",
			Fix:     "Write -" + word.String() + ".",
		}
	}
	return Complaint{
		At: word.Span(), Problem: fmt.Sprintf("it takes the stray word %q for a command", word),
		Fix: "Write each flag as --name=value, with no space inside the value or after a comma.",
	}
}

// whole is the flag and its value.
func (f Flag) whole() trace.Span { return trace.Join(f.Words, " ").Span() }

func (f Flag) complaints() []Complaint {
	whole := f.whole()
	name := "--" + f.Name
	wrongValue := func(problem string) []Complaint {
		return []Complaint{{At: whole, Problem: problem, Fix: "Correct the value of " + name + "."}}
	}
	facts := flags[f.Name]
	switch value := f.Value.String(); {
	case Retyped(name) != "":
		return []Complaint{stray(f.Words[0])}
	case !IsFlag(f.Name):
		return []Complaint{
			{At: f.At, Problem: "it has no flag " + name, Fix: "Correct or remove " + name + ".", unlisted: true},
		}
	case f.Bare && facts.takes != boolean:
		return wrongValue(name + " has no value")
	case !f.Bare && f.Value.Known() && !facts.takes.takes(value):
		return wrongValue(fmt.Sprintf("%s takes %s, and gets %q", name, facts.takes, value))
	case f.Name == "cloud-provider" && value == "aws":
		return []Complaint{
			{
				At:      whole,
				Problem: "--cloud-provider=aws was removed in 1.27",
				Fix:     "Remove --cloud-provider.",
				Drop:    whole,
				from:    27,
			},
		}
	case f.Name == "feature-gates":
		for _, gate := range f.Value.Split(",") {
			gateName, on, _ := gate.Cut("=")
			if _, err := strconv.ParseBool(on.TrimSpace().String()); err != nil && gate.Known() && gate.Len() > 0 {
				return wrongValue(fmt.Sprintf("the feature gate %s is neither true nor false", gateName))
			}
		}
	}
	return facts.complaints(name, Complaint{At: whole, Fix: "Remove " + name + ".", Drop: whole})
}

func (t valueType) String() string {
	return [...]string{"text", "true or false", "a whole number", "a duration such as 30s", "an IP address",
		"name=value pairs", "signal<quantity pairs"}[t]
}

// separator stands between a name and its value in a flag that holds a table.
func (t valueType) separator() string {
	if t == thresholds {
		return "<"
	}
	return "="
}

func (t valueType) takes(value string) bool {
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
