package shell

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// piece is part of a word after expansion and before splitting.
type piece struct {
	trace.Text
	// quoted pieces are neither split nor read as patterns. Expanded ones that are not quoted are split.
	quoted, expanded bool
	// starts says that the piece begins a field, as each item of "$@" but the first does.
	starts bool
	// loose says that it stands for any number of fields.
	loose bool
}

func alone(p piece) []piece { return []piece{p} }

// literal is a literal's value with its origins. The parser drops escaped newlines from it.
func (r *runner) literal(lit *syntax.Lit) trace.Text {
	start := int(lit.Pos().Offset())
	if text := r.src.Slice(start, start+len(lit.Value)); text.String() == lit.Value {
		return text
	}
	src := r.src.String()
	from := make([]int, len(lit.Value))
	at := start
	for i := range from {
		for at < len(src) && src[at] != lit.Value[i] {
			at++
		}
		from[i] = at
		at++
	}
	return r.src.Pick(lit.Value, from)
}

// unescape drops each backslash that stands before one of the special bytes.
func unescape(text trace.Text, special string) trace.Text {
	s := text.String()
	if !strings.Contains(s, `\`) {
		return text
	}
	var parts []trace.Text
	start := 0
	for i := 0; i+1 < len(s); i++ {
		if s[i] == '\\' && strings.IndexByte(special, s[i+1]) >= 0 {
			parts = append(parts, text.Slice(start, i))
			i++
			start = i
		}
	}
	return trace.Concat(append(parts, text.From(start))...)
}

func (r *runner) parts(parts []syntax.WordPart, quoted bool) (pieces []piece) {
	if len(parts) == 1 {
		return r.part(parts[0], quoted)
	}
	pieces = make([]piece, 0, len(parts))
	for _, part := range parts {
		pieces = append(pieces, r.part(part, quoted)...)
	}
	return pieces
}

func (r *runner) part(part syntax.WordPart, quoted bool) []piece {
	expansion := func(text trace.Text) []piece { return alone(piece{Text: text, quoted: quoted, expanded: true}) }
	switch part := part.(type) {
	case *syntax.Lit:
		if quoted {
			return alone(piece{Text: unescape(r.literal(part), "$`\"\\"), quoted: true})
		}
		return r.bare(r.literal(part))
	case *syntax.SglQuoted:
		text := r.written(part)
		if part.Dollar {
			return alone(piece{Text: cEscapes(text.Slice(2, text.Len()-1)), quoted: true})
		}
		r.Record.Quotes = append(r.Record.Quotes, r.span(part))
		if inner := text.Slice(1, text.Len()-1); inner.String() == part.Value {
			return alone(piece{Text: inner, quoted: true})
		}
		return alone(piece{Text: text.Derive(part.Value), quoted: true})
	case *syntax.DblQuoted:
		if len(part.Parts) == 0 {
			return alone(piece{quoted: true})
		}
		return r.parts(part.Parts, true)
	case *syntax.ParamExp:
		return r.parameter(part, quoted)
	case *syntax.CmdSubst:
		return expansion(r.substitute(part))
	case *syntax.ArithmExp:
		if n, known := r.arithmetic(part.X); known {
			return expansion(r.written(part).Derive(strconv.Itoa(n)))
		}
	}
	return expansion(r.written(part).Unknown())
}

func (r *runner) substitute(part *syntax.CmdSubst) trace.Text {
	call := r.lastCall
	out := r.capture(func() {
		r.process(func() {
			r.State.errexit = false
			r.list(part.Stmts)
		})
	})
	r.lastCall = call
	r.substituted = true
	if len(part.Stmts) == 1 && part.Stmts[0].Cmd == nil || out.String() == trace.Unknown {
		return r.written(part).Unknown()
	}
	return out.TrimRight("\n")
}

