package gateway

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"toolbind.dev/toolbind/internal/history"
)

const (
	beatEvery = 2 * time.Second
	// downAfter is the silence after which the API server counts as down, and calls that need it stop waiting for it.
	downAfter = 10 * time.Second
)

// Heartbeat renews the history mark, and so knows when the Kubernetes API last answered. Informers cannot tell a
// quiet cluster from a lost one.
type Heartbeat struct {
	mark         *history.Mark
	informers    *history.Informers
	maxStaleness time.Duration
	start        time.Time
	// answered is when the API last did, and current when the informers were last watching it too. Both count from
	// start, so that they keep to the monotonic clock.
	answered, current atomic.Int64
}

// NewHeartbeat returns a heartbeat that has just beaten.
func NewHeartbeat(mark *history.Mark, informers *history.Informers, maxStaleness time.Duration) *Heartbeat {
	return &Heartbeat{mark: mark, informers: informers, maxStaleness: maxStaleness, start: time.Now()}
}

// Start beats until ctx ends.
func (h *Heartbeat) Start(ctx context.Context) error {
	var wasWatching, wasFailing bool
	for ticks := time.Tick(beatEvery); ; {
		beat, cancel := context.WithTimeout(ctx, downAfter/2)
		answered, err := h.mark.Renew(beat)
		cancel()
		if err != nil && !wasFailing && ctx.Err() == nil {
			slog.Warn("The history mark cannot be renewed; after a minute of this, open approval requests expire", "error", err)
		}
		wasFailing = err != nil
		now, watching := int64(time.Since(h.start)), answered && h.informers.Watching()
		if answered {
			h.answered.Store(now)
		}
		// A watch that has just reopened gets one beat to deliver what was missed.
		if watching && (wasWatching || !h.stale()) {
			h.current.Store(now)
		}
		wasWatching = watching
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

func (h *Heartbeat) since(moment *atomic.Int64) time.Duration {
	return time.Since(h.start) - time.Duration(moment.Load())
}

func (h *Heartbeat) down() bool { return h.since(&h.answered) > downAfter }

func (h *Heartbeat) staleness() time.Duration { return h.since(&h.current) }

// stale reports whether the routes are too old to trust: a revocation may have been missed.
func (h *Heartbeat) stale() bool { return h.staleness() > beatEvery+h.maxStaleness }
