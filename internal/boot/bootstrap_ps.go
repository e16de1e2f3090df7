package boot

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
)

var (
	// psParameters are those of Start-EKSBootstrap.ps1, in the order in which it binds by position.
	psParameters = []string{
		"EKSClusterName", "KubeletExtraArgs", "KubeProxyExtraArgs", "Endpoint", "APIServerEndpoint", "Base64ClusterCA",
		"DNSClusterIP", "ServiceCIDR", "ExcludedSnatCIDRs", "ContainerRuntime",
	}
	// Every advanced script also takes these.
	commonSwitches   = []string{"Verbose", "Debug"}
	commonParameters = strings.Fields("ErrorAction WarningAction InformationAction ErrorVariable WarningVariable InformationVariable OutVariable OutBuffer PipelineVariable ea wa ev ov")
	// psEquivalents holds the parameter for each flag of bootstrap.sh that has one.
	psEquivalents = map[string]string{
		"apiserver-endpoint": "APIServerEndpoint", "b64-cluster-ca": "Base64ClusterCA", "kubelet-extra-args": "KubeletExtraArgs",
		"dns-cluster-ip": "DNSClusterIP", "service-ipv4-cidr": "ServiceCIDR", "container-runtime": "ContainerRuntime",
	}
)

// resolve lists the parameters that a name, or the start of one, may stand for.
func resolve(given string) (names []string) {
	for _, list := range [][]string{psParameters, commonSwitches, commonParameters} {
		for _, name := range list {
			if strings.EqualFold(name, given) {
				return []string{name}
			}
			if strings.HasPrefix(strings.ToLower(name), strings.ToLower(given)) {
				names = append(names, name)
			}
		}
	}
	// The script's own parameter wins over a common one.
	if own := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(psParameters, name) }); len(own) == 1 {
		return own
	}
	return names
}

// psBinding is a call's arguments as PowerShell binds them.
type psBinding struct {
	values map[string]trace.Text
	// open says that unknown arguments may set further parameters.
	open    bool
	problem *Problem
}

func (b *psBinding) reject(at trace.Span, summary, fix string, edits []Edit) {
	if b.problem == nil {
		b.problem = &Problem{Cause: ArgumentInvalid, Marks: At(at, ""), Summary: summary, Fix: fix, Edits: edits}
	}
}

// lack is reject for a value that is missing.
func (b *psBinding) lack(at trace.Span, summary, fix string) {
	if b.problem == nil {
		b.reject(at, summary, fix, nil)
		b.problem.missing = true
	}
}

const psRefuses = ", so PowerShell refuses to run Start-EKSBootstrap.ps1."

func bindPS(call *trace.Call) psBinding {
	b := psBinding{values: map[string]trace.Text{}}
	var positional []trace.Arg
	for i := 0; i < len(call.Args); i++ {
		arg := call.Args[i]
		if !arg.Parameter {
			if b.open = b.open || arg.Loose; !arg.Loose {
				positional = append(positional, arg)
			}
			continue
		}
		names := resolve(arg.String())
		if len(names) == 0 && meantParameter(arg.String()) == "" && powershell.Rewritten(call) {
			b.open = true // the user's own script may have it
			return b
		}
		if len(names) != 1 {
			b.rejectName(arg, names)
			return b
		}
		name := names[0]
		_, repeated := b.values[name]
		switch {
		case slices.Contains(commonSwitches, name) && !arg.Bound:
		case i+1 == len(call.Args) || !arg.Bound && call.Args[i+1].Parameter && len(resolve(call.Args[i+1].String())) > 0:
			b.lack(arg.At, "-"+name+" has no value"+psRefuses, "Give it a value, in double quotes.")
		case repeated:
			b.reject(arg.At, "-"+name+" is given twice"+psRefuses, "Give it once, with all of its values in one string.", nil)
			i++
		case call.Args[i+1].List && name != "ExcludedSnatCIDRs" && slices.Contains(psParameters, name):
			b.reject(call.Args[i+1].At, "-"+name+" takes one string and gets a list"+psRefuses, "Put the whole value in double quotes, or join the list with -join ' '.", nil)
			i++
		default:
			i++
			b.values[name] = call.Args[i].Text
		}
	}
	b.bindByPosition(positional)
	return b
}

// meantParameter is the parameter that an unknown one is a slip for, or "".
func meantParameter(given string) string {
	name, _, _ := strings.Cut(given, "=")
	meant := psEquivalents[strings.ToLower(name)]
	if meant == "" {
		meant = nearest(name, append(slices.Clone(psParameters), "ClusterName"))
	}
	return strings.Replace(strings.TrimPrefix(meant, "EKS"), "ClusterName", "EKSClusterName", 1)
}

