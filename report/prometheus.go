package report

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

// labelEscapes are the three that the text exposition format has.
var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// gauge is one Prometheus metric. It adds up the values that have the same labels, because a series may
// be written only once.
type gauge struct {
	name, help string
	series     []string
	values     map[string]int64
}

func newGauge(name, help string) *gauge {
	return &gauge{name: "eksjoin_" + name, help: help, values: map[string]int64{}}
}

// add adds to the series that has the scope's labels and these further ones, given as a name and a value in turn.
func (g *gauge) add(value int64, scope analyzers.Scope, labels ...string) {
	scopeLabels := []string{
		"account", scope.Account, "region", scope.Region, "cluster", scope.Cluster, "group", scope.Group,
	}
	var pairs []string
	for label := range slices.Chunk(append(scopeLabels, labels...), 2) {
		if label[1] != "" {
			pairs = append(pairs, label[0]+`="`+labelEscapes.Replace(printable.Line(label[1]))+`"`)
		}
	}
	series := g.name
	if pairs != nil {
		series += "{" + strings.Join(pairs, ",") + "}"
	}
	if _, seen := g.values[series]; !seen {
		g.series = append(g.series, series)
	}
	g.values[series] += value
}

// writePrometheus writes the report as gauges, in Prometheus's text format.
func writePrometheus(out *bytes.Buffer, r *analyzers.Report, _ Options) error {
	verdict := newGauge("verdict", "1 for the verdict of the whole report.")
	taken := newGauge("report_timestamp_seconds", "When the evidence was collected.")
	groups := newGauge("group_verdict", "1 for the verdict of each node group.")
	instances := newGauge("group_instances", "Instances of each node group, by state.")
	findings := newGauge("finding", "1 for each finding that is not suppressed.")
	gaps := newGauge("gaps", "Sources that could not be read.")
	verdict.add(1, analyzers.Scope{}, "verdict", string(r.Verdict), "shard", r.Shard)
	if !r.TakenAt.IsZero() {
		taken.add(r.TakenAt.Unix(), analyzers.Scope{}, "shard", r.Shard)
	}
	for _, g := range r.Groups {
		groups.add(1, g.Scope, "verdict", string(g.Verdict))
		for _, instance := range g.Instances {
			if !instance.Terminated {
				instances.add(1, g.Scope, "state", instance.State)
			}
		}
	}
	for _, f := range r.Findings {
		findings.add(1, f.Scope, "rule", f.Rule, "severity", string(f.Severity), "stage", f.Stage, "fingerprint",
			f.Fingerprint, "baseline", f.Baseline)
	}
	for _, gap := range r.Gaps {
		gaps.add(1, gap.Scope, "essential", strconv.FormatBool(gap.Essential))
	}
	if r.Simulated {
		out.WriteString("# " + simulatedNote + "\n")
	}
	for _, g := range []*gauge{verdict, taken, groups, instances, findings, gaps} {
		fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s gauge\n", g.name, g.help)
		for _, series := range g.series {
			fmt.Fprintf(out, "%s %d\n", series, g.values[series])
		}
	}
	return nil
}
