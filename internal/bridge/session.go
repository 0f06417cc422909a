package bridge

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pool"
	"toolbind.dev/toolbind/internal/redact"
)

// backlog is how many messages that belong to no call wait for a GET.
const backlog = 64

// session is one process and the calls that are open in it.
type session struct {
	key sessionKey
	// owner names the binding whose conversation keeps its state here. It is empty if the session is disposable.
	owner string
	// entry is held by each call that keeps the process busy.
	entry   *pool.Entry[sessionKey, *session]
	timing  timing
	log     *slog.Logger
	secrets *redact.Secrets

	input       chan []byte
	unsolicited chan *mcp.Message
	// stopping ends when the process should exit, or has. Its cause says why.
	stopping context.Context
	cancel   context.CancelCauseFunc
	// ended is closed once the process is gone and all that it wrote is delivered. Then exit says how it went.
	ended chan struct{}
	exit  error

	mutex      sync.Mutex
	calls      map[string]*call // by id
	progress   map[string]*call // by progress token
	listeners  int
	calledTool bool
	// lastSeen is for the idle timeout. Pings and streams count for it, though not for the order of eviction.
	lastSeen time.Time
}

func newSession(key sessionKey, owner string, timing timing, log *slog.Logger) *session {
	stopping, cancel := context.WithCancelCause(context.Background())
	return &session{
		key: key, owner: owner, timing: timing, log: log, stopping: stopping, cancel: cancel,
		input: make(chan []byte), unsolicited: make(chan *mcp.Message, backlog), ended: make(chan struct{}),
		calls: map[string]*call{}, progress: map[string]*call{}, lastSeen: time.Now(),
	}
}

// send hands a message to the process. If it fails, the process never saw the message.
func (s *session) send(ctx context.Context, message *mcp.Message) error {
	if s.stopping.Err() != nil { // the select would choose at random while the input is still open
		return errNoSession()
	}
	select {
	case s.input <- message.AppendLine(make([]byte, 0, message.Size())):
		return nil
	case <-s.stopping.Done():
		return errNoSession()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// notify sends a notification or a response.
func (s *session) notify(ctx context.Context, message *mcp.Message) error {
	if message.Method != mcp.MethodCancelled { // it may cancel a ping; the end of any other call is a use by itself
		s.markUsed()
	}
	if err := s.send(ctx, message); err != nil {
		return err
	}
	if message.Method == mcp.MethodCancelled {
		// A process does not answer a cancelled call, so nothing else would end it.
		if call := s.take(message.Params.Get("requestId")); call != nil {
			close(call.cancelled)
		}
	}
	return nil
}

// failure waits for a process that is ending, and says how it did. It leaves out stderr, which can hold the server's
// secrets, since this text ends up in an MCPServer's status.
func (s *session) failure() error {
	<-s.ended
	return refuse(http.StatusBadGateway, "%v", s.exit)
}

// listen counts a GET stream until the returned function is called.
func (s *session) listen() (done func()) {
	count := func(change int) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.listeners += change
		s.lastSeen = time.Now()
	}
	count(1)
	return func() { count(-1) }
}

// keepAlive puts off the idle timeout, and reports whether the session is still live.
func (s *session) keepAlive() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.lastSeen = time.Now()
	return s.stopping.Err() == nil
}

// markUsed makes the session the last in line for eviction.
func (s *session) markUsed() {
	if s.entry.Hold() {
		s.entry.Release()
	}
}

// usage is what decides whether a session may be stopped.
type usage struct {
	busy       bool // it is working on a call
	watched    bool // somebody waits for its notifications
	calledTool bool // it has carried a tools/call, so it may hold state
	lastSeen   time.Time
}

func (s *session) usage() usage {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	use := usage{watched: s.listeners > 0, calledTool: s.calledTool, lastSeen: s.lastSeen}
	for _, call := range s.calls {
		use.watched = use.watched || call.kind == subscription
		use.busy = use.busy || call.keepsBusy()
	}
	return use
}
