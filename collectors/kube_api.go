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
	"sync"
	"sync/atomic"
	"time"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file is a small, read-only client for the Kubernetes API.

// kubeAPI reads a cluster's Kubernetes API.
type kubeAPI struct {
	server string
	client *http.Client
	timing timing
	// token returns the bearer token. It is nil if the HTTP client signs in by itself, as with a kubeconfig.
	token func(context.Context) (string, error)
	// verify, if set, runs before the first read. It returns an error if the server is another cluster's.
	verify     func(context.Context) *kubeError
	verifyOnce sync.Once
	// failure, once set, is an error that every later request would get too. No more requests are sent.
	failure atomic.Pointer[kubeError]
}

// kubeError is a failure of the Kubernetes API. Its reason, permission and hint go into a gap, which is the
// report's note of something that could not be read.
type kubeError struct {
	// status is the HTTP status, or zero if there was no answer.
	status     int
	reason     string
	permission string
	hint       string
	// wholeAPI is true if nothing at all can be read from the API.
	wholeAPI bool
}

func (e *kubeError) Error() string { return e.reason }

func (e *kubeError) gap(source string) evidence.Gap {
	if e.wholeAPI {
		source = "Kubernetes API"
	}
	return evidence.Gap{Source: source, Reason: e.reason, Permission: e.permission, Hint: e.hint}
}

func isKubeNotFound(err error) bool {
	failure, ok := errors.AsType[*kubeError](err)
	return ok && failure.status == http.StatusNotFound
}

// kubeGet reads one object by its name.
func kubeGet[T any](ctx context.Context, api *kubeAPI, kind kubeResource, name string) (*T, error) {
	if err := api.checkUsable(ctx); err != nil {
		return nil, err
	}
	return kubeGetPath[T](ctx, api, kind.path()+"/"+url.PathEscape(name), kind.permission("get"))
}

// kubeList reads every page of a list. The query may be nil.
func kubeList[T any](ctx context.Context, api *kubeAPI, kind kubeResource, query url.Values) ([]T, error) {
	return kubeListAs(ctx, api, kind, query, func(item T) T { return item })
}

// kubeListAs is kubeList that converts each page as it arrives, so that only one page of full objects is in memory.
func kubeListAs[T, Kept any](
	ctx context.Context, api *kubeAPI, kind kubeResource, query url.Values, keep func(T) Kept,
) ([]Kept, error) {
	items, _, err := kubeListWithVersion(ctx, api, kind, query, keep)
	return items, err
}

// kubeListWithVersion is kubeListAs that also returns the list's resource version, from which a watch can start.
func kubeListWithVersion[T, Kept any](
	ctx context.Context, api *kubeAPI, kind kubeResource, query url.Values, keep func(T) Kept,
) (items []Kept, version string, err error) {
	if err := api.checkUsable(ctx); err != nil {
		return nil, "", err
	}
	if query == nil {
		query = url.Values{}
	}
	type listPage struct {
		Metadata struct{ Continue, ResourceVersion string }
		Items    []T
	}
	const pageSize = "500"
	query.Set("limit", pageSize)
	for {
		page, err := kubeGetPath[listPage](ctx, api, kind.path()+"?"+query.Encode(), kind.permission("list"))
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

// checkUsable returns the failure of the whole API, if one is known. Its first call verifies the server.
func (k *kubeAPI) checkUsable(ctx context.Context) error {
	k.verifyOnce.Do(func() {
		if k.verify != nil {
			k.failure.CompareAndSwap(nil, k.verify(ctx))
		}
	})
	if failure := k.failure.Load(); failure != nil {
		return failure
	}
	return nil
}

func (k *kubeAPI) close() {
	if k.client != nil {
		k.client.CloseIdleConnections()
	}
}

// markUnusable records a failure of the whole API, and returns it. Only the first is kept, so that the report
// has one gap for the API.
func (k *kubeAPI) markUnusable(reason, hint string) error {
	k.failure.CompareAndSwap(nil, &kubeError{reason: reason, hint: hint, wholeAPI: true})
	return k.failure.Load()
}

// kubeGetPath decodes the JSON at a URL path. If the server refuses, the error says that the given
// permission is missing.
func kubeGetPath[T any](ctx context.Context, api *kubeAPI, target, permission string) (*T, error) {
	var object T
	decodeJSON := func(body io.Reader) error { return json.NewDecoder(body).Decode(&object) }
	err := api.get(ctx, target, permission, decodeJSON)
	if err != nil {
		return nil, err
	}
	return &object, nil
}

// get sends a GET request and passes the body to decode. It tries again while the server is busy.
func (k *kubeAPI) get(ctx context.Context, target, permission string, decode func(io.Reader) error) error {
	for attempt := 1; ; attempt++ {
		status, err := k.request(ctx, target, k.timing.call, decode)
		isBusy := status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
		switch {
		case err != nil, status == http.StatusOK:
			return err
		case status == http.StatusUnauthorized:
			return k.markUnusable("the cluster does not accept your credentials", accessHint)
		case status == http.StatusForbidden:
			return &kubeError{status: status, reason: "access denied", permission: permission}
		case !isBusy || attempt == maxAttempts:
			return &kubeError{
				status: status,
				reason: fmt.Sprintf("the API server answered %d %s", status, http.StatusText(status)),
			}
		}
		delay, _ := backoff(k.timing.backoff).BackoffDelay(attempt, nil)
		if err := sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// The hints for an API that cannot be read at all.
const (
	tunnelHint = "If the cluster's endpoint is private, run this command inside the VPC, " +
		"or open a tunnel and pass --kubeconfig and --context."
	accessHint = `Give your IAM principal an access entry, and apply what "eksjoin-doctor iam-policy --rbac" prints.`
)

// request makes one attempt at a GET request, and calls decode only for status 200. If it cannot
// connect, it marks the whole API as unusable.
func (k *kubeAPI) request(
	caller context.Context, target string, longest time.Duration, decode func(io.Reader) error,
) (status int, err error) {
	ctx, cancel := withCallTimeout(caller, longest)
	defer cancel()
	// From outside its VPC, a private endpoint drops packets, so the watchdog gives up early on making a
	// connection (DNS, proxy, TCP and TLS). Its short limit starts only after a kubeconfig's sign-in, which
	// may be slow.
	var connected atomic.Bool
	watchdog := time.AfterFunc(k.timing.call, cancel)
	defer watchdog.Stop()
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { watchdog.Reset(k.timing.connect) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(watchdog.Stop()) },
	})
	request, err := http.NewRequestWithContext(traced, http.MethodGet, k.server+target, nil)
	if err != nil {
		return 0, k.markUnusable("the API server's address is not a valid URL", "")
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
	case err != nil && (connected.Load() || caller.Err() != nil): // Only this one request has failed.
		return 0, err
	case err != nil && ctx.Err() != nil: // Time ran out before there was a connection.
		return 0, k.markUnusable(fmt.Sprintf("no connection could be made within %s", k.timing.connect), tunnelHint)
	case err != nil:
		return 0, k.markUnusable("no connection could be made: "+err.Error(), tunnelHint)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return response.StatusCode, nil
	}
	return response.StatusCode, decode(response.Body)
}

// listEvents reads the events that match a field selector.
func listEvents(ctx context.Context, api *kubeAPI, kind kubeResource, selector string) ([]evidence.Event, error) {
	return kubeListAs(ctx, api, kind, url.Values{"fieldSelector": {selector}}, decode.Event)
}
