//go:build upgrade

package upgrade_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/test/stack"
)

const (
	gatedTool = "{name: update_deal, requireApproval: {}}"
	// Under noHold no call waits, for a decision or for a result.
	noHold = "approvals: {hold: 0s, replayFor: 1h}"
)

// waitingOutcomes tell an agent to make the same call again.
var waitingOutcomes = []string{"ApprovalPending", "InProgress"}

// request is an ApprovalRequest, with the agent whose call opened it.
type request struct {
	tenant *tenant
	agent  stack.Agent
	name   string
}

// openRequest binds a gated tool and calls it.
func (t *tenant) openRequest() *request {
	GinkgoHelper()
	return t.openRequestAs(t.bind(gatedTool, noHold))
}

func (t *tenant) openRequestAs(agent stack.Agent) *request {
	GinkgoHelper()
	result := must(agent.Call(ctx, "update_deal", deal))
	Expect(result).To(beRefused("ApprovalPending", ""))
	return &request{tenant: t, agent: agent, name: result.Approval}
}

func (r *request) approve() {
	GinkgoHelper()
	Expect(r.tenant.decide(r.name, v1alpha1.DecisionApproved, "")).To(Succeed())
}

func (r *request) withdraw() {
	GinkgoHelper()
	must(r.agent.Do(ctx, http.MethodDelete, "/approvals/"+r.name, ""))
}

// collect repeats the call until it has an answer, which must come from this request.
func (r *request) collect() (result stack.Result) {
	GinkgoHelper()
	Eventually(func() string {
		result = must(r.agent.Call(ctx, "update_deal", deal))
		return result.Outcome
	}).ShouldNot(BeElementOf(waitingOutcomes))
	Expect(result).To(HaveField("Approval", r.name))
	return result
}

// sendUncollected has the approved call sent. respond answers it only after the agent has been told to call again, which
// the agent does not do.
func (r *request) sendUncollected(respond interceptor) {
	GinkgoHelper()
	arrived, agentLeft := make(chan struct{}, 1), make(chan struct{})
	remove := r.tenant.interceptCalls(func(w http.ResponseWriter, call *http.Request, server http.Handler) {
		arrived <- struct{}{}
		<-agentLeft
		respond(w, call, server)
	})
	defer remove()
	defer close(agentLeft)
	Eventually(r.agent.Call).WithArguments(ctx, "update_deal", deal).Should(beRefused("InProgress", "running"))
	Eventually(arrived).Should(Receive())
}

// expectEverywhere repeats the call at each gateway.
func (r *request) expectEverywhere(matcher types.GomegaMatcher) {
	GinkgoHelper()
	for _, agent := range r.tenant.atEachGateway(r.agent) {
		Eventually(agent.Call).WithArguments(ctx, "update_deal", deal).Should(And(HaveField("Approval", r.name), matcher))
	}
}

// expectFirstDelivery collects the server's result, and shows that repeating the call then sends nothing.
func (r *request) expectFirstDelivery() stack.Result {
	GinkgoHelper()
	first := r.collect()
	Expect(first).To(And(beAnswered(), HaveField("Structured", ContainSubstring(`"D1"`)), HaveField("Replay", false)))
	r.expectEverywhere(And(HaveField("Replay", true), HaveField("Structured", first.Structured)))
	Expect(r.tenant.server.Count("")).To(Equal(1))
	return first
}

// expectSuccessor repeats the call of a request that answers it no longer, and checks what the new request says of it.
func (r *request) expectSuccessor(previous v1alpha1.PreviousRequest) {
	GinkgoHelper()
	result := must(r.agent.Call(ctx, "update_deal", deal))
	Expect(result).To(beRefused("ApprovalPending", ""))
	var next v1alpha1.ApprovalRequest
	r.tenant.get(result.Approval, &next)
	Expect(next.Spec.Request.Previous).To(Equal(&previous))
}

func (r *request) status() v1alpha1.ApprovalRequestStatus {
	var stored v1alpha1.ApprovalRequest
	r.tenant.get(r.name, &stored)
	return stored.Status
}

// expectStatus waits until the operator reports a phase, and a reason in the Ready condition.
func (r *request) expectStatus(phase v1alpha1.Phase, reason string) {
	GinkgoHelper()
	Eventually(r.status).Should(And(HaveField("Phase", phase), HaveField("Conditions", ContainElement(And(
		HaveField("Type", v1alpha1.ConditionReady), HaveField("Reason", reason), HaveField("Message", Not(BeEmpty())))))))
}

// expectReason also waits for status.reason, which the last release does not have.
func (r *request) expectReason(phase v1alpha1.Phase, reason v1alpha1.EndReason) {
	GinkgoHelper()
	Eventually(r.status).Should(HaveField("Reason", reason))
	r.expectStatus(phase, string(reason))
}
