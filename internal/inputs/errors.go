package inputs

// This file says why a file cannot be used, and what the user can do about it.

import (
	"archive/tar"
	"archive/zip"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/printable"
)

var errUnpacksTooLarge = fmt.Errorf("it unpacks to over %d GB, or over %d times its size", maxUnpacked>>30, maxRatio)

// errTwoNodes stops the whole run and not only one file, because the facts of two machines are already mixed.
var errTwoNodes = errors.New("files given together describe one node: analyze each on its own")

// errUnrecognised marks a file that is none of the kinds that analyze reads.
var errUnrecognised = errors.New("is not recognised")

const saveWhole = "save the command's whole output to a file with >"

const whatIsRead = "give a tool's error, kubectl's output, user data, a node's log, a bundle, " +
	"a Terraform plan as JSON, or the source of Terraform, eksctl or CloudFormation"

func unrecognised(name, why string) error {
	return fmt.Errorf("%s %w, because %s", name, errUnrecognised, why)
}

// readError explains a failed read of a file that may be compressed, and says what to do about it.
func readError(name string, err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, errUnpacksTooLarge):
		return fmt.Errorf("%s is refused, because %w: unpack it, and give the logs that matter", name, errUnpacksTooLarge)
	case corrupt,
		errors.Is(err, io.ErrUnexpectedEOF),
		errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader),
		errors.Is(err, zip.ErrChecksum), errors.Is(err, zip.ErrFormat),
		errors.Is(err, tar.ErrHeader):
		return fmt.Errorf("%s is cut short or damaged: copy or download it again", name)
	}
	return cannotRead(name, err)
}

func cannotRead(name string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot read %s (%w): check the path and its permissions", printable.Line(name), err)
}

// whyNotText says what a binary file is, by its first bytes, and what to do with it.
func whyNotText(text string) string {
	switch {
	case strings.HasPrefix(text, "ElfFile\x00"):
		return "it is a binary Windows event log: export it with Get-WinEvent -Path FILE | Export-Csv events.csv"
	case strings.HasPrefix(text, "LPKSHHRH"):
		return "it is a binary journal: print it with journalctl --file FILE"
	case lex.HasPrefix(text, "\xfd7zXZ", "BZh", "\x28\xb5\x2f\xfd", "7z\xbc"): // xz, bzip2, zstd and 7-Zip
		return "it is compressed with something other than gzip or zip: unpack it first"
	}
	return "it is binary, or text in UTF-16 without a byte order mark or in another encoding: save it as UTF-8"
}

// whyUnknown says why a text cannot be used, with advice for the mistakes that people often make.
func whyUnknown(text string) string {
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "-----") && strings.Contains(text, "|  "):
		return "it is a table of the AWS CLI: run the command again with --output json"
	case start == "None" || start == "null":
		return "it holds the AWS CLI's answer for no value: check the command's --query"
	case strings.Contains(text, `"schemaVersion"`) && strings.Contains(text, `"findings"`):
		return "it is a report, not evidence: give the bundle or the files that it was made from"
	}
	return "it holds no evidence of a node: " + whatIsRead
}

// skip records that some input was not read.
func (r *reader) skip(source, message string) {
	r.gaps = append(r.gaps, skipped(source, message))
}

// skipped makes the gap for input that was not read. It is essential, because the input may have shown a fault.
// The message may end in a colon and what to do.
func skipped(source, message string) evidence.Gap {
	gap := evidence.Gap{Source: source, Reason: message, Essential: true}
	if at := strings.LastIndex(message, ": "); at >= 0 && !strings.HasSuffix(message, ": ") {
		hint := message[at+len(": "):]
		gap.Reason = message[:at]
		gap.Hint = strings.ToUpper(hint[:1]) + hint[1:] + "."
	}
	return gap
}
