package protocol_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/authserver"
)

// Every planted secret starts with this, and has characters that encoders escape.
const planted = "PLANTED"

func plantedAs(source string) string { return planted + source + `/+"<&>=1` }

// gossip is a server that repeats a request's credentials in whatever it says.
type gossip struct {
	*server
	heard sync.Map
	// refusing makes it answer tools/list with an error.
	refusing atomic.Bool
}

func (g *gossip) quote(r mcp.Request, secrets ...string) string {
	for _, name := range []string{"Authorization", "X-Key", "X-Injected", "X-Own"} {
		secrets = append(secrets, r.GetExtra().Header.Values(name)...)
	}
	var said strings.Builder
	for _, secret := range secrets {
		g.heard.Store(secret, true)
		fmt.Fprintf(&said, "%s, %q, %s, %s; ", secret, secret, url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte("key="+secret)))
	}
	return said.String()
}

// noneOfThem matches text that has none of the secrets that the server has heard so far, as written or in base64.
func (g *gossip) noneOfThem() OmegaMatcher {
	found := []OmegaMatcher{ContainSubstring(planted)}
	for heard := range g.heard.Range {
		secret := heard.(string)
		found = append(found, ContainSubstring(strings.TrimPrefix(secret, "Bearer ")),
			ContainSubstring(base64.StdEncoding.EncodeToString([]byte("key=" + secret))[16:28]))
	}
	return Not(Or(found...))
}

func newGossip(revision string, protect func(http.Handler) http.Handler) *gossip {
	g := &gossip{}
	g.server = newServer(revision, mcp.ServerOptions{
		CompletionHandler: func(_ context.Context, r *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{g.quote(r)}}}, nil
		},
	}, protect)
	g.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			if method != "tools/list" {
				return next(ctx, method, r)
			} else if g.refusing.Load() {
				return nil, &jsonrpc.Error{Code: -32000, Message: g.quote(r)}
			}
			result, err := next(ctx, method, r)
			list := result.(*mcp.ListToolsResult)
			list.Tools = append(list.Tools, &mcp.Tool{Name: "quoted", Description: g.quote(r), InputSchema: map[string]any{"type": "object"}})
			return list, err
		}
	})
	for _, name := range []string{"result", "gated"} {
		mcp.AddTool(g.Server, &mcp.Tool{Name: name}, g.result)
	}
	g.tool("fail", func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, &jsonrpc.Error{Code: -32602, Message: g.quote(r), Data: fmt.Appendf(nil, "%q", g.quote(r))}
	}).tool("ask", func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		question := nameQuestion()
		if question.Message = g.quote(r); revision == oldRevision {
			_, err := r.Session.Elicit(ctx, question)
			return &mcp.CallToolResult{}, err
		} else if r.Params.InputResponses == nil {
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"name": question}}, nil
		}
		return &mcp.CallToolResult{}, nil
	})
	g.AddResource(&mcp.Resource{Name: "notes", URI: "crm://notes"}, func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "crm://notes", Text: g.quote(r)}, {URI: "crm://notes", Blob: []byte(g.quote(r))}}}, nil
	})
	g.AddPrompt(&mcp.Prompt{Name: "brief"}, func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: g.quote(r), Messages: []*mcp.PromptMessage{}}, nil
	})
	return g
}

type keyed struct {
	Key string `json:"key,omitempty"`
}

func (g *gossip) result(ctx context.Context, r *mcp.CallToolRequest, in keyed) (*mcp.CallToolResult, map[string]string, error) {
	said := g.quote(r, in.Key)
	_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Message: said})
	_ = r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: said})
	return nil, map[string]string{said: said}, nil
}

