package system_test

import (
	"fmt"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
)

var _ = Describe("A confined gateway", func() {
	DescribeTable("sends an approved call of a binding that also names a server", func(elsewhere func() string) {
		outside := elsewhere()
		name := "beyond-" + ns
		Expect(system.Apply(ctx, outside, server.Manifest(name)+"  allowedNamespaces: {from: All}\n")).To(Succeed())
		DeferCleanup(system.Client.Delete, ctx, must(system.ReadyServer(ctx, outside, name)))
		agent := bind(fmt.Sprintf("%s, {name: %s, namespace: %s, tools: [{name: echo}]}", gated, name, outside), noHold)

		kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		Expect(testenv.WriteKubeconfig(must(system.Confined(ctx, "toolbind-gateway", ns)), kubeconfig)).To(Succeed())
		agent = agent.Via(extraGateway("--watch-namespaces="+ns, "--kubeconfig="+kubeconfig))
		Expect(agent.Tools(ctx)).To(ConsistOf("get_deal", "update_deal"))
		decide(open(agent, winDeal), v1alpha1.DecisionApproved, "")
		Expect(collect(agent, winDeal)).To(beAnswered())
		Expect(server.Count("update_deal")).To(Equal(1))
	},
		Entry("in an unwatched namespace", func() string { return must(system.NewNamespace(ctx, "outside")) }),
		Entry("in Toolbind's own namespace", func() string { return testenv.Namespace }),
	)
})
