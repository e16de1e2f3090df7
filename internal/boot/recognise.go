package boot

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// User data is told by the syntax of its languages, and by the keys and programs that replay knows.
var (
	bootstrapLine = regexp.MustCompile(`(?m)^\s*(?:sudo +(?:-\w+ +)*|bash +|sh +|exec +|- +|& *)?["'\[ ]*` +
		`(?:/etc/eks/bootstrap\.sh|\S*nodeadm["', ]+init|(?i:.:\\.*|\S*)Start-EKSBootstrap\.ps1)(?:["',]| [^:]| ?$)`)
	// scriptSyntax matches shell options, a template's line, and PowerShell's types and call operator.
	scriptSyntax = lex.AnyOf(`^set +-[a-z]+(?: +[a-z]+)?$`, `^\$\{\w+\}$|^\{\{.*\}\}$|^%\{.*\}$`, `^\[\w+\]\$\w+`, `^& +["$]`)
	// codeSyntax matches an assignment, a cmdlet, a compound command, a flag and a program's path.
	codeSyntax = lex.AnyOf(`^(?:export +)?[A-Za-z_]\w*=\S`, `^\$[\w:]+ *=`, `^[A-Z][a-z]+-[A-Z]\w+(?: +[^: ]|$)`,
		`^(?:if|for|while) .*(?:; *then|; *do|\{)$|^(?:fi|done|esac|EOF)$`, `^--?[A-Za-z][\w-]+[ =]`,
		`^/(?:usr|opt|etc|bin|sbin)/[\w./-]+(?: |$)`)
	headerLine = regexp.MustCompile(`^["{ ]*(?:kind|apiVersion)"?:`)
	jsonTask   = regexp.MustCompile(`"task" *: *"execute`)
	tomlEntry  = regexp.MustCompile(`^["']?([\w-]+)["']? *=`)
	yamlEntry  = regexp.MustCompile(`^(\w+):(?: +(\S+))?$`)
	tomlSyntax = lex.AnyOf(`^\[{1,2}[\w."' -]+\]{1,2} *(?:#.*)?$`, `^[\w."'-]+ *= *\S`)
)

// IsUserData says whether a text is user data, though it may be broken or only a fragment.
func IsUserData(text string) bool {
	lines := logs.Sample(text)
	if len(lines) > 0 && unwrap.StartsUserData(lines[0].Text) {
		return true
	}
	// A log may print a whole script.
	stamped := logs.Stamped(lines)
	if stamped >= logs.ManyStamps {
		return false
	}
	var own, code, others int
	printed := stamped
	hasSpeaker := false
	for _, line := range lines {
		switch text := strings.TrimSpace(line.Text); {
		case logs.IsPrompt(text):
		case isOwnLine(text):
			own++
		case strings.HasPrefix(text, "#"):
		case logs.IsOutput(line.Text) && !shell.IsCommand(text):
			printed++
			hasSpeaker = hasSpeaker || logs.SpeaksBare(text)
		case shell.IsCommand(text), codeSyntax.MatchString(text):
			code++
		default:
			others++
		}
	}
	// A command that was typed stands above what it printed.
	isTranscript := printed > own+code || (hasSpeaker && printed == own+code)
	if isTranscript && printed*10 >= others {
		return false
	}
	return own > 0 || (stamped == 0 && code > 0 && code*2 >= others)
}

// isOwnLine says whether only user data has such a line.
func isOwnLine(line string) bool {
	for _, form := range []*regexp.Regexp{bootstrapLine, scriptSyntax, windowsTag, jsonTask, settingsLine, cloudConfigKey} {
		if form.MatchString(line) {
			return true
		}
	}
	isHeader := headerLine.MatchString(line) && nodeConfigUse.MatchString(line)
	return isHeader || unwrap.StartsUserData(line) || isSetting(line)
}

// isSetting says whether a line sets a key of Bottlerocket's or nodeadm's that is no everyday word.
func isSetting(line string) bool {
	if entry := tomlEntry.FindStringSubmatch(line); entry != nil {
		return settingsSchema["settings.kubernetes"][entry[1]] != nil
	}
	entry := yamlEntry.FindStringSubmatch(line)
	if entry == nil {
		return false
	}
	key := entry[1]
	value := entry[2]
	isTable := value == "" && key != "cluster" && key != "instance" && nodeConfigSchema["spec"][key] != nil
	return isTable || (key != strings.ToLower(key) && nodeConfigSchema["spec.cluster"][key] != nil)
}

// CallsBootstrap says whether a line of the text runs an AMI's bootstrap.
func CallsBootstrap(text string) bool { return bootstrapLine.MatchString(text) }

// OpensAsTOML says whether the first line that is no comment is a table's header, or a key with its value.
func OpensAsTOML(text string) bool {
	for _, line := range logs.Sample(text) {
		if first := strings.TrimSpace(line.Text); !strings.HasPrefix(first, "#") {
			return tomlSyntax.MatchString(first)
		}
	}
	return false
}
