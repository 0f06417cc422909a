package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

const readDeal = `{"deal_id":"D1"}`

// activity is something that is done over and over at each gateway, one at a time. Its error means a wrong answer.
type activity struct {
	name  string
	pause time.Duration
	do    func(ctx context.Context, agent stack.Agent, revision string) error

	done, failed atomic.Int64
}

func (w *world) activities() []*activity {
	const ms = time.Millisecond
	return []*activity{
		{name: "Plain calls", pause: 100 * ms, do: plainCall},
		{name: "Sessions of one call", pause: 200 * ms, do: sessionPerCall},
		{name: "Streams held for a second", pause: 100 * ms, do: passingStream},
		{name: "Cancelled calls", pause: 500 * ms, do: cancelledCall},
		{name: "Budgeted calls, each with a new run token", pause: 1000 * ms, do: budgetedCall},
		{name: "Gated calls", pause: 2000 * ms, do: w.gatedCall},
		{name: "Failed logins", pause: 200 * ms, do: failedLogin},
		{name: "Calls to a server that hangs", do: timedOut("hang")},
		{name: "Calls to a server that streams for ever", do: timedOut("babble")},
		{name: "Clients that stall in the headers", do: stallInHeaders},
		{name: "Clients that stall in the body", do: stallInBody},
		{name: "Clients that never read", do: neverRead},
	}
}

// repeat goes through each pair of agent's and server's revision in turn, and returns the first wrong answer.
func (a *activity) repeat(ctx context.Context, w *world, gateway int) (first error) {
	revisions := []string{oldRevision, newRevision}
	for turn := gateway; pause.For(ctx, a.pause) == nil; turn++ {
		err := a.do(ctx, w.agents[turn%2].Via(w.Gateways[gateway]), revisions[turn/2%2])
		switch {
		case ctx.Err() != nil:
		case err == nil:
			a.done.Add(1)
		default:
			if a.failed.Add(1); first == nil {
				first = fmt.Errorf("%s: %w", a.name, err)
			}
			_ = pause.For(ctx, time.Second)
		}
	}
	return first
}

func reportTraffic(out io.Writer, mix []*activity) (err error) {
	_, _ = fmt.Fprint(out, "\n| Traffic | Done | Failed |\n|---|--:|--:|\n")
	for _, a := range mix {
		_, _ = fmt.Fprintf(out, "| %s | %d | %d |\n", a.name, a.done.Load(), a.failed.Load())
		if a.done.Load() == 0 {
			err = errors.Join(err, fmt.Errorf("%s: none ended as it should", a.name))
		}
	}
	return err
}

func answered(result stack.Result, err error) error {
	if err == nil && (result.IsError || result.Text == "") {
		return fmt.Errorf("got %s", result.Raw)
	}
	return err
}

func plainCall(ctx context.Context, agent stack.Agent, _ string) error {
	return answered(agent.Call(ctx, "get_deal", readDeal))
}

func budgetedCall(ctx context.Context, agent stack.Agent, _ string) error {
	run, err := agent.Mint(ctx, `{"run":"soak","ttl":"1m"}`)
	if err != nil {
		return err
	}
	return answered(run.Call(ctx, "crm_search", `{"query":"Acme"}`))
}

// gatedCall is held until its request is approved. No other has the same deal.
func (w *world) gatedCall(ctx context.Context, agent stack.Agent, _ string) error {
	arguments, result := `{"deal_id":"`+rand.Text()+`"}`, make(chan error, 1)
	go func() { result <- answered(agent.Call(ctx, "update_deal", arguments)) }()
	err := testenv.Await(ctx, func() error {
		requests, err := w.Requests(ctx, namespace)
		for i := range requests {
			if requests[i].Spec.Request.Arguments == arguments {
				return testenv.Decide(ctx, w.Client, namespace, requests[i].Name, v1alpha1.DecisionApproved, "")
			}
		}
		return errors.Join(err, errors.New("no request was opened"))
	})
	return errors.Join(err, <-result)
}

func failedLogin(ctx context.Context, agent stack.Agent, _ string) error {
	agent.Token = agent.Token[:len(agent.Token)/2] + rand.Text()
	_, err := agent.Tools(ctx)
	if refused, ok := errors.AsType[*stack.StatusError](err); ok && refused.Code == http.StatusUnauthorized {
		return nil
	}
	return errors.Join(errors.New("a wrong token did not get 401"), err)
}

func inSession(ctx context.Context, agent stack.Agent, revision string, options *mcp.ClientOptions, do func(*mcp.ClientSession) error) error {
	session, err := agent.Connect(ctx, revision, options)
	if err != nil {
		return err
	}
	return errors.Join(do(session), session.Close())
}

func sessionPerCall(ctx context.Context, agent stack.Agent, revision string) error {
	return inSession(ctx, agent, revision, nil, func(session *mcp.ClientSession) error {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "get_deal", Arguments: map[string]string{"deal_id": "D1"}})
		if err == nil && result.IsError {
			return fmt.Errorf("got %v", result.Meta)
		}
		return err
	})
}

func passingStream(ctx context.Context, agent stack.Agent, revision string) error {
	listening := &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {}}
	return inSession(ctx, agent, revision, listening, func(*mcp.ClientSession) error { return pause.For(ctx, time.Second) })
}

func cancelledCall(ctx context.Context, agent stack.Agent, revision string) error {
	return inSession(ctx, agent, revision, nil, func(session *mcp.ClientSession) error {
		impatient, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		if _, err := session.CallTool(impatient, &mcp.CallToolParams{Name: "hang"}); !errors.Is(err, context.DeadlineExceeded) {
			return errors.Join(errors.New("the call ended before it was cancelled"), err)
		}
		return nil
	})
}

func timedOut(tool string) func(context.Context, stack.Agent, string) error {
	return func(ctx context.Context, agent stack.Agent, revision string) error {
		return inSession(ctx, agent, revision, nil, func(session *mcp.ClientSession) error {
			result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Meta: mcp.Meta{"progressToken": "p"}})
			if err == nil && result.Meta["dev.toolbind/outcome"] != "OutcomeUnknown" {
				return fmt.Errorf("got %v", result.Meta)
			}
			return err
		})
	}
}
