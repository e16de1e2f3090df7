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
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "proxy-misconfigured",
	stage: stageNetwork,
	title: "A proxy is missing or unreachable, or an address is missing from NO_PROXY",
	explain: "A node behind a proxy must reach instance metadata, the VPC and a private cluster endpoint without it. " +
		"kubelet, containerd and bootstrap each read their own environment, so each needs HTTPS_PROXY and NO_PROXY.",
	fix: "Add 169.254.169.254, the VPC and service CIDRs, .internal and .eks.amazonaws.com to NO_PROXY, " +
		"for each of kubelet, containerd and the bootstrap.",
	links: []string{"https://repost.aws/knowledge-center/eks-http-proxy-containerd-automation"},
	symptoms: append([]string{
		"endpoint-unreachable", "aws-api-unreachable", "imds-unreachable", "image-pull-failed", "dns-resolution",
		"node-unauthorized",
	}, userDataSymptoms...),
	checkUserData: reviewProxy,
	check:         checkProxyExplainsFailure,
	signatures: []signature{
		{
			loggedBy: logs.Kubelet | logs.Runtime,
			contains: `": `,
			match: regexp.MustCompile(`"https://([^/\s"]+)/[^\s"]*": ` +
				`(Forbidden|Proxy Authentication Required|Service Unavailable|Bad Gateway|Gateway Time-?out)(?:"|$)`),
			retried: true,
			example: `"Unable to register node with API server" err="Post ` +
				`"https://a.eks.amazonaws.com/api/v1/nodes": Forbidden"`,
			checkedIn: fromGoProxy,
			fault: fault{
				summary: "A proxy answers \"${2}\" to the node's connections to ${1}.",
				fix:     "Add ${1} to NO_PROXY, or let the proxy reach it.",
			},
		},
		{
			loggedBy:  logs.Bootstrap,
			peers:     errkind.Proxy,
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: `Post "https://ec2.us-west-2.amazonaws.com/": proxyconnect tcp: dial tcp 10.0.0.8:3128: ` +
				`i/o timeout`,
			checkedIn: fromGoProxy,
			fault: fault{
				summary:  "${program} could not reach its proxy at ${host}, and stopped.",
				fix:      proxyFix,
				recovery: needsReplacing,
			},
		},
		{
			loggedBy: logs.Kubelet | logs.Runtime,
			peers:    errkind.Proxy,
			retried:  true,
			example: `Post "https://a.gr7.us-west-2.eks.amazonaws.com/api/v1/nodes": proxyconnect tcp: ` +
				`dial tcp 10.0.0.8:3128: i/o timeout`,
			checkedIn: fromGoProxy,
			fault: fault{
				summary: "The node cannot reach its proxy at ${host}.",
				fix:     proxyFix,
			},
		},
	},
})

const (
	proxyFix        = "Correct the proxy's address, or let the nodes reach it."
	metadataAddress = "169.254.169.254"
)

// bypasses says whether a NO_PROXY list covers a host: by a wildcard, a CIDR or a domain.
func bypasses(noProxy, host string) bool {
	address, _ := netip.ParseAddr(host)
	for entry := range strings.SplitSeq(strings.ToLower(noProxy), ",") {
		entry = strings.TrimSpace(entry)
		cidr, err := netip.ParsePrefix(entry)
		isInCIDR := err == nil && cidr.Contains(address)
		isInDomain := strings.HasSuffix("."+strings.ToLower(host), "."+strings.TrimLeft(entry, "*."))
		if entry == "*" || isInCIDR || isInDomain {
			return true
		}
	}
	return false
}

// reviewProxy finds a host that is missing from NO_PROXY. That is only a suspicion, because the proxy may forward it.
func reviewProxy(plan *boot.Plan) []boot.Problem {
	var problems []boot.Problem
	for _, proxy := range plan.Proxies {
		host := wronglyProxiedHost(plan.Input.Cluster, proxy)
		if host == "" {
			continue
		}
		what := "the cluster's private endpoint"
		if host == metadataAddress {
			what = "instance metadata"
		}
		problem := boot.Problem{
			Weight: boot.Suspect,
			Marks:  boot.MarkAt(proxy.URL.Span(), ""),
			Summary: fmt.Sprintf("NO_PROXY does not include %s, so %s may ask the proxy for %s.", host, proxy.For,
				what),
			Fix: addToNoProxy(host),
		}
		if proxy.Bypass.Len() > 0 {
			problem.Marks = boot.MarkAt(proxy.Bypass.Span(), "does not include "+host)
		}
		problems = append(problems, problem)
	}
	return problems
}

