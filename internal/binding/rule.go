package binding

import (
	"cmp"
	"fmt"
	"strings"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/schema"
)

// rule is one compiled entry: of the owner's tools, of the binding's tools, or the binding's inject for a whole server.
type rule struct {
	v1alpha1.BoundTool
	// field says where the entry is, for messages.
	field       string
	owner, deny bool
	// binds is true for an entry of the binding's tools. The others only restrict.
	binds bool

	when        *expression
	validations []*expression
	injections  []*injection
	output      *schema.Schema
	// problem withholds every tool that the entry matches.
	problem *Problem
}

func isGlob(pattern v1alpha1.Pattern) bool { return strings.Contains(string(pattern), "*") }

func matches(entry *v1alpha1.BoundTool, name string) bool {
	return mcp.Match(string(entry.Name), name) && !mcp.MatchAny(entry.Except, name)
}

func (r *rule) restricts() bool {
	return r.deny || r.RequireApproval != nil || len(r.Validations) > 0 || len(r.Inject) > 0 || r.Budget != nil || r.Output != nil
}

func ownerRules(server *v1alpha1.MCPServer, label string) []*rule {
	var rules []*rule
	for i, entry := range server.Spec.Tools {
		rules = append(rules, &rule{
			Name: entry.Name, Rules: entry.Rules,
			field: fmt.Sprintf("MCPServer %q spec.tools[%d]", label, i), owner: true, deny: entry.Deny,
		})
	}
	return rules
}

func bindingRules(entry *v1alpha1.BoundServer, index int) []*rule {
	var rules []*rule
	for i, tool := range entry.Tools {
		rules = append(rules, &rule{BoundTool: tool, field: fmt.Sprintf("spec.servers[%d].tools[%d]", index, i), binds: true})
	}
	if len(entry.Inject) > 0 {
		rules = append(rules, &rule{
			Name: "*", Inject: entry.Inject,
			field: fmt.Sprintf("spec.servers[%d]", index),
		})
	}
	return rules
}

// compile prepares the entry's expressions and output schema, and keeps the first fault as its problem.
func (r *rule) compile(cache *Cache) {
	condition := func(field, source string) *expression {
		compiled, err := cache.expression(source)
		if err != nil {
			r.problem = cmp.Or(r.problem, Stalled(v1alpha1.ReasonInvalidExpression,
				"%s.%s is not valid: %v; fix the expression, which is CEL over args, tool, server, subject, user and run", r.field, field, err))
		}
		return compiled
	}
	if gate := r.RequireApproval; gate != nil && gate.When != "" {
		r.when = condition("requireApproval.when", gate.When)
	}
	for i, validation := range r.Validations {
		r.validations = append(r.validations, condition(fmt.Sprintf("validations[%d].expression", i), validation.Expression))
	}
	if r.Output != nil && r.Output.Schema != nil {
		var err error
		if r.output, err = cache.schema(r.Output.Schema.Raw); err != nil {
			r.problem = cmp.Or(r.problem, Stalled(v1alpha1.ReasonInvalidSchema, "%s.output.schema is not a valid JSON Schema: %v; fix it", r.field, err))
		}
	}
}
