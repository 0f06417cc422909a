package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/test/stack"
)

const (
	callEvery = 80 * time.Millisecond
	// No call starts while this many are under way, not counting those that have been for longer than stuckAfter.
	concurrentCalls = 8
	stuckAfter      = 3 * time.Second
	// maxCalls counts those too, or on a slow machine the retries would crowd out everything else.
	maxCalls = 40
	// patience is how long a call may go without a last answer.
	patience = 3 * time.Minute
)

// call is one thing that an agent wants done. Two users make each payment, so their requests and results differ in
// the caller alone.
type call struct {
	payment
	binding, tool, user, run string
	decision                 v1alpha1.Decision
	// abandoned calls are approved only after their agent has left.
	abandoned bool
}

func newCall(seed uint64, id int, user string) call {
	random := rand.New(rand.NewPCG(seed, uint64(id))) // it must repeat
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	c := call{
		payment: payment{ID: id, Amount: 1<<53 + 1 + random.Int64N(1000)}, user: user, run: fmt.Sprint("run-", id/20),
		binding: pick(stable, stable, stable, volatile), tool: pick("pay", "pay", "pay", "pay", "pay", "pay", "pay", "refund", "refund", "bonus"),
		decision: v1alpha1.DecisionApproved, abandoned: id%25 == 1,
	}
	if denied := pick("operator-A", "operator-B", "", "", "", "", "", "", "", ""); denied == user {
		c.decision = v1alpha1.DecisionDenied
	}
	return c
}

// answer is how a call ended for its agent, with every receipt that it was given on the way.
type answer struct {
	call
	// outcome is empty if there never was a last answer.
	outcome  string
	receipts []entry
}

func (w *world) makeCalls(ctx context.Context, enough func(made int) bool) error {
	var agents errgroup.Group
	agents.SetLimit(maxCalls)
	slots := make(chan struct{}, concurrentCalls)
	for n := 0; !enough(n) && ctx.Err() == nil; n++ {
		slots <- struct{}{}
		release := sync.OnceFunc(func() { <-slots })
		agents.Go(func() error {
			defer release()
			time.AfterFunc(stuckAfter, release)
			a := w.pursue(ctx, newCall(w.seed, n/2, []string{"operator-A", "operator-B"}[n%2]))
			w.mu.Lock()
			defer w.mu.Unlock()
			w.answers = append(w.answers, a)
			return ctx.Err()
		})
		_ = pause.For(ctx, callEvery)
	}
	return agents.Wait()
}

// pursue calls until it has a last answer. Each attempt goes to both gateways at once, so that they race for the claim.
func (w *world) pursue(ctx context.Context, c call) answer {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	a := answer{call: c}
	for ; ctx.Err() == nil; _ = pause.For(ctx, 500*time.Millisecond) {
		for _, result := range w.attempt(ctx, c) {
			var receipt entry
			switch {
			case json.Unmarshal([]byte(result.Structured), &receipt) == nil:
				a.outcome, a.receipts = "Succeeded", append(a.receipts, receipt)
			case result.Outcome == "ApprovalPending" && c.abandoned:
				a.outcome = "left while pending"
			case a.outcome == "" && isLast(result):
				a.outcome = result.Outcome
			}
		}
		if a.outcome != "" {
			w.gone.Store(c, true)
			break
		}
	}
	return a
}

func isLast(result stack.Result) bool {
	switch result.Outcome {
	case "ApprovalDenied", "BudgetExhausted", "OutcomeUnknown", "InvalidOutput":
		return true
	default:
		return strings.Contains(result.Text, "approval is used up")
	}
}

// attempt ignores errors: a gateway may be dead, and a token revoked.
func (w *world) attempt(ctx context.Context, c call) []stack.Result {
	var secret corev1.Secret
	if w.Client.Get(ctx, client.ObjectKey{Namespace: w.namespace, Name: c.binding + "-mcp"}, &secret) != nil {
		return nil
	}
	results := make([]stack.Result, len(w.Gateways))
	var attempts sync.WaitGroup
	for i, gateway := range w.Gateways {
		attempts.Go(func() {
			orchestrator := stack.Agent{URL: gateway.URL + "/mcp/" + w.namespace + "/" + c.binding, Token: string(secret.Data["token"])}
			if agent, err := orchestrator.Mint(ctx, fmt.Sprintf(`{"run":%q,"user":%q}`, c.run, c.user)); err == nil {
				w.attempts.Add(1)
				results[i], _ = agent.Call(ctx, c.tool, c.arguments())
			}
		})
	}
	attempts.Wait()
	return results
}
