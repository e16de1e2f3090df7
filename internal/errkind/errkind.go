// Package errkind reads the cause at the end of an error's chain, whichever program wrapped it.
package errkind

import (
	"eksjoin-doctor/internal/lex"
)

// Kind is what went wrong. Each kind is one bit, so that a value can stand for several.
type Kind uint16

// The kinds. The zero Kind is an error that none of them fits.
const (
	// Denied is IAM's refusal of an action.
	Denied Kind = 1 << iota
	NoSuchHost
	TimedOut
	// Refused is a connection that fails at once: refused, reset, or with no route.
	Refused
	BadCertificate
	NoCredentials
	NoRegion
	NoSpace
	MissingProgram
	MissingFile

	// NoConnection covers both ways in which a host with a known address cannot be reached.
	NoConnection = TimedOut | Refused
)

// Cause is the innermost error of a message. What the message does not say is empty.
type Cause struct {
	Kind Kind
	// Peer is the kind of server that the program tried to reach.
	Peer Peer
	// Words is the part of the message that shows the kind.
	Words string
	// Host is the host that the program tried to reach.
	Host string
	// Service is the AWS service at that host, such as "EC2".
	Service string
	// Action is the IAM action that was denied, such as "ec2:DescribeInstances".
	Action string
	// Policy is the kind of policy that denied it.
	Policy Policy
	// Path is the program or file that is missing.
	Path string
}

// MayHeal reports whether the error may go away by itself, as some do while a node starts.
func (c Cause) MayHeal() bool {
	if c.Kind == NoCredentials {
		return c.Peer != Registry // A role's credentials may appear a moment later. A registry's never do.
	}
	return c.Kind == 0 || c.Kind&(NoConnection|NoSuchHost|MissingFile) != 0
}

// Of classifies the innermost error of a message. That is the last one, because each wrapper adds its words in front.
func Of(message string) Cause {
	var innermost *phrase
	start := 0
	// Each reports the known phrases from left to right. A later one wins, unless it is a vague wrapper, such as
	// "timed out", that follows an exact phrase.
	phraseSet.Each(message, func(word, offset int) {
		found := &phrases[word]
		if innermost == nil || innermost.isWrapper || !found.isWrapper {
			innermost = found
			start = offset
		}
	})
	if innermost == nil {
		return Cause{}
	}
	end := start + len(innermost.text)
	cause := Cause{Kind: innermost.kind, Words: message[start:end]}
	switch cause.Kind {
	case Denied:
		cause.readDenial(message)
	case MissingProgram, MissingFile:
		cause.readPath(message, start, end)
	case NoSpace:
		if isKernelTable(message) {
			return Cause{}
		}
	default:
		cause.readPeer(message, start)
		// A 401 or a 403 means missing credentials only if it comes from a registry.
		isHTTPStatus := innermost.text == unauthorized || innermost.text == forbidden
		if isHTTPStatus && cause.Peer != Registry {
			return Cause{}
		}
	}
	return cause
}

// isKernelTable reports whether a "no space left" error is about one of the kernel's tables, and not about a disk.
func isKernelTable(message string) bool {
	return lex.Contains(message, "inotify", "watch", "/sys/fs/cgroup", "keyring", "session key")
}
