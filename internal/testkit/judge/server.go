package judge

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// FreeAddress returns a loopback address whose port was free a moment ago.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// Serve starts a server, waits until it is ready, and kills it when the test ends or kill is called.
func Serve(t testing.TB, ready func() bool, program string, args ...string) (kill func()) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), program, args...)
	server.Env = Env(t)
	server.Stdout = log
	server.Stderr = log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = server.Wait() // it is always killed
		_ = log.Close()
		close(exited)
	}()
	t.Cleanup(func() { <-exited })
	for patience := time.After(3 * time.Minute); !ready(); {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-exited:
		case <-patience:
		}
		// The server has exited, or the time is up. Show the end of its log.
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("%s did not become ready:\n%s", program, said[max(0, len(said)-4000):])
	}
	return func() {
		_ = server.Process.Kill() // it may have ended already
		<-exited
	}
}

// Moto starts moto's AWS server, and returns its URL.
func Moto(t testing.TB) string {
	t.Helper()
	address := FreeAddress(t)
	host, port, _ := strings.Cut(address, ":")
	Serve(t, func() bool {
		return answers(http.DefaultClient, "http://"+address+"/moto-api/", "")
	}, Find(t, "moto_server"), "-H", host, "-p", port)
	return "http://" + address
}

// answers reports whether a GET of the URL succeeds. The bearer token may be empty.
func answers(client *http.Client, url, token string) bool {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}
