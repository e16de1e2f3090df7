package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

const (
	newVersionFix   = " in a new version of the launch template, and move the group to it."
	templateGoneFix = "Move the group to a template that exists. A managed group must be created again."
	imageGoneFix    = "Choose a current AMI" + newVersionFix + " If its owner still offers it, " +
		"check the account's Allowed AMIs setting, which hides the images that it does not allow."
	groupGoneFix   = "Choose security groups of the cluster's VPC" + newVersionFix
	profileGoneFix = "Create it again, or choose another" + newVersionFix
	keyPairGoneFix = "Import the key pair again, or remove it" + newVersionFix
)

var templateFailures = []launchErrorKind{
	{
		match: regexp.MustCompile(`(?:Source)?Ec2LaunchTemplateNotFound|` +
			`[Ll]aunch template(?:[^.]|\.\S)* does not exist`),
		summary: "The group's launch template no longer exists.",
		fix:     templateGoneFix,
	},
	{
		match: regexp.MustCompile(`AmiIdNotFound|AMINotFound|AMIAuthorizationFailure|^InvalidAMIID:|` +
			`Not authorized for images|(?:AMI|image id).* does not exist`),
		summary: "The group's AMI is gone, or no longer shared with this account.",
		fix:     imageGoneFix,
	},
	{
		match:   regexp.MustCompile(`AMI \S+ is \w+, and cannot be run`),
		summary: "The group's AMI is disabled or still pending, so EC2 cannot run it.",
		fix:     "Enable the AMI or wait until it is available, or choose another" + newVersionFix,
	},
	{
		match:   regexp.MustCompile(`InvalidSnapshot\.NotFound`),
		summary: "A snapshot that a volume is made from does not exist.",
		fix:     "Choose a snapshot that exists, or another AMI," + newVersionFix,
	},
	{
		match:   regexp.MustCompile(`not eligible for Free Tier`),
		summary: "The account's free plan does not allow the group's instance type.",
		fix:     "Move the account to a paid plan, or give the group a type that is eligible for the Free Tier.",
	},
	{
		match: regexp.MustCompile(`Ec2SecurityGroupNotFound|SecurityGroupsNotFound|SecurityGroupSubnetVPCMismatch|` +
			`[Ss]ecurity group.* (?:does not exist|different networks)`),
		summary: "A security group of the nodes does not exist in the cluster's VPC.",
		fix:     groupGoneFix,
	},
	{
		match: regexp.MustCompile(`Iam(?:InstanceProfile|NodeRole)NotFound|InstanceProfile(?:NotFound|NameInvalid)|` +
			`Invalid IAM Instance Profile`),
		summary: "The nodes' instance profile or role does not exist.",
		fix:     profileGoneFix,
	},
	{
		match:   regexp.MustCompile(`key pair.* does not exist`),
		summary: "The launch template's SSH key pair does not exist.",
		fix:     keyPairGoneFix,
	},
	{
		match: regexp.MustCompile(`Ec2SubnetNotFound|SubnetsNotFound|Ec2SubnetMissingIpv6Assignment|` +
			`subnet ID.* does not exist`),
		summary: "A subnet of the group is gone, or assigns no IPv6 address.",
		fix:     "Give the group subnets of the cluster's VPC that fit its IP family.",
	},
	{
		match:   regexp.MustCompile(`AutoScalingGroup(?:NotFound|InvalidConfiguration)`),
		summary: "The managed group's Auto Scaling group was deleted, or was changed outside EKS.",
		fix:     "Undo the change, or create the node group again.",
	},
	{
		match: regexp.MustCompile(`Ec2InstanceTypeDoesNotExist|Cannot specify .* in launch template|` +
			`smaller than snapshot|InvalidBlockDeviceMapping|InvalidParameter(?:Value|Combination)|` +
			`requested configuration is currently not supported|virtualName is invalid|` +
			`block device mappings not supported|[Pp]lacement groups may not be used`),
		summary: "EC2 refuses to launch the template.",
		fix:     "Correct the refused setting" + newVersionFix,
	},
	{
		match: regexp.MustCompile(`^(?:TagValidationFailed|UserDataSizeLimitExceeded|(?:Invalid|` +
			`Unsupported)KubeletConfiguration|KubeletExpression\w+|UnsupportedAlias|PlacementGroupNotFound)`),
		summary: "Karpenter refuses the EC2NodeClass, and launches nothing from it.",
		fix:     "Correct what the message describes in the EC2NodeClass.",
	},
}

