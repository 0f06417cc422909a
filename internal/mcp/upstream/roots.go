package upstream

import (
	"context"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pause"
)

// An old server asks for roots after initialize and after each notification of a change, and keeps the answer. Toolbind
// can ask an agent only during a call, so that call waits until the server has the answer.

// rootsPause is the time that a server gets to ask for roots, and then to apply them. MCP acknowledges neither step.
const rootsPause = 100 * time.Millisecond

// These values of Session.rootsVersion are no agent's.
const (
	// rootsNew is a new session's. Its server needs no notification.
	rootsNew   = "new"
	rootsStale = "stale"
)

// updateRoots returns once the server has read the agent's current roots, or has shown no interest in them.
func (s *Session) updateRoots(ctx context.Context, version string, a *asking) {
	s.mu.Lock()
	known, requests := s.rootsVersion, s.rootsRequests.Load()-int64(len(s.roots))
	if known != version {
		s.rootsVersion = rootsStale
	}
	s.mu.Unlock()
	if known == version {
		return
	}
	if known != rootsNew {
		_ = s.send(ctx, &mcp.Message{Method: mcp.MethodRootsChanged}) // if this fails, so does the call
	}
	_ = s.ping(ctx) // a busy server has then seen the notification
	_ = pause.For(ctx, rootsPause)
	switch {
	case a.asked.Load():
		select {
		case answered := <-a.answered:
			if !answered || pause.For(ctx, rootsPause) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	case s.rootsRequests.Load() != requests: // another call has the question, and may never bring an answer
		_ = pause.For(ctx, rootsPause)
		return
	}
	s.setRootsVersion(version)
}

func (s *Session) setRootsVersion(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rootsVersion = version
}
