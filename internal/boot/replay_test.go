package boot

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

func replayText(os evidence.OS, text string) *Plan {
	return Replay(Input{
		UserData: evidence.Document{Source: "user-data", Text: text},
		OS:       os,
		Kind:     evidence.SelfManaged,
	})
}

const (
	sampleShell = `#!/bin/bash
set -euo pipefail
NAME=prod
LABELS="pool=web,zone=$(imds zone)"
/etc/eks/bootstrap.sh "$NAME" \
  --dns-cluster-ip 10.96.0.10 \
  --kubelet-extra-args "--node-labels=$LABELS --max-pods 20"
`
	sampleCloudConfig = `#cloud-config
write_files:
  - path: /opt/join.sh
    permissions: "0755"
    content: |
      #!/bin/bash
      /etc/eks/bootstrap.sh "$1" \
        --kubelet-extra-args --register-with-taints=a=b:NoSchedule
runcmd:
  - [/opt/join.sh, prod]
`
	sampleNodeConfig = `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="B"

--B
Content-Type: application/node.eks.aws

{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"cluster":
  {"name": "old", "apiServerEndpoint": "https://api.example.com", "certificateAuthority": "Q0E=", "cidr": "10.96.0.0/12"}}}
--B
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: prod}
  kubelet:
    config: {maxPods: 20}
    flags: ["--node-labels=pool=web"]
--B--
`
	sampleTOML = `settings.kubernetes.cluster-name = "prod"
settings.kubernetes.api-server = 'https://api.example.com'
settings.kubernetes.cluster-certificate = "Q0E="
[settings.kubernetes.node-taints]
a = ["b:NoSchedule"]
`
	samplePowerShell = `<powershell>
$p = @{ EKSClusterName = 'prod' }
$labels = 'pool=web', 'os=windows' -join ','
& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" @p -KubeletExtraArgs "--node-labels=$labels"
</powershell>
`
	sampleBatch = `<script>
@echo off
set "NAME=prod"
set LABELS=pool=web,host=%COMPUTERNAME%
powershell.exe -NoProfile -File "%ProgramFiles%\Amazon\EKS\Start-EKSBootstrap.ps1" ^
  -EKSClusterName %name% -KubeletExtraArgs "--node-labels=%LABELS%" > C:\join.log 2>&1
</script>
`
	sampleTasks = `version: 1.1
tasks:
  - task: executeScript
    inputs:
      - frequency: once
        type: powershell
        runAs: localSystem
        content: |-
          $name = 'prod'
          & 'C:\Program Files\Amazon\EKS\Start-EKSBootstrap.ps1' $name
`
)

func TestSettingsNameTheirLines(t *testing.T) {
	for text, want := range map[string][]string{
		sampleShell: {
			"0 os: al2", "5 bootstrap: bootstrap.sh", "3 cluster: prod", "5 endpoint and CA: read from the EKS API",
			"6 cluster DNS: 10.96.0.10", "4 label: pool=web", "4 label: zone=<unknown>", "7 kubelet --max-pods: 20",
		},
		sampleCloudConfig: {
			"0 os: al2", "7 bootstrap: bootstrap.sh", "10 cluster: prod", "7 endpoint and CA: read from the EKS API",
			"8 taint: a=b:NoSchedule",
		},
		sampleNodeConfig: {
			"0 os: al2023", "7 bootstrap: NodeConfig", "15 cluster: prod", "8 endpoint: https://api.example.com",
			"8 CA: Q0E=", "8 service CIDR: 10.96.0.0/12", "18 label: pool=web", "17 kubelet maxPods: 20",
		},
		sampleTOML: {
			"0 os: bottlerocket", "1 bootstrap: settings", "1 cluster: prod", "2 endpoint: https://api.example.com",
			"3 CA: Q0E=", "5 taint: a=b:NoSchedule",
		},
		samplePowerShell: {
			"0 os: windows", "4 bootstrap: Start-EKSBootstrap.ps1", "2 cluster: prod",
			"4 endpoint and CA: read from the EKS API", "3 label: pool=web", "3 label: os=windows",
		},
		sampleBatch: {
			"0 os: windows", "5 bootstrap: Start-EKSBootstrap.ps1", "3 cluster: prod",
			"5 endpoint and CA: read from the EKS API", "4 label: pool=web", "4 label: host=<unknown>",
		},
		sampleTasks: {
			"0 os: windows", "10 bootstrap: Start-EKSBootstrap.ps1", "9 cluster: prod",
			"10 endpoint and CA: read from the EKS API",
		},
	} {
		for _, form := range []string{text, strings.ReplaceAll(text, "\n", "\r\n")} {
			plan := replayText("", form)
			var got []string
			for _, setting := range plan.Settings() {
				got = append(got, fmt.Sprintf("%d %s: %s", setting.Origin.Line, setting.Name, setting.Value))
			}
			if diff := cmp.Diff(want, got); diff != "" || len(plan.Problems) > 0 {
				t.Errorf("%s%v\nfor:\n%q", diff, plan.Problems, form)
			}
		}
	}
}

