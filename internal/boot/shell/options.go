package shell

import (
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file follows the options of the set builtin, which a shell's own command line accepts too.

var optionOfLetter = map[rune]string{'e': "errexit", 'u': "nounset", 'a': "allexport"}

// applyOptions applies the options at the start of words, such as -eu or +o pipefail. It counts the words that it used.
func (r *runner) applyOptions(words []string, at trace.Span) (used int) {
	for used < len(words) && lex.HasPrefix(words[used], "-", "+") {
		word := words[used]
		used++
		if word == "--" {
			break
		}
		turnsOn := word[0] == '-'
		letters, _, _ := strings.Cut(word[1:], "-") // a long option such as --login has none
		for _, letter := range letters {
			name := optionOfLetter[letter]
			// -o takes the option's name from the next word.
			if letter == 'o' && used < len(words) {
				name = words[used]
				used++
			}
			r.State.setOption(name, turnsOn)
			if name == "pipefail" && r.State.isDash {
				r.State.status = usageStatus
				r.endEarly(trace.EarlyEnd{
					Kind: trace.Fails,
					At:   at,
					Why:  "sets pipefail, which /bin/sh (dash) does not support",
					Fix:  "Remove pipefail, or run the script with bash.",
				})
			}
		}
	}
	return used
}

func (s *state) setOption(name string, on bool) {
	switch name {
	case "errexit":
		s.options.errexit = on
	case "nounset":
		s.options.nounset = on
	case "pipefail":
		s.options.pipefail = on
	case "allexport":
		s.vars.exportAll = on
	}
}
