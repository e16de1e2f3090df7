package analyzers

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
)

// stage is a rung of the ladder that a node climbs to join.
type stage int

const (
	stageLaunch stage = iota
	stageBoot
	stageUserData
	stageBootstrap
	stageNetwork
	stageAuth
	stageRegister
	stageReady
)

var stageNames = [...]string{"launch", "boot", "userdata", "bootstrap", "network", "auth", "register", "ready"}

func (s stage) String() string { return stageNames[s] }

// isOnNode says whether the stage depends on the node's own AMI and user data. Those are fixed at
// launch, so an instance that fails there must be replaced. The other stages depend on the account.
func (s stage) isOnNode() bool {
	return s == stageBoot || s == stageUserData || s == stageBootstrap || s == stageRegister
}

// rule is one cause, whichever evidence shows it. Each has a file, where it registers itself. A rule
// finds its cause in up to three ways: with check, checkUserData and signatures.
type rule struct {
	id    string
	stage stage
	// title is the cause in one line.
	title string
	// explain gives the background.
	explain string
	// fix says what to do, in general terms. A fault may have a more exact one.
	fix   string
	links []string
	// fixChanges is the launch template setting that the rule's fixes change, or nil.
	fixChanges *setting
	// symptoms holds the IDs of the rules whose findings can be consequences of this one.
	symptoms []string
	// fallback is set on a rule that reports a failure without its cause. It runs after the others.
	fallback fallback
	// cloudTrail says which CloudTrail events could have caused the fault. It may be nil.
	cloudTrail func(*pass) evidence.Lookup

	// check reads configuration and API status. It runs once for each instance, and once for the
	// group's next launch. It may be nil.
	check func(*pass)
	// checkUserData judges what a node will do with its user data. It reads nothing else, so that it can judge a
	// patched text too. The problems that replay itself reports under the rule's ID are added. It may be nil.
	checkUserData func(*boot.Plan) []boot.Problem
	// signatures are the log lines that prove the cause. The first that matches is reported.
	signatures []signature
}

func (r *rule) hasSymptom(other *rule) bool { return slices.Contains(r.symptoms, other.id) }

// rules is in the order of the stages, and by ID within one.
var rules []*rule

// register adds a rule to the list. Each rule's file calls it as the program starts.
func register(r rule) *rule {
	at, _ := slices.BinarySearchFunc(rules, &r, func(a, b *rule) int {
		return cmp.Or(cmp.Compare(a.stage, b.stage), cmp.Compare(a.id, b.id))
	})
	rules = slices.Insert(rules, at, &r)
	return &r
}

// ruleByID returns nil for an ID that this version does not know, as a later one's report may hold.
func ruleByID(id string) *rule {
	if at := slices.IndexFunc(rules, func(r *rule) bool { return r.id == id }); at >= 0 {
		return rules[at]
	}
	return nil
}

// Rules lists every rule, in the order of the stages.
func Rules() []Rule {
	described := make([]Rule, len(rules))
	for i, r := range rules {
		described[i] = Rule{
			ID:          r.id,
			Stage:       r.stage.String(),
			Title:       r.title,
			Explanation: r.explain,
			Fix:         r.fix,
			Links:       slices.Clone(r.links),
		}
	}
	return described
}

// userGuide links to a page of the Amazon EKS User Guide.
func userGuide(page string) string {
	return "https://docs.aws.amazon.com/eks/latest/userguide/" + page + ".html"
}
