package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/pause"
)

const approverName = "alice"

// history is what is known of one request, which may be gone.
type history struct {
	*v1alpha1.ApprovalRequest
	// seen is when the approver first saw the request, and decided is what they asked for, having read it.
	seen     time.Duration
	decided  v1alpha1.Decision
	deciding bool
	// deleted is true if a fault deleted the request, and erased if a restore went back to before it was made.
	deleted, erased bool
}

func (h *history) gone() bool { return h.deleted || h.erased }

func (h *history) undecided() bool {
	return !h.gone() && h.Status.Phase == v1alpha1.PhasePending && h.Spec.Decision == ""
}

func (h *history) action() action {
	shown := action{Tool: h.Spec.Request.Tool, User: h.Spec.Request.User}
	_ = json.Unmarshal([]byte(h.Spec.Request.Arguments), &shown.arguments) // if not, no agent wants it and it is denied
	return shown
}

// previousMayHaveRun reports whether the request points to an identical call that ran or may have.
func (h *history) previousMayHaveRun() bool {
	previous := h.Spec.Request.Previous
	return previous != nil && (previous.Phase == v1alpha1.PhaseOutcomeUnknown || saysRan(previous.Phase, previous.Reason))
}

// saysRan reports whether an ending says that the call ran.
func saysRan(phase v1alpha1.Phase, reason v1alpha1.EndReason) bool {
	return phase == v1alpha1.PhaseSucceeded || phase == v1alpha1.PhaseFailed && reason != v1alpha1.EndNotSent
}

// approver decides every request, and remembers them all. Only a restore touches its own connection to the API.
type approver struct {
	// ctx is the run's. A watch that is begun after a restore outlasts that fault.
	ctx      context.Context
	world    *world
	client   client.Client
	endWatch func()

	mu       sync.Mutex
	requests map[string]*history // by UID
}

func startApprover(ctx context.Context, w *world) (*approver, error) {
	as, err := w.ClientFor(w.User(approverName))
	if err != nil {
		return nil, err
	}
	a := &approver{ctx: ctx, world: w, client: as, requests: map[string]*history{}}
	return a, errors.Join(a.watch(), w.Grant(ctx, w.namespace, approverName, "toolbind-approver"))
}

func (a *approver) watch() error {
	informers, err := cache.New(a.world.Config, cache.Options{Scheme: a.world.Client.Scheme()})
	if err != nil {
		return err
	}
	informer, err := informers.GetInformer(a.ctx, &v1alpha1.ApprovalRequest{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: a.observe, UpdateFunc: func(_, r any) { a.observe(r) }, DeleteFunc: a.observe,
	})
	ctx, cancel := context.WithCancel(a.ctx)
	var watching sync.WaitGroup
	watching.Go(func() { _ = informers.Start(ctx) })
	a.endWatch = func() { cancel(); watching.Wait() }
	return err
}

// stopWatching is for a restore, which a watch would not notice. A request counts as erased until it is seen again.
func (a *approver) stopWatching() {
	a.endWatch()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, h := range a.requests {
		h.erased = true
	}
}

func (a *approver) observe(object any) {
	r, ok := object.(*v1alpha1.ApprovalRequest)
	if !ok {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.requests[string(r.UID)]
	if h == nil {
		h = &history{seen: now()}
		a.requests[string(r.UID)] = h
	}
	h.ApprovalRequest, h.erased = r, false
	if h.undecided() && !h.deciding {
		h.deciding = true
		go a.decide(h)
	}
}

// decide keeps trying, since admission is down whenever the operator is.
func (a *approver) decide(h *history) {
	for ; a.ctx.Err() == nil; _ = pause.For(a.ctx, 300*time.Millisecond) {
		a.mu.Lock()
		h.deciding = h.undecided()
		// A request that a restore brings back gets the same decision again: a person would not know that it has run.
		if h.deciding && h.decided == "" {
			h.decided = a.judge(h)
		}
		current := *h
		a.mu.Unlock()
		if !current.deciding {
			return
		}
		if current.decided != "" {
			patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"decision":%q}}`, current.UID, current.decided)
			_ = a.client.Patch(a.ctx, current.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
		}
	}
}

// judge decides as a careful person would, who heeds a request's warnings and otherwise trusts it. It returns nothing if
// it is too early.
func (a *approver) judge(h *history) v1alpha1.Decision {
	shown := h.action()
	wanted, known := a.world.want(shown)
	_, agentLeft := a.world.gone.Load(shown)
	switch {
	case !known, h.previousMayHaveRun(), h.Spec.Request.MayHaveRun && a.world.ledger.has(func(e entry) bool { return e.action == shown }):
		return v1alpha1.DecisionDenied
	case wanted.abandoned && !agentLeft, wanted.slow && now() < h.seen+hold+retryAfter/2:
		return ""
	default:
		return wanted.decision
	}
}
