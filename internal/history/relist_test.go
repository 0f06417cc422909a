package history_test

import (
	"context"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"toolbind.dev/toolbind/internal/history"
)

// restorable reads Leases from the API server. After a restore it answers as one whose versions have gone back: a watch
// hears nothing, and a list fails, until the reader has started afresh with no version.
type restorable struct {
	leases.LeaseInterface
	restored atomic.Bool
	listed   atomic.Bool
}

func (r *restorable) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if r.listed.Store(true); options.ResourceVersion != "" && r.restored.Load() {
		return nil, apierrors.NewTimeoutError("the version is yet to come", 1)
	}
	r.restored.Store(false)
	return r.List(ctx, options)
}

func (r *restorable) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.ResourceVersion == "" {
		r.restored.Store(false)
	}
	events, err := r.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	deaf := false
	return watch.Filter(events, func(event watch.Event) (watch.Event, bool) {
		deaf = deaf || r.restored.Load()
		return event, !deaf
	}), nil
}

func TestRelistMakesInformersReadAnew(t *testing.T) {
	for name, watchList := range map[string]bool{"by a list": false, "by a watch-list": true} {
		t.Run(name, func(t *testing.T) {
			featurestesting.SetFeatureDuringTest(t, features.WatchListClient, watchList)
			g, ctx := NewWithT(t), t.Context()
			source := &restorable{LeaseInterface: leasesOf(cluster.Config, must(cluster.NewNamespace(ctx, "relist")))}
			create := func(name string) {
				must(source.Create(ctx, &coordinationv1.Lease{Name: name}, metav1.CreateOptions{}))
			}
			var informers history.Informers
			informer := informers.New(&toolscache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}, &coordinationv1.Lease{}, 0, nil)
			go informer.RunWithContext(ctx)
			g.Eventually(informer.HasSynced).Should(BeTrue())
			create("before")
			g.Eventually(informer.GetStore().List).Should(ConsistOf(HaveField("Name", "before")))

			source.restored.Store(true)
			g.Expect(source.Delete(ctx, "before", metav1.DeleteOptions{})).To(Succeed())
			create("after")
			informers.Relist()
			g.Eventually(informer.GetStore().List).Should(ConsistOf(HaveField("Name", "after")))
			create("later")
			g.Eventually(informer.GetStore().List).Should(HaveLen(2))
			g.Expect(informers.Watching()).To(BeTrue())
			g.Expect(source.listed.Load()).To(Equal(!watchList))
		})
	}
}
