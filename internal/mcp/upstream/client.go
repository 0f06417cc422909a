// Package upstream is the gateway's and the operator's end towards MCP servers. It speaks every revision from
// 2024-11-05 on, and shows each as the exchange of 2026-07-28.
package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"toolbind.dev/toolbind/internal/mcp"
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
	// Token, if set, supplies bearer tokens, and Rejected is told of each that got a 401.
	Token    func(context.Context) (string, error)
	Rejected func(token, challenge string)
	// Name and Version are how the client presents itself.
	Name, Version string
	// Features are declared in discovery, because some servers list a tool only to clients that could answer it.
	Features mcp.Features
}

// Call is a request, and whose it is.
type Call struct {
	mcp.Request
	// Scope names a binding and a caller. Calls of different scopes never share a session.
	Scope string
	// Header holds the injected headers.
	Header http.Header
	// HeaderParams are the arguments that the tool wants repeated in headers.
	HeaderParams []mcp.HeaderParam
	// Once forbids putting the call on the wire again, whatever the answer.
	Once bool
	// Meter, if set, is told of each part of a large answer as it arrives, and may refuse it.
	Meter mcp.Meter
}

// codeURLElicitation is an error that is really a question: it asks the user to open a URL.
const codeURLElicitation = -32042

// era is the family of revisions that a server speaks.
type era = int32

const (
	eraUnknown era = iota
	eraSessions
	eraStateless
)

// Client talks to one server, for any number of callers.
type Client struct {
	config   Config
	info     rawjson.Node
	meta     rawjson.Node // with headers, the start of each request of 2026-07-28
	headers  http.Header
	instance string
	endpoint atomic.Pointer[url.URL] // config.URL, or where that redirects
	era      atomic.Int32
	lastID   atomic.Int64
	sessions pool
	parked   parking
	open     context.Context
	shut     context.CancelFunc
}

// New returns a client. It connects at the first call.
func New(config Config) *Client {
	c := &Client{
		config:   config,
		info:     rawjson.Object(rawjson.String(config.Name).As("name"), rawjson.String(config.Version).As("version")).Written(),
		instance: rand.Text(),
	}
	c.meta = rawjson.Object(
		rawjson.String(mcp.Revision20260728).As(mcp.MetaRevision), c.info.As(mcp.MetaClientInfo), rawjson.Object().As(mcp.MetaCapabilities)).Written()
	c.headers = c.header(http.Header{mcp.HeaderRevision: {mcp.Revision20260728}})
	c.open, c.shut = context.WithCancel(context.Background())
	c.endpoint.Store(config.URL)
	return c
}

// Close ends subscriptions and idle sessions. Calls under way go on, and end their sessions after them.
func (c *Client) Close() {
	c.shut()
	c.sessions.close()
}

// Exchange sends a call and returns its result. The error is an *mcp.Error if the server answered with one, and
// otherwise a *Failure.
func (c *Client) Exchange(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	if call.Method == mcp.MethodListen {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.open, cancel)()
	}
	result, err := c.attempt(ctx, call, notify)
	if errors.Is(err, errStale) && !call.Once {
		result, err = c.attempt(ctx, call, notify)
	}
	if mcp.HasCode(err, codeURLElicitation) && !mcp.MayAsk(call.Capabilities, mcp.MethodElicit) {
		err = notEnabled(mcp.MethodElicit)
	}
	return mcp.DropMeta(result, func(key string) bool {
		return key == mcp.MetaServerInfo || strings.HasPrefix(key, mcp.MetaPrefix)
	}), err
}

func (c *Client) attempt(ctx context.Context, call *Call, notify mcp.Notify) (result rawjson.Node, err error) {
	spoken, err := c.negotiate(ctx, call)
	switch {
	case err != nil:
		err = Unsent(err)
	case spoken == eraStateless:
		result, err = c.exchangeStateless(ctx, call, notify)
	default:
		result, err = c.exchangeInSession(ctx, call, notify)
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		if _, byStatus := errors.AsType[statusError](err); byStatus || failure.Cause == Protocol {
			c.forget()
		}
	}
	return result, err
}

// negotiate finds out which revisions the server speaks, by trying the start of each.
func (c *Client) negotiate(ctx context.Context, call *Call) (era, error) {
	if known := c.era.Load(); known != eraUnknown {
		return known, nil
	}
	order := []era{eraStateless, eraSessions}
	switch c.config.Transport {
	case SSE:
		order = []era{eraSessions}
	case Bridge: // some stdio servers die of any request before initialize
		order = []era{eraSessions, eraStateless}
	case Streamable:
	}
	var reported error
	for _, candidate := range order {
		err := c.greet(ctx, call, candidate)
		if err == nil {
			c.era.Store(candidate)
			return candidate, nil
		}
		if reported == nil || candidate == eraSessions {
			reported = err
		}
		if failure, ok := errors.AsType[*Failure](err); ok && failure.Cause == Unreachable && !failure.Sent {
			break
		}
	}
	return eraUnknown, reported
}

func (c *Client) greet(ctx context.Context, call *Call, candidate era) error {
	if candidate == eraStateless {
		_, err := c.discover(ctx, call)
		return err
	}
	s, err := c.session(ctx, call)
	if err == nil {
		c.sessions.release(s)
	}
	return err
}

// forget makes the next call start afresh, since the server may have been replaced by another.
func (c *Client) forget() {
	c.era.Store(eraUnknown)
	c.endpoint.Store(c.config.URL)
}

// message returns the request for a call. Its id doubles as its progress token, which must be unique in a session
// that several agents share.
func (c *Client) message(call *Call, meta rawjson.Node) mcp.Message {
	id := rawjson.Int(c.lastID.Add(1))
	if meta.Get(mcp.MetaProgress).Exists() {
		meta = meta.With(mcp.MetaProgress, id)
	}
	params := call.Params
	if len(meta.Members()) > 0 {
		params = params.With("_meta", meta)
	} else if !params.Exists() {
		params = rawjson.Object()
	}
	return mcp.Message{ID: id, Method: call.Method, Params: params}
}

// relay passes a notification to the agent in the agent's own terms.
func relay(call *Call, notify mcp.Notify, m *mcp.Message) {
	params := mcp.DropMeta(m.Params, func(key string) bool { return key == mcp.MetaSubscription })
	if m.Method == mcp.MethodProgress {
		token := call.Meta.Get(mcp.MetaProgress)
		if !token.Exists() {
			return
		}
		params = params.With(mcp.MetaProgress, token)
	}
	if notify != nil {
		notify(m.Method, params)
	}
}

func resultOf(response *mcp.Message) (rawjson.Node, error) {
	if err := response.Err(); err != nil {
		return rawjson.Node{}, err
	}
	if !response.Result.IsObject() {
		return rawjson.Node{}, &Failure{Cause: Protocol, Sent: true, Err: errors.New("the result is not a JSON object")}
	}
	return response.Result, nil
}
