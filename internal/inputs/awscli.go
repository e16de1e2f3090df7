package inputs

// This file reads the answers of the AWS CLI that hold user data or a log. Package status reads its other answers.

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

// cliAnswer holds the fields that matter in several answers of the AWS CLI, whole or cut down by --query.
// Only the fields of one command are set.
type cliAnswer struct {
	// From ec2 get-console-output.
	InstanceID string `json:"InstanceId"`
	Output     *string

	// From ec2 describe-instance-attribute, where UserData is an object with a Value.
	// In a launch template or a launch configuration, UserData is a string.
	UserData json.RawMessage
	Value    *string

	// From ec2 describe-launch-template-versions.
	LaunchTemplateVersions []cliAnswer
	LaunchTemplateData     *cliAnswer
	LaunchTemplateID       string `json:"LaunchTemplateId"`
	LaunchTemplateName     string
	CreatedBy              string
	VersionNumber          int

	// From autoscaling describe-launch-configurations.
	LaunchConfigurations []cliAnswer

	// From ssm get-command-invocation.
	StandardOutputContent *string
	StandardErrorContent  string
}

var (
	// jsonStart matches the start of a JSON document, such as `[ { "`.
	jsonStart = regexp.MustCompile(`^(?:\[\s*)*(?:\{\s*)?"`)
	// cliKey matches a key that only the AWS CLI or Terraform prints, such as `"InstanceId":`.
	cliKey = regexp.MustCompile(`"(?:InstanceId|LaunchTemplateVersions|LaunchConfigurations|CommandId|` +
		`format_version|terraform_version)" ?:`)
)

// startsJSONDocument reports whether a text is one JSON document, and not a log in JSON.
func startsJSONDocument(text string) bool {
	head := textStart(text)
	return jsonStart.MatchString(head) && (cliKey.MatchString(head) || !eventJSON.MatchString(head))
}

// isCLIJSON reports whether a piece is an answer of the AWS CLI in JSON. A damaged answer matches too, so that the
// user is told about the damage.
func isCLIJSON(p piece) bool {
	text := p.body()
	if !startsJSONDocument(text) {
		return false
	}
	if !json.Valid([]byte(text)) {
		return cliKey.MatchString(textStart(text))
	}
	return parseAnswer([]byte(text), p.depth).holdsEvidence()
}

func (r *reader) readCLIJSON(p piece) error {
	text := p.body()
	var document json.RawMessage
	if syntax, damaged := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &document)); damaged {
		line := 1 + strings.Count(text[:syntax.Offset], "\n")
		problem := fmt.Sprintf("its JSON is cut short or damaged near line %d", line)
		return intake.CannotUse(p.source, problem, saveWhole)
	}
	return r.addAnswer(p, parseAnswer(document, p.depth))
}

// cliYAMLStart matches the first key of an answer in --output yaml, such as "InstanceId:".
var cliYAMLStart = regexp.MustCompile(`^(?:#.*\s+|---\s+)*(?:- )?(?:InstanceId|LaunchTemplateVersions|` +
	`LaunchTemplateData|LaunchConfigurations|UserData|Output|Value|CloudWatchOutputConfig|CommandId):`)

func isCLIYAML(p piece) bool {
	if p.text == "" || !cliYAMLStart.MatchString(p.body()) {
		return false
	}
	document, err := yaml.YAMLToJSON([]byte(p.body()))
	return err != nil || parseAnswer(document, p.depth).holdsEvidence()
}

func (r *reader) readCLIYAML(p piece) error {
	document, err := yaml.YAMLToJSON([]byte(p.body()))
	if err != nil {
		return intake.CannotUse(p.source, "its YAML is cut short or damaged", useJSON)
	}
	return r.addAnswer(p, parseAnswer(document, p.depth))
}

// parseAnswer reads a whole answer, or what --query left of one: a string, a list with one element, or a list of
// launch template versions. It returns an empty answer for anything else.
func parseAnswer(document []byte, depth int) cliAnswer {
	var text string
	if json.Unmarshal(document, &text) == nil {
		// A bare string may hold anything. addAnswer reads the output of a command as a file of unknown kind.
		return cliAnswer{StandardOutputContent: &text}
	}
	var list []json.RawMessage
	if json.Unmarshal(document, &list) == nil && len(list) == 1 && depth < maxNesting {
		return parseAnswer(list[0], depth+1)
	}
	var answer cliAnswer
	if json.Unmarshal(document, &answer.LaunchTemplateVersions) == nil || json.Unmarshal(document, &answer) == nil {
		return answer
	}
	return cliAnswer{}
}

func (a cliAnswer) hasVersions() bool {
	return len(a.LaunchTemplateVersions) > 0 && a.LaunchTemplateVersions[0].LaunchTemplateData != nil
}

