// Package walk visits every text of a snapshot, so that no new field can escape redaction.
package walk

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// Visitor rewrites texts. A function that is nil leaves its kind of text alone.
type Visitor struct {
	// UserData gets user data, and Log a log's lines joined. Both must keep the number of lines.
	UserData, Log func(source, text string) string
	// Field gets every other string, map keys included, but no value of an enumerated type.
	Field func(text string) string
	// Range gets every address range, and every address as a range of one.
	Range func(netip.Prefix) netip.Prefix
	// Skip names the struct fields to leave alone.
	Skip map[string]bool
}

// Texts is the visitor that gives user data, logs and fields to one function.
func Texts(rewrite func(text string) string) Visitor {
	whole := func(_, text string) string { return rewrite(text) }
	return Visitor{UserData: whole, Log: whole, Field: rewrite}
}

// Rewrite replaces each text of a snapshot or a report, once. It writes to copies of the slices, maps
// and pointers that it meets, so whatever shares them stays as it was.
func Rewrite[T any](root *T, v Visitor) {
	w := walker{Visitor: v, copies: map[pointer]reflect.Value{}}
	w.value(reflect.ValueOf(root).Elem())
}

type pointer struct {
	to      reflect.Type
	address uintptr
}

type walker struct {
	Visitor
	// copies keeps two pointers to one value equal.
	copies map[pointer]reflect.Value
}

func (w walker) value(value reflect.Value) {
	switch value.Kind() {
	case reflect.String:
		if value.Type() == reflect.TypeFor[string]() && value.Len() > 0 {
			value.SetString(w.field(value.String()))
		}
	case reflect.Pointer:
		if !value.IsNil() {
			value.Set(w.copyOf(value))
		}
	case reflect.Slice:
		if value.Len() > 0 {
			value.Set(reflect.AppendSlice(reflect.MakeSlice(value.Type(), 0, value.Len()), value))
		}
		for i := range value.Len() {
			w.value(value.Index(i))
		}
	case reflect.Map:
		w.entries(value)
	case reflect.Struct:
		w.fields(value)
	}
}

func (w walker) field(text string) string {
	if w.Field == nil {
		return text
	}
	return w.Field(text)
}

func (w walker) copyOf(value reflect.Value) reflect.Value {
	key := pointer{value.Type(), value.Pointer()}
	copied, done := w.copies[key]
	if !done {
		copied = reflect.New(value.Type().Elem())
		copied.Elem().Set(value.Elem())
		w.copies[key] = copied
		w.value(copied.Elem())
	}
	return copied
}

func (w walker) fields(value reflect.Value) {
	switch part := value.Addr().Interface().(type) {
	case *evidence.Document:
		if w.UserData != nil {
			part.Text = w.UserData(part.Source, part.Text)
		}
		w.otherFields(value, "Text")
	case *evidence.Log:
		if w.Log != nil {
			part.Lines = Lines(part.Lines, func(text string) string { return w.Log(part.Source, text) })
		}
		w.otherFields(value, "Lines")
	case *netip.Prefix:
		if w.Range != nil && part.IsValid() {
			*part = w.Range(*part)
		}
	case *netip.Addr:
		if w.Range != nil && part.IsValid() {
			*part = w.Range(netip.PrefixFrom(*part, part.BitLen())).Addr()
		}
	default:
		w.otherFields(value, "")
	}
}

func (w walker) otherFields(value reflect.Value, done string) {
	for i := range value.NumField() {
		field := value.Field(i)
		if !field.CanSet() {
			continue
		}
		if done != "" || w.Skip != nil {
			if name := value.Type().Field(i).Name; name == done || w.Skip[name] {
				continue
			}
		}
		w.value(field)
	}
}

func (w walker) entries(value reflect.Value) {
	if value.Len() == 0 {
		return
	}
	rewritten := reflect.MakeMapWithSize(value.Type(), value.Len())
	for oldKey, oldElement := range value.Seq2() {
		key := reflect.New(oldKey.Type()).Elem()
		element := reflect.New(oldElement.Type()).Elem()
		key.Set(oldKey)
		element.Set(oldElement)
		w.value(key)
		w.value(element)
		rewritten.SetMapIndex(key, element)
	}
	value.Set(rewritten)
}

// Lines rewrites a log's lines as one text, as a secret may span several.
func Lines(lines []evidence.Line, rewrite func(string) string) []evidence.Line {
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = strings.ReplaceAll(line.Text, "\n", " ")
	}
	joined := strings.Join(texts, "\n")
	rewritten := rewrite(joined)
	if rewritten == joined {
		return lines
	}
	lines = slices.Clone(lines)
	for i := range lines {
		lines[i].Text, rewritten, _ = strings.Cut(rewritten, "\n")
	}
	return lines
}

// Documents calls visit with each place in the group that may hold user data.
func Documents(group *evidence.Group, visit func(*evidence.Fact[evidence.Document])) {
	for _, template := range []*evidence.Template{group.Own, group.Next} {
		if template != nil {
			visit(&template.UserData)
		}
	}
	for i := range group.Others {
		visit(&group.Others[i].UserData)
	}
	for i := range group.Instances.Value {
		visit(&group.Instances.Value[i].UserData)
	}
}
