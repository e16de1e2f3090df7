package powershell

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file applies PowerShell's operators and casts. A condition is a [trace.Truth], which is Maybe if only the node
// can decide it.

// operators computes new values from values. It needs no state, but counts its steps in the record. An operation that
// it does not follow gives unknown.
type operators struct{ record *trace.Record }

// itemsPerStep is how many items of an array, or entries of a table, can be copied in one step of the replay.
const itemsPerStep = 8

// join returns a value as a string, with a separator between the items of an array.
func (o operators) join(v value, separator string) trace.Text {
	if v.kind != arrayKind {
		return v.text
	}
	texts := make([]trace.Text, len(v.items))
	for i, item := range v.items {
		texts[i] = item.text
		if item.kind == arrayKind {
			texts[i] = unknown.text
		}
	}
	return o.record.Join(texts, separator)
}

// toText returns a value as it appears inside a string.
func (o operators) toText(v value) trace.Text { return o.join(v, " ") }

// cast converts a value to a type, whose name is in lower case. The name is "" for a parameter that has no type.
func (o operators) cast(typeName string, v value) value {
	switch typeName {
	case "", "object":
		return v
	case "string":
		return stringOf(o.toText(v))
	case "bool", "boolean", "switch":
		return boolOf(v.truth())
	case "int", "int32", "long":
		return parseInt(v.text)
	case "ordered", "hashtable":
		if v.kind == hashKind {
			return v
		}
	case "array", "string[]", "object[]":
		if v.kind != nullKind {
			return array(v.asItems())
		}
	}
	return unknown
}

// binary applies an operator. One that is a word, such as -eq, is in lower case and has no dash.
func (o operators) binary(left value, op string, right value) value {
	switch op {
	case "+", "-", "*":
		return o.arithmetic(left, op, right)
	case "..":
		return numberRange(left, right)
	case "f":
		return o.format(left, right.asItems())
	case "join":
		return stringOf(o.join(left, o.toText(right).String()))
	case "eq":
		return boolOf(equal(left, right))
	case "ne":
		return boolOf(equal(left, right).Not())
	case "contains":
		return boolOf(contains(left, right))
	case "notcontains":
		return boolOf(contains(left, right).Not())
	case "in":
		return boolOf(contains(right, left))
	case "notin":
		return boolOf(contains(right, left).Not())
	case "lt":
		return boolOf(less(left, right))
	case "ge":
		return boolOf(less(left, right).Not())
	case "gt":
		return boolOf(less(right, left))
	case "le":
		return boolOf(less(right, left).Not())
	case "like", "notlike", "replace", "split":
		return o.patternOperator(left, op, right.asItems())
	}
	return unknown
}

// numberRange returns from..to, for small numbers that rise.
func numberRange(from, to value) value {
	areInts := from.kind == intKind && to.kind == intKind
	if !areInts || from.number < 0 || to.number < from.number || to.number > trace.MaxRounds {
		return unknown
	}
	var items []value
	for number := from.number; number <= to.number; number++ {
		items = append(items, intOf(number))
	}
	return array(items)
}

// arithmetic applies +, - or *.
func (o operators) arithmetic(left value, op string, right value) value {
	// PowerShell turns a larger number into another type.
	const maxExact = 1 << 31
	isSmallInt := func(v value) bool { return v.kind == intKind && max(v.number, -v.number) <= maxExact }
	if isSmallInt(left) && isSmallInt(right) {
		switch op {
		case "+":
			return intOf(left.number + right.number)
		case "-":
			return intOf(left.number - right.number)
		case "*":
			return intOf(left.number * right.number)
		}
	}
	if op == "+" {
		return o.concatenate(left, right)
	}
	return unknown
}

// concatenate applies + to values that are not two numbers. The left one decides what that means.
func (o operators) concatenate(left, right value) value {
	// This is roughly the memory that one item of an array takes.
	const bytesPerItem = 128
	switch {
	case left.kind == nullKind:
		return right
	case left.kind == stringKind:
		return stringOf(o.record.Concat(left.text, o.toText(right)))
	case left.kind == arrayKind && o.record.AllowValueSize((len(left.items)+len(right.items))*bytesPerItem):
		return array(slices.Concat(left.items, right.asItems()))
	case left.kind == hashKind && right.kind == hashKind:
		left.table = &hashExpr{} // the sum is a new table
		for i, key := range right.keys {
			left = left.withEntry(key, right.items[i])
		}
		return left
	}
	return unknown
}

