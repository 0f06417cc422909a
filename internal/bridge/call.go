package bridge

import (
	"net/http"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// callKind sorts requests by what they mean for their process.
type callKind int

const (
	// work is any request that is none of the others.
	work callKind = iota
	// handshake does no work, so a process that dies on it has certainly done none.
	handshake
	// subscription stays open only to carry notifications.
	subscription
	// ping is no use of the process, which may never answer it.
	ping
)

func kindOf(method string) callKind {
	switch method {
	case mcp.MethodInitialize, mcp.MethodDiscover:
		return handshake
	case mcp.MethodListen:
		return subscription
	case mcp.MethodPing:
		return ping
	default:
		return work
	}
}

// call is a request that the process has not answered yet.
type call struct {
	id rawjson.Node
	// key and progressKey are the id and the progress token, as mcp.IDKey gives them.
	key, progressKey string
	kind             callKind
	// holdsEntry is true if the call holds its session's entry in the pool.
	holdsEntry bool
	// messages is unbuffered, so that a process is no faster than its caller and all is delivered before it ends.
	messages chan *mcp.Message
	// left is closed when the caller stops reading, and cancelled when it withdraws the request.
	left, cancelled chan struct{}
}

func (c *call) keepsBusy() bool { return c.kind == work || c.kind == handshake }

func (c *call) deliver(message *mcp.Message) {
	select {
	case c.messages <- message:
	case <-c.left:
	}
}

func (s *session) begin(request *mcp.Message) (*call, error) {
	c := &call{
		id: request.ID, key: mcp.IDKey(request.ID), progressKey: mcp.IDKey(request.Params.Get("_meta", mcp.MetaProgress)),
		kind: kindOf(request.Method), messages: make(chan *mcp.Message), left: make(chan struct{}), cancelled: make(chan struct{}),
	}
	c.holdsEntry = c.keepsBusy() && s.entry.Hold()
	if !s.addCall(c, request.Method) {
		s.release(c)
		return nil, refuse(http.StatusBadRequest, "a request needs an id that is not null and that no open request has")
	}
	return c, nil
}

func (s *session) addCall(c *call, method string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if c.key == "" || s.calls[c.key] != nil {
		return false
	}
	s.calls[c.key] = c
	if c.progressKey != "" {
		s.progress[c.progressKey] = c
	}
	s.calledTool = s.calledTool || method == mcp.MethodCallTool
	return true
}

// leave is the caller's last step. The process is told to cancel a call that is still open: at once for a ping or
// without sessions, and otherwise if it is neither answered nor cancelled in time. Until then it is busy.
func (s *session) leave(c *call) {
	close(c.left)
	s.mutex.Lock()
	open := s.calls[c.key] == c
	s.lastSeen = time.Now()
	s.mutex.Unlock()
	if !open {
		return
	}
	wait := s.timing.abandoned
	if s.key.sessionless || c.kind == ping {
		wait = 0
	}
	time.AfterFunc(wait, func() {
		if s.finish(c) {
			params := rawjson.Object(c.id.As("requestId"), rawjson.String("the caller has gone").As("reason"))
			_ = s.send(s.stopping, &mcp.Message{Method: mcp.MethodCancelled, Params: params}) // or the process has, too
		}
	})
}

// take finishes the call with this id and returns it, or nil if there is none.
func (s *session) take(id rawjson.Node) *call {
	s.mutex.Lock()
	c := s.calls[mcp.IDKey(id)]
	s.mutex.Unlock()
	if c == nil || !s.finish(c) {
		return nil
	}
	return c
}

// finish closes a call, and reports whether it was still open.
func (s *session) finish(c *call) bool {
	s.mutex.Lock()
	open := s.calls[c.key] == c
	if open {
		delete(s.calls, c.key)
		if s.progress[c.progressKey] == c {
			delete(s.progress, c.progressKey)
		}
		s.lastSeen = time.Now()
	}
	s.mutex.Unlock()
	if open {
		s.release(c)
	}
	return open
}

// release must not run under the session's lock, which eviction takes under the pool's.
func (s *session) release(c *call) {
	if c.holdsEntry {
		s.entry.Release()
	}
}
