package system_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/test/authserver"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

var _ = Describe("A person with company sign-in", func() {
	It("is led to the issuer, and calls as themselves for as long as their group is listed", func() {
		issuer := authserver.Start(GinkgoT(), nil)
		apply(server.Manifest("crm"), binding("agent", asUser, "subjects: [{kind: Group, name: sales}]"))
		path := must(system.ReadyBinding(ctx, ns, "agent")).Path()
		gateway := must(system.NewGateway("gateway-of-" + ns))
		gateway.Args = append(gateway.Args, "--oidc-issuer="+issuer.URL, "--external-url="+gateway.URL)
		DeferCleanup(gateway.Kill)
		Expect(gateway.Start(ctx)).To(Succeed())
		url := gateway.URL + path

		refused, _ := errors.AsType[*stack.StatusError](failure(stack.Agent{URL: url}.Tools(ctx)))
		Expect(refused).To(HaveField("Code", http.StatusUnauthorized))
		challenges := must(oauthex.ParseWWWAuthenticate(refused.Header.Values("WWW-Authenticate")))
		metadata := must(oauthex.GetProtectedResourceMetadata(ctx, challenges[0].Params["resource_metadata"], url, &http.Client{Transport: stack.Agent{}}))
		Expect(metadata.AuthorizationServers).To(ConsistOf(issuer.URL))

		signIn := func(user, audience, group string) stack.Agent {
			return stack.Agent{URL: url, Token: issuer.SignIn(GinkgoT(), user, audience, map[string]any{"groups": []string{group}})}
		}
		ada := signIn("ada@corp.test", metadata.Resource, "sales")
		Eventually(calling(ada, "crm_search", search)).Should(say("ada@corp.test"))
		Expect(status(signIn("bo@corp.test", url, "payroll"))()).To(Equal(http.StatusForbidden))
		Expect(status(signIn("ada@corp.test", url+"-other", "sales"))()).To(Equal(http.StatusUnauthorized))

		issuer.RotateKey(GinkgoT())
		Expect(call(signIn("cy@corp.test", url, "sales"), "crm_search", search)).To(say("cy@corp.test"))
		apply(binding("agent", asUser, "subjects: [{kind: Group, name: payroll}]"))
		Eventually(status(ada)).Should(Equal(http.StatusForbidden))
	})
})

// behindOAuth returns the spec's server, with a client secret and one more field of oauth.
func behindOAuth(more string) string {
	return server.Manifest("crm") + "    auth: {oauth: {clientID: toolbind, clientSecretRef: {name: client, key: token}, scopes: [tools], " + more + "}}\n"
}

var _ = Describe("A server behind OAuth", func() {
	It("is discovered once its issuer is named and its secret is right, and called once for each call across a revocation", func() {
		issuer := authserver.Start(GinkgoT(), nil, authserver.Client{ID: "toolbind", Secret: "right"})
		server = startCRM(crm.Options{Wrap: issuer.Protect})
		apply(secret("client", "wrong"), binding("agent", reader), behindOAuth(""))
		line := fmt.Sprintf("issuer: %q", issuer.URL)
		Eventually(serverStatus).Should(beNotReady("Unauthorized", line))
		Expect(issuer.Grants.Load() + issuer.Refusals.Load()).To(BeZero())
		apply(behindOAuth(line))
		Eventually(serverStatus).Should(beNotReady("Unauthorized", "invalid_client"))

		apply(secret("client", "right\n"))
		agent := agentOf("agent")
		Expect(callAtOnce(20, agent, "get_deal", readDeal)()).To(HaveEach(beAnswered()))
		issuer.RevokeAll()
		Expect(callAtOnce(20, agent, "get_deal", readDeal)()).To(HaveEach(beAnswered()))
		Expect(server.Count("get_deal")).To(Equal(40))
		Expect(issuer.Grants.Load()).To(BeNumerically("<=", 2*len(system.Processes())+1),
			"one token for each process, twice, and one more when the operator has pinned the issuer")
	})

	It("keeps to its first issuer, even in a new process", func(ctx SpecContext) {
		client := authserver.Client{ID: "toolbind", Secret: "right"}
		first, rogue := authserver.Start(GinkgoT(), nil, client), authserver.Start(GinkgoT(), nil, client)
		var turned atomic.Bool
		server = startCRM(crm.Options{Wrap: func(next http.Handler) http.Handler {
			issuers := map[bool]http.Handler{false: first.Protect(next), true: rogue.Protect(next)}
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { issuers[turned.Load()].ServeHTTP(w, r) })
		}})
		apply(secret("client", "right"), binding("agent", reader), behindOAuth("issuer: "+first.URL))
		agent := agentOf("agent")
		apply(behindOAuth(""))

		turned.Store(true)
		Expect(system.Operator.Restart(ctx)).To(Succeed())
		Eventually(serverStatus).Should(beNotReady("Unauthorized", "now names the issuer"))
		Expect(call(agent, "get_deal", readDeal)).To(HaveField("Outcome", "Unavailable"))
		Expect(rogue.Grants.Load() + rogue.Refusals.Load()).To(BeZero())
	})
})
