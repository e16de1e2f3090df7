package shell

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// This file turns the words of a command into its arguments. One word can give several arguments, or none. Each word is
// first expanded into pieces, such as a quoted string or a variable's value. The values that have no quotes around them
// are then split at spaces.

// arguments expands words into arguments. It also returns the variables in them that are not set.
func (e expander) arguments(words []*syntax.Word) (args []trace.Arg, unset []trace.UnsetVariable) {
	args = make([]trace.Arg, 0, len(words))
	for _, word := range words {
		at := e.source.span(word)
		if literal := plainLiteral(word); literal != nil {
			args = append(args, trace.Arg{Text: e.source.literal(literal), At: at})
			continue
		}
		pieces := e.parts(word.Parts, outsideQuotes)
		for _, p := range pieces {
			unset = append(unset, p.UnsetVariables()...)
		}
		if hasBraceExpansion(pieces) {
			args = append(args, expandBraces(word.Lit(), e.source.text(word), at)...)
		} else {
			splitter := wordSplitter{record: e.Record, separators: e.State.separators(), at: at, args: args}
			splitter.texts = make([]trace.Text, 0, len(pieces))
			args = splitter.split(pieces)
		}
		const argumentsPerStep = 256
		if !e.Record.AllowWork(len(args) / argumentsPerStep) {
			return nil, nil
		}
	}
	return args, unset
}

// plainLiteral returns a word's only part if there is nothing to expand in it, as in most words. Otherwise it
// returns nil.
func plainLiteral(word *syntax.Word) *syntax.Lit {
	literal, isLiteral := word.Parts[0].(*syntax.Lit)
	if !isLiteral || len(word.Parts) > 1 || strings.ContainsAny(literal.Value, `\{`) {
		return nil
	}
	return literal
}

var (
	// braceExpansion matches {a,b} and {1..5}.
	braceExpansion = regexp.MustCompile(`\{[^{}]*(,|\.\.)[^{}]*\}`)
	// numberRange matches a word such as {1..5}, and captures both numbers.
	numberRange = regexp.MustCompile(`^\{(\d{1,4})\.\.(\d{1,4})\}$`)
)

func hasBraceExpansion(pieces []piece) bool {
	var unquoted strings.Builder
	for _, p := range pieces {
		if !p.quoted && !p.expanded {
			unquoted.WriteString(p.String())
		}
	}
	return strings.Contains(unquoted.String(), "{") && braceExpansion.MatchString(unquoted.String())
}

// expandBraces expands a word that is a rising range such as {1..5}. Any other brace expansion is unknown. literal is
// the word as plain text, or "" if it has quotes or variables.
func expandBraces(literal string, written trace.Text, at trace.Span) (args []trace.Arg) {
	if ends := numberRange.FindStringSubmatch(literal); ends != nil {
		first, hasNoLeadingZero := parseInteger(ends[1])
		last, _ := strconv.Atoi(ends[2])
		for number := first; hasNoLeadingZero && number <= last; number++ {
			args = append(args, trace.Arg{Text: written.Derive(strconv.Itoa(number)), At: at})
		}
	}
	if args == nil {
		return []trace.Arg{{Text: written.AsUnknown(), At: at, WordCountUnknown: true}}
	}
	return args
}

// separators returns the characters at which the shell splits a value, which are those in IFS.
func (s *state) separators() string {
	if ifs, isSet := s.vars.byName["IFS"]; isSet {
		return ifs.first().String()
	}
	return defaultSeparators
}

// wordSplitter splits the pieces of one word into arguments.
type wordSplitter struct {
	record     *trace.Record
	separators string
	// at is the place of the word.
	at trace.Span
	// args holds the finished arguments.
	args []trace.Arg

	// texts holds the parts of the argument that is being built.
	texts []trace.Text
	// hasArgument says that there is such an argument, even if it is empty, as "" is.
	hasArgument      bool
	wordCountUnknown bool
}

// split appends the word's arguments to s.args, and returns them all.
func (s *wordSplitter) split(pieces []piece) []trace.Arg {
	for _, p := range pieces {
		if p.startsArgument {
			s.endArgument()
		}
		if p.expanded && !p.quoted {
			s.addAndSplit(p.Text)
			continue
		}
		s.texts = append(s.texts, p.Text)
		s.hasArgument = s.hasArgument || p.quoted || p.Len() > 0
		s.wordCountUnknown = s.wordCountUnknown || p.wordCountUnknown
	}
	s.endArgument()
	return s.args
}

// addAndSplit adds a value that has no quotes around it, and ends the argument at each separator in it.
func (s *wordSplitter) addAndSplit(value trace.Text) {
	// If IFS is unknown, so are the places at which the value is split.
	if !trace.Known(s.separators) && value.Len() > 0 {
		value = value.AsUnknown()
		s.separators = ""
	}
	for {
		end := strings.IndexAny(value.String(), s.separators)
		head := value
		if end >= 0 {
			head = value.Slice(0, end)
		}
		s.texts = append(s.texts, head)
		s.hasArgument = s.hasArgument || head.Len() > 0
		s.wordCountUnknown = s.wordCountUnknown || strings.Contains(head.String(), trace.UnknownMarker)
		if end < 0 {
			return
		}
		// Two spaces have nothing between them, but two commas have an empty argument.
		isSpace := strings.IndexByte(defaultSeparators, value.String()[end]) >= 0
		s.hasArgument = s.hasArgument || !isSpace
		s.endArgument()
		value = value.From(end + 1)
	}
}

func (s *wordSplitter) endArgument() {
	if s.hasArgument {
		arg := trace.Arg{Text: s.record.Concat(s.texts...), At: s.at, WordCountUnknown: s.wordCountUnknown}
		s.args = append(s.args, arg)
	}
	s.texts = s.texts[:0]
	s.hasArgument = false
	s.wordCountUnknown = false
}
