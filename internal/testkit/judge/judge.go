// Package judge finds and runs real programs for tests, such as bash, the AWS CLI and kube-apiserver. Such a program
// is called a judge, because a test compares the product's behavior with it.
package judge

import (
	"os"
	"os/exec"
	"testing"
)

// RequireEnv names the variable that turns a missing judge from a skip into a failure.
const RequireEnv = "EKSJOIN_REQUIRE_JUDGES"

// Find returns the program's path. Without the program, the test is skipped, or fails
// where [RequireEnv] is set.
func Find(t testing.TB, program string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out the judge %s", program)
	}
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program)
	}
	return path
}

// Missing ends a test that lacks its judge.
func Missing(t testing.TB, name string) {
	t.Helper()
	if os.Getenv(RequireEnv) != "" {
		t.Fatalf("the judge %s is not installed", name)
	}
	t.Skipf("the judge %s is not installed", name)
}

// Env is an environment in which a judge sends no telemetry and can reach no AWS account.
func Env(t testing.TB) []string {
	t.Helper()
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + t.TempDir(),
		"LANG=C.UTF-8",
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_ENDPOINT_URL=http://127.0.0.1:9",
		"AWS_ACCESS_KEY_ID=FAKEACCESSKEYID",
		"AWS_SECRET_ACCESS_KEY=fake-secret-access-key",
		"POWERSHELL_TELEMETRY_OPTOUT=1",
		"POWERSHELL_UPDATECHECK=Off",
		"DOTNET_CLI_TELEMETRY_OPTOUT=1",
		"CHECKPOINT_DISABLE=1",
	}
}
