package approval

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Answer is what one attempt at a gated call is told.
type Answer struct {
	result
	// Request has no arguments, and must not be changed.
	Request *v1alpha1.ApprovalRequest
	Replay  bool
	// otherSession is true if the call ran in a session other than the one that its agent now has.
	otherSession bool
	// beforeGap is true if the request is older than a gap in the cluster's history, in which it may have been spent.
	beforeGap bool
}

// Outcome returns the answer's outcome for the audit log.
func (a *Answer) Outcome() string { return a.outcome() }

// FromOtherSession reports whether the answer is a server's, from a session that its agent does not have.
func (a *Answer) FromOtherSession() bool { return a.otherSession && a.refusal == nil }

// Instead returns an answer about the same request that tells the agent something else.
func (a *Answer) Instead(refusal *mcp.Refusal) *Answer { return refused(a.Request, refusal) }

// Render returns a tool result, which may be a refusal, or the server's *mcp.Error. It says everything in text as well as
// in _meta, which some clients drop.
func (a *Answer) Render() (rawjson.Node, error) {
	r := a.Request
	var note string
	if r.Status.Claim != nil && r.Spec.Comment != "" {
		note = fmt.Sprintf(" The approver's comment: %q.", r.Spec.Comment)
	}
	if r.Status.Claim == nil || Reason(r) == v1alpha1.EndNotSent {
		call := r.Spec.Request
		call.MayHaveRun = call.MayHaveRun || a.beforeGap && r.Status.Phase != v1alpha1.PhaseExpired
		note += earlierRun(&call)
	}
	if a.Replay {
		note += fmt.Sprintf(" This is a replay of an identical call's result from %s. Nothing was sent again, and things may have changed since.",
			claimedAt(r).UTC().Format(time.RFC3339))
	}
	if a.FromOtherSession() {
		note += " It ran in another session with the server, so anything that it set up in that session is not there for your next call."
	}
	note = "(Approval request " + r.Name + "." + note + ")"

	value := a.value
	switch {
	case a.failure != nil:
		return rawjson.Node{}, &mcp.Error{Code: a.failure.Code, Message: a.failure.Message + " " + note, Data: a.failure.Data}
	case a.refusal != nil:
		value = mcp.Refuse(a.refusal.Outcome, "%s %s", a.refusal.Text, note).Result()
	case a.Replay || a.otherSession || r.Spec.Comment != "":
		value = value.With("content", rawjson.Array(append(slices.Clone(value.Get("content").Members()), mcp.TextContent(note))...))
	}
	value = mcp.WithMeta(value, mcp.MetaApproval, rawjson.String(r.Name))
	if a.Replay {
		value = mcp.WithMeta(value, mcp.MetaReplay, rawjson.Bool(true))
	}
	return value, nil
}

func refused(r *v1alpha1.ApprovalRequest, refusal *mcp.Refusal) *Answer {
	return &Answer{refusal: refusal, Request: r}
}

func waiting(r *v1alpha1.ApprovalRequest, phase v1alpha1.Phase) *Answer {
	switch phase {
	case v1alpha1.PhasePending:
		return refused(r, mcp.Refuse(mcp.ApprovalPending, "This call has not run: it is waiting for a person to approve it. "+
			"Call again with exactly the same arguments to keep waiting; it runs only when you do. The request expires at %s.",
			r.Spec.Request.ExpiresAt.UTC().Format(time.RFC3339)))
	case v1alpha1.PhaseApproved:
		return refused(r, mcp.Refuse(mcp.InProgress,
			"This call is approved. Call again with exactly the same arguments to finish it; it will not run twice."))
	default:
		return refused(r, mcp.Refuse(mcp.InProgress,
			"This call is approved and running. Call again with exactly the same arguments to get its result; it will not run twice."))
	}
}

// earlierRun warns an agent that may take its new request for the old one, whose result it never got.
func earlierRun(call *v1alpha1.Call) string {
	switch previous := call.Previous; {
	case previous != nil && previous.Ran():
		return fmt.Sprintf(" An identical call already ran, under %s; this one would run it again.", previous.Name)
	case previous != nil && (previous.Phase == v1alpha1.PhaseOutcomeUnknown || previous.Phase == v1alpha1.PhaseExecuting), call.MayHaveRun:
		return " An identical call may have run earlier; this one would run it again."
	default:
		return ""
	}
}

