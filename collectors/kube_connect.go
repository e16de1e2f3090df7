package collectors

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/kubecontext"
)

// This file makes the client for a cluster's Kubernetes API, from the cluster's own endpoint or from a kubeconfig.

// tokenReuseTime is how long one token is used. EKS accepts a token for 15 minutes.
const tokenReuseTime = 10 * time.Minute

// kubeAPIFromEndpoint uses the cluster's own endpoint, and signs in with the session's AWS credentials.
func kubeAPIFromEndpoint(session *session, cluster *evidence.Cluster) *kubeAPI {
	api := &kubeAPI{server: cluster.Endpoint, timing: session.options.timing}
	authorities := x509.NewCertPool()
	if !strings.HasPrefix(api.server, "https://") || !authorities.AppendCertsFromPEM(caOf(cluster)) {
		_ = api.markUnusable("the cluster's endpoint and CA are not known", "")
		return api
	}
	api.client = &http.Client{
		Transport: &http.Transport{
			Proxy:             http.ProxyFromEnvironment,
			ForceAttemptHTTP2: true,
			TLSClientConfig:   &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	api.token = reusedTokens(session, cluster.Name)
	return api
}

// caOf returns the cluster's CA certificates in PEM form.
func caOf(cluster *evidence.Cluster) []byte {
	ca, _ := base64.StdEncoding.DecodeString(cluster.CA)
	return ca
}

// reusedTokens returns a function that gives a valid token. It reuses tokens, because the server calls STS for
// each new one.
func reusedTokens(session *session, cluster string) func(context.Context) (string, error) {
	var tokens cache[string]
	started := time.Now()
	return func(ctx context.Context) (string, error) {
		// A token expires with the credentials that signed it, so new credentials get a new token.
		credentials, err := session.config.Credentials.Retrieve(ctx)
		if err != nil {
			return "", err
		}
		// The second part of the key changes once in every tokenReuseTime.
		key := fmt.Sprint(credentials.AccessKeyID, time.Since(started).Truncate(tokenReuseTime))
		return tokens.get(key, func() (string, error) { return eksToken(ctx, session.presign, cluster) })
	}
}

// eksToken makes a bearer token for EKS, which is a presigned GetCallerIdentity request with the cluster's
// name in it. Making one sends nothing.
func eksToken(ctx context.Context, client *sts.PresignClient, cluster string) (string, error) {
	headers := sts.WithAPIOptions(
		smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster),
		smithyhttp.SetHeaderValue("X-Amz-Expires", "60"),
	)
	signed, err := client.PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{},
		sts.WithPresignClientFromClientOptions(headers))
	if err != nil {
		return "", err
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed.URL)), nil
}

// kubeAPIFromKubeconfig uses the kubeconfig and context of the options. Before its first read, the client
// checks that it reaches the right cluster.
func kubeAPIFromKubeconfig(
	options Options, cluster *evidence.Cluster, clusterARN string, purpose evidence.Purpose,
) (*kubeAPI, error) {
	file, err := kubecontext.Load(options.Kubeconfig)
	if err != nil {
		return nil, err
	}
	// "aws eks update-kubeconfig" names a context after its cluster's ARN. An audit reads many clusters, so it
	// prefers that context to the current one.
	contextName := options.Context
	prefersARN := purpose == evidence.Audit || file.CurrentContext == ""
	if contextName == "" && prefersARN && file.Contexts[clusterARN] != nil {
		contextName = clusterARN
	}
	loader := clientcmd.NewNonInteractiveClientConfig(*file, contextName, &clientcmd.ConfigOverrides{}, nil)
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	api := &kubeAPI{server: strings.TrimSuffix(server.String(), "/"), client: client, timing: options.timing}
	api.verify = func(ctx context.Context) *kubeError {
		if !isOtherCluster(ctx, api, cluster, server.Hostname(), config.CAData) {
			return nil
		}
		return &kubeError{
			wholeAPI: true,
			reason:   "the kubeconfig is for another cluster, and not for " + cluster.Name,
			hint:     "Pass this cluster's context with --context.",
		}
	}
	return api, nil
}

// isOtherCluster reports whether a kubeconfig, with the given host and CA, leads to a different cluster. With
// the wrong cluster, every instance would seem to have no node.
func isOtherCluster(ctx context.Context, api *kubeAPI, cluster *evidence.Cluster, host string, ca []byte) bool {
	clusterCA := pemBlocks(caOf(cluster))
	if len(clusterCA) == 0 || strings.EqualFold(api.server, cluster.Endpoint) || containsAnyBlock(ca, clusterCA) {
		return false
	}
	if awsname.IsEndpoint(host) {
		return true
	}
	// The server may be a proxy, with its own address and CA. Ask the cluster behind it for its CA.
	path := configMapResource.path() + "/" + rootCAConfigMap
	root, err := kubeGetPath[configMap](ctx, api, path, configMapResource.permission("get"))
	return err == nil && !containsAnyBlock([]byte(root.Data["ca.crt"]), clusterCA)
}

// containsAnyBlock reports whether the PEM text holds one of the wanted blocks.
func containsAnyBlock(text []byte, wanted []string) bool {
	return slices.ContainsFunc(pemBlocks(text), func(block string) bool { return slices.Contains(wanted, block) })
}

// pemBlocks returns the decoded content of each block of a PEM text.
func pemBlocks(text []byte) []string {
	var blocks []string
	for {
		block, remaining := pem.Decode(text)
		if block == nil {
			return blocks
		}
		blocks = append(blocks, string(block.Bytes))
		text = remaining
	}
}
