package system_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/seal"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

func historyMark() *coordinationv1.Lease {
	GinkgoHelper()
	mark := &coordinationv1.Lease{}
	Expect(system.Client.Get(ctx, client.ObjectKey{Namespace: testenv.Namespace, Name: "toolbind-history"}, mark)).To(Succeed())
	return mark
}

func awaitRenewal() {
	GinkgoHelper()
	before := historyMark().Spec.RenewTime.Time
	Eventually(historyMark).Should(HaveField("Spec.RenewTime.Time", BeTemporally(">", before)))
}

// putBack writes an earlier mark over the present one, as a restore of etcd would.
func putBack(mark *coordinationv1.Lease) {
	GinkgoHelper()
	Eventually(func() error {
		mark.ResourceVersion = historyMark().ResourceVersion
		return system.Client.Update(ctx, mark)
	}).Should(Succeed())
}

var _ = Describe("An open request", func() {
	const loseDeal = `{"deal_id":"D1","stage":"lost"}`
	var agent stack.Agent
	var approved, pending string
	BeforeEach(func() {
		agent = bind(gated, noHold)
		approved, pending = open(agent, winDeal), open(agent, loseDeal)
		approve(approved)
	})

	DescribeTable("does not outlive a gap in the cluster's history, and the next approver is warned:", func(makeGap func()) {
		makeGap()
		var result stack.Result
		Eventually(func() string {
			result = call(agent, "update_deal", winDeal)
			return result.Outcome
		}).ShouldNot(BeElementOf("ApprovalPending", "Unavailable"))
		Expect(result).To(beRefused("OutcomeUnknown"))
		expectExpired(approved, "HistoryGap")
		expectExpired(pending, "HistoryGap")
		Expect(server.Count("")).To(BeZero())

		Eventually(func() string {
			result = call(agent, "update_deal", winDeal)
			return result.Outcome
		}).Should(Equal("ApprovalPending"))
		Expect(requestField(result.Approval, "{.spec.request.mayHaveRun} {.spec.request.previous.reason}")()).To(Equal("true HistoryGap"))
		Eventually(testenv.Decide).WithArguments(ctx, system.Client, ns, result.Approval, v1alpha1.DecisionApproved, "").Should(Succeed())
		for _, agent := range everywhere(agent) {
			Eventually(calling(agent, "update_deal", winDeal)).Should(beAnswered())
		}
		Expect(server.Count("")).To(Equal(1))
	},
		Entry("a mark that has gone back", func() {
			earlier := historyMark()
			for range 2 * len(system.Gateways) {
				awaitRenewal()
			}
			putBack(earlier)
		}),
		Entry("a mark that is over a minute old when the gateways start", func() {
			whileGatewaysAreDown(func() {
				mark := historyMark()
				mark.Spec.RenewTime = &metav1.MicroTime{Time: time.Now().Add(-2 * time.Minute)}
				putBack(mark)
			})
		}),
	)

	It("outlives the operator, without which the mark stays fresh", func() {
		system.Operator.Kill()
		func() {
			defer func() { Expect(system.Operator.Start(ctx)).To(Succeed()) }()
			awaitRenewal()
			Expect(collect(agent, winDeal)).To(beAnswered())
		}()
		Eventually(testenv.Decide).WithArguments(ctx, system.Client, ns, pending, v1alpha1.DecisionApproved, "").Should(Succeed())
		Expect(collect(agent, loseDeal)).To(beAnswered())
	})

	It("expires when the keyring is replaced, since nobody can spend it", func() {
		Expect(system.Client.Delete(ctx, &corev1.Secret{Namespace: testenv.Namespace, Name: seal.SecretName})).To(Succeed())
		for _, agent := range everywhere(agent) {
			Eventually(status(agent)).Should(Equal(http.StatusUnauthorized))
		}
		agent = agentOf("agent")
		expectExpired(approved, "KeyringReplaced")
		expectExpired(pending, "KeyringReplaced")
		Expect(server.Count("")).To(BeZero())
		Expect(callApproved(agent, "update_deal", winDeal)).To(beAnswered())
	})
})
