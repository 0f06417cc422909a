package system_test

import (
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

var _ = Describe("A conversation", func() {
	BeforeEach(func() { startDatabase(crm.Options{}) })

	DescribeTable("has one session of its own, at both gateways and in its approved calls,", func(features, capabilities string) {
		apply(server.Manifest("crm")+"  client: {features: "+features+"}", binding("agent", "{name: crm, features: "+features+", "+databaseTools+"}", noHold))
		agent := agentOf("agent")
		agent.Capabilities = capabilities
		conversations := everyConversation(agent)
		for db, agent := range conversations {
			use(agent, db)
		}
		for db, agent := range conversations {
			By("the conversation by " + db)
			approve(ask(agent, "drop", orders))
			Expect(spend(agent.Via(system.Gateways[1]), "drop", orders)).To(answer("dropped " + db + ".orders"))
			expectSelected(agent, db)
		}
		Expect(database.Actions()).To(HaveLen(len(conversations)))
	},
		Entry("with no features", "[]", "{}"),
		Entry("with every feature", "[Elicitation, Sampling, Roots]", `{"elicitation":{},"sampling":{},"roots":{}}`),
	)

	It("of 2026-07-28 has its state at the other gateway", func() {
		agent := bind(databaseUser, noHold)
		use(agent, "staging")
		Expect(callApproved(agent.Via(system.Gateways[1]), "drop", orders)).To(answer("dropped staging.orders"))
	})

	It("has its state in an approved call with Elicitation on, whatever each request declares", func() {
		apply(server.Manifest("crm")+"  client: {features: [Elicitation]}", binding("agent", "{name: crm, features: [Elicitation], "+databaseTools+"}", noHold))
		plain := agentOf("agent")
		willing := plain
		willing.Capabilities = `{"elicitation":{}}`
		use(willing, "staging")
		Expect(callApproved(willing, "drop", orders)).To(answer("dropped staging.orders"))
		expectSelected(plain, "staging")
	})

	It("does not drop the table of another that has the same issued token", func() {
		agent := bind(databaseUser, noHold)
		first, second := bySession(byRunHeader(agent)), bySession(byRunHeader(agent))
		use(first, "first")
		approve(ask(first, "drop", orders))
		use(second, "second")
		Expect(spend(first, "drop", orders)).To(answer("dropped first.orders"))
	})

	It("is its run, in whichever MCP session and by token or header", func() {
		agent := bind(databaseUser)
		named := agent.With("Toolbind-Run", "r1")
		ended := bySession(named)
		use(ended, "staging")
		must(ended.Do(ctx, http.MethodDelete, "", ""))
		for _, same := range []stack.Agent{named, bySession(named), must(agent.Mint(ctx, `{"run":"r1"}`))} {
			expectSelected(same, "staging")
		}
	})

	It("is not shared by two users or two bindings that name the same run", func() {
		agent := bind(databaseUser, operators)
		apply(binding("other", databaseUser))
		use(must(agent.Mint(ctx, `{"run":"r1","user":"operator-A"}`)), "a")
		use(agent.With("Toolbind-Run", "r1"), "staging")
		expectSelected(must(agent.Mint(ctx, `{"run":"r1","user":"operator-B"}`)), "production")
		expectSelected(agentOf("other").With("Toolbind-Run", "r1"), "production")
	})

	It("gets one session when its first calls reach both gateways at once", func() {
		agent := byRunHeader(bind(databaseUser))
		Expect(callAtOnce(20, agent, "use", `{"db":"staging"}`)()).To(HaveEach(answer("staging")))
		Expect(database.Sessions("staging")).To(HaveLen(1))
	})

	It("is kept apart for each client that speaks both revisions and names no run", func() {
		agent := bind(databaseUser)
		clients := map[string]*mcp.ClientSession{}
		for _, db := range []string{"first", "second"} {
			clients[db] = must(agent.Connect(ctx, "", nil))
			DeferCleanup(clients[db].Close)
			must(clients[db].CallTool(ctx, &mcp.CallToolParams{Name: "use", Arguments: map[string]any{"db": db}}))
		}
		for db, client := range clients {
			Expect(client.CallTool(ctx, &mcp.CallToolParams{Name: "current"})).To(HaveField("Content", ConsistOf(HaveField("Text", db))))
		}
		Expect(revisionOf(byRunHeader(agent))).To(Equal("2026-07-28"))
	})

	It("is kept apart for a client that connects before its server is discovered", func() {
		apply(binding("agent", databaseUser))
		early := issued("agent")
		Eventually(status(early)).Should(Equal(http.StatusOK))
		Expect(revisionOf(early)).To(Equal(withSessions))
	})

	It("stops sharing its request once it has asked again with a session", func() {
		agent := bind(databaseUser, noHold)
		asker, stranger := bySession(agent), bySession(agent)
		request := ask(asker, "drop", orders)
		use(asker, "staging")
		Expect(ask(asker, "drop", orders)).To(Equal(request))
		approve(request)
		Expect(ask(stranger, "drop", orders)).NotTo(Equal(request))
		Expect(spend(asker, "drop", orders)).To(answer("dropped staging.orders"))
	})

	It("does not get its old session back after its server has been Stateless", func() {
		agent := bind(databaseUser)
		use(agent, "staging")
		apply(server.Manifest("crm") + "  sessionPolicy: Stateless")
		Eventually(database.Sessions).WithArguments("staging").Should(BeEmpty())
		apply(server.Manifest("crm"))
		Eventually(calling(agent, "current", "{}")).Should(beRefused("SessionLost"))
	})

	It("ends its session at the server, and no other, when its MCP session is deleted", func() {
		agent := bind(databaseUser)
		leaving, staying := bySession(agent), bySession(agent)
		use(leaving, "leaving")
		use(staying, "staying")
		Expect(database.Sessions("leaving")).To(HaveLen(1))
		must(leaving.Via(system.Gateways[1]).Do(ctx, http.MethodDelete, "", ""))
		Eventually(database.Sessions).WithArguments("leaving").Should(BeEmpty())
		expectSelected(staying, "staying")
	})

	It("shares a request with another of its caller only if neither had called the server", func() {
		agent := bind(databaseUser, noHold)
		shared := ask(bySession(agent), "drop", orders)
		Expect(ask(bySession(agent.Via(system.Gateways[1])), "drop", orders)).To(Equal(shared))

		settled := bySession(agent)
		use(settled, "staging")
		own := ask(settled, "drop", orders)
		Expect(own).NotTo(Equal(shared))

		approve(shared)
		Expect(spend(bySession(agent), "drop", orders)).To(answer("dropped production.orders"))
		Expect(ask(settled, "drop", orders)).To(Equal(own))

		By("and a request that was asked with state is for that conversation alone")
		const items = `{"table":"items"}`
		approved := ask(settled, "drop", items)
		approve(approved)
		Expect(ask(bySession(agent), "drop", items)).NotTo(Equal(approved))
		Expect(spend(settled, "drop", items)).To(answer("dropped staging.items"))
		Expect(database.Actions()).To(Equal([]string{"dropped production.orders", "dropped staging.items"}))
	})

	It("that is known makes plain calls with no request to the Kubernetes API, at either gateway", func() {
		agent := bind(databaseUser)
		background := append(conversationLeases(), "toolbind-history", "/readyz", "watch=true")
		conversations := everyConversation(agent)
		for db, agent := range conversations {
			use(agent, db)
			expectSelected(agent, db)
		}
		before := len(wires.all())
		for range 10 {
			for db, agent := range conversations {
				expectSelected(agent, db)
			}
		}
		Expect(slices.DeleteFunc(wires.all()[before:], func(request string) bool {
			return !strings.HasPrefix(request, "gateway") || slices.ContainsFunc(background, func(part string) bool { return strings.Contains(request, part) })
		})).To(BeEmpty())
	})

	It("of kubectl toolbind call is its own, unless it is given a run", func() {
		agent := bind(databaseUser)
		must(system.Build(ctx, "kubectl-toolbind"))
		plugin := func(args ...string) string {
			GinkgoHelper()
			return string(must(system.Kubectl(ctx, append([]string{"toolbind", "-n", ns, "call", "agent"}, args...)...).Output()))
		}
		use(agent, "agents")
		Expect(plugin("use", "--args", `{"db":"staging"}`)).To(Equal("staging\n"))
		Expect(plugin("current")).To(Equal("production\n"))
		expectSelected(agent, "agents")

		plugin("use", "--args", `{"db":"staging"}`, "--run", "r1")
		Expect(plugin("current", "--run", "r1")).To(Equal("staging\n"))
	})
})

// revisionOf returns the revision that a client which speaks them all agrees on.
func revisionOf(agent stack.Agent) string {
	GinkgoHelper()
	session := must(agent.Connect(ctx, "", nil))
	defer session.Close()
	return session.InitializeResult().ProtocolVersion
}
