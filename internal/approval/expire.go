package approval

import (
	"context"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// The claim checks all that this file does. Expiring early spares an approver a request that can no longer be sent.

// Waiting reports whether a conversation has a request that has not ended.
func (b *Broker) Waiting(conversation string) bool {
	return len(b.tracker.unfinishedOf(conversation, b.Clock.Now())) > 0
}

// SessionLost expires the requests that were asked for in a session.
func (b *Broker) SessionLost(ctx context.Context, lost v1alpha1.Conversation) {
	for _, r := range b.tracker.unfinishedOf(lost.ID, b.Clock.Now()) {
		if askedIn(r) == lost {
			b.expireEarly(ctx, r, v1alpha1.EndSessionLost)
		}
	}
}

// Sweep expires the requests that were open at a gap in the cluster's history. Call it every few seconds.
func (b *Broker) Sweep(ctx context.Context) {
	now, epoch := b.Clock.Now(), b.Mark.Known()
	b.tracker.forgetClaims(now)
	for _, r := range b.tracker.openBefore(epoch.Number, now) {
		if !b.expireEarly(ctx, r, v1alpha1.EndHistoryGap) {
			return
		}
	}
}

func (b *Broker) expireEarly(ctx context.Context, r *v1alpha1.ApprovalRequest, reason v1alpha1.EndReason) bool {
	w := b.tracker.follow(r)
	defer b.tracker.release(w)
	err := ignoreDeleted(b.expire(ctx, w, reason))
	if err != nil {
		slog.Warn("A request could not be expired", "namespace", r.Namespace, "approval", r.Name, "reason", reason, "error", err)
	}
	return err == nil
}

// expire ends a request that is still open.
func (b *Broker) expire(ctx context.Context, w *watch, reason v1alpha1.EndReason) error {
	now := b.Clock.Now()
	_, err := b.update(ctx, w,
		func(r *v1alpha1.ApprovalRequest) bool { return PhaseAt(r, now).Open() },
		func(r *v1alpha1.ApprovalRequest) {
			End(r, v1alpha1.PhaseExpired, reason, now)
			if reason == v1alpha1.EndWithdrawn {
				r.Status.DeliveredAt = &metav1.MicroTime{Time: now} // the caller knows
			}
		})
	return err
}
