package collectors

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

func TestCapacityErrorsGoToTheirOwnPool(t *testing.T) {
	const event = `{"involvedObject": {"name": %q}, "message": "none", "lastTimestamp": "2026-03-04T05:%02d:00Z"}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		equal(t, "path", in.URL.Path, "/api/v1/namespaces/default/events")
		contains(t, "selector", in.URL.Query().Get("fieldSelector"), "reason=InsufficientCapacityError")
		fmt.Fprintf(w, `{"items": [`+event+`,`+event+`,`+event+`,`+event+`]}`,
			"gpu-b7m2q", 1, "gpu-spot-c4n8r", 2, "gpu-d5p9s", 3, "web-f6q2t", 4)
	}))
	defer server.Close()
	r := &clusterReader{
		kube: &kubeAPI{
			server: server.URL,
			client: server.Client(),
			timing: timing{call: time.Minute, connect: time.Minute},
		},
	}
	for pool, want := range map[string][]string{
		"gpu": {"NodeClaim/gpu-d5p9s", "NodeClaim/gpu-b7m2q"}, "gpu-spot": {"NodeClaim/gpu-spot-c4n8r"},
	} {
		events := must(readCapacityErrors(t.Context(), r, pool))(t)
		equal(t, "events of "+pool, lists.Convert(events, func(e evidence.Event) string { return e.Object }), want)
	}
}
