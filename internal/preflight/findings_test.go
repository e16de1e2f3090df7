package preflight_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/preflight"
)

type object = map[string]any

// editable is a real plan, to which a test makes the change that another source would have made.
type editable struct {
	t             testing.TB
	Format        string          `json:"format_version"`
	Variables     object          `json:"variables"`
	Changes       []object        `json:"resource_changes"`
	Configuration json.RawMessage `json:"configuration"`
}

func decode[T any](t testing.TB, text []byte) (decoded T) {
	t.Helper()
	if err := json.Unmarshal(text, &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func encode[T any](t testing.TB, value T) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func load(t testing.TB, name string) *editable {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	p := decode[*editable](t, text)
	p.t = t
	return p
}

// change returns the first resource whose address ends so.
func (p *editable) change(address string) object {
	at := slices.IndexFunc(p.Changes, func(r object) bool { return strings.HasSuffix(r["address"].(string), address) })
	if at < 0 {
		p.t.Fatalf("the plan has no %s", address)
	}
	return p.Changes[at]
}

func (p *editable) details(address string) object { return p.change(address)["change"].(object) }

func (p *editable) after(address string) object { return p.details(address)["after"].(object) }

func (p *editable) block(address, name string) object {
	return p.after(address)[name].([]any)[0].(object)
}

// set gives an attribute a known value.
func (p *editable) set(address, attribute string, to any) {
	p.after(address)[attribute] = to
	delete(p.details(address)["after_unknown"].(object), attribute)
}

// omit leaves resources out, as if the configuration did not have them.
func (p *editable) omit(addresses ...string) {
	for _, address := range addresses {
		whole := p.change(address)["address"]
		p.Changes = slices.DeleteFunc(p.Changes, func(r object) bool { return r["address"] == whole })
	}
}

func (p *editable) does(action string, addresses ...string) {
	for _, address := range addresses {
		p.details(address)["actions"] = []string{action}
		p.details(address)["after"] = nil
	}
}

// add makes a resource whose values are all known.
func (p *editable) add(address string, values object) {
	kind, name, _ := strings.Cut(address, ".")
	p.Changes = append(p.Changes, object{
		"address": address, "mode": "managed", "type": kind, "name": name,
		"change": object{"actions": []string{"create"}, "after": values},
	})
}

func (p *editable) reconfigure(old, replacement string) {
	if !strings.Contains(string(p.Configuration), old) {
		p.t.Fatalf("the configuration has no %s", old)
	}
	p.Configuration = []byte(strings.ReplaceAll(string(p.Configuration), old, replacement))
}

func analyze(t testing.TB, text []byte) *analyzers.Report {
	t.Helper()
	evidenceReader := intake.New(nil)
	plan, err := preflight.Terraform("plan.json", text, evidenceReader)
	if err != nil {
		t.Fatal(err)
	}
	snapshot := &evidence.Snapshot{Purpose: evidence.Preflight, Clusters: plan.Clusters}
	evidenceReader.Finish(snapshot)
	return analyzers.Analyze(snapshot)
}

// outcome is the root findings or else the verdict, and then each of the network and auth stages that is unknown.
func outcome(r *analyzers.Report) string {
	var words []string
	for _, f := range r.Findings {
		if f.CausedBy == "" {
			words = append(words, fmt.Sprintf("%s[%s]", f.Severity, f.Rule))
		}
	}
	if words != nil {
		return strings.Join(lists.DistinctNonEmpty(words), " ")
	}
	for _, group := range r.Groups {
		for _, rung := range group.Ladder {
			if rung.Status == "unknown" && (rung.Stage == "network" || rung.Stage == "auth") {
				words = append(words, rung.Stage+"?")
			}
		}
	}
	return strings.Join(append([]string{string(r.Verdict)}, lists.DistinctNonEmpty(words)...), " ")
}

type planCase struct {
	name, want string
	edit       func(*editable)
}

func runCases(t *testing.T, fixture string, cases []planCase, first ...func(*editable)) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			p := load(t, fixture)
			for _, edit := range append(slices.Clone(first), c.edit) {
				edit(p)
			}
			report := analyze(t, encode(t, p))
			if got := outcome(report); got != c.want {
				t.Errorf("got %s, want %s\n%+v", got, c.want, report.Findings)
			}
		})
	}
}