var _ = register(rule{
	id:    "launch-template-invalid",
	stage: stageLaunch,
	title: "The launch template, or something that it refers to, is gone or rejected",
	explain: "A launch template is checked only when an instance is launched from it. Nothing stops you from " +
		"deleting what it refers to, so a group can run for months and fail at its next scale-out. " +
		"AWS makes Windows AMIs private after four months.",
	fix: "Correct the setting" + newVersionFix,
	links: []string{
		userGuide("launch-templates"),
		"https://docs.aws.amazon.com/autoscaling/ec2/userguide/ts-as-launch-template.html",
	},
	symptoms: []string{"bootstrap-failed", "cni-not-ready"},
	check:    checkTemplate,
})

// checkTemplate reports a launch template that is sure to fail, or that EC2, EKS or Karpenter has refused.
func checkTemplate(p *pass) {
	checkIPv6Assignment(p)
	if !p.isNextLaunch() {
		return
	}
	if !isBeingDeleted(p.group) {
		checkTemplateResources(p)
	}
	if !reportLaunchError(p, templateFailures...) {
		checkRejectedTemplate(p)
	}
}

// checkRejectedTemplate reports a launch template that EKS refuses. If the reason is its user data, the rules
// for user data report it.
func checkRejectedTemplate(p *pass) {
	for _, issue := range healthIssues(p.group) {
		isAboutUserData := strings.Contains(strings.ToLower(issue.Message), "user data")
		if issue.Code == "Ec2LaunchTemplateInvalidConfiguration" && !isAboutUserData {
			p.report(fault{
				confidence: confirmed,
				summary:    "EKS refuses the launch template.",
				evidence:   []Evidence{citeIssue(p.group, issue)},
			})
		}
	}
}

// checkTemplateResources checks that the launch template exists, and all that it refers to.
func checkTemplateResources(p *pass) {
	cluster := p.cluster
	template := p.template
	switch {
	case template == nil || p.isFromFiles():
		p.skipWithout("the launch template")
		return
	case template.Gone != "" && isPool(p.group):
		fix := "Set spec.template.spec.nodeClassRef of NodePool/" + p.group.Name + " to a node class that exists, " +
			"or create " + template.Name + "."
		reportGone(p, template.Name, "nodeClassRef", template.Gone, fix)
		return
	case template.Gone != "":
		reportGone(p, "the launch template "+templateName(template), "LaunchTemplate", template.Gone, templateGoneFix)
		return
	}
	if original := p.group.UserTemplate; original != nil && original.Gone != "" {
		p.report(fault{
			severity: Warning,
			key:      "source",
			summary: "The group launches from EKS's copy of a template that no longer exists, " +
				"so it cannot be updated.",
			evidence: []Evidence{citeField("node group "+p.group.Name, "launchTemplate", original.Gone)},
			fix:      templateGoneFix,
		})
	}
	if isImageGone(p.launch.image) && !isOverrideImage(p) {
		reportGone(p, "the AMI "+p.launch.imageID, "ImageId", p.launch.imageID, imageGoneFix)
	}
	checkOverrideImagesExist(p)
	if exists, wasRead := cluster.KeyPairs[template.KeyName]; wasRead && !exists {
		reportGone(p, "the key pair "+template.KeyName, "KeyName", template.KeyName, keyPairGoneFix)
	}
	if name := p.launch.profile.Value; cluster.Profiles[name].Gone {
		reportGone(p, "the instance profile "+name, "IamInstanceProfile", name, profileGoneFix)
	}
	if types := p.launch.types; len(types) == 1 && cluster.InstanceTypes[types[0]].Gone {
		fix := "Choose an instance type that the region offers" + newVersionFix
		reportGone(p, "the instance type "+types[0]+" in this region", "InstanceType", types[0], fix)
	}
	checkSecurityGroupsExist(p)
}

