package analyzers

import (
	"cmp"
	"regexp"
	"slices"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

var kmsFailure = launchErrorKind{
	match: regexp.MustCompile(`InvalidKMSKey[\w.]*|KMS key|Client error on launch`),
	summary: "Each instance is terminated as it launches, because its encrypted volume cannot be created with the " +
		"KMS key.",
	fix: "Enable the key, and let Auto Scaling's service-linked role use it and create grants on it.",
}

var _ = register(rule{
	id:    "launch-kms-key",
	stage: stageLaunch,
	title: "Auto Scaling cannot use the volume's KMS key",
	explain: "Auto Scaling creates volumes as the group's service-linked role: AWSServiceRoleForAutoScaling, or one " +
		"with a suffix. A customer managed key must be enabled, and its policy or a grant must let that exact role " +
		"use it. EC2 keeps the terminated instances for only about an hour.",
	fix: kmsFailure.fix,
	links: []string{
		"https://docs.aws.amazon.com/autoscaling/ec2/userguide/key-policy-requirements-EBS-encryption.html",
	},
	check: checkKMSKeys,
})

// checkKMSKeys checks the key of each volume that the next instance gets, and reports a launch that failed on a
// key.
func checkKMSKeys(p *pass) {
	if p.isNextLaunch() && p.template != nil && p.group.Status != evidence.StatusDeleted {
		for _, volume := range slices.Concat(p.template.Volumes, p.launch.image.Volumes) {
			checkKey(p, volume)
		}
	}
	if p.cluster.TerraformPlan == nil {
		reportLaunchError(p, kmsFailureOf(p))
	}
}

// kmsFailureOf is kmsFailure with a fix that suits the group. Auto Scaling has no part in a Karpenter pool.
func kmsFailureOf(p *pass) launchErrorKind {
	failure := kmsFailure
	if !isPool(p.group) || p.group.NextTemplate == nil {
		return failure
	}
	var keys []string
	for _, volume := range p.group.NextTemplate.Volumes {
		if volume.KMSKey != "" {
			keys = appendNew(keys, volume.KMSKey)
		}
	}
	failure.fix = "Enable " + cmp.Or(joinWords(keys), "the key") +
		", and let the role that launches the pool's nodes use it and create grants on it."
	return failure
}

// checkKey checks that a volume's KMS key exists, is enabled, and may be used by Auto Scaling.
func checkKey(p *pass, volume evidence.Volume) {
	key, read := p.cluster.Keys[volume.KMSKey]
	isPlanned := p.cluster.TerraformPlan != nil
	if isPlanned && volume.KMSKey != "" && !key.AdmitsAutoScaling.Known && len(key.AdmitsScalingRoles) == 0 {
		p.skipWithout("the policy of the volume's KMS key")
	}
	if !read {
		return
	}
	arn := cmp.Or(key.ARN, volume.KMSKey)
	admits := key.AdmitsAutoScaling
	role := cmp.Or(p.group.ScalingRole, iamdoc.DefaultScalingRole(p.cluster.Partition, p.cluster.Account))
	if p.group.ScalingRole != "" {
		admits.Value, admits.Known = key.AdmitsScalingRoles[role]
	}
	f := fault{evidence: []Evidence{citeField(p.launch.source, volume.Device+" KmsKeyId", volume.KMSKey)}}
	f.resource = volume.KMSKey
	switch {
	case key.Gone:
		f.summary = "The KMS key of " + volume.Device + " does not exist, so no instance can launch."
		f.fix = "Choose a key that exists" + newVersionFix
		f.fixChanges = volumeSetting
	case key.State != "" && key.State != "Enabled" && key.State != "Updating":
		f.summary = "The KMS key of " + volume.Device + " is " + key.State + ", so no instance can launch."
		f.fix = "Enable the key."
		f.cloudTrail = byAction(awsname.LastPart(arn), "kms:DisableKey", "kms:ScheduleKeyDeletion")
		if key.State == "PendingDeletion" {
			f.commands = []string{awsCommand(p, "kms", "cancel-key-deletion", "--key-id", arn)}
		}
		f.commands = append(f.commands, awsCommand(p, "kms", "enable-key", "--key-id", arn))
	case admits.Known && !admits.Value && (p.group.ScalingGroup != "" || isPlanned):
		f.summary = "The KMS key of " + volume.Device + " does not let Auto Scaling use it, " +
			"so each instance is terminated as it launches."
		f.fix = "Allow the group's service-linked role, " + awsname.LastPart(role) + ", to use the key."
		f.cloudTrail = byAction(awsname.LastPart(arn), "kms:PutKeyPolicy", "kms:RevokeGrant")
		f.commands = []string{awsCommand(p, "kms", "create-grant", "--key-id", arn, "--grantee-principal", role,
			"--operations", "Encrypt", "Decrypt", "ReEncryptFrom", "ReEncryptTo", "GenerateDataKey",
			"GenerateDataKeyWithoutPlaintext", "DescribeKey", "CreateGrant")}
		if len(p.healthyPeers) > 0 || key.MayHaveGrants {
			f.confidence = possible
		}
	default:
		return
	}
	p.report(f)
}
