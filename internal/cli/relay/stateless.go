package relay

import (
	"context"
	"net/http"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// revisionOf returns the revision that a request names for itself, as only those without a session do.
func revisionOf(message mcp.Message) string {
	return message.Params.Get("_meta", mcp.MetaRevision).Text()
}

// sendStateless sends a request with the headers that must repeat its body. Which arguments need one is in the tool's
// schema, so the tools are listed when the gateway finds one missing; such a request has not run.
func (e *Endpoint) sendStateless(ctx context.Context, message mcp.Message, body []byte, deliver func(rawjson.Node)) error {
	send := func() error { return e.send(ctx, http.MethodPost, e.headerFor(message), body, deliver) }
	err := send()
	if message.Method != mcp.MethodCallTool || !mcp.HasCode(err, mcp.CodeHeaderMismatch) {
		return err
	}
	request := mcp.Message{ID: rawjson.Int(1), Method: mcp.MethodListTools, Params: rawjson.Object(message.Params.Get("_meta").Without(mcp.MetaProgress))}
	list, err := resultOf(ctx, func(ctx context.Context, deliver func(rawjson.Node)) error {
		return e.sendStateless(ctx, request, request.Append(nil), deliver)
	})
	if err != nil {
		return err
	}
	for _, tool := range list.Get("tools").Members() {
		e.params.Store(tool.Get("name").Text(), mcp.HeaderParams(tool.Get("inputSchema")))
	}
	return send()
}

func (e *Endpoint) headerFor(message mcp.Message) http.Header {
	header := http.Header{mcp.HeaderRevision: {mcp.EncodeHeader(revisionOf(message))}, mcp.HeaderMethod: {mcp.EncodeHeader(message.Method)}}
	target := mcp.Target(message.Method, message.Params)
	if target.Exists() {
		header.Set(mcp.HeaderName, mcp.EncodeHeader(target.Text()))
	}
	if params, ok := e.params.Load(target.Text()); ok && message.Method == mcp.MethodCallTool {
		for _, param := range params.([]mcp.HeaderParam) {
			param.Set(header, message.Params.Get("arguments"))
		}
	}
	return header
}
