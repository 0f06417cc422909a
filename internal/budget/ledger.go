// Package budget counts calls in ConfigMaps, so that limits hold across replicas and restarts and are never overshot.
package budget

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
)

// Ledger charges calls to budgets. It keeps no counts of its own: every answer rests on a live read.
type Ledger struct {
	client client.Client
	clock  clock.PassiveClock
	id     string
	writes atomic.Uint64

	mu sync.Mutex
	// queues has an entry for as long as a goroutine drains the shard.
	queues map[shard]*queue
}

// NewLedger returns a ledger that reads and writes with an uncached client.
func NewLedger(live client.Client, clock clock.PassiveClock) *Ledger {
	return &Ledger{client: live, clock: clock, id: rand.Text()[:12], queues: map[shard]*queue{}}
}

// Peek returns the refusal that Charge would, and charges nothing.
func (l *Ledger) Peek(ctx context.Context, b *v1alpha1.ToolBinding, tool *binding.Tool, caller binding.Caller) *mcp.Refusal {
	charges, refusal := chargesFor(b, tool, caller)
	for i := 0; refusal == nil && i < len(charges); i++ {
		refusal = l.decide(ctx, charges[i].shard(), charges[i].check)
	}
	return refusal
}

// Charge takes one call from each of the tool's budgets, or from none. Refund gives it back, and is only for a call
// that was certainly not sent. It is never nil, and acts at most once.
func (l *Ledger) Charge(ctx context.Context, b *v1alpha1.ToolBinding, tool *binding.Tool, caller binding.Caller) (refund func(), refusal *mcp.Refusal) {
	if len(tool.Budgets) == 0 {
		return func() {}, nil
	}
	charges, refusal := chargesFor(b, tool, caller)
	var taken []charge
	refund = sync.OnceFunc(func() {
		for _, c := range taken {
			// A refund that fails leaves the call counted, which is the safe side.
			_ = l.decide(context.WithoutCancel(ctx), c.shard(), c.giveBack)
		}
	})
	for i := 0; refusal == nil && i < len(charges); i++ {
		if refusal = l.decide(ctx, charges[i].shard(), take(charges[i])); refusal == nil {
			taken = charges[:i+1]
		}
	}
	if refusal == nil && ctx.Err() != nil {
		refusal = mcp.Refuse(mcp.Unavailable, "The call was cancelled before it was sent.")
	}
	if refusal != nil {
		refund()
	}
	return refund, refusal
}

func (l *Ledger) decide(ctx context.Context, s shard, edit edit) *mcp.Refusal {
	refusal, err := l.apply(s, edit)
	if err == nil {
		return refusal
	}
	slog.WarnContext(ctx, "A budget could not be counted", "binding", s.binding.String(), "error", err)
	if damaged, ok := errors.AsType[*damagedError](err); ok {
		return mcp.Refuse(mcp.Unavailable, "The call was not sent, because its budget cannot be counted: %s.", damaged)
	}
	return mcp.Refuse(mcp.Unavailable, "The call was not sent, because its budget could not be counted in the Kubernetes API. Try again later.")
}
