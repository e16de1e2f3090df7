package evidence

// Tool is an infrastructure-as-code tool: it creates AWS resources from files, and undoes changes made by hand.
type Tool string

// The tools. Terraform stands for OpenTofu too.
const (
	Terraform      Tool = "terraform"
	Eksctl         Tool = "eksctl"
	CloudFormation Tool = "cloudformation"
)

// Sign is how a resource's owner was recognized.
type Sign string

// The signs.
const (
	ByTags Sign = "tags"
	ByName Sign = "name"
)

// Owner is the tool that made a resource. It is zero where nothing shows one.
//
// It is kept in place of the tags, which may name people. It is also all that shows the tool once the
// resource's name has been anonymized.
type Owner struct {
	Tool Tool `json:"tool"`
	Sign Sign `json:"sign"`
	// Stack and LogicalID are CloudFormation's, which eksctl uses too.
	Stack     string `json:"stack,omitempty"`
	LogicalID string `json:"logicalID,omitempty"`
	// Group is eksctl's name for a node group, which is not that of its Auto Scaling group.
	Group string `json:"group,omitempty"`
}

// Owners returns the owner of each resource of the VPC that has one, by the resource's ID.
func (v *VPC) Owners() map[string]Owner {
	owners := map[string]Owner{}
	add := func(id string, owner Owner) {
		if owner.Tool != "" {
			owners[id] = owner
		}
	}
	for _, subnet := range v.Subnets.Value {
		add(subnet.ID, subnet.Owner)
	}
	for _, table := range v.RouteTables.Value {
		add(table.ID, table.Owner)
	}
	for _, acl := range v.ACLs.Value {
		add(acl.ID, acl.Owner)
	}
	for _, group := range v.SecurityGroups.Value {
		add(group.ID, group.Owner)
	}
	return owners
}
