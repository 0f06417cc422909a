package main

import (
	"cmp"
	"slices"
	"time"
)

// What was selected for a call that ran at the stateful server.
const (
	ownState   = "in the database that their conversation selected"
	overtaking = "in a fresh session, while their twin at the other gateway was being told SessionLost"
	wrongState = "in another database"
)

func (v *verdict) stateIsKept() {
	meant, losses := map[action]string{}, 0
	for _, a := range v.answers {
		meant[a.action] = a.db
		for _, at := range a.attempts {
			if at.toldSessionLost() {
				losses++
			}
		}
	}
	for _, ran := range v.ledger {
		switch {
		case ran.Session == "" || ran.Tool == "use":
		case ran.Selected == meant[ran.action]:
			v.states[ownState]++
			v.ranWhereAsked(ran)
		case v.overtookLoss(ran):
			v.states[overtaking]++
		default:
			v.states[wrongState]++
			v.report("wrong state: %s ran in %s, not %s", ran.action, ran.Selected, meant[ran.action])
		}
	}
	if v.states[ownState] <= losses {
		v.report("too few calls kept their state: %d did, and %d were told that it was lost", v.states[ownState], losses)
	}
}

// overtookLoss reports whether an attempt went to both gateways, one told of a lost session, and the other came late and
// made a new request. To Toolbind that is the call after SessionLost, which starts afresh.
func (v *verdict) overtookLoss(ran entry) bool {
	var during attempt
	for _, at := range v.attempts[ran.action] {
		if at.began < ran.At {
			during = at
		}
	}
	return len(during.replies) > 1 && during.toldSessionLost() && v.requests[ran.Key].seen > during.began
}

// ranWhereAsked finds an approval that was spent in another session than the one in which its agent waited for it.
func (v *verdict) ranWhereAsked(ran entry) {
	h, gated := v.requests[ran.Key]
	if gated && slices.ContainsFunc(v.attempts[ran.action], func(at attempt) bool {
		return at.bindingUID == h.Spec.Request.BindingUID && at.session != ran.Session && !at.toldSessionLost() &&
			h.seen < at.replies[0].at && at.replies[0].at < ran.At
	}) {
		v.report("approval changed session: %s under %s", ran.action, h.Name)
	}
}

// lossesHaveCauses finds a session that Toolbind gave up although the server had it and it was in use.
func (v *verdict) lossesHaveCauses() {
	used := map[string][]time.Duration{}
	for _, ran := range v.ledger {
		used[ran.Session] = append(used[ran.Session], ran.At)
	}
	for wanted, attempts := range v.attempts {
		for _, at := range attempts {
			// An expiry does not count: it can be the late echo of a loss after which the agent has already set up again.
			if at.session == "" || !at.told("SessionLost") {
				continue
			}
			told := slices.MaxFunc(at.replies, func(a, b reply) int { return cmp.Compare(a.at, b.at) }).at
			forgotten, byServer := v.forgotten[at.session]
			if !(byServer && forgotten < told) && told-slices.Max(append(used[at.session], 0)) < sessionIdle {
				v.report("session lost with no cause: %s, at %s", at.session, wanted)
			}
		}
	}
}
