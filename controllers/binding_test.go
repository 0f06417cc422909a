package controllers_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/test/crm"
)

const reader = "servers: [{name: crm, tools: [{name: get_deal}]}]"

func (t *tenant) token(secret string) string {
	return string(t.secret(secret).Data[credential.TokenKey])
}

var _ = Describe("A ToolBinding", func() {
	var (
		t        *tenant
		upstream *crm.Server
	)
	BeforeEach(func() {
		t, upstream = newTenant(), startCRM(crm.Options{})
		t.apply(upstream.Manifest("crm"))
		t.readyServer("crm")
	})
	gone := func(secret string) {
		GinkgoHelper()
		Eventually(func() error { return t.get(secret, &corev1.Secret{}) }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	}

	It("becomes Ready with two writes: its Secret and its status", func() {
		before := len(t.settle())
		t.apply(bindingManifest("desk, labels: {team: sales}",
			"servers: [{name: crm, tools: [{name: get_deal, as: read}, {name: update_deal, requireApproval: {}}]}]"))
		binding := t.readyBinding("desk")
		Expect(t.settle()[before:]).To(ConsistOf(HaveSuffix("/secrets\n"), HaveSuffix("/toolbindings/desk/status\n")))

		Expect(binding.Status.URL).To(Equal(gatewayURL + "/mcp/" + t.namespace + "/desk"))
		Expect(binding.Status.Tools).To(Equal([]v1alpha1.ServedTool{
			{Name: "read", Server: "crm", UpstreamName: "get_deal"},
			{Name: "update_deal", Server: "crm", UpstreamName: "update_deal", Gated: true},
		}))
		secret := t.secret(binding.Status.SecretName)
		Expect(string(secret.Data[credential.URLKey])).To(Equal(binding.Status.URL))
		Expect(metav1.IsControlledBy(secret, binding)).To(BeTrue())
		Expect(secret.Labels).NotTo(HaveKey("team"))
	})

	It("can be applied before its server, and follows the server's health", func() {
		t.apply(bindingManifest("early", "servers: [{name: later, tools: [{name: get_deal}]}]"))
		t.binding("early", inProgress, v1alpha1.ReasonServerNotFound, "later")
		t.apply(upstream.Manifest("later"))
		t.readyBinding("early")
		t.settle()
		upstream.Close()
		Expect(t.binding("early", inProgress, v1alpha1.ReasonServerNotReady).Status.Tools).To(HaveLen(1))
	})

	It("names a misspelt tool and the near miss, serves the rest, and heals", func() {
		const spec = "servers: [{name: crm, tools: [{name: get_deal}, {name: %s, requireApproval: {}}]}]"
		t.apply(bindingManifest("desk", fmt.Sprintf(spec, "update_dael")))
		binding := t.binding("desk", failed, v1alpha1.ReasonToolNotFound, "update_dael", "update_deal")
		Expect(binding.Status.Tools).To(ConsistOf(HaveField("Name", "get_deal")))
		Eventually(t.events).WithArguments(v1alpha1.ReasonToolNotFound).Should(HaveLen(1))
		t.apply(bindingManifest("desk", fmt.Sprintf(spec, "update_deal")))
		Expect(t.readyBinding("desk").Status.Withheld).To(BeEmpty())
	})

	It("withholds a tool whose expression is bad, and heals", func() {
		const spec = "servers: [{name: crm, tools: [{name: update_deal, requireApproval: {when: %q}}]}]"
		t.apply(bindingManifest("desk", fmt.Sprintf(spec, "arg.stage == 'won'")))
		binding := t.binding("desk", failed, v1alpha1.ReasonInvalidExpression, "requireApproval.when", "'arg'")
		Expect(binding.Status.Withheld).To(ConsistOf(HaveField("Name", "update_deal")))
		t.apply(bindingManifest("desk", fmt.Sprintf(spec, "args.stage == 'won'")))
		t.readyBinding("desk")
	})

	It("waits for the Secret of an injection", func() {
		t.apply(bindingManifest("desk",
			"servers: [{name: crm, tools: [{name: update_deal, inject: [{argument: token, secretKeyRef: {name: key, key: token}}]}]}]"))
		t.binding("desk", inProgress, v1alpha1.ReasonSecretNotFound, `"key"`)
		t.apply(secretManifest("key", labelled, "token", "injected"))
		t.readyBinding("desk")
	})

	It("follows the consent of a server in another namespace", func() {
		guest := newTenant()
		t.apply(upstream.Manifest("crm") + "  allowedNamespaces: {from: Selector, selector: {matchLabels: {crm: allowed}}}\n")
		guest.apply(bindingManifest("desk", "servers: [{name: crm, namespace: "+t.namespace+", tools: [{name: get_deal}]}]"))
		guest.binding("desk", inProgress, v1alpha1.ReasonServerNotFound)
		namespace := &corev1.Namespace{Name: guest.namespace}
		t.patch(namespace, `{"metadata":{"labels":{"crm":"allowed"}}}`)
		guest.readyBinding("desk")
		t.patch(namespace, `{"metadata":{"labels":{"crm":null}}}`)
		Expect(guest.binding("desk", inProgress, v1alpha1.ReasonServerNotFound).Status.Tools).To(BeEmpty())
	})

	It("gets a new token when its Secret is deleted, when it is made again, and at half life", func() {
		t.apply(bindingManifest("desk", reader))
		changes := func(cause func()) {
			GinkgoHelper()
			t.readyBinding("desk")
			old := t.token("desk-mcp")
			cause()
			Eventually(t.token).WithArguments("desk-mcp").ShouldNot(Equal(old))
		}
		changes(func() { t.delete(t.secret("desk-mcp")) })
		changes(func() {
			t.delete(t.readyBinding("desk"))
			t.apply(bindingManifest("desk", reader+", credential: {lifetime: 2s}"))
		})
		changes(func() {})
	})

	It("removes a Secret that was renamed or dropped", func() {
		t.apply(bindingManifest("desk", reader))
		t.secret("desk-mcp")
		t.apply(bindingManifest("desk", reader+", credential: {secretName: renamed}"))
		Expect(t.readyBinding("desk").Status.SecretName).To(Equal("renamed"))
		gone("desk-mcp")
		t.apply(bindingManifest("desk", reader+", subjects: [{kind: ServiceAccount, name: agent}]"))
		Expect(t.readyBinding("desk").Status.SecretName).To(BeEmpty())
		gone("renamed")
	})

	It("never takes a Secret that is someone else's", func() {
		t.apply(secretManifest("desk-mcp", unlabelled, "token", "theirs"), bindingManifest("desk", reader))
		Expect(t.binding("desk", failed, v1alpha1.ReasonNameTaken, "desk-mcp", "secretName").Status.SecretName).To(BeEmpty())
		t.apply(bindingManifest("desk", reader+", credential: {secretName: ours}"))
		t.readyBinding("desk")
		Expect(t.token("desk-mcp")).To(Equal("theirs"))

		By("nor another binding's")
		ours := t.token("ours")
		t.apply(bindingManifest("other", reader+", credential: {secretName: ours}"))
		t.binding("other", failed, v1alpha1.ReasonNameTaken)
		Expect(t.token("ours")).To(Equal(ours))
	})

	It("says when it is disabled", func() {
		t.apply(bindingManifest("desk", reader+", disabled: true"))
		t.binding("desk", failed, v1alpha1.ReasonDisabled)
	})
})
