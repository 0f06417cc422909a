package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
)

const tick = time.Millisecond

// add puts a call into the evidence, after all others. It ran once, in its conversation's database, and was answered.
// The keys of gated calls are "a", "b" and so on.
func (e *evidence) add(tool string, args arguments) {
	began := time.Duration(len(e.ledger)+1) * 10 * tick
	ran := entry{action: action{tool, args, "operator-A"}, Session: "one", Selected: "staging", At: began + 2*tick}
	if ran.gated() {
		ran.Key = string(rune('a' + len(e.requests)))
		r := &v1alpha1.ApprovalRequest{}
		r.Spec.Request = v1alpha1.Call{Tool: tool, User: ran.User, Arguments: args.text()}
		r.Spec.Decision, r.Status.Phase = v1alpha1.DecisionApproved, v1alpha1.PhaseSucceeded
		e.requests[ran.Key] = history{ApprovalRequest: r, seen: began + tick, decided: v1alpha1.DecisionApproved}
		e.audit = append(e.audit,
			auditLine{Event: "decision", ApprovalUID: ran.Key},
			auditLine{Event: "send", ApprovalUID: ran.Key, Approver: approverName, Arguments: args.text(), User: ran.User, Tool: tool},
			auditLine{Event: "result", ApprovalUID: ran.Key, Outcome: succeeded})
	}
	e.ledger = append(e.ledger, ran)
	e.answers = append(e.answers, answer{action: ran.action, db: "staging", outcome: succeeded, attempts: []attempt{
		{began: began, session: "one", replies: []reply{{at: began + 3*tick, outcome: succeeded, receipt: &ran}}},
	}})
}

// refuse adds a call that did not run.
func (e *evidence) refuse(tool string, args arguments, r reply) {
	r.at = time.Duration(len(e.ledger)+1) * 10 * tick
	attempts := []attempt{{began: r.at - tick, session: "one", replies: []reply{r}}}
	e.answers = append(e.answers, answer{action: action{tool, args, "operator-A"}, db: "staging", outcome: r.outcome, attempts: attempts})
}

// sound has two refunds, which are all that a run may make, and then a plain call.
func sound() *evidence {
	e := &evidence{requests: map[string]history{}, forgotten: map[string]time.Duration{}}
	e.add("refund", arguments{ID: 0})
	e.add("refund", arguments{ID: 1})
	e.add("note", arguments{ID: 2})
	return e
}

func (e *evidence) reply(n int) *reply { return &e.answers[n].attempts[0].replies[0] }

// restore takes back the nth entry of the ledger.
func (e *evidence) restore(n int) {
	e.restores = append(e.restores, period{e.ledger[n].At - tick, e.ledger[n].At + tick})
}

