package sim

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// applier does to the simulated cluster what a fix's commands would do to a real one. It refuses a
// command that it does not know, or that names something which the account lacks.
type applier struct {
	t       *testing.T
	dir     string
	cluster *Cluster
	// group is the one that launches instances: the scenario's, or its copy.
	group *Group
	cause cause
	// faulty is how an instance boots while the cause stands.
	faulty Boot
}

// arguments is a command line, after the program's name.
type arguments []string

func (args arguments) flag(name string) string {
	if at := slices.Index(args, name); at >= 0 && at+1 < len(args) {
		return args[at+1]
	}
	return ""
}

// part reads a key of the CLI's shorthand, as in id=lt-1,version=2.
func (args arguments) part(flag, key string) string {
	found := regexp.MustCompile(`\b` + key + `=([^,}]+)`).FindStringSubmatch(args.flag(flag))
	if found == nil {
		return ""
	}
	return found[1]
}

func (a *applier) must(holds bool, format string, values ...string) {
	a.t.Helper()
	if !holds {
		a.t.Fatalf(format, strings.Join(values, " "))
	}
}

func (a *applier) read(name string) []byte {
	data, err := os.ReadFile(filepath.Join(a.dir, strings.TrimPrefix(name, "file://")))
	a.must(err == nil, "no step made the file %s", name)
	return data
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func (a *applier) version(id, wanted string) *Version {
	template := a.cluster.world.templates[id]
	a.must(template != nil, "there is no template %s", id)
	at := slices.IndexFunc(template.Versions, func(v *Version) bool { return v.Number == number(wanted) })
	a.must(at >= 0, "there is no version %s", id, wanted)
	return template.Versions[at]
}

// templateData is a version as the CLI prints it.
type templateData struct {
	UserData        []byte `json:",omitempty"`
	MetadataOptions *metadataOptions
}

type metadataOptions struct {
	Endpoint string `json:"HttpEndpoint"`
}

// query answers the commands that only read.
func (a *applier) query(args arguments) (output string, isRead bool) {
	switch args[1] {
	case "describe-launch-template-versions":
		v := a.version(args.flag("--launch-template-id"), args.flag("--versions"))
		if strings.HasSuffix(args.flag("--query"), ".UserData") {
			return cmp.Or(base64.StdEncoding.EncodeToString([]byte(v.UserData)), "None") + "\n", true
		}
		data := templateData{UserData: []byte(v.UserData)}
		if v.MetadataOff {
			data.MetadataOptions = &metadataOptions{"disabled"}
		}
		return string(asJSON(data)), true
	case "describe-nodegroup":
		g := a.managed(args)
		const settings = "{\n\"labels\": null,\n\"scalingConfig\": {\"desiredSize\": %d},\n" +
			"\"subnets\": %s,\n\"nodeRole\": %q\n}\n"
		return fmt.Sprintf(settings, g.Size, asJSON(a.cluster.Network.nodeSubnets()), g.Role.ARN), true
	}
	return "", false
}

func (a *applier) managed(args arguments) *Group {
	name := args.flag("--nodegroup-name")
	at := slices.IndexFunc(a.cluster.Groups, func(g *Group) bool { return g.Name == name && !g.Deleted })
	a.must(at >= 0 && args.flag("--cluster-name") == a.cluster.Name, "there is no node group %s", name)
	return a.cluster.Groups[at]
}

// aws carries out a command that changes something, and returns what it prints.
func (a *applier) aws(args arguments) string {
	if name := args.flag("--auto-scaling-group-name"); name != "" {
		a.must(name == a.group.scalingGroup, "there is no Auto Scaling group %s", name)
	}
	if args[1] == "create-launch-template-version" {
		return strconv.Itoa(a.createVersion(args).Number) + "\n"
	}
	known := a.changeNetwork(args) || a.changeIdentity(args) || a.changeNodegroup(args) || a.changeScaling(args)
	a.must(known, "the applier does not know aws %s", args...)
	return ""
}

func (a *applier) createVersion(args arguments) *Version {
	g := a.group
	a.must(args.flag("--launch-template-id") == g.Own.Template.ID, "this is not the user's template: %s", args...)
	text := []byte(args.flag("--launch-template-data"))
	if strings.HasPrefix(string(text), "file://") {
		text = a.read(string(text))
	}
	var data templateData
	a.must(json.Unmarshal(text, &data) == nil, "the template's data is not valid: %s", string(text))
	g.MetadataOff = data.MetadataOptions != nil && data.MetadataOptions.Endpoint == "disabled"
	if source := args.flag("--source-version"); source != "" && data.MetadataOptions == nil {
		g.MetadataOff = a.version(g.Own.Template.ID, source).MetadataOff
	}
	own, next := g.Revise(string(data.UserData))
	if g.Kind == evidence.SelfManaged && !g.Pinned {
		g.Own = own
		g.Next = next
	}
	return own
}

func (a *applier) changeNetwork(args arguments) bool {
	network := &a.cluster.Network
	switch args[1] {
	case "authorize-security-group-ingress":
		const rule = "--ip-permissions"
		at := slices.IndexFunc(network.SecurityGroups, func(g evidence.SecurityGroup) bool {
			return g.ID == args.flag("--group-id")
		})
		ports := evidence.Ports{From: number(args.part(rule, "FromPort")), To: number(args.part(rule, "ToPort"))}
		network.SecurityGroups[at].Inbound = append(network.SecurityGroups[at].Inbound,
			evidence.GroupRule{Ports: ports, Groups: []string{args.part(rule, "GroupId")}})
	case "replace-route":
		table := &network.RouteTables[0]
		route := evidence.Route{
			CIDR: netip.MustParsePrefix(args.flag("--destination-cidr-block")), Target: args.flag("--nat-gateway-id"),
		}
		a.must(table.ID == args.flag("--route-table-id") && table.Routes[1].CIDR == route.CIDR, "no route: %s", args...)
		table.Routes[1] = route
	case "create-transit-gateway-route":
		table := args.flag("--transit-gateway-route-table-id")
		network.Transit.Tables[table] = append(network.Transit.Tables[table], evidence.Route{
			CIDR:   netip.MustParsePrefix(args.flag("--destination-cidr-block")),
			Target: args.flag("--transit-gateway-attachment-id"),
		})
	case "create-network-acl-entry":
		acl := &network.ACLs[0]
		rule := evidence.ACLRule{
			Number: number(args.flag("--rule-number")), Allow: args.flag("--rule-action") == "allow",
			CIDR: netip.MustParsePrefix(args.flag("--cidr-block")),
			Ports: evidence.Ports{
				From: number(args.part("--port-range", "From")),
				To:   number(args.part("--port-range", "To")),
			},
		}
		rules := &acl.Inbound
		if slices.Contains(args, "--egress") {
			rules = &acl.Outbound
		}
		isTaken := slices.ContainsFunc(*rules, func(other evidence.ACLRule) bool { return other.Number == rule.Number })
		a.must(acl.ID == args.flag("--network-acl-id") && !isTaken, "NetworkAclEntryAlreadyExists: %s", args...)
		*rules = append(slices.Clone(*rules), rule)
		slices.SortFunc(*rules, func(x, y evidence.ACLRule) int { return x.Number - y.Number })
	default:
		return false
	}
	return true
}

func (a *applier) changeIdentity(args arguments) bool {
	c := a.cluster
	principal := args.flag("--principal-arn")
	switch args[1] {
	case "create-access-entry":
		a.must(c.Entries[principal] == "", "ResourceInUseException: %s", principal)
		c.Entries[principal] = args.flag("--type")
	case "delete-access-entry", "associate-access-policy":
		a.must(c.Entries[principal] != "", "ResourceNotFoundException: %s", principal)
		if args[1] == "delete-access-entry" {
			delete(c.Entries, principal)
		}
	case "attach-role-policy":
		a.must(strings.HasSuffix(args.flag("--policy-arn"), "RegistryPullOnly"), "unknown policy: %s", args...)
		for _, action := range evidence.PullActions {
			delete(c.world.roles[args.flag("--role-name")].Verdicts, action)
		}
	case "create-grant":
		key := c.world.Keys[args.flag("--key-id")]
		key.Grantees = append(key.Grantees, args.flag("--grantee-principal"))
	default:
		return false
	}
	return true
}

func (a *applier) changeNodegroup(args arguments) bool {
	const template = "--launch-template"
	switch args[1] {
	case "update-nodegroup-version":
		g := a.managed(args)
		a.must(g.Status != "CREATE_FAILED", "a CREATE_FAILED group takes no update: %s", args...)
		a.useVersion(g, a.version(args.part(template, "id"), args.part(template, "version")))
		update := evidence.Update{
			ID:     g.cluster.world.uuid(),
			At:     time.Now(),
			Type:   "VersionUpdate",
			Status: "Successful",
		}
		g.Updates = append(g.Updates, update)
		a.replace(func(*Instance) bool { return true })
	case "create-nodegroup":
		var input struct {
			NodeRole      string
			ScalingConfig struct{ DesiredSize int }
		}
		text := a.read(args.flag("--cli-input-json"))
		isValid := json.Unmarshal(text, &input) == nil && !strings.Contains(string(text), "null")
		a.must(isValid && input.NodeRole == a.group.Role.ARN, "the group's settings are not valid: %s", string(text))
		own := a.version(args.part(template, "id"), args.part(template, "version"))
		spec := a.group.Spec
		spec.Size = 0
		a.group = a.cluster.Group(args.flag("--nodegroup-name"), spec)
		a.useVersion(a.group, own)
		a.group.Size = input.ScalingConfig.DesiredSize
		a.fill()
	case "wait":
		a.must(!slices.ContainsFunc(a.managed(args).Instances, func(i *Instance) bool { return !i.Boot.ready() }),
			"the new group is CREATE_FAILED: %s", args...)
	case "delete-nodegroup":
		g := a.managed(args)
		g.Delete()
		if a.group == g {
			delete(a.cluster.Entries, g.Role.ARN)
		}
	default:
		return false
	}
	return true
}

// useVersion has EKS copy a version of the user's template.
func (a *applier) useVersion(g *Group, own *Version) {
	g.MetadataOff = own.MetadataOff
	_, g.Next = g.Revise(own.UserData)
	g.Own = own
}

func (a *applier) changeScaling(args arguments) bool {
	g := a.group
	switch args[1] {
	case "resume-processes":
		g.LaunchSuspended = g.LaunchSuspended && args.flag("--scaling-processes") != "Launch"
	case "update-auto-scaling-group":
		if name := args.flag("--launch-configuration-name"); name != "" {
			g.Own = nil
			g.Own, g.Next = g.Revise(string(a.read("copy-of-launch-configuration")))
			g.Own.Template.Name = name
			break
		}
		g.Own = a.version(args.part("--launch-template", "LaunchTemplateId"), args.part("--launch-template", "Version"))
		g.Next = g.Own
	case "deploy":
		a.must(args.flag("--stack-name") == g.Tags["aws:cloudformation:stack-name"], "there is no such stack: %s",
			args...)
		g.MetadataOff = strings.Contains(string(a.read(args.flag("--template-file"))), "disabled")
		g.Own, g.Next = g.Revise(g.UserData)
	case "start-instance-refresh":
		a.must(!g.Kind.IsManaged(), "a managed group is not to be refreshed: %s", args...)
		a.replace(func(*Instance) bool { return true })
	case "terminate-instance-in-auto-scaling-group":
		a.replace(func(i *Instance) bool { return i.ID == args.flag("--instance-id") })
	default:
		return false
	}
	return true
}

func (a *applier) kubectl(args arguments) {
	switch {
	case args[0] == "drain":
		isNode := func(i *Instance) bool { return i.nodeName() == args[1] && i.Boot.registers() }
		a.must(slices.ContainsFunc(a.group.Instances, isNode), "there is no Node %s", args[1])
	case args[0] == "delete" && args[1] == "nodeclaim":
		a.replace(func(i *Instance) bool { return slices.Contains(args[2:], a.group.Name+"-"+i.ID[len(i.ID)-5:]) })
	case args[0] == "patch" && args[1] == "ec2nodeclass" && args[2] == a.group.Name:
		var patch []struct {
			Op, Path string
			Value    struct{ ID string }
		}
		isValid := json.Unmarshal([]byte(args.flag("--patch")), &patch) == nil && len(patch) == 1
		a.must(isValid && patch[0].Op+patch[0].Path == "add/spec/securityGroupSelectorTerms/-", "unknown patch: %s",
			args...)
		a.group.SecurityGroup = patch[0].Value.ID // a simulated class has one group
	default:
		a.must(false, "the applier does not know kubectl %s", args...)
	}
}

// replace terminates some instances, and launches as many at once: a step out of order leaves them broken.
func (a *applier) replace(chosen func(*Instance) bool) {
	replaced := 0
	for _, i := range slices.Clone(a.group.Instances) {
		if i.State == "running" && chosen(i) {
			i.Terminate()
			a.launch()
			replaced++
		}
	}
	a.must(replaced > 0, "the command names no running instance of %s", a.group.Name)
}

func (a *applier) launch() {
	boot := a.faulty
	if a.cause.isGone(a.group) {
		boot = Boot{}
	}
	a.group.Launch(a.group.Next, boot, 2*time.Minute)
}

// fill brings the group to its size.
func (a *applier) fill() {
	running := slices.DeleteFunc(slices.Clone(a.group.Instances), func(i *Instance) bool {
		return i.State != "running"
	})
	for n := len(running); n < a.group.Size && !a.group.LaunchSuspended; n++ {
		a.launch()
	}
}

// wait lets Auto Scaling launch what is missing, and a kubelet that retries get through.
func (a *applier) wait() {
	a.fill()
	for _, i := range a.group.Instances {
		if a.cause.isRetried && a.cause.isGone(a.group) {
			i.Boot = Boot{}
		}
	}
}
