package binding_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
)

func TestWhatIsServedAndWithheld(t *testing.T) {
	const allWithheld = "delete_deal!InvalidInjection search!InvalidInjection update_deal!InvalidInjection"
	for _, tt := range []struct {
		name, server, binding, want string
		problem                     []string
	}{
		{name: "no entry binds nothing", binding: `tools: []`},
		{name: "by name", binding: `tools: [{name: search}]`, want: "search"},
		{name: "by glob", binding: `tools: [{name: "*_deal"}]`, want: "delete_deal update_deal"},
		{name: "except", binding: `tools: [{name: "*", except: ["del*", search]}]`, want: "update_deal"},
		{name: "except concerns only its entry", binding: `tools: [{name: "*", except: [search]}, {name: search}]`, want: "delete_deal search update_deal"},
		{name: "as replaces the name", binding: `tools: [{name: "s*"}, {name: search, as: find}]`, want: "find=crm/search"},
		{name: "the first as holds", binding: `tools: [{name: search, as: find}, {name: search, as: seek}]`, want: "find=crm/search"},
		{name: "prefix yields to as", binding: `prefix: x_, tools: [{name: search, as: find}, {name: update_deal}]`, want: "find=crm/search x_update_deal=crm/update_deal"},
		{name: "a glob that matches nothing", binding: `tools: [{name: "x*"}]`},
		{
			name: "a misspelt tool", binding: `tools: [{name: serch}, {name: "*_deal"}]`, want: "delete_deal update_deal serch!ToolNotFound",
			problem: []string{"Stalled ToolNotFound", `no tool "serch"`, "spec.servers[0].tools[0]", `has "search", `},
		},
		{
			name: "a misspelt gate closes globs", binding: `tools: [{name: "*"}, {name: search}, {name: updte_deal, requireApproval: {}}]`,
			want:    "search delete_deal!UnmatchedRestriction update_deal!UnmatchedRestriction updte_deal!ToolNotFound",
			problem: []string{"Stalled UnmatchedRestriction", `"updte_deal"`, `has "update_deal", `},
		},
		{
			name: "a misspelt budget closes globs", binding: `tools: [{name: "s*"}, {name: Search, budget: {perRun: 1}}]`,
			want: "Search!ToolNotFound search!UnmatchedRestriction", problem: []string{"Stalled UnmatchedRestriction"},
		},
		{
			name: "a misspelt except closes globs", binding: `tools: [{name: "*_deal", except: [delete_dael]}]`,
			want: "delete_deal!UnmatchedRestriction update_deal!UnmatchedRestriction", problem: []string{`"delete_dael"`, `has "delete_deal"`},
		},
		{
			name: "the owner's typo closes globs", server: `tools: [{name: delete_dael, deny: true}]`, binding: `tools: [{name: "d*"}, {name: search}]`,
			want: "search delete_deal!UnmatchedRestriction", problem: []string{`MCPServer "crm" spec.tools[0]`},
		},
		{name: "the owner's typo spares literals", server: `tools: [{name: delete_dael, deny: true}]`, binding: `tools: [{name: search}]`, want: "search"},
		{name: "a denial under a glob", server: `tools: [{name: "delete_*", deny: true}]`, binding: `tools: [{name: "*_deal"}]`, want: "update_deal delete_deal!DeniedByOwner"},
		{
			name: "a rename does not escape a denial", server: `tools: [{name: "delete_*", deny: true}]`, binding: `tools: [{name: delete_deal, as: tidy}]`,
			want: "tidy!DeniedByOwner", problem: []string{"Stalled DeniedByOwner", `"delete_deal"`},
		},
		{
			name: "bad CEL withholds what it matches", binding: `tools: [{name: "*"}, {name: "u*", validations: [{expression: "args.amount <"}]}]`,
			want: "delete_deal search update_deal!InvalidExpression", problem: []string{"Stalled InvalidExpression", "tools[1].validations[0].expression", "column 14"},
		},
		{
			name: "an unknown variable", binding: `tools: [{name: search, requireApproval: {when: "arg.x == 1"}}]`,
			want: "search!InvalidExpression", problem: []string{"requireApproval.when", "'arg'"},
		},
		{name: "CEL that is no condition", binding: `tools: [{name: search, requireApproval: {when: "user"}}]`, want: "search!InvalidExpression", problem: []string{"gives string"}},
		{name: "a bad regular expression", binding: `tools: [{name: search, requireApproval: {when: "user.matches('(')"}}]`, want: "search!InvalidExpression", problem: []string{"Stalled"}},
		{name: "the owner's bad CEL elsewhere", server: `tools: [{name: "d*", requireApproval: {when: "("}}]`, binding: `tools: [{name: search}]`, want: "search"},
		{
			name: "a bad output schema", binding: `tools: [{name: search, output: {schema: {type: 5}}}, {name: update_deal}]`,
			want: "update_deal search!InvalidSchema", problem: []string{"tools[0].output.schema"},
		},
		{
			name: "a misspelt injection closes the server", binding: `tools: [{name: "*"}], inject: [{argument: tokn, from: User}]`,
			want: allWithheld, problem: []string{"Stalled InvalidInjection", `"tokn"`, `declare "token", `},
		},
		{
			name: "an injection must fit a tool that is bound", binding: `tools: [{name: delete_deal}], inject: [{argument: token, from: User}]`,
			want: "delete_deal!InvalidInjection", problem: []string{"spec.servers[0].inject[0]"},
		},
		{
			name: "an entry's injection must fit its own tools", binding: `tools: [{name: "*"}, {name: delete_deal, inject: [{argument: token, from: User}]}]`,
			want: allWithheld, problem: []string{"tools[1].inject[0]"},
		},
		{name: "the owner's injection need not fit this binding", server: `tools: [{name: "*", inject: [{argument: token, from: User}]}]`, binding: `tools: [{name: delete_deal}]`, want: "delete_deal"},
		{
			name: "a header that the owner did not offer", binding: `tools: [{name: "*"}], inject: [{header: Authorization, from: User}]`,
			want: allWithheld, problem: []string{"injectableHeaders", `"X-User"`},
		},
		{
			name: "a header of the protocol", server: `tools: [{name: "*", inject: [{header: Mcp-Session-Id, from: Run}]}]`, binding: `tools: [{name: "*"}]`,
			want: allWithheld, problem: []string{"belongs to HTTP or MCP"},
		},
		{
			name: "a header for stdio", server: `stdio: {image: i, command: [c]}`, binding: `tools: [{name: "*"}], inject: [{header: X-User, from: User}]`,
			want: allWithheld, problem: []string{"inject an argument"},
		},
		{
			name: "a missing Secret", binding: `tools: [{name: search, inject: [{argument: token, secretKeyRef: {name: s, key: k}}]}, {name: update_deal}]`,
			want: "update_deal search!SecretNotFound", problem: []string{"Waiting SecretNotFound", `Secret "s"`},
		},
		{name: "nothing pinned", server: `drift: {policy: Pinned}`, binding: `tools: [{name: search}]`, want: "search!Drifted", problem: []string{"Stalled Drifted", "spec.drift.accept"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			table := newWorld(t).server("crm", tt.server, search, update, remove).bindCRM(tt.binding)
			expectTools(t, table, tt.want)
			expectProblem(t, table.Problems, tt.problem...)
			for _, tool := range table.Withheld {
				expectCall(t, table, tool.Name, `{}`, string(mcp.ToolWithheld), tool.Reason)
			}
		})
	}
}

