package analyzers

import "eksjoin-doctor/internal/evidence"

// refusedWith is a group with no instance, whose last launch failed with the message.
func refusedWith(name, message, rule, says string) accountExample {
	return accountExample{
		name: name,
		want: want("error " + rule + " confirmed"),
		says: want(says),
		change: func(a *account) {
			a.empty()
			a.launchFailed(message + ". Launching EC2 instance failed.")
		},
	}
}

// claimRefusedWith is a NodePool whose NodeClaim did not launch. Karpenter puts its own words in place of EC2's.
func claimRefusedWith(reason, rule, says string) accountExample {
	return accountExample{
		name: reason,
		want: want("error " + rule + " confirmed"),
		says: want(says),
		change: func(a *account) {
			a.scaledToZero()
			a.group.Conditions = []evidence.Condition{{
				Object: "NodeClaim/a",
				Type:   "Launched",
				Status: "Unknown",
				Reason: reason,
			}}
		},
	}
}

// unexplainedBy is a group whose last launch failed for a cause that no rule knows.
func unexplainedBy(name, message string) accountExample {
	return accountExample{
		name:    name,
		change:  func(a *account) { a.empty(); a.launchFailed(message) },
		verdict: Inconclusive,
	}
}

var _ = addExamples("launch-capacity",
	refusedWith("instance-quota", "20 instance(s) are already running", "launch-capacity", "quota"),
	refusedWith("type-quota", "You have requested more instances (9) than your current instance limit of 8 allows",
		"launch-capacity", "quota"),
	refusedWith("zone-retired", "The requested Availability Zone is no longer supported", "launch-capacity",
		"Remove that zone"),
	refusedWith("reservation-used-up",
		"The requested reservation does not have sufficient compatible and available capacity", "launch-capacity",
		"Capacity Reservation"),
	refusedWith("block-not-begun", "Your Capacity Block reservation cr-1 is not active yet", "launch-capacity",
		"Capacity Reservation"),
	refusedWith("spread-group-full",
		"InsufficientInstanceCapacity - You've reached the limit of instances in this spread placement group",
		"launch-capacity", "placement group"),
	claimRefusedWith("VCPULimitExceeded", "launch-capacity", "quota"),
	claimRefusedWith("SpotQuotaExceeded", "launch-capacity", "quota"),
	claimRefusedWith("FleetQuotaExceeded", "launch-capacity", "quota"),
	unexplainedBy("throttled-ok", "RequestLimitExceeded - Request limit exceeded"),
)

var _ = addExamples("launch-kms-key",
	refusedWith("inaccessible-key",
		"One or more of the attached Amazon EBS volumes are encrypted with an inaccessible AWS KMS key",
		"launch-kms-key", "KMS key"),
	refusedWith("client-error", "Termination Reason: Client.InternalError: Client error on launch", "launch-kms-key",
		"KMS key"),
	unexplainedBy("server-error-ok", "Termination Reason: Server.InternalError: Internal error on launch"),
)

var _ = addExamples("launch-template-invalid",
	refusedWith("template-deleted", "The specified launch template, with template name app.v2, does not exist",
		"launch-template-invalid", "launch template no longer exists"),
	refusedWith("sound-template-names-a-lost-key",
		"You must use a valid fully-formed launch template. The key pair 'ops' does not exist",
		"launch-template-invalid", "key pair"),
	refusedWith("image-hidden", "The image id '[ami-1]' does not exist", "launch-template-invalid", "Allowed AMIs"),
	refusedWith("image-disabled", "AMI 'ami-1' is disabled, and cannot be run", "launch-template-invalid", "disabled"),
	refusedWith("image-pending", "AMI ami-1 is pending, and cannot be run", "launch-template-invalid", "pending"),
	refusedWith("group-of-another-vpc", "Security group sg-1 and subnet subnet-app belong to different networks",
		"launch-template-invalid", "security group"),
	refusedWith("snapshot-deleted", "Termination Reason: Client.InvalidSnapshot.NotFound", "launch-template-invalid",
		"snapshot"),
	refusedWith("free-plan", "InvalidParameterCombination - The specified instance type is not eligible for Free Tier",
		"launch-template-invalid", "paid plan"),
	refusedWith("virtual-name", "Value (disk0) for parameter virtualName is invalid", "launch-template-invalid",
		"EC2 refuses"),
	refusedWith("instance-store-image", "EBS block device mappings not supported for instance-store AMIs",
		"launch-template-invalid", "EC2 refuses"),
	refusedWith("placement-group", "Placement groups may not be used with instances of type 't3.large'",
		"launch-template-invalid", "EC2 refuses"),
	claimRefusedWith("AMIAuthorizationFailure", "launch-template-invalid", "AMI"),
	claimRefusedWith("InvalidAMIID", "launch-template-invalid", "AMI"),
	claimRefusedWith("SecurityGroupSubnetVPCMismatch", "launch-template-invalid", "security group"),
	claimRefusedWith("InstanceProfileNameInvalid", "launch-template-invalid", "instance profile"),
	unexplainedBy("hook-abandoned-ok",
		"Instance failed to complete user's Lifecycle Action: Lifecycle Action with token 1 was abandoned"),
)
