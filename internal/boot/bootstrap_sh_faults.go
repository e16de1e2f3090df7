package boot

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
)

// This file describes the mistakes in the arguments of /etc/eks/bootstrap.sh. A function whose name ends in Problem
// only describes a mistake. If it returns a pointer, nil means that there is none.

// checkShArguments reports what bootstrap.sh reads wrongly. It says whether the call has a usable cluster name.
func checkShArguments(r *replayer, call *trace.Call, args shArguments) (hasClusterName bool) {
	if problem := incompleteShCallProblem(r.Plan, call, args); problem != nil {
		r.report(blameUnsetVariable(r.Plan, call, *problem))
		return false
	}
	if problem := ignoredWordProblem(r.Plan, withoutDefaultCIDR(args.positional)); problem != nil {
		r.report(*problem)
		return true
	}
	r.reportIfAny(runtimeProblem(args.values["--container-runtime"], r.KubeletMinor()))
	r.reportIfAny(ipFamilyProblem(args))
	for _, variable := range call.UnsetVariables {
		// A variable that left no argument may be an optional one. So may one in capitals, from the environment.
		isInArgument := slices.ContainsFunc(call.Args, func(arg trace.Arg) bool {
			return slices.Contains(arg.UnsetVariables(), variable)
		})
		if isInArgument && isTemplateVariable(r.Plan, variable) && variable.Name != strings.ToUpper(variable.Name) {
			r.report(placeholderProblem(r.Plan, variable.At, Warns))
		}
	}
	return true
}

// addValueFix is the fix for a flag or parameter that has no value.
const addValueFix = "Add the value after it, in double quotes."

// incompleteShCallProblem describes a call that is missing the value of a flag, or the cluster's name.
func incompleteShCallProblem(plan *Plan, call *trace.Call, args shArguments) *Problem {
	flag := args.flagWithoutValue
	switch {
	case flag != nil && args.endsInFlag:
		return new(missingValueProblem(flag.At, flag.String()+" has no value, so bootstrap.sh stops.", addValueFix))
	case flag != nil:
		summary := flag.String() + " has no value, so bootstrap.sh reads the next flag as its value."
		return new(missingValueProblem(flag.At, summary, addValueFix))
	case len(args.positional) == 0 || args.positional[0].Len() == 0:
		return new(missingValueProblem(call.Name,
			"bootstrap.sh is called without a cluster name, so it stops.",
			"Add the cluster's name as the first argument of bootstrap.sh."))
	}
	name := args.positional[0]
	if !kubelet.StartsWithDash(name.String()) {
		return nil
	}
	problem := unknownFlagProblem(plan, name, "reads it as the cluster's name")
	// An unset variable before the flag may have been meant to give the name.
	problem.valueMissing = len(call.UnsetVariables) > 0 && call.UnsetVariables[0].At.Start < name.At.Start
	return &problem
}

// withoutDefaultCIDR removes --service-ipv4-cidr and its value from the words that an older bootstrap.sh ignores,
// if the value is one that the script guesses anyway. Terraform's EKS module always passes that flag.
func withoutDefaultCIDR(positional []trace.Arg) []trace.Arg {
	words := trace.Strings(positional)
	i := slices.Index(words, "--service-ipv4-cidr")
	// The first word is the cluster's name. The two ranges are the defaults that the script chooses between.
	if i <= 0 || i+1 == len(words) || (words[i+1] != "172.20.0.0/16" && words[i+1] != "10.100.0.0/16") {
		return positional
	}
	return slices.Concat(positional[:i], positional[i+2:])
}

// ignoredWordProblem describes the first word after the cluster's name that bootstrap.sh certainly ignores.
func ignoredWordProblem(plan *Plan, positional []trace.Arg) *Problem {
	for i := 1; i < len(positional); i++ {
		word := positional[i]
		mayBeValueOfUnknownFlag := positional[i-1].WordCountUnknown
		if word.TrimSpace().Len() == 0 || !word.Known() || mayBeValueOfUnknownFlag {
			continue
		}
		problem := argumentProblem(word.At,
			fmt.Sprintf("bootstrap.sh ignores the word %q, "+
				"because it already has a cluster name.", shorten(word.String())),
			quoteSpacesFix)
		if kubelet.StartsWithDash(word.String()) {
			problem = unknownFlagProblem(plan, word, "ignores it")
		}
		problem.Weight = Warns
		return &problem
	}
	return nil
}

const quoteSpacesFix = "Put double quotes around any value that has spaces."

func runtimeProblem(runtime trace.Text, kubeletMinor int) *Problem {
	name, isKnown := runtime.Get()
	isSupported := name == "containerd" || (name == "dockerd" && kubeletMinor < firstWithoutDocker)
	if !isKnown || isSupported {
		return nil
	}
	summary := fmt.Sprintf("bootstrap.sh stops, because it does not support the container runtime %q. "+
		"From Kubernetes 1.24, it supports only containerd.", name)
	return new(argumentProblem(runtime.Span(), summary, "Remove --container-runtime."))
}

