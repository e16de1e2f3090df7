package kubelet

import (
	"slices"

	"eksjoin-doctor/internal/boot/unwrap"
)

// This file holds the settings that a node's kubelet has before the user adds any. Each layer is one table of them.

// Base is a program that writes kubelet's first configuration file. The user's settings are merged over that file.
type Base string

// The programs.
const (
	Nodeadm      Base = "nodeadm"
	BootstrapSh  Base = "bootstrap.sh"
	Bottlerocket Base = "Bottlerocket"
)

// These are the parts of those files that a user's settings can conflict with. They are from amazon-eks-ami v20260724
// (nodeadm/internal/kubelet), its last bootstrap.sh, and bottlerocket-core-kit 3.1
// (packages/kubernetes-1.31/kubelet-config).
const (
	amazonLinuxFile = `
evictionHard: {memory.available: 100Mi, nodefs.available: 10%, nodefs.inodesFree: 5%}
featureGates: {RotateKubeletServerCertificate: true}
serializeImagePulls: false
serverTLSBootstrap: true
`
	reservedCgroups  = "{kubeReservedCgroup: /runtime, systemReservedCgroup: /system}"
	gracefulShutdown = "{shutdownGracePeriod: 150s, shutdownGracePeriodCriticalPods: 30s}"
	bottlerocketFile = "{serializeImagePulls: false}"

	firstWithGracefulShutdown = 34
)

var (
	nodeadmLayers = []*unwrap.Value{
		Nodeadm.parse(amazonLinuxFile), Nodeadm.parse(reservedCgroups),
	}
	nodeadmShutdown    = Nodeadm.parse(gracefulShutdown)
	bootstrapShLayer   = BootstrapSh.parse(amazonLinuxFile)
	bootstrapShCgroups = BootstrapSh.parse(reservedCgroups)
	bottlerocketLayer  = Bottlerocket.parse(bottlerocketFile)
)

func (b Base) parse(file string) *unwrap.Value { return unwrap.ParseExternal(string(b), file) }

// baseLayers returns the tables that the base file has in a version. The caller may append to the slice.
func (s Setup) baseLayers(minor int) []*unwrap.Value {
	switch s.Base {
	case Nodeadm:
		layers := slices.Clone(nodeadmLayers)
		if minor >= firstWithGracefulShutdown {
			layers = append(layers, nodeadmShutdown)
		}
		return layers
	case BootstrapSh:
		// bootstrap.sh leaves out the reserved cgroups if it sees --reserved-cpus, because kubelet refuses both.
		if slices.ContainsFunc(s.Flags, func(flag Flag) bool { return flag.Name == "reserved-cpus" }) {
			return []*unwrap.Value{bootstrapShLayer}
		}
		return []*unwrap.Value{bootstrapShLayer, bootstrapShCgroups}
	case Bottlerocket:
		// Bottlerocket leaves out the reserved cgroups when CPUs are reserved, and no other setting depends on them.
		return []*unwrap.Value{bottlerocketLayer}
	}
	return nil
}
