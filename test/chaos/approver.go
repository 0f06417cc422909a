package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/pause"
)

const approverName = "alice"

// history is what is known of one request, which may have been deleted.
type history struct {
	*v1alpha1.ApprovalRequest
	// decided is what the approver asked for, having read this request.
	decided v1alpha1.Decision
	deleted bool
}

// approver decides every request, and remembers them all. No fault touches its own connection to the API.
type approver struct {
	world  *world
	client client.Client

	mu       sync.Mutex
	requests map[string]*history // by UID
}

func startApprover(ctx context.Context, w *world) (*approver, error) {
	as, err := w.ClientFor(w.User(approverName))
	if err != nil {
		return nil, err
	}
	a := &approver{world: w, client: as, requests: map[string]*history{}}
	informers, err := cache.New(w.Config, cache.Options{Scheme: w.Client.Scheme()})
	if err != nil {
		return nil, err
	}
	informer, err := informers.GetInformer(ctx, &v1alpha1.ApprovalRequest{})
	if err != nil {
		return nil, err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(r any) { a.observe(ctx, r) },
		UpdateFunc: func(_, r any) { a.observe(ctx, r) },
		DeleteFunc: func(r any) { a.observe(ctx, r) },
	})
	go func() { _ = informers.Start(ctx) }()
	return a, errors.Join(err, w.Grant(ctx, w.namespace, approverName, "toolbind-approver"))
}

func (a *approver) observe(ctx context.Context, object any) {
	r, ok := object.(*v1alpha1.ApprovalRequest)
	if !ok {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.requests[string(r.UID)]
	if h == nil {
		h = &history{}
		a.requests[string(r.UID)] = h
		go a.decide(ctx, r, h)
	}
	h.ApprovalRequest = r
}

// decide keeps trying, since admission is down whenever the operator is.
func (a *approver) decide(ctx context.Context, r *v1alpha1.ApprovalRequest, h *history) {
	var shown payment
	if json.Unmarshal([]byte(r.Spec.Request.Arguments), &shown) != nil {
		return
	}
	c := newCall(a.world.seed, shown.ID, r.Spec.Request.User)
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"decision":%q}}`, r.UID, c.decision))
	for ; ctx.Err() == nil; _ = pause.For(ctx, 300*time.Millisecond) {
		if _, gone := a.world.gone.Load(c); c.abandoned && !gone {
			continue
		}
		a.mu.Lock()
		h.decided = c.decision
		over := h.deleted || h.Status.Phase != v1alpha1.PhasePending
		a.mu.Unlock()
		if over || a.client.Patch(ctx, r.DeepCopy(), patch) == nil {
			return
		}
	}
}

func (a *approver) deleteInFlight(ctx context.Context) error {
	var doomed []*v1alpha1.ApprovalRequest
	a.mu.Lock()
	for _, h := range a.requests {
		// The recent ones: the others are waiting out a crash, and their endings are evidence.
		if !h.deleted && !h.Status.Phase.Final() && h.decided == v1alpha1.DecisionApproved && time.Since(h.CreationTimestamp.Time) < 2*stuckAfter {
			h.deleted, doomed = true, append(doomed, h.DeepCopy())
		}
	}
	a.mu.Unlock()
	for _, r := range doomed {
		if err := a.world.Client.Delete(ctx, r, client.Preconditions{UID: &r.UID}); err != nil {
			return err
		}
	}
	return nil
}

// allSettled is nil once every request has ended and the operator has said so.
func (a *approver) allSettled() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, h := range a.requests {
		reported := h.Status.ObservedGeneration == h.Generation && !meta.IsStatusConditionTrue(h.Status.Conditions, v1alpha1.ConditionReconciling)
		if !h.deleted && (!h.Status.Phase.Final() || !reported) {
			return fmt.Errorf("%s is %s", h.Name, h.Status.Phase)
		}
	}
	return nil
}
