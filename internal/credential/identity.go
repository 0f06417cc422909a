// Package credential issues a binding's tokens, and finds out who is calling from an issued, ServiceAccount, OIDC or
// run token.
package credential

import (
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/text"
)

const maxName = 256

// Identity is an authenticated caller. Its slice and map are shared between calls and must not be changed.
type Identity struct {
	binding.Caller
	// Tools are a run token's globs over the names that the agent sees. Nil means every tool, and empty means none.
	Tools []string
	// RunToken says that Run was sealed by whoever minted the token, so no header may replace it.
	RunToken bool
	// ExpiresAt is when the token ends, if nothing revokes it sooner.
	ExpiresAt time.Time
}

// Allows reports whether the tool, by the name that the agent sees, is within the caller's slice.
func (i Identity) Allows(tool string) bool { return i.Tools == nil || mcp.MatchAny(i.Tools, tool) }

func identityOf(subject string, expiresAt time.Time) Identity {
	return Identity{Subject: subject, User: subject, ExpiresAt: expiresAt}
}

// Error is a refusal to authenticate or to mint. Its message is for the caller, and never holds a token.
type Error struct {
	// Status is the HTTP status to answer with: 400, 401, 403, 429 or 503.
	Status  int
	Message string
	// Cause is for the gateway's log, not for the caller. It may be nil.
	Cause error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

func refuse(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// invalidToken says the same of a wrong token and of a binding that does not exist.
func invalidToken() error {
	return refuse(http.StatusUnauthorized, "the token is not valid for this URL: it has expired, was revoked, or is for something else")
}

func unavailable(message string, cause error) error {
	return &Error{Status: http.StatusServiceUnavailable, Message: message + "; try again", Cause: cause}
}

// CheckRun returns an error unless the run's name is safe in a header, a log and a terminal. Empty means no run.
func CheckRun(run string) error { return checkName("run", run) }

func checkName(what, name string) error {
	if len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, text.Hidden) || strings.TrimSpace(name) != name {
		return refuse(http.StatusBadRequest, "the %s must be at most %d bytes of visible text, with no space at either end", what, maxName)
	}
	return nil
}

// reserved reports whether a user's name could pass for a subject of Kubernetes or of an issued token.
func reserved(name string) bool {
	prefix, _, found := strings.Cut(name, ":")
	return found && (strings.EqualFold(prefix, "system") || strings.EqualFold(prefix, "binding"))
}