const (
	egressRule = "aws_vpc_security_group_egress_rule.node"
	pullPolicy = `aws_iam_role_policy_attachment.node["AmazonEC2ContainerRegistryReadOnly"]`
)

func allowOnly(p *editable, cidr string) {
	config := p.block("aws_eks_cluster.this", "vpc_config")
	config["endpoint_private_access"] = false
	config["public_access_cidrs"] = []string{cidr}
	if marks, has := p.details("aws_eks_cluster.this")["after_unknown"].(object)["vpc_config"].([]any); has {
		delete(marks[0].(object), "public_access_cidrs")
	}
}

func TestANewStack(t *testing.T) {
	runCases(t, "stack-new", []planCase{
		{"as it is", "healthy auth?", func(*editable) {}},
		{"no route out", "error[no-egress-route]", func(p *editable) { p.omit("aws_route.out") }},
		{"a subnet on the main table", "error[no-egress-route]", func(p *editable) {
			p.omit(`association.private["b"]`)
		}},
		{"the gateway's subnet on the main table", "error[no-egress-route]", func(p *editable) {
			p.omit("association.public")
		}},
		{"a route to a table that a local names", "healthy auth? network?", func(p *editable) {
			p.reconfigure(`["aws_route_table.private.id","aws_route_table.private"]`, `["local.table"]`)
		}},
		{"subnets that a condition chooses", "healthy auth? network?", func(p *editable) {
			p.reconfigure(`"subnet_ids":{"references":["aws_subnet.private"]}`,
				`"subnet_ids":{"references":["var.public","aws_subnet.public","aws_subnet.private"]}`)
		}},
		{"public subnets too, with no addresses", "error[no-egress-route]", func(p *editable) {
			p.reconfigure(`"subnet_ids":{"references":["aws_subnet.private"]}`,
				`"subnet_ids":{"references":["aws_subnet.public","aws_subnet.private"]}`)
		}},
		{"no outbound rule", "error[security-group-blocks]", func(p *editable) { p.omit(egressRule) }},
		{"an outbound rule for a group that a local names", "healthy auth? network?", func(p *editable) {
			p.reconfigure(`"security_group_id":{"references":["aws_security_group.node.id","aws_security_group.node"]}`,
				`"security_group_id":{"references":["local.group"]}`)
		}},
		{"the control plane is closed", "error[security-group-blocks]", func(p *editable) {
			p.block("aws_security_group.api", "ingress")["to_port"] = 442
		}},
		{"a fixed list and a new address", "error[public-access-cidr]", func(p *editable) {
			allowOnly(p, "203.0.113.0/24")
		}},
		{"an open list", "healthy auth?", func(p *editable) { allowOnly(p, "0.0.0.0/0") }},
		{"no host names", "error[dns-resolution]", func(p *editable) {
			p.set("aws_vpc.this", "enable_dns_hostnames", false)
		}},
		{"no pull policy", "error[node-role-permissions]", func(p *editable) { p.omit(pullPolicy) }},
		{"a policy from elsewhere in its place", "healthy auth?", func(p *editable) {
			p.set(pullPolicy, "policy_arn", "arn:aws:iam::111122223333:policy/pull")
		}},
		{"a policy that denies", "error[node-role-permissions]", func(p *editable) {
			p.add("aws_iam_role_policy.deny", object{
				"role": "stack-node", "policy": `{"Statement":{"Effect":"Deny","Action":"ecr:*","Resource":"*"}}`,
			})
		}},
		{"Arm on the default image", "error[ami-mismatch]", func(p *editable) {
			p.set("aws_eks_node_group.app", "instance_types", []string{"c6gn.large"})
		}},
		{"the default type on an Arm image", "error[ami-mismatch]", func(p *editable) {
			p.set("aws_eks_node_group.app", "ami_type", "BOTTLEROCKET_ARM_64")
		}},
		{"a GPU type whose name starts with g", "healthy auth?", func(p *editable) {
			p.set("aws_eks_node_group.app", "instance_types", []string{"g4dn.xlarge"})
		}},
	})
}

