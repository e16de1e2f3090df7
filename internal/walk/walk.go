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
	w.rewrite(reflect.ValueOf(root).Elem())
}

// pointer identifies a pointer. The type is needed because a struct and its first field have the same address.
type pointer struct {
	to      reflect.Type
	address uintptr
}

// walker is one run of [Rewrite].
type walker struct {
	Visitor
	// copies maps each pointer to its copy, so that two pointers to one value still point to one value afterwards.
	copies map[pointer]reflect.Value
}

// rewrite replaces each text within a value.
func (w walker) rewrite(value reflect.Value) {
	switch value.Kind() {
	case reflect.String:
		// A named string type is an enumeration, such as evidence.OS, and is left alone.
		if value.Type() == reflect.TypeFor[string]() && value.Len() > 0 {
			value.SetString(w.rewriteString(value.String()))
		}
	case reflect.Pointer:
		if !value.IsNil() {
			value.Set(w.rewrittenCopy(value))
		}
	case reflect.Slice:
		if value.Len() > 0 { // Copy the slice before its items are changed.
			value.Set(reflect.AppendSlice(reflect.MakeSlice(value.Type(), 0, value.Len()), value))
		}
		for i := range value.Len() {
			w.rewrite(value.Index(i))
		}
	case reflect.Map:
		w.rewriteMap(value)
	case reflect.Struct:
		w.rewriteStruct(value)
	}
}

func (w walker) rewriteString(text string) string {
	if w.Field == nil {
		return text
	}
	return w.Field(text)
}

// rewrittenCopy returns a pointer to a rewritten copy of what the value points to.
func (w walker) rewrittenCopy(value reflect.Value) reflect.Value {
	key := pointer{value.Type(), value.Pointer()}
	copied, done := w.copies[key]
	if !done {
		copied = reflect.New(value.Type().Elem())
		copied.Elem().Set(value.Elem())
		w.copies[key] = copied
		w.rewrite(copied.Elem())
	}
	return copied
}

// rewriteStruct gives user data, logs and addresses to their own functions, and walks into any other struct.
func (w walker) rewriteStruct(value reflect.Value) {
	switch part := value.Addr().Interface().(type) {
	case *evidence.Document:
		if w.UserData != nil {
			part.Text = w.UserData(part.Source, part.Text)
		}
		w.rewriteFieldsExcept(value, "Text")
	case *evidence.Log:
		if w.Log != nil {
			part.Lines = Lines(part.Lines, func(text string) string { return w.Log(part.Source, text) })
		}
		w.rewriteFieldsExcept(value, "Lines")
	case *netip.Prefix:
		if w.Range != nil && part.IsValid() {
			*part = w.Range(*part)
		}
	case *netip.Addr:
		if w.Range != nil && part.IsValid() {
			*part = w.Range(netip.PrefixFrom(*part, part.BitLen())).Addr()
		}
	default:
		w.rewriteFieldsExcept(value, "")
	}
}

// rewriteFieldsExcept rewrites the exported fields of a struct, apart from the named one and those in Skip.
func (w walker) rewriteFieldsExcept(value reflect.Value, except string) {
	for i := range value.NumField() {
		field := value.Field(i)
		if !field.CanSet() {
			continue
		}
		// Looking up a field's name is slow, so it is done only when a name may match.
		if except != "" || w.Skip != nil {
			if name := value.Type().Field(i).Name; name == except || w.Skip[name] {
				continue
			}
		}
		w.rewrite(field)
	}
}

// rewriteMap replaces a map with a copy whose keys and values are rewritten.
func (w walker) rewriteMap(value reflect.Value) {
	if value.Len() == 0 {
		return
	}
	rewritten := reflect.MakeMapWithSize(value.Type(), value.Len())
	for oldKey, oldElement := range value.Seq2() {
		key := reflect.New(oldKey.Type()).Elem()
		element := reflect.New(oldElement.Type()).Elem()
		key.Set(oldKey)
		element.Set(oldElement)
		w.rewrite(key)
		w.rewrite(element)
		rewritten.SetMapIndex(key, element)
	}
	value.Set(rewritten)
}

// Lines rewrites the lines of a log as one text, because a secret may take several lines.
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
	for _, template := range []*evidence.Template{group.UserTemplate, group.NextTemplate} {
		if template != nil {
			visit(&template.UserData)
		}
	}
	for i := range group.OtherTemplates {
		visit(&group.OtherTemplates[i].UserData)
	}
	for i := range group.Instances.Value {
		visit(&group.Instances.Value[i].UserData)
	}
}
