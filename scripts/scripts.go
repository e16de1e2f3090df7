// Package scripts holds the fixed, read-only scripts that run on nodes, through SSM or by hand.
//
// SSM returns only a limited amount of a command's output, so a script prints its output as several pages.
// Each page holds different logs. So the pages can run at the same time, and no file needs to be written on
// the node.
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

// The names in [Document] that a caller needs.
const (
	PageParameter = "page"
	LinuxStep     = "linux"
	WindowsStep   = "windows"
)

// TimeoutSeconds bounds a script's run through SSM.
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

// OnPage returns the lines of a script that prints only one page, counted from 1.
func OnPage(script string, page int) []string { return linesForPage(script, strconv.Itoa(page)) }

// linesForPage sets the page in either script, and splits the script into lines.
func linesForPage(script, page string) []string {
	script = strings.Replace(script, "\npage=all\n", "\npage='"+page+"'\n", 1)
	script = strings.Replace(script, "$Page = 'all'\n", "$Page = '"+page+"'\n", 1)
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

// Document returns an SSM command document that holds both scripts. Its one parameter is a page
// number from a fixed list, so a caller who may send it can run nothing else.
func Document() []byte {
	page := parameter{Type: "String", Description: "The page of output to print.", Default: "1"}
	for n := 1; n <= Pages; n++ {
		page.AllowedValues = append(page.AllowedValues, strconv.Itoa(n))
	}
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
	encoder.SetEscapeHTML(false)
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
