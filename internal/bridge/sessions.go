package bridge

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/pool"
	"toolbind.dev/toolbind/internal/redact"
)

// sessionKey names a session. A name that a caller chose is never taken for an id that the bridge issued.
type sessionKey struct {
	name        string
	sessionless bool
}

// sessions starts and stops the processes. A session keeps its place until its process is gone, or until it hands the
// place to a successor that waits for that, so the limit holds for processes too.
type sessions struct {
	command []string
	secrets *redact.Secrets
	limit   int
	timing  timing
	log     *slog.Logger

	// mutex makes one step of counting the sessions and changing them.
	mutex   sync.Mutex
	pool    pool.Pool[sessionKey, *session]
	closed  bool
	running sync.WaitGroup
}

func errNoSession() error {
	return refuse(http.StatusNotFound, "the session has ended, and this message was not delivered; send initialize again")
}

// find returns a live session.
func (all *sessions) find(key sessionKey) (*session, error) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if entry := all.pool.Peek(key); entry != nil && entry.Value.keepAlive() {
		return entry.Value, nil
	}
	return nil, errNoSession()
}

// open returns the live session with this key, or starts it once there is room. With no owner it is disposable.
func (all *sessions) open(ctx context.Context, key sessionKey, owner string) (*session, error) {
	const poll = 25 * time.Millisecond
	for deadline := time.Now().Add(all.timing.queue); ; {
		if session := all.tryOpen(key, owner); session != nil {
			return session, nil
		}
		if time.Now().After(deadline) {
			all.log.Warn("refused a session, since no process can be stopped for it", "maxSessions", all.limit)
			return nil, refuse(http.StatusServiceUnavailable, "all %d processes of the stdio server are busy or kept for "+
				"other conversations; try again, or raise spec.stdio.maxSessions", all.limit)
		}
		if pause.For(ctx, poll) != nil {
			return nil, ctx.Err()
		}
	}
}

func (all *sessions) tryOpen(key sessionKey, owner string) *session {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if all.closed {
		return nil
	}
	if entry := all.pool.Peek(key); entry != nil {
		if entry.Value.keepAlive() {
			entry.Value.markUsed()
			return entry.Value
		}
		entry.Remove()
		return all.start(key, owner, entry.Value)
	}
	if previous, ok := all.makeRoom(owner); ok {
		return all.start(key, owner, previous)
	}
	return nil
}

// start adds a session. Its process starts once that of previous, if there is one, is gone.
func (all *sessions) start(key sessionKey, owner string, previous *session) *session {
	started := newSession(key, owner, all.timing, all.log)
	started.secrets = all.secrets
	all.pool.HoldOrAdd(key, func(entry *pool.Entry[sessionKey, *session]) { entry.Value, started.entry = started, entry }).Release()
	all.running.Go(func() {
		if previous != nil {
			<-previous.ended
		}
		started.run(all.command)
		started.entry.Remove()
	})
	return started
}

// stopIdle ends the sessions that their callers forgot, as a gateway does when it is killed.
func (all *sessions) stopIdle() {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	for _, entry := range all.pool.Entries() {
		if use := entry.Value.usage(); !use.busy && !use.watched && time.Since(use.lastSeen) > all.timing.idle {
			entry.Value.stop("it was idle")
		}
	}
}

// close stops every process, and waits until they are gone.
func (all *sessions) close() {
	all.mutex.Lock()
	all.closed = true
	for _, entry := range all.pool.Entries() {
		entry.Value.stop("the bridge is shutting down")
	}
	all.mutex.Unlock()
	all.running.Wait()
}
