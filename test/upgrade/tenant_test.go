//go:build upgrade

package upgrade_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

const deal = `{"deal_id":"D1"}`

// tenant is one run of a case, with a namespace and a CRM of its own.
type tenant struct {
	testCase
	revision string

	system    *installation
	namespace string
	server    *crm.Server
	// intercept, if set, handles each tools/call in place of the server.
	intercept atomic.Pointer[interceptor]

	stepChecks, finalChecks []func()
}

type interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// afterEachStep adds a check that also runs while old and new processes serve together.
func (t *tenant) afterEachStep(check func()) { t.stepChecks = append(t.stepChecks, check) }

// afterUpgrade adds a check that runs when every process is new.
func (t *tenant) afterUpgrade(check func()) { t.finalChecks = append(t.finalChecks, check) }

func (t *tenant) start(system *installation) {
	t.system, t.namespace = system, must(system.NewNamespace(ctx, "tenant"))
	Expect(system.Grant(ctx, t.namespace, approverName, "toolbind-approver")).To(Succeed())
	t.server = must(crm.Start(crm.Options{Revision: t.revision, Wrap: func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // The server refuses a body that was cut short.
			r.Body = io.NopCloser(bytes.NewReader(body))
			if intercept := t.intercept.Load(); intercept != nil && bytes.Contains(body, []byte(`"tools/call"`)) {
				(*intercept)(w, r, server)
				return
			}
			server.ServeHTTP(w, r)
		})
	}}))
	DeferCleanup(t.server.Close)
	t.apply(t.server.Manifest("crm"))
	t.setUp(t)
}

// interceptCalls sets the interceptor, and returns a function that removes it.
func (t *tenant) interceptCalls(intercept interceptor) (remove func()) {
	t.intercept.Store(&intercept)
	return func() { t.intercept.Store(nil) }
}

func (t *tenant) apply(manifests ...string) {
	GinkgoHelper()
	Expect(t.system.Apply(ctx, t.namespace, manifests...)).To(Succeed())
}

// bind binds tools of the CRM, and returns a caller of the Service that holds the issued token. Each of more is
// another member of the binding's spec.
func (t *tenant) bind(tools string, more ...string) stack.Agent {
	GinkgoHelper()
	t.apply(fmt.Sprintf("apiVersion: toolbind.dev/v1alpha1\nkind: ToolBinding\nmetadata: {name: agent}\nspec:\n  servers: [{name: crm, tools: [%s]}]\n  %s",
		tools, strings.Join(more, "\n  ")))
	return must(t.system.Agent(ctx, t.namespace, "agent")).Via(&stack.Process{URL: t.system.serviceURL})
}

// atEachGateway returns the same caller at each gateway that is serving now.
func (t *tenant) atEachGateway(agent stack.Agent) (agents []stack.Agent) {
	for _, gateway := range t.system.Gateways {
		agents = append(agents, agent.Via(gateway))
	}
	return agents
}

func (t *tenant) get(name string, into client.Object) {
	GinkgoHelper()
	Expect(t.system.Client.Get(ctx, client.ObjectKey{Namespace: t.namespace, Name: name}, into)).To(Succeed())
}

// decide keeps trying, because admission is down while the operator is replaced.
func (t *tenant) decide(request string, decision v1alpha1.Decision, comment string) error {
	return testenv.Await(ctx, func() error {
		return testenv.Decide(ctx, t.system.approver, t.namespace, request, decision, comment)
	})
}

func beAnswered() types.GomegaMatcher {
	return And(HaveField("Outcome", ""), HaveField("IsError", false), HaveField("Text", Not(BeEmpty())))
}

func beRefused(outcome, text string) types.GomegaMatcher {
	return And(HaveField("Outcome", outcome), HaveField("Text", ContainSubstring(text)))
}
