package system_test

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

var _ = Describe("A gated call's result", func() {
	const on, off = `{"mode":"on"}`, `{"mode":"off"}`

	DescribeTable("is not replayed after its caller's next gated call, so on, off, on ends on,", func(revision string) {
		startDatabase(crm.Options{Revision: revision})
		agent := bind(databaseUser, "approvals: {hold: 0s, replayFor: 1h}")
		first := must(callApproved(agent, "maintenance", on))
		Expect(callApproved(agent.Via(system.Gateways[1]), "maintenance", off)).To(answer("maintenance off"))

		third := ask(agent, "maintenance", on)
		Expect(requestField(third, "{.spec.request.previous.phase}")()).To(Equal("Succeeded"))
		approve(third)
		Expect(spend(agent, "maintenance", on)).To(And(answer(first.Text), HaveField("Replay", false)))
		Expect(database.Actions()).To(Equal([]string{"maintenance on", "maintenance off", "maintenance on"}))
	},
		Entry("on a server with sessions", withSessions),
		Entry("on a server of 2026-07-28", "2026-07-28"),
	)

	It("is still replayed after a plain call, a call that only waits, and another run's gated call", func() {
		startDatabase(crm.Options{})
		agent := bind(databaseUser, "approvals: {hold: 0s, replayFor: 1h}")
		run := byRunHeader(agent)
		must(callApproved(run, "maintenance", on))
		current(run)
		ask(run, "maintenance", off)
		must(callApproved(byRunHeader(agent), "drop", orders))
		for _, run := range everywhere(run) {
			Expect(call(run, "maintenance", on)).To(And(say("maintenance on"), HaveField("Replay", true)))
		}
		Expect(server.Count("maintenance")).To(Equal(1))
	})

	Describe("that nobody collected", func() {
		const restarter, web = `{name: crm, tools: [{name: restart, requireApproval: {}}]}`, `{"service":"web"}`
		var finish func()
		BeforeEach(func() {
			startDatabase(crm.Options{})
			release := make(chan struct{})
			finish = sync.OnceFunc(func() { close(release) })
			DeferCleanup(finish)
			server.MCP.AddTool(&mcp.Tool{Name: "restart", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				<-release
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "restarted"}}}, nil
			})
		})
		// abandon has a call run after its agent was told InProgress, and returns its request.
		abandon := func(agent stack.Agent) v1alpha1.ApprovalRequest {
			GinkgoHelper()
			approve(ask(agent, "restart", web))
			Eventually(calling(agent, "restart", web)).Should(beRefused("InProgress"))
			finish()
			Eventually(requests).Should(ConsistOf(HaveField("Status.Phase", v1alpha1.PhaseSucceeded)))
			return must(requests())[0]
		}
		// The API keeps times to the second.
		sleepPast := func(moment time.Time) { time.Sleep(time.Until(moment.Add(time.Second))) }

		It("is not marked if its first delivery is within replayFor", func() {
			agent := bind(restarter, noHold)
			abandon(agent)
			Expect(spend(agent, "restart", web)).To(And(answer("restarted"), HaveField("Replay", false)))
		})

		DescribeTable("is marked as a replay, and says when it ran, if it is first delivered later than that", func(later func(caller, first stack.Agent) stack.Agent) {
			agent := bind(restarter, "approvals: {hold: 0s, replayFor: 1s}")
			first := bySession(agent)
			status := abandon(first).Status
			sleepPast(status.FinishedAt.Add(time.Second))
			Expect(spend(later(agent, first).Via(system.Gateways[1]), "restart", web)).To(And(say("restarted"), HaveField("Replay", true),
				Or(say(status.StartedAt.UTC().Format(time.RFC3339)), say(status.FinishedAt.UTC().Format(time.RFC3339)))))
			Expect(server.Count("restart")).To(Equal(1))
		},
			Entry("to its own conversation", func(_, first stack.Agent) stack.Agent { return first }),
			Entry("to a new one", func(caller, _ stack.Agent) stack.Agent { return bySession(caller) }),
		)

		It("does not answer an identical call after expiresAt, which is a new one", func() {
			agent := bind(restarter, "approvals: {hold: 0s, replayFor: 1s, expireAfter: 4s}")
			old := abandon(bySession(agent))
			sleepPast(old.Spec.Request.ExpiresAt.Time)
			sleepPast(old.Status.FinishedAt.Add(time.Second))
			request := ask(bySession(agent), "restart", web)
			Expect(requestField(request, "{.spec.request.previous.name}")()).To(Equal(old.Name))
			Expect(server.Count("restart")).To(Equal(1))
		})
	})
})
