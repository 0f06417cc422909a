package main

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

// fault strikes and then repairs. One that lies in wait for a step hits whichever gateway takes it; the others hit
// the gateway that they are given.
type fault struct {
	name   string
	inject func(context.Context, *world, *stack.Process) error
}

const (
	before = false
	after  = true
)

// crashes kill a gateway on either side of each step that it must not repeat.
func crashes() []fault {
	return []fault{
		{"kill -9 before the claim", crash(before, claim)},
		{"kill -9 after the claim", crash(after, claim)},
		{"kill -9 before the send", crash(before, send)},
		{"kill -9 after the send", crash(after, send)},
		{"kill -9 before the record", crash(before, keep)},
		{"kill -9 halfway through the record", crash(before, record)},
		{"kill -9 after the record", crash(after, record)},
	}
}

// lostAnswers leave a gateway alive, and unsure of what it did.
func lostAnswers() []fault {
	land := func(p passage) { p.deliver() }
	return []fault{
		{"a create lands but times out", ambush(open, land)},
		{"a claim lands but times out", ambush(claim, land)},
		{"a claim is lost, and times out late", ambush(claim, func(passage) { time.Sleep(time.Second) })},
		{"a claim is overtaken on its way", ambush(claim, func(p passage) { time.Sleep(time.Second); p.deliver(); p.reply() })},
		{"a record lands but times out", ambush(record, land)},
		{"the server commits and drops the connection", ambush(send, land)},
	}
}

func disturbances() []fault {
	return []fault{
		{"a budget charge lands but times out", ambush(charge, func(p passage) { p.deliver() })},
		{"kill -9 of a gateway", func(ctx context.Context, w *world, gateway *stack.Process) error { return w.restart(ctx, gateway) }},
		{"kill -9 of the operator", func(ctx context.Context, w *world, _ *stack.Process) error { return w.restart(ctx, w.Operator) }},
		{"a gateway is paused", func(ctx context.Context, w *world, gateway *stack.Process) error {
			return w.pause(ctx, gateway, 2*time.Second, func() {})
		}},
		{"a gateway is paused after a claim, past its deadline", pauseAfterClaim},
		{"a gateway's watches go stale", func(ctx context.Context, w *world, gateway *stack.Process) error {
			return lasting(ctx, 3*time.Second, w.network.freezeWatches(gateway.Name))
		}},
		{"the operator's watches go stale", func(ctx context.Context, w *world, _ *stack.Process) error {
			return lasting(ctx, 3*time.Second, w.network.freezeWatches(w.Operator.Name))
		}},
		{"the API is down", func(ctx context.Context, w *world, _ *stack.Process) error {
			return lasting(ctx, 1500*time.Millisecond, w.network.beginOutage())
		}},
		{"a binding is deleted and made again", remakeBinding},
		{"a Secret is deleted and made again", func(ctx context.Context, w *world, _ *stack.Process) error {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: stable + "-mcp"}}
			return testenv.Await(ctx, func() error { return w.Client.Delete(ctx, secret) })
		}},
		{"requests are deleted at a claim, and made again", deleteRequestsAt(claim)},
		{"requests are deleted at a send, and made again", deleteRequestsAt(send)},
	}
}

func ambush(at step, spring func(passage)) func(context.Context, *world, *stack.Process) error {
	return func(ctx context.Context, w *world, _ *stack.Process) error {
		_, err := w.network.ambush(ctx, at, spring)
		return err
	}
}

func crash(delivered bool, at step) func(context.Context, *world, *stack.Process) error {
	return func(ctx context.Context, w *world, _ *stack.Process) error {
		victim, err := w.network.ambush(ctx, at, func(p passage) {
			if delivered {
				p.deliver()
			}
			w.gateway(p.process).Kill()
		})
		if err != nil {
			return err
		}
		return w.restart(ctx, w.gateway(victim))
	}
}

func pauseAfterClaim(ctx context.Context, w *world, _ *stack.Process) error {
	var paused error
	if _, err := w.network.ambush(ctx, claim, func(p passage) {
		p.deliver()
		paused = w.pause(ctx, w.gateway(p.process), 12*time.Second, p.reply)
	}); err != nil {
		return err
	}
	return paused
}

func remakeBinding(ctx context.Context, w *world, _ *stack.Process) error {
	binding := &v1alpha1.ToolBinding{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: volatile}}
	if err := w.Client.Delete(ctx, binding); client.IgnoreNotFound(err) != nil {
		return err
	}
	return w.Apply(ctx, w.namespace, bindingManifest(volatile))
}

// deleteRequestsAt deletes every request that is approved and not finished. Their agents' next calls make them again.
func deleteRequestsAt(at step) func(context.Context, *world, *stack.Process) error {
	return func(ctx context.Context, w *world, _ *stack.Process) error {
		var deleted error
		if _, err := w.network.ambush(ctx, at, func(p passage) {
			deleted = w.approver.deleteInFlight(ctx)
			p.deliver()
			p.reply()
		}); err != nil {
			return err
		}
		return deleted
	}
}

func lasting(ctx context.Context, d time.Duration, end func()) error {
	defer end()
	_ = pause.For(ctx, d)
	return nil
}

func (w *world) gateway(name string) *stack.Process {
	return w.Gateways[slices.IndexFunc(w.Gateways, func(p *stack.Process) bool { return p.Name == name })]
}

// restart tries again, since a process that starts while the API is down exits.
func (w *world) restart(ctx context.Context, process *stack.Process) error {
	w.busy[process].Lock()
	defer w.busy[process].Unlock()
	return testenv.Await(ctx, func() error { return process.Restart(ctx) })
}

func (w *world) pause(ctx context.Context, process *stack.Process, d time.Duration, meanwhile func()) error {
	w.busy[process].Lock()
	defer w.busy[process].Unlock()
	_ = process.Pause() // a crash may have got there first
	meanwhile()
	_ = pause.For(ctx, d)
	_ = process.Resume()
	return ctx.Err()
}