func TestAChangeToAStack(t *testing.T) {
	withoutRoute := func(p *editable) {
		p.omit("aws_route.out")
		p.set("aws_route_table.private", "route", nil)
	}
	runCases(t, "stack-applied", []planCase{
		{"none", "healthy auth?", func(*editable) {}},
		{"deletes the route", "error[no-egress-route]", func(p *editable) { p.does("delete", "aws_route.out") }},
		{"forgets the route", "healthy auth?", func(p *editable) { p.does("forget", "aws_route.out") }},
		{"has the route elsewhere", "healthy auth?", func(p *editable) { p.omit("aws_route.out") }},
		{"may have endpoints elsewhere", "warning[no-egress-route]", withoutRoute},
		{"deletes the NAT gateway", "error[no-egress-route]", func(p *editable) {
			p.does("delete", "aws_nat_gateway.this")
		}},
		{"deletes the internet gateway", "error[no-egress-route]", func(p *editable) {
			p.does("delete", "aws_internet_gateway.this")
		}},
		{"has the associations elsewhere", "healthy auth? network?", func(p *editable) {
			p.omit(`association.private["a"]`)
		}},
		{
			"moves the gateway's subnet to a table that it does not show",
			"inconclusive auth? network?",
			func(p *editable) {
				p.does("delete", "association.public")
			},
		},
		{"deletes the outbound rule", "error[security-group-blocks]", func(p *editable) {
			p.does("delete", egressRule)
		}},
		{"moves it to the other kind of resource", "healthy auth?", func(p *editable) {
			p.add("aws_security_group_rule.out", object{
				"type": "egress", "protocol": "-1", "cidr_blocks": []string{"0.0.0.0/0"},
				"security_group_id": p.after(egressRule)["security_group_id"],
			})
			p.does("delete", egressRule)
		}},
		{"detaches a policy", "error[node-role-permissions]", func(p *editable) { p.does("delete", pullPolicy) }},
		{"has that attachment elsewhere", "healthy auth?", func(p *editable) { p.omit(pullPolicy) }},
		{"deletes the role", "error[node-role-permissions]", func(p *editable) {
			p.does("delete", "aws_iam_role.node")
		}},
		{"deletes the security group", "error[launch-template-invalid]", func(p *editable) {
			p.does("delete", "aws_security_group.node")
		}},
		{"keeps the role's row in aws-auth", "healthy", func(p *editable) { withAWSAuth(p, "system:nodes") }},
		{"drops a group from that row", "error[aws-auth-invalid]", func(p *editable) { withAWSAuth(p, "other") }},
		{"deletes the template", "error[launch-template-invalid]", func(p *editable) {
			p.does("delete", "aws_launch_template.app")
		}},
		{"leaves the gateway's address off the list", "error[public-access-cidr]", func(p *editable) {
			allowOnly(p, "203.0.113.0/24")
		}},
		{"lists it", "healthy auth?", func(p *editable) {
			allowOnly(p, p.after("aws_eip.nat")["public_ip"].(string)+"/32")
		}},
		{"does not show the network ACL", "healthy auth? network?", func(p *editable) {
			p.omit("aws_default_network_acl.this")
		}},
		{"adds an ACL rule that denies", "error[nacl-blocks]", func(p *editable) {
			p.add("aws_network_acl_rule.deny", object{
				"network_acl_id": p.after("aws_vpc.this")["default_network_acl_id"], "egress": true, "rule_number": 90,
				"rule_action": "deny", "protocol": "tcp", "from_port": 443, "to_port": 443, "cidr_block": "0.0.0.0/0",
			})
		}},
		{"puts endpoints in the route's place", "healthy auth?", func(p *editable) {
			withEndpoints(p, "ec2", "ecr.api", "ecr.dkr", "s3")
		}},
		{"one of which allows only the team's bucket", "error[aws-api-unreachable]", func(p *editable) {
			withEndpoints(p, "s3", "ec2", "ecr.api", "ecr.dkr")
			p.after("aws_vpc_endpoint.e0")["policy"] = `{"Statement":{"Effect":"Allow","Principal":"*",` +
				`"Action":"s3:*","Resource":"arn:aws:s3:::team/*"}}`
		}},
		{"and forgets one", "error[aws-api-unreachable]", func(p *editable) {
			withEndpoints(p, "ecr.api", "ecr.dkr", "s3")
		}},
	}, withDefaultACL)
}

