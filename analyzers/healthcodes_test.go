package analyzers

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
)

// vagueCodes name no cause, so the rule's own fix is all that there is to say.
var vagueCodes = []string{"InternalFailure", "Other", "Unknown"}

func codesOf[Code ~string](codes []Code) (names []string) {
	for _, code := range codes {
		names = append(names, string(code))
	}
	return names
}

var (
	groupCodes   = codesOf(ekstypes.NodegroupIssueCode("").Values())
	clusterCodes = codesOf(ekstypes.ClusterIssueCode("").Values())
)

// checkHealthCodes gives each code to a managed group whose nodes are Ready, and to one that has none.
func checkHealthCodes(t *testing.T, codes []string, fallbackRule string, give func(*account, []evidence.Issue)) {
	situations := map[string]func(*account){
		"ready":       func(*account) {},
		"audit":       (*account).audit,
		"no instance": (*account).empty,
	}
	for _, code := range codes {
		for name, change := range situations {
			t.Run(code+"/"+name, func(t *testing.T) {
				a := healthyAccount(t)
				a.group.Kind = evidence.ManagedCustomAMI
				change(a)
				give(a, []evidence.Issue{{Code: code, Message: "Words that no rule knows."}})
				report := Analyze(a.snapshot)
				at := slices.IndexFunc(report.Findings, func(f Finding) bool {
					return slices.ContainsFunc(f.Evidence, func(e Evidence) bool {
						return strings.HasPrefix(e.Text, code+": ")
					})
				})
				if at < 0 || report.Verdict == Healthy {
					t.Fatalf("the verdict is %s, with the findings %+v", report.Verdict, report.Findings)
				}
				fix := report.Findings[at].Fix
				if fix == "" || (fix == ruleByID(fallbackRule).fix && !slices.Contains(vagueCodes, code)) {
					t.Errorf("the code has no fix of its own: %q", fix)
				}
			})
		}
	}
}

func TestEveryHealthCodeOfAGroupHasAFix(t *testing.T) {
	checkHealthCodes(t, groupCodes, "group-unhealthy", func(a *account, issues []evidence.Issue) {
		a.group.Issues = evidence.Known(issues)
	})
}

func TestEveryHealthCodeOfAClusterHasAFix(t *testing.T) {
	checkHealthCodes(t, clusterCodes, "cluster-unhealthy", func(a *account, issues []evidence.Issue) {
		a.cluster.Issues = issues
	})
}

var (
	patternGroup = regexp.MustCompile(`\(\?:([^()]*)\)(\??)`)
	// spelledByEKS tells EKS's codes from those of EC2 and Karpenter, which share their patterns.
	spelledByEKS = regexp.MustCompile(`^(?:Source)?(?:Ec2|Iam|Asg|AmiId|AutoScalingGroup)[A-Z]\w+$`)
)

// alternativesOf spells out each branch of a pattern.
func alternativesOf(pattern string) (all []string) {
	group := patternGroup.FindStringSubmatch(pattern)
	if group == nil {
		return strings.Split(pattern, "|")
	}
	branches := strings.Split(group[1], "|")
	if group[2] != "" {
		branches = append(branches, "")
	}
	for _, branch := range branches {
		all = append(all, alternativesOf(strings.Replace(pattern, group[0], branch, 1))...)
	}
	return all
}

func TestEveryCodeInOurTablesIsTheSDKs(t *testing.T) {
	ofGroups := slices.Collect(maps.Keys(issueFixes))
	for _, failure := range slices.Concat(templateFailures, capacityFailures) {
		for _, word := range alternativesOf(failure.match.String()) {
			if spelledByEKS.MatchString(word) {
				ofGroups = append(ofGroups, word)
			}
		}
	}
	if !slices.Contains(ofGroups, "IamNodeRoleNotFound") {
		t.Error("the codes in the patterns were not found")
	}
	for _, code := range ofGroups {
		if !slices.Contains(groupCodes, code) {
			t.Errorf("%s is no NodegroupIssueCode", code)
		}
	}
	for _, code := range slices.Concat(fatalClusterIssues, interfaceIssues, slices.Collect(maps.Keys(clusterIssueFixes))) {
		if !slices.Contains(clusterCodes, code) {
			t.Errorf("%s is no ClusterIssueCode", code)
		}
	}
}
