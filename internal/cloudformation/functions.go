package cloudformation

// This file evaluates CloudFormation's functions, such as Ref, Fn::Sub and Fn::If, with the parameters' defaults. A
// source.Text is a string that knows the file and line of each part, and evidence.Mask stands for a part that is
// unknown.

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

const (
	// maxWork limits the bytes that all functions together may produce. Each call counts as callCost more.
	maxWork  = 16 << 20
	callCost = 64
)

var errExpands = errors.New("its functions expand to more than 16 MB")

// template is a CloudFormation template while it is being evaluated.
type template struct {
	root source.Value
	// These hold the entries of four sections, by their logical IDs.
	parameters, resources, mappings, conditions map[string]source.Value
	// templateNames maps a LaunchTemplateName to the logical ID of its resource.
	templateNames map[string]string
	// decided holds the result of each condition that has been evaluated. It is nil for one that is unknown.
	decided map[string]*bool
	// unresolved collects the variables in Fn::Sub that are no parameter and no resource.
	unresolved []source.Text
	// budget is what is left of maxWork. Once it is below zero, every value is unknown.
	budget int
}

func byKey(table source.Value) map[string]source.Value {
	entries := map[string]source.Value{}
	for _, entry := range table.Entries() {
		entries[entry.Key] = entry
	}
	return entries
}

func newTemplate(root source.Value) *template {
	t := &template{
		root:          root,
		parameters:    byKey(root.Get("Parameters")),
		resources:     byKey(root.Get("Resources")),
		mappings:      byKey(root.Get("Mappings")),
		conditions:    byKey(root.Get("Conditions")),
		templateNames: map[string]string{},
		decided:       map[string]*bool{},
		budget:        maxWork,
	}
	for _, resource := range t.ofType("AWS::EC2::LaunchTemplate") {
		if name := t.knownString(resource, "Properties", "LaunchTemplateName"); name != "" {
			t.templateNames[name] = resource.Key
		}
	}
	return t
}

// value is the result of evaluating a string. Its text is nil if the property is not set.
type value struct {
	text source.Text
	// layers counts how often Fn::Base64 encodes the text. The text itself is kept plain.
	layers int
	// resource is the logical ID of the resource that the value refers to, if any.
	resource string
	// parameter is the SSM parameter that the value is read from, if any.
	parameter string
}

// unknown returns an unknown value that is computed at this place.
func unknown(at source.Value) value { return value{text: at.Computed(evidence.Mask)} }

func isFunction(key string) bool {
	return key == "Ref" || key == "Condition" || strings.HasPrefix(key, "Fn::")
}

// functionCall returns the function that a node calls, as "Fn::Sub:" or as "!Sub", and the argument. If the node is no
// call, it returns "" and the node itself.
func functionCall(node source.Value) (function string, argument source.Value) {
	if tag := node.Tag(); strings.HasPrefix(tag, "!") && !strings.HasPrefix(tag, "!!") {
		function = tag[1:]
		if !isFunction(function) {
			function = "Fn::" + function
		}
		return function, node.Untagged()
	}
	if entries := node.Entries(); len(entries) == 1 && isFunction(entries[0].Key) {
		return entries[0].Key, entries[0]
	}
	return "", node
}

// argumentAt returns an item of a function's list of arguments, or the zero value.
func argumentAt(list source.Value, index int) source.Value {
	if items := list.Items(); index >= 0 && index < len(items) {
		return items[index]
	}
	return source.Value{}
}

// at follows a path of keys. At an Fn::If whose condition is known, it follows the branch that is taken.
func (t *template) at(node source.Value, keys ...string) source.Value {
	switch function, argument := functionCall(node); {
	case function == "Ref" && argument.String() == "AWS::NoValue":
		return source.Value{}
	case function == "Fn::If":
		// The arguments are the condition, the value if it holds, and the value if it does not.
		holds, isKnown := t.condition(argumentAt(argument, 0).String())
		if !isKnown {
			return node
		}
		if holds {
			return t.at(argumentAt(argument, 1), keys...)
		}
		return t.at(argumentAt(argument, 2), keys...)
	case len(keys) == 0:
		return node
	}
	return t.at(node.Get(keys[0]), keys[1:]...)
}

