package gateway

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/internal/audit"
)

// metrics take their labels only from the names of objects, never from what an agent sends.
type metrics struct {
	calls        *prometheus.CounterVec
	duration     *prometheus.HistogramVec
	held         prometheus.Gauge
	authFailures prometheus.Counter
	compilations prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, heartbeat *Heartbeat) *metrics {
	factory := promauto.With(registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "toolbind_api_staleness_seconds", Help: "Time since this gateway was last watching the Kubernetes API.",
	}, func() float64 { return heartbeat.staleness().Seconds() })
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
		authFailures: factory.NewCounter(prometheus.CounterOpts{
			Name: "toolbind_auth_failures_total", Help: "Requests whose caller was not accepted.",
		}),
		compilations: factory.NewCounter(prometheus.CounterOpts{
			Name: "toolbind_table_compilations_total", Help: "Times that a binding got a new table.",
		}),
	}
}

// series remembers the series that one route has used, since a vector hashes and checks every label on each lookup.
type series struct {
	mu    sync.Mutex
	known map[seriesKey]seriesPair
}

type seriesKey struct{ server, outcome string }

type seriesPair struct {
	calls    prometheus.Counter
	duration prometheus.Observer
}

func (m *metrics) count(of *series, line *audit.Record) {
	key := seriesKey{line.Server, line.Outcome}
	of.mu.Lock()
	pair, known := of.known[key]
	if !known {
		pair = seriesPair{
			m.calls.WithLabelValues(line.Namespace, line.Binding, line.Server, line.Outcome),
			m.duration.WithLabelValues(line.Namespace, line.Server),
		}
		of.known[key] = pair
	}
	of.mu.Unlock()
	pair.calls.Inc()
	if line.Approval == "" { // a person's time would drown the server's
		pair.duration.Observe(line.Duration.Seconds())
	}
}

func (m *metrics) forget(binding types.NamespacedName) {
	m.calls.DeletePartialMatch(prometheus.Labels{"namespace": binding.Namespace, "binding": binding.Name})
}
