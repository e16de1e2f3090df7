package inputs_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/bundle"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/testkit/saved"
)

const (
	script  = "#!/bin/bash\n/etc/eks/bootstrap.sh prod\n"
	console = "[    0.000000] Linux version 5.10.1-1.amzn2.x86_64 (mockbuild@x)\r\n[   12.000000] cloud-init[7]: + exit 1\r\n"
	kubelet = "Jun 03 11:00:01 host kubelet[7]: I0603 11:00:01.000001       7 server.go:1] \"Started kubelet\"\n"
	id      = "i-0a1b2c3d4e5f60001"
)

// A buffer takes every write, so these helpers cannot fail.

func tarred(files map[string]string) string {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name]))})
		_, _ = io.WriteString(writer, files[name])
	}
	_ = writer.Close()
	return packed.String()
}

func zipped(files map[string]string) string {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		member, _ := writer.Create(name)
		_, _ = io.WriteString(member, files[name])
	}
	_ = writer.Close()
	return packed.String()
}

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func readText(text string) (*evidence.Snapshot, error) {
	return inputs.Read([]string{"-"}, strings.NewReader(text), inputs.Facts{}, intake.New(nil))
}

func groupOf(t *testing.T, text string) evidence.Group {
	t.Helper()
	snapshot, err := readText(text)
	if err != nil {
		t.Fatalf("%.200q: %v", text, err)
	}
	return snapshot.Clusters[0].Groups[0]
}

func save(t testing.TB, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return folder
}

var userDataSamples = []string{
	script,
	"\n  #!/bin/bash\nexit\n",
	"/etc/eks/bootstrap.sh prod",
	"yum install -y jq\nsystemctl enable amazon-ssm-agent\n",
	"set -ex\ncat > /etc/motd <<EOF\n2025-01-01 00:00:00 built\nEOF\n",
	"MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=x\n",
	"--x\nContent-Type: text/x-shellscript\n\n#!/bin/sh\n",
	"runcmd:\n  - [/etc/eks/bootstrap.sh, prod]\n",
	"---\nkind: NodeConfig\nspec:\n  cluster:\n    name: prod\n",
	`{"apiVersion":"node.eks.aws/v1alpha1","kind":"NodeConfig"}`,
	"# ours\n[settings.kubernetes\ncluster-name = prod\n",
	"\"cluster-name\" = \"prod\"\n",
	"[kubernetes]\nmax-pods = 110\n",
	"${pre_bootstrap_user_data}\n",
	"<PowerShell>\nexit\n",
	"$x = 1\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\" -EKSClusterName prod\n",
	"version: 1.0\ntasks:\n- task: executeScript\n  inputs:\n  - frequency: once\n",
}

func TestUserDataIsRecognisedEvenWhenBroken(t *testing.T) {
	for _, text := range userDataSamples {
		if g := groupOf(t, text); g.UserTemplate == nil || g.UserTemplate.UserData.Value.Text != text || g.Instances.Known || g.OS != "" {
			t.Errorf("%q gave %+v", text, g)
		}
	}
}

var logSamples = []string{
	kubelet,
	console,
	"+ /etc/eks/bootstrap.sh prod\n+ exit 1\n",
	"/var/lib/cloud/instance/scripts/part-001: line 9: --b64-cluster-ca: command not found\n",
	"$ sudo journalctl -u kubelet\n-- No entries --\n",
	"\"Unable to register node with API server\" err=\"Unauthorized\"\n",
	"● kubelet.service - Kubernetes Kubelet\n   Loaded: loaded\n   Active: activating (auto-restart)\n",
	"Start-EKSBootstrap.ps1 : A parameter cannot be found.\nAt C:\\a.ps1:3 char:1\n+ & $script -X\n",
	`{"level":"fatal","ts":1748948406.5,"caller":"cli/main.go:35","msg":"Command failed"}`,
	`{"__CURSOR":"s=1","__REALTIME_TIMESTAMP":"1748948401000000","MESSAGE":"one"}` + "\n",
	"Cloud-init v. 22.2.2 running 'init'\n#!/bin/bash\nset -ex\n" + kubelet + kubelet,
	"\"Message\",\"TimeCreated\"\n\"one\",\"5/9/2023 4:14:40 AM\"\n",
}

