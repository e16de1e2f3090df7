package boot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// This file works out what a call of /etc/eks/bootstrap.sh sets up, on Amazon Linux 2 or Ubuntu.
// bootstrap_sh_faults.go describes the mistakes in its arguments.

// shFlags holds the flags of bootstrap.sh, each with the environment variable that gives its default.
var shFlags = map[string]string{
	"--apiserver-endpoint":      "APISERVER_ENDPOINT",
	"--aws-api-retry-attempts":  "API_RETRY_ATTEMPTS",
	"--b64-cluster-ca":          "B64_CLUSTER_CA",
	"--cluster-id":              "CLUSTER_ID",
	"--container-runtime":       "CONTAINER_RUNTIME",
	"--containerd-config-file":  "CONTAINERD_CONFIG_FILE",
	"--dns-cluster-ip":          "DNS_CLUSTER_IP",
	"--docker-config-json":      "DOCKER_CONFIG_JSON",
	"--enable-docker-bridge":    "ENABLE_DOCKER_BRIDGE",
	"--enable-local-outpost":    "ENABLE_LOCAL_OUTPOST",
	"--ip-family":               "IP_FAMILY",
	"--kubelet-extra-args":      "KUBELET_EXTRA_ARGS",
	"--local-disks":             "LOCAL_DISKS",
	"--mount-bpf-fs":            "MOUNT_BPF_FS",
	"--pause-container-account": "PAUSE_CONTAINER_ACCOUNT",
	"--pause-container-version": "PAUSE_CONTAINER_VERSION",
	"--service-ipv4-cidr":       "SERVICE_IPV4_CIDR",
	"--service-ipv6-cidr":       "SERVICE_IPV6_CIDR",
	"--use-max-pods":            "USE_MAX_PODS",
}

// firstWithServiceCIDRFlag is the first AMI release whose bootstrap.sh has --service-ipv4-cidr.
const firstWithServiceCIDRFlag = "v20250610"

func isShFlag(word string) bool { return shFlags[word] != "" }

// closestShFlag returns the flag of bootstrap.sh that a misspelled one most likely means, or "".
func closestShFlag(word string) string { return closestName(word, slices.Sorted(maps.Keys(shFlags))) }

// shArguments is a call's arguments as bootstrap.sh reads them.
type shArguments struct {
	// values holds the value of each flag, from the command line or from the environment.
	values map[string]trace.Text
	// positional holds all other words. The first is the cluster's name, and bootstrap.sh ignores the rest.
	positional []trace.Arg
	// flagWithoutValue is the first flag that is the last word or is followed by another flag, or nil.
	flagWithoutValue *trace.Arg
	// endsInFlag says that the last word is a flag that needs a value.
	endsInFlag bool
	// mayHaveMore says that an unknown word may stand for more flags.
	mayHaveMore bool
}

// readShArguments reads a call as the bootstrap.sh of an AMI release does. The release may be "".
func readShArguments(call *trace.Call, release string) shArguments {
	args := shArguments{values: map[string]trace.Text{}}
	for flag, variable := range shFlags {
		if value, isExported := call.Env[variable]; isExported {
			args.values[flag] = value
		}
	}
	for i := 0; i < len(call.Args); i++ {
		word := &call.Args[i]
		flag := word.String()
		isTooNew := flag == "--service-ipv4-cidr" && release != "" && release < firstWithServiceCIDRFlag
		switch {
		case !isShFlag(flag) || isTooNew:
			isUnknownAfterName := !word.Known() && len(args.positional) > 0
			args.mayHaveMore = args.mayHaveMore || word.WordCountUnknown || isUnknownAfterName
			args.positional = append(args.positional, *word)
		case i+1 == len(call.Args):
			args.flagWithoutValue = cmp.Or(args.flagWithoutValue, word)
			args.endsInFlag = true
		default:
			i++
			value := call.Args[i].Text
			// --container-runtime is also a flag of kubelet, so it can be the value of --kubelet-extra-args.
			if isShFlag(value.String()) && value.String() != "--container-runtime" {
				args.flagWithoutValue = cmp.Or(args.flagWithoutValue, word)
				value = value.AsUnknown()
			}
			args.values[flag] = value
		}
	}
	return args
}

