package bridge

import (
	"bytes"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// receive passes on one line of the process's stdout, and reports whether it was MCP.
func (s *session) receive(line []byte) bool {
	root, err := rawjson.ParseTo(bytes.Clone(line), 2)
	if err != nil {
		return false
	}
	nodes := []rawjson.Node{root}
	if root.Kind == '[' { // 2025-03-26 has batches
		nodes = root.Members()
	}
	for _, node := range nodes {
		// A JSON log line can have a "method" or an "error" too.
		message, err := mcp.MessageOf(node)
		if err != nil || !node.Get("jsonrpc").Exists() || message.IsResponse() && !message.ID.IsSet() {
			return false
		}
		message.Params, message.Result, message.Error = s.secrets.JSON(message.Params), s.secrets.Result(message.Result), s.secrets.JSON(message.Error)
		s.route(&message)
	}
	return true
}

func (s *session) route(message *mcp.Message) {
	switch {
	case message.IsResponse():
		if call := s.take(message.ID); call != nil {
			call.deliver(message)
		}
	case message.IsRequest() && message.Method == mcp.MethodPing:
		// There may be no stream to carry it. Answering from here would deadlock a process that is still writing.
		pong := mcp.Reply(message.ID, rawjson.Object(), nil)
		go s.send(s.stopping, &pong) //nolint:errcheck // it fails only if the process has ended
	default:
		if call, addressed := s.callFor(message); call != nil {
			call.deliver(message)
		} else if !addressed {
			s.offer(message)
		}
	}
}

// callFor returns the call that a request or notification from the process is about. Some messages name their call,
// and are of no use once it is over. For the rest stdio cannot say, so only a call that is alone can be meant.
func (s *session) callFor(message *mcp.Message) (found *call, addressed bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if id := message.Params.Get("_meta", mcp.MetaSubscription); id.Exists() {
		return s.calls[mcp.IDKey(id)], true
	}
	switch message.Method {
	case mcp.MethodProgress:
		return s.progress[mcp.IDKey(message.Params.Get(mcp.MetaProgress))], true
	case mcp.MethodToolsChanged, mcp.MethodPromptsChanged, mcp.MethodResourcesChanged, mcp.MethodResourceUpdated:
		return nil, false // these concern the session, even when a call caused them
	}
	for _, call := range s.calls {
		if call.kind != work {
			continue
		}
		if found != nil {
			return nil, false
		}
		found = call
	}
	return found, false
}

// offer queues a message for the GET stream. It waits for one that is slow, but not for one that may never open.
func (s *session) offer(message *mcp.Message) {
	s.mutex.Lock()
	listening := s.listeners > 0
	s.mutex.Unlock()
	if listening {
		select {
		case s.unsolicited <- message:
			return
		case <-time.After(time.Second):
		}
	}
	for {
		select {
		case s.unsolicited <- message:
			return
		default:
		}
		select {
		case <-s.unsolicited: // the oldest makes room
		default:
		}
	}
}
