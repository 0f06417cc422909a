package binding

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/schema"
	"toolbind.dev/toolbind/internal/text"
)

// listing is the JSON array of a table's tools. Tool i ends at ends[i].
type listing struct {
	json []byte
	ends []int
}

func (t *Table) render() *listing {
	list := &listing{json: []byte{'['}, ends: make([]int, len(t.Tools))}
	for i, tool := range t.Tools {
		if i > 0 {
			list.json = append(list.json, ',')
		}
		list.json = tool.Definition().Append(list.json)
		list.ends[i] = len(list.json)
	}
	list.json = slices.Clone(append(list.json, ']')) // without the spare capacity
	return list
}

// List returns the tools as a JSON array: all of them if only is nil, else those whose names fit its globs.
func (t *Table) List(only []string) rawjson.Node {
	all := t.list()
	if only == nil {
		return rawjson.Raw(all.json)
	}
	var entries []rawjson.Node
	start := len("[")
	for i, tool := range t.Tools {
		if mcp.MatchAny(only, tool.Name) {
			entries = append(entries, rawjson.Raw(all.json[start:all.ends[i]]))
		}
		start = all.ends[i] + len(",")
	}
	return rawjson.Array(entries...)
}

// Definition returns the tool as the agent sees it: as the server gave it, but for what the binding changes.
func (t *Tool) Definition() rawjson.Node {
	definition := t.source.Definition
	if t.Name != t.UpstreamName {
		definition = definition.With("name", rawjson.String(t.Name))
	}
	if description := t.description(); description != "" {
		definition = definition.With("description", rawjson.String(description))
	}
	if slices.ContainsFunc(t.policy.injections, func(in *injection) bool { return in.Argument != "" && in.reaches(t.input) }) {
		definition = definition.With("inputSchema", schema.Hide(definition.Get("inputSchema"), t.policy.keys.Secret))
	}
	if i := slices.IndexFunc(t.policy.rules, func(r *rule) bool { return r.output != nil }); i >= 0 {
		own, _ := rawjson.Parse(t.policy.rules[i].Output.Schema.Raw) // it compiled
		if !own.Get("type").Exists() && (own.Get("properties").Exists() || own.Get("required").Exists()) {
			own = own.With("type", rawjson.String("object")) // some clients refuse a whole list over one schema without it
		}
		definition = definition.With("outputSchema", rawjson.Raw(rawjson.Canonical(own)))
	}
	return definition
}

// description returns "" if the server's own stands.
func (t *Tool) description() string {
	if !t.policy.announceBudgets || len(t.Budgets) == 0 {
		return t.policy.description
	}
	var limits []string
	for _, budget := range t.Budgets {
		if budget.PerRun > 0 {
			limits = append(limits, text.Count(budget.PerRun, "call")+" per run")
		}
		if budget.Calls > 0 {
			limits = append(limits, text.Count(budget.Calls, "call")+" per "+Span(budget.Per))
		}
	}
	description := cmp.Or(t.policy.description, t.source.Definition.Get("description").Text())
	return strings.TrimSpace(description + "\n\nBudget: at most " + strings.Join(limits, " and ") + ".")
}

// Span writes 1h for 1h0m0s.
func Span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Instructions returns the accepted instructions of the binding's servers, each under its name if there are several.
func (t *Table) Instructions() string {
	var parts []string
	for _, server := range t.Servers {
		if server.Catalog == nil {
			continue
		}
		set := server.Catalog.Accepted
		if server.Object.Spec.Drift.Policy == v1alpha1.Follow {
			set = server.Catalog.Observed
		}
		switch instructions := set.Instructions(); {
		case instructions == "":
		case len(t.Binding.Spec.Servers) == 1:
			parts = append(parts, instructions)
		default:
			parts = append(parts, "# "+server.Label+"\n\n"+instructions)
		}
	}
	return strings.Join(parts, "\n\n")
}
