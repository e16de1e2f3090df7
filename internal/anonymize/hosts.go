package anonymize

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/redact"
)

var (
	dotted = regexp.MustCompile(`(?:[A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z]{2,}\b`)
	// topLevel holds the domains by which a host is known in any text. Those that also end files'
	// names, such as sh and py, count only in a URL.
	topLevel = lex.Set(`com net org io edu gov mil biz info co cloud dev app tech ai aws local internal corp lan
		intra intranet private home example test invalid eu us uk de fr nl be ch at se dk fi es it pt ie cz ru ua tr
		il jp kr cn hk tw sg au nz ca mx br ar za`)
	// publicDomains belong to projects and registries that every node talks of.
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
	// awsLabel matches the labels that are AWS's own, or that get another kind of stand-in.
	awsLabel = regexp.MustCompile(`^(?:[a-z]{2,4}(?:-[a-z]+)+-\d|s3-[a-z0-9-]+|(?:ip|ec2)(?:-\d+){4}|` +
		`[a-z]{2}\d|\d{12}|[0-9a-f]{32}|(?:i|fs|vpce)-[0-9a-f]{8,17}(?:-\w+)?|elb|compute-1|host\d+)$`)
)

func within(host string, domains []string) (domain string, found bool) {
	for _, domain := range domains {
		if host == domain || strings.HasSuffix(host, "."+domain) {
			return domain, true
		}
	}
	return "", false
}

// label is the place of a part of a host name.
type label struct{ start, end int }

// labelsIn finds the parts of host names that may say whose they are. Each part has its own stand-in,
// so that a host stays within its domain, as NO_PROXY and the VPC's DHCP options need.
func labelsIn(text string, ownDomains []string) []label {
	var found []label
	for _, match := range dotted.FindAllStringIndex(text, -1) {
		start := match[0]
		end := match[1]
		if lex.HasSuffix(text[:start+1], `\n`, `\t`) && !strings.HasSuffix(text[:start], `\\`) {
			start++
		}
		written := text[start:end]
		host := strings.ToLower(written)
		domain := host[strings.LastIndexByte(host, '.')+1:]
		_, isPublic := within(host, publicDomains)
		_, isOwn := within(host, ownDomains)
		awsDomain, isAWS := within(host, awsDomains)
		inURL := strings.HasSuffix(text[:start], "://")
		// System.Net and settings.kubernetes.api-server are no hosts.
		mixesCases := written != host && written != strings.ToUpper(written)
		isCode := mixesCases || (allCommon(host) && !lex.HasSuffix(host, ".com", ".net", ".org", ".io"))
		goesOn := lex.HasPrefix(text[end:], "-", "(")
		isHost := isOwn || isAWS || inURL || (topLevel[domain] && !isCode && !goesOn)
		if isPublic || !isHost {
			continue
		}
		if isAWS {
			domain = awsDomain
		}
		for part := range strings.SplitSeq(host[:max(0, len(host)-len(domain)-1)], ".") {
			isAWSOwn := awsLabel.MatchString(part) || (isAWS && allCommon(part))
			if part != "" && !isAWSOwn {
				found = append(found, label{start, start + len(part)})
			}
			start += len(part) + 1
		}
	}
	return found
}

func allCommon(text string) bool {
	for _, w := range word.FindAllString(text, -1) {
		if len(w) > 2 && !redact.IsCommonWord(w) {
			return false
		}
	}
	return true
}