// bare splits an unquoted literal at its backslashes, each of which quotes one byte.
func (r *runner) bare(text trace.Text) []piece {
	pieces := make([]piece, 0, 1)
	for {
		before, after, found := text.Cut(`\`)
		if !found || after.Len() == 0 {
			return append(pieces, piece{Text: text})
		}
		pieces = append(pieces, piece{Text: before}, piece{Text: after.Slice(0, 1), quoted: true})
		text = after.From(1)
	}
}

// cEscapes reads the escapes of $'...', echo -e and printf. The rare ones give unknown.
func cEscapes(text trace.Text) trace.Text {
	var parts []trace.Text
	for {
		before, after, found := text.Cut(`\`)
		if !found || after.Len() == 0 {
			return trace.Concat(append(parts, text)...)
		}
		escape := unknown
		if i := strings.IndexByte(`ntr\`, after.String()[0]); i >= 0 {
			escape = after.Slice(0, 1).Respell("\n\t\r\\"[i : i+1])
		}
		parts = append(parts, before, escape)
		text = after.From(1)
	}
}

func (r *runner) joined(pieces []piece) trace.Text {
	if len(pieces) == 1 && !pieces[0].starts {
		return r.Record.Concat(pieces[0].Text)
	}
	parts := make([]trace.Text, 0, 4)
	for _, p := range pieces {
		if p.starts {
			parts = append(parts, trace.Plain(" "))
		}
		parts = append(parts, p.Text)
	}
	return r.Record.Concat(parts...)
}

// word expands a word without splitting it, as in an assignment.
func (r *runner) word(word *syntax.Word) trace.Text {
	if word == nil {
		return trace.Text{}
	}
	return r.joined(r.parts(word.Parts, false))
}

var (
	braceRange = regexp.MustCompile(`^\{(\d{1,4})\.\.(\d{1,4})\}$`)
	braceList  = regexp.MustCompile(`\{[^{}]*(,|\.\.)[^{}]*\}`)
)

// fields expands a command's words into its arguments, which last until its statement ends.
func (r *runner) fields(words []*syntax.Word) (args []trace.Arg, holes []trace.Hole) {
	args = make([]trace.Arg, 0, len(words))
	for _, word := range words {
		if lit, plain := word.Parts[0].(*syntax.Lit); plain && len(word.Parts) == 1 && !strings.Contains(lit.Value, `\`) && !strings.Contains(lit.Value, "{") {
			args = append(args, trace.Arg{Text: r.literal(lit), At: r.span(word)})
			continue
		}
		at := r.span(word)
		pieces := r.parts(word.Parts, false)
		var unquoted strings.Builder
		for _, p := range pieces {
			holes = append(holes, p.Holes()...)
			if !p.quoted && !p.expanded {
				unquoted.WriteString(p.String())
			}
		}
		if strings.Contains(unquoted.String(), "{") && braceList.MatchString(unquoted.String()) {
			args = append(args, r.braces(word)...)
		} else {
			args = r.split(args, pieces, at)
		}
		if !r.Record.Spend(len(args) >> 8) {
			return nil, nil
		}
	}
	return args, holes
}

// braces expands {1..5}. Any other brace expansion is unknown.
func (r *runner) braces(word *syntax.Word) (args []trace.Arg) {
	if ends := braceRange.FindStringSubmatch(word.Lit()); ends != nil {
		from, _ := strconv.Atoi(ends[1])
		to, _ := strconv.Atoi(ends[2])
		for n := from; n <= to && ends[1] == strconv.Itoa(from); n++ {
			args = append(args, trace.Arg{Text: r.written(word).Derive(strconv.Itoa(n)), At: r.span(word)})
		}
	}
	if args == nil {
		args = append(args, trace.Arg{Text: r.written(word).Unknown(), At: r.span(word), Loose: true})
	}
	return args
}

// split appends a word's fields to args.
func (r *runner) split(args []trace.Arg, pieces []piece, at trace.Span) []trace.Arg {
	separators := " \t\n"
	if ifs, set := r.State.vars["IFS"]; set {
		separators = ifs.first().String()
	}
	field := make([]trace.Text, 0, 4)
	started := false
	loose := false
	flush := func() {
		if started {
			args = append(args, trace.Arg{Text: r.Record.Concat(field...), At: at, Loose: loose})
		}
		field = field[:0]
		started = false
		loose = false
	}
	for _, p := range pieces {
		if p.starts {
			flush()
		}
		if p.quoted || !p.expanded {
			field = append(field, p.Text)
			started = started || p.quoted || p.Len() > 0
			loose = loose || p.loose
			continue
		}
		rest := p.Text
		if !trace.Known(separators) && rest.Len() > 0 {
			rest = rest.Unknown()
			separators = ""
		}
		for {
			end := strings.IndexAny(rest.String(), separators)
			head := rest
			if end >= 0 {
				head = rest.Slice(0, end)
			}
			field = append(field, head)
			started = started || head.Len() > 0
			loose = loose || strings.Contains(head.String(), trace.Unknown)
			if end < 0 {
				break
			}
			started = started || !strings.ContainsAny(rest.String()[end:end+1], " \t\n")
			flush()
			rest = rest.From(end + 1)
		}
	}
	flush()
	return args
}

// glob turns a pattern into the source of a regular expression.
func (r *runner) glob(word *syntax.Word) (string, bool) {
	if word == nil {
		return "", true
	}
	var source strings.Builder
	for _, p := range r.parts(word.Parts, false) {
		if p.quoted {
			source.WriteString(pattern.QuoteMeta(p.String(), 0))
		} else {
			source.WriteString(p.String())
		}
	}
	r.Record.Spend(2 + source.Len()>>3)
	expr, err := pattern.Regexp(source.String(), 0)
	return expr, err == nil && trace.Known(source.String())
}

func (r *runner) matches(subject trace.Text, word *syntax.Word) trace.Truth {
	if word.Lit() == "*" {
		return trace.Yes
	}
	expr, known := r.glob(word)
	whole, err := regexp.Compile("^(?s:" + expr + ")$")
	if !known || !subject.Known() || err != nil {
		return trace.Maybe
	}
	return trace.Is(whole.MatchString(subject.String()))
}
