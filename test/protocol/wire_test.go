package protocol_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

// onCalls puts a handler in front of a server's tool calls. It gets the body, and returns false to let the call through.
func onCalls(intercept func(w http.ResponseWriter, r *http.Request, body string) bool) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			if !bytes.Contains(body, []byte(`"tools/call"`)) || !intercept(w, r, string(body)) {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// tap keeps the headers and body of each tool call that a server gets.
func tap(seen chan<- string) func(http.Handler) http.Handler {
	return onCalls(func(_ http.ResponseWriter, r *http.Request, body string) bool {
		var header strings.Builder
		_ = r.Header.Write(&header)
		seen <- header.String() + body
		return false
	})
}

func post(ctx context.Context, agent stack.Agent, body string) ([]byte, error) {
	return agent.Do(ctx, http.MethodPost, "", body)
}

func callBody(params string) string {
	return `{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{` + params + `}}`
}

var _ = Describe("the wire", func() {
	var (
		seen      chan string
		namespace string
		agent     stack.Agent
	)
	BeforeEach(func(ctx context.Context) {
		seen = make(chan string, 64)
		s := newServer(oldRevision, mcp.ServerOptions{}, tap(seen)).tool("echo", echo).tool("pay", echo).tool("unbound", echo)
		namespace, agent = install(ctx, s.manifest("s"), binding(`{servers: [{name: s, tools: [{name: echo}, {name: pay, requireApproval: {}}]}]}`))
	})

	It("holds each member of a batch to the binding, behind a byte order mark too", func(ctx context.Context) {
		answer := must(post(ctx, agent, "\ufeff["+callBody(`"name":"echo"`)+`,{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"unbound"}}]`))
		Expect(answer).To(MatchRegexp(`^\[{"jsonrpc":"2.0","id":9007199254740993,"result":.*"id":2,"error":{"code":-32602`))
		Expect(seen).To(HaveLen(1))
	})

	It("answers an unbound tool as one that does not exist", func(ctx context.Context) {
		unbound, absent := must(post(ctx, agent, callBody(`"name":"unbound"`))), must(post(ctx, agent, callBody(`"name":"absent"`)))
		Expect(strings.Replace(string(unbound), "unbound", "absent", 1)).To(Equal(string(absent)))
	})

	It("passes on unknown fields, but not the agent's token or a key of the gateway's", func(ctx context.Context) {
		must(post(ctx, agent, callBody(`"name":"echo","novel":1.10,"_meta":{"own":9007199254740993,"Dev.Toolbind/idempotency-key":"forged"}`)))
		Expect(<-seen).To(And(ContainSubstring(`"novel":1.10`), ContainSubstring(`"own":9007199254740993`),
			Not(ContainSubstring("forged")), Not(ContainSubstring(agent.Token))))
	})

	It("sends of a gated call only what was approved", func(ctx context.Context) {
		go func() {
			_, _ = post(ctx, agent, callBody(`"name":"pay","arguments":{"n":1},"unread":1,"_meta":{"unread":1}`))
		}()
		request := must(toolbind.PendingRequest(ctx, namespace))
		Expect(testenv.Decide(ctx, toolbind.Client, namespace, request.Name, "Approved", "")).To(Succeed())
		Eventually(seen).Should(Receive(And(ContainSubstring(`"arguments":{"n":1}`), ContainSubstring(string(request.UID)), Not(ContainSubstring("unread")))))
	})

	It("refuses bad requests before any server sees them", func(ctx context.Context) {
		for _, c := range []struct {
			agent  stack.Agent
			body   string
			status int
			cause  string
		}{
			{agent, callBody(`"name":"echo","Name":"pay"`), 400, "must be spelt"},
			{agent, callBody(`"name":"echo","arguments":{"a":"\ud800"}`), 400, "surrogate"},
			{agent, callBody(`"name":"echo","arguments":` + strings.Repeat("[", 200)), 400, "nested more than 100"},
			{agent, callBody(`"name":"echo","arguments":{"a":"` + strings.Repeat("x", 8<<20) + `"}`), 413, "8 MiB"},
			{agent.With("Content-Type", "text/plain"), callBody(`"name":"echo"`), 415, "application/json"},
			{agent.With("Origin", "https://rebound.example"), callBody(`"name":"echo"`), 403, "origin"},
			{agent.With("Toolbind-Run", "a\u202eb"), callBody(`"name":"echo"`), 400, "Toolbind-Run"},
			{agent.With("Mcp-Protocol-Version", "2099-01-01"), callBody(`"name":"echo"`), 400, `"supported":["2025-11-25"`},
			{agent.With("Mcp-Protocol-Version", "2099-01-01").With("Toolbind-Run", "r"), callBody(`"name":"echo"`), 400, `"supported":["2026-07-28"`},
			{stack.Agent{URL: agent.URL}, callBody(`"name":"echo"`), 401, "token"},
			{stack.Agent{URL: agent.URL + "-absent", Token: agent.Token}, callBody(`"name":"echo"`), 401, "token"},
		} {
			Expect(post(ctx, c.agent.With("Expect", "100-continue"), c.body)).Error().
				To(And(HaveField("Code", c.status), HaveField("Body", ContainSubstring(c.cause))), c.cause)
		}
		Expect(agent.With("Mcp-Name", "echo").Request(ctx, "tools/call", `"name":"pay"`)).Error().To(HaveField("Body", ContainSubstring("-32020")))
		Expect(seen).To(BeEmpty())
		Expect(post(ctx, agent.With("Content-Type", "Application/JSON; charset=utf-8"), callBody(`"name":"echo"`))).To(ContainSubstring(`"result"`))
	})

	It("tells a client that writes all before it reads that its request is too large", func(ctx context.Context) {
		request := must(http.NewRequestWithContext(ctx, http.MethodPost, agent.URL, strings.NewReader(strings.Repeat(" ", 40<<20))))
		request.Header.Set("Authorization", "Bearer "+agent.Token)
		connection := must(new(net.Dialer).DialContext(ctx, "tcp", request.Host))
		DeferCleanup(connection.Close)
		Expect(request.Write(connection)).To(Succeed())
		Expect(http.ReadResponse(bufio.NewReader(connection), request)).To(HaveHTTPStatus(http.StatusRequestEntityTooLarge))
	})

	It("carries a trace from the agent to the server, and exports its own span", func(ctx context.Context) {
		const traceID, agentSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
		agent = agent.With("Traceparent", "00-"+traceID+"-"+agentSpan+"-01")
		must(post(ctx, agent, callBody(`"name":"echo"`)))
		Expect(<-seen).To(And(ContainSubstring("Traceparent: 00-"+traceID+"-"+agentSpan), ContainSubstring(`"traceparent":"00-`+traceID)))

		spans := make(chan []byte, 8)
		collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			spans <- body
		}))
		DeferCleanup(collector.Close)
		traced := must(toolbind.NewGateway("traced"))
		traced.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=10"}
		DeferCleanup(traced.Kill)
		Expect(traced.Start(ctx)).To(Succeed())
		must(post(ctx, agent.Via(traced), callBody(`"name":"echo"`)))
		Expect(<-seen).To(And(ContainSubstring("Traceparent: 00-"+traceID), Not(ContainSubstring(agentSpan))))
		Eventually(spans).Should(Receive(And(ContainSubstring("tools/call"), ContainSubstring(namespace+"/agent"))))
	})
})

