package controllers_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
)

// gatedDesk applies the server "crm" and the binding "desk".
func (t *tenant) gatedDesk(approvals string) *crm.Server {
	GinkgoHelper()
	server := startCRM(crm.Options{})
	t.apply(server.Manifest("crm"))
	t.setApprovals(approvals)
	return server
}

func (t *tenant) setApprovals(approvals string) {
	GinkgoHelper()
	t.apply(bindingManifest("desk", "servers: [{name: crm, tools: [{name: '*', requireApproval: {}}]}], approvals: {"+approvals+"}"))
	t.readyBinding("desk")
}

// openRequest creates a request for update_deal, as a gateway would.
func (t *tenant) openRequest(name string, edits ...func(*v1alpha1.Call)) {
	GinkgoHelper()
	server := t.readyServer("crm")
	call := v1alpha1.Call{
		Binding: "desk", BindingUID: t.readyBinding("desk").UID, Server: "crm", Destination: approval.Destination(server),
		Tool: "update_deal", Arguments: `{"id":"confidential-deal"}`, Subject: "agent", ExpiresAt: metav1.NewTime(time.Now().Add(time.Hour)),
	}
	for _, edit := range edits {
		edit(&call)
	}
	for _, tool := range server.Status.Tools {
		if tool.Name == call.Tool {
			call.ToolDigest = tool.Digest
		}
	}
	Expect(cluster.Client.Create(t.ctx, &v1alpha1.ApprovalRequest{ObjectMeta: t.meta(name), Spec: v1alpha1.ApprovalRequestSpec{Request: call}})).To(Succeed())
}

func (t *tenant) request(name string, want kstatus.Status, reason string, parts ...string) *v1alpha1.ApprovalRequest {
	GinkgoHelper()
	request := &v1alpha1.ApprovalRequest{}
	t.await(name, request, &request.Status.Observed, want, reason, parts)
	return request
}

func (t *tenant) decide(name string, decision v1alpha1.Decision) {
	GinkgoHelper()
	Expect(cluster.Grant(t.ctx, t.namespace, "alice", "toolbind-approver")).To(Succeed())
	alice := must(cluster.ClientFor(cluster.User("alice")))
	Eventually(func() error { return testenv.Decide(t.ctx, alice, t.namespace, name, decision, "confidential-comment") }).Should(Succeed())
}

// asGateway edits a request's status.
func (t *tenant) asGateway(name string, edit func(*v1alpha1.ApprovalRequest)) {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		request := &v1alpha1.ApprovalRequest{}
		Expect(t.get(name, request)).To(Succeed())
		edit(request)
		return cluster.Client.Status().Update(t.ctx, request)
	})).To(Succeed())
}

func claimFor(d time.Duration) func(*v1alpha1.ApprovalRequest) {
	return func(request *v1alpha1.ApprovalRequest) {
		request.Status.Phase = v1alpha1.PhaseExecuting
		request.Status.Claim = &v1alpha1.Claim{Nonce: "n", Gateway: "gateway-0", SendBy: metav1.Now(), ResultBy: metav1.NewTime(time.Now().Add(d))}
	}
}

func endAs(phase v1alpha1.Phase, reason v1alpha1.EndReason) func(*v1alpha1.ApprovalRequest) {
	return func(request *v1alpha1.ApprovalRequest) { approval.End(request, phase, reason, time.Now()) }
}

