// Package nodeoutput reads what the node scripts print.
//
// The output is pages between marker lines. A page is base64 of text, which is gzipped where the
// node has gzip. Each line of the text is one of:
//
//	fact KEY VALUE
//	log TOTAL NAME
//	NUMBER TEXT
//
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

// Far more than a script prints, and little enough to hold in memory.
const (
	maxOutput = 16 << 20
	maxPage   = 4 << 20
	maxPages  = 12
)

var (
	pageStart = regexp.MustCompile(`=== eksjoin-doctor node output v(\d+), page (\d+) of \d+ ===`)
	escapes   = regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`)
	// A page may come as a JSON string, in what the AWS CLI prints of an invocation.
	jsonLineEnds = strings.NewReplacer(`\r`, "", `\n`, "", `\/`, "/")
)

// Is says whether a file that starts with head is a node script's output.
func Is(head []byte) bool { return pageStart.Match(head) }

// Parse reads a node script's output, whatever stands before, between and after its pages. The
// name is that of the instance or file, and ends each log's source. Nothing is redacted beyond what
// the script masked. The machine is nil where the page that describes it is missing.
func Parse(name string, r io.Reader) (logs []evidence.Log, machine *evidence.Machine, err error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxOutput))
	if err != nil {
		return nil, nil, err
	}
	output := escapes.ReplaceAllString(string(raw), "")
	starts := pageStart.FindAllStringSubmatchIndex(output, -1)
	if len(starts) == 0 {
		return nil, nil, errors.New("it holds no output of the node script")
	}
	if len(starts) > maxPages {
		return nil, nil, errors.New("it holds the output of many runs of the node script: keep only one")
	}
	// Where the script was run twice, the later page counts.
	var order []string
	bodies := map[string]string{}
	for _, at := range starts {
		version := output[at[2]:at[3]]
		page := output[at[4]:at[5]]
		if version != "1" {
			return nil, nil, fmt.Errorf("it comes from version %s of the node script: run this version's script", version)
		}
		if _, seen := bodies[page]; !seen {
			order = append(order, page)
		}
		bodies[page] = output[at[1]:]
	}
	node := parser{name: name}
	for _, page := range order {
		text, err := pageText(bodies[page], page)
		if err != nil {
			return nil, nil, fmt.Errorf("page %s of the node script's output is cut short or damaged: copy all of it", page)
		}
		node.read(text)
	}
	return node.logs, node.machine, nil
}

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
				p.machine = &evidence.Machine{Source: "node script on " + p.name}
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
