//go:build upgrade

package upgrade_test

import (
	"fmt"

	. "github.com/onsi/gomega"
)

var (
	_ = upgradeCase("goes on counting a budget per run", halfSpent("{perRun: 20}"))
	_ = upgradeCase("goes on counting a budget per hour", halfSpent("{calls: 20, per: 1h}"))
)

// A gateway that counted in another place than the other version's would let each of these runs call twice.
var _ = upgradeCase("shares a new run's budget between old and new gateways", func(t *tenant) {
	agent := t.bind("{name: get_deal, budget: {perRun: 1}}")
	runs := 0

	t.afterEachStep(func() {
		gateways := t.atEachGateway(agent)
		for first := range gateways {
			runs++
			run := fmt.Sprint("r", runs)
			Expect(gateways[first].With("Toolbind-Run", run).Call(ctx, "get_deal", deal)).To(beAnswered())
			Expect(gateways[1-first].With("Toolbind-Run", run).Call(ctx, "get_deal", deal)).To(beRefused("BudgetExhausted", ""))
		}
	})
	t.afterUpgrade(func() { Expect(t.server.Count("")).To(Equal(runs)) })
})

// halfSpent spends 10 of a budget's 20 calls before the upgrade, and one at each gateway after each step.
func halfSpent(budget string) func(*tenant) {
	return func(t *tenant) {
		run := must(t.bind("{name: get_deal, budget: "+budget+"}").Mint(ctx, `{"run":"r1"}`))
		for range 10 {
			Expect(run.Call(ctx, "get_deal", deal)).To(beAnswered())
		}

		t.afterEachStep(func() {
			for _, run := range t.atEachGateway(run) {
				Expect(run.Call(ctx, "get_deal", deal)).To(beAnswered())
			}
		})
		t.afterUpgrade(func() {
			for range 20 - t.server.Count("") {
				Expect(run.Call(ctx, "get_deal", deal)).To(beAnswered())
			}
			for _, run := range t.atEachGateway(run) {
				Expect(run.Call(ctx, "get_deal", deal)).To(beRefused("BudgetExhausted", ""))
			}
			Expect(t.server.Count("")).To(Equal(20))
		})
	}
}
