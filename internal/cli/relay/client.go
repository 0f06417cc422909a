package relay

import (
	"context"
	"net/http"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/version"
)

// Client calls tools in an MCP session of its own. That makes it one conversation, unless its calls name a run.
type Client struct {
	session session
	lastID  int64
}

// Open starts a session, which must be closed. It offers no capabilities, so the gateway asks it no questions.
func (e *Endpoint) Open(ctx context.Context) (*Client, error) {
	c := &Client{session: session{endpoint: e}}
	info := rawjson.Object(rawjson.String("kubectl-toolbind").As("name"), rawjson.String(version.String()).As("version"))
	initialize := c.request(mcp.MethodInitialize, rawjson.Object(
		rawjson.String(mcp.Revision20251125).As("protocolVersion"), rawjson.Object().As("capabilities"), info.As("clientInfo")))
	_, err := resultOf(ctx, func(ctx context.Context, deliver func(rawjson.Node)) error {
		return c.session.open(ctx, initialize, deliver)
	})
	if err == nil {
		err = e.sendInitialized(ctx, c.session.header())
	}
	if err != nil {
		c.Close(ctx)
		return nil, notSent(err)
	}
	return c, nil
}

// Call makes one tools/call, and returns its result. If the gateway has forgotten the session, it opens another in
// silence, so it is only for a call that depends on no earlier one.
func (c *Client) Call(ctx context.Context, tool string, arguments rawjson.Node) (rawjson.Node, error) {
	body := c.request(mcp.MethodCallTool, rawjson.Object(rawjson.String(tool).As("name"), arguments.As("arguments")))
	return resultOf(ctx, func(ctx context.Context, deliver func(rawjson.Node)) error {
		return c.session.send(ctx, http.MethodPost, body, deliver)
	})
}

// Close deletes the session, even if ctx has ended.
func (c *Client) Close(ctx context.Context) { c.session.close(ctx) }

func (c *Client) request(method string, params rawjson.Node) []byte {
	c.lastID++
	return (&mcp.Message{ID: rawjson.Int(c.lastID), Method: method, Params: params}).Append(nil)
}

// resultOf sends one request, and returns its result.
func resultOf(ctx context.Context, send sender) (rawjson.Node, error) {
	result, failed := rawjson.Node{}, ErrInterrupted
	err := send(ctx, func(node rawjson.Node) {
		if message, err := mcp.MessageOf(node); err == nil && message.IsResponse() {
			result, failed = message.Result, message.Err()
		}
	})
	if err != nil {
		return rawjson.Node{}, err
	}
	return result, failed
}
