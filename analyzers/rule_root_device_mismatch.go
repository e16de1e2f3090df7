package analyzers

import (
	"regexp"
	"slices"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
)

var deviceFailure = launchFailure{
	regexp.MustCompile(`Invalid device name|device.* is already in use`),
	"EC2 refuses a device name in the launch template's block device mappings.",
	"Map the root volume to the AMI's own RootDeviceName.",
}

var _ = register(rule{
	id:    "root-device-mismatch",
	stage: stageLaunch,
	title: "The volume that is meant as root is mapped to another device name",
	explain: "A mapping changes the root volume only under the AMI's own root device name: /dev/xvda on Amazon Linux, /dev/sda1 on " +
		"Windows and Ubuntu. Under another, it adds a second, empty disk, and the root keeps the AMI's size.",
	fix:      deviceFailure.fix,
	changes:  volumeSetting,
	links:    []string{"https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/device_naming.html"},
	symptoms: []string{"launch-template-invalid", "disk-full"},
	check: func(p *pass) {
		root := p.launch.image.RootDevice
		if p.reportLaunchFailure(deviceFailure) || (!p.isNext() && !ranOutOfDisk(p)) {
			return
		}
		if p.template == nil || root == "" {
			p.skip("the AMI's root device")
			return
		}
		maps := func(volumes []evidence.Volume, device string) bool {
			return slices.ContainsFunc(volumes, func(v evidence.Volume) bool { return v.Device == device })
		}
		for _, device := range []string{"/dev/xvda", "/dev/sda1", "/dev/sda"} {
			if maps(p.template.Volumes, device) && device != root && !maps(p.template.Volumes, root) && !maps(p.launch.image.Volumes, device) {
				f := fault{
					severity: Warning, effect: degrades, recovery: needsReplacing,
					summary:  "The template sizes " + device + ", and the AMI's root is " + root + ", so the root volume keeps the AMI's size and settings.",
					evidence: []Evidence{field(p.launch.source, "DeviceName", device).marking(device), field("image "+p.launch.imageID, "RootDeviceName", root)},
					fix:      "Change the mapping's device name to " + root + newVersionFix,
				}
				if !p.isNext() && wouldBeLarger(p, device) {
					f.severity = Error
					f.effect = blocksReady
					f.summary = "The root volume is full. It kept the AMI's size, because the template sizes " + device +
						" and the AMI's root is " + root + "."
				}
				p.report(f)
			}
		}
	},
})

func ranOutOfDisk(p *pass) bool {
	if machine := p.machine(); machine != nil && machine.DiskUsedPercent.Known {
		return machine.DiskUsedPercent.Value >= 100
	}
	for entry := range p.logs.Entries() {
		if entry.Cause.Kind == errkind.NoSpace {
			return true
		}
	}
	return false
}

// wouldBeLarger says whether the template's volume of that name is larger than the AMI's root.
func wouldBeLarger(p *pass, device string) bool {
	sizeOf := func(volumes []evidence.Volume, name string) int {
		if at := slices.IndexFunc(volumes, func(v evidence.Volume) bool { return v.Device == name }); at >= 0 {
			return volumes[at].SizeGiB
		}
		return 0
	}
	return sizeOf(p.template.Volumes, device) > sizeOf(p.launch.image.Volumes, p.launch.image.RootDevice)
}
