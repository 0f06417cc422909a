package budget

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"toolbind.dev/toolbind/internal/binding"
)

// BenchmarkCompareAndSwap is the API server's rate for one writer that never conflicts: the yardstick of BenchmarkCharge.
func BenchmarkCompareAndSwap(b *testing.B) {
	live := gatewayClient()
	object := &corev1.ConfigMap{Namespace: "default", GenerateName: "yardstick-"}
	if err := live.Create(b.Context(), object); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		object.Data = map[string]string{"last": object.ResourceVersion}
		if err := live.Update(b.Context(), object); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
}

// BenchmarkCharge has 64 callers on one counter, over two replicas.
func BenchmarkCharge(b *testing.B) {
	w := newWorld(b, binding.Budget{Calls: math.MaxInt32, Per: time.Hour})
	replicas := []*Ledger{w.replica(), w.replica()}
	var started atomic.Int64
	var group sync.WaitGroup
	b.ResetTimer()
	for i := range 64 {
		group.Go(func() {
			for started.Add(1) <= int64(b.N) {
				w.expect(admitted, replicas[i%2], inRun(""))
			}
		})
	}
	group.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
	if counted := w.usage()[0].Used; counted != b.N {
		b.Errorf("counted %d of %d calls", counted, b.N)
	}
}
