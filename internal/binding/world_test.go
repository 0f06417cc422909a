package binding_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	namespace = "team"
	// What a call comes to, besides an outcome.
	allowed, gated, ownerGated, unknown = "Allowed", "Gated", "OwnerGated", "Unknown"

	search = `{"name":"search","description":"Finds deals.","inputSchema":{"type":"object","properties":{"query":{"type":"string"},"token":{"type":"string"}},"required":["query"]}}`
	update = `{"name":"update_deal","inputSchema":{"type":"object","properties":{"amount":{"type":"number"},"stage":{"type":"string"},"token":{"type":"string"}}}}`
	remove = `{"name":"delete_deal","inputSchema":{"type":"object"}}`
)

var alice = binding.Caller{Subject: "binding:team/desk", User: "alice", Run: "run-1", Values: map[string]string{"crm": "run-secret"}}

// world stands in for a cluster: it keeps servers, Secrets and one binding, and records name history as the operator does.
type world struct {
	testing.TB
	servers map[string]binding.Source
	secrets map[binding.SecretKey]binding.Secret
	binding v1alpha1.ToolBinding
	created time.Time
	now     time.Time
	cache   *binding.Cache
}

func newWorld(tb testing.TB) *world {
	created := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	return &world{
		TB: tb, servers: map[string]binding.Source{}, secrets: map[binding.SecretKey]binding.Secret{},
		binding: v1alpha1.ToolBinding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "desk", CreationTimestamp: metav1.NewTime(created)}},
		created: created, now: created.Add(time.Hour), cache: binding.NewCache(),
	}
}

func (w *world) decode(manifest string, into any) {
	w.Helper()
	if err := yaml.UnmarshalStrict([]byte(manifest), into); err != nil {
		w.Fatalf("%v in %s", err, manifest)
	}
}

// apply creates or edits a server, and leaves its catalog as it was.
func (w *world) apply(name, spec string) *v1alpha1.MCPServer {
	w.Helper()
	server := &v1alpha1.MCPServer{Namespace: namespace, Name: name, CreationTimestamp: metav1.NewTime(w.created)}
	if w.decode(spec, &server.Spec); server.Spec.Stdio == nil && server.Spec.HTTP == nil {
		server.Spec.HTTP = &v1alpha1.HTTPServer{URL: "https://crm.example.com/mcp", InjectableHeaders: []v1alpha1.HeaderName{"X-User", "X_User"}}
	}
	w.servers[name] = binding.Source{Object: server, Catalog: w.servers[name].Catalog}
	return server
}

// server applies a server and discovers its tools. Each is a definition, or just a name.
func (w *world) server(name, spec string, tools ...string) *world {
	w.Helper()
	w.apply(name, spec)
	return w.discover(name, "", tools...)
}

func (w *world) discover(name, instructions string, tools ...string) *world {
	var definitions []rawjson.Node
	for _, tool := range tools {
		if !strings.HasPrefix(tool, "{") {
			tool = fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, tool)
		}
		definitions = append(definitions, rawjson.Raw([]byte(tool)))
	}
	source := w.servers[name]
	listing := catalog.Observe(mcp.Revision20251125, instructions, rawjson.Object(), definitions)
	source.Catalog, _ = catalog.Advance(source.Catalog, &source.Object.Status, listing, source.Object.Spec.Drift)
	w.servers[name] = source
	return w
}

func (w *world) secret(name, value string) {
	w.secrets[binding.SecretKey{Namespace: namespace, Name: name, Key: "k"}] = binding.Secret{Value: value}
}

func (w *world) bind(spec string) *binding.Table {
	w.Helper()
	w.binding.Spec = v1alpha1.ToolBindingSpec{}
	w.decode(spec, &w.binding.Spec)
	return w.reconcile()
}

// bindCRM binds the server crm, with the given fields besides its name.
func (w *world) bindCRM(fields string) *binding.Table {
	w.Helper()
	return w.bind("servers: [{name: crm, " + fields + "}]")
}

func (w *world) compile() *binding.Table {
	in := binding.Inputs{Binding: w.binding.DeepCopy(), Secrets: w.secrets, Now: w.now, Cache: w.cache}
	for _, server := range w.binding.Spec.Servers {
		in.Servers = append(in.Servers, w.servers[server.Name])
	}
	return binding.Compile(in)
}

func (w *world) reconcile() *binding.Table {
	table := w.compile()
	table.Report(&w.binding.Status)
	return table
}

func withSchema(schema string) string { return `{"name":"t","inputSchema":` + schema + `}` }

func parse(tb testing.TB, value string) rawjson.Node {
	tb.Helper()
	if value == "" {
		return rawjson.Node{}
	}
	node, err := rawjson.Parse([]byte(value))
	if err != nil {
		tb.Fatalf("%v in %.200s", err, value)
	}
	return node
}

// call returns what a call comes to, the text of its refusal, and its verdict.
func call(tb testing.TB, table *binding.Table, name, arguments string, caller binding.Caller) (string, string, binding.Verdict) {
	tb.Helper()
	verdict, err := table.Check(name, parse(tb, arguments), caller)
	refusal, refused := errors.AsType[*mcp.Refusal](err)
	switch {
	case refused:
		return string(refusal.Outcome), refusal.Text, verdict
	case errors.Is(err, binding.ErrUnknownTool):
		return unknown, "", verdict
	case err != nil:
		tb.Fatalf("unexpected error %v", err)
	case verdict.Gate != nil && verdict.Gate.Owner:
		return ownerGated, verdict.Gate.Reason, verdict
	case verdict.Gate != nil:
		return gated, verdict.Gate.Reason, verdict
	}
	return allowed, "", verdict
}

func expectCall(tb testing.TB, table *binding.Table, name, arguments, want, wantText string) binding.Verdict {
	tb.Helper()
	got, text, verdict := call(tb, table, name, arguments, alice)
	if got != want || !strings.Contains(text, wantText) {
		tb.Errorf("%s(%.200s) = %s %q, want %s with %q; problems: %v", name, arguments, got, text, want, wantText, table.Problems)
	}
	return verdict
}

// summary writes a served tool as name, or name=server/upstream among several servers, and a withheld one as name!Reason.
func summary(table *binding.Table) string {
	var parts []string
	for _, tool := range table.Tools {
		if len(table.Binding.Spec.Servers) == 1 && tool.Name == tool.UpstreamName {
			parts = append(parts, tool.Name)
		} else {
			parts = append(parts, tool.Name+"="+tool.Server.Label+"/"+tool.UpstreamName)
		}
	}
	for _, tool := range table.Withheld {
		parts = append(parts, tool.Name+"!"+tool.Reason)
	}
	return strings.Join(parts, " ")
}

func expectTools(tb testing.TB, table *binding.Table, want string) {
	tb.Helper()
	if got := summary(table); got != want {
		tb.Errorf("the table is\n%s\nwant\n%s", got, want)
	}
}

// expectProblem compares the first problem, as "Stalled Reason: message" or "Waiting Reason: message". No parts means Ready.
func expectProblem(tb testing.TB, problems []*binding.Problem, parts ...string) {
	tb.Helper()
	var got string
	if len(problems) > 0 {
		got = map[bool]string{true: "Stalled ", false: "Waiting "}[problems[0].Stalled] + problems[0].Reason + ": " + problems[0].Message
	}
	if len(parts) == 0 && got != "" {
		tb.Errorf("want no problem, got %s", got)
	}
	for _, part := range parts {
		if !strings.Contains(got, part) {
			tb.Errorf("the problem is %s; want %q in it", cmp.Or(got, "none"), part)
		}
	}
}
