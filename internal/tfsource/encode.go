package tfsource

// This file has Terraform's functions that encode a value: base64, JSON and YAML. Each string carries a trace, which
// has its plain text with the places that it comes from, and counts the layers of base64 around that. evidence.Mask
// stands for an unknown part of a string, and cty.DynamicVal for a value that is wholly unknown.

import (
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"sigs.k8s.io/yaml"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// encoding is a way in which Terraform encodes user data.
type encoding int

const (
	plainBase64 encoding = iota
	gzipBase64
)

func (s *session) encoder(how encoding) function.Function {
	return lenient(1, func(arguments []cty.Value) cty.Value { return s.encode(arguments[0], how) })
}

// encode adds a layer of base64 to a string. The trace keeps the plain text. The encoded string itself becomes
// unknown if it could differ from Terraform's, as with gzip.
func (s *session) encode(value cty.Value, how encoding) cty.Value {
	traced := traceOf(value, sourceLine{})
	traced.layers++
	traced.gzip = traced.gzip || how == gzipBase64
	if traced.gzip || strings.Contains(traced.value, evidence.Mask) {
		traced.value = s.uniqueMask()
	} else {
		traced.value = base64.StdEncoding.EncodeToString([]byte(traced.value))
	}
	return s.withTrace(traced)
}

// uniqueMask returns an unknown string that differs from all others, so that its trace fits only itself.
func (s *session) uniqueMask() string { return evidence.Mask + strconv.Itoa(s.traceCount) }

// base64Decode is Terraform's base64decode(). Where it undoes one base64encode(), the text keeps its places.
func (s *session) base64Decode(arguments []cty.Value) cty.Value {
	traced := traceOf(arguments[0], sourceLine{})
	if traced.layers == 1 && !traced.gzip {
		return s.withTrace(trace{text: traced.text})
	}
	decoded, err := base64.StdEncoding.DecodeString(traced.value)
	if err != nil {
		return cty.DynamicVal
	}
	return s.withTrace(trace{text: traced.text.Instead(string(decoded))})
}

// jsonEncode writes the mask for each value that is not known.
func jsonEncode(arguments []cty.Value) cty.Value {
	if !arguments[0].IsKnown() {
		return cty.DynamicVal
	}
	return callFunction(stdlib.JSONEncodeFunc, withMasks(arguments[0])).Mark(lineIn(arguments[0], sourceLine{}))
}

// withMasks returns a value with the mask in place of each unknown part.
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
	return cty.StringVal(string(text)).Mark(lineIn(arguments[0], sourceLine{}))
}
