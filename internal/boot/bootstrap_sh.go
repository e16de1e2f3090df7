package boot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// shFlags holds the flags of bootstrap.sh, each with the variable that gives its default.
var shFlags = map[string]string{
	"--apiserver-endpoint": "APISERVER_ENDPOINT", "--b64-cluster-ca": "B64_CLUSTER_CA", "--kubelet-extra-args": "KUBELET_EXTRA_ARGS",
	"--dns-cluster-ip": "DNS_CLUSTER_IP", "--use-max-pods": "USE_MAX_PODS", "--ip-family": "IP_FAMILY",
	"--service-ipv6-cidr": "SERVICE_IPV6_CIDR", "--service-ipv4-cidr": "SERVICE_IPV4_CIDR", "--container-runtime": "CONTAINER_RUNTIME",
	"--containerd-config-file": "CONTAINERD_CONFIG_FILE", "--docker-config-json": "DOCKER_CONFIG_JSON",
	"--enable-docker-bridge": "ENABLE_DOCKER_BRIDGE", "--aws-api-retry-attempts": "API_RETRY_ATTEMPTS",
	"--pause-container-account": "PAUSE_CONTAINER_ACCOUNT", "--pause-container-version": "PAUSE_CONTAINER_VERSION",
	"--enable-local-outpost": "ENABLE_LOCAL_OUTPOST", "--cluster-id": "CLUSTER_ID", "--mount-bpf-fs": "MOUNT_BPF_FS",
	"--local-disks": "LOCAL_DISKS",
}

// firstWithServiceCIDRFlag is the first release whose script has --service-ipv4-cidr.
const firstWithServiceCIDRFlag = "v20250610"

// shArguments is a call's arguments as bootstrap.sh sorts them.
type shArguments struct {
	values     map[string]trace.Text
	positional []trace.Arg
	// starved is a flag that has no value, or takes the next flag for one.
	starved *trace.Arg
	// dangling says that it is the last word.
	dangling bool
	// open says that unknown words may be further flags.
	open bool
}

func (r *replayer) sortArguments(call *trace.Call) shArguments {
	sorted := shArguments{values: map[string]trace.Text{}}
	for flag, variable := range shFlags {
		if value, exported := call.Env[variable]; exported {
			sorted.values[flag] = value
		}
	}
	release := r.Input.AMIRelease
	for i := 0; i < len(call.Args); i++ {
		arg := call.Args[i]
		flag := arg.String()
		switch {
		case shFlags[flag] == "" || flag == "--service-ipv4-cidr" && release != "" && release < firstWithServiceCIDRFlag:
			sorted.positional = append(sorted.positional, arg)
			sorted.open = sorted.open || arg.Loose || !arg.Known() && len(sorted.positional) > 1
		case i+1 == len(call.Args):
			sorted.starved = cmp.Or(sorted.starved, &call.Args[i])
			sorted.dangling = true
		default:
			i++
			sorted.values[flag] = call.Args[i].Text
			if shFlags[call.Args[i].String()] != "" && call.Args[i].String() != "--container-runtime" {
				sorted.starved = cmp.Or(sorted.starved, &call.Args[i-1])
				sorted.values[flag] = call.Args[i].Unknown()
			}
		}
	}
	return sorted
}

// bootstrapSh works out what a call of bootstrap.sh sets up.
func (r *replayer) bootstrapSh(call *trace.Call) *Node {
	node := &Node{Call: call, At: call.Name, Certain: call.Certain}
	if r.placeholderInCall(call) {
		node.Kubelet.Open = true
		return node
	}
	args := r.sortArguments(call)
	_, edited := call.Files[shell.BootstrapPath]
	ownFlags := edited && slices.ContainsFunc(args.positional, isOwnFlag)
	sound := !r.checkSplit(call, args.dangling || len(args.positional) == 0) && !ownFlags && r.checkShArguments(call, args)
	open := args.open || edited || call.ForeignEnv || !sound
	if len(args.positional) > 0 && sound {
		node.Cluster = r.filled(args.positional[0].Text)
	}
	value := func(flag string) trace.Text { return r.filled(args.values[flag]) }
	endpoint := value("--apiserver-endpoint")
	ca := value("--b64-cluster-ca")
	if endpoint.Len() == 0 || ca.Len() == 0 {
		node.Describes = !open
	} else {
		node.Endpoint = endpoint
		node.CA = ca
		node.ServiceCIDR = firstOf(value("--service-ipv6-cidr"), value("--service-ipv4-cidr"))
		node.Guesses = !open && node.ServiceCIDR.Len() == 0 && endpoint.Filled() && ca.Filled()
	}
	node.DNS = value("--dns-cluster-ip")
	if file, written := call.Files[value("--containerd-config-file").String()]; written {
		node.Containerd = append(node.Containerd, file.Content)
	}
	r.setKubelet(node, r.unitArguments(value("--kubelet-extra-args")))
	node.Kubelet.Open = node.Kubelet.Open || open
	if r.OS == evidence.AL2 {
		node.Kubelet.Base = kubelet.BootstrapSh
	}
	if text := r.text.String(); strings.Contains(text, "clusterDNS") || strings.Contains(text, "cluster-dns") && node.DNS.Len() == 0 {
		node.DNS = trace.Plain(trace.Unknown)
		node.Guesses = false // the script edits kubelet's own files
	}
	return node
}

