package analyzers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/testkit/judge"
)

// kubelet's words, from pkg/kubelet/kubelet_node_status.go, pkg/volume/csi/csi_plugin.go and
// k8s.io/component-helpers/apimachinery/lease/controller.go.
const (
	cannotRegister = "Unable to register node with API server"
	// cannotGetNode is what a 403 leads to from 1.32, and createForbidden its stand-in under the
	// gate KubeletRegistrationGetOnExistsOnly.
	cannotGetNode   = cannotRegister + ", error getting existing node"
	createForbidden = cannotRegister + ", reason is forbidden"
	cannotGetLease  = "Failed to ensure lease exists, will retry"
	cannotGetCSI    = "Failed to contact API server when waiting for CSINode publishing"
)

func TestKubeletHasTheWordsThatWrapRefusals(t *testing.T) {
	program, err := os.ReadFile(judge.Find(t, "kubelet"))
	if err != nil {
		t.Fatal(err)
	}
	wanted := []string{cannotGetNode, cannotGetLease, cannotGetCSI}
	if bytes.Contains(program, []byte("KubeletRegistrationGetOnExistsOnly")) {
		wanted = append(wanted, createForbidden)
	}
	for _, words := range wanted {
		if !bytes.Contains(program, []byte(words)) {
			t.Errorf("kubelet does not say %q", words)
		}
	}
}

// answer is the API server's Status.
type answer struct {
	Code    int
	Message string
}

// registration holds the answers to the requests of a kubelet that starts.
type registration struct {
	name                         string
	create, node, lease, csiNode answer
}

func tryToRegister(t *testing.T, kube *judge.Kube, user judge.User, name, fields string) registration {
	t.Helper()
	ask := func(method, path, body string) (said answer) {
		status, text := kube.SendAs(t, user, method, path, body)
		if status >= http.StatusBadRequest {
			if err := json.Unmarshal([]byte(text), &said); err != nil {
				t.Fatal(err)
			}
		}
		said.Code = status
		return said
	}
	return registration{
		name:    name,
		create:  ask(http.MethodPost, "/api/v1/nodes", "{apiVersion: v1, kind: Node, "+fmt.Sprintf(fields, name)+"}"),
		node:    ask(http.MethodGet, "/api/v1/nodes/"+name, ""),
		lease:   ask(http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+name, ""),
		csiNode: ask(http.MethodGet, "/apis/storage.k8s.io/v1/csinodes/"+name, ""),
	}
}

func (r registration) failed(words string, said answer) string {
	return fmt.Sprintf("kubelet_node_status.go:113] %q err=%q node=%q", words, said.Message, r.name)
}

// laterRequests are logged by every version. kubelet takes a 404 for an object that it has yet to create.
func (r registration) laterRequests() (lease, csiNode []string) {
	if r.lease.Code != http.StatusNotFound {
		lease = []string{fmt.Sprintf(`controller.go:145] %q err=%q interval="7s"`, cannotGetLease, r.lease.Message)}
	}
	if r.csiNode.Code != http.StatusNotFound {
		csiNode = []string{"csi_plugin.go:884] " + cannotGetCSI + ": " + r.csiNode.Message}
	}
	return lease, csiNode
}

// journalOf repeats the messages for three minutes.
func journalOf(messages []string) []byte {
	var journal bytes.Buffer
	for try := range 26 {
		at := now.Add(time.Duration(try) * 7 * time.Second)
		for _, message := range messages {
			fmt.Fprintf(&journal, "%s host kubelet[7]: E%s.000001       7 %s\n", at.Format(time.Stamp),
				at.Format("0102 15:04:05"), message)
		}
	}
	return journal.Bytes()
}

func requireOnlyCause(t *testing.T, report *Report, rule string) {
	t.Helper()
	var causes []string
	for _, finding := range report.Findings {
		if finding.CausedBy == "" {
			causes = append(causes, string(finding.Severity)+" "+finding.Rule)
		}
	}
	if got := strings.Join(causes, ", "); got != "error "+rule {
		t.Errorf("the causes are %q, want an error of %s", got, rule)
	}
}

