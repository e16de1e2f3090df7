package analyzers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "bootstrap-missing",
	stage: stageBootstrap,
	title: "Nothing bootstraps the node",
	explain: "EKS adds a bootstrap only where it picks the AMI. Once the launch template names an AMI, even an EKS-optimised one, and on " +
		"every self-managed group, the user data must bootstrap the node itself.",
	fix:      "Add the bootstrap to the user data. In the Terraform EKS module, set enable_bootstrap_user_data = true.",
	changes:  userDataSetting,
	links:    []string{userGuide("launch-templates")},
	symptoms: append([]string{"bootstrap-failed"}, kubeletSymptoms...),
	review:   reviewBootstrapMissing,
	check:    checkNeverBootstrapped,
	signatures: []signature{
		{
			speaker:   logs.Systemd,
			contains:  "Failed at step EXEC spawning",
			match:     regexp.MustCompile(`spawning (\S*/nodeadm): ([A-Za-z ]+)`),
			clearedBy: logs.Bootstrapped,
			example:   "nodeadm-config.service: Failed at step EXEC spawning /usr/bin/nodeadm: Permission denied",
			origin:    fromSystemd,
			fault: fault{
				summary: "systemd cannot start ${1} (${2}), so nothing bootstraps the node.",
				changes: imageSetting,
				fix:     "Rebuild the AMI so that ${1} is there and may be run.",
			},
		},
		{
			speaker:   logs.Nodeadm,
			contains:  "Command failed",
			match:     regexp.MustCompile(`could not find NodeConfig within UserData|no config in chain`),
			clearedBy: logs.Bootstrapped,
			when:      func(p *pass) bool { return hasNoManualInit(p) && p.logs.Find(logs.Nodeadm, "failed to decode") == nil },
			example:   `fatal cli/main.go:35 Command failed {"error": "no config in chain"}`,
			origin:    fromNodeadmChain,
			fault: fault{
				summary: "nodeadm found no NodeConfig in the user data, so it never configured kubelet.",
				fix:     "Add a NodeConfig with the cluster's name, endpoint, CA and service CIDR.",
			},
		},
		{
			speaker:    logs.Script,
			contains:   "Userdata was not provided",
			firstBoot:  true,
			restartsAt: launchBegins,
			clearedBy:  logs.Bootstrapped,
			when:       knowsNoUserData,
			example:    "Unable to execute userdata: Userdata was not provided",
			origin:     closedEC2Launch1.seenIn("a UserdataExecution.log of 2020-12, in a public repository"),
			fault:      launchedBare,
		},
		{
			speaker:    logs.Script,
			contains:   launchFormat + "no_user_data",
			firstBoot:  true,
			restartsAt: launchFormat,
			clearedBy:  logs.Bootstrapped,
			when:       knowsNoUserData,
			example:    "Console: User data format: no_user_data",
			origin:     closedEC2Launch2.seenIn("the EC2 User Guide's console output of EC2Launch v2"),
			fault:      launchedBare,
		},
		{
			// Amazon Linux 2 ships a kubeconfig with this placeholder.
			speaker:  logs.Kubelet,
			contains: "MASTER_ENDPOINT",
			example:  `Get "http://MASTER_ENDPOINT/api/v1/nodes": dial tcp: lookup MASTER_ENDPOINT: no such host`,
			origin:   fromAL2Kubeconfig,
			fault: fault{
				summary: "kubelet's kubeconfig names no API server, because no bootstrap has filled it in.",
				fix:     "Read cloud-init-output.log for why bootstrap.sh did not run, and call it from the user data.",
			},
		},
	},
})

var launchedBare = fault{
	summary: "EC2Launch found no user data, so nothing bootstraps the node.",
	fix:     "Give the launch template user data that calls Start-EKSBootstrap.ps1.",
}

// knowsNoUserData is false where the instance has some, so that the line is an older machine's.
func knowsNoUserData(p *pass) bool {
	return p.userData == nil || strings.TrimSpace(p.userData.Text) == ""
}

// hasNoManualInit is false where a script runs nodeadm init, and the service is meant to fail.
func hasNoManualInit(p *pass) bool {
	return p.plan == nil || !slices.ContainsFunc(p.plan.Nodes, func(node *boot.Node) bool { return node.Call != nil })
}

func reviewBootstrapMissing(plan *boot.Plan) []boot.Problem {
	document := plan.Input.UserData
	if plan.Added || plan.Opaque || plan.Broken() || len(plan.Nodes)+len(plan.Record.Calls) > 0 || plan.Input.Kind == evidence.Hybrid {
		return nil
	}
	if plan.Input.Kind == "" && plan.Input.OS == "" && !document.Bytes.Exact {
		return nil // it may be a managed group's own part
	}
	why := ""
	if plan.Input.Kind == evidence.ManagedCustomAMI || plan.Input.Kind == evidence.KarpenterCustomAMI {
		why = ", and " + plan.Adder() + " adds none for a custom AMI"
	}
	name := cmp.Or(plan.Input.Cluster.Name, "NAME")
	fix := "End the script with /etc/eks/bootstrap.sh " + name + "."
	switch plan.OS {
	case evidence.Windows:
		fix = `End the script with & "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" -EKSClusterName ` + name + "."
	case evidence.AL2023:
		fix = "Add a NodeConfig with the cluster's name, endpoint, CA and service CIDR."
	case "":
		fix = "Add the bootstrap that the AMI has: a NodeConfig, or a call of /etc/eks/bootstrap.sh."
	}
	weight := plan.MissingWeight()
	if strings.Contains(document.Text, "/etc/eks/nodeadm.d") {
		fix += " nodeadm needs the cluster's details in the user data itself before it reads /etc/eks/nodeadm.d."
	}
	return []boot.Problem{{
		Weight: weight, Marks: boot.At(boot.Start, "no bootstrap follows"), Outcome: "nothing bootstraps the node",
		Summary: "The user data has no bootstrap" + why + ", so kubelet is never set up.",
		Fix:     fix + " In the Terraform EKS module, set enable_bootstrap_user_data = true.",
	}}
}

// bootstrapTraces are words that any attempt at a bootstrap leaves in a log.
var bootstrapTraces = []string{"[eks-bootstrap]", "bootstrap.sh", "nodeadm", "EKSBootstrap", "Initializing AWS default", "kubeconfig"}

// checkNeverBootstrapped reports a node whose user data ran to its end and left kubelet untouched.
func checkNeverBootstrapped(p *pass) {
	machine := p.machine()
	if machine == nil || !machine.Bootstrapped.Known || machine.Bootstrapped.Value || p.group.Kind.AddsBootstrap() {
		return
	}
	tried := slices.ContainsFunc(bootstrapTraces, func(word string) bool { return p.logs.Find(logs.Anyone, word) != nil })
	if tried || !p.logs.Reached(logs.UserDataFinished) || p.plan != nil && len(p.plan.Nodes) > 0 {
		return
	}
	p.report(fault{
		confidence: confirmed, fromLog: true, summary: "The user data ended without bootstrapping the node, so kubelet has no cluster to join.",
		evidence: []Evidence{field(machine.Source, "kubelet's kubeconfig", "names no server")},
	})
}
