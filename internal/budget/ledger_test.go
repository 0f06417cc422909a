package budget

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
)

func TestSevenOfTwoHundredAreAdmittedAndRestartsChangeNothing(t *testing.T) {
	for name, budgets := range map[string][]binding.Budget{
		"per run":         {{PerRun: 7}},
		"per window":      {{Calls: 7, Per: time.Hour}},
		"both":            {{PerRun: 50, Calls: 7, Per: time.Hour}},
		"several entries": {{PerRun: 9, Calls: 8, Per: time.Hour}, {PerRun: 30, Calls: 7, Per: time.Hour}, {Calls: 20, Per: 24 * time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, budgets...)
			w.expectRush(7, 200, oneRun, w.replica(), w.replica())
			w.expect(mcp.BudgetExhausted, w.replica(), inRun("r1"))
			if usage := w.usage(); len(usage) == 0 || slices.ContainsFunc(usage, func(u Use) bool { return u.Used != 7 }) {
				t.Errorf("refused calls were counted: %+v", usage)
			}
		})
	}
}

func TestWhatACounterIsFor(t *testing.T) {
	w := newWorld(t, binding.Budget{PerRun: 1})
	l := w.replica()
	w.expect(mcp.RunRequired, l, inRun(""))
	for _, caller := range []binding.Caller{
		inRun("r1"), inRun("r2"), {Subject: "agent", User: "bo", Run: "r1"}, {Subject: "other", User: "ada", Run: "r1"}, {Subject: "agent", User: "adar", Run: "1"},
	} {
		w.expect(admitted, l, caller)
		w.expect(mcp.BudgetExhausted, l, caller)
	}
	if got := w.usage(); !slices.Equal(got, []Use{{Used: 1, Limit: 1, Runs: 5}}) {
		t.Errorf("usage is %+v", got)
	}
	w.tool.Name = "renamed"
	w.expect(mcp.BudgetExhausted, l, inRun("r1"))
	w.tool.Budgets[0].PerRun = 2
	w.expect(admitted, l, inRun("r1"))
	w.expect(mcp.BudgetExhausted, l, inRun("r1"))
	w.binding.UID += "again"
	w.expect(mcp.BudgetExhausted, l, inRun("r1"))
	w.tool.UpstreamName = "crm_other"
	w.expectRush(2, 3, oneRun, l)
}

func TestOnlyACallThatIsSentCosts(t *testing.T) {
	w := newWorld(t, binding.Budget{PerRun: 2, Calls: 2, Per: time.Hour})
	a, b := w.replica(), w.replica()
	peek := func(want mcp.Outcome, caller binding.Caller) {
		t.Helper()
		if refusal := b.Peek(t.Context(), w.binding, w.tool, caller); outcomeOf(refusal) != want {
			t.Errorf("peeked %v, want %s", refusal, want)
		}
	}
	peek(admitted, inRun("r1"))
	peek(mcp.RunRequired, inRun(""))
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, refusal := a.Charge(gone, w.binding, w.tool, inRun("r1")); outcomeOf(refusal) != mcp.Unavailable {
		t.Errorf("a cancelled call got %v", refusal)
	}

	w.expect(admitted, a, inRun("r1"))
	refund := w.expect(admitted, a, inRun("r1"))
	peek(mcp.BudgetExhausted, inRun("r2"))
	refund()
	refund()
	w.expect(admitted, b, inRun("r1"))
	w.expect(mcp.BudgetExhausted, b, inRun("r2"))()
	w.expect(mcp.BudgetExhausted, b, inRun("r2"))
}

func TestAWriteOfUnknownFateCountsAndSendsNothing(t *testing.T) {
	for name, lands := range map[string]bool{"it lands": true, "it is lost": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, binding.Budget{Calls: 5, Per: time.Hour})
			w.expect(admitted, w.replica(), inRun(""))
			w.expect(mcp.Unavailable, w.faulty(func(update func() error) error {
				if lands {
					return errors.Join(update(), context.DeadlineExceeded)
				}
				return context.DeadlineExceeded
			}), inRun(""))()
			w.expectRush(map[bool]int{true: 3, false: 4}[lands], 10, oneRun, w.replica())
		})
	}
}