// knownString returns the string at a path of keys, or "" if any part of it is unknown.
func (t *template) knownString(node source.Value, keys ...string) string {
	return source.Known(t.valueOf(t.at(node, keys...)).text.String())
}

// valueOf evaluates a string, and takes its size from the budget.
func (t *template) valueOf(node source.Value) value {
	if t.budget < 0 {
		return unknown(node)
	}
	result := t.evaluate(t.at(node))
	t.budget -= result.text.Len() + callCost*(1+len(result.text))
	return result
}

// dynamicReference matches a value that CloudFormation looks up when it deploys: "{{resolve:ssm:/name}}".
var dynamicReference = regexp.MustCompile(`\{\{resolve:[^{}]*\}\}`)

// evaluate returns the value of a plain string or of a function. A function that is not supported gives an unknown
// value.
func (t *template) evaluate(node source.Value) value {
	var result value
	switch function, argument := functionCall(node); function {
	case "":
		result.text = node.Text()
	case "Ref":
		return t.reference(argument.String(), node)
	case "Fn::GetAtt":
		result = unknown(node)
		// The argument is either "Resource.Attribute" or a list of the two.
		result.resource, _, _ = strings.Cut(argument.String()+argumentAt(argument, 0).String(), ".")
	case "Fn::Base64":
		result = t.valueOf(argument)
		result.layers++
	case "Fn::Sub":
		result.text = t.substitute(argument)
	case "Fn::Join":
		result.text = t.join(argument)
	case "Fn::Select":
		index, err := strconv.Atoi(t.knownString(argumentAt(argument, 0)))
		if items := t.list(argumentAt(argument, 1)); err == nil && index >= 0 && index < len(items) {
			return value{text: items[index]}
		}
		return unknown(node)
	case "Fn::FindInMap":
		mapping := t.mappings[t.knownString(argumentAt(argument, 0))]
		found := mapping.Get(t.knownString(argumentAt(argument, 1)), t.knownString(argumentAt(argument, 2)))
		result.text = found.Text()
		if result.text == nil {
			return unknown(node)
		}
	default:
		return unknown(node)
	}
	if text := result.text.String(); strings.Contains(text, "resolve:ssm:") {
		// The name of an SSM parameter may show which AMI its value is.
		result.parameter = text
	}
	result.text = result.text.Replace(dynamicReference, func(found source.Text) source.Text {
		return found.Instead(evidence.Mask)
	})
	return result
}

// reference evaluates a Ref. A parameter has its default. One that is secret or has an empty default is unknown,
// because the user will give its value.
func (t *template) reference(name string, at source.Value) value {
	result := unknown(at)
	parameter := t.parameters[name]
	switch given := parameter.Get("Default"); {
	case t.resources[name].Given():
		result.resource = name
	case strings.HasPrefix(parameter.Get("Type").String(), "AWS::SSM::Parameter::Value"):
		result.parameter = given.String()
	case given.String() != "" && !strings.EqualFold(parameter.Get("NoEcho").String(), "true"):
		result.text = given.Text()
	}
	return result
}

// embedded evaluates a part of a longer string. A part that is encoded in base64 becomes unknown.
func (t *template) embedded(node source.Value) source.Text {
	result := t.valueOf(node)
	if result.layers > 0 {
		return unknown(node).text
	}
	return result.text
}

// variable matches a variable of Fn::Sub, such as "${ClusterName}".
var variable = regexp.MustCompile(`\$\{[^}]*\}`)

