package errkind

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lex"
)

// This file reads which host, and which kind of server, an error is about.

// Peer is the kind of server that a program tried to reach. Each is one bit, so that a value can stand for several.
type Peer uint8

// The peers. The zero Peer is any other host, or one that the message does not name.
const (
	APIServer Peer = 1 << iota
	// AWS is an API that a node needs to join: EC2, EKS, ECR or STS.
	AWS
	// Registry is a container registry, or the bucket that holds ECR's layers.
	Registry
	Metadata
	Proxy
	// Runtime is the socket of containerd or Docker.
	Runtime
	// Webhook is an admission webhook, which the API server calls and the node does not.
	Webhook
)

var (
	// nodeServices are the APIs of AWS that a node may need.
	nodeServices = []string{"ec2", "eks", "eks-auth", "ecr", "sts"}
	// operation matches how AWS's SDKs and PowerShell tools refer to a call when they give no URL, as
	// in "operation error EC2: DescribeInstances" and "Get-EKSCluster".
	operation = regexp.MustCompile(
		`(?:operation error |Get-| from )(EC2|EKS|ECR|STS)|(Error describing (?:instance|cluster))`)
	// namedHost matches how curl, wget, apt and Python refer to a host when they give no URL, as in
	// "Could not resolve host: example.com" and "host='example.com'".
	namedHost = regexp.MustCompile(
		`(?i)(?:resolve host:?|resolve proxy:|resolving|resolve|address|connect to|host=) ?['‘"]?([\w-]+(?:\.[\w-]+)+)`)
)

// readPeer sets the host and the peer of the error whose words start at the offset.
func (c *Cause) readPeer(message string, at int) {
	before := message[:at]
	host, path := hostOfError(message, at)
	// Go says "dial tcp: lookup example.com on 10.0.0.2:53: ...".
	if name, found := wordAfter(before, "lookup "); found && strings.Contains(before, "dial ") {
		// The DNS query itself failed, for example by timing out. Either way, the name has no address.
		c.Kind = NoSuchHost
		host = name
	}
	if registry, found := wordAfter(before, "pulling from host "); found && host == "" {
		host = registry
		path = registryPath
	}
	c.Host = host
	isMetadataAddress := host == "169.254.169.254" || host == "fd00:ec2::254"
	mentionsMetadata := host == "" && lex.Contains(message, "ec2imds", "EC2Metadata", "IMDS")
	switch {
	case strings.Contains(before, "calling webhook"):
		c.Peer = Webhook
	case lex.Contains(message, "proxyconnect", "proxy URL", "resolve proxy"):
		c.Peer = Proxy
		if address, found := wordAfter(before, "proxyconnect tcp: dial tcp "); found {
			c.Host = address
		}
	case isMetadataAddress, mentionsMetadata:
		c.Peer = Metadata
	case isRuntimeSocket(message):
		c.Peer = Runtime
	default:
		c.readRemotePeer(message, path)
	}
}

// registryPath starts the path of every request to a container registry.
const registryPath = "/v2/"

// hostOfError returns the last URL before the error's words, or else the last in the message. If there is no
// URL, it looks for a host name near the words.
func hostOfError(message string, at int) (host, path string) {
	host, path = lastURL(message[:at])
	if host == "" {
		host, path = lastURL(message)
	}
	if host != "" {
		return host, path
	}
	const (
		lookBehind = 80
		lookAhead  = 120
	)
	nearby := message[max(0, at-lookBehind):min(len(message), at+lookAhead)]
	if match := namedHost.FindStringSubmatch(nearby); match != nil {
		host = match[1]
	}
	return host, path
}

func (c *Cause) readRemotePeer(message, path string) {
	host := strings.ToLower(c.Host)
	switch {
	case strings.Contains(host, "starport-layer-bucket"): // ECR keeps image layers in this bucket.
		c.Peer = Registry
		c.Service = "S3"
	case awsname.IsECR(host):
		c.Peer = Registry
		c.Service = "ECR"
	case strings.HasPrefix(path, registryPath):
		c.Peer = Registry
	case lex.HasPrefix(path, "/api/v1", "/apis/", "/version"), awsname.IsEndpoint(host):
		c.Peer = APIServer
	case slices.Contains(nodeServices, awsname.ServiceOf(host)):
		c.Peer = AWS
		c.Service = strings.ToUpper(awsname.ServiceOf(host))
	case host == "":
		c.Service = serviceOf(message)
		if c.Service != "" {
			c.Peer = AWS
		}
	}
}

// serviceOf returns the AWS service of the innermost call that the message mentions.
func serviceOf(message string) string {
	if !lex.Contains(message, "EC2", "EKS", "ECR", "STS", "Error describing") {
		return ""
	}
	service := ""
	for _, match := range operation.FindAllStringSubmatch(message, -1) {
		switch {
		case match[1] != "":
			service = match[1]
		case strings.HasSuffix(match[2], "instance"):
			service = "EC2"
		default:
			service = "EKS"
		}
	}
	return service
}

func isRuntimeSocket(message string) bool {
	return lex.Contains(message, "containerd.sock", "docker.sock", "dockershim.sock", "crio.sock",
		"the Docker daemon", "containerd-containerd")
}

// lastURL splits the last URL of a text into its host, without the port, and its path.
func lastURL(text string) (host, path string) {
	rest := ""
	if at := max(strings.LastIndex(text, "https://"), strings.LastIndex(text, "http://")); at >= 0 {
		_, rest, _ = strings.Cut(text[at:], "://")
	}
	if end := strings.IndexAny(rest, " \"')"); end >= 0 {
		rest = rest[:end]
	}
	host = rest
	if slash := strings.IndexByte(rest, '/'); slash >= 0 {
		host = rest[:slash]
		path = rest[slash:]
	}
	host = host[strings.LastIndexByte(host, '@')+1:] // Drop any "user:password@".
	// An IPv6 address is in brackets, as in "[fd00:ec2::254]:80".
	if address, _, bracketed := strings.Cut(host, "]"); bracketed {
		return strings.TrimPrefix(address, "["), path
	}
	host, _, _ = strings.Cut(host, ":")
	return host, path
}

// wordAfter returns the word that follows the last copy of a prefix.
func wordAfter(text, prefix string) (string, bool) {
	at := strings.LastIndex(text, prefix)
	if at < 0 {
		return "", false
	}
	word, _, _ := strings.Cut(text[at+len(prefix):], " ")
	word = strings.Trim(word, `:"'`)
	return word, word != ""
}
