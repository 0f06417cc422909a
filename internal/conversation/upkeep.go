package conversation

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/peer"
)

const (
	upkeepEvery = 500 * time.Millisecond
	// saveAfter gives the news of a loss the time to reach its agent before the API forgets that it is owed.
	saveAfter      = 500 * time.Millisecond
	rememberFor    = 24 * time.Hour
	parallelWrites = 8
	// handOverWithin is how long a replica that is stopping goes on answering pings while it waits to be relieved.
	handOverWithin = 2 * time.Second
)

// Start keeps conversations until ctx ends.
func (m *Manager) Start(ctx context.Context) error {
	var loops sync.WaitGroup
	loops.Go(func() { m.records.watch(ctx, m.Informers) })
	// Each waits for something else, which must not hold up the others.
	for _, chore := range []func(context.Context){m.checkSessions, m.saveRecords, m.adoptOrphans} {
		loops.Go(func() {
			for pause.For(ctx, upkeepEvery) == nil {
				chore(ctx)
			}
		})
	}
	loops.Wait()
	return nil
}

// Ready fails until the manager knows every conversation.
func (m *Manager) Ready() error {
	if !m.records.listed.Load() {
		return errors.New("the Leases of conversations are not listed yet")
	}
	return nil
}

// Close leaves this replica's sessions to the others, or to its successor. It ends none.
func (m *Manager) Close(ctx context.Context) {
	mine := func(_ ID, r *record) bool { return r.holder == m.Peers.Self && r.Session != "" }
	m.eachRecord(ctx, func(_ ID, r *record) bool { return r.unsaved }, m.records.save)
	waiting, cancel := context.WithTimeout(ctx, handOverWithin)
	defer cancel()
	for len(m.records.where(mine)) > 0 && pause.For(waiting, upkeepEvery/10) == nil {
	}
	for _, entry := range m.held.Entries() {
		if h := entry.Value; h.acquire(ctx) == nil {
			m.dropUnless(h, &record{Session: h.name})
			h.release()
		}
	}
}

// checkSessions ends the sessions that are idle, and notes those that are lost.
func (m *Manager) checkSessions(ctx context.Context) {
	if m.Draining.Err() != nil {
		return
	}
	m.held.Evict(math.MaxInt, func(h *held, _ time.Duration) bool {
		if !h.tryAcquire() {
			return false
		}
		defer h.release()
		return h.session == nil
	})
	for m.endIdle(ctx, parallelWrites, lostToIdle, func(_ *held, idle time.Duration) bool { return idle > m.Idle }) == parallelWrites {
	}
	for _, entry := range m.held.Entries() {
		if h := entry.Value; h.tryAcquire() {
			if h.session != nil {
				_, _ = m.follow(ctx, h, h.place) // a server whose Secret is missing just now is looked at again
			}
			h.release()
		}
	}
}

// endIdle ends up to limit sessions that are eligible and have no call and no open request, and returns how many. The
// record is written first: a replica that was cut off must not end a session that another has taken over.
func (m *Manager) endIdle(ctx context.Context, limit int, cause string, eligible func(*held, time.Duration) bool) int {
	var ending sync.WaitGroup
	var ended atomic.Int32
	m.held.EachIdle(func(h *held, idle time.Duration) bool {
		if !h.tryAcquire() {
			return true
		}
		if h.session == nil || !eligible(h, idle) || m.Requests.Waiting(h.id.String()) {
			h.release()
			return true
		}
		ending.Go(func() {
			defer h.release()
			r := m.records.get(h.id)
			if m.dropUnless(h, &r); h.session != nil {
				r.endSession(cause)
				if r, err := m.write(ctx, h.id, r); err == nil {
					m.dropUnless(h, &r)
				}
			}
			if h.session == nil {
				ended.Add(1)
			}
		})
		limit--
		return limit > 0
	})
	ending.Wait()
	return int(ended.Load())
}

// leave is called once a conversation has left the pool and has no call under way.
func (m *Manager) leave(h *held) {
	_ = h.acquire(context.Background())
	defer h.release()
	m.dropUnless(h, &record{Session: m.records.get(h.id).Session})
}

// recordChanged closes the stream of a session that another replica has taken, since a server allows only one.
func (m *Manager) recordChanged(id ID) {
	r := m.records.get(id)
	if r.holder == m.Peers.Self {
		return
	}
	if entry := m.held.Hold(id); entry != nil {
		defer entry.Release()
		if h := entry.Value; h.tryAcquire() { // or else checkSessions sees to it
			m.dropUnless(h, &r)
			h.release()
		}
	}
}

// saveRecords gives the API what it lacks, and deletes the losses that have been remembered for long enough.
func (m *Manager) saveRecords(ctx context.Context) {
	now := time.Now()
	m.eachRecord(ctx, func(_ ID, r *record) bool { return r.unsaved && now.Sub(r.changed) > saveAfter }, m.records.save)
	forgotten := func(_ ID, r *record) bool {
		return r.empty() && now.Sub(r.changed) > saveAfter || r.Session == "" && now.Sub(r.changed) > rememberFor
	}
	m.eachRecord(ctx, forgotten, func(ctx context.Context, id ID) error {
		if r := m.records.get(id); forgotten(id, &r) {
			return m.records.delete(ctx, id, r)
		}
		return nil
	})
}

// adoptOrphans takes over the sessions of replicas that have gone, so that somebody keeps them alive and ends them. It
// never takes one back, or two replicas that cannot reach each other would pass it to and fro.
func (m *Manager) adoptOrphans(ctx context.Context) {
	gone, inPool := map[peer.Name]bool{}, map[ID]bool{}
	for _, id := range m.records.where(func(_ ID, r *record) bool { return r.Session != "" && r.holder != m.Peers.Self }) {
		holder := m.records.get(id).holder
		if _, asked := gone[holder]; !asked && holder != m.Peers.Self {
			gone[holder] = m.hasGone(ctx, holder)
		}
	}
	for _, entry := range m.held.Entries() {
		inPool[entry.Value.id] = true
	}
	// A write that timed out can leave this replica named as the holder of a session that it does not have.
	orphaned := func(id ID, r *record) bool {
		return r.Session != "" && (gone[r.holder] && !r.takenAway || r.holder == m.Peers.Self && !inPool[id])
	}
	m.eachRecord(ctx, orphaned, func(ctx context.Context, id ID) error {
		if r := m.records.get(id); m.Draining.Err() == nil && orphaned(id, &r) {
			_, _ = m.runHere(ctx, &job{Action: actLook, ID: id, Place: r.Place}, r.holder) // the next round tries again
		}
		return nil
	})
}

// eachRecord acts on the records that fit. It stops at a failure, which is most likely the API's.
func (m *Manager) eachRecord(ctx context.Context, fits func(ID, *record) bool, act func(context.Context, ID) error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	for _, id := range m.records.where(fits) {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := act(ctx, id); !errors.Is(err, errOvertaken) {
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		slog.Debug("Conversations could not be kept up", "error", err)
	}
}
