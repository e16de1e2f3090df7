package anonymize

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// category is a kind of name, and the format of its stand-ins. Those are single words, as a name
// may be part of a variable's.
type category string

const (
	account  category = "%012d"
	endpoint category = "%032d"
	cluster  category = "cluster%d"
	group    category = "group%d"
	role     category = "role%d"
	// poolProfile keeps the shape by which Karpenter's own profiles are known.
	poolProfile category = "profile_%06d"
	other       category = "name%d"
	host        category = "host%d"
)

var categories = []category{account, endpoint, cluster, group, poolProfile, role, other, host}

const nameInText = `["']?([A-Za-z0-9][\w-]*)(?:["'\s,;\\]|$)`

// mentions find names in text, as files given offline come with no API's answer. A pattern is
// tried only on a text that has its literal.
var mentions = []struct {
	category category
	has      string
	pattern  *regexp.Regexp
}{
	{account, "arn:", regexp.MustCompile(`arn:aws[\w-]*:[\w-]*:[\w-]*:(\d{12}):`)},
	{endpoint, "oidc", regexp.MustCompile(`/id/([0-9A-F]{32})\b`)},
	{other, "s3", regexp.MustCompile(`(?:s3://|:s3:::|(?://|\s)s3[.-][\w.-]*amazonaws\.com/|` +
		`-[bB]ucket(?:Name)?[ =])([a-z0-9][a-z0-9.-]+[a-z0-9])`)},
	{other, "bucket", regexp.MustCompile(`(?i:bucket(?:_?name)?["']? *[=:] *|-bucket(?:name)? )` + nameInText)},
	{host, "://", regexp.MustCompile(`https?://(?:[^/\s@]*@)?([A-Za-z][\w-]*)(?:[:/"'\s]|$)`)},
	{host, "]: ", regexp.MustCompile(`(?m)^(?:\w{3} [ \d]\d [\d:.]{8,}|\d{4}-\d\d-\d\dT\S+) ` +
		`([\w-]+) [\w.-]+\[\d+\]: `)},
	{host, "hostname", regexp.MustCompile(`(?i:hostname(?:-override)?["']? *[=:] *|` +
		`set-hostname +|hostname-override +)` + nameInText)},
	{host, "node=", regexp.MustCompile(`\bnode="([\w-]+)"`)},
	{endpoint, ".eks", regexp.MustCompile(`\b([0-9A-Fa-f]{32})\.(?:\w+\.[\w-]+\.` + awsname.EndpointDomainPattern + `|\w+\.eks-cluster\.|eks-cluster\.)`)},
	{cluster, "bootstrap.sh", regexp.MustCompile(`(?m)^[^#\n]*/bootstrap\.sh["',]* +` + nameInText)},
	{cluster, "cluster", regexp.MustCompile(`(?i:cluster[-_]?name["']? *[=:] *|-(?:eks)?cluster-?name +)` + nameInText)},
	{cluster, "cluster", regexp.MustCompile(`(?:\bcluster:\s+(?:\w+: \S+\s+)*?name: *|"cluster": ?\{"name": ?|kubernetes\.io/cluster/|:cluster/)` + nameInText)},
	{group, "node", regexp.MustCompile(`(?:/nodegroup|/nodegroup-name|/nodepool)["']? *[=:] *` + nameInText)},
	{role, "arn:", regexp.MustCompile(`:(?:(?:role|instance-profile)/(?:[\w+=.@-]+/)*|assumed-role/)([\w+=.@-]*\w)`)},
	{other, ":policy/", regexp.MustCompile(`:\d{12}:policy/(?:[\w+=.@-]+/)*([\w+=.@-]*\w)`)},
	{other, "arn:", regexp.MustCompile(`:(?:user/(?:[\w+=.@-]+/)*|(?:role|instance-profile)/)([\w+=.@-]*\w)`)},
}

