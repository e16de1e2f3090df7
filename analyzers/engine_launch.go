package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// launch is how a node is launched: an instance's own facts, or the template's for the next one.
type launch struct {
	// source names where these facts come from.
	source         string
	os             evidence.OS
	imageID        string
	image          evidence.Image
	release        string
	types          []string
	subnets        []string
	securityGroups []string
	profile        evidence.Fact[string]
	role           string
	// profileChanged says that the instance no longer has this profile and role.
	profileChanged bool
	// roleSwapped says that a foreign role was put into the profile. role is then empty.
	roleSwapped bool
	// publicAddress is unknown where the subnet decides.
	publicAddress evidence.Fact[bool]
	metadataOff   bool
	tags          evidence.Fact[map[string]string]
}

// shared holds what the passes of one group work out alike.
type shared struct {
	plans   map[planKey]*boot.Plan
	traces  map[traceKey]*traces
	reviews map[reviewKey][]fault
	// calls holds what each command of a fix changes. It is nil until there is one.
	calls map[string]call
}

type planKey struct {
	document         evidence.Document
	os               evidence.OS
	release, version string
}

func newShared() *shared {
	return &shared{plans: map[planKey]*boot.Plan{}, traces: map[traceKey]*traces{}, reviews: map[reviewKey][]fault{}}
}

// subject is an instance and its logs. With neither, it is the group's next launch.
type subject struct {
	instance *evidence.Instance
	journal  *logs.Journal
}

// subjectsOf reads an instance's logs. Files that a user has gathered may be those of several nodes.
func subjectsOf(snapshot *evidence.Snapshot, instance *evidence.Instance) []subject {
	if snapshot.Purpose != evidence.Files {
		return []subject{{instance, logs.Read(instance.Logs)}}
	}
	journals := logs.ReadNodes(instance.Logs)
	if len(journals) == 1 {
		return []subject{{instance, journals[0]}}
	}
	subjects := make([]subject, len(journals))
	machine := instance.Machine
	for i, journal := range journals {
		node := *instance
		node.ID = journal.Host
		node.Machine = nil
		if machine != nil && isSourceOf(machine, journal) {
			node.Machine = machine
			machine = nil
		}
		subjects[i] = subject{&node, journal}
	}
	return subjects
}

// isSourceOf says whether a node's facts came in one archive, or one script's output, with some of these logs.
func isSourceOf(machine *evidence.Machine, journal *logs.Journal) bool {
	origin := strings.TrimPrefix(machine.Source, "node script on ")
	return slices.ContainsFunc(journal.Files, func(file *logs.File) bool { return strings.Contains(file.Entries[0].Source, origin) })
}

// newPass gathers what is known of its subject.
func newPass(snapshot *evidence.Snapshot, cluster *evidence.Cluster, group *evidence.Group, of subject, s *shared) *pass {
	instance := of.instance
	p := &pass{snapshot: snapshot, cluster: cluster, group: group, instance: instance, shared: s, logs: cmp.Or(of.journal, &logs.Journal{})}
	p.versionLine = lastVersionLine(p.logs)
	p.template = p.findTemplate()
	if instance == nil || p.offline() && instance.State == "" {
		p.launch = p.nextLaunch()
	} else {
		p.launch = p.instanceLaunch()
	}
	p.launch.image = cluster.Images[p.launch.imageID]
	p.launch.imageID = cmp.Or(p.launch.image.ID, p.launch.imageID)
	p.launch.release = cmp.Or(p.launch.image.Release, group.AMIRelease)
	p.launch.os = cmp.Or(p.machineOS(), p.launch.image.OS, group.OS)
	if p.launch.os == "" && p.offline() {
		// Only what the node itself said counts, as user data may be written for the wrong OS.
		p.launch.os = logs.OS(p.logs.Entries())
		if node := p.node(); node != nil {
			p.launch.os = cmp.Or(node.OS, p.launch.os)
		}
	}
	if profile, ok := cluster.Profiles[p.launch.profile.Value]; ok && (instance != nil || p.launch.role == "") {
		p.launch.role = profile.Role
	}
	restoreProfile(p)
	p.replayUserData()
	p.os = p.launch.os
	if p.os == "" && p.plan != nil {
		p.os = p.plan.OS
	}
	return p
}

