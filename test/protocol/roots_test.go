package protocol_test

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
)

// workspace is a server that reads roots in the background and keeps them, as server-filesystem does. Its tool "where"
// names the first one.
func workspace() *server {
	var roots sync.Map
	read := func(session *mcp.ServerSession) {
		if list, err := session.ListRoots(context.Background(), nil); err == nil {
			roots.Store(session, list.Roots[0].URI)
		}
	}
	return newServer(oldRevision, mcp.ServerOptions{
		InitializedHandler:      func(_ context.Context, r *mcp.InitializedRequest) { go read(r.Session) },
		RootsListChangedHandler: func(_ context.Context, r *mcp.RootsListChangedRequest) { go read(r.Session) },
	}).tool("where", func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		root, _ := roots.Load(r.Session)
		return say("%v", root)
	})
}

var _ = DescribeTable("A call finds the agent's current roots at a server that keeps them", func(ctx context.Context, revision, gate string) {
	namespace, agent := install(ctx, workspace().manifest("s")+"  client: {features: [Roots]}",
		binding(`{approvals: {replayFor: 0s}, servers: [{name: s, features: [Roots], tools: [{name: where, budget: {calls: 2, per: 1h}`+gate+`}]}]}`))
	client := newClient(mcp.ClientOptions{})
	client.AddRoots(&mcp.Root{URI: "file:///first"})
	session := connect(ctx, client, agent, revision)
	where := func() string {
		answer := make(chan string, 1)
		go func() { answer <- call(ctx, session, "where") }()
		if gate != "" {
			Expect(testenv.Decide(ctx, toolbind.Client, namespace, must(toolbind.PendingRequest(ctx, namespace)).Name, "Approved", "")).To(Succeed())
		}
		return <-answer
	}
	Expect(where()).To(Equal("file:///first"))

	client.AddRoots(&mcp.Root{URI: "file:///second"})
	client.RemoveRoots("file:///first")
	if revision == newRevision { // it has no way to announce a change
		session = connect(ctx, client, agent, revision)
	}
	Expect(where()).To(Equal("file:///second"))
	Expect(call(ctx, session, "where")).To(HavePrefix("BudgetExhausted"))
},
	Entry("from an old agent", oldRevision, ""),
	Entry("from an old agent, if it is gated", oldRevision, ", requireApproval: {}"),
	Entry("from a new agent", newRevision, ""),
	Entry("from a new agent, if it is gated", newRevision, ", requireApproval: {}"),
)
