package tfsource

// This file has the table of Terraform's functions, and those of them that work on strings and lists.
//
// cty.DynamicVal is an unknown value, and evidence.Mask is an unknown part of a string. A string carries a trace, which
// has the file and line of each of its parts: textOf reads those, and withTrace puts them on a result. The size of a
// result is taken from s.budget, which stops source that would expand without end.

import (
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

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/source"
)

// unknownFunction is called in place of a function that this package does not have.
const unknownFunction = "unknown"

var errNoValue = errors.New("there is no such value")

// lenient makes a function that accepts any values, also unknown and marked ones. With fewer than count arguments,
// its result is unknown. It fails if the body returns cty.NilVal.
func lenient(count int, body func(arguments []cty.Value) cty.Value) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{
			Type:             cty.DynamicPseudoType,
			AllowNull:        true,
			AllowUnknown:     true,
			AllowDynamicType: true,
			AllowMarked:      true,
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

// newFunctions returns the functions of Terraform that can be evaluated. Any other gives an unknown value.
func (s *session) newFunctions() map[string]function.Function {
	unchanged := lenient(1, func(arguments []cty.Value) cty.Value { return arguments[0] })
	const whiteSpace = " \t\r\n"
	return map[string]function.Function{
		// These only arrange values, so a string that is partly unknown can pass through them.
		"try":          tryfunc.TryFunc,
		"can":          tryfunc.CanFunc,
		"merge":        stdlib.MergeFunc,
		"concat":       stdlib.ConcatFunc,
		"flatten":      stdlib.FlattenFunc,
		"element":      stdlib.ElementFunc,
		"keys":         stdlib.KeysFunc,
		"values":       stdlib.ValuesFunc,
		"compact":      stdlib.CompactFunc,
		"zipmap":       stdlib.ZipmapFunc,
		"coalescelist": stdlib.CoalesceListFunc,
		"slice":        stdlib.SliceFunc,
		"range":        stdlib.RangeFunc,
		"min":          stdlib.MinFunc,
		"max":          stdlib.MaxFunc,
		"toset":        stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),
		"tostring":     stdlib.MakeToFunc(cty.String),
		"tonumber":     stdlib.MakeToFunc(cty.Number),
		"tobool":       stdlib.MakeToFunc(cty.Bool),
		"tolist":       unchanged,
		"tomap":        unchanged,
		"nonsensitive": unchanged,
		"abspath":      unchanged,

		// These are written again here, so that their results keep the places of their parts.
		"lookup":       lenient(2, lookupKey),
		"coalesce":     lenient(1, coalesce),
		"one":          lenient(1, one),
		"length":       lenient(1, length),
		"join":         lenient(2, s.join),
		"indent":       lenient(2, s.indent),
		"format":       lenient(1, s.format),
		"formatlist":   lenient(2, s.formatList),
		"replace":      lenient(3, s.replace),
		"chomp":        s.trimmer("", "\r\n"),
		"trimspace":    s.trimmer(whiteSpace, whiteSpace),
		"base64encode": s.encoder(plainBase64),
		"base64gzip":   s.encoder(gzipBase64),
		"base64decode": lenient(1, s.base64Decode),
		"jsonencode":   lenient(1, jsonEncode),
		"yamlencode":   lenient(1, yamlEncode),
		"file":         lenient(1, s.file),
		"filebase64":   lenient(1, s.fileBase64),
		"templatefile": lenient(2, s.templateFile),

		// These look inside strings, so they would give a wrong result for one that is partly unknown.
		"lower":       whenAllKnown(stdlib.LowerFunc),
		"upper":       whenAllKnown(stdlib.UpperFunc),
		"split":       whenAllKnown(stdlib.SplitFunc),
		"substr":      whenAllKnown(stdlib.SubstrFunc),
		"trim":        whenAllKnown(stdlib.TrimFunc),
		"trimprefix":  whenAllKnown(stdlib.TrimPrefixFunc),
		"trimsuffix":  whenAllKnown(stdlib.TrimSuffixFunc),
		"contains":    whenAllKnown(stdlib.ContainsFunc),
		"sort":        whenAllKnown(stdlib.SortFunc),
		"startswith":  whenAllKnown(stringTest(strings.HasPrefix)),
		"endswith":    whenAllKnown(stringTest(strings.HasSuffix)),
		"strcontains": whenAllKnown(stringTest(strings.Contains)),

		unknownFunction: lenient(0, func([]cty.Value) cty.Value { return cty.DynamicVal }),
	}
}

// stringTest makes a function of Terraform from a test on two strings.
func stringTest(test func(text, part string) bool) function.Function {
	return lenient(2, func(arguments []cty.Value) cty.Value {
		return cty.BoolVal(test(stringOf(arguments[0]), stringOf(arguments[1])))
	})
}

