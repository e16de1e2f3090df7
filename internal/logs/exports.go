package logs

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// export is a line as CloudWatch or a log shipper passes it on, with what that knows of it.
type export struct{ when, host, unit, message string }

// exportedJSON holds the names that CloudWatch, Fluent Bit and Fluentd give to those fields.
type exportedJSON struct {
	InsightsMessage json.RawMessage `json:"@message"`
	Log             string

	InsightsTime            string `json:"@timestamp"`
	Timestamp, Time, Date   json.RawMessage
	InsightsStream          string `json:"@logStream"`
	LogStreamName, Hostname string
	SyslogHost              string `json:"host"`
	Ident                   string
	SystemdUnit             string `json:"systemd_unit"`
	Kubernetes              struct {
		Host      string
		Container string `json:"container_name"`
	}

	// Field and Value are one cell of the answer to aws logs get-query-results.
	Field, Value string
}

func (j jsonRecord) export(message string) export {
	// The console's download nests a message that is JSON itself.
	insights := string(j.InsightsMessage)
	_ = json.Unmarshal(j.InsightsMessage, &insights)
	stream := streamHost(cmp.Or(j.InsightsStream, j.LogStreamName))
	return export{
		when:    strings.Trim(cmp.Or(j.InsightsTime, string(j.Timestamp), string(j.Time), string(j.Date)), `"`),
		host:    cmp.Or(j.Hostname, j.Host, j.SyslogHost, j.Kubernetes.Host, stream),
		unit:    cmp.Or(j.Identifier, j.Ident, j.SystemdUnit, j.Unit, j.Kubernetes.Container),
		message: cmp.Or(message, insights, j.Log),
	}
}

func (f *fieldReader) readInsightsField(line evidence.Line, name, value string) []record {
	switch strings.TrimPrefix(name, "@") {
	case "timestamp":
		f.row.when = value
	case "logStream":
		f.row.host = streamHost(value)
	case "hostname":
		f.row.host = value
	case "systemd_unit":
		f.row.unit = value
	case "message", "log":
		row := f.row
		row.message = value
		f.row = export{}
		return []record{row.record(line)}
	}
	return nil
}

var nodeInStream = regexp.MustCompile(`^(?:ip-\d+-\d+-\d+-\d+|` + awsname.PostedInstanceIDPattern + `)`)

// streamHost is the node that a CloudWatch stream is named after, if it is.
func streamHost(stream string) string { return nodeInStream.FindString(stream) }

// record reads the line inside. What that says of itself counts for more than the export's fields.
func (e export) record(line evidence.Line) record {
	if strings.HasPrefix(strings.TrimSpace(e.message), "{") && !lex.HasPrefix(e.message, `{"level":`, `{"ts":`) {
		if fields, ok := parseJSON(e.message); ok {
			if inner, ok := fields.record(line); ok {
				inner.host = cmp.Or(inner.host, e.host)
				if inner.stamp.clock == unstamped {
					inner.note(exportTime(e.when))
				}
				return inner
			}
		}
	}
	r := record{line: line, lastLine: line.Number, host: e.host, framed: true}
	r.note(exportTime(e.when))
	if e.unit != "" {
		// A unit's field also stands on what systemd says of that unit.
		if _, isNotice := readNotice(e.message); isNotice {
			e.unit = "systemd"
		}
		r.unit = unitName(e.unit)
		r.tagged = r.stamp.clock != unstamped
	}
	r.readText(oneLine(e.message))
	screen{}.markCut(&r, e.message)
	return r
}

// exportTime reads a date, or the seconds or milliseconds since 1970.
func exportTime(text string) stamp {
	if s, _ := cutStamp(text); s.clock != unstamped {
		return s
	}
	return cmp.Or(parseUnix(text), parseUnix(text+"e-3"))
}
