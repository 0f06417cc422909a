package agent

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"encoding/json/v2"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pool"
	"toolbind.dev/toolbind/internal/rawjson"
)

const sessionPurpose = "session/v1"

// sessionSeal is the content of a session id. It is all that a replica needs to adopt the session.
type sessionSeal struct {
	Home         string `json:"h"`
	Capabilities string `json:"c,omitempty"`
}

// session is what a replica knows of an old agent's session.
type session struct {
	id, owner, home string
	capabilities    rawjson.Node
	entry           *pool.Entry[string, *session]

	mu       sync.Mutex
	ended    bool
	logLevel string
	roots    string
	// calls and subscriptions are by request id and by URI.
	calls         map[string]context.CancelFunc
	subscriptions map[string]*subscription
	stream        *standalone
	// caller has the newest token, for subscriptions that outlast the one they began with.
	caller Caller
}

// newSessionID keeps no state: many clients open a session for each call.
func (in *inbound) newSessionID(capabilities rawjson.Node) (string, error) {
	capabilities, err := askable(capabilities)
	if err != nil {
		return "", err
	}
	content := sessionSeal{Home: in.home}
	if len(capabilities.Members()) > 0 {
		content.Capabilities = string(capabilities.Bytes())
	}
	plain, err := json.Marshal(content)
	return in.Keys().SealText(sessionPurpose, plain, []byte(in.caller.Owner)), err
}

// holdSession returns the caller's session with this id, or nil if there is none. It must be released.
func (in *inbound) holdSession(id string) *session {
	s := in.sessions.hold(id, func() *session {
		var content sessionSeal
		plain, err := in.Keys().OpenText(sessionPurpose, id, []byte(in.caller.Owner))
		if err != nil || json.Unmarshal(plain, &content) != nil {
			return nil
		}
		return &session{
			id: strings.Clone(id), owner: in.caller.Owner, home: content.Home,
			capabilities: rawjson.Raw([]byte(content.Capabilities)), roots: rand.Text(),
		}
	})
	if s == nil {
		return nil
	}
	s.mu.Lock()
	usable := !s.ended && s.owner == in.caller.Owner
	if usable && len(s.subscriptions) > 0 {
		s.caller = in.caller
	}
	s.mu.Unlock()
	if !usable {
		in.sessions.release(s)
		return nil
	}
	return s
}

// begin registers a request until finish, so that the agent can cancel it.
func (s *session) begin(id rawjson.Node, r *Request, cancel context.CancelFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Capabilities, r.LogLevel, r.Roots = s.capabilities, s.logLevel, s.roots
	if s.calls == nil {
		s.calls = map[string]context.CancelFunc{}
	}
	s.calls[mcp.IDKey(id)] = cancel
}

func (s *session) finish(id rawjson.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, mcp.IDKey(id))
}

// notified acts on a notification from the agent.
func (s *session) notified(m *mcp.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.Method {
	case mcp.MethodCancelled:
		if cancel := s.calls[mcp.IDKey(m.Params.Get("requestId"))]; cancel != nil {
			cancel()
		}
	case mcp.MethodRootsChanged:
		s.roots = rand.Text()
	}
}

func (s *session) setLogLevel(level string) error {
	if mcp.Severity(level) < 0 {
		return errLogLevel()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logLevel = strings.Clone(level)
	return nil
}

func (s *session) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}

// end stops all that the session has under way.
func (s *session) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	for _, cancel := range s.calls {
		cancel()
	}
	for _, sub := range s.subscriptions {
		sub.cancel()
	}
	if s.stream != nil {
		s.stream.cancel()
	}
}
