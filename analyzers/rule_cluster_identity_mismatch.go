package analyzers

import (
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "cluster-identity-mismatch",
	stage: stageBootstrap,
	title: "The name, endpoint or CA in the user data is not this cluster's",
	explain: "A node signs its token for the cluster name that it is given, so a wrong name shows only as " +
		"Unauthorized. A cluster that is recreated under the same name has a new endpoint and CA, " +
		"and a cluster's CA is rotated before it expires.",
	fix:        "Use the name, endpoint and certificateAuthority.data that aws eks describe-cluster prints.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("troubleshooting")},
	symptoms: append([]string{
		"node-unauthorized", "endpoint-unreachable", "dns-resolution", "aws-api-unreachable",
	}, userDataSymptoms...),
	checkUserData: reviewIdentity,
	check:         checkWrittenIdentity,
	signatures: []signature{
		{
			loggedBy: logs.Kubelet,
			kinds:    errkind.BadCertificate,
			peers:    errkind.APIServer,
			unless:   regexp.MustCompile(`not yet valid`),
			example: `Post "https://a.gr7.us-west-2.eks.amazonaws.com/api/v1/nodes": x509: ` +
				`certificate signed by unknown authority`,
			checkedIn: fromGoCertificates,
			fault: fault{
				summary: "kubelet does not trust the API server's certificate, " +
					"so the CA or the endpoint on the node is not this cluster's.",
			},
		},
		{
			loggedBy:  logs.Bootstrap,
			contains:  "No cluster found for name",
			match:     regexp.MustCompile(`No cluster found for name: ([^\s"]*[^\s".])`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: "An error occurred (ResourceNotFoundException) when calling the DescribeCluster operation: " +
				"No cluster found for name: prod.",
			checkedIn: closedAWS.seenIn("MaterializeInc/materialize#31179"),
			fault: fault{
				summary: "Bootstrap asked EKS for the cluster ${1}, but this region has no cluster of that name.",
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  undecodable,
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			when:      bootstrapDiedDecoding,
			example:   "base64: invalid input",
			checkedIn: fromCoreutils,
			fault: fault{
				summary: "The cluster CA that bootstrap.sh got is not base64, so it stopped.",
				fix:     verbatimCAFix,
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  `"FromBase64String"`,
			match:     regexp.MustCompile(`\bAt [A-Z]:[^:]*Start-EKSBootstrap\.ps1:\d+`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: `Exception calling "FromBase64String" with "1" argument(s): "The input is not a valid ` +
				"Base-64 string as it contains a non-base 64 character, more than two padding characters, or an " +
				`illegal character among the padding characters." At C:\Program ` +
				`Files\Amazon\EKS\Start-EKSBootstrap.ps1:140 char:3`,
			checkedIn: fromPowerShell,
			fault: fault{
				summary: "The cluster CA that Start-EKSBootstrap.ps1 got is not base64, so it stopped.",
				fix:     verbatimCAFix,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "unable to load client CA file",
			clearedBy: logs.KubeletStarted,
			unless:    regexp.MustCompile(`no such file`),
			example: `"command failed" err="failed to construct kubelet dependencies: unable to load client ` +
				"CA file /etc/kubernetes/pki/ca.crt: error creating pool from /etc/kubernetes/pki/ca.crt: data " +
				`does not contain any valid RSA or ECDSA certificates"`,
			checkedIn: fromKubeletCommand.withVersions("1.23 to 1.35"),
			fault:     fault{summary: "The cluster CA on the node is not a valid certificate, so kubelet exits."},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "unable to load root certificates",
			clearedBy: logs.KubeletStarted,
			example: `"command failed" err="failed to run Kubelet: unable to load root certificates: ` +
				`unable to parse bytes as PEM block"`,
			checkedIn: fromClientTransport,
			fault:     fault{summary: "The cluster CA on the node is not a valid certificate, so kubelet exits."},
		},
	},
})

const (
	undecodable   = "base64: invalid input"
	verbatimCAFix = "Use cluster.certificateAuthority.data exactly as aws eks describe-cluster prints it. " +
		"Do not decode it, or encode it again."
)

// bootstrapDiedDecoding says whether base64 failed inside bootstrap.sh, which decodes only the CA, and not in
// a script of the user's own. It then fails during a run, and the next line is from the script's error trap.
func bootstrapDiedDecoding(p *pass) bool {
	for _, file := range p.logs.Files {
		running := false
		failed := false
		for _, entry := range file.Entries {
			switch message := entry.Message; {
			case strings.Contains(message, "[eks-bootstrap]"):
				running = !strings.Contains(message, "INFO: complete!")
				failed = false
			case strings.Contains(message, undecodable):
				failed = running
			case strings.Contains(message, "Exited with error on line"):
				if failed {
					return true
				}
				running = false
			}
		}
	}
	return false
}

var (
	// clusterName matches a name that EKS allows for a cluster.
	clusterName = regexp.MustCompile(`^[0-9A-Za-z][\w-]*$`)
	// serviceHost matches hosts of AWS that are mistaken for an endpoint: the OIDC issuer, EKS's own
	// API and the console.
	serviceHost = regexp.MustCompile(`(?i)^(?:oidc[.-])?eks(?:-auth|-fips)?\.[a-z0-9-]+\.` + awsname.DomainPattern +
		`$|(?:^|\.)console\.aws\.amazon\.com$`)
)

// reviewIdentity compares the name, endpoint and CA in the user data with the cluster's.
func reviewIdentity(plan *boot.Plan) []boot.Problem {
	var problems []boot.Problem
	for _, bootstrap := range plan.Bootstraps {
		for _, problem := range []*boot.Problem{
			wrongName(plan, bootstrap), wrongEndpoint(plan, bootstrap), wrongCA(plan, bootstrap),
		} {
			if problem == nil {
				continue
			}
			// A script may choose between clusters by what it finds on the node.
			if !bootstrap.Certain && len(plan.Bootstraps) > 1 {
				problem.Weight = boot.Suspect
			}
			if bootstrap.Call == nil && plan.BootstrapAdded && plan.Input.Kind.IsKarpenter() {
				problem.Weight = boot.Suspect
				problem.Edits = nil
				problem.Summary = "The NodeConfig gives a name, endpoint or CA that is not this cluster's, " +
					"and Karpenter overrides it only from version 1.0."
				problem.Fix = "Remove spec.cluster, which Karpenter supplies."
			}
			problems = append(problems, *problem)
		}
	}
	return problems
}

// wrongName returns the problem with the cluster's name in the user data, or nil.
func wrongName(plan *boot.Plan, bootstrap *boot.Bootstrap) *boot.Problem {
	name, known := bootstrap.Cluster.Get()
	want := plan.Input.Cluster.Name
	// Without the cluster's real name, only one that no cluster can have is wrong.
	mayBeRight := name == want || (want == "" && clusterName.MatchString(name))
	// An elided value is one that the user has masked or shortened, so it cannot be compared.
	if !known || mayBeRight || plan.Elided(name) {
		return nil
	}
	problem := &boot.Problem{
		Marks: boot.MarkAt(bootstrap.Cluster.Span(), "taken for the cluster's name"),
		Edits: replaceValue(plan, bootstrap.Cluster, want),
		Summary: fmt.Sprintf("The user data gives the cluster's name as %q, but it is %q, "+
			"so the cluster refuses the node.", name, want),
		Fix: "Change the name to " + want + ".",
	}
	if want == "" {
		problem.Summary = fmt.Sprintf("The user data gives the cluster's name as %q, which is not a valid name.", name)
		problem.Fix = "Give the cluster's plain name, not its ARN or endpoint."
	}
	return problem
}

func endpointURL(endpoint string) (*url.URL, error) {
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint // kubelet assumes it
	}
	return url.Parse(endpoint)
}

// otherEndpoint says whether an endpoint differs from the cluster's. A host outside EKS may be a proxy that
// leads to the same API server, so for that the difference is not certain.
func otherEndpoint(given, want string) (differs, isCertain bool) {
	givenURL, givenErr := endpointURL(given)
	wantURL, wantErr := endpointURL(want)
	if given == "" || want == "" || givenErr != nil || wantErr != nil {
		return false, false
	}
	if strings.EqualFold(givenURL.Hostname(), wantURL.Hostname()) {
		return cmp.Or(givenURL.Port(), "443") != cmp.Or(wantURL.Port(), "443"), true
	}
	givenHost, isEKS := awsname.ParseEndpoint(givenURL.Hostname())
	if !isEKS {
		return true, false
	}
	// A cluster has two host names, for IPv4 and for dual stack, with the same ID.
	wantHost, _ := awsname.ParseEndpoint(wantURL.Hostname())
	return !strings.EqualFold(givenHost.ID, wantHost.ID), true
}

// wrongEndpoint returns the problem with the API server's endpoint in the user data, or nil.
func wrongEndpoint(plan *boot.Plan, bootstrap *boot.Bootstrap) *boot.Problem {
	endpoint, known := bootstrap.Endpoint.Get()
	if !known || plan.Elided(endpoint) {
		return nil
	}
	want := plan.Input.Cluster.Endpoint
	problem := &boot.Problem{
		Marks: boot.MarkAt(bootstrap.Endpoint.Span(), ""),
		Edits: replaceValue(plan, bootstrap.Endpoint, want),
		Fix:   "Use " + cmp.Or(want, "the endpoint that aws eks describe-cluster prints") + ".",
	}
	parsed, err := endpointURL(endpoint)
	if err != nil || parsed.Scheme != "https" || !strings.ContainsAny(parsed.Hostname(), ".:") {
		problem.Summary = "The API server's endpoint in the user data is not an https:// URL, " +
			"so kubelet cannot reach the cluster."
		return problem
	}
	if host := parsed.Hostname(); serviceHost.MatchString(host) {
		problem.Summary = "The endpoint in the user data is " + host +
			", which is an AWS service and not a cluster's API server."
		return problem
	}
	// Only a proxy serves the API under a path.
	if awsname.IsEndpoint(parsed.Hostname()) && strings.Trim(parsed.Path, "/") != "" {
		problem.Summary = "The endpoint in the user data has a path after its host, so kubelet's requests miss the API."
		return problem
	}
	differs, certainly := otherEndpoint(endpoint, want)
	if !differs {
		return nil
	}
	problem.Summary = "The endpoint in the user data is not this cluster's. " +
		"A cluster gets a new endpoint when it is created again."
	if !certainly {
		problem.Weight = boot.Suspect
		problem.Edits = nil
		problem.Summary = "The endpoint in the user data is not the cluster's own, " +
			"so it works only if it leads to the same API server."
	}
	return problem
}

// certificates decodes a cluster's CA bundle, which is base64 of PEM, into the bytes of each certificate.
func certificates(encoded string) []string {
	bundle, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil
	}
	var found []string
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		found = append(found, string(block.Bytes))
	}
	return found
}

// wrongCA returns the problem with the cluster's CA in the user data, or nil.
func wrongCA(plan *boot.Plan, bootstrap *boot.Bootstrap) *boot.Problem {
	ca, known := bootstrap.CA.Get()
	if !known || plan.Elided(ca) {
		return nil
	}
	have := certificates(ca)
	want := certificates(plan.Input.Cluster.CA)
	missing := lists.Keep(want, func(certificate string) bool { return !slices.Contains(have, certificate) })
	problem := &boot.Problem{
		Marks: boot.MarkAt(bootstrap.CA.Span(), ""),
		Edits: replaceValue(plan, bootstrap.CA, plan.Input.Cluster.CA),
		Fix:   verbatimCAFix,
	}
	switch {
	case len(have) == 0:
		problem.Summary = "The cluster CA in the user data is not base64 of a certificate, so kubelet cannot start."
	case len(missing) == 0:
		return nil
	case len(missing) == len(want):
		problem.Summary = "The CA in the user data is not this cluster's, so kubelet does not trust the API server."
	default:
		problem.Weight = boot.Warns
		problem.Summary = "The user data holds only one of the cluster's two CAs, " +
			"so nodes fail while the other CA is in use."
	}
	return problem
}

// checkWrittenIdentity compares the name and endpoint that the bootstrap wrote on the node with the cluster's.
func checkWrittenIdentity(p *pass) {
	machine := p.machine()
	if machine == nil || !machine.Bootstrapped.Value {
		return
	}
	report := func(what, got, want string) {
		p.report(fault{
			confidence: confirmed,
			fromLog:    true,
			evidence:   []Evidence{citeField(machine.Source, what, got).highlighting(got)},
			summary:    fmt.Sprintf("kubelet is set up with the %s %s, but this cluster's is %s.", what, got, want),
		})
	}
	name := machine.ClusterName
	isComparable := name != "" && p.cluster.Name != "" && trace.Known(name) && !outpostID.MatchString(name)
	if isComparable && name != p.cluster.Name {
		report("cluster name", name, p.cluster.Name)
	} else if differs, isCertain := otherEndpoint(machine.Endpoint, p.cluster.Endpoint); differs && isCertain {
		report("endpoint", machine.Endpoint, p.cluster.Endpoint)
	}
}

// outpostID matches the ID that stands for the name of a local cluster on an Outpost.
var outpostID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
