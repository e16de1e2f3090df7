package shell

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// This file expands $name and ${...}, with its operators. The result is a list of pieces, which are split into
// arguments later. Whatever is not worked out here becomes unknown text.

// parameter expands one $name or ${...}. It does not follow an indirect one, such as ${!name}.
func (e expander) parameter(exp *syntax.ParamExp, quotes quoting) []piece {
	if isIndirect := exp.Param == nil || exp.Excl || exp.Names != 0; isIndirect {
		return e.unknownParameter(exp, quotes)
	}
	selected, allItems := e.selectItems(exp)
	if hasDefault(exp) {
		if pieces, usesDefault := e.applyDefault(exp, selected, quotes); usesDefault {
			return pieces
		}
	}
	if allItems != "" {
		return e.wholeArray(exp, selected, allItems, quotes)
	}
	// ${#name} of a variable that is not set is 0, unless set -u forbids reading it.
	if !selected.isSet() && (!exp.Length || e.State.options.nounset) {
		return expandedPiece(e.readUnset(exp), quotes)
	}
	value, isKnown := e.transform(exp, selected.first())
	if !isKnown || value.String() == trace.UnknownMarker {
		return e.unknownParameter(exp, quotes)
	}
	return expandedPiece(value, quotes)
}

// hasDefault says whether an expansion has one of the operators -, +, = and ?, with or without a colon.
func hasDefault(exp *syntax.ParamExp) bool {
	// Package syntax declares these eight operators before the others.
	return exp.Exp != nil && exp.Exp.Op <= syntax.AssignUnsetOrNull
}

// changesValue says whether an expansion has an operator that computes a new text from the variable's value.
func changesValue(exp *syntax.ParamExp) bool {
	return exp.Slice != nil || exp.Repl != nil || (exp.Exp != nil && !hasDefault(exp))
}

// unknownParameter returns an unknown value. With an index, it may be a whole array, and so any number of words.
func (e expander) unknownParameter(exp *syntax.ParamExp, quotes quoting) []piece {
	pieces := expandedPiece(e.source.text(exp).AsUnknown(), quotes)
	pieces[0].wordCountUnknown = exp.Index != nil
	return pieces
}

// selectItems returns the variable, or the item of an array, that an expansion refers to. If that is the whole
// array, allItems is "@" or "*", as it is written.
func (e expander) selectItems(exp *syntax.ParamExp) (selected variable, allItems string) {
	name := exp.Param.Value
	whole := e.State.lookup(name)
	if name == "@" || name == "*" {
		return whole, name
	}
	if exp.Index == nil {
		return whole, ""
	}
	if word, isWord := exp.Index.(*syntax.Word); isWord && (word.Lit() == "@" || word.Lit() == "*") {
		return whole, word.Lit()
	}
	index, isKnown := e.calculate().value(exp.Index)
	if !isKnown || whole.shapeUnknown || index < 0 {
		return anyValue(), ""
	}
	return whole.item(index), ""
}

// wholeArray expands $@, $*, ${name[@]} or ${name[*]}. allItems is the "@" or the "*".
func (e expander) wholeArray(exp *syntax.ParamExp, array variable, allItems string, quotes quoting) []piece {
	switch {
	case array.shapeUnknown:
		pieces := e.unknownParameter(exp, quotes)
		pieces[0].wordCountUnknown = allItems == "@"
		return pieces
	case exp.Length:
		return expandedPiece(e.source.text(exp).Derive(strconv.Itoa(len(array.items))), quotes)
	case changesValue(exp):
		pieces := e.unknownParameter(exp, quotes)
		pieces[0].wordCountUnknown = true
		return pieces
	case allItems == "*" && quotes == inQuotes:
		// "$*" joins the items with the first character of IFS.
		separators := e.State.lookup("IFS").first()
		if !separators.Known() {
			return e.unknownParameter(exp, quotes)
		}
		return expandedPiece(e.Record.Join(array.items, separators.Slice(0, 1).String()), quotes)
	}
	pieces := make([]piece, len(array.items))
	for i, item := range array.items {
		pieces[i] = piece{Text: item, quoted: quotes == inQuotes, expanded: true, startsArgument: i > 0}
	}
	return pieces
}

// readUnset returns the empty value of a variable that is not set. Under set -u, it stops the script.
func (e expander) readUnset(exp *syntax.ParamExp) trace.Text {
	unset := trace.UnsetVariable{Name: exp.Param.Value, At: e.source.span(exp), Braced: !exp.Short}
	if e.State.options.nounset {
		why := fmt.Sprintf("reads the unset variable $%s while set -u is on", unset.Name)
		e.State.status = 1
		e.endEarly(trace.EarlyEnd{Kind: trace.Fails, At: unset.At, Why: why, Unset: &unset})
	}
	return trace.Unset(unset)
}

