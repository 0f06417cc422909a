package credential

import (
	"context"
	"net/http"
	"time"

	"encoding/json/v2"

	"toolbind.dev/toolbind/internal/seal"
)

const (
	runPrefix  = "tbr1_"
	runPurpose = "run token v1"
	// Larger tokens are opened on every call, which bounds the cache's memory.
	maxCachedRun = 8 << 10
)

// runClaims are sealed in a run token, for one binding's UID. The parent is carried whole, so whatever ends it ends
// the run token too, with nothing stored.
type runClaims struct {
	Parent    string            `json:"p"`
	User      string            `json:"u"`
	Run       string            `json:"r,omitzero"`
	Tools     []string          `json:"t,omitzero"`
	Values    map[string]string `json:"v,omitzero"`
	ExpiresAt int64             `json:"e"`
}

// openedRun stands for its token only under the keyring and binding that opened it.
type openedRun struct {
	runClaims
	parent bearer
	keys   *seal.Keyring
	uid    string
}

func (a *Authenticator) authenticateRun(ctx context.Context, access *Access, token bearer) (Identity, error) {
	if access.keys == nil {
		return Identity{}, noKeyring()
	}
	run, ok := a.openRun(access, token)
	if !ok {
		return Identity{}, invalidToken()
	}
	expiresAt := time.Unix(run.ExpiresAt, 0)
	if !a.clock.Now().Before(expiresAt) {
		return Identity{}, refuse(http.StatusUnauthorized, "the run token has expired; mint another")
	}
	parent, err := a.authenticateParent(ctx, access, run.parent)
	if err != nil {
		return Identity{}, err
	}
	if !access.mayActAs(parent.Subject, run.User) {
		return Identity{}, unlistedUser(run.User)
	}
	return Identity{
		Subject: parent.Subject, User: run.User, Run: run.Run, Values: run.Values,
		Tools: run.Tools, RunToken: true, ExpiresAt: earlier(expiresAt, parent.ExpiresAt),
	}, nil
}

func (a *Authenticator) openRun(access *Access, token bearer) (*openedRun, bool) {
	if run, ok := a.runs.Get(token.hash); ok && run.keys == access.keys && run.uid == access.uid {
		return run, true
	}
	run := &openedRun{keys: access.keys, uid: access.uid}
	plain, err := access.keys.OpenText(runPurpose, token.text[len(runPrefix):], []byte(access.uid))
	if err != nil || json.Unmarshal(plain, &run.runClaims) != nil {
		return nil, false
	}
	run.parent = newBearer(run.Parent)
	if len(token.text) <= maxCachedRun {
		a.runs.Add(token.hash, run)
	}
	return run, true
}

func unlistedUser(user string) error {
	return refuse(http.StatusForbidden, "a run token may not act as %q; list the user in the binding's spec.runTokens.users "+
		"(names that start with system: or binding: never match)", user)
}

func noKeyring() error { return unavailable("the operator has not made the keyring yet", nil) }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
