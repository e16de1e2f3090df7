package collectors

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/kubecontext"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// tokenKept is well within the 15 minutes for which EKS takes a token.
const tokenKept = 10 * time.Minute

// newKubeAPI fails only for a kubeconfig that the user named and that cannot be used.
func (r *reading) newKubeAPI() (*kubeAPI, error) {
	if r.options.Kubeconfig != "" || r.options.Context != "" {
		return r.configuredKubeAPI()
	}
	api := &kubeAPI{server: r.cluster.Endpoint, pace: r.options.pace}
	authorities := x509.NewCertPool()
	if !strings.HasPrefix(api.server, "https://") || !authorities.AppendCertsFromPEM(r.clusterCA()) {
		_ = api.shut("the cluster's endpoint and CA are not known", "")
		return api, nil
	}
	api.client = &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			TLSClientConfig: &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var tokens cache[string]
	api.token = func(ctx context.Context) (string, error) {
		// A token dies with the credentials that signed it. It is kept at all as each new one costs the server a call to STS.
		signer, err := r.config.Credentials.Retrieve(ctx)
		if err != nil {
			return "", err
		}
		key := fmt.Sprint(signer.AccessKeyID, time.Since(r.started).Truncate(tokenKept))
		return tokens.one(key, func() (string, error) { return r.eksToken(ctx) })
	}
	return api, nil
}

func (r *reading) clusterCA() []byte {
	ca, _ := base64.StdEncoding.DecodeString(r.cluster.CA)
	return ca
}

// eksToken is a presigned GetCallerIdentity that names the cluster. Making one sends nothing.
func (r *reading) eksToken(ctx context.Context) (string, error) {
	signed, err := r.presign.PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{}, sts.WithPresignClientFromClientOptions(
		sts.WithAPIOptions(smithyhttp.SetHeaderValue("x-k8s-aws-id", r.cluster.Name), smithyhttp.SetHeaderValue("X-Amz-Expires", "60")),
	))
	if err != nil {
		return "", err
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed.URL)), nil
}

func (r *reading) configuredKubeAPI() (*kubeAPI, error) {
	unusable := func(err error) error {
		return fmt.Errorf("the kubeconfig cannot be used (%w): check --kubeconfig and --context", err)
	}
	file, err := kubecontext.Load(r.options.Kubeconfig)
	if err != nil {
		return nil, unusable(err)
	}
	name := r.options.Context
	// "aws eks update-kubeconfig" names a context after its cluster's ARN.
	if arn := aws.ToString(r.described.Arn); name == "" && file.Contexts[arn] != nil && (r.auditing() || file.CurrentContext == "") {
		name = arn
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, unusable(err)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, unusable(err)
	}
	api := &kubeAPI{server: strings.TrimSuffix(server.String(), "/"), pace: r.options.pace}
	if api.client, err = rest.HTTPClientFor(config); err != nil {
		return nil, unusable(err)
	}
	api.verify = func(ctx context.Context) *kubeError {
		if r.isOtherCluster(ctx, api, server, config.CAData) {
			return &kubeError{whole: true, reason: "the kubeconfig leads to another cluster than " + r.cluster.Name, hint: "Choose this cluster's --context."}
		}
		return nil
	}
	return api, nil
}

// isOtherCluster guards against a wrong context, in which every instance would seem to have no Node.
// A proxy has an address and a CA of its own, so then the cluster behind it is asked for its CA.
func (r *reading) isOtherCluster(ctx context.Context, api *kubeAPI, server *url.URL, trusted []byte) bool {
	own := certificates(r.clusterCA())
	isOwn := func(certificate []byte) bool {
		return slices.ContainsFunc(own, func(ca []byte) bool { return bytes.Equal(ca, certificate) })
	}
	if len(own) == 0 || strings.EqualFold(api.server, r.cluster.Endpoint) || slices.ContainsFunc(certificates(trusted), isOwn) {
		return false
	}
	if awsname.IsEndpoint(server.Hostname()) {
		return true
	}
	root, err := fetch[configMap](ctx, api, configMapResource.path()+"/"+rootCAConfigMap, configMapResource.permission("get"))
	return err == nil && !slices.ContainsFunc(certificates([]byte(root.Data["ca.crt"])), isOwn)
}

func certificates(text []byte) (found [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		found = append(found, block.Bytes)
	}
	return found
}
