package system_test

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/crm"
)

var _ = Describe("A server that keeps no state", func() {
	DescribeTable("needs no record of conversations, and is restarted in silence:", func(options crm.Options, spec string) {
		startDatabase(options)
		apply(server.Manifest("crm")+spec, binding("agent", databaseUser, noHold))
		agent, before := agentOf("agent"), conversationLeases()
		Expect(revisionOf(agent)).To(Equal("2026-07-28"))
		first, second := bySession(agent), bySession(agent)
		expectSelected(first, "production")
		expectSelected(second, "production")
		request := ask(first, "drop", orders)
		Expect(ask(second, "drop", orders)).To(Equal(request))
		approve(request)

		server.EndSessions()
		Expect(spend(second, "drop", orders)).To(answer("dropped production.orders"))
		server.EndSessions()
		expectSelected(first, "production")
		Expect(database.Actions()).To(HaveLen(1))
		Expect(slices.DeleteFunc(conversationLeases(), func(name string) bool { return slices.Contains(before, name) })).To(BeEmpty())
	},
		Entry("by its sessionPolicy", crm.Options{}, "  sessionPolicy: Stateless"),
		Entry("because it issues no session ids", crm.Options{NoSessionIDs: true}, ""),
		Entry("because it speaks 2026-07-28", crm.Options{Revision: "2026-07-28"}, ""),
	)

	It("has one session for all the conversations of a caller, if it issues ids", func() {
		startDatabase(crm.Options{})
		apply(server.Manifest("crm")+"  sessionPolicy: Stateless", binding("agent", databaseUser, operators))
		agent := agentOf("agent")
		use(bySession(agent), "staging")
		Expect(current(bySession(agent))).To(answer("staging"))
		Expect(current(byRunHeader(agent))).To(answer("staging"))
		Expect(current(must(agent.Mint(ctx, `{"user":"operator-A"}`)))).To(answer("production"))
	})
})
