package errkind_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	e "eksjoin-doctor/internal/errkind"
)

func TestOf(t *testing.T) {
	const (
		ec2    = `operation error EC2: DescribeInstances, Post "https://ec2.us-west-2.amazonaws.com/": `
		server = "a.gr7.us-west-2.eks.amazonaws.com"
		denied = "AccessDenied: User: arn:aws:sts::111122223333:assumed-role/a/i-1 is not authorized to perform: ecr:BatchGetImage on resource: a "
	)
	for message, want := range map[string]e.Cause{
		"Successfully registered node": {},

		ec2 + "dial tcp 10.0.0.9:443: i/o timeout": {
			Kind:    e.TimedOut,
			Peer:    e.AWS,
			Host:    "ec2.us-west-2.amazonaws.com",
			Service: "EC2",
		},
		ec2 + "dial tcp: lookup ec2.us-west-2.amazonaws.com on 10.0.0.2:53: read udp 10.0.0.5:1->10.0.0.2:53: i/o timeout": {
			Kind: e.NoSuchHost, Peer: e.AWS, Host: "ec2.us-west-2.amazonaws.com", Service: "EC2",
		},
		ec2 + "proxyconnect tcp: dial tcp 10.0.0.8:3128: connect: connection refused": {
			Kind: e.Refused,
			Peer: e.Proxy,
			Host: "10.0.0.8:3128",
		},
		ec2 + "proxyconnect tcp: dial tcp: lookup squid on 10.0.0.2:53: no such host": {
			Kind: e.NoSuchHost,
			Peer: e.Proxy,
			Host: "squid",
		},
		"operation error EC2: DescribeInstances, context deadline exceeded": {
			Kind:    e.TimedOut,
			Peer:    e.AWS,
			Service: "EC2",
		},
		"operation error EC2: DescribeInstances, get identity: no EC2 IMDS role found, operation error ec2imds: GetMetadata, " +
			`Get "http://169.254.169.254/latest": dial tcp: i/o timeout`: {
			Kind: e.TimedOut,
			Peer: e.Metadata,
			Host: "169.254.169.254",
		},
		`Get "https://` + server + `/api/v1/nodes": x509: certificate signed by unknown authority`: {
			Kind: e.BadCertificate,
			Peer: e.APIServer,
			Host: server,
		},
		`failed calling webhook "a": Post "https://a.svc/apis/v1": context deadline exceeded`: {
			Kind: e.TimedOut,
			Peer: e.Webhook,
			Host: "a.svc",
		},
		"curl: (6) Could not resolve host: example.com": {
			Kind: e.NoSuchHost,
			Host: "example.com",
		},
		"dial unix /run/containerd/containerd.sock: connect: no such file or directory": {
			Kind: e.Refused,
			Peer: e.Runtime,
		},

		denied + "with an explicit deny in a service control policy": {
			Kind:   e.Denied,
			Action: "ecr:BatchGetImage",
			Policy: e.Policy{Kind: "service control policy", Explicit: true},
		},
		denied + "because no permissions boundary allows it, then context deadline exceeded": {
			Kind: e.Denied, Action: "ecr:BatchGetImage", Policy: e.Policy{Kind: e.Boundary},
		},
		"An error occurred (UnauthorizedOperation) when calling the DescribeInstances operation": {
			Kind:   e.Denied,
			Action: "ec2:DescribeInstances",
		},

		"pulling from host registry.example.com failed with status code: 401 Unauthorized": {
			Kind: e.NoCredentials,
			Peer: e.Registry,
			Host: "registry.example.com",
		},
		"GET https://example.com/agent.rpm: 403 Forbidden": {},

		"Unable to locate credentials":                           {Kind: e.NoCredentials},
		"write /var/a: no space left on device":                  {Kind: e.NoSpace},
		"inotify_add_watch /a: no space left on device":          {},
		"part-001: line 3: jq: command not found":                {Kind: e.MissingProgram, Path: "jq"},
		`exec: "aws": executable file not found in $PATH`:        {Kind: e.MissingProgram, Path: "aws"},
		"exec: executable aws not found":                         {Kind: e.MissingProgram, Path: "aws"},
		"exec: executable aws failed with exit code 255":         {},
		"fork/exec /usr/bin/aws: no such file or directory":      {Kind: e.MissingProgram, Path: "/usr/bin/aws"},
		"[Errno 2] No such file or directory: '/etc/join.txt'":   {Kind: e.MissingFile, Path: "/etc/join.txt"},
		"open /etc/kubernetes/ca.crt: no such file or directory": {Kind: e.MissingFile, Path: "/etc/kubernetes/ca.crt"},
	} {
		if diff := cmp.Diff(want, e.Of(message), cmpopts.IgnoreFields(e.Cause{}, "Words")); diff != "" {
			t.Errorf("%s:\n%s", message, diff)
		}
	}
}

func FuzzOf(f *testing.F) {
	for _, word := range e.Words() {
		f.Add(`Get "https://[::1]:443/v2/a": dial tcp: lookup a: ` + word)
	}
	f.Fuzz(func(t *testing.T, message string) {
		if cause := e.Of(message); (cause.Kind == 0) != (cause.Words == "") {
			t.Errorf("%+v has a kind or words, and not both", cause)
		}
	})
}
