package errkind

import (
	"eksjoin-doctor/internal/keywords"
)

// This file lists what programs print for each kind of error.

// phrase is what programs print for a kind of error.
type phrase struct {
	text string
	kind Kind
	// isWrapper marks words that programs also put around a more exact error. They count only if there is none.
	isWrapper bool
}

// Any server may answer with these HTTP statuses. We know what they mean only if the server is a registry.
const (
	unauthorized = "401 Unauthorized"
	forbidden    = "403 Forbidden"
)

var phrases = []phrase{
	{text: "not authorized to perform", kind: Denied},
	{text: "UnauthorizedOperation", kind: Denied},
	{text: "AccessDenied", kind: Denied},

	{text: "no such host", kind: NoSuchHost},
	{text: "server misbehaving", kind: NoSuchHost},
	{text: "could not resolve", kind: NoSuchHost},
	{text: "could not be resolved", kind: NoSuchHost},
	{text: "couldn't resolve host", kind: NoSuchHost},
	{text: "unable to resolve host address", kind: NoSuchHost},
	{text: "name or service not known", kind: NoSuchHost},
	{text: "failure in name resolution", kind: NoSuchHost},
	{text: "temporary failure resolving", kind: NoSuchHost},
	{text: "NameResolutionFailure", kind: NoSuchHost},
	{text: "name resolution failure", kind: NoSuchHost},
	{text: "failed to lookup address", kind: NoSuchHost},

	{text: "i/o timeout", kind: TimedOut},
	{text: "connection timed out", kind: TimedOut},
	{text: "connect timeout", kind: TimedOut},
	{text: "read timeout", kind: TimedOut},
	{text: "TLS handshake timeout", kind: TimedOut},
	{text: "Client.Timeout", kind: TimedOut},
	{text: "canceled while waiting for connection", kind: TimedOut},
	{text: "timeout was reached", kind: TimedOut},
	{text: "deadline exceeded", kind: TimedOut, isWrapper: true},
	{text: "timed out", kind: TimedOut, isWrapper: true},

	{text: "connection refused", kind: Refused},
	{text: "actively refused", kind: Refused},
	{text: "connection reset by peer", kind: Refused},
	{text: "network is unreachable", kind: Refused},
	{text: "no route to host", kind: Refused},
	{text: "client connection lost", kind: Refused},
	{text: "ConnectFailure", kind: Refused, isWrapper: true},
	{text: "could not connect", kind: Refused, isWrapper: true},
	{text: "couldn't connect", kind: Refused, isWrapper: true},
	{text: "cannot connect", kind: Refused, isWrapper: true},
	{text: "unable to connect", kind: Refused, isWrapper: true},
	{text: "failed to connect", kind: Refused, isWrapper: true},

	{text: "x509: ", kind: BadCertificate},
	{text: "certificate verify failed", kind: BadCertificate},
	{text: "SSL certificate problem", kind: BadCertificate},
	{text: "invalid peer certificate", kind: BadCertificate},

	{text: "unable to locate credentials", kind: NoCredentials},
	{text: "no EC2 IMDS role found", kind: NoCredentials, isWrapper: true},
	{text: "no EC2 instance role found", kind: NoCredentials, isWrapper: true},
	{text: "NoCredentialProviders", kind: NoCredentials, isWrapper: true},
	{text: "no basic auth credentials", kind: NoCredentials},
	{text: unauthorized, kind: NoCredentials, isWrapper: true},
	{text: forbidden, kind: NoCredentials, isWrapper: true},
	{text: "InvalidIdentityToken", kind: NoCredentials},
	{text: "failed to retrieve credentials", kind: NoCredentials, isWrapper: true},

	{text: "must specify a region", kind: NoRegion},
	{text: "MissingRegion", kind: NoRegion},

	{text: "no space left on device", kind: NoSpace},
	{text: "not enough space on the disk", kind: NoSpace},

	{text: "command not found", kind: MissingProgram},
	{text: "executable file not found", kind: MissingProgram},
	{text: "exec: executable ", kind: MissingProgram},
	{text: "no such file or directory", kind: MissingFile},
}

var phraseSet = keywords.New(Words())

// Words lists what programs print for the errors that [Of] knows.
func Words() []string {
	words := make([]string, len(phrases))
	for i, p := range phrases {
		words[i] = p.text
	}
	return words
}
