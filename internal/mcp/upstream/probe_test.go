package upstream_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
)

// complaints are bodies with which servers report a lost session, and tools their own failures. # is the request's id.
var complaints = []string{
	`{"id":#,"error":{"code":-32000,"message":"checkout session not found"}}`,
	`{"id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`,
	`{"id":"server-error","error":{"code":-32600,"message":"Session not found"}}`,
	`{"id":#,"error":{"code":-32022,"message":"Unsupported protocol version"}}`,
	`Server not initialized`,
}

func complain(status int, body string) func(http.ResponseWriter, *request) {
	return func(w http.ResponseWriter, r *request) {
		w.Header().Set("Location", "/")
		reply(w, status, mcp.TypeJSON, strings.ReplaceAll(body, "#", string(r.ID)))
	}
}

func TestACallThatActsAndThenComplainsRunsOnce(t *testing.T) {
	for once, statuses := range map[bool][]int{true: {200, 307, 400, 401, 403, 404, 405, 413, 429, 500}, false: {200, 400, 404, 500}} {
		for _, status := range statuses {
			for _, body := range complaints {
				t.Run(fmt.Sprint(once, status, body), func(t *testing.T) {
					g, server := NewWithT(t), &sloppy{serve: complain(status, body)}
					client, _ := connect(t, server, "/")
					call := callOf("t")
					call.Once = once
					_, err := client.Exchange(t.Context(), call, nil)
					if _, own := errors.AsType[*mcp.Error](err); !own {
						g.Expect(failureOf(g, err).Sent).To(BeTrue())
					}
					g.Expect(server.calls.Load()).To(BeEquivalentTo(1))
					g.Expect(server.sessions.Load()).To(BeEquivalentTo(1))
				})
			}
		}
	}
}

// forgetful returns a client whose first session the server has forgotten, and the count of calls that ran since.
func forgetful(t *testing.T, refuse func(http.ResponseWriter, *request)) (*upstream.Client, *atomic.Int32) {
	var ran atomic.Int32
	server := &sloppy{refuse: refuse, serve: func(w http.ResponseWriter, r *request) {
		if r.Method == mcp.MethodCallTool {
			ran.Add(1)
		}
		reply(w, 200, mcp.TypeJSON, r.answer("{}"))
	}}
	client, _ := connect(t, server, "/")
	NewWithT(t).Expect(client.Check(t.Context(), callOf("t"))).To(Succeed())
	server.forgot.Store(true)
	return client, &ran
}

func TestAForgottenSessionIsRenewedWhateverTheWording(t *testing.T) {
	for _, status := range []int{400, 403, 404, 500} {
		for _, body := range complaints {
			t.Run(fmt.Sprint(status, body), func(t *testing.T) {
				g, gated := NewWithT(t), callOf("t")
				gated.Once = true

				client, ran := forgetful(t, complain(status, body))
				g.Expect(client.Exchange(t.Context(), callOf("t"), nil)).Error().NotTo(HaveOccurred())
				g.Expect(ran.Load()).To(BeEquivalentTo(1))

				client, ran = forgetful(t, complain(status, body))
				g.Expect(client.Exchange(t.Context(), gated, nil)).Error().To(HaveOccurred())
				g.Expect(ran.Load()).To(BeZero(), "a gated call is not sent again")

				client, ran = forgetful(t, complain(status, body))
				g.Expect(client.Check(t.Context(), gated)).To(Succeed())
				g.Expect(client.Exchange(t.Context(), gated, nil)).Error().NotTo(HaveOccurred())
				g.Expect(ran.Load()).To(BeEquivalentTo(1))
			})
		}
	}
}

func TestACallThatEndsItsOwnSessionIsNotSentAgain(t *testing.T) {
	server := &sloppy{refuse: complain(404, complaints[2])}
	server.serve = func(w http.ResponseWriter, r *request) {
		server.forgot.Store(true)
		complain(404, `{"id":null,"error":{"code":-32000,"message":"logged out"}}`)(w, r)
	}
	client, _ := connect(t, server, "/")
	_, err := client.Exchange(t.Context(), callOf("t"), nil)
	g := NewWithT(t)
	g.Expect(failureOf(g, err).Sent).To(BeTrue())
	g.Expect(server.calls.Load()).To(BeEquivalentTo(1))
}

func TestAServerThatIsStrugglingIsNotAskedForItsRevisionAgain(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		var struggling atomic.Bool
		var discoveries atomic.Int32
		server := &sloppy{serve: func(w http.ResponseWriter, r *request) { reply(w, 200, mcp.TypeJSON, r.answer("{}")) }}
		client, _ := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if read(r).Method == mcp.MethodDiscover {
				discoveries.Add(1)
			}
			if struggling.Load() {
				w.WriteHeader(status)
			} else {
				server.ServeHTTP(w, r)
			}
		}), "/")
		g := NewWithT(t)
		for i, down := range []bool{false, true, true, false} {
			struggling.Store(down)
			call := callOf("t")
			call.Scope = fmt.Sprint(i)
			_, err := client.Exchange(t.Context(), call, nil)
			g.Expect(err != nil).To(Equal(down))
		}
		g.Expect(discoveries.Load()).To(BeEquivalentTo(1), "after %d", status)
	}
}
