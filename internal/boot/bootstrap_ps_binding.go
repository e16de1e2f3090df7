package boot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
)

// This file binds the arguments of Start-EKSBootstrap.ps1 to its parameters, as PowerShell does, and describes the
// arguments that PowerShell refuses.

var (
	// psParameters are the script's own parameters, in the order in which they take arguments that have no name.
	psParameters = []string{
		"EKSClusterName", "KubeletExtraArgs", "KubeProxyExtraArgs", "Endpoint", "APIServerEndpoint", "Base64ClusterCA",
		"DNSClusterIP", "ServiceCIDR", "ExcludedSnatCIDRs", "ContainerRuntime",
	}
	// PowerShell gives the script these common parameters too. A switch has no value.
	commonSwitches   = []string{"Verbose", "Debug"}
	commonParameters = []string{
		"ErrorAction", "WarningAction", "InformationAction", "ErrorVariable", "WarningVariable", "InformationVariable",
		"OutVariable", "OutBuffer", "PipelineVariable", "ea", "wa", "ev", "ov",
	}
	// parameterOfShFlag holds the parameter that does the same as a flag of bootstrap.sh.
	parameterOfShFlag = map[string]string{
		"apiserver-endpoint": "APIServerEndpoint",
		"b64-cluster-ca":     "Base64ClusterCA",
		"container-runtime":  "ContainerRuntime",
		"dns-cluster-ip":     "DNSClusterIP",
		"kubelet-extra-args": "KubeletExtraArgs",
		"service-ipv4-cidr":  "ServiceCIDR",
	}
)

// matchingParameters lists the parameters that a name may mean. PowerShell accepts the start of a name, in any case.
func matchingParameters(given string) []string {
	var matches, scriptMatches []string
	for _, name := range slices.Concat(psParameters, commonSwitches, commonParameters) {
		if strings.EqualFold(name, given) {
			return []string{name}
		}
		if strings.HasPrefix(strings.ToLower(name), strings.ToLower(given)) {
			matches = append(matches, name)
			if slices.Contains(psParameters, name) {
				scriptMatches = append(scriptMatches, name)
			}
		}
	}
	if len(scriptMatches) == 1 {
		return scriptMatches // the script's own parameter wins over a common one
	}
	return matches
}

// meantParameter returns the parameter that an unknown name is most likely a mistake for, or "".
func meantParameter(given string) string {
	name, _, _ := strings.Cut(given, "=")
	if parameter, isShName := parameterOfShFlag[strings.ToLower(name)]; isShName {
		return parameter
	}
	// A user who leaves out the EKS is too far from the real name for closestName, so that spelling is tried too.
	meant := closestName(name, append(slices.Clone(psParameters), "ClusterName"))
	if meant == "ClusterName" {
		return "EKSClusterName"
	}
	return meant
}

// psArguments is a call's arguments, bound to the script's parameters.
type psArguments struct {
	// values holds the value of each parameter, by its full name.
	values map[string]trace.Text
	// mayHaveMore says that an unknown argument may set more parameters.
	mayHaveMore bool
	// problem is the first mistake in the arguments, or nil.
	problem *Problem
}

// refuse keeps a problem, unless there is an earlier one.
func (a *psArguments) refuse(problem Problem) { a.problem = cmp.Or(a.problem, &problem) }

// psRefuses ends the summary of an argument that PowerShell refuses.
const psRefuses = ", so PowerShell refuses to run Start-EKSBootstrap.ps1."

// bindPSArguments binds the named arguments first, and then the others. It stops at a name that it cannot match.
func bindPSArguments(call *trace.Call) psArguments {
	args := psArguments{values: map[string]trace.Text{}}
	var positional []trace.Arg
	for i := 0; i < len(call.Args); i++ {
		arg := call.Args[i]
		if !arg.Parameter {
			if arg.WordCountUnknown {
				args.mayHaveMore = true
			} else {
				positional = append(positional, arg)
			}
			continue
		}
		names := matchingParameters(arg.String())
		if len(names) == 0 && meantParameter(arg.String()) == "" && powershell.IsBootstrapRewritten(call) {
			args.mayHaveMore = true // the user's own copy of the script may have this parameter
			return args
		}
		if len(names) != 1 {
			args.refuse(parameterNameProblem(arg, names))
			return args
		}
		if usedNext := args.bindNamed(names[0], arg, call.Args[i+1:]); usedNext {
			i++
		}
	}
	args.bindPositional(positional)
	return args
}