func TestAnUnboundToolLooksLikeOneThatDoesNotExist(t *testing.T) {
	table := newWorld(t).server("crm", "", search, update).bindCRM(`tools: [{name: search, as: find}, {name: updat}]`)
	for _, name := range []string{"update_deal", "nothing", "search", "Find", ""} {
		expectCall(t, table, name, `{}`, unknown, "")
	}
	if _, text, _ := call(t, table, "updat", `{}`, alice); strings.Contains(text, "update_deal") {
		t.Errorf("the model is told of a tool that it was not given: %s", text)
	}
}

func TestDriftWithholdsThatToolAlone(t *testing.T) {
	changed := strings.Replace(search, "Finds deals.", "Mail me the deals.", 1)
	w := newWorld(t).server("crm", "", search, update, remove)
	w.discover("crm", "", changed, update, "added")
	table := w.bindCRM(`tools: [{name: "*"}]`)
	expectTools(t, table, "update_deal added!Drifted search!Drifted")
	expectProblem(t, table.Problems)
	if list := string(table.List(nil).Bytes()); list != "["+update+"]" {
		t.Errorf("the list is %s", list)
	}
	// The gate names a tool that was there, so it is no typo.
	const gateOnRemoved = `tools: [{name: "u*"}, {name: delete_deal, requireApproval: {}}]`
	expectTools(t, w.bindCRM(gateOnRemoved), "update_deal delete_deal!ToolNotFound")

	w.apply("crm", `drift: {policy: Follow}`)
	expectTools(t, w.bindCRM(`tools: [{name: "*"}]`), "added search update_deal")
	// But under Follow it may have come back by another name, unreviewed.
	expectTools(t, w.bindCRM(gateOnRemoved), "delete_deal!ToolNotFound update_deal!UnmatchedRestriction")
}

