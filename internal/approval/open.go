package approval

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/text"
)

// gapWarning starts the reason of a request, so that it is shown wherever a request is.
const gapWarning = "WARNING: this call may already have run. The cluster's history has a gap, as after a restore of etcd; " +
	"check the server or the audit log before you approve. "

// Join returns a ticket for a call, which has the request that answers the call if there is one. Close it when done.
func (b *Broker) Join(ctx context.Context, call *Call) (*Ticket, error) {
	keys := b.Keys()
	if keys == nil {
		return nil, errors.New("the operator has not made the keyring yet")
	}
	t := b.newTicket(call)
	t.described = call.describe(keys, call.Verdict.Gate.Owner)
	if err := checkSize(t.described.Arguments); err != nil {
		return nil, err
	}
	if err := b.pace(ctx, call.Binding); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var list v1alpha1.ApprovalRequestList
	if err := b.Client.List(ctx, &list, client.InNamespace(call.Binding.Namespace),
		client.MatchingFields{"spec.request.callDigest": t.described.CallDigest}); err != nil {
		return nil, fmt.Errorf("listing requests: %w", err)
	}
	prefix := namePrefix(t.described)
	last, highest := newest(list.Items, prefix, func(*v1alpha1.ApprovalRequest) bool { return true })
	t.nextNumber = highest + 1
	if own, _ := newest(list.Items, prefix, call.belongsTo); own != nil {
		current, err := b.stillAnswers(ctx, own, call)
		if err != nil {
			return nil, err
		}
		if last = own; current {
			return t, t.resume(ctx, own)
		}
	}
	if last != nil {
		t.described.Previous = b.asPrevious(last)
		// The warning stands until a request that had it is spent.
		t.described.MayHaveRun = Reason(last) == v1alpha1.EndHistoryGap || last.Spec.Request.MayHaveRun && last.Status.Claim == nil
		t.previousEpoch = last.Spec.Request.Epoch
	}
	return t, nil
}

func (b *Broker) asPrevious(r *v1alpha1.ApprovalRequest) *v1alpha1.PreviousRequest {
	return &v1alpha1.PreviousRequest{Name: r.Name, Phase: PhaseAt(r, b.Clock.Now()), Reason: Reason(r)}
}

// stillAnswers reports whether an identical call belongs to a request, or is a new call that needs a new approval.
func (b *Broker) stillAnswers(ctx context.Context, r *v1alpha1.ApprovalRequest, call *Call) (bool, error) {
	if !answers(r, &call.Binding.Spec.Approvals, b.Clock.Now()) {
		return false, nil
	}
	if r.Status.Claim == nil || r.Status.DeliveredAt == nil {
		return true, nil
	}
	// The call that ended this one's replay may be in the history that is missing.
	if epoch, err := b.Mark.Check(ctx); err != nil || epoch.Number != r.Spec.Request.Epoch {
		return false, err
	}
	// An agent that sets its lost session up again must not be told by a replay that it has. Nor must the third call of
	// on, off, on be answered with the first one's result.
	if call.ranInLostSession(r) {
		return false, nil
	}
	followed, err := b.callerHas(ctx, r, func(other *v1alpha1.ApprovalRequest) bool { return sentAfter(other, r) })
	return !followed && err == nil, err
}

// resume follows a request that an earlier attempt opened, and notes if a later call has overtaken its uncollected result.
func (t *Ticket) resume(ctx context.Context, r *v1alpha1.ApprovalRequest) (err error) {
	if r.Status.Claim != nil && r.Status.DeliveredAt == nil {
		// An agent that has kept its conversation cannot have made the calls of another.
		mine := sentIn(r).ID
		kept := mine != "" && mine == t.call.Conversation.ID
		t.overtaken, err = t.broker.callerHas(ctx, r, func(other *v1alpha1.ApprovalRequest) bool {
			return sentAfter(other, r) && !calledBeside(other, r) && (!kept || sentIn(other).ID == mine)
		})
	}
	if err == nil {
		t.follow(r)
	}
	return err
}

// callerHas reports whether a request of r's caller to r's server matches.
func (b *Broker) callerHas(ctx context.Context, r *v1alpha1.ApprovalRequest, matches func(*v1alpha1.ApprovalRequest) bool) (bool, error) {
	if b.tracker.any(r.BindingKey(), matches) {
		return true, nil
	}
	shown := &r.Spec.Request
	// The watch may have yet to hear of it. Pages keep a busy caller's requests out of memory.
	for page := (v1alpha1.ApprovalRequestList{}); ; {
		next := client.Continue(page.Continue)
		page = v1alpha1.ApprovalRequestList{}
		if err := b.Client.List(ctx, &page, client.InNamespace(r.Namespace), client.Limit(100), next, client.MatchingFields{
			"spec.request.binding": shown.Binding, "spec.request.server": shown.Server, "spec.request.user": shown.User, "spec.request.run": shown.Run,
		}); err != nil {
			return false, fmt.Errorf("listing the caller's requests: %w", err)
		}
		for i := range page.Items {
			if matches(&page.Items[i]) {
				return true, nil
			}
		}
		if page.Continue == "" {
			return false, nil
		}
	}
}

