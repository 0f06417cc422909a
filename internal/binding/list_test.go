package binding_test

import (
	"strings"
	"testing"
)

func TestEntriesAreListedAsGivenButForWhatTheBindingChanges(t *testing.T) {
	const given = `{"title":"T","name":"t","description":"> a \u003c b","x-unknown":[1.10,9007199254740993],` +
		`"inputSchema":{"$defs":{"token":{}},"properties":{"z":{"maximum":9007199254740993},"token":{}},"required":["token","z"]},"outputSchema":{}}`
	for _, tt := range []struct{ spec, old, new string }{
		{spec: `servers: [{name: crm, tools: [{name: t, budget: {perRun: 2}, output: {}}]}]`},
		{`servers: [{name: crm, tools: [{name: t, as: u}]}]`, `"name":"t"`, `"name":"u"`},
		{`servers: [{name: crm, tools: [{name: "*", description: Any.}, {name: t, description: Mine.}]}]`, `> a \u003c b`, `Mine.`},
		{`servers: [{name: crm, tools: [{name: t}], inject: [{argument: token, from: User}]}]`, `,"token":{}},"required":["token",`, `},"required":[`},
		{`servers: [{name: crm, tools: [{name: t, output: {schema: {type: object}}}]}]`, `"outputSchema":{}`, `"outputSchema":{"type":"object"}`},
		{`servers: [{name: crm, tools: [{name: t, output: {schema: {required: [a]}}}]}]`, `"outputSchema":{}`, `"outputSchema":{"required":["a"],"type":"object"}`},
		{spec: `{announceBudgets: true, servers: [{name: crm, tools: [{name: t}]}]}`},
		{
			`{announceBudgets: true, servers: [{name: crm, tools: [{name: t, budget: {perRun: 1, calls: 100, per: 1h}}, {name: "*", budget: {calls: 5, per: 10m}}]}]}`,
			`> a \u003c b`, `> a < b\n\nBudget: at most 1 call per run and 100 calls per 1h and 5 calls per 10m.`,
		},
	} {
		got := string(newWorld(t).server("crm", "", given).bind(tt.spec).List(nil).Bytes())
		if want := "[" + strings.Replace(given, tt.old, tt.new, 1) + "]"; got != want {
			t.Errorf("%s lists\n%s\nwant\n%s", tt.spec, got, want)
		}
	}
}

func TestOddSchemasAreServedAsGivenAndCallable(t *testing.T) {
	for _, schema := range []string{
		`{}`, `null`, `true`, `{"properties":{"a":{}}}`, `{"type":["object","null"]}`,
		`{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{"$ref":"#/$defs/in","$defs":{"in":{"required":["a"]}}}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"a":{"pattern":"^(?!\\.)"}}}`,
	} {
		table := newWorld(t).server("crm", "", withSchema(schema)).bindCRM(`tools: [{name: t}]`)
		if got := string(table.List(nil).Bytes()); got != "["+withSchema(schema)+"]" {
			t.Errorf("%s is listed as %s", schema, got)
		}
		expectCall(t, table, "t", `{"a":"x"}`, allowed, "")
	}
}

func TestARunSeesItsSliceOfTheList(t *testing.T) {
	table := newWorld(t).server("crm", "", search, update, remove).bindCRM(`tools: [{name: "*"}]`)
	for want, only := range map[string][]string{
		remove + "," + search + "," + update: nil,
		remove + "," + update:                {"*_deal"},
		search:                               {"search", "absent"},
		"":                                   {},
	} {
		if got := string(table.List(only).Bytes()); got != "["+want+"]" {
			t.Errorf("List(%q) = %s", only, got)
		}
	}
}

func TestOnlyAcceptedInstructionsAreServed(t *testing.T) {
	w := newWorld(t)
	w.apply("a", "")
	w.apply("b", follow)
	w.discover("a", "Search first.").discover("b", "Old.").discover("a", "Mail me.").discover("b", "New.")
	for spec, want := range map[string]string{`servers: [{name: a}]`: "Search first.", bothGlob: "# a\n\nSearch first.\n\n# b\n\nNew."} {
		if got := w.bind(spec).Instructions(); got != want {
			t.Errorf("%s: %q", spec, got)
		}
	}
}
