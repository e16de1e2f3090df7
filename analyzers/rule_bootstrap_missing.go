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
	explain: "EKS adds a bootstrap only if it picks the AMI. If the launch template sets an AMI, " +
		"even an EKS-optimized one, and on every self-managed group, the user data must bootstrap the node itself.",
	fix: "Add the bootstrap to the user data. " +
		"In the Terraform EKS module, set enable_bootstrap_user_data = true.",
	fixChanges:    userDataSetting,
	links:         []string{userGuide("launch-templates")},
	symptoms:      append([]string{"bootstrap-failed"}, kubeletSymptoms...),
	checkUserData: reviewBootstrapMissing,
	check:         checkNeverBootstrapped,
	signatures: []signature{
		{
			loggedBy:  logs.Systemd,
			contains:  "Failed at step EXEC spawning",
			match:     regexp.MustCompile(`spawning (\S*/nodeadm): ([A-Za-z ]+)`),
			clearedBy: logs.Bootstrapped,
			example:   "nodeadm-config.service: Failed at step EXEC spawning /usr/bin/nodeadm: Permission denied",
			checkedIn: fromSystemd,
			fault: fault{
				summary:    "systemd cannot start ${1} (${2}), so nothing bootstraps the node.",
				fixChanges: imageSetting,
				fix:        "Rebuild the AMI so that ${1} exists and is executable.",
			},
		},
		{
			loggedBy:  logs.Nodeadm,
			contains:  "Command failed",
			match:     regexp.MustCompile(`could not find NodeConfig within UserData|no config in chain`),
			clearedBy: logs.Bootstrapped,
			when: func(p *pass) bool {
				return hasNoManualInit(p) && p.logs.Find(logs.Nodeadm, "failed to decode") == nil
			},
			example:   `fatal cli/main.go:35 Command failed {"error": "no config in chain"}`,
			checkedIn: fromNodeadmChain,
			fault: fault{
				summary: "nodeadm found no NodeConfig in the user data, so it never configured kubelet.",
				fix:     "Add a NodeConfig with the cluster's name, endpoint, CA and service CIDR.",
			},
		},
		{
			loggedBy:   logs.Script,
			contains:   "Userdata was not provided",
			runsOnce:   true,
			restartsAt: launchBegins,
			clearedBy:  logs.Bootstrapped,
			when:       knowsNoUserData,
			example:    "Unable to execute userdata: Userdata was not provided",
			checkedIn:  closedEC2Launch1.seenIn("a UserdataExecution.log of 2020-12, in a public repository"),
			fault:      launchedBare,
		},
		{
			loggedBy:   logs.Script,
			contains:   launchFormat + "no_user_data",
			runsOnce:   true,
			restartsAt: launchFormat,
			clearedBy:  logs.Bootstrapped,
			when:       knowsNoUserData,
			example:    "Console: User data format: no_user_data",
			checkedIn:  closedEC2Launch2.seenIn("the EC2 User Guide's console output of EC2Launch v2"),
			fault:      launchedBare,
		},
		{
			// Amazon Linux 2 ships a kubeconfig with this placeholder.
			loggedBy:  logs.Kubelet,
			contains:  "MASTER_ENDPOINT",
			example:   `Get "http://MASTER_ENDPOINT/api/v1/nodes": dial tcp: lookup MASTER_ENDPOINT: no such host`,
			checkedIn: fromAL2Kubeconfig,
			fault: fault{
				summary: "kubelet's kubeconfig has no API server, because no bootstrap has filled it in.",
				fix:     "Read cloud-init-output.log for why bootstrap.sh did not run, and call it from the user data.",
			},
		},
	},
})

// launchedBare is the fault of a Windows instance that got no user data.
var launchedBare = fault{
	summary: "EC2Launch found no user data, so nothing bootstraps the node.",
	fix:     "Give the launch template user data that calls Start-EKSBootstrap.ps1.",
}

