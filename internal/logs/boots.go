package logs

// This file finds the reboots in a log, so that each message gets the number of its boot. A record is one parsed
// message. Its stamp is its time, and a clock is the kind of that time: an uptime, or a date.

import (
	"strings"
	"time"

	"eksjoin-doctor/internal/lex"
)

// bootStep is a step of a boot that can be seen in a log. The steps are numbered in the order in which they
// happen.
type bootStep int

const (
	noStep bootStep = iota
	stepFirmware
	stepLoader
	stepKernel
	stepSystem
	stepServices
	stepCloudInitLocal
	stepCloudInitNetwork
	stepCloudInitLate
)

// bootStepOf returns the step that the record shows, or noStep.
func bootStepOf(r record) bootStep {
	message := strings.TrimSpace(r.message)
	switch {
	case lex.HasPrefix(message, "UEFI firmware (", "Info: EC2Launch Service starting"):
		return stepFirmware
	case strings.HasPrefix(message, "Booting `Bottlerocket"):
		return stepLoader
	case strings.HasPrefix(message, "Linux version "):
		return stepKernel
	case r.unit == "ec2launch" && strings.Contains(message, "AMI Origin Version: "):
		return stepKernel
	case lex.HasPrefix(message, "Welcome to Bottlerocket OS", "Userdata execution begins",
		"The Event log service was started"):
		return stepSystem
	case r.unit == "kubelet":
		return stepServices
	case r.unit != "cloud-init" || !strings.Contains(message, "Cloud-init v. "):
		return noStep
	case strings.Contains(message, "running 'init-local'"):
		return stepCloudInitLocal
	case strings.Contains(message, "running 'init'"):
		return stepCloudInitNetwork
	}
	return stepCloudInitLate
}

// bootCounter counts the reboots in a log. A boot prints several signs that it has begun, and is counted once.
type bootCounter struct {
	// clock is the kind of time stamp that most lines of the log have.
	clock clock
	// boot is the number of the current boot, from 0. The fields below describe that boot.
	boot int
	// step is the furthest step that the boot has reached.
	step bootStep
	// hasLines is true once the boot has logged anything.
	hasLines bool
	// id is the journal's boot ID, if the log has one.
	id string
	// upFor is the latest uptime.
	upFor time.Duration
}

// bootOf returns the number of the boot that the record belongs to. It must be given each record in order,
// with the last time stamp before that record.
func (c *bootCounter) bootOf(r record, previous stamp) int {
	step := bootStepOf(r)
	if c.hasLines && (isDivider(r) || c.startsNewBoot(r, step, previous)) {
		*c = bootCounter{clock: c.clock, boot: c.boot + 1}
	}
	c.step = max(c.step, step)
	// A line that starts with "-- " is a note of journalctl, and was not logged by the node.
	isLogLine := r.looksLikeLog && !strings.HasPrefix(r.message, "-- ")
	c.hasLines = c.hasLines || isLogLine || step != noStep
	if r.bootID != "" {
		c.id = r.bootID
	}
	if r.stamp.clock == uptime && c.clock == uptime {
		c.upFor = r.stamp.time.Sub(bootTime)
	}
	return c.boot
}

// startsNewBoot reports whether the record shows a reboot: by a new boot ID, by an uptime that starts again,
// or by an early step of a boot that comes after a later one.
func (c *bootCounter) startsNewBoot(r record, step bootStep, previous stamp) bool {
	if r.bootID != "" && c.id != "" {
		return r.bootID != c.id
	}
	switch {
	case r.stamp.clock == uptime && c.clock == uptime:
		if c.uptimeRestarted(r.stamp.time.Sub(bootTime)) {
			return true
		}
	case r.stamp.clock != unstamped:
		isOlder := r.stamp.time.Before(previous.time.Add(-time.Second))
		if isOlder || !r.stamp.comparesWith(c.clock) {
			return false // This is another log of the same boot, pasted below the first.
		}
	}
	switch step {
	case stepFirmware, stepLoader, stepKernel, stepSystem:
		return step <= c.step // A boot shows each of these once.
	case stepCloudInitLocal, stepCloudInitNetwork:
		return step < c.step // The same stage twice in a row is no reboot.
	default:
		return false
	}
}

// uptimeRestarted reports whether the uptime has fallen back to nearly zero. A small step back is no reboot,
// because several programs write to the console at once.
func (c *bootCounter) uptimeRestarted(upFor time.Duration) bool {
	const nearlyZero = 10 * time.Second
	return upFor < nearlyZero && upFor < c.upFor/2 && c.upFor-upFor > jitter
}
