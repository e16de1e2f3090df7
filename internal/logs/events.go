package logs

import (
	"cmp"
	"encoding/csv"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// eventReader reads Windows events as Get-EventLog and Get-WinEvent print them: a table, a list or CSV.
// It reads CloudWatch's CSV too.
type eventReader struct {
	// provider is that of Get-WinEvent's latest group heading.
	provider string
	table    []column
	csv      []string
	comma    rune
}

// column is one of a table's, with the offset of its heading.
type column struct {
	name  string
	start int
}

var (
	timeFields   = []string{"TimeCreated", "TimeGenerated", "TimeWritten", "Time"}
	sourceFields = []string{"ProviderName", "Source"}
	// exportFields are the columns that show a CSV file to be CloudWatch's.
	exportFields = []string{"Timestamp", "LogStream", "LogStreamName", "Hostname", "SystemdUnit"}

	headings = regexp.MustCompile(`\S+`)
	// The rows of the default tables are known without their heading, as in a pasted fragment.
	eventLogRow = regexp.MustCompile(`^ *\d+ (` + month + ` \d\d \d\d:\d\d) +(?:Error|Warning|Information|\w+Audit|0)\S* +(\S.*?) +\d+ `)
	winEventRow = regexp.MustCompile(`^ *(\d{1,4}[/.-]\d\d?[/.-]\d{1,4} \d\d?:\d\d:\d\d(?:[ \x{202f}][AP]M)?) +\d+ +(?:Error|Warning|Information|Critical|Verbose) +`)
	listField   = regexp.MustCompile(`^([A-Z][A-Za-z]+) *:(?: |$)`)
	listStart   = regexp.MustCompile(`^(?:Index|EntryType|TimeCreated|TimeGenerated|TimeWritten|Message|EventID|Id|ProviderName|Source|LevelDisplayName|RecordId) *: `)
)

// read takes what events start at the first line, and says how many lines it took.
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
	case strings.HasPrefix(text, "#TYPE "):
		return nil, 1
	case (e.table != nil || e.csv != nil) && IsPrompt(text):
		*e = eventReader{}
		return nil, 0
	case e.readCSVHeading(text):
		return nil, 1
	case strings.Contains(text, "Message"):
		if used := e.readHeading(lines); used > 0 {
			return nil, used
		}
	}
	if e.csv != nil {
		return e.readCSV(lines)
	}
	if text[0] == '"' {
		return readLoneRow(lines[0])
	}
	if listStart.MatchString(text[:min(len(text), 32)]) {
		return readList(lines)
	}
	if strings.IndexByte(" 0123456789", text[0]) >= 0 {
		if match := eventLogRow.FindStringSubmatch(opening(text)); match != nil {
			return wrappedRow(lines, len(match[0]), match[1], match[2])
		}
		if match := winEventRow.FindStringSubmatch(opening(text)); match != nil {
			return wrappedRow(lines, len(match[0]), match[1], e.provider)
		}
	}
	return e.readRow(lines)
}

func (e *eventReader) readHeading(lines []evidence.Line) (used int) {
	text := lines[0].Text
	if len(lines) > 1 && strings.Contains(lines[1].Text, "-------") && strings.Trim(lines[1].Text, "- ") == "" {
		e.table = nil
		e.csv = nil
		if isEventHeading(text) {
			return 2
		}
		for _, at := range headings.FindAllStringIndex(text, -1) {
			e.table = append(e.table, column{text[at[0]:at[1]], at[0]})
		}
		if e.table[len(e.table)-1].name != "Message" {
			e.table = nil
		}
		return 2
	}
	return 0
}

// readCSVHeading takes the names in any case and spacing, as a spreadsheet may have saved them.
func (e *eventReader) readCSVHeading(text string) bool {
	if len(text) > 1000 || strings.Contains(text, ":") || !lex.Contains(text, "Message", "message", "MESSAGE") {
		return false
	}
	known := slices.Concat(timeFields, sourceFields, exportFields, []string{"Message"})
	for _, comma := range ",;\t|" {
		names, err := splitCSV(text, comma)
		for i, name := range names {
			name = strings.NewReplacer(" ", "", "_", "", "-", "", "@", "").Replace(name)
			if at := slices.IndexFunc(known, func(field string) bool { return strings.EqualFold(field, name) }); at >= 0 {
				names[i] = known[at]
			}
		}
		isOther := func(name string) bool { return name != "Message" && slices.Contains(known, name) }
		if err == nil && slices.Contains(names, "Message") && slices.ContainsFunc(names, isOther) {
			e.table = nil
			e.csv = names
			e.comma = comma
			return true
		}
	}
	return false
}

