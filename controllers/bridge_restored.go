package controllers

import (
	"context"
	"encoding/json"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// isRestoredWorkload reports whether an object is one that Toolbind made for a server of this name, and that a restore
// brought back without its owner. It must have Toolbind's label, and select the bridge's Pods and no others.
func isRestoredWorkload(server *v1alpha1.MCPServer, object client.Object) bool {
	var selector map[string]string
	switch object := object.(type) {
	case *appsv1.Deployment:
		selector = object.Spec.Selector.MatchLabels
	case *corev1.Service:
		selector = object.Spec.Selector
	case *networkingv1.NetworkPolicy:
		selector = object.Spec.PodSelector.MatchLabels
	}
	return len(object.GetOwnerReferences()) == 0 && object.GetLabels()[BridgeLabel] == object.GetName() &&
		maps.Equal(selector, bridgeSelector(server))
}

// resetRestored gives a restored object the desired spec, and leaves its fields without a manager. Applying alone
// would keep every field that the restore wrote, such as a variable that spec.stdio has dropped, now or later.
func (r *ServerReconciler) resetRestored(ctx context.Context, desired, live client.Object) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(desired)
	if err != nil {
		return err
	}
	if err := r.replaceField(ctx, live, "/spec", fields["spec"]); err != nil {
		return err
	}
	// One entry must stay. With none, the next apply would give every field to the manager "before-first-apply".
	return r.replaceField(ctx, live, "/metadata/managedFields", []metav1.ManagedFieldsEntry{{
		Manager: fieldManager, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: desired.GetObjectKind().GroupVersionKind().GroupVersion().String(),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{"f:` + BridgeLabel + `":{}}}}`),
	}})
}

// replaceField is a compare-and-swap of one field of the object that was read.
func (r *ServerReconciler) replaceField(ctx context.Context, object client.Object, path string, value any) error {
	patch, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": object.GetResourceVersion()},
		{"op": "add", "path": path, "value": value},
	})
	if err != nil {
		return err
	}
	return r.Client.Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch))
}
