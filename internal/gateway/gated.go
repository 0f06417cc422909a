package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/agent"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
)

// gatedCall has the steps that the broker needs the gateway for.
type gatedCall struct {
	*visit
	request *agent.Request
	name    string
	notify  mcp.Notify
	// link is the one on which recheck saw the tool, so that the call goes where it was checked.
	link *link
}

// hold hands a gated call to the broker, which decides if and when it is sent.
func (v *visit) hold(ctx context.Context, r *agent.Request, notify mcp.Notify, verdict binding.Verdict, line *audit.Record) (rawjson.Node, error) {
	// An approval is spent only for an agent that is there to get the result.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.Connection, cancel)()
	v.metrics.held.Inc()
	defer v.metrics.held.Dec()

	g := &gatedCall{visit: v, request: r, name: verdict.Tool.Name, notify: notify}
	return v.broker.Hold(ctx, approval.Call{
		Binding: v.route.binding, Verdict: verdict, Caller: v.identity.Caller,
		Peek: func(ctx context.Context) *mcp.Refusal {
			return v.ledger.Peek(ctx, v.route.binding, verdict.Tool, v.identity.Caller)
		},
		Recheck: g.recheck,
		Charge: func(ctx context.Context, live binding.Verdict) (func(), *mcp.Refusal) {
			return v.charge(ctx, live.Tool, false)
		},
		Send: g.send,
	}, line)
}

// recheck judges the call anew, with nothing from a cache: the binding, the caller, and the server's own definition.
func (g *gatedCall) recheck(ctx context.Context) (binding.Verdict, error) {
	route, err := g.loadRoute(ctx, g.Live, g.key)
	if err != nil {
		return binding.Verdict{}, err
	}
	live, err := g.reauthenticate(ctx, route)
	if errors.Is(err, errOtherBinding) {
		return binding.Verdict{}, approval.ErrChanged
	} else if err != nil {
		outcome := mcp.PolicyDenied
		if refusal, ok := errors.AsType[*credential.Error](err); ok && refusal.Status >= http.StatusTooManyRequests {
			outcome = mcp.Unavailable
		}
		return binding.Verdict{}, mcp.Refuse(outcome, "The call was not sent, because its token could not be confirmed: %v.", err)
	}
	verdict, err := live.check(g.request, g.name, &audit.Record{})
	if err != nil {
		return verdict, err
	}
	tool := verdict.Tool
	ctx, cancel := context.WithTimeout(ctx, tool.Server.Object.Spec.Timeout())
	defer cancel()
	var offered []rawjson.Node
	if g.link, err = g.upstreams.link(ctx, tool.Server.Object); err == nil {
		offered, err = g.link.client.Tools(ctx)
	}
	if err == nil {
		err = g.link.client.Check(ctx, g.toolCall(&agent.Request{}, verdict))
	}
	if err != nil {
		return verdict, g.explain(ctx, tool.Server, upstream.Unsent(err))
	}
	offered = slices.DeleteFunc(offered, func(definition rawjson.Node) bool { return definition.Get("name").Text() != tool.UpstreamName })
	changed := slices.ContainsFunc(offered, func(definition rawjson.Node) bool { return catalog.Digest(definition) != tool.Digest })
	if changed || len(offered) == 0 || g.link.destination != binding.Destination(tool.Server.Object) {
		return verdict, approval.ErrChanged
	}
	return verdict, nil
}

// send sends what was approved and nothing else: no other parameter, no other _meta, and no right to ask questions.
func (g *gatedCall) send(ctx context.Context, verdict binding.Verdict, idempotencyKey string) (rawjson.Node, error) {
	tool := verdict.Tool
	ctx, cancel := context.WithTimeout(ctx, tool.Timeout)
	defer cancel()
	call := g.toolCall(&agent.Request{Request: mcp.Request{
		Method:   mcp.MethodCallTool,
		Params:   rawjson.Object(rawjson.String(tool.Name).As("name")),
		Meta:     rawjson.Object(g.request.Meta.Get(mcp.MetaProgress), rawjson.String(idempotencyKey).As(mcp.MetaIdempotencyKey)),
		LogLevel: g.request.LogLevel,
	}}, verdict)
	call.Once, call.Meta = true, withTrace(ctx, call.Meta)
	result, err := g.link.client.Exchange(ctx, call, g.notify)
	if failure, failed := errors.AsType[*upstream.Failure](err); failed {
		return rawjson.Node{}, g.explain(ctx, tool.Server, failure)
	}
	if mcp.NeedsInput(result) {
		return rawjson.Node{}, mcp.Refuse(mcp.OutcomeUnknown,
			"The server asked for another round, but an approval covers one. The call may have begun; check before you ask again.")
	}
	return checked(tool, result, err)
}
