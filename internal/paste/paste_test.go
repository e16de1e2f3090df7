package paste

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/evidence"
)

const (
	logLine = "Mar 04 05:00:00 host kubelet[7]: started"
	script  = "#!/bin/bash\n\n## Join\n/etc/eks/bootstrap.sh prod"
)

func TestSplit(t *testing.T) {
	for name, test := range map[string]struct {
		text     string
		isTicket bool
		// want holds each piece as "first line|prompt|text".
		want []string
	}{
		"prose alone": {
			"Our nodes say Unauthorized: why?\n\nKubelet also logs no space left on device.", true, nil,
		},
		"a log alone": {
			logLine + "\n\nWelcome to the emergency mode of this machine\n" + logLine,
			false,
			[]string{"1||" + logLine + "\n\nWelcome to the emergency mode of this machine\n" + logLine},
		},
		"a fence":       {"See:\n```sh\n" + script + "\n```\nThanks", true, []string{"3||" + script}},
		"tildes":        {"See:\n~~~\n" + logLine + "\n~~~", true, []string{"3||" + logLine}},
		"an open fence": {"See:\n```\n" + logLine, true, []string{"3||" + logLine}},
		"a fence in a line": {
			"We get ```" + logLine + "``` all day long, on each of our nodes", true, []string{"1||" + logLine},
		},
		"a fence in a list": {"1. Run it:\n   ```\n   a:\n     b: c\n   ```", true, []string{"3||a:\n  b: c"}},
		"a quoted reply": {
			"> ```\r\n> " + logLine + "\r\n> ```\r\n\r\nI have the same.", true, []string{"2||" + logLine},
		},
		"HTML": {
			"<details><summary>it</summary>\n<pre>\nTaints: &lt;none&gt;\n</pre>\n</details>",
			true,
			[]string{"3||Taints: <none>"},
		},
		"Jira": {"{code:bash}\n" + script + "\n{code}", true, []string{"2||" + script}},
		"no fence of Jira": {
			"Error: [{Code: NodeCreationFailure}]", false, []string{"1||Error: [{Code: NodeCreationFailure}]"},
		},
		"single backticks": {"See:\n`" + script + "`\nThanks", true, []string{"2||" + script}},
		"bare blocks": {
			"We run this:\n" + script + "\n\n" + logLine + "\n\nExpected behavior\n\nThe node should join the cluster.",
			true,
			[]string{"2||" + script, "7||" + logLine},
		},
		"an error in quotes": {
			"All that we get is this: `Error: the group did not start`",
			true,
			[]string{"1||Error: the group did not start"},
		},
		"a transcript": {
			"ana@laptop infra % kubectl get \\\n  nodes\nNo resources found\n[root@host ~]# cat user-data\n" + script + "[root@host ~]# ",
			false,
			[]string{
				"3|ana@laptop infra % kubectl get nodes|No resources found",
				"5|[root@host ~]# cat user-data|" + script,
			},
		},
		"no prompt": {
			"kubectl get nodes\nNo resources found",
			false,
			[]string{"2|$ kubectl get nodes|No resources found"},
		},
	} {
		split := Split(test.text)
		var got []string
		for _, piece := range split.Pieces {
			got = append(got, fmt.Sprintf("%d|%s|%s", piece.LinesAbove+1, piece.Prompt,
				strings.TrimSuffix(piece.Text, "\n")))
		}
		if diff := cmp.Diff(test.want, got); diff != "" || split.IsTicket != test.isTicket {
			t.Errorf("%s: is a ticket: %t\n%s", name, split.IsTicket, diff)
		}
	}
}

func TestWhatThePosterHidIsUnknown(t *testing.T) {
	for text, want := range map[string]string{
		"ca: <redacted>":                      "ca: §",
		"ca: [REDACTED CA]":                   "ca: §",
		"url: https://XXXXXXXX.example.com":   "url: https://§.example.com",
		"CA=LS0tLS1CRUdJ...":                  "CA=§",
		"name = \"***\"":                      "name = \"§\"",
		"run \\\n  ... \\\n  --last":          "run \\\n  § \\\n  --last",
		"a\n  ...\nb":                         "a\n  # §\nb",
		"#cloud-config\n...\n":                "#cloud-config\n...\n",
		"echo Waiting... <cluster> ${name} *": "echo Waiting... <cluster> ${name} *",
	} {
		if got, _ := Unknowns(text); got != strings.ReplaceAll(want, "§", evidence.Mask) {
			t.Errorf("%q gave %q", text, got)
		}
	}
	got, _ := Unrendered("<powershell>\nA=1\njoin <cluster> ${var.name} ${name} ${A} $${B} {{ c }}")
	if want := strings.ReplaceAll("<powershell>\nA=1\njoin § § § ${A} ${B} §", "§", evidence.Mask); got != want {
		t.Errorf("got %q", got)
	}
}

func TestNamesMustAgree(t *testing.T) {
	got := NamesIn("aws eks describe-nodegroup --cluster-name prod --nodegroup-name app --region eu-west-1\n--nodegroup web\n")
	if want := (Names{Cluster: "prod", Region: "eu-west-1"}); got != want {
		t.Errorf("got %+v", got)
	}
}
