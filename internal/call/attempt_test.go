package call_test

import (
	"context"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/call"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const won = `{"stage":"won"}`

// attempt is an agent's call, and the rules that it is made under.
type attempt struct {
	Binding   *v1alpha1.ToolBinding
	Server    *v1alpha1.MCPServer
	Catalog   *catalog.Catalog
	Caller    binding.Caller
	Session   string
	Tool      string
	Arguments string
	// Recheck gives the rules that are read before a claim. If it is nil, they have not changed.
	Recheck func() (*binding.Table, error)
}

// call returns a gated call of the server's echo tool.
func (d *desk) call(arguments string, edits ...func(*attempt)) attempt {
	a := attempt{
		Binding: d.binding.DeepCopy(), Server: d.server.DeepCopy(), Catalog: d.catalog, Tool: "echo", Arguments: arguments,
		Caller: binding.Caller{Subject: "agent", User: "operator-A", Run: "run-1"},
	}
	for _, edit := range edits {
		edit(&a)
	}
	return a
}

func (a attempt) rule() *v1alpha1.BoundTool { return &a.Binding.Spec.Servers[0].Tools[0] }

func (a attempt) table() *binding.Table {
	return binding.Compile(binding.Inputs{Binding: a.Binding, Servers: []binding.Source{{Object: a.Server, Catalog: a.Catalog}}, Now: time.Now()})
}

func (a attempt) LiveTable(context.Context) (*binding.Table, error) {
	if a.Recheck != nil {
		return a.Recheck()
	}
	return a.table(), nil
}

func (a attempt) request(ctx context.Context) *call.Request {
	params := rawjson.Object(rawjson.String(a.Tool).As("name"), must(rawjson.Parse([]byte(a.Arguments))).As("arguments"))
	return &call.Request{
		Request: &mcp.Request{Method: mcp.MethodCallTool, Params: params}, Connection: ctx,
		Binding: client.ObjectKeyFromObject(a.Binding), Identity: &credential.Identity{Caller: a.Caller},
		Owner: a.Binding.Name + " " + a.Caller.Subject, Session: a.Session, Table: a.table(), Rules: a,
	}
}

func oneCallOfBudget(a *attempt) { a.rule().Budget.Calls = new(int32(1)) }

func ownerGate(a *attempt) {
	a.Server.Spec.Tools = []v1alpha1.OwnerRule{{Name: "echo", RequireApproval: &v1alpha1.Gate{}}}
}

// duringRecheck runs something between the approval and the claim.
func duringRecheck(run func()) func(*attempt) {
	return func(a *attempt) {
		a.Recheck = func() (*binding.Table, error) {
			run()
			return a.table(), nil
		}
	}
}

// reply is an answer as the agent reads it.
type reply struct {
	Outcome, Approval, Text string
	Replay                  bool
	Err                     error
}

func told[Outcome ~string](outcome Outcome, words ...string) OmegaMatcher {
	matchers := []OmegaMatcher{HaveField("Outcome", string(outcome))}
	for _, word := range words {
		matchers = append(matchers, HaveField("Text", ContainSubstring(word)))
	}
	return And(matchers...)
}

func replayed(is bool) OmegaMatcher { return HaveField("Replay", is) }
