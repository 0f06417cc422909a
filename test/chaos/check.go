package main

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// evidence is four accounts of a run, none of which was made from another, and what the faults took away.
type evidence struct {
	ledger   []entry
	audit    []auditLine
	requests map[string]history // by UID
	answers  []answer

	// forgotten has the time at which a fault ended each session at the server.
	forgotten map[string]time.Duration
	// restores are the periods that etcd lost.
	restores []period
}

type auditLine struct{ Event, ApprovalUID, Approver, Arguments, User, Tool, Outcome string }

// verdict collects violations.
type verdict struct {
	evidence
	sent     map[string][]entry // by UID
	runs     map[action][]entry
	attempts map[action][]attempt   // oldest first
	lines    map[string][]auditLine // by event and UID
	found    []string
	// states counts the calls that ran at the stateful server, by what was selected for them.
	states map[string]int
}

func (e evidence) check() *verdict {
	v := &verdict{
		evidence: e, sent: map[string][]entry{}, runs: map[action][]entry{}, attempts: map[action][]attempt{},
		lines: map[string][]auditLine{}, states: map[string]int{},
	}
	for _, ran := range e.ledger {
		v.runs[ran.action] = append(v.runs[ran.action], ran)
		if ran.gated() {
			v.sent[ran.Key] = append(v.sent[ran.Key], ran)
		}
	}
	for _, a := range e.answers {
		v.attempts[a.action] = append(v.attempts[a.action], a.attempts...)
	}
	for _, line := range e.audit {
		v.lines[line.Event+line.ApprovalUID] = append(v.lines[line.Event+line.ApprovalUID], line)
	}
	v.onlyWhatWasApproved()
	v.nothingTwice()
	v.budgetsHold()
	v.phasesAgree()
	v.answersAreTrue()
	v.refusalsAreTrue()
	v.stateIsKept()
	v.lossesHaveCauses()
	slices.Sort(v.found)
	v.found = slices.Compact(v.found)
	return v
}

func (v *verdict) report(format string, args ...any) {
	v.found = append(v.found, fmt.Sprintf(format, args...))
}

func (v *verdict) onlyWhatWasApproved() {
	for _, ran := range v.ledger {
		if !ran.gated() {
			continue
		}
		// A restore can take the stored decision back, but not the approver's own record of it.
		h := v.requests[ran.Key]
		if h.decided != v1alpha1.DecisionApproved || h.Spec.Decision != v1alpha1.DecisionApproved && !v.takenBack(ran, forever) {
			v.report("sent without approval: %s under %q", ran.action, ran.Key)
			continue
		}
		if shown := h.Spec.Request; shown.Arguments != ran.text() || shown.User != ran.User || shown.Tool != ran.Tool {
			v.report("sent other than approved: %s ran %s", h.Name, ran.action)
		}
		want := auditLine{Event: "send", ApprovalUID: ran.Key, Approver: approverName, Arguments: ran.text(), User: ran.User, Tool: ran.Tool}
		if !slices.Contains(v.lines["send"+ran.Key], want) {
			v.report("sent without an audit line: %s", h.Name)
		}
	}
}

// takenBack reports whether, by some time, a restore had gone back to before a call ran.
func (v *verdict) takenBack(ran entry, by time.Duration) bool {
	return slices.ContainsFunc(v.restores, func(lost period) bool { return lost.contains(ran.At) && lost.to < by })
}

// traceable reports whether a binding could know of a gated call that ran: faults delete requests, and bindings.
func (v *verdict) traceable(ran entry, binding types.UID) bool {
	h, known := v.requests[ran.Key]
	return !known || !h.deleted && h.Spec.Request.BindingUID == binding
}

func (v *verdict) nothingTwice() {
	for uid, ran := range v.sent {
		if len(ran) > 1 || len(v.lines["send"+uid]) > 1 {
			v.report("sent twice: %s ran %d times, with %d audit lines", uid, len(ran), len(v.lines["send"+uid]))
		}
	}
	for wanted, runs := range v.runs {
		if !wanted.gated() && len(runs) > 1 {
			v.report("sent twice: the plain call %s", wanted)
		}
		for i, again := range runs {
			h, known := v.requests[again.Key]
			if known && !h.previousMayHaveRun() && !h.Spec.Request.MayHaveRun && slices.ContainsFunc(runs[:i], func(first entry) bool {
				return first.Key != again.Key && v.traceable(first, h.Spec.Request.BindingUID)
			}) {
				v.report("repeated with no warning: %s under %s", wanted, h.Name)
			}
		}
	}
}

// budgetsHold allows for a restore taking back the charges that were made after its snapshot, and for nothing else.
func (v *verdict) budgetsHold() {
	charges := map[string][]entry{}
	for _, ran := range v.ledger {
		h, known := v.requests[ran.Key]
		if !known || ran.Tool != "refund" && ran.Tool != "bonus" {
			continue
		}
		shown := h.Spec.Request
		counter, limit := fmt.Sprint(ran.Tool, " at ", shown.Server, " of ", shown.BindingUID), windowBudget
		if ran.Tool == "refund" {
			counter, limit = fmt.Sprint(counter, " for ", ran.User, " in ", shown.Run), perRunBudget
		}
		standing := slices.DeleteFunc(charges[counter], func(earlier entry) bool { return v.takenBack(earlier, ran.At) })
		if charges[counter] = append(standing, ran); len(charges[counter]) > limit {
			v.report("budget overshot: %s", counter)
		}
	}
}

func (v *verdict) phasesAgree() {
	for uid, h := range v.requests {
		sent := len(v.sent[uid]) > 0
		for _, line := range v.lines["result"+uid] {
			if phase := v1alpha1.Phase(line.Outcome); phase != v1alpha1.PhaseOutcomeUnknown && sent != saysRan(phase, "") {
				v.report("audit log disagrees with the ledger: %s has the result %s, and ran is %t", h.Name, line.Outcome, sent)
			}
		}
		phase := h.Status.Phase
		revived := phase == v1alpha1.PhaseExpired && sent && v.takenBack(v.sent[uid][0], forever)
		switch {
		case h.gone():
		case !phase.Final():
			v.report("never ended: %s is %s", h.Name, phase)
		case phase != v1alpha1.PhaseOutcomeUnknown && !revived && sent != saysRan(phase, h.Status.Reason):
			v.report("phase disagrees with the ledger: %s is %s, and ran is %t", h.Name, phase, sent)
		case h.Spec.Decision != "" && len(v.lines["decision"+uid]) == 0:
			v.report("decided without an audit line: %s", h.Name)
		}
	}
}
