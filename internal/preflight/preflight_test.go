package preflight_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/preflight"
)

// realPlan is OpenTofu's plan of testdata/source.
func realPlan(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/plan.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func read(t *testing.T, document string) evidence.Cluster {
	t.Helper()
	plan, err := preflight.Terraform("plan.json", []byte(document), intake.New(nil))
	if err != nil || len(plan.Clusters) != 1 || !preflight.IsTerraform([]byte(document)) {
		t.Fatalf("%d clusters, %v", len(plan.Clusters), err)
	}
	return plan.Clusters[0]
}

func describe(c evidence.Cluster) []string {
	var lines []string
	for _, g := range c.Groups {
		entry := "entry unknown"
		userData := "user data unknown"
		if e, known := c.Entries[g.Role]; known && e == nil {
			entry = "no entry"
		} else if known {
			entry = e.Type
		}
		if document, known := g.UserTemplate.UserData.Get(); known {
			userData = fmt.Sprintf("%.45q", document.Text)
		}
		lines = append(lines, fmt.Sprintf("%s: %s %s, %s, %s, %s, %d gaps", g.Address, g.Kind, g.OS, g.Role, entry,
			userData, len(g.Gaps)))
	}
	return lines
}

func TestPlanIsJoinedAcrossModules(t *testing.T) {
	c := read(t, realPlan(t))
	want := []string{
		`module.managed["plain"].aws_eks_node_group.this: managed al2023, aws_iam_role.node["managed"], EC2_LINUX, "", 0 gaps`,
		`module.managed["split"].aws_eks_node_group.this: managed-custom-ami , aws_iam_role.node["managed"], EC2_LINUX, "#!/bin/bash\nset -e\n/etc/eks/bootstrap.sh prod", 0 gaps`,
		`module.managed["unknown"].aws_eks_node_group.this: managed-custom-ami , aws_iam_role.node["managed"], EC2_LINUX, user data unknown, 1 gaps`,
		`aws_autoscaling_group.nodes["forgotten"]: self-managed , aws_iam_role.node["forgotten"], no entry, user data unknown, 1 gaps`,
		`aws_autoscaling_group.nodes["linux"]: self-managed , aws_iam_role.node["linux"], EC2_LINUX, "#!/bin/bash\n/opt/agent/enrol '__REDACTED__'\n/", 0 gaps`,
		`aws_autoscaling_group.nodes["windows"]: self-managed windows, aws_iam_role.node["windows"], EC2_LINUX, "<powershell>\n& 'C:\\Program Files\\Amazon\\EKS\\S", 0 gaps`,
	}
	if diff := cmp.Diff(want, describe(c)); diff != "" {
		t.Error(diff)
	}
	if got := fmt.Sprintf("%s %s %s %s %v", c.Name, c.Version, c.ServiceCIDR, c.AuthMode, c.Groups[0].Taints); got != "prod 1.31 10.96.0.0/12 API [dedicated=app:PreferNoSchedule]" {
		t.Error(got)
	}
}

func TestAMissingEntryProvesNothingWhereItMayBeMadeElsewhere(t *testing.T) {
	for name, edit := range map[string][2]string{
		"aws-auth counts":     {`"authentication_mode":"API"`, `"authentication_mode":"API_AND_CONFIG_MAP"`},
		"the resources exist": {`"actions":["create"]`, `"actions":["update"]`},
		"a script may map it": {
			`"type":"aws_autoscaling_group","name":"bastion"`,
			`"type":"null_resource","name":"bastion"`,
		},
		"an entry is not clear": {
			`"principal_arn":{"references":["aws_iam_role.node","each.key"]}`,
			`"principal_arn":{"references":["local.role"]}`,
		},
	} {
		edited := strings.ReplaceAll(realPlan(t), edit[0], edit[1])
		c := read(t, edited)
		if _, known := c.Entries[`aws_iam_role.node["forgotten"]`]; known && !c.TerraformPlan.MayMapElsewhere {
			t.Errorf("%s: the entry is said to be missing", name)
		}
	}
}

func state(version string) string {
	return `{"format_version":"1.0","terraform_version":"1.9.0","values":{"root_module":{"resources":[
	{"address":"aws_eks_node_group.app","mode":"managed","type":"aws_eks_node_group","name":"app","values":{
		"cluster_name":"prod","node_group_name":"app","ami_type":"CUSTOM","node_role_arn":"arn:aws:iam::111122223333:role/node",
		"launch_template":[{"id":"lt-1","name":"app","version":"` + version + `"}]}},
	{"address":"aws_eks_access_entry.app","mode":"managed","type":"aws_eks_access_entry","name":"app","values":{
		"cluster_name":"prod","principal_arn":"arn:aws:iam::111122223333:role/node","type":"STANDARD"}},
	{"address":"data.aws_ami.eks","mode":"data","type":"aws_ami","name":"eks","values":{"id":"ami-1","name":"amazon-eks-node-1.31-v20250101"}},
	{"address":"aws_launch_template.app","mode":"managed","type":"aws_launch_template","name":"app","values":{
		"id":"lt-1","name":"app","image_id":"ami-1","latest_version":3,"default_version":1,
		"user_data":"` + base64.StdEncoding.EncodeToString([]byte("#!/bin/sh")) + `"}}]}}}`
}

func TestStateJudgesOnlyTheVersionThatItHolds(t *testing.T) {
	const latest = `aws_eks_node_group.app: managed-custom-ami al2, arn:aws:iam::111122223333:role/node, STANDARD, "#!/bin/sh", 0 gaps`
	const older = `aws_eks_node_group.app: managed-custom-ami , arn:aws:iam::111122223333:role/node, STANDARD, user data unknown, 1 gaps`
	for version, want := range map[string]string{"3": latest, "$Latest": latest, "2": older, "$Default": older} {
		if got := describe(read(t, state(version)))[0]; got != want {
			t.Errorf("version %s:\n got %s\nwant %s", version, got, want)
		}
	}
}

// The cloud provider takes its older tag too, so a group that has it lacks nothing.
func TestTagsThatTieAGroupToAClusterAreKept(t *testing.T) {
	const document = `{"format_version":"1.0","values":{"root_module":{"resources":[
	{"address":"aws_autoscaling_group.app","mode":"managed","type":"aws_autoscaling_group","name":"app","values":{
		"launch_template":[{"id":"lt-1","version":"$Latest"}],"tag":[
		{"key":"eks:cluster-name","value":"prod","propagate_at_launch":true},
		{"key":"KubernetesCluster","value":"prod","propagate_at_launch":true},
		{"key":"kubernetes.io/cluster/prod","value":"owned","propagate_at_launch":false},
		{"key":"team","value":"data","propagate_at_launch":true}]}},
	{"address":"aws_launch_template.app","mode":"managed","type":"aws_launch_template","name":"app","values":{"id":"lt-1"}}]}}}`
	want := evidence.Known(map[string]string{"eks:cluster-name": "prod", "KubernetesCluster": "prod"})
	if diff := cmp.Diff(want, read(t, document).Groups[0].Tags); diff != "" {
		t.Error(diff)
	}
}

func TestTerraformRefusals(t *testing.T) {
	for document, want := range map[string]string{
		`{"version":4,"terraform_version":"1.9.0","resources":[]}`: "terraform show -json",
		`{"format_version":"1.2","errored":true}`:                  "stopped at an error",
		`{"format_version":"1.0"}`:                                 "no aws_eks_node_group",
	} {
		if _, err := preflight.Terraform("f", []byte(document), intake.New(nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", document, err)
		}
	}
}

const manifests = `# Karpenter
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: batch}
spec:
  template:
    metadata:
      labels: {team: data}
    spec:
      nodeClassRef: {name: default}
      taints: [{key: dedicated, value: batch, effect: NoSchedule}]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  amiSelectorTerms: [{alias: al2023@v20250101}]
  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 50Gi}}]
  userData: |
    #!/bin/bash
    TOKEN=tulip
---
apiVersion: v1
kind: List
items:
  - apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    metadata: {name: own}
    spec: {amiFamily: Custom, metadataOptions: {httpEndpoint: disabled}}
`

func TestKarpenter(t *testing.T) {
	clusters, err := preflight.Karpenter([]preflight.File{{Name: "k.yaml", Text: manifests}}, intake.New(nil))
	if err != nil || !preflight.IsManifest(manifests) {
		t.Fatal(err)
	}
	document := func(class, text string, size int) evidence.Fact[evidence.Document] {
		return evidence.Known(evidence.Document{
			Source: "userData of EC2NodeClass/" + class + " in k.yaml",
			Text:   text,
			Bytes:  evidence.Bytes{Size: size, Exact: true},
		})
	}
	want := []evidence.Group{{
		Name:       "batch",
		Kind:       evidence.Karpenter,
		OS:         evidence.AL2023,
		AMIRelease: "v20250101",
		Address:    "k.yaml: EC2NodeClass/default",
		Labels:     map[string]string{"team": "data"},
		Taints:     []string{"dedicated=batch:NoSchedule"},
		UserTemplate: &evidence.Template{
			Name: "default", UserData: document("default", "#!/bin/bash\nTOKEN=__REDACTED__\n", 24),
			Volumes: []evidence.Volume{{Device: "/dev/xvda", SizeGiB: 50}},
		},
	}, {
		Name: "own", Kind: evidence.KarpenterCustomAMI, Address: "k.yaml: EC2NodeClass/own",
		UserTemplate: &evidence.Template{Name: "own", UserData: document("own", "", 0), MetadataOff: true},
	}}
	if diff := cmp.Diff(want, clusters[0].Groups); diff != "" {
		t.Error(diff)
	}
}

func TestAScriptThatWritesAManifestIsNone(t *testing.T) {
	if preflight.IsManifest("#!/bin/bash\nkubectl apply -f - <<EOF\n" + manifests + "EOF\n") {
		t.Error("it is taken for one")
	}
}

func FuzzRead(f *testing.F) {
	f.Add(state("3"))
	f.Add(manifests)
	f.Add(realPlan(f))
	f.Add(string(encode(f, load(f, "modular"))))
	f.Add(string(encode(f, load(f, "stack-applied"))))
	f.Fuzz(func(t *testing.T, text string) {
		planned, planErr := preflight.Terraform("f", []byte(text), intake.New(nil))
		classes, classErr := preflight.Karpenter([]preflight.File{{Name: "f", Text: text}}, intake.New(nil))
		if (planErr == nil) != (len(planned.Clusters) > 0) || (classErr == nil) != (len(classes) > 0) {
			t.Error("there is neither a cluster nor an error")
		}
	})
}
