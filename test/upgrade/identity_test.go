//go:build upgrade

package upgrade_test

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"toolbind.dev/toolbind/test/stack"
)

var _ = upgradeCase("keeps issued and run tokens, and what a run token says", func(t *tenant) {
	issued := t.bind("{name: get_deal}, {name: crm_search, inject: [{argument: token, from: User}]}", "runTokens: {users: [ada]}")
	const grant = `{"run":"r1","user":"ada","tools":["crm_search"]}`
	runs := []stack.Agent{must(issued.Mint(ctx, grant))}

	t.afterEachStep(func() {
		for _, agent := range t.atEachGateway(issued) {
			Expect(agent.Call(ctx, "get_deal", deal)).To(beAnswered())
			runs = append(runs, must(agent.Mint(ctx, grant)))
		}
		for _, run := range runs {
			for _, run := range t.atEachGateway(run) {
				Expect(run.Tools(ctx)).To(ConsistOf("crm_search"))
				Expect(run.Call(ctx, "crm_search", `{"query":"Acme"}`)).To(HaveField("Structured", ContainSubstring(`"acting_as":"ada"`)))
			}
		}
	})
	t.afterUpgrade(func() {
		var secret corev1.Secret
		t.get("agent-mcp", &secret)
		Expect(string(secret.Data["token"])).To(Equal(issued.Token))

		By("revoking them as before")
		Expect(t.system.Client.Delete(ctx, &secret)).To(Succeed())
		for _, agent := range append(t.atEachGateway(issued), t.atEachGateway(runs[0])...) {
			Eventually(func() error { _, err := agent.Tools(ctx); return err }).Should(HaveField("Code", http.StatusUnauthorized))
		}
	})
})

var _ = upgradeCase("keeps an agent's MCP session", func(t *tenant) {
	session := openSession(t.bind("{name: get_deal}"))
	Expect(session.Call(ctx, "get_deal", deal)).To(beAnswered())

	t.afterUpgrade(func() {
		for range t.system.Gateways {
			Expect(session.Call(ctx, "get_deal", deal)).To(beAnswered())
		}
		Expect(t.server.Count("")).To(Equal(3))
	})
})

// session is the MCP session of a go-sdk agent. That client fails if its session id is refused: it opens no other.
type session struct{ client *mcp.ClientSession }

func openSession(agent stack.Agent) session {
	GinkgoHelper()
	client := must(agent.Connect(ctx, sessionRevision, nil))
	DeferCleanup(func() { _ = client.Close() })
	Expect(client.ID()).NotTo(BeEmpty())
	return session{client}
}

func (s session) Call(ctx context.Context, tool, arguments string) (stack.Result, error) {
	result, err := s.client.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return stack.Result{}, err
	}
	raw, err := json.Marshal(result)
	return stack.Result{Raw: string(raw), Text: result.Content[0].(*mcp.TextContent).Text, IsError: result.IsError}, err
}
