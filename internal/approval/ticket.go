package approval

import (
	"context"
	"errors"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// minClaimTime is the time allowed for opening and claiming when hold is shorter, or a hold of zero would send nothing.
const minClaimTime = 10 * time.Second

// Ticket is one attempt at a gated call. It is not for concurrent use.
type Ticket struct {
	// ClaimBy is when the attempt stops trying to claim.
	ClaimBy time.Time

	broker    *Broker
	call      *Call
	began     time.Time
	holdUntil time.Time
	// These are for Open.
	described     v1alpha1.Call
	nextNumber    int
	previousEpoch int64

	watch   *watch
	hasTurn bool
	// sessionGone is true if the call had run, in a session since lost, when the ticket joined.
	sessionGone bool
	// overtaken is true if the call had been sent, and its agent had gone on to send another, when the ticket joined.
	overtaken bool
}

func (b *Broker) newTicket(call *Call) *Ticket {
	now, hold := b.Clock.Now(), call.Binding.Spec.Approvals.HoldTime()
	return &Ticket{broker: b, call: call, began: now, holdUntil: now.Add(hold), ClaimBy: time.Now().Add(max(hold, minClaimTime))}
}

func (t *Ticket) follow(r *v1alpha1.ApprovalRequest) {
	t.watch, t.described, t.sessionGone = t.broker.tracker.follow(r), v1alpha1.Call{}, t.call.ranInLostSession(r)
}

// TieToSession stops an open request from being shared, once the conversation that opened it asks again with a session.
func (t *Ticket) TieToSession(ctx context.Context) error {
	mine, now := t.call.Conversation, t.broker.Clock.Now()
	_, err := t.broker.update(ctx, t.watch,
		func(r *v1alpha1.ApprovalRequest) bool {
			return mine.Session != "" && askedIn(r) == v1alpha1.Conversation{ID: mine.ID} && PhaseAt(r, now).Open()
		},
		func(r *v1alpha1.ApprovalRequest) { r.Status.Session = mine.Session })
	return ignoreDeleted(err)
}

// Request returns the ticket's request without its arguments, or nil if it has none yet. Do not change it.
func (t *Ticket) Request() *v1alpha1.ApprovalRequest {
	if t.watch == nil {
		return nil
	}
	return t.watch.current().request
}

// Close ends the attempt. A call that it has claimed goes on.
func (t *Ticket) Close() {
	if t.watch != nil {
		t.yieldTurn()
		t.broker.tracker.release(t.watch)
	}
}

func (t *Ticket) yieldTurn() {
	if t.hasTurn {
		t.hasTurn = false
		<-t.watch.turn
	}
}

// Await returns what the agent is to be told, within its binding's hold. It returns nil if the request is approved and
// it is this ticket's turn to claim it. If ctx ends first, a result stays undelivered.
func (t *Ticket) Await(ctx context.Context) *Answer {
	t.yieldTurn()
	return t.annotate(t.await(ctx))
}

// annotate adds what the agent could not tell from its request alone.
func (t *Ticket) annotate(answer *Answer) *Answer {
	if answer != nil && t.overtaken && answer.refusal == nil {
		answer = answer.quoted("You have sent another approved call to this server since, which")
	}
	if answer != nil {
		ran := answer.Request.Status.Execution
		answer.otherSession = t.sessionGone || ran != nil && ran.Session != "" && ran.Conversation.ID != t.call.Conversation.ID
		answer.beforeGap = answer.Request.Spec.Request.Epoch < t.broker.Mark.Known().Number
	}
	return answer
}

func (t *Ticket) await(ctx context.Context) *Answer {
	for b := t.broker; ; {
		v := t.watch.current()
		phase := PhaseAt(v.request, b.Clock.Now())
		switch {
		case ctx.Err() != nil:
			return waiting(v.request, phase)
		case v.executing:
		case v.result != nil || phase.Final():
			return b.deliver(ctx, t.watch, &t.call.Binding.Spec.Approvals)
		case v.deleted:
			return deleted(v.request)
		case phase == v1alpha1.PhaseApproved && time.Now().Before(t.ClaimBy) && !b.drained():
			if t.takeTurn(ctx, v) {
				return nil
			}
			continue
		}
		if !b.sleep(ctx, v, t.holdUntil) {
			return waiting(v.request, phase)
		}
	}
}

// Result is Await for a ticket that has claimed, and so has no turn to wait for.
func (t *Ticket) Result(ctx context.Context) *Answer {
	t.ClaimBy = time.Time{}
	return t.Await(ctx)
}

// takeTurn is false if there is news, or no time left, before the turn comes.
func (t *Ticket) takeTurn(ctx context.Context, v view) bool {
	ctx, cancel := context.WithDeadline(ctx, t.ClaimBy)
	defer cancel()
	select {
	case t.watch.turn <- struct{}{}:
		t.hasTurn = true
	case <-v.changed:
	case <-ctx.Done():
	}
	select {
	case <-v.changed:
		t.yieldTurn()
	default:
	}
	return t.hasTurn
}

// Expire ends the request if it is still open. Await then says so.
func (t *Ticket) Expire(ctx context.Context, reason v1alpha1.EndReason) error {
	return ignoreDeleted(t.broker.expire(ctx, t.watch, reason))
}

// Refuse returns the answer for an attempt that failed a check, and leaves the approval unspent. It is nil if the
// request has moved on: a budget may be gone precisely because another replica has just sent this call.
func (t *Ticket) Refuse(ctx context.Context, cause error) *Answer {
	if ctx.Err() != nil || !time.Now().Before(t.ClaimBy) {
		return nil
	}
	r, err := t.broker.read(ctx, t.watch)
	if errors.Is(err, errDeleted) || err == nil && !t.broker.spendable(r) {
		return nil
	}
	return t.annotate(refused(t.Request(), Unavailable(cause)))
}

// sleep waits until there may be news of the request. It reports false if the waiter should be answered now.
func (b *Broker) sleep(ctx context.Context, v view, until time.Time) bool {
	wake, draining := until, b.draining
	if v.executing {
		draining = nil // the result is on its way here, and Close waits for it
	} else if deadline := Deadline(v.request); deadline.Before(until) {
		wake = deadline
	}
	now := b.Clock.Now()
	if !now.Before(until) {
		return false
	}
	timer := b.Clock.NewTimer(wake.Sub(now))
	defer timer.Stop()
	select {
	case <-v.changed:
		return true
	case <-timer.C():
		return true
	case <-draining:
		return false
	case <-ctx.Done():
		return false
	}
}
