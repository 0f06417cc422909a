package quota

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"toolbind.dev/toolbind/internal/mcp"
)

// Answers that are half read could fill the limit and wait for each other. So a few at a time get a turn, in which they
// are read to their end whatever the others hold.
const (
	maxTurns = 2
	// maxShareBytes fits the largest result while it is put together, which takes twice its size.
	maxShareBytes = 2*mcp.MaxResultBytes + 8<<20
)

var answerLimit = limit{size: 64 << 20, reserve: 16 << 20, little: 8 << 20}

// queue hands out the memory for answers.
type queue struct {
	mu          sync.Mutex
	counted     int64
	byNamespace map[*namespace]int64
	// turns has at most one share of each namespace.
	turns   []*Share
	waiting []*waiter
}

// account is what a share has of its queue. The bytes that it takes in a turn are not counted against the limit.
type account struct{ taken, counted int64 }

type waiter struct {
	share   *Share
	size    int64
	granted chan struct{}
}

// take waits for room. A negative size gives back.
func (q *queue) take(ctx context.Context, s *Share, size int64) error {
	q.mu.Lock()
	switch {
	case s.taken+size > maxShareBytes:
		q.mu.Unlock()
		return fmt.Errorf("%w: the answers to one request take over %d MiB of memory", mcp.ErrNoRoom, maxShareBytes>>20)
	case size < 0:
		q.giveBack(s, -size)
		fallthrough
	case q.grant(s, size, nil):
		q.mu.Unlock()
		return nil
	}
	w := &waiter{share: s, size: size, granted: make(chan struct{})}
	q.waiting = append(q.waiting, w)
	q.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		q.mu.Lock()
		defer q.mu.Unlock()
		q.waiting = slices.DeleteFunc(q.waiting, func(other *waiter) bool { return other == w })
		return fmt.Errorf("%w: other answers held the gateway's memory until the call's time was up", mcp.ErrNoRoom)
	}
}

// grant gives no new turn to the namespace that is passed over.
func (q *queue) grant(s *Share, size int64, passedOver *namespace) bool {
	in := s.binding.namespace
	switch {
	case s.holders.Load() == 0: // the answer to a call that has asked a question may come after its first request has ended
		return true
	case slices.Contains(q.turns, s):
	case answerLimit.allows(q.counted+size, q.byNamespace[in]+size):
		q.count(s, size)
	case len(q.turns) < maxTurns && in != passedOver && !slices.ContainsFunc(q.turns, func(other *Share) bool { return other.binding.namespace == in }):
		q.turns = append(q.turns, s)
	default:
		return false
	}
	s.taken += size
	return true
}

func (q *queue) count(s *Share, size int64) {
	in := s.binding.namespace
	if q.byNamespace == nil {
		q.byNamespace = map[*namespace]int64{}
	}
	s.counted, q.counted = s.counted+size, q.counted+size
	if q.byNamespace[in] += size; q.byNamespace[in] == 0 {
		delete(q.byNamespace, in)
	}
}

func (q *queue) release(s *Share) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.giveBack(s, s.taken)
}

// giveBack ends a share's turn once the limit covers all that it keeps. Other namespaces get the next turn first.
func (q *queue) giveBack(s *Share, size int64) {
	if s.taken = max(s.taken-size, 0); s.taken <= s.counted {
		q.count(s, s.taken-s.counted)
		q.turns = slices.DeleteFunc(q.turns, func(other *Share) bool { return other == s })
	}
	for _, passedOver := range [...]*namespace{s.binding.namespace, nil} {
		q.waiting = slices.DeleteFunc(q.waiting, func(w *waiter) bool {
			granted := q.grant(w.share, w.size, passedOver)
			if granted {
				close(w.granted)
			}
			return granted
		})
	}
}
