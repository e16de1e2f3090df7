package status

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
)

// readAWS knows an object by its fields, as --query drops the key above it.
func (r *reading) readAWS(t *tree) bool {
	hasAny := func(keys ...string) bool { return slices.ContainsFunc(keys, t.has) }
	switch {
	case hasAny("nodegroupname", "nodegrouparn", "noderole") && hasAny("status", "health", "clustername"),
		t.key == "nodegroup" && hasAny("status", "health"):
		r.readNodegroup(t)
	case t.has("code") && t.has("message") && (t.has("resourceids") || isHealthCode(t.text("code"))):
		r.issues = append(r.issues, r.issue(t))
	case t.has("errorcode") && t.has("errormessage") && t.has("resourceids"):
		r.issues = append(r.issues, evidence.Issue{
			Code: t.text("errorcode"), Message: t.text("errormessage"),
			Resources: as[[]string](t.at("resourceids")), From: r.place(t.lineOf("errormessage")),
		})
	case t.has("activityid") || t.has("statuscode") && hasAny("statusmessage", "description", "cause"):
		r.readActivity(t)
	case hasAny("statereason", "launchtime") || t.has("instanceid") && t.has("state"):
		r.readInstance(t)
	case t.has("principalarn") && t.has("type"):
		entry := as[ekstypes.AccessEntry](t)
		r.addEntry(aws.ToString(entry.PrincipalArn), decode.AccessEntry(&entry))
		r.cluster.Name = cmp.Or(r.cluster.Name, aws.ToString(entry.ClusterName))
	case t.has("accessentries"):
		// The list has no types, and may be one page of several.
	case t.has("endpoint") && (t.key == "cluster" || hasAny("resourcesvpcconfig", "platformversion", "rolearn")):
		r.readCluster(t)
	default:
		return t.key == "issues" && len(t.kids) == 0
	}
	return true
}

func isHealthCode(code string) bool {
	return slices.Contains(ekstypes.NodegroupIssueCode("").Values(), ekstypes.NodegroupIssueCode(code))
}

func (r *reading) issue(t *tree) evidence.Issue {
	issue := decode.Issue(as[ekstypes.Issue](t))
	issue.From = r.place(t.lineOf("message", "code"))
	return issue
}

func (r *reading) addEntry(principal string, entry *evidence.AccessEntry) {
	if r.entries == nil {
		r.entries = map[string]*evidence.AccessEntry{}
	}
	r.entries[principal] = entry
}

func (r *reading) readCluster(t *tree) {
	r.cluster = decode.Cluster(new(as[ekstypes.Cluster](t)))
	// With no VPC to trace it through, and perhaps cut short, it proves nothing.
	r.cluster.Access = evidence.Fact[evidence.APIAccess]{}
	if isMasked(r.cluster.Name) {
		r.cluster.Name = ""
	}
}

func (r *reading) readNodegroup(t *tree) {
	described := as[ekstypes.Nodegroup](t)
	group := evidence.Group{Name: aws.ToString(described.NodegroupName)}
	decode.Nodegroup(&group, &described)
	// A copy that ends before its health does not show that there is no issue.
	issues := t.at("health", "issues")
	showsNone := issues != nil && (issues.exact != nil || r.showsEmptyList(issues))
	group.Issues.Value = nil
	for _, issue := range issues.items() {
		if issue.has("code") {
			group.Issues.Value = append(group.Issues.Value, r.issue(issue))
		}
	}
	group.Issues.Known = showsNone || len(group.Issues.Value) > 0
	r.groups = append(r.groups, group)
	r.cluster.Name = cmp.Or(r.cluster.Name, aws.ToString(described.ClusterName))
	if parsed, err := arn.Parse(t.text("nodegrouparn")); err == nil && !isMasked(parsed.Region) {
		r.cluster.Region = cmp.Or(r.cluster.Region, parsed.Region)
	}
}

func (r *reading) showsEmptyList(t *tree) bool {
	at := t.line - r.LinesAbove - 1
	return at >= 0 && at < len(r.lines) && strings.Contains(r.lines[at], "[]")
}

func (r *reading) readActivity(t *tree) {
	described := as[astypes.Activity](t)
	activity := decode.Activity(described)
	activity.From = r.place(t.lineOf("statusmessage", "description"))
	// The description repeats the message, and comes first in a copy that is cut short.
	if _, reason, found := strings.Cut(activity.Description, "Status Reason: "); found {
		activity.Message = cmp.Or(activity.Message, reason)
		activity.Status = cmp.Or(activity.Status, "Failed")
	}
	if r.activities == nil {
		r.activities = map[string][]evidence.Activity{}
	}
	name := aws.ToString(described.AutoScalingGroupName)
	r.activities[name] = append(r.activities[name], activity)
}

func (r *reading) readInstance(t *tree) {
	described := as[ec2types.Instance](t)
	if described.State == nil || described.State.Name == "" {
		// --query often puts the state's name in its place, or leaves it out.
		described.State = &ec2types.InstanceState{Name: ec2types.InstanceStateName(t.text("state"))}
	}
	instance := decode.Instance(described)
	instance.StateReason = cmp.Or(instance.StateReason, t.text("statereason"))
	// These two stand on both sides of the profile, so only with both is its absence known.
	if isWhole := t.has("hypervisor") && t.has("rootdevicename"); !isWhole || t.has("iaminstanceprofile") {
		instance.Profile.Known = instance.Profile.Value != ""
	}
	group := cmp.Or(instance.Tags.Value["eks:nodegroup-name"], instance.Tags.Value[poolLabel])
	instance.Tags = evidence.Fact[map[string]string]{} // posters prune them
	r.sightings = append(r.sightings, evidence.Sighting{Group: group, Instance: instance})
}

