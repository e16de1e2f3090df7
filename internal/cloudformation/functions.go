package cloudformation

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

// maxWork bounds the bytes that functions give in all. Each call counts as a few more.
const (
	maxWork  = 16 << 20
	callCost = 64
)

var errExpands = errors.New("its functions expand to over 16 MB")

// template is one that is being read.
type template struct {
	root                            source.Node
	parameters, resources, mappings map[string]source.Node
	conditions                      map[string]source.Node
	// templateNames holds the resource of each launch template that has a name.
	templateNames map[string]string
	// decided holds each condition that has been asked for. One that is not known is nil.
	decided map[string]*bool
	// unresolved gathers the references of Fn::Sub to names that the template lacks.
	unresolved []source.Text
	budget     int
}

func byKey(table source.Node) map[string]source.Node {
	entries := map[string]source.Node{}
	for _, entry := range table.Entries() {
		entries[entry.Key] = entry
	}
	return entries
}

func newTemplate(root source.Node) *template {
	t := &template{
		root: root, parameters: byKey(root.Get("Parameters")), resources: byKey(root.Get("Resources")),
		mappings: byKey(root.Get("Mappings")), conditions: byKey(root.Get("Conditions")),
		templateNames: map[string]string{}, decided: map[string]*bool{}, budget: maxWork,
	}
	for _, resource := range t.ofType("AWS::EC2::LaunchTemplate") {
		if name := t.known(resource, "Properties", "LaunchTemplateName"); name != "" {
			t.templateNames[name] = resource.Key
		}
	}
	return t
}

// value is a string. One that is not given has no text.
type value struct {
	text source.Text
	// layers counts the times that Fn::Base64 encodes the text.
	layers int
	// resource is the one that it refers to, and parameter the one in SSM that gives it.
	resource, parameter string
}

func unknown(at source.Node) value { return value{text: at.Computed(evidence.Mask)} }

func isFunction(key string) bool {
	return key == "Ref" || key == "Condition" || strings.HasPrefix(key, "Fn::")
}

// call returns the function that a node calls, in its long or its short form, and the argument.
func call(node source.Node) (function string, argument source.Node) {
	if tag := node.Tag(); strings.HasPrefix(tag, "!") && !strings.HasPrefix(tag, "!!") {
		if function = tag[1:]; !isFunction(function) {
			function = "Fn::" + function
		}
		return function, node.Untagged()
	}
	if entries := node.Entries(); len(entries) == 1 && isFunction(entries[0].Key) {
		return entries[0].Key, entries[0]
	}
	return "", node
}

// argumentAt is an item of a function's list.
func argumentAt(list source.Node, index int) source.Node {
	if items := list.Items(); index >= 0 && index < len(items) {
		return items[index]
	}
	return source.Node{}
}

// at follows keys, and the branch of each Fn::If that is decided.
func (t *template) at(node source.Node, keys ...string) source.Node {
	switch function, argument := call(node); {
	case function == "Ref" && argument.String() == "AWS::NoValue":
		return source.Node{}
	case function == "Fn::If":
		holds, isKnown := t.condition(argumentAt(argument, 0).String())
		if !isKnown {
			return node
		} else if holds {
			return t.at(argumentAt(argument, 1), keys...)
		}
		return t.at(argumentAt(argument, 2), keys...)
	case len(keys) == 0:
		return node
	}
	return t.at(node.Get(keys[0]), keys[1:]...)
}

// known is a string that is known in full, and otherwise empty.
func (t *template) known(node source.Node, keys ...string) string {
	return source.Known(t.value(t.at(node, keys...)).text.String())
}

func (t *template) value(node source.Node) value {
	if t.budget < 0 {
		return unknown(node)
	}
	v := t.evaluate(t.at(node))
	t.budget -= v.text.Len() + callCost*(1+len(v.text))
	return v
}

// dynamicReference matches what CloudFormation looks up in SSM or Secrets Manager.
var dynamicReference = regexp.MustCompile(`\{\{resolve:[^{}]*\}\}`)

func (t *template) evaluate(node source.Node) value {
	var v value
	switch function, argument := call(node); function {
	case "":
		v.text = node.Text()
	case "Ref":
		return t.reference(argument.String(), node)
	case "Fn::GetAtt":
		v = unknown(node)
		v.resource, _, _ = strings.Cut(argument.String()+argumentAt(argument, 0).String(), ".")
	case "Fn::Base64":
		v = t.value(argument)
		v.layers++
	case "Fn::Sub":
		v.text = t.substitute(argument)
	case "Fn::Join":
		v.text = t.join(argument)
	case "Fn::Select":
		index, err := strconv.Atoi(t.known(argumentAt(argument, 0)))
		if items := t.list(argumentAt(argument, 1)); err == nil && index >= 0 && index < len(items) {
			return value{text: items[index]}
		}
		return unknown(node)
	case "Fn::FindInMap":
		mapping := t.mappings[t.known(argumentAt(argument, 0))]
		found := mapping.Get(t.known(argumentAt(argument, 1)), t.known(argumentAt(argument, 2)))
		if v.text = found.Text(); v.text == nil {
			return unknown(node)
		}
	default:
		return unknown(node)
	}
	if text := v.text.String(); strings.Contains(text, "resolve:ssm:") {
		v.parameter = text
	}
	v.text = v.text.Replace(dynamicReference, func(found source.Text) source.Text { return found.Instead(evidence.Mask) })
	return v
}

