package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"eksjoin-doctor/internal/testkit/judge"
)

type manifest struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Spec     struct {
		JobTemplate struct {
			Spec struct {
				Completions int
				Template    struct{ Spec json.RawMessage }
			}
		}
	}

	text string
}

func manifests(t *testing.T) []manifest {
	t.Helper()
	var all []manifest
	for text := range strings.SplitSeq(readFile(t, filepath.Join(repository, "deploy", "cronjob.yaml")), "\n---\n") {
		var m manifest
		if err := yaml.Unmarshal([]byte(text), &m); err != nil {
			t.Fatal(err)
		}
		m.text = text
		all = append(all, m)
	}
	return all
}

// runPod runs a CronJob's container as the pod of this index would.
func (d desk) runPod(t *testing.T, job manifest, index int) (int, string) {
	t.Helper()
	var pod struct {
		Containers []struct {
			Command, Args []string
			Env           []struct{ Name, Value string }
		}
	}
	if err := json.Unmarshal(job.Spec.JobTemplate.Spec.Template.Spec, &pod); err != nil {
		t.Fatal(err)
	}
	container := pod.Containers[0]
	for _, variable := range container.Env {
		d.env = append(slices.Clone(d.env), variable.Name+"="+variable.Value)
	}
	d.env = append(d.env, "RESULTS="+filepath.Join(d.folder, "results"), "JOB_COMPLETION_INDEX="+strconv.Itoa(index))
	return d.run(t, slices.Concat(container.Command, container.Args)...)
}

func TestTheCronJobsScripts(t *testing.T) {
	t.Parallel()
	jobs := slices.DeleteFunc(manifests(t), func(m manifest) bool { return m.Kind != "CronJob" })
	audit := jobs[0]
	merge := jobs[1]
	d := newDesk(t)
	for index := range audit.Spec.JobTemplate.Spec.Completions {
		if status, output := d.runPod(t, merge, 0); index > 0 && (status != int(exitCouldNotRun) || !strings.Contains(output, "is missing")) {
			t.Errorf("with %d shards done, the merge exits %d:\n%s", index, status, output)
		}
		if status, output := d.runPod(t, audit, index); status != 0 {
			t.Fatalf("shard %d exits %d:\n%s", index, status, output)
		}
	}
	// The fault is new on the first night, and standing on the second.
	for _, want := range []int{int(exitFindings), 0} {
		if status, output := d.runPod(t, merge, 0); status != want || !strings.Contains(output, "4 groups") {
			t.Errorf("the merge exits %d, want %d:\n%s", status, want, output)
		}
	}
	if _, err := os.Stat(filepath.Join(d.folder, "results", "latest.json")); err != nil {
		t.Error(err)
	}
}

func TestKubernetesTakesTheManifests(t *testing.T) {
	t.Parallel()
	kube := judge.Kubernetes(t)
	for _, m := range manifests(t) {
		inNamespace := "/namespaces/" + m.Metadata.Namespace + "/" + strings.ToLower(m.Kind) + "s"
		switch m.Kind {
		case "Namespace":
			kube.Create(t, "/api/v1/namespaces", m.text)
		case "CronJob":
			kube.Create(t, "/apis/batch/v1"+inNamespace, m.text)
			// The namespace's security standard judges pods, and not the templates that they come from.
			pod := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q}, "spec": %s}`,
				m.Metadata.Name, m.Spec.JobTemplate.Spec.Template.Spec)
			kube.Create(t, "/api/v1/namespaces/"+m.Metadata.Namespace+"/pods", pod)
		default:
			kube.Create(t, "/api/v1"+inNamespace, m.text)
		}
	}
}
