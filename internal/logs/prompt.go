package logs

import (
	"strings"
)

// shellPrompt matches the prompt of a shell at the start of a line.
var shellPrompt = opensWith(
	`\[[\w.-]+@[^\]]+\] ?[$#]`,        // [root@ip-10-0-1-5 ~]#
	`[\w.-]+@[\w.-]+:\S*[$#]`,         // ubuntu@host:~$
	`(?:ba)?sh-[\d.]+[$#]`,            // sh-4.2$
	`PS(?: [A-Za-z]:[^>]*| /[^>]*)?>`, // PS C:\Users>
	`[$❯](?: |$)`,                     // $
	`[\w.-]+@[\w.-]+ \S+ [%$](?: |$)`, // me@laptop src %
	`[\w.-]+:\S+ [\w.-]+\$(?: |$)`,    // laptop:src me$
	`➜ `,
	`~\S* ?[$%❯] `, // ~/src $
	`[#%] (?:sudo|journalctl|systemctl|cat|tail|aws|dmesg) `, // # journalctl, but not a comment
)

// IsPrompt reports whether a line is a shell's prompt, with or without a command.
func IsPrompt(line string) bool {
	head := lineStart(line)
	return strings.ContainsAny(head, "$#>%❯➜") && shellPrompt.MatchString(head)
}

// CommandOffset is the offset of the command that follows a prompt, or 0 for any other line.
func CommandOffset(line string) int {
	text := strings.TrimLeft(line, " \t")
	if !IsPrompt(text) {
		return 0
	}
	end := len(shellPrompt.FindString(lineStart(text)))
	if text[0] == '#' || text[0] == '%' {
		end = 1 // After these two marks, the pattern also matches the command's name.
	}
	return len(line) - len(text) + end
}
