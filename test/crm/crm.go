// Package crm is the demo CRM: a go-sdk MCP server on loopback that records every call, and whose tools can be
// changed while it runs.
package crm

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Options shape a server. The zero value speaks 2026-07-28.
type Options struct {
	// Revision is the only revision that the server speaks. One before 2026-07-28 has sessions.
	Revision string
	// NoSessionIDs makes a server of such a revision do without sessions, and SSE makes it use the old transport.
	NoSessionIDs, SSE bool
	// Wrap puts a handler in front of the server, to check credentials or to inject faults.
	Wrap func(http.Handler) http.Handler
}

// Call is one tools/call as it arrived.
type Call struct {
	Tool      string
	Arguments string
	Header    http.Header
	Meta      map[string]any
	At        time.Time
}

// Server is a running CRM.
type Server struct {
	// URL is the MCP endpoint.
	URL string
	// MCP takes more tools, resources and prompts. Calls of added tools are recorded too.
	MCP *mcp.Server

	address string
	handler http.Handler

	mu    sync.Mutex
	http  *http.Server
	calls []Call
}

// Start serves a CRM on a free port.
func Start(options Options) (*Server, error) {
	const sessionless = "2026-07-28"
	var serverOptions mcp.ServerOptions
	if options.Revision != "" {
		serverOptions.SupportedProtocolVersions = []string{options.Revision}
	}
	s := &Server{address: "127.0.0.1:0", MCP: mcp.NewServer(&mcp.Implementation{Name: "demo-crm", Version: "1.0.0"}, &serverOptions)}
	s.MCP.AddReceivingMiddleware(s.record)
	for _, t := range tools() {
		s.MCP.AddTool(t.definition(), t.handle)
	}
	serve := func(*http.Request) *mcp.Server { return s.MCP }
	if options.SSE {
		s.handler = mcp.NewSSEHandler(serve, nil)
	} else {
		stateless := options.NoSessionIDs || options.Revision == "" || options.Revision >= sessionless
		s.handler = mcp.NewStreamableHTTPHandler(serve, &mcp.StreamableHTTPOptions{Stateless: stateless})
	}
	if options.Wrap != nil {
		s.handler = options.Wrap(s.handler)
	}
	if err := s.Reopen(); err != nil {
		return nil, err
	}
	s.URL = "http://" + s.address + "/mcp"
	return s, nil
}

// Close stops listening and cuts every connection.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.http.Close()
}

// Reopen listens again, at the same URL, after Close.
func (s *Server) Reopen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return fmt.Errorf("start the CRM: %w", err)
	}
	server := &http.Server{Handler: s.handler, ReadHeaderTimeout: time.Minute}
	s.address, s.http = listener.Addr().String(), server
	go func() { _ = server.Serve(listener) }()
	return nil
}

// EndSessions forgets every session, as a server does with those that have expired.
func (s *Server) EndSessions() {
	for session := range s.MCP.Sessions() {
		_ = session.Close()
	}
}

// Restart cuts every connection and forgets every session. It keeps its URL and its record of calls.
func (s *Server) Restart() error {
	s.Close()
	s.EndSessions()
	// A real restart takes long enough for clients to see that their idle connections have closed.
	time.Sleep(200 * time.Millisecond)
	return s.Reopen()
}

// Describe gives a tool a new description, or its original one for "". An unknown name adds a tool like echo.
func (s *Server) Describe(name, description string) {
	t := echo(name)
	for _, builtIn := range tools() {
		if builtIn.name == name {
			t = builtIn
		}
	}
	if description != "" {
		t.description = description
	}
	s.MCP.AddTool(t.definition(), t.handle)
}

// Calls returns the calls of one tool, or of all for "", oldest first.
func (s *Server) Calls(tool string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return tool != "" && c.Tool != tool })
}

// Count returns how many calls of one tool, or of all for "", have arrived.
func (s *Server) Count(tool string) int { return len(s.Calls(tool)) }

// Manifest returns an MCPServer that points here. Lines indented by two spaces can be appended to its spec.
func (s *Server) Manifest(name string) string {
	return fmt.Sprintf("apiVersion: toolbind.dev/v1alpha1\nkind: MCPServer\nmetadata: {name: %s}\nspec:\n  http:\n    url: %s\n", name, s.URL)
}

func (s *Server) record(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if call, ok := request.(*mcp.CallToolRequest); ok {
			recorded := Call{Tool: call.Params.Name, Arguments: string(call.Params.Arguments), Meta: call.Params.Meta, At: time.Now()}
			if call.Extra != nil { // The old SSE transport has none.
				recorded.Header = call.Extra.Header
			}
			s.mu.Lock()
			s.calls = append(s.calls, recorded)
			s.mu.Unlock()
		}
		return next(ctx, method, request)
	}
}

// structured returns value as structuredContent, and as the text that older clients read.
func structured(value any) (*mcp.CallToolResult, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode the result: %w", err)
	}
	return &mcp.CallToolResult{
		Content:           []mcp.Content{&mcp.TextContent{Text: string(encoded)}},
		StructuredContent: json.RawMessage(encoded),
	}, nil
}
