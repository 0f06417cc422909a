package controllers_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
)

// callWebhook shakes hands with a webhook as the API server would.
func callWebhook(address string) error {
	var configuration admissionregistrationv1.MutatingWebhookConfiguration
	Expect(home().get("toolbind", &configuration)).To(Succeed())
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(configuration.Webhooks[0].ClientConfig.CABundle)
	connection, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots, ServerName: testenv.WebhookHost})
	if err != nil {
		return err
	}
	return connection.Close()
}

var _ = Describe("The operator", func() {
	var t *tenant
	BeforeEach(func() { t = newTenant() })

	It("writes nothing for settled objects, through new listings and a change of leader", func() {
		upstream := startCRM(crm.Options{Revision: "2025-11-25"})
		listings := countListings(upstream, nil)
		t.apply(upstream.Manifest("crm"), upstream.Manifest("pinned")+"  drift: {policy: Pinned}\n", upstream.Manifest("twin"),
			serverManifest("files", fullStdio), bindingManifest("desk", reader),
			bindingManifest("both", `servers: [{name: crm, tools: [{name: "*"}]}, {name: twin, tools: [{name: "*"}]}]`),
			bindingManifest("waiting", "servers: [{name: absent}]"))
		t.readyBinding("desk")
		t.readyBinding("both")
		t.readyServer("pinned")
		t.server("files", inProgress, v1alpha1.ReasonPodNotReady)
		writes := t.settle()
		listedAgain := func(cause func()) {
			GinkgoHelper()
			before := listings.Load()
			cause()
			Eventually(listings.Load).Should(BeNumerically(">=", before+3))
		}
		listedAgain(func() { upstream.Describe("echo", "") })
		Consistently(t.writes).Should(Equal(writes))

		By("running a second replica, which serves the webhook and leaves the rest to the leader")
		webhook := must(testenv.FreeAddress())
		standby := startOperator(cluster.Operator, "--webhook-address", webhook)
		Expect(callWebhook(webhook)).To(Succeed())
		Consistently(listings.Load).Should(Equal(listings.Load()))
		withoutOperator(func() {
			defer standby.stop()
			listedAgain(func() { upstream.Describe("echo", "") })
			Consistently(standby.writes.with, 3*time.Second).WithArguments(t.namespace).Should(BeEmpty())
		})
	})

	It("replaces the webhook's certificate when its Secret is emptied", func() {
		Expect(callWebhook(cluster.WebhookAddress)).To(Succeed())
		secret := home().secret("toolbind-webhook-cert")
		old := string(secret.Data["ca.crt"])
		runbook("kubectl patch secret toolbind-webhook-cert")
		Eventually(func() string { return string(home().secret(secret.Name).Data["ca.crt"]) }).ShouldNot(BeElementOf("", old))
		Eventually(callWebhook).WithArguments(cluster.WebhookAddress).Should(Succeed())
	})

	It("has metrics for what exists now", func() {
		upstream := startCRM(crm.Options{})
		t.apply(upstream.Manifest("crm")+"  drift: {policy: Pinned}\n", bindingManifest("desk", reader))
		scrape := func() (string, error) { return fetch("http://" + operator.metrics + "/metrics") }
		Eventually(scrape).Should(And(
			ContainSubstring(`toolbind_server_ready{namespace=%q,server="crm"} 1`, t.namespace),
			ContainSubstring(`toolbind_server_drifted_tools{namespace=%q,server="crm"} 7`, t.namespace),
			ContainSubstring(`toolbind_binding_ready{binding="desk",namespace=%q} 0`, t.namespace)))
		t.delete(t.readyServer("crm"))
		Eventually(scrape).ShouldNot(ContainSubstring(`namespace=%q,server="crm"`, t.namespace))
	})

	It("sends nothing to a private address that was not allowed", func() {
		var requests atomic.Int32
		url := serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
		withoutOperator(func() {
			defer startOperator(cluster.Operator, "--allow-destinations=").stop()
			t.apply(serverManifest("local", fmt.Sprintf("http: {url: %q}", url)))
			server := t.server("local", failed, v1alpha1.ReasonDestinationRefused, "--allow-destinations")
			Expect(requests.Load()).To(BeZero())
			t.delete(server)
		})
	})

	It("works with Roles in the watched namespaces, and sees no others", func() {
		second, outside := newTenant(), newTenant()
		identity := must(cluster.Confined(t.ctx, "toolbind-operator", t.namespace, second.namespace))
		withoutOperator(func() {
			confined := startOperator(identity, "--watch-namespaces", t.namespace+", "+second.namespace)
			defer confined.stop()
			manifest := startCRM(crm.Options{}).Manifest("crm") + "  allowedNamespaces: {from: All}\n"
			outside.apply(manifest)
			t.apply(manifest, serverManifest("files", plainStdio))
			const foreign = "servers: [{name: crm, namespace: %s, tools: [{name: get_deal}]}]"
			second.apply(bindingManifest("inside", fmt.Sprintf(foreign, t.namespace)), bindingManifest("beyond", fmt.Sprintf(foreign, outside.namespace)))

			second.readyBinding("inside")
			second.binding("beyond", inProgress, v1alpha1.ReasonServerNotFound)
			t.server("files", inProgress, v1alpha1.ReasonPodNotReady, "waiting")
			Expect(confined.writes.with(outside.namespace)).To(BeEmpty())
			Expect(confined.refusals.with("")).To(BeEmpty())
		})
	})
})
