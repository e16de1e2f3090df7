package powershell

import (
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// eval returns the value of an expression, or the output of a statement.
func (r *runner) eval(n node) value {
	if n == nil {
		return value{}
	}
	if !r.descend() {
		return unknown
	}
	v := r.valueOf(n)
	r.depth--
	return v
}

func (r *runner) valueOf(n node) value {
	switch n := n.(type) {
	case *literal:
		return str(r.written(n).Respell(n.value))
	case *stringExpr:
		return r.interpolate(n)
	case *numberExpr:
		return number(r.written(n))
	case *variableExpr:
		return r.variable(n)
	case *groupExpr:
		return r.group(n)
	case *arrayExpr:
		return array(r.evalAll(n.items))
	case *hashExpr:
		table := value{kind: hashKind, table: n, text: unknown.text}
		for i, key := range n.keys {
			if item := r.eval(n.values[i]); table.kind == hashKind && r.Record.Spend(i>>3) {
				table = table.with(r.text(r.eval(key)), item)
			}
		}
		return table
	case *blockExpr:
		return value{kind: blockKind, block: n, src: new(r.src), text: unknown.text}
	case *typeExpr:
		return unknown
	case *castExpr:
		if variable, ok := n.operand.(*variableExpr); ok && n.name == "ref" {
			r.lend(variable.name)
		}
		return r.cast(n.name, r.eval(n.operand))
	case *unaryExpr:
		return r.unary(n)
	case *binaryExpr:
		return r.binary(n)
	case *memberExpr:
		return r.member(n)
	case *indexExpr:
		return index(r.eval(n.target), r.eval(n.index))
	case *assignment:
		return r.assignment(n)
	case *pipeline:
		if _, isCommand := n.elements[0].(*command); len(n.elements) == 1 && !isCommand && n.file == nil {
			return r.eval(n.elements[0])
		}
	}
	return collected(r.capture(func() { r.run(n) }))
}

func (r *runner) evalAll(nodes []node) []value {
	values := make([]value, len(nodes))
	for i, n := range nodes {
		values[i] = r.eval(n)
	}
	return values
}

func number(text trace.Text) value {
	// Most words are no numbers, and Atoi's error is dear.
	if s := text.String(); s == "" || !lex.IsDigit(s[len(s)-1]) {
		return unknown
	}
	n, err := strconv.Atoi(text.String())
	if err != nil || strconv.Itoa(n) != text.String() {
		return unknown
	}
	return value{kind: intKind, n: n, text: text}
}

func (r *runner) interpolate(s *stringExpr) value {
	if s.single {
		r.Record.Quotes = append(r.Record.Quotes, r.span(s))
	}
	if s.bare {
		if n := number(r.written(s)); n.kind == intKind && n.n >= 0 {
			return n
		}
		if s.parts == nil {
			return str(r.written(s))
		}
	}
	parts := make([]trace.Text, 0, 4)
	for _, part := range s.parts {
		text := r.text(r.eval(part))
		if text.String() == trace.Unknown {
			text = r.written(part).Unknown()
		}
		parts = append(parts, text)
	}
	return str(r.Record.Concat(parts...))
}

func (r *runner) group(g *groupExpr) value {
	if g.kind == '(' {
		return r.eval(g.body[0])
	}
	before := r.callBefore
	last := r.lastCall
	out := r.capture(func() { r.list(g.body) })
	r.callBefore = before
	r.lastCall = last
	if g.kind == '@' {
		return array(out)
	}
	return collected(out)
}

var (
	standardEnvironment = map[string]string{
		"programfiles": `C:\Program Files`, "programdata": `C:\ProgramData`, "systemdrive": "C:",
		"systemroot": `C:\Windows`, "windir": `C:\Windows`, "temp": `C:\Temp`,
	}
	automatic = lex.Set(`? $ ^ _ psitem args input error lastexitcode matches pid pwd home host profile pshome psscriptroot
		pscommandpath psversiontable myinvocation psboundparameters pscmdlet executioncontext psculture psuiculture psedition
		erroractionpreference progresspreference verbosepreference warningpreference debugpreference confirmpreference
		informationpreference outputencoding shellid stacktrace this`)
)

// StandardVariable is the value that every node has for an environment variable, or "".
func StandardVariable(lowerCaseName string) string { return standardEnvironment[lowerCaseName] }

// scopeOf splits a variable's name into the scope that an assignment goes to and its key there.
func (r *runner) scopeOf(name string) (scope map[string]value, key string) {
	key = strings.ToLower(name)
	prefix, rest, qualified := strings.Cut(key, ":")
	switch {
	case key == "psitem":
		key = "_"
	case !qualified:
	case prefix == "script" || prefix == "global":
		return r.State.scopes[0], rest
	case prefix == "local" || prefix == "private":
		key = rest
	default:
		return r.State.scopes[0], key
	}
	return r.State.scopes[len(r.State.scopes)-1], key
}

func (r *runner) set(name string, v value) {
	scope, key := r.scopeOf(name)
	if scope["type:"+key].kind == stringKind {
		v = r.cast(scope["type:"+key].text.String(), v)
	}
	scope[key] = v
}

// lend makes a variable unknown, as a method or a command is given it to fill.
func (r *runner) lend(name string) {
	own, key := r.scopeOf(name)
	own[key] = unknown
	for _, scope := range r.State.scopes {
		if _, set := scope[key]; set {
			scope[key] = unknown
		}
	}
}

func (r *runner) lookup(name string) (value, bool) {
	scope, key := r.scopeOf(name)
	if v, set := scope[key]; set || strings.Contains(name, ":") && !strings.HasPrefix(key, "function:") {
		return v, set
	}
	for i := len(r.State.scopes) - 1; i >= 0; i-- {
		if v, set := r.State.scopes[i][key]; set {
			return v, true
		}
	}
	return value{}, false
}

func (r *runner) get(name string) value {
	v, _ := r.lookup(name)
	return v
}

func (r *runner) variable(n *variableExpr) value {
	_, key := r.scopeOf(n.name)
	switch key {
	case "null":
		return value{}
	case "true", "false":
		return boolean(trace.Is(key == "true"))
	}
	if v, set := r.lookup(n.name); set {
		return v
	}
	if name, inEnvironment := strings.CutPrefix(key, "env:"); inEnvironment && StandardVariable(name) != "" {
		return str(r.written(n).Derive(StandardVariable(name)))
	}
	if r.State.foreign || automatic[key] || strings.Contains(key, ":") && !strings.Contains(key, "::") {
		return unknown
	}
	return value{text: trace.Unset(trace.Hole{Name: n.name, At: r.span(n), Braced: n.braced})}
}

func (r *runner) assignment(a *assignment) value {
	v := r.eval(a.value)
	if a.op != "=" {
		v = r.arithmetic(r.current(a.target), a.op[:1], v)
	}
	r.store(a.target, v)
	return v
}

// current is the value that += starts from. In a function, whether that is an outer scope's depends
// on how PowerShell compiles the function.
func (r *runner) current(target node) value {
	v := r.eval(target)
	if variable, ok := target.(*variableExpr); ok && v.kind != null {
		scope, key := r.scopeOf(variable.name)
		if _, own := scope[key]; !own {
			return unknown
		}
	}
	return v
}

func (r *runner) store(target node, v value) {
	switch target := target.(type) {
	case *variableExpr:
		r.set(target.name, v)
	case *castExpr:
		if typed, ok := target.operand.(*variableExpr); ok {
			scope, key := r.scopeOf(typed.name)
			scope["type:"+key] = str(trace.Plain(target.name))
		}
		r.store(target.operand, v)
	case *arrayExpr:
		for _, item := range target.items {
			r.store(item, unknown)
		}
	case *memberExpr:
		r.storeEntry(target.target, r.eval(target.name), v)
	case *indexExpr:
		r.storeEntry(target.target, r.eval(target.index), v)
	}
}

// storeEntry sets an entry of a hash table. Any other change to an object makes it unknown.
func (r *runner) storeEntry(container node, key, v value) {
	table := r.eval(container)
	if table.kind == hashKind {
		r.mutate(container, table, table.with(r.text(key), v))
	} else {
		r.mutate(container, table, unknown)
	}
}

func (r *runner) mutate(container node, old, changed value) {
	switch container := container.(type) {
	case *memberExpr:
		r.mutate(container.target, r.eval(container.target), unknown)
	case *indexExpr:
		r.mutate(container.target, r.eval(container.target), unknown)
	}
	r.Record.Spend(len(old.items) >> 3)
	for _, scope := range r.State.scopes {
		for name, v := range scope {
			sameArray := old.kind == arrayKind && v.kind == arrayKind && len(v.items) == len(old.items)
			if sameArray || old.table != nil && v.table == old.table {
				scope[name] = changed
			}
		}
	}
}

func (r *runner) cast(name string, v value) value {
	switch {
	case name == "string":
		return str(r.text(v))
	case name == "bool" || name == "boolean" || name == "switch":
		return boolean(v.truth())
	case name == "int" || name == "int32" || name == "long":
		return number(v.text)
	case name == "" || name == "object" || (name == "ordered" || name == "hashtable") && v.kind == hashKind:
		return v
	case (name == "array" || name == "string[]" || name == "object[]") && v.kind != null:
		return array(v.unrolled())
	}
	return unknown
}

func index(target, key value) value {
	switch {
	case target.kind == hashKind && key.known():
		if i := target.find(key.text.String()); i >= 0 {
			return target.items[i]
		}
		return value{}
	case target.kind != arrayKind || key.kind != intKind || !target.counted():
		return unknown
	case key.n < -len(target.items) || key.n >= len(target.items):
		return value{}
	case key.n < 0:
		return target.items[len(target.items)+key.n]
	}
	return target.items[key.n]
}
