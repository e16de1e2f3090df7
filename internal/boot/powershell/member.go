package powershell

import (
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file follows the few .NET properties and methods that user data needs to build a bootstrap call.

// member evaluates $object.Name, $object.Name(...) or [Type]::Name(...).
func (e evaluator) member(expr *memberExpr) value {
	name := e.eval(expr.name)
	args := e.evalAll(expr.args)
	lowerName := strings.ToLower(name.text.String())
	if class, isStatic := expr.target.(*typeExpr); isStatic {
		return e.staticMethod(class.name+"::"+lowerName, args)
	}
	target := e.eval(expr.target)
	if !expr.isCall {
		return property(target, name)
	}
	isTable := target.kind == hashKind
	switch {
	case target.kind == stringKind:
		return e.operators.stringMethod(target.text, lowerName, args)
	case isTable && lowerName == "add" && len(args) == 2:
		e.storeEntry(expr.target, args[0], args[1])
		return noOutput
	case isTable && lowerName == "containskey" && len(args) == 1 && args[0].isKnownScalar():
		return boolOf(trace.Is(target.indexOfKey(args[0].text.String()) >= 0))
	case isTable && lowerName != "getenumerator":
		e.changeObject(expr.target, target, unknown)
	case strings.HasPrefix(lowerName, "invoke"):
		e.noteUnreadableProgram(e.source.span(expr))
	}
	for _, arg := range args {
		e.mayRunIfBlock(arg)
	}
	e.mayThrow()
	return unknown
}

// property returns an entry of a hash table, or the length of an array.
func property(target, name value) value {
	lowerName := strings.ToLower(name.text.String())
	switch {
	case target.kind == hashKind && target.indexOfKey(lowerName) >= 0:
		return index(target, name)
	case target.kind == arrayKind && target.hasKnownLength() && (lowerName == "count" || lowerName == "length"):
		return intOf(len(target.items))
	}
	return unknown
}

// staticMethod calls a method whose name is written like "string::join".
func (e evaluator) staticMethod(method string, args []value) value {
	switch {
	case method == "environment::setenvironmentvariable" && len(args) >= 2:
		prefix := envPrefix
		if len(args) > 2 && !strings.EqualFold(args[2].text.String(), "process") {
			prefix = MachineScope
		}
		e.setVariable(prefix+args[0].text.String(), stringOf(e.operators.toText(args[1])))
		return noOutput
	case method == "string::isnullorempty" && len(args) == 1:
		return boolOf(e.operators.toText(args[0]).HasContent().Not())
	case method == "string::join" && len(args) == 2:
		return stringOf(e.operators.join(args[1], args[0].text.String()))
	case method == "string::format" && len(args) > 1:
		return e.operators.format(args[0], args[1:])
	case method == "io.path::combine":
		return stringOf(e.operators.join(array(args), `\`))
	case method == "io.file::writealltext" && len(args) >= 2:
		e.writeFile(args[0], args[1], overwrite)
	}
	e.mayThrow()
	return unknown
}

// stringMethod calls a method of a string. The method's name is in lower case.
func (o operators) stringMethod(text trace.Text, method string, args []value) value {
	var first string
	if len(args) > 0 {
		first = args[0].text.String()
	}
	isPlainTrim := method == "trim" && len(args) == 0
	switch {
	case method == "tostring" || (isPlainTrim && !text.Known()):
		return stringOf(text)
	case !text.Known() || !trace.Known(first):
		return unknown
	case isPlainTrim:
		return stringOf(text.TrimSpace())
	case method == "trimend" && len(args) == 1 && first != "":
		return stringOf(text.TrimRight(first))
	case method == "tolower":
		return stringOf(text.WithBytes(strings.ToLower(text.String())))
	case method == "toupper":
		return stringOf(text.WithBytes(strings.ToUpper(text.String())))
	case method == "replace" && len(args) == 2 && first != "":
		return stringOf(o.record.Join(text.Split(first), o.toText(args[1]).String()))
	case method == "split" && len(args) == 1 && len(first) == 1:
		return stringArray(text.Split(first))
	}
	return unknown
}
