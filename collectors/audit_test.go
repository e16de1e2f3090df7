package collectors

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

const (
	secondAccount = "444455556666"
	closedAccount = "777788889999"
)

func organization(w *sim.World) {
	w.Organization = []string{sim.AccountID, secondAccount, closedAccount}
	w.ClosedAccounts = []string{closedAccount}
	w.ClosedRegions = []string{"ap-south-1"}
	for _, account := range w.Organization {
		for _, region := range []string{sim.Region, "eu-west-1", "us-east-1"} {
			w.ClusterIn(account, region, "c"+account[:1]+region[:4]).Group("app", sim.Spec{Size: 1})
		}
	}
}

// audited returns the clusters that were read and the gaps that were met, sorted.
func audited(t *testing.T, account *sim.Account, fleet Fleet) (clusters, gaps []string) {
	t.Helper()
	err := Audit(t.Context(), account.Config(), fleet, brisk(), func(snapshot *evidence.Snapshot) {
		for _, cluster := range snapshot.Clusters {
			clusters = append(clusters, cluster.Account+" "+cluster.Region+" "+cluster.Name)
		}
		for _, gap := range gapsOf(snapshot) {
			if gap.Source == evidence.NoCluster && fleet.Shards > 1 {
				continue
			}
			equal(t, "essential", gap.Essential, true)
			gaps = append(gaps, gap.Account+" "+gap.Region+" "+gap.Permission)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(clusters)
	slices.Sort(gaps)
	return clusters, gaps
}

func TestAuditStaysWithinItsBudget(t *testing.T) {
	if testing.Short() {
		t.Skip("it audits a large fleet")
	}
	for _, size := range []struct{ clusters, groupsEach int }{{50, 20}, {3, 1}, {3, 0}} {
		account := build(t, sim.Fleet(size.clusters, size.groupsEach))
		var groups int
		var causes []string
		if err := Audit(t.Context(), account.Config(), Fleet{}, brisk(), func(snapshot *evidence.Snapshot) {
			groups += len(snapshot.Clusters[0].Groups)
			causes = append(causes, errorsOf(snapshot, false)...)
			equal(t, "gaps", gapsOf(snapshot), nil)
		}); err != nil {
			t.Fatal(err)
		}
		calls := account.Calls()
		t.Logf("%d groups in %d clusters: %d calls", groups, size.clusters, len(calls))
		equal(t, "groups", groups, size.clusters*size.groupsEach)
		if size.groupsEach > 1 {
			equal(t, "causes", causes, slices.Repeat([]string{"access-entry-missing"}, size.clusters))
		}
		// Each group has a role of its own.
		if budget := 5*groups + 5*groups + 25*size.clusters; len(calls) > budget {
			t.Errorf("%d calls, of %d allowed", len(calls), budget)
		}
		noRepeats(t, calls)
		equal(t, "calls to nodes", lists.Keep(actionsOf(calls), func(action string) bool {
			return strings.HasPrefix(action, "ssm:") || action == "ec2:GetConsoleOutput"
		}), nil)
	}
}

func TestGroupsOfOneRoleStayWithinTheBudget(t *testing.T) {
	const groups = 200
	account := build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		role := prod.Group("first", sim.Spec{}).Role
		for range groups - 1 {
			prod.Group(w.ID("group"), sim.Spec{Role: role}).Size = 1 // short of an instance, which costs a call more
		}
	})
	audited(t, account, Fleet{})
	if calls, budget := len(account.Calls()), 5*groups+5+30; calls > budget {
		t.Errorf("%d calls, of %d allowed", calls, budget)
	}
}

func TestDeniedAccountOrRegionIsAGap(t *testing.T) {
	account := build(t, organization)
	clusters, gaps := audited(t, account, Fleet{Regions: []string{"all"}, OrganizationRole: "audit"})
	equal(t, "clusters", clusters, []string{
		"111122223333 eu-west-1 c1eu-w", "111122223333 us-east-1 c1us-e", "111122223333 us-west-2 c1us-w",
		"444455556666 eu-west-1 c4eu-w", "444455556666 us-east-1 c4us-e", "444455556666 us-west-2 c4us-w",
	})
	equal(t, "gaps", gaps, []string{
		"111122223333 ap-south-1 eks:ListClusters",
		"444455556666 ap-south-1 eks:ListClusters",
		"777788889999  sts:AssumeRole",
	})
	noRepeats(t, account.Calls())
}

func TestShardsSplitTheFleetExactly(t *testing.T) {
	account := build(t, organization)
	fleet := Fleet{
		Regions: []string{sim.Region, "eu-west-1", "us-east-1"},
		RoleARNs: []string{
			"arn:aws:iam::111122223333:role/audit",
			"arn:aws:iam::444455556666:role/audit",
			"arn:aws:iam::444455556666:role/again",
		},
	}
	whole, _ := audited(t, account, fleet)
	equal(t, "clusters", len(whole), 6)
	var joined []string
	fleet.Shards = 3
	for fleet.Shard = 1; fleet.Shard <= fleet.Shards; fleet.Shard++ {
		part, _ := audited(t, account, fleet)
		if len(part) == len(whole) {
			t.Errorf("shard %d has everything", fleet.Shard)
		}
		joined = append(joined, part...)
	}
	slices.Sort(joined)
	equal(t, "the shards together", joined, whole)
}

func TestAuditThroughProfiles(t *testing.T) {
	account := build(t, organization)
	server := httptest.NewServer(account)
	defer server.Close()
	path := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, []byte("[profile second]\nregion = eu-west-1\naws_access_key_id = SIMULATED"+secondAccount+"\naws_secret_access_key = fake\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{
		"AWS_CONFIG_FILE": path, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_ENDPOINT_URL": server.URL,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "", "AWS_DEFAULT_REGION": "",
	} {
		t.Setenv(name, value)
	}
	clusters, gaps := audited(t, account, Fleet{Profiles: []string{"second", "mistyped"}})
	equal(t, "clusters", clusters, []string{"444455556666 eu-west-1 c4eu-w"})
	equal(t, "gaps", len(gaps), 1)
}

func TestAuditThatFindsNoClusterIsAGap(t *testing.T) {
	account := build(t, twoClusters)
	elsewhere := []string{"eu-west-1", "us-east-1"}
	for want, fleet := range map[string]Fleet{
		"true: there is no cluster in eu-west-1, us-east-1":   {Regions: elsewhere},
		"true: there is no cluster named prd in us-west-2":    {Clusters: []string{"prd"}},
		"false: this shard has no account or region to audit": {Shard: 1, Shards: 9999},
		"": {Regions: append(elsewhere, sim.Region)},
	} {
		var got string
		err := Audit(t.Context(), account.Config(), fleet, brisk(), func(snapshot *evidence.Snapshot) {
			for _, gap := range snapshot.Gaps {
				got += fmt.Sprintf("%t: %s", gap.Essential, gap.Reason)
			}
		})
		if err != nil || got != want {
			t.Errorf("%+v gives %q and %v, want %q", fleet, got, err, want)
		}
	}
}

func TestAuditReadsTheAuthenticatorOnlyWhereKubernetesDoesNotAnswer(t *testing.T) {
	for denied, want := range map[string]bool{
		"": false, "kubernetes:list nodes": true, "kubernetes:get configmaps": true,
	} {
		account := build(t, failingGroup(2))
		account.Set(fault(denied, sim.Deny))
		var causes []string
		err := Audit(t.Context(), account.Config(), Fleet{}, brisk(), func(snapshot *evidence.Snapshot) {
			causes = errorsOf(snapshot, false)
		})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "the log is read without "+denied,
			slices.Contains(actionsOf(account.Calls()), "logs:FilterLogEvents"), want)
		equal(t, "causes without "+denied, causes, []string{"access-entry-missing"})
	}
}

