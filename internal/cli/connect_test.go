package cli_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

var revisions = []string{"2025-03-26", "2025-11-25", "2026-07-28"}

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
`

func (w *world) connect(revision string, options *mcp.ClientOptions, args ...string) *mcp.ClientSession {
	w.t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(w.t.Context(),
		&mcp.CommandTransport{Command: w.command(append([]string{"connect", "desk"}, args...)...)}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	w.Expect(err).NotTo(HaveOccurred())
	w.t.Cleanup(func() { _ = session.Close() })
	w.Expect(session.InitializeResult().ProtocolVersion).To(Equal(revision))
	return session
}

func (w *world) callIn(session *mcp.ClientSession, tool string, arguments map[string]any) string {
	w.t.Helper()
	result, err := session.CallTool(w.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	w.Expect(err).NotTo(HaveOccurred())
	text := result.Content[0].(*mcp.TextContent).Text
	w.Expect(result.IsError).To(BeFalse(), text)
	return text
}

// proxy stands between the plugin and the gateway, and returns its base URL.
func (w *world) proxy(handle func(writer http.ResponseWriter, request *http.Request, gateway http.Handler)) string {
	target, err := url.Parse(running.Gateways[0].URL)
	w.Expect(err).NotTo(HaveOccurred())
	gateway := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) { handle(writer, request, gateway) }))
	w.t.Cleanup(server.Close)
	return server.URL
}

// lossyProxy delivers every request, but loses the answers to some.
func (w *world) lossyProxy(loses func(*http.Request) bool) string {
	return w.proxy(func(writer http.ResponseWriter, request *http.Request, gateway http.Handler) {
		if !loses(request) {
			gateway.ServeHTTP(writer, request)
			return
		}
		gateway.ServeHTTP(httptest.NewRecorder(), request)
		panic(http.ErrAbortHandler)
	})
}

func TestConnectCarriesEveryRevision(t *testing.T) {
	w := newWorldWith(t, "confirm", regional, func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if answer, ok := request.Params.InputResponses["sure"].(*mcp.ElicitResult); ok {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer.Action}}}, nil
		}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: "Sure?"}}}, nil
	})
	changed := make([]atomic.Bool, len(revisions))
	for i, revision := range revisions {
		session := w.connect(revision, &mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "decline"}, nil
			},
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed[i].Store(true) },
		})
		w.Expect(w.callIn(session, "confirm", map[string]any{"region": "eu"})).To(Equal("decline"), revision)
		w.Expect(session.ListTools(t.Context(), nil)).To(HaveField("Tools", HaveLen(4)))
		w.Expect(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "delete_deal"})).Error().To(HaveOccurred())
	}
	w.expectEachToHearOfAnEdit(changed)
}

func TestConnectKeepsMessagesExactAndAnswersEachRequest(t *testing.T) {
	w := newWorldWith(t, "mirror", regional, mirror)
	connect := w.command("connect", "desk")
	connect.Stdin = strings.NewReader("\ufeff" + strings.ReplaceAll(initialize, "\n", "\r\n\n") + `not JSON
{"jsonrpc":"2.0","id":9007199254740995,"method":"tools/call","params":{"name":"mirror","arguments":` + exact + `,"_meta":{"example.com/mine":"sent"}}}
[{"jsonrpc":"2.0","id":"a","method":"ping"},{"jsonrpc":"2.0","id":"b","method":"ping"}]`)
	output := run(t, connect, 0)
	w.Expect(output).To(says(`"id":9007199254740995`, `"structuredContent":`+exact, `"example.com/extra":"kept"`, `"code":-32700`, `"id":"a"`, `"id":"b"`))
	w.Expect(output).NotTo(says("warning"))
	w.Expect(w.crm.Calls("mirror")).To(HaveExactElements(And(HaveField("Arguments", exact), HaveField("Meta", HaveKey("example.com/mine")))))
	w.run(4, "connect", "desk", "--as", "victor")
}

func TestConnectFollowsTheCredential(t *testing.T) {
	w := newWorld(t)
	var sessions []*mcp.ClientSession
	changed := make([]atomic.Bool, len(revisions))
	for i, revision := range revisions {
		sessions = append(sessions, w.connect(revision, &mcp.ClientOptions{
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed[i].Store(true) },
		}))
	}
	revoked, secret := w.agent, &corev1.Secret{}
	w.get("desk-mcp", secret)
	w.Expect(running.Client.Delete(t.Context(), secret)).To(Succeed())
	w.awaitAgent()
	w.Expect(revoked.Tools(t.Context())).Error().To(MatchError(ContainSubstring("401")))
	for _, session := range sessions {
		w.Expect(w.callIn(session, "echo", map[string]any{"n": 1})).To(Equal(`{"n":1}`))
	}
	w.Expect(w.crm.Count("echo")).To(Equal(len(sessions)))
	w.expectEachToHearOfAnEdit(changed)
}

// expectEachToHearOfAnEdit keeps editing the binding, since a client's stream may not be open yet.
func (w *world) expectEachToHearOfAnEdit(changed []atomic.Bool) {
	w.t.Helper()
	edits := 0
	for i, revision := range revisions {
		w.Eventually(func() bool {
			edits++
			w.apply(dealDesk + "    - {name: get_deal, description: edit " + strconv.Itoa(edits) + "}\n")
			return changed[i].Load()
		}).WithPolling(200*time.Millisecond).Should(BeTrue(), revision)
	}
}

func TestConnectNeverRepeatsACallWhoseAnswerWasLost(t *testing.T) {
	w := newWorld(t)
	session := w.connect("2026-07-28", nil, "--gateway", w.lossyProxy(func(request *http.Request) bool { return request.Header.Get("Mcp-Name") == "search" }))
	w.Expect(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "search", Arguments: map[string]any{"query": "acme"}})).Error().To(
		MatchError(ContainSubstring("may have run")))
	w.Expect(w.callIn(session, "echo", map[string]any{})).To(Equal("{}"))
	w.Expect(w.crm.Count("crm_search")).To(Equal(1))
}

func TestConnectHangsUpOnACancelledCall(t *testing.T) {
	w := newWorld(t)
	arrived, hungUp := make(chan struct{}), make(chan struct{})
	session := w.connect("2026-07-28", nil, "--gateway", w.proxy(func(writer http.ResponseWriter, request *http.Request, gateway http.Handler) {
		if request.Header.Get("Mcp-Name") != "search" {
			gateway.ServeHTTP(writer, request)
			return
		}
		_, _ = io.Copy(io.Discard, request.Body)
		close(arrived)
		<-request.Context().Done()
		close(hungUp)
	}))
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: "search"}) }()
	w.Eventually(arrived).Should(BeClosed())
	w.Expect(w.callIn(session, "echo", map[string]any{})).To(Equal("{}")) // not held up by the open call
	cancel()
	w.Eventually(hungUp).Should(BeClosed())
}
