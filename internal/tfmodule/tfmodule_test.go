package tfmodule_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/tfmodule"
)

type fields = map[string]tfmodule.Value

func text(s string) tfmodule.Value { return tfmodule.Value{Text: s} }

func object(f fields) tfmodule.Value { return tfmodule.Value{Fields: f} }

func list(items ...tfmodule.Value) tfmodule.Value { return tfmodule.Value{Items: items} }

const (
	eks        = string(tfmodule.EKS)
	cloudPosse = string(tfmodule.CloudPosse)
	managed    = eks + "//modules/eks-managed-node-group"
	self       = eks + "//modules/self-managed-node-group"
)

func TestACallGetsTheNewestReleaseThatItAllows(t *testing.T) {
	for call, want := range map[[2]string]string{
		{eks, ""}: "21.0.0", {eks, "~> 20.0"}: "20.9.0", {eks, "20.8.4"}: "20.8.3", {eks, "~> 20.2.0"}: "20.0.0",
		{eks, ">= 19, < 20"}: "18.0.0", {eks, "21.40.1"}: "21.0.0", {managed, "19.15.3"}: "18.0.0",
		{"git::https://github.com/terraform-aws-modules/terraform-aws-eks.git?ref=v20.31.0", ""}: "20.9.0",
		{cloudPosse, "3.1.0"}:  "3.0.0",
		{cloudPosse, "2.12.0"}: "", {eks, "17.24.0"}: "", {eks, "~> 22.0"}: "", {eks + "//modules/karpenter", ""}: "",
	} {
		if got, _ := tfmodule.BySource(call[0], call[1]); got.First != want {
			t.Errorf("%v: got %q, want %q", call, got.First, want)
		}
	}
}

func TestAPlanShowsTheReleaseByItsVariables(t *testing.T) {
	const common = "enable_bootstrap_user_data is_eks_managed_node_group "
	for names, want := range map[string]string{
		common + "platform":                            "18.0.0",
		common + "platform cluster_ip_family":          "20.8.3",
		common + "platform cluster_ip_family ami_type": "20.9.0",
		common + "cluster_ip_family ami_type":          "21.0.0",
		"ami_type":                                     "",
	} {
		got, _ := tfmodule.ByVariables(func(name string) bool { return slices.Contains(strings.Fields(names), name) })
		if got.First != want {
			t.Errorf("%s: got %q, want %q", names, got.First, want)
		}
	}
}

func TestUserData(t *testing.T) {
	unknown := tfmodule.Value{Unknown: true}
	for name, c := range map[string]struct {
		source, version string
		given           fields
		kind            evidence.Kind
		holds           string
		hidden          bool
	}{
		"the default group has none": {source: managed, kind: evidence.Managed},
		"an image alone has no bootstrap": {
			source: managed, given: fields{"ami_id": text("ami-1")}, kind: evidence.ManagedCustomAMI,
		},
		"extra arguments go in the middle of the call": {
			source: self, version: "19.21.0", given: fields{"bootstrap_extra_args": text("--x\n")},
			kind: evidence.SelfManaged, holds: "bootstrap.sh prod --x\n --b64-cluster-ca",
		},
		"a script with no line end runs into the next line": {
			source: self, version: "~> 20.0", given: fields{"pre_bootstrap_user_data": text("true")},
			kind: evidence.SelfManaged, holds: "trueB64_CLUSTER_CA=" + evidence.Mask,
		},
		"an unknown script does not": {
			source: self, version: "~> 20.0", given: fields{"pre_bootstrap_user_data": unknown},
			kind: evidence.SelfManaged, holds: evidence.Mask + "\nB64_CLUSTER_CA=",
		},
		"the default AMI type hides the platform": {
			source: self, version: "~> 20.0", given: fields{"platform": text("bottlerocket")},
			kind: evidence.SelfManaged, holds: "--service-ipv4-cidr 10.96.0.0/12",
		},
		"Bottlerocket gets the DNS address": {
			source: self, given: fields{"ami_type": text("BOTTLEROCKET_x86_64")},
			kind: evidence.SelfManaged, holds: `"cluster-dns-ip" = ["10.96.0.10"]`,
		},
		"AL2023 gets a NodeConfig": {
			source: self,
			kind:   evidence.SelfManaged,
			holds:  "    cidr: 10.96.0.0/12\n\r\n--MIME",
		},
		"a template of the user's hides all": {
			source: self,
			given:  fields{"user_data_template_path": text("a.tpl")},
			kind:   evidence.SelfManaged,
			hidden: true,
		},
		"so does an unknown type": {
			source: self, given: fields{"ami_type": unknown}, kind: evidence.SelfManaged, hidden: true,
		},
		"cloudposse pins an image for its own call": {
			source: cloudPosse,
			kind:   evidence.ManagedCustomAMI,
			holds:  `="--v=2 --register-with-taints=a=b:NoSchedule"`,
			given: fields{
				"kubelet_additional_options": list(text("--v=2")),
				"kubernetes_taints": list(
					object(fields{"key": text("a"), "value": text("b"), "effect": text("NO_SCHEDULE")})),
			},
		},
		"cloudposse calls Windows' bootstrap beside EKS": {
			source: cloudPosse, kind: evidence.Managed, holds: "& $EKSBootstrapScriptFile",
			given: fields{
				"ami_type":                        text("WINDOWS_CORE_2022_x86_64"),
				"before_cluster_joining_userdata": list(text("dir")),
			},
		},
	} {
		call, _ := tfmodule.BySource(c.source, c.version)
		group := call.Groups(object(c.given))[0]
		rendered, known := group.UserData(tfmodule.Facts{Name: "prod", ServiceCIDR: "10.96.0.0/12"})
		got := rendered.String()
		if known == c.hidden || group.Kind() != c.kind || !strings.Contains(got, c.holds) || (got == "") != (c.holds == "") {
			t.Errorf("%s: %s, known %v:\n%s", name, group.Kind(), known, got)
		}
	}
}

func TestAGroupsOwnArgumentsComeBeforeTheDefaults(t *testing.T) {
	call, _ := tfmodule.BySource(eks, "~> 20.0")
	groups := call.Groups(object(fields{
		"eks_managed_node_group_defaults": object(fields{
			"ami_type": text("BOTTLEROCKET_x86_64"), "labels": object(fields{"team": text("data")}),
		}),
		"eks_managed_node_groups":  object(fields{"a": {}, "b": object(fields{"ami_type": text("AL2_ARM_64")})}),
		"self_managed_node_groups": object(fields{"c": {}}),
	}))
	var got []string
	for _, group := range groups {
		got = append(got, group.Key+" "+string(group.OS())+" "+group.Labels()["team"])
	}
	if diff := cmp.Diff([]string{"a bottlerocket data", "b al2 data", "c al2 "}, got); diff != "" {
		t.Error(diff)
	}
}
