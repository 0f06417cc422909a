package call_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/mcp"
)

// gap makes the mark too old, as a restore of an old snapshot does, and has a gateway notice.
func (d *desk) gap() {
	d.markClock.Step(2 * time.Minute)
	must(d.a.Mark.Check(d.ctx))
}

func (d *desk) setStatus(name string, status v1alpha1.ApprovalRequestStatus) {
	r := d.request(name)
	r.Status = status
	d.Expect(cluster.Client.Status().Update(d.ctx, r)).To(Succeed())
}

func ended(phase v1alpha1.Phase, reason v1alpha1.EndReason) OmegaMatcher {
	return And(HaveField("Status.Phase", phase), HaveField("Status.Reason", reason))
}

func warned() OmegaMatcher {
	return HaveField("Spec.Request", And(HaveField("MayHaveRun", true), HaveField("Reason", And(HavePrefix("WARNING"), HaveSuffix("Approve?")))))
}

func notWarned() OmegaMatcher {
	return HaveField("Spec.Request", And(HaveField("MayHaveRun", false), HaveField("Reason", "Approve?")))
}

func TestAnApprovalDoesNotOutliveAGap(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	d.markClock.Step(time.Minute + time.Second)
	d.Expect(d.b.hold(d.call(won))).To(told(mcp.OutcomeUnknown, "may have run", name))
	d.Expect(d.request(name)).To(ended(v1alpha1.PhaseExpired, v1alpha1.EndHistoryGap))
	d.Expect(d.sent()).To(BeZero())

	again := d.approved(d.call(won))
	d.Expect(d.request(again).Spec.Request.Previous).To(Equal(&v1alpha1.PreviousRequest{Name: name, Phase: v1alpha1.PhaseExpired, Reason: v1alpha1.EndHistoryGap}))
	d.Expect(d.b.hold(d.call(won))).To(told(audit.Succeeded))
}

func TestAGapAnswersHeldCallsAndSparesNewRequests(t *testing.T) {
	d := newDesk(t)
	held := d.b.start(d.call(won))
	d.awaitWaiters(1)
	d.gap()
	later := d.a.ask(d.call(`{}`)).Approval
	d.Eventually(func() <-chan reply { d.a.Sweep(d.ctx); return held }).Should(Receive(told(mcp.OutcomeUnknown, "gap")))
	d.a.Sweep(d.ctx)
	d.Expect(d.request(later).Status.Phase).To(Equal(v1alpha1.PhasePending))
}

// The API refuses to take a claim back, so here it forgets one that it has acknowledged, as a restore makes it do.
func TestARequestThatHasLostItsClaimIsNotSentAgain(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	var restored atomic.Bool
	g := d.newGateway("c", interceptor.Funcs{
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, r client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
			if !restored.Load() {
				c = client.NewDryRunClient(c)
			}
			return c.Status().Patch(ctx, r, patch)
		},
	})
	d.Expect(g.hold(d.call(won))).To(told(audit.Succeeded))
	d.Expect(d.request(name).Status.Claim).To(BeNil())
	restored.Store(true)
	g.Sweep(d.ctx)

	// The sender keeps the result in memory for a moment after it has answered.
	d.Eventually(func() bool { return g.ask(d.call(won)).Outcome == string(mcp.OutcomeUnknown) || d.sent() > 1 }).Should(BeTrue())
	d.Expect(d.sent()).To(Equal(1))
	d.Expect(d.request(name)).To(ended(v1alpha1.PhaseExpired, v1alpha1.EndHistoryGap))
	d.Expect(d.a.Mark.Check(d.ctx)).To(HaveField("Number", int64(1)), "every other approval ends too")
}

func TestAClaimThatTheWatchHasShownIsRememberedToo(t *testing.T) {
	d := newDesk(t)
	d.b.deaf.Store(true)
	restored := d.request(d.approved(d.call(won)))
	claimed := restored.DeepCopy()
	claimed.Status.Claim = &v1alpha1.Claim{Nonce: "another gateway's"}
	d.b.Handler().OnAdd(claimed, false)
	d.b.Handler().OnUpdate(claimed, restored)
	d.Expect(d.b.hold(d.call(won))).To(told(mcp.OutcomeUnknown, "may have run"))
	d.Expect(d.sent()).To(BeZero())
}

