package system_test

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

var _ = Describe("An agent that was told to call again for its result", func() {
	const (
		gatedRestart = `{name: crm, tools: [{name: restart, requireApproval: {}}]}`
		web          = `{"service":"web"}`
	)
	var (
		agent  stack.Agent
		finish func()
	)
	BeforeEach(func() {
		startDatabase(crm.Options{})
		release := make(chan struct{})
		finish = sync.OnceFunc(func() { close(release) })
		DeferCleanup(finish)
		server.MCP.AddTool(&mcp.Tool{Name: "restart", InputSchema: map[string]any{"type": "object"}}, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			select {
			case <-release:
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "restarted"}}}, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
		agent = bind(gatedRestart, noHold)
		approve(ask(agent, "restart", web))
		Eventually(calling(agent, "restart", web)).Should(beRefused("InProgress"))
		Eventually(server.Count).WithArguments("restart").Should(Equal(1))
	})
	// edit returns once every gateway has compiled what was applied.
	edit := func(manifest string) {
		GinkgoHelper()
		const compilations = "toolbind_table_compilations_total"
		before := map[*stack.Process]float64{}
		for _, gateway := range system.Gateways {
			before[gateway] = must(gateway.Metric(ctx, compilations))
		}
		apply(manifest)
		for gateway, count := range before {
			Eventually(gateway.Metric).WithArguments(ctx, compilations).Should(BeNumerically(">", count))
		}
	}

	DescribeTable("gets it, and the call runs once, although meanwhile", func(manifest func() string) {
		edit(manifest())
		Expect(call(agent.Via(system.Gateways[1]), "restart", web)).To(beRefused("InProgress"))
		finish()
		Expect(spend(agent, "restart", web)).To(And(beAnswered(), say("restarted"), HaveField("Approval", Not(BeEmpty()))))
		Expect(server.Count("restart")).To(Equal(1))
		Expect(requests()).To(HaveLen(1))
	},
		Entry("the gate was removed", func() string { return binding("agent", `{name: crm, tools: [{name: restart}]}`, noHold) }),
		Entry("the owner added a gate", func() string { return server.Manifest("crm") + "  tools: [{name: restart, requireApproval: {}}]" }),
		Entry("the destination changed", func() string { return server.Manifest("crm") + "    headers: [{name: X-Tenant, value: a}]" }),
	)

	DescribeTable("is not left to think that it did not run, although meanwhile", func(entry, more string) {
		edit(binding("agent", entry, noHold, more))
		Expect(call(agent, "restart", web)).To(And(beRefused("PolicyDenied"), say("may have run")))
		finish()
		Eventually(calling(agent, "restart", web)).Should(And(beRefused("PolicyDenied"), say("already ran")))
		Expect(call(agent, "restart", `{"service":"db"}`)).To(And(beRefused("PolicyDenied"), Not(say("identical"))))
	},
		Entry("the binding was disabled", gatedRestart, "disabled: true"),
		Entry("a rule came to refuse the call", `{name: crm, tools: [{name: restart, requireApproval: {}, validations: [{expression: "false"}]}]}`, ""),
	)

	It("is warned with its approver, if its binding was made again", func() {
		finish()
		Eventually(requests).Should(ConsistOf(HaveField("Status.Phase", v1alpha1.PhaseSucceeded)))
		Expect(system.Client.Delete(ctx, &v1alpha1.ToolBinding{Namespace: ns, Name: "agent"})).To(Succeed())
		agent = bind(gatedRestart, noHold)
		Expect(call(agent, "restart", web)).To(And(beRefused("SessionLost"), say("already ran")))
		Expect(call(agent, "restart", web)).To(And(beRefused("ApprovalPending"), say("already ran")))
		Expect(requests()).To(ContainElement(HaveField("Spec.Request.Previous", Not(BeNil()))))
	})

	It("has its next call sent as a plain one, if the gate was removed", func() {
		edit(binding("agent", `{name: crm, tools: [{name: restart}]}`, noHold))
		finish()
		must(spend(agent, "restart", web))
		Expect(call(agent, "restart", web)).To(And(answer("restarted"), HaveField("Approval", "")))
		Expect(server.Count("restart")).To(Equal(2))
	})
})
