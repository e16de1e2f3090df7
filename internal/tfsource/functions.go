package tfsource

import (
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"sigs.k8s.io/yaml"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/source"
)

// unknownFunction is called in the place of one that is not here.
const unknownFunction = "unknown"

var errNoValue = errors.New("there is no such value")

// lenient makes a function that takes any values, with their marks. It fails where its body gives no value.
func lenient(count int, body func(arguments []cty.Value) cty.Value) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{
			Type: cty.DynamicPseudoType, AllowNull: true, AllowUnknown: true, AllowDynamicType: true, AllowMarked: true,
		},
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(arguments []cty.Value, _ cty.Type) (cty.Value, error) {
			if len(arguments) < count {
				return cty.DynamicVal, nil
			}
			if value := body(arguments); value != cty.NilVal {
				return value, nil
			}
			return cty.NilVal, errNoValue
		},
	})
}

func (r *reading) newFunctions() map[string]function.Function {
	same := lenient(1, func(arguments []cty.Value) cty.Value { return arguments[0] })
	// These only arrange values, so a string that is partly unknown may pass through them.
	functions := map[string]function.Function{
		"try": tryfunc.TryFunc, "can": tryfunc.CanFunc, "merge": stdlib.MergeFunc, "concat": stdlib.ConcatFunc,
		"flatten": stdlib.FlattenFunc, "element": stdlib.ElementFunc, "keys": stdlib.KeysFunc, "values": stdlib.ValuesFunc,
		"compact": stdlib.CompactFunc, "zipmap": stdlib.ZipmapFunc, "coalescelist": stdlib.CoalesceListFunc,
		"slice": stdlib.SliceFunc, "range": stdlib.RangeFunc, "min": stdlib.MinFunc, "max": stdlib.MaxFunc,
		"toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)), "tostring": stdlib.MakeToFunc(cty.String),
		"tonumber": stdlib.MakeToFunc(cty.Number), "tobool": stdlib.MakeToFunc(cty.Bool),
		"tolist": same, "tomap": same, "nonsensitive": same, "abspath": same,
		"lookup": lenient(2, lookUp), "coalesce": lenient(1, coalesce), "one": lenient(1, one), "length": lenient(1, length),
		"join": lenient(2, r.join), "indent": lenient(2, r.indent), "format": lenient(1, r.format),
		"formatlist": lenient(2, r.formatList), "replace": lenient(3, r.replace),
		"chomp": r.trimmer("", "\r\n"), "trimspace": r.trimmer(" \t\r\n", " \t\r\n"),
		"base64encode": r.encoder(false), "base64gzip": r.encoder(true), "base64decode": lenient(1, r.base64Decode),
		"jsonencode": lenient(1, jsonEncode), "yamlencode": lenient(1, yamlEncode),
		"file": lenient(1, r.file), "templatefile": lenient(2, r.templateFile),
		"filebase64":    lenient(1, func(arguments []cty.Value) cty.Value { return r.encoded(r.file(arguments), false) }),
		unknownFunction: lenient(0, func([]cty.Value) cty.Value { return cty.DynamicVal }),
	}
	for name, each := range map[string]function.Function{
		"lower": stdlib.LowerFunc, "upper": stdlib.UpperFunc, "split": stdlib.SplitFunc, "substr": stdlib.SubstrFunc,
		"trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"contains": stdlib.ContainsFunc, "sort": stdlib.SortFunc,
	} {
		functions[name] = ofKnown(each)
	}
	for name, test := range map[string]func(text, part string) bool{
		"startswith": strings.HasPrefix, "endswith": strings.HasSuffix, "strcontains": strings.Contains,
	} {
		functions[name] = ofKnown(lenient(2, func(arguments []cty.Value) cty.Value {
			return cty.BoolVal(test(stringOf(arguments[0]), stringOf(arguments[1])))
		}))
	}
	return functions
}

// ofKnown makes a function give an unknown value, unless all of its arguments are known in full.
func ofKnown(inner function.Function) function.Function {
	return lenient(0, func(arguments []cty.Value) cty.Value {
		if slices.ContainsFunc(arguments, holdsUnknown) {
			return cty.DynamicVal
		}
		return called(inner, arguments...)
	})
}

