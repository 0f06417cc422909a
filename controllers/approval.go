package controllers

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/seal"
)

// +kubebuilder:rbac:groups=toolbind.dev,resources=approvalrequests,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups=toolbind.dev,resources=approvalrequests/status,verbs=update
// +kubebuilder:rbac:groups=toolbind.dev,resources=mcpservers;toolbindings,verbs=get
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;delete

// ApprovalReconciler reports on ApprovalRequests, ends those that nobody else will, and deletes them in time. No
// guarantee rests on it: gateways enforce every deadline when they read.
type ApprovalReconciler struct {
	// Client reads from the cache, where requests may lack their arguments. Live reads from the API server.
	Client, Live client.Client
	Events       events.EventRecorder
	Audit        *audit.Log
	Clock        clock.PassiveClock
	// Keys returns nil until there is a keyring, whose Secret is in Namespace. KeysChanged fires once it has a new one.
	Keys        func() *seal.Keyring
	KeysChanged <-chan event.GenericEvent
	Namespace   string

	// audited maps a request's name to its UID while its decision is in the log but not yet in its status.
	audited sync.Map
}

// SetupWithManager starts the controller.
func (r *ApprovalReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	indexer, kind := mgr.GetFieldIndexer(), &v1alpha1.ApprovalRequest{}
	if err := errors.Join(
		indexer.IndexField(ctx, kind, requestsOfBinding, indexRequestBinding),
		indexer.IndexField(ctx, kind, openRequestsOfServer, indexOpenRequestServer),
	); err != nil {
		return fmt.Errorf("indexing requests: %w", err)
	}
	if err := mgr.Add(manager.RunnableFunc(r.makeRoom)); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("approval").
		For(kind, builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return !justApproved(e) }})).
		Watches(kind, handler.Funcs{UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) {
			if justApproved(e) {
				queue.AddAfter(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(e.ObjectNew)}, claimHeadStart)
			}
		}}).
		Watches(&v1alpha1.ToolBinding{}, enqueueRequests(r.Client, requestsOfBinding), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.MCPServer{}, enqueueRequests(r.Client, openRequestsOfServer)).
		WatchesRawSource(source.Channel(r.KeysChanged, enqueueAll(r.Client, &v1alpha1.ApprovalRequestList{}))).
		WithOptions(promptRetries()).
		Complete(r)
}

// claimHeadStart lets a waiting gateway claim an approved request before a status write makes it try twice.
const claimHeadStart = 200 * time.Millisecond

func justApproved(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*v1alpha1.ApprovalRequest), e.ObjectNew.(*v1alpha1.ApprovalRequest)
	return before.Spec.Decision == "" && after.Spec.Decision == v1alpha1.DecisionApproved
}

// Reconcile brings one request's status up to date.
func (r *ApprovalReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	before := &v1alpha1.ApprovalRequest{}
	err := r.Client.Get(ctx, req.NamespacedName, before)
	if err == nil && undatedDecision(before) {
		before, err = r.auditDecision(ctx, req.NamespacedName)
	}
	if err != nil {
		if apierrors.IsNotFound(err) {
			r.audited.Delete(req.NamespacedName)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	now, request := r.Clock.Now(), before.DeepCopy()
	if err := errors.Join(r.expireIfSuperseded(ctx, request, now), r.expireIfKeyringReplaced(ctx, request, now)); err != nil {
		return ctrl.Result{}, err
	}
	approval.Advance(request, now)
	if undatedDecision(request) {
		request.Status.DecidedAt = new(metav1.NewTime(now))
		if started := request.Status.StartedAt; started != nil {
			request.Status.DecidedAt = started // a gateway saw it first
		}
	}
	state := requestHealth(request)
	news := state.record(&request.Status.Observed, request.Generation)
	if err := writeStatus(ctx, r.Client, before, request); err != nil {
		return ctrl.Result{}, unlessStale(err)
	}
	r.audited.Delete(req.NamespacedName)
	if news {
		r.announce(request, state)
	}
	if !request.Status.Phase.Final() {
		return ctrl.Result{RequeueAfter: approval.Deadline(request).Sub(now)}, nil
	}
	return r.cleanUp(ctx, request, now)
}

func undatedDecision(request *v1alpha1.ApprovalRequest) bool {
	return request.Spec.Decision != "" && request.Status.DecidedAt == nil
}

// auditDecision returns the live request. It logs before decidedAt is written, so a crash may repeat the line but
// cannot lose it.
func (r *ApprovalReconciler) auditDecision(ctx context.Context, key client.ObjectKey) (*v1alpha1.ApprovalRequest, error) {
	request := &v1alpha1.ApprovalRequest{}
	if err := r.Live.Get(ctx, key, request); err != nil {
		return nil, fmt.Errorf("reading the decision: %w", err)
	}
	if uid, _ := r.audited.Load(key); undatedDecision(request) && uid != request.UID {
		if err := r.Audit.Sync(approval.AuditRecord(audit.Decision, request, string(request.Spec.Decision))); err != nil {
			return nil, err
		}
		r.audited.Store(key, request.UID)
	}
	return request, nil
}

func (r *ApprovalReconciler) announce(request *v1alpha1.ApprovalRequest, state health) {
	switch phase := request.Status.Phase; phase {
	case v1alpha1.PhaseExecuting:
	case v1alpha1.PhaseFailed, v1alpha1.PhaseOutcomeUnknown:
		warn(r.Events, request, state.reason, state.message)
	default:
		inform(r.Events, request, state.reason, state.message)
	}
	if request.Status.Phase.Final() {
		line := approval.AuditRecord(audit.End, request, string(request.Status.Phase))
		line.Reason = state.reason
		r.Audit.Write(line)
	}
}

// cleanUp deletes a finished request's result, and later the request.
func (r *ApprovalReconciler) cleanUp(ctx context.Context, request *v1alpha1.ApprovalRequest, now time.Time) (ctrl.Result, error) {
	var binding v1alpha1.ToolBinding
	if err := r.Client.Get(ctx, request.BindingKey(), &binding); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, fmt.Errorf("reading the binding: %w", err)
	}
	resultUntil, requestUntil := approval.Retention(request, &binding.Spec.Approvals)
	if now.Before(resultUntil) {
		return ctrl.Result{RequeueAfter: resultUntil.Sub(now)}, nil
	}
	if err := r.deleteResult(ctx, request); err != nil {
		return ctrl.Result{}, err
	}
	if now.Before(requestUntil) {
		return ctrl.Result{RequeueAfter: requestUntil.Sub(now)}, nil
	}
	return ctrl.Result{}, r.deleteRequest(ctx, request)
}

func (r *ApprovalReconciler) deleteResult(ctx context.Context, request *v1alpha1.ApprovalRequest) error {
	if request.Status.Claim == nil {
		return nil
	}
	var result corev1.ConfigMap
	err := r.Live.Get(ctx, approval.ResultKey(request), &result)
	if err == nil && metav1.IsControlledBy(&result, request) {
		err = deleteExactly(ctx, r.Live, &result)
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the result: %w", err)
	}
	return nil
}

// deleteRequest names the version too, since a first delivery that the cache has missed would extend the request's life.
func (r *ApprovalReconciler) deleteRequest(ctx context.Context, request *v1alpha1.ApprovalRequest) error {
	return unlessStale(r.Live.Delete(ctx, request, client.Preconditions{UID: &request.UID, ResourceVersion: &request.ResourceVersion}))
}
