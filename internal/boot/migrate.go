package boot

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file reports scripts for Amazon Linux 2 on a node that runs Amazon Linux 2023, and writes the NodeConfig that
// replaces their call of bootstrap.sh.

// reportBootstrapShOnAL2023 reports a call of bootstrap.sh. How much it harms the node depends on whether something
// else bootstraps it.
func (r *replayer) reportBootstrapShOnAL2023(call *trace.Call) {
	config, isComplete := equivalentNodeConfig(call, r.Input)
	problem := Problem{
		Cause:  WrongOS,
		Weight: Blocks,
		Summary: "The user data calls bootstrap.sh, which Amazon Linux 2023 does not have. " +
			"There is no NodeConfig either, so the node will not join.",
		Fix: "Replace the call with this NodeConfig, " +
			"in a MIME part with the Content-Type application/node.eks.aws:\n" + config,
		Marks: MarkAt(call.Name, "Amazon Linux 2023 does not have it"),
	}
	endsScript := r.explainEarlyEnd(&problem, call.At)
	joinsAnyway := r.BootstrapAdded || len(r.Bootstraps) > 0
	switch {
	case joinsAnyway && !call.Certain:
		return // the script is written for several OSes
	case joinsAnyway:
		problem.Summary = "The user data calls bootstrap.sh, which Amazon Linux 2023 does not have, " +
			"so the call fails and its settings are lost."
		problem.Weight = Warns
		if endsScript {
			problem.Weight = Degrades
		}
	case !call.Certain && len(r.Record.UnreadableCode) > 0:
		problem.Weight = Suspect
	}
	if isComplete && len(r.Bootstraps) == 0 && !call.At.Empty() && r.standsAlone(call.At) {
		problem.Edits = withNodeConfigPart(r.source, config, r.DropLines(call.At))
	}
	r.report(problem)
}

// storageStrategyOfFlag holds the NodeConfig's local storage strategy for each value of --local-disks.
var storageStrategyOfFlag = map[string]string{"raid0": "RAID0", "raid10": "RAID10", "mount": "Mount"}

// equivalentNodeConfig writes the settings of a call of bootstrap.sh as a NodeConfig. It also says whether the
// NodeConfig has all of them, with known values.
func equivalentNodeConfig(call *trace.Call, in Input) (config string, isComplete bool) {
	args := readShArguments(call, in.AMIRelease)
	lines := []string{"---", "apiVersion: node.eks.aws/v1alpha1", "kind: NodeConfig", "spec:"}
	isComplete = !args.mayHaveMore && args.values["--containerd-config-file"].Len() == 0
	if !in.Kind.AddsBootstrap() {
		lines = append(lines, "  cluster:")
		values := clusterValuesOfCall(args, in.Cluster)
		for _, field := range requiredFields {
			isComplete = isComplete && values[field] != ""
			lines = append(lines, "    "+field+": "+cmp.Or(values[field], "# from aws eks describe-cluster"))
		}
	}
	flags := splitWords(args.values["--kubelet-extra-args"].Replace("\\\n", " "))
	dns := args.values["--dns-cluster-ip"]
	if len(flags) > 0 || dns.Len() > 0 {
		lines = append(lines, "  kubelet:")
	}
	if dns.Len() > 0 {
		addresses := strings.Join(quoteEach(dns.Split(",")), ", ")
		lines = append(lines, "    config:", "      clusterDNS: ["+addresses+"]")
	}
	if len(flags) > 0 {
		lines = append(lines, "    flags:")
		for _, flag := range quoteEach(flags) {
			lines = append(lines, "      - "+flag)
		}
	}
	if strategy := storageStrategyOfFlag[args.values["--local-disks"].String()]; strategy != "" {
		lines = append(lines, "  instance:", "    localStorage:", "      strategy: "+strategy)
	}
	config = strings.Join(lines, "\n")
	return config, isComplete && trace.Known(config)
}

// clusterValuesOfCall returns a value for each of requiredFields: the call's if that is known, or else the cluster's.
func clusterValuesOfCall(args shArguments, cluster *evidence.Cluster) map[string]string {
	inCall := map[string]trace.Text{
		"apiServerEndpoint":    args.values["--apiserver-endpoint"],
		"certificateAuthority": args.values["--b64-cluster-ca"],
		"cidr":                 firstNonEmpty(args.values["--service-ipv6-cidr"], args.values["--service-ipv4-cidr"]),
	}
	if len(args.positional) > 0 {
		inCall["name"] = args.positional[0].Text
	}
	values := requiredValues(cluster)
	for field, text := range inCall {
		if value, isKnown := text.Get(); isKnown {
			values[field] = value
		}
	}
	return values
}

func quoteEach(texts []trace.Text) []string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text.String())
	}
	return quoted
}

// withNodeConfigPart returns the given edits, and those that add a NodeConfig as the first MIME part. User data that
// is not MIME yet becomes the second part.
func withNodeConfigPart(source trace.Text, config string, edits []Edit) []Edit {
	message := unwrap.CloudInit(source)
	if !message.Multipart {
		head := mimeHeader + partHeader(unwrap.NodeConfig) + config + "\n" + partHeader(message.Parts[0].Type)
		return slices.Concat(Insert(0, head), edits, Insert(source.Len(), mimeEnd))
	}
	// The new part goes before the line of the first boundary.
	firstBoundary := strings.Index(source.String(), "\n--"+message.Boundary) + 1
	part := fmt.Sprintf("--%s\nContent-Type: %s\n\n%s\n\n", message.Boundary, unwrap.NodeConfig, config)
	return append(edits, Insert(firstBoundary, part)...)
}

// al2Files are files of Amazon Linux 2 that scripts often edit, and that Amazon Linux 2023 does not read.
var al2Files = []string{
	shell.BootstrapPath,
	"/etc/kubernetes/kubelet/kubelet-config.json",
	"/etc/eks/containerd/containerd-config.toml",
}

// reportAL2Files reports the commands that certainly use one of al2Files.
func (r *replayer) reportAL2Files() {
	for _, command := range r.Record.Commands {
		for _, word := range command.Words[1:] {
			if command.Certain && slices.Contains(al2Files, word) {
				r.report(al2FileProblem(r.Plan, command.At, word))
			}
		}
	}
}

func al2FileProblem(plan *Plan, commandAt trace.Span, file string) Problem {
	at := commandAt
	if offset := strings.Index(plan.Written(commandAt), file); offset >= 0 {
		at = trace.Span{Start: commandAt.Start + offset, End: commandAt.Start + offset + len(file)}
	}
	return Problem{
		Cause:  WrongOS,
		Weight: Warns,
		Summary: fmt.Sprintf("The script changes %s, which Amazon Linux 2023 does not use, "+
			"so the change has no effect.", file),
		Fix:   "Put the setting in a NodeConfig, under spec.kubelet or spec.containerd.",
		Marks: MarkAt(at, "a file of Amazon Linux 2"),
	}
}
