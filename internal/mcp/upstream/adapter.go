package upstream

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// parkedKey marks the requestState of a parked call. A server of 2026-07-28 makes its own, which is a string.
const parkedKey = "parked"

// asking is the state of a call that outlives its rounds: the old server's stream stays open, parked, while the agent
// is away with the server's questions.
type asking struct {
	// capabilities are the call's, which may be fewer than its session's.
	capabilities rawjson.Node
	cancel       context.CancelFunc
	questions    chan mcp.Message
	// roots is the session's queue, if this call's agent has roots.
	roots  chan mcp.Message
	done   chan struct{}
	result rawjson.Node
	err    error
	// open are the questions that the agent is away with.
	open []mcp.Message
	// asked is set at the first question, and answered tells whether the agent answered those that it was away with.
	asked    atomic.Bool
	answered chan bool
}

// exchange shows a server of a revision with sessions as one of 2026-07-28. It releases the session.
func (s *Session) exchange(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	header := s.headerWith(call.Header)
	s.wantLogs(ctx, call.LogLevel)
	if s.roots != nil || call.LogLevel != "" { // many servers send both on the shared stream
		_, _ = s.openStream(ctx)
	}
	if s.roots != nil && len(call.askable().Members()) > 0 && (mcp.MayNeedInput(call.Method) || call.Method == mcp.MethodPing) {
		return s.startAsking(ctx, s.newPending(call, header, notify))
	}
	defer s.release()
	if call.Method == mcp.MethodListen {
		return s.listen(ctx, call, notify)
	}
	result, err := s.roundTrip(ctx, s.newPending(call, header, notify))
	return result, s.diagnose(ctx, call, err)
}

// wantLogs makes the server log at least as much as a call asks for. The agent's end drops any excess.
func (s *Session) wantLogs(ctx context.Context, level string) {
	if level == "" || !s.logging {
		return
	}
	s.mu.Lock()
	enough := s.logLevel != "" && mcp.Severity(s.logLevel) <= mcp.Severity(level)
	s.mu.Unlock()
	if !enough && s.request(ctx, mcp.MethodSetLevel, rawjson.String(level).As("level")) == nil {
		s.mu.Lock()
		s.logLevel = strings.Clone(level)
		s.mu.Unlock()
	}
}

// startAsking sends a call from a goroutine that holds the session until the call ends.
func (s *Session) startAsking(ctx context.Context, p *pending) (rawjson.Node, error) {
	if s.turn != nil {
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			s.release()
			return rawjson.Node{}, Unsent(ctx.Err())
		}
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	call := p.call
	p.asking = &asking{
		capabilities: call.Capabilities, cancel: cancel,
		questions: make(chan mcp.Message, maxQuestions), answered: make(chan bool, 1), done: make(chan struct{}),
	}
	if mcp.MayAsk(call.Capabilities, mcp.MethodListRoots) {
		p.asking.roots = s.roots
	}
	go func() {
		defer cancel()
		if p.asking.roots != nil && mcp.MayAsk(s.capabilities, mcp.MethodListRoots) {
			s.updateRoots(lasting, call.Roots, p.asking)
		}
		p.asking.result, p.asking.err = s.roundTrip(lasting, p)
		p.asking.err = s.diagnose(lasting, call, p.asking.err)
		if s.turn != nil {
			<-s.turn
		}
		s.release()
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
		a.open = []mcp.Message{question}
	case question := <-a.roots:
		a.open = []mcp.Message{question}
	}
	a.asked.Store(true)
	p.gather()
	questions := make([]rawjson.Node, len(a.open))
	for i, m := range a.open {
		questions[i] = rawjson.Object(rawjson.String(m.Method).As("method"), m.Params.As("params")).As(strconv.Itoa(i))
	}
	handle, parked := p.session.client.parked.park(p)
	if !parked {
		a.cancel()
		return rawjson.Node{}, broken(errors.New("too many calls to this server wait for answers from their agents"))
	}
	return mcp.InputRequired(rawjson.Object(questions...), rawjson.Object(rawjson.String(handle).As(parkedKey))), nil
}

// gather adds the questions that follow the first closely. A server that asks several at once sends them one by one, and
// the agent should get them in one round.
func (p *pending) gather() {
	const window = 50 * time.Millisecond
	for a, closed := p.asking, time.After(window); len(a.open) < maxQuestions; {
		select {
		case question := <-a.questions:
			a.open = append(a.open, question)
		case question := <-a.roots:
			a.open = append(a.open, question)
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

// resumesParked reports whether a call is the next round of one to an old server, whose state is a handle.
func (call *Call) resumesParked() bool { return call.Params.Get("requestState", parkedKey).Exists() }

// unpark gives the server the agent's answers, and goes on waiting for the call.
func (c *Client) unpark(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	p := c.parked.take(call.Params.Get("requestState", parkedKey).Text())
	if p == nil {
		return rawjson.Node{}, protocolFailure("the call is no longer waiting for these answers")
	}
	p.setRound(call, notify)
	answered := true
	for i, question := range p.asking.open {
		key := strconv.Itoa(i)
		reply := mcp.Message{ID: question.ID, Result: call.Params.Get("inputResponses", key), Error: call.Unanswered.Get(key)}
		if !reply.Result.Exists() && !reply.Error.Exists() {
			reply = mcp.Reply(question.ID, rawjson.Node{}, mcp.Errorf(mcp.CodeInternal, "the agent gave no answer"))
		}
		answered = answered && reply.Result.Exists()
		// If the answer is lost, so is the call, which round reports.
		_ = p.session.send(ctx, &reply)
	}
	select {
	case p.asking.answered <- answered:
	default:
	}
	return p.round(ctx)
}

// route hands a request from the server to the call that it is about, or else answers it. The request came on the
// stream of p, or on the shared one if p is nil.
func (s *Session) route(p *pending, request *mcp.Message) {
	if p == nil {
		p = s.soleCall()
	}
	var queue chan mcp.Message
	var own rawjson.Node // Toolbind's answer, if it does not refuse
	refusal := notEnabled(request.Method)
	switch {
	case request.Method == mcp.MethodPing:
		s.client.pinged.Store(true)
		own = rawjson.Object()
	case !mcp.MayAsk(s.capabilities, request.Method):
	case p != nil && p.asking != nil && mcp.MayAsk(p.asking.capabilities, request.Method):
		queue = p.asking.questions
	case request.Method != mcp.MethodListRoots && p == nil: // a guess could put one agent's question to another
		refusal = mcp.Errorf(mcp.CodeInvalidRequest, "it is not clear which call this request is about; send it on that call's stream")
	case request.Method == mcp.MethodElicit && !p.once: // a tool expects this of a client that has declared the method
		own = rawjson.Object(rawjson.String("cancel").As("action"))
	case request.Method != mcp.MethodListRoots: // the session has declared the method, so "not found" would mislead
		refusal.Code = mcp.CodeInvalidRequest
	case p != nil && mcp.MayNeedInput(p.request.Method): // the server may be waiting, so it is refused now and told to ask again later
		s.setRootsVersion(rootsStale)
	default: // roots are the session's, so any call can ask for them
		queue = s.roots
		s.rootsRequests.Add(1)
	}
	select {
	case queue <- *request:
	default:
		reply := mcp.Reply(request.ID, rawjson.Node{}, refusal)
		if own.Exists() {
			reply = mcp.Reply(request.ID, own, nil)
		}
		s.tell(&reply)
	}
}
