package shell

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// ambient holds the variables that bash, systemd or cloud-init may set.
var ambient = lex.Set(`0 $ ! - _ PATH HOME USER LOGNAME SHELL PWD OLDPWD HOSTNAME HOSTTYPE MACHTYPE OSTYPE LANG
	LC_ALL TERM TMPDIR RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME LINENO UID EUID PPID GROUPS SHLVL FUNCNAME
	PIPESTATUS OPTARG OPTIND REPLY MAPFILE SHELLOPTS PS4 INSTANCE_ID INVOCATION_ID JOURNAL_STREAM`)

func (r *runner) lookup(name string) variable {
	if v, ok := r.State.vars[name]; ok && (len(v.items) > 0 || !r.State.foreign) {
		return v
	}
	args := r.State.args
	n, err := strconv.Atoi(name)
	switch {
	case name == "@" || name == "*":
		return args
	case name == "IFS":
		return scalar(trace.Plain(" \t\n"))
	case name == "?" && r.State.status != unknownStatus:
		return scalar(trace.Plain(strconv.Itoa(r.State.status)))
	case name == "#" && !args.vague:
		return scalar(trace.Plain(strconv.Itoa(len(args.items))))
	case err == nil && n > 0 && !args.vague:
		return variable{items: args.items[min(n-1, len(args.items)):min(n, len(args.items))]}
	case err == nil || name == "?" || name == "#" || r.State.foreign || ambient[name] || strings.HasPrefix(name, "BASH"):
		return vague(unknown)
	}
	return variable{}
}

func (r *runner) parameter(exp *syntax.ParamExp, quoted bool) []piece {
	one := func(text trace.Text) []piece { return alone(piece{Text: text, quoted: quoted, expanded: true}) }
	lost := func() []piece {
		return alone(piece{Text: r.written(exp).Unknown(), quoted: quoted, expanded: true, loose: exp.Index != nil})
	}
	if exp.Param == nil || exp.Excl || exp.Names != 0 {
		return lost()
	}
	name := exp.Param.Value
	v, all := r.indexed(exp)
	if exp.Exp != nil && exp.Exp.Op <= syntax.AssignUnsetOrNull {
		if pieces, replaced := r.fallback(exp, v, quoted); replaced {
			return pieces
		}
	}
	switch {
	case all != "" && v.vague:
		return alone(piece{Text: r.written(exp).Unknown(), quoted: quoted, expanded: true, loose: all == "@"})
	case all != "" && exp.Length:
		return one(r.written(exp).Derive(strconv.Itoa(len(v.items))))
	case all != "" && (exp.Slice != nil || exp.Repl != nil || exp.Exp != nil && exp.Exp.Op > syntax.AssignUnsetOrNull):
		return alone(piece{Text: r.written(exp).Unknown(), quoted: quoted, expanded: true, loose: true})
	case all == "*" && quoted:
		if ifs := r.lookup("IFS").first(); ifs.Known() {
			return one(r.Record.Join(v.items, ifs.Slice(0, 1).String()))
		}
		return lost()
	case all != "":
		pieces := make([]piece, len(v.items))
		for i, item := range v.items {
			pieces[i] = piece{Text: item, quoted: quoted, expanded: true, starts: i > 0}
		}
		return pieces
	case len(v.items) == 0 && (!exp.Length || r.State.nounset):
		hole := trace.Hole{Name: name, At: r.span(exp), Braced: !exp.Short}
		if r.State.nounset {
			r.State.status = 1
			r.halt(trace.Stop{Kind: trace.Fails, At: hole.At, Why: "reads $" + name + ", which is not set, under set -u", Hole: &hole})
		}
		return one(trace.Unset(hole))
	}
	value, known := r.transform(exp, v.first())
	if !known || value.String() == trace.Unknown {
		return lost()
	}
	return one(value)
}

// indexed returns what an expansion names, and "@" or "*" if that is every item.
func (r *runner) indexed(exp *syntax.ParamExp) (v variable, all string) {
	name := exp.Param.Value
	v = r.lookup(name)
	if name == "@" || name == "*" {
		return v, name
	}
	if exp.Index == nil {
		return v, ""
	}
	if word, ok := exp.Index.(*syntax.Word); ok && (word.Lit() == "@" || word.Lit() == "*") {
		return v, word.Lit()
	}
	n, known := r.arithmetic(exp.Index)
	if !known || v.vague || n < 0 {
		return vague(unknown), ""
	}
	if n >= len(v.items) {
		return variable{}, ""
	}
	return scalar(v.items[n]), ""
}

