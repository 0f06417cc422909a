package agent

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// postInSession serves an agent of a revision before 2026-07-28. One that sends no session id is served too, but
// cannot be asked questions.
func (in *inbound) postInSession(messages []mcp.Message, batch bool) {
	first := &messages[0]
	var s *session
	if id := mcp.First(in.request.Header, mcp.HeaderSession); id != "" && first.Method != mcp.MethodInitialize {
		if s = in.holdSession(id); s == nil {
			in.rejectSession(first.ID)
			return
		}
		defer in.sessions.release(s)
		if in.servedElsewhere(in.homeOf(s, first), first) {
			return
		}
	}
	requests := messages[:0]
	for _, m := range messages {
		switch {
		case m.IsRequest():
			requests = append(requests, m)
		case s == nil:
		case m.IsResponse():
			in.deliverReply(s, &m)
		default:
			s.notified(&m)
		}
	}
	switch {
	case len(requests) == 0:
		in.w.WriteHeader(http.StatusAccepted)
	case !batch && first.Method == mcp.MethodInitialize:
		result, err := in.initialize(first)
		in.finish(http.StatusOK, false, mcp.Reply(first.ID, result, err))
	case !batch:
		in.finish(http.StatusOK, false, in.reply(s, first))
	default:
		in.finish(http.StatusOK, true, in.replyToAll(s, requests)...)
	}
}

func (in *inbound) replyToAll(s *session, requests []mcp.Message) []mcp.Message {
	replies := make([]mcp.Message, len(requests))
	var all sync.WaitGroup
	for i := range requests {
		all.Go(func() { replies[i] = in.reply(s, &requests[i]) })
	}
	all.Wait()
	return replies
}

func (in *inbound) rejectSession(id rawjson.Node) {
	in.reject(http.StatusNotFound, id, mcp.Errorf(mcp.CodeInvalidRequest, "the session has ended, or is not this caller's; initialize a new one"))
}

func (in *inbound) initialize(m *mcp.Message) (rawjson.Node, error) {
	r := in.requestOf(&mcp.Message{Method: mcp.MethodDiscover})
	result, err := in.caller.Exchange(r.Connection, r, nil)
	if err != nil {
		return result, err
	}
	id, err := in.newSessionID(m.Params.Get("capabilities"))
	if err != nil {
		return result, err
	}
	in.w.Header().Set(mcp.HeaderSession, id)
	revision := m.Params.Get("protocolVersion").Text()
	if !slices.Contains(sessionRevisions(), revision) {
		revision = sessionRevisions()[0]
	}
	return result.With("protocolVersion", rawjson.String(revision)).With("serverInfo", in.info), nil
}

// reply answers one request. s may be nil.
func (in *inbound) reply(s *session, m *mcp.Message) mcp.Message {
	result, err := rawjson.Object(), error(nil)
	switch m.Method {
	case mcp.MethodPing:
	case mcp.MethodSetLevel, mcp.MethodSubscribe, mcp.MethodUnsubscribe:
		err = in.changeSession(s, m)
	case mcp.MethodDiscover, mcp.MethodListen:
		err = mcp.Errorf(mcp.CodeMethodNotFound, "%s needs revision %s", m.Method, mcp.Revision20260728)
	default:
		r := in.requestOf(m)
		r.Params = r.Params.Without("requestState", "inputResponses")
		ctx := r.Connection
		if s != nil { // in a session, hanging up does not cancel
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(context.Background())
			defer cancel()
			r.Session = s.id
			s.begin(m.ID, r, cancel)
			defer s.finish(m.ID)
		}
		result, err = in.complete(ctx, s, r)
	}
	return mcp.Reply(m.ID, result.Without("ttlMs", "cacheScope"), err)
}

func (in *inbound) changeSession(s *session, m *mcp.Message) error {
	switch {
	case s == nil:
		return mcp.Errorf(mcp.CodeInvalidRequest, "%s needs a session; send the %s header that initialize returned", m.Method, mcp.HeaderSession)
	case m.Method == mcp.MethodSetLevel:
		return s.setLogLevel(m.Params.Get("level").Text())
	case m.Method == mcp.MethodSubscribe:
		return in.subscribe(s, m.Params.Get("uri").Text())
	default:
		s.unsubscribe(m.Params.Get("uri").Text(), nil)
		return nil
	}
}

// complete plays every round of an exchange for an agent that knows nothing of rounds.
func (in *inbound) complete(ctx context.Context, s *session, r *Request) (rawjson.Node, error) {
	if !in.canStream {
		r.Capabilities = rawjson.Node{}
	}
	level := r.LogLevel
	notify := func(method string, params rawjson.Node) {
		if !tooQuiet(method, params, level) {
			in.send(&mcp.Message{Method: method, Params: params})
		}
	}
	for range mcp.MaxRounds {
		result, err := in.caller.Exchange(ctx, r, notify)
		if err != nil || !mcp.NeedsInput(result) {
			return result, err
		}
		// Even if the agent has gone there is one more round, which lets the server go too.
		answers, unanswered := in.ask(ctx, s, result.Get("inputRequests").Members())
		next := *r
		next.Params = r.Params.With("inputResponses", answers).With("requestState", result.Get("requestState"))
		next.Unanswered, next.Continued = unanswered, true
		r = &next
	}
	return rawjson.Node{}, errTooManyRounds()
}