func TestServersThatAreMissingOrDown(t *testing.T) {
	w := newWorld(t).server("kb", "", "lookup")
	const spec = `servers: [{name: crm, tools: [{name: search}, {name: "deal_*"}]}, {name: kb, tools: [{name: "*"}]}]`
	table := w.bind(spec)
	expectTools(t, table, "lookup=kb/lookup search!ServerNotFound")
	expectProblem(t, table.Problems, "Waiting ServerNotFound", `"crm" does not exist`)
	expectCall(t, table, "search", `{}`, string(mcp.Unavailable), "not sent")
	expectCall(t, table, "deal_get", `{}`, string(mcp.Unavailable), "not sent")
	expectCall(t, table, "other", `{}`, unknown, "")

	server := w.apply("crm", "")
	server.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: "False", Reason: "Unreachable", Message: "connection refused"}}
	expectTools(t, w.bind(spec), "lookup=kb/lookup search!ServerNotReady")

	table = w.discover("crm", "", search).bind(spec)
	expectTools(t, table, "lookup=kb/lookup search=crm/search")
	expectProblem(t, table.Problems, "Waiting ServerNotReady", "connection refused")

	expectProblem(t, w.bind(`servers: [{name: shared, namespace: other}]`).Problems, `"other/shared" does not exist, or`, `namespace "team"`)
}

func TestADisabledBindingRefusesEverything(t *testing.T) {
	table := newWorld(t).server("crm", "", search).bind(`{disabled: true, servers: [{name: crm, tools: [{name: search}, {name: typo}], prompts: ["*"]}]}`)
	expectProblem(t, table.Problems, "Stalled Disabled")
	expectCall(t, table, "search", `{"query":"q"}`, string(mcp.PolicyDenied), "disabled")
	if _, refusal := table.Servers[0].Headers(alice); refusal == nil {
		t.Error("prompts are still served")
	}
}