// readLoneRow reads a row of CSV that was pasted without its heading, if klog's header shows which
// field is the message.
func readLoneRow(line evidence.Line) ([]record, int) {
	fields, err := splitCSV(line.Text, ',')
	at := slices.IndexFunc(fields, isKlog)
	if err != nil || at < 0 {
		return nil, 0
	}
	return []record{newEvent(line, "", "", fields[at])}, 1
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

func (e *eventReader) readCSV(lines []evidence.Line) ([]record, int) {
	parts := []string{lines[0].Text}
	quotes := strings.Count(lines[0].Text, `"`)
	for quotes%2 == 1 && len(parts) < min(len(lines), maxFieldLines) && lines[len(parts)].Number == lines[0].Number+len(parts) {
		quotes += strings.Count(lines[len(parts)].Text, `"`)
		parts = append(parts, lines[len(parts)].Text)
	}
	values, err := splitCSV(strings.Join(parts, " "), e.comma)
	if err != nil || len(values) <= slices.Index(e.csv, "Message") || len(values) < 2 {
		return nil, 0
	}
	fields := map[string]string{}
	for i, value := range values[:min(len(values), len(e.csv))] {
		fields[e.csv[i]] = value
	}
	if slices.ContainsFunc(exportFields, func(name string) bool { return slices.Contains(e.csv, name) }) {
		row := export{
			when: fields["Timestamp"], unit: fields["SystemdUnit"], message: fields["Message"],
			host: cmp.Or(fields["Hostname"], streamHost(cmp.Or(fields["LogStream"], fields["LogStreamName"]))),
		}
		return []record{row.record(lines[0])}, len(parts)
	}
	return []record{eventOf(lines[0], fields)}, len(parts)
}

// readRow reads a row of a table whose columns the user chose.
func (e *eventReader) readRow(lines []evidence.Line) ([]record, int) {
	text := lines[0].Text
	if e.table == nil {
		return nil, 0
	}
	start := e.table[len(e.table)-1].start
	if len(text) <= start || start > 0 && text[start-1] != ' ' {
		return nil, 0
	}
	fields := map[string]string{}
	for i, c := range e.table[:len(e.table)-1] {
		fields[c.name] = strings.TrimSpace(text[c.start:e.table[i+1].start])
	}
	when := firstOf(fields, timeFields)
	if _, timed := fields["TimeCreated"]; timed && (when == "" || !strings.Contains(when, ":")) {
		return nil, 0
	}
	return wrappedRow(lines, start, when, cmp.Or(firstOf(fields, sourceFields), e.provider))
}

// wrappedRow joins a row's message, which starts at the offset, with the lines that are indented to it.
func wrappedRow(lines []evidence.Line, start int, when, provider string) ([]record, int) {
	parts := []string{lines[0].Text[start:]}
	for ; len(parts) < len(lines) && start > 0; parts = append(parts, lines[len(parts)].Text) {
		next := lines[len(parts)]
		if indent := len(next.Text) - len(strings.TrimLeft(next.Text, " ")); indent < start-1 || indent < 10 || next.Number != lines[0].Number+len(parts) {
			break
		}
	}
	r := newEvent(lines[0], when, provider, unwrap(parts))
	r.lastLine += len(parts) - 1
	return []record{r}, len(parts)
}

// unwrap joins what PowerShell wrapped: at a space, or inside a word that fills a whole line.
func unwrap(parts []string) string {
	var joined strings.Builder
	for i, part := range parts {
		body := strings.TrimSpace(part)
		joined.WriteString(body)
		fillsLine := i+1 < len(parts) && len(body) >= 40 && !strings.Contains(body, " ") && !lex.HasSuffix(part, " ", `"`, ":")
		if !fillsLine {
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
		if match := listField.FindStringSubmatch(text); match != nil && strings.IndexByte(text, ':') == colon && parts[match[1]] == nil {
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
	// The list of some other object, or EC2Launch's "Message: ...".
	if parts["Message"] == nil || len(parts) == 1 && !strings.HasPrefix(cited.Text, "Message :") {
		return nil, 0
	}
	fields := map[string]string{}
	for name, value := range parts {
		fields[name] = unwrap(value)
	}
	return []record{eventOf(cited, fields)}, used
}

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
	r := record{line: line, lastLine: line.Number, message: message, unit: unitName(provider), event: true, framed: true}
	r.readMessage(message)
	// A message's own stamp is finer than the event's, which may have no seconds.
	r.note(parseEventTime(when))
	return r
}
