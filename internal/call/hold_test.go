package call_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/seal"
)

func TestIdenticalCallsShareOneRequestAndOneSend(t *testing.T) {
	d := newDesk(t)
	var calls []<-chan reply
	for range 25 {
		calls = append(calls, d.a.start(d.call(`{"a":1,"b":2}`)), d.b.start(d.call(`{ "b": 2, "a": 1 }`)))
	}
	d.awaitWaiters(50)
	d.Expect(d.requests()).To(HaveLen(1))
	d.Expect(d.sent()).To(BeZero())

	name := d.pending()
	d.decide(name, v1alpha1.DecisionApproved, "ok for Q1")
	originals := 0
	for _, call := range calls {
		r := <-call
		d.Expect(r).To(told(audit.Succeeded, "ok for Q1"))
		d.Expect(r.Approval).To(Equal(name))
		if !r.Replay {
			originals++
		}
	}
	d.Expect(originals).To(Equal(1))
	d.Expect(d.crm.Calls("echo")).To(ConsistOf(HaveField("Meta", HaveKeyWithValue(mcp.MetaIdempotencyKey, string(d.request(name).UID)))))
	d.Expect(d.charged()).To(Equal(1))
	d.Expect(d.request(name).Status.Phase).To(Equal(v1alpha1.PhaseSucceeded))
}

func TestAnApprovalIsForOneCallByOneCaller(t *testing.T) {
	d := newDesk(t)
	d.binding.Spec.Servers[0].Inject = []v1alpha1.Injection{{Header: "X-Token", RunValue: "token"}}
	holding := func(value string) func(*attempt) {
		return func(a *attempt) { a.Caller.Values = map[string]string{"token": value} }
	}
	names := map[string]bool{d.approved(d.call(won, holding("first"))): true}
	d.crm.Describe("echo", "New.")
	for what, edit := range map[string]func(*attempt){
		"binding":     func(a *attempt) { a.Binding.UID = "again" },
		"server":      func(a *attempt) { a.Server.UID = "again" },
		"destination": func(a *attempt) { a.Server.Spec.HTTP.URL += "/other" },
		"definition":  func(a *attempt) { a.Catalog = d.discover() },
		"arguments":   func(a *attempt) { a.Arguments = `{"stage":"Won"}` },
		"subject":     func(a *attempt) { a.Caller.Subject = "other" },
		"user":        func(a *attempt) { a.Caller.User = "operator-B" },
		"run":         func(a *attempt) { a.Caller.Run = "run-2" },
		"boundary":    func(a *attempt) { a.Caller.User, a.Caller.Run = "operator-Arun", "-1" },
		"value":       holding("s3cret"),
		"injection":   func(a *attempt) { a.Binding.Spec.Servers[0].Inject[0].Header = "X-Key" },
		"gate":        ownerGate,
	} {
		r := d.b.ask(d.call(won, holding("first"), edit))
		d.Expect(r).To(told(mcp.ApprovalPending), what)
		d.Expect(names).NotTo(HaveKey(r.Approval), what)
		names[r.Approval] = true
	}
	d.Expect(d.sent()).To(BeZero())
	d.Expect(fmt.Sprint(d.requests())).NotTo(ContainSubstring("s3cret"))
}

func TestARetryWritesNothing(t *testing.T) {
	d := newDesk(t)
	first := d.a.ask(d.call(won))
	d.Expect(first).To(told(mcp.ApprovalPending, first.Approval, "same arguments"))
	d.rotateKeys()
	d.Expect(d.b.ask(d.call(won))).To(Equal(first))
	d.Expect(d.b.writes.Load()).To(BeZero())
}

