package relay

import (
	"context"
	"errors"
	"net/http"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
)

// lossDelay holds back SessionLost, so that the calls which a client makes side by side all get it.
const lossDelay = 250 * time.Millisecond

// sendToolCall is send for a tools/call. Earlier calls may have left state at a server, which goes with the gateway's
// session. So the first call after that is lost is not sent, and its error is an *mcp.Refusal.
func (s *session) sendToolCall(ctx context.Context, body []byte, deliver func(rawjson.Node)) error {
	for renewed := false; ; renewed = true {
		in, lost := s.beginToolCall()
		if lost {
			return s.reportLoss(ctx, in)
		}
		err := s.endpoint.send(ctx, http.MethodPost, in.header, body, deliver)
		if errors.Is(err, errNotFound) || errors.Is(err, ErrUnreachable) || errors.Is(err, ErrDenied) {
			in.toolCalls.Add(-1)
		}
		if renewed || !isForgotten(in.header, err) {
			return err
		}
		if err := s.renew(ctx, in.header); err != nil {
			return err
		}
		// This is checked here too, since a slow 404 can come after another call has told the client.
		if in.toolCalls.Load() > 0 {
			return s.reportLoss(ctx, in)
		}
	}
}

// beginToolCall counts a call in the current session and returns that, unless there is a lost one to report.
func (s *session) beginToolCall() (in *gatewaySession, lost bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calledIn != nil && s.calledIn != s.current && s.calledIn.toolCalls.Load() > 0 {
		return s.calledIn, true
	}
	s.calledIn = s.current
	s.current.toolCalls.Add(1)
	return s.current, false
}

func (s *session) reportLoss(ctx context.Context, lost *gatewaySession) error {
	// A cancelled call gets no answer, so the next one must tell the client.
	if err := pause.For(ctx, lossDelay); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calledIn == lost {
		s.calledIn = nil
	}
	return mcp.Refuse(mcp.SessionLost, "This call was not sent. The session with the gateway was lost, and with it whatever "+
		"earlier calls set up at its servers. The next call starts afresh, so set up again what it depends on.")
}