// reference is a parameter's default. A secret's, and an empty one, stand for what the user will give.
func (t *template) reference(name string, at source.Node) value {
	v := unknown(at)
	parameter := t.parameters[name]
	switch given := parameter.Get("Default"); {
	case t.resources[name].Given():
		v.resource = name
	case strings.HasPrefix(parameter.Get("Type").String(), "AWS::SSM::Parameter::Value"):
		v.parameter = given.String()
	case given.String() != "" && !strings.EqualFold(parameter.Get("NoEcho").String(), "true"):
		v.text = given.Text()
	}
	return v
}

// inner is a value within a longer text, where one that is encoded is no longer readable.
func (t *template) inner(node source.Node) source.Text {
	v := t.value(node)
	if v.layers > 0 {
		return unknown(node).text
	}
	return v.text
}

var variable = regexp.MustCompile(`\$\{[^}]*\}`)

func (t *template) substitute(argument source.Node) source.Text {
	body := argument
	own := map[string]source.Node{}
	if argument.IsList() {
		body = argumentAt(argument, 0)
		own = byKey(argumentAt(argument, 1))
	}
	// A macro may add parameters and resources.
	isComplete := !t.root.Get("Transform").Given()
	return body.Text().Substituted().Replace(variable, func(found source.Text) source.Text {
		written := found.String()
		name := strings.TrimSpace(written[len("${") : len(written)-1])
		owner, _, _ := strings.Cut(name, ".")
		switch {
		case t.budget < 0:
			return nil
		case strings.HasPrefix(written, "${!"):
			return append(found.Slice(0, len("${")), found.Slice(len("${!"), len(written))...)
		case own[name].Given():
			return t.inner(own[name])
		case t.parameters[name].Given():
			text := t.reference(name, source.Node{}).text
			t.budget -= text.Len() + callCost*len(text)
			if text.String() != evidence.Mask {
				return text
			}
		case isComplete && !strings.HasPrefix(name, "AWS::") && !t.resources[owner].Given() && identifier.MatchString(name):
			t.unresolved = append(t.unresolved, found)
		}
		return found.Instead(evidence.Mask)
	})
}

var identifier = regexp.MustCompile(`^[\w.]+$`)

func (t *template) join(argument source.Node) source.Text {
	items := t.list(argumentAt(argument, 1))
	separator := argumentAt(argument, 0).String()
	if t.budget -= len(items) * len(separator) * callCost; items == nil || t.budget < 0 {
		return unknown(argument).text
	}
	return source.Join(items, source.Added(separator))
}

// list is nil where the items are not known.
func (t *template) list(node source.Node) (items []source.Text) {
	switch function, argument := call(t.at(node)); function {
	case "":
		for _, item := range argument.Items() {
			if t.at(item).Given() {
				items = append(items, t.inner(item))
			}
		}
	case "Fn::Split":
		if whole := t.known(argumentAt(argument, 1)); whole != "" {
			for item := range strings.SplitSeq(whole, argumentAt(argument, 0).String()) {
				items = append(items, node.Computed(item))
			}
		}
	}
	return items
}

// condition decides one by its name. Without a name there is none, and it holds.
func (t *template) condition(name string) (holds, isKnown bool) {
	if name == "" {
		return true, true
	}
	if _, met := t.decided[name]; !met && t.budget >= 0 {
		t.budget -= callCost
		t.decided[name] = nil // it may refer to itself
		if holds, isKnown := t.decide(t.conditions[name]); isKnown {
			t.decided[name] = &holds
		}
	}
	decided := t.decided[name]
	return decided != nil && *decided, decided != nil
}

func (t *template) decide(node source.Node) (holds, isKnown bool) {
	switch function, argument := call(node); function {
	case "Condition":
		return t.condition(argument.String())
	case "Fn::Equals":
		a := t.compared(argumentAt(argument, 0))
		b := t.compared(argumentAt(argument, 1))
		return a == b, !strings.Contains(a+b, evidence.Mask)
	case "Fn::Not":
		holds, isKnown = t.decide(argumentAt(argument, 0))
		return !holds, isKnown
	case "Fn::And", "Fn::Or":
		deciding := function == "Fn::Or"
		allKnown := true
		for _, item := range argument.Items() {
			if holds, isKnown = t.decide(item); isKnown && holds == deciding {
				return deciding, true
			}
			allKnown = allKnown && isKnown
		}
		return !deciding, allKnown
	}
	return false, false
}

// compared is a side of Fn::Equals. Here an empty default counts, as it is what turns an option off.
func (t *template) compared(node source.Node) string {
	if function, argument := call(node); function == "Ref" {
		if given := t.parameters[argument.String()].Get("Default"); given.Given() && given.String() == "" {
			return ""
		}
	}
	return t.value(node).text.String()
}
