package system_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

// expectLossToldOnce checks that a conversation's next call is not sent, and that the one after it starts afresh.
func expectLossToldOnce(agent stack.Agent) {
	GinkgoHelper()
	sent := server.Count("")
	Expect(current(agent)).To(beRefused("SessionLost"))
	Expect(server.Count("")).To(Equal(sent))
	Expect(current(agent)).To(answer("production"))
}

var _ = Describe("A session that is lost", func() {
	BeforeEach(func() { startDatabase(crm.Options{}) })

	It("to a restart of the server is told once to each conversation that had called, at any gateway", func() {
		agent := bind(databaseUser)
		conversations, silent := everyConversation(agent), bySession(agent)
		for db, agent := range conversations {
			use(agent, db)
		}
		Expect(silent.Tools(ctx)).NotTo(BeEmpty())
		Expect(server.Restart()).To(Succeed())
		for db, agent := range conversations {
			By("the conversation by " + db)
			expectLossToldOnce(agent.Via(system.Gateways[1]))
			use(agent, "again")
			expectSelected(agent, "again")
		}
		expectSelected(silent, "production")
	})

	It("lets none of a batch of parallel calls run in a blank session", func() {
		agent := byRunHeader(bind(databaseUser))
		use(agent, "staging")
		Expect(server.Restart()).To(Succeed())
		Expect(callAtOnce(8, agent, "current", "{}")()).To(HaveEach(beRefused("SessionLost")))
		Expect(server.Count("current")).To(BeZero())
		expectSelected(agent, "production")
	})

	It("while the approver thinks takes its request with it", func() {
		agent := bind(databaseUser, noHold)
		use(agent, "staging")
		request := ask(agent, "drop", orders)
		server.EndSessions()
		approve(request)
		Expect(spend(agent.Via(system.Gateways[1]), "drop", orders)).To(beRefused("SessionLost"))
		expectExpired(request, "SessionLost")

		By("and the agent can set up again and ask again")
		use(agent, "staging")
		again := ask(agent, "drop", orders)
		Expect(requestField(again, "{.spec.request.previous.reason}")()).To(Equal("SessionLost"))
		approve(again)
		Expect(spend(agent, "drop", orders)).To(answer("dropped staging.orders"))
		Expect(database.Actions()).To(HaveLen(1))
	})

	It("takes its request with it even if another call has been told, and has started a new one", func() {
		agent := bind(databaseUser, noHold)
		use(agent, "staging")
		request := ask(agent, "drop", orders)
		approve(request)
		server.EndSessions()
		expectLossToldOnce(agent)
		Expect(spend(agent, "drop", orders)).To(And(beRefused("ApprovalExpired"), say("session")))
		expectExpired(request, "SessionLost")
		Expect(database.Actions()).To(BeEmpty())
	})

	It("takes with it a request that was asked for before the session began", func() {
		agent := bySession(bind(databaseUser, noHold))
		request := ask(agent, "drop", orders)
		use(agent, "staging")
		approve(request)
		Expect(database.Sessions("staging")[0].Close()).To(Succeed())
		Expect(current(agent)).To(beRefused("SessionLost"))
		expectExpired(request, "SessionLost")
	})

	It("before a gated call is asked for does not have that call run in a blank one", func() {
		agent := bind(databaseUser, noHold)
		use(agent, "staging")
		server.EndSessions()
		result := call(agent, "drop", orders)
		if result.Outcome == "ApprovalPending" { // The loss may show only when the call is about to be sent.
			approve(result.Approval)
			result = must(spend(agent, "drop", orders))
		}
		Expect(result).To(beRefused("SessionLost"))
		Expect(database.Actions()).To(BeEmpty())
	})

	It("to a change of the destination is told, and its approval is not spent at the new one", func() {
		agent := bind(databaseUser, noHold)
		asking, other := byRunHeader(agent), byRunHeader(agent)
		use(asking, "staging")
		use(other, "staging")
		approve(ask(asking, "drop", orders))

		startDatabase(crm.Options{})
		apply(server.Manifest("crm"))
		for _, agent := range everywhere(agent) {
			Eventually(func() int {
				sent := server.Count("")
				current(byRunHeader(agent))
				return server.Count("") - sent
			}).Should(Equal(1))
		}
		expectLossToldOnce(other)
		Expect(call(asking, "drop", orders).Outcome).To(BeElementOf("SessionLost", "ApprovalExpired"))
		Expect(database.Actions()).To(BeEmpty())
	})
})

var _ = Describe("A session of the old SSE transport", func() {
	var agent stack.Agent
	BeforeEach(func() {
		startDatabase(crm.Options{Revision: "2024-11-05", SSE: true})
		apply(server.Manifest("crm")+"    transport: SSE", binding("agent", databaseUser, noHold))
		agent = agentOf("agent")
	})

	It("is one conversation's own at both gateways, until the server restarts", func() {
		first, second := byRunHeader(agent), bySession(agent)
		use(first, "first")
		use(second, "second")
		Expect(callApproved(first.Via(system.Gateways[1]), "drop", orders)).To(answer("dropped first.orders"))
		expectSelected(second, "second")

		Expect(server.Restart()).To(Succeed())
		expectLossToldOnce(first.Via(system.Gateways[1]))
		expectLossToldOnce(second)
	})

	DescribeTable("is lost with its gateway", func(stop func(*stack.Process)) {
		gateway := extraGateway("--drain-delay=0s")
		use(agent.Via(gateway), "staging")
		stop(gateway)
		expectLossToldOnce(agent)
	},
		Entry("when that stops", func(gateway *stack.Process) { Expect(gateway.Terminate()).To(Succeed()) }),
		Entry("when that is killed", (*stack.Process).Kill),
	)
})
