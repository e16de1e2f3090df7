package main

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/report"
)

// printed runs a command in this process, and returns its standard output.
func printed(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(io.Discard)
	if err := root.Execute(); err != nil && out.Len() == 0 {
		t.Fatal(err)
	}
	return out.String()
}

func TestEachDemoFindsItsFaultLiveAndFromItsBundle(t *testing.T) {
	for _, scenario := range sim.Scenarios() {
		t.Run(scenario.Name, func(t *testing.T) {
			t.Parallel()
			bundle := filepath.Join(t.TempDir(), "demo.zip")
			live := printed(t, "demo", scenario.Name, "-o", "json", "--bundle", bundle)
			read, err := report.Read(strings.NewReader(live))
			if err != nil {
				t.Fatal(err)
			}
			var roots []string
			for _, finding := range read.Findings {
				if finding.Severity == analyzers.Error && (finding.CausedBy == "" || slices.Contains(scenario.Want, finding.Rule)) {
					roots = append(roots, finding.Rule)
				}
			}
			if !slices.Equal(roots, scenario.Want) || !read.Simulated || (scenario.Want == nil && read.Verdict != analyzers.Healthy) {
				t.Errorf("%s with %v, want %v", read.Verdict, roots, scenario.Want)
			}
			if replayed := printed(t, "analyze", bundle, "-o", "json"); replayed != live {
				t.Errorf("the bundle gives another report:\n%s", cmp.Diff(live, replayed))
			}
		})
	}
}

func TestAnonymizedStepsKeepTheOwnerAndHideItsName(t *testing.T) {
	for _, format := range []string{"text", "json", "markdown", "html"} {
		plain := printed(t, "demo", "stack-owns-template", "-o", format)
		hidden := printed(t, "demo", "stack-owns-template", "-o", format, "--anonymize")
		for _, name := range []string{"checkout-fleet", "CheckoutNodes"} {
			if !strings.Contains(plain, name) || strings.Contains(hidden, name) {
				t.Errorf("%s should show %s only without --anonymize:\n%s", format, name, hidden)
			}
		}
		if !strings.Contains(hidden, "cloudformation deploy") {
			t.Errorf("%s lost the stack:\n%s", format, hidden)
		}
	}
}

func TestMarkdownHoldsWhatATicketIsAskedFor(t *testing.T) {
	ticket := printed(t, "demo", "no-egress-route", "-o", "markdown")
	for _, text := range []string{
		"| Cluster ARN | arn:aws:eks:us-west-2:111122223333:cluster/prod |", "| VPC | vpc-", "| Subnets | subnet-",
		"### Network path", " to API server: ", " to ec2, ecr.api, ecr.dkr, s3: ",
	} {
		if !strings.Contains(ticket, text) {
			t.Errorf("the ticket lacks %q:\n%s", text, ticket)
		}
	}
}
