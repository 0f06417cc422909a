package call

import (
	"context"
	"errors"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Requests for resources and prompts have no gates and no budgets. They share a tool call's session, way out and record.

// Forward sends a request to one of the table's servers, with params in that server's terms.
func (p *Path) Forward(ctx context.Context, r *Request, server *binding.Server, params rawjson.Node) (result rawjson.Node, err error) {
	err = p.onServer(ctx, r, server, func(ctx context.Context, call *upstream.Call) (err error) {
		call.Params = params.With("inputResponses", call.Params.Get("inputResponses"))
		result, err = p.exchange(ctx, r, r.Table, server, call, conversation.Route{})
		return err
	})
	return result, err
}

// List returns the items that every page of a server's list has under field.
func (p *Path) List(ctx context.Context, r *Request, server *binding.Server, field string) (items []rawjson.Node, err error) {
	err = p.onServer(ctx, r, server, func(ctx context.Context, call *upstream.Call) error {
		link, err := p.Conversations.Links.Get(ctx, server.Object)
		if err != nil {
			return err
		}
		call.Params = rawjson.Node{}
		items, err = link.List(call, field, func(page *upstream.Call) (rawjson.Node, error) {
			return p.exchange(ctx, r, r.Table, server, page, conversation.Route{})
		})
		return err
	})
	return items, err
}

// onServer runs a request with the server's injected headers and timeout.
func (p *Path) onServer(ctx context.Context, r *Request, server *binding.Server, run func(context.Context, *upstream.Call) error) error {
	injected, refusal := server.Headers(r.Identity.Caller)
	if refusal != nil {
		return refusal
	}
	if r.Method != mcp.MethodListen {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, server.Object.Spec.Timeout())
		defer cancel()
	}
	err := run(ctx, r.forServer(server, injected))
	if errors.Is(err, upstream.ErrNoStream) {
		return err
	}
	return explain(ctx, r, server, err)
}
