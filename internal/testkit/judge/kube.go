package judge

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// Kube is a real kube-apiserver on loopback, with RBAC, Node authorization and NodeRestriction.
// It has no controllers and no kubelets.
type Kube struct {
	URL string
	// CA is the PEM that verifies the server.
	CA []byte
	// These are the tokens of three users. Admin is in the group system:masters, Member is in the group
	// eksjoin-doctor, and Stranger is in no group.
	Admin, Member, Stranger string

	client *http.Client
	start  func() (kill func())
	kill   func()
}

// Kubernetes starts kube-apiserver and etcd, and stops them when the test ends.
func Kubernetes(t testing.TB) *Kube {
	t.Helper()
	apiserver := Find(t, "kube-apiserver")
	etcd := Find(t, "etcd")
	dir := t.TempDir()
	store := "http://" + FreeAddress(t)
	peers := "http://" + FreeAddress(t)
	address := FreeAddress(t)
	k := &Kube{URL: "https://" + address, Admin: rand.Text(), Member: rand.Text(), Stranger: rand.Text()}
	tokens := write(t, dir, "tokens.csv",
		fmt.Sprintf("%s,admin,1,system:masters\n%s,member,2,eksjoin-doctor\n%s,stranger,3\n", k.Admin, k.Member,
			k.Stranger))
	key := write(t, dir, "accounts.key", signingKey(t))

	Serve(t, func() bool { return answers(http.DefaultClient, store+"/health", "") }, etcd,
		"--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
	ready := func() bool {
		k.CA, _ = os.ReadFile(filepath.Join(dir, "apiserver.crt")) // it is not there at first
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(k.CA)
		k.client = &http.Client{
			Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true},
		}
		return answers(k.client, k.URL+"/readyz", k.Admin) && answers(k.client,
			k.URL+"/api/v1/namespaces/kube-system", k.Admin)
	}
	_, port, _ := strings.Cut(address, ":")
	args := []string{
		"--etcd-servers", store, "--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port",
		port, "--endpoint-reconciler-type", "none", "--cert-dir", dir, "--token-auth-file", tokens,
		"--authorization-mode", "Node,RBAC", "--enable-admission-plugins", "NodeRestriction",
		"--service-account-key-file", key, "--service-account-signing-key-file", key, "--service-account-issuer", k.URL,
		"--service-cluster-ip-range", "10.96.0.0/16", "--disable-admission-plugins", "ServiceAccount",
	}
	k.start = func() func() { return Serve(t, ready, apiserver, args...) }
	k.Start()
	return k
}

// Kill ends the API server at once. etcd goes on.
func (k *Kube) Kill() { k.kill() }

// Start starts the API server again, at the same address.
func (k *Kube) Start() { k.kill = k.start() }

// Apply creates each object of a YAML stream. The plural of each kind must be the kind with an "s".
func (k *Kube) Apply(t testing.TB, manifests string) {
	t.Helper()
	for text := range strings.SplitSeq(manifests, "\n---\n") {
		var object struct {
			APIVersion, Kind string
			Metadata         struct{ Namespace string }
		}
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		collection := "/apis/" + object.APIVersion
		if object.APIVersion == "v1" {
			collection = "/api/v1"
		}
		if object.Metadata.Namespace != "" {
			collection += "/namespaces/" + object.Metadata.Namespace
		}
		k.Create(t, collection+"/"+strings.ToLower(object.Kind)+"s", text)
	}
}

// Send makes a request as the admin. The body is YAML or JSON, and for PATCH a JSON merge patch.
func (k *Kube) Send(t testing.TB, method, path, body string) (status int, answer string) {
	t.Helper()
	return k.SendAs(t, User{}, method, path, body)
}

// User is a Kubernetes user, such as EKS's authenticator makes of an IAM role.
type User struct {
	Name   string
	Groups []string
}

// SendAs is Send by a user whom the admin impersonates. The zero User is the admin.
func (k *Kube) SendAs(t testing.TB, user User, method, path, body string) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, k.URL+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+k.Admin)
	if user.Name != "" {
		request.Header.Set("Impersonate-User", user.Name)
		request.Header["Impersonate-Group"] = user.Groups
	}
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := k.client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// Create posts an object to its collection, and fails the test unless the server takes every field.
func (k *Kube) Create(t testing.TB, collection, manifest string) {
	t.Helper()
	status, answer := k.Send(t, http.MethodPost, collection+"?fieldValidation=Strict", manifest)
	if status != http.StatusCreated {
		t.Fatalf("POST %s: %d %s", collection, status, answer)
	}
}

// Kubeconfig writes a kubeconfig with a single context, named test, and returns its path.
func (k *Kube) Kubeconfig(t testing.TB, token string) string {
	t.Helper()
	return write(t, t.TempDir(), "kubeconfig", fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: test, user: {token: %q}}]
`, k.URL, base64.StdEncoding.EncodeToString(k.CA), token))
}

func signingKey(t testing.TB) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
