package controllers_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/test/crm"
)

var _ = Describe("After a restore", func() {
	var t *tenant
	BeforeEach(func() { t = newTenant() })

	It("a stdio server adopts its workload, which keeps nothing that the spec does not say", func() {
		t.apply(serverManifest("files", fullStdio))
		t.server("files", inProgress, v1alpha1.ReasonPodNotReady)
		t.patch(&appsv1.Deployment{ObjectMeta: t.meta("files-stdio")}, `{"spec":{"template":{"spec":{"hostname":"stray"}}}}`)
		backup := t.moveToNewCluster()
		t.restore(backup, "Deployment", "Service", "NetworkPolicy")
		deployment := &appsv1.Deployment{}
		workload, uids := []client.Object{deployment, &corev1.Service{}, &networkingv1.NetworkPolicy{}}, []any{}
		for _, object := range workload {
			Expect(t.get("files-stdio", object)).To(Succeed())
			uids = append(uids, object.GetUID())
		}
		t.restore(backup)
		server := t.server("files", inProgress, v1alpha1.ReasonPodNotReady, "waiting")
		for i, object := range workload {
			Expect(t.get("files-stdio", object)).To(Succeed())
			Expect(metav1.IsControlledBy(object, server)).To(BeTrue())
			Expect(object.GetUID()).To(Equal(uids[i]))
		}
		Expect(deployment.Spec.Template.Spec.Hostname).To(BeEmpty())

		t.patch(server, `{"spec":{"stdio":{"env":null,"volumes":null,"volumeMounts":null}}}`)
		t.server("files", inProgress, v1alpha1.ReasonPodNotReady, "waiting")
		deployment = &appsv1.Deployment{}
		Expect(t.get("files-stdio", deployment)).To(Succeed())
		Expect(deployment.Spec.Template.Spec.Volumes).To(HaveLen(2))
		Expect(deployment.Spec.Template.Spec.Containers[0].Env).To(ConsistOf(HaveField("Name", "HOME")))
		writes := t.settle()
		Consistently(t.writes).Should(Equal(writes))
	})

	DescribeTable("a stdio server leaves alone a Service", func(metadata, selector string) {
		t.apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: files-stdio, %s}, spec: {ports: [{port: 80}], selector: %s}}`, metadata, selector),
			serverManifest("files", plainStdio))
		t.server("files", failed, v1alpha1.ReasonNameTaken, `Service "files-stdio"`)
		Expect(operator.writes.with(t.namespace + "/services")).To(BeEmpty())
	},
		Entry("without Toolbind's label", "labels: {}", "{toolbind.dev/bridge: files-stdio}"),
		Entry("of other Pods", "labels: {toolbind.dev/bridge: files-stdio}", "{app: theirs}"),
		Entry("with another owner", "labels: {toolbind.dev/bridge: files-stdio}, ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}]",
			"{toolbind.dev/bridge: files-stdio}"),
	)

	It("a binding replaces the token of its issued Secret", func() {
		t.apply(startCRM(crm.Options{}).Manifest("crm"), bindingManifest("desk", reader))
		t.readyBinding("desk")
		old := t.token("desk-mcp")
		t.restore(t.moveToNewCluster())
		binding := t.readyBinding("desk")
		Expect(t.token("desk-mcp")).NotTo(Equal(old))
		Expect(metav1.IsControlledBy(t.secret("desk-mcp"), binding)).To(BeTrue())
	})

	It("a server whose status came back too owns the catalog that this names, and nobody else's ConfigMap", func() {
		t.apply(startCRM(crm.Options{}).Manifest("crm"))
		status := t.readyServer("crm").Status
		const theirs = "crm-catalog-0123456789abcdef"
		withoutOperator(func() {
			backup := t.backup()
			t.wipe()
			t.restore(backup)
			t.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + theirs + `, labels: {toolbind.dev/catalog: x}}}`)
			server := &v1alpha1.MCPServer{}
			Expect(t.get("crm", server)).To(Succeed())
			server.Status = status
			Expect(cluster.Client.Status().Update(t.ctx, server)).To(Succeed())
		})
		Eventually(t.configMaps).WithArguments(catalog.Label).Should(ConsistOf(
			And(HaveField("Name", status.Catalog.ConfigMaps[0]), HaveField("OwnerReferences", v1alpha1.OwnedBy("MCPServer", t.readyServer("crm")))),
			And(HaveField("Name", theirs), HaveField("OwnerReferences", BeEmpty()))))
		t.settle()
		Expect(operator.writes.with(theirs)).To(BeEmpty())
	})

	Describe("a name that a second server has since begun to offer", func() {
		manifest := bindingManifest("desk", `servers: [{name: first, tools: [{name: "*"}]}, {name: second, tools: [{name: "*"}]}]`)
		serverOf := func(name string) string {
			for _, tool := range t.readyBinding("desk").Status.Tools {
				if tool.Name == name {
					return tool.Server
				}
			}
			return ""
		}
		BeforeEach(func() {
			first, second := startCRM(crm.Options{}), startCRM(crm.Options{})
			second.Describe("pay", "Pay an invoice.")
			t.apply(first.Manifest("first")+"  drift: {policy: Follow}\n", second.Manifest("second"), manifest)
			Expect(serverOf("pay")).To(Equal("second"))
			first.Describe("pay", "Pay a stranger.")
			Eventually(serverOf).WithArguments("first_pay").Should(Equal("first"))
		})

		DescribeTable("stays with its tool", func(lose func()) {
			lose()
			Expect(serverOf("pay")).To(Equal("second"))
			Expect(serverOf("first_pay")).To(Equal("first"))
			Eventually(t.localRecords).Should(HaveLen(3))
		},
			Entry("when the binding is made again", func() { t.prune(t.readyBinding("desk")); t.apply(manifest) }),
			Entry("when the namespace is made again from Git alone", func() {
				backup := t.backup()
				t.wipe()
				t.restore(backup, "MCPServer", "ToolBinding")
			}),
			Entry("in a new cluster", func() { t.restore(t.moveToNewCluster()) }),
		)

		It("goes back, with a warning, when the record comes after the binding", func() {
			backup := t.moveToNewCluster()
			t.restore(backup, "MCPServer", "ToolBinding")
			Expect(serverOf("pay")).To(Equal("first"))
			t.restore(backup)
			Eventually(serverOf).WithArguments("pay").Should(Equal("second"))
			Expect(serverOf("first_pay")).To(Equal("first"))
			Expect(serverOf("second_pay")).To(BeEmpty())
			Eventually(t.events).WithArguments("NamesRestored").Should(ConsistOf(ContainSubstring(`["pay"]`)))
		})
	})
})

var _ = Describe("What a deleted object leaves", func() {
	It("is kept for 30 days, counted again once it has been used, and then deleted", func() {
		t := newTenant()
		manifests := []string{startCRM(crm.Options{}).Manifest("crm"), bindingManifest("desk", reader)}
		left := func() []corev1.ConfigMap {
			return slices.Concat(t.localRecords(), t.centralRecords(), t.configMaps(budget.Label), t.configMaps(catalog.Label))
		}
		age := func(by time.Duration) {
			for _, configMap := range left() {
				t.patch(&configMap, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, unusedSince, time.Now().Add(-by).Format(time.RFC3339)))
			}
		}
		t.apply(manifests...)
		t.readyBinding("desk")
		t.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: desk-budget-0123abcd-w, labels: {toolbind.dev/budget: "true"}},
    data: {counters.json: '{"version":1}'}}`)
		Eventually(t.configMaps).WithArguments(budget.Label).Should(ConsistOf(HaveField("OwnerReferences", HaveLen(2))))
		backup := t.backup()
		t.wipe()
		t.restore(backup, "ConfigMap")
		Eventually(left).Should(And(HaveLen(4), HaveEach(beUnused())))
		age(29 * 24 * time.Hour)
		Consistently(left).Should(HaveLen(4))

		t.apply(manifests...)
		binding := t.readyBinding("desk")
		Eventually(left).Should(And(HaveLen(4), HaveEach(Not(beUnused()))))
		age(31 * 24 * time.Hour)
		Eventually(left).Should(And(HaveLen(4), ContainElement(Not(beUnused()))))
		Consistently(left).Should(HaveLen(4))

		t.prune(binding)
		t.prune(t.readyServer("crm"))
		Eventually(left).Should(And(HaveLen(3), HaveEach(beUnused())))
		age(30 * 24 * time.Hour)
		Eventually(left).Should(BeEmpty())
	})
})
