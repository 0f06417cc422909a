package gateway

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/agent"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	maxSubscribedURIs = 256
	// acknowledgeWithin is how long a slow server may hold up the start of a subscription.
	acknowledgeWithin = 3 * time.Second
	// reauthenticateEvery bounds how long a subscription outlasts its token.
	reauthenticateEvery = 10 * time.Second
	maxListenBackoff    = 30 * time.Second
)

// subscription is one subscriptions/listen. Changes of tools come from the table; the rest from the servers.
type subscription struct {
	request *agent.Request
	filter  rawjson.Node
	events  chan mcp.Message
}

func (c *caller) listen(ctx context.Context, r *agent.Request, notify mcp.Notify) (rawjson.Node, error) {
	if r.Detached {
		own := c.route.memory.Open()
		defer own.Release()
		if err := own.Admit(); err != nil {
			return rawjson.Node{}, err
		}
	}
	filter, err := c.honoured(r.Params.Get("notifications"))
	if err != nil {
		return rawjson.Node{}, err
	}
	s := &subscription{request: r, filter: filter, events: make(chan mcp.Message, 16)}
	stop, err := s.follow(ctx, c)
	defer func() { stop() }()
	if err != nil {
		return rawjson.Node{}, err
	}
	notify(mcp.MethodAcknowledged, rawjson.Object(filter.As("notifications")))
	for ticks := time.Tick(reauthenticateEvery); ; {
		select {
		case event := <-s.events:
			notify(event.Method, event.Params)
			continue
		case <-ctx.Done():
			return rawjson.Object(), nil
		case <-c.draining.Done():
			return rawjson.Object(), nil
		case <-ticks:
		case <-c.route.replaced:
		}
		last := c.route.table
		if c, err = c.reauthenticate(ctx, c.routes.get(c.key)); err != nil {
			return rawjson.Node{}, err
		}
		table, refusal := c.table()
		if refusal != nil {
			return rawjson.Node{}, refusal
		}
		if table != last {
			stop()
			s.announce(last, table, c.identity.Tools, notify)
			stop, _ = s.follow(ctx, c) // a server that fails now is tried again
		}
	}
}

// honoured returns the part of a filter that the binding can serve.
func (c *caller) honoured(filter rawjson.Node) (rawjson.Node, error) {
	table, uris := c.route.table, filter.Get(mcp.FilterURIs).Members()
	if len(uris) > maxSubscribedURIs {
		return filter, mcp.Errorf(mcp.CodeInvalidParams, "one request can subscribe to %d resources", maxSubscribedURIs)
	}
	for _, uri := range uris {
		if !slices.ContainsFunc(table.Servers, func(s *binding.Server) bool { return s.AllowsResource(uri.Text()) }) {
			return filter, errNotBound(mcp.MethodListen, uri.Text())
		}
	}
	return rawjson.Object(filter.Members()...).Drop(func(wish rawjson.Node) bool {
		offered := map[string]bool{"toolsListChanged": true, "promptsListChanged": hasPrompts(table), "resourcesListChanged": hasResources(table)}
		return wish.Name != mcp.FilterURIs && (!offered[wish.Name] || !wish.IsTrue())
	}), nil
}

// announce tells the agent of the lists that a new table may have changed.
func (s *subscription) announce(last, next *binding.Table, slice []string, notify mcp.Notify) {
	edited := last.Binding.Generation != next.Binding.Generation || len(last.Servers) != len(next.Servers)
	for method, changed := range map[string]bool{
		mcp.MethodToolsChanged:     !bytes.Equal(last.List(slice).Bytes(), next.List(slice).Bytes()),
		mcp.MethodPromptsChanged:   edited,
		mcp.MethodResourcesChanged: edited,
	} {
		if changed && mcp.Subscribed(s.filter, method) {
			notify(method, rawjson.Node{})
		}
	}
}

// follow listens to each server that has something to say to this subscription, until stop is called. It fails if
// resources were asked for, and every server that could have them refuses.
func (s *subscription) follow(ctx context.Context, c *caller) (stop func(), err error) {
	ctx, stop = context.WithCancel(ctx)
	type start struct {
		withURIs bool
		err      error
	}
	starts, count := make(chan start, len(c.route.table.Servers)), 0
	for _, server := range c.route.table.Servers {
		if filter := s.filterFor(server); len(filter.Members()) > 0 && !c.route.binding.Spec.Disabled {
			count++
			var first sync.Once
			go s.followServer(ctx, c, server, filter, func(err error) {
				first.Do(func() { starts <- start{filter.Get(mcp.FilterURIs).Exists(), err} })
			})
		}
	}
	var outcomes []error
	for late := time.After(acknowledgeWithin); count > 0; count-- {
		select {
		case started := <-starts:
			if started.withURIs {
				outcomes = append(outcomes, started.err)
			}
		case <-late:
			return stop, nil
		}
	}
	if len(outcomes) > 0 && !slices.Contains(outcomes, nil) {
		return stop, outcomes[0]
	}
	return stop, nil
}

// filterFor returns the part of the filter that a server is bound for and has declared.
func (s *subscription) filterFor(server *binding.Server) rawjson.Node {
	var filter rawjson.Node
	if mcp.Subscribed(s.filter, mcp.MethodPromptsChanged) && server.HasPrompts() && capability(server, "prompts", "listChanged").IsTrue() {
		filter = filter.With("promptsListChanged", rawjson.Bool(true))
	}
	if mcp.Subscribed(s.filter, mcp.MethodResourcesChanged) && server.HasResources() && capability(server, "resources", "listChanged").IsTrue() {
		filter = filter.With("resourcesListChanged", rawjson.Bool(true))
	}
	uris := s.filter.Get(mcp.FilterURIs).Drop(func(uri rawjson.Node) bool { return !server.AllowsResource(uri.Text()) })
	if len(uris.Members()) > 0 {
		filter = filter.With(mcp.FilterURIs, uris)
	}
	return filter
}

// followServer listens to one server, and again whenever its stream ends.
func (s *subscription) followServer(ctx context.Context, c *caller, server *binding.Server, filter rawjson.Node, started func(error)) {
	heard := func(method string, params rawjson.Node) {
		if method == mcp.MethodAcknowledged {
			started(nil)
		} else if mcp.Subscribed(filter, method) || (method == mcp.MethodResourceUpdated && server.AllowsResource(params.Get("uri").Text())) {
			select {
			case s.events <- mcp.Message{Method: method, Params: params}:
			case <-ctx.Done():
			}
		}
	}
	for backoff := time.Second; ; backoff = min(2*backoff, maxListenBackoff) {
		r := c.request(s.request, heard)
		r.Table = c.route.table // listen ends the subscription if that can no longer be trusted
		_, err := c.calls.Forward(ctx, r, server, rawjson.Object(filter.As("notifications")))
		if started(err); err == nil {
			backoff = time.Second
		}
		if errors.Is(err, upstream.ErrNoStream) || mcp.HasCode(err, mcp.CodeMethodNotFound) || pause.For(ctx, backoff) != nil {
			return
		}
	}
}