// isOwnFlag says whether a word is a flag, and no slip for one of bootstrap.sh's or kubelet's. A
// script that the user data has edited or replaced may have it.
func isOwnFlag(word trace.Arg) bool {
	name, dashed := strings.CutPrefix(word.String(), "--")
	name, _, _ = strings.Cut(strings.Replace(name, " ", "=", 1), "=")
	return dashed && shFlags["--"+name] == "" && !kubelet.IsFlag(name) && nearest("--"+name, slices.Sorted(maps.Keys(shFlags))) == ""
}

// placeholderInCall reports a placeholder that the shell has mangled before the script can see it.
func (r *replayer) placeholderInCall(call *trace.Call) bool {
	// <name> is two redirections, which end the call's own span.
	at := trace.Span{Start: call.At.Start, End: r.wholeLines(call.At).End}
	written, _, _ := strings.Cut(r.Written(at), " #")
	found := placeholder.FindStringIndex(written)
	if call.At.Empty() || found == nil || strings.Contains(written[:found[0]], "$(") || strings.Contains(r.text.String(), "## template:") {
		return false
	}
	r.reportPlaceholder(trace.Span{Start: at.Start + found[0], End: at.Start + found[1]}, Blocks)
	return true
}

// unitArguments reads kubelet's arguments as systemd does, from the unit file that bootstrap.sh writes.
func (r *replayer) unitArguments(extra trace.Text) trace.Text {
	extra = extra.Replace("\\\n", " ")
	if before, _, found := extra.Cut("\n"); found && r.OS != evidence.Ubuntu {
		at := before.From(strings.LastIndexByte(before.String(), ' ') + 1).Span()
		r.report(Problem{
			Cause: CommandSplit, Weight: Warns, Marks: At(placed(at), "a newline follows, inside the quotes"),
			Summary: "--kubelet-extra-args holds a newline, which breaks the unit file that bootstrap.sh writes, so kubelet may start without these arguments.",
			Fix:     "Keep the value on one line, or end each of its lines with a backslash. In Terraform, wrap a heredoc in chomp().",
		})
	}
	return extra
}

// checkShArguments reports what bootstrap.sh misreads, and says whether the call has its cluster's name.
func (r *replayer) checkShArguments(call *trace.Call, args shArguments) bool {
	report := func(weight Weight, at trace.Span, summary, fix string) bool {
		problem := Problem{Cause: ArgumentInvalid, Weight: weight, Marks: At(at, ""), Summary: summary, Fix: fix}
		r.reportArgument(call, problem)
		return weight != Blocks
	}
	missing := func(at trace.Span, summary, fix string) bool {
		r.reportArgument(call, Problem{Cause: ArgumentInvalid, Marks: At(at, ""), Summary: summary, Fix: fix, missing: true})
		return false
	}
	switch {
	case args.starved != nil && args.dangling:
		return missing(args.starved.At, args.starved.String()+" has no value, so bootstrap.sh stops.", "Give it a value, in double quotes.")
	case args.starved != nil:
		return missing(args.starved.At, args.starved.String()+" has no value, so it takes the next flag for one.", "Give it a value, in double quotes.")
	case len(args.positional) == 0 || args.positional[0].Len() == 0:
		return missing(call.Name, "bootstrap.sh gets no cluster name, so it stops.", "Give the cluster's name as its first argument.")
	case kubelet.Dashed(args.positional[0].String()):
		problem := r.unknownFlag(args.positional[0], Blocks, "takes it for the cluster's name")
		problem.missing = len(call.Holes) > 0 && call.Holes[0].At.Start < args.positional[0].At.Start
		r.reportArgument(call, problem)
		return false
	}
	if at := slices.IndexFunc(args.positional, func(word trace.Arg) bool { return word.String() == "--service-ipv4-cidr" }); at > 0 && at+1 < len(args.positional) {
		// Terraform's EKS module always passes it. A script that lacks the flag guesses one of these, as EKS did.
		if cidr := args.positional[at+1].String(); cidr == "172.20.0.0/16" || cidr == "10.100.0.0/16" {
			args.positional = slices.Concat(args.positional[:at], args.positional[at+2:])
		}
	}
	for i, word := range args.positional[1:] {
		switch {
		case word.TrimSpace().Len() == 0 || !word.Known() || args.positional[i].Loose:
		case kubelet.Dashed(word.String()):
			r.reportArgument(call, r.unknownFlag(word, Warns, "ignores it"))
			return true
		default:
			return report(Warns, word.At, fmt.Sprintf("bootstrap.sh ignores the word %q, because it already has a cluster name.", abridged(word.String())),
				"Put double quotes around any value that holds spaces.")
		}
	}
	r.checkShValues(args, report)
	for _, hole := range call.Holes {
		if !slices.ContainsFunc(call.Args, func(arg trace.Arg) bool { return slices.Contains(arg.Holes(), hole) }) {
			continue // it left no argument, as an optional one does
		}
		if r.isPlaceholder(hole) && hole.Name != strings.ToUpper(hole.Name) {
			r.reportPlaceholder(hole.At, Warns)
		}
	}
	return true
}

