package boot

import "testing"

func TestCallsBootstrap(t *testing.T) {
	for line, want := range map[string]bool{
		"sudo /etc/eks/bootstrap.sh prod":         true,
		"- nodeadm init":                          true,
		"- [nodeadm, init]":                       true,
		`- ["/etc/eks/bootstrap.sh", "prod"]`:     true,
		"/etc/eks/bootstrap.sh: not found":        false,
		"echo call /etc/eks/bootstrap.sh by hand": false,
	} {
		if got := CallsBootstrap(line); got != want {
			t.Errorf("CallsBootstrap(%q) = %v, want %v", line, got, want)
		}
	}
}
