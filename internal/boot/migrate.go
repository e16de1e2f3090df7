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

// bootstrapOnAL2023 reports a call of the script that AL2023 no longer has, with the NodeConfig
// that does the same.
func (r *replayer) bootstrapOnAL2023(call *trace.Call) {
	config, complete := r.equivalentConfig(call)
	problem := Problem{
		Cause: WrongOS, Marks: At(call.Name, "Amazon Linux 2023 does not have it"),
		Summary: "The user data calls bootstrap.sh, which Amazon Linux 2023 does not have, and holds no NodeConfig, so the node never joins.",
		Fix:     "Replace the call with this NodeConfig, as a MIME part of the type application/node.eks.aws:\n" + config,
	}
	stops := r.explainStop(&problem, call.At)
	if r.Added || len(r.Nodes) > 0 {
		if !call.Certain {
			return // a script for several OSes
		}
		problem.Summary = "The user data calls bootstrap.sh, which Amazon Linux 2023 does not have, so the call fails and its settings are lost."
		if problem.Weight = Warns; stops {
			problem.Weight = Degrades
		}
	} else if !call.Certain && len(r.Record.Unseen) > 0 {
		problem.Weight = Suspect
	}
	if complete && len(r.Nodes) == 0 {
		problem.Edits = r.swapForConfig(call, config)
	}
	r.report(problem)
}

// equivalentConfig writes a call's settings as a NodeConfig, and says whether it knows them all.
func (r *replayer) equivalentConfig(call *trace.Call) (config string, complete bool) {
	args := r.sortArguments(call)
	var out strings.Builder
	out.WriteString("---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n")
	complete = !args.open
	given := map[string]trace.Text{
		"apiServerEndpoint": args.values["--apiserver-endpoint"], "certificateAuthority": args.values["--b64-cluster-ca"],
		"cidr": firstOf(args.values["--service-ipv6-cidr"], args.values["--service-ipv4-cidr"]),
	}
	if len(args.positional) > 0 {
		given["name"] = args.positional[0].Text
	}
	if !r.Input.Kind.AddsBootstrap() {
		out.WriteString("  cluster:\n")
		for _, field := range requiredFields {
			value, known := given[field].Get()
			if !known {
				value = r.clusterField(field)
			}
			complete = complete && value != ""
			fmt.Fprintf(&out, "    %s: %s\n", field, cmp.Or(value, "# from aws eks describe-cluster"))
		}
	}
	flags := words(args.values["--kubelet-extra-args"].Replace("\\\n", " "))
	dns := args.values["--dns-cluster-ip"]
	if len(flags)+dns.Len() > 0 {
		out.WriteString("  kubelet:\n")
	}
	if dns.Len() > 0 {
		fmt.Fprintf(&out, "    config:\n      clusterDNS: [%s]\n", strings.Join(quoted(dns.Split(",")), ", "))
	}
	if len(flags) > 0 {
		fmt.Fprintf(&out, "    flags:\n      - %s\n", strings.Join(quoted(flags), "\n      - "))
	}
	if strategy := map[string]string{"raid0": "RAID0", "raid10": "RAID10", "mount": "Mount"}[args.values["--local-disks"].String()]; strategy != "" {
		fmt.Fprintf(&out, "  instance:\n    localStorage:\n      strategy: %s\n", strategy)
	}
	return strings.TrimSuffix(out.String(), "\n"), complete && trace.Known(out.String()) && args.values["--containerd-config-file"].Len() == 0
}

func quoted(texts []trace.Text) []string {
	out := make([]string, len(texts))
	for i, text := range texts {
		out[i] = strconv.Quote(text.String())
	}
	return out
}

// swapForConfig is the edit that drops a call and adds a NodeConfig part.
func (r *replayer) swapForConfig(call *trace.Call, config string) []Edit {
	if strings.TrimSpace(r.Written(r.wholeLines(call.At))) != r.Written(call.At) || call.At.Empty() {
		return nil
	}
	edits := r.DropLines(call.At)
	message := unwrap.CloudInit(r.text)
	if !message.Multipart {
		head := mimeHead + partHead(unwrap.NodeConfig) + config + "\n" + partHead(message.Parts[0].Type)
		return slices.Concat(Insert(0, head), edits, Insert(r.text.Len(), mimeTail))
	}
	first := strings.Index(r.text.String(), "\n--"+message.Boundary) + 1
	return append(edits, Insert(first, fmt.Sprintf("--%s\nContent-Type: %s\n\n%s\n\n", message.Boundary, unwrap.NodeConfig, config))...)
}

// al2Paths are files of Amazon Linux 2 that scripts edit, and that Amazon Linux 2023 does not read.
var al2Paths = []string{shell.BootstrapPath, "/etc/kubernetes/kubelet/kubelet-config.json", "/etc/eks/containerd/containerd-config.toml"}

// checkAL2Habits reports edits of files that have no effect on AL2023.
func (r *replayer) checkAL2Habits() {
	for _, command := range r.Record.Commands {
		for _, word := range command.Words[1:] {
			if command.Certain && r.Input.OS == evidence.AL2023 && slices.Contains(al2Paths, word) {
				at := command.At
				if i := strings.Index(r.Written(at), word); i >= 0 {
					at = trace.Span{Start: at.Start + i, End: at.Start + i + len(word)}
				}
				r.report(Problem{
					Cause: WrongOS, Weight: Warns, Marks: At(at, "a file of Amazon Linux 2"),
					Summary: "The script works on " + word + ", which Amazon Linux 2023 does not use, so the change is lost.",
					Fix:     "Put the setting in a NodeConfig, under spec.kubelet or spec.containerd.",
				})
			}
		}
	}
}
