package sim

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"eksjoin-doctor/internal/lists"
)

// This file serves each cluster's Kubernetes API, over TLS on loopback.

// certificate is both the CA and the serving certificate of every simulated cluster.
var certificate = sync.OnceValues(func() (tls.Certificate, error) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "kubernetes"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-longAgo),
		NotAfter:              time.Now().Add(10 * 365 * 24 * time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
})

// listen starts the cluster's Kubernetes API on loopback.
func (c *Cluster) listen() error {
	c.server = &http.Server{
		Handler:           http.HandlerFunc(c.serveKubernetes),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	pair, err := certificate()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c.server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}, CurvePreferences: []tls.CurveID{tls.X25519}}
	c.Endpoint = "https://" + listener.Addr().String()
	c.CA = base64Of(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
	go func() { _ = c.server.ServeTLS(listener, "", "") }() // It runs until Account.Close.
	return nil
}

// kubePath captures the resource, the object's name, and "/log" if a pod's log is asked for, as in
// "/api/v1/namespaces/kube-system/pods/NAME/log".
var kubePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/v1(?:alpha1)?(?:/namespaces/[^/]+)?` +
	`/([a-z0-9]+)(?:/([^/]+)(/log)?)?$`)

func (c *Cluster) serveKubernetes(w http.ResponseWriter, in *http.Request) {
	status, answer := c.answerKubernetes(in)
	if status != http.StatusOK {
		const format = `{"kind":"Status","status":"Failure","code":%d,"message":%q}`
		answer = fmt.Appendf(nil, format, status, http.StatusText(status))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(answer)
}

func (c *Cluster) answerKubernetes(in *http.Request) (status int, answer []byte) {
	path := kubePath.FindStringSubmatch(in.URL.Path)
	if path == nil || in.Method != http.MethodGet {
		return http.StatusNotFound, nil
	}
	plural := path[1] + path[3] // Such as "nodes" or "pods/log".
	name := path[2]
	verb := "list"
	if name != "" {
		verb = "get"
	} else if in.URL.Query().Has("watch") {
		verb = "watch"
	}
	account := c.world.account
	fault, pages := account.recordCall(in.Context(), Call{
		Account: c.Account,
		Region:  c.Region,
		Action:  "kubernetes:" + verb + " " + plural,
		Input:   c.Name + in.URL.RequestURI(),
	})
	switch {
	case fault == Expired, !strings.HasPrefix(in.Header.Get("Authorization"), "Bearer k8s-aws-v1."):
		return http.StatusUnauthorized, nil
	case fault == Deny, verb == "watch": // The caller's RBAC never allows a watch.
		return http.StatusForbidden, nil
	case fault == Throttle:
		return http.StatusTooManyRequests, nil
	}
	account.worldMu.RLock()
	defer account.worldMu.RUnlock()
	byName, installed := c.kubeObjects(plural, in.URL.Query().Get("fieldSelector"))
	if in.URL.Query().Get("labelSelector") == "app.kubernetes.io/name=karpenter" {
		byName = c.controllerPods()
	}
	switch {
	case plural == "pods/log":
		return http.StatusOK, []byte(c.ControllerLog)
	case !installed || (name != "" && byName[name] == nil):
		return http.StatusNotFound, nil
	case name != "":
		return http.StatusOK, byName[name]
	}
	names, next := pageOf(pages, lists.SortedKeys(byName), in.URL.Query().Get("continue"), 500)
	type list struct {
		Metadata map[string]string `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	items := lists.Convert(names, func(name string) json.RawMessage { return byName[name] })
	return http.StatusOK, asJSON(list{Metadata: object("continue", next), Items: items})
}