// wronglyProxiedHost returns a host that only the node can reach, and that it would ask this proxy for. It
// is empty if there is none.
func wronglyProxiedHost(cluster *evidence.Cluster, proxy boot.Proxy) string {
	affectsJoin := proxy.For == "bootstrap" || proxy.For == "kubelet" || proxy.For == "every service"
	if !affectsJoin || !proxy.Bypass.Known() {
		return ""
	}
	noProxy := proxy.Bypass.String()
	if !bypasses(noProxy, metadataAddress) {
		return metadataAddress
	}
	endpoint, err := url.Parse(cluster.Endpoint)
	isPrivate := cluster.Access.Known && !cluster.Access.Value.Public
	if err == nil && isPrivate && !bypasses(noProxy, endpoint.Hostname()) {
		return endpoint.Hostname()
	}
	return ""
}

func addToNoProxy(host string) string { return "Add " + host + " to NO_PROXY and no_proxy." }

// checkProxyExplainsFailure looks at the failures that other rules have found in the logs. If the user data sets
// a proxy, and the failing program has the wrong settings for it, it reports that as the cause.
func checkProxyExplainsFailure(p *pass) {
	if p.bootPlan == nil || len(p.bootPlan.Proxies) == 0 || p.bootPlan.RunsUnreadableCode {
		return
	}
	if p.os == evidence.Bottlerocket || p.os == evidence.Windows {
		return
	}
	proxiesMetadata := slices.ContainsFunc(p.bootPlan.Proxies, func(proxy boot.Proxy) bool {
		return wronglyProxiedHost(p.cluster, proxy) == metadataAddress
	})
	proxyLine := citeUserData(p, p.bootPlan.Origin(p.bootPlan.Proxies[0].URL.Span()))
	for _, failure := range p.faults {
		if !failure.fromLog || failure.severity != Error {
			continue
		}
		logLine := failure.evidence[0]
		missesAWS := failure.rule.id == "aws-api-unreachable"
		f := fault{effect: failure.effect, evidence: []Evidence{proxyLine, logLine}, recovery: needsReplacing}
		switch {
		case proxiesMetadata && aboutMetadata.MatchString(logLine.Text):
			f.summary = "NO_PROXY does not include " + metadataAddress +
				", so the node asks its proxy for instance metadata and gets none."
			f.fix = addToNoProxy(metadataAddress)
		case missesAWS && failure.effect == blocksReady && !mayGetProxy(p, "containerd"):
			f.summary = "The user data sets a proxy, but containerd does not get it, so no image can be pulled."
			f.fix = "Give containerd the proxy in a drop-in under /etc/systemd/system/containerd.service.d."
		case missesAWS && strings.Contains(logLine.Text, "nodeadm") && !mayGetProxy(p, "nodeadm"):
			f.summary = "The user data sets a proxy, but nodeadm does not get it, so it cannot reach EC2."
			f.fix = "Set the proxy in the NodeConfig, under spec.instance.environment.default."
		default:
			continue
		}
		p.report(f)
		return
	}
}

// mayGetProxy says whether the user data gives a program the proxy, or changes its unit in a way that might.
func mayGetProxy(p *pass, program string) bool {
	if lex.Contains(p.userData.Text, "DefaultEnvironment", program+".service") {
		return true
	}
	return slices.ContainsFunc(p.bootPlan.Proxies, func(proxy boot.Proxy) bool {
		return strings.HasPrefix(proxy.For, program) || proxy.For == "every service"
	})
}

// aboutMetadata matches a log line about a failed request to instance metadata.
var aboutMetadata = regexp.MustCompile(`169\.254\.169\.254|(?i:imds)|latest/(?:api/token|meta-data|dynamic)|` +
	`Unable to locate credentials`)
