package history

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"toolbind.dev/toolbind/internal/pause"
)

// reconnectEvery is lengthened at random by up to as much again.
const reconnectEvery = time.Second

// Informers keeps a process's watches in step with the cluster. It brings them back soon after an outage, makes them
// list again after a gap, and knows whether each is open.
type Informers struct {
	closed atomic.Int64

	mu sync.Mutex
	// current ends at the next Relist.
	current context.Context
	end     context.CancelFunc
}

// New is the cache's option NewInformer.
func (all *Informers) New(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(all.Wrap(source), kind, resync, indexers)
}

// Wrap returns the source for one reflector.
func (all *Informers) Wrap(source toolscache.ListerWatcher) *toolscache.ListWatch {
	inner, listed := toolscache.ToListerWatcherWithContext(source), all.untilRelist()
	all.closed.Add(1)
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			current := all.untilRelist()
			if current != listed {
				options.ResourceVersion, options.ResourceVersionMatch = "", ""
			}
			list, err := throughOutage(ctx, options, inner.ListWithContext)
			if err == nil {
				listed = current
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			current := all.untilRelist()
			if current != listed && options.SendInitialEvents == nil {
				return nil, apierrors.NewResourceExpired("the cluster's history has a gap")
			} else if current != listed {
				options.ResourceVersion = ""
			}
			opened, err := throughOutage(ctx, options, inner.WatchWithContext)
			if err != nil {
				return nil, err
			}
			listed = current
			all.closed.Add(-1)
			forget := context.AfterFunc(current, opened.Stop)
			return &countedWatch{opened, sync.OnceFunc(func() {
				forget()
				all.closed.Add(1)
			})}, nil
		},
	}
}

// Relist makes every informer read its objects anew. After a restore a watch would wait, with no error, for a version
// that the cluster has yet to reach again, and miss all that happens until then.
func (all *Informers) Relist() {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.end != nil {
		all.end()
	}
	all.current, all.end = nil, nil
}

func (all *Informers) untilRelist() context.Context {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.current == nil {
		all.current, all.end = context.WithCancel(context.Background())
	}
	return all.current
}

// throughOutage repeats a request while the API server is away. An informer that saw those failures would back off for
// up to a minute, and a token that was revoked meanwhile would go on working.
func throughOutage[T any](ctx context.Context, options metav1.ListOptions, request func(context.Context, metav1.ListOptions) (T, error)) (T, error) {
	for first := true; ; first = false {
		answer, err := request(ctx, options)
		if !isOutage(err) || pause.For(ctx, wait.Jitter(reconnectEvery, 1)) != nil {
			return answer, err
		}
		if first {
			slog.WarnContext(ctx, "The Kubernetes API cannot be watched; trying until it can", "error", err)
		}
	}
}

// isOutage leaves out an API server that is there but overloaded, for which backing off is right.
func isOutage(err error) bool {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return status.ErrStatus.Code == http.StatusBadGateway || status.ErrStatus.Code == http.StatusServiceUnavailable
	}
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable
}

// Watching reports whether every watch is open. An API server that answers again does not yet mean that they are.
func (all *Informers) Watching() bool { return all.closed.Load() == 0 }

// countedWatch relies on an informer stopping each watch, however it ended.
type countedWatch struct {
	watch.Interface
	stopped func()
}

func (w *countedWatch) Stop() {
	w.stopped()
	w.Interface.Stop()
}
