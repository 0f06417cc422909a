package approval

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/seal"
)

// An agent that is told to call again for its result must get that result, even if the call has since lost its gate or
// its server has been edited. The call digest changes with those, so such a retry is known by what the agent sends.

// Attempt is a call as its agent makes it, before any rule is applied.
type Attempt struct {
	Binding   types.NamespacedName
	Caller    *binding.Caller
	Tool      string
	Arguments rawjson.Node
}

func (a *Attempt) digest(keys *seal.Keyring) string {
	arguments := a.Arguments
	if !arguments.IsSet() {
		arguments = rawjson.Object()
	}
	parts := [][]byte{
		[]byte(a.Binding.String()), []byte(a.Tool), rawjson.Canonical(arguments), []byte(a.Caller.Subject), []byte(a.Caller.User), []byte(a.Caller.Run),
	}
	for _, name := range slices.Sorted(maps.Keys(a.Caller.Values)) {
		parts = append(parts, []byte(name), []byte(a.Caller.Values[name]))
	}
	digest := keys.MAC("approval-attempt-v1", parts...)
	return hex.EncodeToString(digest[:])
}

// Uncollected returns the requests under which this very call was sent, and whose result nobody has had. It asks only the
// watch, since every call comes here.
func (b *Broker) Uncollected(attempt *Attempt) []*v1alpha1.ApprovalRequest {
	found := b.tracker.uncollectedOf(attempt.Binding, attempt.Caller, b.Clock)
	if len(found) == 0 {
		return nil
	}
	digest := attempt.digest(b.Keys())
	return slices.DeleteFunc(found, func(r *v1alpha1.ApprovalRequest) bool { return r.Status.Execution.AttemptDigest != digest })
}

// Collect returns a ticket for the one of those requests that is the call's own, or nil. Close it when done.
func (b *Broker) Collect(ctx context.Context, call *Call, uncollected []*v1alpha1.ApprovalRequest) (*Ticket, error) {
	i := slices.IndexFunc(uncollected, func(r *v1alpha1.ApprovalRequest) bool {
		return r.Spec.Request.BindingUID == call.Binding.UID && call.belongsTo(r)
	})
	if i < 0 {
		return nil, nil
	}
	t := b.newTicket(call)
	if err := b.pace(ctx, call.Binding); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	r := &v1alpha1.ApprovalRequest{}
	if err := b.Client.Get(ctx, client.ObjectKeyFromObject(uncollected[i]), r); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the request: %w", err)
	}
	if r.UID != uncollected[i].UID || !isUncollected(r) || !answers(r, &call.Binding.Spec.Approvals, b.Clock.Now()) {
		return nil, nil
	}
	return t, t.resume(ctx, r)
}

// WithEarlierSend keeps the refusal of an attempt from being taken for news of the call that it came to collect.
func (b *Broker) WithEarlierSend(attempt *Attempt, refusal *mcp.Refusal) *mcp.Refusal {
	uncollected := b.Uncollected(attempt)
	if len(uncollected) == 0 {
		return refusal
	}
	r, what := uncollected[0], "may have run"
	if r.Status.Phase == v1alpha1.PhaseSucceeded || r.Status.Phase == v1alpha1.PhaseFailed {
		what = "already ran"
	}
	return mcp.Refuse(refusal.Outcome, "%s That is about this attempt only: an identical call was approved and %s, under %s.", refusal.Text, what, r.Name)
}

func isUncollected(r *v1alpha1.ApprovalRequest) bool {
	return r.Status.Claim != nil && r.Status.Execution != nil && r.Status.DeliveredAt == nil && Reason(r) != v1alpha1.EndNotSent
}
