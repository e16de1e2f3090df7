package awsname

import "testing"

func TestInstanceIDs(t *testing.T) {
	for text, want := range map[string]struct{ real, posted bool }{
		"i-0123456789abcdef0":  {true, true},
		"i-0123abcd":           {true, true},
		"i-0abc123def456":      {false, true},
		"i-0123456789abcdef01": {},
		"i-0123abc":            {},
		"ami-0123abcd":         {},
		"i-0123abcd.internal":  {},
		"":                     {},
	} {
		if IsInstanceID(text) != want.real || IsPostedInstanceID(text) != want.posted {
			t.Errorf("%q is not judged as %+v", text, want)
		}
	}
	if got := PostedInstanceID.FindString("ami-11112222 aws:///us-west-2a/i-0123abcd"); got != "i-0123abcd" {
		t.Errorf("found %q", got)
	}
}

func TestParseClusterARN(t *testing.T) {
	for text, want := range map[string]ClusterARN{
		"arn:aws-cn:eks:cn-north-1:111122223333:cluster/prod":     {"aws-cn", "cn-north-1", "111122223333", "prod"},
		"arn:aws:eks:us-west-2:<redacted>:cluster/prod":           {"aws", "us-west-2", "<redacted>", "prod"},
		"arn:aws:ecs:us-west-2:111122223333:cluster/prod":         {},
		"arn:aws:eks:us-west-2:111122223333:nodegroup/prod/app/1": {},
		"arn:aws:eks:us-west-2:111122223333:cluster/":             {},
		"prod": {},
	} {
		if got, ok := ParseClusterARN(text); got != want || ok != (want.Name != "") {
			t.Errorf("%s: %+v, want %+v", text, got, want)
		}
	}
}