func holdsUnknown(value cty.Value) bool {
	_, inner, _ := elements(value)
	return !value.IsKnown() || isOpen(value) || slices.ContainsFunc(inner, holdsUnknown)
}

// called converts the arguments as HCL does.
func called(inner function.Function, arguments ...cty.Value) cty.Value {
	call := &hclsyntax.FunctionCallExpr{Name: "inner"}
	for _, argument := range arguments {
		call.Args = append(call.Args, &hclsyntax.LiteralValueExpr{Val: argument})
	}
	context := &hcl.EvalContext{Functions: map[string]function.Function{call.Name: inner}}
	value, _ := call.Value(context) // an error gives an unknown value
	return value
}

// stringOf is empty for null, and holds the mask for what is not known.
func stringOf(value cty.Value) string { return traceOf(value, line{}).value }

var null = cty.NullVal(cty.DynamicPseudoType)

func lookUp(arguments []cty.Value) cty.Value {
	if holdsUnknown(arguments[1]) {
		return cty.DynamicVal
	}
	found, problems := hcl.Index(arguments[0], arguments[1], nil)
	if problems.HasErrors() && len(arguments) > 2 {
		return arguments[2]
	}
	return found
}

func coalesce(arguments []cty.Value) cty.Value {
	for _, argument := range arguments {
		if stringOf(argument) != "" {
			return argument
		}
	}
	return cty.NilVal
}

func one(arguments []cty.Value) cty.Value {
	switch _, items, isKnown := elements(arguments[0]); {
	case !isKnown || len(items) > 1:
		return cty.DynamicVal
	case len(items) == 1:
		return items[0]
	}
	return null
}

func length(arguments []cty.Value) cty.Value {
	if _, items, isKnown := elements(arguments[0]); isKnown {
		return cty.NumberIntVal(int64(len(items)))
	}
	return called(ofKnown(stdlib.StrlenFunc), arguments[0])
}

func (r *reading) join(arguments []cty.Value) cty.Value {
	if len(arguments) > 2 {
		return cty.DynamicVal
	}
	separator := source.Added(stringOf(arguments[0]))
	return r.traced(trace{text: r.joined(arguments[1], separator, line{})})
}

func (r *reading) indent(arguments []cty.Value) cty.Value {
	const most = 100
	spaces, err := strconv.Atoi(stringOf(arguments[0]))
	if err != nil || spaces < 0 || spaces > most {
		return cty.DynamicVal
	}
	text := traceOf(arguments[1], line{}).plain()
	if r.budget -= len(text) * (spaces + valueCost); r.budget < 0 {
		return cty.DynamicVal
	}
	return r.traced(trace{text: text.Indent(spaces)})
}

var verb = regexp.MustCompile(`%[^%]?`)

// format keeps the places of a format that has only the plainest verbs. Widths could make a text of any size.
func (r *reading) format(arguments []cty.Value) cty.Value {
	rest := arguments[1:]
	isPlain := true
	text := traceOf(arguments[0], line{}).plain().Replace(verb, func(found source.Text) source.Text {
		if !slices.Contains([]string{"%s", "%d", "%v"}, found.String()) || len(rest) == 0 {
			isPlain = false
			return nil
		}
		argument := traceOf(rest[0], line{}).plain()
		if rest = rest[1:]; argument.String() == evidence.Mask {
			return found.Instead(evidence.Mask)
		}
		return argument
	})
	if !isPlain {
		return cty.DynamicVal
	}
	return r.traced(trace{text: text})
}

// formatList formats once for each item of the lists among its arguments.
func (r *reading) formatList(arguments []cty.Value) cty.Value {
	count := -1
	columns := make([][]cty.Value, len(arguments))
	for i, argument := range arguments {
		_, items, isList := elements(argument)
		if !argument.IsKnown() || (isList && count >= 0 && len(items) != count) {
			return cty.DynamicVal
		} else if isList {
			count = len(items)
			columns[i] = items
		}
	}
	var formatted []cty.Value
	for row := 0; row < count && r.budget >= 0; row++ {
		each := slices.Clone(arguments)
		for i, column := range columns {
			if column != nil {
				each[i] = column[row]
			}
		}
		formatted = append(formatted, r.format(each))
		r.affords(formatted[row])
	}
	return cty.TupleVal(formatted)
}

