package approval

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// deliver answers from a request that has ended, or whose call this gateway has finished.
func (b *Broker) deliver(ctx context.Context, w *watch, settings *v1alpha1.Approvals) *Answer {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	v, now := w.current(), b.Clock.Now()
	switch {
	case v.result != nil:
		return b.handOver(ctx, w, v.request, v.result)
	case v.request.Spec.Decision == v1alpha1.DecisionDenied:
		return denied(v.request)
	}
	// An ending that only the clock tells of is stored first. A replica whose clock is slower may have claimed the
	// request just now, and must not do so once the agent has been told that it expired.
	_, err := b.update(ctx, w,
		func(r *v1alpha1.ApprovalRequest) bool { return !r.Status.Phase.Final() && PhaseAt(r, now).Final() },
		func(r *v1alpha1.ApprovalRequest) { Advance(r, now) })
	r := w.current().request
	switch {
	case err != nil:
		return unreadable(r, err)
	case !r.Status.Phase.Final():
		return waiting(r, r.Status.Phase)
	case r.Status.Phase == v1alpha1.PhaseDenied:
		return denied(r)
	}
	// A request from before a gap may have been spent, or its result delivered, in the history that is missing.
	epoch, err := b.Mark.Check(ctx)
	if err != nil {
		return unreadable(r, err)
	}
	beforeGap := r.Spec.Request.Epoch != epoch.Number
	if r.Status.Phase == v1alpha1.PhaseExpired {
		return b.handOver(ctx, w, r, expired(r, beforeGap))
	}
	res, err := b.load(ctx, r)
	if err != nil {
		return unreadable(r, err)
	}
	answer := b.handOver(ctx, w, r, res)
	if beforeGap && res.refusal == nil {
		return answer.quoted("The cluster's history has a gap, as after a restore, and calls made in it")
	}
	// Whoever calls this late may be another run of the agent, which must not take the result for a fresh one.
	ranAt := endedBy(r)
	if phase, _ := res.ending(); phase != r.Status.Phase { // the sender died before it could say when
		ranAt = claimedAt(r)
	}
	answer.Replay = answer.Replay || now.After(ranAt.Add(settings.ReplayTime()))
	return answer
}

// handOver notes the first delivery of a result. If that write fails the answer is still given: to lose a result is
// worse than to leave a repeat unmarked.
func (b *Broker) handOver(ctx context.Context, w *watch, ended *v1alpha1.ApprovalRequest, res *result) *Answer {
	now := b.Clock.Now()
	phase, reason := res.ending()
	// The sender may have died between keeping the result and recording the phase.
	recovered := ended.Status.Phase == v1alpha1.PhaseOutcomeUnknown && phase != v1alpha1.PhaseOutcomeUnknown
	first, err := b.update(ctx, w,
		func(r *v1alpha1.ApprovalRequest) bool {
			return r.Status.Phase == ended.Status.Phase && (r.Status.DeliveredAt == nil || recovered)
		},
		func(r *v1alpha1.ApprovalRequest) {
			if recovered {
				End(r, phase, reason, now)
			}
			r.Status.DeliveredAt = &metav1.MicroTime{Time: now}
		})
	repeated := !first && err == nil && w.current().request.Status.DeliveredAt != nil
	return &Answer{result: *res, Request: ended, Replay: repeated && ended.Status.Claim != nil}
}