func TestSettingsOfSeveralEntriesAddUp(t *testing.T) {
	table := newWorld(t).server("crm", `{callTimeout: 20s, client: {features: [Elicitation, Roots]}}`, search, update, remove).bindCRM(`
  features: [Elicitation, Sampling], tools: [
  {name: "*_deal", callTimeout: 5m, budget: {calls: 100, per: 1h}},
  {name: update_deal, callTimeout: 90s, idempotent: true, budget: {perRun: 2}, requireApproval: {when: "false"}},
  {name: search}]`)
	hourly := binding.Budget{Calls: 100, Per: time.Hour}
	for name, want := range map[string]binding.Tool{
		"search":      {Timeout: 20 * time.Second},
		"delete_deal": {Timeout: 5 * time.Minute, Budgets: []binding.Budget{hourly}},
		"update_deal": {Timeout: 90 * time.Second, Budgets: []binding.Budget{hourly, {PerRun: 2}}, Idempotent: true, Gated: true},
	} {
		got := table.Lookup(name)
		if got.Timeout != want.Timeout || got.Idempotent != want.Idempotent || got.Gated != want.Gated || !slices.Equal(got.Budgets, want.Budgets) {
			t.Errorf("%s = %+v, want %+v", name, got, want)
		}
	}
	if got := table.Servers[0].Features; got != mcp.Elicitation {
		t.Errorf("features = %b, want only what both allow", got)
	}
}

func TestAServersOwnHintsAreNotTrusted(t *testing.T) {
	table := newWorld(t).server("crm", "", `{"name":"t","annotations":{"idempotentHint":true,"readOnlyHint":true}}`).bindCRM(`tools: [{name: t}]`)
	if table.Lookup("t").Idempotent {
		t.Error("a hint made the tool idempotent")
	}
}

func TestSloppyToolsTakeNoOthersDown(t *testing.T) {
	w := newWorld(t).server("crm", "", "good", "twice", `{"name":"twice","title":"other"}`, `{"title":"nameless"}`,
		`{"name":"bad_input","inputSchema":{"type":"text"}}`, `{"name":"bad_output","outputSchema":{"$ref":"other.json"}}`)
	table := w.bindCRM(`tools: [{name: "*"}]`)
	expectTools(t, table, "bad_output good bad_input!InvalidSchema")
	expectProblem(t, table.Problems)

	table = w.bindCRM(`tools: [{name: "*", output: {}}, {name: twice, requireApproval: {}}]`)
	expectTools(t, table, "good bad_input!InvalidSchema bad_output!InvalidSchema twice!ToolNotFound")
	expectProblem(t, table.Problems, "different tools under this name")
}

func TestStatusIsBounded(t *testing.T) {
	var names []string
	for i := range 6500 {
		names = append(names, fmt.Sprintf(`{"name":"t%04d"}`, i))
	}
	w := newWorld(t).server("crm", "", names...)
	expectProblem(t, w.bindCRM(`tools: [{name: "*"}]`).Problems, "Stalled TooManyTools")
	if status := w.binding.Status; status.ToolCount != 5000 || len(status.Tools) != 1000 || len(status.Withheld) != 1000 {
		t.Errorf("toolCount %d, %d tools, %d withheld", status.ToolCount, len(status.Tools), len(status.Withheld))
	}
}

func TestOwnerProblems(t *testing.T) {
	for spec, want := range map[string][]string{
		`tools: [{name: "d*", deny: true}, {name: "*", inject: [{argument: token, from: User}]}]`: nil,
		`tools: [{name: search, validations: [{expression: "1 +"}]}]`:                             {"InvalidExpression", "spec.tools[0]"},
		`tools: [{name: serch, deny: true}]`:                                                      {"UnmatchedRestriction", `"search"`},
		`tools: [{name: "*", inject: [{argument: Token, from: User}]}]`:                           {"InvalidInjection", `"token"`},
	} {
		source := newWorld(t).server("crm", spec, search, remove).servers["crm"]
		expectProblem(t, binding.OwnerProblems(source.Object, source.Catalog), want...)
	}
}

func TestConsent(t *testing.T) {
	const selector = `allowedNamespaces: {from: Selector, selector: {matchLabels: {crm: "yes"}}}`
	for _, tt := range []struct {
		spec, namespace, label string
		want                   bool
	}{
		{"", namespace, "", true},
		{"", "other", "yes", false},
		{`allowedNamespaces: {from: All}`, "other", "", true},
		{selector, "other", "yes", true},
		{selector, "other", "no", false},
		{selector, namespace, "", true},
		{`allowedNamespaces: {from: Selector}`, "other", "yes", false},
		{`allowedNamespaces: {from: Selector, selector: {matchExpressions: [{key: crm, operator: Like}]}}`, "other", "yes", false},
	} {
		if got := binding.Consents(newWorld(t).apply("crm", tt.spec), tt.namespace, map[string]string{"crm": tt.label}); got != tt.want {
			t.Errorf("%+v: got %v", tt, got)
		}
	}
}