func subnetIDs(p *editable) []any {
	return []any{
		p.after("aws_subnet.public")["id"], p.after(`aws_subnet.private["a"]`)["id"],
		p.after(`aws_subnet.private["b"]`)["id"],
	}
}

func withAWSAuth(p *editable, group string) {
	p.set("aws_eks_cluster.this", "access_config", []object{{"authentication_mode": "CONFIG_MAP"}})
	row := fmt.Sprintf("- rolearn: %s\n  username: system:node:{{EC2PrivateDNSName}}\n"+
		"  groups: [system:bootstrappers, %s]\n", p.after("aws_iam_role.node")["arn"], group)
	p.add("kubernetes_config_map_v1_data.auth", object{
		"metadata": []object{{"name": "aws-auth"}}, "data": object{"mapRoles": row},
	})
}

func withDefaultACL(p *editable) {
	open := []object{{"rule_no": 100, "action": "allow", "protocol": "-1", "cidr_block": "0.0.0.0/0"}}
	p.add("aws_default_network_acl.this", object{
		"id":         p.after("aws_vpc.this")["default_network_acl_id"],
		"subnet_ids": subnetIDs(p),
		"ingress":    open,
		"egress":     open,
	})
}

func withEndpoints(p *editable, services ...string) {
	p.does("delete", "aws_route.out")
	for i, service := range services {
		values := object{"vpc_id": p.after("aws_vpc.this")["id"], "service_name": "com.amazonaws.eu-west-1." + service}
		if service == "s3" {
			values["route_table_ids"] = []any{p.after("aws_route_table.private")["id"]}
		} else {
			values["vpc_endpoint_type"] = "Interface"
			values["private_dns_enabled"] = true
			values["subnet_ids"] = subnetIDs(p)
			values["security_group_ids"] = []any{p.after("aws_security_group.api")["id"]}
		}
		p.add(fmt.Sprint("aws_vpc_endpoint.e", i), values)
	}
}

