package preflight_test

import (
	"fmt"
	"strings"
	"testing"
)

// grown is the stack's plan with more node groups, each with its own template, role and security group.
func grown(b *testing.B, resources int) []byte {
	p := load(b, "stack-applied")
	owned := []string{
		"aws_eks_node_group.app", "aws_launch_template.app", "aws_iam_role.node", "aws_security_group.node",
		"aws_vpc_security_group_egress_rule.node",
		`aws_iam_role_policy_attachment.node["AmazonEKSWorkerNodePolicy"]`,
		`aws_iam_role_policy_attachment.node["AmazonEKS_CNI_Policy"]`,
		`aws_iam_role_policy_attachment.node["AmazonEC2ContainerRegistryReadOnly"]`,
	}
	var models []object
	for _, address := range owned {
		models = append(models, p.change(address))
	}
	model := string(encode(b, models))
	for i := 0; len(p.Changes) < resources; i++ {
		pairs := []string{`"address":"`, fmt.Sprintf(`"module_address":"module.g%d","address":"module.g%d.`, i, i)}
		for _, name := range []string{
			p.after("aws_launch_template.app")["id"].(string), p.after("aws_security_group.node")["id"].(string),
		} {
			pairs = append(pairs, name, fmt.Sprintf("%s%d", name, i))
		}
		pairs = append(pairs, `node"`, fmt.Sprintf(`node%d"`, i), `app"`, fmt.Sprintf(`app%d"`, i))
		p.Changes = append(p.Changes, decode[[]object](b, []byte(strings.NewReplacer(pairs...).Replace(model)))...)
	}
	return encode(b, p)
}

// BenchmarkPlan reads and judges a plan. Its time and memory should double with the resources.
func BenchmarkPlan(b *testing.B) {
	for _, resources := range []int{2500, 5000, 10000} {
		b.Run(fmt.Sprint(resources), func(b *testing.B) {
			text := grown(b, resources)
			b.ReportAllocs()
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if groups := len(analyze(b, text).Groups); groups < resources/10 {
					b.Fatalf("%d groups", groups)
				}
			}
		})
	}
}
