package analyzers

import (
	"regexp"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// tokenLife is how long the authenticator takes a token, from the time that the node signed it.
const tokenLife = 15 * time.Minute

var _ = register(rule{
	id:    "clock-skew",
	stage: stageAuth,
	title: "The node's clock makes its tokens, or the cluster's certificate, invalid",
	explain: "A node signs its token with its own clock, and AWS refuses a signature that is 15 minutes off. " +
		"A clock far in the past also makes the API server's certificate look not yet valid.",
	fix:   "Point the node's time service at the Amazon Time Sync Service, 169.254.169.123.",
	links: []string{"https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/set-time.html"},
	symptoms: []string{
		"node-unauthorized", "cni-not-ready", "image-pull-failed", "userdata-aborted", "bootstrap-failed",
		"cluster-identity-mismatch",
	},
	check: checkClock,
	signatures: []signature{
		{
			loggedBy: logs.Kubelet | logs.Bootstrap,
			contains: "not yet valid",
			match:    regexp.MustCompile(`current time (\S+) is before (\S+Z)`),
			retried:  true,
			example: "x509: certificate has expired or is not yet valid: " +
				"current time 2020-01-01T00:00:00Z is before 2026-01-01T00:00:00Z",
			checkedIn: fromGoCertificates,
			fault:     fault{summary: "The node's clock says ${1}, before the API server's certificate was issued."},
		},
		{
			loggedBy: logs.Kubelet | logs.Bootstrap | logs.Plugin,
			contains: "Signature ",
			match: regexp.MustCompile(`Signature (?:expired|not yet current): \w+ is ` +
				`(?:now earlier|still later) than`),
			example: "InvalidSignatureException: Signature expired: " +
				"20260304T040000Z is now earlier than 20260304T044500Z (20260304T050000Z - 15 min.)",
			checkedIn: closedAWS.seenIn("upmc-enterprises/registry-creds#47"),
			fault:     fault{summary: "AWS refuses the node's requests, because its clock is too far off."},
		},
		{
			// EC2 says the same of credentials that have expired.
			loggedBy: logs.Kubelet | logs.Bootstrap | logs.Plugin,
			contains: "RequestExpired",
			match:    regexp.MustCompile(`Request has expired`),
			example: "An error occurred (RequestExpired) when calling the DescribeInstances operation: " +
				"Request has expired.",
			checkedIn: closedAWS.seenIn("hellofresh/eks-rolling-update#103"),
			fault: fault{
				confidence: possible,
				summary: "AWS refuses a request of the node as expired, so its clock may be off, " +
					"or the credentials too old.",
			},
		},
	},
})

// checkClock compares the node's clock with the time of the diagnosis. If the clock was not read, it looks
// for the authenticator's refusals of tokens with a wrong time.
func checkClock(p *pass) {
	machine := p.machine()
	// Files were saved at an unknown time, so their clock says nothing.
	if machine == nil || machine.Clock.IsZero() || p.snapshot.Purpose != evidence.Diagnose {
		if f, _, isRefused := unverifiedTokens(p, isClockError); isRefused {
			f.summary = "The authenticator refuses tokens because of the time at which they were signed. " +
				"A node's clock is probably wrong."
			p.report(f)
		}
		p.skipWithout("the node's clock")
		return
	}
	now := p.snapshot.TakenAt
	if skew := now.Sub(machine.Clock).Abs(); skew > tokenLife {
		cited := citeTime(machine.Source, "date", machine.Clock).withNote("it was " + now.UTC().Format(time.RFC3339))
		p.report(fault{
			confidence: confirmed,
			summary:    "The node's clock is off by " + roughDuration(skew) + ", so the cluster refuses its tokens.",
			evidence:   []Evidence{cited},
		})
	}
}
