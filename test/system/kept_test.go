package system_test

import (
	"context"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

var _ = Describe("A session at a server is kept", func() {
	BeforeEach(func() { startDatabase(crm.Options{}) })

	DescribeTable("when a Secret is rotated:", func(spec, injection, header, prefix string) {
		apply(secret("crm-token", "first"), server.Manifest("crm")+spec, binding("agent", "{name: crm, "+injection+databaseTools+"}", noHold))
		agent := agentOf("agent")
		use(agent, "staging")
		request := ask(agent, "drop", orders)

		apply(secret("crm-token", "second"))
		for _, agent := range everywhere(agent) {
			Eventually(func() http.Header {
				current(agent)
				calls := server.Calls("current")
				return calls[len(calls)-1].Header
			}).Should(HaveKeyWithValue(header, ConsistOf(prefix+"second")))
		}
		approve(request)
		Expect(spend(agent, "drop", orders)).To(answer("dropped staging.orders"))
	},
		Entry("the server's own", bearer, "", "Authorization", "Bearer "),
		Entry("one that is injected as a header", "    injectableHeaders: [X-Key]", "inject: [{header: X-Key, secretKeyRef: {name: crm-token, key: token}}], ", "X-Key", ""),
	)

	It("through edits that leave the destination alone", func() {
		agent := bind(databaseUser, noHold)
		use(agent, "staging")
		request := ask(agent, "drop", orders)

		apply(server.Manifest("crm")+"  callTimeout: 50s\n  client: {features: [Elicitation]}\n  tools: [{name: echo, deny: true}]",
			binding("agent", `{name: crm, features: [Elicitation], tools: [{name: "*"}, {name: drop, requireApproval: {}}]}`, noHold))
		for _, agent := range everywhere(agent) {
			Eventually(listing(agent)).Should(And(ContainElement("get_deal"), Not(ContainElement("echo"))))
		}
		expectSelected(agent, "staging")
		approve(request)
		Expect(spend(agent, "drop", orders)).To(answer("dropped staging.orders"))
	})

	It("when the issued token is replaced", func() {
		first := bind(databaseUser)
		use(first, "staging")
		revoke("agent")
		Eventually(status(first)).Should(Equal(http.StatusUnauthorized))
		expectSelected(agentOf("agent"), "staging")
	})

	It("by answering the server's pings", func() {
		agent := bind(databaseUser)
		use(agent, "staging")
		endUnlessPingsAreAnswered("staging")
		expectSelected(agent, "staging")
	})

	DescribeTable("when every gateway is replaced in turn", func(stop func(*stack.Process)) {
		whileGatewaysAreDown(func() {
			for _, gateway := range system.Gateways {
				gateway.Args = append(gateway.Args, "--drain-delay=0s") // No load balancer has to catch up here.
			}
		})
		conversations := everyConversation(bind(databaseUser, noHold))
		for db, agent := range conversations {
			use(agent, db)
			approve(ask(agent, "drop", orders))
		}
		for i, gateway := range system.Gateways {
			stop(gateway)
			func() {
				defer func() { Expect(gateway.Start(ctx)).To(Succeed()) }()
				for db, agent := range conversations {
					Expect(current(agent.Via(system.Gateways[1-i]))).To(answer(db), "while %s is down", gateway.Name)
				}
			}()
		}
		for db, agent := range conversations {
			Expect(spend(agent, "drop", orders)).To(answer("dropped " + db + ".orders"))
			expectSelected(agent, db)
		}
	},
		Entry("by a rolling restart", func(gateway *stack.Process) { Expect(gateway.Terminate()).To(Succeed()) }),
		Entry("after kill -9", (*stack.Process).Kill),
	)

	It("when all gateways are killed at once", func() {
		agent := bind(databaseUser)
		use(agent, "staging")
		whileGatewaysAreDown(func() {})
		expectSelected(agent, "staging")
	})

	It("by answering pings after its gateway has stopped, while its agent is silent", func() {
		agent := bind(databaseUser)
		gateway := extraGateway("--drain-delay=0s")
		use(agent.Via(gateway), "staging")
		Expect(gateway.Terminate()).To(Succeed())
		endUnlessPingsAreAnswered("staging")
		expectSelected(agent, "staging")
	})

	It("past --session-idle while it has an open request, and not otherwise", func() {
		agent := bind(databaseUser, noHold).Via(extraGateway("--session-idle=2s"))
		waiting := byRunHeader(agent)
		use(waiting, "staging")
		request := ask(waiting, "drop", orders)

		// Two idle times pass, each shown by the end of a session that was used later than the waiting one.
		idle := []stack.Agent{byRunToken(agent), byRunToken(agent)}
		for _, agent := range idle {
			use(agent, "idle")
			Eventually(database.Sessions).WithArguments("idle").Should(BeEmpty())
		}
		approve(request)
		Expect(spend(waiting, "drop", orders)).To(answer("dropped staging.orders"))
		for _, agent := range idle {
			expectLossToldOnce(agent)
		}
	})
})

// endUnlessPingsAreAnswered does to the one session of a database what a server with a keep-alive does.
func endUnlessPingsAreAnswered(db string) {
	GinkgoHelper()
	sessions := database.Sessions(db)
	Expect(sessions).To(HaveLen(1))
	waiting, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	if testenv.Await(waiting, func() error { return sessions[0].Ping(waiting, nil) }) != nil {
		Expect(sessions[0].Close()).To(Succeed())
	}
}

func whileGatewaysAreDown(do func()) {
	GinkgoHelper()
	for _, gateway := range system.Gateways {
		gateway.Kill()
		defer func() { Expect(gateway.Start(ctx)).To(Succeed()) }()
	}
	do()
}