// whenAllKnown makes a function give an unknown value, unless all of its arguments are known in full.
func whenAllKnown(inner function.Function) function.Function {
	return lenient(0, func(arguments []cty.Value) cty.Value {
		if slices.ContainsFunc(arguments, holdsUnknown) {
			return cty.DynamicVal
		}
		return callFunction(inner, arguments...)
	})
}

// callFunction calls a function, and converts the arguments as HCL does.
func callFunction(inner function.Function, arguments ...cty.Value) cty.Value {
	call := &hclsyntax.FunctionCallExpr{Name: "inner"}
	for _, argument := range arguments {
		call.Args = append(call.Args, &hclsyntax.LiteralValueExpr{Val: argument})
	}
	context := &hcl.EvalContext{Functions: map[string]function.Function{call.Name: inner}}
	value, _ := call.Value(context) // an error gives an unknown value
	return value
}

// lookupKey is Terraform's lookup(map, key, default).
func lookupKey(arguments []cty.Value) cty.Value {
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
	return callFunction(whenAllKnown(stdlib.StrlenFunc), arguments[0])
}

func (s *session) join(arguments []cty.Value) cty.Value {
	if len(arguments) > 2 {
		return cty.DynamicVal
	}
	separator := source.Added(stringOf(arguments[0]))
	return s.withTrace(trace{text: s.joinList(arguments[1], separator, sourceLine{})})
}

func (s *session) indent(arguments []cty.Value) cty.Value {
	const most = 100
	spaces, err := strconv.Atoi(stringOf(arguments[0]))
	if err != nil || spaces < 0 || spaces > most {
		return cty.DynamicVal
	}
	text := textOf(arguments[1])
	s.budget -= len(text) * (spaces + valueCost)
	if s.budget < 0 {
		return cty.DynamicVal
	}
	return s.withTrace(trace{text: text.Indent(spaces)})
}

// verb matches a verb of format(), such as "%s".
var verb = regexp.MustCompile(`%[^%]?`)

// format is Terraform's format(). Any verb but %s, %d and %v makes the result unknown, because a width could make
// a text of any size.
func (s *session) format(arguments []cty.Value) cty.Value {
	rest := arguments[1:]
	isPlain := true
	text := textOf(arguments[0]).Replace(verb, func(found source.Text) source.Text {
		if !slices.Contains([]string{"%s", "%d", "%v"}, found.String()) || len(rest) == 0 {
			isPlain = false
			return nil
		}
		argument := textOf(rest[0])
		rest = rest[1:]
		if argument.String() == evidence.Mask {
			return found.Instead(evidence.Mask)
		}
		return argument
	})
	if !isPlain {
		return cty.DynamicVal
	}
	return s.withTrace(trace{text: text})
}

// formatList formats once for each item of the lists among its arguments.
func (s *session) formatList(arguments []cty.Value) cty.Value {
	count := -1 // the length of the lists, which must all be the same
	columns := make([][]cty.Value, len(arguments))
	for i, argument := range arguments {
		_, items, isList := elements(argument)
		if !argument.IsKnown() || (isList && count >= 0 && len(items) != count) {
			return cty.DynamicVal
		}
		if isList {
			count = len(items)
			columns[i] = items
		}
	}
	var formatted []cty.Value
	for row := 0; row < count && s.budget >= 0; row++ {
		each := slices.Clone(arguments)
		for i, column := range columns {
			if column != nil {
				each[i] = column[row]
			}
		}
		formatted = append(formatted, s.format(each))
		s.takeFromBudget(formatted[row])
	}
	return cty.TupleVal(formatted)
}

// replace is Terraform's replace(). A regular expression makes the result unknown.
func (s *session) replace(arguments []cty.Value) cty.Value {
	text := textOf(arguments[0])
	old := stringOf(arguments[1])
	with := textOf(arguments[2])
	isPattern := len(old) > 1 && strings.HasPrefix(old, "/") && strings.HasSuffix(old, "/")
	// The text to replace must not match a part of the mask itself.
	hitsMask := lex.Contains(evidence.Mask, old) && isPartlyUnknown(arguments[0])
	if old == "" || isPattern || hitsMask || holdsUnknown(arguments[1]) || !arguments[0].IsKnown() {
		return cty.DynamicVal
	}
	pattern, err := regexp.Compile(regexp.QuoteMeta(old))
	s.budget -= strings.Count(text.String(), old) * (with.Len() + valueCost*(1+len(with)))
	if err != nil || s.budget < 0 {
		return cty.DynamicVal
	}
	return s.withTrace(trace{text: text.Replace(pattern, func(source.Text) source.Text { return with })})
}

// trimmer makes a function that removes the characters of left from the start of a string, and those of right from
// its end.
func (s *session) trimmer(left, right string) function.Function {
	return lenient(1, func(arguments []cty.Value) cty.Value {
		if !arguments[0].IsKnown() {
			return cty.DynamicVal
		}
		return s.withTrace(trace{text: textOf(arguments[0]).Trim(left, right)})
	})
}
