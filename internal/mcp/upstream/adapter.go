package upstream

import (
	"context"
	"errors"
	"strconv"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// asking is the state of a call that outlives its rounds: the old server's stream stays open, parked, while the agent
// is away with the server's questions.
type asking struct {
	cancel    context.CancelFunc
	questions chan mcp.Message
	done      chan struct{}
	result    rawjson.Node
	err       error
	// asked are the questions that the agent is away with.
	asked []mcp.Message
}

// exchangeInSession shows a server of a revision with sessions as one of 2026-07-28.
func (c *Client) exchangeInSession(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	if handle := call.Params.Get("requestState"); handle.Exists() {
		return c.unpark(ctx, handle.Text(), call, notify)
	}
	s, err := c.session(ctx, call)
	if err != nil {
		return rawjson.Node{}, Unsent(err)
	}
	s.wantLogs(ctx, call.LogLevel)
	if s.roots != nil || call.LogLevel != "" { // many servers send both on the shared stream
		_, _ = s.openStream(ctx)
	}
	if s.roots != nil && mcp.MayNeedInput(call.Method) {
		return s.startAsking(ctx, call, notify)
	}
	defer c.sessions.release(s)
	if call.Method == mcp.MethodListen {
		return s.listen(ctx, call.Params.Get("notifications"), notify)
	}
	result, err := s.roundTrip(ctx, s.newPending(call, notify))
	return result, s.diagnose(ctx, call, err)
}

// startAsking sends a call from a goroutine that holds the session until the call ends.
func (s *session) startAsking(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	if s.turn != nil {
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			s.client.sessions.release(s)
			return rawjson.Node{}, Unsent(ctx.Err())
		}
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p := s.newPending(call, notify)
	p.asking = &asking{cancel: cancel, questions: make(chan mcp.Message, maxQuestions), done: make(chan struct{})}
	go func() {
		defer cancel()
		p.asking.result, p.asking.err = s.roundTrip(lasting, p)
		p.asking.err = s.diagnose(lasting, call, p.asking.err)
		if s.turn != nil {
			<-s.turn
		}
		s.client.sessions.release(s)
		close(p.asking.done)
	}()
	return p.round(ctx)
}

// round waits for the call's result or its next questions.
func (p *pending) round(ctx context.Context) (rawjson.Node, error) {
	a := p.asking
	defer p.setRound(&Call{}, nil)
	select {
	case <-a.done:
		return a.result, a.err
	case <-ctx.Done():
		a.cancel()
		return rawjson.Node{}, broken(ctx.Err())
	case question := <-a.questions:
		a.asked = []mcp.Message{question}
	case question := <-p.session.roots:
		a.asked = []mcp.Message{question}
	}
	p.gather()
	questions := make([]rawjson.Node, len(a.asked))
	for i, m := range a.asked {
		questions[i] = rawjson.Object(rawjson.String(m.Method).As("method"), m.Params.As("params")).As(strconv.Itoa(i))
	}
	handle, parked := p.session.client.parked.park(p)
	if !parked {
		a.cancel()
		return rawjson.Node{}, broken(errors.New("too many calls to this server wait for answers from their agents"))
	}
	return mcp.InputRequired(rawjson.Object(questions...), handle), nil
}

// gather adds the questions that follow the first closely. A server that asks several at once sends them one by one, and
// the agent should get them in one round.
func (p *pending) gather() {
	const window = 50 * time.Millisecond
	for a, closed := p.asking, time.After(window); len(a.asked) < maxQuestions; {
		select {
		case question := <-a.questions:
			a.asked = append(a.asked, question)
		case question := <-p.session.roots:
			a.asked = append(a.asked, question)
		case <-closed:
			return
		}
	}
}

func (p *pending) setRound(call *Call, notify mcp.Notify) {
	p.session.mu.Lock()
	defer p.session.mu.Unlock()
	p.call, p.notify = call, notify
}

// unpark gives the server the agent's answers, and goes on waiting for the call.
func (c *Client) unpark(ctx context.Context, handle string, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	p := c.parked.take(handle)
	if p == nil {
		return rawjson.Node{}, protocolFailure("the call is no longer waiting for these answers")
	}
	p.setRound(call, notify)
	for i, question := range p.asking.asked {
		key := strconv.Itoa(i)
		reply := mcp.Message{ID: question.ID, Result: call.Params.Get("inputResponses", key), Error: call.Unanswered.Get(key)}
		if !reply.Result.Exists() && !reply.Error.Exists() {
			reply = mcp.Reply(question.ID, rawjson.Node{}, mcp.Errorf(mcp.CodeInternal, "the agent gave no answer"))
		}
		// If the answer is lost, so is the call, which round reports.
		_ = p.session.send(ctx, &reply)
	}
	return p.round(ctx)
}

// route hands a request from the server to the call that it is about, or else answers it. The request came on the
// stream of p, or on the shared one if p is nil.
func (s *session) route(p *pending, request *mcp.Message) {
	if p == nil {
		p = s.soleCall(func(p *pending) bool { return p.asking != nil })
	}
	var queue chan mcp.Message
	refusal := notEnabled(request.Method)
	switch {
	case !mcp.MayAsk(s.capabilities, request.Method):
	case p != nil && p.asking != nil:
		queue = p.asking.questions
	case request.Method == mcp.MethodListRoots: // roots are the session's, so any call can ask for them
		queue = s.roots
	default: // a guess could put one agent's question to another
		refusal = mcp.Errorf(mcp.CodeInvalidRequest, "it is not clear which call this request is about; send it on that call's stream")
	}
	select {
	case queue <- *request:
	default:
		reply := mcp.Reply(request.ID, rawjson.Node{}, refusal)
		if request.Method == mcp.MethodPing {
			reply = mcp.Reply(request.ID, rawjson.Object(), nil)
		}
		s.tell(&reply)
	}
}