func TestAuditRefusesBadInput(t *testing.T) {
	account := build(t, twoClusters)
	for want, fleet := range map[string]Fleet{
		"no cluster prd in the audited regions: choose from prod, staging": {Clusters: []string{"prd", "staging"}},
		"no shard 4 of 3":               {Shard: 4, Shards: 3},
		"no shard 0 of 3":               {Shards: 3},
		"is not an AWS region":          {Regions: []string{"oregon"}},
		"is not the ARN of an IAM role": {RoleARNs: []string{"audit"}},
	} {
		err := Audit(t.Context(), account.Config(), fleet, brisk(), func(*evidence.Snapshot) {})
		if err == nil {
			t.Fatalf("no error for %+v", fleet)
		}
		contains(t, "the error", err.Error(), want)
	}
}

func TestInterruptedAuditAccountsForEveryCluster(t *testing.T) {
	const clusters = 3 * regionClustersAtOnce
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var read, unread int
	if err := Audit(ctx, build(t, sim.Fleet(clusters, 1)).Config(), Fleet{}, brisk(), func(snapshot *evidence.Snapshot) {
		cancel()
		read += len(snapshot.Clusters)
		unread += len(snapshot.Gaps)
		equal(t, "errors", errorsOf(snapshot, true), nil)
	}); err != nil {
		t.Fatal(err)
	}
	if read+unread != clusters || unread == 0 {
		t.Errorf("%d clusters were read, and %d are gaps", read, unread)
	}
}

func TestAssumedRoleIsRenewedBeforeItEnds(t *testing.T) {
	account := build(t, func(*sim.World) {})
	role := arn.ARN{Partition: "aws", Service: "iam", AccountID: secondAccount, Resource: "role/audit"}
	synctest.Test(t, func(t *testing.T) {
		provider := roleLogin(account.Config(), sts.NewFromConfig(account.Config()), role).config.Credentials
		for _, step := range []struct {
			wait     time.Duration
			sessions int
		}{{0, 1}, {50 * time.Minute, 1}, {9*time.Minute + 30*time.Second, 2}} {
			time.Sleep(step.wait)
			must(provider.Retrieve(t.Context()))(t)
			equal(t, "sessions after "+step.wait.String()+" more", len(account.Calls()), step.sessions)
		}
	})
}
