package collectors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// kubeAPI reads a cluster's Kubernetes API.
type kubeAPI struct {
	server string
	client *http.Client
	pace   pace
	// token is nil where the client signs in by itself.
	token func(context.Context) (string, error)
	// verify, if set, says why the server is not this cluster's. It runs before the first read.
	verify   func(context.Context) *kubeError
	verified sync.Once
	// closed holds a failure that every later request would meet too.
	closed atomic.Pointer[kubeError]
}

// kubeError is a failure of the Kubernetes API.
type kubeError struct {
	status                   int
	reason, permission, hint string
	// whole says that it is the API as a whole that cannot be read.
	whole bool
}

func (e *kubeError) Error() string { return e.reason }

func (e *kubeError) gap(source string) evidence.Gap {
	if e.whole {
		source = "Kubernetes API"
	}
	return evidence.Gap{Source: source, Reason: e.reason, Permission: e.permission, Hint: e.hint}
}

func isNotFound(err error) bool {
	failure, ok := errors.AsType[*kubeError](err)
	return ok && failure.status == http.StatusNotFound
}

// resource is a kind of Kubernetes object, in one namespace or none.
type resource struct{ group, version, namespace, plural string }

const systemNamespace = "kube-system"

var (
	nodeResource           = resource{"", "v1", "", "nodes"}
	podResource            = resource{"", "v1", systemNamespace, "pods"}
	podLogResource         = resource{"", "v1", systemNamespace, "pods/log"}
	eniConfigResource      = resource{"crd.k8s.amazonaws.com", "v1alpha1", "", "eniconfigs"}
	eventResource          = resource{"", "v1", systemNamespace, "events"}
	claimEventResource     = resource{"", "v1", "default", "events"}
	configMapResource      = resource{"", "v1", systemNamespace, "configmaps"}
	serviceAccountResource = resource{"", "v1", systemNamespace, "serviceaccounts"}
	daemonSetResource      = resource{"apps", "v1", systemNamespace, "daemonsets"}
	csrResource            = resource{"certificates.k8s.io", "v1", "", "certificatesigningrequests"}
	nodePoolResource       = resource{"karpenter.sh", "v1", "", "nodepools"}
	nodeClaimResource      = resource{"karpenter.sh", "v1", "", "nodeclaims"}
	ec2NodeClassResource   = resource{"karpenter.k8s.aws", "v1", "", "ec2nodeclasses"}
	autoNodeClassResource  = resource{"eks.amazonaws.com", "v1", "", "nodeclasses"}
)

func (r resource) path() string {
	prefix := path.Join("/apis", r.group, r.version)
	if r.group == "" {
		prefix = path.Join("/api", r.version)
	}
	if r.namespace != "" {
		prefix = path.Join(prefix, "namespaces", r.namespace)
	}
	return path.Join(prefix, r.plural)
}

func (r resource) permission(verb string) string {
	permission := verb + " " + strings.TrimSuffix(r.plural+"."+r.group, ".")
	if r.namespace != "" {
		permission += " in " + r.namespace
	}
	return permission
}

func kubeGet[T any](ctx context.Context, api *kubeAPI, kind resource, name string) (*T, error) {
	if err := api.open(ctx); err != nil {
		return nil, err
	}
	return fetch[T](ctx, api, kind.path()+"/"+url.PathEscape(name), kind.permission("get"))
}

// kubeList reads every page. The query may be nil.
func kubeList[T any](ctx context.Context, api *kubeAPI, kind resource, query url.Values) ([]T, error) {
	return kubeListAs(ctx, api, kind, query, func(item T) T { return item })
}

// kubeListAs converts each page as it comes, so that only one page of whole objects is held.
func kubeListAs[T, Kept any](
	ctx context.Context, api *kubeAPI, kind resource, query url.Values, keep func(T) Kept,
) ([]Kept, error) {
	items, _, err := kubeListAt(ctx, api, kind, query, keep)
	return items, err
}

