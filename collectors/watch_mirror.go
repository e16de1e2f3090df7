package collectors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubewatch "k8s.io/apimachinery/pkg/watch"
	kubecache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"eksjoin-doctor/internal/lists"
)

// This file keeps a copy of a cluster's Nodes or NodeClaims up to date through a Kubernetes watch, so that a
// poll does not have to list them all again. client-go's reflector does the watching.

// trimmedObject holds the little that is kept of a Kubernetes object, in a form that a reflector can store.
type trimmedObject[Kept any] struct {
	metav1.ObjectMeta
	value Kept
}

func newTrimmedObject[Kept any](meta metav1.ObjectMeta, kept Kept) *trimmedObject[Kept] {
	identity := metav1.ObjectMeta{Name: meta.Name, ResourceVersion: meta.ResourceVersion}
	return &trimmedObject[Kept]{ObjectMeta: identity, value: kept}
}

func (s *trimmedObject[Kept]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject makes only a shallow copy, because nothing changes a stored value.
func (s *trimmedObject[Kept]) DeepCopyObject() runtime.Object { return new(*s) }

// mirror holds the objects of one kind. Whole is the full object, and Kept is what is kept of it.
type mirror[Whole, Kept any] struct {
	api  *kubeAPI
	kind kubeResource
	trim func(Whole) *trimmedObject[Kept]
	// watchRefused is true if the server does not allow a watch.
	watchRefused atomic.Bool
	run          *reflectorRun
}

// reflectorRun is one run of a reflector.
type reflectorRun struct {
	store kubecache.Store
	// isOpen is true while the watch is connected, and so while store is up to date.
	isOpen atomic.Bool
	stop   context.CancelFunc
}

// items returns the objects from memory while a watch is open. Otherwise it lists them and starts a new
// watch. So its answer is never out of date, and never hides a failure.
func (m *mirror[Whole, Kept]) items(ctx context.Context) ([]Kept, error) {
	if m.run != nil && m.run.isOpen.Load() {
		var items []Kept
		for _, object := range m.run.store.List() {
			items = append(items, object.(*trimmedObject[Kept]).value)
		}
		return items, nil
	}
	m.close()
	listed, version, err := kubeListWithVersion(ctx, m.api, m.kind, nil, m.trim)
	if err == nil && !m.watchRefused.Load() {
		m.startReflector(context.WithoutCancel(ctx), listed, version)
	}
	return lists.Convert(listed, func(object *trimmedObject[Kept]) Kept { return object.value }), err
}

func (m *mirror[Whole, Kept]) close() {
	if m.run != nil {
		m.run.stop()
		m.run = nil
	}
}

// prelistedSource makes a reflector start from the list that we have, and not ask the server to stream every
// object again.
type prelistedSource struct{ *kubecache.ListWatch }

func (prelistedSource) IsWatchListSemanticsUnSupported() bool { return true }

// startReflector runs a reflector until its first failure. The next poll then lists again, and reports what is wrong.
func (m *mirror[Whole, Kept]) startReflector(ctx context.Context, listed []*trimmedObject[Kept], version string) {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, klog.Logger{})) // The empty logger silences client-go.
	run := &reflectorRun{store: kubecache.NewStore(kubecache.MetaNamespaceKeyFunc), stop: stop}
	m.run = run
	list := &internalversion.List{
		ListMeta: metav1.ListMeta{ResourceVersion: version},
		Items:    lists.Convert(listed, func(object *trimmedObject[Kept]) runtime.Object { return object }),
	}
	source := prelistedSource{&kubecache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (kubewatch.Interface, error) {
			return m.watch(ctx, run, options)
		},
	}}
	reflector := kubecache.NewReflectorWithOptions(source, &trimmedObject[Kept]{}, run.store,
		kubecache.ReflectorOptions{Name: m.kind.plural})
	go func() {
		defer stop()
		_ = reflector.ListAndWatchWithContext(ctx)
	}()
}

// errWatchEnded replaces the real error, because a reflector would silently retry some errors, such as a
// refused connection.
var errWatchEnded = errors.New("the watch ended")

// watch opens one watch request for the reflector.
func (m *mirror[Whole, Kept]) watch(
	ctx context.Context, run *reflectorRun, options metav1.ListOptions,
) (kubewatch.Interface, error) {
	query := url.Values{
		"watch":               {"true"},
		"allowWatchBookmarks": {"true"},
		"resourceVersion":     {options.ResourceVersion},
		"timeoutSeconds":      {fmt.Sprint(*options.TimeoutSeconds)},
	}
	// The server ends the watch after TimeoutSeconds. Our own limit comes a little later.
	longest := time.Duration(*options.TimeoutSeconds)*time.Second + m.api.timing.call
	events := make(chan kubewatch.Event)
	opened := make(chan error, 2) // It receives nil if the watch opens, and errWatchEnded in any case.
	go func() {
		defer close(events)
		status, _ := m.api.request(ctx, m.kind.path()+"?"+query.Encode(), longest, func(body io.Reader) error {
			run.isOpen.Store(true)
			defer run.isOpen.Store(false)
			opened <- nil
			return m.relay(ctx, body, events)
		})
		if status == http.StatusForbidden || status == http.StatusMethodNotAllowed {
			m.watchRefused.Store(true)
		}
		opened <- errWatchEnded
	}()
	if err := <-opened; err != nil {
		return nil, err
	}
	return kubewatch.NewProxyWatcher(events), nil
}

// relay decodes the events of a watch, and passes each on with a trimmed object.
func (m *mirror[Whole, Kept]) relay(ctx context.Context, body io.Reader, events chan<- kubewatch.Event) error {
	decoder := json.NewDecoder(body)
	for {
		var sent struct {
			Type   kubewatch.EventType
			Object json.RawMessage
		}
		if err := decoder.Decode(&sent); err != nil {
			return err
		}
		var whole Whole
		event := kubewatch.Event{Type: kubewatch.Error, Object: &metav1.Status{}}
		if sent.Type != kubewatch.Error && json.Unmarshal(sent.Object, &whole) == nil {
			event = kubewatch.Event{Type: sent.Type, Object: m.trim(whole)}
		}
		select {
		case events <- event:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
