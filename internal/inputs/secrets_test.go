package inputs_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/anonymize"
	"eksjoin-doctor/internal/bundle"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/testkit/saved"
	"eksjoin-doctor/report"
)

// Ways to hold a secret, each one line. § stands for it.
var (
	shellForms = []string{
		"export DB_PASSWORD=§",
		"API_TOKEN='§'",
		`AWS_SECRET_ACCESS_KEY="§"`,
		"export AWS_SESSION_TOKEN=§",
		"curl -u me:§ https://example.com",
		"curl https://me:§@example.com",
		`curl -H "Authorization: Bearer §" https://example.com`,
		"docker login -u me -p § example.com",
		"echo § | docker login -u me --password-stdin example.com",
		"/opt/agent --api-key=§",
		`echo '{"auths":{"example.com":{"auth":"§"}}}' > /tmp/config.json`,
		"echo 'client_secret: §' >> /tmp/agent.yaml",
		`printf -- '-----BEGIN PRIVATE KEY-----\n§\n-----END PRIVATE KEY-----\n' > /tmp/k`,
	}
	powerShellForms = []string{
		"$password = '§'",
		`$env:API_TOKEN = "§"`,
		"$s = ConvertTo-SecureString '§' -AsPlainText -Force",
		"Install-Agent -ApiKey §",
		`[Environment]::SetEnvironmentVariable("HTTPS_PASSWORD", "§", "Machine")`,
		"net user ops § /add",
	}
	tomlForms = []string{`password = "§"`, `auth = '§'`, `identitytoken = "§"`}
)

// planter writes lines that hold a new secret each, or, to compare with, harmless words.
type planter struct {
	random   *rand.Rand
	harmless bool
	secrets  []string
}

func (p *planter) line(forms []string) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	secret := make([]byte, 12+p.random.IntN(30))
	for i := range secret {
		secret[i] = alphabet[p.random.IntN(len(alphabet))]
	}
	p.secrets = append(p.secrets, string(secret))
	if p.harmless {
		secret = []byte("none")
	}
	return strings.Replace(forms[p.random.IntN(len(forms))], "§", string(secret), 1)
}

// echo repeats an earlier secret with nothing to show that it is one.
func (p *planter) echo() string {
	if secret := p.secrets[p.random.IntN(len(p.secrets))]; !p.harmless {
		return secret
	}
	return "none"
}

// node returns user data with a fault, and a log with another.
func (p *planter) node(family int) (userData, log string, os evidence.OS) {
	const bootstrap = "/etc/eks/bootstrap.sh orchard --kubelet-extra-args '--node-labels=node-role.kubernetes.io/team-token=blue'"
	switch family {
	case 0:
		os = evidence.AL2
		userData = fmt.Sprintf("#!/bin/bash\n%s\n%s\n%s\n", p.line(shellForms), bootstrap, p.line(shellForms))
	case 1:
		file := saved.Base64(saved.Gzip(fmt.Sprintf("#!/bin/bash\n%s\n%s\n", p.line(shellForms), bootstrap)))
		os = evidence.AL2
		userData = "#cloud-config\nwrite_files:\n- path: /opt/join.sh\n  permissions: '0755'\n  encoding: gz+b64\n  content: " + file + "\nruncmd:\n- /opt/join.sh\n"
	case 2:
		part := regexp.MustCompile(".{1,76}").ReplaceAllString(saved.Base64(fmt.Sprintf("#!/bin/bash\n%s\n%s\n", p.line(shellForms), bootstrap)), "$0\n")
		os = evidence.AL2
		userData = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/x-shellscript\nContent-Transfer-Encoding: base64\n\n" + part + "--b--\n"
	case 3:
		os = evidence.Windows
		userData = fmt.Sprintf("<powershell>\r\n%s\r\n%s\r\n</powershell>\r\n", p.line(powerShellForms),
			p.line(powerShellForms))
	default:
		os = evidence.Bottlerocket
		userData = fmt.Sprintf("[[settings.container-registry.credentials]]\nregistry = \"example.com\"\n%s\n",
			p.line(tomlForms))
	}
	for minute := range 4 {
		log += fmt.Sprintf("Jun 03 11:0%d:00 host cloud-init[5]: + %s\n", minute, p.line(shellForms))
		log += fmt.Sprintf("Jun 03 11:0%d:01 host kubelet[7]: E0603 11:0%[1]d:01.000001 7 kubelet_node_status.go:95] \"Unable to register node with API server\" err=\"Unauthorized\" said=%s\n",
			minute, p.echo())
	}
	return userData, log, os
}

