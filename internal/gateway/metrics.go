package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are the gateway's own. Those of calls are the call path's.
type metrics struct {
	authFailures prometheus.Counter
	compilations prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, heartbeat *Heartbeat) *metrics {
	factory := promauto.With(registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "toolbind_api_staleness_seconds", Help: "Time since this gateway was last watching the Kubernetes API.",
	}, func() float64 { return heartbeat.staleness().Seconds() })
	return &metrics{
		authFailures: factory.NewCounter(prometheus.CounterOpts{
			Name: "toolbind_auth_failures_total", Help: "Requests whose caller was not accepted.",
		}),
		compilations: factory.NewCounter(prometheus.CounterOpts{
			Name: "toolbind_table_compilations_total", Help: "Times that a binding got a new table.",
		}),
	}
}
