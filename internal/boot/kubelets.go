package boot

import (
	"regexp"
	"slices"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// This file collects the configuration of each kubelet that may start, and adds what Karpenter gives to it.

// ClassKubelet describes the source of the values in an EC2NodeClass's spec.kubelet.
const ClassKubelet = "the EC2NodeClass's spec.kubelet"

// kubeletFiles are parts of the paths at which a script can change kubelet's configuration without the bootstrap.
var kubeletFiles = []string{
	"/etc/kubernetes/kubelet", "kubelet-config.json", "config.json.d", "/etc/eks/kubelet", "kubelet.service",
}

// allKubelets lists each kubelet that may start: one for each bootstrap in the user data, and Karpenter's own.
func allKubelets(plan *Plan) (setups []kubelet.Setup) {
	// Karpenter merges spec.kubelet into a NodeConfig or TOML. It cannot merge it into the user's own call of a
	// bootstrap script, so it adds a second call.
	hasClassKubelet := false
	for _, bootstrap := range plan.Bootstraps {
		setups = append(setups, bootstrap.Kubelet)
		if bootstrap.Kubelet.Base == kubelet.Nodeadm || bootstrap.Kubelet.Base == kubelet.Bottlerocket {
			hasClassKubelet = true
		}
	}
	// If the user data is broken, what it would add to Karpenter's kubelet is not known.
	if spec := nodeClassKubelet(plan); spec != nil && !hasClassKubelet && !plan.Broken() {
		setup := kubelet.Setup{Config: []*unwrap.Value{spec}}
		switch plan.OS {
		case evidence.AL2:
			setup.Base = kubelet.BootstrapSh
		case evidence.AL2023:
			setup.Base = kubelet.Nodeadm
			setup.Incomplete = plan.RunsUnreadableCode // there may be a NodeConfig that replay could not read
		}
		setups = append(setups, setup)
	}
	if plan.OS != evidence.Bottlerocket && containsAny(plan.userData(), kubeletFiles...) {
		for i := range setups {
			setups[i].Incomplete = true
		}
	}
	return setups
}

var (
	// fieldsForEveryFamily are the fields of spec.kubelet that Karpenter passes to every AMI family. It passes the
	// others only to nodeadm.
	fieldsForEveryFamily = lex.Set(`clusterDNS maxPods podsPerCore systemReserved kubeReserved evictionHard
		evictionSoft evictionSoftGracePeriod evictionMaxPodGracePeriod imageGCHighThresholdPercent
		imageGCLowThresholdPercent cpuCFSQuota`)
	// plainQuantity matches a quantity such as 100Mi, even a misspelled one. It does not match an expression.
	plainQuantity = regexp.MustCompile(`^-?[\d.]+ ?[A-Za-z%]*$`)
)

// nodeClassKubelet returns what Karpenter adds to kubelet's configuration from the EC2NodeClass, or nil. It follows
// pkg/providers/amifamily/bootstrap of karpenter-provider-aws 1.14.
func nodeClassKubelet(plan *Plan) *unwrap.Value {
	if !plan.karpenterAddsBootstrap() || plan.Input.ClassKubelet == "" {
		return nil
	}
	unknown := trace.Plain(trace.UnknownMarker)
	spec := unwrap.ParseExternal(ClassKubelet, plan.Input.ClassKubelet)
	if !spec.Is(unwrap.Map) {
		// It cannot be read. A table with an unknown key says that any field may be set.
		return &unwrap.Value{Kind: unwrap.Map, Items: []*unwrap.Value{{Kind: unwrap.Null, Key: unknown}}}
	}
	if plan.OS != evidence.AL2023 {
		spec.Items = slices.DeleteFunc(spec.Items, func(field *unwrap.Value) bool {
			return !fieldsForEveryFamily[field.Key.String()]
		})
	}
	// These fields may hold an expression, which Karpenter computes for each instance type.
	for _, amount := range slices.Concat(spec.Get("kubeReserved").Entries(), spec.Get("systemReserved").Entries()) {
		if amount.Is(unwrap.String) && !plainQuantity.MatchString(amount.Text.String()) {
			amount.Text = unknown
		}
	}
	if pods := spec.Get("maxPods"); pods.Is(unwrap.String) {
		pods.Text = unknown
	}
	return spec
}

// forgetDNSIfFromClass makes the node's DNS address unknown, if the clusterDNS that wins is from the EC2NodeClass.
// The rules that judge the address offer to change the user data, and that would not help.
func (n *Bootstrap) forgetDNSIfFromClass(clusterDNS *unwrap.Value) {
	if clusterDNS != nil && clusterDNS.From == ClassKubelet {
		n.DNS = trace.Plain(trace.UnknownMarker)
	}
}
