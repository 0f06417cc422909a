package controllers

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/trust"
)

const (
	// unusedAnnotation is when the operator first found a ConfigMap without the server or binding that it is for.
	unusedAnnotation = "toolbind.dev/unused-since"
	keepUnused       = 30 * 24 * time.Hour

	parentIndex = "parent"
)

// leftoverReconciler looks after one sort of ConfigMap that can outlive its parent, a server or a binding. It hands
// each to the parent that has that name now, and deletes one that has had none for keepUnused.
type leftoverReconciler struct {
	name string
	// configMaps has their metadata.
	configMaps cache.Cache
	live       client.Client
	// parents are the kinds to watch.
	parents []client.Object
	// parentOf returns false for a ConfigMap that is not Toolbind's to adopt or delete.
	parentOf func(configMap client.Object) (client.ObjectKey, bool)
	// adopt returns false if no parent wants the ConfigMap.
	adopt func(ctx context.Context, configMap client.Object, parent client.ObjectKey) (bool, error)
	// makeRoom, if set, is called for each ConfigMap that stays although it is unused.
	makeRoom func(ctx context.Context, configMap client.Object) error
}

func (r *leftoverReconciler) setupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	if err := r.configMaps.IndexField(ctx, trust.NewMetadata(), parentIndex, func(configMap client.Object) []string {
		if parent, ok := r.parentOf(configMap); ok {
			return []string{parent.String()}
		}
		return nil
	}); err != nil {
		return fmt.Errorf("indexing %s: %w", r.name, err)
	}
	controller := ctrl.NewControllerManagedBy(mgr).Named(r.name).WithOptions(promptRetries()).
		WatchesRawSource(source.Kind[client.Object](r.configMaps, trust.NewMetadata(), &handler.EnqueueRequestForObject{}, metadataChanged()))
	for _, kind := range r.parents {
		controller.Watches(kind, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, parent client.Object) []ctrl.Request {
			return inputs.Requests(ctx, r.configMaps, trust.NewMetadataList(), client.MatchingFields{parentIndex: client.ObjectKeyFromObject(parent).String()})
		}), builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, metadataChanged())))
	}
	return controller.Complete(r)
}

// metadataChanged ignores a change of content alone, which each budgeted call makes.
func metadataChanged() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		describe := func(o client.Object) metav1.ObjectMeta {
			return metav1.ObjectMeta{UID: o.GetUID(), Labels: o.GetLabels(), Annotations: o.GetAnnotations(), OwnerReferences: o.GetOwnerReferences()}
		}
		return !equality.Semantic.DeepEqual(describe(e.ObjectOld), describe(e.ObjectNew))
	}}
}

// Reconcile implements reconcile.Reconciler.
func (r *leftoverReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	configMap := trust.NewMetadata()
	if err := r.configMaps.Get(ctx, request.NamespacedName, configMap); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	parent, ok := r.parentOf(configMap)
	if !ok || configMap.DeletionTimestamp != nil {
		return ctrl.Result{}, nil
	}
	used, err := r.adopt(ctx, configMap, parent)
	if err != nil {
		return ctrl.Result{}, fmt.Errorf("adopting ConfigMap %s: %w", request.NamespacedName, err)
	}
	since, marked := unusedSince(configMap)
	switch {
	case used && !marked:
		return ctrl.Result{}, nil
	case used || !marked:
		return ctrl.Result{}, r.mark(ctx, configMap, used)
	case time.Since(since) >= keepUnused:
		return ctrl.Result{}, deleteUnchanged(ctx, r.live, configMap)
	case r.makeRoom != nil:
		err = r.makeRoom(ctx, configMap)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return requeueAtFirst(since.Add(keepUnused)), nil
}

func unusedSince(configMap metav1.Object) (_ time.Time, marked bool) {
	since, err := time.Parse(time.RFC3339, configMap.GetAnnotations()[unusedAnnotation])
	return since, err == nil
}

// mark sets or removes unusedAnnotation.
func (r *leftoverReconciler) mark(ctx context.Context, configMap *metav1.PartialObjectMetadata, used bool) error {
	patch := client.MergeFrom(configMap.DeepCopy())
	if used {
		delete(configMap.Annotations, unusedAnnotation)
	} else {
		metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, unusedAnnotation, time.Now().UTC().Format(time.RFC3339))
	}
	if err := r.live.Patch(ctx, configMap, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("annotating ConfigMap %s: %w", configMap.Name, err)
	}
	return nil
}

// deleteUnchanged deletes a ConfigMap unless something has written it since it was read, and so may be using it.
func deleteUnchanged(ctx context.Context, live client.Writer, configMap metav1.Object) error {
	object := &corev1.ConfigMap{Namespace: configMap.GetNamespace(), Name: configMap.GetName()}
	if err := live.Delete(ctx, object, client.Preconditions{ResourceVersion: new(configMap.GetResourceVersion())}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ConfigMap %s: %w", object.Name, err)
	}
	return nil
}
