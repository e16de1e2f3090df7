// Package nodeoutput reads what the node scripts print.
//
// The output is pages between marker lines. A page is base64 of text, which is gzipped where the
// node has gzip. Each line of the text is one of:
//
//	fact KEY VALUE
//	log TOTAL NAME
//	NUMBER TEXT
//
// A fact is one value about the machine, such as its OS.
// A numbered line belongs to the log before it, which has TOTAL lines on the node.
package nodeoutput

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/unpack"
)

// These limits are far above what a script prints, and small enough for memory.
const (
	maxOutput = 16 << 20
	maxPage   = 4 << 20
	maxPages  = 12
)

var (
	pageStart = regexp.MustCompile(`=== eksjoin-doctor node output v(\d+), page (\d+) of \d+ ===`)
	// escapes matches a terminal's color and cursor codes.
	escapes = regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`)
	// jsonLineEnds undoes JSON's escapes, because the AWS CLI prints a command's output as a JSON string.
	jsonLineEnds = strings.NewReplacer(`\r`, "", `\n`, "", `\/`, "/")
)

// Is reports whether a file that starts with head is a node script's output.
func Is(head []byte) bool { return pageStart.Match(head) }

// Parse reads a node script's output, and ignores any text around its pages. The name is that of the instance
// or the file, and becomes part of each log's source. The machine is nil if the page that describes it is
// missing.
//
// Parse masks nothing. The caller must mask the logs.
func Parse(name string, r io.Reader) (logs []evidence.Log, machine *evidence.Machine, err error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxOutput))
	if err != nil {
		return nil, nil, err
	}
	output := escapes.ReplaceAllString(string(raw), "")
	starts := pageStart.FindAllStringSubmatchIndex(output, -1)
	if len(starts) == 0 {
		return nil, nil, errors.New("it contains no output of the node script")
	}
	if len(starts) > maxPages {
		return nil, nil, errors.New("it contains the output of many runs of the node script: keep only one")
	}
	// If the script was run twice, the later copy of each page counts.
	var order []string
	bodies := map[string]string{}
	for _, match := range starts {
		// match holds the start and the end of the whole marker, then of the version, and then of the page number.
		version := output[match[2]:match[3]]
		page := output[match[4]:match[5]]
		if version != "1" {
			return nil, nil, fmt.Errorf("it comes from version %s of the node script: "+
				`run the script that "eksjoin-doctor script" prints`, version)
		}
		if _, seen := bodies[page]; !seen {
			order = append(order, page)
		}
		bodies[page] = output[match[1]:]
	}
	parsed := parser{name: name}
	for _, page := range order {
		text, err := pageText(bodies[page], page)
		if err != nil {
			return nil, nil, fmt.Errorf("page %s of the node script's output is incomplete or damaged: "+
				"copy all of it", page)
		}
		parsed.read(text)
	}
	return parsed.logs, parsed.machine, nil
}

// pageText decodes the page that starts the body.
func pageText(body, page string) (string, error) {
	packed, _, ended := strings.Cut(body, "=== end of page "+page+" ===")
	if !ended {
		return "", io.ErrUnexpectedEOF
	}
	data, err := unpack.Base64(jsonLineEnds.Replace(packed))
	if err == nil && unpack.IsGzip(data) {
		data, err = unpack.Gzip(data, maxPage)
	}
	return string(data), err
}

// parser collects the logs and facts of the pages.
type parser struct {
	name    string
	logs    []evidence.Log
	machine *evidence.Machine
}

func (p *parser) read(text string) {
	var log *evidence.Log
	for line := range strings.Lines(strings.ToValidUTF8(text, "\uFFFD")) {
		kind, rest, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		switch kind {
		case "fact":
			if p.machine == nil {
				p.machine = &evidence.Machine{Source: evidence.NodeScriptPrefix + p.name}
			}
			key, value, _ := strings.Cut(rest, " ")
			setFact(p.machine, key, strings.TrimSpace(value))
		case "log":
			count, title, _ := strings.Cut(rest, " ")
			total, _ := strconv.Atoi(count)
			p.logs = append(p.logs, evidence.Log{Source: title + " on " + p.name, Total: total})
			log = &p.logs[len(p.logs)-1]
		default:
			number, err := strconv.Atoi(kind)
			if err == nil && log != nil && number > lastNumber(log) && number <= log.Total {
				log.Lines = append(log.Lines, evidence.Line{Number: number, Text: escapes.ReplaceAllString(rest, "")})
			}
		}
	}
}

func lastNumber(log *evidence.Log) int {
	if len(log.Lines) == 0 {
		return 0
	}
	return log.Lines[len(log.Lines)-1].Number
}
