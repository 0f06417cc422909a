package admission

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// authorize returns why the user may not decide the request, or "" if they may.
func (d *Decider) authorize(ctx context.Context, user authenticationv1.UserInfo, r *v1alpha1.ApprovalRequest) (string, error) {
	call := &r.Spec.Request
	resource, key := "toolbindings", r.BindingKey()
	if call.OwnerGate {
		resource, key = "mcpservers", r.ServerKey()
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "approve", Group: v1alpha1.GroupVersion.Group, Resource: resource, Namespace: key.Namespace, Name: key.Name,
		},
	}}
	for name, values := range user.Extra {
		review.Spec.Extra[name] = authorizationv1.ExtraValue(values)
	}
	if err := d.Client.Create(ctx, review); err != nil {
		return "", fmt.Errorf("checking the right to approve: %w", err)
	}
	if !review.Status.Allowed {
		return fmt.Sprintf(`%q may not decide this request: that takes the verb "approve" on %s.%s %q in namespace %q`,
			user.Username, resource, v1alpha1.GroupVersion.Group, key.Name, key.Namespace), nil
	}

	var binding v1alpha1.ToolBinding
	if err := d.Client.Get(ctx, r.BindingKey(), &binding); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("reading the binding: %w", err)
	}
	switch {
	case binding.UID == "" || call.BindingUID != "" && binding.UID != call.BindingUID:
		return fmt.Sprintf("the request came through a ToolBinding %q that has been deleted", call.Binding), nil
	case !isCaller(user, call.Subject) && !isCaller(user, call.User):
		return "", nil
	case call.OwnerGate:
		return fmt.Sprintf("%q asked for this call, and the server's owner requires someone else to decide it", user.Username), nil
	case binding.Spec.Approvals.SelfApproval != v1alpha1.SelfApprovalAllow:
		return fmt.Sprintf("%q asked for this call, so someone else must decide it, unless the binding sets spec.approvals.selfApproval: Allow",
			user.Username), nil
	default:
		return "", nil
	}
}
