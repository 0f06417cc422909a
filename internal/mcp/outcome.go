package mcp

import (
	"fmt"

	"toolbind.dev/toolbind/internal/rawjson"
)

// Outcome says why a call has no result from its server.
type Outcome string

// The outcomes.
const (
	ApprovalPending  Outcome = "ApprovalPending"
	ApprovalDenied   Outcome = "ApprovalDenied"
	ApprovalExpired  Outcome = "ApprovalExpired"
	InProgress       Outcome = "InProgress"
	BudgetExhausted  Outcome = "BudgetExhausted"
	RunRequired      Outcome = "RunRequired"
	PolicyDenied     Outcome = "PolicyDenied"
	InvalidArguments Outcome = "InvalidArguments"
	InvalidOutput    Outcome = "InvalidOutput"
	ToolWithheld     Outcome = "ToolWithheld"
	// SessionLost means that the call was not sent, because what earlier calls set up at its server is gone.
	SessionLost Outcome = "SessionLost"
	// Unavailable means that the call was certainly not sent.
	Unavailable Outcome = "Unavailable"
	// OutcomeUnknown means that the call may have run.
	OutcomeUnknown Outcome = "OutcomeUnknown"
)

// Refusal is the gateway's own answer to a call.
type Refusal struct {
	Outcome Outcome
	// Text tells the model what happened and what to do. It names the approval too, since some clients drop _meta.
	Text string
	// Approval is the name of the call's ApprovalRequest, if it has one.
	Approval string
}

// Refuse returns a refusal.
func Refuse(outcome Outcome, format string, args ...any) *Refusal {
	return &Refusal{Outcome: outcome, Text: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return string(r.Outcome) + ": " + r.Text }

// Result returns the refusal as a tool result. It has no structuredContent, which clients would hold to the tool's schema.
func (r *Refusal) Result() rawjson.Node {
	meta := rawjson.Object(rawjson.String(string(r.Outcome)).As(MetaOutcome))
	if r.Approval != "" {
		meta = meta.With(MetaApproval, rawjson.String(r.Approval))
	}
	return rawjson.Object(rawjson.Array(TextContent(r.Error())).As("content"), rawjson.Bool(true).As("isError"), meta.As("_meta"))
}

// TextContent returns one item of a tool result's content.
func TextContent(text string) rawjson.Node {
	return rawjson.Object(rawjson.String("text").As("type"), rawjson.String(text).As("text"))
}
