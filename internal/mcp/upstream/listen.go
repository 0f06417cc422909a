package upstream

import (
	"context"
	"errors"
	"slices"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// listener is one subscriptions/listen on a session.
type listener struct {
	filter rawjson.Node
	uris   []string
	notify mcp.Notify
}

// listen serves subscriptions/listen from the shared stream and resources/subscribe. It returns when the stream ends.
func (s *Session) listen(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	filter := call.Params.Get("notifications")
	// The probe finds out whether the server still knows the session, which the stream's status cannot tell.
	if err := s.Check(ctx, call); errors.Is(err, ErrTurnedAway) {
		return rawjson.Node{}, err
	}
	shared, err := s.openStream(ctx)
	if err != nil {
		return rawjson.Node{}, err
	}
	l := &listener{filter: filter, notify: notify}
	for _, uri := range filter.Get(mcp.FilterURIs).Members() {
		l.uris = append(l.uris, uri.Text())
	}
	defer s.unsubscribe(ctx, l)
	if err := s.subscribe(ctx, l); err != nil {
		return rawjson.Node{}, err
	}
	notify(mcp.MethodAcknowledged, rawjson.Object(filter.As("notifications")))
	select {
	case <-shared.ended:
		return rawjson.Object(), shared.err
	case <-ctx.Done():
		return rawjson.Node{}, broken(ctx.Err())
	}
}

func (s *Session) subscribe(ctx context.Context, l *listener) error {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	s.mu.Lock()
	s.listeners[l] = struct{}{}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	for _, uri := range l.uris {
		if err := s.request(ctx, mcp.MethodSubscribe, rawjson.String(uri).As("uri")); err != nil {
			return err
		}
	}
	return nil
}

// unsubscribe keeps the resources that another listener wants.
func (s *Session) unsubscribe(ctx context.Context, l *listener) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	s.mu.Lock()
	delete(s.listeners, l)
	unwanted := slices.Clone(l.uris)
	for other := range s.listeners {
		unwanted = slices.DeleteFunc(unwanted, func(uri string) bool { return slices.Contains(other.uris, uri) })
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), courtesyTimeout)
	defer cancel()
	for _, uri := range unwanted {
		_ = s.request(ctx, mcp.MethodUnsubscribe, rawjson.String(uri).As("uri"))
	}
}

func (s *Session) broadcast(m *mcp.Message) {
	var wanting []*listener
	s.mu.Lock()
	for l := range s.listeners {
		if l.wants(m) {
			wanting = append(wanting, l)
		}
	}
	s.mu.Unlock()
	for _, l := range wanting {
		l.notify(m.Method, s.client.secrets.get().JSON(m.Params))
	}
}

func (l *listener) wants(m *mcp.Message) bool {
	if m.Method == mcp.MethodResourceUpdated { // an update may be of a part of what was subscribed to
		return slices.ContainsFunc(l.uris, func(uri string) bool { return mcp.Within(uri, m.Params.Get("uri").Text()) })
	}
	return mcp.Subscribed(l.filter, m.Method)
}
