package system_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/crm"
)

// complaint is what a server answers after its tool has acted. $ID in the body stands for the call's id.
type complaint struct {
	status int
	body   string
}

func rpcError(id string, code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message)
}

func complaints() []complaint {
	return []complaint{
		{400, rpcError("$ID", -32000, "checkout session not found")},
		{404, rpcError("$ID", -32004, "no such order")},
		{404, rpcError("$ID", -32001, "Session not found")},
		{200, rpcError("$ID", -32600, "Server not initialized")},
		{400, rpcError("$ID", -32022, "Unsupported protocol version")},
		{500, rpcError("$ID", -32603, "the session has expired")},
		{400, rpcError("null", -32000, "Bad Request: No valid session ID provided")},
		{400, `{"code":-32000,"message":"checkout session not found"}`},
		{404, "session not found"},
		{404, ""},
		{401, "the token has expired"},
		{403, "forbidden"},
		{405, ""},
		{410, "session terminated"},
		{429, "slow down"},
		{503, "try again"},
	}
}

// rpcRequest is as much of a request as a handler in front of a server needs.
type rpcRequest struct {
	ID     json.RawMessage
	Method string
	Params map[string]any
}

// peek reads a request's message, and leaves the body to be read again.
func peek(r *http.Request) (message rpcRequest) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	_ = json.Unmarshal(body, &message) // A GET or a DELETE has none.
	return message
}

// complainAfterDrop lets drop act, and then answers with what complain returns.
func complainAfterDrop(complain func() complaint) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			message := peek(r)
			if message.Params["name"] != "drop" {
				next.ServeHTTP(w, r)
				return
			}
			acted := httptest.NewRecorder()
			next.ServeHTTP(acted, r)
			answer := complaint{acted.Code, acted.Body.String()}
			if acted.Code == http.StatusOK {
				answer = complain()
			}
			if strings.HasPrefix(answer.body, "{") {
				w.Header().Set("Content-Type", "application/json")
			}
			w.WriteHeader(answer.status)
			_, _ = io.WriteString(w, strings.ReplaceAll(answer.body, "$ID", string(message.ID)))
		})
	}
}

var _ = Describe("A tool that acts and then complains", func() {
	const ungated = `{name: crm, tools: [{name: use}, {name: current}, {name: drop}]}`

	DescribeTableSubtree("on a server", func(revision string) {
		var next atomic.Pointer[complaint]
		BeforeEach(func() {
			startDatabase(crm.Options{Revision: revision, Wrap: complainAfterDrop(func() complaint { return *next.Load() })})
		})

		It("runs once on one approval, and its agent is not told that it did not run", func() {
			agent := bind(databaseUser, "approvals: {hold: 0s, replayFor: 1h}")
			for i, complaint := range complaints() {
				By(fmt.Sprint(complaint))
				next.Store(&complaint)
				run := byRunHeader(agent)
				use(run, "staging")
				approve(ask(run, "drop", orders))
				for _, run := range everywhere(run) {
					result, err := spend(run, "drop", orders)
					Expect(database.Actions()).To(HaveLen(i + 1))
					if strings.Contains(complaint.body, "$ID") {
						var own struct{ Error struct{ Message string } }
						Expect(json.Unmarshal([]byte(strings.Replace(complaint.body, "$ID", "1", 1)), &own)).To(Succeed())
						Expect(err).To(MatchError(ContainSubstring(own.Error.Message)))
					} else {
						Expect(must(result, err)).To(beRefused("OutcomeUnknown"))
					}
				}
			}
		})

		It("runs once if it is not gated", func() {
			agent := bind(ungated)
			for i, complaint := range complaints() {
				By(fmt.Sprint(complaint))
				next.Store(&complaint)
				result, err := byRunHeader(agent).Call(ctx, "drop", orders)
				Expect(database.Actions()).To(HaveLen(i + 1))
				Expect(err != nil || result.IsError).To(BeTrue())
				Expect(result.Outcome).NotTo(Equal("SessionLost"))
			}
		})
	},
		Entry("with sessions", withSessions),
		Entry("of 2026-07-28", "2026-07-28"),
	)

	It("costs its conversation no state", func() {
		var next atomic.Pointer[complaint]
		startDatabase(crm.Options{Wrap: complainAfterDrop(func() complaint { return *next.Load() })})
		agent := bind(ungated)
		use(agent, "staging")
		for _, complaint := range complaints() {
			next.Store(&complaint)
			_, _ = agent.Call(ctx, "drop", orders)
			Expect(current(agent)).To(answer("staging"), "after %v", complaint)
		}
	})

	Describe("that the session is gone, which it then is,", func() {
		BeforeEach(func() {
			startDatabase(crm.Options{Wrap: complainAfterDrop(func() complaint {
				server.EndSessions()
				return complaint{http.StatusNotFound, "session not found"}
			})})
		})

		DescribeTable("runs once on one approval", func(spec string) {
			apply(server.Manifest("crm")+spec, binding("agent", databaseUser, noHold))
			Expect(callApproved(agentOf("agent"), "drop", orders)).To(beRefused("OutcomeUnknown"))
			Expect(database.Actions()).To(HaveLen(1))
		},
			Entry("by default", ""),
			Entry("under sessionPolicy: Stateless", "  sessionPolicy: Stateless"),
		)

		It("is not run again in a blank session if it is not gated", func() {
			agent := bind(ungated)
			use(agent, "staging")
			Expect(call(agent, "drop", orders).Outcome).To(BeElementOf("SessionLost", "OutcomeUnknown"))
			Expect(database.Actions()).To(Equal([]string{"dropped staging.orders"}))
		})
	})
})
