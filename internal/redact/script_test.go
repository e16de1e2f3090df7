package redact_test

import (
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/testkit/saved"
)

func maskUserData(text string) string {
	r := redact.New()
	names := redact.NewNames()
	text = r.Text(text, redact.Counts{})
	names.Study(text)
	return r.UserData(text, names, redact.Counts{})
}

func maskLog(text string) string {
	r := redact.New()
	names := redact.NewNames()
	text = r.Text(text, redact.Counts{})
	names.StudyLog(text)
	text = r.Log(text, names, redact.Counts{})
	return r.GuessSweeper(names).Text(text, redact.Counts{})
}

// plant puts a secret for each §, and for each ¤ one that may hold marks too.
func plant(random *rand.Rand, text string) (planted string, secrets []string) {
	draw := func(alphabet string, length int) string {
		out := make([]byte, length)
		for i := range out {
			out[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(out)
	}
	const hex, letters = "0123456789abcdef", "abcdefghijklmnopqrstuvwxyz"
	base62 := letters + strings.ToUpper(letters) + "0123456789"
	word := func() string { return []string{"tulip", "heron", "walnut", "copper", "glacier"}[random.IntN(5)] }
	kinds := []func() string{
		func() string { return draw(base62, 16+random.IntN(30)) },
		func() string { return draw(hex, 32) },
		func() string { return strings.ToUpper(draw(hex, 32) + "-" + draw(hex, 2)) },
		func() string {
			return strings.Join([]string{draw(hex, 8), draw(hex, 4), draw(hex, 4), draw(hex, 4), draw(hex, 12)}, "-")
		},
		func() string { return "vnd_" + draw(letters+"0123456789", 24) },
		func() string { return word() + "-" + word() + "-" + draw("0123456789", 2) },
		func() string { return word() + word() },
		func() string { return "Winter" + draw("123456789", 4) },
		func() string { return draw(base62, 6) + draw("!#%^&*(;,:=$+/", 1) + draw(base62, 7) + draw("!@?", 1) },
		func() string { return base64.StdEncoding.EncodeToString([]byte(draw(base62, 32))) },
	}
	var out strings.Builder
	for _, r := range text {
		if r != '§' && r != '¤' {
			out.WriteRune(r)
			continue
		}
		secret := kinds[random.IntN(map[rune]int{'§': len(kinds) - 2, '¤': len(kinds)}[r])]()
		secrets = append(secrets, secret)
		out.WriteString(secret)
	}
	return out.String(), secrets
}

// leaked finds ten bytes in a row of any of the secrets.
func leaked(text string, secrets []string) string {
	const part = 10
	for _, secret := range secrets {
		for at := 0; at+part <= len(secret); at++ {
			if strings.Contains(text, secret[at:at+part]) {
				return secret
			}
		}
	}
	return ""
}

func TestNoValueOfAnInstallGuideStays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range cases(t, "installs.txt") {
		for range 40 {
			text, secrets := plant(random, c)
			if random.IntN(4) == 0 {
				text = withCRs.Replace(text + "\n")
			}
			got := maskUserData(text)
			if secret := leaked(got, secrets); secret != "" {
				t.Errorf("%s is left in\n%s", secret, got)
				break
			}
			if again := maskUserData(got); again != got || strings.Count(got, "\n") != strings.Count(text, "\n") {
				t.Errorf("the lines changed, or a second pass did:\n%s\n%s\n%s", text, got, again)
				break
			}
		}
	}
}

func TestAScriptWithoutSecretsStaysWhole(t *testing.T) {
	for _, c := range cases(t, "readable.txt") {
		if got := maskUserData(c); got != c {
			t.Errorf("\n got %s\nwant %s", got, c)
		}
	}
}

func TestOnlyTheValueIsMasked(t *testing.T) {
	for _, c := range []string{
		`/opt/CrowdStrike/falconctl -s --cid=«4F9A1C07BE3D5A6B-7A»`,
		`vault login «walnutglacier» && echo done`,
		`echo "db.example.com:5432:inventory:nodes:«walnut:glacier»" > /root/.pgpass`,
		`sed -i "s/__DB_PASSWORD__/«walnutglacier»/" /etc/agent.conf`,
		`curl "https://chat.example.com/hooks/«walnutglacier»?mode=full&site=«heron77»"`,
		`agent enrol "$REGION-«walnutglacier»"`,
		`cryptsetup open /dev/nvme1n1 scratch <<< '«correct horse battery staple»'`,
		`echo -n "«diskLocker 2024»" | cryptsetup luksFormat /dev/nvme1n1 -`,
		`echo «changeit» | sudo realm join -U admin`,
		`echo "disk ready" | tee /dev/console; echo yes | mdadm --create /dev/md0`,
		`https-proxy = "svc:«admin2020»@proxy.corp.example:3128"`,
		`export https_proxy=svc:«letmein»@10.0.0.9:3128`,
		`credentials = [{registry = "registry.example.com", identitytoken = "«hCQJcVjTemNhKaFdUYyOKtszt99k»"}]`,
		`secrets = [ "«walnutglacier»" ]`,
		`token = { value = "«walnutglacier»" }`,
		`agent --pin «48213977» --port 8443`,
		"Content-Type: multipart/mixed; boundary=PART==\n\n--PRAT==\ncat > args <<EOF\n--site=«Zk3Jq8Lm2Xw9Tb5Vn7Rc1A==»\nEOF\n--PRAT==--",
	} {
		want := strings.ReplaceAll(marked.ReplaceAllString(c, evidence.Mask), "$REGION-", "$REGION")
		if got := maskUserData(unmark.Replace(c)); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestAnEncodedScriptIsMaskedFromWithin(t *testing.T) {
	script := "#!/bin/bash\nagent enrol %s\n/etc/eks/bootstrap.sh ledger\n"
	for _, pack := range []func(string) string{func(s string) string { return s }, saved.Gzip} {
		got := maskUserData("content: " + saved.Base64(pack(fmt.Sprintf(script, "walnutglacier"))))
		if inner := decode(t, strings.TrimPrefix(got, "content: ")); inner != fmt.Sprintf(script, evidence.Mask) {
			t.Errorf("the script became %q", inner)
		}
	}
}

// wrappings are the ways in which a log holds a line.
var wrappings = []func(line string) string{
	func(line string) string { return line },
	func(line string) string { return "Jun 03 11:00:01 host cloud-init[2248]: " + line },
	func(line string) string { return "[   12.345678] cloud-init[2248]: " + line },
	func(line string) string { return "<13>Jun  3 11:00:01 user-data: " + line },
	func(line string) string { return "2026-06-03T11:00:01.000Z " + line },
	func(line string) string { return "cloud-init-output.log:17:" + line },
	func(line string) string {
		record, _ := json.Marshal(map[string]string{"at": "11:00", "log": line + "\n", "stream": "stderr"})
		return string(record)
	},
	func(line string) string {
		var record strings.Builder
		_ = csv.NewWriter(&record).WriteAll([][]string{{"1717412401000", line, "stream"}}) // a builder takes all
		return strings.TrimSuffix(record.String(), "\n")
	},
}

func TestNoValueOfATraceStays(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, c := range []string{
		"+ ENROL=§", "++ echo '¤'", "+ export SITE=§", "+ local 'value=¤'", "+ /opt/agent/enrol §", "+ '[' -z § ']'",
		"+ [[ -n § ]]", "+ curl -H 'X-Site: §' https://example.com", `+ BODY='{"site":"¤","user":"ops"}'`,
		"+ printf '%s\\n' '¤'", "+ sed -i s/SITE/§/ /etc/agent.conf", "+(setup.sh:12): main(): agent enrol §",
		"+ agent enrol §\nagent: the server refused §0", "+ CONFIG='first\n§\nsite: §'", "+ for key in §",
		`+ Install-Agent -Site "§" -Quiet`, `+ $site = '¤'`, "DEBUG:     ! SET $site = '§'.",
		"root : PWD=/ ; USER=root ; COMMAND=/opt/agent/enrol §",
	} {
		for kind, wrap := range wrappings {
			for range 10 {
				text, secrets := plant(random, strings.ReplaceAll(c, "§0", "@"))
				lines := strings.Split(strings.ReplaceAll(text, "refused @", "refused "+secrets[0]), "\n")
				if (kind > 0 && c[1] == '(') || (kind > 4 && strings.Contains(c, "first")) {
					break
				}
				for i := range lines {
					lines[i] = wrap(lines[i])
				}
				got := maskLog(strings.Join(lines, "\n"))
				if secret := leaked(got, secrets); secret != "" {
					t.Errorf("%s is left in\n%s", secret, got)
					break
				}
				if first, _, _ := strings.Cut(got, "\n"); first[0] == '{' && !json.Valid([]byte(first)) {
					t.Errorf("the record is no longer JSON: %s", got)
					break
				}
			}
		}
	}
}

func TestErrorsAndTheJoinStayReadableInALog(t *testing.T) {
	for _, c := range []string{
		"+ /etc/eks/bootstrap.sh ledger-Xy7bQ2aZ --kubelet-extra-args --node-labels=team=heron",
		"+ CLUSTER_NAME=ledger-Xy7bQ2aZ", "+ yum install -y falcon-sensor",
		"/var/lib/cloud/instance/scripts/part-001: line 4: falconctl: command not found",
		"    + CategoryInfo          : ObjectNotFound: (Enrol-Widget:String) [], CommandNotFoundException",
		"ci-info: ++++++++++++Route IPv4 info++++++++++++",
		`"RemoveContainer" containerID="9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"`,
		"status code: 403, request id: 0f8a4b1c-9d2e-4c6a-8b7d-1e2f3a4b5c6d",
		"UnauthorizedOperation: InvalidInstanceID.NotFound in DescribeNetworkInterfaces on AmazonEKSWorkerNodePolicy",
	} {
		for _, wrap := range wrappings {
			if got := maskLog(wrap(c)); got != wrap(c) {
				t.Errorf("\n got %s\nwant %s", got, wrap(c))
			}
		}
	}
}

func TestWhatAProgramPrints(t *testing.T) {
	for _, c := range []string{
		"[root@host ~]# agent enrol \\\n  --site «walnutglacier»",
		"$ kubectl logs aws-node-x7k2p",
		"$ journalctl -u kubelet --since today",
		"Registered as «h7Kq2LmZ9xTb4VwR8sNd» at last",
		"Using customer ID «4F9A1C07BE3D5A6B4F9A1C07BE3D5A6B-7A».",
	} {
		if got, want := maskLog(unmark.Replace(c)), marked.ReplaceAllString(c, evidence.Mask); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestAlike(t *testing.T) {
	for command, want := range map[string]bool{
		"agent enrol --mode full": true, "agent enrol --mode __REDACTED__": true,
		"agent leave --mode full": false, "agent enrol": false, "__REDACTED__ enrol --mode full": false,
	} {
		if redact.Alike("  agent enrol --mode full", command) != want {
			t.Errorf("%s: want %t", command, want)
		}
	}
}

func FuzzScripts(f *testing.F) {
	for _, c := range append(cases(f, "installs.txt"), cases(f, "readable.txt")...) {
		f.Add(strings.NewReplacer("§", "h7Kq2LmZ9xTb", "¤", "a;b$c").Replace(c))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, masked := range []string{maskUserData(text), maskLog(text), maskLog("+ " + text)} {
			if strings.Count(masked, "\n") != strings.Count(text, "\n") {
				t.Errorf("%q lost or gained a line: %q", text, masked)
			}
		}
	})
}

// BenchmarkUserData shows that the time stays linear, also on text that is made to be slow.
func BenchmarkUserData(b *testing.B) {
	for name, unit := range map[string]string{
		"script": strings.Join(cases(b, "readable.txt"), "\n"), "open": "$(", "quotes": `"a 'b `, "settings": "a=",
		"words": "a ", "tags": "<% ", "brackets": "[a", "ticks": "` ",
	} {
		for _, size := range []int{16 << 10, 256 << 10} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprintf("%s/%d KB", name, size>>10), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					maskUserData(text)
					maskLog("+ " + text[:min(len(text), 16<<10)])
				}
			})
		}
	}
}

