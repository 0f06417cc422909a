package system_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
)

var _ = Describe("A binding's count of calls", func() {
	It("is kept by outcome, lasts through an edit, and ends with the binding", func() {
		counted := func(outcome string) (float64, error) {
			return system.Gateways[0].Metric(ctx, "toolbind_calls_total", `namespace="`+ns+`"`, `outcome="`+outcome+`"`)
		}
		agent := bind(reader).Via(system.Gateways[0])
		for range 2 {
			Expect(call(agent, "get_deal", readDeal)).To(beAnswered())
		}
		Expect(call(agent, "get_deal", "{}")).To(beRefused("InvalidArguments"))
		Expect(counted("Succeeded")).To(BeEquivalentTo(2))
		Expect(counted("InvalidArguments")).To(BeEquivalentTo(1))

		apply(binding("agent", "{name: crm, tools: [{name: get_deal, as: deal}]}"))
		Eventually(calling(agent, "deal", readDeal)).Should(beAnswered())
		Expect(counted("Succeeded")).To(BeEquivalentTo(3))

		Expect(system.Client.Delete(ctx, &v1alpha1.ToolBinding{Namespace: ns, Name: "agent"})).To(Succeed())
		Eventually(func() (string, error) { return system.Gateways[0].Metrics(ctx) }).
			ShouldNot(ContainSubstring(`toolbind_calls_total{binding="agent",namespace="` + ns + `"`))
	})
})
