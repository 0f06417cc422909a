// Package gateway is the webhook in the call path. It authenticates an agent, holds each request to its binding's
// table, and sends on what is allowed.
//
// A call passes through http.go, exchange.go, call.go and send.go; a gated one through gated.go as well.
package gateway

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/mcp/agent"
	"toolbind.dev/toolbind/internal/version"
)

// Options are what a Gateway is made of.
type Options struct {
	// Cache reads from informers, and Live from the API server.
	Cache         client.Reader
	Live          client.Client
	Dialer        *connect.Dialer
	Authenticator *credential.Authenticator
	Heartbeat     *Heartbeat
	Audit         *audit.Log
	Metrics       prometheus.Registerer
	// Tracer is nil if no spans are exported. A trace still passes through then.
	Tracer trace.Tracer
	// Replica names this gateway in its claims, and PeerAddress is where other replicas reach it.
	Replica, PeerAddress string
	// Origin is the one web origin, besides loopback, whose pages may call.
	Origin string
}

// Gateway serves every binding.
type Gateway struct {
	Options
	endpoints *http.ServeMux
	routes    routes
	upstreams upstreams
	loader    *inputs.Loader
	agents    *agent.Server
	broker    *approval.Broker
	ledger    *budget.Ledger
	metrics   *metrics
	load      quota
	loaded    atomic.Bool
	draining  context.Context
	drain     context.CancelFunc
}

// New returns a gateway that has no bindings until SetupWithManager feeds it.
func New(options Options) *Gateway {
	keys := options.Dialer.Keys
	draining, drain := context.WithCancel(context.Background())
	g := &Gateway{
		Options:   options,
		upstreams: upstreams{dialer: options.Dialer, cache: options.Cache},
		loader:    inputs.NewLoader(options.Live),
		agents:    agent.New(agent.Options{Keys: keys, Address: options.PeerAddress, Version: version.String(), Draining: draining}),
		broker:    approval.NewBroker(approval.Options{Client: options.Live, Keys: keys, Replica: options.Replica, Audit: options.Audit}),
		ledger:    budget.NewLedger(options.Live, clock.RealClock{}),
		metrics:   newMetrics(options.Metrics, options.Heartbeat),
		draining:  draining,
		drain:     drain,
	}
	g.endpoints = g.newEndpoints()
	return g
}

// Drain answers held calls and ends subscriptions, so that their agents come back to another replica. Some clients
// hang for ever on a stream that is merely cut.
func (g *Gateway) Drain() {
	g.drain()
	g.broker.Drain()
}

// Close waits for the approved calls that are under way, and then ends the sessions with servers.
func (g *Gateway) Close(ctx context.Context) error {
	defer g.upstreams.close()
	return g.broker.Close(ctx)
}