// bindNamed gives a parameter the first of the arguments that follow it, and says whether it used that argument.
func (a *psArguments) bindNamed(name string, parameter trace.Arg, following []trace.Arg) (usedNext bool) {
	if slices.Contains(commonSwitches, name) && !parameter.HasColon {
		return false
	}
	isParameter := func(arg trace.Arg) bool { return arg.Parameter && len(matchingParameters(arg.String())) > 0 }
	if len(following) == 0 || (!parameter.HasColon && isParameter(following[0])) {
		a.refuse(missingValueProblem(parameter.At, "-"+name+" has no value"+psRefuses, addValueFix))
		return false
	}
	value := following[0]
	_, isRepeated := a.values[name]
	takesOneString := slices.Contains(psParameters, name) && name != "ExcludedSnatCIDRs"
	switch {
	case isRepeated:
		a.refuse(argumentProblem(parameter.At,
			"-"+name+" is given twice"+psRefuses,
			"Give the parameter once, with all of its values in one string."))
	case value.List && takesOneString:
		a.refuse(argumentProblem(value.At,
			"-"+name+" needs one string but gets a list"+psRefuses,
			"Put the whole value in double quotes, or join the list with -join ' '."))
	default:
		a.values[name] = value.Text
	}
	return true
}

// parameterNameProblem describes a name that matches no parameter, or several.
func parameterNameProblem(arg trace.Arg, matches []string) Problem {
	if len(matches) > 1 {
		summary := fmt.Sprintf("-%s may mean -%s or -%s", arg, matches[0], matches[1]) + psRefuses
		return argumentProblem(arg.At, summary, "Write the parameter's whole name.")
	}
	given := "-" + shorten(arg.String())
	problem := argumentProblem(arg.At, "The script has no parameter "+given+psRefuses, "")
	meant := meantParameter(arg.String())
	switch {
	case meant == "":
		problem.Fix = "Remove " + given + " from the call. If it is a kubelet flag, put it inside -KubeletExtraArgs."
	case strings.Contains(arg.String(), "="):
		problem.Fix = fmt.Sprintf("Write -%s, then a space, and then the value. Do not use =.", meant)
	default:
		problem.Fix = respellFix(given, "-"+meant)
		problem.Edits = Replace(arg.Span(), meant)
	}
	return problem
}

// bindPositional gives the arguments that have no name to the parameters that have no value yet.
func (a *psArguments) bindPositional(positional []trace.Arg) {
	unbound := slices.DeleteFunc(slices.Clone(psParameters), func(name string) bool {
		_, hasValue := a.values[name]
		return hasValue
	})
	for i, arg := range positional {
		if i >= len(unbound) {
			summary := "The script has no parameter left for the word " + shorten(arg.String()) + psRefuses
			a.refuse(argumentProblem(arg.At, summary, quoteSpacesFix))
			return
		}
		a.values[unbound[i]] = arg.Text
		if arg.String() == `\` {
			a.refuse(backslashProblem(arg.At))
		} else if problem := flagAsValueProblem(arg, unbound[i]); problem != nil {
			if a.problem != nil {
				// Only the first mistake is reported, but its patch fixes them all.
				a.problem.Edits = append(a.problem.Edits, problem.Edits...)
			}
			a.refuse(*problem)
		}
	}
}

func backslashProblem(at trace.Span) Problem {
	problem := argumentProblem(at,
		"A backslash does not continue a line in PowerShell, so the call ends there.",
		"Replace the backslash with a backtick (`).")
	problem.Edits = Replace(at, "`")
	return problem
}

// flagAsValueProblem describes an argument such as --dns-cluster-ip, which is meant as a name, but which PowerShell
// passes as the value of a parameter. It returns nil for an argument that may be meant as that value.
func flagAsValueProblem(arg trace.Arg, boundTo string) *Problem {
	if !strings.HasPrefix(arg.String(), "-") {
		return nil
	}
	word, _, _ := strings.Cut(arg.String(), " ")
	flag := strings.TrimLeft(word, "-")
	flagName, _, _ := strings.Cut(flag, "=")
	matches := matchingParameters(flag)
	// A single letter, as in -v, is more likely a kubelet flag than a shortened parameter.
	isBootstrapName := isShFlag("--"+flagName) || (len(matches) == 1 && len(flag) > 1)
	if boundTo == "KubeletExtraArgs" && !isBootstrapName {
		return nil // it is a kubelet flag, in the right place
	}
	problem := argumentProblem(arg.At,
		fmt.Sprintf("%s is not a parameter of Start-EKSBootstrap.ps1, "+
			"so PowerShell passes it as the value of -%s.", shorten(arg.String()), boundTo),
		"Remove "+shorten(word)+" from the call. If it is a kubelet flag, "+
			"put it inside the quotes after -KubeletExtraArgs.")
	meant := parameterOfShFlag[flag]
	if len(matches) == 1 {
		meant = matches[0]
	}
	if meant != "" {
		problem.Fix = respellFix(word, "-"+meant) + " Do not put quotes around that name."
		if !strings.Contains(arg.String(), " ") {
			problem.Edits = Replace(arg.At, "-"+meant)
		}
	}
	return &problem
}

// WindowsParameterFor returns Start-EKSBootstrap.ps1's parameter for a flag of bootstrap.sh, both without
// their dashes. It is false if there is none.
func WindowsParameterFor(flag string) (string, bool) {
	parameter, found := parameterOfShFlag[strings.ToLower(flag)]
	return parameter, found
}
