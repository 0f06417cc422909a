package protocol_test

import (
	"context"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"toolbind.dev/toolbind/test/stack"
)

var _ = Describe("a gateway that is told to stop", func() {
	It("ends the streams that it forwards, and answers a call that waits for its agent", func(ctx context.Context) {
		_, agent := install(ctx, interviewer(oldRevision).manifest("s")+"  client: {features: [Elicitation]}",
			binding(`{servers: [{name: s, features: [Elicitation], tools: [{name: interview}]}]}`))
		leaving := must(toolbind.NewGateway("leaving"))
		DeferCleanup(leaving.Kill)
		Expect(leaving.Start(ctx)).To(Succeed())

		elsewhere := must(agent.Connect(ctx, oldRevision, nil))
		DeferCleanup(elsewhere.Close)
		get := must(http.NewRequestWithContext(ctx, http.MethodGet, agent.Via(leaving).URL, nil))
		forwarded := must(agent.With("Mcp-Session-Id", elsewhere.ID()).RoundTrip(get))
		DeferCleanup(forwarded.Body.Close)
		Expect(forwarded.StatusCode).To(Equal(http.StatusOK))

		asked, answer := make(chan struct{}), make(chan string, 1)
		session := must(agent.Via(leaving).Connect(ctx, oldRevision, &mcp.ClientOptions{
			ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				close(asked)
				<-ctx.Done()
				return nil, ctx.Err()
			},
		}))
		go func() { answer <- call(ctx, session, "interview") }()
		Eventually(asked).Should(BeClosed())

		Expect(leaving.Terminate()).To(Succeed())
		Eventually(answer).Should(Receive(ContainSubstring("the agent did not answer")))
		Eventually(leaving.Done()).Should(BeClosed())
		Expect(leaving.Log()).NotTo(ContainSubstring("deadline exceeded"))
	})
})

var _ = Describe("an old agent's subscription", func() {
	It("stops with its token, and goes on with the next", func(ctx context.Context) {
		s := library(newRevision, new(sync.Map))
		namespace, agent := install(ctx, s.manifest("s"), binding(someContent))
		credential := &swappable{agent: agent}
		updates := make(chan string, 4096)
		session := must(newClient(mcp.ClientOptions{
			ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) {
				updates <- r.Params.Meta["n"].(string)
			},
		}).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: agent.URL, HTTPClient: &http.Client{Transport: credential}},
			&mcp.ClientSessionOptions{ProtocolVersion: oldRevision}))
		DeferCleanup(func() { _ = session.Close() })
		Expect(session.Subscribe(ctx, &mcp.SubscribeParams{URI: "crm://deals/1"})).To(Succeed())
		update := func(n string) func() <-chan string {
			return func() <-chan string {
				Expect(s.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: "crm://deals/1", Meta: mcp.Meta{"n": n}})).To(Succeed())
				return updates
			}
		}
		Eventually(update("first")).Should(Receive(Equal("first")))

		credential.Lock() // the client must not come back before it has the new token
		Expect(toolbind.Client.Delete(ctx, &corev1.Secret{Namespace: namespace, Name: "agent-mcp"})).To(Succeed())
		Eventually(func() error { _, err := agent.Tools(ctx); return err }).Should(HaveField("Code", http.StatusUnauthorized))
		credential.agent = must(toolbind.Agent(ctx, namespace, "agent"))
		credential.Unlock()
		Eventually(func() <-chan string {
			for len(updates) > 1 {
				<-updates
			}
			return update("second")()
		}).Should(Receive(Equal("second")))
	})
})

// swappable is an agent whose token can be replaced.
type swappable struct {
	sync.Mutex
	agent stack.Agent
}

func (s *swappable) RoundTrip(request *http.Request) (*http.Response, error) {
	s.Lock()
	agent := s.agent
	s.Unlock()
	return agent.RoundTrip(request)
}
