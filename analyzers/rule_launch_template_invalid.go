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
	templateGoneFix = "Move the group to a template that exists. A managed group must be created anew."
	imageGoneFix    = "Name a current AMI" + newVersionFix + " If its owner still offers it, " +
		"check the account's Allowed AMIs setting, which hides the images that it bars."
	groupGoneFix   = "Name groups of the cluster's VPC" + newVersionFix
	profileGoneFix = "Create it again, or name another" + newVersionFix
	keyPairGoneFix = "Import the key pair again, or drop it" + newVersionFix
)

var templateFailures = []launchErrorKind{
	{
		regexp.MustCompile(`(?:Source)?Ec2LaunchTemplateNotFound|[Ll]aunch template(?:[^.]|\.\S)* does not exist`),
		"The group's launch template no longer exists.",
		templateGoneFix,
	},
	{
		regexp.MustCompile(`AmiIdNotFound|AMINotFound|AMIAuthorizationFailure|^InvalidAMIID:|Not authorized for ` +
			`images|(?:AMI|image id).* does not exist`),
		"The group's AMI is gone, or no longer shared with this account.",
		imageGoneFix,
	},
	{
		regexp.MustCompile(`AMI \S+ is \w+, and cannot be run`),
		"The group's AMI is disabled or still pending, so EC2 cannot run it.",
		"Enable the AMI or wait until it is available, or name another" + newVersionFix,
	},
	{
		regexp.MustCompile(`InvalidSnapshot\.NotFound`),
		"A snapshot that a volume is made from does not exist.",
		"Name an existing snapshot or another AMI" + newVersionFix,
	},
	{
		regexp.MustCompile(`not eligible for Free Tier`),
		"The account's free plan does not allow the group's instance type.",
		"Move the account to a paid plan, or give the group a type that is eligible for the Free Tier.",
	},
	{
		regexp.MustCompile(`Ec2SecurityGroupNotFound|SecurityGroupsNotFound|SecurityGroupSubnetVPCMismatch|` +
			`[Ss]ecurity group.* (?:does not exist|different networks)`),
		"A security group of the nodes does not exist in the cluster's VPC.",
		groupGoneFix,
	},
	{
		regexp.MustCompile(`Iam(?:InstanceProfile|NodeRole)NotFound|InstanceProfile(?:NotFound|NameInvalid)|Invalid ` +
			`IAM Instance Profile`),
		"The nodes' instance profile or role does not exist.",
		profileGoneFix,
	},
	{regexp.MustCompile(`key pair.* does not exist`), "The template's SSH key pair does not exist.", keyPairGoneFix},
	{
		regexp.MustCompile(`Ec2SubnetNotFound|SubnetsNotFound|Ec2SubnetMissingIpv6Assignment|subnet ID.* does ` +
			`not exist`),
		"A subnet of the group is gone, or assigns no IPv6 address.",
		"Give the group subnets of the cluster's VPC that fit its IP family.",
	},
	{
		regexp.MustCompile(`AutoScalingGroup(?:NotFound|InvalidConfiguration)`),
		"The managed group's Auto Scaling group was deleted, or changed behind EKS's back.",
		"Undo the change, or create the node group anew.",
	},
	{
		regexp.MustCompile(`Ec2InstanceTypeDoesNotExist|Cannot specify .* in launch template|smaller than snapshot|` +
			`InvalidBlockDeviceMapping|InvalidParameter(?:Value|Combination)|requested configuration is currently ` +
			`not supported|` +
			`virtualName is invalid|block device mappings not supported|[Pp]lacement groups may not be used`),
		"EC2 refuses to launch the template.",
		"Correct what the message names" + newVersionFix,
	},
	{
		regexp.MustCompile(`^(?:TagValidationFailed|UserDataSizeLimitExceeded|(?:Invalid|` +
			`Unsupported)KubeletConfiguration|KubeletExpression\w+|UnsupportedAlias|PlacementGroupNotFound)`),
		"Karpenter refuses the EC2NodeClass, and launches nothing from it.",
		"Correct what the message names in the EC2NodeClass.",
	},
}

var _ = register(rule{
	id:    "launch-template-invalid",
	stage: stageLaunch,
	title: "The launch template, or something that it names, is gone or rejected",
	explain: "A template is checked when it is launched, not when what it names is deleted, so a group can run for " +
		"months and fail at its next scale-out. AWS makes Windows AMIs private after four months.",
	fix: "Correct the setting" + newVersionFix,
	links: []string{
		userGuide("launch-templates"),
		"https://docs.aws.amazon.com/autoscaling/ec2/userguide/ts-as-launch-template.html",
	},
	symptoms: []string{"bootstrap-failed", "cni-not-ready"},
	check:    checkTemplate,
})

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
	case template == nil || p.offline():
		p.skip("the launch template")
		return
	case template.Gone != "" && isPool(p.group):
		fix := "Name a class that exists in spec.template.spec.nodeClassRef of NodePool/" + p.group.Name +
			", or create " + template.Name + "."
		reportGone(p, template.Name, "nodeClassRef", template.Gone, fix)
		return
	case template.Gone != "":
		reportGone(p, "the launch template "+templateName(template), "LaunchTemplate", template.Gone, templateGoneFix)
		return
	}
	if original := p.group.Own; original != nil && original.Gone != "" {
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
		fix := "Name a type that the region offers" + newVersionFix
		reportGone(p, "in this region, the instance type "+types[0], "InstanceType", types[0], fix)
	}
	checkSecurityGroupsExist(p)
}

// reportGone reports a resource that does not exist, and cites the field of the template that refers to it.
func reportGone(p *pass, resource, field, value, fix string) {
	p.report(fault{
		summary:  "The next instance cannot launch: " + resource + " does not exist.",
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
			reportGone(p, "in "+vpc.ID+", the security group "+id, "SecurityGroupIds", id, groupGoneFix)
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
			fix:      "Name a current AMI in the override, in the group's mixed instances policy.",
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
			summary:    "The cluster uses IPv6, and the subnet " + id + " gives new instances no IPv6 address.",
			evidence:   []Evidence{citeField(id, "AssignIpv6AddressOnCreation", "false")},
			fix:        "Have the nodes' subnets assign IPv6 addresses.",
			commands: []string{awsCommand(p, "ec2", "modify-subnet-attribute", "--subnet-id", id,
				"--assign-ipv6-address-on-creation")},
			blames: bySetting(id, "ec2:ModifySubnetAttribute", "assignIpv6AddressOnCreation"),
		})
	}
}