var _ = Describe("a server that commits and drops the connection", func() {
	DescribeTable("gets the call again only as the binding allows", func(ctx context.Context, entry string, drops, wantCalls int, outcome string) {
		var calls atomic.Int32
		s := newServer(newRevision, mcp.ServerOptions{}, onCalls(func(http.ResponseWriter, *http.Request, string) bool {
			if int(calls.Add(1)) <= drops {
				panic(http.ErrAbortHandler)
			}
			return false
		}))
		s.AddTool(&mcp.Tool{Name: "t", InputSchema: map[string]any{"type": "object"}, Annotations: &mcp.ToolAnnotations{IdempotentHint: true}}, echo)
		_, agent := install(ctx, s.manifest("s"), binding(`{servers: [{name: s, tools: [{name: t, `+entry+`}]}]}`))
		Expect(agent.Call(ctx, "t", "{}")).To(HaveField("Outcome", outcome))
		Expect(calls.Load()).To(BeEquivalentTo(wantCalls))
	},
		Entry("never on the server's own hint", "", 1, 1, "OutcomeUnknown"),
		Entry("until it works, if it is idempotent", "idempotent: true", 2, 3, ""),
		Entry("at most three times", "idempotent: true", 9, 3, "OutcomeUnknown"),
		Entry("and never past its budget", "idempotent: true, budget: {calls: 2, per: 1h}", 9, 2, "OutcomeUnknown"),
	)
})

var _ = Describe("a binding that floods a server that hangs", func() {
	It("is refused past its share, and starves no other", func(ctx context.Context) {
		var waiting atomic.Int32
		release := make(chan struct{})
		hung := newServer(newRevision, mcp.ServerOptions{}, onCalls(func(w http.ResponseWriter, _ *http.Request, _ string) bool {
			waiting.Add(1)
			<-release
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		})).tool("t", echo)
		_, flooder := install(ctx, hung.manifest("s"), binding(everyTool))
		_, neighbour := install(ctx, newServer(newRevision, mcp.ServerOptions{}).tool("t", echo).manifest("s"), binding(everyTool))

		// Parsed, each of these takes a little under a seventh of a binding's memory.
		dense := `{"a":[` + strings.Repeat("0,", 190_000) + `0]}`
		var flood sync.WaitGroup
		defer flood.Wait()
		defer close(release)
		for range 7 {
			flood.Go(func() { _, _ = flooder.Call(ctx, "t", dense) })
		}
		Eventually(waiting.Load).Should(BeEquivalentTo(7))
		Expect(flooder.Call(ctx, "t", dense)).Error().To(HaveField("Code", http.StatusTooManyRequests))
		Expect(neighbour.Call(ctx, "t", dense)).To(HaveField("IsError", false))
	})

	It("is told when the call's time is up", func(ctx context.Context) {
		slow := newServer(oldRevision, mcp.ServerOptions{}).tool("t", func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		_, agent := install(ctx, slow.manifest("s"), binding(`{servers: [{name: s, tools: [{name: t, callTimeout: 1s}]}]}`))
		Expect(agent.Call(ctx, "t", "{}")).To(And(HaveField("Outcome", "OutcomeUnknown"), HaveField("Text", ContainSubstring("in time"))))
	})
})