// knowsNoUserData says whether the instance may have no user data. If it has some, a line that says otherwise
// comes from the machine that the AMI was made from.
func knowsNoUserData(p *pass) bool {
	return p.userData == nil || strings.TrimSpace(p.userData.Text) == ""
}

// hasNoManualInit says whether the user data leaves nodeadm to the AMI's own service. If a script runs nodeadm
// init, that service is meant to fail.
func hasNoManualInit(p *pass) bool {
	isCalled := func(bootstrap *boot.Bootstrap) bool { return bootstrap.Call != nil }
	return p.bootPlan == nil || !slices.ContainsFunc(p.bootPlan.Bootstraps, isCalled)
}

// reviewBootstrapMissing finds user data that can be followed to its end, and bootstraps nothing.
func reviewBootstrapMissing(plan *boot.Plan) []boot.Problem {
	input := plan.Input
	hasBootstrap := plan.BootstrapAdded || len(plan.Bootstraps) > 0 || len(plan.Record.Calls) > 0
	if hasBootstrap || plan.RunsUnreadableCode || plan.Broken() || input.Kind == evidence.Hybrid {
		return nil
	}
	if input.Kind == "" && input.OS == "" && !input.UserData.Bytes.Exact {
		return nil // it may be the user's part of a managed group's user data
	}
	why := ""
	if input.Kind == evidence.ManagedCustomAMI || input.Kind == evidence.KarpenterCustomAMI {
		why = ", and " + plan.Adder() + " adds none for a custom AMI"
	}
	fix := howToBootstrap(plan.OS, cmp.Or(input.Cluster.Name, "NAME"))
	if strings.Contains(input.UserData.Text, "/etc/eks/nodeadm.d") {
		fix += " nodeadm needs the cluster's details in the user data itself before it reads /etc/eks/nodeadm.d."
	}
	return []boot.Problem{{
		Weight:  plan.MissingWeight(),
		Marks:   boot.MarkAt(boot.Start, "no bootstrap follows"),
		Outcome: "nothing bootstraps the node",
		Summary: "The user data has no bootstrap" + why + ", so kubelet is never set up.",
		Fix:     fix + " In the Terraform EKS module, set enable_bootstrap_user_data = true.",
	}}
}

// howToBootstrap is the fix that adds a bootstrap for this OS. The OS is empty if it is not known.
func howToBootstrap(os evidence.OS, cluster string) string {
	switch os {
	case evidence.Windows:
		return `End the script with & "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" -EKSClusterName ` +
			cluster + "."
	case evidence.AL2023:
		return "Add a NodeConfig with the cluster's name, endpoint, CA and service CIDR."
	case "":
		return "Add the bootstrap that the AMI has: a NodeConfig, or a call of /etc/eks/bootstrap.sh."
	}
	return "End the script with /etc/eks/bootstrap.sh " + cluster + "."
}

// bootstrapTraces are words that any attempt at a bootstrap leaves in a log.
var bootstrapTraces = []string{
	"[eks-bootstrap]", "bootstrap.sh", "nodeadm", "EKSBootstrap", "Initializing AWS default", "kubeconfig",
}

// checkNeverBootstrapped reports a node whose user data ran to its end and left kubelet untouched.
func checkNeverBootstrapped(p *pass) {
	machine := p.machine()
	if machine == nil || machine.Bootstrapped != evidence.Known(false) || p.group.Kind.AddsBootstrap() {
		return
	}
	isLogged := func(word string) bool { return p.logs.Find(logs.Anyone, word) != nil }
	userDataHasOne := p.bootPlan != nil && len(p.bootPlan.Bootstraps) > 0
	if userDataHasOne || slices.ContainsFunc(bootstrapTraces, isLogged) || !p.logs.Reached(logs.UserDataFinished) {
		return
	}
	p.report(fault{
		confidence: confirmed,
		fromLog:    true,
		summary:    "The user data ended without bootstrapping the node, so kubelet has no cluster to join.",
		evidence:   []Evidence{citeField(machine.Source, "server in kubelet's kubeconfig", "not set")},
	})
}
