package approval

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
)

// Errors of Wait and Withdraw. Any other means that the request cannot be reached just now.
var (
	// ErrNotFound is also the error for another caller's request.
	ErrNotFound = errors.New("this caller has no such approval request")
	ErrTooLate  = errors.New("the request is no longer open, so it cannot be withdrawn")
)

// State is what a caller may know of its request.
type State struct {
	Name      string         `json:"name"`
	Phase     v1alpha1.Phase `json:"phase"`
	DecidedBy string         `json:"decidedBy,omitempty"`
	Comment   string         `json:"comment,omitempty"`
	ExpiresAt time.Time      `json:"expiresAt"`
}

// Wait returns a request's state once it is no longer Pending, or after timeout. It spends nothing.
func (b *Broker) Wait(ctx context.Context, through *v1alpha1.ToolBinding, caller binding.Caller, name string, timeout time.Duration) (State, error) {
	until := b.Clock.Now().Add(timeout)
	w, err := b.find(ctx, through, caller, name)
	if err != nil {
		return State{}, err
	}
	defer b.tracker.release(w)
	for {
		v := w.current()
		if v.deleted {
			return State{}, ErrNotFound
		}
		if state := b.state(v.request); state.Phase != v1alpha1.PhasePending || !b.sleep(ctx, v, until) {
			return state, nil
		}
	}
}

// Withdraw expires a request that has not been claimed or denied. Repeating it is harmless.
func (b *Broker) Withdraw(ctx context.Context, through *v1alpha1.ToolBinding, caller binding.Caller, name string) (State, error) {
	w, err := b.find(ctx, through, caller, name)
	if err != nil {
		return State{}, err
	}
	defer b.tracker.release(w)
	if err := b.expire(ctx, w, v1alpha1.EndWithdrawn); errors.Is(err, errDeleted) {
		return State{}, ErrNotFound
	} else if err != nil {
		return State{}, err
	}
	state := b.state(w.current().request)
	if state.Phase != v1alpha1.PhaseExpired {
		return state, ErrTooLate
	}
	return state, nil
}

func (b *Broker) find(ctx context.Context, through *v1alpha1.ToolBinding, caller binding.Caller, name string) (*watch, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, ErrNotFound
	}
	if err := b.pace(ctx, through); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	r := &v1alpha1.ApprovalRequest{}
	if err := b.Client.Get(ctx, types.NamespacedName{Namespace: through.Namespace, Name: name}, r); apierrors.IsNotFound(err) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, fmt.Errorf("reading the request: %w", err)
	}
	call := &r.Spec.Request
	if call.BindingUID != through.UID || call.Subject != Name(caller.Subject) || call.User != Name(caller.User) || call.Run != Name(caller.Run) {
		return nil, ErrNotFound
	}
	return b.tracker.follow(r), nil
}

func (b *Broker) state(r *v1alpha1.ApprovalRequest) State {
	return State{
		Name: r.Name, Phase: PhaseAt(r, b.Clock.Now()), DecidedBy: r.Spec.DecidedBy, Comment: r.Spec.Comment,
		ExpiresAt: r.Spec.Request.ExpiresAt.UTC(),
	}
}
