package status

// This file reads the tables that kubectl get prints for Nodes, pods, certificate signing requests and Karpenter's
// objects, and the tables of conditions and events in kubectl describe.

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
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/paste"
)

// A row is recognised by its shape, because a post may have lost its heading, some columns, or their alignment.
var (
	// heading matches "NAME  STATUS", "Events:", "Type  Reason" or a line of dashes.
	heading = regexp.MustCompile(`^(?:(?:NAMESPACE|NAME|LAST SEEN)\s+[A-Z]|Events:|Conditions:|` +
		`Type\s+(?:Reason|Status)\b|[- ]+$)`)
	// nodeRow matches "ip-10-0-1-5.ec2.internal  NotReady  <none>  5m  v1.33.0".
	nodeRow = regexp.MustCompile(`^(?:node/)?(\S+)\s+(Ready|NotReady|Unknown)(?:,SchedulingDisabled)?(?:\s+(.*))?$`)
	// podRow matches "kube-system  aws-node-x7k2p  1/2  CrashLoopBackOff  6  9m".
	podRow = regexp.MustCompile(`^(?:\S+\s+)?(?:pod/)?(\S+)\s+(\d+)/(\d+)\s+([A-Z][\w:/]+)(?:\s+(\d+))?(.*)$`)
	// csrRow matches "csr-x7k2p  5m  kubernetes.io/kubelet-serving  system:node:ip-10-0-1-5  Pending".
	csrRow = regexp.MustCompile(`^(?:\S+/)?((?:node-)?csr-\S+)\s+(.*)\s(Pending|Approved\S*|Denied\S*)$`)
	// claimRow matches a NodeClaim that has an instance type: "default-x7k2p  m5.large  us-east-1a  Unknown  5m".
	claimRow = regexp.MustCompile(`^(?:\S+/)?(\S+)\s+` +
		`([a-z][a-z\d-]*\.(?:\d*x?large|metal\S*|medium|small|micro|nano)\s.*)$`)
	// readyRow matches Karpenter's other rows: "default  False  5m", or a pool's "default  my-class  0  False  5m".
	readyRow = regexp.MustCompile(`^(?:\S+/)?(\S+)\s+(?:(\S+)\s+\d+\s+)?(True|False|Unknown)\s+(\d\w*)(?:\s.*)?$`)

	// ageValue matches "2d3h".
	ageValue = regexp.MustCompile(`^(?:\d+[ydhms])+$`)
	// versionValue matches "v1.33.0-eks-802817d".
	versionValue = regexp.MustCompile(`\bv1\.\d+\.\d+\S*`)
	// nodeName matches "ip-10-0-1-5", an instance ID, or any name that ends in ".internal".
	nodeName = regexp.MustCompile(`^(?:ip-|` + awsname.PostedInstanceIDPattern + `|fargate-)\S*$|\.internal$`)
	// systemName matches the OS in a wide row, such as "Amazon Linux 2023".
	systemName = regexp.MustCompile(`Amazon Linux \d+|Bottlerocket|Ubuntu|Windows`)
)

// tableReader reads the output of kubectl get, or a table of kubectl describe that was copied alone.
type tableReader struct {
	*textReader
	// columns holds the words of the last heading.
	columns []string
	// issued maps each requestor to the age of the newest certificate that was issued to it.
	issued map[string]time.Duration
}

func (f *Facts) newTableReader(text Text) *tableReader {
	return &tableReader{textReader: f.newReader(text), issued: map[string]time.Duration{}}
}

