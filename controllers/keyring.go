package controllers

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/seal"
)

const (
	// The label puts the keyring in the caches. Neither it nor the type lets a spec refer to the Secret.
	keyringLabel                   = "keyring"
	keyringType  corev1.SecretType = "toolbind.dev/keyring"
)

// KeyringReconciler creates the keyring, and adds a key when its Secret is annotated. It never replaces one that it
// cannot read, since that would revoke every credential.
type KeyringReconciler struct {
	// Live has no cache, and so also sees a keyring that was restored without its label.
	Live      client.Client
	Events    events.EventRecorder
	Namespace string
}

// SetupWithManager starts the controller with mgr.
func (r *KeyringReconciler) SetupWithManager(mgr ctrl.Manager) error {
	key := client.ObjectKey{Namespace: r.Namespace, Name: seal.SecretName}
	return ctrl.NewControllerManagedBy(mgr).Named("keyring").
		For(&corev1.Secret{}, builder.WithPredicates(predicate.NewPredicateFuncs(func(secret client.Object) bool {
			return client.ObjectKeyFromObject(secret) == key
		}))).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
			queue.Add(ctrl.Request{NamespacedName: key})
			return nil
		})).
		WithOptions(promptRetries()).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *KeyringReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var current corev1.Secret
	if err := r.Live.Get(ctx, request.NamespacedName, &current); apierrors.IsNotFound(err) {
		return ctrl.Result{}, r.create(ctx)
	} else if err != nil {
		return ctrl.Result{}, fmt.Errorf("reading the keyring: %w", err)
	}

	desired := current.DeepCopy()
	metav1.SetMetaDataLabel(&desired.ObjectMeta, v1alpha1.CredentialLabel, keyringLabel)
	keyring, err := seal.Parse(current.Data[seal.SecretKey])
	rotate := err == nil && metav1.HasAnnotation(current.ObjectMeta, seal.RotateAnnotation)
	if err != nil {
		warn(r.Events, &current, "InvalidKeyring", err.Error())
	}
	if rotate {
		// One write adds the key and takes the request away, so no retry rotates twice.
		desired.Data[seal.SecretKey] = keyring.Rotate(time.Now()).Marshal()
		delete(desired.Annotations, seal.RotateAnnotation)
	}
	if equality.Semantic.DeepEqual(&current, desired) {
		return ctrl.Result{}, nil
	}
	if err := r.Live.Update(ctx, desired); err != nil {
		return ctrl.Result{}, fmt.Errorf("updating the keyring: %w", err)
	}
	if rotate {
		inform(r.Events, desired, "Rotated", "added a key; older keys go on opening what they sealed")
	}
	return ctrl.Result{}, nil
}

func (r *KeyringReconciler) create(ctx context.Context) error {
	secret := &corev1.Secret{
		Namespace: r.Namespace, Name: seal.SecretName, Labels: map[string]string{v1alpha1.CredentialLabel: keyringLabel},
		Type: keyringType,
		Data: map[string][]byte{seal.SecretKey: seal.New(time.Now()).Marshal()},
	}
	if err := r.Live.Create(ctx, secret); err != nil {
		return fmt.Errorf("creating the keyring: %w", err)
	}
	inform(r.Events, secret, "Created", "created a new keyring; back it up")
	return nil
}
