package relay

import (
	"context"
	"errors"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	reopenAfter    = time.Second
	maxReopenAfter = 30 * time.Second
)

// listen carries a subscriptions/listen. The gateway ends one when its token expires or its replica stops, neither of
// which concerns a stdio client, so once acknowledged it is opened again unnoticed.
func (e *Endpoint) listen(ctx context.Context, request mcp.Message, body []byte, deliver func(rawjson.Node)) error {
	acknowledged := false
	open := func() error {
		return e.sendStateless(ctx, request, body, func(message rawjson.Node) {
			method := message.Get("method").Text()
			if !acknowledged || (method != "" && method != mcp.MethodAcknowledged) {
				deliver(message)
			}
			acknowledged = acknowledged || method == mcp.MethodAcknowledged
		})
	}
	if err := open(); !acknowledged {
		return err
	}
	keepOpen(ctx, open)
	return ctx.Err()
}

// keepOpen opens a stream again whenever it ends. Failures go unreported, since the next request meets the same ones.
func keepOpen(ctx context.Context, open func() error) {
	for delay := reopenAfter; ctx.Err() == nil; {
		if err := open(); err == nil || errors.Is(err, ErrInterrupted) {
			delay = reopenAfter
		} else {
			delay = min(2*delay, maxReopenAfter)
		}
		_ = pause.For(ctx, delay)
	}
}
