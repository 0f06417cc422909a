package upstream

import (
	"context"
	"errors"
	"net/http"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
)

// stream is a session's shared event stream: optional in Streamable HTTP, and the only way back in the old SSE transport.
type stream struct {
	opened chan struct{}
	ended  chan struct{}
	err    error // why it did not open; set before ended is closed
}

// openStream returns the shared stream, and opens it if there is none.
func (s *Session) openStream(ctx context.Context) (*stream, error) {
	s.mu.Lock()
	shared := s.startStream()
	s.mu.Unlock()
	select {
	case <-shared.opened:
		return shared, nil
	case <-shared.ended:
		return shared, shared.err
	case <-ctx.Done():
		return nil, Unsent(ctx.Err())
	}
}

// startStream does not wait for the stream to open. The caller holds the lock.
func (s *Session) startStream() *stream {
	if s.stream == nil {
		s.stream = &stream{opened: make(chan struct{}), ended: make(chan struct{})}
		go s.readStream(s.stream, getEvents(s.headerLocked(), ""))
	}
	return s.stream
}

func (s *Session) readStream(shared *stream, get outbound) {
	defer close(shared.ended)
	began := time.Now()
	// Some servers send no headers until their first event, so silence counts as open.
	const silence = 500 * time.Millisecond
	presumeOpen := time.AfterFunc(silence, func() { close(shared.opened) })
	response, err := s.getStream(get)
	if presumeOpen.Stop() && err == nil {
		close(shared.opened)
	}
	if shared.err = err; errors.Is(err, ErrNoStream) {
		return // and is not asked for again
	}
	if err == nil {
		s.dispatchAll(mcp.NewEventReader(response.Body, mcp.MaxResultBytes))
		_ = response.Body.Close()
	}
	s.mu.Lock()
	s.stream = nil
	s.streamEnded(time.Since(began))
	s.mu.Unlock()
}

func (s *Session) getStream(get outbound) (*http.Response, error) {
	response, err := s.client.do(s.alive, get)
	if err != nil {
		return nil, Unsent(err)
	}
	if succeeded(response) && mcp.HasType(response.Header, mcp.TypeEvents) {
		return response, nil
	}
	discard(response)
	// A 404 may mean a lost session as well as no such route. The next request finds out which.
	if failure := statusFailure(statusError{code: response.StatusCode}); failure.Cause != Protocol || response.StatusCode == http.StatusConflict {
		return nil, Unsent(failure)
	}
	return nil, &Failure{Cause: Protocol, Err: ErrNoStream}
}

func (s *Session) dispatchAll(events *mcp.EventReader) {
	_ = readEvents(events, func(m mcp.Message) bool {
		s.dispatch(nil, &m)
		return true
	})
}

// connectSSE opens the old transport's stream, whose first event says where to post. The session ends with it.
func (s *Session) connectSSE(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.kill)()
	response, err := s.client.do(s.alive, getEvents(s.lastHeader(), ""))
	if err != nil {
		return err
	}
	context.AfterFunc(s.alive, func() { _ = response.Body.Close() })
	if !succeeded(response) {
		return statusFailure(statusError{code: response.StatusCode})
	}
	events := mcp.NewEventReader(response.Body, mcp.MaxResultBytes)
	for s.postTo == nil {
		event, err := events.Next()
		if err != nil {
			return protocolFailure("the server sent no endpoint event; check that it needs transport: SSE")
		}
		if event.Type == "endpoint" {
			if s.postTo, err = sameOrigin(s.client.endpoint.Load(), string(event.Data)); err != nil {
				return err
			}
		}
	}
	shared := &stream{opened: make(chan struct{}), ended: make(chan struct{})}
	close(shared.opened)
	s.stream = shared
	go func() {
		s.dispatchAll(events)
		s.lose()
		close(shared.ended)
	}()
	return nil
}
