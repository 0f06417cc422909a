package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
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

const forever = time.Duration(math.MaxInt64)

var started = time.Now()

// now is the time in all evidence. Unlike a time.Time, it is monotonic even in a receipt.
func now() time.Duration { return time.Since(started) }

// plan is one run.
type plan struct {
	seed   uint64
	calls  int
	faults []fault
	// lanes is how many faults are under way at once.
	lanes int
	// expireAfter is the bindings' setting. A run ends only when its abandoned requests have expired.
	expireAfter time.Duration
	dir         string
	out         io.Writer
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
	// administering does the same for the servers. alone is read-locked by every fault that may overlap others.
	administering sync.Mutex
	alone         sync.RWMutex

	// wanted maps each gated action to its call, and gone holds those whose agents have left for good.
	wanted, gone sync.Map
	// slots has an element for each gated call under way. A conversation that receives from idlers falls silent.
	slots, idlers chan struct{}
	// comingRestore is set from a snapshot until its restore, and then ends.
	comingRestore          atomic.Pointer[context.Context]
	restores               []period
	gatedCalls, plainCalls atomic.Int64

	mu      sync.Mutex
	struck  []strike
	answers []answer
}

// strike is one use of a fault.
type strike struct {
	name string
	period
}

// run returns the violations that it found. An error means that the run itself failed.
func run(ctx context.Context, p plan) (found []string, err error) {
	log.SetLogger(logr.Discard())
	began := now()
	w := &world{
		plan: p, network: newNetwork(), busy: map[*stack.Process]*sync.Mutex{},
		slots: make(chan struct{}, concurrentCalls), idlers: make(chan struct{}),
	}
	if w.ledger, err = startLedger(w.network); err != nil {
		return nil, err
	}
	defer w.ledger.close()
	fmt.Fprintf(p.out, "Starting an API server, the operator and two gateways (seed %d)\n", p.seed)
	gatewayArgs := []string{"--drain-delay=300ms", "--session-idle=" + sessionIdle.String()}
	if w.Stack, err = stack.Start(ctx, stack.Options{Gateways: 2, GatewayArgs: gatewayArgs, Dir: p.dir, Intercept: w.network.intercept}); err != nil {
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
	verdict := evidence.check()
	w.report(verdict, now()-began)
	return verdict.found, w.writeTimeline(evidence)
}

func (w *world) setUp(ctx context.Context) (err error) {
	for _, process := range w.Processes() {
		w.busy[process] = &sync.Mutex{}
	}
	if w.namespace, err = w.NewNamespace(ctx, "chaos"); err != nil {
		return err
	}
	if err := w.rotateCredential(ctx, 0); err != nil {
		return err
	}
	if err := w.Apply(ctx, w.namespace, w.serverManifest(stateful), w.serverManifest(sessionless), w.bindingManifest(stable), w.bindingManifest(volatile)); err != nil {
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
				_ = pause.For(ctx, startEvery)
			}
			lanes.Go(func() error { return w.inject(ctx, f, i) })
		}
		return lanes.Wait()
	})
	group.Go(func() error {
		return w.converse(ctx, func() bool { return w.answered() >= w.calls && calm.Load() })
	})
	return group.Wait()
}

func (w *world) inject(ctx context.Context, f fault, n int) error {
	var turn sync.Locker = &w.alone
	if !f.alone {
		turn = w.alone.RLocker()
	}
	turn.Lock()
	defer turn.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	from := now()
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	if err := f.inject(ctx, w, w.Gateways[n%len(w.Gateways)]); err != nil {
		return fmt.Errorf("fault %d (%s): %w", n, f.name, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.struck = append(w.struck, strike{f.name, period{from, now()}})
	if (n+1)%25 == 0 {
		fmt.Fprintf(w.out, "%d faults, %d calls\n", n+1, w.answered())
	}
	return nil
}

func (w *world) record(a answer) {
	if a.gated() {
		w.gatedCalls.Add(1)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers = append(w.answers, a)
}

func (w *world) answered() int { return int(w.gatedCalls.Load()) }

func (w *world) want(a action) (call, bool) {
	stored, _ := w.wanted.Load(a)
	wanted, known := stored.(call)
	return wanted, known
}
