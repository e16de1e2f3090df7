package kubelet

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/boot/unwrap"
)

// fieldType is what a field of the configuration file holds.
type fieldType int

const (
	textField fieldType = iota
	boolField
	int32Field
	int64Field
	numberField
	durationField
	textList
	anyList
	textTable
	boolTable
	anyTable
	// section is a table whose fields are listed too.
	section
)

var (
	fieldKinds = map[fieldType]unwrap.Kind{
		textField: unwrap.String, boolField: unwrap.Bool, int32Field: unwrap.Int, int64Field: unwrap.Int,
		numberField: unwrap.Float, durationField: unwrap.String, textList: unwrap.List, anyList: unwrap.List,
		textTable: unwrap.Map, boolTable: unwrap.Map, anyTable: unwrap.Map, section: unwrap.Map,
	}
	itemTypes = map[fieldType]fieldType{textList: textField, textTable: textField, boolTable: boolField}
)

// foldedFields holds each field's path by its lower case.
var foldedFields = func() map[string]string {
	folded := map[string]string{}
	for path := range publishedFields {
		folded[strings.ToLower(path)] = path
	}
	return folded
}()

// checkSection complains of the fields of a table. The prefix is its path and a dot, or "" at the top.
func checkSection(table *unwrap.Node, prefix string, minor int) (complaints []Complaint) {
	for _, field := range table.Entries() {
		written := prefix + field.Key.String()
		path := foldedFields[strings.ToLower(written)]
		if !known(field.Key) {
			continue
		}
		if path == "" || strings.Contains(field.Key.String(), ".") {
			complaints = append(complaints, unknownField(field, written))
			continue
		}
		facts := publishedFields[path]
		if minor != 0 && !facts.holds(minor) {
			ignored := about("", "Remove it.", field)
			ignored.Ignored = true
			complaints = append(complaints, facts.complaints(path, ignored)...)
			continue
		}
		// kubelet reads a drop-in file without regard to case, so a wrong type counts under either spelling.
		found := checkValueType(field, path, facts.takes)
		if found == nil && path != written {
			found = []Complaint{about("it spells the field "+written+" as "+path, "Spell it "+path+".", field)}
			found[0].Ignored = true
		}
		complaints = append(complaints, found...)
		if facts.takes == section {
			complaints = append(complaints, checkSection(field, path+".", minor)...)
		}
	}
	return complaints
}

func unknownField(field *unwrap.Node, written string) Complaint {
	complaint := about("its configuration has no field "+written, "Check its spelling and indentation.", field)
	complaint.Ignored = true
	joined := strings.NewReplacer("-", "", "_", "").Replace(written)
	switch meant := foldedFields[strings.ToLower(joined)]; {
	case meant != "" && !strings.Contains(field.Key.String(), "."):
		complaint.Fix = "Spell it " + meant + "."
	case strings.Contains(written, "-") || written == "nodeLabels" || written == "labels":
		complaint.Fix = "Give it as a flag, under spec.kubelet.flags."
	default:
		complaint.unlisted = true
		complaint.from = oldestMinor
	}
	return complaint
}

func checkValueType(value *unwrap.Node, name string, takes fieldType) (complaints []Complaint) {
	if value.Is(unwrap.Null) || !known(value.Text) {
		return nil
	}
	text := value.Text.String()
	want := fieldKinds[takes]
	number, notNumber := strconv.ParseFloat(text, 64)
	// The file is JSON, in which 5.0 is written as 5.
	isWhole := value.Is(unwrap.Float) && notNumber == nil && number == math.Trunc(number)
	fits := value.Is(want) || (want == unwrap.Int && isWhole) || (want == unwrap.Float && value.Is(unwrap.Int))
	wrong := func(problem, fix string) []Complaint {
		return []Complaint{about(name+" in its configuration "+problem, fix, value)}
	}
	switch {
	case !fits:
		return wrong(fmt.Sprintf("must be %s and is %s", want, value.Kind),
			fmt.Sprintf("Write %s as %s. Quotes make any value text.", cmp.Or(value.Key.String(), "each item"), want))
	case takes == int32Field && notNumber == nil && math.Abs(number) > math.MaxInt32:
		return wrong("is too large", "Give it a value under 2147483648.")
	case takes == durationField && !isDuration(text):
		return wrong(
			fmt.Sprintf("is %q, which is no duration", text),
			"Write it as 30s, 5m or 72h. There is no unit for days.",
		)
	}
	if itemType, typed := itemTypes[takes]; typed {
		for _, item := range value.Items {
			complaints = append(complaints, checkValueType(item, cmp.Or(item.Key.String(), "an item of "+name), itemType)...)
		}
	}
	return complaints
}

func isDuration(text string) bool {
	_, err := time.ParseDuration(text)
	return err == nil
}
