package analyzers

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"eksjoin-doctor/internal/evidence"
)

func (a *account) rewrite(old, with string) {
	a.userData(strings.Replace(a.template.UserData.Value.Text, old, with, 1))
}

var (
	_ = addExamples("cluster-identity-mismatch",
		accountExample{
			name: "recreated-cluster",
			want: []string{"error cluster-identity-mismatch patch"},
			change: func(a *account) {
				a.missing()
				a.rewrite("0123456789ABCDEF", "FEDCBA9876543210")
			},
		},
		accountExample{
			name: "second-ca",
			want: []string{"warning cluster-identity-mismatch patch"},
			says: []string{"two CAs"},
			change: func(a *account) {
				a.cluster.CA = withSecondCertificate(a.cluster.CA)
			},
		},
		accountExample{
			name:   "endpoint-in-lower-case-ok",
			change: func(a *account) { a.rewrite(endpoint, strings.ToLower(endpoint)) },
		},
	)
	_ = addExamples("cluster-dns-mismatch",
		accountExample{
			name: "written-on-the-node",
			want: []string{"error cluster-dns-mismatch confirmed"},
			change: func(a *account) {
				a.first().Machine = &evidence.Machine{Source: "i-1", ClusterDNS: []string{"10.100.0.10"}}
			},
		},
	)
	_ = addExamples("kubelet-flag-invalid",
		accountExample{
			name: "next-upgrade",
			want: []string{"warning kubelet-flag-invalid"},
			says: []string{"next upgrade"},
			change: func(a *account) {
				a.audit()
				a.rewrite("spec:\n", "spec:\n  kubelet: {flags: [--feature-gates=CPUManager=true]}\n")
			},
		},
		accountExample{name: "next-upgrade-in-a-diagnosis-ok", change: func(a *account) {
			a.rewrite("spec:\n", "spec:\n  kubelet: {flags: [--feature-gates=CPUManager=true]}\n")
		}},
	)
)

func withSecondCertificate(ca string) string {
	first, _ := base64.StdEncoding.DecodeString(ca)
	return base64.StdEncoding.EncodeToString(append(first, pem.EncodeToMemory(&pem.Block{
		Type:  "CERTIFICATE",
		Bytes: []byte("successor"),
	})...))
}

func TestFindingAndPatchPointAtTheUsersOwnText(t *testing.T) {
	const call = `& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" -EKSClusterName prod`
	a := healthyAccount(t)
	a.windows()
	own := *a.template
	own.ID = "lt-own"
	own.UserData = evidence.Known(evidence.Document{
		Source: "user data of lt-own",
		Text:   "<powershell>\n" + call + "\n</powershell>\n",
	})
	a.group.Kind = evidence.Managed
	a.group.UserTemplate = &own
	a.userData("<powershell>\n# merged\n" + call + "\n" + call + " -KubeletExtraArgs --node-labels=eks.amazonaws.com/nodegroup=app\n</powershell>\n")
	a.template.UserData.Value.Merged = true

	report := Analyze(a.snapshot)
	checkFindings(t, report, []string{"error bootstrap-doubled patch"}, []string{"Remove the call on line 2"})
	finding := report.Findings[0]
	if cited := finding.Evidence[0]; cited.Source != "user data of lt-own" || cited.Line != 2 || strings.Contains(finding.Patch, "merged") {
		t.Errorf("it cites %+v, and offers:\n%s", cited, finding.Patch)
	}
}

// FuzzUserData takes changed examples through every rule, and through the patches that they offer.
func FuzzUserData(f *testing.F) {
	systems := []evidence.OS{
		"", evidence.AL2, evidence.AL2023, evidence.Ubuntu, evidence.Bottlerocket, evidence.Windows,
	}
	kinds := []evidence.Kind{
		evidence.SelfManaged, evidence.Managed, evidence.ManagedCustomAMI, evidence.Karpenter,
		evidence.KarpenterCustomAMI,
	}
	paths, err := filepath.Glob("testdata/*/*.txtar")
	if err != nil {
		f.Fatal(err)
	}
	for i, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		if file := archive.Files[0]; file.Name == "user-data" {
			system := slices.IndexFunc(systems, func(os evidence.OS) bool {
				return bytes.Contains(archive.Comment, []byte("--os "+os+" "))
			})
			f.Add(string(file.Data), uint8(max(system, 0)), uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, text string, system, kind uint8) {
		a := healthyAccount(t)
		a.scaledToZero()
		a.group.OS = systems[int(system)%len(systems)]
		a.group.Kind = kinds[int(kind)%len(kinds)]
		a.userData(text)
		for _, finding := range Analyze(a.snapshot).Findings {
			if finding.Summary == "" || finding.Fix == "" || len(finding.Evidence) == 0 {
				t.Errorf("incomplete finding %+v", finding)
			}
		}
	})
}
