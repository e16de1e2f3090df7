package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file builds node groups, their launch templates and their instances.

const instanceType = "m6i.large"

// Spec describes a group. Its zero value is an empty managed AL2023 group.
type Spec struct {
	Kind evidence.Kind
	OS   evidence.OS
	// UserData is what the user wrote. If it is empty and nothing adds a bootstrap, a correct one is made.
	UserData string
	// Version is the version number of the user's launch template. The default is 1.
	Version int
	// LaunchConfiguration makes a self-managed group use a launch configuration, and not a launch template.
	LaunchConfiguration bool
	// Pinned makes a self-managed group set its template's version by number, and not as $Latest.
	Pinned bool
	// MetadataOff turns instance metadata off in the template.
	MetadataOff bool
	// ImageName, if given, is that of an image from Amazon that is not EKS's.
	ImageName string
	// ScalingRole is the ARN of the service-linked role that launches its instances.
	ScalingRole string
	// Tags are added to the tags that every group of this kind has.
	Tags map[string]string
	// Role is the node role. The default is a new role with an access entry.
	Role *Role
	// SecurityGroup is the ID of the nodes' security group. The default is the cluster security group.
	SecurityGroup string
	KMSKey        string
	KeyPair       string
	// Size is the desired number of instances.
	Size int
	// Boot is what each of its instances did.
	Boot Boot
}

// Group is a managed node group, an Auto Scaling group or a NodePool.
type Group struct {
	Spec
	Name, Status string
	// Deleted is true if only the group's terminated instances and its activities are left.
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
	Template      *Template
	Number        int
	CreatedAt     time.Time
	UserData      string
	Image         string
	Profile       string
	SecurityGroup string
	KMSKey        string
	KeyPair       string
	MetadataOff   bool
}

// Instance is an EC2 instance.
type Instance struct {
	ID string
	// State is EC2's, and Lifecycle Auto Scaling's.
	State, Lifecycle string
	LaunchedAt       time.Time
	Boot             Boot
	// OffLimits is true if the caller is not allowed to send it SSM commands.
	OffLimits bool
	// ScriptTime is how long an SSM command takes on it.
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
	spec.Kind = cmp.Or(spec.Kind, evidence.Managed)
	spec.OS = cmp.Or(spec.OS, evidence.AL2023)
	spec.SecurityGroup = cmp.Or(spec.SecurityGroup, c.Network.ClusterGroup)
	group := &Group{
		Spec:    spec,
		Name:    name,
		Status:  "ACTIVE",
		cluster: c,
		profile: c.Name + "-" + name,
		tags:    map[string]string{"kubernetes.io/cluster/" + c.Name: "owned"},
	}
	if group.Role == nil {
		group.Role = c.Role(c.Name + "-" + name + "-node")
		c.Entries[group.Role.ARN] = group.entryType()
	}
	group.chooseImage()
	maps.Copy(group.tags, group.Tags)
	group.setNamesAndTagsByKind()
	c.world.profiles[group.profile] = group.Role
	if group.UserData == "" && !group.Kind.AddsBootstrap() && group.Kind != evidence.AutoMode {
		group.UserData = group.withBootstrap("")
	}
	if group.scalingGroup != "" {
		group.Own, group.Next = group.Revise(group.UserData)
	}
	c.Groups = append(c.Groups, group)

	var ids []string
	for range group.Size {
		ids = append(ids, group.Launch(group.Next, group.Boot, groupAge).ID)
	}
	if len(ids) > 0 && !group.Boot.ready() && group.Kind.IsManaged() {
		group.Status = "CREATE_FAILED"
		group.Issues = []evidence.Issue{joinFailure(ids...)}
	}
	return group
}

func (g *Group) chooseImage() {
	world := g.cluster.world
	g.image = world.eksImage(g.OS, g.cluster.Version)
	if g.Kind == evidence.ManagedCustomAMI {
		g.image = world.imageBuiltFrom(g.image)
	}
	if g.ImageName != "" {
		g.image = &Image{ID: world.ID("ami"), Name: g.ImageName, OS: g.OS}
		world.images[g.image.ID] = g.image
	}
}

// setNamesAndTagsByKind names the Auto Scaling group, and adds the tags that EKS or Karpenter would.
func (g *Group) setNamesAndTagsByKind() {
	switch {
	case g.Kind.IsManaged():
		id := g.cluster.world.uuid()
		g.scalingGroup = "eks-" + g.Name + "-" + id
		g.profile = "eks-" + id
		g.tags["eks:cluster-name"] = g.cluster.Name
		g.tags["eks:nodegroup-name"] = g.Name
	case g.Kind == evidence.SelfManaged:
		g.scalingGroup = g.Name
	case g.Kind == evidence.AutoMode:
		g.tags["eks:eks-cluster-name"] = g.cluster.Name
		g.tags["eks:kubernetes-node-pool-name"] = g.Name
	default:
		g.tags["eks:eks-cluster-name"] = g.cluster.Name
		g.tags["karpenter.sh/nodepool"] = g.Name
	}
}