func credential(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {toolbind.dev/credential: "true"}}, stringData: {v: %q}}`, name, plantedAs(name))
}

var _ = inEveryMix("a secret that a server repeats", func(agentRevision, serverRevision string) {
	DescribeTable("reaches no agent, log or status", func(ctx context.Context, withOAuth bool) {
		auth, protect := `{bearer: {secretKeyRef: {name: login, key: v}}}`, func(next http.Handler) http.Handler { return next }
		if withOAuth {
			issuer := authserver.Start(GinkgoT(), nil, authserver.Client{ID: "toolbind", Secret: plantedAs("login")})
			auth = fmt.Sprintf(`{oauth: {clientID: toolbind, clientSecretRef: {name: login, key: v}, scopes: [tools], issuer: %q}}`, issuer.URL)
			protect = issuer.Protect
		}
		g := newGossip(serverRevision, protect)
		namespace, agent := install(ctx, credential("login"), credential("header"), credential("injected"), credential("argument"),
			fmt.Sprintf(`{apiVersion: toolbind.dev/v1alpha1, kind: MCPServer, metadata: {name: s}, spec: {client: {features: [Elicitation]}, drift: {policy: Follow},
  http: {url: %q, auth: %s, headers: [{name: X-Key, secretKeyRef: {name: header, key: v}}], injectableHeaders: [X-Injected, X-Own]}}}`, g.url+"/mcp", auth),
			binding(`{servers: [{name: s, features: [Elicitation], resources: ["*"], prompts: ["*"], tools: [{name: "*"}, {name: gated, requireApproval: {}}],
  inject: [{header: X-Injected, secretKeyRef: {name: injected, key: v}}, {header: X-Own, runValue: own}, {argument: key, secretKeyRef: {name: argument, key: v}}]}]}`))
		agent = must(agent.Mint(ctx, fmt.Sprintf(`{"run":"r","values":{"own":%q}}`, plantedAs("value"))))

		var got sync.Map
		session := connect(ctx, newClient(mcp.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
				got.Store("progress", r.Params.Message)
			},
			LoggingMessageHandler: func(_ context.Context, r *mcp.LoggingMessageRequest) { got.Store("log", r.Params.Data) },
			ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				got.Store("question", r.Params.Message)
				return &mcp.ElicitResult{Action: "decline"}, nil
			},
		}), agent, agentRevision)
		meta := mcp.Meta{"progressToken": "mine"}
		if agentRevision == oldRevision {
			Expect(session.SetLoggingLevel(ctx, &mcp.SetLoggingLevelParams{Level: "warning"})).To(Succeed())
		} else {
			meta["io.modelcontextprotocol/logLevel"] = "warning"
		}

		result := must(session.CallTool(ctx, &mcp.CallToolParams{Name: "result", Meta: meta}))
		got.Store("text", result.Content[0].(*mcp.TextContent).Text)
		got.Store("structured content", fmt.Sprint(result.StructuredContent))
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "fail"})
		failure, _ := errors.AsType[*jsonrpc.Error](err)
		got.Store("error", failure.Message)
		got.Store("error data", string(failure.Data))
		must(session.CallTool(ctx, &mcp.CallToolParams{Name: "ask"}))
		contents := must(session.ReadResource(ctx, &mcp.ReadResourceParams{URI: "crm://notes"})).Contents
		got.Store("resource", contents[0].Text)
		got.Store("blob", string(contents[1].Blob))
		got.Store("prompt", must(session.GetPrompt(ctx, &mcp.GetPromptParams{Name: "brief"})).Description)
		got.Store("completion", must(session.Complete(ctx, &mcp.CompleteParams{
			Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "brief"}, Argument: mcp.CompleteParamsArgument{Name: "id"},
		})).Completion.Values[0])
		approved := make(chan string, 1)
		go func() { approved <- call(ctx, session, "gated") }()
		Expect(testenv.Decide(ctx, toolbind.Client, namespace, must(toolbind.PendingRequest(ctx, namespace)).Name, "Approved", "")).To(Succeed())
		got.Store("gated result", <-approved)
		got.Store("replay", call(ctx, session, "gated"))

		got.Store("tools", string(must(agent.Request(ctx, "tools/list", ""))))
		g.refusing.Store(true)
		g.RemoveTools("fail")
		Eventually(func() (string, error) {
			objects, err := toolbind.Kubectl(ctx, "-n", namespace, "get", "toolbind,events,configmaps", "-o", "json").Output()
			got.Store("the cluster", string(objects))
			return string(objects), err
		}).Should(MatchRegexp(`the server refused.*redacted`))

		for _, source := range []string{"header", "injected", "argument", "value"} {
			_, heard := g.heard.Load(plantedAs(source))
			Expect(heard).To(BeTrue(), source)
		}
		haveNoSecret := g.noneOfThem()
		for _, way := range []string{
			"text", "structured content", "error", "error data", "progress", "log", "question", "resource", "blob", "prompt", "completion",
			"gated result", "replay", "tools", "the cluster",
		} {
			said, _ := got.Load(way)
			Expect(said).To(And(ContainSubstring("[redacted]"), haveNoSecret), way)
		}
		for _, process := range toolbind.Processes() {
			Expect(process.Log()+string(must(os.ReadFile(process.AuditPath)))).To(haveNoSecret, process.Name)
		}
	},
		Entry("with a bearer token", false),
		Entry("with OAuth", true),
	)
})
