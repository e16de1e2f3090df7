package sim

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

const instanceType = "m6i.large"

// Spec describes a group. Its zero value is an empty managed AL2023 group.
type Spec struct {
	Kind evidence.Kind
	OS   evidence.OS
	// UserData is what the user wrote. If it is empty and nothing adds a bootstrap, a sound one is made.
	UserData string
	// Version is that of the user's template, and 1 if it is not given.
	Version int
	// LaunchConfiguration gives a self-managed group one, in place of a template.
	LaunchConfiguration bool
	// Pinned has a self-managed group name its template's version by number, and not as $Latest.
	Pinned bool
	// MetadataOff turns instance metadata off in the template.
	MetadataOff bool
	// ImageName, if given, is that of an image from Amazon that is not EKS's.
	ImageName string
	// ScalingRole is the ARN of the service-linked role that launches its instances.
	ScalingRole string
	// Tags are added to those of its kind.
	Tags map[string]string
	// Role is a new one with an access entry, if it is not given.
	Role *Role
	// SecurityGroup is the cluster's, if it is not given.
	SecurityGroup, KMSKey, KeyPair string
	Size                           int
	// Boot is what each of its instances did.
	Boot Boot
}

// Group is a managed node group, an Auto Scaling group or a NodePool.
type Group struct {
	Spec
	Name, Status string
	// Deleted leaves only its instances' and its activities' traces.
	Deleted bool
	// LaunchSuspended turns Auto Scaling's Launch process off.
	LaunchSuspended bool
	// Own is the user's template, and Next the one that is launched. Either may be nil.
	Own, Next  *Version
	Instances  []*Instance
	Issues     []evidence.Issue
	Activities []evidence.Activity // newest first
	Updates    []evidence.Update

	cluster               *Cluster
	scalingGroup, profile string
	image                 *Image
	tags                  map[string]string
}

// Template is a launch template.
type Template struct {
	ID, Name string
	Versions []*Version
}

// Version is a version of a launch template.
type Version struct {
	Template                                                 *Template
	Number                                                   int
	CreatedAt                                                time.Time
	UserData, Image, Profile, SecurityGroup, KMSKey, KeyPair string
	MetadataOff                                              bool
}

// Instance is an EC2 instance.
type Instance struct {
	ID string
	// State is EC2's, and Lifecycle Auto Scaling's.
	State, Lifecycle string
	LaunchedAt       time.Time
	Boot             Boot
	// OffLimits says that the caller may send it no command.
	OffLimits bool
	// ScriptTime is how long a command takes to reach it and end.
	ScriptTime time.Duration

	group                  *Group
	version                *Version
	subnet                 evidence.Subnet
	address, userData      string
	profile, securityGroup string
	tags                   map[string]string
}

func (i *Instance) nodeName() string {
	return "ip-" + strings.ReplaceAll(i.address, ".", "-") + "." + i.group.cluster.Region + ".compute.internal"
}

// groupAge is long enough for EKS to have given up on an instance.
const groupAge = 40 * time.Minute

// Group adds a group and launches its instances.
func (c *Cluster) Group(name string, spec Spec) *Group {
	w := c.world
	spec.Kind = cmp.Or(spec.Kind, evidence.Managed)
	spec.OS = cmp.Or(spec.OS, evidence.AL2023)
	spec.SecurityGroup = cmp.Or(spec.SecurityGroup, c.Network.ClusterGroup)
	g := &Group{Spec: spec, Name: name, Status: "ACTIVE", cluster: c, tags: map[string]string{"kubernetes.io/cluster/" + c.Name: "owned"}}
	if g.Role == nil {
		g.Role = c.Role(c.Name + "-" + name + "-node")
		c.Entries[g.Role.ARN] = g.entryType()
	}
	g.image = w.image(g.OS, c.Version, g.Kind == evidence.ManagedCustomAMI)
	g.profile = c.Name + "-" + name
	if g.ImageName != "" {
		g.image = &Image{ID: w.ID("ami"), Name: g.ImageName, OS: g.OS}
		w.images[g.image.ID] = g.image
	}
	maps.Copy(g.tags, g.Tags)
	switch {
	case g.Kind.IsManaged():
		id := w.uuid()
		g.scalingGroup = "eks-" + name + "-" + id
		g.profile = "eks-" + id
		g.tags["eks:cluster-name"], g.tags["eks:nodegroup-name"] = c.Name, name
	case g.Kind == evidence.SelfManaged:
		g.scalingGroup = name
	case g.Kind == evidence.AutoMode:
		g.tags["eks:eks-cluster-name"], g.tags["eks:kubernetes-node-pool-name"] = c.Name, name
	default:
		g.tags["eks:eks-cluster-name"], g.tags["karpenter.sh/nodepool"] = c.Name, name
	}
	w.profiles[g.profile] = g.Role
	if g.UserData == "" && !g.Kind.AddsBootstrap() && g.Kind != evidence.AutoMode {
		g.UserData = g.merged("")
	}
	if g.scalingGroup != "" {
		g.Own, g.Next = g.Revise(g.UserData)
	}
	c.Groups = append(c.Groups, g)
	var failed []string
	for range g.Size {
		if instance := g.Launch(g.Next, g.Boot, groupAge); !g.Boot.ready() {
			failed = append(failed, instance.ID)
		}
	}
	if len(failed) > 0 && g.Kind.IsManaged() {
		g.Status = "CREATE_FAILED"
		g.Issues = []evidence.Issue{joinFailure(failed...)}
	}
	return g
}

