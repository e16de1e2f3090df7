package awsname_test

import (
	"strings"
	"testing"

	"eksjoin-doctor/internal/awsname"
)

func TestArchitecture(t *testing.T) {
	for want, families := range map[string]string{
		"arm64":  "a1 t4g m7g c6gn im4gn is4gen x2gd g5g hpc7g",
		"x86_64": "t3a m7i-flex g4dn g5 g6e inf2 trn1n p4d r6idn x2iezn",
		"":       "mac2 p6e-gb200 u-6tb1",
	} {
		for family := range strings.FieldsSeq(families) {
			if got := awsname.Architecture(family + ".large"); got != want {
				t.Errorf("%s: got %q, want %q", family, got, want)
			}
		}
	}
}
