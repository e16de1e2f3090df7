package toollog

import (
	"reflect"
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
)

const (
	notJoined  = "Instances failed to join the kubernetes cluster"
	waiting    = "Error: waiting for EKS Node Group (shop:web) create: unexpected state 'CREATE_FAILED'. last error: "
	karpenters = `{"level":"ERROR","logger":"controller","message":"Reconciler error","commit":"1a","error":"no ` +
		`subnets found"}`
	refusal = `time="2025-01-07T10:00:00Z" level=warning msg="access denied" arn="arn:aws:iam::1:role/node" client="a"`
)

func readAny(body string) (cluster evidence.Cluster, taken bool) {
	var b evidence.Builder
	switch text := (Text{Source: "out", LinesAbove: 10, Body: body}); {
	case IsKarpenter(text):
		ReadKarpenter(&b, text)
	case IsAuthenticator(text):
		ReadAuthenticator(&b, text)
	case IsProvisioning(text):
		ReadProvisioning(&b, text)
	default:
		return b.Cluster, false
	}
	return b.Cluster, true
}

func TestEachToolGivesTheSameIssue(t *testing.T) {
	want := []evidence.Issue{{
		Code: joinFailure, Message: notJoined, Resources: []string{"i-1a", "i-2b"}, From: evidence.Place{Source: "out",
			Line: 11},
	}}
	for _, body := range []string{
		waiting + "i-1a, i-2b: NodeCreationFailure: " + notJoined,
		"│ " + waiting + "i-1a, i-2b: NodeCreationFailure: Instances failed\n│ to join the kubernetes cluster",
		"\x1b[31m│\x1b[0m " + waiting + "i-1a, i-2b: NodeCreationFailure: " + notJoined + "\r\nAny idea what this is?",
		"  * i-1a, i-2b: NodeCreationFailure: " + notJoined,
		"NodeCreationFailure: " + notJoined + " Resource IDs: [i-1a i-2b]",
		"NodeCreationFailure\t" + notJoined + "\ti-1a, i-2b",
		`[✖]  AWS::EKS::Nodegroup/A: CREATE_FAILED – "Nodegroup a failed to stabilize: [{Code: ` +
			`NodeCreationFailure,Message: ` +
			notJoined + `,ResourceIds: [i-1a, i-2b]}]"`,
		`Resource handler returned message: "[Issue(Code=NodeCreationFailure, Message=` + notJoined + `, ` +
			`ResourceIds=[i-1a, i-2b])]"`,
		`Resource handler returned message: "[ErrorDetail(ErrorCode=NodeCreationFailure, ErrorMessage=` + notJoined +
			`, ResourceIds=[i-1a, i-2b])]"`,
	} {
		cluster, _ := readAny(body)
		if len(cluster.Groups) != 1 || !reflect.DeepEqual(cluster.Groups[0].Issues.Value, want) {
			t.Errorf("%q gives %+v", body, cluster.Groups)
		}
	}
}

func TestEveryHealthCodeIsReadAlone(t *testing.T) {
	for _, code := range healthCodes {
		cluster, _ := readAny(code + ": Something is wrong with the node group.")
		if len(cluster.Groups) != 1 || cluster.Groups[0].Issues.Value[0].Code != code {
			t.Errorf("%s gives %+v", code, cluster.Groups)
		}
	}
}

func TestOtherTextsAreNotTaken(t *testing.T) {
	for _, body := range []string{
		"We got NodeCreationFailure: " + notJoined,
		"NodeCreationFailure is all that the console says.",
		"After twenty minutes it says " + waiting,
		"The log has lines like " + refusal,
		"AccessDenied: User: a is not authorized to perform: s3:GetObject",
		"Error: failed to run Kubelet: no space left on device",
		"#!/bin/bash\ncat <<EOF\n" + waiting + "\nEOF",
		`echo "` + waiting + `"`,
		"# " + waiting,
		"Jan 07 09:00:00 host kubelet[7]: started\n" + karpenters + "\n" + refusal,
		`{"level":"error","ts":"2025-01-07T10:00:00Z","caller":"ipamd/ipamd.go:1","msg":"no subnets found for ` +
			`karpenter's controller"}`,
		`{"level":"error","logger":"controllers.ingress","msg":"Reconciler error","commit":"1a","error":"no subnets found"}`,
		`time="2025-01-07T10:00:00Z" level=error msg="access denied" image=pause`,
	} {
		if _, taken := readAny(body); taken {
			t.Errorf("%q is taken", body)
		}
	}
}

func TestTheAuthenticatorsWordOnPeopleAndTokensStaysOut(t *testing.T) {
	cluster, _ := readAny(strings.Join([]string{
		`level=info msg="STS response" arn="arn:aws:sts::1:assumed-role/node-admins/kim" client="a"`,
		`level=warning msg="access denied" arn="arn:aws:iam::1:role/node-admins" client="a" error="identity is not mapped"`,
		`level=warning msg="access denied" client="a" error="sts getCallerIdentity failed: The Canonical String token:abc"`,
	}, "\n"))
	verdicts := cluster.Authenticator.Value
	if len(verdicts) != 1 || verdicts[0].Role != "" || strings.Contains(verdicts[0].Text+verdicts[0].Error, "token:abc") {
		t.Errorf("the verdicts are %+v", verdicts)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{waiting + "a-b: NodeCreationFailure: " + notJoined, karpenters, refusal,
		"{\n" + karpenters} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if cluster, _ := readAny(body); len(cluster.Groups) > maxGroups+1 {
			t.Errorf("there are %d groups", len(cluster.Groups))
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for name, unit := range map[string]string{
		"terraform":     waiting + "i-1a: NodeCreationFailure: " + notJoined + "\n",
		"one line":      "NodeCreationFailure: Error: ",
		"karpenter":     karpenters + "\n",
		"authenticator": refusal + "\n",
		"node":          "E0107 09:00:00.000000 7 reflector.go:1] Error: failed to list with timeout\n",
	} {
		body := strings.Repeat(unit, (2<<20)/len(unit))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				readAny(body)
			}
		})
	}
}
