package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
)

const (
	// sendWindow is how long after its claim a call may still be sent.
	sendWindow = 10 * time.Second
	// persistFor is how long a gateway that knows what became of a call tries to tell an API that does not answer.
	persistFor = 10 * time.Minute
)

// spend checks an approved call afresh and claims it. It returns once the claim is settled, whoever won; the call is
// then sent apart from the waiter. An error leaves the approval unspent, as far as this gateway knows.
func (b *Broker) spend(ctx context.Context, w *watch, call *Call) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if v := w.current(); v.deleted || !b.spendable(v.request) {
		return nil
	}
	// The claim's compare-and-swap catches whatever happens to the request after this read.
	var r *v1alpha1.ApprovalRequest
	var reading errgroup.Group
	reading.Go(func() (err error) { r, err = b.read(ctx, w); return err })
	verdict, refusal := call.Recheck(ctx)
	if refusal == nil {
		if exhausted := call.Peek(ctx); exhausted != nil {
			refusal = exhausted
		}
	}
	err := reading.Wait()
	if err == nil && refusal != nil { // the budget may be gone precisely because another replica has just sent this call
		r, err = b.read(ctx, w)
	}
	switch {
	case err != nil:
		return ignoreDeleted(err)
	case !b.spendable(r):
		return nil
	case errors.Is(refusal, binding.ErrUnknownTool):
		return mcp.Refuse(mcp.PolicyDenied, "The call was approved, but its tool is no longer bound, so it was not sent.")
	case refusal != nil && !errors.Is(refusal, ErrChanged):
		return refusal
	case refusal != nil || !b.permits(r, call, verdict):
		return ignoreDeleted(b.expire(ctx, w, ReasonCallChanged))
	}

	settled := make(chan error, 1)
	b.tracker.follow(r)
	if !b.detach(func() {
		defer b.tracker.release(w)
		b.execute(ctx, w, r, call, verdict, settled)
	}) {
		b.tracker.release(w)
		return nil
	}
	select {
	case err := <-settled:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *Broker) spendable(r *v1alpha1.ApprovalRequest) bool {
	return PhaseAt(r, b.Clock.Now()) == v1alpha1.PhaseApproved
}

// permits reports whether approving r was approving the verdict. If the gate has been lifted since, it still was.
func (b *Broker) permits(r *v1alpha1.ApprovalRequest, call *Call, verdict binding.Verdict) bool {
	ownerGate := call.Verdict.Gate.Owner
	if verdict.Gate != nil {
		ownerGate = verdict.Gate.Owner
	}
	return says(r, call.describe(b.Keys(), verdict, ownerGate))
}

func ignoreDeleted(err error) error {
	if errors.Is(err, errDeleted) {
		return nil
	}
	return err
}

// execute claims, sends and records. Claim before sending: after a crash, "unknown" is better than twice.
func (b *Broker) execute(waiter context.Context, w *watch, r *v1alpha1.ApprovalRequest,
	call *Call, verdict binding.Verdict, settled chan<- error,
) {
	ctx := context.WithoutCancel(waiter)
	sendBy := wholeSecond(b.Clock.Now().Add(sendWindow))
	claim := &v1alpha1.Claim{
		Nonce: rand.Text(), Gateway: b.Replica, SendBy: sendBy,
		ResultBy: wholeSecond(sendBy.Add(verdict.Tool.Timeout + clockSkew)),
	}
	won, err := b.claim(waiter, w, r, claim)
	if !won {
		settled <- ignoreDeleted(err)
		return
	}
	w.change(func(v *view) { v.executing = true })
	settled <- nil

	started := time.Now()
	res := b.send(ctx, r, call, verdict, claim)
	line := AuditRecord(audit.Result, r, res.outcome())
	line.Duration = time.Since(started)
	err = errors.Join(b.Audit.Sync(line), ignoreDeleted(b.record(ctx, w, res)))
	if err != nil {
		slog.Error("The result of an approved call was not recorded", "namespace", r.Namespace, "approval", r.Name, "error", err)
	}
	w.change(func(v *view) { v.executing, v.result = false, res })
}

// claim reports whether the stored claim is this one. A write that failed may have landed, and a request that is
// Executing may be another replica's: only the nonce tells. Nothing more is written once the waiter has gone.
func (b *Broker) claim(waiter context.Context, w *watch, r *v1alpha1.ApprovalRequest, claim *v1alpha1.Claim) (bool, error) {
	ctx := context.WithoutCancel(waiter)
	var failure error
	for r.Status.Claim == nil {
		if failure != nil || waiter.Err() != nil || !b.spendable(r) {
			return false, failure
		}
		claimed, err := b.swap(ctx, w, r, func(r *v1alpha1.ApprovalRequest) {
			r.Status.Phase, r.Status.Claim = v1alpha1.PhaseExecuting, claim
			r.Status.StartedAt = &metav1.Time{Time: b.Clock.Now()}
		})
		if err != nil {
			if !apierrors.IsConflict(err) {
				failure = err
			}
			err = persist(ctx, func() (err error) { claimed, err = b.read(ctx, w); return err })
		}
		if err != nil {
			return false, err
		}
		r = claimed
	}
	return r.Status.Claim.Nonce == claim.Nonce, nil
}

func (b *Broker) send(ctx context.Context, r *v1alpha1.ApprovalRequest, call *Call, verdict binding.Verdict, claim *v1alpha1.Claim) *result {
	charging, cancel := context.WithTimeout(ctx, sendWindow)
	defer cancel()
	refund, refusal := call.Charge(charging, verdict)
	if refusal != nil {
		return notSent(refusal)
	}
	err := b.Audit.Sync(AuditRecord(audit.Send, r, ""))
	// The timeout starts before the deadline is checked, so a process that is paused between the two is still in time
	// or sends nothing.
	ctx, cancel = context.WithTimeout(ctx, verdict.Tool.Timeout)
	defer cancel()
	var res *result
	switch {
	case err != nil:
		res = notSent(mcp.Refuse(mcp.Unavailable, "The gateway could not write its audit log."))
	case b.Clock.Now().After(claim.SendBy.Time):
		res = notSent(mcp.Refuse(mcp.Unavailable, "The gateway was held up for too long."))
	default:
		res = resultOf(call.Send(ctx, verdict, string(r.UID)))
	}
	if _, reason := res.ending(); reason == ReasonNotSent && refund != nil {
		refund()
	}
	return res
}

// record stores the result before the phase, so that whoever sees the phase finds the result. A known result replaces
// OutcomeUnknown.
func (b *Broker) record(ctx context.Context, w *watch, res *result) error {
	phase, reason := res.ending()
	return persist(ctx, func() error {
		if err := b.keep(ctx, w.current().request, res); err != nil {
			return err
		}
		_, err := b.update(ctx, w,
			func(r *v1alpha1.ApprovalRequest) bool { return r.Status.Phase != phase },
			func(r *v1alpha1.ApprovalRequest) {
				End(r, phase, reason, b.Clock.Now())
				r.Status.DeliveredAt = nil // whoever was told "unknown" has not had this result
			})
		return err
	})
}

// persist repeats a step until it works, the request is gone, or persistFor has passed.
func persist(ctx context.Context, step func() error) error {
	ctx, cancel := context.WithTimeout(ctx, persistFor)
	defer cancel()
	var last error
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: 2 * time.Second}
	if backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		last = step()
		return last == nil || errors.Is(last, errDeleted) || apierrors.IsInvalid(last), nil
	}) != nil {
		return fmt.Errorf("gave up after %s: %w", persistFor, last)
	}
	return last
}