func (p *pass) machineOS() evidence.OS {
	// Bottlerocket's control container calls itself Amazon Linux.
	if machine := p.machine(); machine != nil && p.group.OS != evidence.Bottlerocket {
		return machine.OS
	}
	return ""
}

func (p *pass) findTemplate() *evidence.Template {
	group := p.group
	if p.instance == nil || p.offline() {
		return cmp.Or(group.Next, group.Own)
	}
	candidates := []*evidence.Template{group.Next, group.Own}
	for i := range group.Others {
		candidates = append(candidates, &group.Others[i])
	}
	for _, template := range candidates {
		if template != nil && cmp.Or(template.ID, template.Name) == p.instance.Template && template.Version == p.instance.TemplateVersion {
			return template
		}
	}
	return nil
}

func (p *pass) nextLaunch() launch {
	group := p.group
	next := launch{source: "node group " + group.Name, types: group.InstanceTypes, subnets: group.Subnets, role: group.Role, tags: group.Tags}
	if t := p.template; t != nil && t.Gone == "" {
		next.source = templateName(t)
		next.imageID = t.Image
		next.securityGroups = t.SecurityGroups
		next.publicAddress = t.PublicAddress
		next.metadataOff = t.MetadataOff
		// A managed group's profile is on EKS's copy alone.
		if t == group.Next || !group.Kind.IsManaged() {
			next.profile = t.Profile
		}
		if len(next.types) == 0 && t.InstanceType != "" {
			next.types = []string{t.InstanceType}
		}
	}
	return next
}

func (p *pass) instanceLaunch() launch {
	instance := p.instance
	own := launch{source: "instance " + instance.ID, imageID: instance.Image, metadataOff: instance.MetadataOff, tags: instance.Tags}
	if instance.Type != "" {
		own.types = []string{instance.Type}
	}
	// A terminated instance has lost its network and profile, which is no fault.
	if instance.Gone() {
		return own
	}
	own.securityGroups = instance.SecurityGroups
	own.profile = instance.Profile
	if instance.State == "running" {
		own.publicAddress = evidence.Known(instance.PublicAddress != "")
	}
	if instance.Subnet != "" {
		own.subnets = []string{instance.Subnet}
	}
	if p.group.Kind.IsManaged() || (p.group.Next != nil && p.group.Next.Profile == instance.Profile) {
		own.role = p.group.Role
	}
	return own
}

func (p *pass) replayUserData() {
	if own := p.ownTemplate(); own != nil && own.UserData.Known {
		p.userText = &own.UserData.Value
	}
	switch {
	// EC2 answers that a terminated instance has no user data, whatever it had.
	case p.instance != nil && p.instance.UserData.Known && (!p.instance.Gone() || p.instance.UserData.Value.Text != ""):
		p.userData = &p.instance.UserData.Value
	case p.template != nil && p.template.UserData.Known:
		p.userData = &p.template.UserData.Value
	}
	if p.userData != nil && p.userText != nil && p.userData.Text == p.userText.Text && !p.group.Kind.AddsBootstrap() {
		p.userData = p.userText
	}
	p.plan, p.userPlan = p.cachedReplay(p.userData), p.cachedReplay(p.userText)
}

// ownTemplate is the user's version that the node came from: after a rollback, not the group's.
func (p *pass) ownTemplate() *evidence.Template {
	tried := triedTemplate(p.group)
	update, _ := failedUpdate(p.group)
	if tried != nil && p.instance != nil && p.template != p.group.Next && !p.instance.LaunchedAt.Before(update.At) {
		return tried
	}
	return p.group.Own
}

func (p *pass) cachedReplay(document *evidence.Document) *boot.Plan {
	if document == nil || p.group.Kind == evidence.AutoMode {
		return nil
	}
	key := planKey{*document, p.launch.os, p.launch.release, p.kubeletVersion()}
	if _, ok := p.shared.plans[key]; !ok {
		p.shared.plans[key] = p.replay(*document)
	}
	return p.shared.plans[key]
}

func templateName(t *evidence.Template) string {
	name := cmp.Or(t.ID, t.Name, "the launch template")
	if version := cmp.Or(t.Version, t.Wanted); version != "" {
		return name + ", version " + version
	}
	return name
}
