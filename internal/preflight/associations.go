package preflight

// associations says which route table, or which network ACL, each subnet will have. Its maps are keyed by subnet ID.
type associations struct {
	// target holds the ID of the table or the ACL. It is "" if there is an association but its target is unknown.
	target map[string]string
	// removedBy holds the resource that associates the subnet today, if the plan changes or deletes it.
	removedBy map[string]*resource
	// hasUntraced is true if the subnet of some association is unknown.
	hasUntraced bool
}

func newAssociations() *associations {
	return &associations{target: map[string]string{}, removedBy: map[string]*resource{}}
}

// apply takes in the association resources for one kind of target, such as aws_route_table_association for
// aws_route_table. attribute is the one that holds the target's ID.
func (a *associations) apply(p *plan, targetKind, attribute string) {
	kind := targetKind + "_association"
	// First remove the associations that the plan changes or deletes. Then add those that will exist after the apply.
	for _, res := range p.before[kind] {
		subnet := res.at("subnet_id").text
		a.removedBy[subnet] = res
		delete(a.target, subnet)
	}
	for _, res := range p.byKind[kind] {
		subnet := p.idAt(res, "aws_subnet", "subnet_id") // It is "" if the plan does not show it.
		a.target[subnet] = p.idAt(res, targetKind, attribute)
		// A route table may be associated with a gateway, and then has no subnet at all.
		if subnet == "" && res.at("subnet_id").isSet() {
			a.hasUntraced = true
		}
	}
}
