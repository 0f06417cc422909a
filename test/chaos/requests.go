package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

func (a *approver) deleteInFlight(ctx context.Context) error {
	var doomed []*v1alpha1.ApprovalRequest
	a.mu.Lock()
	for _, h := range a.requests {
		// The recent ones: the others are waiting out a crash, and their endings are evidence.
		if !h.gone() && !h.Status.Phase.Final() && h.decided == v1alpha1.DecisionApproved && time.Since(h.CreationTimestamp.Time) < 2*stuckAfter {
			h.deleted, doomed = true, append(doomed, h.DeepCopy())
		}
	}
	a.mu.Unlock()
	for _, r := range doomed {
		if err := a.world.Client.Delete(ctx, r, client.Preconditions{UID: &r.UID}); err != nil {
			return err
		}
	}
	return nil
}

// someOpen is nil if a slow call has just been approved and another awaits its decision. A snapshot that is taken now
// holds approvals that are about to be spent.
func (a *approver) someOpen() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var pending, approved bool
	for _, h := range a.requests {
		if h.gone() || !h.Status.Phase.Open() || now() > h.seen+hold+2*retryAfter {
			continue
		}
		if wanted, _ := a.world.want(h.action()); wanted.slow && !wanted.abandoned && wanted.decision == v1alpha1.DecisionApproved {
			pending, approved = pending || h.undecided(), approved || h.Spec.Decision == v1alpha1.DecisionApproved
		}
	}
	if !pending || !approved {
		return errors.New("too few requests are open")
	}
	return nil
}

// allSettled is nil once every request has ended and the operator has said so.
func (a *approver) allSettled() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, h := range a.requests {
		reported := h.Status.ObservedGeneration == h.Generation && !meta.IsStatusConditionTrue(h.Status.Conditions, v1alpha1.ConditionReconciling)
		if !h.gone() && (!h.Status.Phase.Final() || !reported) {
			return fmt.Errorf("%s is %s", h.Name, h.Status.Phase)
		}
	}
	return nil
}
