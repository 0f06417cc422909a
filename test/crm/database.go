package crm

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Database is a set of tools that keep state in the session: use(db) selects a database, which is "production" at
// first, current() names it, and drop(table) acts on it. maintenance(mode) acts on the whole server.
type Database struct {
	server *mcp.Server

	mu       sync.Mutex
	selected map[*mcp.ServerSession]string
	actions  []string
}

type databaseArguments struct {
	DB    string `json:"db,omitempty"`
	Table string `json:"table,omitempty"`
	Mode  string `json:"mode,omitempty"`
}

// AddDatabase adds the tools to a server.
func AddDatabase(server *mcp.Server) *Database {
	d := &Database{server: server, selected: map[*mcp.ServerSession]string{}}
	d.add("use", func(session *mcp.ServerSession, args databaseArguments) string {
		d.selected[session] = args.DB
		return args.DB
	})
	d.add("current", func(session *mcp.ServerSession, _ databaseArguments) string { return d.current(session) })
	d.add("drop", func(session *mcp.ServerSession, args databaseArguments) string {
		return d.act("dropped " + d.current(session) + "." + args.Table)
	})
	d.add("maintenance", func(_ *mcp.ServerSession, args databaseArguments) string { return d.act("maintenance " + args.Mode) })
	return d
}

// add adds a tool whose answer is worked out under the lock.
func (d *Database) add(name string, answer func(*mcp.ServerSession, databaseArguments) string) {
	mcp.AddTool(d.server, &mcp.Tool{Name: name}, func(_ context.Context, request *mcp.CallToolRequest, args databaseArguments) (*mcp.CallToolResult, any, error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer(request.Session, args)}}}, nil, nil
	})
}

func (d *Database) current(session *mcp.ServerSession) string {
	return cmp.Or(d.selected[session], "production")
}

func (d *Database) act(action string) string {
	d.actions = append(d.actions, action)
	return action
}

// Actions returns what drop and maintenance have done, oldest first, as "dropped staging.orders" or "maintenance on".
func (d *Database) Actions() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.actions)
}

// Sessions returns the open sessions that have selected a database.
func (d *Database) Sessions(db string) []*mcp.ServerSession {
	open := slices.Collect(d.server.Sessions())
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(open, func(session *mcp.ServerSession) bool { return d.selected[session] != db })
}
