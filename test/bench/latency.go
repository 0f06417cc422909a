package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

// sample takes 100 timings in each round, in milliseconds, and returns each round's median and 99th percentile.
func (b *bench) sample(take func(n int) (float64, error)) (medians, tails samples, err error) {
	count := b.scaled(100)
	for round := range b.rounds {
		timings := make(samples, count)
		for i := range timings {
			if timings[i], err = take(round*count + i); err != nil {
				return nil, nil, err
			}
		}
		medians, tails = append(medians, timings.median()), append(tails, timings.quantile(0.99))
	}
	return medians, tails, nil
}

// approvalLatency times one API write before each approval, and compares with their median.
func approvalLatency(ctx context.Context, b *bench) error {
	agent, err := b.bind(ctx, "gated", "tools: [{name: echo, requireApproval: {}}]", "approvals: {keepFor: 1s, replayFor: 0s}")
	if err != nil {
		return err
	}
	write, err := b.apiWriter(ctx)
	if err != nil {
		return err
	}
	var writes samples
	_, tails, err := b.sample(func(n int) (float64, error) {
		var call errgroup.Group
		call.Go(func() error {
			result, err := agent.Call(ctx, "echo", text(fmt.Sprint(n)))
			if err == nil && result.Text != fmt.Sprint(n) {
				err = fmt.Errorf("wrong answer: %s", result.Raw)
			}
			return err
		})
		request, err := b.stack.PendingRequest(ctx, namespace)
		if err != nil {
			return 0, errors.Join(err, call.Wait())
		}
		start := time.Now()
		writeErr := write()
		writes = append(writes, millisecondsSince(start))
		decideErr := testenv.Decide(ctx, b.stack.Client, namespace, request.Name, v1alpha1.DecisionApproved, "")
		decided := time.Now()
		if err := errors.Join(writeErr, decideErr, call.Wait()); err != nil {
			return 0, err
		}
		return b.echo.lastCall.Load().Sub(decided).Seconds() * 1e3, nil
	})
	if err != nil {
		return err
	}
	var typical samples
	for round := range slices.Chunk(writes, len(writes)/b.rounds) {
		typical = append(typical, round.median())
	}
	b.compare("From the approving patch's return to the server, p99, against one API write", tails, typical, "ms", atMost(10))
	return nil
}

// editLatency turns a binding off and on. Its timings include the write itself.
func editLatency(ctx context.Context, b *bench) error {
	agent, err := b.bind(ctx, "edited", "tools: "+allTools, "")
	if err != nil {
		return err
	}
	medians, tails, err := b.sample(func(n int) (float64, error) {
		start := time.Now()
		err := b.disable(ctx, "edited", n%2 == 0, agent, "echo")
		return millisecondsSince(start), err
	})
	if err == nil {
		b.report("From a binding edit to its enforcement, p99", "median "+number(medians.median())+" ms", tails, "ms", atMost(250))
	}
	return err
}

// disable sets a binding's spec.disabled, and returns when a call shows it.
func (b *bench) disable(ctx context.Context, name string, disabled bool, agent stack.Agent, tool string) error {
	binding := &v1alpha1.ToolBinding{Namespace: namespace, Name: name}
	if err := b.stack.Client.Patch(ctx, binding, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"disabled":%t}}`, disabled))); err != nil {
		return err
	}
	return poll(ctx, time.Millisecond, func() error {
		result, err := agent.Call(ctx, tool, text("x"))
		if err == nil && (disabled && result.Outcome != string(mcp.PolicyDenied) || !disabled && result.Text != "x") {
			err = fmt.Errorf("with disabled: %t, the answer is %s", disabled, result.Raw)
		}
		return err
	})
}

func revocationLatency(ctx context.Context, b *bench) error {
	medians, tails, err := b.sample(func(int) (float64, error) {
		agent, err := b.bind(ctx, "revoked", "tools: "+allTools, "")
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if err := b.stack.Client.Delete(ctx, &corev1.Secret{Namespace: namespace, Name: "revoked-mcp"}); err != nil {
			return 0, err
		}
		err = poll(ctx, time.Millisecond, func() error {
			_, err := agent.Tools(ctx)
			if status, ok := errors.AsType[*stack.StatusError](err); ok && status.Code == http.StatusUnauthorized {
				return nil
			}
			return errors.Join(errors.New("the token is not refused"), err)
		})
		return millisecondsSince(start), err
	})
	if err == nil {
		b.report("From deleting the issued Secret to a 401, p99", "median "+number(medians.median())+" ms", tails, "ms", atMost(250))
	}
	return err
}
