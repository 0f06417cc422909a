package call_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
)

const on, off = `{"power":"on"}`, `{"power":"off"}`

// run has a call approved and sent, a moment after the one before, and returns its request.
func (d *desk) run(a attempt) string {
	d.t.Helper()
	d.clock.Step(time.Millisecond)
	name := d.approved(a)
	d.Expect(d.a.hold(a)).To(And(told(audit.Succeeded), replayed(false)))
	return name
}

func TestOnOffOnIsNoReplayEvenWithADeafWatch(t *testing.T) {
	for name, caller := range map[string]binding.Caller{
		"a user's run":      {Subject: "agent", User: "operator-A", Run: "run-1"},
		"no user or run":    {Subject: "agent"},
		"selector's syntax": {Subject: "agent", User: `CN=a,OU=b\`, Run: "x!=y"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			as := func(a *attempt) { a.Caller = caller }
			d.b.deaf.Store(true)
			first := d.run(d.call(on, as))
			d.Expect(d.b.ask(d.call(on, as))).To(replayed(true))
			d.run(d.call(off, as))
			d.Expect(d.b.ask(d.call(off, as))).To(replayed(true), "an earlier call ends no replay")

			again := d.b.ask(d.call(on, as))
			d.Expect(again).To(told(mcp.ApprovalPending, "already ran", first))
			d.Expect(d.request(again.Approval).Spec.Request.Previous).To(HaveField("Name", first))
			d.Expect(d.sent()).To(Equal(2))
		})
	}
}

func TestOnlyTheSameCallersNextSendToTheSameServerEndsAReplay(t *testing.T) {
	d := newDesk(t)
	d.run(d.call(on))
	for what, edit := range map[string]func(*attempt){
		"subject": func(a *attempt) { a.Caller.Subject = "other" },
		"user":    func(a *attempt) { a.Caller.User = "operator-B" },
		"run":     func(a *attempt) { a.Caller.Run = "run-2" },
		"binding": func(a *attempt) { a.Binding.UID = "again" },
		"server":  func(a *attempt) { a.Server.Name, a.Server.UID, a.Binding.Spec.Servers[0].Name = "erp", "erp-1", "erp" },
	} {
		d.run(d.call(off, edit))
		d.Expect(d.a.ask(d.call(on))).To(replayed(true), "after a call with another %s", what)
	}
	d.approved(d.call(off))
	d.Expect(d.a.ask(d.call(on))).To(replayed(true), "after a call that is only approved")
	d.a.audit.broken.Store(true)
	d.Expect(d.a.hold(d.call(off))).To(told(mcp.Unavailable, "did not run"))
	d.Expect(d.a.ask(d.call(on))).To(replayed(true), "after a call that was claimed but not sent")
}

// uncollected has a call sent for an agent that does not get its result.
func (d *desk) uncollected(a attempt) string {
	d.t.Helper()
	name, release := d.approved(a), d.stallAnswers()
	d.Expect(d.a.ask(a)).To(told(mcp.InProgress))
	release()
	d.Eventually(d.request).WithArguments(name).Should(HaveField("Status.Phase", v1alpha1.PhaseSucceeded))
	return name
}

func TestAResultThatNobodyHasHadIsOnlyQuotedAfterTheNextCall(t *testing.T) {
	for name, deaf := range map[string]bool{"with a watch": false, "with a deaf one": true} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.b.deaf.Store(deaf)
			first := d.uncollected(d.call(on))
			d.run(d.call(off))
			d.Expect(d.b.ask(d.call(on))).To(told(mcp.OutcomeUnknown, "An identical call ran at", `answer then was: {"content"`))
			d.Expect(d.b.ask(d.call(on))).To(told(mcp.ApprovalPending, "already ran", first))
			d.Expect(d.sent()).To(Equal(2))
		})
	}
}

func TestACallThatIsStillRunningIsOnlyQuotedAfterTheNextCall(t *testing.T) {
	d := newDesk(t)
	d.approved(d.call(on))
	release := d.stallAnswers()
	d.Expect(d.a.ask(d.call(on))).To(told(mcp.InProgress))
	d.Eventually(d.sent).Should(Equal(1))
	d.clock.Step(time.Millisecond)
	d.approved(d.call(off))
	d.Expect(d.a.ask(d.call(off))).To(told(mcp.InProgress))
	again := d.b.start(d.call(on))
	d.awaitWaiters(1)
	release()
	d.Eventually(again).Should(Receive(told(mcp.OutcomeUnknown, "An identical call ran at")))
}

func TestCallsThatAreMadeSideBySideAreEachCollected(t *testing.T) {
	d := newDesk(t)
	second := d.a.ask(d.call(off)).Approval
	held := d.b.start(d.call(off))
	d.awaitWaiters(1)
	d.clock.Step(time.Millisecond)
	d.uncollected(d.call(on))
	d.clock.Step(time.Millisecond)
	d.decide(second, v1alpha1.DecisionApproved, "")
	d.Eventually(held).Should(Receive(told(audit.Succeeded, off)))
	d.Expect(d.a.ask(d.call(on))).To(told(audit.Succeeded, on))
}

func TestAResultThatNobodyHasHadOutlastsAnotherConversationsCall(t *testing.T) {
	d := newDeskWithSessions(t)
	d.uncollected(d.call(on, in("first")))
	d.run(d.call(off, in("second")))
	d.Expect(d.b.ask(d.call(on, in("first")))).To(told(audit.Succeeded, on))
}

func TestNoResultIsReplayedAcrossAGap(t *testing.T) {
	d := newDesk(t)
	name := d.run(d.call(on))
	d.markClock.Step(2 * time.Minute)
	d.Expect(d.b.ask(d.call(on))).To(told(mcp.ApprovalPending, "already ran", name))
}

func TestAResultFromBeforeAGapThatSeemsUndeliveredIsOnlyQuoted(t *testing.T) {
	d := newDesk(t)
	name := d.uncollected(d.call(on))
	d.markClock.Step(2 * time.Minute)
	d.Expect(d.b.ask(d.call(on))).To(told(mcp.OutcomeUnknown, "An identical call ran at", `answer then was: {"content"`))
	d.Expect(d.b.ask(d.call(on))).To(told(mcp.ApprovalPending, "already ran", name))
}

func TestAfterExpiresAtAnIdenticalCallIsANewOne(t *testing.T) {
	d := newDesk(t)
	name := d.uncollected(d.call(on))
	d.clock.Step(time.Hour)
	d.Expect(d.b.ask(d.call(on))).To(told(mcp.ApprovalPending, "already ran", name))
}

func TestACallThatEndsAfterExpiresAtCanStillBeCollected(t *testing.T) {
	d := newDesk(t)
	name, release := d.approved(d.call(on)), d.stallAnswers()
	d.clock.Step(time.Hour - time.Second)
	d.Expect(d.a.ask(d.call(on))).To(told(mcp.InProgress))
	d.Eventually(d.sent).Should(Equal(1))
	d.clock.Step(30 * time.Second)
	release()
	d.Expect(d.a.Close(d.ctx)).To(Succeed())
	d.clock.Step(29 * time.Second)
	d.Expect(d.b.ask(d.call(on))).To(And(told(audit.Succeeded), HaveField("Approval", name)))
	d.clock.Step(2 * time.Second)
	d.Expect(d.b.ask(d.call(on))).To(told(mcp.ApprovalPending))
}
