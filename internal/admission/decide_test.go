package admission_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/admission"
	"toolbind.dev/toolbind/internal/testenv"
)

func TestAdmission(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Admission")
}

var (
	cluster *testenv.Cluster
	server  *httptest.Server
)

var _ = BeforeSuite(func(ctx SpecContext) {
	log.SetLogger(GinkgoLogr)
	cluster = must(testenv.Start(ctx))
	DeferCleanup(cluster.Stop)
	server = httptest.NewTLSServer(&webhook.Admission{
		Handler: &admission.Decider{Client: must(cluster.ClientFor(cluster.Operator)), Clock: clock.RealClock{}},
	})
	DeferCleanup(server.Close)
	trustWebhook(ctx, true)
})

func trustWebhook(ctx context.Context, trust bool) {
	var configuration admissionregistrationv1.MutatingWebhookConfiguration
	Expect(cluster.Client.Get(ctx, client.ObjectKey{Name: "toolbind"}, &configuration)).To(Succeed())
	target := admissionregistrationv1.WebhookClientConfig{URL: new(server.URL + admission.Path)}
	if trust {
		target.CABundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	}
	configuration.Webhooks[0].ClientConfig = target
	Expect(cluster.Client.Update(ctx, &configuration)).To(Succeed())
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

const (
	approve = `{"spec":{"decision":"Approved"}}`
	deny    = `{"spec":{"decision":"Denied"}}`
)

var _ = Describe("Deciding a request", func() {
	var (
		ctx            = context.Background()
		tenant, shared string
		binding        *v1alpha1.ToolBinding
		request        *v1alpha1.ApprovalRequest
	)
	patchAs := func(user, patch string, options ...client.PatchOption) error {
		return must(cluster.ClientFor(cluster.User(user, "team"))).Patch(ctx, request, client.RawPatch(types.MergePatchType, []byte(patch)), options...)
	}
	// grant returns once the API server has seen the right.
	grant := func(namespace string, subject rbacv1.Subject, verb, resource string, names ...string) {
		role := &rbacv1.Role{
			Namespace: namespace, GenerateName: "role-",
			Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{"toolbind.dev"}, Verbs: []string{verb}, Resources: []string{resource}, ResourceNames: names},
			},
		}
		Expect(cluster.Client.Create(ctx, role)).To(Succeed())
		Expect(cluster.Client.Create(ctx, &rbacv1.RoleBinding{
			Namespace: namespace, Name: role.Name,
			RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name}, Subjects: []rbacv1.Subject{subject},
		})).To(Succeed())
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: subject.Name, Groups: []string{subject.Name},
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: verb, Group: "toolbind.dev", Resource: resource, Name: strings.Join(names, ""),
			},
		}}
		Eventually(func() (bool, error) {
			asked := review.DeepCopy()
			err := cluster.Client.Create(ctx, asked)
			return asked.Status.Allowed, err
		}).Should(BeTrue())
	}
	user := func(name string) rbacv1.Subject { return rbacv1.Subject{Kind: rbacv1.UserKind, Name: name} }
	team := rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "team"}
	open := func(edit func(*v1alpha1.Call)) {
		request = &v1alpha1.ApprovalRequest{
			Namespace: tenant, GenerateName: "request-",
			Spec: v1alpha1.ApprovalRequestSpec{Request: v1alpha1.Call{
				Binding: binding.Name, BindingUID: binding.UID, Server: "crm", ServerNamespace: shared, Tool: "update_deal", Arguments: "{}",
				Subject: "system:serviceaccount:sales:agent", User: "carol@example.com", ExpiresAt: metav1.NewTime(time.Now().Add(time.Hour)),
			}},
		}
		edit(&request.Spec.Request)
		Expect(must(cluster.ClientFor(cluster.Gateway)).Create(ctx, request)).To(Succeed())
	}
	allowSelfApproval := func() {
		binding.Spec.Approvals.SelfApproval = v1alpha1.SelfApprovalAllow
		Expect(cluster.Client.Update(ctx, binding)).To(Succeed())
	}
	refused := func(words string) OmegaMatcher { return MatchError(ContainSubstring(words)) }

	BeforeEach(func() {
		tenant, shared = must(cluster.NewNamespace(ctx, "tenant")), must(cluster.NewNamespace(ctx, "shared"))
		binding = &v1alpha1.ToolBinding{
			Namespace: tenant, Name: "deal-desk",
			Spec: v1alpha1.ToolBindingSpec{Servers: []v1alpha1.BoundServer{{Name: "crm", Namespace: shared}}},
		}
		Expect(cluster.Client.Create(ctx, binding)).To(Succeed())
		Expect(cluster.Grant(ctx, tenant, "alice", "toolbind-approver")).To(Succeed())
		grant(tenant, team, "patch", "approvalrequests")
		open(func(*v1alpha1.Call) {})
		Eventually(func() error { return patchAs("alice", approve, client.DryRunAll) }).Should(Succeed())
	})

	It("stamps the authenticated user, whatever the patch says", func() {
		Expect(patchAs("alice", `{"spec":{"decision":"Denied","decidedBy":"the CEO","comment":"no"}}`)).To(Succeed())
		Expect(request.Spec).To(And(HaveField("DecidedBy", "alice"), HaveField("Decision", v1alpha1.DecisionDenied), HaveField("Comment", "no")))
	})

	It("keeps a comment as one line of text, at its full length", func() {
		Expect(patchAs("alice", `{"spec":{"decision":"Denied","comment":"`+strings.Repeat("x", 1025)+`"}}`)).To(refused("1024"))
		long := strings.Repeat("é", 1000)
		patch := `{"spec":{"decision":"Denied","comment":"` + long + `\n\u009b.\r\n"}}`
		Expect(patchAs("alice", patch)).To(Succeed())
		Expect(request.Spec.Comment).To(Equal(long + `\u000a\u009b.`))
	})

	It("takes the verb approve on that very binding, to approve or to deny", func() {
		grant(tenant, user("bob"), "approve", "toolbindings", "another")
		grant(shared, user("bob"), "approve", "toolbindings")
		for _, patch := range []string{approve, deny} {
			Expect(patchAs("bob", patch)).To(refused(`the verb "approve" on toolbindings.toolbind.dev "deal-desk"`))
		}
		grant(tenant, team, "approve", "toolbindings", "deal-desk")
		Expect(patchAs("bob", approve)).To(Succeed())
	})

	It("leaves an owner's gate to the server's approvers", func() {
		open(func(call *v1alpha1.Call) { call.OwnerGate = true })
		Expect(patchAs("alice", approve)).To(refused(fmt.Sprintf(`mcpservers.toolbind.dev "crm" in namespace %q`, shared)))
		Expect(patchAs("alice", `{"spec":{"decision":"Approved","request":{"ownerGate":false}}}`)).To(refused("only spec.decision"))

		grant(shared, team, "approve", "mcpservers", "crm")
		allowSelfApproval()
		Expect(patchAs("carol@example.com", approve)).To(refused("the server's owner requires someone else"))
		Expect(patchAs("owner", approve)).To(Succeed())
	})

	DescribeTable("refuses the caller itself unless the binding allows it", func(name string) {
		grant(tenant, team, "approve", "toolbindings")
		Expect(patchAs(name, approve)).To(refused("someone else must decide"))
		allowSelfApproval()
		Expect(patchAs(name, approve)).To(Succeed())
	},
		Entry("its subject", "system:serviceaccount:sales:agent"),
		Entry("its user", "carol@example.com"),
		Entry("in another case", "Carol@Example.com"),
		Entry("behind a prefix", "oidc:carol@example.com"),
		Entry("as EKS names people", "arn:aws:sts::1:assumed-role/dev/carol-example.com"),
		Entry("behind an issuer", "https://sso.example.com#carol@example.com"),
	)

	It("refuses a second decision, and lets the first be repeated", func() {
		grant(tenant, team, "approve", "toolbindings")
		Expect(patchAs("alice", approve)).To(Succeed())
		version := request.ResourceVersion
		for _, patch := range []string{deny, `{"spec":{"comment":"later"}}`, `{"spec":{"decision":null,"decidedBy":null}}`} {
			Expect(patchAs("alice", patch)).To(refused("already approved by alice"))
		}
		Expect(patchAs("bob", approve)).To(refused("already approved by alice"))
		Expect(patchAs("alice", approve)).To(Succeed())
		Expect(request.ResourceVersion).To(Equal(version))
	})

	It("refuses a late decision, though nothing has marked the request", func() {
		open(func(call *v1alpha1.Call) { call.ExpiresAt = metav1.NewTime(time.Now().Add(-time.Second)) })
		Expect(patchAs("alice", approve)).To(refused("is Expired"))
	})

	It("refuses a request whose binding was deleted, or made again", func() {
		Expect(cluster.Client.Delete(ctx, binding)).To(Succeed())
		Expect(patchAs("alice", approve)).To(refused("has been deleted"))
		binding.ResourceVersion = ""
		Expect(cluster.Client.Create(ctx, binding)).To(Succeed())
		Expect(patchAs("alice", approve)).To(refused("has been deleted"))
	})

	DescribeTable("refuses any other edit", func(patch, words string) {
		Expect(patchAs("alice", patch)).To(refused(words))
	},
		Entry("arguments", `{"spec":{"decision":"Approved","request":{"arguments":"[]"}}}`, "only spec.decision"),
		Entry("expiry", `{"spec":{"request":{"expiresAt":"2099-01-01T00:00:00Z"}}}`, "only spec.decision"),
		Entry("a label", `{"metadata":{"labels":{"a":"b"}},"spec":{"decision":"Approved"}}`, "only spec.decision"),
		Entry("an annotation", `{"metadata":{"annotations":{"a":"b"}}}`, "only spec.decision"),
		Entry("a finalizer", `{"metadata":{"finalizers":["example.com/keep"]}}`, "only spec.decision"),
		Entry("a comment alone", `{"spec":{"comment":"hm"}}`, "set spec.decision"),
		Entry("an author alone", `{"spec":{"decidedBy":"bob"}}`, "set spec.decision"),
		Entry("a misspelt decision", `{"spec":{"decision":"approve"}}`, `"Approved", "Denied"`),
	)

	It("lets kubectl apply annotate a decision", func() {
		Expect(patchAs("alice",
			`{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{}"}},"spec":{"decision":"Approved"}}`)).To(Succeed())
	})

	It("lets the garbage collector edit finalizers, but not decide", func() {
		const collector = "system:serviceaccount:kube-system:generic-garbage-collector"
		Expect(patchAs(collector, `{"metadata":{"finalizers":["orphan"]}}`)).To(Succeed())
		Expect(patchAs(collector, approve)).To(refused(`"approve"`))
	})

	It("gives no shipped role a way round", func() {
		gateway, approver := must(cluster.ClientFor(cluster.Gateway)), must(cluster.ClientFor(cluster.User("alice")))
		decided := &v1alpha1.ApprovalRequest{Namespace: tenant, Name: "decided", Spec: request.Spec}
		decided.Spec.Decision, decided.Spec.DecidedBy = v1alpha1.DecisionApproved, "alice"
		Expect(gateway.Create(ctx, decided)).To(refused("already decided"))
		Expect(approver.Create(ctx, decided)).To(Satisfy(apierrors.IsForbidden))

		status := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Approved"}}`))
		Expect(approver.Status().Patch(ctx, request, status)).To(Satisfy(apierrors.IsForbidden))
		for _, component := range []client.Client{gateway, must(cluster.ClientFor(cluster.Operator))} {
			Expect(testenv.Decide(ctx, component, tenant, request.Name, v1alpha1.DecisionApproved, "")).To(Satisfy(apierrors.IsForbidden))
		}
	})

	It("fails closed", func() {
		trustWebhook(ctx, false)
		DeferCleanup(trustWebhook, true)
		Eventually(func() error {
			return patchAs("alice", `{"spec":{"decision":"Approved","decidedBy":"alice"}}`, client.DryRunAll)
		}).Should(refused("failed calling webhook"))
	})
})
