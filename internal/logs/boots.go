package logs

import (
	"strings"
	"time"

	"eksjoin-doctor/internal/lex"
)

// bootStep is a line that each boot prints once, numbered in the order of a boot.
type bootStep int

const (
	noStep bootStep = iota
	firmware
	loader
	kernel
	system
	servicesRun
	cloudInitLocal
	cloudInitNetwork
	cloudInitLate
)

func stepOf(r record) bootStep {
	message := strings.TrimSpace(r.message)
	switch {
	case lex.HasPrefix(message, "UEFI firmware (", "Info: EC2Launch Service starting"):
		return firmware
	case strings.HasPrefix(message, "Booting `Bottlerocket"):
		return loader
	case strings.HasPrefix(message, "Linux version "), r.unit == "ec2launch" && strings.Contains(message, "AMI Origin Version: "):
		return kernel
	case lex.HasPrefix(message, "Welcome to Bottlerocket OS", "Userdata execution begins", "The Event log service was started"):
		return system
	case r.unit == "kubelet":
		return servicesRun
	case r.unit != "cloud-init" || !strings.Contains(message, "Cloud-init v. "):
		return noStep
	case strings.Contains(message, "running 'init-local'"):
		return cloudInitLocal
	case strings.Contains(message, "running 'init'"):
		return cloudInitNetwork
	}
	return cloudInitLate
}

// bootCounter counts boots. One boot shows itself in several ways, and counts once.
type bootCounter struct {
	clock clock
	boot  int
	// step is the furthest of this boot, and busy says that it has said anything.
	step bootStep
	busy bool
	id   string
	// upFor is the latest uptime of this boot.
	upFor time.Duration
}

// see returns the boot of the record. now is the stamp before it.
func (c *bootCounter) see(r record, now stamp) int {
	step := stepOf(r)
	if c.busy && (isDivider(r) || c.restarts(r, step, now)) {
		*c = bootCounter{clock: c.clock, boot: c.boot + 1}
	}
	c.step = max(c.step, step)
	c.busy = c.busy || r.framed && !strings.HasPrefix(r.message, "-- ") || step != noStep
	if r.bootID != "" {
		c.id = r.bootID
	}
	if r.stamp.clock == uptime && c.clock == uptime {
		c.upFor = r.stamp.time.Sub(bootTime)
	}
	return c.boot
}

func (c *bootCounter) restarts(r record, step bootStep, now stamp) bool {
	if r.bootID != "" && c.id != "" {
		return r.bootID != c.id
	}
	switch {
	case r.stamp.clock == uptime && c.clock == uptime:
		// A console's writers interleave, so small steps back are usual.
		if upFor := r.stamp.time.Sub(bootTime); upFor < c.upFor/2 && c.upFor-upFor > 5*time.Second && upFor < 10*time.Second {
			return true
		}
	case r.stamp.clock != unstamped && (!r.stamp.comparesWith(c.clock) || r.stamp.time.Before(now.time.Add(-time.Second))):
		return false // another log of the same boot, pasted below
	}
	switch step {
	case firmware, loader, kernel, system:
		return step <= c.step
	case cloudInitLocal, cloudInitNetwork:
		return step < c.step
	default:
		return false
	}
}