// ReadTables reads kubectl's tables, and reports whether the text is mostly such tables.
func (f *Facts) ReadTables(text Text) bool {
	if !startsAsTable(text) {
		return false
	}
	t := f.newTableReader(text)
	var rowCount, otherCount int
	for i, line := range t.lines {
		line = strings.Trim(line, " \t`")
		_, isEvent := eventIn(line, 0)
		switch {
		case strings.HasPrefix(line, "NAME"):
			t.columns = strings.Fields(line)
		case isEvent || isFiller(line):
			continue
		case t.readRow(line, t.LinesAbove+i+1):
			rowCount++
		default:
			otherCount++
		}
	}
	// A pending request does not matter if its node has got a certificate after it.
	t.requests = slices.DeleteFunc(t.requests, func(request evidence.CSR) bool {
		age, isIssued := t.issued[request.Requestor]
		return isIssued && age <= request.Waited.Value
	})

	// The rows of conditions and events are read together, as those of one object with no other fields.
	obj := newObject(&tree{})
	t.addConditionRows(&obj)
	// A text with only the events of pods and nodes is left to be read as a log.
	isStatus := func(ev event) bool { return ev.isKarpenters() || ev.isListedPluginError() }
	switch {
	case kindOfConditions(obj.conditions) == "Node":
		t.readNode(obj)
	case t.readCrashLoop(obj.events):
		// The events were those of a failing network pod, and have been read.
	case rowCount > 0 || slices.ContainsFunc(obj.events, isStatus):
		t.readEvents(obj.events, "")
	default:
		return false
	}
	return otherCount <= rowCount+len(obj.events)
}

// startsAsTable reports whether the first line of a text can belong to a table.
func startsAsTable(text Text) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(text.Body), "\n")
	if _, isEvent := eventIn(first, 0); isEvent || isFiller(first) {
		return true
	}
	// What this reader finds is thrown away.
	trial := new(Facts).newTableReader(Text{Body: first, Command: text.Command})
	return trial.readRow(first, 0)
}

// isFiller reports whether a line of a table holds no data.
func isFiller(line string) bool {
	return line == "" || heading.MatchString(line) || paste.IsElision(line)
}

// readRow reads a line, and reports whether it is a row of a known table. number is the line's number in the file.
func (t *tableReader) readRow(line string, number int) bool {
	if row := nodeRow.FindStringSubmatch(line); row != nil && t.isNode(row[1], row[3]) {
		t.readNodeRow(row[1], row[2], row[3], number)
		return true
	}
	if row := podRow.FindStringSubmatch(line); row != nil {
		t.readPodRow(row, number)
		return true
	}
	if row := csrRow.FindStringSubmatch(line); row != nil {
		t.readCSRRow(row[1], row[2], row[3], number)
		return true
	}
	if row := claimRow.FindStringSubmatch(line); row != nil && ageIn(row[2]).Known {
		t.readClaimRow(row[1], strings.Fields(row[2]))
		return true
	}
	if row := readyRow.FindStringSubmatch(line); row != nil {
		return t.readReadyRow(row, number)
	}
	// A row of conditions is only counted here. ReadTables reads all of them together.
	if row := conditionRow.FindStringSubmatch(line); row != nil {
		condition := row[1]
		return strings.HasSuffix(condition, "Ready") || conditionKinds[condition] == "Node" || rowTime.MatchString(line)
	}
	return false
}

// ageIn returns the first age among the columns, such as "5m".
func ageIn(columns string) evidence.Fact[time.Duration] {
	for column := range strings.FieldsSeq(columns) {
		if ageValue.MatchString(column) {
			return evidence.Known(logs.ParseAge(column))
		}
	}
	return evidence.Fact[time.Duration]{}
}

// isNode reports whether a row with the status Ready or NotReady is about a Node.
func (t *tableReader) isNode(name, otherColumns string) bool {
	hasNodeHeading := slices.Contains(t.columns, "ROLES") || slices.Contains(t.columns, "VERSION")
	return hasNodeHeading || versionValue.MatchString(otherColumns) || nodeName.MatchString(name)
}

