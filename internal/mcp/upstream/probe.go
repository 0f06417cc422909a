package upstream

import (
	"context"
	"errors"
	"net/http"

	"toolbind.dev/toolbind/internal/mcp"
)

// A server that has lost a session and a tool that has acted and then failed can answer with the same status and the
// same words. They are told apart by a probe: a second request that can do no harm.

// doubtful reports whether an answer may mean that the server does not know the session or the revision.
func doubtful(err error) bool {
	if rpcErr, ok := errors.AsType[*mcp.Error](err); ok {
		return rpcErr.Code != mcp.CodeInvalidParams && rpcErr.Code != mcp.CodeMethodNotFound
	}
	switch statusOf(err) {
	case 0, http.StatusUnauthorized, http.StatusProxyAuthRequired, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return false
	}
	return true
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
	return &Failure{Cause: Protocol, Err: errors.Join(errStale, errors.New(answer.Error()))}
}

// probe finds out whether the server still knows the session. Unless it does, the error is its answer.
func (s *session) probe(ctx context.Context) (lost bool, err error) {
	if err = s.request(ctx, mcp.MethodPing); err == nil {
		return false, nil
	}
	if _, answered := errors.AsType[*mcp.Error](err); answered || doubtful(err) { // some servers have no ping
		err = s.listTools(ctx)
	}
	if !doubtful(err) {
		return false, err
	}
	if statusOf(err) == http.StatusNotFound || (!s.hasID() && s.postTo == nil) {
		return true, err
	}
	// Any other refusal is about this session only if a fresh start is served.
	fresh := &Call{Header: s.injected}
	if _, refused := s.client.discover(ctx, fresh); refused == nil {
		s.client.forget()
		return true, err
	}
	control := s.client.startSession(fresh)
	defer func() { go control.end() }()
	select {
	case <-control.ready:
		return control.err == nil && control.listTools(ctx) == nil, err
	case <-ctx.Done():
		return false, err
	}
}

func (s *session) listTools(ctx context.Context) error {
	if err := s.request(ctx, mcp.MethodListTools); !mcp.HasCode(err, mcp.CodeMethodNotFound) {
		return err
	}
	return nil
}

// diagnose returns the error of a call in a session, and retires the session if the server has lost it.
func (s *session) diagnose(ctx context.Context, call *Call, answer error) error {
	if !doubtful(answer) {
		return answer
	}
	lost, refusal := s.probe(ctx)
	if !lost {
		return answer
	}
	s.client.sessions.retire(s)
	return turnedAway(call, answer, refusal)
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

// Check makes sure that the server would take a call, and renews the call's session if the server has lost it. A gated
// call gets this before its claim, because it is never sent again.
func (c *Client) Check(ctx context.Context, call *Call) error {
	spoken, err := c.negotiate(ctx, call)
	for renewed := false; err == nil && spoken == eraSessions; renewed = true {
		var s *session
		if s, err = c.session(ctx, call); err != nil {
			break
		}
		var lost bool
		if lost, err = s.probe(ctx); lost {
			c.sessions.retire(s)
		}
		if c.sessions.release(s); !lost || renewed {
			break
		}
		err = nil
	}
	if err != nil {
		return Unsent(err)
	}
	return nil
}