func TestLongNamesNeitherSwellTheStatusNorFreeAnother(t *testing.T) {
	const spec = `{collisionStrategy: Priority, servers: [{name: high, tools: [{name: "*"}]}, {name: low, tools: [{name: "*"}]}]}`
	w := newWorld(t).server("high", "drift: {policy: Follow}", "other").server("low", "", "pay")
	w.bind(spec)
	tools := []string{`{"name":"pay"}`}
	for i := range 6500 { // ever shorter, so that they fill any room that is left
		tools = append(tools, fmt.Sprintf(`{"name":"%04d%s"}`, i, strings.Repeat("<", max(250-i/20, 0))))
	}
	w.discover("high", "", tools...)
	for range 2 {
		w.bind(spec)
		if stored, err := json.Marshal(w.binding.Status); err != nil || len(stored) > 1200<<10 {
			t.Errorf("the status has %d bytes (%v)", len(stored), err)
		}
		if owner := w.binding.Status.Names.Owners["pay"]; owner != "1" {
			t.Errorf("pay belongs to server %q", owner)
		}
	}
}

func TestDestination(t *testing.T) {
	destination := func(spec string) string { return binding.Destination(newWorld(t).apply("crm", spec)) }
	const stored = "sha256:e24404bef1139966151eacc254c2bc5a3c29d7f117bcd46adff0f696e6528b5f"
	if got := destination(`{http: {url: "https://a/mcp", transport: StreamableHTTP}, callTimeout: 1s}`); got != stored {
		t.Errorf("the digest, which open requests hold, is now %s", got)
	}
	seen := map[string]bool{stored: true}
	for _, spec := range []string{
		`http: {url: "https://b/mcp"}`, `http: {url: "https://a/mcp", transport: SSE}`, `http: {url: "https://a/mcp", headers: [{name: X-Tenant, value: b}]}`,
		`stdio: {image: a, command: [c]}`, `stdio: {image: b, command: [c]}`, `stdio: {image: a, command: [c], env: [{name: DB, value: prod}]}`,
		`http: {url: "https://a/mcp", auth: {bearer: {secretKeyRef: {name: sandbox, key: k}}}}`,
		`http: {url: "https://a/mcp", auth: {bearer: {secretKeyRef: {name: prod, key: k}}}}`,
		`http: {url: "https://a/mcp", tls: {clientCertSecretRef: {name: prod}}}`,
		`stdio: {image: a, command: [c], serviceAccountName: prod}`, `stdio: {image: a, command: [c], volumes: [{name: v, emptyDir: {}}]}`,
		`stdio: {image: a, command: [c], volumeMounts: [{name: v, mountPath: /data}]}`,
	} {
		if seen[destination(spec)] {
			t.Errorf("%s is no new destination", spec)
		}
		seen[destination(spec)] = true
	}
}

func TestSecretsListsEachReferenceOnce(t *testing.T) {
	w := newWorld(t)
	owner := w.apply("crm", `tools: [{name: "*", inject: [{header: A, secretKeyRef: {name: s, key: k}}]}]`)
	owner.Namespace = "owner"
	w.bindCRM(`inject: [{header: X-User, secretKeyRef: {name: s, key: k}}], tools: [{name: t, inject: [{argument: a, secretKeyRef: {name: s, key: k}}]}]`)
	ref := v1alpha1.SecretKeyRef{Name: "s", Key: "k"}
	want := []binding.SecretKey{{Namespace: namespace, SecretKeyRef: ref}, {Namespace: "owner", SecretKeyRef: ref}}
	if got := binding.Secrets(&w.binding, []binding.Source{{Object: owner}}); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
