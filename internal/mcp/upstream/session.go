package upstream

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pool"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	// handshakeTimeout leaves a stdio server the time to fetch its packages.
	handshakeTimeout = 2 * time.Minute
	// courtesyTimeout bounds a message that nobody waits for.
	courtesyTimeout = 2 * time.Second
	maxQuestions    = 16
)

// Session is a session with a server of a revision before 2026-07-28. It is shared or private.
type Session struct {
	client       *Client
	entry        *pool.Entry[sharedKey, *Session] // nil unless the session is shared
	capabilities rawjson.Node
	alive        context.Context
	kill         context.CancelFunc
	ending       sync.Once
	ended        chan struct{}
	lost         atomic.Bool
	lastID       atomic.Int64

	// These are set before ready is closed.
	ready    chan struct{}
	err      error
	postTo   *url.URL     // the old SSE transport's endpoint
	greeting rawjson.Node // the result of initialize
	logging  bool

	// turn admits one call at a time, where a question could not say which call it is about.
	turn chan struct{}
	// roots holds requests for them that came between calls. It is nil if the agent can be asked nothing.
	roots         chan mcp.Message
	rootsRequests atomic.Int64
	// subscribing keeps one listener's unsubscribe from overtaking another's subscribe.
	subscribing sync.Mutex

	mu           sync.Mutex
	id, revision string
	// header is made from settings, injected, id and revision. It is replaced, never changed.
	header, injected http.Header
	settings         *settings
	calls            map[string]*pending
	listeners        map[*listener]struct{}
	stream           *stream
	logLevel         string
	// rootsVersion is that of the roots which the server has read.
	rootsVersion string
	// These are for a private session.
	keeper      *time.Timer
	reopenAfter time.Duration
	keepsStream bool
	// stop is how the session is to be given up, once the calls under way have ended.
	stop func()
}

func (c *Client) newSession(capabilities rawjson.Node, injected http.Header) *Session {
	s := &Session{
		client: c, capabilities: rawjson.Object(), injected: injected, rootsVersion: rootsNew,
		ready: make(chan struct{}), ended: make(chan struct{}),
		calls: map[string]*pending{}, listeners: map[*listener]struct{}{},
	}
	s.alive, s.kill = context.WithCancel(context.Background())
	if len(capabilities.Members()) > 0 {
		s.capabilities = rawjson.Raw(slices.Clone(capabilities.Bytes()))
		s.roots = make(chan mcp.Message, maxQuestions)
		if c.config().Transport != Streamable {
			s.turn = make(chan struct{}, 1)
		}
	}
	return s
}

// start initializes apart from any one call, since others may be waiting when that one is cancelled.
func (s *Session) start(owner string) {
	ctx, cancel := context.WithTimeout(s.alive, handshakeTimeout)
	defer cancel()
	if s.err = s.initialize(ctx, owner); s.err != nil {
		s.lose()
	}
	close(s.ready)
}

// await returns once the session is initialized.
func (s *Session) await(ctx context.Context) error {
	select {
	case <-s.ready:
		return s.err
	default: // asking for ctx.Done costs an allocation, which a ready session can spare
	}
	select {
	case <-s.ready:
		return s.err
	case <-ctx.Done():
		return Unsent(ctx.Err())
	}
}

func (s *Session) initialize(ctx context.Context, owner string) (err error) {
	c, config := s.client, s.client.config()
	if config.Transport == SSE {
		if err := s.connectSSE(ctx); err != nil {
			return err
		}
	}
	p := s.ownRequest(mcp.MethodInitialize,
		rawjson.String(mcp.Revision20251125).As("protocolVersion"), s.capabilities.As("capabilities"), config.info.As("clientInfo"))
	if owner != "" { // a bridge that is run by hand is reached like any other server
		p.header = maps.Clone(p.header)
		p.header.Set(mcp.HeaderBridgeOwner, owner)
	}
	if s.greeting, err = s.roundTrip(ctx, p); err != nil {
		return refused(mcp.MethodInitialize, err)
	}
	revision, err := time.Parse(time.DateOnly, s.greeting.Get("protocolVersion").Text())
	if err != nil {
		return protocolFailure("the server's answer to initialize names no revision of MCP")
	}
	s.mu.Lock()
	s.revision, s.header = revision.Format(time.DateOnly), nil
	s.mu.Unlock()
	s.logging = s.greeting.Get("capabilities", "logging").Exists()
	c.sessionless.Store(!s.stateful())
	if s.roots != nil { // a server may ask for roots as soon as it is told that the client is ready
		_, _ = s.openStream(ctx)
	}
	// Some servers reject this notification and work all the same. Those that need it will refuse the next request.
	_ = s.send(ctx, &mcp.Message{Method: mcp.MethodInitialized})
	return nil
}

// stateful reports whether the server can tell this session from others, and so can keep state in it.
func (s *Session) stateful() bool { return s.id != "" || s.postTo != nil }

// headerWith returns the header for a call. The session's own messages then carry the same injected headers.
func (s *Session) headerWith(injected http.Header) http.Header {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !maps.EqualFunc(s.injected, injected, slices.Equal) {
		s.injected, s.header = injected, nil
	}
	return s.headerLocked()
}

func (s *Session) lastHeader() http.Header {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.headerLocked()
}

func (s *Session) headerLocked() http.Header {
	if current := s.client.config(); s.header == nil || s.settings != current {
		s.settings, s.header = current, current.header(s.injected)
		if s.id != "" {
			s.header.Set(mcp.HeaderSession, s.id)
		}
		if s.revision != "" {
			s.header.Set(mcp.HeaderRevision, s.revision)
		}
	}
	return s.header
}

// send delivers a notification or a response.
func (s *Session) send(ctx context.Context, m *mcp.Message) error {
	out := post(s.lastHeader(), m)
	out.url = s.postTo
	return s.client.deliver(ctx, out)
}

// tell delivers a message whose loss the server can get over.
func (s *Session) tell(m *mcp.Message) {
	ctx, cancel := context.WithTimeout(context.Background(), courtesyTimeout)
	defer cancel()
	_ = s.send(ctx, m)
}

// request makes a request of the session's own.
func (s *Session) request(ctx context.Context, method string, params ...rawjson.Node) error {
	_, err := s.roundTrip(ctx, s.ownRequest(method, params...))
	return err
}

// release ends a call's hold on a shared session.
func (s *Session) release() {
	if s.entry != nil {
		s.entry.Release()
	}
}

// lose notes that the server does not know the session. A shared one makes way for another.
func (s *Session) lose() {
	if s.lost.Store(true); s.entry != nil {
		s.entry.Remove()
	}
}

// End ends the session after the calls under way, and tells the server, which may keep a process for it.
func (s *Session) End() { s.afterCalls(s.end) }

func (s *Session) afterCalls(stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop = stop
	s.stopIfDone()
}

// stopIfDone is called with the lock held.
func (s *Session) stopIfDone() {
	if s.stop == nil {
		return
	}
	for _, p := range s.calls {
		if mcp.MayNeedInput(p.request.Method) {
			return
		}
	}
	s.stop()
}

func (s *Session) end() {
	s.kill()
	go s.ending.Do(func() {
		defer close(s.ended)
		if <-s.ready; s.id != "" {
			ctx, cancel := context.WithTimeout(context.Background(), courtesyTimeout)
			defer cancel()
			_ = s.client.deliver(ctx, outbound{method: http.MethodDelete, header: s.lastHeader()})
		}
	})
}

// Wait returns once End has told the server.
func (s *Session) Wait() { <-s.ended }
