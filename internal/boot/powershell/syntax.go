package powershell

// This file declares the syntax tree.

// node is a statement or an expression. PowerShell lets either stand in the place of the other.
type node interface{ bounds() place }

// place is a range of bytes in the script.
type place struct{ start, end int }

func (p place) bounds() place { return p }

// The expressions.
type (
	// literal is plain text inside a string, or a name. After an escape, value differs from what is written.
	literal struct {
		place
		value string
	}
	// stringExpr is a quoted string or an unquoted word. An unquoted word that has no parts is just what is written.
	stringExpr struct {
		place
		parts                  []node
		singleQuoted, unquoted bool
	}
	numberExpr   struct{ place }
	variableExpr struct {
		place
		name string
		// braced is for ${name}, and splat is for @name.
		braced, splat bool
	}
	// groupExpr is (...), $(...) or @(...).
	groupExpr struct {
		place
		// opener is its first byte.
		opener byte
		body   []node
	}
	// arrayExpr is a, b, c.
	arrayExpr struct {
		place
		items []node
	}
	// hashExpr is @{key = value}.
	hashExpr struct {
		place
		keys, values []node
	}
	// blockExpr is a script block, the body of a function, or a whole script.
	blockExpr struct {
		place
		params []parameter
		body   []node
	}
	// typeExpr is [Name]. The name is in lower case, and has no "system." before it.
	typeExpr struct {
		place
		name string
	}
	// castExpr is [Name]operand. The name is as in typeExpr.
	castExpr struct {
		place
		name    string
		operand node
	}
	unaryExpr struct {
		place
		// op is in lower case. One that is a word, such as -not, has no dash.
		op      string
		operand node
	}
	binaryExpr struct {
		place
		// op is written as in unaryExpr.
		op          string
		left, right node
	}
	// memberExpr is target.name or target::name, with or without arguments.
	memberExpr struct {
		place
		target, name node
		isCall       bool
		args         []node
	}
	// indexExpr is target[index].
	indexExpr struct {
		place
		target, index node
	}
	// parameterExpr is -Name or -Name:value among a command's arguments.
	parameterExpr struct {
		place
		// value is nil if there is no colon.
		value node
	}
)

// The statements.
type (
	command struct {
		place
		// operator is the & or the . before the name, or 0.
		operator byte
		name     node
		args     []node
	}
	pipeline struct {
		place
		elements []node
		// file receives the output. It is nil unless the output is redirected.
		file node
		mode writeMode
	}
	assignment struct {
		place
		target, value node
		// op is =, += or the like.
		op string
	}
	ifStmt struct {
		place
		condition node
		then      []node
		// otherwise is the else block. An elseif is an ifStmt inside it.
		otherwise []node
	}
	// foreachStmt is foreach ($name in items).
	foreachStmt struct {
		place
		name  string
		items node
		body  []node
		// label is the name by which a break or continue refers to the loop, or "".
		label string
	}
	// loopStmt is for, while and do.
	loopStmt struct {
		place
		// Any of these may be nil.
		init, condition, step node
		body                  []node
		// bodyFirst is for do, and until is for do ... until.
		bodyFirst, until bool
		label            string
	}
	switchStmt struct {
		place
		subject node
		// hasOptions says that an option, such as -Regex, changes how the cases match.
		hasOptions bool
		cases      []switchCase
		label      string
	}
	tryStmt struct {
		place
		body, finally []node
		// catches holds the body of each catch.
		catches [][]node
	}
	functionStmt struct {
		place
		name  string
		block *blockExpr
	}
	// jumpStmt is return, exit, throw, break or continue.
	jumpStmt struct {
		place
		keyword string
		// value may be nil.
		value node
		// label is the loop that a break or continue refers to, or "".
		label string
	}
	// trapStmt handles the errors of all the statements in the same block.
	trapStmt struct {
		place
		// hasType says that it handles only one type of error.
		hasType bool
		body    []node
	}
	// namedBlock is a function's begin, process or end block.
	namedBlock struct {
		place
		keyword string
		body    []node
	}
	// declaration is class, enum, using or the like. Its inside is not parsed.
	declaration struct {
		place
		// name is the word after the keyword.
		keyword, name string
	}
)

type switchCase struct {
	condition node
	body      []node
}

// parameter is a parameter that a function or script declares. Its names are in lower case.
type parameter struct {
	name, typeName string
	// defaultValue may be nil.
	defaultValue node
}

func (p parameter) isSwitch() bool { return p.typeName == "switch" }
