package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
)

var deviceFailure = launchErrorKind{
	match:   regexp.MustCompile(`Invalid device name|device.* is already in use`),
	summary: "EC2 refuses a device name in the launch template's block device mappings.",
	fix:     "Map the root volume to the AMI's own RootDeviceName.",
}

var _ = register(rule{
	id:    "root-device-mismatch",
	stage: stageLaunch,
	title: "The volume that is meant as root is mapped to another device name",
	explain: "A mapping changes the root volume only under the AMI's own root device name: /dev/xvda on Amazon " +
		"Linux, /dev/sda1 on Windows and Ubuntu. Under another, it adds a second, empty disk, " +
		"and the root keeps the AMI's size.",
	fix:        deviceFailure.fix,
	fixChanges: volumeSetting,
	links:      []string{"https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/device_naming.html"},
	symptoms:   []string{"launch-template-invalid", "disk-full"},
	check:      checkRootDevice,
})

// checkRootDevice finds a volume in the template that has a usual root device name, but not this AMI's.
// On an instance, that is reported only if its disk has filled up.
func checkRootDevice(p *pass) {
	if reportLaunchError(p, deviceFailure) || (!p.isNextLaunch() && !ranOutOfDisk(p)) {
		return
	}
	image := p.launch.image
	root := image.RootDevice
	if p.template == nil || root == "" {
		p.skipWithout("the AMI's root device")
		return
	}
	if _, mapsRoot := findVolume(p.template.Volumes, root); mapsRoot {
		return
	}
	rootVolume, _ := findVolume(image.Volumes, root)
	for _, device := range []string{"/dev/xvda", "/dev/sda1", "/dev/sda"} {
		volume, isInTemplate := findVolume(p.template.Volumes, device)
		if _, isInImage := findVolume(image.Volumes, device); !isInTemplate || isInImage {
			continue
		}
		f := fault{
			severity: Warning,
			effect:   degrades,
			recovery: needsReplacing,
			summary: "The launch template sets the size of " + device + ", but the AMI's root device is " + root +
				", so the root volume keeps the AMI's size and settings.",
			evidence: []Evidence{
				citeField(p.launch.source, "DeviceName", device).highlighting(device),
				citeField("image "+p.launch.imageID, "RootDeviceName", root),
			},
			fix: "Change the mapping's device name to " + root + newVersionFix,
		}
		if !p.isNextLaunch() && volume.SizeGiB > rootVolume.SizeGiB {
			f.severity = Error
			f.effect = blocksReady
			f.summary = "The root volume is full. It kept the AMI's size, " +
				"because the launch template sets the size of " + device + " and the AMI's root device is " + root + "."
		}
		p.report(f)
	}
}

// ranOutOfDisk goes by the disk use that the node script measured, else by the logs.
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

// findVolume returns the volume that has this device name.
func findVolume(volumes []evidence.Volume, device string) (evidence.Volume, bool) {
	for _, volume := range volumes {
		if volume.Device == device {
			return volume, true
		}
	}
	return evidence.Volume{}, false
}
