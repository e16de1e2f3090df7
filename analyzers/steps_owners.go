package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// owned is a setting of a resource that a tool owns.
type owned struct {
	evidence.Owner
	// resource is as "the role app-node", and setting is the tool's name for what changes.
	resource, setting string
}

// call is an operation on one resource.
type call struct {
	operation
	resource string
}

// noteCall records which resource a command of the AWS CLI changes, so that no rule has to name it twice.
func (s *shared) noteCall(line string, words []string) {
	op, known := operations[words[2]]
	// An operation that can change several settings has a row for each flag.
	for _, word := range words[3:] {
		if byFlag, has := operations[words[2]+" "+word]; has {
			op = byFlag
			known = true
		}
	}
	if !known {
		return
	}
	made := call{operation: op}
	if at := slices.Index(words, op.flag); op.flag != "" && at >= 0 && at+1 < len(words) {
		made.resource = words[at+1]
	}
	if s.calls == nil {
		s.calls = map[string]call{}
	}
	s.calls[line] = made
}

// ownerOf says who owns what the call changes, if a tool does and has a setting for it.
func ownerOf(p *pass, made call) (owned, bool) {
	var owner evidence.Owner
	switch made.kind {
	case aCluster:
		owner = p.cluster.Owner
	case aScalingGroup:
		owner = p.group.Owner
		made.resource = p.group.ScalingGroup
	case aRole:
		for _, arn := range []string{p.launch.role, p.cluster.Role} {
			if nameOf(arn) == made.resource {
				owner = p.cluster.Roles[arn].Owner
			}
		}
	default:
		owner = p.cluster.VPC.Owners()[made.resource]
	}
	found := owned{owner, "the " + string(made.kind) + " " + made.resource, made.nameIn(owner.Tool)}
	return found, found.setting != ""
}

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

// launchOwner says through which tool the settings of the group's launch template are changed.
func launchOwner(group *evidence.Group, settings []*setting) (owned, bool) {
	found := owned{Owner: group.Owner, resource: "the group " + group.Name}
	if own := group.Own; own != nil {
		// eksctl can be given a template that it did not make.
		if own.Owner.Tool != evidence.Eksctl && found.Tool == evidence.Eksctl && group.Kind.IsManaged() {
			found.Owner = evidence.Owner{}
		}
		if found.Tool == "" {
			found = owned{Owner: own.Owner, resource: "the launch template " + cmp.Or(own.ID, own.Name)}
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
func (o owned) claim() string {
	who := map[evidence.Tool]string{
		evidence.Terraform: "Terraform", evidence.Eksctl: "eksctl",
		evidence.CloudFormation: "The CloudFormation stack " + o.Stack,
	}[o.Tool]
	resource := o.resource
	if o.Tool == evidence.CloudFormation && o.LogicalID != "" {
		resource += " (" + o.LogicalID + ")"
	}
	if o.Sign == evidence.ByName {
		return who + " owns " + resource + ", to judge by its name."
	}
	return who + " owns " + resource + ", as its tags show."
}

// instruct tells the user to make the change in the tool's own files.
func (o owned) instruct(verb string) string {
	place := map[evidence.Tool]string{
		evidence.Terraform: "the Terraform code", evidence.Eksctl: "eksctl's config file",
		evidence.CloudFormation: "the stack's template",
	}[o.Tool]
	if o.setting != "" {
		place += ": " + o.setting
	}
	return o.claim() + " " + verb + " in " + place + "."
}

func (o owned) described() *Owner {
	return &Owner{Tool: string(o.Tool), Resource: o.resource, Stack: o.Stack, Setting: o.setting}
}
