package call_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
)

func TestARequestExpiresWithItsSession(t *testing.T) {
	for name, c := range map[string]struct {
		otherCallFirst bool
		outcome        mcp.Outcome
	}{
		"its call is told of the loss": {false, mcp.SessionLost},
		"another call has been told":   {true, mcp.ApprovalExpired},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeskWithSessions(t)
			d.setUp("first")
			request := d.approved(d.call(won, in("first")))
			if d.loseSessions(); c.otherCallFirst {
				d.Expect(d.b.hold(d.plain("first"))).To(told(mcp.SessionLost))
				d.setUp("first")
			}
			d.Expect(d.b.hold(d.call(won, in("first")))).To(told(c.outcome, "was lost", "did not run"))
			d.Expect(d.request(request)).To(ended(v1alpha1.PhaseExpired, v1alpha1.EndSessionLost))
			d.setUp("first")
			d.Expect(d.sent()).To(BeZero())
			d.Expect(d.charged()).To(BeZero())
		})
	}
}

func TestAClaimChecksTheSessionEvenIfItsHolderMissedTheRequest(t *testing.T) {
	d := newDeskWithSessions(t)
	d.a.deaf.Store(true)
	d.setUp("first")
	request := d.b.ask(d.call(won, in("first"))).Approval
	d.decide(request, v1alpha1.DecisionApproved, "")
	d.Expect(d.b.hold(d.call(won, in("first"), duringRecheck(func() {
		d.loseSessions()
		d.Expect(d.a.hold(d.plain("first"))).To(told(mcp.SessionLost))
		d.setUp("first")
	})))).To(told(mcp.ApprovalExpired, "was lost"))
	d.Expect(d.sent()).To(BeZero())
}

func TestAClaimedCallIsNotSentInAnotherSession(t *testing.T) {
	d := newDeskWithSessions(t)
	d.setUp("first")
	request := d.approved(d.call(won, in("first")))
	g := d.newGateway("c", around(v1alpha1.PhaseExecuting, func(write func() error) error {
		err := write()
		d.loseSessions()
		d.a.hold(d.plain("first"))
		d.a.hold(d.plain("first"))
		return err
	}))
	d.Expect(g.hold(d.call(won, in("first")))).To(told(mcp.Unavailable, "did not run"))
	d.Expect(d.request(request)).To(ended(v1alpha1.PhaseFailed, v1alpha1.EndNotSent))
	d.Expect(d.sent()).To(BeZero())
}

func TestALossAnswersAHeldCallAndOpensNoRequest(t *testing.T) {
	d := newDeskWithSessions(t)
	d.setUp("waiting")
	d.setUp("later")
	held := d.b.start(d.call(won, in("waiting")))
	d.Eventually(d.a.heard.Load).ShouldNot(BeNil())
	d.loseSessions()
	d.Eventually(held).Should(Receive(told(mcp.SessionLost)))

	d.awaitLoss("later")
	d.Expect(d.b.ask(d.call(`{}`, in("later")))).To(told(mcp.SessionLost))
	d.Expect(d.requests()).To(HaveLen(1))
	d.setUp("later")
}

func TestALossThatAClaimedCallMeetsIsStillToldToAnAgentThatHasLeft(t *testing.T) {
	d := newDeskWithSessions(t)
	d.setUp("first")
	request := d.approved(d.call(won, in("first")))
	g := d.newGateway("c", around(v1alpha1.PhaseExecuting, func(write func() error) error {
		err := write()
		d.loseSessions()
		d.awaitLoss("first")
		return err
	}))
	g.audit.mu.Lock() // the send waits for its audit line
	d.Expect(g.ask(d.call(won, in("first")))).To(told(mcp.InProgress))
	g.audit.mu.Unlock()
	d.Eventually(d.request).WithArguments(request).Should(ended(v1alpha1.PhaseFailed, v1alpha1.EndNotSent))
	d.Expect(d.a.hold(d.plain("first"))).To(told(mcp.SessionLost))
}

func TestASetUpCallIsNotReplayedIntoTheSessionThatReplacedItsOwn(t *testing.T) {
	d := newDeskWithSessions(t)
	request := d.run(d.call(on, in("first")))
	d.Expect(d.b.ask(d.call(on, in("first")))).To(replayed(true))
	d.loseSessions()
	d.awaitLoss("first")
	d.Expect(d.b.ask(d.call(on, in("first")))).To(told(mcp.SessionLost, "already ran", request))
	d.Expect(d.b.ask(d.call(on, in("first")))).To(told(mcp.ApprovalPending, "already ran", request))
}
