package binding

import (
	"slices"
	"sync"

	"toolbind.dev/toolbind/internal/redact"
)

// injectedSecrets is what the rules of one server inject that is secret. It covers every tool, since a server may quote in
// one call what it got in another.
type injectedSecrets struct {
	values, runValues []string
	// shared is for callers that add no value of their own. Most bindings are never called, so it is made when needed.
	shared func() *redact.Secrets
}

func newInjectedSecrets(rules []*rule) injectedSecrets {
	var s injectedSecrets
	for _, r := range rules {
		for _, in := range r.injections {
			if in.secret != "" && !slices.Contains(s.values, in.secret) {
				s.values = append(s.values, in.secret)
			} else if in.RunValue != "" && !slices.Contains(s.runValues, in.RunValue) {
				s.runValues = append(s.runValues, in.RunValue)
			}
		}
	}
	s.shared = sync.OnceValue(func() *redact.Secrets { return redact.New(s.values...) })
	return s
}

// Secrets returns what must not come back from the server to a caller.
func (s *Server) Secrets(caller Caller) *redact.Secrets {
	if len(s.secrets.runValues) == 0 {
		return s.secrets.shared()
	}
	values := slices.Clone(s.secrets.values)
	for _, name := range s.secrets.runValues {
		values = append(values, caller.Values[name])
	}
	return redact.New(values...)
}
