package system_test

import (
	"errors"
	"fmt"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

const (
	readDeal = `{"deal_id":"D1"}`
	winDeal  = `{"deal_id":"D1","stage":"won"}`
	search   = `{"query":"Acme"}`

	// reader and gated are entries of spec.servers.
	reader = `{name: crm, tools: [{name: get_deal}, {name: crm_search}]}`
	gated  = `{name: crm, tools: [{name: get_deal}, {name: update_deal, requireApproval: {reason: "Approve?"}}]}`
	// noHold answers a gated call at once, so that a spec need not call in the background.
	noHold = "approvals: {hold: 0s}"
)

// binding returns a ToolBinding. servers are the entries of spec.servers, and each of more is another line of spec.
func binding(name, servers string, more ...string) string {
	manifest := fmt.Sprintf("apiVersion: toolbind.dev/v1alpha1\nkind: ToolBinding\nmetadata: {name: %s}\nspec:\n  servers: [%s]\n", name, servers)
	for _, line := range more {
		manifest += "  " + line + "\n"
	}
	return manifest
}

func secret(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {toolbind.dev/credential: "true"}}, stringData: {token: %q}}`, name, value)
}

func apply(manifests ...string) {
	GinkgoHelper()
	Expect(system.Apply(ctx, ns, manifests...)).To(Succeed())
}

// bind applies the CRM as "crm" and a binding named "agent", and returns a caller with its issued token.
func bind(servers string, more ...string) stack.Agent {
	GinkgoHelper()
	apply(server.Manifest("crm"), binding("agent", servers, more...))
	return agentOf("agent")
}

func agentOf(name string) stack.Agent {
	GinkgoHelper()
	return must(system.Agent(ctx, ns, name))
}

// issued returns a caller of a binding that need not be Ready.
func issued(name string) stack.Agent {
	GinkgoHelper()
	var found corev1.Secret
	Eventually(system.Client.Get).WithArguments(ctx, client.ObjectKey{Namespace: ns, Name: name + "-mcp"}, &found).Should(Succeed())
	return stack.Agent{URL: string(found.Data["url"]), Token: string(found.Data["token"])}
}

func revoke(name string) {
	GinkgoHelper()
	Expect(system.Client.Delete(ctx, &corev1.Secret{Namespace: ns, Name: name + "-mcp"})).To(Succeed())
}

// everywhere returns the same caller at each gateway.
func everywhere(agent stack.Agent) (agents []stack.Agent) {
	for _, gateway := range system.Gateways {
		agents = append(agents, agent.Via(gateway))
	}
	return agents
}

func call(agent stack.Agent, tool, arguments string) stack.Result {
	GinkgoHelper()
	return must(agent.Call(ctx, tool, arguments))
}

// calling, listing and status are for Eventually.
func calling(agent stack.Agent, tool, arguments string) func() (stack.Result, error) {
	return func() (stack.Result, error) { return agent.Call(ctx, tool, arguments) }
}

func listing(agent stack.Agent) func() ([]string, error) {
	return func() ([]string, error) { return agent.Tools(ctx) }
}

// status gives the HTTP status of a tools/list.
func status(agent stack.Agent) func() (int, error) {
	return func() (int, error) {
		_, err := agent.Tools(ctx)
		if refused, ok := errors.AsType[*stack.StatusError](err); ok {
			return refused.Code, nil
		}
		return 200, err
	}
}

// callAtOnce sends n calls together, over all gateways. The function that it returns waits for their results.
func callAtOnce(n int, agent stack.Agent, tool, arguments string) func() []stack.Result {
	agents, results, errs := everywhere(agent), make([]stack.Result, n), make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { results[i], errs[i] = agents[i%len(agents)].Call(ctx, tool, arguments) })
	}
	return func() []stack.Result {
		GinkgoHelper()
		calls.Wait()
		return must(results, errors.Join(errs...))
	}
}

// user returns a client of someone who has a ClusterRole in one namespace.
func user(name, namespace, role string) client.Client {
	GinkgoHelper()
	Expect(system.Grant(ctx, namespace, name, role)).To(Succeed())
	as := must(system.ClientFor(system.User(name)))
	Eventually(as.List).WithArguments(ctx, &v1alpha1.ApprovalRequestList{}, client.InNamespace(namespace)).Should(Succeed())
	return as
}

func decide(request string, decision v1alpha1.Decision, comment string) {
	GinkgoHelper()
	Expect(testenv.Decide(ctx, user("manager", ns, "toolbind-approver"), ns, request, decision, comment)).To(Succeed())
}

// open makes a gated call under noHold, and returns the name of its request.
func open(agent stack.Agent, arguments string) string {
	GinkgoHelper()
	result := call(agent, "update_deal", arguments)
	Expect(result).To(beRefused("ApprovalPending"))
	return result.Approval
}

// collect repeats a gated call, as an agent is told to, until it has an answer.
func collect(agent stack.Agent, arguments string) (result stack.Result) {
	GinkgoHelper()
	Eventually(func() string {
		result = call(agent, "update_deal", arguments)
		return result.Outcome
	}).ShouldNot(BeElementOf("ApprovalPending", "InProgress"))
	return result
}

func requests() ([]v1alpha1.ApprovalRequest, error) { return system.Requests(ctx, ns) }

func serverStatus() (v1alpha1.MCPServerStatus, error) {
	var found v1alpha1.MCPServer
	err := system.Client.Get(ctx, client.ObjectKey{Namespace: ns, Name: "crm"}, &found)
	return found.Status, err
}

func bindingStatus() (v1alpha1.ToolBindingStatus, error) {
	var found v1alpha1.ToolBinding
	err := system.Client.Get(ctx, client.ObjectKey{Namespace: ns, Name: "agent"}, &found)
	return found.Status, err
}

// haveCondition matches a status with a condition whose message has each of mentions.
func haveCondition(kind string, state metav1.ConditionStatus, reason string, mentions ...string) types.GomegaMatcher {
	all := []types.GomegaMatcher{HaveField("Type", kind), HaveField("Status", state), HaveField("Reason", reason)}
	for _, mention := range mentions {
		all = append(all, HaveField("Message", ContainSubstring(mention)))
	}
	return HaveField("Conditions", ContainElement(And(all...)))
}

func beNotReady(reason string, mentions ...string) types.GomegaMatcher {
	return haveCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, reason, mentions...)
}

func beAnswered() types.GomegaMatcher {
	return And(HaveField("Outcome", ""), HaveField("IsError", false), HaveField("Text", Not(BeEmpty())))
}

func beRefused(outcome string) types.GomegaMatcher {
	return And(HaveField("Outcome", outcome), HaveField("IsError", true), HaveField("Structured", ""))
}

func say(text string) types.GomegaMatcher { return HaveField("Text", ContainSubstring(text)) }

func beStatus(code int) types.GomegaMatcher { return MatchError(HavePrefix("HTTP %d:", code)) }

// failure returns the error of a call that must have no result.
func failure[T any](_ T, err error) error { return err }
