package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/watch"
)

func get(status watch.Status, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	server := Server{Cluster: "prod", Status: func() *watch.Status { return &status }, Interval: time.Minute}
	server.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer
}

func TestHealthIsProvedByARecentPoll(t *testing.T) {
	for at, want := range map[time.Time]int{
		{}: http.StatusServiceUnavailable, time.Now().Add(-time.Hour): http.StatusServiceUnavailable,
		time.Now(): http.StatusOK,
	} {
		if got := get(watch.Status{LastGoodPoll: at}, "/healthz").Code; got != want {
			t.Errorf("after a poll at %s: %d, want %d", at, got, want)
		}
	}
	if body := get(watch.Status{}, "/metrics").Body.String(); strings.Contains(body, "eksjoin_watch_instances") {
		t.Errorf("instances are counted before any poll:\n%s", body)
	}
}

func TestLabelsAreBoundedAndStayText(t *testing.T) {
	status := watch.Status{Faults: []watch.OpenFault{{Group: "\"} 1\nfake_metric \xff\x1b", Rule: "disk-full"}}}
	for i := range 999 {
		status.Faults = append(status.Faults, watch.OpenFault{Group: fmt.Sprint("app", i), Rule: "disk-full"})
	}
	body := get(status, "/metrics").Body.String()
	if got := strings.Count(body, "\neksjoin_watch_faults{"); got != maxNamedFaults+1 {
		t.Errorf("%d series", got)
	}
	if !strings.Contains(body, `group="(other groups)",rule="disk-full"} 800`) {
		t.Errorf("the other groups are not summed:\n%s", body)
	}
	if strings.Contains(body, "\nfake_metric") || strings.Contains(body, "\x1b") {
		t.Errorf("a name became more than text:\n%s", body)
	}
}
