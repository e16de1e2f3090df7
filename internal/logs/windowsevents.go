package logs

// This file reads the Windows event log as PowerShell prints it. Each event becomes a [record], which is one parsed
// message. The functions that read return their records, and how many lines they used. They use 0 lines if the text is
// not in their format.

import (
	"cmp"
	"encoding/csv"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// eventReader reads Windows events as Get-EventLog and Get-WinEvent print them: as a table, a list or CSV.
// It also reads the CSV that CloudWatch exports. It remembers the last heading that it has read.
type eventReader struct {
	// provider comes from the last "ProviderName:" heading, under which Get-WinEvent groups its rows.
	provider string
	// tableColumns is set while the reader is in a table whose columns the user chose.
	tableColumns []column
	// csvColumns and separator are set while the reader is in CSV.
	csvColumns []string
	separator  rune
}

// column is one column of a table.
type column struct {
	name string
	// start is the offset in the line at which its heading starts.
	start int
}

var (
	timeFields   = []string{"TimeCreated", "TimeGenerated", "TimeWritten", "Time"}
	sourceFields = []string{"ProviderName", "Source"}
	// exportFields are the columns that show that a CSV file comes from CloudWatch.
	exportFields = []string{"Timestamp", "LogStream", "LogStreamName", "Hostname", "SystemdUnit"}

	// headingWord matches the name of one column, such as "TimeCreated".
	headingWord = regexp.MustCompile(`\S+`)
	// eventLogRow matches a row of Get-EventLog up to its message: "  12 Jun 03 11:46  Error  kubelet  0 ".
	// This and the next pattern need no heading, because people often paste rows alone.
	eventLogRow = regexp.MustCompile(`^ *\d+ (` + month + ` \d\d \d\d:\d\d)` +
		` +(?:Error|Warning|Information|\w+Audit|0)\S* +(\S.*?) +\d+ `)
	// winEventRow matches a row of Get-WinEvent up to its message: "6/3/2025 11:46:09 AM  0 Error  ".
	winEventRow = regexp.MustCompile(`^ *(\d{1,4}[/.-]\d\d?[/.-]\d{1,4} \d\d?:\d\d:\d\d(?:[ \x{202f}][AP]M)?)` +
		` +\d+ +(?:Error|Warning|Information|Critical|Verbose) +`)
	// listField matches the start of any line of Format-List, such as "Category : ".
	listField = regexp.MustCompile(`^([A-Z][A-Za-z]+) *:(?: |$)`)
	// listStart matches the first line of an event in Format-List, such as "TimeCreated : ".
	listStart = regexp.MustCompile(`^(?:Index|EntryType|TimeCreated|TimeGenerated|TimeWritten|Message|EventID|Id|` +
		`ProviderName|Source|LevelDisplayName|RecordId) *: `)
)

// read reads the event or the heading that starts at the first line. It returns the number of lines that it used,
// which is 0 if the line is neither.
func (e *eventReader) read(lines []evidence.Line) ([]record, int) {
	line := lines[0]
	text := line.Text
	if provider, ok := strings.CutPrefix(text, "   ProviderName: "); ok {
		e.provider = strings.TrimSpace(provider)
		return nil, 1
	}
	switch {
	case strings.TrimSpace(text) == "":
		return nil, 0
	case strings.HasPrefix(text, "#TYPE "): // Export-Csv writes this above its heading.
		return nil, 1
	case (e.tableColumns != nil || e.csvColumns != nil) && IsPrompt(text):
		*e = eventReader{}
		return nil, 0
	case e.readCSVHeading(text):
		return nil, 1
	case strings.Contains(text, "Message"):
		if used := e.readTableHeading(lines); used > 0 {
			return nil, used
		}
	}
	if e.csvColumns != nil {
		return e.readCSV(lines)
	}
	if text[0] == '"' {
		return readLoneRow(lines[0])
	}
	const nameWithinBytes = 32
	if listStart.MatchString(firstBytes(text, nameWithinBytes)) {
		return readList(lines)
	}
	if strings.IndexByte(" 0123456789", text[0]) >= 0 {
		const when, provider = 1, 2
		if match := eventLogRow.FindStringSubmatch(lineStart(text)); match != nil {
			return wrappedRow(lines, len(match[0]), match[when], match[provider])
		}
		if match := winEventRow.FindStringSubmatch(lineStart(text)); match != nil {
			return wrappedRow(lines, len(match[0]), match[when], e.provider)
		}
	}
	return e.readTableRow(lines)
}

// readTableHeading reads a line of column names and the line of dashes below it.
// It returns the number of lines that it used, which is 0 if they are no heading.
func (e *eventReader) readTableHeading(lines []evidence.Line) (used int) {
	if len(lines) < 2 || !isDashes(lines[1].Text) {
		return 0
	}
	e.tableColumns = nil
	e.csvColumns = nil
	text := lines[0].Text
	if isEventHeading(text) {
		return 2 // This is kubectl's table of events, whose rows are read as plain lines.
	}
	var columns []column
	for _, span := range headingWord.FindAllStringIndex(text, -1) {
		columns = append(columns, column{name: text[span[0]:span[1]], start: span[0]})
	}
	if columns[len(columns)-1].name == "Message" {
		e.tableColumns = columns
	}
	return 2
}

func isDashes(text string) bool {
	return strings.Contains(text, "-------") && strings.Trim(text, "- ") == ""
}

// readCSVHeading reports whether the line names the columns of CSV, and remembers them if it does.
// A name may have any case and spacing, because a spreadsheet may have saved the file.
func (e *eventReader) readCSVHeading(text string) bool {
	const longestHeading = 1000
	if len(text) > longestHeading || strings.Contains(text, ":") {
		return false
	}
	if !lex.Contains(text, "Message", "message", "MESSAGE") {
		return false
	}
	known := slices.Concat(timeFields, sourceFields, exportFields, []string{"Message"})
	isOtherKnown := func(name string) bool { return name != "Message" && slices.Contains(known, name) }
	for _, separator := range ",;\t|" {
		names, err := splitCSV(text, separator)
		for i, name := range names {
			names[i] = knownSpelling(name, known)
		}
		if err == nil && slices.Contains(names, "Message") && slices.ContainsFunc(names, isOtherKnown) {
			e.tableColumns = nil
			e.csvColumns = names
			e.separator = separator
			return true
		}
	}
	return false
}

// knownSpelling turns a column's name such as "@log_stream" into the known name "LogStream".
// It returns any other name unchanged.
func knownSpelling(name string, known []string) string {
	letters := strings.NewReplacer(" ", "", "_", "", "-", "", "@", "").Replace(name)
	for _, field := range known {
		if strings.EqualFold(field, letters) {
			return field
		}
	}
	return name
}

// readLoneRow reads a row of CSV that was pasted without its heading, if klog's header shows which
// field is the message.
func readLoneRow(line evidence.Line) ([]record, int) {
	fields, err := splitCSV(line.Text, ',')
	at := slices.IndexFunc(fields, isKlog)
	if err != nil || at < 0 {
		return nil, 0
	}
	const noTime, noProvider = "", ""
	return []record{newEvent(line, noTime, noProvider, fields[at])}, 1
}

func splitCSV(text string, comma rune) ([]string, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = comma
	reader.TrimLeadingSpace = comma != '\t'
	fields, err := reader.Read()
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	return fields, err
}

// readCSV reads one row of CSV, which takes several lines if a quoted value has line breaks.
func (e *eventReader) readCSV(lines []evidence.Line) ([]record, int) {
	parts := []string{lines[0].Text}
	quotes := strings.Count(lines[0].Text, `"`)
	for _, next := range lines[1:min(len(lines), maxFieldLines)] {
		if quotes%2 == 0 || next.Number != lines[0].Number+len(parts) {
			break
		}
		quotes += strings.Count(next.Text, `"`)
		parts = append(parts, next.Text)
	}
	values, err := splitCSV(strings.Join(parts, " "), e.separator)
	if err != nil || len(values) <= slices.Index(e.csvColumns, "Message") || len(values) < 2 {
		return nil, 0
	}
	fields := map[string]string{}
	for i, value := range values[:min(len(values), len(e.csvColumns))] {
		fields[e.csvColumns[i]] = value
	}
	hasColumn := func(name string) bool { return slices.Contains(e.csvColumns, name) }
	if !slices.ContainsFunc(exportFields, hasColumn) {
		return []record{eventOf(lines[0], fields)}, len(parts)
	}
	stream := cmp.Or(fields["LogStream"], fields["LogStreamName"])
	row := exportedLine{
		when:    fields["Timestamp"],
		host:    cmp.Or(fields["Hostname"], streamHost(stream)),
		unit:    fields["SystemdUnit"],
		message: fields["Message"],
	}
	return []record{row.record(lines[0])}, len(parts)
}

// readTableRow reads a row of a table whose columns the user chose.
func (e *eventReader) readTableRow(lines []evidence.Line) ([]record, int) {
	text := lines[0].Text
	if e.tableColumns == nil {
		return nil, 0
	}
	start := e.tableColumns[len(e.tableColumns)-1].start
	if len(text) <= start || (start > 0 && text[start-1] != ' ') {
		return nil, 0
	}
	fields := map[string]string{}
	for i, c := range e.tableColumns[:len(e.tableColumns)-1] {
		fields[c.name] = strings.TrimSpace(text[c.start:e.tableColumns[i+1].start])
	}
	when := firstOf(fields, timeFields)
	// In a table with times, a line without one is no row.
	if _, timed := fields["TimeCreated"]; timed && (when == "" || !strings.Contains(when, ":")) {
		return nil, 0
	}
	return wrappedRow(lines, start, when, cmp.Or(firstOf(fields, sourceFields), e.provider))
}

// wrappedRow reads a table's row whose message begins at the offset start. The message goes on in the
// following lines for as long as they are indented to that offset.
func wrappedRow(lines []evidence.Line, start int, when, provider string) ([]record, int) {
	const minIndent = 10
	parts := []string{lines[0].Text[start:]}
	for _, next := range lines[1:] {
		indent := len(next.Text) - len(strings.TrimLeft(next.Text, " "))
		isUnderMessage := start > 0 && indent >= max(start-1, minIndent)
		if !isUnderMessage || next.Number != lines[0].Number+len(parts) {
			break
		}
		parts = append(parts, next.Text)
	}
	r := newEvent(lines[0], when, provider, joinParts(parts))
	r.lastLine += len(parts) - 1
	return []record{r}, len(parts)
}

// joinParts joins the lines of one wrapped message with spaces. It adds no space after a word that fills a
// whole line, because PowerShell breaks such a word in the middle.
func joinParts(parts []string) string {
	const longWord = 40
	var joined strings.Builder
	for i, part := range parts {
		body := strings.TrimSpace(part)
		joined.WriteString(body)
		isLongWord := len(body) >= longWord && !strings.Contains(body, " ")
		wordGoesOn := isLongWord && i+1 < len(parts) && !lex.HasSuffix(part, " ", `"`, ":")
		if !wordGoesOn {
			joined.WriteByte(' ')
		}
	}
	return strings.TrimSpace(joined.String())
}

// readList reads one event as Format-List prints it.
func readList(lines []evidence.Line) ([]record, int) {
	parts := map[string][]string{}
	cited := lines[0]
	used := 0
	name := ""
	colon := strings.IndexByte(lines[0].Text, ':')
	for ; used < min(len(lines), maxFieldLines); used++ {
		text := lines[used].Text
		match := listField.FindStringSubmatch(text)
		isAlignedField := match != nil && strings.IndexByte(text, ':') == colon
		if isAlignedField && parts[match[1]] == nil {
			name = match[1]
			text = text[len(match[0]):]
			if name == "Message" {
				cited = lines[used]
			}
		} else if !strings.HasPrefix(text, "    ") {
			break
		}
		parts[name] = append(parts[name], text)
	}
	// A list with no message is of some other object, and "Message: ..." alone is a line of EC2Launch.
	isEC2LaunchLine := len(parts) == 1 && !strings.HasPrefix(cited.Text, "Message :")
	if parts["Message"] == nil || isEC2LaunchLine {
		return nil, 0
	}
	fields := map[string]string{}
	for name, value := range parts {
		fields[name] = joinParts(value)
	}
	return []record{eventOf(cited, fields)}, used
}

// firstOf returns the value of the first of the named fields that is not empty.
func firstOf(fields map[string]string, names []string) string {
	for _, name := range names {
		if value := fields[name]; value != "" {
			return value
		}
	}
	return ""
}

func eventOf(line evidence.Line, fields map[string]string) record {
	return newEvent(line, firstOf(fields, timeFields), firstOf(fields, sourceFields), fields["Message"])
}

func newEvent(line evidence.Line, when, provider, message string) record {
	r := record{
		line:         line,
		lastLine:     line.Number,
		message:      message,
		unit:         unitName(provider),
		windowsEvent: true,
		looksLikeLog: true,
	}
	r.readMessage(message)
	// The event's time may have no seconds, so it is used only if the message has no time stamp of its own.
	r.addStamp(parseEventTime(when))
	return r
}
