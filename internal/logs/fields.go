package logs

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// maxFieldLines bounds the lines of one record that is printed as fields.
const maxFieldLines = 120

var (
	verboseStart = regexp.MustCompile(`^` + weekday + ` \d{4}-.* \[s=[0-9a-f]+;`)
	verboseField = regexp.MustCompile(`^ *([A-Z_][A-Z_0-9]*)=`)
)

// jsonRecord holds the fields of journalctl -o json, of an event after ConvertTo-Json, and of what
// CloudWatch and Fluent Bit make of a line.
type jsonRecord struct {
	// Message matches MESSAGE too. The journal gives an array of bytes where it is not plain text.
	Message    json.RawMessage `json:"message"`
	Realtime   string          `json:"__REALTIME_TIMESTAMP"`
	Identifier string          `json:"SYSLOG_IDENTIFIER"`
	Unit       string          `json:"_SYSTEMD_UNIT"`
	BootID     string          `json:"_BOOT_ID"`
	Host       string          `json:"_HOSTNAME"`
	Process    string          `json:"_PID"`

	TimeCreated, TimeGenerated, ProviderName, Source string

	exportedJSON
}

// fieldReader reads records that are printed as fields.
type fieldReader struct {
	// row holds the fields so far of a row of Logs Insights, each of which is an object of its own.
	row export
}

// read takes the record that starts at the first line, and says how many lines it took.
func (f *fieldReader) read(lines []evidence.Line) ([]record, int) {
	text := lines[0].Text
	switch {
	case strings.HasPrefix(strings.TrimLeft(text, " "), "{") && !lex.HasPrefix(text, `{"level":`, `{"ts":`):
		return f.readJSON(lines)
	case strings.HasPrefix(text, "__CURSOR="), strings.Contains(text, " [s=") && verboseStart.MatchString(text):
		return readVerbose(lines)
	}
	return nil, 0
}

func (f *fieldReader) readJSON(lines []evidence.Line) ([]record, int) {
	object := lines[0].Text
	used := 1
	cited := lines[0]
	if strings.TrimSpace(object) == "{" {
		parts := []string{object}
		closing := strings.Replace(object, "{", "}", 1)
		for ; !strings.HasPrefix(parts[used-1], closing); used++ {
			if used == min(len(lines), maxFieldLines) || lines[used].Text == object {
				return nil, 0
			}
			if parts = append(parts, lines[used].Text); lex.Contains(lines[used].Text, `"MESSAGE"`, `"Message"`, `message"`, `"value"`, `"log"`) {
				cited = lines[used]
			}
		}
		object = strings.Join(parts, "")
	}
	fields, ok := parseJSON(object)
	if !ok {
		return nil, 0
	}
	if fields.Field != "" {
		return f.readInsightsField(cited, fields.Field, fields.Value), used
	}
	r, ok := fields.record(cited)
	if !ok {
		return nil, 0
	}
	return []record{r}, used
}

// parseJSON keeps the fields that have the expected types, as shippers differ in the rest.
func parseJSON(object string) (jsonRecord, bool) {
	var fields jsonRecord
	err := json.Unmarshal([]byte(strings.TrimRight(object, ", ")), &fields)
	_, otherType := errors.AsType[*json.UnmarshalTypeError](err)
	return fields, err == nil || otherType
}

func (j jsonRecord) record(cited evidence.Line) (record, bool) {
	var message string
	var raw []byte
	if json.Unmarshal(j.Message, &message) != nil && json.Unmarshal(j.Message, &raw) == nil {
		message = spelledColour.ReplaceAllString(strings.ReplaceAll(strings.ToValidUTF8(string(raw), ""), "\x1b", ""), "")
	}
	if when := cmp.Or(j.TimeCreated, j.TimeGenerated); when != "" {
		return newEvent(cited, when, cmp.Or(j.ProviderName, j.Source), oneLine(message)), true
	}
	if j.Realtime != "" {
		return journalRecord(cited, microseconds(j.Realtime), map[string]string{
			"SYSLOG_IDENTIFIER": j.Identifier, "_SYSTEMD_UNIT": j.Unit, "_BOOT_ID": j.BootID,
			"_HOSTNAME": j.Host, "_PID": j.Process, "MESSAGE": oneLine(message),
		}), true
	}
	row := j.export(message)
	return row.record(cited), row.message != ""
}

func oneLine(message string) string {
	return strings.Join(strings.FieldsFunc(message, func(r rune) bool { return r == '\r' || r == '\n' }), " ")
}

// readVerbose reads a record of journalctl -o verbose or -o export.
func readVerbose(lines []evidence.Line) ([]record, int) {
	when, _ := cutStamp(lines[0].Text)
	fields := map[string]string{}
	cited := lines[0]
	used := 1
	name := ""
	for ; used < min(len(lines), maxFieldLines); used++ {
		text := lines[used].Text
		if match := verboseField.FindStringSubmatch(text); match != nil && match[1] != "__CURSOR" {
			name = match[1]
			if fields[name] = text[len(match[0]):]; name == "MESSAGE" {
				cited = lines[used]
			}
		} else if strings.HasPrefix(text, "     ") {
			fields[name] += " " + strings.TrimSpace(text)
		} else {
			break
		}
	}
	if when.clock == unstamped {
		when = microseconds(fields["__REALTIME_TIMESTAMP"])
	}
	return []record{journalRecord(cited, when, fields)}, used
}

func microseconds(text string) stamp { return parseUnix(text + "e-6") }

func journalRecord(line evidence.Line, when stamp, fields map[string]string) record {
	r := record{line: line, lastLine: line.Number, message: fields["MESSAGE"], host: fields["_HOSTNAME"], bootID: fields["_BOOT_ID"]}
	r.note(when)
	r.setTag(cmp.Or(fields["SYSLOG_IDENTIFIER"], fields["_SYSTEMD_UNIT"]), fields["_PID"])
	r.readMessage(r.message)
	return r
}
