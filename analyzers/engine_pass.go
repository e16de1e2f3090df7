package analyzers

import (
	"cmp"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// pass is all that a rule may read about one instance, or about a group's next launch.
type pass struct {
	snapshot *evidence.Snapshot
	cluster  *evidence.Cluster
	group    *evidence.Group
	// instance is nil for the next launch.
	instance *evidence.Instance
	// template is what the node is launched from, and nil where that is not known.
	template *evidence.Template
	launch   launch
	// os is the group's, else the node's own word, else what the user data is written for.
	os evidence.OS
	// userData is the text that the node runs, and plan its replay. Both are nil where it is not known.
	userData *evidence.Document
	plan     *boot.Plan
	// userText is the user's own text, where a fix goes, and userPlan its replay. Both may be nil.
	userText *evidence.Document
	userPlan *boot.Plan
	// logs is never nil.
	logs *logs.Journal
	// versionLine is the last line that states kubelet's version, or nil.
	versionLine *logs.Entry
	shared      *shared
	// healthyPeers, on the next launch, holds the joined instances that were launched just as it will be.
	healthyPeers []*pass
	// siblings, on the next launch, holds all of the group's instances.
	siblings []*pass

	rule   *rule
	faults []*fault
	// lacked holds, for each rule that was skipped, the fact that it lacked.
	lacked map[*rule]string
	// hints holds log errors that have not lasted long enough to be faults.
	hints []*fault
	state nodeState
}

// report records a fault of the running rule.
func (p *pass) report(f fault) { p.faults = append(p.faults, p.complete(f)) }

func (p *pass) complete(f fault) *fault {
	f.rule = p.rule
	f.pass = p
	f.severity = cmp.Or(f.severity, Error)
	if f.confidence == possible && f.severity == Error {
		f.severity = Warning
	}
	f.fix = cmp.Or(f.fix, p.rule.fix)
	inPlan(p, &f)
	f.fallback = cmp.Or(f.fallback, p.rule.fallback)
	locate(p, &f)
	f.changes = settingOf(&f)
	if f.recovery == "" {
		f.recovery = recoversByItself
		if s := p.rule.stage; s != stageLaunch && s != stageNetwork && s != stageAuth && s != stageReady {
			f.recovery = needsReplacing
		}
	}
	return &f
}

// skip records that the running rule lacked a fact, such as "the cluster's service CIDR".
func (p *pass) skip(fact string) {
	if p.lacked == nil {
		p.lacked = map[*rule]string{}
	}
	p.lacked[p.rule] = fact
}

// replay reads other user data, such as a patched text, as this node would.
func (p *pass) replay(document evidence.Document) *boot.Plan {
	var classKubelet string
	if p.group.Own != nil {
		classKubelet = p.group.Own.Kubelet
	}
	return boot.Replay(boot.Input{
		UserData:       document,
		OS:             p.launch.os,
		Kind:           p.group.Kind,
		Cluster:        p.cluster,
		AMIRelease:     p.launch.release,
		KubeletVersion: p.kubeletVersion(),
		ClassFamily:    p.group.OS,
		ClassKubelet:   classKubelet,
	})
}

// cite quotes a line of user data: from the user's own text, where that has the line.
func (p *pass) cite(origin boot.Origin) Evidence {
	cited := Evidence{Source: origin.Source, Line: origin.Line, Text: origin.Text, Offset: origin.Column, Length: origin.Width}
	if p.userText == nil || p.userData == nil || origin.Source != p.userData.Source || origin.Source == p.userText.Source {
		return cited
	}
	// EKS keeps the user's lines in order, so the nth copy of a line is the nth in their text too.
	earlier := 0
	for _, line := range lines(p.userData.Text)[:max(0, min(origin.Line-1, len(lines(p.userData.Text))))] {
		if line == origin.Text {
			earlier++
		}
	}
	for i, line := range lines(p.userText.Text) {
		if line != origin.Text {
			continue
		}
		if earlier == 0 {
			cited.Source = p.userText.Source
			cited.Line = i + 1
			break
		}
		earlier--
	}
	return cited
}

// lines splits a text, and drops the line ends.
func lines(text string) []string {
	return strings.Split(strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), "\n")
}

// node is the instance's Node, or nil.
func (p *pass) node() *evidence.Node {
	if p.instance == nil {
		return nil
	}
	return p.instance.Node.Value
}

// machine is what the node says of itself, or nil.
func (p *pass) machine() *evidence.Machine {
	if p.instance == nil {
		return nil
	}
	return p.instance.Machine
}

// isNext says whether the pass is about the group's next launch.
func (p *pass) isNext() bool { return p.instance == nil }

// offline says whether the evidence is one node's files, with no account behind them.
func (p *pass) offline() bool { return p.snapshot.Purpose == evidence.Files }

var (
	minorVersion       = regexp.MustCompile(`1\.\d+`)
	kubeletVersionLine = regexp.MustCompile(`(?:kubeletVersion="|Using kubelet version )v?(1\.\d+\.\d+)`)
)

func lastVersionLine(journal *logs.Journal) (last *logs.Entry) {
	for entry := range journal.Entries() {
		states := lex.Contains(entry.Message, "kubeletVersion=", "Using kubelet version")
		if states && entry.Speaker.Is(logs.Kubelet|logs.Script) && kubeletVersionLine.MatchString(entry.Message) {
			last = entry
		}
	}
	return last
}

// statedKubeletVersion is the node's version, as 1.31, where the node or its image states it.
func (p *pass) statedKubeletVersion() (version string, cited Evidence) {
	switch node, machine := p.node(), p.machine(); {
	case node != nil && node.KubeletVersion != "":
		version = node.KubeletVersion
		cited = field("Node "+node.Name, "kubeletVersion", node.KubeletVersion)
	case machine != nil && machine.KubeletVersion != "":
		version = machine.KubeletVersion
		cited = field(machine.Source, "kubelet --version", machine.KubeletVersion)
	case p.versionLine != nil:
		version = kubeletVersionLine.FindStringSubmatch(p.versionLine.Message)[1]
		cited = quote(p.versionLine)
	case p.launch.image.Version != "":
		version = p.launch.image.Version
		cited = field("image "+p.launch.imageID, "Name", p.launch.image.Name)
	case p.group.Kind == evidence.Managed:
		version = p.group.Version
		cited = field("node group "+p.group.Name, "version", p.group.Version)
	}
	return minorVersion.FindString(version), cited
}

// kubeletVersion is the stated version, else the cluster's. It is empty where neither is known.
func (p *pass) kubeletVersion() string {
	stated, _ := p.statedKubeletVersion()
	return cmp.Or(stated, minorVersion.FindString(p.cluster.Version))
}