func TestEachCheckCanFail(t *testing.T) {
	if found := sound().check().found; len(found) > 0 {
		t.Fatal(found)
	}
	on, off, lost := arguments{ID: 3, Mode: "on"}, arguments{ID: 3, Mode: "off"}, reply{outcome: "SessionLost"}
	for _, c := range []struct {
		want string
		// spoil must bring the violation, and excuse, if there is one, must take all violations away again.
		spoil, excuse func(*evidence)
	}{
		{"sent without approval", func(e *evidence) { delete(e.requests, "a") }, nil},
		{"sent without approval", func(e *evidence) { e.requests["a"].Spec.Decision = "" }, func(e *evidence) { e.restore(0) }},
		{"sent other than approved", func(e *evidence) { e.ledger[0].Amount++ }, nil},
		{"sent without an audit line", func(e *evidence) { e.audit[1].Arguments = "{}" }, nil},
		{"sent twice: a ran 2 times", func(e *evidence) { e.ledger[1] = e.ledger[0]; e.restore(0) }, nil},
		{"sent twice: the plain call", func(e *evidence) { e.add("note", arguments{ID: 2}) }, nil},
		{
			"repeated with no warning", func(e *evidence) { e.add("pay", on); e.add("pay", on) },
			func(e *evidence) {
				e.requests["d"].Spec.Request.Previous = &v1alpha1.PreviousRequest{Phase: v1alpha1.PhaseSucceeded}
			},
		},
		{"budget overshot", func(e *evidence) { e.add("refund", on) }, func(e *evidence) { e.restore(1) }},
		{"budget overshot", func(e *evidence) { e.add("refund", on); e.restore(3) }, nil},
		{"budget overshot", func(e *evidence) { e.restore(1); e.add("refund", on); e.add("refund", off) }, nil},
		{"audit log disagrees", func(e *evidence) { e.audit[2].Outcome = "Unavailable" }, nil},
		{"never ended", func(e *evidence) { e.requests["a"].Status.Phase = v1alpha1.PhaseExecuting }, nil},
		{"phase disagrees", func(e *evidence) { e.requests["a"].Status.Phase = v1alpha1.PhaseExpired }, func(e *evidence) { e.restore(0) }},
		{"decided without an audit line", func(e *evidence) { e.audit = e.audit[1:] }, nil},
		{"wrong result", func(e *evidence) { e.answers[0].User = "operator-B" }, nil},
		{"no last answer", func(e *evidence) { e.answers[0].outcome = "" }, nil},
		{"sent for an agent that had gone", func(e *evidence) { e.answers[0].abandoned = true }, nil},
		{"stale result", func(e *evidence) {
			e.add("maintenance", on)
			e.add("maintenance", off)
			e.refuse("maintenance", on, *e.reply(3))
		}, func(e *evidence) {
			switchedOff := e.requests["d"]
			switchedOff.deleted = true
			e.requests["d"] = switchedOff
		}},
		{"told that it did not run: note", func(e *evidence) { *e.reply(2) = reply{outcome: "Unavailable", text: "The call did not run."} }, nil},
		{"told that it did not run: refund", func(e *evidence) {
			e.answers[0].attempts[0].forgotten = true
			e.refuse("refund", arguments{ID: 0}, reply{outcome: "ApprovalDenied"})
		}, func(e *evidence) { e.reply(3).text = "An identical call may have run." }},
		{"wrong state: note", func(e *evidence) { e.ledger[2].Selected, e.reply(2).receipt.Selected = defaultDB, defaultDB }, nil},
		{"wrong state: refund", func(e *evidence) { e.ledger[0].Selected, e.reply(0).receipt.Selected = defaultDB, defaultDB }, func(e *evidence) {
			at := &e.answers[0].attempts[0]
			at.replies, e.forgotten["one"] = append(at.replies, lost), 0
		}},
		{"approval changed session", func(e *evidence) {
			waiting := attempt{session: "earlier", replies: []reply{{at: e.ledger[0].At - tick/2, outcome: "ApprovalPending"}}}
			e.answers[0].attempts = slices.Insert(e.answers[0].attempts, 0, waiting)
		}, nil},
		{"session lost with no cause", func(e *evidence) { e.refuse("note", on, lost) }, func(e *evidence) { e.forgotten["one"] = 0 }},
		{"session lost with no cause", func(e *evidence) { e.refuse("note", on, lost) }, func(e *evidence) { e.reply(3).at += sessionIdle }},
		{"too few calls kept their state", func(e *evidence) {
			for e.forgotten["one"] = 0; len(e.answers) < 2*len(e.ledger); {
				e.refuse("note", on, lost)
			}
		}, nil},
	} {
		e := sound()
		c.spoil(e)
		if found := e.check().found; !slices.ContainsFunc(found, func(s string) bool { return strings.HasPrefix(s, c.want) }) {
			t.Errorf("want %q among %q", c.want, found)
		}
		if c.excuse != nil {
			c.excuse(e)
			if found := e.check().found; len(found) > 0 {
				t.Errorf("%q is excused, but found %q", c.want, found)
			}
		}
	}
}
