package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"toolbind.dev/toolbind/internal/mcp"
)

// patience bounds the wait for one read and write, and the time in which an edit may start another.
const patience = 5 * time.Second

// maxGather bounds what a busy counter adds to a call, to spare the API server writes.
const maxGather = 20 * time.Millisecond

var errBusy = errors.New("the budget counters are too busy")

// edit decides on a shard's counters, and reports whether it changed them. It runs again after a conflict.
type edit func(c *counters, now time.Time) (changed bool, refusal *mcp.Refusal)

type waiter struct {
	edit     edit
	deadline time.Time
	refusal  *mcp.Refusal
	done     chan error
}

// queue is the edits that wait on a shard. It is guarded by the ledger's lock.
type queue struct {
	waiters []*waiter
	// full, unless it is nil, is closed when expected edits wait.
	full     chan struct{}
	expected int
}

// apply returns once the edit is stored, or has failed. All edits that wait on a shard share one compare-and-swap.
func (l *Ledger) apply(s shard, edit edit) (*mcp.Refusal, error) {
	w := &waiter{edit: edit, deadline: time.Now().Add(patience), done: make(chan error, 1)}
	l.mu.Lock()
	q := l.queues[s]
	if q == nil {
		q = &queue{}
		l.queues[s] = q
		go l.drain(s, q)
	}
	if q.waiters = append(q.waiters, w); q.full != nil && len(q.waiters) == q.expected {
		close(q.full)
		q.full = nil
	}
	l.mu.Unlock()
	if err := <-w.done; err != nil {
		return nil, err
	}
	return w.refusal, nil
}

// batch is the edits of one attempt. Write is not zero if they were sent in a write that met a conflict.
type batch struct {
	waiters  []*waiter
	write    uint64
	finished int
}

func (b *batch) finish(err error) {
	for _, w := range b.waiters {
		w.done <- err
	}
	*b = batch{finished: b.finished + len(b.waiters)}
}

// drain is the shard's only writer in this process, and ends when nothing waits.
func (l *Ledger) drain(s shard, q *queue) {
	for !l.retire(s, q) {
		start := time.Now()
		var b batch
		for l.attempt(s, q, &b); len(b.waiters) > 0; {
			l.attempt(s, q, &b)
		}
		l.gather(q, b.finished, min(time.Since(start), maxGather))
	}
}

// gather waits for as many edits as were just answered, since busy callers come straight back. To write for the first
// of them would take the API server's time, and the other replicas' turn, for next to nothing.
func (l *Ledger) gather(q *queue, answered int, limit time.Duration) {
	if answered < 2 {
		return
	}
	full := make(chan struct{})
	l.mu.Lock()
	q.full, q.expected = full, len(q.waiters)+answered
	l.mu.Unlock()
	select {
	case <-full:
	case <-time.After(limit):
	}
}

func (l *Ledger) retire(s shard, q *queue) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	idle := len(q.waiters) == 0
	if idle {
		delete(l.queues, s)
	}
	return idle
}

func (l *Ledger) take(q *queue) []*waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiters := q.waiters
	*q = queue{}
	return waiters
}

// attempt finishes the batch, unless another replica wrote first.
func (l *Ledger) attempt(s shard, q *queue, b *batch) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	object, content, err := s.open(ctx, l.client, l.clock.Now)
	if err == nil && b.write != 0 && content.Writers[l.id].Write == b.write {
		// client-go sent the write twice and the first landed. To refund twice would overshoot.
		b.finish(nil)
	}
	// Taking the queue after the read lets those who arrived during it share this write.
	b.waiters = slices.DeleteFunc(append(b.waiters, l.take(q)...), gaveUp)
	if err != nil {
		b.finish(err)
		return
	}

	now, dirty := l.clock.Now(), false
	for _, w := range b.waiters {
		var changed bool
		changed, w.refusal = w.edit(content, now)
		dirty = dirty || changed
	}
	if dirty {
		b.write = l.writes.Add(1)
		content.Writers[l.id] = stamp{Write: b.write, At: now.Unix()}
		if err = save(ctx, l.client, object, content); apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return
		} else if err != nil {
			// The write may have landed, so it is not made again: a charge stays spent, and its call is refused.
			err = fmt.Errorf("writing budget counters: %w", err)
		}
	}
	b.finish(err)
}

func gaveUp(w *waiter) bool {
	late := time.Now().After(w.deadline)
	if late {
		w.done <- errBusy
	}
	return late
}
