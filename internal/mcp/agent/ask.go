package agent

import (
	"context"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	questionPurpose = "question/v1"
	// roundPause slows a server that asks for another round without asking anything.
	roundPause = 250 * time.Millisecond
)

// ask puts questions to an old agent on the open stream, and returns its results and its errors by key.
func (in *inbound) ask(ctx context.Context, s *session, questions []rawjson.Node) (answers, unanswered rawjson.Node) {
	wait := mcp.InputTime
	if len(questions) == 0 {
		wait = roundPause
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	defer context.AfterFunc(in.request.Context(), cancel)()
	defer context.AfterFunc(in.Draining, cancel)() // the reply could no longer get here
	if len(questions) == 0 {
		<-ctx.Done()
		return answers, unanswered
	}
	go in.keepAlive(ctx)

	ids, replies := make([]rawjson.Node, len(questions)), make([]chan mcp.Message, len(questions))
	for i, question := range questions {
		// The id names this replica, which after an adoption is not the one that the session id names.
		id := in.Keys().SealText(questionPurpose, []byte(in.home), []byte(s.id))
		ids[i], replies[i] = rawjson.String(id), make(chan mcp.Message, 1)
		in.questions.Store(questionKey{s, id}, replies[i])
		defer in.questions.Delete(questionKey{s, id})
		in.send(&mcp.Message{ID: ids[i], Method: question.Get("method").Text(), Params: question.Get("params")})
	}
	for i, question := range questions {
		var reply mcp.Message
		select {
		case reply = <-replies[i]:
		case <-ctx.Done():
			in.send(&mcp.Message{Method: mcp.MethodCancelled, Params: rawjson.Object(ids[i].As("requestId"))})
			reply = mcp.Reply(ids[i], rawjson.Node{}, mcp.Errorf(mcp.CodeInternal, "the agent did not answer"))
		}
		if reply.Err() != nil {
			unanswered = unanswered.With(question.Name, reply.Error)
		} else {
			answers = answers.With(question.Name, reply.Result)
		}
	}
	return answers, unanswered
}

type questionKey struct {
	session *session
	id      string
}

// homeOf returns the replica that a message is for.
func (in *inbound) homeOf(s *session, m *mcp.Message) string {
	if m.IsResponse() {
		if home, err := in.Keys().OpenText(questionPurpose, m.ID.Text(), []byte(s.id)); err == nil {
			return string(home)
		}
	}
	return s.home
}

// deliverReply drops a reply that nothing waits for: it is late, or a second one.
func (in *inbound) deliverReply(s *session, m *mcp.Message) {
	if waiting, ok := in.questions.LoadAndDelete(questionKey{s, m.ID.Text()}); ok {
		waiting.(chan mcp.Message) <- *m
	}
}