func TestTextThatIsNotKnownUntilApplyIsNoFault(t *testing.T) {
	for os, text := range map[evidence.OS]string{
		evidence.AL2:          evidence.Mask + "\n",
		evidence.AL2023:       "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n" + evidence.Mask + "\n",
		evidence.Bottlerocket: "[settings.kubernetes]\n" + evidence.Mask + "\n",
		evidence.Windows:      evidence.Mask,
	} {
		plan := Replay(Input{
			UserData: evidence.Document{Text: text, Partial: true},
			OS:       os,
			Kind:     evidence.SelfManaged,
		})
		if !plan.RunsUnreadableCode || len(plan.Problems) > 0 {
			t.Errorf("%s: opaque: %t, problems: %v", os, plan.RunsUnreadableCode, plan.Problems)
		}
	}
}

func TestNoEditTouchesAMaskedLine(t *testing.T) {
	plan := replayText(evidence.AL2,
		"#!/bin/bash\n/etc/eks/bootstrap.sh prod --docker-config-json "+evidence.Mask+"\n --use-max-pods false\n")
	if len(plan.Problems) != 1 || plan.Problems[0].Edits == nil {
		t.Fatalf("want a split call with its edit, got %v", plan.Problems)
	}
	if _, ok := plan.Edited(plan.Problems[0].Edits); ok {
		t.Error("the masked line was edited")
	}
}

func TestLimitsRefuse(t *testing.T) {
	var bomb bytes.Buffer
	writer := gzip.NewWriter(&bomb)
	if _, err := writer.Write(make([]byte, 4*trace.MaxSize)); err != nil || writer.Close() != nil {
		t.Fatal("gzip failed")
	}
	aliases := "#cloud-config\na0: &a0 [x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	inTags := func(script string) string { return "<powershell>\n" + script + "\n</powershell>" }
	for name, text := range map[string]string{
		"size":               strings.Repeat("#", trace.MaxSize+1),
		"gzip bomb":          "#cloud-config\nwrite_files:\n- {path: /a, encoding: gz+b64, content: " + base64.StdEncoding.EncodeToString(bomb.Bytes()) + "}\n",
		"YAML aliases":       aliases,
		"YAML nesting":       "#cloud-config\na: " + strings.Repeat("[", 500) + strings.Repeat("]", 500),
		"TOML nesting":       "[settings]\na = " + strings.Repeat("[", 100_000),
		"shell nesting":      "#!/bin/bash\n" + strings.Repeat("$(", 100_000),
		"shell recursion":    "#!/bin/bash\nf() { f; f; }; f",
		"shell doubling":     "#!/bin/bash\na=x; while true; do a=$a$a; done",
		"batch doubling":     "<script>\nset a=x\n" + strings.Repeat("set a=%a%%a%\n", 100) + "</script>",
		"PowerShell nesting": inTags(strings.Repeat("(", 100_000)),
		"PowerShell calls":   inTags("function f { f; f }; f"),
		"PowerShell growth":  inTags("$a = @('x'); while ($true) { $a += $a }"),
	} {
		if plan := replayText("", text); plan.WhyUnfinished == "" || !plan.RunsUnreadableCode || len(plan.Problems) > 0 {
			t.Errorf("%s: refused: %q, opaque: %t, problems: %v", name, plan.WhyUnfinished, plan.RunsUnreadableCode,
				plan.Problems)
		}
	}
}