// applyDefault follows ${name:-word}, ${name:=word}, ${name:+word} and ${name:?word}. It says whether the result is
// something other than the variable's own value.
func (e expander) applyDefault(exp *syntax.ParamExp, value variable, quotes quoting) (pieces []piece, applies bool) {
	name := exp.Param.Value
	operator, emptyCountsAsUnset := strings.CutPrefix(exp.Exp.Op.String(), ":")
	hasValue := trace.Is(value.isSet())
	if emptyCountsAsUnset {
		hasValue = hasValue.And(trace.Join(value.items, " ").HasContent())
	}
	switch {
	case value.shapeUnknown || hasValue == trace.Maybe:
		if operator == "=" {
			e.State.vars.set(name, scalar(unknown))
		}
		return e.unknownParameter(exp, quotes), true
	case hasValue == trace.Yes && operator != "+":
		return nil, false
	case hasValue == trace.No && operator == "+":
		return expandedPiece(trace.Text{}, quotes), true
	case operator == "?":
		e.State.status = 1
		e.endEarly(trace.EarlyEnd{
			Kind: trace.Fails,
			At:   e.source.span(exp),
			Why:  "requires $" + name + ", which is not set",
			Fix:  "Set $" + name + " earlier in the same script.",
		})
		return nil, true
	}
	pieces = e.defaultWord(exp, quotes)
	if operator == "=" {
		assigned := e.join(pieces)
		e.State.vars.set(name, scalar(assigned))
		return expandedPiece(assigned, quotes), true
	}
	return pieces, true
}

// defaultWord expands the word in ${name:-word}.
func (e expander) defaultWord(exp *syntax.ParamExp, quotes quoting) []piece {
	word := exp.Exp.Word
	if word == nil {
		return expandedPiece(trace.Text{}, quotes)
	}
	// Inside double quotes, bash has special rules for the quotes and backslashes in this word.
	if quotes == inQuotes && strings.ContainsAny(e.source.text(word).String(), `'\`) {
		return expandedPiece(e.source.text(exp).AsUnknown(), quotes)
	}
	pieces := e.parts(word.Parts, quotes)
	for i := range pieces {
		pieces[i].expanded = true
	}
	return pieces
}

// transform applies the operator that computes a new text from a variable's value, if the expansion has one.
func (e expander) transform(exp *syntax.ParamExp, value trace.Text) (result trace.Text, isKnown bool) {
	if !exp.Length && !changesValue(exp) {
		return value, true
	}
	text := value.String()
	// How bash counts other characters than ASCII depends on the node's locale.
	if isASCII := utf8.RuneCountInString(text) == len(text) && utf8.ValidString(text); !isASCII || !value.Known() {
		return value, false
	}
	switch {
	case exp.Length:
		return value.Derive(strconv.Itoa(len(text))), true
	case exp.Slice != nil:
		return e.substring(exp.Slice, value)
	case exp.Repl != nil:
		return e.replace(exp.Repl, value)
	case exp.Exp.Op == syntax.UpperAll && exp.Exp.Word == nil:
		return value.WithBytes(strings.ToUpper(text)), true
	case exp.Exp.Op == syntax.LowerAll && exp.Exp.Word == nil:
		return value.WithBytes(strings.ToLower(text)), true
	}
	return e.trim(exp.Exp, value)
}

// substring follows ${name:offset:length}, with numbers that are not negative.
func (e expander) substring(slice *syntax.Slice, value trace.Text) (result trace.Text, isKnown bool) {
	offset, isOffsetKnown := e.calculate().value(slice.Offset)
	length := value.Len()
	isLengthKnown := true
	if slice.Length != nil {
		length, isLengthKnown = e.calculate().value(slice.Length)
	}
	return value.Slice(offset, offset+length), isOffsetKnown && isLengthKnown && offset >= 0 && length >= 0
}

// replace follows ${name/pattern/text} and ${name//pattern/text}.
func (e expander) replace(replace *syntax.Replace, value trace.Text) (result trace.Text, isKnown bool) {
	expression, isKnown := e.globRegexp(replace.Orig)
	with := e.word(replace.With)
	glob, err := regexp.Compile(expression)
	// Replay does not follow # and %, which tie the pattern to one end, or &, which stands for the match.
	usesSpecials := strings.ContainsAny(expression, "#%") || strings.Contains(with.String(), "&")
	if !isKnown || err != nil || glob.MatchString("") || usesSpecials {
		return value, false
	}
	// A negative count finds every match.
	maxMatches := 1
	if replace.All {
		maxMatches = -1
	}
	var texts []trace.Text
	start := 0
	for _, match := range glob.FindAllStringIndex(value.String(), maxMatches) {
		texts = append(texts, value.Slice(start, match[0]), with)
		start = match[1]
	}
	return e.Record.Concat(append(texts, value.From(start))...), true
}

// trim follows ${name#pattern} and ${name%pattern}, and their doubled forms, which remove the longest match.
func (e expander) trim(exp *syntax.Expansion, value trace.Text) (result trace.Text, isKnown bool) {
	trimsPrefix := exp.Op == syntax.RemSmallPrefix || exp.Op == syntax.RemLargePrefix
	trimsSuffix := exp.Op == syntax.RemSmallSuffix || exp.Op == syntax.RemLargeSuffix
	longestFirst := exp.Op == syntax.RemLargePrefix || exp.Op == syntax.RemLargeSuffix
	glob := e.wholeGlob(exp.Word)
	if glob == nil || (!trimsPrefix && !trimsSuffix) {
		return value, false
	}
	// Each length is tried in turn, so the work grows with the square of the text's length.
	text := value.String()
	const comparisonsPerByte = 16
	if !e.Record.AllowValueSize(len(text) * len(text) / comparisonsPerByte) {
		return value, false
	}
	for attempt := range len(text) + 1 {
		length := attempt
		if longestFirst {
			length = len(text) - attempt
		}
		if trimsPrefix && glob.MatchString(text[:length]) {
			return value.From(length), true
		}
		if trimsSuffix && glob.MatchString(text[len(text)-length:]) {
			return value.Slice(0, len(text)-length), true
		}
	}
	return value, true
}