func TestAnyJumbleOfSyntaxKeepsItsLines(t *testing.T) {
	pieces := append(strings.Fields(`" ' \ \" $( ) ${ } {{ ( { [ ] < > << <<< EOF | ; & = : , - -- -c -p @" "@ # + ++ ~ %s %A% $a $1
		a b= s/ / // https:// @ ? echo if for aws yum function /etc/eks/bootstrap.sh h7Kq2LmZ9xTb4VwR key: \n . __REDACTED__
		boundary= COMMAND= é`), " ", " ", " ", " ", "\n", "\n  ", "\r", "\t", "`", " = ")
	random := rand.New(rand.NewPCG(9, 10))
	for range 20_000 {
		var text strings.Builder
		for range 1 + random.IntN(10) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		for _, masked := range []string{
			maskUserData(text.String()), maskLog("+ " + text.String()), maskLog(text.String()),
		} {
			if strings.Count(masked, "\n") != strings.Count(text.String(), "\n") {
				t.Fatalf("%q lost or gained a line: %q", &text, masked)
			}
		}
	}
}

// A line that starts like a MIME boundary may be a flag that holds a secret.
func TestScriptIsMaskedAlikeInsideMIME(t *testing.T) {
	for _, line := range []string{
		"--Zk3Jq8Lm2Xw9Tb5Vn7Rc1Aqq",
		"--Zk3Jq8Lm2Xw9Tb5Vn7Rc1Aqq--",
		"--site:Zk3Jq8Lm2Xw9Tb5Vn7Rc1Aqq",
		"--PART=Zk3Jq8Lm2Xw9Tb5Vn7Rc1Aqq",
		"--verbose\nwalnutglacier",
	} {
		script := "#!/bin/bash\ncat > /etc/agent.args <<EOF\n" + line + "\nEOF\n"
		masked := maskUserData(script)
		if masked == script {
			t.Fatalf("%q is not masked in a plain script", line)
		}
		// The second boundary is mistyped, and must stay readable for the finding that says so.
		for _, boundary := range []string{"--PART", "--Xq7Lm2Zk3Jq8Tb5Vn7Rc1A"} {
			above := "Content-Type: multipart/mixed; boundary=PART\n\n" + boundary + "\nContent-Type: text/x-shellscript\n\n"
			below := boundary + "--\n"
			if got, want := maskUserData(above+script+below), above+masked+below; got != want {
				t.Errorf("\n got %s\nwant %s", got, want)
			}
		}
	}
}
