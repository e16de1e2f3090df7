package analyzers

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// journalLine matches the examples' lines that every wrapping can carry.
var journalLine = regexp.MustCompile(`^([A-Z][a-z]{2} \d\d \d\d:\d\d:\d\d) (\S+) ([\w.-]+)\[\d+\]: (.*)$`)

func eachLine(wrap func(number int, line string) string) func([]string) string {
	return func(lines []string) string {
		var text strings.Builder
		for i, line := range lines {
			text.WriteString(wrap(i+1, line) + "\n")
		}
		return text.String()
	}
}

func toJSON[T string | map[string]string | []map[string]string | map[string][][]map[string]string](value T, indent string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // strings always encode
	return strings.TrimSpace(text.String())
}

// ingestedAt is when CloudWatch got a line: at its own time, and a little later for each line.
func ingestedAt(number int, line string) time.Time {
	at, _ := time.Parse("2006 Jan 02 15:04:05", "2026 "+journalLine.FindStringSubmatch(line)[1])
	return at.Add(time.Duration(number) * time.Millisecond)
}

// insightsRows is the answer of Logs Insights, which is newest first.
func insightsRows(lines []string) (rows [][2]string) {
	for i, line := range slices.Backward(lines) {
		rows = append(rows, [2]string{ingestedAt(i, line).Format("2006-01-02 15:04:05.000"), line})
	}
	return rows
}

func insightsJSON(indent string) func([]string) string {
	return func(lines []string) string {
		var rows []map[string]string
		for _, row := range insightsRows(lines) {
			rows = append(rows, map[string]string{"@timestamp": row[0], "@message": row[1]})
		}
		return toJSON(rows, indent)
	}
}

func fluentBit(_ int, line string) string {
	parts := journalLine.FindStringSubmatch(line)
	at := ingestedAt(0, line).Format(time.RFC3339)
	return toJSON(map[string]string{
		"time":         at,
		"hostname":     parts[2],
		"systemd_unit": parts[3] + ".service",
		"message":      parts[4],
	}, "")
}

func inLanguage(months map[string]string) func([]string) string {
	return eachLine(func(_ int, line string) string { return months[line[:3]] + line[3:] })
}

func wrappedAt(width int) func([]string) string {
	return eachLine(func(_ int, line string) string {
		var rows []string
		for row := range slices.Chunk([]rune(line), width) {
			rows = append(rows, string(row))
		}
		return strings.Join(rows, "\n")
	})
}

var wrappings = map[string]func(lines []string) string{
	"grep -n": eachLine(func(n int, line string) string { return fmt.Sprintf("%d:%s", 400+n, line) }),
	"grep -rn": eachLine(func(n int, line string) string {
		return fmt.Sprintf("/var/log/messages-1:%d:%s", n, line)
	}),
	"cat -n":         eachLine(func(n int, line string) string { return fmt.Sprintf("%6d\t%s", n, line) }),
	"a quoted reply": eachLine(func(_ int, line string) string { return "> " + line }),
	"GitHub Actions": eachLine(func(n int, line string) string {
		return fmt.Sprintf("e2e\tDump logs\t2026-06-20T10:00:00.%07dZ %s", n, line)
	}),
	"Jenkins": eachLine(func(n int, line string) string {
		return fmt.Sprintf("[2026-06-20T10:00:00.%03dZ] %s", n, line)
	}),
	"Terraform": eachLine(func(_ int, line string) string { return "null_resource.logs (remote-exec): " + line }),
	"aws logs tail": eachLine(func(n int, line string) string {
		return ingestedAt(n, line).Format("2006-01-02T15:04:05.000000-07:00") + " host.messages " + line
	}),
	"Fluent Bit":            eachLine(fluentBit),
	"Insights JSON":         insightsJSON("  "),
	"Insights JSON, packed": insightsJSON(""),
	"Insights CSV": func(lines []string) string {
		var text strings.Builder
		writer := csv.NewWriter(&text)
		rows := [][]string{{"@timestamp", "@message"}}
		for _, row := range insightsRows(lines) {
			rows = append(rows, row[:])
		}
		_ = writer.WriteAll(rows) // a builder takes all
		return text.String()
	},
	"get-query-results": func(lines []string) string {
		var results [][]map[string]string
		for _, row := range insightsRows(lines) {
			results = append(results, []map[string]string{
				{"field": "@timestamp", "value": row[0]},
				{"field": "@message", "value": row[1]},
			})
		}
		return toJSON(map[string][][]map[string]string{"results": results}, "    ")
	},
	"filter-log-events": func(lines []string) string {
		events := eachLine(func(n int, line string) string {
			return fmt.Sprintf("  {\n   \"timestamp\": %d,\n   \"message\": %s,\n   \"ingestionTime\": 1\n  },",
				ingestedAt(n, line).UnixMilli(), toJSON(line, ""))
		})
		return "{\n \"events\": [\n" + strings.TrimSuffix(events(lines), ",\n") + "\n ]\n}\n"
	},
	"French":      inLanguage(map[string]string{"Feb": "févr.", "Mar": "mars", "Jun": "juin"}),
	"Russian":     inLanguage(map[string]string{"Feb": "фев", "Mar": "мар", "Jun": "июн"}),
	"Japanese":    inLanguage(map[string]string{"Feb": " 2月", "Mar": " 3月", "Jun": " 6月"}),
	"80 columns":  wrappedAt(80),
	"132 columns": wrappedAt(132),
	"a hole":      func(lines []string) string { return strings.Repeat("\x00", 3<<20) + strings.Join(lines, "\n") },
	"a torn line": func(lines []string) string {
		return lines[0][:20] + strings.Repeat("\x00", 4096) + strings.Join(lines, "\n")
	},
	"rotated, the newer part first": func(lines []string) string {
		for i := 1; i < len(lines); i++ {
			if ingestedAt(0, lines[i]).Sub(ingestedAt(0, lines[i-1])) > 30*time.Second {
				lines = slices.Concat(lines[i:], lines[:i])
				break
			}
		}
		return strings.Join(lines, "\n")
	},
}

func outcomeOf(report *Report) string {
	outcome := []string{string(report.Verdict)}
	for _, finding := range report.Findings {
		outcome = append(outcome, fmt.Sprint(finding.Severity, " ", finding.Rule, ": ", finding.Summary))
	}
	return strings.Join(outcome, "\n")
}

func TestAJournalGivesOneAnswerInEveryWrapping(t *testing.T) {
	var journals []fileExample
	for _, path := range fileExamples(t, "*") {
		example := readExample(t, path)
		if len(example.files) == 1 && !slices.ContainsFunc(splitLines(string(example.files[0].Data)), func(line string) bool {
			return !journalLine.MatchString(line)
		}) {
			journals = append(journals, example)
		}
	}
	if len(journals) < 40 {
		t.Fatalf("only %d examples are journals", len(journals))
	}
	t.Chdir(t.TempDir())
	outcome := func(text string, example fileExample) string {
		if err := os.WriteFile("node.log", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return outcomeOf(analyzeFiles(t, []string{"node.log"}, example.facts))
	}
	for _, example := range journals {
		clean := string(example.files[0].Data)
		want := outcome(clean, example)
		for name, wrap := range wrappings {
			text := wrap(splitLines(clean))
			if got := outcome(text, example); got != want {
				t.Errorf("%s gives\n%s\nwant\n%s\nfor\n%s", name, got, want, strings.ReplaceAll(text, "\x00", ""))
			}
		}
	}
}
