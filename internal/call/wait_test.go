package call_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/mcp"
)

func TestWaitTellsOfTheDecisionAndSpendsNothing(t *testing.T) {
	d := newDesk(t)
	call := d.call(won)
	name := d.a.ask(call).Approval
	d.Expect(d.b.Wait(d.ctx, d.binding, call.Caller, name, 0)).To(HaveField("Phase", v1alpha1.PhasePending))

	states := make(chan approval.State)
	go func() { states <- must(d.b.Wait(d.ctx, d.binding, call.Caller, name, time.Minute)) }()
	d.awaitWaiters(1)
	d.decide(name, v1alpha1.DecisionApproved, "fine")
	d.Expect(<-states).To(Equal(approval.State{
		Name: name, Phase: v1alpha1.PhaseApproved, DecidedBy: "alice", Comment: "fine", ExpiresAt: d.clock.Now().Add(time.Hour).UTC(),
	}))
	d.Expect(d.request(name).Status.Claim).To(BeNil())
}

func TestOnlyItsCallerSeesOrWithdrawsARequest(t *testing.T) {
	d := newDesk(t)
	name := d.a.ask(d.call(won)).Approval
	for _, edit := range []func(*attempt){
		func(c *attempt) { c.Caller.Subject = "other" },
		func(c *attempt) { c.Caller.User = "operator-B" },
		func(c *attempt) { c.Caller.Run = "" },
		func(c *attempt) { c.Binding.UID = "other" },
	} {
		other := d.call(won, edit)
		d.Expect(d.b.Wait(d.ctx, other.Binding, other.Caller, name, 0)).Error().To(MatchError(approval.ErrNotFound))
		d.Expect(d.b.Withdraw(d.ctx, other.Binding, other.Caller, name)).Error().To(MatchError(approval.ErrNotFound))
	}
	for _, missing := range []string{"", "nothing", "../" + name} {
		d.Expect(d.b.Wait(d.ctx, d.binding, d.call(won).Caller, missing, 0)).Error().To(MatchError(approval.ErrNotFound))
	}
	d.Expect(d.request(name).Status.Phase).To(Equal(v1alpha1.PhasePending))
}

func TestARequestCanBeWithdrawnUntilItIsClaimed(t *testing.T) {
	d := newDesk(t)
	call := d.call(won)
	held := d.a.start(call)
	d.awaitWaiters(1)
	name := d.pending()
	for range 2 {
		d.Expect(d.b.Withdraw(d.ctx, d.binding, call.Caller, name)).To(HaveField("Phase", v1alpha1.PhaseExpired))
	}
	d.Expect(<-held).To(told(mcp.ApprovalExpired, "withdrawn"))

	d.Expect(d.b.Withdraw(d.ctx, d.binding, call.Caller, d.approved(call))).To(HaveField("Phase", v1alpha1.PhaseExpired))
	name = d.approved(call)
	d.Expect(d.sent()).To(BeZero())
	d.Expect(d.a.hold(call)).To(told(audit.Succeeded))
	state, err := d.b.Withdraw(d.ctx, d.binding, call.Caller, name)
	d.Expect(err).To(MatchError(approval.ErrTooLate))
	d.Expect(state.Phase).To(Equal(v1alpha1.PhaseSucceeded))
}
