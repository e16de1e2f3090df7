package redact

import (
	"strings"
)

// This file holds the first pass over the scripts, which masks nothing. It collects the names that are no secret, and
// the variables whose values the node's bootstrap reads. The second pass leaves those unmasked.

// Names is what the scripts of a snapshot show to be no secret, and how their variables reach the
// bootstrap.It lets a script and its trace be masked alike.
type Names struct {
	// public holds the programs, packages and files that a script names, and the bootstrap's values.
	public map[string]bool
	// variables holds the trust that a variable's use gives its value, by its name in lower case.
	variables map[string]trust
	// sources holds, for each variable that is assigned, those that go into it.
	sources map[string][]string
	// programs holds the variables that name a bootstrap program, and functions those that are declared.
	programs, functions map[string]bool
	// passesArguments says that the bootstrap reads a value which a function is given.
	passesArguments bool
}

// NewNames returns names that know of no script yet.
func NewNames() *Names {
	return &Names{
		public: map[string]bool{}, variables: map[string]trust{}, sources: map[string][]string{},
		programs: map[string]bool{}, functions: map[string]bool{},
	}
}

// AddPublic records that a name, and each of its parts, is no secret. An example is the name of a group or a role.
func (n *Names) AddPublic(text string) {
	for _, token := range runs(text, isNameByte) {
		n.public[token] = true
		for part := range strings.SplitSeq(token, ".") {
			n.public[part] = true
			first, _, _ := strings.Cut(part, "-") // the vendor in a package's name
			n.public[first] = true
		}
	}
}

// Study reads user data. It must see each text before any is masked.
func (n *Names) Study(userData string) {
	readEncoded := func(text string) string {
		s := newScript(text, n, toStudy)
		s.encoded = true
		s.readDocument()
		return text
	}
	// What a variable is for shows only where it is used, so its value is known on the second reading.
	for range 2 {
		newScript(userData, n, toStudy).readDocument()
		RewriteEncoded(userData, readEncoded)
		n.propagateTrust()
		if len(n.variables) == 0 {
			return
		}
	}
}

// propagateTrust hands each variable's trust on to those that go into it.
func (n *Names) propagateTrust() {
	var queue []string
	for name := range n.variables {
		queue = append(queue, name)
	}
	for len(queue) > 0 {
		name := queue[0]
		queue = queue[1:]
		// $1, $@ and $args are the arguments of a function.
		isArgument := strings.Trim(name, "123456789@*") == "" || name == "args"
		n.passesArguments = n.passesArguments || (isArgument && n.variables[name] == keepAll)
		for _, source := range n.sources[name] {
			if n.variables[source] < n.variables[name] {
				n.variables[source] = n.variables[name]
				queue = append(queue, source)
			}
		}
	}
}
