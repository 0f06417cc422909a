//go:build stress

package stress_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

var _ = Describe("Large results at once", func() {
	DescribeTable("all arrive", func(ctx context.Context, count, size int, how framing) {
		_, agent := tenant(ctx, serving(crm.Options{}, "tools/call", textOf(size, how)), "")
		Expect(together(count, func(int) stack.Result { return brief(must(agent.Call(ctx, "echo", "{}"))) })()).To(HaveEach(haveBytes(size)))
	},
		Entry("40 of 30 MiB with a length", 40, 30*mebibyte, asJSON),
		Entry("40 of 30 MiB in chunks", 40, 30*mebibyte, asChunks),
		Entry("40 of 30 MiB as events", 40, 30*mebibyte, asEvent),
		Entry("1,000 of 1 MiB as events", 1000, mebibyte, asEvent),
	)

	It("all arrive when each replica passes them to the other", func(ctx context.Context) {
		var size atomic.Int64
		small, large := textOf(1, asEvent), textOf(30*mebibyte, asEvent)
		_, agent := tenant(ctx, serving(crm.Options{Revision: "2025-11-25"}, "tools/call", func(w http.ResponseWriter, r *http.Request, id string) {
			map[bool]answer{false: small, true: large}[size.Load() > 0](w, r, id)
		}), "")
		via := func(i, shift int) stack.Result {
			return brief(must(agent.With("Toolbind-Run", fmt.Sprint(i)).Via(toolbind.Gateways[(i+shift)%2]).Call(ctx, "echo", "{}")))
		}
		together(40, func(i int) stack.Result { return via(i, 0) })()
		size.Store(1)
		Expect(together(40, func(i int) stack.Result { return via(i, 1) })()).To(HaveEach(haveBytes(30 * mebibyte)))
	})

	It("all arrive when their calls are approved together", func(ctx context.Context) {
		namespace, agent := tenant(ctx, serving(crm.Options{}, "tools/call", textOf(30*mebibyte, asEvent)), "requireApproval: {}")
		results := together(40, func(i int) stack.Result { return brief(must(agent.Call(ctx, "echo", fmt.Sprintf(`{"n":%d}`, i)))) })
		Eventually(toolbind.Requests).WithArguments(ctx, namespace).Should(HaveLen(40))
		requests := must(toolbind.Requests(ctx, namespace))
		Expect(together(40, func(i int) error {
			return testenv.Decide(ctx, toolbind.Client, namespace, requests[i].Name, v1alpha1.DecisionApproved, "")
		})()).To(HaveEach(Succeed()))
		Expect(results()).To(HaveEach(haveBytes(30 * mebibyte)))
	})
})

var _ = Describe("A catalog of 8 MiB", func() {
	It("is listed by 300 slow agents at once", func(ctx context.Context) {
		var tools []string
		for i := range 1000 {
			tools = append(tools, fmt.Sprintf(`{"name":"t%d","description":"%s","inputSchema":{"type":"object"}}`, i, strings.Repeat("x", 8<<10)))
		}
		_, agent := tenant(ctx, serving(crm.Options{}, "tools/list", resultOf(`{"tools":[`+strings.Join(tools, ",")+`]}`, asJSON)), "")
		agents := []stack.Agent{agent, must(agent.Mint(ctx, `{"tools":["t*"]}`))}
		Expect(together(300, func(i int) int64 {
			request := must(http.NewRequestWithContext(ctx, http.MethodPost, agent.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)))
			request.Header.Set("Content-Type", "application/json")
			response := must(agents[i%2].RoundTrip(request))
			defer response.Body.Close()
			time.Sleep(3 * time.Second)
			return must(io.Copy(io.Discard, response.Body))
		})()).To(HaveEach(BeNumerically(">", 1000*8<<10)))
	})
})

var _ = DescribeTable("Calls to a server that hangs are sent, or refused at once by the limit's name", func(ctx context.Context, count, size int) {
	var arrived, refused atomic.Int64
	release := make(chan struct{})
	done := textOf(1, asJSON)
	_, agent := tenant(ctx, serving(crm.Options{}, "tools/call", func(w http.ResponseWriter, r *http.Request, id string) {
		arrived.Add(1)
		<-release
		done(w, r, id)
	}), "")
	arguments := `{"text":"` + strings.Repeat("x", size) + `"}`
	results := together(count, func(i int) string {
		time.Sleep(time.Duration(i) * 500 * time.Microsecond) // or the listeners' queues overflow
		result, err := agent.Call(ctx, "echo", arguments)
		if status, ok := errors.AsType[*stack.StatusError](err); ok {
			refused.Add(1)
			return status.Error()
		}
		return must(result, err).Text
	})
	Eventually(func() int64 { return arrived.Load() + refused.Load() }).Should(BeEquivalentTo(count))
	time.Sleep(time.Second) // for the neighbour's calls
	close(release)
	Expect(results()).To(And(ContainElement("x"), HaveEach(Or(Equal("x"), MatchRegexp("^HTTP 429.*this binding's open requests take 224 MiB")))))
	Expect(refused.Load()).To(BeNumerically(">", 0))
},
	Entry("9,000 small ones", 9000, 1),
	Entry("45 of 7 MiB", 45, 7*mebibyte),
)