// substitute evaluates Fn::Sub.
func (t *template) substitute(argument source.Value) source.Text {
	body := argument
	localVariables := map[string]source.Value{}
	if argument.IsList() {
		body = argumentAt(argument, 0)
		localVariables = byKey(argumentAt(argument, 1))
	}
	// A macro may add parameters and resources.
	isComplete := !t.root.Get("Transform").Given()
	return body.Text().Substituted().Replace(variable, func(found source.Text) source.Text {
		written := found.String()
		name := strings.TrimSpace(written[len("${") : len(written)-1])
		resource, _, _ := strings.Cut(name, ".")
		isDefined := strings.HasPrefix(name, "AWS::") || t.resources[resource].Given()
		switch {
		case t.budget < 0:
			return nil
		case strings.HasPrefix(written, "${!"): // This is the escape for a literal ${...}.
			return append(found.Slice(0, len("${")), found.Slice(len("${!"), len(written))...)
		case localVariables[name].Given():
			return t.embedded(localVariables[name])
		case t.parameters[name].Given():
			text := t.reference(name, source.Value{}).text
			t.budget -= text.Len() + callCost*len(text)
			if text.String() != evidence.Mask {
				return text
			}
		case isComplete && !isDefined && identifier.MatchString(name):
			t.unresolved = append(t.unresolved, found)
		}
		return found.Instead(evidence.Mask)
	})
}

// identifier matches a name that Fn::Sub would look up, such as "Cluster.Endpoint".
var identifier = regexp.MustCompile(`^[\w.]+$`)

func (t *template) join(argument source.Value) source.Text {
	items := t.list(argumentAt(argument, 1))
	separator := argumentAt(argument, 0).String()
	t.budget -= len(items) * len(separator) * callCost
	if items == nil || t.budget < 0 {
		return unknown(argument).text
	}
	return source.Join(items, source.Added(separator))
}

// list evaluates a list of strings. It returns nil if the items are unknown.
func (t *template) list(node source.Value) (items []source.Text) {
	switch function, argument := functionCall(t.at(node)); function {
	case "":
		for _, item := range argument.Items() {
			if t.at(item).Given() {
				items = append(items, t.embedded(item))
			}
		}
	case "Fn::Split":
		if whole := t.knownString(argumentAt(argument, 1)); whole != "" {
			for item := range strings.SplitSeq(whole, argumentAt(argument, 0).String()) {
				items = append(items, node.Computed(item))
			}
		}
	}
	return items
}

// condition evaluates the condition with this name. An empty name means that there is no condition, which holds.
func (t *template) condition(name string) (holds, isKnown bool) {
	if name == "" {
		return true, true
	}
	if _, seen := t.decided[name]; !seen && t.budget >= 0 {
		t.budget -= callCost
		t.decided[name] = nil // This ends a cycle, if the condition refers to itself.
		if holds, isKnown := t.decide(t.conditions[name]); isKnown {
			t.decided[name] = &holds
		}
	}
	decided := t.decided[name]
	return decided != nil && *decided, decided != nil
}

// decide evaluates the expression of a condition.
func (t *template) decide(node source.Value) (holds, isKnown bool) {
	switch function, argument := functionCall(node); function {
	case "Condition":
		return t.condition(argument.String())
	case "Fn::Equals":
		a := t.comparedValue(argumentAt(argument, 0))
		b := t.comparedValue(argumentAt(argument, 1))
		return a == b, !strings.Contains(a+b, evidence.Mask)
	case "Fn::Not":
		holds, isKnown := t.decide(argumentAt(argument, 0))
		return !holds, isKnown
	case "Fn::And", "Fn::Or":
		// One true item decides an Or, and one false item decides an And.
		deciding := function == "Fn::Or"
		allKnown := true
		for _, item := range argument.Items() {
			holds, isKnown := t.decide(item)
			if isKnown && holds == deciding {
				return deciding, true
			}
			allKnown = allKnown && isKnown
		}
		return !deciding, allKnown
	}
	return false, false
}

// comparedValue evaluates one side of Fn::Equals. Here an empty default is known to be empty, because that is how
// templates turn an option off.
func (t *template) comparedValue(node source.Value) string {
	if function, argument := functionCall(node); function == "Ref" {
		if given := t.parameters[argument.String()].Get("Default"); given.Given() && given.String() == "" {
			return ""
		}
	}
	return t.valueOf(node).text.String()
}
