package cli_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
)

const exact = `{"id":9007199254740993,"price":1.10}`

// newWorldWith also binds a tool of the test's own.
func newWorldWith(t *testing.T, name, inputSchema string, handler mcp.ToolHandler) *world {
	t.Parallel()
	w := emptyWorld(t)
	w.bindTool(name, inputSchema, handler)
	return w
}

func (w *world) bindTool(name, inputSchema string, handler mcp.ToolHandler) {
	w.crm.MCP.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(inputSchema)}, handler)
	w.apply(w.server(), dealDesk+"    - name: "+name+"\n")
	w.awaitAgent()
}

func mirror(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{
		Content:           []mcp.Content{&mcp.TextContent{Text: "one\x1b[2J\ntwo"}, &mcp.ImageContent{MIMEType: "image/png", Data: []byte("png")}},
		StructuredContent: request.Params.Arguments, Meta: mcp.Meta{"example.com/extra": "kept"},
	}, nil
}

const regional = `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`

func TestCallKeepsNumbersAndFieldsExact(t *testing.T) {
	w := newWorldWith(t, "mirror", regional, mirror)
	w.Expect(w.run(0, "call", "desk", "echo", "--args", exact)).To(Equal(exact + "\n"))
	w.Expect(w.crm.Calls("echo")).To(HaveExactElements(HaveField("Arguments", exact)))
	for _, format := range []string{"json", "yaml"} {
		w.Expect(w.run(0, "call", "desk", "mirror", "--args", exact, "-o", format)).To(says(": 9007199254740993", ": 1.10", "example.com/extra"))
	}
	w.Expect(w.run(0, "call", "desk", "mirror", "--args", `{"region":"eu"}`)).To(says("one\\u001b[2J\ntwo\n", "image content"))
	w.Expect(w.crm.Count("mirror")).To(Equal(3))

	w.Expect(w.run(0, "call", "desk", "echo", "--args", "@"+w.file("args.json", "\ufeff"+exact+"\r\n"))).To(says(exact))
	piped := w.command("call", "desk", "echo", "--args", "-")
	piped.Stdin = strings.NewReader(exact)
	w.Expect(run(t, piped, 0)).To(says(exact))
}

func TestCallExitsWithWhatBecameOfIt(t *testing.T) {
	w := newWorld(t)
	w.Expect(w.run(1, "call", "desk", "update_deal", "--args", `{"deal_id":"D1","amount":100000}`)).To(says("PolicyDenied", "finance"))
	w.Expect(w.run(1, "call", "desk", "delete_deal")).To(says("JSON-RPC error"))
	w.Expect(w.run(2, "call", "desk", "echo", "--args", `{deal: 1}`)).To(says("--args"))
	w.run(2, "call", "desk", "echo", "--args", `[]`)
	w.run(2, "call", "desk", "echo", "--gateway", "localhost:8080")
	w.run(3, "call", "absent", "echo")
	w.Expect(w.run(4, "call", "desk", "echo", "--as", "victor")).To(says("--token-file"))
	w.Expect(w.run(4, "call", "desk", "echo", "--token-file", w.file("token", "tbi1_wrong"))).To(says("refused the token"))
	w.Expect(w.run(6, "call", "desk", "update_deal", "--args", `{"deal_id":"D1"}`)).To(says("ApprovalPending"))
	closed, err := testenv.FreeAddress()
	w.Expect(err).NotTo(HaveOccurred())
	w.Expect(w.run(8, "call", "desk", "echo", "--gateway", "http://"+closed)).To(says("cannot reach the gateway"))
	w.Expect(w.run(8, "call", "desk", "echo", "--gateway", w.lossyProxy(func(*http.Request) bool { return true }))).To(says("not sent"))
	w.Expect(w.crm.Count("")).To(BeZero())

	w.Expect(w.run(7, "call", "desk", "echo", "--gateway", w.lossyProxy(isToolCall))).To(says("may have run"))
	w.Expect(w.crm.Count("")).To(Equal(1))
}

func TestCallWaitsForItsApproval(t *testing.T) {
	w := newWorld(t)
	call := w.command("call", "desk", "update_deal", "--args", `{"deal_id":"D1"}`, "--run", "run-7", "--wait")
	output := w.start(call)
	request, err := running.PendingRequest(t.Context(), w.namespace)
	w.Expect(err).NotTo(HaveOccurred())
	w.Expect(request.Spec.Request.Run).To(Equal("run-7"))
	w.Eventually(output.String).Should(says("Waiting for approval request " + request.Name))
	w.run(0, "approve", request.Name, "--as", "alice")
	w.Expect(call.Wait()).To(Succeed())
	w.Expect(output.String()).To(says(`"deal_id":"D1"`))
	w.Expect(w.crm.Count("update_deal")).To(Equal(1))
}

func TestCallNeedsNoClusterGivenAGatewayAndAToken(t *testing.T) {
	w := newWorld(t)
	call := w.command("call", "desk", "echo", "--gateway", running.Gateways[0].URL+"/", "--token-file", w.file("token", "\ufeff"+w.agent.Token+"\r\n"))
	call.Env = append(call.Env, "KUBECONFIG="+w.file("empty", ""))
	w.Expect(run(t, call, 0)).To(Equal("{}\n"))
}