func (r *reading) replace(arguments []cty.Value) cty.Value {
	text := traceOf(arguments[0], line{}).plain()
	old := stringOf(arguments[1])
	with := traceOf(arguments[2], line{}).plain()
	isPattern := len(old) > 1 && strings.HasPrefix(old, "/") && strings.HasSuffix(old, "/")
	hitsMask := lex.Contains(evidence.Mask, old) && isOpen(arguments[0])
	if old == "" || isPattern || hitsMask || holdsUnknown(arguments[1]) || !arguments[0].IsKnown() {
		return cty.DynamicVal
	}
	pattern, err := regexp.Compile(regexp.QuoteMeta(old))
	r.budget -= strings.Count(text.String(), old) * (with.Len() + valueCost*(1+len(with)))
	if err != nil || r.budget < 0 {
		return cty.DynamicVal
	}
	return r.traced(trace{text: text.Replace(pattern, func(source.Text) source.Text { return with })})
}

func (r *reading) trimmer(left, right string) function.Function {
	return lenient(1, func(arguments []cty.Value) cty.Value {
		if !arguments[0].IsKnown() {
			return cty.DynamicVal
		}
		return r.traced(trace{text: traceOf(arguments[0], line{}).plain().Trim(left, right)})
	})
}

func (r *reading) encoder(packs bool) function.Function {
	return lenient(1, func(arguments []cty.Value) cty.Value { return r.encoded(arguments[0], packs) })
}

// encoded adds a layer. The string itself stays unknown where it would differ from Terraform's.
func (r *reading) encoded(value cty.Value, packs bool) cty.Value {
	t := traceOf(value, line{})
	t.layers++
	t.gzip = t.gzip || packs
	if t.gzip || strings.Contains(t.value, evidence.Mask) {
		t.value = r.uniqueMask()
	} else {
		t.value = base64.StdEncoding.EncodeToString([]byte(t.value))
	}
	return r.traced(t)
}

// uniqueMask is an unknown string that no other trace is for.
func (r *reading) uniqueMask() string { return evidence.Mask + strconv.Itoa(r.traces) }

func (r *reading) base64Decode(arguments []cty.Value) cty.Value {
	t := traceOf(arguments[0], line{})
	if t.layers == 1 && !t.gzip {
		return r.traced(trace{text: t.text})
	}
	decoded, err := base64.StdEncoding.DecodeString(t.value)
	if err != nil {
		return cty.DynamicVal
	}
	return r.traced(trace{text: t.text.Instead(string(decoded))})
}

// jsonEncode writes the mask for each value that is not known.
func jsonEncode(arguments []cty.Value) cty.Value {
	if !arguments[0].IsKnown() {
		return cty.DynamicVal
	}
	return called(stdlib.JSONEncodeFunc, withMasks(arguments[0])).Mark(lineIn(arguments[0], line{}))
}

func withMasks(value cty.Value) cty.Value {
	keys, items, isCollection := elements(value)
	value, _ = value.Unmark()
	switch {
	case !value.IsKnown():
		return cty.StringVal(evidence.Mask)
	case value.IsNull(), !isCollection:
		return value
	case !value.Type().IsObjectType() && !value.Type().IsMapType():
		return cty.TupleVal(lists.Convert(items, withMasks))
	}
	fields := map[string]cty.Value{}
	for i, key := range keys {
		fields[key.AsString()] = withMasks(items[i])
	}
	return cty.ObjectVal(fields)
}

// yamlEncode gives the same document as Terraform's, with fewer quotes.
func yamlEncode(arguments []cty.Value) cty.Value {
	text, err := yaml.JSONToYAML([]byte(stringOf(jsonEncode(arguments))))
	if err != nil || !arguments[0].IsKnown() {
		return cty.DynamicVal
	}
	return cty.StringVal(string(text)).Mark(lineIn(arguments[0], line{}))
}
