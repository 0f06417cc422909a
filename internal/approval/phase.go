// Package approval keeps the state of gated calls, and hands out the right to send each at most once.
//
// The ApprovalRequest is the state, and a connection is only a waiter. This file has the state machine, as functions
// of a request and the time. A gateway joins a request through the Broker, waits with a Ticket, and sends under a Claim.
package approval

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
)

const (
	// clockSkew is the allowance for the clocks of two Pods to differ.
	clockSkew = 15 * time.Second
	// minCollectTime is how long a result that comes after expiresAt waits for its caller, if replayFor is shorter.
	minCollectTime = 30 * time.Second
)

// PhaseAt returns a request's true phase. The stored one lags behind decisions and deadlines.
func PhaseAt(r *v1alpha1.ApprovalRequest, now time.Time) v1alpha1.Phase {
	switch claim := r.Status.Claim; {
	case r.Status.Phase != "" && r.Status.Phase.Final():
		return r.Status.Phase
	case claim != nil && now.Before(claim.ResultBy.Time):
		return v1alpha1.PhaseExecuting
	case claim != nil:
		return v1alpha1.PhaseOutcomeUnknown
	case r.Spec.Decision == v1alpha1.DecisionDenied:
		return v1alpha1.PhaseDenied
	case !now.Before(r.Spec.Request.ExpiresAt.Time):
		return v1alpha1.PhaseExpired
	case r.Spec.Decision == v1alpha1.DecisionApproved:
		return v1alpha1.PhaseApproved
	default:
		return v1alpha1.PhasePending
	}
}

// Deadline returns when time alone ends a request that has not ended yet.
func Deadline(r *v1alpha1.ApprovalRequest) time.Time {
	if r.Status.Claim != nil {
		return r.Status.Claim.ResultBy.Time
	}
	return r.Spec.Request.ExpiresAt.Time
}

// Advance stores the request's true phase.
func Advance(r *v1alpha1.ApprovalRequest, now time.Time) {
	r.Status.Phase, r.Status.Reason = PhaseAt(r, now), Reason(r)
	if r.Status.Phase.Final() && r.Status.FinishedAt == nil {
		r.Status.FinishedAt = &metav1.Time{Time: now}
	}
}

// End stores a final phase, and a reason, which may be empty.
func End(r *v1alpha1.ApprovalRequest, phase v1alpha1.Phase, reason v1alpha1.EndReason, now time.Time) {
	r.Status.Phase, r.Status.Reason, r.Status.FinishedAt = phase, reason, &metav1.Time{Time: now}
}

// Reason returns status.reason. A request that was stored before that field existed has it only in its Ready condition,
// from where Advance moves it.
func Reason(r *v1alpha1.ApprovalRequest) v1alpha1.EndReason {
	if ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady); r.Status.Reason == "" && ready != nil {
		switch reason := v1alpha1.EndReason(ready.Reason); reason {
		case v1alpha1.EndWithdrawn, v1alpha1.EndCallChanged, v1alpha1.EndNotSent, v1alpha1.EndInvalidOutput:
			return reason
		}
	}
	return r.Status.Reason
}

// answers reports whether, as far as time goes, an identical call still belongs to this request.
func answers(r *v1alpha1.ApprovalRequest, settings *v1alpha1.Approvals, now time.Time) bool {
	expiresAt, delivered := r.Spec.Request.ExpiresAt.Time, r.Status.DeliveredAt
	switch phase := PhaseAt(r, now); {
	case !phase.Final():
		return true
	case phase == v1alpha1.PhaseDenied:
		return now.Before(expiresAt)
	case phase == v1alpha1.PhaseExpired:
		return delivered == nil
	case delivered != nil && !now.Before(delivered.Add(settings.ReplayTime())):
		return false
	}
	// The caller of a call that was still running at expiresAt has been told to come back for its result.
	if ended := endedBy(r); ended.After(expiresAt) {
		expiresAt = ended.Add(max(settings.ReplayTime(), minCollectTime))
	}
	return now.Before(expiresAt)
}

// endedBy returns a time by which a claimed call had ended. The API stores whole seconds, rounded down.
func endedBy(r *v1alpha1.ApprovalRequest) time.Time {
	if r.Status.FinishedAt == nil {
		return r.Status.Claim.ResultBy.Time
	}
	return r.Status.FinishedAt.Add(time.Second)
}

// sentAfter reports whether later is a call that r's caller had sent to the same server after r's.
func sentAfter(later, r *v1alpha1.ApprovalRequest) bool {
	a, b := &later.Spec.Request, &r.Spec.Request
	return later.UID != r.UID && later.Status.Claim != nil && Reason(later) != v1alpha1.EndNotSent && claimedAfter(later, r) &&
		a.BindingUID == b.BindingUID && later.ServerKey() == r.ServerKey() && a.Subject == b.Subject && a.User == b.User && a.Run == b.Run
}

// calledBeside reports whether other's agent was already waiting for it when r was claimed.
func calledBeside(other, r *v1alpha1.ApprovalRequest) bool {
	ran := other.Status.Execution
	return ran != nil && !ran.CalledAt.IsZero() && !ran.CalledAt.After(claimedAt(r))
}

// claimedAfter orders two claims. A request with no execution has only the second of its claim, within which
// only a delivery can tell the order.
func claimedAfter(later, r *v1alpha1.ApprovalRequest) bool {
	a, b := claimedAt(later), claimedAt(r)
	if (later.Status.Execution == nil || r.Status.Execution == nil) && a.Unix() == b.Unix() {
		return r.Status.DeliveredAt != nil && !later.Status.DeliveredAt.Before(r.Status.DeliveredAt)
	}
	return !a.Before(b)
}

func claimedAt(r *v1alpha1.ApprovalRequest) time.Time {
	switch {
	case r.Status.Execution != nil:
		return r.Status.Execution.ClaimedAt.Time
	case r.Status.StartedAt != nil:
		return r.Status.StartedAt.Time
	default:
		return r.Status.Claim.SendBy.Time
	}
}

// Retention returns until when a finished request's result, and the request itself, are kept. Neither goes while it
// still answers identical calls, except a result that nobody has come for.
func Retention(r *v1alpha1.ApprovalRequest, settings *v1alpha1.Approvals) (result, request time.Time) {
	request = r.Status.FinishedAt.Add(settings.KeepTime())
	switch {
	case r.Status.Phase == v1alpha1.PhaseExpired:
	case r.Status.Claim != nil && r.Status.DeliveredAt != nil:
		result = r.Status.DeliveredAt.Add(settings.ReplayTime() + clockSkew)
		return result, later(request, result)
	default:
		request = later(request, r.Spec.Request.ExpiresAt.Time)
	}
	return request, request
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
