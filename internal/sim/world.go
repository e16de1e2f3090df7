package sim

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file holds what a simulated account contains, and adds clusters, roles and AMIs to it.

// World is all that an account holds. Whatever is added to it starts healthy.
type World struct {
	// Now is when the world was built. The times of its history are relative to that.
	Now time.Time
	// Organization lists the member accounts.
	Organization []string
	// ClosedAccounts lists the accounts in which no role can be assumed.
	ClosedAccounts []string
	// ClosedRegions lists the regions in which every call is denied.
	ClosedRegions []string
	// Documents lists the installed SSM documents.
	Documents []string
	// KeyPairs lists the EC2 key pairs.
	KeyPairs []string
	// Parameters holds SSM parameters by name.
	Parameters map[string]string
	// Keys holds KMS keys by ARN.
	Keys map[string]*Key
	// PrefixLists holds ranges by the list's ID.
	PrefixLists map[string][]string
	// ForeignGroups holds the security groups of other VPCs, and the VPC that each is associated with, if any.
	ForeignGroups map[string]string
	// Changes is CloudTrail's history, oldest first.
	Changes []Change

	account *Account
	// err is the first failure to start a Kubernetes API.
	err error
	// serial counts the IDs of each kind.
	serial    map[string]int
	clusters  []*Cluster
	roles     map[string]*Role
	profiles  map[string]*Role
	images    map[string]*Image
	templates map[string]*Template
	instances map[string]*Instance
}

func newWorld(account *Account) *World {
	return &World{
		Now:           time.Now().UTC().Truncate(time.Second),
		account:       account,
		Parameters:    map[string]string{},
		Keys:          map[string]*Key{},
		PrefixLists:   map[string][]string{},
		ForeignGroups: map[string]string{},
		serial:        map[string]int{},
		roles:         map[string]*Role{},
		profiles:      map[string]*Role{},
		images:        map[string]*Image{},
		templates:     map[string]*Template{},
		instances:     map[string]*Instance{},
	}
}

// ID returns the next ID of a kind, such as "sg".
func (w *World) ID(kind string) string {
	w.serial[kind]++
	// It has 17 hex digits, like a real ID. The first is "sg-0a1b2c3d4e5f60001".
	return fmt.Sprintf("%s-0a1b2c3d4e5f%05x", kind, 0x60000+w.serial[kind])
}

func (w *World) uuid() string {
	w.serial["uuid"]++
	return fmt.Sprintf("7cc9a1d2-4e5b-4f60-8a71-%012x", w.serial["uuid"])
}

func (w *World) ago(d time.Duration) time.Time { return w.Now.Add(-d) }

const longAgo = 90 * 24 * time.Hour

// Key is a customer's KMS key.
type Key struct {
	Policy   string
	Grantees []string
	// Owner is another account's ID, where the key is shared.
	Owner string
}

// Role is an IAM role. It is allowed every action that is not in Verdicts.
type Role struct {
	Name, ARN string
	// Service lists the services that it trusts, separated by spaces.
	Service   string
	CreatedAt time.Time
	Verdicts  map[string]Verdict
}

// Verdict is why IAM's policy simulator does not allow an action. The zero Verdict means that no policy allows it.
type Verdict struct {
	// Explicit is true for a Deny statement, and false for a missing Allow.
	Explicit bool
	// ByOrganization is true if a service control policy denies the action.
	ByOrganization bool
	// ByBoundary is true if the permissions boundary denies it.
	ByBoundary bool
	// MissingContext is a condition key for which the simulator has no value.
	MissingContext string
	// OfOtherAction puts that key in a statement about another action. IAM still lists it as missing.
	OfOtherAction bool
	// AllowedOn is the end of the ARN of the one resource on which the action is allowed.
	AllowedOn string
}

// Role adds a role that EC2 may assume. The name may start with a path.
func (c *Cluster) Role(name string) *Role {
	role := &Role{
		Name:      name[strings.LastIndex(name, "/")+1:],
		ARN:       "arn:aws:iam::" + c.Account + ":role/" + name,
		Service:   "ec2.amazonaws.com",
		CreatedAt: c.world.ago(longAgo),
		Verdicts:  map[string]Verdict{},
	}
	c.world.roles[role.Name] = role
	return role
}

