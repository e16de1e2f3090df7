package tfmodule

import "strings"

// Local says what a local value of a module is made of. A plan shows where a local is used, but not its
// expression.
type Local struct {
	// References are as a plan spells them, in the local's own module.
	References []string
	// Either is true if the value is the first of the references that exists. Otherwise all of them are parts of
	// it.
	Either bool
}

func either(references ...string) Local { return Local{References: references, Either: true} }

func allOf(references ...string) Local { return Local{References: references} }

// moduleLocals holds the locals that carry IDs, for each well-known module. marker is a variable that only that
// module declares.
var moduleLocals = []struct {
	marker string
	locals map[string]Local
}{
	{"node_security_group_additional_rules", map[string]Local{ // terraform-aws-eks
		"node_security_group_id":    either("aws_security_group.node", "var.node_security_group_id"),
		"security_group_id":         either("aws_security_group.cluster", "var.security_group_id"),
		"cluster_security_group_id": either("aws_security_group.cluster", "var.cluster_security_group_id"),
		"role_arn":                  either("aws_iam_role.this", "var.iam_role_arn"),
		"cluster_role":              either("aws_iam_role.this", "var.iam_role_arn"),
		// These only turn resources on and off.
		"create":                        {},
		"create_outposts_local_cluster": {},
	}},
	{"cluster_primary_security_group_id", map[string]Local{ // its modules for one node group
		"security_group_ids": allOf(
			"var.cluster_primary_security_group_id", "var.vpc_security_group_ids", "aws_security_group.this"),
		"network_interfaces": allOf("var.network_interfaces"),
		"launch_template_id": either("aws_launch_template.this", "var.launch_template_id"),
	}},
	{"one_nat_gateway_per_az", map[string]Local{ // terraform-aws-vpc
		"vpc_id":                   allOf("aws_vpc.this"),
		"nat_gateway_ips":          either("aws_eip.nat", "var.external_nat_ip_ids"),
		"private_route_table_ids":  allOf("aws_route_table.private"),
		"public_route_table_ids":   allOf("aws_route_table.public"),
		"database_route_table_ids": allOf("aws_route_table.database"),
		"redshift_route_table_ids": allOf("aws_route_table.redshift"),
	}},
	{"endpoints", map[string]Local{ // its module vpc-endpoints
		"security_group_ids": allOf("var.security_group_ids", "aws_security_group.this"),
		"endpoints":          allOf("var.endpoints"),
	}},
	{"before_cluster_joining_userdata", map[string]Local{ // cloudposse's eks-node-group
		"ng.cluster_name":  allOf("var.cluster_name"),
		"ng.subnet_ids":    allOf("var.subnet_ids"),
		"ng.node_role_arn": either("aws_iam_role.default", "var.node_role_arn"),
		"launch_template_config.vpc_security_group_ids": allOf(
			"data.aws_eks_cluster.this.vpc_config.cluster_security_group_id", "module.ssh_access.id",
			"var.associated_security_group_ids"),
	}},
}

// LocalOf returns what a reference such as local.vpc_id stands for, in a module that declares these variables.
func LocalOf(declares func(name string) bool, reference string) (Local, bool) {
	for _, module := range moduleLocals {
		if local, known := module.locals[strings.TrimPrefix(reference, "local.")]; known && declares(module.marker) {
			return local, true
		}
	}
	return Local{}, false
}

// PrimaryGroupSwitch is the argument that makes terraform-aws-eks attach the cluster security group to a node
// group. A plan shows a reference to that security group whether it is on or off.
const PrimaryGroupSwitch = "attach_cluster_primary_security_group"
