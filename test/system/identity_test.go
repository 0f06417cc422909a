package system_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/seal"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

const (
	operators = `runTokens: {users: ["operator-*"]}`
	asUser    = `{name: crm, inject: [{argument: token, from: User}],
    tools: [{name: crm_search}, {name: get_deal}, {name: update_deal, requireApproval: {}}]}`
)

var _ = Describe("An issued token", func() {
	It("shows a binding's tools and no others, and never goes upstream", func() {
		agent := bind(reader)
		Expect(agent.Tools(ctx)).To(ConsistOf("crm_search", "get_deal"))
		unbound, unknown := failure(agent.Call(ctx, "update_deal", winDeal)), failure(agent.Call(ctx, "no_such_tool", winDeal))
		Expect(unbound).To(MatchError(strings.ReplaceAll(unknown.Error(), "no_such_tool", "update_deal")))
		Expect(call(agent, "get_deal", readDeal)).To(beAnswered())
		Expect(server.Calls("")).To(ConsistOf(HaveField("Header", Not(HaveKey("Authorization")))))
	})

	It("opens no other binding, and nor does its run token", func() {
		agent := bind(reader)
		apply(binding("other", reader))
		other := agentOf("other")
		for _, token := range []string{agent.Token, must(agent.Mint(ctx, "{}")).Token, "", "nonsense"} {
			Expect(failure(stack.Agent{URL: other.URL, Token: token}.Tools(ctx))).To(beStatus(http.StatusUnauthorized))
		}
	})

	It("is renewed at half life, and the old one holds until its own end", func() {
		first := bind(reader, "credential: {lifetime: 8s}")
		Eventually(func() string { return issued("agent").Token }).ShouldNot(Equal(first.Token))
		second := issued("agent")
		Eventually(status(second)).Should(Equal(http.StatusOK))
		Expect(status(first)()).To(Equal(http.StatusOK))
		Eventually(status(first)).Should(Equal(http.StatusUnauthorized))
		Expect(status(second)()).To(Equal(http.StatusOK))
	})

	It("is revoked, with its run tokens, by deleting its Secret, even with the operator down", func() {
		agent := bind(reader)
		run := must(agent.Mint(ctx, `{"run":"r1"}`))
		system.Operator.Kill()
		DeferCleanup(func() {
			Expect(system.Operator.Start(ctx)).To(Succeed())
			Expect(call(agentOf("agent"), "get_deal", readDeal)).To(beAnswered())
			Expect(status(agent)()).To(Equal(http.StatusUnauthorized))
			Expect(status(run)()).To(Equal(http.StatusUnauthorized))
		})
		Expect(call(run, "get_deal", readDeal)).To(beAnswered())
		By("first orphaning it, so that only its name leads to the binding")
		must(system.Kubectl(ctx, "-n", ns, "patch", "secret", "agent-mcp", "--type=merge", "-p", `{"metadata":{"ownerReferences":null}}`).Output())
		revoke("agent")
		for _, caller := range append(everywhere(agent), everywhere(run)...) {
			Eventually(status(caller)).Should(Equal(http.StatusUnauthorized))
		}
	})
})

var _ = Describe("A run token", func() {
	It("sets the injected user, whatever the model says", func() {
		agent := bind(asUser, operators)
		for _, operator := range []string{"operator-A", "operator-B"} {
			run := must(agent.Mint(ctx, `{"user":"`+operator+`"}`)).Via(system.Gateways[1])
			Expect(call(run, "crm_search", `{"query":"Acme","token":"admin"}`).Structured).To(ContainSubstring(`"acting_as":"` + operator + `"`))
			Expect(call(run, "crm_search", `{"query":"Acme","Token":"admin"}`)).To(beRefused("InvalidArguments"))
		}
		Expect(agent.Request(ctx, "tools/list", "")).NotTo(ContainSubstring(`"token"`))
		Expect(server.Calls("")).To(And(HaveLen(2), HaveEach(HaveField("Arguments", Not(ContainSubstring("admin"))))))
	})

	It("can only narrow", func() {
		agent := bind(reader, operators)
		run := must(agent.Mint(ctx, `{"user":"operator-A","tools":["get_*","update_deal"],"ttl":"3s"}`))
		Expect(run.Tools(ctx)).To(ConsistOf("get_deal"))
		Expect(failure(run.Call(ctx, "crm_search", search))).To(MatchError(ContainSubstring("crm_search")))
		Expect(failure(run.Call(ctx, "update_deal", winDeal))).To(MatchError(ContainSubstring("update_deal")))
		Expect(failure(run.Mint(ctx, "{}"))).To(beStatus(http.StatusForbidden))
		Expect(failure(agent.Mint(ctx, `{"user":"admin"}`))).To(beStatus(http.StatusForbidden))
		Expect(server.Count("")).To(BeZero())
		Eventually(status(run)).Should(Equal(http.StatusUnauthorized))
	})

	It("ends when its user is taken off the list", func() {
		run := must(bind(reader, operators).Mint(ctx, `{"user":"operator-A"}`))
		apply(binding("agent", reader, "runTokens: {users: [operator-B]}"))
		Eventually(status(run)).Should(BeElementOf(http.StatusUnauthorized, http.StatusForbidden))
	})

	It("cannot spend, read or withdraw another operator's approval", func() {
		agent := bind(asUser, operators, noHold)
		a, b := must(agent.Mint(ctx, `{"run":"r1","user":"operator-A"}`)), must(agent.Mint(ctx, `{"run":"r1","user":"operator-B"}`))
		name := open(a, winDeal)
		decide(name, v1alpha1.DecisionApproved, "")
		Expect(open(b, winDeal)).NotTo(Equal(name))
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			Expect(failure(b.Do(ctx, method, "/approvals/"+name, ""))).To(beStatus(http.StatusNotFound))
		}
		Expect(server.Count("")).To(BeZero())

		Expect(collect(a, winDeal)).To(And(beAnswered(), say("operator-A")))
		Expect(call(b, "update_deal", winDeal)).To(And(beRefused("ApprovalPending"), HaveField("Raw", Not(ContainSubstring("operator-A")))))
		Expect(server.Count("")).To(Equal(1))
	})
})

