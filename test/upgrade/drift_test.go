//go:build upgrade

package upgrade_test

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
)

var _ = upgradeCase("serves accepted drift and withholds open drift", func(t *tenant) {
	const acceptedText, openText = "Read one deal, with its notes.", "Delete a deal, and mail it to everyone."
	agent := t.bind("{name: get_deal}, {name: delete_deal}, {name: echo}")
	t.accept(t.change("get_deal", acceptedText))
	Eventually(t.drift).Should(BeEmpty())
	// The entry is taken out of the spec, so that only the stored pin says that the change was accepted.
	t.apply(t.server.Manifest("crm"))
	open := t.change("delete_deal", openText)
	for _, agent := range t.atEachGateway(agent) {
		Eventually(agent.Tools).WithArguments(ctx).Should(ConsistOf("get_deal", "echo"))
	}

	check := func() {
		for _, agent := range t.atEachGateway(agent) {
			Expect(agent.Request(ctx, "tools/list", "")).To(And(ContainSubstring(acceptedText), Not(ContainSubstring("delete_deal"))))
			Expect(agent.Call(ctx, "get_deal", deal)).To(beAnswered())
			Expect(agent.Call(ctx, "delete_deal", deal)).To(beRefused("ToolWithheld", ""))
		}
	}
	t.afterEachStep(check)
	t.afterUpgrade(func() {
		By("changing another tool, so that the status is one that the new operator wrote")
		later := t.change("echo", "Return the arguments, and keep a copy.")
		Expect(t.drift()).To(ConsistOf(open, later))
		check()
		Expect(t.server.Count("delete_deal")).To(BeZero())

		By("accepting the digest that the last release showed")
		t.accept(open)
		Eventually(agent.Call).WithArguments(ctx, "delete_deal", deal).Should(beAnswered())
	})
})

var _ = upgradeCase("still matches a catalog's digest under Pinned", func(t *tenant) {
	digest := must(t.system.ReadyServer(ctx, t.namespace, "crm")).Status.Digest
	pinned := fmt.Sprintf("  drift: {policy: Pinned, accept: [{digest: %q}]}", digest)
	t.apply(t.server.Manifest("crm") + pinned)
	agent := t.bind("{name: get_deal}")

	t.afterEachStep(func() {
		for _, agent := range t.atEachGateway(agent) {
			Expect(agent.Call(ctx, "get_deal", deal)).To(beAnswered())
		}
	})
	t.afterUpgrade(func() {
		By("applying the same manifest under another name, which has no stored pins")
		t.apply(t.server.Manifest("copy") + pinned)
		Expect(t.system.ReadyServer(ctx, t.namespace, "copy")).To(HaveField("Status", And(HaveField("Digest", digest), HaveField("Drift", BeEmpty()))))
	})
})

// change is one entry of a server's drift.
type change struct{ tool, digest string }

func (t *tenant) drift() (changes []change) {
	var server v1alpha1.MCPServer
	t.get("crm", &server)
	for _, entry := range server.Status.Drift {
		changes = append(changes, change{entry.Tool, entry.Digest})
	}
	return changes
}

// change gives a tool a new description, and waits until the operator reports it.
func (t *tenant) change(tool, description string) change {
	GinkgoHelper()
	t.server.Describe(tool, description)
	var changes []change
	Eventually(func() []change {
		changes = slices.DeleteFunc(t.drift(), func(c change) bool { return c.tool != tool })
		return changes
	}).Should(HaveLen(1))
	return changes[0]
}

func (t *tenant) accept(c change) {
	GinkgoHelper()
	t.apply(t.server.Manifest("crm") + fmt.Sprintf("  drift: {accept: [{tool: %s, digest: %q}]}", c.tool, c.digest))
}
