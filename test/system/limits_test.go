package system_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

// answering starts a CRM that gives its own results for one method.
func answering(method string, result func() string) *crm.Server {
	return startCRM(crm.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if request, _ := rawjson.Parse(body); request.Get("method").Text() == method {
				w.Header().Set("Content-Type", "application/json")
				_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.Get("id").Raw(), result())
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		})
	}})
}

// openStream returns a subscriptions/listen that has been acknowledged. It lasts until the spec ends.
func openStream(agent stack.Agent) io.Closer {
	GinkgoHelper()
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, agent.URL, strings.NewReader(
		`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{`+
			`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`)))
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"subscriptions/listen"},
	}
	response := must(agent.RoundTrip(request)) //nolint:bodyclose // ctx ends it
	Expect(response).To(HaveHTTPHeaderWithValue("Content-Type", HavePrefix("text/event-stream")))
	return response.Body
}

func repeated(element string, count int) string {
	return "[" + strings.Repeat(element+",", count-1) + element + "]"
}

func beRejected(code int, cause string) OmegaMatcher {
	return And(beStatus(code), MatchError(ContainSubstring(cause)))
}

var _ = Describe("A limit", func() {
	It("on a result's size lets 31 MiB through, and none past 32", func() {
		var size atomic.Int64
		server = answering("tools/call", func() string {
			return `{"content":[{"type":"text","text":"` + strings.Repeat("x", int(size.Load())) + `"}]}`
		})
		agent := bind(reader)
		size.Store(31 << 20)
		Expect(len(call(agent, "get_deal", readDeal).Text)).To(Equal(31 << 20)) //nolint:ginkgolinter // a failure would print it all
		size.Store(32 << 20)
		Expect(call(agent, "get_deal", readDeal)).To(And(beRefused("OutcomeUnknown"), say("too large")))
	})

	DescribeTable("on a server's list stops pages that never end", func(tools string) {
		var pages atomic.Int64
		server = answering("tools/list", func() string { return fmt.Sprintf(`{"tools":%s,"nextCursor":"%d"}`, tools, pages.Add(1)) })
		apply(server.Manifest("crm"))
		Eventually(serverStatus).Should(HaveField("Conditions", ContainElement(And(HaveField("Type", v1alpha1.ConditionReady),
			HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring("limit of 10000 items or 32 MiB"))))))
	},
		Entry("of many tools", repeated(`{"name":"t"}`, 1000)),
		Entry("of large tools", `[{"name":"t","description":"`+strings.Repeat("x", 1<<20)+`"}]`),
		Entry("of no tools", "[]"),
	)

	It("on the cost of an expression refuses the call", func() {
		agent := bind(`{name: crm, tools: [{name: echo, validations: [{expression: "args.a.all(x, args.a.all(y, x == y))"}]}]}`)
		Expect(call(agent, "echo", `{"a":`+repeated("1", 100)+`}`)).To(beAnswered())
		Expect(call(agent, "echo", `{"a":`+repeated("1", 2000)+`}`)).To(And(beRefused("PolicyDenied"), say("could not be evaluated")))
		Expect(server.Count("")).To(Equal(1))
	})

	It("on headers, batches, ids and a session's capabilities refuses the request", func() {
		agent := bind(reader)
		post := func(agent stack.Agent, body string) error { return failure(agent.Do(ctx, http.MethodPost, "", body)) }
		const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
		Expect(post(agent.With("X-Padding", strings.Repeat("x", 60<<10)), ping)).To(Succeed())
		Expect(post(agent.With("X-Padding", strings.Repeat("x", 80<<10)), ping)).To(beStatus(http.StatusRequestHeaderFieldsTooLarge))
		Expect(post(agent, repeated(ping, 32))).To(Succeed())
		Expect(post(agent, repeated(ping, 33))).To(beRejected(http.StatusBadRequest, "1 to 32 messages"))
		Expect(post(agent, strings.Replace(ping, "1", strings.Repeat("1", 257), 1))).To(beRejected(http.StatusBadRequest, "256 bytes"))
		Expect(agent.Do(ctx, http.MethodPost, "", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25",`+
			`"capabilities":{"sampling":{"x":"`+strings.Repeat("x", 1024)+`"}}}}`)).To(ContainSubstring("over 1024 bytes"))
	})

	It("on open requests lets a binding have 3,900 streams, and then refuses it and no other", func() {
		apply(binding("neighbour", reader))
		agent, neighbour := bind(reader), agentOf("neighbour")
		first := openStream(agent)
		for range 3899 {
			openStream(agent)
		}
		Eventually(func() error {
			_, err := agent.Tools(ctx)
			if err == nil {
				openStream(agent)
			}
			return err
		}).WithPolling(0).Should(beRejected(http.StatusTooManyRequests, "this binding's open requests take 224 MiB"))
		Expect(call(neighbour, "get_deal", readDeal)).To(beAnswered())
		Expect(first.Close()).To(Succeed())
		Eventually(calling(agent, "get_deal", readDeal)).Should(beAnswered())
	})

	It("on subscriptions refuses the stream", func() {
		listen := `"notifications":{"resourceSubscriptions":` + repeated(`"crm://deals/1"`, 257) + `}`
		Expect(bind(reader).Request(ctx, "subscriptions/listen", listen)).Error().To(MatchError(ContainSubstring("256 resources")))
	})
})
