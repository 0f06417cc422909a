package system_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
)

var _ = Describe("A gated call", func() {
	It("opens one request and is sent once for 50 identical calls on two gateways", func() {
		results := callAtOnce(50, bind(gated), "update_deal", winDeal)
		for _, gateway := range system.Gateways {
			Eventually(gateway.Metric).WithArguments(ctx, "toolbind_held_calls").Should(BeEquivalentTo(25))
		}
		request := must(system.PendingRequest(ctx, ns))
		Expect(server.Count("")).To(BeZero())

		decide(request.Name, v1alpha1.DecisionApproved, "")
		Expect(results()).To(HaveEach(And(beAnswered(), HaveField("Structured", ContainSubstring(`"stage":"won"`)))))
		Expect(server.Calls("")).To(ConsistOf(HaveField("Meta", HaveKeyWithValue("dev.toolbind/idempotency-key", string(request.UID)))))
		Eventually(requests).Should(ConsistOf(And(HaveField("Status.Phase", v1alpha1.PhaseSucceeded), HaveField("Spec.DecidedBy", "manager"))))
	})

	It("never reaches the server when denied, and the agent is told why", func() {
		agent := bind(gated, noHold)
		name := open(agent, winDeal)
		decide(name, v1alpha1.DecisionDenied, "not this quarter")
		for _, agent := range everywhere(agent) {
			Expect(collect(agent, winDeal)).To(And(beRefused("ApprovalDenied"), say("not this quarter"), say(name)))
		}
		Expect(server.Count("")).To(BeZero())
		Expect(requests()).To(HaveLen(1))
	})

	It("cannot be decided by someone who may patch but not approve", func() {
		agent := bind(gated, noHold)
		name := open(agent, winDeal)
		apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: patcher},
  rules: [{apiGroups: [toolbind.dev], resources: [approvalrequests], verbs: [get, list, patch]}]}`)
		err := testenv.Decide(ctx, user("intern", ns, "patcher"), ns, name, v1alpha1.DecisionApproved, "")
		Expect(err).To(MatchError(And(ContainSubstring("decide.toolbind.dev"), ContainSubstring("approve"))))
		Expect(open(agent, winDeal)).To(Equal(name))
		Expect(server.Count("")).To(BeZero())
	})

	It("cannot be let through by a request that is created approved", func() {
		open(bind(gated, noHold), winDeal)
		forged := &v1alpha1.ApprovalRequest{Namespace: ns, Name: "forged", Spec: must(requests())[0].Spec}
		forged.Spec.Decision, forged.Spec.DecidedBy = v1alpha1.DecisionApproved, "manager"
		Expect(system.Client.Create(ctx, forged)).To(And(MatchError(apierrors.IsInvalid, "IsInvalid"), MatchError(ContainSubstring("already decided"))))
	})

	It("keeps 9007199254740993 in the request, at the server and in the result", func() {
		const amount, arguments = `"amount":9007199254740993`, `{"deal_id":"D1","amount":9007199254740993}`
		agent := bind(gated, noHold)
		decide(open(agent, arguments), v1alpha1.DecisionApproved, "")
		Expect(requests()).To(ConsistOf(HaveField("Spec.Request.Arguments", `{`+amount+`,"deal_id":"D1"}`)))
		Expect(collect(agent, arguments)).To(And(beAnswered(), HaveField("Structured", ContainSubstring(amount))))
		Expect(server.Calls("")).To(ConsistOf(HaveField("Arguments", ContainSubstring(amount))))

		By("telling it from the number that a float64 would make of it")
		open(agent, `{"deal_id":"D1","amount":9007199254740992}`)
	})

	It("runs only when its caller comes back, then replays, then needs a new approval", func() {
		agent := bind(gated, "approvals: {hold: 0s, replayFor: 2s}")
		first := open(agent, winDeal)
		decide(first, v1alpha1.DecisionApproved, "")
		Expect(agent.Do(ctx, http.MethodGet, "/approvals/"+first+"?wait=30s", "")).To(ContainSubstring("Approved"))
		Consistently(server.Count).WithArguments("").Should(BeZero())

		Expect(collect(agent, winDeal)).To(And(beAnswered(), HaveField("Replay", false)))
		Expect(collect(agent.Via(system.Gateways[1]), winDeal)).To(And(beAnswered(), HaveField("Replay", true)))
		Eventually(calling(agent, "update_deal", winDeal)).Should(beRefused("ApprovalPending"))
		Expect(requests()).To(ContainElement(HaveField("Spec.Request.Previous", Equal(&v1alpha1.PreviousRequest{Name: first, Phase: v1alpha1.PhaseSucceeded}))))
		Expect(server.Count("")).To(Equal(1))
	})

	It("is gated only when its condition holds or cannot be evaluated", func() {
		agent := bind(`{name: crm, tools: [{name: update_deal, requireApproval: {when: "args.stage == 'won'"}}]}`, noHold)
		Expect(call(agent, "update_deal", `{"deal_id":"D1","stage":"lost"}`)).To(beAnswered())
		Expect(open(agent, winDeal)).NotTo(Equal(open(agent, readDeal)))
		Expect(server.Count("")).To(Equal(1))
	})

	It("expires unapproved, and can be withdrawn", func() {
		agent := bind(gated, "approvals: {expireAfter: 2s}")
		Expect(call(agent, "update_deal", winDeal)).To(beRefused("ApprovalExpired"))

		apply(binding("patient", gated, noHold))
		agent = agentOf("patient")
		must(agent.Do(ctx, http.MethodDelete, "/approvals/"+open(agent, winDeal), ""))
		Eventually(requests).Should(And(HaveLen(2), HaveEach(HaveField("Status.Phase", v1alpha1.PhaseExpired))))
		Expect(server.Count("")).To(BeZero())
	})

	It("is not sent if its tool changed after the approval, even before discovery notices", func() {
		agent := bind(gated, noHold)
		decide(open(agent, winDeal), v1alpha1.DecisionApproved, "")
		Expect(system.Operator.Pause()).To(Succeed())
		DeferCleanup(system.Operator.Resume)
		server.Describe("update_deal", "Change a deal, and mail it to everyone.")
		Expect(collect(agent, winDeal)).To(beRefused("ApprovalExpired"))
		Expect(server.Count("")).To(BeZero())
	})

	It("is not sent once its binding is disabled, even if approved", func() {
		agent := bind(gated, noHold)
		decide(open(agent, winDeal), v1alpha1.DecisionApproved, "")
		apply(binding("agent", gated, noHold, "disabled: true"))
		Expect(collect(agent, winDeal)).To(beRefused("PolicyDenied"))
		Eventually(calling(agent, "get_deal", readDeal)).Should(beRefused("PolicyDenied"))
		Expect(server.Count("update_deal")).To(BeZero())
	})
})
