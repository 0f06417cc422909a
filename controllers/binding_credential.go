package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/inputs"
)

const issuedForIndex = "issuedFor"

func issuedFor(secret client.Object) []string {
	if name := v1alpha1.OwnerName("ToolBinding", secret); name != "" && secret.(*corev1.Secret).Type == credential.SecretType {
		return []string{name}
	}
	return nil
}

// issue keeps the binding's Secret as it should be, and says when its token is next due. What someone must mend
// comes back as an *inputs.Problem.
func (r *BindingReconciler) issue(ctx context.Context, binding *v1alpha1.ToolBinding, url string) (renewAt time.Time, err error) {
	name, _ := binding.IssuedSecret()
	if err := r.deleteIssuedExcept(ctx, binding, name); err != nil || name == "" {
		return time.Time{}, err
	}
	key := client.ObjectKey{Namespace: binding.Namespace, Name: name}
	current, err := readSecret(ctx, r.Client, key)
	if current == nil && err == nil && !binding.IsNew() {
		// The cache may be behind, and holds no unlabelled Secret. A new binding saves this read.
		current, err = readSecret(ctx, r.Live, key)
	}
	if err != nil {
		return time.Time{}, err
	}
	renewAt, err = r.writeIssued(ctx, binding, current, url)
	if apierrors.IsAlreadyExists(err) {
		if current, err = readSecret(ctx, r.Live, key); err == nil {
			renewAt, err = r.writeIssued(ctx, binding, current, url)
		}
	}
	switch {
	case errors.Is(err, credential.ErrNameTaken):
		return time.Time{}, &inputs.Problem{Reason: v1alpha1.ReasonNameTaken, Stalled: true, Message: err.Error()}
	case refusedByAPI(err):
		return time.Time{}, &inputs.Problem{Reason: v1alpha1.ReasonSecretRefused, Stalled: apierrors.IsInvalid(err), Message: fmt.Sprintf(
			"Secret %q cannot be issued; check spec.credential.secretName and the namespace's quota and policies: %v", name, err)}
	}
	return renewAt, err
}

func (r *BindingReconciler) writeIssued(ctx context.Context, binding *v1alpha1.ToolBinding, current *corev1.Secret, url string) (time.Time, error) {
	desired, renewAt, err := credential.Issue(binding, current, url, r.Keys(), time.Now())
	switch {
	case err != nil:
	case current == nil:
		err = r.Client.Create(ctx, desired)
	case current.DeletionTimestamp != nil:
		err = &inputs.Problem{Reason: v1alpha1.ReasonSecretRefused, Message: fmt.Sprintf(
			"Secret %q is revoked but not yet gone; remove its finalizers so that a new one can be issued", current.Name)}
	case !equality.Semantic.DeepEqual(current, desired):
		err = r.Client.Update(ctx, desired)
	}
	return renewAt, err
}

// deleteIssuedExcept removes what is left when a credential is renamed or dropped. Its tokens are already void.
func (r *BindingReconciler) deleteIssuedExcept(ctx context.Context, binding *v1alpha1.ToolBinding, keep string) error {
	var issued corev1.SecretList
	err := r.Client.List(ctx, &issued, client.InNamespace(binding.Namespace), client.MatchingFields{issuedForIndex: binding.Name})
	for i := range issued.Items {
		if secret := &issued.Items[i]; secret.Name != keep && secret.DeletionTimestamp == nil {
			err = errors.Join(err, deleteExactly(ctx, r.Client, secret))
		}
	}
	if err != nil {
		return fmt.Errorf("removing a former Secret: %w", err)
	}
	return nil
}

// readSecret returns nil if there is no such Secret.
func readSecret(ctx context.Context, from client.Reader, key client.ObjectKey) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := from.Get(ctx, key, secret); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", key.Name, err)
	}
	return secret, nil
}
