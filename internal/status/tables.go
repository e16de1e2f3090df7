package status

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/paste"
)

// Rows are known by their shape, as posts lose headings, columns and the spaces that aligned them.
var (
	heading = regexp.MustCompile(`^(?:(?:NAMESPACE|NAME|LAST SEEN)\s+[A-Z]|Events:|Conditions:|Type\s+(?:Reason|Status)\b|[- ]+$)`)
	nodeRow = regexp.MustCompile(`^(?:node/)?(\S+)\s+(Ready|NotReady|Unknown)(?:,SchedulingDisabled)?(?:\s+(.*))?$`)
	podRow  = regexp.MustCompile(`^(?:\S+\s+)?(?:pod/)?(\S+)\s+(\d+)/(\d+)\s+([A-Z][\w:/]+)(?:\s+(\d+))?(.*)$`)
	csrRow  = regexp.MustCompile(`^(?:\S+/)?((?:node-)?csr-\S+)\s+(.*)\s(Pending|Approved\S*|Denied\S*)$`)
	// claimRow has an instance type, or else no more than a state and an age.
	claimRow = regexp.MustCompile(`^(?:\S+/)?(\S+)\s+([a-z][a-z\d-]*\.(?:\d*x?large|metal\S*|medium|small|micro|nano)\s.*)$`)
	readyRow = regexp.MustCompile(`^(?:\S+/)?(\S+)\s+(?:(\S+)\s+\d+\s+)?(True|False|Unknown)\s+(\d\w*)(?:\s.*)?$`)

	ageValue     = regexp.MustCompile(`^(?:\d+[ydhms])+$`)
	versionValue = regexp.MustCompile(`\bv1\.\d+\.\d+\S*`)
	nodeName     = regexp.MustCompile(`^(?:ip-|` + awsname.PostedInstanceIDPattern + `|fargate-)\S*$|\.internal$`)
	systemName   = regexp.MustCompile(`Amazon Linux \d+|Bottlerocket|Ubuntu|Windows`)
)

// table is the output of kubectl get, or a table of kubectl describe without the rest.
type table struct {
	*reading
	// columns is the last heading.
	columns []string
	// issued holds, for each requestor, the age of its newest certificate.
	issued map[string]time.Duration
}

// ReadTables reads kubectl's tables, and says whether the text is mostly those.
func (f *Facts) ReadTables(text Text) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(text.Body), "\n")
	probe := table{reading: new(Facts).reading(Text{Body: first, Command: text.Command}), issued: map[string]time.Duration{}}
	if _, isEvent := eventIn(first, 0); !isEvent && !isFiller(first) && !probe.row(first, 0) {
		return false
	}
	t := table{reading: f.reading(text), issued: map[string]time.Duration{}}
	rows := 0
	others := 0
	for i, line := range t.lines {
		line = strings.Trim(line, " \t`")
		_, isEvent := eventIn(line, 0)
		switch {
		case strings.HasPrefix(line, "NAME"):
			t.columns = strings.Fields(line)
		case isEvent || isFiller(line):
		case t.row(line, t.LinesAbove+i+1):
			rows++
		default:
			others++
		}
	}
	t.requests = slices.DeleteFunc(t.requests, func(request evidence.CSR) bool {
		age, isIssued := t.issued[request.Requestor]
		return isIssued && age <= request.Waited.Value
	})
	o := t.object(&tree{}, true)
	// Events of pods and nodes alone are a log.
	isNoLog := func(e event) bool { return e.isKarpenters() || e.from == "" && e.reason == "MissingIAMPermissions" }
	switch {
	case kindOfConditions(o.conditions) == "Node":
		t.readNode(o)
	case t.readCrashLoop(o.events):
	case rows > 0 || slices.ContainsFunc(o.events, isNoLog):
		t.readEvents(o.events, "")
	default:
		return false
	}
	return others <= rows+len(o.events)
}

func isFiller(line string) bool {
	return line == "" || heading.MatchString(line) || paste.IsElision(line)
}

