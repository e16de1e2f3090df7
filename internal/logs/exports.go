package logs

// This file reads the lines of a log that CloudWatch, Fluent Bit or Fluentd has wrapped in fields of its own. Each
// becomes a [record], which is one parsed message, as if it had been read from the node itself.

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// exportedLine is a line of a log as CloudWatch or a log shipper stores it, with the fields that they add.
type exportedLine struct{ when, host, unit, message string }

// exportedJSON holds the fields of an [exportedLine] under the names that CloudWatch, Fluent Bit and Fluentd use.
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

// export picks the time, host, unit and message from whichever of the fields are set. A jsonRecord has the fields
// of [exportedJSON], and those of the journal's own JSON.
func (j jsonRecord) export(message string) exportedLine {
	// A download from the CloudWatch console has a message that is JSON as an object, and any other as a string.
	insights := string(j.InsightsMessage)
	_ = json.Unmarshal(j.InsightsMessage, &insights)
	stream := streamHost(cmp.Or(j.InsightsStream, j.LogStreamName))
	return exportedLine{
		when:    strings.Trim(cmp.Or(j.InsightsTime, string(j.Timestamp), string(j.Time), string(j.Date)), `"`),
		host:    cmp.Or(j.Hostname, j.Host, j.SyslogHost, j.Kubernetes.Host, stream),
		unit:    cmp.Or(j.Identifier, j.Ident, j.SystemdUnit, j.Unit, j.Kubernetes.Container),
		message: cmp.Or(message, insights, j.Log),
	}
}

// readInsightsRow reads one row of the answer to aws logs get-query-results. Each of its cells is a JSON object, and
// they come in the order of the query. It returns the row's record, if it has a message, and the lines that it used.
func readInsightsRow(lines []evidence.Line) (records []record, used int) {
	var row exportedLine
	var messageLine evidence.Line
	isRead := map[string]bool{}
	for used < len(lines) {
		cell, cited, length := readObject(lines[used:])
		if cell.Field == "" || isRead[cell.Field] {
			break // the row has ended, or the next one has begun
		}
		isRead[cell.Field] = true
		used += length
		switch cell.Field {
		case "@timestamp", "timestamp":
			row.when = cell.Value
		case "@logStream", "logStream":
			row.host = cmp.Or(row.host, streamHost(cell.Value))
		case "hostname":
			row.host = cell.Value
		case "systemd_unit":
			row.unit = cell.Value
		case "@message", "message", "log": // "@log" is the name of the log group
			row.message = cell.Value
			messageLine = cited
		}
	}
	if row.message == "" {
		return nil, used
	}
	return []record{row.record(messageLine)}, used
}

// nodeInStream matches the node in the name of a CloudWatch log stream: "ip-10-0-1-5" or an instance ID.
var nodeInStream = regexp.MustCompile(`^(?:ip-\d+-\d+-\d+-\d+|` + awsname.PostedInstanceIDPattern + `)`)

// streamHost returns the node that a CloudWatch log stream is named after, or "".
func streamHost(stream string) string { return nodeInStream.FindString(stream) }

// record parses the line that was exported. The line's own time, host and unit win over the added fields.
func (e exportedLine) record(line evidence.Line) record {
	if inner, ok := e.nestedRecord(line); ok {
		inner.host = cmp.Or(inner.host, e.host)
		if inner.stamp.clock == unstamped {
			inner.addStamp(exportTime(e.when))
		}
		return inner
	}
	r := record{line: line, lastLine: line.Number, host: e.host, looksLikeLog: true}
	r.addStamp(exportTime(e.when))
	if e.unit != "" {
		// The journal also puts a unit's name on the lines that systemd writes about that unit.
		if _, isNotice := readNotice(e.message); isNotice {
			e.unit = "systemd"
		}
		r.unit = unitName(e.unit)
		r.tagged = r.stamp.clock != unstamped
	}
	r.readText(oneLine(e.message))
	// No terminal has shown this line, but the tool that exported it may have cut it short.
	screen{}.markCut(&r, e.message)
	return r
}

// nestedRecord reads a message that is itself a JSON record, such as one from Fluent Bit that CloudWatch stored.
func (e exportedLine) nestedRecord(line evidence.Line) (record, bool) {
	if !strings.HasPrefix(strings.TrimSpace(e.message), "{") || isZapJSON(e.message) {
		return record{}, false
	}
	fields, ok := parseJSON(e.message)
	if !ok {
		return record{}, false
	}
	return fields.record(line)
}

// exportTime reads a date, or the seconds or milliseconds since 1970.
func exportTime(text string) stamp {
	if s, _ := cutStamp(text); s.clock != unstamped {
		return s
	}
	// The exponent turns milliseconds into seconds.
	return cmp.Or(parseUnix(text), parseUnix(text+"e-3"))
}
