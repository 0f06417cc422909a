package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/pool"
	"toolbind.dev/toolbind/internal/rawjson"
)

// A shared session holds no state that anyone depends on, so it is ended and replaced in silence.
const (
	maxShared  = 4096
	sharedIdle = 10 * time.Minute
)

// sharedKey holds all that a server learns at initialize. Calls share a session only if they agree on it.
type sharedKey struct {
	scope, header, capabilities, roots string
}

func sharedKeyOf(call *Call) sharedKey {
	key := sharedKey{scope: call.Scope}
	if len(call.Header) > 0 {
		key.header = fmt.Sprintf("%q", call.Header)
	}
	if len(call.Capabilities.Members()) > 0 {
		key.capabilities = string(rawjson.Canonical(call.Capabilities))
	}
	if mcp.MayAsk(call.Capabilities, mcp.MethodListRoots) {
		key.roots = call.Roots
	}
	return key
}

// sharedSession returns the session of the call's scope, initialized. The caller must release it.
func (c *Client) sharedSession(ctx context.Context, call *Call) (*Session, error) {
	key := sharedKeyOf(call)
	entry := c.shared.Hold(key)
	if entry == nil {
		if c.shared.Len() >= maxShared && c.shared.Evict(1, nil) == 0 {
			return nil, Unsent(errors.New("too many callers have a session with this server at once"))
		}
		c.expiring.Do(func() { go c.expireShared() })
		entry = c.shared.HoldOrAdd(key, func(added *pool.Entry[sharedKey, *Session]) {
			added.Value = c.newSession(call.Capabilities, call.Header)
			added.Value.entry = added
			go added.Value.start("")
		})
		if c.open.Err() != nil {
			entry.Remove()
		}
	}
	s := entry.Value
	err := s.await(ctx)
	if err == nil && call.Private && s.stateful() {
		entry.Remove()
		c.sessionless.Store(false)
		err = ErrNeedsSession
	}
	if err != nil {
		entry.Release()
		return nil, err
	}
	return s, nil
}

func (c *Client) expireShared() {
	for ticks := time.Tick(sharedIdle / 10); ; {
		select {
		case <-ticks:
			c.shared.Evict(maxShared, func(_ *Session, idle time.Duration) bool { return idle >= sharedIdle })
		case <-c.open.Done():
			return
		}
	}
}
