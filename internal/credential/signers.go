package credential

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"encoding/json/jsontext"
	"encoding/json/v2"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"toolbind.dev/toolbind/internal/text"
)

const (
	keysFreshFor   = 5 * time.Minute
	keysRetryAfter = 30 * time.Second
	keysKeptFor    = time.Hour
	lookupTimeout  = 3 * time.Second
)

var errBadSignature = errors.New("no published key made the signature")

// signers are the public keys of one issuer. Unlike go-oidc's key set, they are fetched at most once a second however
// many bad tokens arrive, and a key that the issuer withdraws is dropped within keysFreshFor.
type signers struct {
	fetch  func(context.Context) ([]byte, error)
	clock  clock.PassiveClock
	pace   *rate.Limiter
	flight singleflight.Group
	known  atomic.Pointer[keySet]
}

type keySet struct {
	keys                 []jose.JSONWebKey
	fetchedAt, refreshAt time.Time
	// err is why the last fetch failed, in which case the keys are those from before, for up to keysKeptFor.
	err error
}

func newSigners(clock clock.PassiveClock, fetch func(context.Context) ([]byte, error)) *signers {
	s := &signers{fetch: fetch, clock: clock, pace: rate.NewLimiter(1, 1)}
	s.known.Store(&keySet{})
	return s
}

// verify returns nil, errBadSignature, or why the keys could not be read.
func (s *signers) verify(ctx context.Context, token *jwt.JSONWebToken) error {
	if set := s.known.Load(); s.clock.Now().Before(set.refreshAt) {
		// Only a key that is not named here can be a new one.
		if signed, named := set.check(token); signed {
			return nil
		} else if named {
			return errBadSignature
		}
	}
	select {
	case <-s.flight.DoChan("", s.refresh):
	case <-ctx.Done():
		return ctx.Err()
	}
	set := s.known.Load()
	if signed, _ := set.check(token); signed {
		return nil
	}
	if set.err != nil {
		return set.err
	}
	return errBadSignature
}

// refresh waits for its turn instead of refusing, so forged tokens cannot shut out the first token of a new key.
func (s *signers) refresh() (any, error) {
	time.Sleep(s.pace.Reserve().Delay())
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	keys, err := s.download(ctx)
	now := s.clock.Now()
	set := &keySet{keys: keys, fetchedAt: now, refreshAt: now.Add(keysFreshFor)}
	if err != nil {
		slog.Warn("The keys that sign callers' tokens could not be read", "error", text.Line(err.Error(), 512))
		set = &keySet{refreshAt: now.Add(keysRetryAfter), err: err}
		if last := s.known.Load(); now.Sub(last.fetchedAt) < keysKeptFor {
			set.keys, set.fetchedAt = last.keys, last.fetchedAt
		}
	}
	s.known.Store(set)
	return set, nil
}

func (s *signers) download(ctx context.Context) ([]jose.JSONWebKey, error) {
	body, err := s.fetch(ctx)
	if err != nil {
		return nil, fmt.Errorf("fetching signing keys: %w", err)
	}
	var document struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.Unmarshal(body, &document); err != nil {
		return nil, fmt.Errorf("reading signing keys: %w", err)
	}
	var keys []jose.JSONWebKey
	for _, raw := range document.Keys {
		// RFC 7517 has a reader ignore the kinds of key that it does not know.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// check reports whether one of the keys signed the token, and whether the token names one of them.
func (set *keySet) check(token *jwt.JSONWebToken) (signed, named bool) {
	id := token.Headers[0].KeyID
	for _, key := range set.keys {
		if id != "" && id != key.KeyID {
			continue
		}
		if token.Claims(key) == nil {
			return true, true
		}
		named = id != ""
	}
	return false, named
}
