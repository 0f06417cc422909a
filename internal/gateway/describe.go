package gateway

import (
	"slices"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/rawjson"
)

// mayHaveState reports whether an agent needs a conversation of its own to keep its state apart from others'. A server
// that is not known yet may have state, and an agent negotiates only once.
func mayHaveState(table *binding.Table) bool {
	return len(table.Servers) < len(table.Binding.Spec.Servers) || slices.ContainsFunc(table.Servers, func(s *binding.Server) bool {
		return (s.Object.Status.Sessions || s.Catalog == nil) && s.Object.Spec.SessionPolicy != v1alpha1.Stateless
	})
}

// describe says what the binding offers: no more than it names.
func describe(table *binding.Table) rawjson.Node {
	yes := rawjson.Bool(true)
	changing := rawjson.Object(yes.As("listChanged"))
	capabilities := rawjson.Object(changing.As("tools"))
	if hasResources(table) {
		subscribe := slices.ContainsFunc(table.Servers, func(s *binding.Server) bool {
			return s.HasResources() && capability(s, "resources", "subscribe").IsTrue()
		})
		capabilities = capabilities.With("resources", changing.With("subscribe", rawjson.Bool(subscribe)))
	}
	if hasPrompts(table) {
		capabilities = capabilities.With("prompts", changing)
	}
	if hasCompletions(table) {
		capabilities = capabilities.With("completions", rawjson.Object())
	}
	if slices.ContainsFunc(table.Servers, func(s *binding.Server) bool { return capability(s, "logging").Exists() }) {
		capabilities = capabilities.With("logging", rawjson.Object())
	}
	result := rawjson.Object(capabilities.As("capabilities"))
	if instructions := table.Instructions(); instructions != "" {
		result = result.With("instructions", rawjson.String(instructions))
	}
	return result
}

// capability returns what a server declared when it was last discovered.
func capability(s *binding.Server, path ...string) rawjson.Node {
	if s.Catalog == nil {
		return rawjson.Node{}
	}
	return s.Catalog.Capabilities.Get(path...)
}

func hasResources(table *binding.Table) bool {
	return slices.ContainsFunc(table.Servers, (*binding.Server).HasResources)
}

func hasPrompts(table *binding.Table) bool {
	return slices.ContainsFunc(table.Servers, (*binding.Server).HasPrompts)
}

func hasCompletions(table *binding.Table) bool {
	return slices.ContainsFunc(table.Servers, func(s *binding.Server) bool {
		return (s.HasResources() || s.HasPrompts()) && capability(s, "completions").Exists()
	})
}