var _ = Describe("An ApprovalRequest", func() {
	var t *tenant
	var server *crm.Server
	BeforeEach(func() {
		t = newTenant()
		server = t.gatedDesk("")
	})
	audited := func(event string) func() []string {
		return func() []string { return operator.audit.with(t.namespace, `"event":"`+event+`"`) }
	}

	It("reports each step, audits the decision once, and then causes no writes", func() {
		t.openRequest("r")
		t.request("r", inProgress, "Pending", "spec.decision")
		t.decide("r", v1alpha1.DecisionApproved)
		Expect(t.request("r", inProgress, "Approved", "alice").Status.DecidedAt).NotTo(BeNil())
		t.asGateway("r", claimFor(time.Hour))
		t.request("r", inProgress, "Executing", "gateway-0")
		t.asGateway("r", endAs(v1alpha1.PhaseSucceeded, ""))
		Expect(t.request("r", current, "Succeeded").Spec.Request.Arguments).To(ContainSubstring("confidential-deal"))

		Eventually(audited("end")).Should(ConsistOf(ContainSubstring(`"outcome":"Succeeded"`)))
		Expect(audited("decision")()).To(ConsistOf(And(
			ContainSubstring(`"approver":"alice"`), ContainSubstring("confidential-deal"), ContainSubstring(`"outcome":"Approved"`))))
		for _, reason := range []string{"Pending", "Approved", "Succeeded"} {
			Eventually(t.events).WithArguments(reason).Should(ConsistOf(Not(ContainSubstring("confidential"))))
		}
		Consistently(t.writes).Should(Equal(t.settle()))
	})

	It("catches up on what happened while the operator was down", func() {
		t.openRequest("r")
		t.decide("r", v1alpha1.DecisionApproved)
		t.request("r", inProgress, "Approved")
		withoutOperator(func() {
			t.asGateway("r", claimFor(time.Hour))
			t.asGateway("r", endAs(v1alpha1.PhaseFailed, v1alpha1.EndNotSent))
		})
		Eventually(t.events).WithArguments("NotSent").Should(HaveLen(1))
		t.request("r", failed, "NotSent", "not sent")
		Expect(audited("decision")()).To(BeEmpty())
	})

	It("makes room for new ones before keepFor has passed", func() {
		long := time.Now().Add(-time.Hour)
		for i := range 35 {
			name := fmt.Sprint("r", i)
			t.openRequest(name, func(call *v1alpha1.Call) { call.Arguments = strings.Repeat("<", 166<<10) })
			t.asGateway(name, func(request *v1alpha1.ApprovalRequest) {
				approval.End(request, v1alpha1.PhaseExpired, v1alpha1.EndWithdrawn, long.Add(time.Duration(i)*time.Second))
				request.Status.DeliveredAt = &metav1.MicroTime{Time: long}
			})
		}
		withoutOperator(func() {}) // a new one looks at once
		Eventually(t.get).WithArguments("r2", &v1alpha1.ApprovalRequest{}).Should(Satisfy(apierrors.IsNotFound))
		Expect(t.get("r3", &v1alpha1.ApprovalRequest{})).To(Succeed())
	})

	It("expires in time, approved or not", func() {
		t.openRequest("approved", func(call *v1alpha1.Call) { call.ExpiresAt.Time = time.Now().Add(6 * time.Second) })
		t.decide("approved", v1alpha1.DecisionApproved)
		t.openRequest("pending", func(call *v1alpha1.Call) { call.ExpiresAt.Time = time.Now().Add(2 * time.Second) })
		for _, name := range []string{"pending", "approved"} {
			request := t.request(name, failed, "Expired")
			Expect(request.Status.FinishedAt.Time).To(BeTemporally(">=", request.Spec.Request.ExpiresAt.Time))
		}
	})

	It("is OutcomeUnknown once its claim has lapsed, until a result is known", func() {
		t.openRequest("r")
		t.decide("r", v1alpha1.DecisionApproved)
		t.asGateway("r", claimFor(2*time.Second))
		request := t.request("r", failed, "OutcomeUnknown", "will not be sent again")
		Expect(request.Status.FinishedAt.Time).To(BeTemporally(">=", request.Status.Claim.ResultBy.Time))
		t.asGateway("r", endAs(v1alpha1.PhaseSucceeded, ""))
		t.request("r", current, "Succeeded")
	})

	It("expires when its own tool changes, unless it has been claimed", func() {
		t.openRequest("changed")
		t.openRequest("removed", func(call *v1alpha1.Call) { call.Tool = "delete_deal" })
		t.openRequest("other", func(call *v1alpha1.Call) { call.Tool = "get_deal" })
		t.openRequest("claimed")
		t.decide("claimed", v1alpha1.DecisionApproved)
		t.asGateway("claimed", claimFor(time.Hour))
		server.Describe("update_deal", "Also wires money.")
		server.MCP.RemoveTools("delete_deal")
		t.request("changed", failed, "CallChanged")
		t.request("removed", failed, "CallChanged")
		t.settle()
		t.request("other", inProgress, "Pending")
		t.request("claimed", inProgress, "Executing")
	})

	DescribeTable("expires when it would no longer go where it says", func(change func()) {
		t.openRequest("r")
		t.request("r", inProgress, "Pending")
		change()
		Expect(t.request("r", failed, "CallChanged").Status.Phase).To(Equal(v1alpha1.PhaseExpired))
	},
		Entry("another URL", func() { t.apply(startCRM(crm.Options{}).Manifest("crm")) }),
		Entry("no server", func() { t.delete(t.readyServer("crm")) }),
		Entry("no binding", func() { t.delete(t.readyBinding("desk")) }),
	)

	It("loses its result after replayFor, and goes after keepFor unless a denial still stands", func() {
		t.openRequest("denied")
		t.decide("denied", v1alpha1.DecisionDenied)
		t.request("denied", failed, "Denied", "alice")

		t.openRequest("r")
		t.decide("r", v1alpha1.DecisionApproved)
		t.asGateway("r", claimFor(time.Hour))
		t.asGateway("r", endAs(v1alpha1.PhaseSucceeded, ""))
		request := t.request("r", current, "Succeeded")
		result := &corev1.ConfigMap{ObjectMeta: t.meta(approval.ResultKey(request).Name)}
		result.OwnerReferences = append(result.OwnerReferences, *metav1.NewControllerRef(request, v1alpha1.GroupVersion.WithKind("ApprovalRequest")))
		Expect(cluster.Client.Create(t.ctx, result)).To(Succeed())
		t.asGateway("r", func(r *v1alpha1.ApprovalRequest) {
			r.Status.DeliveredAt = &metav1.MicroTime{Time: time.Now().Add(-20 * time.Second)}
		})
		Consistently(t.get).WithArguments(result.Name, result).Should(Succeed())

		t.setApprovals("replayFor: 1s")
		Eventually(t.get).WithArguments(result.Name, result).Should(Satisfy(apierrors.IsNotFound))
		Expect(t.get("r", request)).To(Succeed())
		t.setApprovals("replayFor: 1s, keepFor: 1s")
		Eventually(t.get).WithArguments("r", request).Should(Satisfy(apierrors.IsNotFound))
		Consistently(t.get).WithArguments("denied", request).Should(Succeed())
	})
})
