// Package status reads what kubectl and the AWS CLI print, as people post it: cut short, indented differently,
// and with values hidden.
//
// A text is first parsed into a [tree] of fields with line numbers. The tree fills the same types that the collectors
// get from the APIs, and package decode turns those into evidence, as it does for a live cluster.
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

// Facts collects what any number of texts show. Its secrets are not masked yet.
type Facts struct {
	// Manifests holds Karpenter's classes and pools.
	Manifests preflight.Manifests
	// Events holds the events that belong to no known node, as logs. The caller must mask them.
	Events []evidence.Log
	// Gaps says, for the report, what could not be checked.
	Gaps []evidence.Gap

	cluster evidence.Cluster
	groups  []evidence.Group
	// issues holds the health issues that were shown without their node group.
	issues []evidence.Issue
	// activities is keyed by the name of the Auto Scaling group, and entries by the principal's ARN.
	activities map[string][]evidence.Activity
	entries    map[string]*evidence.AccessEntry
	awsAuth    *awsAuthCopy
	// requests holds kubelet's certificate signing requests that are still pending.
	requests []evidence.CSR
	// conditions holds those of Karpenter's pools and classes, and of NodeClaims that did not launch.
	conditions     []evidence.Condition
	capacityErrors []evidence.Event
	// sightings has an element for each time that a text shows an instance or a Node.
	sightings []evidence.Sighting
}

// textReader reads one text, and adds what it shows to the facts.
type textReader struct {
	*Facts
	Text
	lines []string
}

func (f *Facts) newReader(text Text) *textReader {
	text.Body = strings.NewReplacer("\r", "", "\u00a0", " ").Replace(text.Body)
	text.Body = withoutMargin(text.Body)
	return &textReader{Facts: f, Text: text, lines: strings.Split(text.Body, "\n")}
}

// withoutMargin removes the indentation that all lines of a copy share. The first line may have lost it already.
func withoutMargin(text string) string {
	lines := strings.Split(text, "\n")
	// Below a first line that opens a block, the indentation is real, and so that line always counts.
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

func (r *textReader) place(line int) evidence.Place {
	return evidence.Place{Source: r.Source, Line: line}
}

var (
	// documentStart matches a text that starts with a bracket or a key, such as "kind: " or "Creation Timestamp: ".
	documentStart = regexp.MustCompile(
		`^(?:\s*(?:#.*|---|\.{3})\n)*\s*(?:[\[{]|(?:- )?"?[A-Za-z][\w./-]*(?: [A-Z]\w*){0,3}"? ?:\s)`)
	// documentWords has a word from every document that this package reads. A text with none of them is not parsed.
	documentWords = []string{
		"kind", "Kind", "conditions", "Conditions", "transition", "Transition", "mapRoles", "rolearn", "Taints:",
		"Node:", "nodegroup", "Nodegroup", "issues", "resourceIds", "StatusCode", "InstanceId", "StateReason",
		"principalArn", "accessEntries", "endpoint",
	}
)

// ReadDocuments reads YAML, JSON or the output of kubectl describe, and reports whether the text is any of those.
func (f *Facts) ReadDocuments(text Text) bool {
	if !lex.Contains(text.Body, documentWords...) || !documentStart.MatchString(text.Body+"\n") {
		return false
	}
	found := false
	for _, r := range f.newReader(text).splitDocuments() {
		root, strayLines := parse(r.Body, r.LinesAbove)
		// Many stray lines show that this is no document. But kubectl describe prints user data and the data of a
		// ConfigMap without indentation, so an object with a kind or with mapRoles is read anyway.
		fewStrayLines := strayLines*4 <= len(r.lines) // at most a quarter
		if fewStrayLines || root.hasAny("kind", "maproles") {
			found = r.readObjects(root, root) || found
		}
	}
	return found
}

// splitDocuments splits the text at each "---", and wherever the first line of an object comes a second time.
func (r *textReader) splitDocuments() []*textReader {
	var documents []*textReader
	start := 0
	opened := map[string]bool{} // which opening keys the current document has had
	// end closes the current document before the line at, and starts the next one at the line next.
	end := func(at, next int) {
		text := r.Text
		text.Body = strings.Join(r.lines[start:at], "\n")
		text.LinesAbove = r.LinesAbove + start
		documents = append(documents, &textReader{Facts: r.Facts, Text: text, lines: r.lines[start:at]})
		start = next
		opened = map[string]bool{}
	}
	for i, line := range r.lines {
		key, _, _ := strings.Cut(line, ":")
		// In the output of kubectl describe, "---" and "apiVersion" are parts of user data.
		isDescribed := opened["Name"]
		switch {
		case strings.TrimRight(line, " ") == "---" && !isDescribed:
			end(i, i+1)
		case key == "Name", key == "{", key == "apiVersion" && !isDescribed:
			if opened[key] {
				end(i, i)
			}
			opened[key] = true
		}
	}
	end(len(r.lines), 0)
	return documents
}

// wrapperKeys holds the keys under which an answer keeps its objects. Nothing else is searched, so a
// Terraform plan or user data that holds such an object is not taken for one.
var wrapperKeys = map[string]bool{
	itemKey: true, "items": true, "cluster": true, "nodegroup": true, "health": true, "issues": true, "update": true,
	"errors": true, "activities": true, "reservations": true, "instances": true, "accessentry": true, "data": true,
}

// readObjects reads the objects at or under t, and reports whether there were any.
func (r *textReader) readObjects(t, root *tree) bool {
	if r.readKubernetes(t, root) || r.readAWS(t) {
		return true
	}
	found := false
	for _, child := range t.children {
		if wrapperKeys[child.key] {
			found = r.readObjects(child, root) || found
		}
	}
	return found
}

// HoldsMore reports whether a text with Karpenter's manifests is more than clean manifests: it also shows
// instances or aws-auth, hides values, or is cut short.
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