func TestLogsAreRecognisedEvenAsFragments(t *testing.T) {
	for _, text := range logSamples {
		for _, saved := range []string{text, saved.UTF16(text), saved.Gzip(text)} {
			if g := groupOf(t, saved); g.UserTemplate != nil || len(g.Instances.Value[0].Logs) != 1 {
				t.Errorf("%q gave %+v", saved, g)
			}
		}
	}
}

func TestUserDataInTheCLIsAnswers(t *testing.T) {
	value := saved.Base64(script)
	version := func(number int, data string) string {
		return fmt.Sprintf(`{"VersionNumber":%d,"LaunchTemplateData":{"UserData":%q}}`, number, data)
	}
	attribute := fmt.Sprintf("{\n  \"InstanceId\": %q,\n  \"UserData\": {\"Value\": %q}\n}\n", id, value)
	for text, merged := range map[string]bool{
		attribute:              true,
		saved.UTF16(attribute): true,
		"$ aws ec2 describe-instance-attribute \\\n  --attribute userData\n" + attribute + "$ \n": true,
		"InstanceId: " + id + "\nUserData:\n  Value: " + value + "\n":                             true,
		id + "\r\nUSERDATA\t" + value + "\r\n":                                                    true,
		"LAUNCHCONFIGURATIONS\tFalse\tami-1\tapp\t" + value + "\n":                                false,
		"```json\n" + attribute + "```\n":                                                         true,
		value + "\n":                                                                              false,
		value[:20] + "\n" + value[20:]:                                                            false,
		saved.Base64(saved.Gzip(script)):                                                          false,
		quoted(value):                                                                             false,
		"[\n  " + quoted(value) + "\n]":                                                           false,
		`{"LaunchTemplateVersions":[` + version(1, "") + "," + version(2, value) + `]}`:           false,
		`{"LaunchConfigurations":[{"UserData":"` + value + `"}]}`:                                 false,
		"LaunchTemplateVersions:\n- LaunchTemplateData:\n    UserData: " + value + "\n":           false,
		"LAUNCHTEMPLATEVERSIONS\t2025-01-01\tme\tTrue\tlt-1\tapp\t3\nLAUNCHTEMPLATEDATA\tami-1\t" + value + "\n": false,
	} {
		own := groupOf(t, text).UserTemplate
		if own == nil {
			t.Fatalf("%q gave no user data", text)
		}
		got := own.UserData.Value
		if got.Text != script || got.Merged != merged || !got.Bytes.Exact || got.Bytes.ExtraBase64 != 0 {
			t.Errorf("%q gave %+v", text, got)
		}
	}
	if got := groupOf(t, saved.Base64(value)).UserTemplate.UserData.Value; got.Text != script || got.Bytes.ExtraBase64 != 1 {
		t.Errorf("base64 twice gave %+v", got)
	}
	if got := groupOf(t, `{"InstanceId":"`+id+`","UserData":{}}`).UserTemplate.UserData; !got.Known || got.Value.Text != "" {
		t.Errorf("no user data gave %+v", got)
	}
}

