package upstream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
)

// pending is a request in a session that has no answer yet.
type pending struct {
	session *Session
	request mcp.Message
	header  http.Header
	once    bool
	meter   mcp.Meter
	// asking is set if the call can put questions to its agent.
	asking *asking

	// call and notify are those of the current round, and are guarded by the session's lock.
	call   *Call
	notify mcp.Notify
	// answer is made by mailbox, since few calls need it.
	answer chan *mcp.Message
}

func (s *Session) newPending(call *Call, header http.Header, notify mcp.Notify) *pending {
	return &pending{
		session: s, request: call.message(s.lastID.Add(1), call.Meta), header: header, once: call.Once, meter: call.Meter,
		call: call, notify: notify,
	}
}

func (s *Session) ownRequest(method string, params ...rawjson.Node) *pending {
	return s.newPending(&Call{Method: method, Params: rawjson.Object(params...)}, s.lastHeader(), nil)
}

// roundTrip sends a request and waits for its result.
func (s *Session) roundTrip(ctx context.Context, p *pending) (rawjson.Node, error) {
	id := mcp.IDKey(p.request.ID)
	s.mu.Lock()
	s.calls[id] = p
	s.mu.Unlock()
	answer, err := s.transmit(ctx, p)
	s.mu.Lock()
	delete(s.calls, id)
	s.stopIfDone()
	s.mu.Unlock()

	switch {
	case err == nil:
		result, err := resultOf(&answer)
		return result.Without("resultType"), err
	case p.request.Method == mcp.MethodInitialize:
	case p.once && statusOf(err) != 0 && s.client.config().Transport != Bridge:
		err = mayHaveRun(err)
	case ctx.Err() != nil: // in these revisions, hanging up does not cancel
		go s.tell(&mcp.Message{Method: mcp.MethodCancelled, Params: rawjson.Object(p.request.ID.As("requestId"))})
	}
	return rawjson.Node{}, err
}

func (s *Session) transmit(ctx context.Context, p *pending) (mcp.Message, error) {
	out := post(p.header, &p.request)
	out.url, out.once = s.postTo, p.once
	if s.client.config().Transport == SSE {
		if err := s.client.deliver(ctx, out); err != nil {
			return mcp.Message{}, err
		}
		return s.awaitAnswer(ctx, p)
	}
	response, err := s.client.do(ctx, out)
	if err != nil {
		return mcp.Message{}, err
	}
	if p.request.Method == mcp.MethodInitialize {
		s.mu.Lock()
		s.id, s.header = response.Header.Get(mcp.HeaderSession), nil
		s.mu.Unlock()
	}
	other := func(m *mcp.Message) { s.dispatch(p, m) }
	answer, err := readAnswer(ctx, response, p.meter, p.request.ID, other)
	if errors.Is(err, errAccepted) {
		return s.awaitAnswer(ctx, p)
	}
	if cut, ok := errors.AsType[*resumable](err); ok {
		return s.resume(ctx, p, cut, other)
	}
	return answer, err
}

// resume takes up a stream that the server or a proxy cut. It only reads: the request is not sent again.
func (s *Session) resume(ctx context.Context, p *pending, cut *resumable, other func(*mcp.Message)) (mcp.Message, error) {
	const maxMisses, shortestWait = 3, 100 * time.Millisecond
	for misses := 0; misses < maxMisses; {
		if pause.For(ctx, max(cut.retry, shortestWait)) != nil {
			return mcp.Message{}, broken(ctx.Err())
		}
		response, err := s.client.do(ctx, getEvents(s.lastHeader(), cut.lastID))
		if err != nil {
			misses++
			continue
		}
		if response.StatusCode != http.StatusOK {
			discard(response)
			break
		}
		answer, err := readAnswer(ctx, response, p.meter, p.request.ID, other)
		if err == nil {
			return answer, nil
		}
		if again, ok := errors.AsType[*resumable](err); ok {
			cut, misses = &resumable{error: again.error, lastID: again.lastID, retry: cmp.Or(again.retry, cut.retry)}, 0
		} else if cut.retry == 0 { // a server that sets retry means to be polled
			misses++
		}
	}
	return mcp.Message{}, broken(cut.error)
}

// awaitAnswer waits for a response on the session's shared stream.
func (s *Session) awaitAnswer(ctx context.Context, p *pending) (mcp.Message, error) {
	shared, err := s.openStream(ctx)
	if err != nil {
		return mcp.Message{}, &Failure{Cause: Protocol, Sent: true, Err: errAccepted}
	}
	mailbox := p.mailbox()
	select {
	case answer := <-mailbox:
		return *answer, nil
	case <-ctx.Done():
		return mcp.Message{}, broken(ctx.Err())
	case <-shared.ended:
		if len(mailbox) > 0 {
			return *<-mailbox, nil
		}
		return mcp.Message{}, broken(io.ErrUnexpectedEOF)
	}
}

// mailbox gets the response if it comes on a stream other than the request's own.
func (p *pending) mailbox() chan *mcp.Message {
	p.session.mu.Lock()
	defer p.session.mu.Unlock()
	if p.answer == nil {
		p.answer = make(chan *mcp.Message, 1)
	}
	return p.answer
}

// dispatch routes a message from the server. It came on the stream of the call p, or on the shared one if p is nil.
func (s *Session) dispatch(p *pending, m *mcp.Message) {
	if p != nil && p.request.Method == mcp.MethodPing { // a bridge takes whichever stream is open
		p = nil
	}
	switch {
	case m.IsResponse():
		if p = s.find(m.ID); p != nil {
			select {
			case p.mailbox() <- m:
			default: // a second answer to one request
			}
		}
	case m.IsRequest():
		s.route(p, m)
	case m.Method == mcp.MethodProgress:
		s.find(m.Params.Get(mcp.MetaProgress)).relay(m)
	case m.Method == mcp.MethodLog || m.Method == mcp.MethodElicitationDone:
		if p = cmp.Or(p, s.soleCall()); p != nil {
			p.relay(m)
			return
		}
		fallthrough
	default:
		s.broadcast(m)
	}
}

func (s *Session) find(id rawjson.Node) *pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[mcp.IDKey(id)]
}

// soleCall returns the open call, if there is just one. A message that names no call is about that one. Pings and lists
// do not count.
func (s *Session) soleCall() (sole *pending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.calls {
		if !mcp.MayNeedInput(p.request.Method) {
			continue
		}
		if sole != nil {
			return nil
		}
		sole = p
	}
	return sole
}

func (p *pending) relay(m *mcp.Message) {
	if p == nil {
		return
	}
	p.session.mu.Lock()
	call, notify := p.call, p.notify
	p.session.mu.Unlock()
	p.session.client.relay(call, notify, m)
}
