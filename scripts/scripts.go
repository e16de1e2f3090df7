// Package scripts holds the fixed, read-only scripts that print a node's boot logs: linux.sh and windows.ps1.
// A user can run one by hand, or the tool sends it through SSM Run Command (AWS Systems Manager).
//
// SSM returns only a limited amount of a command's output, so a script prints its output as several pages.
// The tool sends one command for each page, and each command reads different logs. So the commands can run at
// the same time, and no file needs to be written on the node.
package scripts

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"strconv"
	"strings"
)

// Pages is how many pages a script prints.
const Pages = 3

// The names in the SSM document that [Document] returns. A caller sets the parameter when it sends a command,
// and gives a step's name when it asks for the output.
const (
	PageParameter = "page"
	LinuxStep     = "linux"
	WindowsStep   = "windows"
)

// TimeoutSeconds is how long SSM lets a script run.
const TimeoutSeconds = 90

var (
	//go:embed linux.sh
	linux string
	//go:embed windows.ps1
	windows string
)

// Linux returns the POSIX shell script, which prints every page.
func Linux() string { return withLineFeeds(linux) }

// Windows returns the PowerShell 5.1 script, which prints every page.
func Windows() string { return withLineFeeds(windows) }

// withLineFeeds undoes what Git may do to line ends in a checkout on Windows.
func withLineFeeds(script string) string { return strings.ReplaceAll(script, "\r\n", "\n") }

// OnPage takes the text of [Linux] or [Windows], and returns its lines, changed so that it prints only one page.
// Pages are counted from 1.
func OnPage(script string, page int) []string { return linesForPage(script, strconv.Itoa(page)) }

// linesForPage sets the page in either script, and splits the script into lines, which is how SSM takes one. The
// page is a number, or a placeholder that SSM replaces with one.
func linesForPage(script, page string) []string {
	// Near its top, each script sets its page to "all". Only one of these two replacements matches.
	script = strings.Replace(script, "\npage=all\n", "\npage='"+page+"'\n", 1)     // linux.sh
	script = strings.Replace(script, "$Page = 'all'\n", "$Page = '"+page+"'\n", 1) // windows.ps1
	return strings.Split(strings.TrimSuffix(script, "\n"), "\n")
}

// document, with the three types after it, is the JSON of an SSM command document.
type document struct {
	SchemaVersion string               `json:"schemaVersion"`
	Description   string               `json:"description"`
	Parameters    map[string]parameter `json:"parameters"`
	MainSteps     []step               `json:"mainSteps"`
}

type parameter struct {
	Type          string   `json:"type"`
	Description   string   `json:"description"`
	Default       string   `json:"default"`
	AllowedValues []string `json:"allowedValues"`
}

type step struct {
	Name         string              `json:"name"`
	Action       string              `json:"action"`
	Precondition map[string][]string `json:"precondition"`
	Inputs       inputs              `json:"inputs"`
}

type inputs struct {
	TimeoutSeconds int      `json:"timeoutSeconds"`
	RunCommand     []string `json:"runCommand"`
}

// Document returns, as JSON, an SSM command document that holds both scripts. A user can install it, so that the
// tool needs no permission to run arbitrary commands. Its one parameter is a page number from a fixed list, so a
// caller who is allowed to send it can run nothing else.
func Document() []byte {
	page := parameter{Type: "String", Description: "The page of output to print.", Default: "1"}
	for n := 1; n <= Pages; n++ {
		page.AllowedValues = append(page.AllowedValues, strconv.Itoa(n))
	}
	// SSM runs only the step whose precondition matches the instance's platform, and replaces "{{ page }}" in it.
	stepFor := func(platform, name, action, script string) step {
		return step{
			Name:         name,
			Action:       action,
			Precondition: map[string][]string{"StringEquals": {"platformType", platform}},
			Inputs: inputs{
				TimeoutSeconds: TimeoutSeconds,
				RunCommand:     linesForPage(script, "{{ "+PageParameter+" }}"),
			},
		}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // The scripts' "<", ">" and "&" must stay readable.
	encoder.SetIndent("", " ")
	_ = encoder.Encode(document{ // strings and numbers always encode
		SchemaVersion: "2.2",
		Description:   "Reads an EKS node's boot logs for eksjoin-doctor. Changes nothing.",
		Parameters:    map[string]parameter{PageParameter: page},
		MainSteps: []step{
			stepFor("Linux", LinuxStep, "aws:runShellScript", Linux()),
			stepFor("Windows", WindowsStep, "aws:runPowerShellScript", Windows()),
		},
	})
	return out.Bytes()
}