func (b *psBinding) rejectName(arg trace.Arg, names []string) {
	if len(names) > 1 {
		b.reject(arg.At, fmt.Sprintf("-%s may mean -%s or -%s%s", arg, names[0], names[1], psRefuses), "Write the parameter's whole name.", nil)
		return
	}
	meant := meantParameter(arg.String())
	joined := strings.Contains(arg.String(), "=")
	summary := "The script has no parameter -" + abridged(arg.String()) + psRefuses
	switch {
	case meant == "":
		b.reject(arg.At, summary, "Remove it. kubelet's own flags go inside -KubeletExtraArgs.", nil)
	case joined:
		b.reject(arg.At, summary, "Write -"+meant+", a space, and the value.", nil)
	default:
		b.reject(arg.At, summary, "Write -"+meant+".", Replace(arg.Span(), meant))
	}
}

func (b *psBinding) bindByPosition(positional []trace.Arg) {
	free := slices.DeleteFunc(slices.Clone(psParameters), func(name string) bool { _, named := b.values[name]; return named })
	for i, arg := range positional {
		if i >= len(free) {
			b.reject(arg.At, "No parameter is left for "+abridged(arg.String())+psRefuses, "Put double quotes around any value that holds spaces.", nil)
			return
		}
		b.values[free[i]] = arg.Text
		flag, _, _ := strings.Cut(strings.TrimLeft(arg.String(), "-"), " ")
		switch {
		case arg.String() == `\`:
			b.reject(arg.At, "A backslash does not continue a line in PowerShell, so the call ends there.", "End the line with a backtick.", Replace(arg.At, "`"))
		case !strings.HasPrefix(arg.String(), "-"):
		case shFlags["--"+strings.Split(flag, "=")[0]] != "" || free[i] != "KubeletExtraArgs" || len(resolve(flag)) == 1 && len(flag) > 1:
			summary := fmt.Sprintf("%s is no parameter of Start-EKSBootstrap.ps1, so PowerShell passes it as the value of -%s.", abridged(arg.String()), free[i])
			fix := "Remove it. kubelet's own flags go inside one pair of quotes after -KubeletExtraArgs."
			meant := psEquivalents[flag]
			var edits []Edit
			if names := resolve(flag); len(names) == 1 {
				meant = names[0]
			}
			if meant != "" {
				fix = "Write -" + meant + ", with one dash and no quotes around it."
				if !strings.Contains(arg.String(), " ") {
					edits = Replace(arg.At, "-"+meant)
				}
			}
			if b.problem != nil {
				b.problem.Edits = append(b.problem.Edits, edits...)
			}
			b.reject(arg.At, summary, fix, edits)
		}
	}
}

// bootstrapPS works out what a call of Start-EKSBootstrap.ps1 sets up.
func (r *replayer) bootstrapPS(call *trace.Call) *Node {
	node := &Node{Call: call, At: call.Name, Certain: call.Certain}
	b := bindPS(call)
	runtime, _ := b.values["ContainerRuntime"].Get()
	switch {
	case b.open:
	case b.values["EKSClusterName"].Len() == 0:
		b.lack(call.Name, "Start-EKSBootstrap.ps1 gets no cluster name, so it does not run.", "Add -EKSClusterName with the cluster's name.")
	case trace.Known(runtime) && runtime != "" && !strings.EqualFold(runtime, "containerd") && (!strings.EqualFold(runtime, "docker") || r.KubeletMinor() >= 24):
		b.reject(b.values["ContainerRuntime"].Span(), fmt.Sprintf("Start-EKSBootstrap.ps1 stops on the container runtime %q.", runtime), "Remove -ContainerRuntime.", nil)
	}
	if split := r.checkSplit(call, b.problem != nil); split || b.problem != nil {
		if !split {
			r.reportArgument(call, *b.problem)
		}
		node.Kubelet.Open = true
		return node
	}
	value := func(name string) trace.Text { return r.filled(b.values[name]) }
	node.Cluster, node.DNS = value("EKSClusterName"), value("DNSClusterIP")
	node.ServiceCIDR = firstOf(value("ServiceCIDR"), call.Env[powershell.MachineScope+"service_ipv4_cidr"], call.Env["service_ipv4_cidr"])
	endpoint := value("APIServerEndpoint")
	ca := value("Base64ClusterCA")
	if endpoint.Len() == 0 || ca.Len() == 0 {
		node.Describes = !b.open
	} else {
		node.Endpoint = endpoint
		node.CA = ca
		node.Guesses = !b.open && !call.ForeignEnv && node.ServiceCIDR.Len() == 0 && endpoint.Filled() && ca.Filled() &&
			!strings.Contains(r.text.String(), "SERVICE_IPV4_CIDR")
	}
	r.setKubelet(node, value("KubeletExtraArgs"))
	node.Kubelet.Open = node.Kubelet.Open || b.open
	return node
}
