package analyzers

import (
	"regexp"
	"slices"

	"eksjoin-doctor/internal/netpath"
)

const notOfferedFix = "Drop that zone's subnet from the group, or add an instance type that the zone offers."

var capacityFailures = []launchFailure{
	{
		regexp.MustCompile(`(?:Vcpu|VCPU|Instance|Volume)LimitExceeded|Max(?:SpotInstance|Fleet)CountExceeded|(?:Spot|Fleet)QuotaExceeded|more vCPU capacity|` +
			`Max spot instance count exceeded|reached your quota|Your quota allows|your current instance limit|instance\(s\) are already running`),
		"A service quota keeps EC2 from launching the group's instances.",
		"Request a higher quota for this instance family and purchase option in Service Quotas, or free some capacity in the region.",
	},
	{
		regexp.MustCompile(`not supported in your requested Availability Zone|Availability Zone is no longer supported`),
		"The instance type is not offered in one of the group's zones.",
		notOfferedFix,
	},
	{
		regexp.MustCompile(`ReservationCapacityExceeded|reservation does not have sufficient|Capacity Block reservation \S+ is not active`),
		"The Capacity Reservation that the group launches into is used up, does not fit, or has not begun.",
		"Check the reservation's start, free capacity, instance type and zone, or let the group launch outside it.",
	},
	{
		regexp.MustCompile(`limit of instances in this spread placement group`),
		"The group's spread placement group is full in a zone.",
		"Give the group more zones, or another placement group.",
	},
	{
		regexp.MustCompile(`do not have sufficient|no Spot capacity|Insufficient(?:Instance|Host|Reserved\w*)?Capacity\w*|UnfulfillableCapacity|SpotMaxPriceTooLow|lower than the minimum required Spot`),
		"EC2 has no capacity for the group's instance types in its zones.",
		"Give the group more instance types or zones. The launch is tried again meanwhile.",
	},
}

var _ = register(rule{
	id:      "launch-capacity",
	stage:   stageLaunch,
	title:   "No capacity, a quota, or an instance type that the zone lacks",
	explain: "No instance was launched, so there is no log to read. Auto Scaling keeps the reason in its activities for six weeks.",
	fix:     "Give the group more instance types or zones, or raise the quota.",
	links:   []string{"https://docs.aws.amazon.com/autoscaling/ec2/userguide/ts-as-instancelaunchfailure.html"},
	check: func(p *pass) {
		if p.reportLaunchFailure(capacityFailures...) || !p.isNext() {
			return
		}
		if p.group.LaunchSuspended && lacksInstances(p.group) {
			p.report(fault{
				key: "suspended", summary: "The group's Launch process is suspended, so Auto Scaling starts no instance.",
				evidence: []Evidence{field("Auto Scaling group "+p.group.ScalingGroup, "SuspendedProcesses", "Launch")}, fix: "Resume the process.",
				blames:   byAction(p.group.ScalingGroup, "autoscaling:SuspendProcesses"),
				commands: []string{p.aws("autoscaling", "resume-processes", "--auto-scaling-group-name", p.group.ScalingGroup, "--scaling-processes", "Launch")},
			})
		}
		checkOfferings(p)
	},
})

func checkOfferings(p *pass) {
	var without []string
	for _, id := range p.launch.subnets {
		subnet, found := netpath.FindSubnet(&p.cluster.VPC, id)
		if found && len(p.launch.types) > 0 && !slices.ContainsFunc(p.launch.types, func(name string) bool {
			zones, known := p.cluster.InstanceTypes[name].Zones.Get()
			return !known || slices.Contains(zones, subnet.Zone)
		}) {
			without = append(without, subnet.Zone)
		}
	}
	if without == nil {
		return
	}
	f := fault{fix: notOfferedFix}
	if len(without) < len(p.launch.subnets) {
		f.severity = Warning
	}
	without = appendNew(nil, without...)
	f.summary = "EC2 offers none of the group's instance types in " + list(without) + "."
	f.evidence = []Evidence{field("ec2:DescribeInstanceTypeOfferings", list(p.launch.types), "not in "+list(without))}
	p.report(f)
}
