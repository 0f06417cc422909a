package conversation

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"toolbind.dev/toolbind/internal/history"
)

// watch feeds the directory until ctx ends. The directory is the reflector's store, since an informer would keep a
// second and larger copy of every record.
func (d *directory) watch(ctx context.Context, informers *history.Informers) {
	toolscache.NewReflector(informers.Wrap(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = Label
			return d.leases.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = Label
			return d.leases.Watch(ctx, options)
		},
	}), &coordinationv1.Lease{}, d, 0).RunWithContext(ctx)
}

func (d *directory) Add(object any) error { return d.Update(object) }

func (d *directory) Update(object any) error {
	d.merge(object.(*coordinationv1.Lease), false)
	return nil
}

// Delete keeps the record of a session that this replica holds, whoever has deleted its Lease.
func (d *directory) Delete(object any) error {
	id, deleted, _ := recordIn(object.(*coordinationv1.Lease))
	d.mu.Lock()
	defer d.mu.Unlock()
	switch known := d.records[id]; {
	case known == nil:
	case known.empty(), known.Version <= deleted.Version && (known.holder != d.self || known.Session == ""):
		d.set(id, nil)
	default:
		known.unsaved = true
	}
	return nil
}

// Replace keeps what the list lacks. At worst that was deleted while the watch was down, and is found to be lost.
func (d *directory) Replace(objects []any, _ string) error {
	listed := make(map[ID]bool, len(objects))
	for _, object := range objects {
		listed[d.merge(object.(*coordinationv1.Lease), true)] = true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, r := range d.records {
		r.unsaved = r.unsaved || !listed[id]
	}
	d.listed.Store(true)
	return nil
}

func (d *directory) Resync() error { return nil }
