package inputs

// This file reads the same answers as awscli.go does, when they were printed with --output text.

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/intake"
)

var (
	// consoleText matches the start of get-console-output: an instance ID and a tab.
	consoleText = regexp.MustCompile(`^(` + awsname.PostedInstanceIDPattern + `)\t`)
	// consoleEnd matches its end: a tab and a time, such as "2025-06-03T11:46:09+00:00".
	consoleEnd = regexp.MustCompile(`\t\d{4}-\d\d-\d\dT\S+$`)
	// commandText matches get-command-invocation from its command ID up to the tab before the output.
	commandText = regexp.MustCompile(`^[0-9a-f-]{36}\t[^\n]*\t`)
	// cliRow matches the first row of an answer with user data: an instance ID, "USERDATA" or "LAUNCHTEMPLATEDATA".
	cliRow = regexp.MustCompile(`^(?:(` + awsname.PostedInstanceIDPattern + `)\s*(?:$|\nUSERDATA\s)|` +
		`USERDATA\s|LAUNCH(?:TEMPLATEVERSIONS|TEMPLATEDATA|CONFIGURATIONS)\t)`)
)

func isCLIText(p piece) bool {
	text := p.body()
	return p.text != "" && (consoleText.MatchString(text) || commandText.MatchString(text) || cliRow.MatchString(text))
}

// readCLIText reads an answer in --output text, which has rows of values between tabs, without their names.
func (r *reader) readCLIText(p piece) error {
	text := p.body()
	if match := consoleText.FindStringSubmatch(text); match != nil {
		instanceID := match[1]
		r.node.instance.ID = instanceID
		output := consoleEnd.ReplaceAllString(text[len(instanceID):], "")
		return r.addConsole(p.source, strings.TrimPrefix(output, "\t"))
	}
	if match := commandText.FindString(text); match != "" {
		return r.readStream(p.source, strings.NewReader(text[len(match):]), p.depth+1)
	}
	return r.addAnswer(p, parseRows(text))
}

// parseRows reads the rows of a text that cliRow matches.
func parseRows(text string) cliAnswer {
	// cliRow captures the instance ID, if the text starts with one.
	answer := cliAnswer{InstanceID: cliRow.FindStringSubmatch(text)[1], Value: new(string)}
	for row := range strings.Lines(text) {
		fields := strings.Fields(row)
		if len(fields) == 0 {
			continue
		}
		switch fields[0] {
		case "USERDATA":
			*answer.Value = strings.Join(fields[1:], "")
		case "LAUNCHCONFIGURATIONS":
			answer.LaunchConfigurations = append(answer.LaunchConfigurations, cliAnswer{Value: encodedField(fields)})
		case "LAUNCHTEMPLATEVERSIONS":
			number, _ := strconv.Atoi(fields[len(fields)-1])
			// The columns have no fixed places, so the whole row stands in for its creator.
			version := cliAnswer{VersionNumber: number, CreatedBy: row, LaunchTemplateData: &cliAnswer{}}
			answer.LaunchTemplateVersions = append(answer.LaunchTemplateVersions, version)
		case "LAUNCHTEMPLATEDATA":
			data := &cliAnswer{Value: encodedField(fields)}
			answer.LaunchTemplateData = data
			if versions := answer.LaunchTemplateVersions; len(versions) > 0 {
				versions[len(versions)-1].LaunchTemplateData = data
			}
		}
	}
	return answer
}

// encodedField returns the user data among a row's values, or nil. It is the last long value that is base64 of text.
func encodedField(fields []string) *string {
	const minLength = 16
	for _, field := range slices.Backward(fields[1:]) {
		if _, ok := intake.FromBase64([]byte(field)); ok && len(field) >= minLength {
			return &field
		}
	}
	return nil
}
