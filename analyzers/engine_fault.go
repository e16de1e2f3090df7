package analyzers

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// confidence says how a fault is known. The zero value is predicted.
type confidence int

const (
	possible  confidence = iota - 1 // never an error
	predicted                       // follows from the configuration
	confirmed                       // seen in a log or an API's status
)

func (c confidence) String() string { return [...]string{"possible", "predicted", "confirmed"}[c+1] }

// effect is what a fault does to a node, and so what refutes it.
type effect int

const (
	blocksJoin  effect = iota // the node cannot register; a joined node refutes it
	blocksReady               // it registers, and stays NotReady; a Ready node refutes it
	degrades                  // it may be Ready, and is broken all the same; nothing refutes it
)

// recovery is what running instances need once the fix is made.
type recovery string

const (
	recoversByItself recovery = "self"
	needsReplacing   recovery = "replace"
)

// fault is what a rule reports on one instance, or on the next launch. The zero values make a
// predicted error that blocks the join. All of a rule's faults in a group merge into one finding.
type fault struct {
	severity   Severity
	confidence confidence
	effect     effect
	// key sets apart a second, different fault of one rule. It is part of the fingerprint, so it
	// holds no instance, line number or version. Most rules leave it empty.
	key string
	// summary is one sentence: what happened, and what it broke.
	summary string
	// detail is a few words beside the confidence, as "lines 10 to 14 never ran".
	detail string
	// outcome is a few words for the report's first line, as "user data aborted at line 9".
	outcome  string
	evidence []Evidence
	// fix starts with a verb. Left empty, it is the rule's own. Any further lines are a snippet.
	fix      string
	commands []string
	// byHand holds the parts of the fix that its commands leave out.
	byHand []string
	// recovery, left empty, is replacement for the stages that run once, at first boot.
	recovery recovery
	patch    string
	// changes is the setting of the launch template that the fix changes. Left nil, it is the rule's own.
	changes *setting
	// classPatch is the fix for a pool, as one operation of a JSON patch of its class.
	classPatch string
	// subnet, on a blocked path, is where it starts. The finding lists them all.
	subnet string
	// ofAccount says that it follows from the account's state, which changes under running nodes.
	ofAccount bool
	// blames, left empty, is the rule's own.
	blames evidence.Lookup
	// resource is the ID of what must change, by which a plan's changes to it are found.
	resource string
	// fallback, left empty, is the rule's own.
	fallback fallback
	// fixByCause, in a signature, prefers the fix that the line's innermost error calls for.
	fixByCause bool

	rule    *rule
	pass    *pass
	fromLog bool
	// logLines holds the lines that show the fault, and run the failed run that it reports.
	logLines []*logs.Entry
	run      *logs.Run
	// tooSoon marks a hint that a longer log would settle, and stale one that had stopped before the log ended.
	tooSoon, stale bool
	// seenAt is the time of the log line, where that has a date.
	seenAt time.Time
}

func (f *fault) blocks() bool { return f.severity == Error && f.effect != degrades }

// field cites an API's field and its value.
func field(source, name, value string) Evidence {
	return Evidence{Source: source, Text: name + ": " + value}
}

// from cites the line of a file in place of the API, for a fact that was read from one.
func (e Evidence) from(place evidence.Place) Evidence {
	if place.Source != "" {
		e.Source = place.Source
		e.Line = place.Line
	}
	return e
}

// noted adds a few words on what the evidence shows.
func (e Evidence) noted(note string) Evidence {
	e.Note = note
	return e
}

// marking marks the first place where the evidence holds the text.
func (e Evidence) marking(text string) Evidence {
	if at := strings.Index(e.Text, text); at >= 0 {
		e.Offset = at
		e.Length = len(text)
	}
	return e
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// command joins words into a shell command in which each stays one word of text.
func command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// aws is an AWS CLI command for the cluster's region.
func (p *pass) aws(words ...string) string {
	words = append([]string{"aws"}, words...)
	if p.cluster.Region != "" && words[1] != "iam" {
		words = append(words, "--region", p.cluster.Region)
	}
	line := command(words...)
	p.shared.noteCall(line, words)
	return line
}

// arn puts the cluster's partition before the rest of an ARN.
func (p *pass) arn(rest string) string {
	return "arn:" + cmp.Or(p.cluster.Partition, "aws") + ":" + rest
}

// list joins items as prose does, and cuts a long list short.
func list(items []string) string {
	const most = 5
	switch {
	case len(items) < 2:
		return strings.Join(items, "")
	case len(items) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most-1], ", "), len(items)-most+1)
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}
