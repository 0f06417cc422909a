package bridge

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"toolbind.dev/toolbind/internal/pause"
)

// sessionKey names a session. A name that a caller chose is never taken for an id that the bridge issued.
type sessionKey struct {
	name        string
	sessionless bool
}

// pool bounds the sessions. A session keeps its place until its process is gone, or until it hands the place to a
// successor that waits for that, so the bound holds for processes too.
type pool struct {
	command []string
	limit   int
	timing  timing
	log     *slog.Logger

	mutex    sync.Mutex
	sessions map[sessionKey]*session
	closed   bool
	running  sync.WaitGroup
}

func errNoSession() error {
	return refuse(http.StatusNotFound, "the session has ended, and this message was not delivered; send initialize again")
}

// find returns a live session.
func (p *pool) find(key sessionKey) (*session, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if session := p.sessions[key]; session != nil && session.touch() {
		return session, nil
	}
	return nil, errNoSession()
}

// open returns the live session with this key, or starts it once there is room.
func (p *pool) open(ctx context.Context, key sessionKey) (*session, error) {
	const poll = 25 * time.Millisecond
	for deadline := time.Now().Add(p.timing.queue); ; {
		if session := p.place(key); session != nil {
			return session, nil
		}
		if time.Now().After(deadline) {
			p.log.Warn("refused a session, since every process is busy", "maxSessions", p.limit)
			return nil, refuse(http.StatusServiceUnavailable,
				"all %d processes of the stdio server are busy; try again, or raise spec.stdio.maxSessions", p.limit)
		}
		if pause.For(ctx, poll) != nil {
			return nil, ctx.Err()
		}
	}
}

func (p *pool) place(key sessionKey) *session {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	previous := p.sessions[key]
	switch {
	case p.closed:
		return nil
	case previous != nil && previous.touch():
		return previous
	case previous == nil && len(p.sessions) >= p.limit:
		if previous = p.leastWanted(); previous == nil {
			return nil
		}
		previous.stop("its place was needed")
		delete(p.sessions, previous.key)
	}
	session := newSession(key, p.timing, p.log)
	p.sessions[key] = session
	p.running.Go(func() {
		if previous != nil {
			<-previous.ended
		}
		session.run(p.command)
		p.mutex.Lock()
		defer p.mutex.Unlock()
		if p.sessions[key] == session {
			delete(p.sessions, key)
		}
	})
	return session
}

// leastWanted returns the session to evict, or nil if all are busy.
func (p *pool) leastWanted() *session {
	var victim *session
	var least usage
	for _, session := range p.sessions {
		use := session.usage()
		if use.stopped {
			return session
		}
		if use.busy || time.Since(use.last) < p.timing.rest {
			continue
		}
		if victim == nil || use.less(least) {
			victim, least = session, use
		}
	}
	return victim
}

// stopIdle ends the sessions that their callers forgot, as a gateway does when it is killed.
func (p *pool) stopIdle() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, session := range p.sessions {
		if use := session.usage(); !use.busy && !use.watched && time.Since(use.last) > p.timing.idle {
			session.stop("it was idle")
		}
	}
}

// close stops every process, and waits until they are gone.
func (p *pool) close() {
	p.mutex.Lock()
	p.closed = true
	for _, session := range p.sessions {
		session.stop("the bridge is shutting down")
	}
	p.mutex.Unlock()
	p.running.Wait()
}