func TestAWriteThatIsSentTwiceCountsOnce(t *testing.T) {
	w := newWorld(t, binding.Budget{Calls: 5, Per: time.Hour})
	other := w.replica()
	w.expect(admitted, other, inRun(""))
	stuttering := w.faulty(func(update func() error) error {
		_ = update()
		return update()
	})
	w.expect(admitted, stuttering, inRun(""))
	w.expect(admitted, stuttering, inRun(""))()
	w.expectRush(3, 10, oneRun, other)
}

func TestRandomFaultsNeverOvershoot(t *testing.T) {
	w := newWorld(t, binding.Budget{PerRun: 20, Calls: 60, Per: time.Hour})
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	fault := func(update func() error) error {
		mu.Lock()
		roll := random.IntN(8)
		mu.Unlock()
		switch roll {
		case 0:
			return context.DeadlineExceeded
		case 1:
			return errors.Join(update(), context.DeadlineExceeded)
		case 2:
			_ = update()
		}
		return update()
	}
	a, b := w.faulty(fault), w.faulty(fault)
	sent := 0
	for range 30 {
		sent += w.rush(8, func(i int) binding.Caller { return inRun(fmt.Sprint(i / 2)) }, a, b)[admitted]
	}
	if counted := w.usage()[1].Used; sent == 0 || sent > counted || counted > 60 {
		t.Errorf("sent %d and counted %d of 60", sent, counted)
	}
}

func TestConcurrentChargesShareWrites(t *testing.T) {
	w := newWorld(t, binding.Budget{Calls: 199, Per: time.Hour})
	var writes atomic.Int64
	l := w.faulty(func(update func() error) error { writes.Add(1); return update() })
	w.expectRush(199, 200, oneRun, l)
	if writes.Load() > 20 {
		t.Errorf("200 charges took %d writes", writes.Load())
	}
	writes.Store(0)
	if w.rush(50, oneRun, l); writes.Load() != 0 {
		t.Error("refusals were written")
	}
}

func TestGatheringEndsWhenTheCallersAreBackOrTheTimeIsUp(t *testing.T) {
	for back, want := range map[int]time.Duration{2: maxGather, 3: 0} {
		synctest.Test(t, func(t *testing.T) {
			l, q, start := NewLedger(nil, nil), &queue{}, time.Now()
			l.queues[shard{}] = q
			go func() {
				synctest.Wait()
				for range back {
					go l.apply(shard{}, nil) //nolint:errcheck // only its place in the queue matters
				}
			}()
			if l.gather(q, 3, maxGather); time.Since(start) != want {
				t.Errorf("with %d of 3 back, gathering took %s", back, time.Since(start))
			}
			(&batch{waiters: l.take(q)}).finish(nil)
		})
	}
}

func TestAWindowSlides(t *testing.T) {
	w := newWorld(t, binding.Budget{Calls: 2, Per: time.Hour})
	w.clock.SetTime(time.Now().Truncate(time.Hour))
	l := w.replica()
	w.expect(admitted, l, inRun(""))
	w.clock.Step(40 * time.Minute)
	refund := w.expect(admitted, l, inRun(""))
	w.clock.Step(20 * time.Minute)
	if refusal := l.Peek(t.Context(), w.binding, w.tool, inRun("")); refusal == nil || !strings.Contains(refusal.Text, "2 calls per 1h0m0s is used up. Wait at least 1m0s") {
		t.Errorf("got %v", refusal)
	}
	w.clock.Step(time.Minute)
	w.expectRush(1, 3, oneRun, l)

	// A refund that comes after its call has left the window takes nothing from later calls.
	w.clock.Step(2 * time.Hour)
	w.expectRush(2, 3, oneRun, l)
	refund()
	w.expect(mcp.BudgetExhausted, l, inRun(""))
}

func TestNoSpanHoldsMoreThanTheLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, per := range []time.Duration{time.Second, 7 * time.Second, time.Hour, 744 * time.Hour} {
		w := newWorld(t, binding.Budget{Calls: 5, Per: per})
		charges, _ := chargesFor(w.binding, w.tool, inRun(""))
		content, now := newCounters(), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		var sent []time.Time
		for range 5000 {
			now = now.Add(time.Duration(random.Int64N(int64(per / 25))))
			content.expire(now)
			_, refusal := take(charges[0])(content, now)
			if len(sent) >= 5 {
				if age := now.Sub(sent[len(sent)-5]); refusal == nil && age <= per || refusal != nil && age > per+per/59 {
					t.Fatalf("per %s: %v, %s after the fifth last call", per, refusal, age)
				}
			}
			if refusal == nil {
				sent = append(sent, now)
			}
		}
	}
}

