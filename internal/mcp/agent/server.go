// Package agent is the gateway's end towards agents. It serves Streamable HTTP in every revision from 2025-03-26 on,
// and hands each request to the gateway as the exchange of 2026-07-28.
package agent

import (
	"context"
	"net/http"
	"sync"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/peer"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/seal"
)

// Caller is an authenticated agent.
type Caller struct {
	// Owner names the binding and the identity. What is sealed for one owner opens for no other.
	Owner string
	Run   string
	Handler
}

// Handler is the gateway, as it serves one caller.
type Handler interface {
	// Exchange answers a request. Its error is an *mcp.Error.
	Exchange(context.Context, *Request, mcp.Notify) (rawjson.Node, error)
	// NeedsSession reports whether the agent should use a revision that has sessions, if it can.
	NeedsSession() bool
	// EndSession is told of a session that the agent has deleted.
	EndSession(ctx context.Context, id string)
}

// Request is a request, and what the gateway needs to know of how it came.
type Request struct {
	mcp.Request
	// Connection ends when the agent can no longer get the answer. For an old agent that is no cancellation.
	Connection context.Context
	// Header is set if the agent's revision repeats arguments in headers.
	Header http.Header
	// Session is the id of the agent's MCP session, if it has one.
	Session string
	// Continued is true for the one next round of an earlier request.
	Continued bool
	// Detached is true for a subscription that outlasts the HTTP request that began it.
	Detached bool
}

// Options configure a Server.
type Options struct {
	Keys    func() *seal.Keyring
	Peers   *peer.Client
	Version string
	// Draining ends when agents should go to another replica.
	Draining context.Context
}

// Server serves MCP for every binding. Its state is an aid, not a need: any replica can take over a session.
type Server struct {
	Options
	// home names this replica in what it seals.
	home string
	info rawjson.Node
	// meta and completed go into the results of 2026-07-28.
	meta, completed rawjson.Node
	sessions        *sessions
	rounds          *rounds
	// questions maps the id of each question put to an old agent to the channel that waits for the reply.
	questions sync.Map
}

// New returns a server.
func New(options Options) *Server {
	info := rawjson.Object(rawjson.String("toolbind").As("name"), rawjson.String(options.Version).As("version")).Written()
	return &Server{
		Options: options, home: string(options.Peers.Self), info: info,
		meta: rawjson.Object(info.As(mcp.MetaServerInfo)).Written(), completed: rawjson.String("complete").As("resultType"),
		sessions: newSessions(maxSessions), rounds: newRounds(),
	}
}

// inbound is one HTTP request of an agent.
type inbound struct {
	*Server
	responder
	caller  Caller
	request *http.Request
	body    []byte
}

// Serve answers one HTTP request, whose body has been read.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, body []byte, caller Caller) {
	in := &inbound{Server: s, caller: caller, request: r, body: body}
	in.w, in.canStream = w, acceptsEvents(r.Header)
	defer in.close()
	switch {
	case r.Method == http.MethodPost:
		in.post()
	case mcp.First(r.Header, mcp.HeaderSession) != "" && (r.Method == http.MethodGet || r.Method == http.MethodDelete):
		in.sessionResource()
	default:
		w.Header().Set("Allow", http.MethodPost)
		in.reject(http.StatusMethodNotAllowed, rawjson.Node{}, mcp.Errorf(mcp.CodeInvalidRequest, "this is an MCP endpoint: POST to it with Streamable HTTP"))
	}
}

func (in *inbound) post() {
	if !mcp.HasType(in.request.Header, mcp.TypeJSON) {
		in.reject(http.StatusUnsupportedMediaType, rawjson.Node{}, mcp.Errorf(mcp.CodeInvalidRequest, "set Content-Type: application/json"))
		return
	}
	messages, batch, err := parse(in.body)
	if err != nil {
		in.reject(http.StatusBadRequest, messages[0].ID, err)
		return
	}
	if first := &messages[0]; !isStateless(in.request.Header, first) {
		in.postInSession(messages, batch)
	} else if batch {
		in.reject(http.StatusBadRequest, rawjson.Node{}, mcp.Errorf(mcp.CodeInvalidRequest, "this revision has no batches; send one request at a time"))
	} else {
		in.postStateless(first)
	}
}
