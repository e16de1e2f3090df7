package evidence

// Planned is what only a Terraform plan can say about a cluster. In a cluster that was read from a plan, a resource
// that has no ID or ARN yet goes by its Terraform address.
type Planned struct {
	// Addresses holds, by ID, the address of a resource that exists.
	Addresses map[string]string `json:"addresses,omitempty"`
	// Deletes holds the addresses of what the plan removes from a resource, by the resource's ID or by a role's key
	// in [Cluster.Roles].
	Deletes map[string][]string `json:"deletes,omitempty"`
	// MayMapElsewhere says that a role that the plan does not let into the cluster may still be let in, by another
	// configuration or by a later step.
	MayMapElsewhere bool `json:"mayMapElsewhere,omitempty"`
}