// ipFamilyProblem describes an --ip-family that is not valid, or is ipv6 with no service CIDR.
func ipFamilyProblem(args shArguments) *Problem {
	at := args.values["--ip-family"].Span()
	family, isKnown := args.values["--ip-family"].Get()
	if !isKnown || args.mayHaveMore || shellReference.MatchString(family) || strings.EqualFold(family, "ipv4") {
		return nil
	}
	if !strings.EqualFold(family, "ipv6") {
		summary := fmt.Sprintf("bootstrap.sh stops, because %q is not a valid IP family.", family)
		return new(argumentProblem(at, summary, "Set --ip-family to ipv4 or ipv6."))
	}
	hasServiceAddress := args.values["--service-ipv6-cidr"].Len() > 0 || args.values["--dns-cluster-ip"].Len() > 0
	hasCA := args.values["--b64-cluster-ca"].CertainlyNotEmpty()
	hasEndpoint := args.values["--apiserver-endpoint"].CertainlyNotEmpty()
	mayAskEKS := !hasCA || !hasEndpoint
	if hasServiceAddress || mayAskEKS {
		return nil
	}
	return new(argumentProblem(at,
		"bootstrap.sh stops, because the call has --ip-family ipv6 but no service CIDR.",
		"Add --service-ipv6-cidr with the cluster's service CIDR."))
}

// unknownFlagProblem describes a word that looks like a flag, and that bootstrap.sh does not read as one. effect
// says what the script does with the word, such as "ignores it".
func unknownFlagProblem(plan *Plan, word trace.Arg, effect string) Problem {
	flag, _, hasEquals := strings.Cut(word.String(), "=")
	if words := strings.Fields(flag); len(words) > 0 {
		flag = words[0]
	}
	written := plan.Written(word.At)
	withHyphens := kubelet.WithHyphens(flag)
	problem := Problem{Cause: ArgumentInvalid, Weight: Blocks, Marks: MarkAt(word.At, "not a flag of bootstrap.sh")}
	switch {
	case withHyphens != "":
		problem.Summary = fmt.Sprintf("%s is written with a long dash in the place of hyphens, "+
			"so bootstrap.sh %s.", shorten(withHyphens), effect)
		problem.Fix = fmt.Sprintf("Type %s again, with normal hyphens.", shorten(withHyphens))
		problem.Marks = MarkAt(word.At, "not normal hyphens")
		if written == flag && isShFlag(withHyphens) {
			problem.Edits = Replace(word.At, withHyphens)
		}
	case hasEquals && isShFlag(flag):
		problem.Summary = fmt.Sprintf("bootstrap.sh does not accept the form %s=VALUE, so the script %s.", flag, effect)
		problem.Fix = "Replace the = after the flag with a space."
		if strings.HasPrefix(written, flag+"=") {
			problem.Edits = Replace(trace.Span{Start: word.At.Start, End: word.At.Start + len(flag+"=")}, flag+" ")
		}
	// A real flag gets here only if this AMI's script is too old for it.
	case isShFlag(word.String()):
		problem.Summary = fmt.Sprintf("bootstrap.sh has %s only from AMI release %s. "+
			"This AMI is older, so its script %s.",
			flag, firstWithServiceCIDRFlag, effect)
		problem.Fix = "Use --dns-cluster-ip, or export SERVICE_IPV4_CIDR before the call."
	case isShFlag(flag):
		problem.Summary = fmt.Sprintf("Quotes join %s and its value into one word, so bootstrap.sh %s.", flag, effect)
		problem.Fix = "Put quotes only around the value. Do not put quotes around a variable that has several flags."
	case kubelet.IsFlag(strings.TrimPrefix(flag, "--")):
		problem.Summary = fmt.Sprintf("%s is a kubelet flag, but it is outside --kubelet-extra-args, "+
			"so bootstrap.sh %s.", flag, effect)
		problem.Fix = "Put all of kubelet's flags inside one pair of quotes after --kubelet-extra-args."
	default:
		problem.Summary = fmt.Sprintf("bootstrap.sh has no flag %s, so the script %s.", shorten(flag), effect)
		problem.Fix = "Remove " + shorten(flag) + " from the call."
		if meant := closestShFlag(flag); meant != "" {
			problem.Fix = respellFix(flag, meant)
			if written == flag {
				problem.Edits = Replace(word.At, meant)
			}
		}
	}
	return problem
}

// newlineInFlagsProblem describes a newline in the value of --kubelet-extra-args.
func newlineInFlagsProblem(flags trace.Text) *Problem {
	line, _, hasNewline := flags.Cut("\n")
	if !hasNewline {
		return nil
	}
	lastWord := line.From(strings.LastIndexByte(line.String(), ' ') + 1)
	return &Problem{
		Cause:  CommandSplit,
		Weight: Warns,
		Summary: "The value of --kubelet-extra-args has a line break. " +
			"That breaks the systemd file that bootstrap.sh writes, so kubelet may start without these flags.",
		Fix: "Keep the value on one line, or end each of its lines with a backslash. " +
			"In Terraform, wrap a heredoc in chomp().",
		Marks: MarkAt(spanOrZero(lastWord.Span()), "a line break follows, inside the quotes"),
	}
}
