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

// slim is what is kept of an object, in the shape that a reflector takes.
type slim[Kept any] struct {
	metav1.ObjectMeta
	kept Kept
}

func slimmed[Kept any](meta metav1.ObjectMeta, kept Kept) *slim[Kept] {
	return &slim[Kept]{metav1.ObjectMeta{Name: meta.Name, ResourceVersion: meta.ResourceVersion}, kept}
}

func (s *slim[Kept]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject need not copy deeply, because nothing changes what is kept.
func (s *slim[Kept]) DeepCopyObject() runtime.Object { return new(*s) }

// mirror holds the objects of one resource. It answers from memory only while a watch is open, and
// otherwise lists them, so it is never stale and never hides a failure.
type mirror[Whole, Kept any] struct {
	api  *kubeAPI
	kind resource
	keep func(Whole) *slim[Kept]
	// refused says that the server allows no watch.
	refused atomic.Bool
	stream  *stream
}

// stream is one reflector's run.
type stream struct {
	store  kubecache.Store
	isOpen atomic.Bool
	stop   context.CancelFunc
}

func (m *mirror[Whole, Kept]) items(ctx context.Context) ([]Kept, error) {
	if m.stream != nil && m.stream.isOpen.Load() {
		var items []Kept
		for _, object := range m.stream.store.List() {
			items = append(items, object.(*slim[Kept]).kept)
		}
		return items, nil
	}
	m.close()
	listed, version, err := kubeListAt(ctx, m.api, m.kind, nil, m.keep)
	if err == nil && !m.refused.Load() {
		m.follow(context.WithoutCancel(ctx), listed, version)
	}
	return lists.Convert(listed, func(object *slim[Kept]) Kept { return object.kept }), err
}

func (m *mirror[Whole, Kept]) close() {
	if m.stream != nil {
		m.stream.stop()
		m.stream = nil
	}
}

// listedAlready tells a reflector to start from our list, and not to ask for a stream of every object.
type listedAlready struct{ *kubecache.ListWatch }

func (listedAlready) IsWatchListSemanticsUnSupported() bool { return true }

// follow runs a reflector until its first failure. The next poll then lists again, and reports what is wrong.
func (m *mirror[Whole, Kept]) follow(ctx context.Context, listed []*slim[Kept], version string) {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, klog.Logger{}))
	s := &stream{store: kubecache.NewStore(kubecache.MetaNamespaceKeyFunc), stop: stop}
	m.stream = s
	list := &internalversion.List{
		ListMeta: metav1.ListMeta{ResourceVersion: version},
		Items:    lists.Convert(listed, func(object *slim[Kept]) runtime.Object { return object }),
	}
	source := listedAlready{&kubecache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (kubewatch.Interface, error) {
			return m.watch(ctx, s, options)
		},
	}}
	reflector := kubecache.NewReflectorWithOptions(source, &slim[Kept]{}, s.store,
		kubecache.ReflectorOptions{Name: m.kind.plural})
	go func() {
		defer stop()
		_ = reflector.ListAndWatchWithContext(ctx)
	}()
}

// errWatchEnded hides the reason, because a reflector would retry a refused connection in silence.
var errWatchEnded = errors.New("the watch ended")

func (m *mirror[Whole, Kept]) watch(
	ctx context.Context, s *stream, options metav1.ListOptions,
) (kubewatch.Interface, error) {
	query := url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"},
		"resourceVersion": {options.ResourceVersion}, "timeoutSeconds": {fmt.Sprint(*options.TimeoutSeconds)},
	}
	longest := time.Duration(*options.TimeoutSeconds)*time.Second + m.api.pace.call
	events := make(chan kubewatch.Event)
	opened := make(chan error, 2)
	go func() {
		defer close(events)
		status, _ := m.api.request(ctx, m.kind.path()+"?"+query.Encode(), longest, func(body io.Reader) error {
			s.isOpen.Store(true)
			defer s.isOpen.Store(false)
			opened <- nil
			return m.relay(ctx, body, events)
		})
		if status == http.StatusForbidden || status == http.StatusMethodNotAllowed {
			m.refused.Store(true)
		}
		opened <- errWatchEnded
	}()
	if err := <-opened; err != nil {
		return nil, err
	}
	return kubewatch.NewProxyWatcher(events), nil
}

// relay passes on each event of a watch, with a slim object.
func (m *mirror[Whole, Kept]) relay(ctx context.Context, body io.Reader, events chan<- kubewatch.Event) error {
	for decoder := json.NewDecoder(body); ; {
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
			event = kubewatch.Event{Type: sent.Type, Object: m.keep(whole)}
		}
		select {
		case events <- event:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
