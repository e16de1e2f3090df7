package logs

// This file reads logs that are printed as named fields: JSON, and journalctl -o verbose or -o export. Each becomes a
// [record], which is one parsed message.

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// maxFieldLines is the most lines that one record may take.
const maxFieldLines = 120

var (
	// verboseStart matches the first line of a record of journalctl -o verbose: "Tue 2025-06-03 11:46:09 UTC [s=9f3a;".
	verboseStart = regexp.MustCompile(`^` + weekday + ` \d{4}-.* \[s=[0-9a-f]+;`)
	// verboseField matches the start of one of its fields, such as "    _PID=".
	verboseField = regexp.MustCompile(`^ *([A-Z_][A-Z_0-9]*)=`)
)

// jsonRecord holds the fields of journalctl -o json, of an event after ConvertTo-Json, and of what
// CloudWatch and Fluent Bit make of a line.
type jsonRecord struct {
	// Message also takes the journal's MESSAGE, because encoding/json ignores case.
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

// readFields reads a record that is printed as fields, and starts at the first line. It returns the number of lines
// that it used, which is 0 if the line starts no such record.
func readFields(lines []evidence.Line) ([]record, int) {
	text := lines[0].Text
	switch {
	// JSON from the zap logger is a program's own message, and is read as a plain line.
	case strings.HasPrefix(strings.TrimLeft(text, " "), "{") && !isZapJSON(text):
		return readJSON(lines)
	case strings.HasPrefix(text, "__CURSOR="), strings.Contains(text, " [s=") && verboseStart.MatchString(text):
		return readVerbose(lines)
	}
	return nil, 0
}

// readJSON reads a record that is one JSON object, or a row of CloudWatch Logs Insights.
func readJSON(lines []evidence.Line) ([]record, int) {
	fields, cited, used := readObject(lines)
	if used == 0 {
		return nil, 0
	}
	if fields.Field != "" {
		return readInsightsRow(lines)
	}
	r, ok := fields.record(cited)
	if !ok {
		return nil, 0
	}
	return []record{r}, used
}

// readObject reads the JSON object that starts at the first line, and may span several. cited is the line that holds
// its message, which a finding quotes. used is 0 if the line starts no object.
func readObject(lines []evidence.Line) (fields jsonRecord, cited evidence.Line, used int) {
	used = objectLength(lines)
	var object strings.Builder
	cited = lines[0]
	for _, line := range lines[:used] {
		object.WriteString(line.Text)
		if lex.Contains(line.Text, `"MESSAGE"`, `"Message"`, `message"`, `"value"`, `"log"`) {
			cited = line
		}
	}
	fields, ok := parseJSON(object.String())
	if !ok {
		return jsonRecord{}, cited, 0
	}
	return fields, cited, used
}

// objectLength counts the lines of the JSON object that starts at the first line. It is 0 if the object never ends.
func objectLength(lines []evidence.Line) int {
	opening := lines[0].Text
	if strings.TrimSpace(opening) != "{" {
		return 1
	}
	// The closing brace has the same indentation as the opening one.
	closing := strings.Replace(opening, "{", "}", 1)
	for i, line := range lines[1:min(len(lines), maxFieldLines)] {
		if line.Text == opening {
			break
		}
		if strings.HasPrefix(line.Text, closing) {
			return i + 2 // i counts from the second line, and the closing line is included.
		}
	}
	return 0
}

// parseJSON decodes an object. A field of an unexpected type is skipped, because log shippers differ in their
// types.
func parseJSON(object string) (jsonRecord, bool) {
	var fields jsonRecord
	err := json.Unmarshal([]byte(strings.TrimRight(object, ", ")), &fields)
	_, otherType := errors.AsType[*json.UnmarshalTypeError](err)
	return fields, err == nil || otherType
}

// record makes a record of a Windows event, a journal entry or an exported line. It reports false for other objects.
func (j jsonRecord) record(cited evidence.Line) (record, bool) {
	message := j.messageText()
	if when := cmp.Or(j.TimeCreated, j.TimeGenerated); when != "" {
		return newEvent(cited, when, cmp.Or(j.ProviderName, j.Source), oneLine(message)), true
	}
	if j.Realtime != "" {
		return journalRecord(cited, microseconds(j.Realtime), map[string]string{
			"SYSLOG_IDENTIFIER": j.Identifier,
			"_SYSTEMD_UNIT":     j.Unit,
			"_BOOT_ID":          j.BootID,
			"_HOSTNAME":         j.Host,
			"_PID":              j.Process,
			"MESSAGE":           oneLine(message),
		}), true
	}
	row := j.export(message)
	return row.record(cited), row.message != ""
}

// messageText returns the message as text. The journal writes a message with colours as an array of bytes.
func (j jsonRecord) messageText() string {
	var text string
	if json.Unmarshal(j.Message, &text) == nil {
		return text
	}
	var raw []byte
	if json.Unmarshal(j.Message, &raw) != nil {
		return ""
	}
	text = strings.ToValidUTF8(string(raw), "")
	text = strings.ReplaceAll(text, "\x1b", "")
	return brokenColourCode.ReplaceAllString(text, "")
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
			fields[name] = text[len(match[0]):]
			if name == "MESSAGE" {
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

// microseconds reads a count of microseconds since 1970. The exponent turns it into seconds.
func microseconds(text string) stamp { return parseUnix(text + "e-6") }

func journalRecord(line evidence.Line, when stamp, fields map[string]string) record {
	r := record{
		line:     line,
		lastLine: line.Number,
		message:  fields["MESSAGE"],
		host:     fields["_HOSTNAME"],
		bootID:   fields["_BOOT_ID"],
	}
	r.addStamp(when)
	r.setTag(cmp.Or(fields["SYSLOG_IDENTIFIER"], fields["_SYSTEMD_UNIT"]), fields["_PID"])
	r.readMessage(r.message)
	return r
}