func (a cliAnswer) holdsEvidence() bool {
	hasOutput := a.Output != nil || a.StandardOutputContent != nil
	hasTemplate := len(a.LaunchConfigurations) > 0 || a.hasVersions() || a.LaunchTemplateData != nil
	return hasOutput || hasTemplate || a.UserData != nil || a.Value != nil || a.InstanceID != ""
}

// addAnswer adds the console output, command output or user data that an answer holds.
func (r *reader) addAnswer(p piece, answer cliAnswer) error {
	if awsname.IsPostedInstanceID(answer.InstanceID) {
		r.node.instance.ID = answer.InstanceID
	}
	switch {
	case answer.Output != nil:
		return r.addConsole(p.source, *answer.Output)
	case answer.StandardOutputContent != nil:
		output := cmp.Or(*answer.StandardOutputContent, answer.StandardErrorContent)
		return r.readStream(p.source, strings.NewReader(output), p.depth+1)
	case len(answer.LaunchConfigurations) > 1:
		problem := fmt.Sprintf("it lists %d launch configurations", len(answer.LaunchConfigurations))
		return intake.CannotUse(p.source, problem, "Ask for only one, with --launch-configuration-names.")
	case len(answer.LaunchConfigurations) == 1:
		return r.addEncodedUserData(p.source, answer.LaunchConfigurations[0], rawUserData{})
	case answer.hasVersions():
		return r.addNewestVersion(p.source, answer.LaunchTemplateVersions)
	case answer.LaunchTemplateData != nil:
		return r.addNewestVersion(p.source, []cliAnswer{answer})
	case answer.UserData != nil || answer.Value != nil:
		// An instance's attribute is what that instance got, so it includes what EKS or Karpenter added.
		isAttribute := answer.Value != nil || answer.UserData[0] == '{'
		return r.addEncodedUserData(p.source, answer, rawUserData{merged: isAttribute})
	}
	// The answer has only an instance ID. For an empty output, addConsole returns the error that says so.
	return r.addConsole(p.source, "")
}

// addConsole adds an instance's console output. The AWS CLI prints it as text, and the API gives it as base64.
func (r *reader) addConsole(name, output string) error {
	if strings.TrimSpace(output) == "" {
		return unrecognised(name, "it has an instance ID, but no console output or user data",
			"Wait a few minutes, and then run get-console-output with --latest.")
	}
	if decoded, ok := intake.FromBase64([]byte(output)); ok {
		output = string(decoded)
	}
	return r.addLog(name, strings.NewReader(output))
}

// addNewestVersion adds the user data of the newest version of a launch template. If there are others, the report says
// that they were not checked.
func (r *reader) addNewestVersion(name string, versions []cliAnswer) error {
	newest := slices.MaxFunc(versions, func(a, b cliAnswer) int { return a.VersionNumber - b.VersionNumber })
	if len(versions) > 1 {
		r.gaps = append(r.gaps, evidence.Gap{
			Source: "older template versions in " + name,
			Reason: fmt.Sprintf("the file has %d versions, and only the newest (version %d) was analyzed",
				len(versions), newest.VersionNumber),
			Hint: "To check another version, run describe-launch-template-versions with --versions N.",
		})
	}
	// The templates that EKS and Karpenter make hold the user's part merged with their own.
	madeByEKS := strings.Contains(newest.CreatedBy, "AWSServiceRoleForAmazonEKSNodegroup")
	madeByKarpenter := strings.HasPrefix(newest.LaunchTemplateName, "karpenter.k8s.aws/")
	data := rawUserData{
		merged:   madeByEKS || madeByKarpenter,
		template: evidence.Template{ID: newest.LaunchTemplateID, Name: newest.LaunchTemplateName},
	}
	if newest.VersionNumber > 0 {
		data.template.Version = strconv.Itoa(newest.VersionNumber)
	}
	return r.addEncodedUserData(name, *cmp.Or(newest.LaunchTemplateData, &cliAnswer{}), data)
}

// addEncodedUserData decodes the base64 user data in an answer, and adds it. data holds what is already known
// about it.
func (r *reader) addEncodedUserData(name string, answer cliAnswer, data rawUserData) error {
	// UserData is a string, or else an object whose Value is that string.
	var encoded string
	isString := answer.UserData == nil || json.Unmarshal(answer.UserData, &encoded) == nil
	if !isString && json.Unmarshal(answer.UserData, &answer) != nil {
		return unrecognised(name, "its UserData field is not in the form that the AWS CLI prints", useJSON)
	}
	if answer.Value != nil {
		encoded = *answer.Value
	}
	raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	data.raw = raw
	data.exact = err == nil
	if err != nil {
		if !boot.IsUserData(encoded) {
			return intake.CannotUse(name, "the base64 of its user data is cut short or damaged", saveWhole)
		}
		data.raw = []byte(encoded) // Someone has replaced the base64 with its text.
	}
	return r.addUserData(name, data)
}
