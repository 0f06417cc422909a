// Package binding resolves a ToolBinding, its servers' catalogs and its name history into an immutable table. The
// controller reports the table, the gateway enforces it, and the plugin explains it.
package binding

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/schema"
	"toolbind.dev/toolbind/internal/text"
)

// ErrUnknownTool answers a call of a tool that is not bound, whether or not it exists.
var ErrUnknownTool = errors.New("unknown tool")

// Caller is who makes a call.
type Caller struct {
	Subject, User, Run string
	// Values are the secrets sealed in a run token.
	Values map[string]string
}

// Table is all that is decided about a binding ahead of its calls.
type Table struct {
	// Binding has the spec that was resolved. Its status and resource version may be out of date.
	Binding *v1alpha1.ToolBinding
	// Servers are those of the binding's servers that exist and consent, the winner of a collision first.
	Servers []*Server
	// Tools are what the agent sees, in order of name.
	Tools []*Tool
	// Withheld are the tools that the spec names but the agent does not get, in order of name.
	Withheld []Withheld
	// Problems keep the binding from being Ready. Those that need an edit come first.
	Problems []*Problem
	// RecheckAt, unless it is zero, is when the same inputs may give another table.
	RecheckAt time.Time

	withheld map[string]*Problem
	// absent are the entries of servers whose tools are not known.
	absent  []*v1alpha1.BoundServer
	history *v1alpha1.NameHistory
	list    func() *listing
}

// Withheld is one tool that the agent does not get, and why.
type Withheld struct {
	Name, UpstreamName string
	// Server is the server's label.
	Server string
	*Problem
}

// Lookup returns the tool that the agent can call by this name, or nil.
func (t *Table) Lookup(name string) *Tool {
	if i, found := slices.BinarySearchFunc(t.Tools, name, func(tool *Tool, name string) int { return strings.Compare(tool.Name, name) }); found {
		return t.Tools[i]
	}
	return nil
}

// Report writes the table's summary into a status: toolCount, tools, withheld and names.
func (t *Table) Report(status *v1alpha1.ToolBindingStatus) {
	status.ToolCount = int32(len(t.Tools)) //nolint:gosec // at most maxTools
	status.Tools, status.Withheld, status.Names = nil, nil, t.history.DeepCopy()
	for _, tool := range t.Tools[:min(len(t.Tools), v1alpha1.MaxStatusTools)] {
		status.Tools = append(status.Tools, v1alpha1.ServedTool{
			Name: tool.Name, Server: tool.Server.Label, UpstreamName: tool.UpstreamName, Gated: tool.Gated,
		})
	}
	for _, tool := range t.Withheld[:min(len(t.Withheld), v1alpha1.MaxStatusTools)] {
		status.Withheld = append(status.Withheld, v1alpha1.WithheldTool{Name: text.Line(tool.Name, 256), Server: tool.Server, Reason: tool.Reason})
	}
	status.Tools, _ = v1alpha1.ClipForStatus(status.Tools)
	status.Withheld, _ = v1alpha1.ClipForStatus(status.Withheld)
}

// Server is one server as a binding uses it.
type Server struct {
	Object *v1alpha1.MCPServer
	Key    types.NamespacedName
	// Label is the server's name, or namespace/name if that is not the binding's namespace.
	Label string
	// Catalog is nil until the server is discovered.
	Catalog *catalog.Catalog
	Prefix  string
	// Features are those that both the server and the binding allow.
	Features mcp.Features

	entry *v1alpha1.BoundServer
	// headers go with resource and prompt requests, unless closed says why there can be none.
	headers []*injection
	closed  *mcp.Refusal
	secrets injectedSecrets
}

// Tool is one tool that the agent can call.
type Tool struct {
	Name, UpstreamName string
	Digest             string
	Server             *Server
	Timeout            time.Duration
	Idempotent         bool
	// Gated is true if some or all calls need approval.
	Gated   bool
	Budgets []Budget
	// Injected says what is injected and from where, without the values.
	Injected string
	// Params are the arguments that the agent repeats in headers, and UpstreamParams those that the server wants repeated.
	Params, UpstreamParams []mcp.HeaderParam

	source *catalog.Tool
	input  *schema.Schema
	policy *policy
}

// Budget is one entry's limits on a tool. Zero is no limit.
type Budget struct {
	PerRun, Calls int
	Per           time.Duration
}

// Verdict is a call that the rules allow, now or once it is approved.
type Verdict struct {
	Tool *Tool
	// Arguments are the model's, less any that bear an injected name. They are fit to show and to log.
	Arguments rawjson.Node
	// Send are the arguments for the server, injections included.
	Send rawjson.Node
	// Header holds the injected headers. It is nil if there are none.
	Header http.Header
	// Gate is nil if the call needs no approval.
	Gate *Gate
	// PerCaller encodes the injected values that are part of a gated call's identity: all but those from Secrets, which
	// may rotate. It is secret, and nil if the call is not gated.
	PerCaller []byte
}

// Gate says why a call needs approval.
type Gate struct {
	Reason string
	// Owner is true if the server's owner imposed the gate, so that the binding's approvers cannot lift it.
	Owner bool
}
