package kubelet

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/unwrap"
)

// This file checks the names and types of the fields in kubelet's configuration. It compares them with publishedFields,
// a table that is generated from the source of Kubernetes. A minor version is the 31 of 1.31, or 0 if it is not known.

// fieldType is the type of a field's value.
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

// fieldKinds holds the kind of YAML value that each type of field needs.
var fieldKinds = map[fieldType]unwrap.Kind{
	textField:     unwrap.String,
	boolField:     unwrap.Bool,
	int32Field:    unwrap.Int,
	int64Field:    unwrap.Int,
	numberField:   unwrap.Float,
	durationField: unwrap.String,
	textList:      unwrap.List,
	anyList:       unwrap.List,
	textTable:     unwrap.Map,
	boolTable:     unwrap.Map,
	anyTable:      unwrap.Map,
	section:       unwrap.Map,
}

// itemTypes holds the type of the items in a list or table, if they have one type.
var itemTypes = map[fieldType]fieldType{textList: textField, textTable: textField, boolTable: boolField}

// fieldsByLowerCase holds each field's path, such as authentication.webhook, by that path in lower case.
var fieldsByLowerCase = func() map[string]string {
	paths := map[string]string{}
	for path := range publishedFields {
		paths[strings.ToLower(path)] = path
	}
	return paths
}()

// checkSection checks the fields of a table, at every depth. prefix is its path and a dot, or "" for the top table.
func checkSection(table *unwrap.Value, prefix string, minor int) (complaints []Complaint) {
	for _, field := range table.Entries() {
		written := prefix + field.Key.String()
		path := fieldsByLowerCase[strings.ToLower(written)]
		if !isKnown(field.Key) {
			continue
		}
		if path == "" || strings.Contains(field.Key.String(), ".") {
			complaints = append(complaints, unknownFieldComplaint(field, written))
			continue
		}
		facts := publishedFields[path]
		if minor != 0 && !facts.includes(minor) {
			// This version does not have the field. facts.complaints fills in the problem: not added yet, or removed.
			ignored := newComplaint("", "Remove "+path+".", field)
			ignored.Ignored = true
			complaints = append(complaints, facts.complaints(path, ignored)...)
			continue
		}
		// kubelet reads a drop-in file without regard to case, so a wrong type counts under either spelling.
		found := checkValueType(field, path, facts.takes)
		if found == nil && path != written {
			wrongCase := newComplaint("the field "+written+" must be spelled "+path, respellFix(written, path), field)
			wrongCase.Ignored = true
			found = []Complaint{wrongCase}
		}
		complaints = append(complaints, found...)
		if facts.takes == section {
			complaints = append(complaints, checkSection(field, path+".", minor)...)
		}
	}
	return complaints
}

// unknownFieldComplaint describes a field that kubelet does not have. written is its path as the user wrote it.
func unknownFieldComplaint(field *unwrap.Value, written string) Complaint {
	problem := "its configuration has no field " + written
	complaint := newComplaint(problem, "Check the field's spelling and indentation.", field)
	complaint.Ignored = true
	// max-pods and max_pods are mistakes for maxPods.
	joined := strings.NewReplacer("-", "", "_", "").Replace(written)
	switch meant := fieldsByLowerCase[strings.ToLower(joined)]; {
	case meant != "" && !strings.Contains(field.Key.String(), "."):
		complaint.Fix = respellFix(written, meant)
	case strings.Contains(written, "-") || written == "nodeLabels" || written == "labels":
		complaint.Fix = "Set it as a flag, under spec.kubelet.flags."
	default:
		complaint.nameUnknown = true
		complaint.from = oldestMinor
	}
	return complaint
}

// checkValueType checks the type of a value, and of the items in it. name is what a message calls the value.
func checkValueType(value *unwrap.Value, name string, takes fieldType) (complaints []Complaint) {
	if value.Is(unwrap.Null) || !isKnown(value.Text) {
		return nil
	}
	written := value.Text.String()
	wanted := fieldKinds[takes]
	number, err := strconv.ParseFloat(written, 64)
	isNumber := err == nil
	// kubelet gets the file as JSON, in which 5.0 is written as 5.
	isWholeFloat := value.Is(unwrap.Float) && isNumber && number == math.Trunc(number)
	isConvertible := (wanted == unwrap.Int && isWholeFloat) || (wanted == unwrap.Float && value.Is(unwrap.Int))
	complain := func(problem, fix string) []Complaint {
		return []Complaint{newComplaint(name+" in its configuration "+problem, fix, value)}
	}
	switch {
	case !value.Is(wanted) && !isConvertible:
		key := cmp.Or(value.Key.String(), "each item")
		return complain(
			fmt.Sprintf("must be %s but is %s", wanted, value.Kind),
			fmt.Sprintf("Write %s as %s. YAML reads a value in quotes as text.", key, wanted))
	case takes == int32Field && isNumber && math.Abs(number) > math.MaxInt32:
		return complain("is too large", "Set it to less than 2147483648.")
	case takes == durationField && !duration.accepts(written):
		return complain(
			fmt.Sprintf("is %q, which is not a duration", written),
			"Write the duration like 30s, 5m or 72h. There is no unit for days.")
	}
	if itemType, hasItemType := itemTypes[takes]; hasItemType {
		for _, item := range value.Items {
			itemName := cmp.Or(item.Key.String(), "an item of "+name)
			complaints = append(complaints, checkValueType(item, itemName, itemType)...)
		}
	}
	return complaints
}

func respellFix(written, meant string) string { return "Replace " + written + " with " + meant + "." }
