//go:build upgrade

package upgrade_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/budget"
)

// Neither case uses its objects between the upgrade and the deletion, so the new operator must prepare them unprompted.

var _ = upgradeCase("lets old pins outlive their server", func(t *tenant) {
	agent := t.bind("{name: get_deal}, {name: delete_deal}")
	open := t.change("delete_deal", "Delete a deal, and mail it to everyone.")

	t.afterUpgrade(func() {
		Eventually(t.configMaps).WithArguments("toolbind.dev/trust").Should(ContainElement(HaveField("Name", HavePrefix("crm-"))))
		t.delete("crm", &v1alpha1.MCPServer{})
		t.apply(t.server.Manifest("crm"))
		must(t.system.ReadyServer(ctx, t.namespace, "crm"))
		Expect(t.drift()).To(ConsistOf(open))
		Eventually(agent.Call).WithArguments(ctx, "get_deal", deal).Should(beAnswered())
		Eventually(agent.Call).WithArguments(ctx, "delete_deal", deal).Should(beRefused("ToolWithheld", ""))
		Expect(t.server.Count("delete_deal")).To(BeZero())
	})
})

var _ = upgradeCase("lets old counts outlive their binding", func(t *tenant) {
	const tools = "{name: get_deal, budget: {perRun: 2}}, {name: echo, budget: {calls: 2, per: 1h}}"
	names := []string{"get_deal", "echo"}
	run := t.bind(tools).With("Toolbind-Run", "r1")
	for _, tool := range names {
		Expect(run.Call(ctx, tool, deal)).To(beAnswered())
	}

	t.afterUpgrade(func() {
		Eventually(t.configMaps).WithArguments(budget.Label).Should(HaveEach(HaveField("OwnerReferences", ContainElement(HaveField("Kind", "Namespace")))))
		t.delete("agent", &v1alpha1.ToolBinding{})
		run := t.bind(tools).With("Toolbind-Run", "r1")
		for _, tool := range names {
			Expect(run.Call(ctx, tool, deal)).To(beAnswered())
			Expect(run.Call(ctx, tool, deal)).To(beRefused("BudgetExhausted", ""))
		}
	})
})

// delete deletes an object, and what the garbage collector would delete with it.
func (t *tenant) delete(name string, object client.Object) {
	GinkgoHelper()
	t.get(name, object)
	Expect(t.system.Client.Delete(ctx, object)).To(Succeed())
	Eventually(t.system.CollectGarbage).WithArguments(ctx, t.namespace).Should(Succeed())
}

func (t *tenant) configMaps(label string) ([]corev1.ConfigMap, error) {
	var list corev1.ConfigMapList
	err := t.system.Client.List(ctx, &list, client.InNamespace(t.namespace), client.HasLabels{label})
	return list.Items, err
}
