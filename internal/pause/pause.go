// Package pause waits in a way that a context can end.
package pause

import (
	"context"
	"time"
)

// For returns nil after the duration, or the cause of ctx if that ends first.
func For(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
