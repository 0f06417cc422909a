package call

import (
	"maps"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/internal/audit"
)

// metrics take their labels only from the names of objects, never from what an agent sends.
type metrics struct {
	calls    *prometheus.CounterVec
	duration *prometheus.HistogramVec
	held     prometheus.Gauge

	// known has the series in use, since a vector hashes and checks every label on each lookup.
	mu    sync.RWMutex
	known map[labels]series
}

type labels struct{ namespace, binding, server, outcome string }

type series struct {
	calls    prometheus.Counter
	duration prometheus.Observer
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	return &metrics{
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "toolbind_calls_total", Help: "Tool calls, resource reads and prompts answered.",
		}, []string{"namespace", "binding", "server", "outcome"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "toolbind_call_duration_seconds", Help: "Time to answer a call that needs no approval.",
			Buckets: []float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60},
		}, []string{"namespace", "server"}),
		held: factory.NewGauge(prometheus.GaugeOpts{
			Name: "toolbind_held_calls", Help: "Gated calls that wait for a decision or a result.",
		}),
		known: map[labels]series{},
	}
}

func (m *metrics) count(line *audit.Record) {
	key := labels{line.Namespace, line.Binding, line.Server, line.Outcome}
	m.mu.RLock()
	found, known := m.known[key]
	m.mu.RUnlock()
	if !known {
		m.mu.Lock()
		found = series{m.calls.WithLabelValues(key.namespace, key.binding, key.server, key.outcome), m.duration.WithLabelValues(key.namespace, key.server)}
		m.known[key] = found
		m.mu.Unlock()
	}
	found.calls.Inc()
	if line.Approval == "" { // a person's time would drown the server's
		found.duration.Observe(line.Duration.Seconds())
	}
}

// Forget drops the metrics of a binding that is gone.
func (p *Path) Forget(binding types.NamespacedName) {
	m := p.metrics
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.known, func(key labels, _ series) bool {
		return key.namespace == binding.Namespace && key.binding == binding.Name
	})
	m.calls.DeletePartialMatch(prometheus.Labels{"namespace": binding.Namespace, "binding": binding.Name})
}
