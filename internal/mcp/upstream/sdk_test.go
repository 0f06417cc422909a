package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
)

func newServer(revision string) *sdk.Server {
	return sdk.NewServer(&sdk.Implementation{Name: "crm", Version: "2"},
		&sdk.ServerOptions{SupportedProtocolVersions: []string{revision}, PageSize: 100, Instructions: "Be careful."})
}

func handlerOf(server *sdk.Server, revision string) http.Handler {
	get := func(*http.Request) *sdk.Server { return server }
	if revision == mcp.Revision20241105 {
		return sdk.NewSSEHandler(get, nil)
	}
	return sdk.NewStreamableHTTPHandler(get, &sdk.StreamableHTTPOptions{Stateless: revision == mcp.Revision20260728})
}

// eachRevision runs a test against a go-sdk server of each revision, the oldest over the SSE transport.
func eachRevision(t *testing.T, test func(ctx context.Context, g Gomega, revision string, server *sdk.Server, client *upstream.Client)) {
	for _, revision := range []string{mcp.Revision20241105, mcp.Revision20250326, mcp.Revision20250618, mcp.Revision20251125, mcp.Revision20260728} {
		t.Run(revision, func(t *testing.T) {
			server := newServer(revision)
			client, _ := connect(t, handlerOf(server, revision), "/", func(config *upstream.Config) {
				if revision == mcp.Revision20241105 {
					config.Transport = upstream.SSE
				}
			})
			test(t.Context(), NewWithT(t), revision, server, client)
		})
	}
}

func addTool(server *sdk.Server, name string, run func(context.Context, *sdk.CallToolRequest) string) {
	server.AddTool(&sdk.Tool{Name: name, InputSchema: map[string]any{"type": "object"}},
		func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: run(ctx, r)}}}, nil
		})
}

func textOf(result rawjson.Node, err error) string {
	if content := result.Get("content").Members(); len(content) > 0 {
		return content[0].Get("text").Text()
	}
	return fmt.Sprintf("%s, %v", result.Bytes(), err)
}

func TestDiscoveryReadsEveryPageAndHearsOfChanges(t *testing.T) {
	eachRevision(t, func(ctx context.Context, g Gomega, revision string, server *sdk.Server, client *upstream.Client) {
		for i := range 1001 {
			addTool(server, fmt.Sprint("tool", i), nil)
		}
		description, err := client.Describe(ctx)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect([]any{len(description.Tools), description.Revision, description.Name, description.Instructions}).
			To(Equal([]any{1001, revision, "crm", "Be careful."}))

		var changes atomic.Int32
		go func() { _ = client.WatchTools(ctx, func() { changes.Add(1) }) }()
		g.Eventually(changes.Load, "20s").ShouldNot(BeZero())
		before := changes.Load()
		addTool(server, "late", nil)
		g.Eventually(changes.Load, "20s").Should(BeNumerically(">", before))
	})
}

func TestProgressReachesItsOwnCallWhenTwoUseOneToken(t *testing.T) {
	eachRevision(t, func(ctx context.Context, g Gomega, _ string, server *sdk.Server, client *upstream.Client) {
		var both, done sync.WaitGroup
		both.Add(2)
		heard := map[string]*atomic.Value{"a": {}, "b": {}}
		for name := range heard {
			addTool(server, name, func(ctx context.Context, r *sdk.CallToolRequest) string {
				both.Done()
				both.Wait()
				_ = r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Message: name})
				return "done"
			})
		}
		for name, last := range heard {
			done.Go(func() {
				call := callOf(name)
				call.Meta = rawjson.Raw([]byte(`{"progressToken":9007199254740993}`))
				_, _ = client.Exchange(ctx, call, func(_ string, params rawjson.Node) {
					last.Store(string(params.Get("progressToken").Raw()) + params.Get("message").Text())
				})
			})
		}
		done.Wait()
		g.Expect([]any{heard["a"].Load(), heard["b"].Load()}).To(Equal([]any{"9007199254740993a", "9007199254740993b"}))
	})
}

