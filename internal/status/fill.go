package status

import (
	"cmp"
	"encoding/json"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"eksjoin-doctor/internal/evidence"
)

// mask matches what a poster, or a template, has in place of a value.
var mask = regexp.MustCompile(evidence.Mask + `|REDACTED|(?i:\[redacted\])|<[^<>\n]+>|\*{3}|(?i:x{4}|\bxx+\b)|\.{3}|…|\$\{`)

func isMasked(value string) bool { return mask.MatchString(value) }

// keptMasked holds the keys whose values are of use even if part of them is hidden.
var keptMasked = map[string]bool{
	"name": true, "message": true, "statusmessage": true, "description": true, "userdata": true, "rolearn": true,
	"username": true,
}

// as fills one of the SDK's or Kubernetes' types. A value that is masked or mistyped stays unknown,
// and spoils no other, which is why encoding/json will not do.
func as[T any](t *tree) T {
	var target T
	fill(reflect.ValueOf(&target).Elem(), t)
	return target
}

func fill(target reflect.Value, t *tree) {
	if t == nil || isMasked(t.value) && !keptMasked[t.key] || t.value == "" && len(t.kids) == 0 {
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

func fillByKind(target reflect.Value, t *tree) {
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		fill(target.Elem(), t)
	case reflect.Struct:
		for i := range target.NumField() {
			if field := target.Type().Field(i); field.IsExported() {
				fill(target.Field(i), t.under(field))
			}
		}
	case reflect.Slice:
		for _, each := range t.items() {
			element := reflect.New(target.Type().Elem()).Elem()
			if fill(element, each); !element.IsZero() {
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
	default: // no fact has another kind
	}
}

// under finds a struct's field by its name in JSON. An embedded one without a name is inline.
func (t *tree) under(field reflect.StructField) *tree {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" && field.Anonymous {
		return t
	}
	return t.at(fold(cmp.Or(name, field.Name)))
}

// pairsOf reads a map, or the key=value lines of kubectl describe.
func pairsOf(t *tree) map[string]string {
	pairs := map[string]string{}
	add := func(key, value string) {
		if !isMasked(key + value) {
			pairs[key] = value
		}
	}
	for _, kid := range t.kids {
		add(kid.written, kid.value)
	}
	for pair := range strings.FieldsSeq(t.value) {
		if key, value, found := strings.Cut(pair, "="); found {
			add(key, value)
		}
	}
	return pairs
}

// rawOf is JSON of a field whose keys and types are as they were written, and otherwise nothing.
func rawOf(t *tree) json.RawMessage {
	if t.exact == nil || t.written != t.key {
		return nil
	}
	text, err := yaml.Marshal(t.exact)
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
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 && seconds < 1e10 {
		return time.Unix(int64(seconds), 0).UTC()
	}
	return time.Time{}
}
