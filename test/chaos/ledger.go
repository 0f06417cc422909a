package main

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"toolbind.dev/toolbind/test/crm"
)

const (
	idempotencyKey = "dev.toolbind/idempotency-key"
	sessionHeader  = "Mcp-Session-Id"

	// The servers. The first speaks 2025-11-25 and keeps a selected database in each session; the second speaks
	// 2026-07-28, which has no sessions.
	stateful    = "stateful"
	sessionless = "sessionless"

	defaultDB = "production"
)

// entry is one call that a server ran. It is also the receipt that the server answers with.
type entry struct {
	// Key is the UID of a gated call's request.
	Key string `json:"key"`
	action
	// Session and its Selected database are empty at the server that has no sessions.
	Session  string        `json:"session"`
	Selected string        `json:"selected"`
	At       time.Duration `json:"at"`
}

// ledger is two MCP servers that run whatever reaches them. They ignore the idempotency key, so as to hide no repeat.
type ledger struct {
	network *network
	servers map[string]*crm.Server
	// tokens has a key for each bearer token that the servers accept.
	tokens sync.Map

	mu       sync.Mutex
	entries  []entry
	selected map[string]string // by session
	// forgotten has the time at which a fault ended each session, and deleted that at which Toolbind did.
	forgotten, deleted map[string]time.Duration
}

func startLedger(n *network) (*ledger, error) {
	l := &ledger{
		network: n, servers: map[string]*crm.Server{},
		selected: map[string]string{}, forgotten: map[string]time.Duration{}, deleted: map[string]time.Duration{},
	}
	const schema = `{"type":"object","properties":{"amount":{"type":"integer"},"db":{"type":"string"},"id":{"type":"integer"},
		"mode":{"type":"string"},"user":{"type":"string"}}}`
	for name, revision := range map[string]string{stateful: "2025-11-25", sessionless: ""} {
		server, err := crm.Start(crm.Options{Revision: revision, Wrap: l.front})
		if err != nil {
			l.close()
			return nil, err
		}
		for _, tool := range []string{"use", "note", "pay", "refund", "bonus", "maintenance"} {
			server.MCP.AddTool(&mcp.Tool{Name: tool, InputSchema: json.RawMessage(schema)}, l.run)
		}
		l.servers[name] = server
	}
	return l, nil
}

func (l *ledger) close() {
	for _, server := range l.servers {
		server.Close()
	}
}

// front checks the token and the session, and passes calls through the network's traps.
func (l *ledger) front(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct {
			Params struct {
				Name string
				Meta map[string]any `json:"_meta"`
			}
		}
		_ = json.Unmarshal(peek(r), &message) // what is not a call has no name
		_, authorized := l.tokens.Load(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		claimant, claimed := l.network.claimants.Load(keyIn(message.Params.Meta))
		replied := true
		switch {
		case !authorized:
			http.Error(w, "the token is not valid", http.StatusUnauthorized)
		case l.refuseForgotten(w, r):
		case claimed:
			replied = l.network.carry(claimant.(string), send, next, w, r)
		case message.Params.Name == "note":
			replied = l.network.carry("", sendPlain, next, w, r)
		default:
			next.ServeHTTP(w, r)
		}
		if !replied {
			panic(http.ErrAbortHandler)
		}
	})
}

// refuseForgotten answers for half of the forgotten sessions with 404, as MCP requires, and for the rest with 400, as
// many servers do.
func (l *ledger) refuseForgotten(w http.ResponseWriter, r *http.Request) bool {
	session := r.Header.Get(sessionHeader)
	l.mu.Lock()
	_, forgotten := l.forgotten[session]
	if r.Method == http.MethodDelete && l.selected[session] != "" {
		l.deleted[session] = now()
	}
	l.mu.Unlock()
	switch {
	case !forgotten:
	case session[0]%2 == 0:
		http.Error(w, "session not found", http.StatusNotFound)
	default:
		writeBody(w, http.StatusBadRequest, rpcError("null", noValidSession))
	}
	return forgotten
}

func (l *ledger) run(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := entry{Key: keyIn(call.Params.Meta), Tool: call.Params.Name, Session: call.Session.ID(), At: now()}
	if err := json.Unmarshal(call.Params.Arguments, &e.action); err != nil {
		return nil, err
	}
	if e.Session != "" {
		if e.Tool == "use" {
			l.selected[e.Session] = e.DB
		}
		e.Selected = cmp.Or(l.selected[e.Session], defaultDB)
	}
	l.entries = append(l.entries, e)
	return &mcp.CallToolResult{StructuredContent: e}, nil
}

func keyIn(meta map[string]any) string {
	key, _ := meta[idempotencyKey].(string)
	return key
}

// has reports whether any entry matches.
func (l *ledger) has(matches func(entry) bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.entries, matches)
}

// forget ends sessions at the stateful server.
func (l *ledger) forget(doomed func(session string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for session := range l.servers[stateful].MCP.Sessions() {
		if _, already := l.forgotten[session.ID()]; !already && doomed(session.ID()) {
			l.forgotten[session.ID()] = now()
			go session.Close() // it waits for open calls
		}
	}
}
