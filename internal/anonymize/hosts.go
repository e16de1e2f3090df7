package anonymize

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lex"
)

// This file finds the parts of host names that may identify their owner.

var (
	dottedName = regexp.MustCompile(`(?:[A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z]{2,}\b`)
	// topLevelDomains holds the endings by which a host name is recognized in any text. An ending that file
	// names have too, such as "sh" or "py", is left out: such a host is recognized only in a URL.
	topLevelDomains = lex.Set(`com net org io edu gov mil biz info co cloud dev app tech ai aws local internal corp lan
		intra intranet private home example test invalid eu us uk de fr nl be ch at se dk fi es it pt ie cz ru ua tr
		il jp kr cn hk tw sg au nz ca mx br ar za`)
	// publicDomains belong to projects and registries that appear in the logs of every node.
	publicDomains = []string{
		"kubernetes.io", "k8s.io", "x-k8s.io", "k8s.aws", "eks.aws", "ecr.aws", "amazon.com", "karpenter.sh",
		"docker.io", "docker.com", "quay.io", "gcr.io", "ghcr.io", "github.com", "githubusercontent.com",
		"golang.org", "go.uber.org", "opentelemetry.io", "containerd.io", "cilium.io", "projectcalico.org",
		"eksctl.io", "nvidia.com", "ubuntu.com", "canonical.com", "snapcraft.io", "microsoft.com",
		"amazonlinux.com", "bottlerocket.aws", "freedesktop.org", "cluster.local", "ntp.org", "pypi.org",
		"kernel.org", "readthedocs.io",
	}
	// awsDomains hold AWS's own names and those of its customers' buckets, load balancers and databases.
	awsDomains = append(awsname.Domains(), "on.aws", "cloudfront.net", "compute.internal", "ec2.internal")
	// awsLabel matches the labels that are AWS's own, such as us-east-1 and elb, or that get another kind of stand-in,
	// such as ip-10-0-1-5 and an account's ID. It also matches a stand-in, such as host1.
	awsLabel = regexp.MustCompile(`^(?:[a-z]{2,4}(?:-[a-z]+)+-\d|s3-[a-z0-9-]+|(?:ip|ec2)(?:-\d+){4}|` +
		`[a-z]{2}\d|\d{12}|[0-9a-f]{32}|(?:i|fs|vpce)-[0-9a-f]{8,17}(?:-\w+)?|elb|compute-1|host\d+)$`)
)

// domainAmong returns the first of the domains that the host is in.
func domainAmong(host string, domains []string) (domain string, found bool) {
	for _, domain := range domains {
		if host == domain || strings.HasSuffix(host, "."+domain) {
			return domain, true
		}
	}
	return "", false
}

// labelsIn returns the places of the labels, the parts between the dots, that need a stand-in. Each label gets
// its own, so that a host stays inside its domain. NO_PROXY and the VPC's DHCP options depend on that.
func labelsIn(text string, vpcDomains []string) []span {
	var labels []span
	for _, match := range dottedName.FindAllStringIndex(text, -1) {
		at := span{start: match[0], end: match[1]}
		// In "\nproxy.corp", the n belongs to the escape.
		startsWithEscape := lex.HasSuffix(text[:at.start+1], `\n`, `\t`) && !strings.HasSuffix(text[:at.start], `\\`)
		if startsWithEscape {
			at.start++
		}
		if isOwnersHost(text, at, vpcDomains) {
			labels = append(labels, privateLabels(strings.ToLower(at.in(text)), at.start)...)
		}
	}
	return labels
}

// isOwnersHost reports whether a dotted name is a host name, and is not one of a public project.
func isOwnersHost(text string, at span, vpcDomains []string) bool {
	written := at.in(text)
	host := strings.ToLower(written)
	if _, isPublic := domainAmong(host, publicDomains); isPublic {
		return false
	}
	_, isInVPC := domainAmong(host, vpcDomains)
	_, isAWS := domainAmong(host, awsDomains)
	isInURL := strings.HasSuffix(text[:at.start], "://")
	if isInVPC || isAWS || isInURL {
		return true
	}
	// Names in code, such as System.Net or settings.kubernetes.api-server, look like hosts.
	mixesCases := written != host && written != strings.ToUpper(written)
	isSetting := hasOnlyCommonWords(host) && !lex.HasSuffix(host, ".com", ".net", ".org", ".io")
	goesOn := lex.HasPrefix(text[at.end:], "-", "(")
	return topLevelDomains[lastLabel(host)] && !mixesCases && !isSetting && !goesOn
}

func lastLabel(host string) string { return host[strings.LastIndexByte(host, '.')+1:] }

// privateLabels returns the places of those labels of a host that are not AWS's own. The host starts at the offset.
func privateLabels(host string, offset int) []span {
	domain, isAWS := domainAmong(host, awsDomains)
	if !isAWS {
		domain = lastLabel(host)
	}
	beforeDomain := strings.TrimSuffix(strings.TrimSuffix(host, domain), ".")
	var labels []span
	for label := range strings.SplitSeq(beforeDomain, ".") {
		belongsToAWS := awsLabel.MatchString(label) || (isAWS && hasOnlyCommonWords(label))
		if label != "" && !belongsToAWS {
			labels = append(labels, span{start: offset, end: offset + len(label)})
		}
		offset += len(label) + len(".")
	}
	return labels
}