// replayBootstrapSh reports the problems of a call, and returns the settings that it gives the node.
func replayBootstrapSh(r *replayer, call *trace.Call) *Bootstrap {
	bootstrap := &Bootstrap{Call: call, At: call.Name, Certain: call.Certain}
	if at, found := placeholderInCall(r.Plan, call); found {
		r.report(placeholderProblem(r.Plan, at, Blocks))
		bootstrap.Kubelet.Incomplete = true
		return bootstrap
	}
	args := readShArguments(call, r.Input.AMIRelease)
	_, isScriptEdited := call.Files[shell.BootstrapPath]
	hasCustomFlags := isScriptEdited && slices.ContainsFunc(args.positional, isCustomFlag)
	isIncomplete := args.endsInFlag || len(args.positional) == 0
	isSplit := r.reportIfSplit(call, isIncomplete)
	// The arguments are checked only if the call is whole, and is of the script that the AMI ships.
	hasClusterName := !isSplit && !hasCustomFlags && checkShArguments(r, call, args)
	mayHaveMore := args.mayHaveMore || isScriptEdited || call.EnvIncomplete || !hasClusterName

	if hasClusterName {
		bootstrap.Cluster = r.checkPlaceholders(args.positional[0].Text)
	}
	value := func(flag string) trace.Text { return r.checkPlaceholders(args.values[flag]) }
	endpoint := value("--apiserver-endpoint")
	ca := value("--b64-cluster-ca")
	// Unless it is given both, the script asks EKS for the cluster's settings.
	if endpoint.Len() == 0 || ca.Len() == 0 {
		bootstrap.CallsDescribeCluster = !mayHaveMore
	} else {
		bootstrap.Endpoint = endpoint
		bootstrap.CA = ca
		bootstrap.ServiceCIDR = firstNonEmpty(value("--service-ipv6-cidr"), value("--service-ipv4-cidr"))
		bothAreSet := endpoint.CertainlyNotEmpty() && ca.CertainlyNotEmpty()
		bootstrap.GuessesServiceCIDR = bothAreSet && !mayHaveMore && bootstrap.ServiceCIDR.Len() == 0
	}
	bootstrap.DNS = value("--dns-cluster-ip")
	if file, isWritten := call.Files[value("--containerd-config-file").String()]; isWritten {
		bootstrap.Containerd = append(bootstrap.Containerd, file.Content)
	}

	// bootstrap.sh writes these flags to a unit file, in which a backslash continues a line.
	kubeletFlags := value("--kubelet-extra-args").Replace("\\\n", " ")
	if r.OS != evidence.Ubuntu {
		r.reportIfAny(newlineInFlagsProblem(kubeletFlags))
	}
	r.setKubeletFlags(bootstrap, kubeletFlags)
	bootstrap.Kubelet.Incomplete = bootstrap.Kubelet.Incomplete || mayHaveMore
	if r.OS == evidence.AL2 {
		bootstrap.Kubelet.Base = kubelet.BootstrapSh
	}

	// A script can also set the DNS address by editing kubelet's own files.
	editsDNSField := strings.Contains(r.userData(), "clusterDNS")
	editsDNSFlag := strings.Contains(r.userData(), "cluster-dns") && bootstrap.DNS.Len() == 0
	if editsDNSField || editsDNSFlag {
		bootstrap.DNS = trace.Plain(trace.UnknownMarker)
		bootstrap.GuessesServiceCIDR = false
	}
	return bootstrap
}

// isCustomFlag says whether a word is a flag that a script edited by the user may have. A flag of kubelet, or a
// misspelled flag of bootstrap.sh, is more likely a mistake.
func isCustomFlag(word trace.Arg) bool {
	name, isFlag := strings.CutPrefix(word.String(), "--")
	if end := strings.IndexAny(name, " ="); end >= 0 {
		name = name[:end]
	}
	return isFlag && !kubelet.IsFlag(name) && closestShFlag("--"+name) == ""
}

// placeholderInCall finds a placeholder, such as <cluster-name> or {{ name }}, in a call as it is written, before the
// shell has taken it apart.
func placeholderInCall(plan *Plan, call *trace.Call) (at trace.Span, found bool) {
	// In a Jinja template, cloud-init itself replaces {{ name }}.
	isJinjaTemplate := strings.Contains(plan.userData(), "## template:")
	if call.At.Empty() || isJinjaTemplate {
		return at, false
	}
	// The shell reads <name> as two redirections, which are outside the call's span. So search to the end of the line.
	start := call.At.Start
	toEndOfLine := plan.Written(trace.Span{Start: start, End: plan.wholeLines(call.At).End})
	code, _, _ := strings.Cut(toEndOfLine, " #")
	match := placeholder.FindStringIndex(code)
	// A command inside $(...) may have a template language of its own.
	if match == nil || strings.Contains(code[:match[0]], "$(") {
		return at, false
	}
	return trace.Span{Start: start + match[0], End: start + match[1]}, true
}