func (t *tableReader) readNodeRow(name, status, otherColumns string, number int) {
	if strings.HasPrefix(name, "fargate-") {
		return
	}
	listed := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	listed.Status.NodeInfo.KubeletVersion = versionValue.FindString(otherColumns)
	listed.Status.NodeInfo.OSImage = systemName.FindString(otherColumns)
	node := decode.Node(&listed)
	node.Ready.From = t.place(number)
	// kubectl prints NotReady for both False and Unknown, so only True can be told.
	if status == "Ready" {
		node.Ready.Status = "True"
	}
	t.addNode("", evidence.Instance{}, node)
}

// readPodRow reads a match of podRow, if the pod is one of the network's.
func (t *tableReader) readPodRow(row []string, number int) {
	const name, readyContainers, allContainers, status, restarts, otherColumns = 1, 2, 3, 4, 5, 6
	daemonSet := daemonSetOf(row[name])
	if daemonSet == "" || row[status] == "Terminating" {
		return
	}
	pod := evidence.Pod{
		Name:      row[name],
		DaemonSet: daemonSet,
		Ready:     row[readyContainers] == row[allContainers],
		From:      t.place(number),
	}
	pod.Restarts, _ = strconv.Atoi(row[restarts])
	if row[status] != "Running" {
		pod.Reason = strings.TrimPrefix(row[status], "Init:")
	}
	t.addPod(nodeAmong(strings.Fields(row[otherColumns])), pod, nil)
}

// nodeAmong returns the first of the columns that is a node's name, or "".
func nodeAmong(columns []string) string {
	if at := slices.IndexFunc(columns, nodeName.MatchString); at >= 0 {
		return columns[at]
	}
	return ""
}

// readCSRRow reads a certificate signing request. columns are those between its name and its state.
func (t *tableReader) readCSRRow(name, columns, state string, number int) {
	request := csr{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for column := range strings.FieldsSeq(columns) {
		switch {
		case ageValue.MatchString(column) || column == "<none>":
			continue
		case strings.Contains(column, "/") && !strings.Contains(column, ":"):
			request.Spec.SignerName = column // kubernetes.io/kubelet-serving
		default:
			request.Spec.Username = column // system:node:ip-10-0-1-5
		}
	}
	age := ageIn(columns)
	newest, hasOne := t.issued[request.Spec.Username]
	if strings.Contains(state, "Issued") && (!hasOne || age.Value < newest) {
		t.issued[request.Spec.Username] = age.Value
	}
	t.addRequest(request, state, age, number)
}

// readClaimRow reads a NodeClaim. The column READY is "True", and the column ID starts with "aws://".
func (t *tableReader) readClaimRow(name string, columns []string) {
	claim := nodeClaim{name: name, node: nodeAmong(columns), isReady: slices.Contains(columns, "True")}
	for _, column := range columns {
		if strings.HasPrefix(column, "aws://") {
			claim.instance = awsname.PostedInstanceID.FindString(column)
		}
	}
	t.addClaim(claim)
}

// readReadyRow reads a match of readyRow. It reports false unless the heading or the command shows which of
// Karpenter's kinds the row is about.
func (t *tableReader) readReadyRow(row []string, number int) bool {
	const name, class, status, age = 1, 2, 3, 4
	// The row itself may show the kind too, as in "ec2nodeclass.karpenter.k8s.aws/default".
	context := strings.ToLower(t.Command + " " + row[0])
	var kind string
	switch {
	case row[class] != "" && (slices.Contains(t.columns, "NODECLASS") || strings.Contains(context, "nodepool")):
		kind = "NodePool"
	case slices.Contains(t.columns, "ZONE"):
		kind = "NodeClaim"
	case lex.Contains(context, "nodeclass", "ec2nc"):
		kind = "EC2NodeClass"
	default:
		return false
	}
	t.conditions = append(t.conditions, evidence.Condition{
		Object: kind + "/" + cmp.Or(row[name], unnamed),
		Type:   "Ready",
		Status: row[status],
		Lasted: ageIn(row[age]),
		From:   t.place(number),
	})
	return true
}