func denied(r *v1alpha1.ApprovalRequest) *Answer {
	comment := ""
	if r.Spec.Comment != "" {
		comment = fmt.Sprintf(" Their comment: %q.", r.Spec.Comment)
	}
	return refused(r, mcp.Refuse(mcp.ApprovalDenied, "%s denied this call, and it did not run.%s Do not repeat it.", r.Spec.DecidedBy, comment))
}

func deleted(r *v1alpha1.ApprovalRequest) *Answer {
	if r.Status.Claim != nil {
		return &Answer{result: *unknown(), Request: r}
	}
	return refused(r, mcp.Refuse(mcp.ApprovalExpired,
		"The approval request was deleted, and this attempt sent nothing. Call again to ask for a new approval."))
}

func expired(r *v1alpha1.ApprovalRequest, beforeGap bool) *result {
	if beforeGap || Reason(r) == v1alpha1.EndHistoryGap {
		return &result{refusal: mcp.Refuse(mcp.OutcomeUnknown, "This call's request has expired, and the cluster's history has a gap, "+
			"as after a restore. The call may have run in the part that is missing. Check whether it took effect before you call again "+
			"to ask for a new approval.")}
	}
	cause := "It was not approved and called for in time."
	switch Reason(r) {
	case v1alpha1.EndSessionLost:
		cause = "The session in which it was asked for was lost, and with it what earlier calls had set up at the server. " +
			"Make sure that what it needs is set up again."
	case v1alpha1.EndKeyringReplaced:
		cause = "Toolbind's keys were replaced after approval was asked for."
	case v1alpha1.EndWithdrawn:
		cause = "Its request was withdrawn."
	case v1alpha1.EndCallChanged:
		cause = "The tool, its server or its rules changed after approval was asked for."
	}
	return &result{refusal: mcp.Refuse(mcp.ApprovalExpired, "This call did not run. %s Call again to ask for a new approval.", cause)}
}

// quoted tells of a server's answer without giving it as this call's, because something may have undone the call since.
func (a *Answer) quoted(undoer string) *Answer {
	said := a.value
	if a.failure != nil {
		said = mcp.Reply(rawjson.Node{}, rawjson.Node{}, a.failure).Error
	}
	return a.Instead(mcp.Refuse(mcp.OutcomeUnknown, "An identical call ran at %s, and nothing was sent now. %s may have undone it. "+
		"Check its effect before you call again to ask for a new approval. The server's answer then was: %s",
		claimedAt(a.Request).UTC().Format(time.RFC3339), undoer, said.Bytes()))
}

// unreadable is for a request whose ending cannot be read or stored just now.
func unreadable(r *v1alpha1.ApprovalRequest, err error) *Answer {
	switch {
	case errors.Is(err, errDeleted):
		return deleted(r)
	case r.Status.Claim == nil:
		return refused(r, Unavailable(err))
	default:
		return refused(r, mcp.Refuse(mcp.InProgress, "This call is approved, but its result cannot be fetched just now. "+
			"Call again with exactly the same arguments; it will not run twice."))
	}
}

func unknown() *result {
	return &result{refusal: mcp.Refuse(mcp.OutcomeUnknown, "This call was approved and may have run, but its result was lost. "+
		"It will not be sent again. Check whether it took effect before you ask for it anew.")}
}

func notSent(cause *mcp.Refusal) *result {
	return &result{refusal: mcp.Refuse(cause.Outcome,
		"%s The call was approved but did not run. That approval is used up: a later call needs a new one.", cause.Text)}
}

// lost stands in for a result that was not kept.
func lost(r *v1alpha1.ApprovalRequest) *result {
	switch {
	case r.Status.Phase == v1alpha1.PhaseOutcomeUnknown:
		return unknown()
	case Reason(r) == v1alpha1.EndNotSent:
		return notSent(mcp.Refuse(mcp.Unavailable, "The gateway could not send this call."))
	default:
		return &result{refusal: mcp.Refuse(mcp.InvalidOutput, "This call ran and ended as %s, but its result was not kept; "+
			"one over %d KiB never is. Do not repeat the call to get it.", r.Status.Phase, maxStoredBytes>>10)}
	}
}
