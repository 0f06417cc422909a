package agent

import (
	"context"
	"net/http"
	"strings"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	maxSubscriptions = 256
	// abandonedAfter is how often a subscription checks that its agent still has a stream to get updates on.
	abandonedAfter = 10 * time.Minute
	relistenAfter  = 2 * time.Second
)

// standalone is the stream that an old agent opens with GET, for notifications that belong to no request.
type standalone struct {
	*responder
	cancel context.CancelFunc
}

type subscription struct{ cancel context.CancelFunc }

// sessionResource serves GET and DELETE.
func (in *inbound) sessionResource() {
	s := in.holdSession(in.request.Header.Get(mcp.HeaderSession))
	if s == nil {
		in.rejectSession(rawjson.Node{})
		return
	}
	defer in.sessions.release(s)
	switch {
	case in.servedElsewhere(s.home, &mcp.Message{}):
	case in.request.Method == http.MethodDelete:
		in.sessions.end(s)
		in.caller.EndSession(context.WithoutCancel(in.request.Context()), s.id)
		in.w.WriteHeader(http.StatusNoContent)
	case !in.canStream:
		in.reject(http.StatusNotAcceptable, rawjson.Node{}, mcp.Errorf(mcp.CodeInvalidRequest, "set Accept: %s", mcp.TypeEvents))
	default:
		in.serveStandalone(s)
	}
}

func (in *inbound) serveStandalone(s *session) {
	ctx, cancel := context.WithCancel(in.request.Context())
	defer cancel()
	stream := &standalone{&in.responder, cancel}
	s.mu.Lock()
	if s.stream != nil { // the agent has given up on it, though its connection may not show that yet
		s.stream.cancel()
	}
	s.stream = stream
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.stream == stream {
			s.stream = nil
		}
	}()
	go in.keepAlive(ctx)
	yes := rawjson.Bool(true)
	lists := rawjson.Object(yes.As("toolsListChanged"), yes.As("promptsListChanged"), yes.As("resourcesListChanged"))
	opened := false
	err := s.listen(ctx, in.caller, lists, func() {
		opened = true
		in.beat()
	})
	// An open stream just ends, since an error without an id breaks some clients. They learn the cause when they return.
	if err != nil && !opened {
		in.reject(http.StatusServiceUnavailable, rawjson.Node{}, err)
	}
}

// listen runs a subscriptions/listen whose notifications go to the session's standalone stream, if one is open.
func (s *session) listen(ctx context.Context, caller Caller, filter rawjson.Node, acknowledged func()) error {
	r := &Request{Connection: ctx, Session: s.id, Detached: filter.Get(mcp.FilterURIs).Exists(),
		Method: mcp.MethodListen, Params: rawjson.Object(filter.As("notifications")), Capabilities: s.capabilities}
	s.mu.Lock()
	r.Roots = s.roots
	s.mu.Unlock()
	_, err := caller.Exchange(ctx, r, func(method string, params rawjson.Node) {
		if method == mcp.MethodAcknowledged {
			acknowledged()
		} else if stream := s.standalone(); stream != nil {
			stream.send(&mcp.Message{Method: method, Params: params})
		}
	})
	return err
}

func (s *session) standalone() *standalone {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream
}

// subscribe starts a listen for one resource, and returns once that is acknowledged.
func (in *inbound) subscribe(s *session, uri string) error {
	uri = strings.Clone(uri)
	ctx, cancel := context.WithCancel(context.Background())
	sub := &subscription{cancel}
	if added, err := s.addSubscription(uri, sub, in.caller); !added {
		cancel()
		return err
	}
	started, all := make(chan error, 1), in.sessions
	all.hold(s.id, nil)
	go func() {
		defer all.release(s)
		defer s.unsubscribe(uri, sub)
		s.follow(ctx, uri, started)
	}()
	go s.abandon(ctx, cancel)
	return <-started
}

// follow listens for a resource's updates. Once that has worked it listens again whenever it is cut off, since the
// agent would never know that it should.
func (s *session) follow(ctx context.Context, uri string, started chan<- error) {
	filter := rawjson.Object(rawjson.Array(rawjson.String(uri)).As(mcp.FilterURIs))
	for acknowledged := false; ctx.Err() == nil || !acknowledged; {
		s.mu.Lock()
		caller := s.caller
		s.mu.Unlock()
		err := s.listen(ctx, caller, filter, func() {
			if !acknowledged {
				acknowledged = true
				started <- nil
			}
		})
		if !acknowledged {
			started <- err
			return
		}
		_ = pause.For(ctx, relistenAfter)
	}
}

// abandon cancels a subscription whose agent has no stream to get updates on.
func (s *session) abandon(ctx context.Context, cancel context.CancelFunc) {
	for ticks := time.Tick(abandonedAfter); ; {
		select {
		case <-ticks:
			if s.standalone() == nil {
				cancel()
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) addSubscription(uri string, sub *subscription, caller Caller) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.subscriptions[uri] != nil:
		return false, nil
	case len(s.subscriptions) >= maxSubscriptions:
		return false, mcp.Errorf(mcp.CodeInvalidRequest, "a session can subscribe to %d resources; unsubscribe from some", maxSubscriptions)
	case s.subscriptions == nil:
		s.subscriptions = map[string]*subscription{}
	}
	s.subscriptions[uri], s.caller = sub, caller
	return true, nil
}

// unsubscribe ends the subscription to uri; if only is set, then only that one and not a later one.
func (s *session) unsubscribe(uri string, only *subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sub := s.subscriptions[uri]; sub != nil && (only == nil || sub == only) {
		sub.cancel()
		delete(s.subscriptions, uri)
	}
}
