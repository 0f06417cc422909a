// Package pool keeps sessions by key. It knows which are in use, and how long the others have been idle.
package pool

import (
	"container/list"
	"sync"
	"time"
)

// Pool is safe for concurrent use, and its zero value is empty. The functions that its methods take run under its
// lock, so they must be quick and must not use the pool.
type Pool[K comparable, V any] struct {
	// End, if set, is called once for each value, when it has been removed and has no holder left. It may use the pool.
	End func(V)

	mu      sync.Mutex
	entries map[K]*Entry[K, V]
	// byUse has every entry, the one that was released longest ago first.
	byUse list.List
}

// Entry is a value's place in a pool.
type Entry[K comparable, V any] struct {
	Value V

	pool     *Pool[K, V]
	key      K
	place    *list.Element // nil once the entry is removed
	holders  int
	released time.Time
}

// Hold returns the key's entry, or nil if it has none. The entry must be released.
func (p *Pool[K, V]) Hold(key K) *Entry[K, V] {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entries[key]
	if e != nil {
		e.holders++
	}
	return e
}

// HoldOrAdd is Hold, except that a key with no entry gets one, whose Value is set by fill.
func (p *Pool[K, V]) HoldOrAdd(key K, fill func(*Entry[K, V])) *Entry[K, V] {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entries[key]
	if e == nil {
		e = &Entry[K, V]{pool: p, key: key}
		fill(e)
		if p.entries == nil {
			p.entries = map[K]*Entry[K, V]{}
		}
		p.entries[key], e.place = e, p.byUse.PushBack(e)
	}
	e.holders++
	return e
}

// Peek returns the key's entry, or nil if it has none. It neither holds the entry nor ends its idle time.
func (p *Pool[K, V]) Peek(key K) *Entry[K, V] {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.entries[key]
}

// Hold holds the entry unless it has been removed, and reports whether it did. If so, the entry must be released.
func (e *Entry[K, V]) Hold() bool {
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	if e.place != nil {
		e.holders++
	}
	return e.place != nil
}

// Release ends one hold.
func (e *Entry[K, V]) Release() {
	p := e.pool
	p.mu.Lock()
	e.holders--
	ended := e.place == nil && e.holders == 0
	if e.place != nil {
		e.released = time.Now()
		p.byUse.MoveToBack(e.place)
	}
	p.mu.Unlock()
	if ended {
		p.end(e)
	}
}

// Remove frees the entry's key. Those who hold the entry can go on using it.
func (e *Entry[K, V]) Remove() {
	p := e.pool
	p.mu.Lock()
	ended := e.place != nil && e.holders == 0
	p.remove(e)
	p.mu.Unlock()
	if ended {
		p.end(e)
	}
}

// RemoveIfIdle is Remove, except that it leaves an entry that somebody holds.
func (e *Entry[K, V]) RemoveIfIdle() {
	p := e.pool
	p.mu.Lock()
	ended := e.place != nil && e.holders == 0
	if ended {
		p.remove(e)
	}
	p.mu.Unlock()
	if ended {
		p.end(e)
	}
}

func (p *Pool[K, V]) remove(e *Entry[K, V]) {
	if e.place != nil {
		p.byUse.Remove(e.place)
		delete(p.entries, e.key)
		e.place = nil
	}
}

func (p *Pool[K, V]) end(entries ...*Entry[K, V]) {
	for _, e := range entries {
		if p.End != nil {
			p.End(e.Value)
		}
	}
}

// Evict removes up to limit entries that nobody holds and that eligible accepts, the longest idle first. It returns how
// many it removed. A nil eligible accepts all.
func (p *Pool[K, V]) Evict(limit int, eligible func(value V, idle time.Duration) bool) int {
	var evicted []*Entry[K, V]
	p.eachIdle(func(e *Entry[K, V], idle time.Duration) bool {
		if len(evicted) < limit && (eligible == nil || eligible(e.Value, idle)) {
			p.remove(e)
			evicted = append(evicted, e)
		}
		return len(evicted) < limit
	})
	p.end(evicted...)
	return len(evicted)
}

// EachIdle visits the values that nobody holds, the longest idle first, until visit returns false.
func (p *Pool[K, V]) EachIdle(visit func(value V, idle time.Duration) bool) {
	p.eachIdle(func(e *Entry[K, V], idle time.Duration) bool { return visit(e.Value, idle) })
}

func (p *Pool[K, V]) eachIdle(visit func(*Entry[K, V], time.Duration) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for place, now := p.byUse.Front(), time.Now(); place != nil; {
		e := place.Value.(*Entry[K, V])
		if place = place.Next(); e.holders == 0 && !visit(e, now.Sub(e.released)) {
			return
		}
	}
}

// Len returns the number of entries.
func (p *Pool[K, V]) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.entries)
}

// Entries returns every entry, the one that was released longest ago first. It holds none of them.
func (p *Pool[K, V]) Entries() []*Entry[K, V] {
	p.mu.Lock()
	defer p.mu.Unlock()
	entries := make([]*Entry[K, V], 0, len(p.entries))
	for place := p.byUse.Front(); place != nil; place = place.Next() {
		entries = append(entries, place.Value.(*Entry[K, V]))
	}
	return entries
}
