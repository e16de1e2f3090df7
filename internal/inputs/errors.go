package inputs

// This file says why a file cannot be used, and what the user can do about it. If other files can be used, the error
// becomes a gap, which is the report's note of something that could not be checked.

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
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/printable"
)

// Advice that several errors give.
const (
	saveWhole    = `Run the command again, and save its whole output with "> FILE".`
	useJSON      = "Run the command again with --output json."
	unpackIt     = "Unpack it first."
	checkTheFile = "Check that it is the right file."
	whatIsRead   = "Run analyze with a node's log, user data, kubectl's output, a tool's error, a bundle, " +
		"a Terraform plan as JSON, or the source files of Terraform, eksctl or CloudFormation."
)

var errUnpacksTooLarge = fmt.Errorf("it unpacks to more than %d GB, or to more than %d times its size",
	maxUnpacked>>30, maxRatio)

// errTwoNodes stops the whole run and not only one file, because the facts of two machines are already mixed.
var errTwoNodes = errors.New("the files of one run must describe one node. Analyze each node separately")

// unrecognised returns the error for a file that is none of the kinds that analyze reads.
func unrecognised(name, problem, advice string) error {
	return &intake.InputError{Name: name, Problem: problem, Advice: advice, Unrecognised: true}
}

func isUnrecognised(err error) bool {
	inputError, ok := errors.AsType[*intake.InputError](err)
	return ok && inputError.Unrecognised
}

// readError explains a failed read of a file that may be compressed.
func readError(name string, err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, errUnpacksTooLarge):
		return intake.CannotUse(name, errUnpacksTooLarge.Error(), "Unpack it, and pass only the node's logs.")
	case corrupt,
		errors.Is(err, io.ErrUnexpectedEOF),
		errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader),
		errors.Is(err, zip.ErrChecksum), errors.Is(err, zip.ErrFormat),
		errors.Is(err, tar.ErrHeader):
		return intake.CannotUse(name, "it is cut short or damaged", "Copy or download it again.")
	}
	return cannotRead(name, err)
}

// cannotRead explains an error of the file system.
func cannotRead(name string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	problem := fmt.Sprintf("it cannot be read (%v)", err)
	return intake.CannotUse(printable.Line(name), problem, "Check the path and its permissions.")
}

// notText returns the error for a binary file. The first bytes of its content show what it is.
func notText(name, content string) error {
	switch {
	case strings.HasPrefix(content, "ElfFile\x00"):
		return unrecognised(name, "it is a binary Windows event log",
			`Export it with "Get-WinEvent -Path FILE | Export-Csv events.csv".`)
	case strings.HasPrefix(content, "LPKSHHRH"):
		return unrecognised(name, "it is a binary journal", `Print it with "journalctl --file FILE".`)
	case lex.HasPrefix(content, "\xfd7zXZ", "BZh", "\x28\xb5\x2f\xfd", "7z\xbc"): // xz, bzip2, zstd and 7-Zip
		return unrecognised(name, "it is compressed, but not with gzip or zip", unpackIt)
	}
	return unrecognised(name, "it is binary, or text in another encoding such as UTF-16 without a byte order mark",
		"If it is text, save it as UTF-8.")
}

// notEvidence returns the error for a text of no known kind, with advice for the mistakes that people often make.
func notEvidence(name, text string) error {
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "-----") && strings.Contains(text, "|  "):
		return unrecognised(name, "it is a table of the AWS CLI that analyze does not read", useJSON)
	case start == "None" || start == "null":
		return unrecognised(name, "it holds only "+start+", so the AWS CLI found no value",
			"Check the command's --query.")
	case strings.Contains(text, `"schemaVersion"`) && strings.Contains(text, `"findings"`):
		return unrecognised(name, "it is a report, not evidence",
			"Run analyze with the bundle or the files that the report was made from.")
	}
	return unrecognised(name, "it holds no evidence about a node", whatIsRead)
}

// skip records that a file was not read. The error may be about one file inside it, which the gap then shows.
func (r *reader) skip(file string, err error) {
	if inputError, ok := errors.AsType[*intake.InputError](err); ok {
		file = inputError.Name
	}
	r.gaps = append(r.gaps, gapFor(file, err))
}

// gapFor makes the gap for input that was not read. It is essential, which makes the verdict inconclusive, because the
// input may have shown a fault.
func gapFor(source string, err error) evidence.Gap {
	gap := evidence.Gap{Source: source, Reason: err.Error(), Essential: true}
	if inputError, ok := errors.AsType[*intake.InputError](err); ok {
		gap.Reason = inputError.Problem
		gap.Hint = inputError.Advice
	}
	return gap
}