// fallback follows ${a:-b} and its kin, and says whether the variable's own value is replaced.
func (r *runner) fallback(exp *syntax.ParamExp, v variable, quoted bool) (pieces []piece, replaced bool) {
	op := exp.Exp.Op
	set := trace.Is(len(v.items) > 0)
	if strings.HasPrefix(op.String(), ":") {
		set = set.And(filled(trace.Join(v.items, " ")))
	}
	alternate := op == syntax.AlternateUnset || op == syntax.AlternateUnsetOrNull
	assigns := op == syntax.AssignUnset || op == syntax.AssignUnsetOrNull
	switch {
	case v.vague || set == trace.Maybe:
		if assigns {
			r.State.set(exp.Param.Value, scalar(unknown))
		}
		return alone(piece{Text: r.written(exp).Unknown(), quoted: quoted, expanded: true, loose: exp.Index != nil}), true
	case set == trace.Yes && !alternate:
		return nil, false
	case set == trace.No && alternate:
		return alone(piece{quoted: quoted, expanded: true}), true
	case op == syntax.ErrorUnset || op == syntax.ErrorUnsetOrNull:
		r.State.status = 1
		r.halt(trace.Stop{Kind: trace.Fails, At: r.span(exp), Why: "requires $" + exp.Param.Value + ", which is not set"})
		return nil, true
	case exp.Exp.Word == nil:
		pieces = alone(piece{quoted: quoted})
	case quoted && strings.ContainsAny(r.written(exp.Exp.Word).String(), `'\`):
		pieces = alone(piece{Text: r.written(exp).Unknown(), quoted: true})
	default:
		pieces = r.parts(exp.Exp.Word.Parts, quoted)
	}
	if assigns {
		pieces = alone(piece{Text: r.joined(pieces), quoted: quoted})
		r.State.set(exp.Param.Value, scalar(pieces[0].Text))
	}
	for i := range pieces {
		pieces[i].expanded = true
	}
	return pieces, true
}

func filled(text trace.Text) trace.Truth {
	if text.Len() > 0 && !text.Filled() {
		return trace.Maybe
	}
	return trace.Is(text.Len() > 0)
}

// transform applies the operators that compute a value from a variable's.
func (r *runner) transform(exp *syntax.ParamExp, value trace.Text) (trace.Text, bool) {
	if !exp.Length && exp.Slice == nil && exp.Repl == nil && (exp.Exp == nil || exp.Exp.Op <= syntax.AssignUnsetOrNull) {
		return value, true
	}
	s := value.String()
	if !value.Known() || strings.ContainsFunc(s, func(c rune) bool { return c > 127 }) {
		return value, false
	}
	switch {
	case exp.Length:
		return value.Derive(strconv.Itoa(len(s))), true
	case exp.Slice != nil:
		from, known := r.arithmetic(exp.Slice.Offset)
		count := len(s)
		counted := true
		if exp.Slice.Length != nil {
			count, counted = r.arithmetic(exp.Slice.Length)
		}
		return value.Slice(from, from+count), known && counted && from >= 0 && count >= 0
	case exp.Repl != nil:
		return r.replace(exp.Repl, value)
	case exp.Exp.Op == syntax.UpperAll && exp.Exp.Word == nil:
		return value.Respell(strings.ToUpper(s)), true
	case exp.Exp.Op == syntax.LowerAll && exp.Exp.Word == nil:
		return value.Respell(strings.ToLower(s)), true
	}
	return r.trim(exp.Exp, value)
}

func (r *runner) replace(repl *syntax.Replace, value trace.Text) (trace.Text, bool) {
	expr, known := r.glob(repl.Orig)
	with := r.word(repl.With)
	re, err := regexp.Compile(expr)
	if !known || err != nil || re.MatchString("") || strings.ContainsAny(expr, "#%") || strings.Contains(with.String(), "&") {
		return value, false
	}
	count := 1
	if repl.All {
		count = -1
	}
	var parts []trace.Text
	start := 0
	for _, match := range re.FindAllStringIndex(value.String(), count) {
		parts = append(parts, value.Slice(start, match[0]), with)
		start = match[1]
	}
	return r.Record.Concat(append(parts, value.From(start))...), true
}

func (r *runner) trim(exp *syntax.Expansion, value trace.Text) (trace.Text, bool) {
	prefix := exp.Op == syntax.RemSmallPrefix || exp.Op == syntax.RemLargePrefix
	suffix := exp.Op == syntax.RemSmallSuffix || exp.Op == syntax.RemLargeSuffix
	expr, known := r.glob(exp.Word)
	re, err := regexp.Compile("^(?s:" + expr + ")$")
	s := value.String()
	if !prefix && !suffix || !known || err != nil || !r.Record.Afford(len(s)*len(s)/16) {
		return value, false
	}
	for n := 0; n <= len(s); n++ {
		size := n
		if exp.Op == syntax.RemLargePrefix || exp.Op == syntax.RemLargeSuffix {
			size = len(s) - n
		}
		if prefix && re.MatchString(s[:size]) {
			return value.From(size), true
		}
		if suffix && re.MatchString(s[len(s)-size:]) {
			return value.Slice(0, len(s)-size), true
		}
	}
	return value, true
}
