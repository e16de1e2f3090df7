package inputs

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
)

// answer holds the fields of the AWS CLI's answers that carry evidence, whole or cut out by --query.
type answer struct {
	InstanceID string `json:"InstanceId"`
	Output     *string
	// UserData is an object in an instance attribute, and a string elsewhere.
	UserData json.RawMessage
	Value    *string

	LaunchTemplateVersions, LaunchConfigurations []answer
	LaunchTemplateData                           *answer
	LaunchTemplateID                             string `json:"LaunchTemplateId"`
	LaunchTemplateName, CreatedBy                string
	VersionNumber                                int

	StandardOutputContent *string
	StandardErrorContent  string
}

var (
	jsonStart = regexp.MustCompile(`^(?:\[\s*)*(?:\{\s*)?"`)
	cliKey    = regexp.MustCompile(`"(?:InstanceId|LaunchTemplateVersions|LaunchConfigurations|format_version|terraform_version|CommandId)" ?:`)
)

func startsJSONDocument(text string) bool {
	head := opening(text)
	return jsonStart.MatchString(head) && (cliKey.MatchString(head) || !eventJSON.MatchString(head))
}

// isCLIJSON also takes an answer that is damaged, so that the user learns of that.
func isCLIJSON(p piece) bool {
	text := p.document()
	if !startsJSONDocument(text) {
		return false
	}
	if !json.Valid([]byte(text)) {
		return cliKey.MatchString(opening(text))
	}
	return parseAnswer([]byte(text), p.depth).holdsEvidence()
}

func (r *reader) cliJSON(p piece) error {
	text := p.document()
	var document json.RawMessage
	if syntax, is := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &document)); is {
		return fmt.Errorf("%s is JSON that is cut short or damaged near line %d: %s",
			p.source, 1+strings.Count(text[:syntax.Offset], "\n"), saveWhole)
	}
	return r.answer(p, parseAnswer(document, p.depth))
}

var cliYAMLStart = regexp.MustCompile(`^(?:#.*\s+|---\s+)*(?:- )?(?:InstanceId|LaunchTemplateVersions|LaunchTemplateData|` +
	`LaunchConfigurations|UserData|Output|Value|CloudWatchOutputConfig|CommandId):`)

func isCLIYAML(p piece) bool {
	if p.text == "" || !cliYAMLStart.MatchString(p.document()) {
		return false
	}
	document, err := yaml.YAMLToJSON([]byte(p.document()))
	return err != nil || parseAnswer(document, p.depth).holdsEvidence()
}

func (r *reader) cliYAML(p piece) error {
	document, err := yaml.YAMLToJSON([]byte(p.document()))
	if err != nil {
		return fmt.Errorf("%s is YAML of the AWS CLI that is cut short or damaged: run the command again with --output json",
			p.source)
	}
	return r.answer(p, parseAnswer(document, p.depth))
}

// parseAnswer takes a whole answer, or what --query cut out of one.
func parseAnswer(document []byte, depth int) answer {
	var text string
	var list []json.RawMessage
	var a answer
	switch {
	case json.Unmarshal(document, &text) == nil:
		return answer{StandardOutputContent: &text}
	case json.Unmarshal(document, &list) == nil && len(list) == 1 && depth < maxNesting:
		return parseAnswer(list[0], depth+1)
	case json.Unmarshal(document, &a.LaunchTemplateVersions) == nil, json.Unmarshal(document, &a) == nil:
		return a
	}
	return answer{}
}

func (a answer) hasVersions() bool {
	return len(a.LaunchTemplateVersions) > 0 && a.LaunchTemplateVersions[0].LaunchTemplateData != nil
}

func (a answer) holdsEvidence() bool {
	hasOutput := a.Output != nil || a.StandardOutputContent != nil
	hasTemplate := len(a.LaunchConfigurations) > 0 || a.hasVersions() || a.LaunchTemplateData != nil
	return hasOutput || hasTemplate || a.UserData != nil || a.Value != nil || a.InstanceID != ""
}

func (r *reader) answer(p piece, a answer) error {
	if awsname.IsPostedInstanceID(a.InstanceID) {
		r.instance.ID = a.InstanceID
	}
	switch {
	case a.Output != nil:
		return r.console(p.source, *a.Output)
	case a.StandardOutputContent != nil:
		return r.stream(p.source, strings.NewReader(cmp.Or(*a.StandardOutputContent, a.StandardErrorContent)), p.depth+1)
	case len(a.LaunchConfigurations) > 1:
		return fmt.Errorf("%s lists %d launch configurations: ask for one, with --launch-configuration-names",
			p.source, len(a.LaunchConfigurations))
	case len(a.LaunchConfigurations) == 1:
		return r.encodedUserData(p.source, a.LaunchConfigurations[0], userData{})
	case a.hasVersions():
		return r.templateVersions(p.source, a.LaunchTemplateVersions)
	case a.LaunchTemplateData != nil:
		return r.templateVersions(p.source, []answer{a})
	case a.UserData != nil || a.Value != nil:
		isAttribute := a.Value != nil || a.UserData[0] == '{'
		return r.encodedUserData(p.source, a, userData{merged: isAttribute})
	}
	return r.console(p.source, "")
}

