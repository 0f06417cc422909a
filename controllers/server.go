package controllers

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/trust"
)

const (
	// firstListingGrace is how long a server has to answer before its status says Discovering. Most answer sooner, and
	// then cost one write.
	firstListingGrace = 2 * time.Second
	// unwatchedRetry is how often to look again at a cause that no watch covers, such as a Secret without the label.
	unwatchedRetry = 15 * time.Second
)

// ServerReconciler keeps an MCPServer's catalog and status, and hosts it if it speaks stdio. It never waits for the
// server: a probe does that.
type ServerReconciler struct {
	// Client reads from the cache, and Live from the API server.
	Client, Live client.Client
	Events       events.EventRecorder
	Audit        *audit.Log
	Dialer       *connect.Dialer
	// Records reads from RecordCache.
	Records     *trust.Store
	RecordCache cache.Cache
	// KeysChanged fires once the Dialer has a new keyring.
	KeysChanged <-chan event.GenericEvent
	// Namespace is Toolbind's own, whose Pods may call a bridge.
	Namespace   string
	BridgeImage string

	discovery discovery
	// warnedOfSSE maps a server's key to the UID that was warned.
	warnedOfSSE sync.Map
}

// SetupWithManager starts the controller with mgr.
func (r *ServerReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	r.discovery.dialer = r.Dialer
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.MCPServer{}, secretIndex, secretsOfServer); err != nil {
		return fmt.Errorf("indexing servers: %w", err)
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.MCPServer{}).
		Owns(&appsv1.Deployment{}).Owns(&corev1.Service{}).Owns(&networkingv1.NetworkPolicy{}).
		Owns(&corev1.ConfigMap{}, builder.OnlyMetadata, builder.WithPredicates(exceptCreation())).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(serverOfPod)).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.serversOfSecret)).
		WatchesRawSource(source.Channel(r.KeysChanged, enqueueAll(r.Client, &v1alpha1.MCPServerList{}))).
		WatchesRawSource(watchRecords(r.RecordCache, r.Namespace, r.Client, trust.ServerKind)).
		WatchesRawSource(&r.discovery).
		WithOptions(promptRetries()).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *ServerReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	server := &v1alpha1.MCPServer{}
	if err := r.Client.Get(ctx, request.NamespacedName, server); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, fmt.Errorf("reading the server: %w", err)
	} else if err != nil || server.DeletionTimestamp != nil {
		r.discovery.forget(request.NamespacedName)
		r.Records.Forget(trust.ServerKind, request.NamespacedName)
		r.warnedOfSSE.Delete(request.NamespacedName)
		return ctrl.Result{}, nil
	}
	if r.Dialer.Keys() == nil {
		return ctrl.Result{}, nil
	}
	past, err := r.recall(ctx, server)
	if err != nil {
		return ctrl.Result{}, unlessStale(err)
	}

	var (
		result ctrl.Result
		found  *finding
		state  health
	)
	probe, err := r.probe(ctx, server)
	if problem, ok := errors.AsType[*inputs.Problem](err); ok {
		r.discovery.forget(request.NamespacedName)
		state, result.RequeueAfter = healthOfProblem(problem), unwatchedRetry
	} else if err != nil {
		return ctrl.Result{}, err
	} else if found = probe.latest.Load(); found != nil {
		state = healthOfFinding(server, found)
	} else if grace := time.Until(probe.started.Add(firstListingGrace)); grace > 0 {
		return ctrl.Result{RequeueAfter: grace}, nil
	} else if describesListing(server) {
		// Only the operator is new, so the last one's answer stands until this one has its own.
		return ctrl.Result{}, nil
	} else {
		state = waiting(v1alpha1.ReasonDiscovering, "waiting for the server to list its tools")
	}
	return result, r.report(ctx, server, found, state, past)
}

// probe returns the server's running probe, or an *inputs.Problem that says why it cannot have one.
func (r *ServerReconciler) probe(ctx context.Context, server *v1alpha1.MCPServer) (*runningProbe, error) {
	keepWorkload := r.unhost
	if server.Spec.Stdio != nil {
		keepWorkload = r.host
	}
	if err := keepWorkload(ctx, server); err != nil {
		return nil, err
	}
	settings, err := r.Dialer.Resolve(ctx, r.Client, server)
	if err != nil {
		// To the cache, a Secret without the label is a missing one.
		settings, err = r.Dialer.Resolve(ctx, r.Live, server)
	}
	if err != nil {
		return nil, err
	}
	return r.discovery.follow(server, settings), nil
}