func (p *planter) snapshot(t *testing.T, family int) *evidence.Snapshot {
	t.Helper()
	userData, log, os := p.node(family)
	userData = []string{
		userData,
		saved.Base64(saved.Gzip(userData)),
		`{"InstanceId":"` + id + `","UserData":{"Value":"` + saved.Base64(userData) + `"}}`,
	}[p.random.IntN(3)]
	log = []string{
		log,
		saved.UTF16(log),
		`{"InstanceId":"` + id + `","Output":` + quoted(log) + `}`,
		saved.Gzip(tarred(map[string]string{"kubelet/kubelet.log": log})),
		zipped(map[string]string{"var_log/messages": log}),
	}[p.random.IntN(5)]
	t.Chdir(save(t, map[string]string{"ud": userData, "log": log}))
	evidenceReader := intake.New(nil)
	snapshot, err := inputs.Read([]string{"log", "ud"}, nil, inputs.Facts{
		OS:      os,
		Kind:    evidence.SelfManaged,
		Cluster: "orchard",
	}, evidenceReader)
	if err != nil {
		t.Fatal(err)
	}
	// What a collector takes from an API's answer is masked only by Finish.
	group := &snapshot.Clusters[0].Groups[0]
	group.Gaps = append(group.Gaps, evidence.Gap{Source: "an API", Reason: p.line(shellForms) + " " + p.echo()})
	group.Labels = map[string]string{"note": p.echo()}
	evidenceReader.Finish(snapshot)
	return snapshot
}

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{16,}(?:(?:\\n|\n)[A-Za-z0-9+/]+)*`)

// withDecoded returns the text, followed by all that base64 and gzip hide in it.
func withDecoded(text string) string {
	all := text
	for _, run := range base64Run.FindAllString(text, -1) {
		data, _ := base64.RawStdEncoding.DecodeString(strings.ReplaceAll(run, `\n`, "")) // a part is enough
		if reader, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, _ = io.ReadAll(reader)
		}
		all += "\n" + withDecoded(string(data))
	}
	return all
}

func outputs(t *testing.T, snapshot *evidence.Snapshot, r *analyzers.Report) map[string]string {
	t.Helper()
	reports := map[string][]byte{}
	for _, format := range report.Formats() {
		var written bytes.Buffer
		if err := report.Write(&written, r, report.Options{Format: format}); err != nil {
			t.Fatal(err)
		}
		reports["report."+format] = written.Bytes()
	}
	path := filepath.Join(t.TempDir(), "ticket.zip")
	if err := bundle.Write(t.Context(), path, snapshot, "1.0.0", reports); err != nil {
		t.Fatal(err)
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = archive.Close() }()
	members := map[string]string{}
	for _, member := range archive.File {
		data, err := fs.ReadFile(archive, member.Name)
		if err != nil {
			t.Fatal(err)
		}
		members[member.Name] = withDecoded(string(data))
	}
	return members
}

func findings(r *analyzers.Report) []string {
	var all []string
	for _, f := range r.Findings {
		all = append(all, fmt.Sprint(f.Rule, " ", f.Severity, " ", f.Confidence, " ", f.Evidence[0].Source, ":",
			f.Evidence[0].Line))
	}
	return all
}

func TestNoPlantedSecretLeavesAndNoFindingChanges(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			planted := planter{random: rand.New(rand.NewPCG(seed, 0))}
			plain := planter{random: rand.New(rand.NewPCG(seed, 0)), harmless: true}
			snapshot := planted.snapshot(t, int(seed%5))
			r := analyzers.Analyze(snapshot)
			want := findings(analyzers.Analyze(plain.snapshot(t, int(seed%5))))
			if diff := cmp.Diff(want, findings(r)); diff != "" || len(want) == 0 {
				t.Errorf("the findings %v changed:\n%s", want, diff)
			}
			for name, text := range outputs(t, snapshot, r) {
				for _, secret := range planted.secrets {
					if at := strings.Index(text, secret); at >= 0 {
						t.Errorf("%s shows a secret: %q", name, text[max(0, at-60):at+len(secret)])
					}
				}
			}
			anonymize.Apply(snapshot)
			if diff := cmp.Diff(want, findings(analyzers.Analyze(snapshot))); diff != "" || strings.Contains(withDecoded(saved.JSON(t, snapshot)), "orchard") {
				t.Errorf("anonymizing left the cluster's name, or changed the findings:\n%s", diff)
			}
		})
	}
}
