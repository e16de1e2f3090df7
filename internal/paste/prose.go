package paste

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

var (
	// personalWords are those that people write to each other, and programs do not print.
	personalWords = lex.Set(`i i'm i've i'd i'll we we're we've my our me thanks thank anyone anybody someone hi hello
		colleague guess maybe seems`)
	// markup matches a line that opens in bold, with a mention or with a check box.
	markup = regexp.MustCompile(`^(?:\*\*[A-Z].*\*\*|@[\w-]+,? |[*-] \[[ x]\] )`)
	// heading matches a script's comment too.
	heading  = regexp.MustCompile(`^#{1,4} +\S`)
	bullet   = regexp.MustCompile(`^(?:[-*•]|\d{1,2}[.)]) +`)
	sentence = regexp.MustCompile(`^[A-Z][A-Za-z']*,?(?: [A-Za-z][A-Za-z'-]*,?){4}`)
	title    = regexp.MustCompile(`^(?:\[[\w ]+\]|[A-Z][a-z]+(?: [\w/.'()-]+){0,8}[:?]?|-{4,}|_No response_)$`)
	// quotedError matches an error that a sentence gives as its own last part, in backticks.
	quotedError = regexp.MustCompile("(?:^|: +)`([^`]{20,})`[.\\s]*$")

	opensSource = lex.AnyOf(`^(?:resource|module|data|provider|variable|output) +"[\w-]+".*\{`, `^(?:locals|terraform) *\{`)
	// opensOutput matches the start of what a tool prints.
	opensOutput = lex.AnyOf(`^(?:╷|│ Error|Error: |apiVersion: |Name: |NAME |LAST SEEN |\{$)`)
)

// form is what a bare block is, as far as its first line shows.
type form int

const (
	anyForm form = iota
	userDataForm
	sourceForm
	logForm
	outputForm
)

func formOf(line evidence.Line) form {
	switch {
	case lex.Indent(line.Text) > 0:
		return anyForm
	case unwrap.StartsUserData(line.Text):
		return userDataForm
	case opensSource.MatchString(line.Text):
		return sourceForm
	case isFramed(line):
		return logForm
	case opensOutput.MatchString(line.Text):
		return outputForm
	}
	return anyForm
}

// follows says whether a paragraph of the next form may be more of the same block.
func (f form) follows(next form, line string) bool {
	switch {
	case next == anyForm:
		return true
	case f == userDataForm:
		return next == userDataForm || strings.HasPrefix(line, "apiVersion")
	case f == sourceForm:
		return next == sourceForm || next == userDataForm // a heredoc need not be indented
	}
	return f == next
}

func isFramed(line evidence.Line) bool { return logs.Framed([]evidence.Line{line}) > 0 }

// bareBlocks finds the blocks among prose. hasProse is false for a text that a program may have printed whole.
func bareBlocks(lines []evidence.Line) (blocks [][]evidence.Line, hasProse bool) {
	paragraphs := paragraphsOf(lines)
	filled := 0
	for _, paragraph := range paragraphs {
		filled += len(paragraph)
	}
	// A console prints sentences too.
	isLog := 2*logs.Framed(lines) >= filled && !slices.ContainsFunc(lines, isPersonal)
	var open form
	inBlock := false
	for _, paragraph := range paragraphs {
		inProse := false
		headings := 0
		for headings < len(paragraph) && heading.MatchString(paragraph[headings].Text) && !logs.IsPrompt(paragraph[headings].Text) {
			headings++
		}
		inCode := inBlock && (open == userDataForm || open == sourceForm)
		for i, line := range paragraph {
			opensProse := i == headings && isWritten(paragraph[i:]) || introduces(line)
			switch {
			case i < headings && !inCode:
				inBlock = inBlock && len(paragraph) > headings && lex.Indent(paragraph[headings].Text) > 0
				continue
			case isPersonal(line), opensProse && !isLog:
				inProse = true
				inBlock = false
				hasProse = true
			case inProse && !startsBlock(line):
			default:
				next := formOf(line)
				if !inBlock || i == headings && !open.follows(next, line.Text) {
					blocks = append(blocks, nil)
					open = next
				}
				blocks[len(blocks)-1] = append(blocks[len(blocks)-1], line)
				inProse = false
				inBlock = true
				continue
			}
			if quoted := quotedError.FindStringSubmatch(line.Text); quoted != nil {
				blocks = append(blocks, []evidence.Line{{Number: line.Number, Text: quoted[1]}})
			}
		}
	}
	return blocks, hasProse
}

