package gateway

import (
	"bytes"
	"context"
	"errors"
	"time"

	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/agent"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

const (
	maxAttempts  = 3
	firstBackoff = 100 * time.Millisecond
)

// callTool answers tools/call, and records it.
func (v *visit) callTool(ctx context.Context, r *agent.Request, notify mcp.Notify) (rawjson.Node, error) {
	name := r.Params.Get("name").Text()
	ctx, record := v.begin(ctx, r, name)
	result, err := v.call(ctx, r, notify, name, &record.line)
	err = interrupted(r, err)
	if errors.Is(err, binding.ErrUnknownTool) {
		record.line.Outcome = outcomeUnknownTool
		err = mcp.Errorf(mcp.CodeInvalidParams, "unknown tool %q; tools/list has the ones that there are", text.Line(name, 256))
	}
	record.end(ctx, result, err)
	if refusal, ok := errors.AsType[*mcp.Refusal](err); ok {
		return refusal.Result(), nil
	}
	return result, err
}

func (v *visit) call(ctx context.Context, r *agent.Request, notify mcp.Notify, name string, line *audit.Record) (rawjson.Node, error) {
	verdict, err := v.check(r, name, line)
	switch {
	case err != nil:
		return rawjson.Node{}, err
	case verdict.Gate != nil && laterRound(r):
		return rawjson.Node{}, mcp.Refuse(mcp.PolicyDenied, "The call now needs an approval.")
	case (verdict.Gate != nil || (len(verdict.Tool.Budgets) > 0 && !r.Continued)) && v.Heartbeat.down():
		return rawjson.Node{}, mcp.Refuse(mcp.Unavailable,
			"This call needs an approval or a budget, and the gateway cannot reach the Kubernetes API that keeps them. Try again later.")
	case verdict.Gate != nil:
		return v.hold(ctx, r, notify, verdict, line)
	default:
		return v.callUngated(ctx, r, notify, verdict)
	}
}

func laterRound(r *agent.Request) bool { return r.Continued || r.Params.Get("requestState").Exists() }

// interrupted keeps the gateway from saying that a call did not run, when it stops one between rounds: a server that has
// asked a question may have begun its work.
func interrupted(r *agent.Request, err error) error {
	if _, fromServer := errors.AsType[*mcp.Error](err); err == nil || fromServer || !laterRound(r) {
		return err
	}
	cause := mcp.PolicyDenied
	if refusal, ok := errors.AsType[*mcp.Refusal](err); ok {
		cause = refusal.Outcome
	}
	if cause == mcp.InvalidOutput || cause == mcp.OutcomeUnknown {
		return err
	}
	return mcp.Refuse(mcp.OutcomeUnknown,
		"The call was stopped (%s) after the server had asked for input. It may have begun: check its effect before you make it again.", cause)
}

// check holds a call to the caller's slice and to the binding's table.
func (v *visit) check(r *agent.Request, name string, line *audit.Record) (binding.Verdict, error) {
	table, refusal := v.table()
	if refusal != nil {
		return binding.Verdict{}, refusal
	}
	if !v.identity.Allows(name) {
		return binding.Verdict{}, binding.ErrUnknownTool
	}
	arguments := r.Params.Get("arguments")
	if tool := table.Lookup(name); tool != nil {
		line.Server, line.Tool, line.Digest = tool.Server.Label, tool.UpstreamName, tool.Digest
		for _, param := range tool.Params {
			if r.Header != nil && !param.Agrees(r.Header, arguments) {
				return binding.Verdict{}, mcp.HeaderMismatch(param.Header)
			}
		}
	}
	return table.Check(name, arguments, v.identity.Caller)
}

// callUngated sends a call, and again after a failure only if the binding marks its tool idempotent.
func (v *visit) callUngated(ctx context.Context, r *agent.Request, notify mcp.Notify, verdict binding.Verdict) (rawjson.Node, error) {
	tool := verdict.Tool
	ctx, cancel := context.WithTimeout(ctx, tool.Timeout)
	defer cancel()
	call := v.toolCall(r, verdict)
	var worst *upstream.Failure
	for attempt := 1; ; attempt++ {
		refund, refusal := v.charge(ctx, tool, r.Continued)
		if refusal != nil && worst == nil {
			return rawjson.Node{}, refusal
		} else if refusal != nil {
			break
		}
		result, err := v.send(ctx, tool.Server, call, notify)
		failure, failed := errors.AsType[*upstream.Failure](err)
		if !failed {
			return checked(tool, result, err)
		}
		if !failure.Sent {
			refund()
		}
		if worst == nil || failure.Sent {
			worst = failure
		}
		retry := tool.Idempotent && !laterRound(r) && failure.Cause == upstream.Unreachable && attempt < maxAttempts
		if !retry || pause.For(ctx, firstBackoff*time.Duration(attempt*attempt)) != nil {
			break
		}
	}
	return rawjson.Node{}, v.explain(ctx, tool.Server, worst)
}

// charge spends one call of the tool's budgets, unless an earlier round has paid.
func (v *visit) charge(ctx context.Context, tool *binding.Tool, paid bool) (refund func(), refusal *mcp.Refusal) {
	if paid || len(tool.Budgets) == 0 {
		return func() {}, nil
	}
	return v.ledger.Charge(ctx, v.route.binding, tool, v.identity.Caller)
}

// toolCall returns a call in the server's terms.
func (v *visit) toolCall(r *agent.Request, verdict binding.Verdict) *upstream.Call {
	tool := verdict.Tool
	call := v.upstreamCall(r, tool.Server, verdict.Header)
	call.HeaderParams = tool.UpstreamParams
	if verdict.Send.Raw() == nil || !bytes.Equal(verdict.Send.Raw(), call.Params.Get("arguments").Raw()) {
		call.Params = call.Params.With("arguments", verdict.Send)
	}
	if tool.Name != tool.UpstreamName {
		call.Params = call.Params.With("name", rawjson.String(tool.UpstreamName))
	}
	return call
}

// checked holds a server's answer to the tool's output rules.
func checked(tool *binding.Tool, result rawjson.Node, err error) (rawjson.Node, error) {
	if err != nil || mcp.NeedsInput(result) {
		return result, err
	}
	if refusal := tool.CheckOutput(result); refusal != nil {
		return rawjson.Node{}, refusal
	}
	return result, nil
}
