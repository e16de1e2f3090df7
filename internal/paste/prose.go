package paste

// This file tells a person's sentences from code and output, in a ticket that has no fences.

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
	// personalWords are words that people write to each other, and that programs do not print.
	personalWords = lex.Set(`i i'm i've i'd i'll we we're we've my our me thanks thank anyone anybody someone hi hello
		colleague guess maybe seems`)
	// markup matches a line that starts in bold, with a mention or with a check box: "**Steps**", "@ana ", "- [x] ".
	markup = regexp.MustCompile(`^(?:\*\*[A-Z].*\*\*|@[\w-]+,? |[*-] \[[ x]\] )`)
	// heading matches "## Logs". A comment in a script looks the same.
	heading = regexp.MustCompile(`^#{1,4} +\S`)
	// bullet matches the mark of a list's item, such as "- " or "1. ".
	bullet = regexp.MustCompile(`^(?:[-*•]|\d{1,2}[.)]) +`)
	// sentence matches five plain words of which the first has a capital: "The nodes do not join".
	sentence = regexp.MustCompile(`^[A-Z][A-Za-z']*,?(?: [A-Za-z][A-Za-z'-]*,?){4}`)
	// title matches a short line of an issue's form, such as "Expected behaviour:", "[EKS]" or "----".
	title = regexp.MustCompile(`^(?:\[[\w ]+\]|[A-Z][a-z]+(?: [\w/.'()-]+){0,8}[:?]?|-{4,}|_No response_)$`)
	// quotedError captures an error in backticks at the end of a sentence: "It says: `failed to join the cluster`".
	quotedError = regexp.MustCompile("(?:^|: +)`([^`]{20,})`[.\\s]*$")

	// opensSource matches the first line of a block of Terraform, such as `module "eks" {`.
	opensSource = lex.AnyOf(
		`^(?:resource|module|data|provider|variable|output) +"[\w-]+".*\{`,
		`^(?:locals|terraform) *\{`,
	)
	// opensOutput matches the first line of what a tool prints, such as "Error: " or "NAME ".
	opensOutput = regexp.MustCompile(`^(?:╷|│ Error|Error: |apiVersion: |Name: |NAME |LAST SEEN |\{$)`)
)

// blockForm is what a block without fences holds, as far as its first line shows.
type blockForm int

const (
	anyForm blockForm = iota
	userDataForm
	sourceForm
	logForm
	outputForm
)

func formOf(line evidence.Line) blockForm {
	switch {
	case lex.Indent(line.Text) > 0:
		return anyForm
	case unwrap.StartsUserData(line.Text):
		return userDataForm
	case opensSource.MatchString(line.Text):
		return sourceForm
	case isLogLine(line):
		return logForm
	case opensOutput.MatchString(line.Text):
		return outputForm
	}
	return anyForm
}

// continuesWith reports whether a paragraph of the next form, which starts with this line, may belong to the same
// block.
func (f blockForm) continuesWith(next blockForm, line string) bool {
	switch {
	case next == anyForm:
		return true
	case f == userDataForm:
		return next == userDataForm || strings.HasPrefix(line, "apiVersion") // a NodeConfig in a MIME part
	case f == sourceForm:
		return next == sourceForm || next == userDataForm // a heredoc need not be indented
	}
	return f == next
}

func isLogLine(line evidence.Line) bool { return logs.CountLogLines([]evidence.Line{line}) > 0 }

// bareBlocks finds the blocks of code and output among prose, where there are no fences.
// hasProse is false if a program may have printed the whole text.
func bareBlocks(lines []evidence.Line) (blocks [][]evidence.Line, hasProse bool) {
	paragraphs := paragraphsOf(lines)
	lineCount := 0
	for _, paragraph := range paragraphs {
		lineCount += len(paragraph)
	}
	// The text is a log if at least half of its lines look like one, and no person wrote any.
	finder := blockFinder{isLog: 2*logs.CountLogLines(lines) >= lineCount && !slices.ContainsFunc(lines, isPersonal)}
	for _, paragraph := range paragraphs {
		finder.readParagraph(paragraph)
	}
	return finder.blocks, finder.hasProse
}

// blockFinder sorts the lines of a text into prose, which it drops, and blocks.
type blockFinder struct {
	// isLog is true if the text is mostly a log. A sentence is then no sign of prose, because a console prints some.
	isLog bool

	blocks   [][]evidence.Line
	hasProse bool
	// inBlock is true while more lines may be added to the last block, and form is the form of that block.
	inBlock bool
	form    blockForm
}

// readParagraph sorts the lines of one paragraph.
func (f *blockFinder) readParagraph(paragraph []evidence.Line) {
	headings := countHeadings(paragraph)
	// In a script or in Terraform, a line that looks like a heading is a comment.
	inCode := f.inBlock && (f.form == userDataForm || f.form == sourceForm)
	inProse := false
	for i, line := range paragraph {
		isFirst := i == headings
		opensProse := (isFirst && opensAsProse(paragraph[i:])) || introduces(line)
		switch {
		case i < headings && !inCode:
			// A heading ends the block, unless the lines below it are indented.
			indentedBelow := len(paragraph) > headings && lex.Indent(paragraph[headings].Text) > 0
			f.inBlock = f.inBlock && indentedBelow
		case isPersonal(line), opensProse && !f.isLog:
			inProse = true
			f.inBlock = false
			f.hasProse = true
			f.addQuotedError(line)
		case inProse && !startsBlock(line):
			f.addQuotedError(line)
		default:
			inProse = false
			form := formOf(line)
			changesForm := isFirst && !f.form.continuesWith(form, line.Text)
			if !f.inBlock || changesForm {
				f.blocks = append(f.blocks, nil)
				f.form = form
			}
			f.inBlock = true
			last := len(f.blocks) - 1
			f.blocks[last] = append(f.blocks[last], line)
		}
	}
}

