package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
)

const surplusEvery = time.Minute

// makeRoom deletes the oldest finished requests whenever they crowd out new ones.
func (r *ApprovalReconciler) makeRoom(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := r.deleteSurplus(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot make room for new approval requests")
		}
	}, surplusEvery)
	return nil
}

func (r *ApprovalReconciler) deleteSurplus(ctx context.Context) error {
	var requests v1alpha1.ApprovalRequestList
	var bindings v1alpha1.ToolBindingList
	if err := errors.Join(r.Client.List(ctx, &requests, client.UnsafeDisableDeepCopy), r.Client.List(ctx, &bindings, client.UnsafeDisableDeepCopy)); err != nil {
		return fmt.Errorf("reading the cache: %w", err)
	}
	settings := map[types.NamespacedName]v1alpha1.Approvals{}
	for i := range bindings.Items {
		settings[client.ObjectKeyFromObject(&bindings.Items[i])] = bindings.Items[i].Spec.Approvals
	}
	var failed error
	for _, request := range approval.Surplus(requests.Items, func(key types.NamespacedName) *v1alpha1.Approvals { return new(settings[key]) }, r.Clock.Now()) {
		err := r.deleteResult(ctx, request)
		if err == nil {
			err = r.deleteRequest(ctx, request.DeepCopy())
		}
		if err != nil { // one namespace's policy must not keep the others full
			failed = err
		}
	}
	return failed
}
