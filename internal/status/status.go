// Package status reads what kubectl and the AWS CLI print, as people post it: cut short, indented
// anew and masked. It fills the types that collectors get from the APIs, and decodes them alike.
package status

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/preflight"
)

// Text is a file, or a part of one.
type Text struct {
	Source string
	// LinesAbove counts the file's lines before Body.
	LinesAbove int
	Body       string
	// Command is what was typed above it, if that is known.
	Command string
}

// Facts gathers what any number of texts show. Nothing in it is masked yet.
type Facts struct {
	// Manifests and Events are for the caller to admit. Events are those of no known node.
	Manifests preflight.Manifests
	Events    []evidence.Log
	Gaps      []evidence.Gap

	cluster    evidence.Cluster
	groups     []evidence.Group
	issues     []evidence.Issue
	activities map[string][]evidence.Activity
	entries    map[string]*evidence.AccessEntry
	awsAuth    *configMap
	requests   []evidence.CSR
	// conditions holds those that belong to no manifest and no instance.
	conditions     []evidence.Condition
	capacityErrors []evidence.Event
	sightings      []evidence.Sighting
}

// reading is one text on its way into the facts.
type reading struct {
	*Facts
	Text
	lines []string
}

func (f *Facts) reading(text Text) *reading {
	text.Body = strings.NewReplacer("\r", "", "\u00a0", " ").Replace(text.Body)
	text.Body = withoutMargin(text.Body)
	return &reading{Facts: f, Text: text, lines: strings.Split(text.Body, "\n")}
}

// withoutMargin takes away what a whole copy was indented by. Its first line may have lost that already.
func withoutMargin(text string) string {
	lines := strings.Split(text, "\n")
	opensBlock := lex.HasSuffix(strings.TrimSpace(lines[0]), ":", "|", "{", "[") || strings.HasPrefix(lines[0], "- ")
	margin := len(text)
	for i, line := range lines {
		if strings.TrimSpace(line) != "" && (i > 0 || opensBlock || lex.Indent(line) > 0) {
			margin = min(margin, lex.Indent(line))
		}
	}
	for i, line := range lines {
		lines[i] = line[min(margin, lex.Indent(line)):]
	}
	return strings.Join(lines, "\n")
}

func (r *reading) place(line int) evidence.Place { return evidence.Place{Source: r.Source, Line: line} }

var (
	documentStart = regexp.MustCompile(
		`^(?:\s*(?:#.*|---|\.{3})\n)*\s*(?:[\[{]|(?:- )?"?[A-Za-z][\w./-]*(?: [A-Z]\w*){0,3}"? ?:\s)`)
	// subjects holds a word of every document that is read. It spares a log the parsing.
	subjects = []string{
		"kind", "Kind", "onditions", "ransition", "mapRoles", "rolearn", "Taints:", "Node:", "odegroup", "issues",
		"resourceIds", "StatusCode", "InstanceId", "StateReason", "principalArn", "accessEntries", "endpoint",
	}
)

// ReadDocuments reads YAML, JSON or the output of kubectl describe, and says whether the text is any of those.
func (f *Facts) ReadDocuments(text Text) bool {
	if !lex.Contains(text.Body, subjects...) || !documentStart.MatchString(text.Body+"\n") {
		return false
	}
	found := false
	for _, r := range f.reading(text).documents() {
		root, strays := parse(r.Body, r.LinesAbove)
		// kubectl describe prints user data and data keys at the margin.
		if strays*4 <= len(r.lines) || root.has("kind") || root.has("maproles") {
			found = r.visit(root, root) || found
		}
	}
	return found
}

// documents splits the text at each separator, and where an object's opening comes again.
func (r *reading) documents() []*reading {
	var documents []*reading
	start := 0
	opened := map[string]bool{}
	end := func(at, next int) {
		text := r.Text
		text.Body = strings.Join(r.lines[start:at], "\n")
		text.LinesAbove = r.LinesAbove + start
		documents = append(documents, &reading{Facts: r.Facts, Text: text, lines: r.lines[start:at]})
		start = next
		opened = map[string]bool{}
	}
	for i, line := range r.lines {
		key, _, _ := strings.Cut(line, ":")
		switch isDescribed := opened["Name"]; {
		case strings.TrimRight(line, " ") == "---" && !isDescribed:
			end(i, i+1)
		case key == "Name" || key == "{" || key == "apiVersion" && !isDescribed:
			if opened[key] {
				end(i, i)
			}
			opened[key] = true
		}
	}
	end(len(r.lines), 0)
	return documents
}

// wrappers holds the keys under which an answer keeps its objects. Nothing else is searched, so a
// Terraform plan or user data that holds such an object is not taken for one.
var wrappers = map[string]bool{
	item: true, "items": true, "cluster": true, "nodegroup": true, "health": true, "issues": true, "update": true,
	"errors": true, "activities": true, "reservations": true, "instances": true, "accessentry": true, "data": true,
}

// visit reads the objects at or under t, and says whether there were any.
func (r *reading) visit(t, root *tree) bool {
	if r.readKubernetes(t, root) || r.readAWS(t) {
		return true
	}
	found := false
	for _, kid := range t.kids {
		if wrappers[kid.key] {
			found = r.visit(kid, root) || found
		}
	}
	return found
}

// HoldsMore says whether manifests come with instances or with masks, or are cut short.
func HoldsMore(text Text) bool {
	var f Facts
	f.ReadDocuments(text)
	for _, class := range f.Manifests.Classes {
		if strings.Contains(class.Spec.UserData, evidence.Mask) {
			return true
		}
	}
	return len(f.sightings) > 0 || f.awsAuth != nil || len(f.Gaps) > 0
}