// console takes console output, which the CLI decodes and the API does not.
func (r *reader) console(name, output string) error {
	if strings.TrimSpace(output) == "" {
		return unrecognised(name, "it names an instance but holds no console output or user data: wait a few minutes, and run get-console-output with --latest")
	}
	if decoded, ok := intake.FromBase64([]byte(output)); ok {
		output = string(decoded)
	}
	return r.addLog(name, strings.NewReader(output))
}

// templateVersions takes the newest version, and says so if there are others.
func (r *reader) templateVersions(name string, versions []answer) error {
	newest := slices.MaxFunc(versions, func(a, b answer) int { return a.VersionNumber - b.VersionNumber })
	if len(versions) > 1 {
		r.gaps = append(r.gaps, evidence.Gap{
			Source: "older template versions in " + name,
			Reason: fmt.Sprintf("only the newest of %d, version %d, was analyzed", len(versions), newest.VersionNumber),
			Hint:   "Ask for another with describe-launch-template-versions --versions N.",
		})
	}
	u := userData{
		// EKS's own copy already holds what it adds.
		merged:   strings.Contains(newest.CreatedBy, "AWSServiceRoleForAmazonEKSNodegroup") || strings.HasPrefix(newest.LaunchTemplateName, "karpenter.k8s.aws/"),
		template: evidence.Template{ID: newest.LaunchTemplateID, Name: newest.LaunchTemplateName},
	}
	if newest.VersionNumber > 0 {
		u.template.Version = strconv.Itoa(newest.VersionNumber)
	}
	return r.encodedUserData(name, *cmp.Or(newest.LaunchTemplateData, &answer{}), u)
}

func (r *reader) encodedUserData(name string, a answer, u userData) error {
	var encoded string
	if a.UserData != nil && json.Unmarshal(a.UserData, &encoded) != nil && json.Unmarshal(a.UserData, &a) != nil {
		return unrecognised(name, "its UserData is not what the AWS CLI prints: run the command again with --output json")
	}
	if a.Value != nil {
		encoded = *a.Value
	}
	raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if u.raw, u.exact = raw, true; err != nil {
		if !boot.IsUserData(encoded) {
			return fmt.Errorf("the user data in %s is base64 that is cut short or damaged: save the command's whole output to a file with >", name)
		}
		u.raw = []byte(encoded)
		u.exact = false // someone has decoded it in place
	}
	return r.addUserData(name, u)
}

var (
	consoleText = regexp.MustCompile(`^(` + awsname.PostedInstanceIDPattern + `)\t`)
	consoleEnd  = regexp.MustCompile(`\t\d{4}-\d\d-\d\dT\S+$`)
	commandText = regexp.MustCompile(`^[0-9a-f-]{36}\t[^\n]*\t`)
	cliRow      = regexp.MustCompile(`^(?:(` + awsname.PostedInstanceIDPattern + `)\s*(?:$|\nUSERDATA\s)|` +
		`USERDATA\s|LAUNCH(?:TEMPLATEVERSIONS|TEMPLATEDATA|CONFIGURATIONS)\t)`)
)

func isCLIText(p piece) bool {
	text := p.document()
	return p.text != "" && (consoleText.MatchString(text) || commandText.MatchString(text) || cliRow.MatchString(text))
}

// cliText reads --output text: rows of values between tabs, without their names.
func (r *reader) cliText(p piece) error {
	text := p.document()
	if match := consoleText.FindStringSubmatch(text); match != nil {
		r.instance.ID = match[1]
		return r.console(p.source, strings.TrimPrefix(consoleEnd.ReplaceAllString(text[len(match[1]):], ""), "\t"))
	}
	if match := commandText.FindString(text); match != "" {
		return r.stream(p.source, strings.NewReader(text[len(match):]), p.depth+1)
	}
	a := answer{InstanceID: cliRow.FindStringSubmatch(text)[1], Value: new(string)}
	for row := range strings.Lines(text) {
		fields := strings.Fields(row)
		if len(fields) == 0 {
			continue
		}
		switch fields[0] {
		case "USERDATA":
			*a.Value = strings.Join(fields[1:], "")
		case "LAUNCHCONFIGURATIONS":
			a.LaunchConfigurations = append(a.LaunchConfigurations, answer{Value: encodedField(fields)})
		case "LAUNCHTEMPLATEVERSIONS":
			number, _ := strconv.Atoi(fields[len(fields)-1])
			a.LaunchTemplateVersions = append(a.LaunchTemplateVersions, answer{VersionNumber: number, CreatedBy: row, LaunchTemplateData: &answer{}})
		case "LAUNCHTEMPLATEDATA":
			data := &answer{Value: encodedField(fields)}
			if a.LaunchTemplateData = data; len(a.LaunchTemplateVersions) > 0 {
				a.LaunchTemplateVersions[len(a.LaunchTemplateVersions)-1].LaunchTemplateData = data
			}
		}
	}
	return r.answer(p, a)
}

// encodedField finds user data among a row's values. It is the last that is base64 of text.
func encodedField(fields []string) *string {
	for _, field := range slices.Backward(fields[1:]) {
		if _, ok := intake.FromBase64([]byte(field)); ok && len(field) >= 16 {
			return &field
		}
	}
	return nil
}
