package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/crm"
)

// methodOf returns a request's JSON-RPC method, or else its HTTP method. The body can be read again.
func methodOf(request *http.Request) string {
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	var message struct{ Method string }
	if json.Unmarshal(body, &message) != nil {
		return request.Method
	}
	return message.Method
}

func isToolCall(request *http.Request) bool { return methodOf(request) == mcp.MethodCallTool }

// recordingProxy returns its base URL, and a function that gives the methods which it has seen in each session.
func (w *world) recordingProxy() (string, func() map[string]string) {
	var mu sync.Mutex
	seen := map[string]string{}
	base := w.proxy(func(writer http.ResponseWriter, request *http.Request, gateway http.Handler) {
		if id := request.Header.Get(mcp.HeaderSession); id != "" {
			method := methodOf(request)
			mu.Lock()
			seen[id] += method + " "
			mu.Unlock()
		}
		gateway.ServeHTTP(writer, request)
	})
	return base, func() map[string]string {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(seen)
	}
}

func TestEachCallHasItsOwnSessionAndDeletesIt(t *testing.T) {
	w := newWorld(t)
	proxy, sessions := w.recordingProxy()
	w.run(0, "call", "desk", "echo", "--gateway", proxy)
	w.run(1, "call", "desk", "delete_deal", "--gateway", proxy)
	const whole = "notifications/initialized tools/call DELETE "
	w.Expect(sessions()).To(ConsistOf(whole, whole))
}

func TestAnInterruptedWaitDeletesItsSessionAndLeavesItsRequestToCollect(t *testing.T) {
	w := newWorld(t)
	proxy, sessions := w.recordingProxy()
	args := []string{"call", "desk", "update_deal", "--args", `{"deal_id":"D1"}`}
	call := w.command(append(args, "--wait", "--gateway", proxy)...)
	w.start(call)
	w.Eventually(sessions).Should(ConsistOf(says("tools/call tools/call")))
	w.Expect(call.Process.Signal(os.Interrupt)).To(Succeed())
	w.Expect(call.Wait()).To(MatchError("exit status 130"))
	w.Expect(sessions()).To(ConsistOf(says("DELETE")))

	request, err := running.PendingRequest(t.Context(), w.namespace)
	w.Expect(err).NotTo(HaveOccurred())
	w.Expect(request.Spec.Request.Run).To(BeEmpty())
	w.Expect(w.run(6, args...)).To(says(request.Name))
	w.run(0, "approve", request.Name, "--as", "alice")
	w.Expect(w.run(0, append(args, "--wait")...)).To(says(`"deal_id":"D1"`))
	w.Expect(w.crm.Count("update_deal")).To(Equal(1))
}

func TestAnInterruptCancelsTheCallAtTheServer(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	var err error
	w.crm, err = crm.Start(crm.Options{Revision: mcp.Revision20251125}) // without sessions, it ignores a cancellation
	w.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(w.crm.Close)
	arrived, cancelled := make(chan struct{}), make(chan struct{})
	w.bindTool("slow", `{"type":"object"}`, func(ctx context.Context, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		close(arrived)
		select {
		case <-ctx.Done():
			close(cancelled)
		case <-t.Context().Done():
		}
		return nil, ctx.Err()
	})
	call := w.command("call", "desk", "slow")
	w.start(call)
	w.Eventually(arrived).Should(BeClosed())
	w.Expect(call.Process.Signal(os.Interrupt)).To(Succeed())
	w.Expect(call.Wait()).To(MatchError("exit status 130"))
	w.Eventually(cancelled).Should(BeClosed())
}

func TestCallTellsScriptsOfALostSession(t *testing.T) {
	w := newWorld(t)
	proxy := w.proxy(func(writer http.ResponseWriter, request *http.Request, gateway http.Handler) {
		if !isToolCall(request) {
			gateway.ServeHTTP(writer, request)
			return
		}
		reply := mcp.Reply(rawjson.Int(2), mcp.Refuse(mcp.SessionLost, "Set up again.").Result(), nil)
		_, _ = writer.Write(reply.Append(nil))
	})
	w.Expect(w.run(5, "call", "desk", "echo", "--run", "r", "--wait", "--gateway", proxy)).To(says("SessionLost"))
}
