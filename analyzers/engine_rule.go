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

// rule is one cause, whichever evidence shows it. Each has a file, where it registers itself.
type rule struct {
	id    string
	stage stage
	// title is the cause in one line, explain the background, and fix what to do in general terms.
	title, explain, fix string
	links               []string
	// changes is the setting of the launch template that the rule's fixes change, if they do.
	changes *setting
	// symptoms names the rules whose findings an error of this rule explains.
	symptoms []string
	// fallback is set on a rule that reports a failure without its cause. It runs after the others.
	fallback fallback
	// check reads configuration and API status. It runs once for each instance, and once for the
	// group's next launch. It may be nil.
	check func(*pass)
	// review judges a boot plan, and reads nothing else, so that it can judge a patched text too.
	// The problems that replay itself met under the rule's ID are reported with its own. It may be nil.
	review func(*boot.Plan) []boot.Problem
	// blames names the resource at fault, and the changes that could have broken it. It may be nil.
	blames func(*pass) evidence.Lookup
	// signatures are the log lines that prove the rule. The first that holds is reported.
	signatures []signature
}

// rules is in the order of the stages, and by ID within one.
var rules []*rule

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

// Rule describes a cause.
type Rule struct {
	ID          string   `json:"id"`
	Stage       string   `json:"stage"`
	Title       string   `json:"title"`
	Explanation string   `json:"explanation"`
	Fix         string   `json:"fix"`
	Links       []string `json:"links,omitempty"`
}

// Rules lists every rule, in the order of the stages.
func Rules() []Rule {
	described := make([]Rule, len(rules))
	for i, r := range rules {
		described[i] = Rule{r.id, r.stage.String(), r.title, r.explain, r.fix, slices.Clone(r.links)}
	}
	return described
}

// userGuide links to a page of the Amazon EKS User Guide.
func userGuide(page string) string {
	return "https://docs.aws.amazon.com/eks/latest/userguide/" + page + ".html"
}
