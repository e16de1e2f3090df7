package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "runtime-failed",
	stage: stageBootstrap,
	title: "containerd or Docker does not start, or its configuration is broken",
	explain: "kubelet exits when it cannot reach the container runtime. containerd may run without its CRI plugin " +
		"when that plugin's settings are wrong, for example if registry.mirrors is set and the AMI sets config_path.",
	fix:           "Correct the runtime's configuration. containerd config dump shows whether it loads.",
	links:         []string{userGuide("troubleshooting")},
	symptoms:      append([]string{"userdata-aborted", "bootstrap-failed", "image-pull-failed"}, kubeletSymptoms...),
	check:         runtimeUnit.run,
	checkUserData: reviewContainerd,
	signatures: []signature{
		{
			loggedBy:  logs.Runtime,
			contains:  "`mirrors` cannot be set when",
			clearedBy: logs.RuntimeStarted,
			example:   "error=\"invalid plugin config: `mirrors` cannot be set when `config_path` is provided\"",
			checkedIn: fromCRIConfig,
			fault: fault{
				summary: "containerd runs without its CRI plugin, because registry.mirrors and config_path are both " +
					"set, so kubelet exits.",
				fix: mirrorsFix,
			},
		},
		{
			loggedBy:  logs.Runtime,
			contains:  "failed to load plugin",
			match:     regexp.MustCompile(criPlugin + `.*error="(.+?)"?$`),
			clearedBy: logs.RuntimeStarted,
			example: `msg="failed to load plugin io.containerd.grpc.v1.cri" error="invalid plugin config: no ` +
				"corresponding runtime configured in `containerd.runtimes` for `containerd` `default_runtime_name " +
				`= "nvidia""`,
			checkedIn: fromContainerdServer.withVersions("1.6.6, 1.7.27"),
			fault:     noCRIPlugin,
		},
		// containerd 2 names the plugin after the error.
		{
			loggedBy:  logs.Runtime,
			contains:  "failed to load plugin",
			match:     regexp.MustCompile(`error="(.+?)" id=` + criPlugin),
			clearedBy: logs.RuntimeStarted,
			example: `msg="failed to load plugin" error="invalid plugin config: no corresponding runtime ` +
				"configured in `containerd.runtimes` for `containerd` `default_runtime_name = \"nvidia\"\" " +
				"id=io.containerd.cri.v1.runtime",
			checkedIn: fromContainerdServer.withVersions("2.0.5, 2.3.4"),
			fault:     noCRIPlugin,
		},
		{
			loggedBy:  logs.Runtime | logs.Script,
			contains:  " TOML",
			match:     regexp.MustCompile(`failed to (?:load|unmarshal) TOML`),
			clearedBy: logs.RuntimeStarted,
			example:   "containerd: failed to unmarshal TOML at row 31 column 9: toml: expected character =",
			checkedIn: fromContainerdServer.withVersions("2.0.5, 2.3.4"),
			fault:     fault{summary: "containerd cannot parse its configuration, and does not start."},
		},
		{
			loggedBy:  logs.Runtime,
			contains:  "unable to configure the Docker daemon",
			clearedBy: logs.KubeletStarted,
			example:   "unable to configure the Docker daemon with file /etc/docker/daemon.json",
			checkedIn: fromDockerd,
			fault:     fault{summary: "Docker cannot use its daemon.json, and does not start."},
		},
		{
			loggedBy:  logs.Nodeadm,
			contains:  "Command failed",
			match:     regexp.MustCompile(`toml: [^"\\]+`),
			clearedBy: logs.Bootstrapped,
			example:   `fatal cli/main.go:35 Command failed {"error": "toml: expected character ="}`,
			checkedIn: fromGoTOML,
			fault:     fault{summary: "nodeadm cannot parse the NodeConfig's containerd configuration, and stopped."},
		},
		{
			loggedBy:  logs.Kubelet,
			kinds:     errkind.NoConnection,
			peers:     errkind.Runtime,
			retried:   true,
			clearedBy: logs.RuntimeStarted | logs.Registered,
			example:   "dial unix /run/containerd/containerd.sock: connect: no such file or directory",
			checkedIn: fromGoErrno,
			fault: fault{
				summary: "kubelet cannot work, because the container runtime does not answer on its socket.",
				fix:     runtimeFix,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "service",
			match:     regexp.MustCompile(`validate service connection|unknown service runtime\.v1`),
			retried:   true,
			clearedBy: logs.RuntimeStarted | logs.KubeletStarted,
			example: "failed to run Kubelet: validate service connection: validate CRI v1 runtime API for " +
				`endpoint "unix:///run/containerd/containerd.sock": rpc error: code = Unimplemented desc = ` +
				"unknown service runtime.v1.RuntimeService",
			checkedIn: fromKubeletBinary,
			fault: fault{
				summary: "kubelet exits, because the container runtime does not serve the CRI on its socket.",
				fix: "Check that the cri plugin is not among disabled_plugins, " +
					"and that containerd is 1.6 or later. ctr plugins ls shows whether it loaded.",
			},
		},
		{
			loggedBy:     logs.Kubelet,
			contains:     "pod synchronization",
			match:        regexp.MustCompile(`container runtime is down`),
			usualAtStart: true,
			retried:      true,
			example:      `"Skipping pod synchronization" err="container runtime is down"`,
			checkedIn:    fromRuntimeState,
			fault:        runtimeHangs,
		},
		{
			loggedBy: logs.Kubelet,
			contains: "PLEG is not healthy: pleg was last seen active",
			// That is Go's longest duration, which kubelet prints if PLEG has not run yet.
			unless:  regexp.MustCompile(`active 2562047h`),
			retried: true,
			example: `"Skipping pod synchronization" err="PLEG is not healthy: pleg was last seen active 3m5s ago; ` +
				`threshold is 3m0s"`,
			checkedIn: fromPLEG,
			fault:     runtimeHangs,
		},
	},
})

const (
	mirrorsFix = "Remove registry.mirrors, and write a hosts.toml for each registry under /etc/containerd/certs.d/."
	criPlugin  = `io\.containerd\.(?:grpc\.v1\.cri|cri\.v1\.\w+)`
)

var noCRIPlugin = fault{summary: "containerd runs without its CRI plugin, so kubelet exits: ${1}."}

// runtimeHangs is the fault of a runtime that runs, and no longer answers.
var runtimeHangs = fault{
	effect:  blocksReady,
	summary: "The container runtime has stopped answering kubelet, so the node is NotReady.",
	fix: "Read why with journalctl --unit containerd, and check whether the node has too little memory or disk " +
		"throughput.",
}

var runtimeUnit = unitCheck{
	role:        logs.RoleRuntime,
	services:    []string{"containerd", "docker"},
	consequence: "kubelet has no container runtime",
}
