package upstream

import (
	"context"
	"net/http"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// A private session belongs to one conversation. The client never replaces it, and keeps it alive until its owner ends it.
const (
	pingEvery   = time.Minute
	pingTimeout = 15 * time.Second
	// firstReopen is the wait before a stream that has ended is opened again. It doubles, up to pingEvery.
	firstReopen = 50 * time.Millisecond
	// A stream costs more than all the rest of a session, and is only needed to answer pings. So only this many sessions
	// keep one until the server is seen to send any.
	maxQuietStreams = 256
	// Each replica that takes a session over numbers its requests from a new multiple of this, so that none is repeated.
	idsPerHolder = 1 << 22
)

// SessionState is what another replica needs to go on in a session. It is stored, and its id and header are secret.
type SessionState struct {
	// ID is empty for the old SSE transport, whose session ends with its connection.
	ID           string      `json:"id,omitempty"`
	Revision     string      `json:"revision"`
	Capabilities string      `json:"capabilities"`
	Logging      bool        `json:"logging,omitzero"`
	Header       http.Header `json:"header,omitempty"`
}

// Open starts a private session for an owner, which names a binding. The session is nil if the server issues none.
func (c *Client) Open(ctx context.Context, call *Call, owner string) (*Session, error) {
	s, err := c.connect(ctx, call, func(ctx context.Context, call *Call) (*Session, error) {
		basic := call.Features.Filter(rawjson.Raw([]byte(`{"elicitation":{},"sampling":{},"roots":{}}`)))
		s := c.newSession(basic.Merge(call.Capabilities), call.Header)
		go s.start(owner)
		if err := s.await(ctx); err != nil {
			s.End()
			return nil, err
		}
		return s, nil
	})
	switch {
	case err != nil:
		return nil, Hide(c.secrets.get(), Unsent(err))
	case s == nil:
	case !s.stateful():
		s.End()
	default:
		s.greeting = rawjson.Node{}
		s.keep()
		return s, nil
	}
	return nil, nil
}

// Resume goes on in a session that earlier replicas have held. It returns nil if the session cannot move.
func (c *Client) Resume(state SessionState, holders int) *Session {
	if state.ID == "" {
		return nil
	}
	s := c.newSession(rawjson.Raw([]byte(state.Capabilities)), state.Header)
	s.id, s.revision, s.logging, s.rootsVersion = state.ID, state.Revision, state.Logging, rootsStale
	s.lastID.Store(int64(holders) * idsPerHolder)
	close(s.ready)
	s.keep()
	return s
}

// State returns what Resume takes.
func (s *Session) State() SessionState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return SessionState{ID: s.id, Revision: s.revision, Capabilities: string(s.capabilities.Bytes()), Logging: s.logging, Header: s.injected}
}

// Exchange is Client.Exchange in this session. If the server has lost it, the call is not sent again.
func (s *Session) Exchange(ctx context.Context, call *Call, notify mcp.Notify) (result rawjson.Node, err error) {
	if call.resumesParked() {
		result, err = s.client.unpark(ctx, call, notify)
	} else {
		result, err = s.exchange(ctx, call, notify)
	}
	return s.client.forAgent(call, result, err)
}

// Lost reports whether the session is known to be gone.
func (s *Session) Lost() bool { return s.lost.Load() || s.client.open.Err() != nil }

// Detach leaves the session to another replica, after the calls under way.
func (s *Session) Detach() { s.afterCalls(s.kill) }

// keep starts to keep the session alive.
func (s *Session) keep() {
	s.mu.Lock()
	s.keeper, s.reopenAfter = time.AfterFunc(pingEvery, s.keepAlive), firstReopen
	s.mu.Unlock()
	context.AfterFunc(s.alive, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.keeper.Stop(); s.keepsStream {
			s.client.streams.Add(-1)
		}
	})
	s.keepStream()
}

func (s *Session) keepAlive() {
	ctx, cancel := context.WithTimeout(s.alive, pingTimeout)
	defer cancel()
	s.mu.Lock()
	busy := len(s.calls) > 0
	s.mu.Unlock()
	if !busy {
		_ = s.probe(ctx) // a loss shows in Lost
	}
	if s.Lost() || s.alive.Err() != nil {
		return
	}
	s.mu.Lock()
	s.keeper.Reset(pingEvery)
	s.mu.Unlock()
	s.keepStream()
}

func (s *Session) keepStream() {
	c := s.client
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.keepsStream && s.alive.Err() == nil && (c.pinged.Load() || c.streams.Load() < maxQuietStreams) {
		s.keepsStream = true
		c.streams.Add(1)
	}
	if s.keepsStream {
		s.startStream()
	}
}

// streamEnded brings the next probe forward: the server may have restarted, or an earlier replica may still have had
// the stream. The caller holds the lock.
func (s *Session) streamEnded(lasted time.Duration) {
	if s.keeper == nil || s.alive.Err() != nil {
		return
	}
	if lasted > pingEvery {
		s.reopenAfter = firstReopen
	}
	s.keeper.Reset(s.reopenAfter)
	s.reopenAfter = min(2*s.reopenAfter, pingEvery)
}
