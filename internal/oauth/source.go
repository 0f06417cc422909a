// Package oauth gets access tokens for an upstream server with the OAuth client credentials grant.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"
)

const (
	fetchTimeout = 20 * time.Second
	// A failure answers callers for this long, so that their rate is not the authorization server's.
	retryAfter = time.Second
)

// ErrDenied is wrapped by errors that a change of credentials or settings must fix. Any other error is the network's.
var ErrDenied = errors.New("no OAuth token")

// Config describes one client of one server.
type Config struct {
	// Resource is the server's URL.
	Resource string
	ClientID string
	// Exactly one of ClientSecret and PrivateKey, which is PEM, is set.
	ClientSecret string
	PrivateKey   []byte
	KeyID        string
	Scopes       []string
	// TokenURL is discovered when it is empty.
	TokenURL string
	// Issuer, if set, is used whatever the server names.
	Issuer string
	// Pinned has granted a token before, and is the only issuer that the server may name.
	Pinned string
	// HTTP gives the transport for every request. Its redirect policy is not used.
	HTTP *http.Client
}

// Source keeps one token fresh for any number of callers.
type Source struct {
	config   Config
	resource *url.URL
	// signer is nil for a client with a secret.
	signer jose.Signer
	// rejections bounds the fetches that a server can cause by refusing every token.
	rejections *rate.Limiter

	mu    sync.Mutex
	token token
	// issuer is the one that has granted a token.
	issuer string
	// fetching is closed when the fetch under way ends, and nil if there is none.
	fetching chan struct{}
	failure  error
	retryAt  time.Time
	// endpoint is nil until a fetch succeeds. Challenge is the server's last WWW-Authenticate header.
	endpoint  *endpoint
	challenge string
}

type token struct {
	value                string
	refreshAt, expiresAt time.Time
}

// New checks the configuration and contacts nobody.
func New(config Config) (*Source, error) {
	resource, err := url.Parse(config.Resource)
	if err != nil || resource.Host == "" {
		return nil, errors.New("the server's URL is not valid")
	}
	config.ClientSecret = strings.TrimSpace(config.ClientSecret)
	s := &Source{config: config, resource: resource, issuer: config.Pinned, rejections: rate.NewLimiter(1, 10)}
	switch {
	case (config.ClientSecret == "") == (len(config.PrivateKey) == 0):
		return nil, errors.New("an OAuth client needs either a secret or a private key that is not empty")
	case config.ClientSecret == "":
		if s.signer, err = newSigner(config.PrivateKey, config.KeyID); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Token returns an access token. One that is near its end is replaced in the background, so calls do not wait.
func (s *Source) Token(ctx context.Context) (string, error) {
	s.mu.Lock()
	now := time.Now()
	if s.fetching == nil && !now.Before(s.token.refreshAt) && !now.Before(s.retryAt) {
		s.fetching = make(chan struct{})
		go s.refresh(context.WithoutCancel(ctx), s.endpoint, s.challenge)
	}
	current, fetching, failure := s.token, s.fetching, s.failure
	s.mu.Unlock()

	switch {
	case now.Before(current.expiresAt):
		return current.value, nil
	case fetching == nil:
		return "", failure
	}
	select {
	case <-fetching:
		return s.Token(ctx)
	case <-ctx.Done():
		return "", fmt.Errorf("waiting for an OAuth token: %w", ctx.Err())
	}
}

// Issuer returns the issuer that the credentials belong to, or "" if none has been discovered.
func (s *Source) Issuer() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issuer
}

// Rejected reports that the server answered 401 to the token. However many callers report it, it is replaced once.
func (s *Source) Rejected(value, wwwAuthenticate string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value != "" && value == s.token.value && s.rejections.Allow() {
		// The server may have changed its resource identifier, so that is discovered again.
		s.token, s.endpoint, s.challenge = token{}, nil, wwwAuthenticate
	}
}

func (s *Source) refresh(ctx context.Context, at *endpoint, challenge string) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var fresh token
	var err error
	if at == nil {
		at, err = s.discover(ctx, challenge)
	}
	if err == nil {
		fresh, err = s.grant(ctx, at)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure = err; err == nil {
		s.token, s.endpoint, s.issuer = fresh, at, cmp.Or(at.issuer, s.issuer)
	} else {
		s.endpoint, s.challenge, s.retryAt = nil, "", time.Now().Add(retryAfter)
	}
	close(s.fetching)
	s.fetching = nil
}

func denied(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDenied, fmt.Sprintf(format, args...))
}

// unreachable leaves out the URL, whose query may hold a secret.
func unreachable(what string, err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("reaching %s: %w", what, err)
}
