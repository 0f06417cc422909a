package upstream

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Limits on one list, over all of its pages.
const (
	maxListItems = 10_000
	maxListBytes = 32 << 20
)

// Description is what a server says of itself.
type Description struct {
	Revision, Name, Version, Instructions string
	// Sessions is true if the server issues session ids.
	Sessions     bool
	Capabilities rawjson.Node
	Tools        []rawjson.Node
}

// ownCall returns a call that Toolbind makes for itself.
func (c *Client) ownCall(method string) *Call {
	// Each feature is declared in full, since one catalog serves every agent that may have it.
	every := rawjson.Raw([]byte(`{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}`))
	return &Call{Method: method, Capabilities: c.config().Features.Filter(every), Scope: "discovery"}
}

// Describe asks the server what it is, and for all of its tools.
func (c *Client) Describe(ctx context.Context) (Description, error) {
	defer c.beginListing()()
	// Tools come first: listing them replaces a session that the server has forgotten.
	tools, err := c.Tools(ctx)
	if err != nil {
		return Description{}, err
	}
	revision, greeting, err := c.greeting(ctx)
	if err != nil {
		return Description{}, Hide(c.secrets.get(), err)
	}
	greeting = c.secrets.get().JSON(greeting)
	info := greeting.Get("serverInfo")
	if !info.Exists() {
		info = greeting.Get("_meta", mcp.MetaServerInfo)
	}
	return Description{
		Revision: strings.Clone(revision), Name: info.Get("name").Text(), Version: info.Get("version").Text(),
		Instructions: greeting.Get("instructions").Text(), Capabilities: greeting.Get("capabilities"), Tools: tools,
		Sessions: c.MayHaveSessions(),
	}, nil
}

func (c *Client) greeting(ctx context.Context) (revision string, greeting rawjson.Node, err error) {
	call := c.ownCall(mcp.MethodDiscover)
	s, err := c.connect(ctx, call, c.sharedSession)
	if err != nil {
		return "", greeting, err
	}
	if s == nil {
		greeting, err = c.discover(ctx, call)
		return mcp.Revision20260728, greeting, err
	}
	defer s.release()
	return s.greeting.Get("protocolVersion").Text(), s.greeting, nil
}

// Tools returns the definitions that the server offers now, as discovery sees them.
func (c *Client) Tools(ctx context.Context) ([]rawjson.Node, error) {
	defer c.beginListing()()
	tools, err := c.List(c.ownCall(mcp.MethodListTools), "tools", func(page *Call) (rawjson.Node, error) { return c.Exchange(ctx, page, nil) })
	return tools, refused(mcp.MethodListTools, err)
}

// beginListing returns the function that ends a listing. After the last one discovery's session ends too, because some
// servers make their tools when a session starts, and an old session would hide what new conversations get. A stdio server
// keeps its session, since another would cost a process.
func (c *Client) beginListing() (end func()) {
	c.listingLock.Lock()
	defer c.listingLock.Unlock()
	c.listings++
	return func() {
		c.listingLock.Lock()
		defer c.listingLock.Unlock()
		if c.listings--; c.listings > 0 || c.config().Transport == Bridge {
			return
		}
		if entry := c.shared.Hold(sharedKeyOf(c.ownCall(mcp.MethodListTools))); entry != nil {
			entry.Remove()
			entry.Release()
		}
	}
}

// List returns the items that every page of a list has under field. A server without the method has none.
func (c *Client) List(call *Call, field string, exchange func(page *Call) (rawjson.Node, error)) ([]rawjson.Node, error) {
	var items []rawjson.Node
	var firstPage []byte
	page, size, seen := *call, 0, map[string]bool{}
	for {
		result, err := exchange(&page)
		if mcp.HasCode(err, mcp.CodeMethodNotFound) && len(seen) == 0 {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		list := result.Get(field)
		if list.Kind != '[' && list.Kind != 'n' {
			return nil, protocolFailure("the server's answer to %s has no %q", call.Method, field)
		}
		if len(seen) == 0 {
			firstPage = list.Raw()
		} else if page.Params.Get("cursor").Source() == `""` && bytes.Equal(list.Raw(), firstPage) {
			return items, nil // the server did mean "" as the end, and has started over
		}
		members := list.Members()
		items, size = append(items, members...), size+result.Size()
		cursor := result.Get("nextCursor")
		switch {
		case len(items) > maxListItems || (list.Kind == '[' && members == nil) || len(seen) > maxListItems || size > maxListBytes:
			return nil, protocolFailure("the server's %s is over the limit of %d items or %d MiB", call.Method, maxListItems, maxListBytes>>20)
		case !cursor.IsSet():
			return items, nil
		case string(cursor.Raw()) == `""` && c.protocol.Load() != protocolStateless:
			return items, nil // older servers write this for no cursor; in 2026-07-28 it is a cursor like any other
		case seen[string(cursor.Raw())]:
			return nil, protocolFailure("the server's %s never ends: it gave the same cursor twice; fix its paging", call.Method)
		}
		seen[string(cursor.Raw())] = true
		page.Params = call.Params.With("cursor", cursor)
	}
}

// WatchTools calls changed whenever the server's tools may have changed, until the stream or ctx ends. That includes
// the start, since a change just before it would be missed.
func (c *Client) WatchTools(ctx context.Context, changed func()) error {
	call := c.ownCall(mcp.MethodListen)
	call.Params = rawjson.Object(rawjson.Object(rawjson.Bool(true).As("toolsListChanged")).As("notifications"))
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	_, err := c.Exchange(ctx, call, func(method string, params rawjson.Node) {
		switch {
		case method == mcp.MethodAcknowledged && !mcp.Subscribed(params.Get("notifications"), mcp.MethodToolsChanged):
			stop(ErrNoStream)
		case method == mcp.MethodAcknowledged, method == mcp.MethodToolsChanged:
			changed()
		}
	})
	if errors.Is(context.Cause(ctx), ErrNoStream) || mcp.HasCode(err, mcp.CodeMethodNotFound) {
		return ErrNoStream
	}
	return refused(call.Method, err)
}
