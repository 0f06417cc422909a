package agent

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxSessions = 50_000
	maxEnded    = 1000
)

// sessions holds those recently used, and those in use however many others come and go. Ended ones are kept apart, so
// that clients with a session for each call push out no others.
type sessions struct {
	mu     sync.Mutex
	recent *simplelru.LRU[string, *session]
	ended  *simplelru.LRU[string, struct{}]
	// lingering have left recent while in use.
	lingering map[string]*session
}

// use is a session's place among the sessions, guarded by their lock.
type use struct {
	holders   int
	lingering bool
}

func newSessions(size int) *sessions {
	all := &sessions{lingering: map[string]*session{}}
	// These fail only for a size below 1.
	all.ended, _ = simplelru.NewLRU[string, struct{}](maxEnded, nil)
	all.recent, _ = simplelru.NewLRU(size, func(id string, s *session) {
		if s.lingering = s.holders > 0; s.lingering {
			all.lingering[id] = s
		}
	})
	return all
}

// hold returns the session with this id, made by open if it is not known here. It must be released.
func (all *sessions) hold(id string, open func() *session) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	s, known := all.recent.Get(id)
	if !known {
		s, known = all.lingering[id]
	}
	if !known {
		if s = open(); s == nil || all.ended.Contains(id) {
			return nil
		}
		all.recent.Add(s.id, s)
	}
	s.holders++
	return s
}

func (all *sessions) release(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s.holders--; s.holders == 0 && s.lingering {
		delete(all.lingering, s.id)
	}
}

func (all *sessions) end(s *session) {
	s.end()
	all.mu.Lock()
	defer all.mu.Unlock()
	all.ended.Add(s.id, struct{}{})
	all.recent.Remove(s.id)
}
