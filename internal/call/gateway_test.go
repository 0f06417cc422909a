package call_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/call"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/test/replica"
)

// gateway is one replica: the parts of a call.Path, wired as internal/gateway wires them.
type gateway struct {
	*approval.Broker
	conversations *replica.Replica
	ledger        *budget.Ledger
	desk          *desk
	// audit has the broker's lines: each send and its result.
	audit auditLines
	// reads and writes count requests to the API. deaf stalls the watch of requests.
	reads, writes atomic.Int32
	deaf          atomic.Bool
	// heard is the last request that the watch gave the broker.
	heard atomic.Pointer[v1alpha1.ApprovalRequest]
}

// newGateway returns a replica that has the shipped RBAC, and whose requests to the API pass through faults.
func (d *desk) newGateway(name string, faults interceptor.Funcs) *gateway {
	g := &gateway{desk: d}
	config := counted(cluster.Gateway, &g.reads, &g.writes)
	live, own := interceptor.NewClient(must(cluster.ClientFor(config)), faults), must(leases.NewForConfig(config)).Leases(d.binding.Namespace)
	g.ledger = budget.NewLedger(live, clock.RealClock{})
	g.Broker = approval.NewBroker(approval.Options{
		Client: live, Keys: d.keys.Load, Replica: name, Audit: audit.New(&g.audit), Clock: d.clock,
		Mark: history.NewMark(own, d.markClock, func() {}),
	})
	g.conversations = must(replica.Start(d.ctx, conversation.Options{Leases: own, Links: d.links(), Keys: d.keys.Load, Requests: g.Broker, Idle: time.Hour}))
	d.t.Cleanup(g.conversations.Kill)

	informers := must(cache.New(cluster.Gateway, cache.Options{
		Scheme: cluster.Client.Scheme(), Mapper: cluster.Client.RESTMapper(), DefaultTransform: approval.Strip,
		DefaultNamespaces: map[string]cache.Config{d.binding.Namespace: {}},
	}))
	must(must(informers.GetInformer(d.ctx, &v1alpha1.ApprovalRequest{})).AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(r any) { g.hear(r, r) }, UpdateFunc: g.hear, DeleteFunc: g.Handler().OnDelete,
	}))
	go func() { _ = informers.Start(d.ctx) }()
	return g
}

func (g *gateway) hear(before, after any) {
	if !g.deaf.Load() {
		g.Handler().OnUpdate(before, after)
		g.heard.Store(after.(*v1alpha1.ApprovalRequest))
	}
}

// answer makes a call. It has a path of its own, so that its audit line can be told from those of other calls.
func (g *gateway) answer(ctx context.Context, a attempt) reply {
	connection, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var lines auditLines
	log := audit.New(&lines)
	result, err := call.NewPath(call.Options{
		Approvals: g.Broker, Budgets: g.ledger, Conversations: g.conversations.Manager, APIDown: func() bool { return false }, Audit: log,
	}).Call(ctx, a.request(connection))
	must(0, log.Close())

	meta := result.Get("_meta")
	r := reply{Outcome: lines.records()[0]["outcome"].(string), Approval: meta.Get(mcp.MetaApproval).Text(), Replay: meta.Get(mcp.MetaReplay).IsTrue(), Err: err}
	for _, content := range result.Get("content").Members() {
		r.Text += content.Get("text").Text()
	}
	if told := meta.Get(mcp.MetaOutcome).Text(); told != "" && told != r.Outcome && ctx.Err() == nil {
		g.desk.t.Errorf("the agent was told %s, and the audit log %s", told, r.Outcome)
	}
	return r
}

// hold calls and waits for as long as the binding holds, which the fake clock makes for ever.
func (g *gateway) hold(a attempt) reply { return g.answer(g.desk.ctx, a) }

func (g *gateway) start(a attempt) <-chan reply {
	replies := make(chan reply, 1)
	go func() { replies <- g.hold(a) }()
	return replies
}

// ask calls with a hold of zero.
func (g *gateway) ask(a attempt) reply {
	a.Binding = a.Binding.DeepCopy()
	a.Binding.Spec.Approvals.Hold = &metav1.Duration{}
	return g.hold(a)
}

type auditLines struct {
	mu     sync.Mutex
	text   strings.Builder
	broken atomic.Bool
}

func (a *auditLines) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	return a.text.Write(p)
}

func (a *auditLines) records() (records []map[string]any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for line := range strings.Lines(a.text.String()) {
		var record map[string]any
		must(0, json.Unmarshal([]byte(line), &record))
		records = append(records, record)
	}
	return records
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func counted(config *rest.Config, reads, writes *atomic.Int32) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet {
				reads.Add(1)
			} else {
				writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	return config
}
