package anonymize_test

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"eksjoin-doctor/internal/anonymize"
	"eksjoin-doctor/internal/evidence"
)

const (
	roleARN  = "arn:aws:iam::111122223333:role/AcmeNodes"
	endpoint = "https://0123456789ABCDEF0123456789ABCDEF.gr7.us-west-2.eks.amazonaws.com"
)

func snapshotOf(clusterName, groupName, userData string) *evidence.Snapshot {
	template := &evidence.Template{UserData: evidence.Known(evidence.Document{Text: userData})}
	return &evidence.Snapshot{Clusters: []evidence.Cluster{{
		Account: "111122223333", Name: clusterName, Endpoint: endpoint,
		Entries: map[string]*evidence.AccessEntry{roleARN: {Type: "EC2_LINUX"}},
		Groups:  []evidence.Group{{Name: groupName, Role: roleARN, UserTemplate: template, NextTemplate: template}},
	}}}
}

func TestEqualStaysEqual(t *testing.T) {
	snapshot := snapshotOf("acme-prod", "billing", "/etc/eks/bootstrap.sh acme-prod --apiserver-endpoint "+endpoint)
	anonymize.Apply(snapshot)
	c := snapshot.Clusters[0]
	if c.Entries[c.Groups[0].Role] == nil || c.Groups[0].UserTemplate.UserData.Value.Text != "/etc/eks/bootstrap.sh "+c.Name+" --apiserver-endpoint "+c.Endpoint {
		t.Errorf("a link is broken: %+v", c)
	}
	data, err := json.Marshal(snapshot)
	if leak := regexp.MustCompile(`(?i)acme|billing|11112222|89ABCDEF`).Find(data); leak != nil || err != nil {
		t.Errorf("%s is left in %s (%v)", leak, data, err)
	}
}

func TestText(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for _, c := range []struct{ cluster, group, text, want string }{
		{"prod", "app", "product apple prod-2 APP", "product apple cluster1-2 GROUP1"},
		{"prod", "cluster1", "Prod prod cluster1", "CLUSTER2 cluster2 cluster1"},
		{
			"kubernetes", "node", "Successfully registered node in kubernetes.io",
			"Successfully registered node in kubernetes.io",
		},
		{
			"",
			"",
			"/etc/eks/bootstrap.sh orchard --node-labels=eks.amazonaws.com/nodegroup=pears",
			"/etc/eks/bootstrap.sh cluster1 --node-labels=eks.amazonaws.com/nodegroup=group1",
		},
		{"", "", "spec:\n  cluster:\n    name: orchard\n", "spec:\n  cluster:\n    name: cluster1\n"},
		{
			"",
			"",
			"444455556666.dkr.ecr.us-west-2.amazonaws.com/web 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/pause",
			"000000000002.dkr.ecr.us-west-2.amazonaws.com/web 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/pause",
		},
		{"orchard", "", "content: " + encode("join the orchard now"), "content: " + encode("join the cluster1 now")},
	} {
		snapshot := snapshotOf(c.cluster, c.group, c.text)
		anonymize.Apply(snapshot)
		if got := snapshot.Clusters[0].Groups[0].UserTemplate.UserData.Value.Text; got != c.want {
			t.Errorf("\n got %s\nwant %s", strings.TrimSpace(got), c.want)
		}
	}
}

func TestSecurityGroupsLoseTheirNamesAndTheTextKeepsItsWords(t *testing.T) {
	snapshot := snapshotOf("acme-prod", "billing", "echo endpoints")
	groups := []evidence.SecurityGroup{{ID: "sg-0123abcd", Name: "endpoints"}}
	snapshot.Clusters[0].VPC.SecurityGroups = evidence.Known(groups)
	anonymize.Apply(snapshot)
	cluster := snapshot.Clusters[0]
	name := cluster.VPC.SecurityGroups.Value[0].Name
	if text := cluster.Groups[0].UserTemplate.UserData.Value.Text; name != "" || text != "echo endpoints" {
		t.Errorf("the name is %q and the user data is %q", name, text)
	}
}
