package boot

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/testkit/judge"
)

// cloudInitEnv names the directory that holds cloud-init's Python package.
const cloudInitEnv = "EKSJOIN_CLOUD_INIT"

type cloudInitVerdict struct {
	Parts  [][2]string `json:"parts"`
	Runcmd string      `json:"runcmd"`
}

func askCloudInit(t *testing.T, texts []string) (verdicts []cloudInitVerdict) {
	t.Helper()
	if os.Getenv(cloudInitEnv) == "" {
		judge.Missing(t, "cloud-init ("+cloudInitEnv+")")
	}
	input, err := json.Marshal(texts)
	if err != nil {
		t.Fatal(err)
	}
	var complaints bytes.Buffer
	python := exec.Command(judge.Find(t, "/usr/bin/python3"), "-B", "testdata/cloud_init_judge.py")
	python.Env = append(judge.Env(t), "PYTHONPATH="+os.Getenv(cloudInitEnv))
	python.Stdin = bytes.NewReader(input)
	python.Stderr = &complaints
	output, err := python.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &complaints)
	}
	if err := json.Unmarshal(output, &verdicts); err != nil || len(verdicts) != len(texts) {
		t.Fatalf("%d verdicts for %d texts: %v", len(verdicts), len(texts), err)
	}
	return verdicts
}

// documents writes user data with the slips that people make in MIME and cloud-config.
type documents struct{ *rand.Rand }

// pick takes the first choice half of the time.
func (d documents) pick(choices ...string) string {
	if d.IntN(2) == 0 {
		return choices[0]
	}
	return choices[d.IntN(len(choices))]
}

func (d documents) cloudConfig() string {
	text := d.pick("#cloud-config\n", "# cloud-config\n", "\n#cloud-config\n", "#Cloud-Config\n") + "runcmd:\n"
	for range 1 + d.IntN(3) {
		text += d.pick("  - echo one\n", "  - [echo, \"it's\", two words]\n", "  - echo note: this\n",
			"  - 'echo note: this'\n", "\t- echo tab\n",
			"  - |\n    echo a \\\n      b\n", "  - >-\n    echo a\n    b\n", "  - \"echo \\\"q\\\"\\n\"\n",
			"  - yes\n", "  -\n", " - echo out\n", "  - echo \"open\n")
	}
	return text
}

func (d documents) body() string {
	return d.pick(d.cloudConfig(), "#!/bin/bash\necho hi\n", "\n  #!/bin/sh\necho hi\n", "echo bare\n",
		"#cloud-boothook\necho hi\n", "apiVersion: v1\nkind: X\n")
}

func (d documents) document() string {
	if d.IntN(5) == 0 {
		return d.body()
	}
	version := "MIME-Version: 1.0\n"
	contentType := "Content-Type: multipart/mixed;" + d.pick(` boundary="=B="`, " boundary==B=", "\n boundary=\"=B=\"", ` boundary="other"`) + "\n"
	text := d.pick(version+contentType, contentType+version, contentType, "\n"+version+contentType, version+"\n"+contentType) + d.pick("\n", "", "\npreamble\n")
	for range 1 + d.IntN(3) {
		// A wrong boundary would become part of a base64 body, which replay then leaves undecoded.
		if strings.Contains(text, "base64") {
			text += "--=B=\n"
		} else {
			text += d.pick("--=B=\n", "--=B=\n", "--=B=  \n", "  --=B=\n", "--=B=--\n", "--=C=\n")
		}
		text += d.pick("Content-Type: text/cloud-config\n", "Content-Type: text/x-shellscript; charset=\"us-ascii\"\n", "content-type: TEXT/PLAIN\n", "",
			"Content-Type: application/node.eks.aws\n",
			"Content-Type: text/x-shellscript\nContent-Type: charset=\"us-ascii\"\n")
		text += d.pick("", "", "Merge-Type: list(append)+dict(recurse_array)+str()\n")
		text += d.pick("\n"+d.body(), d.body(),
			"Content-Transfer-Encoding: base64\n\n"+base64.StdEncoding.EncodeToString([]byte(d.body()))+"\n")
	}
	text += d.pick("--=B=--\n", "", "--=B=\n", "--=B=--\necho after\n")
	return d.pick(text, text, strings.ReplaceAll(text, "\n", "\r\n"))
}

func TestPartsAndCommandsAreCloudInits(t *testing.T) {
	d := documents{rand.New(rand.NewPCG(1, 2))}
	texts := make([]string, 1500)
	for i := range texts {
		texts[i] = d.document()
	}
	// An empty part does nothing, and a last line end changes nothing.
	tidy := func(v cloudInitVerdict) (tidied cloudInitVerdict) {
		for _, part := range v.Parts {
			if body := strings.TrimRight(part[1], "\r\n"); body != "" {
				tidied.Parts = append(tidied.Parts, [2]string{part[0], body})
			}
		}
		tidied.Runcmd = strings.TrimSpace(strings.TrimPrefix(v.Runcmd, "#!/bin/sh"))
		return tidied
	}
	parts := 0
	scripts := 0
	for i, want := range askCloudInit(t, texts) {
		var got cloudInitVerdict
		r := &replayer{Plan: &Plan{Record: &trace.Record{}}}
		reader := newCloudInit(r, nil)
		r.Input.UserData.Text = texts[i]
		for _, part := range unwrap.CloudInit(trace.Source(texts[i])).Parts {
			got.Parts = append(got.Parts, [2]string{part.Type, part.Body.String()})
			if part.Type == unwrap.CloudConfig {
				reader.readCloudConfig(part)
			}
		}
		if script, ok := reader.scriptOfList(runcmdKey); ok {
			got.Runcmd = script.String()
			scripts++
		}
		parts += len(got.Parts)
		if diff := cmp.Diff(tidy(want), tidy(got)); diff != "" {
			t.Errorf("replay gives, against cloud-init:\n%s\nfor:\n%s", diff, texts[i])
		}
	}
	t.Logf("%d documents: %d parts and %d runcmd scripts", len(texts), parts, scripts)
}