func (t *table) row(line string, number int) bool {
	if row := nodeRow.FindStringSubmatch(line); row != nil && t.isNode(row) {
		t.node(row, number)
	} else if row := podRow.FindStringSubmatch(line); row != nil {
		t.pod(row, number)
	} else if row := csrRow.FindStringSubmatch(line); row != nil {
		t.request(row, number)
	} else if row := claimRow.FindStringSubmatch(line); row != nil && ageIn(row[2]).Known {
		t.claim(row[1], strings.Fields(row[2]))
	} else if row := readyRow.FindStringSubmatch(line); row != nil {
		return t.karpenterObject(row, number)
	} else {
		row := conditionRow.FindStringSubmatch(line)
		return row != nil && (strings.HasSuffix(row[1], "Ready") || conditionKinds[row[1]] == "Node" || rowTime.MatchString(line))
	}
	return true
}

func ageIn(columns string) evidence.Fact[time.Duration] {
	for column := range strings.FieldsSeq(columns) {
		if ageValue.MatchString(column) {
			return evidence.Known(logs.ParseAge(column))
		}
	}
	return evidence.Fact[time.Duration]{}
}

func (t *table) isNode(row []string) bool {
	isListed := slices.Contains(t.columns, "ROLES") || slices.Contains(t.columns, "VERSION")
	return isListed || versionValue.MatchString(row[3]) || nodeName.MatchString(row[1])
}

func (t *table) node(row []string, number int) {
	if strings.HasPrefix(row[1], "fargate-") {
		return
	}
	in := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: row[1]}}
	in.Status.NodeInfo.KubeletVersion = versionValue.FindString(row[3])
	in.Status.NodeInfo.OSImage = systemName.FindString(row[3])
	node := decode.Node(&in)
	// NotReady stands for False and for Unknown alike.
	if node.Ready.From = t.place(number); row[2] == "Ready" {
		node.Ready.Status = "True"
	}
	t.addNode("", evidence.Instance{}, node)
}

func (t *table) pod(row []string, number int) {
	daemonSet := daemonSetOf(row[1])
	if daemonSet == "" || row[4] == "Terminating" {
		return
	}
	pod := evidence.Pod{Name: row[1], DaemonSet: daemonSet, Ready: row[2] == row[3], From: t.place(number)}
	pod.Restarts, _ = strconv.Atoi(row[5])
	if row[4] != "Running" {
		pod.Reason = strings.TrimPrefix(row[4], "Init:")
	}
	t.addPod(nodeAmong(strings.Fields(row[6])), pod, nil)
}

func nodeAmong(columns []string) string {
	if at := slices.IndexFunc(columns, nodeName.MatchString); at >= 0 {
		return columns[at]
	}
	return ""
}

func (t *table) request(row []string, number int) {
	in := csr{ObjectMeta: metav1.ObjectMeta{Name: row[1]}}
	for column := range strings.FieldsSeq(row[2]) {
		switch {
		case ageValue.MatchString(column) || column == "<none>":
		case strings.Contains(column, "/") && !strings.Contains(column, ":"):
			in.Spec.SignerName = column
		default:
			in.Spec.Username = column
		}
	}
	age := ageIn(row[2])
	if newest, seen := t.issued[in.Spec.Username]; strings.Contains(row[3], "Issued") && (!seen || age.Value < newest) {
		t.issued[in.Spec.Username] = age.Value
	}
	t.addRequest(in, row[3], age, number)
}

func (t *table) claim(name string, columns []string) {
	c := claimed{name: name, node: nodeAmong(columns), isReady: slices.Contains(columns, "True")}
	for _, column := range columns {
		if strings.HasPrefix(column, "aws://") {
			c.instance = awsname.PostedInstanceID.FindString(column)
		}
	}
	t.addClaim(c)
}

// karpenterObject reads a row that has little but its READY column.
func (t *table) karpenterObject(row []string, number int) bool {
	command := strings.ToLower(t.Command + " " + row[0])
	kind := ""
	switch {
	case row[2] != "" && (slices.Contains(t.columns, "NODECLASS") || strings.Contains(command, "nodepool")):
		kind = "NodePool"
	case slices.Contains(t.columns, "ZONE"):
		kind = "NodeClaim"
	case strings.Contains(command, "nodeclass") || strings.Contains(command, "ec2nc"):
		kind = "EC2NodeClass"
	default:
		return false
	}
	t.conditions = append(t.conditions, evidence.Condition{
		Object: kind + "/" + cmp.Or(row[1], unnamed), Type: "Ready", Status: row[3],
		Lasted: ageIn(row[4]), From: t.place(number),
	})
	return true
}