// Image is an AMI.
type Image struct {
	ID, Name string
	// Source is the ID of the AMI that it was built from. It is empty for an AMI from Amazon.
	Source string
	OS     evidence.OS
}

// eksImage returns the EKS-optimized AMI for an OS and a Kubernetes version.
func (w *World) eksImage(os evidence.OS, version string) *Image {
	name := map[evidence.OS]string{
		evidence.AL2:          "amazon-eks-node-" + version + "-v20251007",
		evidence.AL2023:       "amazon-eks-node-al2023-x86_64-standard-" + version + "-v20251007",
		evidence.Bottlerocket: "bottlerocket-aws-k8s-" + version + "-x86_64-v1.48.0-5e3a7c19",
		evidence.Windows:      "Windows_Server-2022-English-Core-EKS_Optimized-" + version + "-2025.10.07",
	}[os]
	return w.findOrAddImage(Image{Name: name, OS: os})
}

// imageBuiltFrom returns a custom AMI that was built from the source.
func (w *World) imageBuiltFrom(source *Image) *Image {
	name := "golden-node-" + source.ID[len(source.ID)-4:]
	return w.findOrAddImage(Image{Name: name, Source: source.ID, OS: source.OS})
}

func (w *World) findOrAddImage(wanted Image) *Image {
	for _, image := range w.images {
		if image.Name == wanted.Name {
			return image
		}
	}
	wanted.ID = w.ID("ami")
	w.images[wanted.ID] = &wanted
	return &wanted
}

// Cluster is an EKS cluster in a VPC of its own.
type Cluster struct {
	Account     string
	Region      string
	Name        string
	Version     string
	ServiceCIDR string
	AuthMode    evidence.AuthMode
	// Endpoint and CA are those of the simulated Kubernetes API, unless a test has a real one.
	Endpoint, CA string
	// Logging sends the authenticator's and the audit log to CloudWatch.
	Logging bool
	// TokenErrors holds the authenticator's errors for tokens that it could not verify.
	TokenErrors []string
	// Entries holds the type of each access entry, by principal.
	Entries map[string]string
	// ConfigMaps holds those of kube-system.
	ConfigMaps map[string]map[string]string
	// CNIPodIdentity and CNIWebIdentity give aws-node a role of its own.
	CNIPodIdentity, CNIWebIdentity bool
	NoOIDCProvider                 bool
	// ENIConfigs lists their names. It is nil if the CNI does not use custom networking.
	ENIConfigs []string
	// ControllerLog is the log of Karpenter's pod. If it is empty, there is no such pod.
	ControllerLog   string
	ControllerFails bool
	// HybridNodes lists the nodes outside EC2 that have joined. It is nil if the cluster accepts none.
	HybridNodes []string
	Network     Network
	Groups      []*Group

	world         *World
	role          *Role
	server        *http.Server
	instanceCount int
}

// Cluster adds a cluster to the usual account and region, or returns the one of that name.
func (w *World) Cluster(name string) *Cluster { return w.ClusterIn(AccountID, Region, name) }

// ClusterIn adds a cluster, or returns the one of that name.
func (w *World) ClusterIn(account, region, name string) *Cluster {
	for _, cluster := range w.clusters {
		if cluster.Account == account && cluster.Region == region && cluster.Name == name {
			return cluster
		}
	}
	cluster := &Cluster{
		Account:     account,
		Region:      region,
		Name:        name,
		Version:     "1.32",
		ServiceCIDR: "172.20.0.0/16",
		AuthMode:    evidence.AuthBoth,
		Entries:     map[string]string{},
		ConfigMaps:  map[string]map[string]string{"amazon-vpc-cni": {"enable-windows-ipam": "true"}},
		Network:     w.network(region),
		world:       w,
	}
	cluster.role = cluster.Role(name + "-cluster")
	cluster.role.Service = "eks.amazonaws.com"
	w.clusters = append(w.clusters, cluster)
	w.err = cmp.Or(w.err, cluster.listen())
	return cluster
}

// dnsAddress returns the address of the cluster's DNS service, which ends in .10.
func (c *Cluster) dnsAddress() string {
	address := netip.MustParsePrefix(c.ServiceCIDR).Addr().As4()
	address[3] = 10
	return netip.AddrFrom4(address).String()
}
