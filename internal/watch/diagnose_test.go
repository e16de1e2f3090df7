package watch

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachFailingInstanceHasOneFault(t *testing.T) {
	members := []Member{{ID: "a", LaunchSettings: "1"}, {ID: "b", LaunchSettings: "1"}, {ID: "c", LaunchSettings: "1"}}
	cause := func(rule, ids string) Cause { return Cause{Rule: rule, Instances: strings.Fields(ids)} }
	for name, test := range map[string]struct {
		causes []Cause
		want   []string
	}{
		"a sample's logs stand for the rest": {[]Cause{cause("log", "a")}, []string{"log: a b c"}},
		"two errors of the same instances": {[]Cause{cause("log", "a"), cause("role", "a b c")},
			[]string{"log: a b c"}},
		"two subnets, two faults": {[]Cause{cause("route", "a b"), cause("acl", "c")},
			[]string{"route: a b", "acl: c"}},
		"an error of the whole group":  {[]Cause{cause("group", "")}, []string{"group: a b c"}},
		"an error of another instance": {[]Cause{cause("dns", "z")}, []string{"none: a b c"}},
	} {
		var got []string
		for _, f := range groupByCause(members, []string{"a"}, test.causes, Cause{Rule: "none"}) {
			got = append(got, f.Rule+": "+strings.Join(idsOf(f.members), " "))
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
