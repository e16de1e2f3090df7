package iamdoc

import (
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
)

func TestEndpointDecisions(t *testing.T) {
	const (
		allow  = `{"Effect":"Allow","Principal":"*","Action":"s3:Get*",`
		deny   = `{"Effect":"Deny","Principal":"*","Action":"*",`
		layers = `"arn:aws:s3:::prod-us-west-2-starport-layer-bucket/*"`
	)
	for name, test := range map[string]struct {
		statements []string
		want       evidence.Decision
	}{
		"everything":          {[]string{allow + `"Resource":"*"}`}, ""},
		"the layers":          {[]string{allow + `"Resource":["arn:aws:s3:::own/*",` + layers + `]}`}, ""},
		"a star across slash": {[]string{allow + `"Resource":"arn:aws:s3:::prod-*"}`}, ""},
		"own buckets":         {[]string{allow + `"Resource":"arn:aws:s3:::own/*"}`}, evidence.ImplicitDeny},
		"another region's": {
			[]string{allow + `"Resource":` + strings.Replace(layers, "2", "1", 1) + `}`},
			evidence.ImplicitDeny,
		},
		"a condition": {
			[]string{allow + `"Resource":"*","Condition":{"Bool":{"aws:SecureTransport":"true"}}}`},
			evidence.Undecided,
		},
		"one role": {
			[]string{`{"Effect":"Allow","Principal":{"AWS":"arn:aws:iam::1:role/a"},"Action":"*","Resource":"*"}`},
			evidence.Undecided,
		},
		"a Deny of the rest": {
			[]string{allow + `"Resource":"*"}`, deny + `"NotResource":"arn:aws:s3:::own/*"}`},
			evidence.ExplicitDeny,
		},
		"a Deny that spares": {[]string{allow + `"Resource":"*"}`, deny + `"NotResource":` + layers + `}`}, ""},
	} {
		policy := `{"Statement":[` + strings.Join(test.statements, ",") + `]}`
		if got := EndpointDecisions(policy, "s3", "us-west-2")["s3:GetObject"]; got != test.want {
			t.Errorf("%s: the decision is %q, want %q", name, got, test.want)
		}
	}
}

func TestAnEndpointWithNoPolicyAllowsEverything(t *testing.T) {
	if got := EndpointDecisions("", "ec2", "us-west-2"); got != nil {
		t.Errorf("the decisions are %v", got)
	}
}