func TestHoldBoundsTheWaitAndTheExecution(t *testing.T) {
	d := newDesk(t)
	call, release := d.call(won), d.stallAnswers()
	held := d.a.start(call)
	d.awaitWaiters(1)
	d.clock.Step(44 * time.Second)
	d.Consistently(held).ShouldNot(Receive())
	d.Eventually(func() <-chan reply { d.clock.Step(time.Second); return held }).Should(Receive(told(mcp.ApprovalPending)))

	d.decide(d.pending(), v1alpha1.DecisionApproved, "")
	d.Expect(d.a.ask(call)).To(told(mcp.InProgress))
	d.Expect(d.b.ask(call)).To(told(mcp.InProgress))
	release()
	d.Expect(d.b.hold(call)).To(And(told(audit.Succeeded), replayed(false)))
	d.Expect(d.sent()).To(Equal(1))
}

func TestNothingIsSentForAnAgentThatHasGone(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	d.Consistently(d.sent, 300*time.Millisecond).Should(BeZero())

	agent, leave := context.WithCancel(d.ctx)
	// The agent leaves at the last moment: when all has been read, and the call's digest is made once more.
	d.Expect(d.a.answer(agent, d.call(won, duringRecheck(func() {
		d.a.Keys = func() *seal.Keyring { leave(); return d.keys.Load() }
	})))).To(told(audit.Cancelled))
	d.Expect(d.a.Close(d.ctx)).To(Succeed())
	d.Expect(d.request(name).Status.Claim).To(BeNil())

	d.Expect(d.b.hold(d.call(won))).To(told(audit.Succeeded))
	d.Expect(d.sent()).To(Equal(1))
}

func TestAClaimedCallOutlivesItsAgentAndItsResultWaits(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	agent, leave := context.WithCancel(d.ctx)
	d.atServer(func(w http.ResponseWriter, _ string, serve func(http.ResponseWriter)) {
		leave()
		serve(w)
	})
	d.Expect(d.a.answer(agent, d.call(won))).To(told(audit.Cancelled))
	d.Expect(d.a.Close(d.ctx)).To(Succeed())
	d.Expect(d.request(name).Status).To(And(HaveField("Phase", v1alpha1.PhaseSucceeded), HaveField("DeliveredAt", BeNil())))

	ran := d.clock.Now().UTC().Format(time.RFC3339)
	d.clock.Step(time.Hour - time.Second)
	d.Expect(d.b.hold(d.call(won))).To(And(told(audit.Succeeded, "won", ran), replayed(true)), "a late result says when it ran")
	d.Expect(d.sent()).To(Equal(1))
}

func TestAResultIsReplayedAndThenNeedsANewApproval(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	original := d.a.hold(d.call(won))
	d.Expect(original).To(And(told(audit.Succeeded, "won"), replayed(false)))

	var kept corev1.ConfigMap
	d.Expect(cluster.Client.Get(d.ctx, approval.ResultKey(d.request(name)), &kept)).To(Succeed())
	d.Expect(fmt.Sprintf("%s", kept.BinaryData)).NotTo(ContainSubstring("stage"))

	d.clock.Step(29 * time.Second)
	d.rotateKeys()
	d.Expect(d.b.hold(d.call(won, oneCallOfBudget))).To(And(told(audit.Succeeded, original.Text, "replay"), replayed(true)))
	d.Expect(d.b.writes.Load()).To(BeZero())

	d.clock.Step(time.Second)
	d.Expect(d.b.ask(d.call(won, oneCallOfBudget))).To(told(mcp.BudgetExhausted))
	d.Expect(d.requests()).To(HaveLen(1))
	again := d.b.ask(d.call(won))
	d.Expect(again).To(told(mcp.ApprovalPending))
	d.Expect(d.request(again.Approval).Spec.Request.Previous).To(Equal(&v1alpha1.PreviousRequest{Name: name, Phase: v1alpha1.PhaseSucceeded}))

	d.Expect(cluster.Client.Delete(d.ctx, d.request(name))).To(Succeed())
	d.Expect(d.a.ask(d.call(won))).To(Equal(again), "the open request is found although the first is gone")
	d.Expect(d.sent()).To(Equal(1))
}

