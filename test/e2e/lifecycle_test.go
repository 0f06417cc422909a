//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Toolbind installed by", func() {
	for _, i := range installers() {
		Describe(i.name, Ordered, func() { lifecycle(i) })
	}
})

func lifecycle(i installer) {
	BeforeAll(func() {
		// Before any cleanup is registered, so that a namespace in use is never deleted.
		Expect(kubectl("get", "namespace", namespace, i.namespace, "--ignore-not-found")).To(BeEmpty())
		DeferCleanup(func() {
			i.uninstall()
			kubectl("delete", "namespace", namespace, i.namespace, "--ignore-not-found")
			kubectl("delete", "-k", "config/crd", "--ignore-not-found")
		})
		tenant("apply", "-f", "test/e2e/testdata/workloads.yaml")
		i.install()
		i.awaitRollout()
		tenant("apply", "-f", "test/e2e/testdata/tools.yaml")
		tenant("wait", "--for", "condition=Ready", "--timeout", "5m", "tbbinding/projected", "tbbinding/issued", "pod/agent")
	})

	JustAfterEach(func() {
		if CurrentSpecReport().Failed() {
			describeCluster(i.namespace)
		}
		Expect(kubectl("--namespace", i.namespace, "get", "pods", "-o", "jsonpath={..restartCount}")).
			To(Equal("0 0 0"), "a container restarted")
	})

	It("lets a Pod with a projected token call a server behind a Service", func() {
		Expect(call("projected", "record", `{"id":"first"}`)).To(HaveField("IsError", false))
		Expect(ledger()).To(Equal(map[string]int{"first": 1}))
	})

	It("hosts a stdio server from npm", func() {
		Expect(echo()).To(HaveField("Content", ConsistOf(HaveField("Text", "Echo: hello"))))
	})

	It("sends a gated call once, after it is approved", func() {
		approveAndSpend("projected", "rent", ask("projected", "rent"))
	})

	It("fails no call and repeats none while the gateways restart", func(ctx SpecContext) {
		before := i.pods()
		underLoad(ctx, func() {
			kubectl("--namespace", i.namespace, "rollout", "restart", "deployment/toolbind-gateway")
			i.awaitRollout()
		})
		Expect(i.pods()).NotTo(ContainElement(And(ContainSubstring("gateway"), BeElementOf(before))))
	})

	It("keeps tokens and open requests across an upgrade", func() {
		request := ask("issued", "deposit")
		i.upgrade()
		i.awaitRollout()
		Expect(kubectl("--namespace", i.namespace, "exec", "deployment/toolbind-gateway", "--", "/toolbind", "--version")).
			To(ContainSubstring("e2e-next"))
		approveAndSpend("issued", "deposit", request)

		Eventually(func() string {
			return field("deployment/everything-stdio", ".spec.template.spec.initContainers[*].image")
		}).
			Should(Equal("toolbind:e2e-next"))
		tenant("rollout", "status", "deployment/everything-stdio", "--timeout", "5m")
		Eventually(echo).Should(HaveField("IsError", false))
	})

	It("removes what a deleted binding owned except its counts, and refuses its token", func() {
		url := field("tbbinding/issued", ".status.url")
		belongings := belongingsOf(field("tbbinding/issued", ".metadata.uid"))
		Expect(belongings).To(ContainElements("Secret/issued-mcp", HavePrefix("ApprovalRequest/"), HavePrefix("ConfigMap/toolbind-result-")))
		counter := slices.IndexFunc(belongings, func(name string) bool { return strings.HasPrefix(name, "ConfigMap/issued-budget-") })
		Expect(counter).NotTo(Equal(-1))

		tenant("delete", "tbbinding/issued")
		left := func() string {
			return tenant(append([]string{"get", "--ignore-not-found", "-o", "name"}, belongings...)...)
		}
		Eventually(left).Should(Equal(strings.ToLower(belongings[counter])))
		Consistently(left, 5*time.Second).Should(Equal(strings.ToLower(belongings[counter])))
		Expect(callURL(url, "pay", `{"id":"late"}`)).Error().To(MatchError(ContainSubstring("Unauthorized")))
	})

	It("keeps users' resources when uninstalled, and serves them when installed again", func() {
		resources := tenant("get", "toolbind", "-o", "name")
		i.uninstall()
		Eventually(i.pods).Should(BeEmpty())
		Expect(kubectl("get", "--all-namespaces", "-o", "name",
			"clusterroles,clusterrolebindings,roles,mutatingwebhookconfigurations,validatingadmissionpolicies,services")).
			NotTo(ContainSubstring("/toolbind"))
		Expect(tenant("get", "toolbind", "-o", "name")).To(Equal(resources))

		i.upgrade()
		i.awaitRollout()
		approveAndSpend("projected", "refund", ask("projected", "refund"))
	})
}

