package errkind

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file reads which program or file a "not found" error is about.

// readPath sets the program or file that is missing. The words that say so are at message[start:end].
func (c *Cause) readPath(message string, start, end int) {
	const lookAhead = 300
	before := strings.TrimRight(message[:start], ": ")
	after := strings.Fields(message[end:min(len(message), end+lookAhead)])
	// Only the phrase "exec: executable " ends in a space.
	pathFollowsWords := strings.HasSuffix(c.Words, " ") && len(after) > 0
	isPythonError := len(after) > 1 && after[0] == ":" && strings.HasPrefix(after[1], "'")
	switch {
	case strings.HasSuffix(before, "connect") && isRuntimeSocket(message):
		// A missing socket means that the container runtime is not running.
		c.Kind = Refused
		c.Peer = Runtime
		return
	case pathFollowsWords:
		// client-go says "exec: executable NAME not found", but also "exec: executable NAME failed".
		if len(after) < 3 || after[1] != "not" {
			*c = Cause{}
			return
		}
		c.Path = after[0]
	case isPythonError: // No such file or directory: 'PATH'
		c.Path = after[1]
	default: // PATH: no such file or directory
		c.Path = before[strings.LastIndexByte(before, ' ')+1:]
	}
	c.Path = strings.Trim(c.Path, `"'‘’\`)
	// These words show that the missing file was to be run.
	if lex.Contains(before, "fork/exec ", "spawning ", "locate executable ") {
		c.Kind = MissingProgram
	}
	if c.Kind == MissingFile && !strings.Contains(c.Path, "/") {
		c.Path = "" // Without a slash, it is probably just the last word before the error.
	}
}
