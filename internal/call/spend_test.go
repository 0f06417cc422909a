package call_test

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/call"
	"toolbind.dev/toolbind/internal/mcp"
)

// live makes the recheck see an edited call.
func (d *desk) live(edit func(*desk, *attempt), err error) func(*attempt) {
	return func(a *attempt) {
		a.Recheck = func() (*binding.Table, error) { return d.call(won, func(a *attempt) { edit(d, a) }).table(), err }
	}
}

func TestEverythingIsCheckedAgainBeforeSending(t *testing.T) {
	unchanged := func(*desk, *attempt) {}
	for name, c := range map[string]struct {
		edit    func(*desk, *attempt)
		err     error
		outcome mcp.Outcome
	}{
		"the binding was disabled":    {func(_ *desk, a *attempt) { a.Binding.Spec.Disabled = true }, nil, mcp.PolicyDenied},
		"the tool was unbound":        {func(_ *desk, a *attempt) { a.rule().Name = "get_deal" }, nil, mcp.PolicyDenied},
		"the token was revoked":       {unchanged, mcp.Refuse(mcp.PolicyDenied, "Revoked."), mcp.PolicyDenied},
		"the checks cannot be made":   {unchanged, errTimeout, mcp.Unavailable},
		"the server is down":          {func(d *desk, _ *attempt) { d.crm.Close() }, nil, mcp.Unavailable},
		"the binding is another":      {unchanged, call.ErrChanged, mcp.ApprovalExpired},
		"the live definition differs": {func(d *desk, _ *attempt) { d.crm.Describe("echo", "New.") }, nil, mcp.ApprovalExpired},
		"the tool is not offered":     {func(d *desk, _ *attempt) { d.crm.MCP.RemoveTools("echo") }, nil, mcp.ApprovalExpired},
		"a new definition is served":  {func(d *desk, a *attempt) { d.crm.Describe("echo", "New."); a.Catalog = d.discover() }, nil, mcp.ApprovalExpired},
		"the server is another":       {func(_ *desk, a *attempt) { a.Server.UID = "crm-2" }, nil, mcp.ApprovalExpired},
		"the owner added a gate":      {func(_ *desk, a *attempt) { ownerGate(a) }, nil, mcp.ApprovalExpired},
		"an injected value changed":   {func(_ *desk, a *attempt) { a.rule().Inject[0].Value = "new" }, nil, mcp.ApprovalExpired},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.binding.Spec.Servers[0].Tools[0].Inject = []v1alpha1.Injection{{Header: "X-Tenant", Value: "old"}}
			request := d.approved(d.call(won))
			d.Expect(d.b.hold(d.call(won, d.live(c.edit, c.err)))).To(told(c.outcome, request))
			d.Expect(d.sent()).To(BeZero())
			want := v1alpha1.PhaseApproved
			if c.outcome == mcp.ApprovalExpired {
				want = v1alpha1.PhaseExpired
			}
			d.Expect(approval.PhaseAt(d.request(request), d.clock.Now())).To(Equal(want))
		})
	}
}

func TestALiftedGateStillSendsOnce(t *testing.T) {
	d := newDesk(t)
	d.approved(d.call(won))
	call := d.call(won, d.live(func(_ *desk, a *attempt) { a.rule().RequireApproval = nil }, nil))
	first, second := d.a.start(call), d.b.start(call)
	d.Expect([]reply{<-first, <-second}).To(HaveEach(told(audit.Succeeded)))
	d.Expect(d.sent()).To(Equal(1))
}

func TestARequestThatShowsAnotherCallSendsNothing(t *testing.T) {
	for name, edit := range map[string]func(*v1alpha1.Call){
		"arguments": func(c *v1alpha1.Call) { c.Arguments = `{"stage":"lost"}` },
		"user":      func(c *v1alpha1.Call) { c.User = "someone else" },
		"gate":      func(c *v1alpha1.Call) { c.OwnerGate = false },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			call := d.call(won, ownerGate)
			copied := d.request(d.a.ask(call).Approval)
			d.Expect(cluster.Client.Delete(d.ctx, copied)).To(Succeed())
			copied.ResourceVersion = ""
			edit(&copied.Spec.Request)
			d.Expect(cluster.Client.Create(d.ctx, copied)).To(Succeed())
			d.decide(copied.Name, v1alpha1.DecisionApproved, "")
			d.Expect(d.b.hold(call)).To(told(mcp.ApprovalExpired))
			d.Expect(d.sent()).To(BeZero())
		})
	}
}

func TestANameThatIsTakenIsSkipped(t *testing.T) {
	d := newDesk(t)
	squatter := d.request(d.a.ask(d.call(won)).Approval)
	d.Expect(cluster.Client.Delete(d.ctx, squatter)).To(Succeed())
	squatter.ResourceVersion, squatter.Spec.Request.CallDigest = "", "another"
	d.Expect(cluster.Client.Create(d.ctx, squatter)).To(Succeed())
	d.decide(squatter.Name, v1alpha1.DecisionApproved, "")
	d.Expect(d.b.ask(d.call(won))).To(And(told(mcp.ApprovalPending), HaveField("Approval", HaveSuffix("-1"))))
}