func TestRealRefusalsOfANode(t *testing.T) {
	const (
		ownName = "ip-10-0-64-9.us-west-2.compute.internal"
		plain   = "metadata: {name: %s}"
	)
	kube := judge.Kubernetes(t)
	var version struct{ Minor string }
	if _, text := kube.Send(t, http.MethodGet, "/version", ""); json.Unmarshal([]byte(text), &version) != nil {
		t.Fatalf("the version is %s", text)
	}
	servesNewKubelets := minorOf("1."+version.Minor) >= 32
	node := judge.User{Name: "system:node:" + ownName, Groups: []string{"system:bootstrappers", "system:nodes"}}
	for name, test := range map[string]struct {
		user         judge.User
		node, fields string
		rule         string
		// from132 is the rule, if the log of a later kubelet cannot show the cause.
		from132 string
		// inAuditLog says that the audit log's refusal alone names the cause.
		inAuditLog bool
	}{
		"a person's entry": {
			user: judge.User{Name: "arn:aws:sts::111122223333:assumed-role/app-node/i-0a1b2c3d4e5f60001"},
			node: ownName, fields: plain, rule: "access-entry-wrong-type",
		},
		"a person's user name": {
			user: judge.User{Name: "deployer", Groups: node.Groups},
			node: ownName, fields: plain, rule: "aws-auth-invalid",
		},
		"no system:nodes": {
			user: judge.User{Name: node.Name, Groups: []string{"system:bootstrappers"}},
			node: ownName, fields: plain, rule: "aws-auth-invalid",
		},
		"another name": {user: node, node: "worker-7", fields: plain, rule: "node-name-mismatch", inAuditLog: true},
		"a forbidden label": {
			user:       node,
			node:       ownName,
			fields:     "metadata: {name: %s, labels: {node-restriction.kubernetes.io/team: web}}",
			rule:       "kubelet-label-invalid",
			from132:    "registration-failed",
			inAuditLog: true,
		},
		"a duplicate taint": {
			user: node, node: ownName,
			fields: plain + ", spec: {taints: [{key: a, value: b, effect: NoSchedule}, {key: a, value: c, effect: NoSchedule}]}",
			rule:   "kubelet-taint-invalid", inAuditLog: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := tryToRegister(t, kube, test.user, test.node, test.fields)
			t.Logf("%+v", r)
			check := func(wording, rule string, messages ...string) {
				if len(messages) == 0 {
					return
				}
				t.Run(wording, func(t *testing.T) {
					t.Chdir(t.TempDir())
					if err := os.WriteFile("kubelet.log", journalOf(messages), 0o600); err != nil {
						t.Fatal(err)
					}
					requireOnlyCause(t, analyzeFiles(t, []string{"kubelet.log"}, inputs.Facts{}), rule)
				})
			}
			lease, csiNode := r.laterRequests()
			later := slices.Concat(lease, csiNode)
			check("unstructured", test.rule,
				fmt.Sprintf("kubelet_node_status.go:93] Unable to register node %q with API server: %s", r.name,
					r.create.Message))
			check("before 1.32", test.rule, append(later, r.failed(cannotRegister, r.create))...)
			check("the lease alone", test.rule, lease...)
			check("the CSINode alone", test.rule, csiNode...)
			if r.create.Code == http.StatusForbidden && servesNewKubelets {
				check("from 1.32, the Node alone", cmp.Or(test.from132, test.rule), r.failed(cannotGetNode, r.node))
				check("from 1.32", cmp.Or(test.from132, test.rule), append(later, r.failed(cannotGetNode, r.node))...)
				check("from 1.32 with the gate", test.rule, append(later, r.failed(createForbidden, r.create))...)
			}
			if test.inAuditLog {
				a := healthyAccount(t)
				a.first().Node = evidence.Known[*evidence.Node](nil)
				a.cluster.Refusals = evidence.Known([]evidence.Refusal{
					{At: now, Instance: a.first().ID, Node: r.name, Code: r.create.Code, Message: r.create.Message},
				})
				if r.create.Code == http.StatusForbidden {
					a.logs(fmt.Sprintf("%q err=%q", cannotGetNode, r.node.Message))
				}
				requireOnlyCause(t, Analyze(a.snapshot), test.rule)
			}
		})
	}
	// This comes last, as it leaves a Node.
	if sound := tryToRegister(t, kube, node, ownName, plain); sound.create.Code != http.StatusCreated || sound.node.Code != http.StatusOK {
		t.Errorf("a sound node is refused: %+v", sound)
	}
}