// reportGone reports a resource that does not exist, and cites the field of the template that refers to it.
func reportGone(p *pass, resource, field, value, fix string) {
	p.report(fault{
		summary:  "The next instance cannot launch, because " + resource + " does not exist.",
		evidence: []Evidence{citeField(p.launch.source, field, value).highlighting(value).withNote("not found")},
		fix:      fix,
	})
}

func checkSecurityGroupsExist(p *pass) {
	vpc := &p.cluster.VPC
	// A group may run in a peered VPC, and a shared VPC hides the security groups of other accounts.
	isInVPC := slices.ContainsFunc(p.launch.subnets, func(id string) bool {
		_, found := netpath.FindSubnet(vpc, id)
		return found
	})
	if !vpc.SecurityGroups.Known || !isInVPC || vpc.Shared {
		return
	}
	for _, id := range p.template.SecurityGroups {
		hasID := func(group evidence.SecurityGroup) bool { return group.ID == id }
		if strings.HasPrefix(id, "sg-") && !slices.ContainsFunc(vpc.SecurityGroups.Value, hasID) {
			reportGone(p, "the security group "+id+" in the VPC "+vpc.ID, "SecurityGroupIds", id, groupGoneFix)
		}
	}
}

func isImageGone(image evidence.Image) bool {
	return image.Gone || slices.Contains([]string{"deregistered", "disabled", "failed", "invalid"}, image.State)
}

// checkOverrideImagesExist checks the AMIs of a mixed instances policy. It only warns while the group has some
// other AMI to launch.
func checkOverrideImagesExist(p *pass) {
	overrides := p.group.ImageOverrides
	exists := func(override evidence.ImageOverride) bool { return !isImageGone(p.cluster.Images[override.Image]) }
	severity := Error
	if !isImageGone(p.launch.image) || slices.ContainsFunc(overrides, exists) {
		severity = Warning
	}
	for _, override := range overrides {
		if exists(override) {
			continue
		}
		p.report(fault{
			severity: severity,
			summary: "An override of the Auto Scaling group cannot launch, because the AMI " + override.Image +
				" does not exist.",
			evidence: []Evidence{citeOverride(p, override.Image).withNote("not found")},
			fix:      "Choose a current AMI for the override, in the group's mixed instances policy.",
		})
	}
}

// checkIPv6Assignment finds a subnet of an IPv6 cluster in which nodes get no IPv6 address. Karpenter
// asks for one itself.
func checkIPv6Assignment(p *pass) {
	templateWasRead := p.template != nil && p.template.UserData.Known
	if !p.cluster.IsIPv6() || !templateWasRead || p.template.AsksIPv6 || isPool(p.group) {
		return
	}
	for _, id := range p.launch.subnets {
		subnet, _ := netpath.FindSubnet(&p.cluster.VPC, id)
		if !subnet.IPv6.IsValid() || subnet.AssignsIPv6 {
			continue
		}
		certainty := predicted
		if len(p.healthyPeers) > 0 {
			certainty = possible
		}
		p.report(fault{
			key:        "ipv6",
			confidence: certainty,
			effect:     blocksReady,
			recovery:   needsReplacing,
			subnet:     id,
			summary:    "The cluster uses IPv6, but the subnet " + id + " gives new instances no IPv6 address.",
			evidence:   []Evidence{citeField(id, "AssignIpv6AddressOnCreation", "false")},
			fix:        "Turn on automatic IPv6 addresses for the nodes' subnets.",
			commands: []string{awsCommand(p, "ec2", "modify-subnet-attribute", "--subnet-id", id,
				"--assign-ipv6-address-on-creation")},
			cloudTrail: bySetting(id, "ec2:ModifySubnetAttribute", "assignIpv6AddressOnCreation"),
		})
	}
}