func TestOnlyTheNonceTellsWhoseClaimLanded(t *testing.T) {
	t.Run("its own, though the write timed out", func(t *testing.T) {
		d := newDesk(t)
		d.approved(d.call(won))
		g := d.newGateway("c", around(v1alpha1.PhaseExecuting, func(write func() error) error { return errors.Join(write(), errTimeout) }))
		d.Expect(g.hold(d.call(won))).To(told(audit.Succeeded))
		d.Expect(d.sent()).To(Equal(1))
	})
	t.Run("nobody's", func(t *testing.T) {
		d := newDesk(t)
		d.approved(d.call(won))
		g := d.newGateway("c", around(v1alpha1.PhaseExecuting, func(func() error) error { return errTimeout }))
		d.Expect(g.hold(d.call(won))).To(told(mcp.Unavailable))
		d.Expect(d.sent()).To(BeZero())
		d.Expect(g.hold(d.call(won))).To(told(audit.Succeeded))
	})
	for name, fault := range map[string]func(write func() error) error{
		"another's, while the write timed out": func(func() error) error { return errTimeout },
		"another's, just before the write":     func(write func() error) error { return write() },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.approved(d.call(won))
			// The rival has the same replica name, as a restarted Pod would.
			g := d.newGateway("b", around(v1alpha1.PhaseExecuting, func(write func() error) error {
				d.b.hold(d.call(won))
				return fault(write)
			}))
			d.Expect(g.hold(d.call(won))).To(And(told(audit.Succeeded), replayed(true)))
			d.Expect(d.sent()).To(Equal(1))
		})
	}
}

func TestAClaimNeverLandsOnANamesake(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	g := d.newGateway("c", around(v1alpha1.PhaseExecuting, func(write func() error) error {
		d.Expect(cluster.Client.Delete(d.ctx, d.request(name))).To(Succeed())
		d.Expect(d.approved(d.call(won))).To(Equal(name))
		return write()
	}))
	d.Expect(g.hold(d.call(won))).To(told(mcp.ApprovalExpired, "deleted"))
	d.Expect(d.request(name).Status.Claim).To(BeNil())
	d.Expect(d.sent()).To(BeZero())
}

func TestARequestWithdrawnDuringTheRecheckIsNotSent(t *testing.T) {
	d := newDesk(t)
	call := d.call(won)
	name := d.approved(call)
	duringRecheck(func() {
		d.Expect(d.b.Withdraw(d.ctx, d.binding, call.Caller, name)).To(HaveField("Phase", v1alpha1.PhaseExpired))
	})(&call)
	d.Expect(d.a.hold(call)).To(told(mcp.ApprovalExpired, "withdrawn"))
	d.Expect(d.sent()).To(BeZero())
}

func TestAStaleWatchSendsNothingTwice(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	d.b.deaf.Store(true)
	// By the time that b has checked, a has sent the call and used up the budget.
	r := d.b.hold(d.call(won, oneCallOfBudget, duringRecheck(func() { d.a.hold(d.call(won)) })))
	d.Expect(r).To(And(told(audit.Succeeded, name), replayed(true)))
	d.Expect(d.sent()).To(Equal(1))
}

func TestAClaimThatIsNotSentFailsAndCostsNothing(t *testing.T) {
	for name, afterClaim := range map[string]func(*desk, *gateway) (undo func()){
		"the gateway was paused past its deadline": func(d *desk, _ *gateway) func() { d.clock.Step(11 * time.Second); return nil },
		"the audit log cannot be written":          func(_ *desk, g *gateway) func() { g.audit.broken.Store(true); return nil },
		"the server is down":                       func(d *desk, _ *gateway) func() { d.crm.Close(); return nil },
		"the budget ran out": func(d *desk, _ *gateway) func() {
			rival := d.call(won)
			refund, _ := d.ledger.Charge(d.ctx, d.binding, rival.table().Lookup("echo"), rival.Caller)
			return refund
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			request := d.approved(d.call(won))
			var g *gateway
			var undo func()
			g = d.newGateway("c", around(v1alpha1.PhaseExecuting, func(write func() error) error {
				defer func() { undo = afterClaim(d, g) }()
				return write()
			}))
			first := g.hold(d.call(won, oneCallOfBudget))
			if undo != nil {
				undo()
			}
			d.Expect(first.Text).To(ContainSubstring("did not run"))
			d.Expect(d.b.hold(d.call(won))).To(And(told(first.Outcome, "did not run"), replayed(true)))
			d.Expect(d.request(request).Status.Phase).To(Equal(v1alpha1.PhaseFailed))
			d.Expect(approval.Reason(d.request(request))).To(Equal(v1alpha1.EndNotSent))
			d.Expect(d.sent()).To(BeZero())
			d.Expect(d.charged()).To(BeZero())
		})
	}
}

func TestAGatedCallIsRefusedWhenTheAPIIsDown(t *testing.T) {
	d := newDesk(t)
	d.approved(d.call(won))
	g := d.newGateway("c", interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return errTimeout
		},
	})
	d.Expect(g.hold(d.call(won))).To(told(mcp.Unavailable))
	d.Expect(d.sent()).To(BeZero())
}
