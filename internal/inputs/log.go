package inputs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/nodeoutput"
)

func isLog(text string) bool { return logs.Is(text) && !boot.IsUserData(text) }

func isNodeLog(p piece) bool {
	if p.file != nil {
		return logs.Is(p.exact)
	}
	// What cannot be placed alone may still be part of a transcript's log.
	return p.within.log != nil && (p.within.allIsLog || isLog(p.command+"\n"+p.text))
}

func (r *reader) nodeLog(p piece) error {
	if p.file != nil {
		return r.addLog(p.source, p.file.all())
	}
	p.within.addToLog(p)
	return nil
}

func (r *reader) addLog(name string, in io.Reader) error {
	log, err := r.evidenceReader.Log(name, in)
	if err != nil {
		return readError(name, err)
	}
	r.instance.Logs = append(r.instance.Logs, log)
	r.nodeFile = name
	return nil
}

// withoutNULRuns reads a file that a crash left holes in.
func (r *reader) withoutNULRuns(p piece) error {
	return r.stream(p.source, intake.ShortenNULRuns(p.file.all()), p.depth)
}

// eventJSON matches a journal, Windows events or an export of CloudWatch as JSON, which is streamed as a log.
var eventJSON = regexp.MustCompile(`"(?:__REALTIME_TIMESTAMP|__CURSOR|TimeCreated|TimeGenerated|level|ts|@message|` +
	`ingestionTime|systemd_unit|log)" ?:|"field" ?: ?"@`)

// isOneLineExport says whether a file is many records of a log in one line of JSON, as an API or jq -c prints them.
func isOneLineExport(p piece) bool {
	text := strings.TrimSpace(p.exact)
	isList := lex.HasPrefix(text, `[{"`, `[[{"`, `{"events":`, `{"results":`)
	return p.file != nil && isList && !strings.Contains(text, "\n") && eventJSON.MatchString(opening(text))
}

// oneLineExport gives each record lines of its own, which findings then cite.
func (r *reader) oneLineExport(p piece) error {
	data, err := p.file.inMemory(intake.Decode(p.file.all()), "export a shorter time, or indent it with jq")
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, data, "", " "); err != nil {
		return fmt.Errorf("%s is JSON that is cut short or damaged: %s", p.source, saveWhole)
	}
	return r.addLog(p.source, &indented)
}

func isNodeOutput(p piece) bool { return p.file != nil && nodeoutput.Is([]byte(p.exact)) }

func (r *reader) nodeOutput(p piece) error {
	found, machine, err := nodeoutput.Parse(p.source, intake.Decode(p.file.all()))
	if err != nil {
		return fmt.Errorf("%s: %w", p.source, err)
	}
	for _, log := range found {
		r.instance.Logs = append(r.instance.Logs, r.evidenceReader.Excerpt(log))
	}
	if r.nodeFile = p.source; machine != nil {
		r.instance.Machine = machine
	}
	return nil
}
