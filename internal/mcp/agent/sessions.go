package agent

import "toolbind.dev/toolbind/internal/pool"

const (
	maxSessions = 50_000
	maxEnded    = 1000
)

// sessions holds those recently used, and those in use however many others come and go. Ended ones are kept apart, so
// that clients with a session for each call push out no others.
type sessions struct {
	size  int
	live  pool.Pool[string, *session]
	ended pool.Pool[string, struct{}]
}

func newSessions(size int) *sessions { return &sessions{size: size} }

// hold returns the session with this id, made by open if it is not known here. It must be released. One who already
// holds the session needs no open.
func (all *sessions) hold(id string, open func() *session) *session {
	if entry := all.live.Hold(id); entry != nil {
		return entry.Value
	}
	opened := open()
	if opened == nil {
		return nil
	}
	s := all.live.HoldOrAdd(opened.id, func(entry *pool.Entry[string, *session]) { entry.Value, opened.entry = opened, entry }).Value
	// This is checked after the session is added, since another request could end it in between.
	if all.ended.Peek(id) != nil {
		s.end()
		all.release(s)
		return nil
	}
	all.live.Evict(all.live.Len()-all.size, nil)
	return s
}

func (all *sessions) release(s *session) {
	s.entry.Release()
	if s.hasEnded() {
		s.entry.RemoveIfIdle()
	}
}

// end ends a session that the caller holds.
func (all *sessions) end(s *session) {
	all.ended.HoldOrAdd(s.id, func(*pool.Entry[string, struct{}]) {}).Release()
	all.ended.Evict(all.ended.Len()-maxEnded, nil)
	s.end()
}
