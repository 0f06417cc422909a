package oauth_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"toolbind.dev/toolbind/internal/oauth"
	"toolbind.dev/toolbind/test/authserver"
)

const secret = "hunter2 +/:&%"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// setUp returns an authorization server, and the configuration of a client for a resource that it protects.
func setUp(t *testing.T, clients ...authserver.Client) (*authserver.Server, oauth.Config) {
	issuer := authserver.Start(t, nil, append(clients, authserver.Client{ID: "toolbind", Secret: secret})...)
	resource := serve(t, issuer.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	return issuer, oauth.Config{
		Resource: resource + "/mcp?sets=a,b", ClientID: "toolbind", ClientSecret: secret + "\n",
		Scopes: []string{authserver.Scope}, Issuer: issuer.URL, HTTP: &http.Client{},
	}
}

// call reports whether the resource takes the source's token.
func call(ctx context.Context, source *oauth.Source, resource string) error {
	token, err := source.Token(ctx)
	if err != nil {
		return err
	}
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, resource, nil))
	request.Header.Set("Authorization", "Bearer "+token)
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		source.Rejected(token, response.Header.Get("WWW-Authenticate"))
		return errors.New(response.Status)
	}
	return nil
}

func together(n int, do func()) {
	var group sync.WaitGroup
	for range n {
		group.Go(do)
	}
	group.Wait()
}

func TestConcurrentCallersShareOneFetchAndOneRefresh(t *testing.T) {
	issuer, config := setUp(t)
	source := must(oauth.New(config))
	succeed := func() {
		if err := call(t.Context(), source, config.Resource); err != nil {
			t.Error(err)
		}
	}
	together(50, succeed)
	if grants := issuer.Grants.Load(); grants != 1 {
		t.Errorf("50 callers made %d fetches", grants)
	}

	revoked := must(source.Token(t.Context()))
	issuer.RevokeAll()
	together(50, func() {
		source.Rejected(revoked, "")
		succeed()
	})
	if grants := issuer.Grants.Load(); grants != 2 {
		t.Errorf("50 reports of one 401 made %d fetches", grants-1)
	}
}

func TestTokensExpireInTheMiddleOfTraffic(t *testing.T) {
	t.Parallel()
	issuer, config := setUp(t)
	issuer.SetLifetime(2 * time.Second)
	source := must(oauth.New(config))
	first := must(source.Token(t.Context()))
	together(8, func() {
		for _, valid := issuer.Lookup(first); valid || issuer.Grants.Load() < 4; _, valid = issuer.Lookup(first) {
			if err := call(t.Context(), source, config.Resource); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	if grants := issuer.Grants.Load(); grants > 5 {
		t.Errorf("%d fetches", grants)
	}
}

func TestAnOutageIsHiddenWhileTheTokenLastsAndThenHeals(t *testing.T) {
	t.Parallel()
	issuer, config := setUp(t)
	issuer.SetLifetime(4 * time.Second)
	source := must(oauth.New(config))
	first := must(source.Token(t.Context()))
	issuer.Down.Store(true)

	var servedInOutage bool
	token, err := first, error(nil)
	for ; token == first; time.Sleep(10 * time.Millisecond) {
		failedBefore := issuer.Refusals.Load() > 0
		token, err = source.Token(t.Context())
		servedInOutage = servedInOutage || failedBefore && token == first
	}
	if !servedInOutage || err == nil || errors.Is(err, oauth.ErrDenied) {
		t.Errorf("served in the outage: %v; then %v", servedInOutage, err)
	}
	if attempts := issuer.Refusals.Load(); attempts > 4 {
		t.Errorf("%d requests went to a server that was down", attempts)
	}
	issuer.Down.Store(false)
	time.Sleep(1100 * time.Millisecond)
	if err := call(t.Context(), source, config.Resource); err != nil {
		t.Error(err)
	}
}

func TestAServerThatRejectsEveryTokenCannotFloodTheIssuer(t *testing.T) {
	issuer, config := setUp(t)
	source := must(oauth.New(config))
	started := time.Now()
	for range 200 {
		source.Rejected(must(source.Token(t.Context())), "")
	}
	if grants := issuer.Grants.Load(); grants > 12+int64(time.Since(started).Seconds()) {
		t.Errorf("200 rejections made %d fetches", grants)
	}
}

func TestPrivateKeys(t *testing.T) {
	rsaKey, p256 := must(rsa.GenerateKey(rand.Reader, 2048)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	p384, edKey := must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	pkcs8 := func(key any) string { return encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))) }
	for name, test := range map[string]struct {
		key crypto.Signer
		pem string
	}{
		"RSA":                     {rsaKey, encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))},
		"RSA with a BOM and CRLF": {rsaKey, "\ufeff" + strings.ReplaceAll(pkcs8(rsaKey), "\n", "\r\n")},
		"P-256 as openssl writes": {p256, encode("EC PARAMETERS", []byte{6}) + encode("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(p256)))},
		"P-384":                   {p384, pkcs8(p384)},
		"Ed25519":                 {edKey, pkcs8(edKey)},
	} {
		t.Run(name, func(t *testing.T) {
			issuer, config := setUp(t, authserver.Client{ID: "keyed", Key: &jose.JSONWebKey{Key: test.key.Public(), KeyID: "k1"}})
			config.ClientID, config.ClientSecret, config.PrivateKey, config.KeyID = "keyed", "", []byte(test.pem), "k1"
			for _, config.TokenURL = range []string{"", issuer.TokenURL()} {
				if err := call(t.Context(), must(oauth.New(config)), config.Resource); err != nil {
					t.Errorf("tokenURL %q: %v", config.TokenURL, err)
				}
			}
			config.KeyID = "k2"
			if _, err := must(oauth.New(config)).Token(t.Context()); !errors.Is(err, oauth.ErrDenied) {
				t.Errorf("an unregistered key: %v", err)
			}
		})
	}
}

func TestMistakesNameTheFixAndNotTheSecret(t *testing.T) {
	issuer, good := setUp(t)
	for want, spoil := range map[string]func(*oauth.Config){
		"invalid_client; check clientID": func(c *oauth.Config) { c.ClientSecret = "hunter3" },
		"invalid_scope; check scopes":    func(c *oauth.Config) { c.Scopes = []string{"admin"} },
		"HTTP 404":                       func(c *oauth.Config) { c.TokenURL = issuer.URL + "/typo?key=hunter2" },
		"HTTP 307": func(c *oauth.Config) {
			c.TokenURL = serve(t, http.RedirectHandler(issuer.TokenURL(), http.StatusTemporaryRedirect))
		},
		"either a secret or": func(c *oauth.Config) { c.ClientSecret = "\n" },
		"in PEM":             func(c *oauth.Config) { c.ClientSecret, c.PrivateKey = "", []byte("hunter2") },
	} {
		config := good
		spoil(&config)
		source, err := oauth.New(config)
		if err == nil {
			_, err = source.Token(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if issuer.Grants.Load() != 0 {
		t.Error("a token was granted")
	}
}

func TestACallerThatGivesUpDoesNotFailTheOthers(t *testing.T) {
	issuer, config := setUp(t)
	source := must(oauth.New(config))
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := source.Token(gone); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if err := call(t.Context(), source, config.Resource); err != nil || issuer.Grants.Load() != 1 {
		t.Errorf("got %v after %d fetches", err, issuer.Grants.Load())
	}
}
