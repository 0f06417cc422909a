package controllers

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/inputs"
)

// specAnnotation is a digest of the Deployment last applied. Comparing fields would miss one that was removed.
const specAnnotation = "toolbind.dev/spec"

const fieldManager = "toolbind"

// host keeps a stdio server's workload as its spec says. It returns an *inputs.Problem until the bridge is up.
func (r *ServerReconciler) host(ctx context.Context, server *v1alpha1.MCPServer) error {
	if r.BridgeImage == "" {
		return &inputs.Problem{Reason: v1alpha1.ReasonPodNotReady, Stalled: true,
			Message: "the operator cannot host stdio servers; start it with --bridge-image"}
	}
	deployment := bridgeDeployment(server, r.BridgeImage, connect.BridgeToken(r.Dialer.Keys(), server.UID))
	spec, err := json.Marshal(deployment.Spec)
	if err != nil {
		return fmt.Errorf("encoding the Deployment: %w", err)
	}
	deployment.Annotations = map[string]string{specAnnotation: fmt.Sprintf("%x", sha256.Sum256(spec))}

	// The policy comes first, so that the Pod is never open.
	policy, livePolicy := bridgePolicy(server, r.Namespace), &networkingv1.NetworkPolicy{}
	err = r.apply(ctx, server, policy, livePolicy, func() bool {
		return equality.Semantic.DeepEqual(policy.Spec, livePolicy.Spec)
	})
	if err != nil {
		return err
	}
	service, liveService := bridgeService(server), &corev1.Service{}
	err = r.apply(ctx, server, service, liveService, func() bool {
		return equality.Semantic.DeepDerivative(service.Spec, liveService.Spec)
	})
	if err != nil {
		return err
	}
	live := &appsv1.Deployment{}
	current := func() bool { return live.Annotations[specAnnotation] == deployment.Annotations[specAnnotation] }
	err = r.apply(ctx, server, deployment, live, func() bool {
		return current() && equality.Semantic.DeepDerivative(deployment.Spec, live.Spec)
	})
	if err != nil {
		return err
	}
	if current() && rolledOut(live) {
		return nil
	}
	var pods corev1.PodList
	err = r.Client.List(ctx, &pods, client.InNamespace(server.Namespace), client.MatchingLabels(bridgeSelector(server)))
	if err != nil {
		return fmt.Errorf("listing Pods: %w", err)
	}
	return &inputs.Problem{Reason: v1alpha1.ReasonPodNotReady, Message: whyNotUp(deployment.Name, live, pods.Items)}
}

// apply reads what has desired's name into live, and applies desired unless that is in step.
func (r *ServerReconciler) apply(ctx context.Context, server *v1alpha1.MCPServer, desired, live client.Object, inStep func() bool) error {
	key, kind := client.ObjectKeyFromObject(desired), desired.GetObjectKind().GroupVersionKind().Kind
	err := r.Client.Get(ctx, key, live)
	if apierrors.IsNotFound(err) {
		// The cache does not hold other people's objects.
		err = r.Live.Get(ctx, key, live)
	}
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return fmt.Errorf("reading %s %s: %w", kind, key.Name, err)
	case isRestoredWorkload(server, live):
		if err := r.resetRestored(ctx, desired, live); err != nil {
			return refusedWorkload(kind, key.Name, err)
		}
	case v1alpha1.OwnerName("MCPServer", live) != server.Name:
		return &inputs.Problem{Reason: v1alpha1.ReasonNameTaken, Stalled: true, Message: fmt.Sprintf(
			"%s %q exists and does not belong to this MCPServer; delete it or rename the MCPServer", kind, key.Name)}
	case !metav1.IsControlledBy(live, server):
		if err := deleteExactly(ctx, r.Client, live); err != nil {
			return err
		}
	case live.GetLabels()[BridgeLabel] == key.Name && inStep():
		return nil
	}

	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(desired)
	if err != nil {
		return fmt.Errorf("encoding the %s: %w", kind, err)
	}
	delete(fields, "status")
	err = r.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: fields}),
		client.FieldOwner(fieldManager), client.ForceOwnership)
	return refusedWorkload(kind, key.Name, err)
}

// refusedWorkload turns the API server's refusal of a write into an *inputs.Problem.
func refusedWorkload(kind, name string, err error) error {
	if refusedByAPI(err) {
		return &inputs.Problem{Reason: v1alpha1.ReasonPodNotReady, Stalled: apierrors.IsInvalid(err),
			Message: fmt.Sprintf("%s %q was refused; check spec.stdio: %v", kind, name, err)}
	} else if err != nil {
		return fmt.Errorf("applying %s %s: %w", kind, name, err)
	}
	return nil
}

// unhost removes the workload of a server that no longer has spec.stdio.
func (r *ServerReconciler) unhost(ctx context.Context, server *v1alpha1.MCPServer) error {
	key := client.ObjectKey{Namespace: server.Namespace, Name: connect.BridgeName(server)}
	for _, object := range []client.Object{&appsv1.Deployment{}, &corev1.Service{}, &networkingv1.NetworkPolicy{}} {
		err := r.Client.Get(ctx, key, object)
		if err == nil && metav1.IsControlledBy(object, server) {
			err = deleteExactly(ctx, r.Client, object)
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("removing the stdio workload: %w", err)
		}
	}
	return nil
}
