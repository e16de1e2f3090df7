package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// This file finds the tool that owns a resource. A change by hand would be undone by that tool, so the
// fix says what to change in the tool's own files.

// ownedSetting is a setting of a resource that a tool, such as Terraform, owns.
type ownedSetting struct {
	evidence.Owner
	// resource is as "the role app-node", and setting is the tool's name for what changes.
	resource, setting string
}

// awsCall is an AWS CLI operation on one resource.
type awsCall struct {
	operation
	resource string
}

// noteCall records which resource an AWS CLI command changes, so that no rule has to name it twice. The line is
// the command as it is printed, and words holds its parts.
func (c *groupCache) noteCall(line string, words []string) {
	verb := words[2] // after "aws" and the service
	op, isKnown := operations[verb]
	// An operation that can change several settings has a row for each flag.
	for _, word := range words[3:] {
		if byFlag, hasRow := operations[verb+" "+word]; hasRow {
			op = byFlag
			isKnown = true
		}
	}
	if !isKnown {
		return
	}
	call := awsCall{operation: op}
	if at := slices.Index(words, op.flag); op.flag != "" && at >= 0 && at+1 < len(words) {
		call.resource = words[at+1]
	}
	c.calls[line] = call
}

// ownerOf finds the tool that owns what a call changes. It is false if none does, or the tool has no setting for it.
func ownerOf(p *pass, call awsCall) (ownedSetting, bool) {
	var owner evidence.Owner
	switch call.kind {
	case "": // the command changes nothing that a tool may own
		return ownedSetting{}, false
	case aCluster:
		owner = p.cluster.Owner
	case aScalingGroup:
		owner = p.group.Owner
		call.resource = p.group.ScalingGroup
	case aRole:
		for _, arn := range []string{p.launch.role, p.cluster.Role} {
			if awsname.LastPart(arn) == call.resource {
				owner = p.cluster.Roles[arn].Owner
			}
		}
	default:
		owner = p.cluster.VPC.Owners()[call.resource]
	}
	found := ownedSetting{
		Owner:    owner,
		resource: "the " + string(call.kind) + " " + call.resource,
		setting:  call.nameIn(owner.Tool),
	}
	return found, found.setting != ""
}

// nameIn is the tool's own name for the setting. It is empty if the tool has no such setting.
func (s *setting) nameIn(tool evidence.Tool) string {
	switch {
	case tool == evidence.Terraform && s.module != "":
		return s.terraform + " (in the EKS module, " + s.module + ")"
	case tool == evidence.Terraform:
		return s.terraform
	case tool == evidence.CloudFormation:
		return s.stack
	case tool == evidence.Eksctl:
		return s.eksctl
	}
	return ""
}

// launchOwner finds the tool through which the group's launch template is changed, and that tool's names
// for the settings. It is false if no tool is known to own the group or the template.
func launchOwner(group *evidence.Group, settings []*setting) (ownedSetting, bool) {
	found := ownedSetting{Owner: group.Owner, resource: "the group " + group.Name}
	if own := group.UserTemplate; own != nil {
		// eksctl can be given a template that it did not make.
		if own.Owner.Tool != evidence.Eksctl && found.Tool == evidence.Eksctl && group.Kind.IsManaged() {
			found.Owner = evidence.Owner{}
		}
		if found.Tool == "" {
			found = ownedSetting{Owner: own.Owner, resource: "the launch template " + cmp.Or(own.ID, own.Name)}
		}
	}
	var names []string
	for _, s := range settings {
		inTemplate := *s
		if s.templateKey != "" {
			inTemplate.terraform += " of aws_launch_template"
			inTemplate.stack = "LaunchTemplateData." + s.templateKey + " of AWS::EC2::LaunchTemplate"
		}
		if name := inTemplate.nameIn(found.Tool); name != "" {
			names = append(names, name)
		}
	}
	found.setting = strings.Join(names, ", and ")
	return found, found.Tool != ""
}

// claim is the sentence that says who owns the resource, and how that is known.
func (o ownedSetting) claim() string {
	who := map[evidence.Tool]string{
		evidence.Terraform:      "Terraform",
		evidence.Eksctl:         "eksctl",
		evidence.CloudFormation: "The CloudFormation stack " + o.Stack,
	}[o.Tool]
	resource := o.resource
	if o.Tool == evidence.CloudFormation && o.LogicalID != "" {
		resource += " (" + o.LogicalID + ")"
	}
	if o.Sign == evidence.ByName {
		return who + " owns " + resource + ", judging by its name."
	}
	return who + " owns " + resource + ", according to its tags."
}

// instruct tells the user to make the change in the tool's own files.
func (o ownedSetting) instruct(verb string) string {
	place := map[evidence.Tool]string{
		evidence.Terraform:      "the Terraform code",
		evidence.Eksctl:         "eksctl's config file",
		evidence.CloudFormation: "the stack's template",
	}[o.Tool]
	if o.setting != "" {
		place += ": " + o.setting
	}
	return o.claim() + " " + verb + " in " + place + "."
}

func (o ownedSetting) described() *Owner {
	return &Owner{Tool: string(o.Tool), Resource: o.resource, Stack: o.Stack, Setting: o.setting}
}