func joinFailure(ids ...string) evidence.Issue {
	return evidence.Issue{Code: "NodeCreationFailure", Message: "Instances failed to join the kubernetes cluster", Resources: ids}
}

func (g *Group) entryType() string {
	switch {
	case g.Kind == evidence.AutoMode:
		return "EC2"
	case g.OS == evidence.Windows:
		return "EC2_WINDOWS"
	}
	return "EC2_LINUX"
}

// Revise adds a version to the user's template, and to EKS's copy. The group does not move to them.
func (g *Group) Revise(userData string) (own, next *Version) {
	w := g.cluster.world
	add := func(earlier *Version, name string, first int, version Version) *Version {
		if earlier != nil {
			version.Template = earlier.Template
			version.Number = earlier.Template.Versions[len(earlier.Template.Versions)-1].Number + 1
		} else {
			version.Template = &Template{ID: w.ID("lt"), Name: name}
			version.Number = first
			w.templates[version.Template.ID] = version.Template
		}
		version.Template.Versions = append(version.Template.Versions, &version)
		return &version
	}
	full := Version{
		CreatedAt: w.ago(groupAge + 3*time.Minute), UserData: userData, Image: g.image.ID, Profile: g.profile,
		SecurityGroup: g.SecurityGroup, KMSKey: g.KMSKey, KeyPair: g.KeyPair, MetadataOff: g.MetadataOff,
	}
	if g.Kind == evidence.SelfManaged {
		own = add(g.Own, g.cluster.Name+"-"+g.Name, cmp.Or(g.Version, 1), full)
		return own, own
	}
	users := full
	users.Profile = ""
	if g.Kind == evidence.Managed {
		users.Image = ""
		full.UserData = g.merged(userData)
	}
	return add(g.Own, g.cluster.Name+"-"+g.Name, cmp.Or(g.Version, 1), users), add(g.Next, g.profile, 1, full)
}

// Launch adds an instance of the given age, as of when the world was built. The version is nil in a NodePool.
func (g *Group) Launch(version *Version, boot Boot, age time.Duration) *Instance {
	c := g.cluster
	c.hosts++
	subnet := c.Network.Subnets[len(g.Instances)%2]
	i := &Instance{
		ID: c.world.ID("i"), State: "running", Lifecycle: "InService", LaunchedAt: c.world.Now.Add(-age), Boot: boot,
		group: g, version: version, subnet: subnet, tags: maps.Clone(g.tags),
		profile: g.profile, securityGroup: g.SecurityGroup,
		address: fmt.Sprintf("10.20.%d.%d", int(subnet.CIDR.Addr().As4()[2])+1+c.hosts/200%31, 20+c.hosts%200),
	}
	switch {
	case version != nil:
		i.userData = version.UserData
		i.tags["aws:autoscaling:groupName"] = g.scalingGroup
		if !g.LaunchConfiguration {
			i.tags["aws:ec2launchtemplate:id"], i.tags["aws:ec2launchtemplate:version"] = version.Template.ID, strconv.Itoa(version.Number)
		}
		g.Note(i.LaunchedAt, "Successful", "Launching a new EC2 instance: "+i.ID, "")
	case g.Kind == evidence.Karpenter:
		i.userData = g.merged(g.UserData)
	}
	g.Instances = append(g.Instances, i)
	c.world.instances[i.ID] = i
	return i
}

// Note adds a scaling activity.
func (g *Group) Note(at time.Time, status, description, message string) {
	g.Activities = append([]evidence.Activity{{At: at, Status: status, Description: description, Message: message}}, g.Activities...)
}

// Terminate leaves what EC2 keeps of an instance for an hour.
func (i *Instance) Terminate() {
	i.State = "terminated"
	i.Lifecycle = ""
	i.group.Note(i.now(), "Successful", "Terminating EC2 instance: "+i.ID, "")
}

// Delete terminates the group's instances, and removes it and EKS's copy of its template.
func (g *Group) Delete() {
	g.Deleted = true
	for _, instance := range g.Instances {
		instance.Terminate()
	}
	if g.Kind.IsManaged() {
		delete(g.cluster.world.templates, g.Next.Template.ID)
	}
}
