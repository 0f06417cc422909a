package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/test/stack"
)

const (
	largeResultBytes = 8 * mebibyte
	quietFor         = 10 * time.Second
)

// largeResult takes the rise in a fresh gateway's peak resident memory over one call.
func largeResult(ctx context.Context, b *bench) error {
	agent, err := b.bind(ctx, "large", "tools: "+allTools, "")
	if err != nil {
		return err
	}
	gateway := b.stack.Gateways[0]
	once := func(tool string) error {
		callers, err := (&load{endpoint: agent, revision: newRevision, exchanges: []exchange{toolCall(tool, text("x"))}, connections: 1}).open(ctx)
		hangUp(callers)
		return err
	}
	var rises, sizes samples
	for range b.rounds {
		if err := errors.Join(gateway.Restart(ctx), once("echo")); err != nil {
			return err
		}
		before, _, beforeErr := memory(gateway.PID())
		callErr := once("large")
		_, peak, peakErr := memory(gateway.PID())
		if err := errors.Join(beforeErr, callErr, peakErr); err != nil {
			return err
		}
		rises, sizes = append(rises, (peak-before)/mebibyte), append(sizes, largeResultBytes/mebibyte)
	}
	b.compare("Peak memory for one 8 MiB result", rises, sizes, "MiB", atMost(3))
	return nil
}

// heldCalls holds calls that all differ, so each has a connection and a request of its own.
func heldCalls(ctx context.Context, b *bench) error {
	const bindings = 10
	var agents []stack.Agent
	for i := range bindings {
		agent, err := b.bind(ctx, fmt.Sprintf("held-%d", i), "tools: [{name: echo, requireApproval: {}}]", "approvals: {hold: 1h, expireAfter: 2h}")
		if err != nil {
			return err
		}
		agents = append(agents, agent)
	}
	gateway, count := b.stack.Gateways[0], b.scaled(5000)
	before, _, err := memory(gateway.PID())
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	var calls errgroup.Group
	defer func() { cancel(nil); _ = calls.Wait() }()
	for i := range count {
		calls.Go(func() error {
			result, err := agents[i%bindings].Call(ctx, "echo", text(fmt.Sprint("call ", i)))
			cancel(errors.Join(fmt.Errorf("call %d was not held: %s", i, result.Text), err))
			return nil
		})
		// Calls arrive in waves, as the API server can take them.
		if i%100 == 99 || i == count-1 {
			if err := poll(ctx, 50*time.Millisecond, func() error { return b.held(ctx, i+1) }); err != nil {
				return errors.Join(err, context.Cause(ctx))
			}
		}
	}
	reads, writes, requestsErr := apiRequests(ctx, quietFor, gateway)
	after, _, memoryErr := memory(gateway.PID())
	if err := errors.Join(requestsErr, memoryErr, b.held(ctx, count)); err != nil {
		return err
	}
	b.report(fmt.Sprintf("Memory for each of %d held calls", count), fmt.Sprintf("from %.0f to %.0f MiB", before/mebibyte, after/mebibyte),
		samples{(after - before) / 1024 / float64(count)}, "KiB", atMost(64))
	b.report("API requests meanwhile; the heartbeat is one in 2 s", fmt.Sprintf("in %s", quietFor), samples{reads + writes}, "requests", atMost(quietFor.Seconds()/2+1))
	return nil
}

// idleConversations opens a run for each, over as many bindings as keep them under the cap. The collector lets garbage
// gather, which resident memory would count, so this takes the live heap and the stacks.
func idleConversations(ctx context.Context, b *bench) error {
	const bindings = 4
	var agents []stack.Agent
	for i := range bindings {
		agent, err := b.bind(ctx, fmt.Sprintf("runs-%d", i), "tools: [{name: echo}]", "")
		if err != nil {
			return err
		}
		agents = append(agents, agent)
	}
	gateway, count := b.stack.Gateways[0], b.scaled(10_000)
	before, err := liveMemory(ctx, gateway, agents[0])
	if err != nil {
		return err
	}
	var calls errgroup.Group
	calls.SetLimit(usualConnections)
	for i := range count {
		calls.Go(func() error {
			return echoes(ctx, agents[i%bindings].With("Toolbind-Run", fmt.Sprint("run-", i)), "echo")
		})
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	_, writes, writesErr := apiRequests(ctx, quietFor, gateway)
	after, err := liveMemory(ctx, gateway, agents[0])
	if err := errors.Join(writesErr, err); err != nil {
		return err
	}
	b.report(fmt.Sprintf("Memory for each of %d conversations", count), fmt.Sprintf("from %.0f to %.0f MiB", before/mebibyte, after/mebibyte),
		samples{(after - before) / 1024 / float64(count)}, "KiB", atMost(16))
	b.report("API writes while they are idle; the history mark is one in 2 s", fmt.Sprintf("in %s", quietFor), samples{writes}, "writes", atMost(quietFor.Seconds()/2+1))
	return nil
}

// liveMemory makes calls until the gateway has collected its garbage.
func liveMemory(ctx context.Context, gateway *stack.Process, agent stack.Agent) (float64, error) {
	const collections = "go_gc_cycles_total_gc_cycles_total"
	first, err := gateway.Metric(ctx, collections)
	for now := first; err == nil && now < first+2; {
		_, callErr := agent.Call(ctx, "echo", text(strings.Repeat("x", mebibyte)))
		now, err = gateway.Metric(ctx, collections)
		err = errors.Join(err, callErr)
	}
	heap, heapErr := gateway.Metric(ctx, "go_gc_heap_live_bytes")
	stacks, stacksErr := gateway.Metric(ctx, "go_memstats_stack_inuse_bytes")
	return heap + stacks, errors.Join(err, heapErr, stacksErr)
}

// held checks that the gateway holds some number of calls, and that the operator sees a request for each.
func (b *bench) held(ctx context.Context, want int) error {
	held, heldErr := b.stack.Gateways[0].Metric(ctx, "toolbind_held_calls")
	open, openErr := b.stack.Operator.Metric(ctx, "toolbind_approvals", `phase="Pending"`)
	if int(held) != want || int(open) != want {
		return errors.Join(fmt.Errorf("%.0f calls are held and %.0f requests pending, not %d", held, open, want), heldErr, openErr)
	}
	return nil
}
