package anonymize

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/redact"
)

// This file lists the names in a snapshot's fields, and decides which names need a stand-in: a numbered word, such as
// cluster1, that replaces the name in an anonymized snapshot.

// category is a kind of name. Its value is the format of its stand-ins. A stand-in is one word, because a name
// may be part of a variable's name.
type category string

func (c category) standIn(number int) string { return fmt.Sprintf(string(c), number) }

const (
	accountIDs   category = "%012d"
	endpointIDs  category = "%032d"
	clusterNames category = "cluster%d"
	groupNames   category = "group%d"
	roleNames    category = "role%d"
	// poolProfileNames keeps the shape by which Karpenter's own profiles are known.
	poolProfileNames category = "profile_%06d"
	otherNames       category = "name%d"
	hostNames        category = "host%d"
)

// categories lists every category. A name that is in several gets the stand-in of the first.
var categories = []category{
	accountIDs, endpointIDs, clusterNames, groupNames, poolProfileNames, roleNames, otherNames, hostNames,
}

// nameList holds names by their category, in the order in which they are numbered.
type nameList map[category][]string

// namesInFields returns the names in the snapshot's fields. Their order depends only on the snapshot's content.
func namesInFields(snapshot *evidence.Snapshot) nameList {
	names := nameList{}
	for _, cluster := range snapshot.Clusters {
		names.addCluster(cluster)
	}
	// A gap records something that could not be read. It may name an account too.
	for _, gap := range snapshot.Gaps {
		names.add(accountIDs, gap.Account)
	}
	return names
}

func (l nameList) add(category category, names ...string) {
	l[category] = append(l[category], names...)
}

func (l nameList) addOwner(owner evidence.Owner) {
	if owner.Stack != "" {
		l.add(otherNames, owner.Stack, owner.LogicalID)
		l.add(groupNames, owner.Group)
	}
}

func (l nameList) addCluster(cluster evidence.Cluster) {
	l.addOwner(cluster.Owner)
	owners := cluster.VPC.Owners()
	for _, id := range lists.SortedKeys(owners) {
		l.addOwner(owners[id])
	}
	for _, arn := range lists.SortedKeys(cluster.Roles) {
		l.addOwner(cluster.Roles[arn].Owner)
	}
	l.add(accountIDs, cluster.Account)
	l.add(clusterNames, cluster.Name)
	for _, name := range lists.SortedKeys(cluster.Profiles) {
		if awsname.IsKarpenterProfile(name) {
			l.add(poolProfileNames, name)
		}
		l.add(roleNames, name)
	}
	l.add(otherNames, lists.SortedKeys(cluster.KeyPairs)...)
	for _, id := range lists.SortedKeys(cluster.Images) {
		if image := cluster.Images[id]; !image.EKSOptimized.Known { // The name of a vendor's AMI stays.
			l.add(otherNames, image.Name)
		}
	}
	for _, arn := range lists.SortedKeys(cluster.Roles) {
		l.add(otherNames, slices.Sorted(maps.Values(cluster.Roles[arn].DeniedBy))...)
	}
	for _, group := range cluster.Groups {
		l.addGroup(group)
	}
}

func (l nameList) addGroup(group evidence.Group) {
	l.add(groupNames, group.Name)
	l.add(otherNames, group.ScalingGroup)
	l.addOwner(group.Owner)
	for _, template := range templatesOf(group) {
		l.add(otherNames, template.Name, template.KeyName)
		l.add(roleNames, template.Profile.Value)
		l.addOwner(template.Owner)
	}
	for _, instance := range group.Instances.Value {
		if node := instance.Node.Value; node != nil && !strings.Contains(node.Name, ".") {
			l.add(hostNames, node.Name)
		}
		l.add(roleNames, instance.Profile.Value)
		if instance.Machine != nil {
			l.add(clusterNames, instance.Machine.ClusterName)
		}
	}
}

func templatesOf(g evidence.Group) []evidence.Template {
	all := slices.Clone(g.OtherTemplates)
	for _, template := range []*evidence.Template{g.UserTemplate, g.NextTemplate} {
		if template != nil {
			all = append(all, *template)
		}
	}
	return all
}

// wordPattern matches one word of a name, such as Node or Role in NodeRole.
var wordPattern = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// isGeneric reports whether a name identifies no one. Such a name is kept, because the same words are also in
// commands, settings and the log lines that rules read.
func (c category) isGeneric(name string) bool {
	isMasked := strings.Contains(name, evidence.Mask)
	switch c {
	case accountIDs, endpointIDs:
		isStandIn := strings.HasPrefix(name, "00000000")
		return name == "" || isStandIn || eksRegistries[name]
	case hostNames:
		// A host's name is replaced in every text, so it must not be a word that a message may hold too.
		const shortestHostName = 4
		return isMasked || len(name) < shortestHostName || hasOnlyCommonWords(name) || awsLabel.MatchString(name)
	}
	isGenericWord := func(word string) bool { return genericWords[strings.ToLower(word)] }
	return isMasked || strings.HasPrefix(name, "AWSServiceRoleFor") || allWordsAre(name, isGenericWord)
}

func hasOnlyCommonWords(text string) bool { return allWordsAre(text, redact.IsCommonWord) }

// allWordsAre reports whether every word of three letters or more passes the test.
func allWordsAre(text string, passes func(word string) bool) bool {
	const shortestWord = 3
	for _, word := range wordPattern.FindAllString(text, -1) {
		if len(word) >= shortestWord && !passes(word) {
			return false
		}
	}
	return true
}

var genericWords = lex.Set(`
	access account add address after agent all amazon amazonaws amd ami and api apiserver application are args
	arm auth authority auto aws bash been before beta bin boot bootstrap bottlerocket but call called can cannot
	cat certificate change changeme cidr class cloud cluster cni command compute config container containerd
	content control core could curl custom daemon data default defined demand did directory disk dns docker does
	done echo ecr eks else empty end endpoint env error etc example exec execute exit export extra failed fails
	false file flag flags for from gpu group groups has here host http https iam image info init instance
	internal into invalid ipv key kind kube kubelet kubernetes label labels launch lib line linux list local log
	machine main managed master max metadata mime missing mixed mode must name network new nil node nodeadm
	nodeconfig nodegroup nodepool nodes none not null nvidia off only opt output part placeholder plugin pod pods
	pool port powershell private profile proxy public pull ready register registry removed replace reserved role
	root run running runs runtime sandbox schedule script scripts self server service set settings should spec
	spot ssm start static status sts sudo system taint taints template test text that the then this time tmp todo
	token true type ubuntu undefined unknown user usr value var version vpc was when which will windows with
	without worker workers your`)
