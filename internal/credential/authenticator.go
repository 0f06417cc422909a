package credential

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unsafe"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

const (
	maxToken = 32 << 10
	// cacheSize bounds each cache of tokens. One that has fallen out is checked again from the start.
	cacheSize = 4096
)

// Options configure an Authenticator.
type Options struct {
	// Cluster is the API server that reviews ServiceAccount tokens.
	Cluster *rest.Config
	// MaxStaleness is how long a token's last good review stands while the API server cannot be reached.
	MaxStaleness time.Duration
	// ExternalURL is the gateway's base URL as clients know it.
	ExternalURL string
	OIDC        OIDCOptions
	// Clock defaults to the real one.
	Clock clock.PassiveClock
}

// Authenticator checks bearer tokens. It caches what a token proves, never what a binding allows.
type Authenticator struct {
	clock       clock.PassiveClock
	externalURL string
	runs        *lru.Cache[tokenHash, *openedRun]
	reviewer    *reviewer
	// issuer is nil without OIDC.
	issuer *issuer
}

type tokenHash = [sha256.Size]byte

// bearer is a token with its hash, by which caches know it.
type bearer struct {
	text string
	hash tokenHash
}

func newBearer(token string) bearer {
	return bearer{token, sha256.Sum256(unsafe.Slice(unsafe.StringData(token), len(token)))} //nolint:gosec // only read
}

// NewAuthenticator checks the options and contacts nobody, so an issuer that is down does not stop the gateway.
func NewAuthenticator(options Options) (*Authenticator, error) {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	a := &Authenticator{clock: options.Clock, externalURL: strings.TrimRight(options.ExternalURL, "/"), runs: newCache[*openedRun]()}
	var err error
	if a.reviewer, err = newReviewer(options); err != nil {
		return nil, fmt.Errorf("making the TokenReview client: %w", err)
	}
	if options.OIDC.Issuer != "" {
		if a.issuer, err = newIssuer(options); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func newCache[V any]() *lru.Cache[tokenHash, V] {
	cache, _ := lru.New[tokenHash, V](cacheSize) // It fails only for a size below 1.
	return cache
}

// Authenticate returns who holds the token, or an *Error. A nil access stands for a binding that does not exist.
func (a *Authenticator) Authenticate(ctx context.Context, access *Access, token string) (Identity, error) {
	token = strings.TrimSpace(token)
	switch {
	case token == "":
		return Identity{}, refuse(http.StatusUnauthorized, "send a token in the header Authorization: Bearer <token>")
	case access == nil || len(token) > maxToken:
		return Identity{}, invalidToken()
	case strings.HasPrefix(token, runPrefix):
		return a.authenticateRun(ctx, access, newBearer(token))
	default:
		return a.authenticateParent(ctx, access, newBearer(token))
	}
}

// authenticateParent takes every kind of token that can mint a run token.
func (a *Authenticator) authenticateParent(ctx context.Context, access *Access, token bearer) (Identity, error) {
	now := a.clock.Now()
	if strings.HasPrefix(token.text, issuedPrefix) {
		return access.issued(token.hash, now)
	}
	if a.issuer != nil {
		if login, ok := a.issuer.cached(token, now); ok {
			return a.admitLogin(access, login)
		}
	}
	if review, ok := a.reviewer.cached(token, now); ok {
		return review.admit(access)
	}

	// These claims are unverified. They choose who is asked, and spare them tokens that cannot pass.
	signed, err := jwt.ParseSigned(token.text, algorithms)
	var claims jwt.Claims
	if err != nil || signed.UnsafeClaimsWithoutVerification(&claims) != nil || !now.Before(claims.Expiry.Time()) {
		return Identity{}, invalidToken()
	}
	switch {
	case strings.HasPrefix(claims.Subject, serviceAccountPrefix):
		review, err := a.reviewer.review(ctx, token, signed, claims)
		if err != nil {
			return Identity{}, err
		}
		return review.admit(access)
	case a.issuer != nil && claims.Issuer == a.issuer.Issuer:
		login, err := a.issuer.verify(ctx, token, signed, claims)
		if err != nil {
			return Identity{}, err
		}
		return a.admitLogin(access, login)
	default:
		return Identity{}, invalidToken()
	}
}

// algorithms are all asymmetric, so a published key can never be used to sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}
