package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/seal"
	"toolbind.dev/toolbind/internal/text"
	"toolbind.dev/toolbind/internal/trust"
)

// BindingReconciler reports a ToolBinding's table, and keeps its issued Secret.
type BindingReconciler struct {
	// Client reads from the cache, and Live from the API server.
	Client, Live client.Client
	Events       events.EventRecorder
	Loader       *inputs.Loader
	// Records reads from RecordCache.
	Records     *trust.Store
	RecordCache cache.Cache
	// Keys returns nil until there is a keyring. KeysChanged fires once it has a new one.
	Keys        func() *seal.Keyring
	KeysChanged <-chan event.GenericEvent
	// GatewayURL has no trailing slash.
	GatewayURL string
}

// SetupWithManager starts the controller with mgr.
func (r *BindingReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	indexer := mgr.GetFieldIndexer()
	if err := errors.Join(inputs.Index(ctx, indexer), indexer.IndexField(ctx, &corev1.Secret{}, issuedForIndex, issuedFor)); err != nil {
		return fmt.Errorf("indexing bindings: %w", err)
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.ToolBinding{}).
		Owns(&corev1.Secret{}, builder.WithPredicates(exceptCreation())).
		Watches(&v1alpha1.MCPServer{}, handler.EnqueueRequestsFromMapFunc(inputs.BindingsOfServer(r.Client))).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(inputs.BindingsOfSecret(r.Client))).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(inputs.BindingsOfNamespace(r.Client))).
		WatchesRawSource(source.Channel(r.KeysChanged, enqueueAll(r.Client, &v1alpha1.ToolBindingList{}))).
		WatchesRawSource(watchRecords(r.RecordCache, r.Records.Home, r.Client, trust.BindingKind)).
		WithOptions(promptRetries()).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *BindingReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object := &v1alpha1.ToolBinding{}
	if err := r.Client.Get(ctx, request.NamespacedName, object); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, fmt.Errorf("reading the binding: %w", err)
	} else if err != nil || object.DeletionTimestamp != nil {
		r.Loader.Forget(request.NamespacedName)
		r.Records.Forget(trust.BindingKind, request.NamespacedName)
		return ctrl.Result{}, nil
	}
	if r.Keys() == nil {
		return ctrl.Result{}, nil
	}

	// The credential comes first: it must be renewed even while a catalog cannot be read.
	renewAt, err := r.issue(ctx, object, r.GatewayURL+object.Path())
	unissued, isProblem := errors.AsType[*inputs.Problem](err)
	if err != nil && !isProblem {
		return ctrl.Result{}, err
	}
	past, err := r.Records.Recall(ctx, trust.OfBinding(object), object.IsNew())
	if err != nil {
		return ctrl.Result{}, err
	}
	table, err := r.resolve(ctx, object, past)
	if err != nil {
		return ctrl.Result{}, fmt.Errorf("resolving the binding: %w", err)
	}
	if err := r.report(ctx, object, table, unissued, past); err != nil {
		return ctrl.Result{}, err
	}

	var retryAt time.Time
	if unissued != nil {
		retryAt = time.Now().Add(unwatchedRetry)
	}
	return requeueAtFirst(renewAt, table.RecheckAt, retryAt), nil
}

// report saves the record of the table's names, and then the status.
func (r *BindingReconciler) report(ctx context.Context, object *v1alpha1.ToolBinding, table *binding.Table, unissued *inputs.Problem, past trust.Past) error {
	updated := object.DeepCopy()
	status := &updated.Status
	table.Report(status)
	status.URL, status.SecretName = r.GatewayURL+object.Path(), ""
	if unissued == nil {
		status.SecretName, _ = object.IssuedSecret()
	}
	state := healthOfTable(table, unissued)
	news := state.record(&status.Observed, object.Generation)
	recordErr := r.remember(ctx, updated)
	if err := writeStatus(ctx, r.Client, object, updated); err != nil {
		return unlessStale(err)
	}
	// Waiting for a server is the server's news. Repeating it for each binding would multiply the writes.
	wasStalled := meta.IsStatusConditionTrue(object.Status.Conditions, v1alpha1.ConditionStalled)
	if news && (wasStalled || state.abnormal == v1alpha1.ConditionStalled) {
		announce(r.Events, updated, state)
	}
	if moved := movedNames(object.Status.Names, status.Names); len(moved) > 0 {
		warn(r.Events, updated, "NamesRestored", fmt.Sprintf(
			"a record from a backup gave these names back to the tools that had them before, so check the calls made meanwhile: %q", moved))
	}
	if recordErr != nil {
		return recordErr
	}
	return r.Records.Discard(ctx, past)
}

func healthOfTable(table *binding.Table, unissued *inputs.Problem) health {
	problems := table.Problems
	if unissued != nil {
		problems = append([]*inputs.Problem{unissued}, problems...)
	}
	if len(problems) == 0 {
		return ready(v1alpha1.ReasonBound, "serving "+text.Count(len(table.Tools), "tool"))
	}
	state := healthOfProblem(problems[0])
	if more := len(problems) - 1; more > 0 {
		state.message += fmt.Sprintf(" (and %s; see: kubectl toolbind tools %s)", text.Count(more, "more problem"), table.Binding.Name)
	}
	return state
}

// requeueAtFirst asks for a reconcile at the earliest of the times that are set.
func requeueAtFirst(times ...time.Time) (result ctrl.Result) {
	for _, at := range times {
		if wait := max(time.Until(at), time.Millisecond); !at.IsZero() && (result.RequeueAfter == 0 || wait < result.RequeueAfter) {
			result.RequeueAfter = wait
		}
	}
	return result
}
