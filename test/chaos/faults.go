package main

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	// alone keeps every other fault away while this one lasts.
	alone bool
}

const (
	before = false
	after  = true
)

// crashes kill a gateway on either side of each step that it must not repeat.
func crashes() []fault {
	return []fault{
		{name: "kill -9 before the claim", inject: crash(before, claim)},
		{name: "kill -9 after the claim", inject: crash(after, claim)},
		{name: "kill -9 before the send", inject: crash(before, send)},
		{name: "kill -9 after the send", inject: crash(after, send)},
		{name: "kill -9 before the record", inject: crash(before, keep)},
		{name: "kill -9 halfway through the record", inject: crash(before, record)},
		{name: "kill -9 after the record", inject: crash(after, record)},
	}
}

// lostAnswers leave a gateway alive, and unsure of what it did.
func lostAnswers() []fault {
	land := func(p passage) { p.deliver() }
	return []fault{
		{name: "a create lands but times out", inject: ambush(open, land)},
		{name: "a claim lands but times out", inject: ambush(claim, land)},
		{name: "a claim is lost, and times out late", inject: ambush(claim, func(passage) { time.Sleep(time.Second) })},
		{name: "a claim is overtaken on its way", inject: ambush(claim, func(p passage) { time.Sleep(time.Second); p.deliver(); p.reply() })},
		{name: "a record lands but times out", inject: ambush(record, land)},
		{name: "the server commits and drops the connection", inject: ambush(send, land)},
	}
}

func disturbances() []fault {
	return []fault{
		{name: "a budget charge lands but times out", inject: ambush(charge, func(p passage) { p.deliver() })},
		{name: "kill -9 of a gateway", inject: func(ctx context.Context, w *world, gateway *stack.Process) error { return w.restart(ctx, gateway) }},
		{name: "kill -9 of the operator", inject: func(ctx context.Context, w *world, _ *stack.Process) error { return w.restart(ctx, w.Operator) }},
		{name: "a gateway is paused", inject: func(ctx context.Context, w *world, gateway *stack.Process) error {
			return w.pause(ctx, gateway, 2*time.Second, func() {})
		}},
		{name: "a gateway is paused after a claim, past its deadline", inject: pauseAfterClaim},
		{name: "a gateway's watches go stale", inject: func(ctx context.Context, w *world, gateway *stack.Process) error {
			return lasting(ctx, 3*time.Second, w.network.freezeWatches(gateway.Name))
		}},
		{name: "the operator's watches go stale", inject: func(ctx context.Context, w *world, _ *stack.Process) error {
			return lasting(ctx, 3*time.Second, w.network.freezeWatches(w.Operator.Name))
		}},
		{name: "the API is down", inject: func(ctx context.Context, w *world, _ *stack.Process) error {
			return lasting(ctx, 1500*time.Millisecond, w.network.beginOutage())
		}},
		{name: "a binding is deleted and made again", inject: remakeBinding},
		{name: "a Secret is deleted and made again", inject: func(ctx context.Context, w *world, _ *stack.Process) error {
			secret := &corev1.Secret{Namespace: w.namespace, Name: stable + "-mcp"}
			return testenv.Await(ctx, func() error { return w.Client.Delete(ctx, secret) })
		}},
		{name: "requests are deleted at a claim, and made again", inject: deleteRequestsAt(claim)},
		{name: "requests are deleted at a send, and made again", inject: deleteRequestsAt(send)},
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
	binding := &v1alpha1.ToolBinding{Namespace: w.namespace, Name: volatile}
	if err := w.Client.Delete(ctx, binding); client.IgnoreNotFound(err) != nil {
		return err
	}
	return w.Apply(ctx, w.namespace, w.bindingManifest(volatile))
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

func rollingRestart(ctx context.Context, w *world, _ *stack.Process) error {
	for _, gateway := range w.Gateways {
		w.busy[gateway].Lock()
		_ = gateway.Terminate() // a crash may have got there first
		err := testenv.Await(ctx, func() error { return gateway.Restart(ctx) })
		w.busy[gateway].Unlock()
		if err != nil {
			return err
		}
	}
	return nil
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
