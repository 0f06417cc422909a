package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
)

// forgetfulProxy returns its base URL, and a function that makes the gateway answer 404 in every session so far. Each
// request passes through before, if that is set.
func (w *world) forgetfulProxy(before func(*http.Request)) (string, func()) {
	var epoch atomic.Int64
	var epochs sync.Map
	return w.proxy(func(writer http.ResponseWriter, request *http.Request, gateway http.Handler) {
		if before != nil {
			before(request)
		}
		if id := request.Header.Get(mcp.HeaderSession); id != "" {
			if first, _ := epochs.LoadOrStore(id, epoch.Load()); first != epoch.Load() {
				request.Header.Set(mcp.HeaderSession, "unknown")
			}
		}
		gateway.ServeHTTP(writer, request)
	}), func() { epoch.Add(1) }
}

// outcomeIn calls a tool, and returns Toolbind's outcome, nil for the server's own result, or an error.
func (w *world) outcomeIn(session *sdk.ClientSession, tool string) any {
	result, err := session.CallTool(w.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: map[string]any{"query": "acme"}})
	if err != nil {
		return err
	}
	return result.Meta[mcp.MetaOutcome]
}

func TestConnectRenewsInSilenceASessionThatCalledNoTool(t *testing.T) {
	w := newWorld(t)
	proxy, forget := w.forgetfulProxy(nil)
	session := w.connect("2025-11-25", nil, "--gateway", proxy)
	w.Expect(session.ListTools(t.Context(), nil)).Error().NotTo(HaveOccurred())
	forget()
	w.Expect(w.outcomeIn(session, "echo")).To(BeNil())
	w.Expect(w.crm.Count("echo")).To(Equal(1))
}

func TestConnectSaysOnceThatASessionWithStateIsLost(t *testing.T) {
	w := newWorld(t)
	proxy, forget := w.forgetfulProxy(nil)
	session := w.connect("2025-11-25", nil, "--gateway", proxy)
	w.Expect(w.outcomeIn(session, "echo")).To(BeNil())
	// With no ping, the call itself meets the 404. With two, a second session is lost before the client is told.
	for pings := range 3 {
		forget()
		for range pings {
			forget()
			w.Expect(session.Ping(t.Context(), nil)).To(Succeed())
		}
		w.Expect(w.outcomeIn(session, "echo")).To(Equal("SessionLost"))
		w.Expect(w.crm.Count("echo")).To(Equal(pings + 1))
		w.Expect(w.outcomeIn(session, "echo")).To(BeNil())
	}
}

func TestConnectDoesNotResendACallThatWasUnderWayInALostSession(t *testing.T) {
	w := newWorld(t)
	var delayNext atomic.Bool
	arrived, resume := make(chan struct{}), make(chan struct{})
	proxy, forget := w.forgetfulProxy(func(request *http.Request) {
		if isToolCall(request) && delayNext.CompareAndSwap(true, false) {
			close(arrived)
			select {
			case <-resume:
			case <-t.Context().Done():
			}
		}
	})
	session := w.connect("2025-11-25", nil, "--gateway", proxy)
	w.Expect(w.outcomeIn(session, "echo")).To(BeNil())
	delayNext.Store(true)
	delayed := make(chan any, 1)
	go func() { delayed <- w.outcomeIn(session, "search") }()
	w.Eventually(arrived).Should(BeClosed())

	forget()
	w.Expect(w.outcomeIn(session, "echo")).To(Equal("SessionLost"))
	w.Expect(w.outcomeIn(session, "echo")).To(BeNil())
	close(resume)
	w.Eventually(delayed).Should(Receive(Equal("SessionLost")))
	w.Expect(w.crm.Count("crm_search")).To(BeZero())
	w.Expect(w.outcomeIn(session, "echo")).To(BeNil())
}

func TestConnectTellsEveryCallOfABatchThatItsSessionIsLost(t *testing.T) {
	w := newWorld(t)
	proxy, forget := w.forgetfulProxy(nil)
	connect := w.command("connect", "desk", "--gateway", proxy)
	stdin, err := connect.StdinPipe()
	w.Expect(err).NotTo(HaveOccurred())
	output := w.start(connect)
	const call = `{"jsonrpc":"2.0","id":%q,"method":"tools/call","params":{"name":"echo"}}`
	_, _ = fmt.Fprintf(stdin, initialize+call+"\n", "first")
	w.Eventually(output.String).Should(says(`"id":"first"`))
	forget()
	_, _ = fmt.Fprintf(stdin, "["+call+","+call+`,{"jsonrpc":"2.0","id":"c","method":"ping"}]`, "a", "b")
	w.Expect(stdin.Close()).To(Succeed())
	w.Expect(connect.Wait()).To(Succeed())
	w.Expect(output.String()).To(says(`"id":"a","result"`, `"id":"b","result"`, `"id":"c","error"`))
	w.Expect(strings.Count(output.String(), `"dev.toolbind/outcome":"SessionLost"`)).To(Equal(2))
	w.Expect(w.crm.Count("echo")).To(Equal(1))
}

func TestConnectPassesOnEachWayOfSteeringAClientToInitialize(t *testing.T) {
	w := newWorld(t)
	for status, answer := range map[int]string{
		http.StatusOK:         `"result":{"supportedVersions":["2025-11-25"]}`,
		http.StatusBadRequest: `"error":{"code":-32022,"message":"no","data":{"supported":["2025-11-25"]}}`,
		http.StatusNotFound:   `"error":{"code":-32601,"message":"no"}`,
	} {
		reply := `{"jsonrpc":"2.0","id":"d",` + answer + `}`
		connect := w.command("connect", "desk", "--gateway", w.proxy(func(writer http.ResponseWriter, request *http.Request, gateway http.Handler) {
			if methodOf(request) != mcp.MethodDiscover {
				gateway.ServeHTTP(writer, request)
				return
			}
			writer.WriteHeader(status)
			_, _ = io.WriteString(writer, reply)
		}))
		connect.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":"d","method":"server/discover","params":{"_meta":{"` + mcp.MetaRevision + `":"2026-07-28"}}}
` + initialize + `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`)
		w.Expect(run(t, connect, 0)).To(And(says(reply, `"id":1,"result"`), Not(says("warning"))))
	}
}
