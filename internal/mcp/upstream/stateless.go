package upstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// exchangeStateless speaks 2026-07-28, which needs no translation.
func (c *Client) exchangeStateless(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	if unanswered := call.Unanswered.Members(); len(unanswered) > 0 { // this revision has no way to tell the server
		return rawjson.Node{}, mcp.Errorf(mcp.CodeInternal, "the server's question was not answered: %s", unanswered[0].Get("message").Text())
	}
	result, err := c.callStateless(ctx, call, notify)
	if !mcp.NeedsInput(result) {
		return result.Without("resultType"), c.diagnoseStateless(ctx, call, err)
	}
	for _, question := range result.Get("inputRequests").Members() {
		if method := question.Get("method").Text(); !mcp.MayAsk(call.askable(), method) {
			refusal := notEnabled(method)
			refusal.Code = mcp.CodeMissingCapability
			refusal.Data = rawjson.Object(rawjson.Object(rawjson.Object().As(mcp.Capability(method))).As("requiredCapabilities"))
			return rawjson.Node{}, refusal
		}
	}
	return result, nil
}

func notEnabled(method string) *mcp.Error {
	return mcp.Errorf(mcp.CodeMethodNotFound,
		"the server asked for %s, which needs the feature in the MCPServer, the ToolBinding and the agent, and a call that is not gated", method)
}

func (c *Client) callStateless(ctx context.Context, call *Call, notify mcp.Notify) (rawjson.Node, error) {
	meta := call.Meta.Merge(c.config().statelessMeta)
	if len(call.askable().Members()) > 0 {
		meta = meta.With(mcp.MetaCapabilities, call.Capabilities)
	}
	if call.LogLevel != "" {
		meta = meta.With(mcp.MetaLogLevel, rawjson.String(call.LogLevel))
	}
	request := call.message(c.lastID.Add(1), meta)
	out := post(c.statelessHeader(call), &request)
	out.once = call.Once
	response, err := c.do(ctx, out)
	var answer mcp.Message
	if err == nil {
		answer, err = readAnswer(ctx, response, call.Meter, request.ID, func(m *mcp.Message) {
			if m.IsNotification() && (call.Method == mcp.MethodListen || m.Method == mcp.MethodProgress || m.Method == mcp.MethodLog) {
				c.relay(call, notify, m)
			}
		})
	}
	if call.Once && statusOf(err) != 0 && c.config().Transport != Bridge {
		err = mayHaveRun(err)
	}
	if err != nil {
		return rawjson.Node{}, err
	}
	return resultOf(&answer)
}

// statelessHeader repeats parts of the body as it is sent, so after any rename or injection.
func (c *Client) statelessHeader(call *Call) http.Header {
	header := maps.Clone(c.config().statelessHeader)
	maps.Copy(header, call.Header)
	header[mcp.HeaderMethod] = []string{call.Method}
	if target := mcp.Target(call.Method, call.Params); target.Exists() {
		header[mcp.HeaderName] = []string{mcp.EncodeHeader(target.Text())}
	}
	for i := range call.HeaderParams {
		call.HeaderParams[i].Set(header, call.Params.Get("arguments"))
	}
	if c.config().Transport == Bridge {
		header[mcp.HeaderBridgeSession] = []string{fmt.Sprintf("%x", sha256.Sum256([]byte(c.instance+call.Scope+sharedKeyOf(call).roots)))}
	}
	return header
}

// harmless returns a request that changes nothing, as the caller would send it.
func harmless(method string, caller *Call) *Call {
	return &Call{Method: method, Capabilities: caller.Capabilities, Scope: caller.Scope, Header: caller.Header}
}

// discover asks the server what it is, and fails unless it speaks 2026-07-28.
func (c *Client) discover(ctx context.Context, caller *Call) (rawjson.Node, error) {
	call := harmless(mcp.MethodDiscover, caller)
	result, err := c.callStateless(ctx, call, nil)
	if err != nil {
		return result, refused(call.Method, err)
	}
	if !slices.ContainsFunc(result.Get("supportedVersions").Members(), func(v rawjson.Node) bool { return v.Text() == mcp.Revision20260728 }) {
		return result, &Failure{Cause: Protocol, Sent: true, Err: errors.New("the server speaks no revision of MCP that Toolbind knows")}
	}
	return result, nil
}
