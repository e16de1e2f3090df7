package analyzers

import (
	"regexp"
	"slices"

	"eksjoin-doctor/internal/netpath"
)

const notOfferedFix = "Remove that zone's subnet from the group, or add an instance type that the zone offers."

var capacityFailures = []launchErrorKind{
	{
		match: regexp.MustCompile(`(?:Vcpu|VCPU|Instance|Volume)LimitExceeded|` +
			`Max(?:SpotInstance|Fleet)CountExceeded|(?:Spot|Fleet)QuotaExceeded|more vCPU capacity|` +
			`Max spot instance count exceeded|reached your quota|Your quota allows|your current instance limit|` +
			`instance\(s\) are already running`),
		summary: "A service quota keeps EC2 from launching the group's instances.",
		fix: "Request a higher quota for this instance family and purchase option in Service Quotas, " +
			"or free some capacity in the region.",
	},
	{
		match: regexp.MustCompile(`not supported in your requested Availability Zone|` +
			`Availability Zone is no longer supported`),
		summary: "The instance type is not offered in one of the group's zones.",
		fix:     notOfferedFix,
	},
	{
		match: regexp.MustCompile(`ReservationCapacityExceeded|reservation does not have sufficient|` +
			`Capacity Block reservation \S+ is not active`),
		summary: "The Capacity Reservation that the group launches into is used up, does not fit, or has not begun.",
		fix: "Check the reservation's start, free capacity, instance type and zone, " +
			"or let the group launch outside it.",
	},
	{
		match:   regexp.MustCompile(`limit of instances in this spread placement group`),
		summary: "The group's spread placement group is full in a zone.",
		fix:     "Give the group more zones, or another placement group.",
	},
	{
		match: regexp.MustCompile(`do not have sufficient|no Spot capacity|` +
			`Insufficient(?:Instance|Host|Reserved\w*)?Capacity\w*|UnfulfillableCapacity|SpotMaxPriceTooLow|` +
			`lower than the minimum required Spot`),
		summary: "EC2 has no capacity for the group's instance types in its zones.",
		fix:     "Give the group more instance types or zones. In the meantime, the launch is tried again.",
	},
}

var _ = register(rule{
	id:    "launch-capacity",
	stage: stageLaunch,
	title: "No capacity, a quota, or an instance type that the zone does not offer",
	explain: "No instance was launched, so there is no log to read. Auto Scaling keeps the reason in its activities " +
		"for six weeks.",
	fix:   "Give the group more instance types or zones, or raise the quota.",
	links: []string{"https://docs.aws.amazon.com/autoscaling/ec2/userguide/ts-as-instancelaunchfailure.html"},
	check: checkCapacity,
})

// checkCapacity reports a launch that failed for capacity or a quota, and a group that is sure to fail in that way
// or is suspended.
func checkCapacity(p *pass) {
	if reportLaunchError(p, capacityFailures...) || !p.isNextLaunch() {
		return
	}
	if name := p.group.ScalingGroup; p.group.LaunchSuspended && lacksInstances(p.group) {
		resume := awsCommand(p, "autoscaling", "resume-processes", "--auto-scaling-group-name", name,
			"--scaling-processes", "Launch")
		p.report(fault{
			key:        "suspended",
			summary:    "The group's Launch process is suspended, so Auto Scaling starts no instance.",
			evidence:   []Evidence{citeField("Auto Scaling group "+name, "SuspendedProcesses", "Launch")},
			fix:        "Resume the Launch process.",
			cloudTrail: byAction(name, "autoscaling:SuspendProcesses"),
			commands:   []string{resume},
		})
	}
	checkOfferings(p)
}

// checkOfferings finds the group's zones in which EC2 offers none of its instance types.
func checkOfferings(p *pass) {
	if len(p.launch.types) == 0 {
		return
	}
	var zones []string
	unusableSubnets := 0
	for _, id := range p.launch.subnets {
		subnet, found := netpath.FindSubnet(&p.cluster.VPC, id)
		mayBeOffered := func(instanceType string) bool {
			offeredIn, isKnown := p.cluster.InstanceTypes[instanceType].Zones.Get()
			return !isKnown || slices.Contains(offeredIn, subnet.Zone)
		}
		if found && !slices.ContainsFunc(p.launch.types, mayBeOffered) {
			zones = appendNew(zones, subnet.Zone)
			unusableSubnets++
		}
	}
	if zones == nil {
		return
	}
	cited := citeField("ec2:DescribeInstanceTypeOfferings", joinWords(p.launch.types), "not in "+joinWords(zones))
	f := fault{
		summary:  "EC2 offers none of the group's instance types in " + joinWords(zones) + ".",
		evidence: []Evidence{cited},
		fix:      notOfferedFix,
	}
	if unusableSubnets < len(p.launch.subnets) {
		f.severity = Warning
	}
	p.report(f)
}
