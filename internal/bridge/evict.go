package bridge

import "time"

// makeRoom finds a place for a new session, and reports whether there is one. If that was another session's place,
// previous is that session, stopped and out of the pool.
//
// An owned session holds a conversation's state, so it makes room only for another owned one, and only when owned
// sessions fill the limit. A disposable session then runs as one process beyond the limit, because tools must still be
// listed.
func (all *sessions) makeRoom(owner string) (previous *session, ok bool) {
	var (
		stopped           *session
		owned, disposable int
		byOwner           = map[string]int{}
	)
	entries := all.pool.Entries()
	for _, entry := range entries {
		switch s := entry.Value; {
		case s.stopping.Err() != nil:
			stopped = s
		case s.owner == "":
			disposable++
		default:
			owned++
			byOwner[s.owner]++
		}
	}
	switch {
	case owner != "" && owned >= all.limit:
		previous = all.evictOwned(owner, byOwner)
		return previous, previous != nil
	case disposable > 0 && owned+disposable >= all.limit:
		previous = all.evictDisposable()
		return previous, previous != nil
	case stopped != nil && len(entries) >= all.limit:
		stopped.entry.Remove()
		return stopped, true
	default:
		return nil, true
	}
}

// evictDisposable prefers a session whose notifications nobody waits for.
func (all *sessions) evictDisposable() *session {
	if evicted := all.evict(func(s *session) bool { return s.owner == "" && !s.usage().watched }); evicted != nil {
		return evicted
	}
	return all.evict(func(s *session) bool { return s.owner == "" })
}

// evictOwned prefers a session that has no state yet. Otherwise the owner that has most loses one, so that one
// binding's load cannot push another below an equal share. Another owner's only session is never taken.
func (all *sessions) evictOwned(newcomer string, byOwner map[string]int) *session {
	if evicted := all.evict(func(s *session) bool {
		return (s.owner == newcomer || byOwner[s.owner] > 1) && !s.usage().calledTool
	}); evicted != nil {
		return evicted
	}
	most := 0
	for _, count := range byOwner {
		most = max(most, count)
	}
	// The new session counts for its owner, which also loses a tie.
	if byOwner[newcomer]+1 >= most {
		return all.evict(func(s *session) bool { return s.owner == newcomer })
	}
	return all.evict(func(s *session) bool { return byOwner[s.owner] == most })
}

// evict stops and returns the longest idle session that is eligible, or nil if there is none.
func (all *sessions) evict(eligible func(*session) bool) (evicted *session) {
	all.pool.Evict(1, func(s *session, idle time.Duration) bool {
		if idle < all.timing.rest || s.stopping.Err() != nil || !eligible(s) {
			return false
		}
		// Stopping it under the pool's lock means that a call either holds the session or is not delivered.
		s.stop("its place was needed")
		evicted = s
		return true
	})
	return evicted
}
