// Package upstream is the gateway's and the operator's end towards MCP servers. It speaks every revision from
// 2024-11-05 on, and shows each as the exchange of 2026-07-28.
package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pool"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Transport is how messages reach a server.
type Transport int

// The transports.
const (
	Streamable Transport = iota
	// SSE is the deprecated HTTP+SSE transport.
	SSE
	// Bridge is Streamable HTTP to a bridge, behind which a process speaks stdio.
	Bridge
)

// Config says how to reach one server.
type Config struct {
	URL       *url.URL
	Transport Transport
	HTTP      http.RoundTripper
	// Header goes with every request.
	Header http.Header
	// Secrets are hidden in all that the client returns, and so are the tokens.
	Secrets []string
	// Token, if set, supplies bearer tokens, and Rejected is told of each that got a 401.
	Token    func(context.Context) (string, error)
	Rejected func(token, challenge string)
	// Name and Version are how the client presents itself.
	Name, Version string
	// Features are declared in discovery, because some servers list a tool only to clients that could answer it.
	Features mcp.Features
}

// settings are a Config and what is made from it once.
type settings struct {
	Config
	info rawjson.Node
	// Each request of 2026-07-28 starts from these.
	statelessMeta   rawjson.Node
	statelessHeader http.Header
}

// Client talks to one server, for any number of callers.
type Client struct {
	settings atomic.Pointer[settings]
	secrets  sentSecrets
	instance string
	endpoint atomic.Pointer[url.URL] // the configured URL, or where that redirects
	protocol atomic.Int32
	// sessionless is set while the server is known to issue no session ids.
	sessionless atomic.Bool
	lastID      atomic.Int64

	shared   pool.Pool[sharedKey, *Session]
	expiring sync.Once
	parked   parking
	// listings counts discovery's listings that are under way.
	listingLock sync.Mutex
	listings    int
	// streams counts the private sessions that keep a stream open, and pinged is set once the server has sent a ping.
	streams atomic.Int32
	pinged  atomic.Bool

	open context.Context
	shut context.CancelFunc
}

// New returns a client. It connects at the first call.
func New(config Config) *Client {
	c := &Client{instance: rand.Text()}
	c.open, c.shut = context.WithCancel(context.Background())
	c.shared.End = (*Session).End
	c.endpoint.Store(config.URL)
	c.Update(config)
	return c
}

// Update replaces all of the configuration but its URL and transport. Private sessions go on with the new credentials.
// Shared ones are replaced, since a server may have kept the credential that it saw first.
func (c *Client) Update(config Config) {
	next := &settings{Config: config}
	next.info = rawjson.Object(rawjson.String(config.Name).As("name"), rawjson.String(config.Version).As("version")).Written()
	next.statelessMeta = rawjson.Object(
		rawjson.String(mcp.Revision20260728).As(mcp.MetaRevision), next.info.As(mcp.MetaClientInfo), rawjson.Object().As(mcp.MetaCapabilities)).Written()
	next.statelessHeader = next.header(http.Header{mcp.HeaderRevision: {mcp.Revision20260728}})
	c.secrets.replace(config.Secrets)
	c.settings.Store(next)
	for _, entry := range c.shared.Entries() {
		entry.Remove()
	}
}

func (c *Client) config() *settings { return c.settings.Load() }

// Close ends subscriptions and idle shared sessions. Calls under way go on, and end their sessions after them. Private
// sessions count as lost from now on.
func (c *Client) Close() {
	c.shut()
	entries := c.shared.Entries()
	for _, entry := range entries {
		entry.Remove()
	}
	for _, entry := range entries {
		if s := entry.Value; s.alive.Err() != nil {
			s.Wait()
		}
	}
}

// MayHaveSessions is false if the server issued no session id when it was last asked for one, or speaks 2026-07-28.
func (c *Client) MayHaveSessions() bool { return !c.sessionless.Load() }

// Exchange sends a call, in a shared session if the server needs one, and returns its result. The error is an *mcp.Error
// if the server answered with one, and otherwise a *Failure.
func (c *Client) Exchange(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	if call.Method == mcp.MethodListen {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.open, cancel)()
	}
	result, err := c.attempt(ctx, call, notify)
	if errors.Is(err, ErrTurnedAway) && !call.Once {
		result, err = c.attempt(ctx, call, notify)
	}
	return c.forAgent(call, result, err)
}

func (c *Client) attempt(ctx context.Context, call *Call, notify mcp.Notify) (result rawjson.Node, err error) {
	if call.resumesParked() {
		return c.unpark(ctx, call, notify)
	}
	s, err := c.connect(ctx, call, c.sharedSession)
	switch {
	case err != nil:
		return result, Unsent(err)
	case s == nil:
		result, err = c.exchangeStateless(ctx, call, notify)
	default:
		result, err = s.exchange(ctx, call, notify)
	}
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Cause == Protocol {
		c.forget()
	}
	return result, err
}

// Check makes sure that the server would take a call, and renews its shared session if the server has lost that. A
// gated call gets this before its claim, because it is never sent again.
func (c *Client) Check(ctx context.Context, call *Call) error {
	for renewed := false; ; renewed = true {
		s, err := c.connect(ctx, call, c.sharedSession)
		if s != nil {
			err = s.Check(ctx, call)
			s.release()
		}
		if err == nil {
			return nil
		}
		if renewed || !errors.Is(err, ErrTurnedAway) {
			return Hide(c.secrets.get(), Unsent(err))
		}
	}
}
