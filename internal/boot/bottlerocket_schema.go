package boot

import (
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/lex"
)

// This file holds the tables of Bottlerocket's settings.

// settingsSchema holds the keys of each table of Bottlerocket's settings, by its path. In a path,
// * is any name. It is from bottlerocket-settings-models 0.28.0, of September 2026. It also has the keys that
// only other releases have.
var settingsSchema = map[string]schema{
	"": newSchema(keysByKind{unwrap.Map: "settings"}),
	"settings": newSchema(keysByKind{
		unwrap.String: "motd",
		unwrap.Map: `kubernetes updates host-containers bootstrap-commands bootstrap-containers ntp network
			kernel boot aws metrics pki container-registry oci-defaults oci-hooks cloudformation dns
			container-runtime container-runtime-plugins autoscaling nvidia-container-runtime kubelet-device-plugins
			measurement image-verifier-plugins kubelet-dra-drivers kubelet-dra-drivers-net`,
	}),
	"settings.kubernetes": newSchema(keysByKind{
		unwrap.String: `cluster-name cluster-certificate api-server authentication-mode bootstrap-token
			cloud-provider container-log-max-size container-log-monitor-interval cpu-manager-policy
			cpu-manager-reconcile-period topology-manager-scope topology-manager-policy
			image-gc-high-threshold-percent image-gc-low-threshold-percent image-minimum-gc-age image-maximum-gc-age
			provider-id server-certificate server-key shutdown-grace-period shutdown-grace-period-for-critical-pods
			memory-manager-policy reserved-cpus memory-swap-behavior hostname-override-source cluster-dns-ip
			cluster-domain node-ip pod-infra-container-image hostname-override kubelet-extra-config
			container-runtime-endpoint memory-reservation-policy`,
		unwrap.Int: `eviction-max-pod-grace-period registry-qps registry-burst event-qps event-burst
			kube-api-qps kube-api-burst container-log-max-files container-log-max-workers pod-pids-limit
			image-gc-high-threshold-percent image-gc-low-threshold-percent log-level max-pods ids-per-pod
			max-parallel-image-pulls memory-throttling-factor`,
		unwrap.Float: "memory-throttling-factor",
		unwrap.Bool: `standalone-mode server-tls-bootstrap cpu-cfs-quota-enforced seccomp-default
			device-ownership-from-security-context single-process-oom-kill static-pods-enabled fail-cgroup-v1
			fail-cgroupv1 merge-default-eviction-settings`,
		unwrap.List: "allowed-unsafe-sysctls cpu-manager-policy-options cluster-dns-ip",
		unwrap.Map: `node-labels node-taints static-pods eviction-hard eviction-soft eviction-soft-grace-period
			kube-reserved system-reserved credential-providers memory-manager-reserved-memory
			topology-manager-policy-options kube-reserved-memory-min`,
	}),
	"settings.host-containers.*": newSchema(keysByKind{
		unwrap.String: "source user-data",
		unwrap.Bool:   "enabled superpowered",
		unwrap.List:   "command",
	}),
	"settings.bootstrap-containers.*": newSchema(keysByKind{
		unwrap.String: "source user-data mode",
		unwrap.Bool:   "essential",
		unwrap.List:   "command",
	}),
	"settings.pki.*": newSchema(keysByKind{unwrap.String: "data", unwrap.Bool: "trusted"}),
	"settings.network": newSchema(keysByKind{
		unwrap.String: "hostname https-proxy",
		unwrap.List:   "hosts no-proxy disable-ipv6",
	}),
	"settings.kernel": newSchema(keysByKind{
		unwrap.String: "lockdown",
		unwrap.Map:    "modules sysctl hugepages drivers",
	}),
	"settings.ntp": newSchema(keysByKind{
		unwrap.List: "time-servers options logging",
		unwrap.Map:  "time-servers",
	}),
}

// textTables are the tables that accept any key, but only text as its value.
var textTables = lex.Set(
	`settings.kubernetes.node-labels settings.kubernetes.eviction-hard settings.kubernetes.eviction-soft
	settings.kubernetes.eviction-soft-grace-period settings.kubernetes.kube-reserved
	settings.kubernetes.system-reserved
	settings.kernel.sysctl`,
)

// karpenterSettings holds the keys of settings.kubernetes that Karpenter knows, and the types that it accepts.
// It is from pkg/providers/amifamily/bootstrap/bottlerocketsettings.go of karpenter-provider-aws 1.14.
var karpenterSettings = newSchema(keysByKind{
	unwrap.String: `api-server cloud-provider cluster-certificate cluster-name cluster-dns-ip cluster-domain
			container-log-max-size container-log-monitor-interval cpu-manager-policy cpu-manager-reconcile-period
			memory-manager-policy topology-manager-scope topology-manager-policy image-gc-high-threshold-percent
			image-gc-low-threshold-percent shutdown-grace-period shutdown-grace-period-for-critical-pods
			hostname-override-source`,
	unwrap.Int: `max-pods eviction-max-pod-grace-period registry-qps registry-burst event-qps event-burst
			kube-api-qps kube-api-burst container-log-max-files container-log-max-workers ids-per-pod pod-pids-limit
			log-level`,
	unwrap.Bool: `server-tls-bootstrap cpu-cfs-quota-enforced seccomp-default
			device-ownership-from-security-context single-process-oom-kill`,
	unwrap.List: "allowed-unsafe-sysctls cpu-manager-policy-options",
	unwrap.Map: `credential-providers node-labels node-taints static-pods eviction-hard eviction-soft
			eviction-soft-grace-period kube-reserved system-reserved memory-manager-reserved-memory
			topology-manager-policy-options`,
})

// kubeletFieldOfSetting holds the field of kubelet's configuration that each key of settings.kubernetes sets. It is
// from bottlerocket-core-kit 3.1 (packages/kubernetes-1.31/kubelet-config). Newer settings are matched by their names.
var kubeletFieldOfSetting = map[string]string{
	"eviction-hard":                           "evictionHard",
	"eviction-soft":                           "evictionSoft",
	"eviction-soft-grace-period":              "evictionSoftGracePeriod",
	"kube-reserved":                           "kubeReserved",
	"system-reserved":                         "systemReserved",
	"registry-qps":                            "registryPullQPS",
	"registry-burst":                          "registryBurst",
	"event-qps":                               "eventRecordQPS",
	"event-burst":                             "eventBurst",
	"kube-api-qps":                            "kubeAPIQPS",
	"kube-api-burst":                          "kubeAPIBurst",
	"cpu-manager-policy":                      "cpuManagerPolicy",
	"cpu-manager-policy-options":              "cpuManagerPolicyOptions",
	"topology-manager-scope":                  "topologyManagerScope",
	"topology-manager-policy":                 "topologyManagerPolicy",
	"image-gc-high-threshold-percent":         "imageGCHighThresholdPercent",
	"image-gc-low-threshold-percent":          "imageGCLowThresholdPercent",
	"image-minimum-gc-age":                    "imageMinimumGCAge",
	"image-maximum-gc-age":                    "imageMaximumGCAge",
	"max-pods":                                "maxPods",
	"max-parallel-image-pulls":                "maxParallelImagePulls",
	"container-log-max-files":                 "containerLogMaxFiles",
	"container-log-max-workers":               "containerLogMaxWorkers",
	"shutdown-grace-period":                   "shutdownGracePeriod",
	"shutdown-grace-period-for-critical-pods": "shutdownGracePeriodCriticalPods",
	"reserved-cpus":                           "reservedSystemCPUs",
}
