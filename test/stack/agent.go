package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/testenv"
)

// Agent is a caller of one MCP endpoint. It is a value: copy it to change its token or headers.
type Agent struct {
	URL, Token string
	// Header goes with every request.
	Header http.Header
	// Capabilities is the JSON object that Initialize and Request declare. Empty, they declare none.
	Capabilities string
}

// Agent waits until a binding is Ready and every gateway lists its tools, and returns a caller of the first gateway
// that holds the issued token.
func (s *Stack) Agent(ctx context.Context, namespace, name string) (Agent, error) {
	return AgentAt(ctx, s.Cluster, s.GatewayURLs(), namespace, name)
}

// AgentAt is Stack.Agent for gateways that something else has started.
func AgentAt(ctx context.Context, cluster *testenv.Cluster, gateways []string, namespace, name string) (agent Agent, err error) {
	binding, err := cluster.ReadyBinding(ctx, namespace, name)
	if err != nil {
		return agent, err
	}
	var want []string
	for _, tool := range binding.Status.Tools {
		want = append(want, tool.Name)
	}
	err = testenv.Await(ctx, func() error {
		var secret corev1.Secret
		if err := cluster.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: binding.Status.SecretName}, &secret); err != nil {
			return err
		}
		agent = Agent{URL: gateways[0] + binding.Path(), Token: string(secret.Data["token"])}
		for _, gateway := range gateways {
			got, err := Agent{URL: gateway + binding.Path(), Token: agent.Token}.Tools(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", gateway, err)
			}
			if len(got) != int(binding.Status.ToolCount) || slices.ContainsFunc(want, func(name string) bool { return !slices.Contains(got, name) }) {
				return fmt.Errorf("%s lists %v, and the binding's status %v", gateway, got, want)
			}
		}
		return nil
	})
	return agent, err
}

// Via returns the same caller at another gateway.
func (a Agent) Via(gateway *Process) Agent {
	_, binding, _ := strings.Cut(a.URL, "/mcp/")
	a.URL = gateway.URL + "/mcp/" + binding
	return a
}

// With returns the same caller with one more header.
func (a Agent) With(header, value string) Agent {
	headers := http.Header{}
	maps.Copy(headers, a.Header)
	headers.Set(header, value)
	a.Header = headers
	return a
}

// Mint returns a caller that holds a new run token. request is the JSON that the token endpoint takes.
func (a Agent) Mint(ctx context.Context, request string) (Agent, error) {
	body, err := a.Do(ctx, http.MethodPost, "/token", request)
	if err != nil {
		return Agent{}, err
	}
	var minted struct{ Token string }
	err = json.Unmarshal(body, &minted)
	a.Token = minted.Token
	return a, err
}

// Connect opens a go-sdk session. An empty revision is the latest, and options may be nil.
func (a Agent) Connect(ctx context.Context, revision string, options *mcp.ClientOptions) (*mcp.ClientSession, error) {
	return mcp.NewClient(&mcp.Implementation{Name: "test-agent", Version: "1.0.0"}, options).Connect(ctx,
		&mcp.StreamableClientTransport{Endpoint: a.URL, HTTPClient: &http.Client{Transport: a}},
		&mcp.ClientSessionOptions{ProtocolVersion: revision})
}

// RoundTrip sends a request with the agent's token and headers.
func (a Agent) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, a.Header)
	if a.Token != "" {
		request.Header.Set("Authorization", "Bearer "+a.Token)
	}
	return http.DefaultTransport.RoundTrip(request)
}

// StatusError is an HTTP answer other than 2xx.
type StatusError struct {
	Code   int
	Header http.Header
	Body   string
}

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Code, e.Body) }

// Do sends one HTTP request to the agent's URL plus path. An answer other than 2xx is a *StatusError.
func (a Agent) Do(ctx context.Context, method, path, body string) ([]byte, error) {
	answer, _, err := a.do(ctx, method, path, body)
	return answer, err
}

func (a Agent) do(ctx context.Context, method, path, body string) ([]byte, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := a.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		return nil, nil, &StatusError{Code: response.StatusCode, Header: response.Header, Body: string(answer)}
	}
	return answer, response.Header, err
}
