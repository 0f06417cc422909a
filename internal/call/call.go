// Package call is the path of every tool call, gated or not: decide, acquire, send, finish. It knows nothing of HTTP.
package call

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/quota"
	"toolbind.dev/toolbind/internal/rawjson"
)

// Options are what a Path is made of.
type Options struct {
	Approvals     *approval.Broker
	Budgets       *budget.Ledger
	Conversations *conversation.Manager
	// APIDown reports whether the Kubernetes API has stopped answering, so that calls which need it do not wait for it.
	APIDown func() bool
	Audit   *audit.Log
	Metrics prometheus.Registerer
	// Tracer is nil if no spans are exported. A trace still passes through then.
	Tracer trace.Tracer
}

// Path takes the calls of every binding.
type Path struct {
	Options
	metrics *metrics
}

// NewPath returns a path.
func NewPath(options Options) *Path {
	return &Path{Options: options, metrics: newMetrics(options.Metrics)}
}

// Request is a request of an authenticated agent.
type Request struct {
	*mcp.Request
	Notify mcp.Notify
	// Connection ends when the agent can no longer get the answer. For an old agent that is no cancellation.
	Connection context.Context
	// Continued is true for the one next round of an earlier request.
	Continued bool
	// Memory accounts for the request and its answer.
	Memory *quota.Share

	Binding  types.NamespacedName
	Identity *credential.Identity
	// Owner names the binding and the identity, and Session is the id of the agent's MCP session, if it has one.
	Owner, Session string
	// Table has the binding's rules. It may be nil if Refused is set.
	Table *binding.Table
	// Refused is why the gateway will not have the request served. It is still answered and recorded here.
	Refused error
	Rules   LiveRules
}

// LiveRules reads a binding again, with nothing from a cache, and authenticates the caller again.
type LiveRules interface {
	// LiveTable fails with ErrChanged if the binding is gone, or is another of the same name.
	LiveTable(ctx context.Context) (*binding.Table, error)
}

// answer is what came of a call: the server's answer, a refusal, or what an approval request has to tell.
type answer struct {
	result rawjson.Node
	err    error
	// tool is set if the answer is the server's own, and has yet to be screened.
	tool     *binding.Tool
	approval *approval.Answer
}

// Call answers tools/call. A refusal is a result, and the error is for the agent's JSON-RPC response.
func (p *Path) Call(ctx context.Context, r *Request) (rawjson.Node, error) {
	ctx, record := p.Begin(ctx, r, r.toolName())
	verdict, err := decide(r, r.Table, &record.Line)
	if err != nil {
		return p.finish(ctx, r, &record, answer{err: err})
	}
	permit, instead := p.acquire(ctx, r, verdict)
	if !permit.granted() {
		return p.finish(ctx, r, &record, instead)
	}
	return p.finish(ctx, r, &record, p.send(ctx, r, &permit))
}

// decide holds a call to the caller's slice of the tools and to a table. The verdict says whether it needs approval.
func decide(r *Request, table *binding.Table, line *audit.Record) (binding.Verdict, error) {
	name := r.toolName()
	if table != nil && r.Identity.Allows(name) {
		if tool := table.Lookup(name); tool != nil {
			line.Server, line.Tool, line.Digest = tool.Server.Label, tool.UpstreamName, tool.Digest
		}
	} else if r.Refused == nil {
		return binding.Verdict{}, binding.ErrUnknownTool
	}
	if r.Refused != nil {
		return binding.Verdict{}, r.Refused
	}
	verdict, err := table.Check(name, r.Params.Get("arguments"), r.Identity.Caller)
	if err == nil && verdict.Gate != nil && r.laterRound() {
		err = mcp.Refuse(mcp.PolicyDenied, "The call now needs an approval.")
	}
	return verdict, err
}

func (r *Request) toolName() string { return r.Params.Get("name").Text() }

func (r *Request) attempt() approval.Attempt {
	return approval.Attempt{Binding: r.Binding, Caller: &r.Identity.Caller, Tool: r.toolName(), Arguments: r.Params.Get("arguments")}
}

func (r *Request) laterRound() bool {
	return (r.Continued || r.Params.Get("requestState").Exists()) && !r.bringsRoots()
}

// conversation returns the request's conversation with one of a table's servers.
func (r *Request) conversation(table *binding.Table, server *binding.Server) conversation.Conversation {
	return conversation.Conversation{Binding: table.Binding, Server: server.Object, Caller: r.Identity.Caller, AgentSession: r.Session, Connection: r.Connection}
}