func TestModules(t *testing.T) {
	const (
		extraArguments = `"bootstrap_extra_args":"--use-max-pods false"`
		groups         = `{"constant_value":{"batch":{"ami_type":"AL2_x86_64",` + extraArguments + `}}}`
		waits          = `"depends_on":["module.self_managed_node_group"]`
	)
	runCases(t, "modular", []planCase{
		{"as they are", "healthy network?", func(*editable) {}},
		{"a line end in the arguments", "error[bootstrap-command-split]", func(p *editable) {
			p.reconfigure(extraArguments, `"bootstrap_extra_args":"--use-max-pods false\n"`)
		}},
		{"arguments that a function computes", "inconclusive network?", func(p *editable) {
			p.reconfigure(groups, "{}")
		}},
		{"arguments from a variable", "inconclusive network?", func(p *editable) {
			fromVariable(p, groups, "--use-max-pods false")
		}},
		{"with a line end", "error[bootstrap-command-split]", func(p *editable) {
			fromVariable(p, groups, "--use-max-pods false\n")
		}},
		{"no entry", "error[access-entry-missing]", func(p *editable) { p.omit("aws_eks_access_entry.this") }},
		{"an entry for people", "error[access-entry-wrong-type]", func(p *editable) {
			p.set("aws_eks_access_entry.this", "type", "STANDARD")
		}},
		{"no entry, where aws-auth counts", "warning[access-entry-missing]", func(p *editable) {
			p.omit("aws_eks_access_entry.this")
			p.block("aws_eks_cluster.this", "access_config")["authentication_mode"] = "API_AND_CONFIG_MAP"
		}},
		{"EKS's entry for a Windows image", "error[access-entry-wrong-type]", func(p *editable) {
			p.set("aws_launch_template.managed", "image_id", "ami-00000001")
			p.set("aws_launch_template.managed", "user_data", windowsBootstrap)
		}},
		{"no network plugin", "error[cni-not-ready] warning[cni-not-ready]", func(p *editable) {
			p.omit("aws_eks_addon.cni")
		}},
		{"none, and no node is awaited", "warning[cni-not-ready]", func(p *editable) {
			p.omit("aws_eks_addon.cni")
			p.block("aws_eks_node_group.managed", "scaling_config")["desired_size"] = 0
		}},
		{"another one", "healthy network?", func(p *editable) {
			p.omit("aws_eks_addon.cni")
			p.add("helm_release.network", object{"chart": "cilium"})
		}},
		{"the add-on waits for the managed group", "error[cni-not-ready]", func(p *editable) {
			p.reconfigure(waits, `"depends_on":["aws_eks_node_group.managed"]`)
		}},
		{"which starts empty", "healthy network?", func(p *editable) {
			p.reconfigure(waits, `"depends_on":["aws_eks_node_group.managed"]`)
			p.block("aws_eks_node_group.managed", "scaling_config")["desired_size"] = 0
		}},
		{"no CNI policy", "error[node-role-permissions]", func(p *editable) {
			p.omit(`this["AmazonEKS_CNI_Policy"]`)
		}},
		{"and the add-on has its own role", "healthy network?", func(p *editable) {
			p.omit(`this["AmazonEKS_CNI_Policy"]`)
			p.set("aws_eks_addon.cni", "service_account_role_arn", "arn:aws:iam::111122223333:role/cni")
		}},
		{"a key with no grant", "error[launch-kms-key]", func(p *editable) { p.omit("aws_kms_grant.scaling") }},
		{"a newer group", "error[version-skew]", func(p *editable) {
			p.set("aws_eks_node_group.managed", "version", "1.33")
		}},
	})
}

func fromVariable(p *editable, constant, extraArguments string) {
	p.reconfigure(constant, `{"references":["var.groups"]}`)
	p.reconfigure(`{"root_module":{`, `{"root_module":{"variables":{"groups":{}},`)
	batch := object{"ami_type": "AL2_x86_64", "bootstrap_extra_args": extraArguments}
	p.Variables = object{"groups": object{"value": object{"batch": batch}}}
}

var windowsBootstrap = base64.StdEncoding.EncodeToString([]byte(
	"<powershell>\n& 'C:\\Program Files\\Amazon\\EKS\\Start-EKSBootstrap.ps1' -EKSClusterName modular\n</powershell>"))

func TestAFindingNamesWhatThePlanDeletesAndGivesNoCommand(t *testing.T) {
	p := load(t, "stack-applied")
	p.does("delete", egressRule)
	found := analyze(t, encode(t, p)).Findings[0]
	if !strings.Contains(found.Fix, egressRule) || len(found.Commands) > 0 {
		t.Errorf("%s %v", found.Fix, found.Commands)
	}
}
