package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/inputs"
)

const (
	routeWorkers = 8
	sweepEvery   = time.Second
	// loadTimeout keeps a hung API server from holding up a revocation.
	loadTimeout = 10 * time.Second
)

// SetupWithManager keeps the routes in step with the cluster. keysChanged fires when there is a new keyring.
func (g *Gateway) SetupWithManager(ctx context.Context, mgr ctrl.Manager, keysChanged <-chan event.GenericEvent) error {
	requests, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.ApprovalRequest{})
	if err != nil {
		return err
	}
	_, err = requests.AddEventHandler(g.broker.Handler())
	bindingsOfSecret := inputs.BindingsOfSecret(g.Cache)
	return errors.Join(err,
		mgr.Add(g.conversations),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			wait.UntilWithContext(ctx, g.broker.Sweep, sweepEvery)
			return nil
		})),
		inputs.Index(ctx, mgr.GetFieldIndexer()),
		mgr.AddReadyzCheck("routes", func(probe *http.Request) error { return g.Ready(probe.Context()) }),
		ctrl.NewControllerManagedBy(mgr).Named("routes").
			WithOptions(controller.Options{
				MaxConcurrentReconciles: routeWorkers,
				RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 5*time.Second),
			}).
			For(&v1alpha1.ToolBinding{}).
			Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(inputs.BindingsOfIssued(g.Cache))).
			Watches(&v1alpha1.MCPServer{}, handler.EnqueueRequestsFromMapFunc(inputs.BindingsOfServer(g.Cache))).
			Watches(&v1alpha1.MCPServer{}, handler.Funcs{
				UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ workqueue.TypedRateLimitingInterface[ctrl.Request]) {
					if e.ObjectOld.GetUID() != e.ObjectNew.GetUID() { // deleted and made again while the watch was down
						g.links.Forget(e.ObjectOld.GetUID())
					} else if e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() {
						g.links.Changed()
					}
				},
				DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ workqueue.TypedRateLimitingInterface[ctrl.Request]) {
					g.links.Forget(e.Object.GetUID())
				},
			}).
			Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(inputs.BindingsOfNamespace(g.Cache))).
			Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, secret client.Object) []ctrl.Request {
				if secret.GetLabels()[v1alpha1.CredentialLabel] != credential.IssuedLabelValue {
					g.links.Changed()
				}
				return bindingsOfSecret(ctx, secret)
			})).
			WatchesRawSource(source.Channel(keysChanged, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []ctrl.Request {
				g.links.Changed()
				all, _ := g.everyBinding(ctx) // a running cache does not fail
				return all
			}))).
			Complete(g))
}

// Reconcile rebuilds one binding's route.
func (g *Gateway) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if g.Dialer.Keys() == nil { // their arrival reconciles every binding
		return ctrl.Result{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	last := g.routes.get(request.NamespacedName)
	next, err := g.loadRoute(ctx, g.Cache, request.NamespacedName)
	g.routes.set(request.NamespacedName, next)
	switch {
	case err != nil:
		return ctrl.Result{}, err
	case next == nil:
		g.loader.Forget(request.NamespacedName)
		g.calls.Forget(request.NamespacedName)
		return ctrl.Result{}, nil
	case last == nil || last.table != next.table:
		g.metrics.compilations.Inc()
	}
	if next.table.RecheckAt.IsZero() {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{RequeueAfter: max(time.Until(next.table.RecheckAt), time.Millisecond)}, nil
}

// loadRoute reads a binding from the cache or live. The route is nil if the binding is gone. With an error it may lack
// its table.
func (g *Gateway) loadRoute(ctx context.Context, from client.Reader, key types.NamespacedName) (*route, error) {
	b := &v1alpha1.ToolBinding{}
	if err := from.Get(ctx, key, b); err != nil || !b.DeletionTimestamp.IsZero() {
		return nil, client.IgnoreNotFound(err)
	}
	var issued *corev1.Secret
	var reading errgroup.Group
	reading.Go(func() (err error) { issued, err = issuedSecret(ctx, from, b); return err })
	table, err := g.loader.Table(ctx, from, b)
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	r := &route{binding: b, access: credential.NewAccess(b, issued, g.Dialer.Keys())}
	if err == nil {
		r.table, r.binding = table, table.Binding
	}
	return r, err
}

// issuedSecret returns nil if the binding has none.
func issuedSecret(ctx context.Context, from client.Reader, b *v1alpha1.ToolBinding) (*corev1.Secret, error) {
	name, _ := b.IssuedSecret()
	if name == "" {
		return nil, nil
	}
	issued := &corev1.Secret{}
	if err := from.Get(ctx, types.NamespacedName{Namespace: b.Namespace, Name: name}, issued); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return issued, nil
}

func (g *Gateway) everyBinding(ctx context.Context) ([]ctrl.Request, error) {
	var bindings v1alpha1.ToolBindingList
	err := g.Cache.List(ctx, &bindings, client.UnsafeDisableDeepCopy)
	all := make([]ctrl.Request, len(bindings.Items))
	for i := range bindings.Items {
		all[i].NamespacedName = client.ObjectKeyFromObject(&bindings.Items[i])
	}
	return all, err
}

// Ready fails until a new replica knows every conversation and every binding, since it would refuse the good tokens of the
// rest.
func (g *Gateway) Ready(ctx context.Context) error {
	if g.loaded.Load() {
		return nil
	}
	all, err := g.everyBinding(ctx)
	if err = errors.Join(err, g.conversations.Ready()); err != nil {
		return err
	}
	for _, b := range all {
		if g.routes.get(b.NamespacedName) == nil && !g.isDeleted(ctx, b.NamespacedName) {
			return fmt.Errorf("binding %s is not loaded yet", b)
		}
	}
	g.loaded.Store(true)
	return nil
}

func (g *Gateway) isDeleted(ctx context.Context, key types.NamespacedName) bool {
	var b v1alpha1.ToolBinding
	return g.Cache.Get(ctx, key, &b) != nil || !b.DeletionTimestamp.IsZero()
}
