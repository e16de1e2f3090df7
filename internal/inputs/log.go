package inputs

// This file recognises and reads the logs of a node. Each function takes a piece, which is a whole file if p.file is
// set, and otherwise one block of a ticket or a transcript.

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/nodeoutput"
)

// isLog reports whether a text is a log. Unlike logs.Is, it does not accept a script.
func isLog(text string) bool { return logs.Is(text) && !boot.IsUserData(text) }

func isNodeLog(p piece) bool {
	if p.file != nil {
		return logs.Is(p.verbatim)
	}
	// A piece that does not look like a log on its own may still be a part of a transcript that does.
	// ticket.log is nil for a text of one sentence, which is never taken for a log.
	return p.ticket.log != nil && (p.ticket.allIsLog || isLog(p.command+"\n"+p.text))
}

func (r *reader) readNodeLog(p piece) error {
	if p.file != nil {
		return r.addLog(p.source, p.file.contents())
	}
	p.ticket.addToLog(p)
	return nil
}

// addLog adds a log of the node, masked and cut down to an excerpt.
func (r *reader) addLog(name string, in io.Reader) error {
	log, err := r.evidenceReader.Log(name, in)
	if err != nil {
		return readError(name, err)
	}
	r.node.instance.Logs = append(r.node.instance.Logs, log)
	r.node.file = name
	return nil
}

// readWithoutNULRuns reads a file in which a crash has left long runs of NUL bytes.
func (r *reader) readWithoutNULRuns(p piece) error {
	return r.readStream(p.source, intake.ShortenNULRuns(p.file.contents()), p.depth)
}

// eventJSON matches a key of a log in JSON, such as `"__REALTIME_TIMESTAMP":`. It knows the journal, Windows
// events and CloudWatch.
var eventJSON = regexp.MustCompile(`"(?:__REALTIME_TIMESTAMP|__CURSOR|TimeCreated|TimeGenerated|level|ts|@message|` +
	`ingestionTime|systemd_unit|log)" ?:|"field" ?: ?"@`)

// isOneLineExport reports whether a file is many records of a log in one line of JSON, as an API or jq -c prints them.
func isOneLineExport(p piece) bool {
	text := strings.TrimSpace(p.verbatim)
	isList := lex.HasPrefix(text, `[{"`, `[[{"`, `{"events":`, `{"results":`)
	return p.file != nil && isList && !strings.Contains(text, "\n") && eventJSON.MatchString(textStart(text))
}

// readOneLineExport indents the JSON, so that each record has lines of its own for a finding to quote.
func (r *reader) readOneLineExport(p piece) error {
	const advice = "Export a shorter period, or indent the file with jq."
	data, err := p.file.readAll(intake.Decode(p.file.contents()), advice)
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, data, "", " "); err != nil {
		return intake.CannotUse(p.source, "its JSON is cut short or damaged", saveWhole)
	}
	return r.addLog(p.source, &indented)
}

// isNodeOutput reports whether a file was written by the script that "eksjoin-doctor script" prints.
func isNodeOutput(p piece) bool { return p.file != nil && nodeoutput.Is([]byte(p.verbatim)) }

func (r *reader) readNodeOutput(p piece) error {
	nodeLogs, machine, err := nodeoutput.Parse(p.source, intake.Decode(p.file.contents()))
	if err != nil {
		return intake.CannotUse(p.source, err.Error(), "")
	}
	for _, log := range nodeLogs {
		r.node.instance.Logs = append(r.node.instance.Logs, r.evidenceReader.Excerpt(log))
	}
	r.node.file = p.source
	if machine != nil {
		r.node.instance.Machine = machine
	}
	return nil
}
