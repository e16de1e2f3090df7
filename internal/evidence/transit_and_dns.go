package evidence

// This file holds the parts of the network that are outside the VPC: transit gateways and Route 53.

import "net/netip"

// Transit is a transit gateway, as far as the nodes' traffic uses it.
type Transit struct {
	// Owner is the ID of another account that owns it. Only that account can read its routes.
	Owner string `json:"owner,omitempty"`
	// Attachments holds the attachment of the cluster's VPC, if there is one, and the attachments that receive
	// the VPC's traffic.
	Attachments []Attachment `json:"attachments,omitempty"`
	// Tables holds route tables by ID. A route's target is an attachment's ID. A missing table is unknown.
	Tables map[string][]Route `json:"tables,omitempty"`
}

// Attachment ties a network to a transit gateway.
type Attachment struct {
	ID string `json:"id"`
	// Type is as EC2 spells it, such as vpc or vpn, and Resource is the ID of that network.
	Type     string `json:"type"`
	Resource string `json:"resource,omitempty"`
	// Owner is the ID of another account that owns the network.
	Owner string `json:"owner,omitempty"`
	State string `json:"state"`
	// Table is the ID of the route table for traffic from this network. It is empty if no table is associated.
	Table   string         `json:"table,omitempty"`
	Subnets Fact[[]string] `json:"subnets,omitzero"`
}

// APIServer stands for the cluster's endpoint among the names of services.
const APIServer = "API server"

// Zone is a private hosted zone that holds the name of a service that nodes need.
type Zone struct {
	ID     string `json:"id"`
	Domain string `json:"domain"`
	// Services lists the AWS services whose host names are in the zone, written like [Endpoint.Service].
	Services []string `json:"services"`
	// Owner is set if another account owns the zone. OfService says that AWS created it for a VPC endpoint.
	Owner     string `json:"owner,omitempty"`
	OfService bool   `json:"ofService,omitempty"`
	// Answers holds the zone's answer for each service. A service that is not in the map was not looked up.
	Answers map[string]Answer `json:"answers,omitempty"`
}

// Answer is a zone's record for one host name. The zero Answer means that the zone has no such record.
type Answer struct {
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Alias says that it leads to another name, and Endpoint is the ID of the VPC endpoint that has that name.
	Alias    bool   `json:"alias,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
}

// ResolverRule is a rule of Route 53 Resolver that covers the name of a service that nodes need.
type ResolverRule struct {
	ID       string   `json:"id"`
	Domain   string   `json:"domain"`
	Services []string `json:"services"`
	// Owner is the ID of another account that owns it.
	Owner string `json:"owner,omitempty"`
	// Forwards is false for a system rule, which stops a wider rule from forwarding these host names.
	Forwards bool         `json:"forwards,omitempty"`
	Servers  []netip.Addr `json:"servers,omitempty"`
}