func TestLogsInTheCLIsAnswers(t *testing.T) {
	want := groupOf(t, console).Instances.Value[0].Logs[0].Lines
	for _, text := range []string{
		`{"InstanceId":"` + id + `","Output":` + quoted(console) + `}`,
		`{"InstanceId":"` + id + `","Output":"` + saved.Base64(console) + `"}`,
		"InstanceId: " + id + "\nOutput: " + quoted(console) + "\n",
		id + "\t" + console + "\t2025-06-03T11:00:00+00:00\n",
		`{"CommandId":"1","StandardOutputContent":` + quoted(console) + `}`,
		"0a1b2c3d-0000-0000-0000-0a1b2c3d4e5f\t\tAWS-RunShellScript\t0\t" + strings.TrimSpace(console),
		quoted(console),
		saved.Base64(console),
	} {
		snapshot, err := readText(text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		lines := snapshot.Clusters[0].Groups[0].Instances.Value[0].Logs[0].Lines
		os := analyzers.Analyze(snapshot).Groups[0].OS
		if diff := cmp.Diff(want, lines); diff != "" || os != "al2" {
			t.Errorf("%q shows %q:\n%s", text, os, diff)
		}
	}
}

func TestNodeScriptOutputIsRedacted(t *testing.T) {
	output := "=== eksjoin-doctor node output v1, page 1 of 1 ===\n" + saved.Base64("fact os al2023\nlog 9 messages\n7 PGPASSWORD=tulip\n") + "\n=== end of page 1 ===\n"
	for _, text := range []string{output, saved.UTF16(output), `{"StandardOutputContent":` + quoted(output) + `}`} {
		g := groupOf(t, text)
		if got := fmt.Sprint(g.OS, g.Instances.Value[0].Logs[0].Lines); got != "al2023[{7 PGPASSWORD=__REDACTED__}]" {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	archive := saved.Gzip(tarred(map[string]string{"kubelet/kubelet.log": strings.Repeat(kubelet, 50)}))
	for text, want := range map[string]string{
		"":                                       "it is empty",
		"\t\n":                                   "it is empty",
		"\x7fELF\x02\x01\x01\x00\x00\x00\x00":    "binary",
		saved.UTF16(script)[2:]:                  "UTF-16 without a byte order mark",
		"ElfFile\x00\x00\x00\x00\x00":            "Export-Csv",
		zipped(map[string]string{"tfplan": "x"}): "terraform show -json",
		`{"InstanceId":"` + id + `","Output":"[ 0`:                 "cut short",
		`{"InstanceId":"` + id + `"}`:                              "--latest",
		archive[:len(archive)/2]:                                   "cut short",
		zipped(map[string]string{"a": kubelet})[:60]:               "cut short",
		saved.Gzip(strings.Repeat(kubelet, 600_000)):               "times its size",
		script + strings.Repeat("# padding\n", 300_000):            "larger than 1 MB",
		zipped(map[string]string{"a": script, "b": script + "\n"}): "both user data",
		zipped(map[string]string{"notes": "Nothing here."}):        "no file that can be analyzed",
	} {
		if _, err := readText(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestCollectorsArchives(t *testing.T) {
	const server = "https://api.example.com"
	kubeconfig := "clusters:\n- cluster:\n    server: " + server + "\nusers:\n- user:\n    exec:\n      args: [token, -i, prod]\n"
	for _, c := range []struct {
		files map[string]string
		logs  int
		want  evidence.Machine
	}{{
		files: map[string]string{
			"./kubelet/kubelet.log":              kubelet,
			"./var_log/cloud-init-output.log":    "+ exit\n",
			"./kubelet/kubeconfig.yaml":          kubeconfig,
			"./kubelet/config.json":              `{"clusterDNS":["10.100.0.10"]}`,
			"./system/instance-id.txt":           id + "\n",
			"./system/services.txt":              "● kubelet.service loaded activating auto-restart Kubelet\n",
			"./storage/mounts.txt":               "/dev/nvme0n1p1 20G 20G 0 100% /\ntmpfs 1G 0 1G 0% /run\n",
			"./containerd/containerd-config.txt": "[settings]\n",
			"./networking/resolv.conf":           "nameserver 10.0.0.2",
		},
		logs: 2,
		want: evidence.Machine{
			ClusterName:     "prod",
			Endpoint:        server,
			ClusterDNS:      []string{"10.100.0.10"},
			Bootstrapped:    evidence.Known(true),
			Services:        map[string]evidence.ServiceState{"kubelet": evidence.ServiceStarting},
			DiskUsedPercent: evidence.Known(100),
		},
	}, {
		files: map[string]string{
			"./kubelet/kubelet.log":                   kubelet,
			"./kubelet/config.json":                   `{"clusterDNS":["10.100.0.10"]}`,
			"./kubelet/config.json.d/40-nodeadm.conf": `{"clusterDNS":["169.254.20.10"]}`,
			"./system/ps.txt":                         "root 7 /usr/bin/kubelet --v=2\n",
		},
		logs: 1,
		want: evidence.Machine{ClusterDNS: []string{"169.254.20.10"}},
	}, {
		files: map[string]string{
			"a/system/ps.txt":       "root 7 /usr/bin/kubelet --v=2 --cluster-dns=10.96.0.10 --max-pods=58\n",
			"b/kubelet/kubelet.log": kubelet, "b/kubelet/kubelet-config.json": `{"clusterDNS":["10.100.0.10"]}`,
		},
		logs: 1,
		want: evidence.Machine{ClusterDNS: []string{"10.96.0.10"}},
	}, {
		files: map[string]string{
			`system\kubelet\kubelet-service.csv`: saved.UTF16("\"Message\",\"TimeCreated\"\r\n"),
			`system\kubelet\kubeconfig`:          saved.UTF16(kubeconfig),
			`system\cni\vpc-bridge.conf`:         `{"serviceCIDR":"172.20.0.0/16"}`,
			`system\events\System.evtx`:          "ElfFile\x00",
		},
		logs: 1,
		want: evidence.Machine{
			OS:           evidence.Windows,
			ClusterName:  "prod",
			Endpoint:     server,
			ServiceCIDR:  "172.20.0.0/16",
			Bootstrapped: evidence.Known(true),
		},
	}, {
		files: map[string]string{
			"bottlerocket-logs/journalctl.log": kubelet, "bottlerocket-logs/journalctl.errors": kubelet,
			"bottlerocket-logs/settings.json": `{"kubernetes":{"cluster-name":"prod","api-server":"` + server + `","cluster-dns-ip":"10.100.0.10"}}`,
			"bottlerocket-logs/df":            "/dev/root 1G 1G 0 99% /\n/dev/nvme1n1p1 20G 2G 18G 10% /local\n",
		},
		logs: 1,
		want: evidence.Machine{
			OS:              evidence.Bottlerocket,
			ClusterName:     "prod",
			Endpoint:        server,
			ClusterDNS:      []string{"10.100.0.10"},
			DiskUsedPercent: evidence.Known(10),
		},
	}} {
		packed := save(t, map[string]string{"tgz": saved.Gzip(tarred(c.files)), "zip": zipped(c.files)})
		for _, path := range []string{filepath.Join(packed, "tgz"), filepath.Join(packed, "zip"), save(t, c.files)} {
			snapshot, err := inputs.Read([]string{path}, nil, inputs.Facts{}, intake.New(nil))
			if err != nil {
				t.Fatal(err)
			}
			g := snapshot.Clusters[0].Groups[0]
			node := g.Instances.Value[0]
			node.Machine.Source = ""
			if diff := cmp.Diff(c.want, *node.Machine); diff != "" || len(node.Logs) != c.logs || g.UserTemplate != nil || g.Gaps != nil {
				t.Errorf("%s: %d logs, gaps %v\n%s", path, len(node.Logs), g.Gaps, diff)
			}
		}
	}
}

func TestFilesDescribeOneNode(t *testing.T) {
	t.Chdir(save(t, map[string]string{
		"a.log": script, "b.sh": console,
		"c": `{"cluster":{"name":"other","version":"1.30","endpoint":"https://api.example.com"}}`,
	}))
	facts := inputs.Facts{OS: evidence.Ubuntu, Kind: evidence.SelfManaged, Cluster: "prod"}
	snapshot, err := inputs.Read([]string{"a.log", "b.sh", "c", "a.log"}, nil, facts, intake.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	c := snapshot.Clusters[0]
	g := c.Groups[0]
	got := fmt.Sprintln(snapshot.Purpose, c.Name, c.Version, g.OS, g.Kind, g.UserTemplate.UserData.Value.Source,
		g.Instances.Value[0].Logs[0].Source)
	if got != "files prod 1.30 ubuntu self-managed a.log b.sh\n" {
		t.Error(got)
	}

	if err := bundle.Write(t.Context(), "d.zip", snapshot, "1.0.0", nil); err != nil {
		t.Fatal(err)
	}
	if again, err := inputs.Read([]string{"d.zip"}, nil, inputs.Facts{}, intake.New(nil)); err != nil || saved.JSON(t, again) != saved.JSON(t, snapshot) {
		t.Errorf("the bundle gives %+v, %v", again, err)
	}
	for want, paths := range map[string][]string{
		"without a.log":                      {"d.zip", "a.log"},
		"cannot use gone: it cannot be read": {"gone"},
	} {
		if _, err := inputs.Read(paths, nil, facts, intake.New(nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", paths, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range slices.Concat(userDataSamples, logSamples, []string{
		tarred(map[string]string{"kubelet/kubeconfig": "clusters: []"}),
		zipped(map[string]string{"a": script}),
		saved.Base64(script),
		`{"LaunchTemplateVersions":[{"LaunchTemplateData":{"UserData":""}}]}`,
		id + "\nUSERDATA\tIyE=",
		"InstanceId: x\nOutput: y",
	}) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if snapshot, err := readText(text); (snapshot == nil) == (err == nil) {
			t.Errorf("got %v and %v", snapshot, err)
		}
	})
}

func TestStrayTOMLIsUserDataOnlyWhenNamedForBottlerocket(t *testing.T) {
	const toml = "[kubernetes]\nregistry-qsp = 20\n"
	for _, test := range []struct {
		name, text string
		os         evidence.OS
		taken      bool
	}{
		{"named", toml, evidence.Bottlerocket, true},
		{"as the API gives it", saved.Base64(toml), evidence.Bottlerocket, true},
		{"for another OS", toml, evidence.AL2023, false},
		{"in an archive", zipped(map[string]string{"app.toml": toml}), evidence.Bottlerocket, false},
		{"prose", "Our nodes do not join since Monday.\n", evidence.Bottlerocket, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			snapshot, err := inputs.Read([]string{"-"}, strings.NewReader(test.text), inputs.Facts{OS: test.os},
				intake.New(nil))
			if taken := err == nil && snapshot.Clusters[0].Groups[0].UserTemplate != nil; taken != test.taken {
				t.Errorf("taken = %v, want %v (%v)", taken, test.taken, err)
			}
		})
	}
}

func TestUserDataMayHaveEightLayers(t *testing.T) {
	text := "#!/bin/bash\n/etc/eks/bootstrap.sh prod\n"
	for layers := 1; layers <= 14; layers++ {
		text = saved.Gzip(text)
		if _, err := readText(text); (err != nil) != (layers > 8) {
			t.Errorf("with %d layers, the error is %v", layers, err)
		}
	}
}

func TestAnIncompleteCopyIsNoFaultOfTheNode(t *testing.T) {
	const call = "#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '--node-labels=team=web,tier=front'\n"
	for _, text := range []string{saved.Base64(call)[:100], call[:80] + ">\nexit\n"} {
		if _, err := readText(text); err == nil || !strings.Contains(err.Error(), "is incomplete") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestAClassThatIsCutOffIsNotHealthy(t *testing.T) {
	const class = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata:\n  name: default\nspec:\n" +
		"  amiSelectorTerms:\n  - alias: al2023@latest\n  userData: |\n    #!/bin/bash\n    echo one\n"
	for end, want := range map[string]analyzers.Verdict{
		"":                           analyzers.Healthy,
		"    echo Waiting...\n":      analyzers.Healthy,
		"...\n":                      analyzers.Inconclusive,
		"  tags: ...\n":              analyzers.Inconclusive,
		"  tags:\n    team: we...":   analyzers.Inconclusive,
		"  role: Karpenter…\n":       analyzers.Inconclusive,
		"status: ...\n":              analyzers.Inconclusive,
		"status:\n  amis: [...]\n":   analyzers.Inconclusive,
		"  tags: {...}\n---\na: b\n": analyzers.Inconclusive,
	} {
		snapshot, err := readText(class + end)
		if err != nil {
			t.Fatalf("%q: %v", end, err)
		}
		if got := analyzers.Analyze(snapshot).Verdict; got != want {
			t.Errorf("a class that ends in %q is %s, want %s", end, got, want)
		}
	}
}

func TestMessagesSpeakOfWhatWasGiven(t *testing.T) {
	t.Chdir(save(t, map[string]string{"a.sh": script, "b.bin": "\x00\x01\x02", "c.log": kubelet}))
	snapshot, err := inputs.Read([]string{"a.sh", "b.bin"}, nil, inputs.Facts{}, intake.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	if report := fmt.Sprint(analyzers.Analyze(snapshot)); !strings.Contains(report, "there is no log of a node") {
		t.Errorf("user data and a skipped file gave %s", report)
	}
	plan, err := os.Open(planPath)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = plan.Close() }()
	_, err = inputs.Read([]string{"-", "c.log"}, plan, inputs.Facts{}, intake.New(nil))
	if err == nil || !strings.Contains(err.Error(), "(a Terraform plan)") || !strings.Contains(err.Error(), "c.log (a node's log)") {
		t.Errorf("a plan and a log gave %v", err)
	}
}

// planPath is found before any test changes the folder.
var planPath, _ = filepath.Abs("../preflight/testdata/plan.json")

func TestASkippedFileIsAGapWithItsProblemAndAdvice(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "node.log")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	snapshot, err := inputs.Read([]string{"-", empty}, strings.NewReader(kubelet), inputs.Facts{}, intake.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	want := []evidence.Gap{
		{Source: empty, Reason: "it is empty", Hint: "Check the command that wrote it.", Essential: true},
	}
	if diff := cmp.Diff(want, snapshot.Clusters[0].Groups[0].Gaps); diff != "" {
		t.Error(diff)
	}
}