func echo() (result, error) { return call("projected", "echo", `{"message":"hello"}`) }

func pay(binding, id string) (result, error) {
	return call(binding, "pay", fmt.Sprintf(`{"id":%q}`, id))
}

// ask makes a gated call and returns its request.
func ask(binding, id string) string {
	GinkgoHelper()
	r, err := pay(binding, id)
	Expect(err).NotTo(HaveOccurred())
	Expect(r.Meta.Outcome).To(Equal("ApprovalPending"), "%+v", r)
	return "tbapproval/" + r.Meta.Approval
}

func approveAndSpend(binding, id, request string) {
	GinkgoHelper()
	Expect(ledger()).NotTo(HaveKey(id))
	tenant("patch", request, "--as", "alice", "--type", "merge", "-p", `{"spec":{"decision":"Approved"}}`)
	Eventually(pay).WithArguments(binding, id).Should(HaveField("IsError", false))
	Expect(ledger()).To(HaveKeyWithValue(id, 1))
	Expect(field(request, ".spec.decidedBy")).To(Equal("alice"))
	Eventually(field).WithArguments(request, ".status.phase").Should(Equal("Succeeded"))
}

// underLoad checks that every call made during action succeeded, and arrived once.
func underLoad(ctx context.Context, action func()) {
	GinkgoHelper()
	url := field("tbbinding/projected", ".status.url")
	agent := command(ctx, "kubectl", "--namespace", namespace, "exec", "--stdin", "agent", "--", "/workload", "load", url)
	agent.Stderr = GinkgoWriter
	stop, err := agent.StdinPipe()
	Expect(err).NotTo(HaveOccurred())
	pipe, err := agent.StdoutPipe()
	Expect(err).NotTo(HaveOccurred())
	Expect(agent.Start()).To(Succeed())
	stdout := bufio.NewReader(pipe)
	Expect(stdout.ReadString('\n')).To(Equal("connected\n"))

	action()

	Expect(stop.Close()).To(Succeed())
	var report struct{ Succeeded, Failed []string }
	Expect(json.NewDecoder(stdout).Decode(&report)).To(Succeed())
	Expect(agent.Wait()).To(Succeed())
	AddReportEntry("calls", fmt.Sprintf("%d succeeded, %d failed", len(report.Succeeded), len(report.Failed)))
	Expect(report.Failed).To(BeEmpty())
	Expect(report.Succeeded).NotTo(BeEmpty())
	arrived := ledger()
	for _, id := range report.Succeeded {
		Expect(arrived[id]).To(Equal(1), "arrivals of %s", id)
	}
}

// belongingsOf returns what an object owns, directly or not, as kind/name.
func belongingsOf(uid string) []string {
	GinkgoHelper()
	owned := fmt.Sprintf(`jsonpath={range .items[?(@.metadata.ownerReferences[0].uid==%q)]}{.kind}/{.metadata.name} {.metadata.uid}{"\n"}{end}`, uid)
	var belongings []string
	for line := range strings.Lines(tenant("get", "secrets,configmaps,tbapproval", "-o", owned)) {
		name, uid, _ := strings.Cut(strings.TrimSpace(line), " ")
		belongings = append(append(belongings, name), belongingsOf(uid)...)
	}
	return belongings
}
