package scripts

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"eksjoin-doctor/internal/testkit/judge"
)

// planted puts a new secret for each §, and the one before for each ¶.
func planted(text string) (with string, secrets []string) {
	random := rand.New(rand.NewPCG(5, 6))
	draw := func(alphabet string, length int) string {
		out := make([]byte, length)
		for i := range out {
			out[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(out)
	}
	const letters = "abcdefghijklmnopqrstuvwxyz"
	var out strings.Builder
	for _, r := range text {
		if r == '§' {
			secrets = append(secrets, []string{
				draw(letters+strings.ToUpper(letters)+"0123456789", 24), draw("0123456789abcdef", 32),
				"Winter" + draw("0123456789", 4), "walnut" + draw(letters, 7), "heron-tulip-" + draw("0123456789", 2),
			}[len(secrets)%5])
		}
		if r == '§' || r == '¶' {
			out.WriteString(secrets[len(secrets)-1])
		} else {
			out.WriteRune(r)
		}
	}
	return out.String(), secrets
}

func checkSent(t *testing.T, sent []string, secrets []string, kept ...string) {
	t.Helper()
	text := strings.Join(sent, "\n")
	for _, secret := range secrets {
		if at := strings.Index(text, secret); at >= 0 {
			t.Errorf("SSM would keep a secret: %q", text[max(0, at-40):at+len(secret)])
		}
	}
	for _, line := range kept {
		if !strings.Contains(text, line) {
			t.Errorf("%q is lost from\n%s", line, text)
		}
	}
}

// installer is user data in which each program is a function that does nothing, or prints its arguments.
const installer = `
docker() { :; }; curl() { :; }; aws() { :; }; mysql() { :; }; tailscale() { :; }; chpasswd() { :; }; yum() { :; }
sed() { :; }; vault() { :; }; enrol() { echo "enrol: the server refused $1"; } 2>/dev/null
fetch() { echo §; } 2>/dev/null
set -x
ENROL=$(fetch)
enrol "$ENROL"
[ -n "$ENROL" ]
docker login -u ci -p § registry.example.com
curl -u ci:§ https://example.com/agent.rpm
DB_PASS=§
echo root:§ | chpasswd
aws configure set aws_secret_access_key §
curl -H "X-Api-Key: §" -H "X-Vault-Token: §" -d '{"site":"§"}' https://example.com
curl "https://example.com/a.tgz?X-Amz-Signature=§&site=§"
curl https://chat.example.com/hooks/§ https://§@git.example.com/a.git
echo "api_key: §" >/dev/null
mysql -u root -p§
tailscale up --authkey § --site=§
vault login §
sed -i s/SITE/§/ /etc/agent.conf
export SITE=§ OTHER="two §"
enrol §
enrol §
enrol §
enrol §
yum install -y falcon-sensor
export CLUSTER_NAME=ledger-2 SITE=§
CLUSTER_NAME=ledger-2
echo 2026-06-03T11:00:01+0000 "[eks-bootstrap]" INFO: complete!
`

const multiLine = "CONFIG='first\n§\nsite: §'\n"

func TestLinuxSendsNoSecretOfARealTrace(t *testing.T) {
	t.Parallel()
	const (
		bootstrap = "+ /etc/eks/bootstrap.sh ledger-2 --kubelet-extra-args '--node-labels=build=4f9a1c07be3d5a6b --v=2'"
		prefix    = "<13>Jun  3 11:00:01 user-data: "
		unhandled = "Unhandled non-multipart (text/x-not-multipart) userdata: 'b'IyEvYmluL2Jhc2gKc2V0IC1l'...'"
		failure   = "/var/lib/cloud/instance/scripts/part-001: line 4: falconctl: command not found"
	)
	for shell, script := range map[string]string{"bash": installer + multiLine, "dash": installer} {
		script, secrets := planted(script)
		command := exec.Command(judge.Find(t, shell), "-c", script)
		command.Env = judge.Env(t)
		trace, err := command.CombinedOutput()
		if err != nil || !strings.Contains(string(trace), secrets[0]) {
			t.Fatalf("%v\n%s", err, trace)
		}
		log := string(trace) + bootstrap + "\n" + failure + "\n" + unhandled + "\n"
		prefixed := prefix + strings.ReplaceAll(log, "\n", "\n"+prefix)
		for _, awk := range []string{"awk", "gawk", "mawk", "busybox"} {
			program, err := exec.LookPath(awk)
			if err != nil {
				continue
			}
			if resolved, _ := filepath.EvalSymlinks(program); awk == "busybox" {
				program = resolved + " awk"
			}
			t.Run(shell+" and "+awk, func(t *testing.T) {
				got := runLinux(t, "dash", Linux(), files{
					"var/log/cloud-init-output.log": log, "var/log/user-data.log": prefixed,
					"bin/awk": fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", program),
				})
				for _, name := range []string{"/var/log/cloud-init-output.log", "/var/log/user-data.log"} {
					checkSent(t, got.text(name), secrets, bootstrap, failure, unhandled,
						"+ yum install -y falcon-sensor",
						"+ CLUSTER_NAME=ledger-2", "+ vault login __REDACTED__", "https://example.com/agent.rpm",
						"enrol: the server refused __REDACTED__",
						"2026-06-03T11:00:01+0000 [eks-bootstrap] INFO: complete!")
				}
			})
		}
	}
}

func TestWindowsSendsNoSecretOfAQuotedLine(t *testing.T) {
	t.Parallel()
	const (
		bootstrap = `+ & $EKSBootstrapScriptFile -EKSClusterName ledger-2 -KubeletExtraArgs '--node-labels=a=b'`
		category  = `    + CategoryInfo          : ObjectNotFound: (Install-Agent:String) [], CommandNotFoundException`
	)
	quoted, secrets := planted(`At C:\Windows\TEMP\UserScript.ps1:3 char:1
+ Install-Agent -Site '§' -Quiet
+ ~~~~~~~~~~~~~
the server refused ¶
+ Start-Process C:\Setup\Sensor.exe -ArgumentList '/install CID=§ /site:§'
+ sc.exe config Agent obj= CORP\builder password= §
+ ... -Uri https://chat.example.com/hooks/§ -Headers @{"X-Site"="§"}
Registered as ¶.
2025/04/02 16:35:01Z: Message: At line:1 char:1 + net user ops § /add + ~~~~ + CategoryInfo : NotSpecified
api_key: §
Set-PSDebug -Trace 2
$site = '§'
Write-Output '§' | Out-Null
`)
	// The last three lines are run, and the log holds what PowerShell prints of them.
	errors, script, _ := strings.Cut(quoted, "Set-PSDebug")
	path := filepath.Join(t.TempDir(), "traced.ps1")
	if err := os.WriteFile(path, []byte("Set-PSDebug"+script), 0o600); err != nil {
		t.Fatal(err)
	}
	command := exec.Command(judge.Find(t, "pwsh"), "-NoProfile", "-NonInteractive", "-File", path)
	command.Env = append(judge.Env(t), "NO_COLOR=1")
	trace, err := command.CombinedOutput()
	if err != nil || !strings.Contains(string(trace), secrets[len(secrets)-1]) {
		t.Fatalf("%v\n%s", err, trace)
	}
	log := strings.ReplaceAll(errors+string(trace)+bootstrap+"\n"+category+"\n", "\n", "\r\n")
	got := runWindows(t, strings.Join(OnPage(Windows(), 1), "\n"), files{slashed(launchV1): log})
	checkSent(t, got.text(launchV1), secrets, bootstrap, category, "+ Install-Agent -Site '__REDACTED__' -Quiet")
}

func TestLinuxMasksTheEndOfAHugeLog(t *testing.T) {
	t.Parallel()
	end, secrets := planted("+ vault login §\n+ SITE=§\n+ agent enrol §\nrefused ¶\n")
	huge := strings.Repeat(strings.Repeat("waiting ", 250)+"\n", 6100)
	got := runLinux(t, "dash", strings.Join(OnPage(Linux(), 1), "\n"), files{"var/log/user-data.log": huge + end})
	checkSent(t, got.text("/var/log/user-data.log"), secrets, "+ agent enrol __REDACTED__")
}
