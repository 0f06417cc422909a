package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Path returns the URL path at which gateways serve the binding.
func (b *ToolBinding) Path() string { return "/mcp/" + b.Namespace + "/" + b.Name }

// IsNew reports whether the operator has yet to write the binding's status.
func (b *ToolBinding) IsNew() bool { return b.Status.ObservedGeneration < 1 }

// Key returns the MCPServer that the entry names, for a binding in the given namespace.
func (s *BoundServer) Key(bindingNamespace string) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(s.Namespace, bindingNamespace), Name: s.Name}
}

// ServerKey returns the MCPServer that the request is for.
func (r *ApprovalRequest) ServerKey() types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(r.Spec.Request.ServerNamespace, r.Namespace), Name: r.Spec.Request.Server}
}

// BindingKey returns the ToolBinding that the request came through.
func (r *ApprovalRequest) BindingKey() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Spec.Request.Binding}
}

// OwnedBy returns the owner references of an object that one of this API's kinds controls. They do not block the
// owner's deletion, which would take a right to its finalizers.
func OwnedBy(kind string, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{
		APIVersion: GroupVersion.String(), Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
	}}
}

// OwnerName returns the name in OwnedBy's reference to that kind, or "". The owner may be a deleted namesake, whose
// leftovers the garbage collector has yet to reach.
func OwnerName(kind string, object metav1.Object) string {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil || ref.APIVersion != GroupVersion.String() || ref.Kind != kind {
		return ""
	}
	return ref.Name
}