// Open creates the request for a ticket that has none. Uncollected are requests that the call could not collect, as after
// its binding was made again.
func (t *Ticket) Open(ctx context.Context, uncollected []*v1alpha1.ApprovalRequest) error {
	if t.described.Previous == nil && len(uncollected) > 0 {
		t.described.Previous = t.broker.asPrevious(uncollected[0])
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	b := t.broker
	epoch, err := b.Mark.Check(ctx)
	if err != nil {
		return err
	}
	// Every replica picks the same name, so Create decides between identical calls.
	for number := t.nextNumber; ; number++ {
		r := t.newRequest(number, epoch)
		err := b.create(ctx, r)
		if apierrors.IsAlreadyExists(err) {
			key := client.ObjectKeyFromObject(r)
			r = &v1alpha1.ApprovalRequest{}
			err = b.Client.Get(ctx, key, r)
		}
		if err != nil {
			return fmt.Errorf("creating a request: %w", err)
		}
		if r.Spec.Request.CallDigest == t.described.CallDigest && t.call.belongsTo(r) {
			t.follow(r)
			return nil
		}
	}
}

func (t *Ticket) newRequest(number int, epoch history.Epoch) *v1alpha1.ApprovalRequest {
	call, through, now := t.described, t.call.Binding, t.broker.Clock.Now()
	call.Epoch, call.Conversation, call.Keyring = epoch.Number, t.call.Conversation, KeyringID(t.broker.Keys())
	call.ExpiresAt = wholeSecond(now.Add(through.Spec.Approvals.ExpireTime()))
	call.MayHaveRun = t.mayHaveRun(epoch)
	if call.Reason = t.call.Verdict.Gate.Reason; call.MayHaveRun {
		call.Reason = strings.TrimSpace(gapWarning + call.Reason)
	}
	call.Reason = text.Line(call.Reason, 2048)
	return &v1alpha1.ApprovalRequest{
		Namespace: through.Namespace, Name: namePrefix(call) + strconv.Itoa(number), OwnerReferences: v1alpha1.OwnedBy("ToolBinding", through),
		Spec: v1alpha1.ApprovalRequestSpec{Request: call},
	}
}

// mayHaveRun allows for a request that was made after a snapshot. That leaves no trace, so its caller's retry looks like a
// first call.
func (t *Ticket) mayHaveRun(epoch history.Epoch) bool {
	return t.described.MayHaveRun ||
		epoch.Number > t.previousEpoch && t.broker.Clock.Since(epoch.Began) < t.call.Binding.Spec.Approvals.ExpireTime()
}

// Decline returns the refusal of a call for which no request is opened, with a warning if an identical one may have run.
func (t *Ticket) Decline(refusal *mcp.Refusal) *mcp.Refusal {
	call := t.described
	call.MayHaveRun = t.mayHaveRun(t.broker.Mark.Known())
	return mcp.Refuse(refusal.Outcome, "%s%s", refusal.Text, earlierRun(&call))
}

func (b *Broker) create(ctx context.Context, r *v1alpha1.ApprovalRequest) error {
	cancel, err := b.tracker.reserve(r, b.Clock.Now())
	if err != nil {
		return err
	}
	if err = b.Client.Create(ctx, r); err != nil {
		cancel()
	}
	return err
}

func namePrefix(call v1alpha1.Call) string {
	return strings.TrimRight(call.Binding[:min(len(call.Binding), 30)], ".-") + "-" + call.CallDigest[:10] + "-"
}

// newest returns the request with the highest number of those that fit, or nil and -1.
func newest(requests []v1alpha1.ApprovalRequest, prefix string, fits func(*v1alpha1.ApprovalRequest) bool) (last *v1alpha1.ApprovalRequest, highest int) {
	highest = -1
	for i := range requests {
		suffix, named := strings.CutPrefix(requests[i].Name, prefix)
		if n, err := strconv.ParseInt(suffix, 10, 32); named && err == nil && int(n) > highest && fits(&requests[i]) {
			last, highest = &requests[i], int(n)
		}
	}
	return last, highest
}