// kubeListAt also returns the version from which a watch goes on.
func kubeListAt[T, Kept any](
	ctx context.Context, api *kubeAPI, kind resource, query url.Values, keep func(T) Kept,
) (items []Kept, version string, err error) {
	if err := api.open(ctx); err != nil {
		return nil, "", err
	}
	if query == nil {
		query = url.Values{}
	}
	query.Set("limit", "500")
	for {
		page, err := fetch[struct {
			Metadata struct{ Continue, ResourceVersion string }
			Items    []T
		}](ctx, api, kind.path()+"?"+query.Encode(), kind.permission("list"))
		if err != nil {
			return nil, "", err
		}
		items = append(items, lists.Convert(page.Items, keep)...)
		if page.Metadata.Continue == "" {
			return items, page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

func (k *kubeAPI) open(ctx context.Context) error {
	k.verified.Do(func() {
		if k.verify != nil {
			k.closed.CompareAndSwap(nil, k.verify(ctx))
		}
	})
	if failure := k.closed.Load(); failure != nil {
		return failure
	}
	return nil
}

func (k *kubeAPI) close() {
	if k.client != nil {
		k.client.CloseIdleConnections()
	}
}

// shut keeps the first failure of the whole API, so that it makes one gap.
func (k *kubeAPI) shut(reason, hint string) error {
	k.closed.CompareAndSwap(nil, &kubeError{reason: reason, hint: hint, whole: true})
	return k.closed.Load()
}

func fetch[T any](ctx context.Context, api *kubeAPI, target, permission string) (*T, error) {
	var object T
	err := api.get(ctx, target, permission, func(body io.Reader) error { return json.NewDecoder(body).Decode(&object) })
	if err != nil {
		return nil, err
	}
	return &object, nil
}

// get tries again where the server is busy.
func (k *kubeAPI) get(ctx context.Context, target, permission string, decode func(io.Reader) error) error {
	for attempt := 1; ; attempt++ {
		status, err := k.request(ctx, target, k.pace.call, decode)
		busy := status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
		switch {
		case err != nil, status == http.StatusOK:
			return err
		case status == http.StatusUnauthorized:
			return k.shut("it does not know the caller", `Give the caller an access entry, and the RBAC that "eksjoin-doctor iam-policy" prints.`)
		case status == http.StatusForbidden:
			return &kubeError{status: status, reason: "access denied", permission: permission}
		case !busy || attempt == maxAttempts:
			return &kubeError{status: status, reason: fmt.Sprintf("the server answered %d %s", status, http.StatusText(status))}
		}
		delay, _ := backoff(k.pace.backoff).BackoffDelay(attempt, nil)
		if err := sleep(ctx, delay); err != nil {
			return err
		}
	}
}

const tunnelHint = "If the endpoint is private, run from the VPC, or pass --kubeconfig and --context for a tunnel."

func (k *kubeAPI) request(
	caller context.Context, target string, longest time.Duration, decode func(io.Reader) error,
) (status int, err error) {
	ctx, cancel := withCallTimeout(caller, longest)
	defer cancel()
	// A private endpoint drops packets. This bounds DNS, proxy, TCP and TLS, but no sign-in before them.
	var connected atomic.Bool
	watchdog := time.AfterFunc(k.pace.call, cancel)
	defer watchdog.Stop()
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { watchdog.Reset(k.pace.connect) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(watchdog.Stop()) },
	})
	request, err := http.NewRequestWithContext(traced, http.MethodGet, k.server+target, nil)
	if err != nil {
		return 0, k.shut("its address is not a URL", "")
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "eksjoin-doctor")
	if k.token != nil {
		token, err := k.token(ctx)
		if err != nil {
			return 0, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := k.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	switch {
	case err != nil && (connected.Load() || caller.Err() != nil):
		return 0, err
	case err != nil && ctx.Err() != nil:
		return 0, k.shut(fmt.Sprintf("no connection within %s", k.pace.connect), tunnelHint)
	case err != nil:
		return 0, k.shut("no connection: "+err.Error(), tunnelHint)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return response.StatusCode, nil
	}
	return response.StatusCode, decode(response.Body)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
