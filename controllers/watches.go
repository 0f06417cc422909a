package controllers

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/inputs"
)

const secretIndex = "transportSecrets"

// secretsOfServer names the Secrets that it takes to reach a server.
func secretsOfServer(server client.Object) []string {
	http := server.(*v1alpha1.MCPServer).Spec.HTTP
	if http == nil {
		return nil
	}
	var (
		names []string
		refs  []*v1alpha1.SecretKeyRef
	)
	for _, header := range http.Headers {
		refs = append(refs, header.SecretKeyRef)
	}
	if auth := http.Auth; auth != nil && auth.Bearer != nil {
		refs = append(refs, &auth.Bearer.SecretKeyRef)
	} else if auth != nil && auth.OAuth != nil {
		refs = append(refs, auth.OAuth.ClientSecretRef, auth.OAuth.PrivateKeyRef)
	}
	if tls := http.TLS; tls != nil {
		if refs = append(refs, tls.CARef); tls.ClientCertSecretRef != nil {
			names = append(names, tls.ClientCertSecretRef.Name)
		}
	}
	for _, ref := range refs {
		if ref != nil {
			names = append(names, ref.Name)
		}
	}
	return names
}

func (r *ServerReconciler) serversOfSecret(ctx context.Context, secret client.Object) []ctrl.Request {
	return inputs.Requests(ctx, r.Client, &v1alpha1.MCPServerList{},
		client.InNamespace(secret.GetNamespace()), client.MatchingFields{secretIndex: secret.GetName()})
}

func serverOfPod(_ context.Context, pod client.Object) []ctrl.Request {
	name := pod.GetAnnotations()[serverAnnotation]
	if name == "" {
		return nil
	}
	return []ctrl.Request{{Namespace: pod.GetNamespace(), Name: name}}
}

// enqueueAll answers any event by queueing every object of one kind.
func enqueueAll(cache client.Reader, empty client.ObjectList) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []ctrl.Request {
		return inputs.Requests(ctx, cache, empty.DeepCopyObject().(client.ObjectList))
	})
}

// promptRetries caps the wait after an error. The default grows to a quarter of an hour, in which a token could lapse.
func promptRetries() controller.Options {
	return controller.Options{
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](10*time.Millisecond, lastRetry),
	}
}

// exceptCreation ignores the birth of an owned object. The reconcile that made it is still writing its owner's
// status, and a second one would start from a stale copy.
func exceptCreation() predicate.Predicate {
	return predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }}
}
