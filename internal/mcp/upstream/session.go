package upstream

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	// handshakeTimeout leaves a stdio server the time to fetch its packages.
	handshakeTimeout = 2 * time.Minute
	// courtesyTimeout bounds a message that nobody waits for.
	courtesyTimeout = 2 * time.Second
	maxQuestions    = 16
)

// session is one caller's session with a server of a revision before 2026-07-28.
type session struct {
	lease
	client       *Client
	capabilities rawjson.Node
	injected     http.Header
	alive        context.Context
	kill         context.CancelFunc
	ended        chan struct{}

	// These are set before ready is closed.
	ready    chan struct{}
	err      error
	header   http.Header
	postTo   *url.URL     // the old SSE transport's endpoint
	greeting rawjson.Node // the result of initialize

	// turn admits one call at a time, where a question could not say which call it is about.
	turn chan struct{}
	// roots holds requests for them that came between calls. It is nil if the agent can be asked nothing.
	roots chan mcp.Message
	// subscribing keeps one listener's unsubscribe from overtaking another's subscribe.
	subscribing sync.Mutex

	mu        sync.Mutex
	calls     map[string]*pending
	listeners map[*listener]struct{}
	stream    *stream
	logLevel  string
}

// session returns the call's session, initialized. The caller must release it.
func (c *Client) session(ctx context.Context, call *Call) (*session, error) {
	key := sessionKey{scope: call.Scope}
	if len(call.Header) > 0 {
		key.header = fmt.Sprintf("%q", call.Header)
	}
	if len(call.Capabilities.Members()) > 0 {
		key.capabilities = string(rawjson.Canonical(call.Capabilities))
	}
	s, err := c.sessions.acquire(key, func() *session { return c.startSession(call) })
	if err != nil {
		return nil, Unsent(err)
	}
	select {
	case <-s.ready:
	default: // asking for ctx.Done costs an allocation, which a ready session can spare
		select {
		case <-s.ready:
		case <-ctx.Done():
			c.sessions.release(s)
			return nil, Unsent(ctx.Err())
		}
	}
	if s.err != nil {
		c.sessions.release(s)
		return nil, s.err
	}
	return s, nil
}

// startSession initializes apart from any one call, since others may be waiting when that one is cancelled.
func (c *Client) startSession(call *Call) *session {
	s := &session{
		client:       c,
		capabilities: rawjson.Raw(slices.Clone(capabilitiesOf(call).Bytes())),
		injected:     call.Header,
		header:       c.header(call.Header),
		ready:        make(chan struct{}),
		ended:        make(chan struct{}),
		calls:        map[string]*pending{},
		listeners:    map[*listener]struct{}{},
	}
	s.alive, s.kill = context.WithCancel(context.Background())
	if len(call.Capabilities.Members()) > 0 {
		s.roots = make(chan mcp.Message, maxQuestions)
		if c.config.Transport != Streamable {
			s.turn = make(chan struct{}, 1)
		}
	}
	go func() {
		ctx, cancel := context.WithTimeout(s.alive, handshakeTimeout)
		defer cancel()
		if s.err = s.initialize(ctx); s.err != nil && call.Scope != "" {
			c.sessions.retire(s)
		}
		close(s.ready)
	}()
	return s
}

func capabilitiesOf(call *Call) rawjson.Node {
	if call.Capabilities.IsObject() {
		return call.Capabilities
	}
	return rawjson.Object()
}

func (s *session) initialize(ctx context.Context) (err error) {
	c := s.client
	if c.config.Transport == SSE {
		if err := s.connectSSE(ctx); err != nil {
			return err
		}
	}
	p := s.newPending(&Call{Request: mcp.Request{Method: mcp.MethodInitialize, Params: rawjson.Object(
		rawjson.String(mcp.Revision20251125).As("protocolVersion"), s.capabilities.As("capabilities"), c.info.As("clientInfo"),
	)}}, nil)
	if s.greeting, err = s.roundTrip(ctx, p); err != nil {
		return c.refused(ctx, mcp.MethodInitialize, s.header, err)
	}
	revision := s.greeting.Get("protocolVersion").Text()
	if _, err := time.Parse(time.DateOnly, revision); err != nil {
		return protocolFailure("the server's answer to initialize names no revision of MCP")
	}
	s.setHeader(mcp.HeaderRevision, revision)
	if s.roots != nil { // a server may ask for roots as soon as it is told that the client is ready
		_, _ = s.openStream(ctx)
	}
	// Some servers reject this notification and work all the same. Those that need it will refuse the next request.
	_ = s.send(ctx, &mcp.Message{Method: mcp.MethodInitialized})
	return nil
}

// setHeader replaces the header, which requests under way are reading.
func (s *session) setHeader(name, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.header = s.header.Clone()
	s.header.Set(name, value)
}

func (s *session) post(m *mcp.Message) outbound {
	s.mu.Lock()
	header, target := s.header, s.postTo
	s.mu.Unlock()
	out := post(header, m)
	out.url = target
	return out
}

// send delivers a notification or a response.
func (s *session) send(ctx context.Context, m *mcp.Message) error {
	return s.client.deliver(ctx, s.post(m))
}

// tell delivers a message whose loss the server can get over.
func (s *session) tell(m *mcp.Message) {
	ctx, cancel := context.WithTimeout(context.Background(), courtesyTimeout)
	defer cancel()
	_ = s.send(ctx, m)
}

// request makes a request of the session's own.
func (s *session) request(ctx context.Context, method string, params ...rawjson.Node) error {
	_, err := s.roundTrip(ctx, s.newPending(&Call{Request: mcp.Request{Method: method, Params: rawjson.Object(params...)}}, nil))
	return err
}

// wantLogs makes the server log at least as much as a call asks for. The agent's end drops any excess.
func (s *session) wantLogs(ctx context.Context, level string) {
	if level == "" || !s.greeting.Get("capabilities", "logging").Exists() {
		return
	}
	s.mu.Lock()
	enough := s.logLevel != "" && mcp.Severity(s.logLevel) <= mcp.Severity(level)
	s.mu.Unlock()
	if !enough && s.request(ctx, mcp.MethodSetLevel, rawjson.String(level).As("level")) == nil {
		s.mu.Lock()
		s.logLevel = level
		s.mu.Unlock()
	}
}

func (s *session) hasID() bool { return s.header[mcp.HeaderSession] != nil }

// end tells the server, which may keep a process for the session.
func (s *session) end() {
	defer close(s.ended)
	s.kill()
	if <-s.ready; s.hasID() {
		ctx, cancel := context.WithTimeout(context.Background(), courtesyTimeout)
		defer cancel()
		_ = s.client.deliver(ctx, outbound{method: http.MethodDelete, header: s.header})
	}
}
