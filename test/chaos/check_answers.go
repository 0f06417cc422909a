package main

import (
	"slices"
	"strings"
)

func (v *verdict) answersAreTrue() {
	lastSwitch := map[action]entry{}
	for _, a := range v.answers {
		for _, receipt := range a.receipts() {
			if !slices.Contains(v.runs[a.action], receipt) {
				v.report("wrong result: asked for %s and got %s", a.action, receipt.action)
			}
			if a.Tool != "maintenance" {
				continue
			}
			// An agent switches one step at a time, so no step may be answered from before the last. A deleted request leaves no
			// trace of its step.
			subject := action{ID: a.ID, User: a.User}
			if last := lastSwitch[subject]; last.Mode != a.Mode && last.At > receipt.At && !v.requests[last.Key].deleted {
				v.report("stale result: %s was answered from before it was switched %s", a.action, last.Mode)
			}
			lastSwitch[subject] = receipt
		}
		switch {
		case a.outcome == "":
			v.report("no last answer: %s", a.action)
		case a.abandoned && len(v.runs[a.action]) > 0:
			v.report("sent for an agent that had gone: %s", a.action)
		}
	}
}

func (a answer) receipts() (receipts []entry) {
	for _, at := range a.attempts {
		for _, r := range at.replies {
			if r.receipt != nil {
				receipts = append(receipts, *r.receipt)
			}
		}
	}
	return receipts
}

// refusalsAreTrue finds an agent that was told that a call had not run, when it had and nothing had said so.
func (v *verdict) refusalsAreTrue() {
	for wanted, attempts := range v.attempts {
		for _, at := range attempts {
			if !at.forgotten && slices.ContainsFunc(at.replies, reply.saysMayHaveRun) {
				break
			}
			for _, r := range at.replies {
				// A reply that asks the agent to call again may be overtaken by the other gateway's send.
				asOf := at.began
				if !wanted.gated() {
					asOf = forever
				} else if r.last() || len(at.replies) == 1 {
					asOf = r.at
				}
				if r.saysNotRun() && slices.ContainsFunc(v.runs[wanted], func(ran entry) bool { return ran.At < asOf && v.traceable(ran, at.bindingUID) }) {
					v.report("told that it did not run: %s got %q", wanted, r.text)
				}
			}
		}
	}
}

func (r reply) saysMayHaveRun() bool {
	return slices.Contains([]string{succeeded, serverError, "OutcomeUnknown", "InvalidOutput"}, r.outcome) ||
		strings.Contains(r.text, "may have run") || strings.Contains(r.text, "already ran")
}

func (r reply) saysNotRun() bool {
	return slices.Contains([]string{"SessionLost", "ApprovalPending", "ApprovalDenied", "ApprovalExpired", "BudgetExhausted"}, r.outcome) ||
		strings.Contains(r.text, "did not run")
}
