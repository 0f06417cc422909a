//go:build conformance

package conformance

import (
	"slices"
	"testing"
)

// excuse says why some checks, each written "scenario/id", end with a status other than success.
type excuse struct {
	status string
	checks []string
	reason string
}

func toolsDidNotChange() excuse {
	return excuse{
		status: "WARNING",
		checks: []string{"server-stateless/sep-2575-server-sends-tools-list-changed-on-subscription"},
		reason: "the server registers the same tool again, and the gateway announces only a list that changed",
	}
}

func questionsHaveNoKeys() excuse {
	return excuse{
		status: "FAILURE",
		checks: []string{"input-required-result-basic-elicitation/sep-2322-elicitation-incomplete"},
		reason: `the suite wants the question under the key "user_name", and before 2026-07-28 a question has no key`,
	}
}

func oneSessionForAll() excuse {
	return excuse{
		status: "FAILURE",
		checks: []string{"server-stateless/sep-2575-server-rejects-undeclared-capability", "server-stateless/sep-2575-missing-capability-http-400"},
		reason: "the suite names no run, so its requests share one session, and an older server knows capabilities only by session",
	}
}

func serverCannotAsk() excuse {
	return excuse{
		status: "FAILURE",
		checks: []string{
			"tools-call-sampling/tools-call-sampling",
			"tools-call-elicitation/tools-call-elicitation",
			"elicitation-sep1034-defaults/elicitation-sep1034-general",
			"elicitation-sep1330-enums/elicitation-sep1330-general",
		},
		reason: "the server's tool asks with a request of its own, which it cannot send in 2026-07-28, so the gateway gets no question",
	}
}

// judge fails the test for a failure or warning that has no excuse, and for an excused failure that no longer happens.
func judge(t *testing.T, scenarios []scenario, excuses []excuse) {
	statuses := map[string]string{}
	passed, total := map[bool]int{}, map[bool]int{} // by whether they are scored
	for _, scenario := range scenarios {
		total[scenario.scored]++
		if scenario.passed() {
			passed[scenario.scored]++
		} else if len(scenario.checks) == 0 {
			t.Errorf("%s checked nothing", scenario.name)
		}
		for _, check := range scenario.checks {
			if check.Status == "SUCCESS" || check.Status == "INFO" {
				continue
			}
			name := scenario.name + "/" + check.ID
			statuses[name] = check.Status
			i := slices.IndexFunc(excuses, func(e excuse) bool { return e.status == check.Status && slices.Contains(e.checks, name) })
			if i < 0 {
				t.Errorf("%s %s: %s", check.Status, name, check.ErrorMessage)
			} else {
				t.Logf("expected %s %s: %s", check.Status, name, excuses[i].reason)
			}
		}
	}
	for _, excuse := range excuses {
		for _, name := range excuse.checks {
			if excuse.status == "FAILURE" && statuses[name] == "" {
				t.Errorf("%s no longer fails; remove its excuse, here and in docs/compatibility.md", name)
			}
		}
	}
	t.Logf("passed %d/%d scored scenarios, and %d/%d unscored", passed[true], total[true], passed[false], total[false])
}
