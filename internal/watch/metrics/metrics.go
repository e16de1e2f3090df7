// Package metrics serves a watcher's status to Prometheus and to health probes. It serves no logs and no user data.
package metrics

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/internal/watch"
)

const (
	// maxNamedFaults limits how many series have a group's name as a label. The rest are summed under otherGroups.
	maxNamedFaults = 200
	otherGroups    = "(other groups)"
	// longestDiagnosis is more than the two reads of a diagnosis can take. No poll is made during them.
	longestDiagnosis = 5 * time.Minute
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("eksjoin_watch_"+name, help, append([]string{"cluster"}, labels...), nil)
}

var (
	lastGoodPoll = describe("last_good_poll_timestamp_seconds", "When a poll last read everything, or 0 if none has.")
	trouble      = describe("trouble", "1 while a part that the watcher depends on fails.", "part")
	instances    = describe("instances", "The instances in service, by their state at the last poll.", "state")
	faults       = describe("faults", "The faults that have not recovered.", "group", "rule")
	failing      = describe("failing_instances", "The instances that have a fault now.", "group", "rule")
	alerts       = describe("alerts_total", "The faults that were reported since the start.", "rule")
	bundleBytes  = describe("bundle_bytes", "The size of the watcher's own bundles.")
)

// Server says what to serve.
type Server struct {
	Cluster  string
	Status   func() *watch.Status
	Clock    watch.Clock
	Interval time.Duration
}

// Handler answers GET /metrics and GET /healthz.
func (s Server) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", s.health)
	return mux
}

// health says whether the watcher itself works. It says nothing about the cluster's nodes.
func (s Server) health(w http.ResponseWriter, _ *http.Request) {
	status := s.Status()
	var troubled []string
	for _, part := range watch.Parts {
		if status.Troubled[part] {
			troubled = append(troubled, string(part))
		}
	}
	switch {
	case len(troubled) > 0:
		http.Error(w, "failing: "+strings.Join(troubled, ", "), http.StatusServiceUnavailable)
	case s.Clock.Time().Sub(status.LastGoodPoll) > s.Interval+longestDiagnosis:
		http.Error(w, "no recent poll has read the cluster", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

// Describe is part of [prometheus.Collector].
func (s Server) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{lastGoodPoll, trouble, instances, faults, failing, alerts, bundleBytes} {
		out <- desc
	}
}

// Collect is part of [prometheus.Collector].
func (s Server) Collect(out chan<- prometheus.Metric) {
	status := s.Status()
	cluster := labelValue(s.Cluster)
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value),
			append([]string{cluster}, labels...)...)
	}
	gauge(lastGoodPoll, max(0, status.LastGoodPoll.Unix())) // The zero time would be a negative number.
	gauge(bundleBytes, status.BundleBytes)
	for _, part := range watch.Parts {
		var value int64
		if status.Troubled[part] {
			value = 1
		}
		gauge(trouble, value, string(part))
	}
	// If the instances were not listed, a count of zero would wrongly say that none fails.
	wereListed := !status.Troubled[watch.AWS] && !status.LastGoodPoll.IsZero()
	if len(status.Instances) > 0 || wereListed {
		for _, state := range []watch.State{watch.Usable, watch.Joining, watch.Failing, watch.Unknown} {
			gauge(instances, int64(status.Instances[state]), string(state))
		}
	}
	for key, totals := range sumFaults(status.Faults) {
		gauge(faults, totals.faults, key.group, key.rule)
		gauge(failing, totals.instances, key.group, key.rule)
	}
	for rule, count := range status.Raised {
		out <- prometheus.MustNewConstMetric(alerts, prometheus.CounterValue, float64(count), cluster, rule)
	}
}

type faultKey struct{ group, rule string }

type faultTotals struct{ faults, instances int64 }

func sumFaults(open []watch.OpenFault) map[faultKey]faultTotals {
	open = slices.Clone(open)
	slices.SortFunc(open, func(a, b watch.OpenFault) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Rule, b.Rule))
	})
	sums := map[faultKey]faultTotals{}
	for i, fault := range open {
		key := faultKey{group: labelValue(fault.Group), rule: labelValue(fault.Rule)}
		if i >= maxNamedFaults {
			key.group = otherGroups
		}
		totals := sums[key]
		totals.faults++
		totals.instances += int64(fault.Instances)
		sums[key] = totals
	}
	return sums
}

// labelValue makes a text safe to use as the value of a label.
func labelValue(text string) string { return printable.Line(strings.ToValidUTF8(text, "\uFFFD")) }
