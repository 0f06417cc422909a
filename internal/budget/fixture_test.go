package budget

import (
	"context"
	"crypto/rand"
	"log"
	"maps"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/testenv"
)

const admitted mcp.Outcome = "admitted"

var cluster *testenv.Cluster

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	cluster = must(testenv.Start(context.Background()))
	code := m.Run()
	if err := cluster.Stop(); err != nil {
		log.Print(err)
	}
	os.Exit(code)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is one binding with one budgeted tool, and a clock that the test moves.
type world struct {
	testing.TB
	clock   *clocktesting.FakeClock
	binding *v1alpha1.ToolBinding
	tool    *binding.Tool
}

func newWorld(t testing.TB, budgets ...binding.Budget) *world {
	server := &v1alpha1.MCPServer{Namespace: "default", Name: "crm"}
	namespace := must(cluster.NewNamespace(t.Context(), "budget"))
	return &world{
		TB: t, clock: clocktesting.NewFakeClock(time.Now()),
		binding: &v1alpha1.ToolBinding{Namespace: namespace, Name: "desk", UID: types.UID(rand.Text())},
		tool:    &binding.Tool{Name: "search", UpstreamName: "crm_search", Server: &binding.Server{Object: server}, Budgets: budgets},
	}
}

func gatewayClient() client.WithWatch {
	config := *cluster.Gateway
	config.QPS = -1
	return must(cluster.ClientFor(&config))
}

// replica is a gateway that has just started, with the shipped rights.
func (w *world) replica() *Ledger { return NewLedger(gatewayClient(), w.clock) }

// faulty is a replica whose updates go through the function, which is given the real update.
func (w *world) faulty(fault func(update func() error) error) *Ledger {
	return NewLedger(interceptor.NewClient(gatewayClient(), interceptor.Funcs{
		Update: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.UpdateOption) error {
			return fault(func() error { return c.Update(ctx, object.DeepCopyObject().(client.Object)) })
		},
	}), w.clock)
}

func inRun(run string) binding.Caller { return binding.Caller{Subject: "agent", User: "ada", Run: run} }

func outcomeOf(refusal *mcp.Refusal) mcp.Outcome {
	if refusal == nil {
		return admitted
	}
	return refusal.Outcome
}

func (w *world) expect(want mcp.Outcome, l *Ledger, caller binding.Caller) (refund func()) {
	w.Helper()
	refund, refusal := l.Charge(w.Context(), w.binding, w.tool, caller)
	if outcomeOf(refusal) != want {
		w.Errorf("got %v, want %s", refusal, want)
	}
	return refund
}

// rush makes concurrent charges, spread over the replicas, and counts their outcomes.
func (w *world) rush(calls int, caller func(int) binding.Caller, replicas ...*Ledger) map[mcp.Outcome]int {
	var group sync.WaitGroup
	var mu sync.Mutex
	outcomes := map[mcp.Outcome]int{}
	for i := range calls {
		group.Go(func() {
			_, refusal := replicas[i%len(replicas)].Charge(w.Context(), w.binding, w.tool, caller(i))
			mu.Lock()
			defer mu.Unlock()
			outcomes[outcomeOf(refusal)]++
		})
	}
	group.Wait()
	return outcomes
}

func (w *world) expectRush(admit, calls int, caller func(int) binding.Caller, replicas ...*Ledger) {
	w.Helper()
	if got := w.rush(calls, caller, replicas...); !maps.Equal(got, map[mcp.Outcome]int{admitted: admit, mcp.BudgetExhausted: calls - admit}) {
		w.Errorf("got %v, want %d of %d admitted", got, admit, calls)
	}
}

func oneRun(int) binding.Caller { return inRun("r1") }

func (w *world) usage() []Use {
	return must(Usage(w.Context(), cluster.Client, w.binding, w.tool))[w.tool.Name]
}
