package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/cli/display"
	"toolbind.dev/toolbind/internal/text"
)

// bindingReport is a resolved binding, as tools and check print it.
type bindingReport struct {
	Name      string           `json:"name"`
	Namespace string           `json:"namespace"`
	Tools     []toolReport     `json:"tools"`
	Withheld  []withheldReport `json:"withheld"`
	Problems  []problemReport  `json:"problems"`
}

type toolReport struct {
	v1alpha1.ServedTool `json:",inline"`
	Gates               []v1alpha1.Gate `json:"gates,omitempty"`
	Injected            string          `json:"injected,omitempty"`
	Budgets             []budgetReport  `json:"budgets,omitempty"`
	Definition          json.RawMessage `json:"definition,omitempty"`
	description         string
}

type budgetReport struct {
	Limit int `json:"limit"`
	// Per is "run" or a duration.
	Per string `json:"per"`
	// Used is absent if it is not known. Of a per-run limit, it is that of the busiest of Runs.
	Used *int `json:"used,omitempty"`
	Runs int  `json:"runs,omitempty"`
}

type withheldReport struct {
	v1alpha1.WithheldTool `json:",inline"`
	Message               string `json:"message,omitempty"`
}

type problemReport struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func newBindingReport(toolBinding *v1alpha1.ToolBinding) *bindingReport {
	return &bindingReport{
		Name: toolBinding.Name, Namespace: toolBinding.Namespace,
		Tools: []toolReport{}, Withheld: []withheldReport{}, Problems: []problemReport{},
	}
}

func reportTable(table *binding.Table, usage map[string][]budget.Use) *bindingReport {
	report := newBindingReport(table.Binding)
	for _, tool := range table.Tools {
		definition := tool.Definition()
		report.Tools = append(report.Tools, toolReport{
			Name: tool.Name, Server: tool.Server.Label, UpstreamName: tool.UpstreamName, Gated: tool.Gated,
			Gates: tool.Gates(), Injected: tool.Injected, Budgets: reportBudgets(tool, usage[tool.Name]),
			Definition: definition.Bytes(), description: definition.Get("description").Text(),
		})
	}
	for _, tool := range table.Withheld {
		report.Withheld = append(report.Withheld, withheldReport{
			Name: tool.Name, Server: tool.Server, Reason: tool.Reason, Message: tool.Message,
		})
	}
	report.Problems = append(report.Problems, reportProblems(table.Problems)...)
	return report
}

func reportProblems(problems []*binding.Problem) (reports []problemReport) {
	for _, problem := range problems {
		reports = append(reports, problemReport{Reason: problem.Reason, Message: problem.Message})
	}
	return reports
}

func reportBudgets(tool *binding.Tool, uses []budget.Use) (reports []budgetReport) {
	for _, use := range uses {
		report := budgetReport{Limit: use.Limit, Per: "run", Used: &use.Used, Runs: use.Runs}
		if use.Per > 0 {
			report.Per = binding.Span(use.Per)
		}
		reports = append(reports, report)
	}
	if uses != nil {
		return reports
	}
	for _, limit := range tool.Budgets {
		if limit.PerRun > 0 {
			reports = append(reports, budgetReport{Limit: limit.PerRun, Per: "run"})
		}
		if limit.Calls > 0 {
			reports = append(reports, budgetReport{Limit: limit.Calls, Per: binding.Span(limit.Per)})
		}
	}
	return reports
}

func (b budgetReport) String() string {
	limit := fmt.Sprintf("%d per %s", b.Limit, b.Per)
	switch {
	case b.Used == nil:
		return limit
	case b.Runs > 1:
		return fmt.Sprintf("%d of %s (busiest of %d)", *b.Used, limit, b.Runs)
	default:
		return fmt.Sprintf("%d of %s", *b.Used, limit)
	}
}

func (r *bindingReport) print(screen display.Screen) {
	if len(r.Tools) == 0 {
		screen.Printf("The agent sees no tools.\n")
	}
	table := screen.Table("TOOL", "SERVER", "APPROVAL", "BUDGET", "DESCRIPTION")
	for _, tool := range r.Tools {
		origin, budgets := tool.Server, make([]string, len(tool.Budgets))
		if tool.UpstreamName != tool.Name {
			origin += " (" + tool.UpstreamName + ")"
		}
		for i, limit := range tool.Budgets {
			budgets[i] = limit.String()
		}
		summary := strings.Join(strings.Fields(tool.description), " ")
		table.Row(tool.Name, origin, text.Line(tool.approval(), maxCell), strings.Join(budgets, ", "), text.Line(summary, maxCell))
	}
	table.Flush()

	if len(r.Withheld) > 0 {
		screen.In(display.Bold).Printf("\nWithheld:\n")
	}
	told := map[string]bool{}
	for _, tool := range r.Withheld {
		screen.Printf("  %s (%s): %s\n", tool.Name, tool.Server, tool.Reason)
		if tool.Message != "" && !told[tool.Message] {
			told[tool.Message] = true
			screen.Wrap("    ", "    ", tool.Message)
		}
	}
	if len(r.Problems) > 0 {
		screen.In(display.Red).Printf("\nNot ready:\n")
	}
	for _, problem := range r.Problems {
		if told[problem.Message] {
			problem.Message = "see above"
		}
		if line := problem.Reason + ": " + problem.Message; !told[line] {
			told[line] = true
			screen.Wrap("  ", "    ", line)
		}
	}
}

// approval says which calls are gated.
func (t *toolReport) approval() string {
	var conditions []string
	for _, gate := range t.Gates {
		conditions = append(conditions, strings.Join(strings.Fields(gate.When), " "))
	}
	switch {
	case !t.Gated:
		return ""
	case slices.Contains(conditions, ""):
		return "always"
	default:
		return "when " + cmp.Or(strings.Join(conditions, " || "), "its rules say")
	}
}