func joinFailure(ids ...string) evidence.Issue {
	return evidence.Issue{
		Code:      "NodeCreationFailure",
		Message:   "Instances failed to join the kubernetes cluster",
		Resources: ids,
	}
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

// Revise adds a version to the user's launch template, and to EKS's copy of it. The group does not start using them.
func (g *Group) Revise(userData string) (own, next *Version) {
	world := g.cluster.world
	launched := Version{
		CreatedAt:     world.ago(groupAge + 3*time.Minute),
		UserData:      userData,
		Image:         g.image.ID,
		Profile:       g.profile,
		SecurityGroup: g.SecurityGroup,
		KMSKey:        g.KMSKey,
		KeyPair:       g.KeyPair,
		MetadataOff:   g.MetadataOff,
	}
	// written is what the user wrote. In a managed node group, EKS launches a copy with its own additions.
	written := launched
	if g.Kind != evidence.SelfManaged {
		written.Profile = ""
	}
	if g.Kind == evidence.Managed {
		written.Image = ""
		launched.UserData = g.withBootstrap(userData)
	}
	written.Number = cmp.Or(g.Version, 1)
	own = world.addVersion(g.Own, g.cluster.Name+"-"+g.Name, written)
	if g.Kind == evidence.SelfManaged {
		return own, own
	}
	launched.Number = 1
	return own, world.addVersion(g.Next, g.profile, launched)
}

// addVersion adds the version to the template of an earlier one, with the next number. If earlier is nil, it
// starts a template with the given name, and the version keeps its number.
func (w *World) addVersion(earlier *Version, name string, version Version) *Version {
	if earlier == nil {
		version.Template = &Template{ID: w.ID("lt"), Name: name}
		w.templates[version.Template.ID] = version.Template
	} else {
		versions := earlier.Template.Versions
		version.Template = earlier.Template
		version.Number = versions[len(versions)-1].Number + 1
	}
	version.Template.Versions = append(version.Template.Versions, &version)
	return &version
}

// Launch adds an instance that had the given age when the world was built. The version is nil in a NodePool.
func (g *Group) Launch(version *Version, boot Boot, age time.Duration) *Instance {
	cluster := g.cluster
	cluster.instanceCount++
	subnet := cluster.Network.Subnets[len(g.Instances)%2] // The two private subnets take turns.
	instance := &Instance{
		ID:            cluster.world.ID("i"),
		State:         "running",
		Lifecycle:     "InService",
		LaunchedAt:    cluster.world.Now.Add(-age),
		Boot:          boot,
		group:         g,
		version:       version,
		subnet:        subnet,
		tags:          maps.Clone(g.tags),
		profile:       g.profile,
		securityGroup: g.SecurityGroup,
		address:       nthAddress(subnet, cluster.instanceCount),
	}
	switch {
	case version != nil:
		instance.userData = version.UserData
		instance.tags["aws:autoscaling:groupName"] = g.scalingGroup
		if !g.LaunchConfiguration {
			instance.tags["aws:ec2launchtemplate:id"] = version.Template.ID
			instance.tags["aws:ec2launchtemplate:version"] = strconv.Itoa(version.Number)
		}
		g.Note(instance.LaunchedAt, "Successful", "Launching a new EC2 instance: "+instance.ID, "")
	case g.Kind == evidence.Karpenter:
		instance.userData = g.withBootstrap(g.UserData)
	}
	g.Instances = append(g.Instances, instance)
	cluster.world.instances[instance.ID] = instance
	return instance
}

// nthAddress returns a private address in one of the node subnets. They are /19s, so each spans 32 values of
// the third byte.
func nthAddress(subnet evidence.Subnet, n int) string {
	const hostsPerBlock = 200
	firstBlock := int(subnet.CIDR.Addr().As4()[2]) + 1
	const blocks = 31 // The first of the 32 is skipped.
	const firstHost = 20
	return fmt.Sprintf("10.20.%d.%d", firstBlock+(n/hostsPerBlock)%blocks, firstHost+n%hostsPerBlock)
}

// Note adds a scaling activity.
func (g *Group) Note(at time.Time, status, description, message string) {
	activity := evidence.Activity{At: at, Status: status, Description: description, Message: message}
	g.Activities = slices.Insert(g.Activities, 0, activity)
}

// Terminate ends the instance. EC2 still lists it, as it does for about an hour.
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

// LaunchNow adds an instance of the group's next version, at the account's time.
func (g *Group) LaunchNow(boot Boot) *Instance {
	w := g.cluster.world
	return g.Launch(g.Next, boot, w.Now.Sub(w.account.Now().Truncate(time.Second)))
}

// Forget removes the instance, as EC2 does an hour after its end.
func (i *Instance) Forget() {
	i.group.Instances = slices.DeleteFunc(i.group.Instances, func(other *Instance) bool { return other == i })
	delete(i.group.cluster.world.instances, i.ID)
}

func (c *Cluster) runningInstances() (instances []*Instance) {
	for _, group := range c.Groups {
		for _, instance := range group.Instances {
			if instance.State == "running" && !strings.HasPrefix(instance.Lifecycle, "Warmed") {
				instances = append(instances, instance)
			}
		}
	}
	return instances
}