func TestARequestFromBeforeAGapIsNeverSaidNotToHaveRun(t *testing.T) {
	for name, expire := range map[string]func(d *desk, request string){
		"its time ran out": func(d *desk, _ string) { d.clock.Step(time.Hour) },
		"its call changed": func(d *desk, request string) {
			d.setStatus(request, v1alpha1.ApprovalRequestStatus{Phase: v1alpha1.PhaseExpired, Reason: v1alpha1.EndCallChanged})
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			expire(d, d.approved(d.call(won)))
			d.markClock.Step(time.Hour)
			d.Expect(d.b.hold(d.call(won))).To(And(told(mcp.OutcomeUnknown, "may have run"), HaveField("Text", Not(ContainSubstring("did not run")))))
		})
	}
}

func TestARequestFromBeforeAGapThatHasNotExpiredSaysThatItMayHaveRun(t *testing.T) {
	d := newDesk(t)
	name := d.a.ask(d.call(won)).Approval
	d.gap()
	d.Expect(d.a.ask(d.call(won))).To(told(mcp.ApprovalPending, "may have run"))
	d.decide(name, v1alpha1.DecisionDenied, "")
	d.Expect(d.a.ask(d.call(won))).To(told(mcp.ApprovalDenied, "may have run"))
}

func TestAfterAGapAnyCallMayHaveRunForAsLongAsARequestLasts(t *testing.T) {
	d := newDesk(t)
	d.Expect(d.request(d.a.ask(d.call(`{"n":0}`)).Approval)).To(notWarned())
	d.gap()
	d.clock.SetTime(d.markClock.Now().Add(time.Hour - time.Second))
	first := d.b.ask(d.call(`{"n":1}`))
	d.Expect(first).To(told(mcp.ApprovalPending, "may have run"))
	d.Expect(d.request(first.Approval)).To(warned())
	d.clock.Step(time.Second)
	d.Expect(d.request(d.b.ask(d.call(`{"n":2}`)).Approval)).To(notWarned())
}

func TestTheWarningOfAGapStandsUntilTheCallIsSent(t *testing.T) {
	d := newDesk(t)
	d.approved(d.call(won))
	d.gap()
	d.Expect(d.a.hold(d.call(won))).To(told(mcp.OutcomeUnknown))
	d.clock.Step(3 * time.Hour)

	ignored := d.a.ask(d.call(won)).Approval
	d.Expect(d.request(ignored)).To(warned())
	d.clock.Step(time.Hour)
	d.Expect(d.a.ask(d.call(won))).To(told(mcp.ApprovalExpired, "may have run"))
	d.Expect(d.request(d.approved(d.call(won)))).To(warned())

	d.Expect(d.a.hold(d.call(won))).To(told(audit.Succeeded))
	d.clock.Step(time.Minute)
	d.Expect(d.request(d.a.ask(d.call(won)).Approval)).To(notWarned())
}

// Earlier releases have no status.reason.
func TestAReasonThatIsOnlyInTheReadyConditionStillReads(t *testing.T) {
	for reason, c := range map[v1alpha1.EndReason]struct {
		phase   v1alpha1.Phase
		outcome mcp.Outcome
		words   string
	}{
		v1alpha1.EndWithdrawn:   {v1alpha1.PhaseExpired, mcp.ApprovalExpired, "withdrawn"},
		v1alpha1.EndCallChanged: {v1alpha1.PhaseExpired, mcp.ApprovalExpired, "changed"},
		v1alpha1.EndNotSent:     {v1alpha1.PhaseFailed, mcp.Unavailable, "did not run"},
	} {
		t.Run(string(reason), func(t *testing.T) {
			d := newDesk(t)
			name, now := d.approved(d.call(won)), metav1.NewTime(d.clock.Now())
			old := v1alpha1.ApprovalRequestStatus{Phase: c.phase, FinishedAt: &now,
				Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: string(reason), LastTransitionTime: now}}}
			if c.phase == v1alpha1.PhaseFailed {
				old.Claim = &v1alpha1.Claim{Nonce: "old", Gateway: "old", SendBy: now, ResultBy: now}
			}
			d.setStatus(name, old)
			d.Expect(d.b.ask(d.call(won))).To(told(c.outcome, c.words))
			d.clock.Step(time.Minute)
			d.Expect(d.request(d.b.ask(d.call(won)).Approval).Spec.Request.Previous).To(HaveField("Reason", reason))
		})
	}
}
