package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/propagation"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/call"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/agent"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

// Exchange answers one MCP request, of whatever revision.
func (c *caller) Exchange(ctx context.Context, from *agent.Request, notify mcp.Notify) (rawjson.Node, error) {
	var refused error
	if from.Continued || from.Detached { // these can come minutes after the agent was authenticated
		if current, err := c.reauthenticate(ctx, c.routes.get(c.key)); err == nil {
			c = current
		} else {
			refused = err
		}
	}
	r := c.request(from, notify)
	if refused != nil {
		r.Refused = refused
	}
	if c.header["Traceparent"] != nil {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(c.header))
	}
	kind, isContent := contentMethod(r.Method)
	switch {
	case r.Method == mcp.MethodCallTool:
		if r.Refused == nil && from.Header != nil {
			r.Refused = checkHeaders(r, from.Header)
		}
		return c.calls.Call(ctx, r)
	case isContent && kind.field == "" && (r.Refused != nil || kind.offered(r.Table)):
		return c.read(ctx, r, kind)
	case r.Refused != nil:
		return rawjson.Node{}, r.Refused
	case isContent && kind.offered(r.Table):
		return c.list(ctx, r, kind)
	case r.Method == mcp.MethodDiscover:
		return describe(r.Table), nil
	case r.Method == mcp.MethodListTools:
		return rawjson.Object(r.Table.List(c.identity.Tools).As("tools")), nil
	case r.Method == mcp.MethodListen:
		return c.listen(ctx, from, notify)
	}
	return rawjson.Node{}, mcp.Errorf(mcp.CodeMethodNotFound, "this binding has no method %q", text.Line(r.Method, 128))
}

// request returns an agent's request as the call path takes it.
func (c *caller) request(from *agent.Request, notify mcp.Notify) *call.Request {
	r := &call.Request{
		Request: &from.Request, Notify: notify, Connection: from.Connection, Continued: from.Continued, Memory: c.share,
		Binding: c.key, Identity: &c.identity, Owner: c.owner, Session: from.Session, Rules: c,
	}
	r.Table, r.Refused = c.table()
	return r
}

// checkHeaders makes sure that the headers which repeat a tool's arguments, and by which a proxy may have judged the call,
// say what the body does.
func checkHeaders(r *call.Request, header http.Header) error {
	name := r.Params.Get("name").Text()
	if tool := r.Table.Lookup(name); tool != nil && r.Identity.Allows(name) {
		for _, param := range tool.Params {
			if !param.Agrees(header, r.Params.Get("arguments")) {
				return mcp.HeaderMismatch(param.Header)
			}
		}
	}
	return nil
}

// table returns the binding's table, if it can be trusted.
func (c *caller) table() (*binding.Table, error) {
	if c.route.table == nil || c.Heartbeat.stale() {
		return nil, mcp.Refuse(mcp.Unavailable, "The gateway cannot read this binding's current rules, so nothing was sent. Try again later.")
	}
	return c.route.table, nil
}

// LiveTable reads the binding from the API server, and authenticates the caller against that.
func (c *caller) LiveTable(ctx context.Context) (*binding.Table, error) {
	route, err := c.loadRoute(ctx, c.Live, c.key)
	if err != nil {
		return nil, err
	}
	live, err := c.reauthenticate(ctx, route)
	if errors.Is(err, errOtherBinding) {
		return nil, call.ErrChanged
	} else if err != nil {
		outcome := mcp.PolicyDenied
		if refusal, ok := errors.AsType[*credential.Error](err); ok && refusal.Status >= http.StatusTooManyRequests {
			outcome = mcp.Unavailable
		}
		return nil, mcp.Refuse(outcome, "The call was not sent, because its token could not be confirmed: %v.", err)
	}
	return live.table()
}

// NeedsSession reports whether only an MCP session can tell this agent's state at a server from that of other agents
// with the same token.
func (c *caller) NeedsSession() bool {
	return c.identity.Run == "" && c.route.table != nil && mayHaveState(c.route.table)
}

// EndSession ends the conversation of an MCP session that its agent has deleted. A run outlasts its sessions.
func (c *caller) EndSession(ctx context.Context, session string) {
	if c.route.table == nil {
		return
	}
	ended := conversation.Conversation{Binding: c.route.binding, Caller: c.identity.Caller, AgentSession: session}
	ended.Caller.Run = ""
	for _, server := range c.route.table.Servers {
		ended.Server = server.Object
		if err := c.conversations.End(ctx, &ended); err != nil {
			slog.Info("A session with a server is left to fall idle", "binding", c.key.String(), "server", server.Key.String(), "cause", err.Error())
		}
	}
}

// identify finds out who holds the token. A binding that does not exist refuses like one that does.
func (c *caller) identify(ctx context.Context, r *route) (credential.Identity, error) {
	var access *credential.Access
	if r != nil {
		access = r.access
	}
	return c.Authenticator.Authenticate(ctx, access, c.token)
}

var errOtherBinding = errors.New("the binding has been deleted")

// reauthenticate returns the caller as it stands under a newer route, for work that outlasts the first check.
func (c *caller) reauthenticate(ctx context.Context, r *route) (*caller, error) {
	if r == nil || r.binding.UID != c.route.binding.UID {
		return nil, errOtherBinding
	}
	if _, err := c.identify(ctx, r); err != nil {
		return nil, err
	}
	current := *c
	current.route = r
	return &current, nil
}