// addQuotedError makes a block of the error that a line of prose ends in, if there is one.
func (f *blockFinder) addQuotedError(line evidence.Line) {
	if quoted := quotedError.FindStringSubmatch(line.Text); quoted != nil {
		f.blocks = append(f.blocks, []evidence.Line{{Number: line.Number, Text: quoted[1]}})
	}
}

// countHeadings counts the Markdown headings at the start of a paragraph.
func countHeadings(paragraph []evidence.Line) int {
	for i, line := range paragraph {
		if !heading.MatchString(line.Text) || logs.IsPrompt(line.Text) {
			return i
		}
	}
	return len(paragraph)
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

// isPersonal reports whether a person certainly wrote a line, such as "I get this error: ...".
func isPersonal(line evidence.Line) bool {
	text := strings.ReplaceAll(bullet.ReplaceAllString(line.Text, ""), "’", "'")
	if text == "" || !lex.IsLetter(text[0]) {
		return markup.MatchString(line.Text)
	}
	// Only the words before any quotation or code count.
	lead := text
	if at := strings.IndexAny(text, ":\"`=${|[(<"); at >= 0 {
		lead = text[:at]
	}
	const minWords = 3
	words := strings.Fields(strings.ToLower(lead))
	isPersonalWord := func(word string) bool { return personalWords[strings.Trim(word, ",.!?")] }
	if len(words) < minWords || !slices.ContainsFunc(words, isPersonalWord) {
		return false
	}
	isCode := lex.HasPrefix(text, "for ", "echo ") || strings.Contains(lead, "\t")
	return !isCode && !isLogLine(line) && !awsOpening.MatchString(text)
}

// opensAsProse reports whether a paragraph starts with a title or a sentence.
func opensAsProse(paragraph []evidence.Line) bool {
	first := paragraph[0]
	if lex.Indent(first.Text) > 0 || startsBlock(first) {
		return false
	}
	text := strings.TrimSpace(bullet.ReplaceAllString(first.Text, ""))
	isKey := len(paragraph) > 1 && lex.Indent(paragraph[1].Text) > 0 // as "Conditions:" with its fields below
	isTitle := title.MatchString(text) && !isKey && (len(paragraph) == 1 || strings.HasSuffix(text, ":"))
	return isTitle || sentence.MatchString(text) || quotedError.MatchString(text)
}

// introduces reports whether a line is a sentence that ends in a colon or a question mark.
func introduces(line evidence.Line) bool {
	leadsOn := lex.HasSuffix(strings.TrimSpace(line.Text), ":", "?")
	return leadsOn && sentence.MatchString(line.Text) && !startsBlock(line)
}

// startsBlock reports whether a line is code or output, even when it comes straight after prose.
func startsBlock(line evidence.Line) bool {
	text := strings.TrimSpace(line.Text)
	if formOf(evidence.Line{Text: text}) != anyForm || logs.IsPrompt(text) || typedCommand.MatchString(text) {
		return true
	}
	isError := logs.IsOutput(text) && errorOpening.MatchString(text)
	isIndented := lex.Indent(line.Text) > 1 && !bullet.MatchString(text)
	isCode := awsOpening.MatchString(text) || codeOpening.MatchString(text)
	return logs.StartsAsNodeOutput(text) || isError || isIndented || isCode
}

var (
	// errorOpening matches the start of a program's error, and not a sentence that mentions one.
	errorOpening = lex.AnyOf(
		`^(?i:error|failed|unable|could not|cannot|container runtime|network plugin|warning|normal)\b`,
		`^\S+(?: \S+){0,2} ?: `, // rpc error: code = Unknown
		`^\W`,                   // "command failed"
	)
	// awsOpening matches the messages of AWS that look like a person's sentence.
	awsOpening = lex.AnyOf(
		`^Nodegroup \S+ failed to stabilize`,
		`^(?:Could not launch|You are not authorized to|You must use a valid|We currently do not have) `,
	)
	// codeOpening matches the start of a command, a setting, a field or an error.
	codeOpening = lex.AnyOf(
		`^/(?:etc|usr|var|opt)/\S+ +[-"'$\w]`, // /etc/eks/bootstrap.sh prod
		`^[\w.-]+ += `,                        // ami_type = "AL2_x86_64"
		`^[a-z]\w*:(?: \S+)?$`,                // kind: NodeConfig
		`^[{\[]\s*(?:$|")`,                    // the start of JSON
		`^[A-Z][a-z]+(?:[A-Z][a-z0-9]*)+(?::| {2,}|\t| [A-Z])`, // NodeCreationFailure: Instances failed
		`^(?:Conditions|Events|Status|Taints):`,
		// Failed to pull image: not found
		`^(?:Error|Invalid|Failed|Unable|Reached|Retrying|Waiting|Timed) [a-zA-Z].*`+
			`(?:: |\.\w|\. [A-Z]|[a-z][A-Z]|[A-Z]-[A-Z])`,
	)
)
