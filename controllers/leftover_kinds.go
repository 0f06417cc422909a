package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/trust"
)

// maxUnusedRecords bounds what deleted objects leave in Toolbind's own namespace, where no tenant's quota applies.
const maxUnusedRecords = 1000

// Leftovers adopts the ConfigMaps that a deleted object or a restore has left, and deletes those that nothing wants.
type Leftovers struct {
	// Client reads from the cache, and Live from the API server.
	Client, Live client.Client
	// Records, Counters and Catalogs each have the metadata of the ConfigMaps with one label.
	Records, Counters, Catalogs cache.Cache
	// Namespace is Toolbind's own.
	Namespace string
}

// SetupWithManager starts a controller for each of the three with mgr.
func (l *Leftovers) SetupWithManager(ctx context.Context, mgr ctrl.Manager) (err error) {
	server, binding := &v1alpha1.MCPServer{}, &v1alpha1.ToolBinding{}
	for _, r := range []*leftoverReconciler{
		{name: "records", configMaps: l.Records, parents: []client.Object{server, binding}, parentOf: l.parentOfRecord, adopt: l.isRecordUsed, makeRoom: l.limitRecords},
		{name: "counters", configMaps: l.Counters, parents: []client.Object{binding}, parentOf: parentBeside(budget.BindingOf), adopt: l.adoptCounters},
		{name: "catalogs", configMaps: l.Catalogs, parents: []client.Object{server}, parentOf: parentBeside(catalog.RestoredFor), adopt: l.adoptCatalog},
	} {
		r.live = l.Live
		err = errors.Join(err, r.setupWithManager(ctx, mgr))
	}
	return err
}

// parentBeside finds a parent in the ConfigMap's own namespace.
func parentBeside(nameOf func(metav1.Object) string) func(client.Object) (client.ObjectKey, bool) {
	return func(configMap client.Object) (client.ObjectKey, bool) {
		name := nameOf(configMap)
		return client.ObjectKey{Namespace: configMap.GetNamespace(), Name: name}, name != ""
	}
}

func (l *Leftovers) parentOfRecord(configMap client.Object) (client.ObjectKey, bool) {
	subject, ok := trust.SubjectOf(configMap, l.Namespace)
	return subject.Key, ok
}

// isRecordUsed adopts nothing, since the parent's own reconciler takes over its record. A local copy follows an edit
// of its server's destination, so it is also used while it has the same UID.
func (l *Leftovers) isRecordUsed(ctx context.Context, configMap client.Object, _ client.ObjectKey) (bool, error) {
	subject, _ := trust.SubjectOf(configMap, l.Namespace)
	current, err := subjectNow(ctx, l.Client, subject)
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return current.Destination == subject.Destination || current.UID == subject.UID && !trust.IsCentral(configMap), nil
}

// limitRecords deletes the unused central records that are over the bound. Each time it takes the oldest of the
// namespace that has most, so that one tenant's churn does not cost another its records.
func (l *Leftovers) limitRecords(ctx context.Context, configMap client.Object) error {
	if !trust.IsCentral(configMap) {
		return nil
	}
	list := trust.NewMetadataList()
	if err := l.Records.List(ctx, list, client.InNamespace(l.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing trust records: %w", err)
	}
	for _, excess := range excessRecords(list.Items, l.Namespace, maxUnusedRecords) {
		if err := deleteUnchanged(ctx, l.Live, excess); err != nil {
			return err
		}
	}
	return nil
}

func excessRecords(records []metav1.PartialObjectMetadata, home string, limit int) (excess []metav1.Object) {
	if len(records) <= limit {
		return nil
	}
	var unused []metav1.Object
	namespaceOf, counts := map[metav1.Object]string{}, map[string]int{}
	for i := range records {
		record := &records[i]
		if _, marked := unusedSince(record); !marked || !trust.IsCentral(record) {
			continue
		}
		if subject, ok := trust.SubjectOf(record, home); ok {
			unused, namespaceOf[record] = append(unused, record), subject.Key.Namespace
			counts[subject.Key.Namespace]++
		}
	}
	for len(unused) > limit {
		// The name breaks ties, so that workers who run at once choose the same records.
		first := slices.MinFunc(unused, func(a, b metav1.Object) int {
			return cmp.Or(counts[namespaceOf[b]]-counts[namespaceOf[a]],
				cmp.Compare(a.GetAnnotations()[unusedAnnotation], b.GetAnnotations()[unusedAnnotation]), cmp.Compare(a.GetName(), b.GetName()))
		})
		counts[namespaceOf[first]]--
		excess, unused = append(excess, first), slices.DeleteFunc(unused, func(o metav1.Object) bool { return o == first })
	}
	return excess
}

func (l *Leftovers) adoptCounters(ctx context.Context, configMap client.Object, parent client.ObjectKey) (bool, error) {
	var binding v1alpha1.ToolBinding
	if err := l.Client.Get(ctx, parent, &binding); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	var namespace corev1.Namespace
	if err := l.Client.Get(ctx, client.ObjectKey{Name: parent.Namespace}, &namespace); err != nil || budget.IsOwned(&binding, &namespace, configMap) {
		return true, err
	}
	// The garbage collector takes a binding that is being deleted out of its counters' owners, and waits for that.
	var live v1alpha1.ToolBinding
	if err := l.Live.Get(ctx, parent, &live); err != nil || live.DeletionTimestamp != nil {
		return false, client.IgnoreNotFound(err)
	}
	return true, budget.Adopt(ctx, l.Live, &live, &namespace, configMap)
}

func (l *Leftovers) adoptCatalog(ctx context.Context, configMap client.Object, parent client.ObjectKey) (bool, error) {
	var server v1alpha1.MCPServer
	if err := l.Live.Get(ctx, parent, &server); err != nil || server.DeletionTimestamp != nil {
		return false, client.IgnoreNotFound(err)
	}
	return true, catalog.Adopt(ctx, l.Live, &server, configMap.GetName())
}