func TestCallersNeverShareASession(t *testing.T) {
	g, server := NewWithT(t), newServer(mcp.Revision20251125)
	addTool(server, "session", func(_ context.Context, r *sdk.CallToolRequest) string { return r.Session.ID() })
	client, _ := connect(t, handlerOf(server, mcp.Revision20251125), "/")
	sessionOf := func(scope, user string) string {
		call := callOf("session")
		call.Scope, call.Header = scope, http.Header{"X-User": {user}}
		return textOf(client.Exchange(t.Context(), call, nil))
	}
	first := sessionOf("a", "x")
	g.Expect(sessionOf("a", "x")).To(Equal(first))
	g.Expect([]string{sessionOf("b", "x"), sessionOf("a", "y")}).NotTo(ContainElement(first))

	client.Close()
	g.Eventually(func() (open int) {
		for range server.Sessions() {
			open++
		}
		return open
	}, "20s").Should(BeZero())
}

func TestEachQuestionGoesToTheCallThatAsked(t *testing.T) {
	eachRevision(t, func(ctx context.Context, g Gomega, revision string, server *sdk.Server, client *upstream.Client) {
		if revision == mcp.Revision20260728 {
			return // it parks nothing
		}
		names := []string{"a", "b", "c", "d"}
		for _, name := range names {
			addTool(server, name, func(ctx context.Context, r *sdk.CallToolRequest) string {
				answer, err := r.Session.CreateMessage(ctx, &sdk.CreateMessageParams{SystemPrompt: name})
				if err != nil {
					return err.Error()
				}
				return answer.Model
			})
		}
		got := make([]string, len(names))
		var all sync.WaitGroup
		for i, name := range names {
			all.Go(func() {
				call := callOf(name)
				call.Capabilities = rawjson.Raw([]byte(`{"sampling":{}}`))
				asked, _ := client.Exchange(ctx, call, nil)
				next := *call
				next.Params = call.Params.With("requestState", asked.Get("requestState")).With("inputResponses", rawjson.Raw(fmt.Appendf(nil,
					`{"0":{"role":"assistant","content":{"type":"text","text":""},"model":"%s asked %s"}}`,
					asked.Get("inputRequests", "0", "params", "systemPrompt").Text(), name)))
				got[i] = textOf(client.Exchange(ctx, &next, nil))
			})
		}
		all.Wait()
		g.Expect(got).To(Equal([]string{"a asked a", "b asked b", "c asked c", "d asked d"}))
	})
}

func TestAServerCanBeReplacedByOneOfAnotherRevision(t *testing.T) {
	var current atomic.Pointer[http.Handler]
	client, _ := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*current.Load()).ServeHTTP(w, r) }), "/")
	for _, revision := range []string{mcp.Revision20251125, mcp.Revision20260728, mcp.Revision20250618} {
		server := newServer(revision)
		addTool(server, "t", func(context.Context, *sdk.CallToolRequest) string { return revision })
		current.Store(new(handlerOf(server, revision)))
		NewWithT(t).Expect(textOf(client.Exchange(t.Context(), callOf("t"), nil))).To(Equal(revision))
	}
}

func TestAQuestionThatNamesNoCallIsNotGuessedAt(t *testing.T) {
	g, server := NewWithT(t), newServer(mcp.Revision20251125)
	var open, asked, done sync.WaitGroup
	open.Add(2)
	asked.Add(2)
	addTool(server, "ask", func(_ context.Context, r *sdk.CallToolRequest) string {
		open.Done()
		open.Wait()
		_, err := r.Session.CreateMessage(context.Background(), &sdk.CreateMessageParams{})
		asked.Done()
		asked.Wait()
		return fmt.Sprint(err)
	})
	client, _ := connect(t, handlerOf(server, mcp.Revision20251125), "/")
	got := make([]string, 2)
	for i := range got {
		done.Go(func() {
			call := callOf("ask")
			call.Capabilities = rawjson.Raw([]byte(`{"sampling":{}}`))
			got[i] = textOf(client.Exchange(t.Context(), call, nil))
		})
	}
	done.Wait()
	g.Expect(got).To(HaveEach(ContainSubstring("not clear which call")))
}
