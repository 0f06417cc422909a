// Package protocol_test checks that the gateway loses nothing between an agent and a server, in every mix of old and
// new revisions, with each of the agent's requests landing on another replica.
package protocol_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/stack"
)

const (
	oldRevision = "2025-11-25"
	newRevision = "2026-07-28"
)

var toolbind *stack.Stack

func TestProtocol(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(25 * time.Millisecond)
	RunSpecs(t, "protocol")
}

var _ = BeforeSuite(func(ctx context.Context) {
	toolbind = must(stack.Start(ctx, stack.Options{Gateways: 2, GatewayArgs: []string{"--drain-delay=0s"}}))
	DeferCleanup(toolbind.Stop)
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// inEveryMix declares specs for each pair of an agent's and a server's revision.
func inEveryMix(subject string, specs func(agentRevision, serverRevision string)) bool {
	for _, agent := range []string{oldRevision, newRevision} {
		for _, server := range []string{oldRevision, newRevision} {
			Describe(fmt.Sprintf("%s, from an agent of %s to a server of %s", subject, agent, server), func() { specs(agent, server) })
		}
	}
	return true
}

// server is a go-sdk server on loopback.
type server struct {
	*mcp.Server
	url string
}

func newServer(revision string, options mcp.ServerOptions, wrap ...func(http.Handler) http.Handler) *server {
	options.SupportedProtocolVersions = []string{revision}
	s := &server{Server: mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &options)}
	var handler http.Handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server },
		&mcp.StreamableHTTPOptions{Stateless: revision == newRevision, PropagateRequestCancellation: true})
	for _, outer := range wrap {
		handler = outer(handler)
	}
	listener := httptest.NewServer(handler)
	DeferCleanup(func() { _ = listener.Config.Close() })
	s.url = listener.URL
	return s
}

func (s *server) tool(name string, handler mcp.ToolHandler) *server {
	s.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, handler)
	return s
}

// manifest returns an MCPServer. Lines indented by two spaces can be appended to its spec.
func (s *server) manifest(name string) string {
	return fmt.Sprintf("apiVersion: toolbind.dev/v1alpha1\nkind: MCPServer\nmetadata: {name: %s}\nspec:\n  http: {url: %q}\n", name, s.url)
}

func binding(spec string) string {
	return "apiVersion: toolbind.dev/v1alpha1\nkind: ToolBinding\nmetadata: {name: agent}\nspec: " + spec
}

// install applies manifests, one of them a binding, to a new namespace.
func install(ctx context.Context, manifests ...string) (namespace string, agent stack.Agent) {
	GinkgoHelper()
	namespace = must(toolbind.NewNamespace(ctx, "protocol"))
	Expect(toolbind.Apply(ctx, namespace, manifests...)).To(Succeed())
	return namespace, must(toolbind.Agent(ctx, namespace, "agent"))
}

// roundRobin sends each request to the next gateway.
type roundRobin struct {
	agent stack.Agent
	turn  atomic.Int32
}

func (r *roundRobin) RoundTrip(request *http.Request) (*http.Response, error) {
	target, err := url.Parse(r.agent.Via(toolbind.Gateways[int(r.turn.Add(1))%len(toolbind.Gateways)]).URL)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL = target
	return r.agent.RoundTrip(request)
}

func newClient(options mcp.ClientOptions) *mcp.Client {
	return mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, &options)
}

func connect(ctx context.Context, client *mcp.Client, agent stack.Agent, revision string) *mcp.ClientSession {
	GinkgoHelper()
	if revision == newRevision && agent.Header.Get("Toolbind-Run") == "" { // or a server with sessions has the client steered to initialize
		agent = agent.With("Toolbind-Run", rand.Text())
	}
	session := must(client.Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: agent.URL, HTTPClient: &http.Client{Transport: &roundRobin{agent: agent}}},
		&mcp.ClientSessionOptions{ProtocolVersion: revision}))
	DeferCleanup(func() { _ = session.Close() })
	return session
}

func say(format string, args ...any) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}, nil
}

func echo(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return say("%s", r.Params.Arguments)
}

// call returns a tool's text, or that of its error.
func call(ctx context.Context, session *mcp.ClientSession, tool string) string {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool})
	if err != nil {
		return err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}