// equal applies -eq, which converts the right value to the type of the left one, and ignores case.
func equal(left, right value) trace.Truth {
	switch {
	case !left.isKnownScalar() || !right.isKnownScalar():
		return trace.Maybe
	case left.kind == nullKind || right.kind == nullKind:
		return trace.Is(left.kind == right.kind)
	case left.kind == boolKind:
		return trace.Is(left.truth() == right.truth())
	case left.kind == stringKind || left.kind == right.kind:
		return trace.Is(strings.EqualFold(left.text.String(), right.text.String()))
	}
	return trace.Maybe
}

func less(left, right value) trace.Truth {
	if left.kind != intKind || right.kind != intKind {
		return trace.Maybe
	}
	return trace.Is(left.number < right.number)
}

func contains(list, item value) trace.Truth {
	found := trace.No
	for _, candidate := range list.asItems() {
		found = found.Or(equal(candidate, item))
	}
	return found
}

// index returns target[key], for a hash table or an array. A missing entry is $null.
func index(target, key value) value {
	if target.kind == hashKind && key.isKnownScalar() {
		if i := target.indexOfKey(key.text.String()); i >= 0 {
			return target.items[i]
		}
		return value{}
	}
	if target.kind != arrayKind || key.kind != intKind || !target.hasKnownLength() {
		return unknown
	}
	position := key.number
	if position < 0 {
		position += len(target.items) // -1 is the last item
	}
	if position < 0 || position >= len(target.items) {
		return value{}
	}
	return target.items[position]
}

// patternOperator applies -like, -notlike, -replace or -split. The first of args is the pattern.
func (o operators) patternOperator(subject value, op string, args []value) value {
	isUnknown := func(v value) bool { return !v.isKnownScalar() }
	if subject.kind != stringKind || isUnknown(subject) || len(args) == 0 || slices.ContainsFunc(args, isUnknown) {
		return unknown
	}
	text := subject.text
	wanted := args[0].text.String()
	// Compiling the pattern counts against the replay's limit on work.
	const stepsToCompile, bytesPerStep = 2, 8
	o.record.CountWork(stepsToCompile + len(wanted)/bytesPerStep)
	switch {
	case op == "like" && len(args) == 1:
		return boolOf(like(text.String(), wanted))
	case op == "notlike" && len(args) == 1:
		return boolOf(like(text.String(), wanted).Not())
	case !matchesAsPlainText(text.String(), wanted):
		return unknown
	case op == "split" && len(args) == 1:
		return stringArray(text.Split(wanted))
	case op == "replace" && len(args) == 1:
		return stringOf(text.Replace(wanted, ""))
	case op == "replace" && !strings.Contains(args[1].text.String(), "$"): // $1 would stand for a group
		return stringOf(o.record.Join(text.Split(wanted), args[1].text.String()))
	}
	return unknown
}

// like matches a text against a pattern with * and ?. It does not follow [a-z], or a backtick that escapes.
func like(text, wildcards string) trace.Truth {
	expression := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(wildcards))
	compiled, err := regexp.Compile("^(?is:" + expression + ")$")
	if err != nil || strings.ContainsAny(wildcards, "[`") {
		return trace.Maybe
	}
	return trace.Is(compiled.MatchString(text))
}

// plainRegexp matches a regular expression that has no special character.
var plainRegexp = regexp.MustCompile(`^[\w ,;:=/@-]+$`)

// matchesAsPlainText says whether a search for a regular expression that ignores case finds just the same places in
// a text as a plain search does.
func matchesAsPlainText(text, expression string) bool {
	if !plainRegexp.MatchString(expression) {
		return false
	}
	return strings.Count(strings.ToLower(text), strings.ToLower(expression)) == strings.Count(text, expression)
}

// formatItem matches {0} in a format string, and the doubled braces that stand for single ones.
var formatItem = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)

// format applies -f.
func (o operators) format(template value, args []value) value {
	if template.kind != stringKind {
		return unknown
	}
	fillIn := func(item trace.Text) trace.Text {
		if item.String() == "{{" || item.String() == "}}" {
			return item.From(1)
		}
		position, err := strconv.Atoi(strings.Trim(item.String(), "{}"))
		if err != nil || position < 0 || position >= len(args) || args[position].kind == arrayKind {
			return item.AsUnknown()
		}
		return args[position].text
	}
	return stringOf(o.record.Concat(template.text.ReplaceEach(formatItem, fillIn)...))
}
