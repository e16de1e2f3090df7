package collectors

import (
	"encoding/base64"
	"slices"
	"testing"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

// withRunners adds, beside a healthy node group, a tagged Auto Scaling group that has no Node.
func withRunners(change func(*sim.Cluster, *sim.Spec)) func(*sim.World) {
	return func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Group("app", sim.Spec{Size: 1})
		spec := sim.Spec{
			Kind:      evidence.SelfManaged,
			Size:      1,
			Role:      prod.Role("runner"),
			ImageName: "al2023-ami-2023.9.20251014.0-kernel-6.1-x86_64",
			UserData:  "#!/bin/bash\naws eks update-kubeconfig --name prod\n/opt/runner/bootstrap.sh\n",
			Boot:      sim.Boot{Unreachable: true},
		}
		change(prod, &spec)
		prod.Group("runners", spec)
	}
}

func groupNames(snapshot *evidence.Snapshot) []string {
	return lists.Convert(snapshot.Clusters[0].Groups, func(g evidence.Group) string { return g.Name })
}

func auditOne(t *testing.T, account *sim.Account) (snapshot *evidence.Snapshot) {
	t.Helper()
	if err := Audit(t.Context(), account.Config(), Fleet{}, brisk(), func(s *evidence.Snapshot) {
		snapshot = s
	}); err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func mapRunner(c *sim.Cluster, s *sim.Spec, username, group string) {
	c.ConfigMaps["aws-auth"] = map[string]string{
		"mapRoles": "- {rolearn: '" + s.Role.ARN + "', username: '" + username + "', groups: ['" + group + "']}",
	}
}

func TestTagAloneMakesNoNodeGroup(t *testing.T) {
	for name, change := range map[string]func(*sim.Cluster, *sim.Spec){
		"a plain image":            func(*sim.Cluster, *sim.Spec) {},
		"an image of its own":      func(_ *sim.Cluster, s *sim.Spec) { s.ImageName = "eks-bastion-2026" },
		"no user data to speak of": func(_ *sim.Cluster, s *sim.Spec) { s.UserData = "\n" },
		"an administrator's entry": func(c *sim.Cluster, s *sim.Spec) { c.Entries[s.Role.ARN] = "STANDARD" },
		"an administrator's row":   func(c *sim.Cluster, s *sim.Spec) { mapRunner(c, s, "ci", "system:masters") },
	} {
		t.Run(name, func(t *testing.T) {
			account := build(t, withRunners(change))
			audit := auditOne(t, account)
			noRepeats(t, account.Calls())
			for _, snapshot := range []*evidence.Snapshot{audit, collect(t, account, Target{Cluster: "prod"})} {
				equal(t, "groups", groupNames(snapshot), []string{"app"})
				equal(t, "verdict", analyzers.Analyze(snapshot).Verdict, analyzers.Healthy)
				contains(t, "the hint", gapAbout(t, snapshot, "Auto Scaling group runners").Hint, "--asg")
			}
			equal(t, "whether a script ran", slices.Contains(actionsOf(account.Calls()), "ssm:SendCommand"), false)
		})
	}
}

func TestAnyOtherSignMakesANodeGroup(t *testing.T) {
	encoded := "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/x-shellscript\nContent-Transfer-Encoding: base64\n\n" +
		base64.StdEncoding.EncodeToString([]byte("#!/bin/bash\n/etc/eks/bootstrap.sh prod\n")) + "\n--b--\n"
	for name, change := range map[string]func(*sim.Cluster, *sim.Spec){
		"an EKS image":        func(_ *sim.Cluster, s *sim.Spec) { s.ImageName = "" },
		"a node image's name": func(_ *sim.Cluster, s *sim.Spec) { s.ImageName = "acme-eks-1.32-worker" },
		"a NodeConfig":        func(_ *sim.Cluster, s *sim.Spec) { s.UserData = "" },
		"a broken bootstrap":  func(_ *sim.Cluster, s *sim.Spec) { s.UserData = "/etc/eks/bootstrap.sh 'prod\n" },
		"an encoded part":     func(_ *sim.Cluster, s *sim.Spec) { s.UserData = encoded },
		"a Node":              func(_ *sim.Cluster, s *sim.Spec) { s.Boot = sim.Boot{} },
		"a node's entry":      func(c *sim.Cluster, s *sim.Spec) { c.Entries[s.Role.ARN] = "EC2_LINUX" },
		"a node's row":        func(c *sim.Cluster, s *sim.Spec) { mapRunner(c, s, "system:node:x", "system:nodes") },
		"eksctl's tag": func(_ *sim.Cluster, s *sim.Spec) {
			s.Tags = map[string]string{"alpha.eksctl.io/nodegroup-name": "a"}
		},
		"EKS's tag": func(_ *sim.Cluster, s *sim.Spec) { s.Tags = map[string]string{tagMember: "prod"} },
	} {
		t.Run(name, func(t *testing.T) {
			account := build(t, withRunners(change))
			equal(t, "groups", groupNames(auditOne(t, account)), []string{"app", "runners"})
			noRepeats(t, account.Calls())
		})
	}
}

func TestEKSImageWithoutBootstrapIsStillFound(t *testing.T) {
	account := build(t, withRunners(func(_ *sim.Cluster, s *sim.Spec) {
		s.ImageName = ""
		s.UserData = "#!/bin/bash\necho hello\n"
	}))
	equal(t, "causes", lists.DistinctNonEmpty(errorsOf(auditOne(t, account), false)), []string{
		"access-entry-missing", "bootstrap-missing",
	})

	account.Set(fault("ec2:DescribeImages", sim.Deny))
	snapshot := auditOne(t, account)
	equal(t, "the verdict where the image is hidden", analyzers.Analyze(snapshot).Verdict, analyzers.Inconclusive)
	equal(t, "permission", gapAbout(t, snapshot, "AMIs").Permission, "ec2:DescribeImages")
}

func TestNamedGroupIsTakenForANodeGroup(t *testing.T) {
	snapshot := collect(t, build(t, withRunners(func(*sim.Cluster, *sim.Spec) {})), Target{
		Cluster: "prod",
		ASG:     "runners",
	})
	equal(t, "groups", groupNames(snapshot), []string{"runners"})
	equal(t, "whether its role is found unmapped", slices.Contains(errorsOf(snapshot, true), "access-entry-missing"),
		true)
}
