package anonymize_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"eksjoin-doctor/internal/anonymize"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
)

func anonymized(text string) string {
	snapshot := snapshotOf("", "", text)
	anonymize.Apply(snapshot)
	return snapshot.Clusters[0].Groups[0].UserTemplate.UserData.Value.Text
}

func TestNothingOfTheOwnerIsLeft(t *testing.T) {
	owners := regexp.MustCompile(`(?i)8888|acme|heron|0a1b2c|52\.95|52-95|2600:|1234abcd|10-7-3-9`)
	for _, text := range []string{
		"ACCOUNT=888899990000",
		"account 8888-9999-0000",
		"aws s3 cp s3://logs888899990000/a .",
		"s3://logs-888899990000-eu",
		"888899990000.dkr.ecr.eu-west-1.amazonaws.com/eks/pause:3.5",
		"arn%3Aaws%3Aiam%3A%3A888899990000%3Aroot arn:aws:iam::888899990000:root",
		"aws s3 cp s3://acme-artifacts/a .",
		"https://acme-artifacts.s3.eu-west-1.amazonaws.com/a",
		"BUCKET=acme-artifacts",
		"http://proxy.corp.acme.com:3128 NO_PROXY=.acme.com",
		"http://heron01:3128",
		"ops@acme.co.uk",
		"acme.io/team=web",
		"Jun 03 11:00:01 heron-7 kubelet[7]: started",
		"internal-acme-1.eu-west-1.elb.amazonaws.com",
		"sg-0a1b2c3d4e5f60001,subnet-0a1b2c3d /var/lib/cloud/instances/i-0a1b2c3d4e5f60001/x",
		"fs-0a1b2c3d.efs.eu-west-1.amazonaws.com",
		"dial tcp 52.95.4.7:443, 52.95.0.0/16",
		"ec2-52-95-4-7.compute-1.amazonaws.com",
		"[2600:1f14:a:b::7]:443",
		"key/1234abcd-12ab-34cd-56ef-1234567890ab",
		"ip-10-7-3-9.ec2.internal",
	} {
		if got := anonymized(text); owners.MatchString(got) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestWhatIdentifiesNoOneStays(t *testing.T) {
	for _, text := range []string{
		"http://169.254.169.254/latest 10.100.0.10 0.0.0.0/0 127.0.0.1 255.255.255.0 [fd00:ec2::254]",
		"agent version 3.3.40.0",
		"node.kubernetes.io/lifecycle api.ecr.eu-west-1.amazonaws.com public.ecr.aws",
		"bootstrap.sh kubelet.go:12 System.Net",
		"11:00:01.123456789012 ts=1717412401000",
		"0a:1b:2c:3d:4e:5f settings.kubernetes.api-server",
	} {
		if got := anonymized(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestAHostStaysWithinItsDomain(t *testing.T) {
	host, domain, _ := strings.Cut(anonymized("proxy.corp.acme.com .corp.acme.com"), " ")
	if !strings.HasSuffix(host, domain) || host == domain {
		t.Errorf("%s is not within %s", host, domain)
	}
}

func TestRangesThatMoveHoldTheSameOthers(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var before []netip.Prefix
		for range 2 + random.IntN(12) {
			first := []int{10, 10, 52}[random.IntN(3)]
			text := fmt.Sprintf("%d.%d.%d.%d/%d", first, 77+random.IntN(2), 16*random.IntN(4), 40+random.IntN(3),
				[]int{12, 16, 19, 23, 24, 28, 32}[random.IntN(7)])
			before = append(before, netip.MustParsePrefix(text).Masked())
		}
		pattern := regexp.MustCompile([]string{`\b\d+\.77\.\d+\.\d+`, `10\.78\.16\.\d+`, `\.41\b`}[random.IntN(3)])
		snapshot := &evidence.Snapshot{Clusters: []evidence.Cluster{{VPC: evidence.VPC{CIDRs: evidence.Known(before)}}}}
		anonymize.Hide(snapshot, redact.NewPatterns([]*regexp.Regexp{pattern}))
		after := snapshot.Clusters[0].VPC.CIDRs.Value
		for i := range before {
			if pattern.MatchString(before[i].String()) && after[i] == before[i] {
				t.Errorf("seed %d: %s stays", seed, before[i])
			}
			for j := range before {
				if before[i].Overlaps(before[j]) != after[i].Overlaps(after[j]) || after[i].Bits() != before[i].Bits() {
					t.Fatalf("seed %d: %s and %s became %s and %s", seed, before[i], before[j], after[i], after[j])
				}
			}
		}
	}
}