func paragraphsOf(lines []evidence.Line) [][]evidence.Line {
	var paragraphs [][]evidence.Line
	for i, line := range lines {
		if isBlank(line) || line.Text == fence {
			continue
		}
		if len(paragraphs) == 0 || isBlank(lines[i-1]) {
			paragraphs = append(paragraphs, nil)
		}
		paragraphs[len(paragraphs)-1] = append(paragraphs[len(paragraphs)-1], line)
	}
	return paragraphs
}

// isPersonal says whether a line is surely a person's, whatever error it goes on to quote.
func isPersonal(line evidence.Line) bool {
	text := strings.ReplaceAll(bullet.ReplaceAllString(line.Text, ""), "’", "'")
	if text == "" || !lex.IsLetter(text[0]) {
		return markup.MatchString(line.Text)
	}
	lead := text
	if at := strings.IndexAny(text, ":\"`=${|[(<"); at >= 0 {
		lead = text[:at]
	}
	words := strings.Fields(strings.ToLower(lead))
	isPersonal := slices.ContainsFunc(words, func(word string) bool { return personalWords[strings.Trim(word, ",.!?")] })
	isCode := lex.HasPrefix(text, "for ", "echo ") || strings.Contains(lead, "\t")
	return isPersonal && len(words) >= 3 && !isCode && !isFramed(line) && !awsOpening.MatchString(text)
}

// isWritten says whether a paragraph opens as a person's does.
func isWritten(paragraph []evidence.Line) bool {
	first := paragraph[0]
	if lex.Indent(first.Text) > 0 || startsBlock(first) {
		return false
	}
	text := strings.TrimSpace(bullet.ReplaceAllString(first.Text, ""))
	isKey := len(paragraph) > 1 && lex.Indent(paragraph[1].Text) > 0
	isTitle := title.MatchString(text) && !isKey && (len(paragraph) == 1 || strings.HasSuffix(text, ":"))
	return isTitle || sentence.MatchString(text) || quotedError.MatchString(text)
}

// introduces says whether a line is a sentence that asks, or that leads to a block.
func introduces(line evidence.Line) bool {
	return sentence.MatchString(line.Text) && lex.HasSuffix(strings.TrimSpace(line.Text), ":", "?") && !startsBlock(line)
}

// startsBlock says whether a line is code or output, though it follows prose.
func startsBlock(line evidence.Line) bool {
	text := strings.TrimSpace(line.Text)
	if formOf(evidence.Line{Text: text}) != anyForm || logs.IsPrompt(text) || typedCommand.MatchString(text) {
		return true
	}
	isError := logs.IsOutput(text) && errorOpening.MatchString(text)
	isIndented := lex.Indent(line.Text) > 1 && !bullet.MatchString(text)
	return logs.SpeaksBare(text) || isError || isIndented || awsOpening.MatchString(text) || codeOpening.MatchString(text)
}

var (
	// errorOpening tells a program's error from a sentence that mentions one.
	errorOpening = lex.AnyOf(`^(?i:error|failed|unable|could not|cannot|container runtime|network plugin|warning|normal)\b`,
		`^\S+(?: \S+){0,2} ?: `, `^\W`)
	// awsOpening matches the messages of AWS that read as a person's sentence.
	awsOpening = lex.AnyOf(`^Nodegroup \S+ failed to stabilize`, `^(?:Could not launch|You are not authorized to|You must use a valid|We currently do not have) `)
	// codeOpening matches a command, a setting, a field, an error code or an error.
	codeOpening = lex.AnyOf(`^/(?:etc|usr|var|opt)/\S+ +[-"'$\w]`, `^[\w.-]+ += `, `^[a-z]\w*:(?: \S+)?$`, `^[{\[]\s*(?:$|")`,
		`^[A-Z][a-z]+(?:[A-Z][a-z0-9]*)+(?::| {2,}|\t| [A-Z])`, `^(?:Conditions|Events|Status|Taints):`,
		`^(?:Error|Invalid|Failed|Unable|Reached|Retrying|Waiting|Timed) [a-zA-Z].*(?:: |\.\w|\. [A-Z]|[a-z][A-Z]|[A-Z]-[A-Z])`)
)
