package upstream

import (
	"errors"
	"slices"
	"sync"

	"toolbind.dev/toolbind/internal/redact"
)

// maxEarlierSecrets bounds the tokens and replaced credentials that a client remembers, since a server may quote one that
// it saw in an earlier call.
const maxEarlierSecrets = 8

// sentSecrets are the credentials that a client has sent, and so hides in all that it returns.
type sentSecrets struct {
	mu sync.RWMutex
	// earlier has the newest first.
	current, earlier []string
	all              *redact.Secrets
}

func (s *sentSecrets) get() *redact.Secrets {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.all
}

func (s *sentSecrets) replace(current []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	replaced := slices.DeleteFunc(slices.Clone(s.current), func(secret string) bool { return slices.Contains(current, secret) })
	s.current = current
	s.remember(replaced...)
}

func (s *sentSecrets) addToken(token string) {
	s.mu.RLock()
	known := slices.Contains(s.earlier, token)
	s.mu.RUnlock()
	if !known {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.remember(token)
	}
}

func (s *sentSecrets) remember(secrets ...string) {
	s.earlier = slices.Compact(slices.Concat(secrets, s.earlier))
	s.earlier = s.earlier[:min(len(s.earlier), maxEarlierSecrets)]
	s.all = redact.New(slices.Concat(s.current, s.earlier)...)
}

// Hide returns an exchange's error with no secret in it. A *Failure stays one.
func Hide(secrets *redact.Secrets, err error) error {
	if failure, ok := errors.AsType[*Failure](err); ok && secrets != nil {
		return &Failure{Cause: failure.Cause, Sent: failure.Sent, Err: secrets.Error(failure.Err)}
	}
	return secrets.Error(err)
}
