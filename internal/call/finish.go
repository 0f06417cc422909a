package call

import (
	"context"
	"errors"
	"log/slog"

	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

// finish turns an answer into what the agent gets, and records the call.
func (p *Path) finish(ctx context.Context, r *Request, record *Record, a answer) (rawjson.Node, error) {
	line, result, err := &record.Line, a.result, a.err
	switch {
	case a.tool != nil:
		result, err = screen(a.tool, result, err)
	case a.approval == nil:
		if refusal, ok := errors.AsType[*mcp.Refusal](err); ok {
			err = p.Approvals.WithEarlierSend(new(r.attempt()), refusal)
		}
	default:
		request := a.approval.Request
		line.Approval, line.ApprovalUID, line.Approver = request.Name, string(request.UID), request.Spec.DecidedBy
		line.Outcome, line.Replay = a.approval.Outcome(), a.approval.Replay
		if result, err = a.approval.Render(); ctx.Err() != nil || r.Connection.Err() != nil {
			line.Outcome, line.Replay = audit.Cancelled, false
		}
	}
	if err = Interrupted(r, err); errors.Is(err, binding.ErrUnknownTool) {
		line.Outcome = outcomeUnknownTool
		err = mcp.Errorf(mcp.CodeInvalidParams, "unknown tool %q; tools/list has the ones that there are", text.Line(r.toolName(), 256))
	}
	record.End(ctx, result, err)
	if refusal, ok := errors.AsType[*mcp.Refusal](err); ok {
		return refusal.Result(), nil
	}
	return result, err
}

// screen returns what of a server's answer may go back to an agent. A gated call's is screened before it is stored.
func screen(tool *binding.Tool, result rawjson.Node, err error) (rawjson.Node, error) {
	if err != nil || mcp.NeedsInput(result) {
		return result, err
	}
	if refusal := tool.CheckOutput(result); refusal != nil {
		return rawjson.Node{}, refusal
	}
	return result, nil
}

// Interrupted keeps the gateway from saying that a request did not run, when it stops one between rounds: a server that
// has asked a question may have begun its work.
func Interrupted(r *Request, err error) error {
	if _, fromServer := errors.AsType[*mcp.Error](err); err == nil || fromServer || !r.laterRound() {
		return err
	}
	cause := mcp.PolicyDenied
	if refusal, ok := errors.AsType[*mcp.Refusal](err); ok {
		cause = refusal.Outcome
	}
	if cause == mcp.InvalidOutput || cause == mcp.OutcomeUnknown {
		return err
	}
	return mcp.Refuse(mcp.OutcomeUnknown,
		"The call was stopped (%s) after the server had asked for input. It may have begun: check its effect before you make it again.", cause)
}

// explain turns a failure into a refusal that tells the model what it can act on. The details, which may be another
// tenant's business, go to the log. Any other error stays as it is.
func explain(ctx context.Context, r *Request, server *binding.Server, err error) error {
	if loss, ok := errors.AsType[*conversation.Loss](err); ok {
		return sessionLost(server, loss)
	}
	failure, ok := errors.AsType[*upstream.Failure](err)
	if !ok {
		return err
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		slog.Info("A server gave no answer", "binding", r.Binding.String(), "server", server.Key.String(), "sent", failure.Sent, "cause", server.Secrets(r.Identity.Caller).Text(failure.Error()))
	}
	var what string
	switch {
	case errors.Is(failure, mcp.ErrTooLarge):
		what = "gave an answer that is too large"
	case errors.Is(failure, mcp.ErrNoRoom):
		what = "gave an answer for which the gateway had no memory in time"
	case errors.Is(failure, upstream.ErrFull):
		what = "has all of its processes in use (spec.stdio.maxSessions)"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		what = "did not answer in time"
	case failure.Cause == upstream.Unauthorized:
		what = "has no working credential in Toolbind"
	case failure.Cause == upstream.Protocol:
		what = "did not answer as MCP requires"
	case failure.Sent:
		what = "failed before it answered"
	default:
		what = "could not be reached"
	}
	if failure.Sent {
		return mcp.Refuse(mcp.OutcomeUnknown, "Server %q %s. The call may have run: check its effect before you make it again.", server.Label, what)
	}
	return mcp.Refuse(mcp.Unavailable, "Server %q %s. The call did not run; try again later.", server.Label, what)
}

// sessionLost takes nil for a loss whose cause another call has been told.
func sessionLost(server *binding.Server, loss *conversation.Loss) *mcp.Refusal {
	cause := ""
	if loss != nil {
		cause = " (" + loss.Cause + ")"
	}
	return mcp.Refuse(mcp.SessionLost, "This conversation's session with server %q was lost%s. Whatever earlier calls set up there is gone, "+
		"such as a selection, an open page or a transaction. This call did not run. The next call starts afresh: set up again what this one needs, "+
		"then repeat it.", server.Label, cause)
}
