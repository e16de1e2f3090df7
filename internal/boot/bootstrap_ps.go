package boot

import (
	"fmt"
	"strings"

	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
)

// This file works out what a call of Start-EKSBootstrap.ps1 sets up on Windows. It takes the call's arguments, reports
// the first mistake in them, and gives the node's settings as a [Bootstrap].

// replayBootstrapPS reports the problems of a call, and returns the settings that it gives the node.
func replayBootstrapPS(r *replayer, call *trace.Call) *Bootstrap {
	bootstrap := &Bootstrap{Call: call, At: call.Name, Certain: call.Certain}
	args := bindPSArguments(call)
	problem := args.problem
	if problem == nil && !args.mayHaveMore {
		problem = psValuesProblem(call, args.values, r.KubeletMinor())
	}
	// A lost line continuation explains a wrong argument better, so it is reported in its place.
	isIncomplete := problem != nil
	isSplit := r.reportIfSplit(call, isIncomplete)
	if problem != nil && !isSplit {
		r.report(blameUnsetVariable(r.Plan, call, *problem))
	}
	if problem != nil || isSplit {
		bootstrap.Kubelet.Incomplete = true
		return bootstrap
	}

	value := func(name string) trace.Text { return r.checkPlaceholders(args.values[name]) }
	bootstrap.Cluster = value("EKSClusterName")
	bootstrap.DNS = value("DNSClusterIP")
	// The service CIDR may also be in an environment variable, of the machine or of the process. Env has its name in
	// lower case.
	const cidrVariable = "service_ipv4_cidr"
	machineCIDR := call.Env[powershell.MachineScope+cidrVariable]
	bootstrap.ServiceCIDR = firstNonEmpty(value("ServiceCIDR"), machineCIDR, call.Env[cidrVariable])
	endpoint := value("APIServerEndpoint")
	ca := value("Base64ClusterCA")
	// Unless it is given both, the script asks EKS for the cluster's settings.
	if endpoint.Len() == 0 || ca.Len() == 0 {
		bootstrap.CallsDescribeCluster = !args.mayHaveMore
	} else {
		bootstrap.Endpoint = endpoint
		bootstrap.CA = ca
		mayBeInEnvironment := call.EnvIncomplete || strings.Contains(r.userData(), strings.ToUpper(cidrVariable))
		mayHaveCIDR := bootstrap.ServiceCIDR.Len() > 0 || args.mayHaveMore || mayBeInEnvironment
		bootstrap.GuessesServiceCIDR = !mayHaveCIDR && endpoint.CertainlyNotEmpty() && ca.CertainlyNotEmpty()
	}
	r.setKubeletFlags(bootstrap, value("KubeletExtraArgs"))
	bootstrap.Kubelet.Incomplete = bootstrap.Kubelet.Incomplete || args.mayHaveMore
	return bootstrap
}

// psValuesProblem describes a missing cluster name, or a container runtime that the script refuses.
func psValuesProblem(call *trace.Call, values map[string]trace.Text, kubeletMinor int) *Problem {
	if values["EKSClusterName"].Len() == 0 {
		return new(missingValueProblem(call.Name,
			"Start-EKSBootstrap.ps1 is called without a cluster name, so it will not run.",
			"Add -EKSClusterName with the cluster's name."))
	}
	runtime, isKnown := values["ContainerRuntime"].Get()
	isAllowedDocker := strings.EqualFold(runtime, "docker") && kubeletMinor < firstWithoutDocker
	if !isKnown || strings.EqualFold(runtime, "containerd") || isAllowedDocker {
		return nil
	}
	summary := fmt.Sprintf("Start-EKSBootstrap.ps1 stops, "+
		"because it does not support the container runtime %q.", runtime)
	return new(argumentProblem(values["ContainerRuntime"].Span(), summary, "Remove -ContainerRuntime."))
}