func (r *replayer) checkShValues(args shArguments, report func(Weight, trace.Span, string, string) bool) {
	if value, ok := args.values["--container-runtime"].Get(); ok && value != "containerd" && (value != "dockerd" || r.KubeletMinor() >= 24) {
		report(Blocks, args.values["--container-runtime"].Span(),
			fmt.Sprintf("bootstrap.sh stops on the container runtime %q: from Kubernetes 1.24, only containerd is supported.", value),
			"Remove --container-runtime.")
	}
	family := args.values["--ip-family"]
	switch value, ok := family.Get(); {
	case !ok || args.open || reference.MatchString(value):
	case !strings.EqualFold(value, "ipv4") && !strings.EqualFold(value, "ipv6"):
		report(Blocks, family.Span(), fmt.Sprintf("bootstrap.sh stops on the IP family %q.", value), "Use ipv4 or ipv6.")
	case strings.EqualFold(value, "ipv6") && args.values["--service-ipv6-cidr"].Len()+args.values["--dns-cluster-ip"].Len() == 0 &&
		args.values["--b64-cluster-ca"].Filled() && args.values["--apiserver-endpoint"].Filled():
		report(Blocks, family.Span(), "bootstrap.sh stops, as --ip-family ipv6 comes without the service CIDR.", "Add --service-ipv6-cidr with the cluster's service CIDR.")
	}
}

// unknownFlag describes a flag that bootstrap.sh does not have.
func (r *replayer) unknownFlag(word trace.Arg, weight Weight, effect string) Problem {
	flag, _, joined := strings.Cut(word.String(), "=")
	flag = strings.Fields(flag + " -")[0]
	problem := Problem{
		Cause: ArgumentInvalid, Weight: weight, Marks: At(word.At, "not a flag of bootstrap.sh"),
		Summary: fmt.Sprintf("bootstrap.sh has no flag %s, and %s.", abridged(flag), effect), Fix: "Remove it.",
	}
	near := nearest(flag, slices.Sorted(maps.Keys(shFlags)))
	plain := kubelet.Retyped(flag)
	switch written := r.Written(word.At); {
	case plain != "":
		problem.Summary = fmt.Sprintf("%s is written with a typographic dash, so bootstrap.sh %s.", abridged(plain), effect)
		problem.Fix = "Type " + abridged(plain) + " anew, with plain hyphens."
		problem.Marks[0].Note = "not plain hyphens"
		if written == flag && shFlags[plain] != "" {
			problem.Edits = Replace(word.At, plain)
		}
	case joined && shFlags[flag] != "":
		problem.Summary = fmt.Sprintf("bootstrap.sh does not read %s=VALUE as a flag, and %s.", flag, effect)
		problem.Fix = "Put a space between the flag and its value."
		if strings.HasPrefix(written, flag+"=") {
			problem.Edits = Replace(trace.Span{Start: word.At.Start, End: word.At.Start + len(flag) + 1}, flag+" ")
		}
	case shFlags[word.String()] != "":
		problem.Summary = fmt.Sprintf("bootstrap.sh has %s only from AMI release %s, and %s.", flag, firstWithServiceCIDRFlag, effect)
		problem.Fix = "Use --dns-cluster-ip, or export SERVICE_IPV4_CIDR before the call."
	case shFlags[flag] != "":
		problem.Summary = fmt.Sprintf("Quotes make one word of %s and its value, so bootstrap.sh %s.", flag, effect)
		problem.Fix = "Quote only the value, and leave a variable that holds several flags unquoted."
	case kubelet.IsFlag(strings.TrimPrefix(flag, "--")):
		problem.Summary = fmt.Sprintf("%s is kubelet's flag, and stands outside --kubelet-extra-args, so bootstrap.sh %s.", flag, effect)
		problem.Fix = "Put all of kubelet's flags inside one pair of quotes after --kubelet-extra-args."
	case near != "":
		problem.Fix = "Spell it " + near + "."
		if written == flag {
			problem.Edits = Replace(word.At, near)
		}
	}
	return problem
}
