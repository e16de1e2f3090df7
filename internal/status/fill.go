package status

// This file fills Go structs from a [tree], which holds the fields of a document that may be damaged or have hidden
// values.

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// maskPattern matches what a poster or a template has put in place of a value, such as "<redacted>", "xxxx" or "${".
var maskPattern = lex.AnyOf(
	evidence.Mask, `REDACTED`, `(?i:\[redacted\])`, `<[^<>\n]+>`, `\*{3}`, `(?i:x{4}|\bxx+\b)`, `\.{3}`, `…`, `\$\{`,
)

func isMasked(value string) bool { return maskPattern.MatchString(value) }

// usefulWhenMasked holds the keys whose values are kept even if a part of them is hidden.
var usefulWhenMasked = lex.Set("name message statusmessage description userdata rolearn username")

// decodeAs fills a type of the AWS SDK or of Kubernetes from a tree. A value that is hidden or has the wrong type
// is left zero, and the other values are still read. encoding/json cannot do that.
func decodeAs[T any](t *tree) T {
	var target T
	fill(reflect.ValueOf(&target).Elem(), t)
	return target
}

// fill sets the target from the tree. It leaves the target zero if the value is missing or hidden.
func fill(target reflect.Value, t *tree) {
	if t == nil {
		return
	}
	isEmpty := t.value == "" && len(t.children) == 0
	isHidden := isMasked(t.value) && !usefulWhenMasked[t.key]
	if isEmpty || isHidden {
		return
	}
	switch value := target.Addr().Interface().(type) {
	case *time.Time:
		*value = timeOf(t.value)
	case *resource.Quantity:
		*value, _ = resource.ParseQuantity(t.value)
	case *json.RawMessage:
		*value = rawOf(t)
	case *map[string]string:
		*value = pairsOf(t)
	default:
		fillByKind(target, t)
	}
}

// fillByKind sets a target whose type needs no special parsing.
func fillByKind(target reflect.Value, t *tree) {
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		fill(target.Elem(), t)
	case reflect.Struct:
		for i := range target.NumField() {
			if field := target.Type().Field(i); field.IsExported() {
				fill(target.Field(i), t.fieldFor(field))
			}
		}
	case reflect.Slice:
		for _, each := range t.items() {
			element := reflect.New(target.Type().Elem()).Elem()
			fill(element, each)
			if !element.IsZero() {
				target.Set(reflect.Append(target, element))
			}
		}
	case reflect.String:
		target.SetString(t.value)
	case reflect.Bool:
		target.SetBool(strings.EqualFold(t.value, "true"))
	case reflect.Int, reflect.Int32:
		number, _ := strconv.ParseInt(t.value, 10, 32)
		target.SetInt(number)
	default: // No field that is used has another kind.
	}
}

// fieldFor returns the child that belongs to a struct's field, by the field's name in JSON. An embedded struct
// without a name takes its fields from the tree itself.
func (t *tree) fieldFor(field reflect.StructField) *tree {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" && field.Anonymous {
		return t
	}
	return t.at(foldKey(cmp.Or(name, field.Name)))
}

// pairsOf reads a map, or the key=value lines of kubectl describe.
func pairsOf(t *tree) map[string]string {
	pairs := map[string]string{}
	add := func(key, value string) {
		if !isMasked(key + value) {
			pairs[key] = value
		}
	}
	for _, child := range t.children {
		add(child.writtenKey, child.value)
	}
	for pair := range strings.FieldsSeq(t.value) {
		if key, value, found := strings.Cut(pair, "="); found {
			add(key, value)
		}
	}
	return pairs
}

// rawOf returns a field as JSON. It returns nil unless the field is valid YAML with its real keys and nothing
// hidden.
func rawOf(t *tree) json.RawMessage {
	// kubectl describe writes "Kubelet" for "kubelet", and changes the keys below it in the same way.
	if t.yamlNode == nil || t.writtenKey != t.key {
		return nil
	}
	text, err := yaml.Marshal(t.yamlNode)
	if err != nil || isMasked(string(text)) {
		return nil
	}
	raw, _ := kubeyaml.ToJSON(text)
	return raw
}

func timeOf(text string) time.Time {
	for _, layout := range []string{time.RFC3339, time.RFC1123Z} {
		if at, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return at.UTC()
		}
	}
	// Version 1 of the AWS CLI prints seconds.
	const year2286 = 1e10
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 && seconds < year2286 {
		return time.Unix(int64(seconds), 0).UTC()
	}
	return time.Time{}
}
