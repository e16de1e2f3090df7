package main

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/sim"
)

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakOf runs a command, and returns the most megabytes that it held. The kernel's own figure for a
// finished child would include its parent's.
func peakOf(b *testing.B, command *exec.Cmd) (megabytes float64) {
	b.Helper()
	if err := command.Start(); err != nil {
		b.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case <-ended:
			return megabytes
		case <-time.After(10 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
		if found := highWaterMark.FindSubmatch(status); found != nil {
			kilobytes, _ := strconv.ParseFloat(string(found[1]), 64)
			megabytes = kilobytes * 1024 / 1e6
		}
	}
}

// BenchmarkAuditMemory runs the command in a process of its own, so that the simulated account does not count.
func BenchmarkAuditMemory(b *testing.B) {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		b.Skip("it needs Linux's /proc")
	}
	binary := filepath.Join(b.TempDir(), "eksjoin-doctor")
	if said, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, said)
	}
	for _, clusters := range []int{50, 500} {
		b.Run(fmt.Sprint(20*clusters, " groups"), func(b *testing.B) {
			account, err := sim.New(sim.Fleet(clusters, 20))
			if err != nil {
				b.Fatal(err)
			}
			defer account.Close()
			server := httptest.NewServer(account)
			defer server.Close()
			for b.Loop() {
				var report strings.Builder
				command := exec.Command(binary, "audit", "--rate", "1000000", "-o", "json")
				command.Env = environmentOf(server)
				command.Stdout = &report
				megabytes := peakOf(b, command)
				b.ReportMetric(megabytes, "MB")
				if broken := strings.Count(report.String(), `"fingerprint"`); broken != clusters || megabytes >= 200 {
					b.Errorf("%d findings in %d clusters, in %.0f MB", broken, clusters, megabytes)
				}
			}
		})
	}
}
