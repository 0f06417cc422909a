package protocol_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
)

const everyFeature = "[Elicitation, Sampling, Roots]"

// interview asks for a name, and then for a sample and the roots together. To an old client the SDK puts these
// questions as requests of the server's.
func interview(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	answers := r.Params.InputResponses
	if name, ok := answers["name"].(*mcp.ElicitResult); ok {
		return &mcp.CallToolResult{RequestState: fmt.Sprint(name.Content["name"]), InputRequests: mcp.InputRequestMap{
			"sample": &mcp.CreateMessageParams{MaxTokens: 1}, "roots": &mcp.ListRootsParams{},
		}}, nil
	}
	if roots, ok := answers["roots"].(*mcp.ListRootsResult); ok {
		return say("%s, %s, %s", r.Params.RequestState, answers["sample"].(*mcp.CreateMessageWithToolsResult).Model, roots.Roots[0].URI)
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"name": nameQuestion()}}, nil
}

func nameQuestion() *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: "Name?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`)}
}

// interviewer is a server whose tool "interview" asks as its revision does.
func interviewer(revision string) *server {
	s := newServer(revision, mcp.ServerOptions{})
	if revision == newRevision {
		return s.tool("interview", interview)
	}
	return s.tool("interview", func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		name, err := r.Session.Elicit(ctx, nameQuestion())
		if err != nil {
			return nil, err
		}
		sample, err := r.Session.CreateMessage(ctx, &mcp.CreateMessageParams{MaxTokens: 1})
		if err != nil {
			return nil, err
		}
		// With another context the question goes on the session's shared stream.
		roots, err := r.Session.ListRoots(context.Background(), nil)
		if err != nil {
			return nil, err
		}
		return say("%s, %s, %s", name.Content["name"], sample.Model, roots.Roots[0].URI)
	})
}

func willing(asked *atomic.Int32) *mcp.Client {
	client := newClient(mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			asked.Add(1)
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "acme"}}, nil
		},
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "fake", Content: &mcp.TextContent{Text: "hi"}}, nil
		},
	})
	client.AddRoots(&mcp.Root{URI: "file:///project"})
	return client
}

var _ = inEveryMix("a server's questions", func(agentRevision, serverRevision string) {
	ask := func(ctx context.Context, serverFeatures, entry string) (namespace string, session *mcp.ClientSession, asked *atomic.Int32) {
		namespace, agent := install(ctx, interviewer(serverRevision).manifest("s")+"  client: {features: "+serverFeatures+"}",
			binding(`{servers: [{name: s, `+entry+`}]}`))
		asked = new(atomic.Int32)
		return namespace, connect(ctx, willing(asked), agent.With("Toolbind-Run", "r"), agentRevision), asked
	}

	It("are relayed, and all their rounds cost one call", func(ctx context.Context) {
		_, session, _ := ask(ctx, everyFeature, `features: `+everyFeature+`, tools: [{name: interview, budget: {perRun: 2}}]`)
		Expect(call(ctx, session, "interview")).To(Equal("acme, fake, file:///project"))
		Expect(call(ctx, session, "interview")).To(Equal("acme, fake, file:///project"))
		Expect(call(ctx, session, "interview")).To(HavePrefix("BudgetExhausted"))
	})

	DescribeTable("never reach the agent", func(ctx context.Context, serverFeatures, entry string, gated bool) {
		namespace, session, asked := ask(ctx, serverFeatures, entry)
		answer := make(chan string, 1)
		go func() { answer <- call(ctx, session, "interview") }()
		if gated {
			Expect(testenv.Decide(ctx, toolbind.Client, namespace, must(toolbind.PendingRequest(ctx, namespace)).Name, "Approved", "")).To(Succeed())
		}
		Eventually(answer).Should(Receive(ContainSubstring("elicitation")))
		Expect(asked.Load()).To(BeZero())
	},
		Entry("if the server's owner has not allowed them", "[]", `features: `+everyFeature+`, tools: [{name: interview}]`, false),
		Entry("if the binding has not", everyFeature, `features: [Roots], tools: [{name: interview}]`, false),
		Entry("in a gated call", everyFeature, `features: `+everyFeature+`, tools: [{name: interview, requireApproval: {}}]`, true),
	)
})

var _ = Describe("a caller with no run and no MCP session", func() {
	It("is asked in the calls that have the capability, though its first had none", func(ctx context.Context) {
		s := newServer(oldRevision, mcp.ServerOptions{}).tool("ask", func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			answer, err := r.Session.Elicit(ctx, nameQuestion())
			if err != nil {
				return nil, err
			}
			return say("%s", answer.Action)
		})
		_, agent := install(ctx, s.manifest("s")+"  client: {features: [Elicitation]}", binding(`{servers: [{name: s, features: [Elicitation], tools: [{name: ask}]}]}`))
		Expect(agent.Call(ctx, "ask", "{}")).To(HaveField("Text", "cancel"))
		agent.Capabilities = `{"elicitation":{}}`
		Expect(agent.Via(toolbind.Gateways[1]).Call(ctx, "ask", "{}")).To(HaveField("Raw", ContainSubstring("elicitation/create")))
	})
})

var _ = Describe("a requestState", func() {
	It("opens only for its caller and call, and pays again if it is replayed", func(ctx context.Context) {
		s := newServer(newRevision, mcp.ServerOptions{}).tool("twice", func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if r.Params.RequestState == "" {
				return &mcp.CallToolResult{RequestState: "the server's own", InputRequests: mcp.InputRequestMap{}}, nil
			}
			return say("back with %s", r.Params.RequestState)
		})
		_, agent := install(ctx, s.manifest("s"), binding(`{servers: [{name: s, tools: [{name: twice, budget: {calls: 2, per: 1h}}]}]}`))
		agent = agent.With("Mcp-Name", "twice")
		var first struct{ RequestState string }
		Expect(json.Unmarshal(must(agent.Request(ctx, "tools/call", `"name":"twice","arguments":{"n":1}`)), &first)).To(Succeed())
		next := func(arguments, state string) string {
			return fmt.Sprintf(`"name":"twice","arguments":%s,"requestState":%q`, arguments, state)
		}

		refused := MatchError(ContainSubstring("not from this call"))
		Expect(agent.Request(ctx, "tools/call", next(`{"n":2}`, first.RequestState))).Error().To(refused)
		Expect(agent.Request(ctx, "tools/call", next(`{"n":1}`, "the server's own"))).Error().To(refused)
		Expect(agent.With("Toolbind-Run", "other").Request(ctx, "tools/call", next(`{"n":1}`, first.RequestState))).Error().To(refused)

		for i, want := range []string{"back with the server's own", "back with the server's own", "OutcomeUnknown: The call was stopped (BudgetExhausted)"} {
			Expect(agent.Via(toolbind.Gateways[(i+1)%2]).Request(ctx, "tools/call", next(`{"n":1}`, first.RequestState))).
				To(WithTransform(func(raw json.RawMessage) string { return string(raw) }, ContainSubstring(want)))
		}
	})
})
