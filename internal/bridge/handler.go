package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"

	"toolbind.dev/toolbind/internal/mcp"
)

// maxNameBytes bounds the names that a caller gives to a session and to its owner.
const maxNameBytes = 256

// guarded checks access, and answers for a handler that refuses.
func (s *server) guarded(handle func(*reply, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		out := &reply{w: w}
		err := s.access.check(r)
		if err == nil {
			err = handle(out, r)
		}
		if refused, ok := errors.AsType[*refusal](err); ok {
			out.refuse(refused)
		}
	}
}

func (s *server) post(out *reply, r *http.Request) error {
	message, err := readMessage(r)
	if err != nil {
		return err
	}
	out.id = message.ID
	key := keyOf(r)
	switch {
	case message.IsRequest() && message.Method == mcp.MethodInitialize:
		return s.initialize(r.Context(), out, &message, r.Header.Get(mcp.HeaderBridgeOwner))
	case key.name == "" || len(key.name) > maxNameBytes:
		return refuse(http.StatusBadRequest, "send initialize first and then its %s, or else a %s header of at most %d bytes",
			mcp.HeaderSession, mcp.HeaderBridgeSession, maxNameBytes)
	}

	var session *session
	if key.sessionless && message.IsRequest() {
		session, err = s.sessions.open(r.Context(), key, "")
	} else {
		session, err = s.sessions.find(key)
	}
	if err != nil {
		return err
	}
	if message.IsRequest() {
		return s.relay(r.Context(), out, session, &message)
	}
	if err := session.notify(r.Context(), &message); err != nil {
		return err
	}
	out.w.WriteHeader(http.StatusAccepted)
	return nil
}

func readMessage(r *http.Request) (mcp.Message, error) {
	if !mcp.HasType(r.Header, mcp.TypeJSON) {
		return mcp.Message{}, refuse(http.StatusUnsupportedMediaType, "Content-Type must be %s", mcp.TypeJSON)
	}
	// The gateway has applied the limit on requests, and may have added injected arguments since.
	body, err := mcp.ReadBody(r.Body, r.ContentLength, mcp.MaxResultBytes)
	if errors.Is(err, mcp.ErrTooLarge) {
		return mcp.Message{}, refuse(http.StatusRequestEntityTooLarge, "a message is at most %d MiB", mcp.MaxResultBytes>>20)
	}
	var message mcp.Message
	if err == nil {
		message, err = mcp.ParseMessage(body)
	}
	if err != nil {
		return message, refuse(http.StatusBadRequest, "the body must be one JSON-RPC message: %v", err)
	}
	return message, nil
}

func keyOf(r *http.Request) sessionKey {
	if id := r.Header.Get(mcp.HeaderSession); id != "" {
		return sessionKey{name: id}
	}
	return sessionKey{name: r.Header.Get(mcp.HeaderBridgeSession), sessionless: true}
}

// initialize starts a process, and keeps it only if it accepts the handshake.
func (s *server) initialize(ctx context.Context, out *reply, request *mcp.Message, owner string) error {
	if len(owner) > maxNameBytes {
		return refuse(http.StatusBadRequest, "a %s header is at most %d bytes", mcp.HeaderBridgeOwner, maxNameBytes)
	}
	session, err := s.sessions.open(ctx, sessionKey{name: rand.Text()}, owner)
	if err != nil {
		return err
	}
	out.newSession = session.key.name
	err = s.relay(ctx, out, session, request)
	if !out.succeeded {
		session.stop("it did not complete the handshake")
	}
	return err
}

// relay sends a request to the process, and passes on what comes back for it.
func (s *server) relay(ctx context.Context, out *reply, session *session, request *mcp.Message) error {
	call, err := session.begin(request)
	if err != nil {
		return err
	}
	defer session.leave(call)
	if err := session.send(ctx, request); err != nil {
		session.finish(call)
		if ctx.Err() == nil && (call.kind == handshake || session.key.sessionless) {
			return session.failure()
		}
		return err
	}
	var draining <-chan struct{}
	if !call.keepsBusy() {
		draining = s.draining
	}
	for {
		select {
		case message := <-call.messages:
			if err := out.send(message); err != nil || message.IsResponse() {
				return err
			}
		case <-session.ended:
			if call.kind == handshake {
				return session.failure()
			}
			// The call may have run. A stream that ends with no answer says so, where an error would deny it.
			return out.stream()
		case <-call.cancelled:
			return out.stream()
		case <-draining:
			return out.stream()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// get streams the messages that belong to no call.
func (s *server) get(out *reply, r *http.Request) error {
	if r.Method != http.MethodGet || r.Header.Get(mcp.HeaderSession) == "" {
		out.w.Header().Set("Allow", http.MethodPost)
		return refuse(http.StatusMethodNotAllowed, "only a session has a stream to GET; send initialize first")
	}
	session, err := s.sessions.find(keyOf(r))
	if err != nil {
		return err
	}
	defer session.listen()()
	for err = out.stream(); err == nil; {
		select {
		case message := <-session.unsolicited:
			err = out.send(message)
		case <-session.ended:
			return nil
		case <-s.draining:
			return nil
		case <-r.Context().Done():
			return nil
		}
	}
	return err
}

func (s *server) delete(out *reply, r *http.Request) error {
	session, err := s.sessions.find(keyOf(r))
	if err != nil {
		return err
	}
	session.stop("its session was deleted")
	out.w.WriteHeader(http.StatusNoContent)
	return nil
}