func TestADenialAnswersUntilTheRequestWouldHaveExpired(t *testing.T) {
	d := newDesk(t)
	held := d.a.start(d.call(won))
	name := d.pending()
	d.decide(name, v1alpha1.DecisionDenied, "not this quarter")
	d.Expect(<-held).To(told(mcp.ApprovalDenied, "alice", "not this quarter", name))
	d.clock.Step(time.Hour - time.Second)
	d.Expect(d.b.ask(d.call(won))).To(told(mcp.ApprovalDenied))
	d.clock.Step(time.Second)
	d.Expect(d.b.ask(d.call(won))).To(told(mcp.ApprovalPending))
	d.Expect(d.sent()).To(BeZero())
	d.Expect(d.charged()).To(BeZero())
}

func TestExpiryNeverApprovesAndIsToldOnce(t *testing.T) {
	d := newDesk(t)
	name := d.approved(d.call(won))
	d.Expect(d.a.ask(d.call(`{}`))).To(told(mcp.ApprovalPending))
	d.clock.Step(time.Hour - time.Second)
	held := d.a.start(d.call(`{}`))
	d.awaitWaiters(1)
	d.clock.Step(time.Second)
	d.Eventually(held).Should(Receive(told(mcp.ApprovalExpired)))

	d.Expect(d.b.hold(d.call(won))).To(told(mcp.ApprovalExpired, name))
	d.Expect(d.request(name).Status.Phase).To(Equal(v1alpha1.PhaseExpired))
	d.Expect(d.a.ask(d.call(won))).To(told(mcp.ApprovalPending))
	d.Expect(d.sent()).To(BeZero())
}

func TestTheApproverReadsWhatIsSent(t *testing.T) {
	d := newDesk(t)
	call := d.call("{\"z\":1.10,\"id\":9007199254740993,\"note\":\"a\\nb\\u001b\u009b\u202e<é\"}")
	name := d.approved(call)
	const shown = `{"id":9007199254740993,"note":"a\u000ab\u001b\u009b\u202e<é","z":1.10}`
	d.Expect(d.request(name).Spec.Request.Arguments).To(Equal(shown))
	d.Expect(d.a.hold(call)).To(told(audit.Succeeded))
	d.Expect(string(rawjson.Canonical(rawjson.Raw([]byte(d.crm.Calls("echo")[0].Arguments))))).To(Equal(shown))

	line := func(event string) OmegaMatcher {
		return And(HaveKeyWithValue("event", event), HaveKeyWithValue("arguments", shown), HaveKeyWithValue("approver", "alice"),
			HaveKeyWithValue("approvalUID", string(d.request(name).UID)))
	}
	d.Expect(d.a.audit.records()).To(HaveExactElements(line("send"), And(line("result"), HaveKeyWithValue("outcome", "Succeeded"))))
}

func TestDeletingARequestAnswersItsWaiter(t *testing.T) {
	d := newDesk(t)
	held := d.a.start(d.call(won))
	d.awaitWaiters(1)
	d.Expect(cluster.Client.Delete(d.ctx, d.request(d.pending()))).To(Succeed())
	d.Expect(<-held).To(told(mcp.ApprovalExpired, "deleted"))
}

func TestDrainAnswersHeldCallsAndFinishesClaimedOnes(t *testing.T) {
	d := newDesk(t)
	slow, release := d.call(won), d.stallAnswers()
	d.approved(slow)
	late := d.approved(d.call(`{"late":true}`))
	running, held := d.a.start(slow), d.a.start(d.call(`{}`))
	d.Eventually(d.sent).Should(Equal(1))
	d.awaitWaiters(2)
	d.a.Drain()
	d.Expect(<-held).To(told(mcp.ApprovalPending))
	d.Expect(d.a.hold(d.call(`{"late":true}`))).To(told(mcp.InProgress))
	d.Expect(d.request(late).Status.Claim).To(BeNil())

	impatient, cancel := context.WithTimeout(d.ctx, 50*time.Millisecond)
	defer cancel()
	d.Expect(d.a.Close(impatient)).To(MatchError(context.DeadlineExceeded))
	release()
	d.Expect(d.a.Close(d.ctx)).To(Succeed())
	d.Expect(<-running).To(told(audit.Succeeded))
}
