// Package gateway is the webhook in the call path. It authenticates an agent, keeps each binding's
// table current, and hands tool calls to the call path.
package gateway

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/call"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/mcp/agent"
	"toolbind.dev/toolbind/internal/peer"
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
	Mark          *history.Mark
	Informers     *history.Informers
	// Leases are those of Toolbind's namespace.
	Leases leases.LeaseInterface
	// SessionIdle is how long a conversation's session with a server lasts unused.
	SessionIdle time.Duration
	Audit       *audit.Log
	Metrics     prometheus.Registerer
	// Tracer is nil if no spans are exported. A trace still passes through then.
	Tracer trace.Tracer
	// Replica names this gateway in its claims, and PeerAddress is where other replicas reach it.
	Replica, PeerAddress string
	// Origin is the one web origin, besides loopback, whose pages may call.
	Origin string
	// Home is the namespace of Toolbind itself.
	Home string
}

// Gateway serves every binding.
type Gateway struct {
	Options
	endpoints     *http.ServeMux
	routes        routes
	links         *connect.Links
	loader        *inputs.Loader
	agents        *agent.Server
	broker        *approval.Broker
	conversations *conversation.Manager
	calls         *call.Path
	metrics       *metrics
	loaded        atomic.Bool
	draining      context.Context
	drain         context.CancelFunc
}

// New returns a gateway that has no bindings until SetupWithManager feeds it.
func New(options Options) *Gateway {
	keys := options.Dialer.Keys
	draining, drain := context.WithCancel(context.Background())
	peers := peer.NewClient(options.PeerAddress, keys)
	g := &Gateway{
		Options:  options,
		links:    &connect.Links{Dialer: options.Dialer, Cache: options.Cache},
		loader:   inputs.NewLoader(options.Live),
		agents:   agent.New(agent.Options{Keys: keys, Peers: peers, Version: version.String(), Draining: draining}),
		broker:   approval.NewBroker(approval.Options{Client: options.Live, Keys: keys, Replica: options.Replica, Audit: options.Audit, Mark: options.Mark}),
		metrics:  newMetrics(options.Metrics, options.Heartbeat),
		draining: draining,
		drain:    drain,
	}
	g.conversations = conversation.NewManager(conversation.Options{
		Leases: options.Leases, Informers: options.Informers, Links: g.links, Peers: peers, Keys: keys,
		Requests: g.broker, Idle: options.SessionIdle, Draining: draining,
	})
	g.calls = call.NewPath(call.Options{
		Approvals: g.broker, Budgets: budget.NewLedger(options.Live, clock.RealClock{}), Conversations: g.conversations,
		APIDown: options.Heartbeat.down, Audit: options.Audit, Metrics: options.Metrics, Tracer: options.Tracer,
	})
	g.loader.Home = options.Home
	g.endpoints = g.newEndpoints()
	return g
}

// Drain answers held calls and ends subscriptions, so that their agents come back to another replica. Some clients
// hang for ever on a stream that is merely cut.
func (g *Gateway) Drain() {
	g.drain()
	g.broker.Drain()
}

// Close waits for the approved calls that are under way, and then leaves its conversations to other replicas.
func (g *Gateway) Close(ctx context.Context) error {
	defer g.links.Close()
	defer g.conversations.Close(ctx)
	return g.broker.Close(ctx)
}
