package analyzers

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "proxy-misconfigured",
	stage: stageNetwork,
	title: "A proxy is missing or unreachable, or NO_PROXY lacks an address",
	explain: "A node behind a proxy must reach instance metadata, the VPC and a private cluster endpoint without it. kubelet, containerd " +
		"and bootstrap each read their own environment, so each needs HTTPS_PROXY and NO_PROXY.",
	fix:      "Add 169.254.169.254, the VPC and service CIDRs, .internal and .eks.amazonaws.com to NO_PROXY, for kubelet, containerd and bootstrap alike.",
	links:    []string{"https://repost.aws/knowledge-center/eks-http-proxy-containerd-automation"},
	symptoms: append([]string{"endpoint-unreachable", "aws-api-unreachable", "imds-unreachable", "image-pull-failed", "dns-resolution", "node-unauthorized"}, userDataSymptoms...),
	review:   reviewProxy,
	check:    checkProxyExplainsFailure,
	signatures: []signature{
		{
			speaker:  logs.Kubelet | logs.Runtime,
			contains: `": `,
			match:    regexp.MustCompile(`"https://([^/\s"]+)/[^\s"]*": (Forbidden|Proxy Authentication Required|Service Unavailable|Bad Gateway|Gateway Time-?out)(?:"|$)`),
			retried:  true,
			example:  `"Unable to register node with API server" err="Post "https://a.eks.amazonaws.com/api/v1/nodes": Forbidden"`,
			origin:   fromGoProxy,
			fault: fault{
				summary: "A proxy answers \"${2}\" to the node's connections to ${1}.",
				fix:     "Add ${1} to NO_PROXY, or let the proxy reach it.",
			},
		},
		{
			speaker:   logs.Bootstrap,
			peers:     errkind.Proxy,
			firstBoot: true,
			clearedBy: logs.Bootstrapped,
			example:   `Post "https://ec2.us-west-2.amazonaws.com/": proxyconnect tcp: dial tcp 10.0.0.8:3128: i/o timeout`,
			origin:    fromGoProxy,
			fault: fault{
				summary:  "${program} could not reach its proxy at ${host}, and stopped.",
				fix:      proxyFix,
				recovery: needsReplacing,
			},
		},
		{
			speaker: logs.Kubelet | logs.Runtime,
			peers:   errkind.Proxy,
			retried: true,
			example: `Post "https://a.gr7.us-west-2.eks.amazonaws.com/api/v1/nodes": proxyconnect tcp: dial tcp 10.0.0.8:3128: i/o timeout`,
			origin:  fromGoProxy,
			fault: fault{
				summary: "The node cannot reach its proxy at ${host}.",
				fix:     proxyFix,
			},
		},
	},
})

const (
	proxyFix        = "Correct the proxy's address, or open the way from the nodes to it."
	metadataAddress = "169.254.169.254"
)

// bypasses says whether a NO_PROXY list covers a host.
func bypasses(list, host string) bool {
	address, _ := netip.ParseAddr(host)
	return slices.ContainsFunc(strings.Split(strings.ToLower(list), ","), func(entry string) bool {
		entry = strings.TrimSpace(entry)
		cidr, err := netip.ParsePrefix(entry)
		return entry == "*" || err == nil && cidr.Contains(address) || strings.HasSuffix("."+strings.ToLower(host), "."+strings.TrimLeft(entry, "*."))
	})
}

// reviewProxy only suspects: whether a proxy forwards a request cannot be seen from here.
func reviewProxy(plan *boot.Plan) (problems []boot.Problem) {
	cluster := plan.Input.Cluster
	for _, proxy := range plan.Proxies {
		host := metadataAddress
		what := "instance metadata"
		if endpoint, err := url.Parse(cluster.Endpoint); err == nil && bypasses(proxy.Bypass.String(), host) && cluster.Access.Known && !cluster.Access.Value.Public {
			host = endpoint.Hostname()
			what = "the cluster's private endpoint"
		}
		if !proxy.Bypass.Known() || bypasses(proxy.Bypass.String(), host) || !slices.Contains([]string{"bootstrap", "kubelet", "every service"}, proxy.For) {
			continue
		}
		problem := boot.Problem{
			Weight: boot.Suspect, Marks: boot.At(proxy.URL.Span(), ""), Fix: "Add " + host + " to NO_PROXY and no_proxy.",
			Summary: fmt.Sprintf("NO_PROXY lacks %s, so %s may ask the proxy for %s.", host, proxy.For, what),
		}
		if proxy.Bypass.Len() > 0 {
			problem.Marks = boot.At(proxy.Bypass.Span(), "lacks "+host)
		}
		problems = append(problems, problem)
	}
	return problems
}

// checkProxyExplainsFailure blames the proxy's settings for a failure that another rule has seen in
// the logs, where the user data shows that the node needs a proxy and the failing program lacks its part.
func checkProxyExplainsFailure(p *pass) {
	if p.plan == nil || len(p.plan.Proxies) == 0 || p.plan.Opaque || p.os == evidence.Bottlerocket || p.os == evidence.Windows {
		return
	}
	given := func(program string) bool {
		text := p.userData.Text
		return strings.Contains(text, "DefaultEnvironment") || strings.Contains(text, program+".service") ||
			slices.ContainsFunc(p.plan.Proxies, func(proxy boot.Proxy) bool {
				return strings.HasPrefix(proxy.For, program) || proxy.For == "every service"
			})
	}
	cited := p.cite(p.plan.Origin(p.plan.Proxies[0].URL.Span()))
	suspects := reviewProxy(p.plan)
	for _, seen := range slices.Clone(p.faults) {
		if !seen.fromLog || seen.severity != Error {
			continue
		}
		line := seen.evidence[0]
		f := fault{effect: seen.effect, evidence: []Evidence{cited, line}, recovery: needsReplacing}
		switch {
		case len(suspects) > 0 && strings.Contains(suspects[0].Summary, metadataAddress) && aboutMetadata.MatchString(line.Text):
			f.summary = "NO_PROXY lacks " + metadataAddress + ", so the node asks its proxy for instance metadata and gets none."
			f.fix = suspects[0].Fix
		case seen.rule.id != "aws-api-unreachable":
			continue
		case seen.effect == blocksReady && !given("containerd"):
			f.summary = "The user data sets a proxy and containerd does not get it, so no image can be pulled."
			f.fix = "Give containerd the proxy in a drop-in under /etc/systemd/system/containerd.service.d."
		case strings.Contains(line.Text, "nodeadm") && !given("nodeadm"):
			f.summary = "The user data sets a proxy and nodeadm does not get it, so it cannot reach EC2."
			f.fix = "Set the proxy in the NodeConfig, under spec.instance.environment.default."
		default:
			continue
		}
		p.report(f)
		return
	}
}

var aboutMetadata = regexp.MustCompile(`169\.254\.169\.254|(?i:imds)|latest/(?:api/token|meta-data|dynamic)|Unable to locate credentials`)
