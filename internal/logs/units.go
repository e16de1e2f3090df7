package logs

// This file knows the systemd units that a node needs in order to join, by name and by description.

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// Role is what the join needs a unit for.
type Role int

// The roles, in the order of a boot.
const (
	// RoleOptional is a unit that the node joins without, such as metricdog or update-motd.
	RoleOptional Role = iota
	// RoleMachine is the network, a data volume or a driver.
	RoleMachine
	RoleBootstrap
	RoleRuntime
	RoleSandbox
	RoleKubelet
	RolePlugin
	// RoleProxy is kube-proxy. A Windows node turns Ready without it.
	RoleProxy
)

// knownUnit is a unit that the join needs.
type knownUnit struct {
	name string
	// description is a part of what older versions of systemd, and Bottlerocket's, print in place of the name.
	description string
	role        Role
}

// knownUnits lists the units that the join needs. The comment above each group says where their names were
// checked.
var knownUnits = []knownUnit{
	// amazon-eks-ami v20260724, and v20260304 for the sandbox image of Amazon Linux 2.
	{"kubelet", "Kubelet", RoleKubelet},
	{"sandbox-image", "sandbox image", RoleSandbox},
	{"nodeadm-config", "EKS Nodeadm Config", RoleBootstrap},
	{"nodeadm-run", "EKS Nodeadm Run", RoleBootstrap},
	{"nodeadm-boot-hook", "EKS Nodeadm Boot Hook", RoleMachine},

	// containerd 1.7.27 and 2.3.4, and moby 25.0.6.
	{"containerd", "containerd container runtime", RoleRuntime},
	{"docker", "Docker Application Container Engine", RoleRuntime},

	// bottlerocket-core-kit 3.1.1.
	{"early-boot-config", "Bottlerocket userdata configuration", RoleBootstrap},
	{"sundog", "User-specified setting generators", RoleBootstrap},
	{"pluto", "Generate additional settings for Kubernetes", RoleBootstrap},
	{"settings-applier", "Applies settings to create config files", RoleBootstrap},
	{"bootstrap-commands", "Bootstrap Commands", RoleBootstrap},
	{"storewolf", "Datastore creator", RoleMachine},
	{"migrator", "data store migrator", RoleMachine},
	{"apiserver", "Bottlerocket API server", RoleMachine},
	{"preconfigured.target", "initial configuration complete", RoleMachine},
	{"configured.target", "final configuration complete", RoleMachine},
	{"activate-configured", "Isolates configured.target", RoleMachine},
	{"activate-multi-user", "Isolates multi-user.target", RoleMachine},
	{"generate-network-config", "Generate network configuration", RoleMachine},
	{"wicked", "wicked managed network interfaces", RoleMachine},

	// cloud-init 19.3 and 24.1, and under its new name 24.3 and 26.2.
	{"cloud-init", "Initial cloud-init job (metadata", RoleMachine},
	{"cloud-init-network", "Cloud-init: Network Stage", RoleMachine},

	// systemd 252.
	{"local-fs.target", "Local File Systems", RoleMachine},
	{"systemd-networkd", "Network Configuration", RoleMachine},
	{"systemd-networkd-wait-online", "Wait for Network to be Configured", RoleMachine},

	// The network script of initscripts, as posted logs show it.
	{"network", "Bring up/down networking", RoleMachine},
}

// machineUnit matches the names and descriptions of the other units that a node needs: data volumes and drivers.
var machineUnit = lex.AnyOf(
	`(?i)^var-lib-(?:containerd|kubelet|docker)\.mount$`,                   // var-lib-kubelet.mount
	`(?i)(?:^|\()/(?:local|var|var/lib/(?:containerd|kubelet|docker))\)?$`, // Local Directory (/local)
	`(?i)BOTTLEROCKET-DATA`,
	`(?i)nvidia-kmod|NVIDIA kernel modules`,
	`(?i)(?:link|load)-\w*-?kernel-modules`, // load-tesla-kernel-modules
	`(?i)(?:link|load) .+ kernel modules`,   // Load Tesla kernel modules
)

// unitRef is the name and the description by which one of systemd's lines refers to a unit. Either may be empty.
type unitRef struct{ name, description string }

// unitWithSuffix matches the full name of a unit, such as "kubelet.service".
var unitWithSuffix = regexp.MustCompile(`^[\w@:.\\…-]+\.(?:service|mount|device|target|socket)$`)

// readRef reads "kubelet.service - Kubernetes Kubelet", or either half of it.
func readRef(text string) unitRef {
	text = strings.TrimRight(text, ". ")
	name, description, both := strings.Cut(text, " - ")
	switch {
	case both && !strings.Contains(name, " "), unitWithSuffix.MatchString(text):
		return unitRef{serviceName(name), description}
	case strings.HasPrefix(text, "Service for snap application "):
		return unitRef{name: serviceName(text[strings.LastIndexByte(text, ' ')+1:])}
	}
	return unitRef{description: text}
}

func serviceName(unit string) string {
	name := strings.TrimPrefix(strings.TrimSuffix(unit, ".service"), "snap.")
	if name == "kubelet-eks.daemon" {
		return "kubelet"
	}
	return name
}

// identify returns the unit's role, and one name for it whether a line gave its name or its description.
func (u unitRef) identify() (name string, role Role) {
	for _, known := range knownUnits {
		if u.name == known.name || u.isDescribedAs(known) {
			return known.name, known.role
		}
	}
	if machineUnit.MatchString(u.name) || machineUnit.MatchString(u.description) {
		role = RoleMachine
	}
	if u.name == "" {
		return u.description, role
	}
	return u.name, role
}

func (u unitRef) isDescribedAs(known knownUnit) bool {
	// The console shortens a long name, so only its first letters are compared.
	const lettersKept = 6
	if !strings.HasPrefix(known.name, firstBytes(u.name, lettersKept)) {
		return false
	}
	if known.name == "kubelet" {
		return u.description == "Kubelet" || lex.HasSuffix(u.description, "Kubernetes Kubelet", "Kubernetes Node Agent")
	}
	return strings.Contains(u.description, known.description)
}
