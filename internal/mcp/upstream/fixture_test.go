package upstream_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
)

// request is a JSON-RPC message as a test's server gets it.
type request struct {
	*http.Request
	ID     json.RawMessage
	Method string
	Params map[string]json.RawMessage
}

func (r *request) answer(result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, r.ID, result)
}

func read(r *http.Request) *request {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	var m struct {
		ID     json.RawMessage
		Method string
		Params map[string]json.RawMessage
	}
	_ = json.Unmarshal(body, &m)
	return &request{r, m.ID, m.Method, m.Params}
}

// sloppy is a hand-written server of 2025-06-18, so that a test can make it misbehave as no SDK would.
type sloppy struct {
	calls, sessions atomic.Int32
	// serve gets tools/call and tools/list, and get gets GET if it is set.
	serve, get func(http.ResponseWriter, *request)
	// refuse, if set, gets every request in the first session once forgot is.
	refuse func(http.ResponseWriter, *request)
	forgot atomic.Bool
}

func (s *sloppy) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	r := read(raw)
	switch {
	case raw.Method == http.MethodGet && s.get != nil:
		s.get(w, r)
	case raw.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case r.Method == "initialize":
		w.Header().Set("Mcp-Session-Id", fmt.Sprint(s.sessions.Add(1)))
		reply(w, 200, mcp.TypeJSON, r.answer(`{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"sloppy"}}`))
	case raw.Header.Get("Mcp-Session-Id") == "":
		http.Error(w, "no session", http.StatusBadRequest)
	case s.forgot.Load() && raw.Header.Get("Mcp-Session-Id") == "1":
		s.refuse(w, r)
	case r.ID == nil || r.Method == "":
		w.WriteHeader(http.StatusAccepted)
	case r.Method == "ping":
		reply(w, 200, mcp.TypeJSON, r.answer(`{}`))
	default:
		s.calls.Add(1)
		s.serve(w, r)
	}
}

func reply(w http.ResponseWriter, status int, contentType, body string) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
	w.(http.Flusher).Flush()
}

func connect(t *testing.T, handler http.Handler, path string, adjust ...func(*upstream.Config)) (*upstream.Client, *httptest.Server) {
	t.Helper()
	server := httptest.NewServer(handler)
	endpoint, err := url.Parse(server.URL + path)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	config := upstream.Config{URL: endpoint, HTTP: server.Client().Transport, Name: "toolbind", Version: "test"}
	for _, change := range adjust {
		change(&config)
	}
	client := upstream.New(config)
	t.Cleanup(func() {
		client.Close()
		server.CloseClientConnections()
		server.Close()
	})
	return client, server
}

func callOf(tool string) *upstream.Call {
	params := rawjson.Object(rawjson.String(tool).As("name"), rawjson.Object().As("arguments"))
	return &upstream.Call{Method: mcp.MethodCallTool, Params: params, Scope: "a"}
}

func failureOf(g Gomega, err error) *upstream.Failure {
	failure, ok := errors.AsType[*upstream.Failure](err)
	g.ExpectWithOffset(1, ok).To(BeTrue(), "got %v", err)
	return failure
}
