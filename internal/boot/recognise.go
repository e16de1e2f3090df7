package boot

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// This file tells user data from other text, such as a log, for the packages that sort the user's files.

var (
	// bootstrapLine matches a line that runs an AMI's bootstrap, in a script or in a YAML list, such as "sudo
	// /etc/eks/bootstrap.sh prod" or "- nodeadm init". It does not match a message such as "/etc/eks/bootstrap.sh:
	// not found".
	bootstrapLine = regexp.MustCompile(`(?m)^\s*(?:sudo +(?:-\w+ +)*|bash +|sh +|exec +|- +|& *)?["'\[ ]*` +
		`(?:/etc/eks/bootstrap\.sh|\S*nodeadm["', ]+init|(?i:.:\\.*|\S*)Start-EKSBootstrap\.ps1)(?:["',\]]| [^:]| ?$)`)
	// bootstrapWord matches the words that user data for any OS has near its bootstrap.
	bootstrapWord = regexp.MustCompile(
		`(?i)/etc/eks/|node\.eks\.aws|\bnodeadm\b|EKSBootstrap|settings\.kubernetes|kubelet-extra-args`)
	// scriptOnlyLine matches lines that a script has, and that nobody types at a prompt.
	scriptOnlyLine = lex.AnyOf(
		`^set +-[a-z]+(?: +[a-z]+)?$`,        // set -o errexit
		`^\$\{\w+\}$|^\{\{.*\}\}$|^%\{.*\}$`, // a line for a template to fill in
		`^\[\w+\]\$\w+`,                      // [string]$Name
		`^& +["$]`,                           // & $Script
	)
	// codeLine matches lines of shell or PowerShell, whether they are in a script or were typed.
	codeLine = lex.AnyOf(
		`^(?:export +)?[A-Za-z_]\w*=\S`,      // NAME=value
		`^\$[\w:]+ *=`,                       // $name = value
		`^[A-Z][a-z]+-[A-Z]\w+(?: +[^: ]|$)`, // Write-Host
		`^(?:if|for|while) .*(?:; *then|; *do|\{)$|^(?:fi|done|esac|EOF)$`,
		`^--?[A-Za-z][\w-]+[ =]`,                     // --flag value
		`^/(?:usr|opt|etc|bin|sbin)/[\w./-]+(?: |$)`, // a program's path
	)
	// These match kind: NodeConfig, "task": "executeScript", cluster-name = "prod" and cidr: 10.100.0.0/16.
	kindOrAPIVersion = regexp.MustCompile(`^["{ ]*(?:kind|apiVersion)"?:`)
	jsonTask         = regexp.MustCompile(`"task" *: *"execute`)
	tomlKey          = regexp.MustCompile(`^["']?([\w-]+)["']? *=`)
	yamlKeyAndValue  = regexp.MustCompile(`^(\w+):(?: +(\S+))?$`)
	// tomlHeaderOrKey matches [table] or key = value.
	tomlHeaderOrKey = lex.AnyOf(`^\[{1,2}[\w."' -]+\]{1,2} *(?:#.*)?$`, `^[\w."'-]+ *= *\S`)
)

// IsUserData says whether a text is user data, even if it is broken or only a fragment.
func IsUserData(text string) bool {
	// Only the first lines that are not blank are looked at.
	lines := logs.Sample(text)
	if len(lines) > 0 && unwrap.StartsUserData(lines[0].Text) {
		return true
	}
	// A log may print a whole script, but it has timestamps.
	timestamps := logs.CountInSample(lines)
	if timestamps >= logs.ManyStamps {
		return false
	}
	counts := lineCounts{output: timestamps}
	for _, line := range lines {
		counts.add(line.Text)
	}
	if counts.isTranscript() {
		return false
	}
	const otherLinesPerCodeLine = 2
	isMostlyCode := counts.code > 0 && counts.other <= counts.code*otherLinesPerCodeLine
	return counts.userData > 0 || (timestamps == 0 && isMostlyCode)
}

// lineCounts counts the lines of a text by what they look like. It leaves out comments and prompts.
type lineCounts struct {
	// userData counts the lines that only user data has.
	userData int
	// code counts the other lines of shell or PowerShell.
	code int
	// output counts the lines that a program printed.
	output int
	other  int
	// outputNamesProgram says that a line of output starts with the name of the program that printed it.
	outputNamesProgram bool
}

func (c *lineCounts) add(line string) {
	trimmed := strings.TrimSpace(line)
	switch {
	case logs.IsPrompt(trimmed):
		return
	case isOnlyInUserData(trimmed):
		c.userData++
	case strings.HasPrefix(trimmed, "#"):
		return
	case logs.IsOutput(line) && !shell.IsCommand(trimmed):
		c.output++
		c.outputNamesProgram = c.outputNamesProgram || logs.StartsAsNodeOutput(trimmed)
	case shell.IsCommand(trimmed) || codeLine.MatchString(trimmed):
		c.code++
	default:
		c.other++
	}
}

// isTranscript says whether the text is commands that someone typed, each above what it printed.
func (c *lineCounts) isTranscript() bool {
	const otherLinesPerOutputLine = 10
	commands := c.userData + c.code
	isMostlyOutput := c.output > commands || (c.outputNamesProgram && c.output == commands)
	return isMostlyOutput && c.other <= c.output*otherLinesPerOutputLine
}

// isOnlyInUserData says whether no text but user data has a line like this.
func isOnlyInUserData(line string) bool {
	isScript := bootstrapLine.MatchString(line) || scriptOnlyLine.MatchString(line)
	isForEC2Launch := windowsTagUse.MatchString(line) || windowsTaskUse.MatchString(line) || jsonTask.MatchString(line)
	isForCloudInit := cloudConfigKey.MatchString(line) || unwrap.StartsUserData(line)
	return isScript || isForEC2Launch || isForCloudInit || isBottlerocketLine(line) || isNodeConfigLine(line)
}

func isBottlerocketLine(line string) bool {
	match := tomlKey.FindStringSubmatch(line)
	return settingsUse.MatchString(line) || (match != nil && settingsSchema[kubernetesTable].has(match[1]))
}

// isNodeConfigLine says whether a line is a NodeConfig's header, or has a key of one that is not an everyday word.
func isNodeConfigLine(line string) bool {
	if kindOrAPIVersion.MatchString(line) && nodeConfigUse.MatchString(line) {
		return true
	}
	match := yamlKeyAndValue.FindStringSubmatch(line)
	if match == nil {
		return false
	}
	key := match[1]
	value := match[2]
	isSpecTable := value == "" && key != "cluster" && key != "instance" && nodeConfigSchema["spec"].has(key)
	isCamelCase := key != strings.ToLower(key)
	return isSpecTable || (isCamelCase && nodeConfigSchema["spec.cluster"].has(key))
}

// CallsBootstrap says whether a line of the text runs an AMI's bootstrap.
func CallsBootstrap(text string) bool { return bootstrapLine.MatchString(text) }

// MentionsBootstrap says whether user data mentions the bootstrap of any OS. Even a broken bootstrap counts.
func MentionsBootstrap(userData string) bool { return bootstrapWord.MatchString(userData) }

// OpensAsTOML says whether the first line that is not a comment is a TOML table's header, or a key with its value.
func OpensAsTOML(text string) bool {
	for _, line := range logs.Sample(text) {
		if trimmed := strings.TrimSpace(line.Text); !strings.HasPrefix(trimmed, "#") {
			return tomlHeaderOrKey.MatchString(trimmed)
		}
	}
	return false
}
