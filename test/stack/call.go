package stack

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const (
	sessionHeader  = "Mcp-Session-Id"
	revisionHeader = "Mcp-Protocol-Version"
	clientInfo     = `{"name":"test-agent","version":"1.0.0"}`
)

// Result is a tool's result, or the gateway's refusal.
type Result struct {
	// Raw is the whole result and Structured its structuredContent, as they arrived.
	Raw, Structured string
	// Text is the text of all content.
	Text    string
	IsError bool
	// Outcome, Approval and Replay are what the gateway put in _meta.
	Outcome, Approval string
	Replay            bool
}

// Call calls a tool with arguments that are sent as written. A refusal is a Result; an unknown tool is an error.
func (a Agent) Call(ctx context.Context, tool, arguments string) (Result, error) {
	name, err := json.Marshal(tool)
	if err != nil {
		return Result{}, err
	}
	raw, err := a.With("Mcp-Name", tool).Request(ctx, "tools/call", `"name":`+string(name)+`,"arguments":`+arguments)
	if err != nil {
		return Result{}, err
	}
	var wire struct {
		Content           []struct{ Text string }
		StructuredContent json.RawMessage
		IsError           bool
		Meta              struct {
			Outcome  string `json:"dev.toolbind/outcome"`
			Approval string `json:"dev.toolbind/approval"`
			Replay   bool   `json:"dev.toolbind/replay"`
		} `json:"_meta"`
	}
	if err := json.Unmarshal(raw, &wire); err != nil {
		return Result{}, fmt.Errorf("read the result %s: %w", raw, err)
	}
	result := Result{
		Raw: string(raw), Structured: string(wire.StructuredContent), IsError: wire.IsError,
		Outcome: wire.Meta.Outcome, Approval: wire.Meta.Approval, Replay: wire.Meta.Replay,
	}
	for _, content := range wire.Content {
		result.Text += content.Text
	}
	return result, nil
}

// Tools returns the names of the tools that the agent sees, sorted.
func (a Agent) Tools(ctx context.Context) ([]string, error) {
	raw, err := a.Request(ctx, "tools/list", "")
	if err != nil {
		return nil, err
	}
	var list struct{ Tools []struct{ Name string } }
	if err := json.Unmarshal(raw, &list); err != nil {
		return nil, fmt.Errorf("read the list %s: %w", raw, err)
	}
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return names, nil
}

// Initialize returns the same caller in a new MCP session, in which it speaks 2025-11-25.
func (a Agent) Initialize(ctx context.Context) (Agent, error) {
	const revision = "2025-11-25"
	_, header, err := a.do(ctx, http.MethodPost, "", a.message("initialize",
		`"protocolVersion":"`+revision+`","clientInfo":`+clientInfo+`,"capabilities":`+cmp.Or(a.Capabilities, "{}")))
	if err != nil {
		return Agent{}, err
	}
	a = a.With(sessionHeader, header.Get(sessionHeader)).With(revisionHeader, revision)
	_, err = a.Do(ctx, http.MethodPost, "", `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return a, err
}

func (a Agent) message(method, params string) string {
	id := "1"
	if a.inSession() { // The open requests of a session must differ in their ids.
		id = `"` + rand.Text() + `"`
	}
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":{` + params + `}}`
}

func (a Agent) inSession() bool { return a.Header.Get(sessionHeader) != "" }

// Request sends one request, of 2026-07-28 unless the caller came from Initialize, and returns its result. params are
// the members of its params, without braces. A JSON-RPC error is a *jsonrpc.Error, or a *StatusError if its HTTP status
// is not 200.
func (a Agent) Request(ctx context.Context, method, params string) (json.RawMessage, error) {
	if !a.inSession() {
		const revision = "2026-07-28"
		if params != "" {
			params += ","
		}
		params += `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + revision + `","io.modelcontextprotocol/clientInfo":` + clientInfo +
			`,"io.modelcontextprotocol/clientCapabilities":` + cmp.Or(a.Capabilities, "{}") + `}`
		a = a.With(revisionHeader, revision).With("Mcp-Method", method)
	}
	body, err := a.Do(ctx, http.MethodPost, "", a.message(method, params))
	if err != nil {
		return nil, err
	}
	var response struct {
		Result json.RawMessage
		Error  *jsonrpc.Error
	}
	if err := json.Unmarshal(Response(body), &response); err != nil {
		return nil, fmt.Errorf("read the response %q: %w", body, err)
	}
	if response.Error != nil {
		return nil, response.Error
	}
	return response.Result, nil
}

// Response returns the JSON-RPC response in an HTTP body. In a stream, that is the last event.
func Response(body []byte) []byte {
	if !bytes.HasPrefix(body, []byte("{")) {
		for line := range bytes.Lines(body) {
			if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				body = data
			}
		}
	}
	return body
}