func TestARunIsForgottenOnlyAfterADayUnused(t *testing.T) {
	w := newWorld(t, binding.Budget{PerRun: 1})
	l := w.replica()
	w.expect(admitted, l, inRun("r1"))
	for range 3 {
		w.clock.Step(23 * time.Hour)
		w.expect(mcp.BudgetExhausted, l, inRun("r1"))
	}
	w.clock.Step(25 * time.Hour)
	w.expect(admitted, l, inRun("r1"))
}

// rewrite edits the ConfigMap in which the caller's first charge is counted.
func (w *world) rewrite(caller binding.Caller, change func(*corev1.ConfigMap, *counters)) {
	charges, _ := chargesFor(w.binding, w.tool, caller)
	object, content, err := charges[0].shard().open(w.Context(), cluster.Client, w.clock.Now)
	if err == nil {
		change(object, content)
		err = save(w.Context(), cluster.Client, object, content)
	}
	if err != nil {
		w.Fatal(err)
	}
}

func TestAFullShardRefusesNewCountersAndKeepsTheOld(t *testing.T) {
	w := newWorld(t, binding.Budget{PerRun: 2})
	l := w.replica()
	fill := func(_ *corev1.ConfigMap, c *counters) {
		for i := 0; len(c.Runs) < maxCounters; i++ {
			c.Runs[fmt.Sprintf("%029d", i)] = run{Used: 1, At: w.clock.Now().Unix()}
		}
	}
	w.expect(admitted, l, inRun("r1"))
	w.rewrite(inRun("r1"), fill)
	w.rewrite(inRun("r2"), fill)
	w.expect(mcp.Unavailable, l, inRun("r2"))
	w.expectRush(1, 3, oneRun, l)
	w.clock.Step(25 * time.Hour)
	w.expect(admitted, l, inRun("r2"))

	w = newWorld(t, binding.Budget{Calls: 1, Per: time.Hour})
	w.rewrite(inRun(""), func(_ *corev1.ConfigMap, c *counters) {
		for i := range maxCounters {
			counter := &window{Per: 744 * time.Hour}
			counter.add(w.clock.Now())
			counter.Counts = slices.Repeat([]int{99999}, slicesPerWindow+1)
			c.Windows[fmt.Sprintf("%021d", i)] = counter
		}
	})
	w.expect(mcp.Unavailable, l, inRun(""))
}

func TestCountersThatCannotBeReadAreNeverReset(t *testing.T) {
	for name, spoil := range map[string]func(*corev1.ConfigMap, *counters){
		"a later format":        func(_ *corev1.ConfigMap, c *counters) { c.Version++ },
		"someone else's":        func(o *corev1.ConfigMap, _ *counters) { o.OwnerReferences = nil },
		"a null window":         func(_ *corev1.ConfigMap, c *counters) { c.Windows["x"] = nil },
		"a window of no length": func(_ *corev1.ConfigMap, c *counters) { c.Windows["x"] = &window{First: 1, Counts: []int{1}} },
	} {
		w := newWorld(t, binding.Budget{Calls: 5, Per: time.Hour})
		w.rewrite(inRun(""), spoil)
		_, refusal := w.replica().Charge(t.Context(), w.binding, w.tool, inRun(""))
		if outcomeOf(refusal) != mcp.Unavailable || !strings.Contains(refusal.Text, shardOf(w.binding, windowShard).key().Name) {
			t.Errorf("%s: got %v", name, refusal)
		}
	}
}

func TestStoredCountersStillCount(t *testing.T) {
	w := newWorld(t, binding.Budget{PerRun: 2, Calls: 3, Per: time.Hour})
	w.binding.Namespace, w.binding.UID = "default", "stored"
	w.clock.SetTime(time.Date(2026, 12, 1, 0, 30, 0, 0, time.UTC))
	if err := cluster.Apply(t.Context(), "default", string(must(os.ReadFile("testdata/counters-v1.yaml")))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cluster.Client.DeleteAllOf(context.Background(), &corev1.ConfigMap{}, client.InNamespace("default"), client.HasLabels{Label})
	})
	l := w.replica()
	w.expect(mcp.BudgetExhausted, l, inRun("r1"))
	w.expectRush(1, 2, func(int) binding.Caller { return inRun("r2") }, l)
}