var (
	textRow     = regexp.MustCompile(`^(?:ACTIVITIES|NODEGROUP|ISSUES|RESERVATIONS|INSTANCES|ACCESSENTRY)\t`)
	tableStart  = regexp.MustCompile(`^\s*-{10,}\n\s*\|\s+Describe\w+\s+\|`)
	timeValue   = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\S+$`)
	principal   = regexp.MustCompile(`^arn:[\w-]+:iam::`)
	upperStatus = regexp.MustCompile(`^(?:ACTIVE|DEGRADED|\w+_FAILED|(?:CREAT|UPDAT|DELET)ING)$`)
)

// ReadCLIRows reads the AWS CLI's --output text or table, and says whether the text is that.
func (f *Facts) ReadCLIRows(text Text) bool {
	isTable := tableStart.MatchString(text.Body)
	if !isTable && !textRow.MatchString(text.Body) {
		return false
	}
	r := f.reading(text)
	root := r.textRows()
	if isTable {
		root = r.tableRows()
	}
	return r.visit(root, root)
}

// textRows names the values that their shape or place gives away. The CLI sorts them by name, and
// leaves out those that are not set.
func (r *reading) textRows() *tree {
	root := &tree{}
	object := root
	issue := &tree{}
	for i, line := range r.lines {
		row := strings.Split(strings.TrimSpace(line), "\t")
		number := r.LinesAbove + i + 1
		if len(row) < 2 {
			continue
		}
		last := row[len(row)-1]
		name := func(key string, pattern *regexp.Regexp) int {
			at := slices.IndexFunc(row, pattern.MatchString)
			if at > 0 {
				object.add(key, row[at], number)
			}
			return at
		}
		switch row[0] {
		case "ACTIVITIES":
			object = root.add(item, "", number)
			object.add("ActivityId", row[1], number)
			object.add("StatusCode", row[len(row)-1], number)
			if len(row) > 2 && strings.Contains(last, " ") {
				object.at("statuscode").value = row[len(row)-2]
				object.add("StatusMessage", last, number)
			}
		case "NODEGROUP":
			object = root.add("nodegroup", "", number)
			name("status", upperStatus)
			if at := name("nodeRole", principal); at > 0 && at+2 < len(row) {
				object.add("nodegroupArn", row[at+1], number)
				object.add("nodegroupName", row[at+2], number)
			}
		case "ISSUES":
			if !object.has("health") {
				object.add("health", "", number).add("issues", "", number)
			}
			issue = object.at("health", "issues").add(item, "", number)
			issue.add("code", row[1], number)
			issue.add("message", last, number)
			issue = issue.add("resourceIds", "", number)
		case "RESOURCEIDS":
			issue.add(item, last, number)
		case "INSTANCES":
			object = root.add(item, "", number)
			name("InstanceId", awsname.PostedInstanceID)
			name("LaunchTime", timeValue)
		case "STATE", "STATEREASON":
			object.add(row[0], last, number)
		case "ACCESSENTRY":
			object = root.add(item, "", number)
			if at := name("principalArn", principal); at > 0 && at+1 < len(row) {
				object.add("type", row[at+1], number)
			}
		}
	}
	return root
}

// tableRows reads nested boxes, whose depth is the count of bars at the margin. Under a box's title
// come either names beside their values, or a row of names above rows of values.
func (r *reading) tableRows() *tree {
	root := &tree{}
	open := []*tree{root}
	var list *tree
	var names []string
	isRow := func(i int) bool { return i >= 0 && i < len(r.lines) && len(cellsOf(r.lines[i])) > 0 }
	for i, line := range r.lines {
		cells := cellsOf(line)
		number := r.LinesAbove + i + 1
		line = strings.TrimSpace(line)
		depth := len(line) - len(strings.TrimLeft(line, "|"))
		isAlone := !isRow(i-1) && !isRow(i+1)
		switch top := open[len(open)-1]; {
		case len(cells) == 0 || depth < 2 || depth > maxDepth:
		case len(cells) == 1 && isAlone && titleWord.MatchString(cells[0]):
			open = open[:min(len(open), depth-1)]
			list = open[len(open)-1].box(cells[0], number)
			names = nil
			open = append(open, list.element(number))
		case names == nil && isAlone && !slices.ContainsFunc(cells, isValue):
			names = cells
		case len(names) == len(cells):
			if len(top.kids) > 0 {
				top = list.element(number)
				open[len(open)-1] = top
			}
			for at, name := range names {
				top.add(name, cells[at], number)
			}
		case len(cells) == 2:
			top.add(cells[0], cells[1], number)
		case list != nil:
			list.add(item, cells[0], number)
		}
	}
	return root
}

var titleWord = regexp.MustCompile(`^[A-Za-z]+$`)

func isValue(cell string) bool { return !titleWord.MatchString(cell) }

func cellsOf(line string) []string {
	inner := strings.Trim(strings.TrimSpace(line), "|")
	if !strings.Contains(line, "|") || strings.HasPrefix(inner, "+-") {
		return nil
	}
	cells := strings.Split(inner, "|")
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}

// box returns the field of a title, which the CLI repeats for each element of a list.
func (t *tree) box(title string, line int) *tree {
	if found := t.at(fold(title)); found != nil {
		return found
	}
	return t.add(title, "", line)
}

// element returns where a box's values go: a new element of a list, or else the field itself.
func (t *tree) element(line int) *tree {
	if slices.Contains([]string{"activities", "issues", "reservations", "instances", "tags"}, t.key) {
		return t.add(item, "", line)
	}
	return t
}