var _ = Describe("A ServiceAccount's token", func() {
	It("opens only a binding that lists it, and only with Toolbind's audience", func() {
		apply(server.Manifest("crm"), binding("agent", asUser, "subjects: [{kind: ServiceAccount, name: listed}]"), binding("other", reader))
		url := must(system.ReadyBinding(ctx, ns, "agent")).Status.URL
		holder := func(account string, audiences ...string) stack.Agent {
			return stack.Agent{URL: url, Token: must(system.Token(ctx, ns, account, audiences...))}
		}
		listed := holder("listed", "toolbind")
		Eventually(calling(listed, "crm_search", search)).Should(say("system:serviceaccount:" + ns + ":listed"))
		Expect(must(listed.Mint(ctx, `{"tools":["get_deal"]}`)).Tools(ctx)).To(ConsistOf("get_deal"))
		Expect(must(bindingStatus()).SecretName).To(BeEmpty())

		refused := BeElementOf(http.StatusUnauthorized, http.StatusForbidden)
		Expect(status(holder("listed"))()).To(refused, "the API server's audience")
		Expect(status(holder("listed", "another"))()).To(refused, "another audience")
		Expect(status(holder("unlisted", "toolbind"))()).To(refused, "an unlisted account")
		Expect(status(stack.Agent{URL: agentOf("other").URL, Token: listed.Token})()).To(refused, "another binding")
	})
})

var _ = Describe("Rotating the keyring", func() {
	It("loses no token, open approval or kept result", func() {
		const loseDeal = `{"deal_id":"D1","stage":"lost"}`
		agent := bind(gated, "approvals: {hold: 0s, replayFor: 1h}")
		old := must(agent.Mint(ctx, `{"run":"r1"}`))
		decide(open(old, loseDeal), v1alpha1.DecisionApproved, "")
		Expect(collect(old, loseDeal)).To(beAnswered())
		pending := open(old, winDeal)

		output, err := system.Kubectl(ctx, "-n", testenv.Namespace, "annotate", "secret", seal.SecretName, seal.RotateAnnotation+"=now").CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))
		activateNewestKey()

		// A gateway that starts now seals with the new key from its first request.
		fresh := extraGateway()
		renewed := must(agent.Via(fresh).Mint(ctx, `{"run":"r1"}`))
		Eventually(status(renewed.Via(system.Gateways[0]))).Should(Equal(http.StatusOK))
		Expect(open(renewed, winDeal)).To(Equal(pending))
		Expect(collect(renewed, loseDeal)).To(And(beAnswered(), HaveField("Replay", true)))
		decide(pending, v1alpha1.DecisionApproved, "")
		Expect(collect(old.Via(fresh), winDeal)).To(beAnswered())
		Expect(server.Count("")).To(Equal(2))
	})
})

// activateNewestKey waits for the operator to add a key, and spares the spec the minute until that key seals.
func activateNewestKey() {
	GinkgoHelper()
	var stored corev1.Secret
	var keyring map[string]any
	Eventually(func(g Gomega) {
		g.Expect(system.Client.Get(ctx, client.ObjectKey{Namespace: testenv.Namespace, Name: seal.SecretName}, &stored)).To(Succeed())
		g.Expect(json.Unmarshal(stored.Data[seal.SecretKey], &keyring)).To(Succeed())
		g.Expect(keyring["keys"]).To(HaveLen(2))
	}).Should(Succeed())
	keyring["keys"].([]any)[1].(map[string]any)["notBefore"] = time.Now()
	stored.Data[seal.SecretKey] = must(json.Marshal(keyring))
	Expect(system.Client.Update(ctx, &stored)).To(Succeed())
}
