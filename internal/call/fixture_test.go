package call_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/dial"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/seal"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/replica"
)

var cluster *testenv.Cluster

func TestMain(m *testing.M) { replica.Main(m, &cluster) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// desk is one binding with two gateways in front of a real MCP server.
type desk struct {
	*WithT
	t       *testing.T
	ctx     context.Context
	binding *v1alpha1.ToolBinding
	server  *v1alpha1.MCPServer
	catalog *catalog.Catalog
	crm     *crm.Server
	onCall  atomic.Pointer[serverFault]
	keys    atomic.Pointer[seal.Keyring]
	// The mark has a clock of its own, so that time can pass for requests without a gap in the history.
	clock, markClock *clocktesting.FakeClock
	ledger           *budget.Ledger
	a, b             *gateway
}

func newDesk(t *testing.T) *desk { return newDeskAt(t, mcp.Revision20260728) }

func newDeskAt(t *testing.T, revision string) *desk {
	t.Parallel()
	// The clocks start ahead, since the holder of a session checks a claim's deadline against the real time.
	now := time.Now().Add(time.Hour).Truncate(time.Second)
	d := &desk{WithT: NewWithT(t), t: t, ctx: t.Context(), clock: clocktesting.NewFakeClock(now), markClock: clocktesting.NewFakeClock(now)}
	d.keys.Store(seal.New(time.Now()))
	d.crm = must(crm.Start(crm.Options{Revision: revision, Wrap: d.withFaults}))
	t.Cleanup(d.crm.Close)
	namespace := must(replica.NewNamespace(d.ctx, cluster))
	d.server = &v1alpha1.MCPServer{
		Namespace: namespace, Name: "crm", UID: "crm-1",
		Spec: v1alpha1.MCPServerSpec{HTTP: &v1alpha1.HTTPServer{URL: v1alpha1.URL(d.crm.URL), InjectableHeaders: []v1alpha1.HeaderName{"X-Tenant", "X-Token", "X-Key"}}},
	}
	d.binding = &v1alpha1.ToolBinding{
		Namespace: namespace, Name: "deal-desk", UID: types.UID(namespace),
		Spec: v1alpha1.ToolBindingSpec{Servers: []v1alpha1.BoundServer{{Name: "crm", Tools: []v1alpha1.BoundTool{{
			Name: "echo", CallTimeout: &metav1.Duration{Duration: time.Minute},
			Budget:          &v1alpha1.Budget{Calls: new(int32(100)), Per: &metav1.Duration{Duration: 24 * time.Hour}},
			RequireApproval: &v1alpha1.Gate{Reason: "Approve?"},
		}}}}},
	}
	d.catalog, d.ledger = d.discover(), budget.NewLedger(cluster.Client, clock.RealClock{})
	d.a, d.b = d.newGateway("a", interceptor.Funcs{}), d.newGateway("b", interceptor.Funcs{})
	return d
}

func (d *desk) links() *connect.Links {
	return &connect.Links{Dialer: &connect.Dialer{Guard: must(dial.NewGuard([]string{"127.0.0.1"}, nil)), Keys: d.keys.Load}, Cache: cluster.Client}
}

// discover returns a catalog that accepts what the server offers now.
func (d *desk) discover() *catalog.Catalog {
	links := d.links()
	defer links.Close()
	said := must(must(links.Get(d.ctx, d.server)).Describe(d.ctx))
	found, _ := catalog.Advance(nil, &v1alpha1.MCPServerStatus{}, catalog.Observe(said.Revision, "", said.Capabilities, said.Tools), v1alpha1.Drift{})
	return found
}

func (d *desk) rotateKeys() { d.keys.Store(d.keys.Load().Rotate(time.Now())) }

func (d *desk) sent() int { return d.crm.Count("echo") }

// charged returns how much of the budget is spent.
func (d *desk) charged() int {
	return must(budget.Usage(d.ctx, cluster.Client, d.binding, d.call(won).table().Lookup("echo")))["echo"][0].Used
}

// approved opens the call's request and approves it while nobody waits.
func (d *desk) approved(a attempt) string {
	d.t.Helper()
	pending := d.a.ask(a)
	d.Expect(pending).To(told(mcp.ApprovalPending))
	d.decide(pending.Approval, v1alpha1.DecisionApproved, "")
	return pending.Approval
}

func (d *desk) decide(name string, decision v1alpha1.Decision, comment string) {
	d.t.Helper()
	r := &v1alpha1.ApprovalRequest{Namespace: d.binding.Namespace, Name: name}
	patch := client.MergeFrom(r.DeepCopy())
	r.Spec.Decision, r.Spec.Comment, r.Spec.DecidedBy = decision, comment, "alice"
	d.Eventually(func() error { return cluster.Client.Patch(d.ctx, r, patch) }).Should(Succeed())
}

func (d *desk) request(name string) *v1alpha1.ApprovalRequest {
	d.t.Helper()
	r := &v1alpha1.ApprovalRequest{}
	d.Expect(cluster.Client.Get(d.ctx, client.ObjectKey{Namespace: d.binding.Namespace, Name: name}, r)).To(Succeed())
	return r
}

func (d *desk) requests() []v1alpha1.ApprovalRequest {
	return must(cluster.Requests(d.ctx, d.binding.Namespace))
}

func (d *desk) pending() string { return must(cluster.PendingRequest(d.ctx, d.binding.Namespace)).Name }

// awaitWaiters returns once that many calls are asleep.
func (d *desk) awaitWaiters(n int) {
	d.t.Helper()
	d.Eventually(d.clock.Waiters).Should(Equal(n))
}