// collect returns the names in an order that depends on the snapshot's content alone.
func collect(snapshot *evidence.Snapshot) map[category][]string {
	found := map[category][]string{}
	add := func(c category, names ...string) { found[c] = append(found[c], names...) }
	addOwner := func(owner evidence.Owner) {
		if owner.Stack != "" {
			add(other, owner.Stack, owner.LogicalID)
			add(group, owner.Group)
		}
	}
	for _, c := range snapshot.Clusters {
		addOwner(c.Owner)
		owners := c.VPC.Owners()
		for _, id := range slices.Sorted(maps.Keys(owners)) {
			addOwner(owners[id])
		}
		for _, arn := range slices.Sorted(maps.Keys(c.Roles)) {
			addOwner(c.Roles[arn].Owner)
		}
		add(account, c.Account)
		add(cluster, c.Name)
		for _, name := range slices.Sorted(maps.Keys(c.Profiles)) {
			if awsname.IsKarpenterProfile(name) {
				add(poolProfile, name)
			}
			add(role, name)
		}
		add(other, slices.Sorted(maps.Keys(c.KeyPairs))...)
		for _, id := range slices.Sorted(maps.Keys(c.Images)) {
			if !c.Images[id].EKSOptimized.Known {
				add(other, c.Images[id].Name)
			}
		}
		for _, arn := range slices.Sorted(maps.Keys(c.Roles)) {
			add(other, slices.Sorted(maps.Values(c.Roles[arn].DeniedBy))...)
		}
		for _, g := range c.Groups {
			add(group, g.Name)
			add(other, g.ScalingGroup)
			addOwner(g.Owner)
			for _, template := range templates(g) {
				add(other, template.Name, template.KeyName)
				add(role, template.Profile.Value)
				addOwner(template.Owner)
			}
			for _, instance := range g.Instances.Value {
				if node := instance.Node.Value; node != nil && !strings.Contains(node.Name, ".") {
					add(host, node.Name)
				}
				add(role, instance.Profile.Value)
				if instance.Machine != nil {
					add(cluster, instance.Machine.ClusterName)
				}
			}
		}
	}
	for _, gap := range snapshot.Gaps {
		add(account, gap.Account)
	}
	return found
}

func templates(g evidence.Group) []evidence.Template {
	all := slices.Clone(g.Others)
	for _, template := range []*evidence.Template{g.Own, g.Next} {
		if template != nil {
			all = append(all, *template)
		}
	}
	return all
}

func findMentions(text string, found map[category]map[string]bool) {
	lower := strings.ToLower(text)
	for _, m := range mentions {
		if !strings.Contains(lower, m.has) {
			continue
		}
		for _, match := range m.pattern.FindAllStringSubmatch(text, -1) {
			found[m.category][match[1]] = true
		}
	}
	for _, match := range accountsIn(text) {
		found[account][strings.ReplaceAll(text[match[0]:match[1]], "-", "")] = true
	}
}

var word = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// isGeneric says whether a name identifies no one. Such a name stays, as the same words are also
// commands, settings and the log lines that rules read.
func (c category) isGeneric(name string) bool {
	if c == account || c == endpoint {
		return name == "" || strings.HasPrefix(name, "00000000") || registries[name]
	}
	if c == host {
		// A host's name is replaced in all text, where it must not take a word of a message with it.
		return len(name) < 4 || allCommon(name) || awsLabel.MatchString(name) || strings.Contains(name, evidence.Mask)
	}
	if strings.HasPrefix(name, "AWSServiceRoleFor") || strings.Contains(name, evidence.Mask) {
		return true
	}
	for _, w := range word.FindAllString(name, -1) {
		if len(w) > 2 && !vocabulary[strings.ToLower(w)] {
			return false
		}
	}
	return true
}

var vocabulary = lex.Set(`
	access account add address after agent all amazon amazonaws amd ami and api apiserver application are args arm auth authority auto aws
	bash been before beta bin boot bootstrap bottlerocket but call called can cannot cat certificate change changeme cidr class cloud cluster
	cni command compute config container containerd content control core could curl custom daemon data default defined demand did directory
	disk dns docker does done echo ecr eks else empty end endpoint env error etc example exec execute exit export extra failed fails false file
	flag flags for from gpu group groups has here host http https iam image info init instance internal into invalid ipv key kind kube kubelet
	kubernetes label labels launch lib line linux list local log machine main managed master max metadata mime missing mixed mode must name
	network new nil node nodeadm nodeconfig nodegroup nodepool nodes none not null nvidia off only opt output part placeholder plugin pod pods
	pool port powershell private profile proxy public pull ready register registry removed replace reserved role root run running runs runtime
	sandbox schedule script scripts self server service set settings should spec spot ssm start static status sts sudo system taint taints
	template test text that the then this time tmp todo token true type ubuntu undefined unknown user usr value var version vpc was when which
	will windows with without worker workers your`)
