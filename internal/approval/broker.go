package approval

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/seal"
)

const (
	// apiTimeout bounds one request to the Kubernetes API.
	apiTimeout = 5 * time.Second

	// Each gated call costs the API a read, so a binding's calls are paced: those past the burst queue for a while.
	callsPerSecond = 200
	callBurst      = 400
	pacedBindings  = 4096
)

// Options are what a Broker needs.
type Options struct {
	// Client must read from the API server, not from a cache.
	Client client.Client
	// Keys returns the current keyring, or nil if there is none yet.
	Keys func() *seal.Keyring
	// Replica names this gateway in its claims.
	Replica string
	Audit   *audit.Log
	Mark    *history.Mark
	// Clock is the real one if nil.
	Clock clock.Clock
}

// Broker is one gateway's side of approval. Brokers share nothing but the Kubernetes API.
type Broker struct {
	Options
	tracker *tracker
	pacers  *lru.Cache[types.UID, *rate.Limiter]

	// mu orders the start of an execution against Drain.
	mu         sync.Mutex
	draining   chan struct{}
	executions sync.WaitGroup
}

// NewBroker returns a broker. Add its Handler to an informer of ApprovalRequests.
func NewBroker(options Options) *Broker {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	pacers, _ := lru.New[types.UID, *rate.Limiter](pacedBindings) // fails only for a size below one
	return &Broker{Options: options, tracker: newTracker(), pacers: pacers, draining: make(chan struct{})}
}

// Handler wakes waiters, so that none of them polls.
func (b *Broker) Handler() cache.ResourceEventHandler { return b.tracker }

// Drain answers the held calls and starts no more executions. Calls that are being sent from here go on.
func (b *Broker) Drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.drained() {
		close(b.draining)
	}
}

// Close drains, and waits until every call that was claimed here has been sent and recorded.
func (b *Broker) Close(ctx context.Context) error {
	b.Drain()
	done := make(chan struct{})
	go func() {
		b.executions.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for approved calls to be recorded: %w", ctx.Err())
	}
}

func (b *Broker) drained() bool {
	select {
	case <-b.draining:
		return true
	default:
		return false
	}
}

// startExecution counts an execution that Close will wait for, unless the broker is draining.
func (b *Broker) startExecution() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.drained() {
		return false
	}
	b.executions.Add(1)
	return true
}

func (b *Broker) pace(ctx context.Context, binding *v1alpha1.ToolBinding) error {
	b.pacers.ContainsOrAdd(binding.UID, rate.NewLimiter(callsPerSecond, callBurst))
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if pacer, ok := b.pacers.Get(binding.UID); ok && pacer.Wait(ctx) != nil {
		return mcp.Refuse(mcp.Unavailable,
			"This binding is making over %d calls a second that need approval. This one was not sent. Call again later.",
			callsPerSecond)
	}
	return nil
}

// Unavailable turns an error that is not for the agent's eyes into a refusal.
func Unavailable(err error) *mcp.Refusal {
	if refusal, ok := errors.AsType[*mcp.Refusal](err); ok {
		return refusal
	}
	if !errors.Is(err, context.Canceled) {
		slog.Warn("A gated call could not be checked", "error", err)
	}
	return mcp.Refuse(mcp.Unavailable,
		"The approval of this call cannot be checked just now, so this attempt sent nothing. "+
			"Call again later with the same arguments.")
}
