package upstream

import (
	"errors"
	"net/http"
	"strings"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Call is a request, and whose it is.
type Call struct {
	mcp.Request
	// Scope names a binding and a caller. Calls of different scopes never share a session.
	Scope string
	// Private forbids a shared session that has an id. The call then fails with ErrNeedsSession.
	Private bool
	// Header holds the injected headers.
	Header http.Header
	// HeaderParams are the arguments that the tool wants repeated in headers.
	HeaderParams []mcp.HeaderParam
	// Once marks an approved call. It goes on the wire once whatever the answer, and the server can ask its agent nothing.
	Once bool
	// Features are declared if the call opens a private session, even where its Capabilities lack them.
	Features mcp.Features
	// Meter, if set, is asked for room before each part of a large answer is read.
	Meter mcp.Meter
}

// codeURLElicitation is an error that is really a question: it asks the user to open a URL.
const codeURLElicitation = -32042

// askable returns the capabilities by which the server may ask the call's agent questions.
func (call *Call) askable() rawjson.Node {
	if call.Once {
		return rawjson.Node{}
	}
	return call.Capabilities
}

// message returns the request for a call. Its id doubles as its progress token, which must be unique in a session
// that several agents share.
func (call *Call) message(number int64, meta rawjson.Node) mcp.Message {
	id := rawjson.Int(number)
	if meta.Get(mcp.MetaProgress).Exists() {
		meta = meta.With(mcp.MetaProgress, id)
	}
	params := call.Params
	if len(meta.Members()) > 0 {
		params = params.With("_meta", meta)
	} else if !params.Exists() {
		params = rawjson.Object()
	}
	return mcp.Message{ID: id, Method: call.Method, Params: params}
}

// relay passes a notification to the agent in the agent's own terms.
func (c *Client) relay(call *Call, notify mcp.Notify, m *mcp.Message) {
	params := mcp.DropMeta(c.secrets.get().JSON(m.Params), func(key string) bool { return key == mcp.MetaSubscription })
	if m.Method == mcp.MethodProgress {
		token := call.Meta.Get(mcp.MetaProgress)
		if !token.Exists() {
			return
		}
		params = params.With(mcp.MetaProgress, token)
	}
	if notify != nil {
		notify(m.Method, params)
	}
}

func resultOf(response *mcp.Message) (rawjson.Node, error) {
	if err := response.Err(); err != nil {
		return rawjson.Node{}, err
	}
	if !response.Result.IsObject() {
		return rawjson.Node{}, &Failure{Cause: Protocol, Sent: true, Err: errors.New("the result is not a JSON object")}
	}
	return response.Result, nil
}

// forAgent takes out of an answer the client's credentials, what only the gateway may say, and a question that the agent
// cannot be asked.
func (c *Client) forAgent(call *Call, result rawjson.Node, err error) (rawjson.Node, error) {
	if mcp.HasCode(err, codeURLElicitation) && !mcp.MayAsk(call.askable(), mcp.MethodElicit) {
		err = notEnabled(mcp.MethodElicit)
	}
	secrets := c.secrets.get()
	return mcp.DropMeta(secrets.Result(result), func(key string) bool {
		return key == mcp.MetaServerInfo || strings.HasPrefix(key, mcp.MetaPrefix)
	}), Hide(secrets, err)
}