// FuzzReplay reaches every parser: MIME, YAML, TOML, EC2Launch's tags, and every language.
func FuzzReplay(f *testing.F) {
	systems := []evidence.OS{
		"", evidence.AL2, evidence.AL2023, evidence.Ubuntu, evidence.Bottlerocket, evidence.Windows,
	}
	kinds := []evidence.Kind{evidence.SelfManaged, evidence.Managed, evidence.Karpenter}
	d := documents{rand.New(rand.NewPCG(3, 4))}
	for i := range uint8(len(systems) * len(kinds)) {
		f.Add(inBash("trap 'exit 1' ERR EXIT\n"+fmt.Sprintf(longShellLoop, "a=$b")+splitShellCall), i)
		f.Add(inPowerShell("trap { break }\nenum a { b }\n:a do { try { break a } finally { } } while (1)\n"+splitPSCall), i)
		for _, text := range []string{
			sampleShell, sampleCloudConfig, sampleNodeConfig, sampleTOML, samplePowerShell, sampleBatch, sampleTasks,
			d.document(),
		} {
			f.Add(text, i)
		}
	}
	f.Fuzz(func(t *testing.T, text string, facts uint8) {
		plan := Replay(Input{
			UserData: evidence.Document{Text: text},
			OS:       systems[int(facts)%len(systems)],
			Kind:     kinds[int(facts)/len(systems)%len(kinds)],
		})
		plan.Settings()
		if plan.WhyUnfinished != "" && (plan.Line(plan.StoppedAt) == 0 || !plan.RunsUnreadableCode) {
			t.Errorf("replay stopped at %v, because %s, and is opaque: %t", plan.StoppedAt, plan.WhyUnfinished,
				plan.RunsUnreadableCode)
		}
		for _, problem := range plan.Problems {
			if problem.Summary == "" || problem.Fix == "" || problem.Weight == scriptLost {
				t.Errorf("incomplete problem %+v", problem)
			}
			for _, mark := range problem.Marks {
				if origin := plan.Origin(mark.At); origin.Column+origin.Width > len(origin.Text) {
					t.Errorf("the mark %+v is outside its line", origin)
				}
			}
			plan.Edited(problem.Edits)
		}
	})
}

// padded grows a sample to EC2's limit by repeating some lines, numbered, before a marker.
func padded(sample, marker, lines string) string {
	var filler strings.Builder
	for i := 0; len(sample)+filler.Len()+2*len(lines) < maxUserData; i++ {
		filler.WriteString(strings.ReplaceAll(lines, "#N", fmt.Sprint(i)))
	}
	return strings.Replace(sample, marker, filler.String()+marker, 1)
}

func BenchmarkReplay16KB(b *testing.B) {
	for _, each := range [][2]string{
		{
			"shell",
			padded(sampleShell, "LABELS=",
				"DIR=/opt/app#N\nif [ ! -d \"$DIR\" ]; then\n  mkdir -p \"$DIR\"\nfi\ncat > \"$DIR/app.conf\" <<EOF\ncluster = $NAME\nEOF\nyum install -y package#N\n"),
		},
		{
			"cloud-config",
			padded(sampleCloudConfig, "  - [/opt", "  - mkdir -p /opt/app#N && chown nobody /opt/app#N\n"),
		},
		{
			"nodeconfig",
			padded(sampleNodeConfig, "  kubelet:", "  # A note on setting #N, of the kind that long documents hold.\n"),
		},
		{
			"toml",
			padded(sampleTOML, "[settings.kubernetes.node-t",
				"[[settings.container-registry.mirrors]]\nregistry = \"r#N.example.com\"\nendpoint = [\"https://mirror.example.com\"]\n"),
		},
		{
			"powershell",
			padded(samplePowerShell, "$labels =",
				"$dir = \"C:\\app#N\"\nif (-not (Test-Path $dir)) {\n  New-Item -ItemType Directory -Path $dir | Out-Null\n}\nSet-Content \"$dir\\app.conf\" -Value 'on'\n"),
		},
	} {
		b.Run(each[0], func(b *testing.B) {
			if plan := replayText("", each[1]); len(plan.Bootstraps) != 1 || plan.RunsUnreadableCode || len(plan.Problems) > 0 {
				b.Fatalf("the sample is not replayed in full: %s %v", plan.WhyUnfinished, plan.Problems)
			}
			for b.Loop() {
				replayText("", each[1])
			}
		})
	}
}
