//go:build upgrade

package upgrade_test

import (
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/test/stack"
)

var _ = upgradeCase("lets a pending request be approved and spent", func(t *tenant) {
	r := t.openRequest()

	t.afterEachStep(func() { r.expectEverywhere(beRefused("ApprovalPending", "")) })
	t.afterUpgrade(func() {
		r.approve()
		r.expectFirstDelivery()
	})
})

var _ = upgradeCase("tells a held call to call again, and keeps its request", func(t *tenant) {
	r := &request{tenant: t, agent: t.bind(gatedTool, "approvals: {hold: 10m, replayFor: 1h}")}
	held := make(chan stack.Result, 1)
	go func() {
		result, _ := r.agent.Call(ctx, "update_deal", deal) // An error leaves a result with no outcome.
		held <- result
	}()
	r.name = must(t.system.PendingRequest(ctx, t.namespace)).Name

	t.afterUpgrade(func() {
		Eventually(held).Should(Receive(beRefused("ApprovalPending", r.name)))
		r.approve()
		r.expectFirstDelivery()
	})
})

var _ = upgradeCase("spends an approved request once", func(t *tenant) {
	r := t.openRequest()
	r.approve()

	t.afterUpgrade(func() {
		r.expectStatus(v1alpha1.PhaseApproved, "Approved")
		Expect(t.server.Count("")).To(BeZero())
		r.expectFirstDelivery()
	})
})

var _ = upgradeCase("keeps a denial", func(t *tenant) {
	r := t.openRequest()
	Expect(t.decide(r.name, v1alpha1.DecisionDenied, "not this quarter")).To(Succeed())
	r.expectStatus(v1alpha1.PhaseDenied, "Denied")

	t.afterEachStep(func() { r.expectEverywhere(beRefused("ApprovalDenied", "not this quarter")) })
	t.afterUpgrade(func() {
		r.expectStatus(v1alpha1.PhaseDenied, "Denied")
		Expect(t.server.Count("")).To(BeZero())
	})
})

var _ = upgradeCase("replays a result that was delivered", func(t *tenant) {
	r := t.openRequest()
	r.approve()
	first := r.expectFirstDelivery()

	t.afterEachStep(func() { r.expectEverywhere(And(HaveField("Replay", true), HaveField("Structured", first.Structured))) })
	t.afterUpgrade(func() {
		r.expectStatus(v1alpha1.PhaseSucceeded, "Succeeded")
		Expect(t.server.Count("")).To(Equal(1))
	})
})

// The last release stores the time of a claim in whole seconds, which seldom tells two such calls apart.
var _ = upgradeCase("replays the later of two results that were delivered in quick succession", func(t *tenant) {
	const otherDeal = `{"deal_id":"D2"}`
	r := t.openRequest()
	r.approve()
	Expect(t.decide(must(r.agent.Call(ctx, "update_deal", otherDeal)).Approval, v1alpha1.DecisionApproved, "")).To(Succeed())
	Eventually(r.agent.Call).WithArguments(ctx, "update_deal", otherDeal).Should(beAnswered())
	Expect(r.collect()).To(beAnswered())

	t.afterUpgrade(func() {
		Expect(r.agent.Call(ctx, "update_deal", deal)).To(And(beAnswered(), HaveField("Replay", true)))
		By("asking again for the earlier one, whose result may no longer be true")
		Expect(r.agent.Call(ctx, "update_deal", otherDeal)).To(beRefused("ApprovalPending", ""))
		Expect(t.server.Count("")).To(Equal(2))
	})
})

var _ = upgradeCase("delivers a result that nobody collected", func(t *tenant) {
	r := t.openRequest()
	r.approve()
	r.sendUncollected(func(w http.ResponseWriter, call *http.Request, server http.Handler) { server.ServeHTTP(w, call) })
	r.expectStatus(v1alpha1.PhaseSucceeded, "Succeeded")

	t.afterUpgrade(func() {
		Expect(t.server.Count("")).To(Equal(1))
		r.expectFirstDelivery()
	})
})

var _ = upgradeCase("still says that a request was withdrawn", func(t *tenant) {
	r := t.openRequest()
	r.withdraw()
	r.expectStatus(v1alpha1.PhaseExpired, "Withdrawn")

	t.afterUpgrade(func() {
		r.expectReason(v1alpha1.PhaseExpired, v1alpha1.EndWithdrawn)
		r.expectSuccessor(v1alpha1.PreviousRequest{Name: r.name, Phase: v1alpha1.PhaseExpired, Reason: v1alpha1.EndWithdrawn})
		Expect(t.server.Count("")).To(BeZero())
	})
})

var _ = upgradeCase("keeps the reason of a request that ends during the upgrade", func(t *tenant) {
	agent := t.bind(gatedTool, noHold)
	var withdrawn []*request

	t.afterEachStep(func() {
		for _, agent := range t.atEachGateway(agent) {
			r := t.openRequestAs(agent.With("Toolbind-Run", fmt.Sprint("r", len(withdrawn))))
			r.withdraw()
			withdrawn = append(withdrawn, r)
		}
	})
	t.afterUpgrade(func() {
		for _, r := range withdrawn {
			r.expectReason(v1alpha1.PhaseExpired, v1alpha1.EndWithdrawn)
		}
	})
})

var _ = upgradeCase("still says that an approved call was not sent", func(t *tenant) {
	r := t.openRequest()
	r.approve()
	// The last release does not follow a gated call's redirect, and records the call as not sent.
	r.sendUncollected(func(w http.ResponseWriter, call *http.Request, _ http.Handler) {
		http.Redirect(w, call, call.URL.Path, http.StatusTemporaryRedirect)
	})
	r.expectStatus(v1alpha1.PhaseFailed, "NotSent")

	t.afterUpgrade(func() {
		Expect(r.collect()).To(beRefused("Unavailable", "did not run"))
		r.expectReason(v1alpha1.PhaseFailed, v1alpha1.EndNotSent)
		Expect(t.server.Count("")).To(BeZero())
	})
})
