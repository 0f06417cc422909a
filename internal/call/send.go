package call

import (
	"bytes"
	"context"
	"errors"
	"time"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	maxAttempts  = 3
	firstBackoff = 100 * time.Millisecond
)

// send spends a permit. A claimed call runs to its end apart from its agent, who waits for no longer than the hold.
func (p *Path) send(ctx context.Context, r *Request, granted *permit) answer {
	tool := granted.verdict.Tool
	if granted.claim == nil {
		result, err := p.transmit(ctx, r, granted)
		return answer{result: result, err: err, tool: tool}
	}
	r.Memory.Hold()
	go p.sendClaimed(context.WithoutCancel(ctx), *r, *granted)
	defer granted.wait.end()
	return answer{approval: granted.wait.Result(granted.wait.ctx)}
}

func (p *Path) sendClaimed(ctx context.Context, r Request, granted permit) {
	defer r.Memory.Release()
	result, err := p.transmit(ctx, &r, &granted)
	if mcp.NeedsInput(result) {
		err = mcp.Refuse(mcp.OutcomeUnknown,
			"The server asked for another round, but an approval covers one. The call may have begun; check before you ask again.")
	}
	result, err = screen(granted.verdict.Tool, result, err)
	granted.claim.Record(ctx, result, err)
}

// transmit charges the budget, sends, and refunds a call that certainly did not run. It tries again only for a plain
// call whose binding marks the tool idempotent. The error is the server's *mcp.Error or an *mcp.Refusal.
func (p *Path) transmit(ctx context.Context, r *Request, granted *permit) (rawjson.Node, error) {
	tool := granted.verdict.Tool
	// The timeout starts before a claim's deadline is checked, so a process that is paused between the two is still in
	// time or sends nothing.
	ctx, cancel := context.WithTimeout(ctx, tool.Timeout)
	defer cancel()
	call := r.toolCall(granted)
	var worst error
	for attempt := 1; ; attempt++ {
		refund, refusal := p.charge(ctx, r, granted)
		if refusal != nil && worst == nil {
			return rawjson.Node{}, refusal
		} else if refusal != nil {
			break
		}
		result, err := p.exchange(ctx, r, granted.table, tool.Server, call, granted.route)
		if _, own := errors.AsType[*mcp.Error](err); err == nil || own {
			return result, err
		}
		failure, _ := errors.AsType[*upstream.Failure](err)
		if failure == nil || !failure.Sent {
			refund()
		}
		if _, lost := errors.AsType[*conversation.Loss](err); lost && mayHaveRun(worst) {
			return rawjson.Node{}, mcp.Refuse(mcp.OutcomeUnknown, "Server %q failed before it answered, and has lost this conversation's session, "+
				"so whatever earlier calls set up there is gone. The call may have run: check its effect before you make it again.", tool.Server.Label)
		}
		if !mayHaveRun(worst) {
			worst = err
		}
		retry := granted.claim == nil && tool.Idempotent && !r.laterRound() && failure != nil && failure.Cause == upstream.Unreachable
		if !retry || attempt == maxAttempts || pause.For(ctx, firstBackoff*time.Duration(attempt*attempt)) != nil {
			break
		}
	}
	return rawjson.Node{}, explain(ctx, r, tool.Server, worst)
}

func mayHaveRun(err error) bool {
	failure, ok := errors.AsType[*upstream.Failure](err)
	return ok && failure.Sent
}

// charge spends one call of the tool's budgets, unless an earlier round has paid, and then begins a claim's send.
func (p *Path) charge(ctx context.Context, r *Request, granted *permit) (refund func(), refusal *mcp.Refusal) {
	refund = func() {}
	if tool := granted.verdict.Tool; !r.Continued && len(tool.Budgets) > 0 {
		refund, refusal = p.Budgets.Charge(ctx, granted.table.Binding, tool, r.Identity.Caller)
	}
	if refusal == nil && granted.claim != nil {
		if refusal = granted.claim.Begin(); refusal != nil {
			refund()
		}
		granted.route.NotAfter = granted.claim.NotAfter()
	}
	return refund, refusal
}

// exchange is the way out for every request, and the way back: it hides the injected secrets in all that returns. It marks
// a requestState with its server, so that no other gets it if the next round is routed differently.
func (p *Path) exchange(ctx context.Context, r *Request, table *binding.Table, server *binding.Server, call *upstream.Call, route conversation.Route) (rawjson.Node, error) {
	uid := string(server.Object.UID)
	if state := call.Params.Get("requestState"); state.Exists() {
		if state.Get("server").Text() != uid {
			return rawjson.Node{}, mcp.Errorf(mcp.CodeInvalidParams, "requestState is from another server; call again without it")
		}
		call.Params = call.Params.With("requestState", state.Get("state"))
	}
	if call.Meta = mcp.WithTrace(ctx, call.Meta); call.Method != mcp.MethodListen {
		call.Meter = r.Memory.Answers()
	}
	talk, secrets := r.conversation(table, server), server.Secrets(r.Identity.Caller)
	result, err := p.Conversations.Exchange(ctx, &talk, call, route, secrets.Notify(r.Notify))
	if result, err = secrets.Result(result), upstream.Hide(secrets, err); mcp.NeedsInput(result) {
		result = result.With("requestState", rawjson.Object(rawjson.String(uid).As("server"), result.Get("requestState").As("state")))
	}
	return result, err
}

// forServer returns the request as a server may see it.
func (r *Request) forServer(server *binding.Server, injected map[string][]string) *upstream.Call {
	call := &upstream.Call{Request: *r.Request, Scope: r.Owner, Header: injected}
	if call.Capabilities = server.Features.Filter(r.Capabilities); len(call.Capabilities.Members()) == 0 {
		call.Params = call.Params.Without("inputResponses")
	}
	if r.Session == "" && r.Identity.Run == "" { // all of the caller's programs share this conversation, and a later one may have more capabilities
		call.Features = server.Features
	}
	// A run that the agent names for itself isolates nothing, but it may have roots of its own.
	if r.Identity.RunToken || mcp.MayAsk(call.Capabilities, mcp.MethodListRoots) {
		call.Scope += "\x00" + r.Identity.Run
	}
	return call
}

// toolCall returns a call in the server's terms. A gated one has what was approved and nothing else: no other parameter,
// and no other _meta.
func (r *Request) toolCall(granted *permit) *upstream.Call {
	verdict := &granted.verdict
	tool, call := verdict.Tool, r.forServer(verdict.Tool.Server, verdict.Header)
	call.HeaderParams = tool.UpstreamParams
	if granted.claim != nil {
		call.Once, call.Params = true, rawjson.Object(rawjson.String(tool.Name).As("name"))
		call.Meta = rawjson.Object(r.Meta.Get(mcp.MetaProgress), rawjson.String(granted.claim.Key()).As(mcp.MetaIdempotencyKey))
	}
	if verdict.Send.Raw() == nil || !bytes.Equal(verdict.Send.Raw(), call.Params.Get("arguments").Raw()) {
		call.Params = call.Params.With("arguments", verdict.Send)
	}
	if tool.Name != tool.UpstreamName {
		call.Params = call.Params.With("name", rawjson.String(tool.UpstreamName))
	}
	return call
}
