package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

// The bindings. Faults delete only the volatile one, so the budgets of the stable one must hold for the whole run.
const (
	stable   = "stable"
	volatile = "volatile"

	perRunBudget = 2
	windowBudget = 25
)

func bindingManifest(name string) string {
	return fmt.Sprintf(`
apiVersion: toolbind.dev/v1alpha1
kind: ToolBinding
metadata: {name: %s}
spec:
  runTokens: {users: ["operator-*"]}
  approvals: {hold: 2s, expireAfter: 25s, replayFor: 1h}
  servers:
  - name: ledger
    inject: [{argument: user, from: User}]
    tools:
    - {name: pay, requireApproval: {}, idempotent: true, callTimeout: 3s}
    - {name: refund, requireApproval: {}, callTimeout: 3s, budget: {perRun: %d}}
    - {name: bonus, requireApproval: {}, callTimeout: 3s, budget: {calls: %d, per: 24h}}
`, name, perRunBudget, windowBudget)
}

// plan is one run.
type plan struct {
	seed   uint64
	calls  int
	faults []fault
	// lanes is how many faults are under way at once.
	lanes int
	dir   string
	out   io.Writer
}

// world is everything that takes part in a run.
type world struct {
	*stack.Stack
	plan
	namespace string
	network   *network
	ledger    *ledger
	approver  *approver
	// busy has a lock for each process, so that two faults never restart the same one.
	busy map[*stack.Process]*sync.Mutex
	// gone holds the calls whose agents have left for good.
	gone sync.Map

	mu       sync.Mutex
	injected map[string]int
	answers  []answer
	attempts atomic.Int64
}

// run returns the violations that it found. An error means that the run itself failed.
func run(ctx context.Context, p plan) (found []string, err error) {
	log.SetLogger(logr.Discard())
	started := time.Now()
	w := &world{plan: p, network: newNetwork(), injected: map[string]int{}, busy: map[*stack.Process]*sync.Mutex{}}
	if w.ledger, err = startLedger(w.network); err != nil {
		return nil, err
	}
	defer w.ledger.Close()
	fmt.Fprintf(p.out, "Starting an API server, the operator and two gateways (seed %d)\n", p.seed)
	if w.Stack, err = stack.Start(ctx, stack.Options{Gateways: 2, Dir: p.dir, Intercept: w.network.intercept}); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, w.Stop()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := w.setUp(ctx); err != nil {
		return nil, err
	}
	if err := w.storm(ctx); err != nil {
		return nil, err
	}
	// Whatever has not ended by then is reported by the checks.
	_ = testenv.Await(ctx, w.approver.allSettled)
	evidence, err := w.collect()
	if err != nil {
		return nil, err
	}
	found = evidence.violations()
	w.report(evidence, found, time.Since(started))
	return found, nil
}

func (w *world) setUp(ctx context.Context) (err error) {
	for _, process := range w.Processes() {
		w.busy[process] = &sync.Mutex{}
	}
	if w.namespace, err = w.NewNamespace(ctx, "chaos"); err != nil {
		return err
	}
	if err := w.Apply(ctx, w.namespace, w.ledger.Manifest("ledger"), bindingManifest(stable), bindingManifest(volatile)); err != nil {
		return err
	}
	for _, name := range []string{stable, volatile} {
		if _, err := w.Agent(ctx, w.namespace, name); err != nil {
			return err
		}
	}
	w.approver, err = startApprover(ctx, w)
	return err
}

// storm makes calls until there have been enough of them and every fault has struck.
func (w *world) storm(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	var calm atomic.Bool
	group.Go(func() error {
		defer calm.Store(true)
		lanes, ctx := errgroup.WithContext(ctx)
		lanes.SetLimit(w.lanes)
		for i, f := range w.faults {
			// The faults are spread over the calls, however fast the machine is.
			for ctx.Err() == nil && w.answered() < i*w.calls/len(w.faults) {
				_ = pause.For(ctx, callEvery)
			}
			lanes.Go(func() error { return w.inject(ctx, f, i) })
		}
		return lanes.Wait()
	})
	group.Go(func() error {
		return w.makeCalls(ctx, func(made int) bool { return made >= w.calls && calm.Load() })
	})
	return group.Wait()
}

func (w *world) inject(ctx context.Context, f fault, n int) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := f.inject(ctx, w, w.Gateways[n%len(w.Gateways)]); err != nil {
		return fmt.Errorf("fault %d (%s): %w", n, f.name, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.injected[f.name]++
	if (n+1)%25 == 0 {
		fmt.Fprintf(w.out, "%d faults, %d calls\n", n+1, len(w.answers))
	}
	return nil
}

func (w *world) answered() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.answers)
}
