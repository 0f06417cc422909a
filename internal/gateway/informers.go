package gateway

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

// Informers brings a cache's informers back soon after an outage, and knows whether each has its watch open. An API
// server that answers again does not yet mean that the routes are current.
type Informers struct {
	blind atomic.Int64
}

// New is the cache's option NewInformer.
func (all *Informers) New(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	inner := toolscache.ToListerWatcherWithContext(source)
	all.blind.Add(1)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return throughOutage(ctx, options, inner.ListWithContext)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			opened, err := throughOutage(ctx, options, inner.WatchWithContext)
			if err != nil {
				return nil, err
			}
			all.blind.Add(-1)
			return &countedWatch{opened, sync.OnceFunc(func() { all.blind.Add(1) })}, nil
		},
	}, kind, resync, indexers)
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

func (all *Informers) watching() bool { return all.blind.Load() == 0 }

// countedWatch relies on an informer stopping each watch, however it ended.
type countedWatch struct {
	watch.Interface
	stopped func()
}

func (w *countedWatch) Stop() {
	w.stopped()
	w.Interface.Stop()
}
