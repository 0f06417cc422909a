package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"toolbind.dev/toolbind/internal/mcp"
)

const budgetConnections = 64

// apiWriter returns a function that makes one compare-and-swap of a ConfigMap: the reference for all API rows.
func (b *bench) apiWriter(ctx context.Context) (func() error, error) {
	counter := &corev1.ConfigMap{Namespace: namespace, GenerateName: "reference-"}
	var n int
	return func() error {
		n++
		counter.Data = map[string]string{"n": strconv.Itoa(n)}
		return b.stack.Client.Update(ctx, counter)
	}, b.stack.Client.Create(ctx, counter)
}

// budgetedCalls compares with a single writer, which is compare-and-swap at its fastest.
func budgetedCalls(ctx context.Context, b *bench) error {
	if err := b.startStack(ctx, 2); err != nil {
		return err
	}
	agent, bindErr := b.bind(ctx, "ample", "tools: [{name: echo, budget: {calls: 2000000000, per: 24h}}]", "")
	write, writerErr := b.apiWriter(ctx)
	if err := errors.Join(bindErr, writerErr); err != nil {
		return err
	}
	var callers []*caller
	defer func() { hangUp(callers) }()
	for _, gateway := range b.stack.Gateways {
		opened, err := (&load{
			endpoint: agent.Via(gateway), revision: oldRevision, connections: budgetConnections / 2,
			exchanges: []exchange{toolCall("echo", text(strings.Repeat("x", 100)))},
		}).open(ctx)
		if callers = append(callers, opened...); err != nil {
			return err
		}
	}
	var callRates, writeRates samples
	for range b.rounds {
		start, writes := time.Now(), 0.0
		for ; time.Since(start) < b.duration; writes++ {
			if err := write(); err != nil {
				return err
			}
		}
		writeRates, start = append(writeRates, writes/time.Since(start).Seconds()), time.Now()
		calls, err := drive(ctx, callers, b.duration)
		if err != nil {
			return err
		}
		callRates = append(callRates, float64(calls)/time.Since(start).Seconds())
	}
	b.compare("Budgeted calls on one counter, 64 connections over 2 replicas, against compare-and-swap", callRates, writeRates, "a second", atLeast(10))
	return b.exhaustBudget(ctx)
}

func (b *bench) exhaustBudget(ctx context.Context) error {
	const limit = 1000
	agent, err := b.bind(ctx, "tight", fmt.Sprintf("tools: [{name: echo, budget: {calls: %d, per: 24h}}]", limit), "")
	if err != nil {
		return err
	}
	before := b.echo.calls.Load()
	var attempts atomic.Int64
	var callers errgroup.Group
	for i := range budgetConnections {
		callers.Go(func() error {
			for attempts.Add(1) <= 2*limit {
				result, err := agent.Via(b.stack.Gateways[i%2]).Call(ctx, "echo", text("x"))
				if err != nil || result.Text != "x" && result.Outcome != string(mcp.BudgetExhausted) {
					return errors.Join(fmt.Errorf("wrong answer: %s", result.Raw), err)
				}
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	sent := b.echo.calls.Load() - before
	if sent != limit {
		return fmt.Errorf("a budget of %d let %d calls through", limit, sent)
	}
	b.report("Overshoot of a budget of 1,000 under 2,000 such calls", fmt.Sprintf("%d sent", sent), samples{float64(sent - limit)}, "calls", atMost(0))
	return nil
}
