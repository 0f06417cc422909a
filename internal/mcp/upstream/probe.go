package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// A server that has lost a session and a tool that has acted and then failed can answer with the same status and the
// same words. They are told apart by a probe: a second request that can do no harm.

// doubtful reports whether an answer may mean that the server does not know the session or the revision.
func doubtful(err error) bool {
	if rpcErr, ok := errors.AsType[*mcp.Error](err); ok {
		return rpcErr.Code != mcp.CodeInvalidParams && rpcErr.Code != mcp.CodeMethodNotFound
	}
	return statusOf(err) != 0 && !shutOut(err)
}

// shutOut reports whether an answer is about the credential or the server's load, and so says nothing of its protocol.
func shutOut(err error) bool {
	switch statusOf(err) {
	case http.StatusUnauthorized, http.StatusProxyAuthRequired, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// sameAnswer reports whether two requests were refused alike, so that the refusal was not about what either asked for.
func sameAnswer(a, b error) bool {
	if first, ok := errors.AsType[*mcp.Error](a); ok {
		second, ok := errors.AsType[*mcp.Error](b)
		return ok && first.Code == second.Code && first.Message == second.Message
	}
	first, ok := errors.AsType[statusError](a)
	return ok && errors.Is(b, first)
}

// turnedAway returns the error of a call whose probe was refused as well. A gated call is never taken to have been
// turned away, since the server may have acted before it lost its session.
func turnedAway(call *Call, answer, probe error) error {
	if call.Once || !sameAnswer(answer, probe) {
		return answer
	}
	if status, ok := errors.AsType[statusError](answer); ok {
		return &Failure{Cause: Protocol, Err: fmt.Errorf("%w: %w", ErrTurnedAway, status)}
	}
	return &Failure{Cause: Protocol, Err: ErrTurnedAway}
}

// probe returns nil if the server serves the session, and else its answer. It notes a loss.
func (s *Session) probe(ctx context.Context) error {
	if s.ping(ctx) == nil {
		return nil
	}
	err := s.listTools(ctx)
	if doubtful(err) && (statusOf(err) == http.StatusNotFound || !s.stateful() || s.freshStartWorks(ctx) && doubtful(s.listTools(ctx))) {
		s.lose()
	}
	return err
}

func (s *Session) ping(ctx context.Context) error {
	const within = 3 * time.Second // some servers refuse a ping, and some ignore it
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	return s.request(ctx, mcp.MethodPing)
}

// freshStartWorks reports whether the server serves a newcomer. If it does and still refuses this session, it has
// lost that.
func (s *Session) freshStartWorks(ctx context.Context) bool {
	c, injected := s.client, s.State().Header
	fresh := c.newSession(rawjson.Node{}, injected)
	defer fresh.End()
	go fresh.start("")
	if fresh.await(ctx) == nil {
		return fresh.listTools(ctx) == nil
	}
	_, err := c.discover(ctx, &Call{Header: injected})
	return err == nil
}

// Check makes sure that the server would take a call in this session. If it has lost that, the error is ErrTurnedAway.
func (s *Session) Check(ctx context.Context, call *Call) error {
	s.headerWith(call.Header)
	switch err := s.probe(ctx); {
	case s.lost.Load():
		return &Failure{Cause: Protocol, Err: ErrTurnedAway}
	case err != nil:
		return Hide(s.client.secrets.get(), Unsent(err))
	}
	return nil
}

func (s *Session) listTools(ctx context.Context) error {
	if err := s.request(ctx, mcp.MethodListTools); !mcp.HasCode(err, mcp.CodeMethodNotFound) {
		return err
	}
	return nil
}

// diagnose returns the error of a call in a session, after a probe if that may mean a loss.
func (s *Session) diagnose(ctx context.Context, call *Call, answer error) error {
	if !doubtful(answer) {
		return answer
	}
	if refusal := s.probe(ctx); refusal != nil && s.lost.Load() {
		return turnedAway(call, answer, refusal)
	}
	return answer
}

// diagnoseStateless is diagnose for 2026-07-28. There, the server may have been replaced by an older one.
func (c *Client) diagnoseStateless(ctx context.Context, call *Call, answer error) error {
	if !doubtful(answer) {
		return answer
	}
	if _, err := c.discover(ctx, call); err == nil {
		return answer
	}
	_, refusal := c.callStateless(ctx, harmless(mcp.MethodListTools, call), nil)
	if !doubtful(refusal) {
		return answer
	}
	c.forget()
	return turnedAway(call, answer, refusal)
}
