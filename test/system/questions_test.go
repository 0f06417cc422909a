package system_test

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

// reloading sends each request as the caller that is stored in it, like an agent that reads its Secret again.
type reloading struct{ atomic.Pointer[stack.Agent] }

func (r *reloading) RoundTrip(request *http.Request) (*http.Response, error) {
	return r.Load().RoundTrip(request)
}

var _ = DescribeTable("A call whose token is revoked between two questions has a last audit line,", func(revision string) {
	server = startCRM(crm.Options{Revision: revision})
	server.MCP.AddTool(&mcp.Tool{Name: "interview", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{
			"more": &mcp.ElicitParams{Message: "Anything else?", RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}}},
		}}, nil
	})
	apply(server.Manifest("crm")+"  client: {features: [Elicitation]}", binding("agent", "{name: crm, features: [Elicitation], tools: [{name: interview}]}"))
	first := agentOf("agent")
	caller := &reloading{}
	caller.Store(&first)

	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			defer GinkgoRecover()
			revoke("agent")
			for _, first := range everywhere(first) {
				Eventually(status(first)).Should(Equal(http.StatusUnauthorized))
			}
			caller.Store(new(agentOf("agent")))
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}, nil
		},
	})
	session := must(client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: first.URL, HTTPClient: &http.Client{Transport: caller}},
		&mcp.ClientSessionOptions{ProtocolVersion: withSessions}))
	DeferCleanup(session.Close)
	_, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: "interview"}) // What the agent is told is not the subject here.

	Eventually(func() (outcomes []any) {
		for _, line := range must(system.Gateways[0].Audit()) {
			if line["namespace"] == ns && line["tool"] == "interview" {
				outcomes = append(outcomes, line["outcome"])
			}
		}
		return outcomes
	}).Should(HaveExactElements("InputRequired", "OutcomeUnknown"))
},
	Entry("on a server with sessions", withSessions),
	Entry("on a server of 2026-07-28", "2026-07-28"),
)
