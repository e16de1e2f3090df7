package evidence

// Planned is what a Terraform plan adds to the facts about a cluster. In those, a resource that has no
// ID or ARN yet goes by its address.
type Planned struct {
	// Addresses holds, by ID, the address of a resource that exists.
	Addresses map[string]string `json:"addresses,omitempty"`
	// Deletes holds, by a resource's ID or a role's key, the addresses of what the plan takes from it.
	Deletes map[string][]string `json:"deletes,omitempty"`
	// MayMapElsewhere says that another configuration or a later step may map a role that the plan does not.
	MayMapElsewhere bool `json:"mayMapElsewhere,omitempty"`
}
