package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// sendWindow is how long after its claim a call may still be sent.
const sendWindow = 10 * time.Second

// Claim is the right to send an approved call once. Call Begin before sending, and Record whatever happens.
type Claim struct {
	broker  *Broker
	watch   *watch
	request *v1alpha1.ApprovalRequest
	stored  v1alpha1.Claim
	started time.Time
}

// Claim spends the approval on a call that has just been judged anew. With neither a claim nor an error the request has
// moved on, and Await says how. An error leaves the approval unspent, as far as this gateway knows.
func (t *Ticket) Claim(ctx context.Context, live *Call) (*Claim, error) {
	b := t.broker
	// The window opens before the reads, so that a gateway that is paused after them sends nothing on their word.
	sendBy := wholeSecond(b.Clock.Now().Add(sendWindow))
	r, epoch, err := b.readWithMark(ctx, t.watch)
	if err != nil || !b.spendable(r) {
		return nil, ignoreDeleted(err)
	}
	if err := b.tracker.roomForResult(r, b.Clock.Now()); err != nil {
		return nil, err
	}
	switch ownerGate := t.ownerGate(live); {
	case r.Spec.Request.Epoch != epoch.Number:
		return nil, t.Expire(ctx, v1alpha1.EndHistoryGap)
	case !shows(r, live.describe(b.Keys(), ownerGate)):
		return nil, t.Expire(ctx, v1alpha1.EndCallChanged)
	case !live.belongsTo(r):
		return nil, mcp.Refuse(mcp.ApprovalPending, "This call has not run. Its conversation has called the server since it began "+
			"to wait, so it needs an approval of its own. Call again with exactly the same arguments to ask for one.")
	case live.LostSessionOf(r):
		return nil, t.Expire(ctx, v1alpha1.EndSessionLost)
	case !b.startExecution():
		return nil, nil
	}
	c := &Claim{broker: b, watch: b.tracker.follow(r), request: r, stored: v1alpha1.Claim{
		Nonce: rand.Text(), Gateway: b.Replica, SendBy: sendBy, ResultBy: wholeSecond(sendBy.Add(live.Verdict.Tool.Timeout + clockSkew)),
	}}
	return c.settle(ctx, v1alpha1.Execution{
		CalledAt: metav1.NewMicroTime(t.began), AttemptDigest: live.Attempt.digest(b.Keys()), Conversation: live.Conversation, Session: live.Session,
	})
}

// ownerGate says whose gate the approval was for. If the gate has been lifted since, it still was.
func (t *Ticket) ownerGate(live *Call) bool {
	if live.Verdict.Gate != nil {
		return live.Verdict.Gate.Owner
	}
	return t.call.Verdict.Gate.Owner
}

// readWithMark reads a request and the mark live. A request that has lost a claim shows a gap that the mark may not.
func (b *Broker) readWithMark(ctx context.Context, w *watch) (r *v1alpha1.ApprovalRequest, epoch history.Epoch, err error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	claimed := b.tracker.claimSeen(w.uid)
	var reading errgroup.Group
	reading.Go(func() (err error) { epoch, err = b.Mark.Check(ctx); return err })
	r, err = b.read(ctx, w)
	if err = errors.Join(err, reading.Wait()); err == nil && claimed && r.Status.Claim == nil && r.Spec.Request.Epoch == epoch.Number {
		epoch, err = b.Mark.Break(ctx, epoch)
	}
	return r, epoch, err
}

func (b *Broker) spendable(r *v1alpha1.ApprovalRequest) bool {
	return PhaseAt(r, b.Clock.Now()) == v1alpha1.PhaseApproved
}

// settle writes the claim apart from the waiter, who is answered if the API is slow to say whether it landed.
func (c *Claim) settle(waiter context.Context, execution v1alpha1.Execution) (*Claim, error) {
	type verdict struct {
		won bool
		err error
	}
	settled, gaveUp := make(chan verdict), make(chan struct{})
	go func() {
		won, err := c.write(waiter, execution)
		if won {
			c.started = time.Now()
			c.watch.change(func(v *view) { v.executing = true })
		} else {
			c.close()
		}
		select {
		case settled <- verdict{won, err}:
		case <-gaveUp:
			if won {
				c.Record(context.WithoutCancel(waiter), rawjson.Node{}, errHeldUp())
			}
		}
	}()
	select {
	case v := <-settled:
		if !v.won {
			return nil, ignoreDeleted(v.err)
		}
		return c, nil
	case <-time.After(sendWindow):
		close(gaveUp)
		return nil, errors.New("the API did not say in time whether the claim was written")
	}
}

// write reports whether the stored claim is this one. A write that failed may have landed, and a request that is
// Executing may be another replica's: only the nonce tells. Nothing more is written once the waiter has gone.
func (c *Claim) write(waiter context.Context, execution v1alpha1.Execution) (bool, error) {
	b, ctx, r := c.broker, context.WithoutCancel(waiter), c.request
	var failure error
	for r.Status.Claim == nil {
		if failure != nil || waiter.Err() != nil || !b.spendable(r) || r.Status.Session != c.request.Status.Session {
			return false, failure
		}
		claimed, err := b.swap(ctx, c.watch, r, func(r *v1alpha1.ApprovalRequest) {
			now := b.Clock.Now()
			r.Status.Phase, r.Status.Claim, r.Status.StartedAt = v1alpha1.PhaseExecuting, &c.stored, &metav1.Time{Time: now}
			r.Status.Execution, execution.ClaimedAt = &execution, metav1.NewMicroTime(now)
		})
		if err != nil {
			if !apierrors.IsConflict(err) {
				failure = err
			}
			err = persist(ctx, func() (err error) { claimed, err = b.read(ctx, c.watch); return err })
		}
		if err != nil {
			return false, err
		}
		r = claimed
	}
	b.tracker.noteClaim(r)
	return r.Status.Claim.Nonce == c.stored.Nonce, nil
}

// Key returns the idempotency key for the server.
func (c *Claim) Key() string { return string(c.request.UID) }

// NotAfter is when no replica may start to send any more, whatever its clock says.
func (c *Claim) NotAfter() time.Time { return c.stored.SendBy.Add(clockSkew) }

// Begin writes the audit line of the send. Unless it returns nil, the call must not be sent.
func (c *Claim) Begin() *mcp.Refusal {
	b := c.broker
	switch err := b.Audit.Sync(AuditRecord(audit.Send, c.request, "")); {
	case err != nil:
		return mcp.Refuse(mcp.Unavailable, "The gateway could not write its audit log.")
	case b.Clock.Now().After(c.stored.SendBy.Time):
		return errHeldUp()
	}
	return nil
}

func errHeldUp() *mcp.Refusal {
	return mcp.Refuse(mcp.Unavailable, "The gateway was held up for too long.")
}

// Record stores what became of the call, and wakes its waiters. The error is the server's *mcp.Error or an *mcp.Refusal;
// any other counts as OutcomeUnknown.
func (c *Claim) Record(ctx context.Context, value rawjson.Node, err error) {
	defer c.close()
	b, res := c.broker, resultOf(value, err)
	line := AuditRecord(audit.Result, c.request, res.outcome())
	line.Duration = time.Since(c.started)
	if err := errors.Join(b.Audit.Sync(line), ignoreDeleted(b.record(ctx, c.watch, res))); err != nil {
		slog.Error("The result of an approved call was not recorded", "namespace", c.request.Namespace, "approval", c.request.Name, "error", err)
	}
	c.watch.change(func(v *view) { v.executing, v.result = false, res })
}

func (c *Claim) close() {
	c.broker.tracker.release(c.watch)
	c.broker.executions.Done()
}
