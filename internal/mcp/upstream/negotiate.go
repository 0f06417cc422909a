package upstream

import (
	"context"
	"errors"
)

// The two kinds of revision that a server may speak.
const (
	protocolUnknown int32 = iota
	// protocolSessions is any revision that starts with initialize.
	protocolSessions
	// protocolStateless is 2026-07-28.
	protocolStateless
)

// connect returns the session that open gives, or nil if the server speaks 2026-07-28. The first time, it finds out
// which by trying the start of each.
func (c *Client) connect(ctx context.Context, call *Call, open func(context.Context, *Call) (*Session, error)) (*Session, error) {
	order := []int32{protocolStateless, protocolSessions}
	known := c.protocol.Load()
	switch transport := c.config().Transport; {
	case known == protocolStateless:
		return nil, nil
	case transport == SSE:
		return open(ctx, call)
	case known == protocolSessions, transport == Bridge: // some stdio servers die of any request before initialize
		order = []int32{protocolSessions, protocolStateless}
	}
	var reported error
	for _, candidate := range order {
		var s *Session
		var err error
		if candidate == protocolSessions {
			s, err = open(ctx, call)
		} else if _, err = c.discover(ctx, call); err == nil {
			c.sessionless.Store(true)
		}
		if err == nil || errors.Is(err, ErrNeedsSession) {
			c.protocol.Store(candidate)
			return s, err
		}
		if reported == nil || candidate == protocolSessions {
			reported = err
		}
		if failure, ok := errors.AsType[*Failure](err); ok && failure.Cause == Unreachable && !failure.Sent || candidate == known && shutOut(err) {
			return nil, reported
		}
	}
	c.forget()
	return nil, reported
}

// forget makes the next call start afresh, since the server may have been replaced by another.
func (c *Client) forget() {
	c.protocol.Store(protocolUnknown)
	c.endpoint.Store(c.config().URL)
}
