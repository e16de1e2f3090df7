package shell

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// IsCommand says whether a line looks like a call of a common program, with arguments, such as "yum install -y jq". It
// helps to tell a script from a log or from prose.
func IsCommand(line string) bool {
	words := strings.Fields(strings.TrimPrefix(line, "sudo "))
	if len(words) < 2 {
		return false
	}
	name := words[0]
	isKnown := isUtility(name) || name == "echo" || name == "source"
	// Many programs have everyday names, so a sentence or a program's own message may start with one.
	isSentence := len(words[len(words)-1]) > 1 && lex.HasSuffix(line, ".", "?", "!", ",")
	isMessage := name != "echo" && strings.Contains(line, ": ") && !strings.ContainsAny(line, `"'`)
	return isKnown && !isSentence && !isMessage
}
