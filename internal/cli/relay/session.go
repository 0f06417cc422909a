package relay

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const closeTimeout = 2 * time.Second

// session is what HTTP adds to the revisions that begin with initialize: an id, and a stream for what answers no
// request. A stdio client knows of neither, so it cannot start again when the gateway forgets the id; session does.
type session struct {
	endpoint *Endpoint
	// unprompted gets the messages that answer no request. If it is nil, no stream is opened for them.
	unprompted func(rawjson.Node)

	mu         sync.Mutex
	initialize []byte
	// current is nil until a handshake succeeds.
	current *gatewaySession
	// calledIn is where the client believes that its tool calls run. It stays behind current until the client is told.
	calledIn   *gatewaySession
	stopStream context.CancelFunc
}

// gatewaySession is one session id at the gateway.
type gatewaySession struct {
	header http.Header
	// toolCalls counts those that have been sent with this id, less those that the gateway certainly did not take.
	toolCalls atomic.Int64
}

// open sends the client's initialize request. The session's stream lasts as long as ctx.
func (s *session) open(ctx context.Context, initialize []byte, deliver func(rawjson.Node)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.initialize, s.calledIn = initialize, nil // a client that starts again expects no state
	return s.handshake(ctx, deliver)
}

func (s *session) handshake(ctx context.Context, deliver func(rawjson.Node)) error {
	response, err := s.endpoint.do(ctx, http.MethodPost, nil, s.initialize)
	if err != nil {
		return err
	}
	return receive(response, func(message rawjson.Node) {
		if revision := message.Get("result", "protocolVersion").Text(); revision != "" {
			s.current = &gatewaySession{header: http.Header{mcp.HeaderRevision: {revision}, mcp.HeaderSession: response.Header[mcp.HeaderSession]}}
			if s.stopStream == nil && s.unprompted != nil {
				ctx, s.stopStream = context.WithCancel(ctx)
				go s.listen(ctx)
			}
		}
		deliver(message)
	})
}

func (e *Endpoint) sendInitialized(ctx context.Context, header http.Header) error {
	return e.send(ctx, http.MethodPost, header, (&mcp.Message{Method: mcp.MethodInitialized}).Append(nil), func(rawjson.Node) {})
}

// send makes one request in the session. A 404 means that it did not run, so it goes again in a new session.
func (s *session) send(ctx context.Context, method string, body []byte, deliver func(rawjson.Node)) error {
	header := s.header()
	if err := s.endpoint.send(ctx, method, header, body, deliver); !isForgotten(header, err) {
		return err
	}
	if err := s.renew(ctx, header); err != nil {
		return err
	}
	return s.endpoint.send(ctx, method, s.header(), body, deliver)
}

// isForgotten reports whether the gateway refused a request because it does not know the session in its header.
func isForgotten(header http.Header, err error) bool {
	return errors.Is(err, errNotFound) && header.Get(mcp.HeaderSession) != ""
}

// header returns what each request in the session carries, or nil if there is no session.
func (s *session) header() http.Header {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		return nil
	}
	return s.current.header
}

func (s *session) renew(ctx context.Context, forgotten http.Header) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.header.Get(mcp.HeaderSession) != forgotten.Get(mcp.HeaderSession) {
		return nil // another request has done it
	}
	_, err := resultOf(ctx, s.handshake)
	if err == nil {
		err = s.endpoint.sendInitialized(ctx, s.current.header)
	}
	return notSent(err)
}

// notSent rewords the failure of a handshake, which must not say that the request after it may have run.
func notSent(err error) error {
	if errors.Is(err, ErrInterrupted) {
		return errors.New("the gateway's answer was cut off while a session was being opened, so the request was not sent; try again")
	}
	return err
}

func (s *session) listen(ctx context.Context) {
	keepOpen(ctx, func() error { return s.send(ctx, http.MethodGet, nil, s.unprompted) })
}

// close ends the session, if there is one.
func (s *session) close(ctx context.Context) {
	header := s.header()
	if header == nil {
		return
	}
	if s.stopStream != nil {
		s.stopStream()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if response, err := s.endpoint.do(ctx, http.MethodDelete, header, nil); err == nil {
		_ = response.Body.Close()
	}
}
