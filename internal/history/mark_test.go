package history_test

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"toolbind.dev/toolbind/internal/history"
)

// setbacks are the ways in which a mark can show a gap, given one that a process keeps. Each returns what is to happen
// once every process has seen the mark.
var setbacks = map[string]func(e *etcd, keeper *process) (happen func()){
	"its count has gone back": func(e *etcd, keeper *process) func() {
		old := e.snapshot()
		e.renew(keeper)
		return func() { e.restore(old) }
	},
	"it has gone back, and a newcomer has brought it to the same count": func(e *etcd, keeper *process) func() {
		old := e.snapshot()
		e.renew(keeper)
		return func() {
			e.restore(old)
			e.renew(e.newProcess())
		}
	},
	"its epoch has gone back, though its count is higher": func(e *etcd, keeper *process) func() {
		old := e.snapshot()
		must(keeper.Break(e.ctx, keeper.Known()))
		return func() {
			e.restore(old)
			e.renew(e.newProcess())
			e.renew(e.newProcess())
		}
	},
	"it is missing": func(e *etcd, _ *process) func() {
		return func() { e.Expect(e.admin.Delete(e.ctx, history.MarkName, metav1.DeleteOptions{})).To(Succeed()) }
	},
	"it is damaged": func(e *etcd, _ *process) func() {
		return func() { e.restore(&coordinationv1.Lease{}) }
	},
}

// checkAtOnce has every process read the mark before any of them writes it.
func (e *etcd) checkAtOnce(all []*process) []history.Epoch {
	var read, done sync.WaitGroup
	read.Add(len(all))
	epochs := make([]history.Epoch, len(all))
	for i, p := range all {
		p.afterRead = sync.OnceFunc(func() { read.Done(); read.Wait() })
		done.Go(func() { epochs[i] = must(p.Check(e.ctx)) })
	}
	done.Wait()
	return epochs
}

func TestAMarkThatHasGoneBackStartsOneNewEpoch(t *testing.T) {
	for name, setback := range setbacks {
		t.Run(name, func(t *testing.T) {
			e := newEtcd(t)
			keeper, all := e.newProcess(), []*process{e.newProcess(), e.newProcess(), e.newProcess()}
			e.renew(keeper)
			happen := setback(e, keeper)
			before := e.checkAtOnce(all)[0]
			happen()

			e.Expect(e.checkAtOnce(all)).To(HaveEach(And(inEpoch(before.Number+1), HaveField("Began", BeTemporally("==", e.clock.Now())))))
			e.renew(keeper)
			e.Expect(keeper.Known()).To(inEpoch(before.Number + 1))
			e.Expect(e.checkAtOnce(all)).To(HaveEach(inEpoch(before.Number + 1)))
			for _, p := range all {
				e.Expect(p.gaps.Load()).To(BeEquivalentTo(1))
			}
		})
	}
}

func TestRenewingHidesNoGap(t *testing.T) {
	for name, setback := range setbacks {
		t.Run(name, func(t *testing.T) {
			e := newEtcd(t)
			keeper := e.newProcess()
			e.renew(keeper)
			happen := setback(e, keeper)
			before := keeper.Known()
			happen()
			e.renew(keeper)
			e.Expect(keeper.Known()).To(inEpoch(before.Number + 1))
		})
	}
}

func TestAMarkOverAMinuteOldStartsOneNewEpoch(t *testing.T) {
	e := newEtcd(t)
	newcomers := func() []*process { return []*process{e.newProcess(), e.newProcess(), e.newProcess()} }
	e.Expect(e.checkAtOnce(newcomers())).To(HaveEach(inEpoch(0)), "a first mark is no gap")
	e.clock.Step(time.Minute)
	e.Expect(e.checkAtOnce(newcomers())).To(HaveEach(inEpoch(0)))
	e.clock.Step(time.Second)
	e.Expect(e.checkAtOnce(newcomers())).To(HaveEach(inEpoch(1)))

	keeper := e.newProcess()
	e.renew(keeper)
	e.clock.Step(time.Minute)
	e.renew(keeper)
	e.Expect(keeper.Known()).To(inEpoch(2), "the process that wrote the mark last sees its age too")
}

func TestAnEpochIsBrokenOnce(t *testing.T) {
	e := newEtcd(t)
	a, b := e.newProcess(), e.newProcess()
	first := must(a.Check(e.ctx))
	for _, p := range []*process{a, b, a} {
		e.Expect(p.Break(e.ctx, first)).To(inEpoch(1))
	}
}

func TestConcurrentChecksAndRenewalsShowNoGap(t *testing.T) {
	e := newEtcd(t)
	a, b := e.newProcess(), e.newProcess()
	checking, stop := context.WithCancel(e.ctx)
	var checks sync.WaitGroup
	for _, p := range []*process{a, a, b, b} {
		checks.Go(func() {
			for checking.Err() == nil {
				must(p.Check(e.ctx))
			}
		})
	}
	for i := range 100 {
		var renewals sync.WaitGroup
		e.clock.Step(5 * time.Second)
		for _, p := range [][]*process{{a}, {b}, {a, b}}[i%3] {
			renewals.Go(func() { must(p.Renew(e.ctx)) })
		}
		renewals.Wait()
	}
	stop()
	checks.Wait()
	e.Expect(e.newProcess().Check(e.ctx)).To(inEpoch(0))
	e.Expect(a.gaps.Load() + b.gaps.Load()).To(BeZero())
}

func TestOneProcessRenewsTheMarkUntilItStops(t *testing.T) {
	e := newEtcd(t)
	a, b := e.newProcess(), e.newProcess()
	e.renew(a)
	written := e.snapshot()
	e.clock.Step(2 * time.Second)
	e.Expect(b.Renew(e.ctx)).To(BeTrue())
	e.Expect(e.snapshot()).To(Equal(written))
	e.renew(b)
	e.Expect(e.snapshot().Spec.RenewTime.Time).To(BeTemporally("==", e.clock.Now()))
}

func TestVersion1StillOpens(t *testing.T) {
	e := newEtcd(t)
	var stored coordinationv1.Lease
	e.Expect(yaml.UnmarshalStrict(must(os.ReadFile("testdata/mark-v1.yaml")), &stored)).To(Succeed())
	must(e.admin.Create(e.ctx, &stored, metav1.CreateOptions{}))
	e.clock.SetTime(stored.Spec.RenewTime.Time)

	p := e.newProcess()
	e.Expect(p.Check(e.ctx)).To(And(inEpoch(3), HaveField("Began", BeTemporally("==", stored.Spec.AcquireTime.Time))))
	e.renew(p)
	e.Expect(e.snapshot().Annotations).To(Equal(map[string]string{"toolbind.dev/epoch.v1": "3", "toolbind.dev/count.v1": "1801"}))
}
