package oauth_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"toolbind.dev/toolbind/internal/dial"
	"toolbind.dev/toolbind/internal/oauth"
)

const (
	resourceMetadata = "/.well-known/oauth-protected-resource"
	issuerMetadata   = "/.well-known/oauth-authorization-server"
)

// documents serves JSON by path, with SELF for its own origin, and ISSUER and TOKEN for the given URLs.
func documents(issuer, tokenURL string, byPath map[string]string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		self := "http://" + r.Host
		if r.TLS != nil {
			self = "https://" + r.Host
		}
		document, ok := byPath[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, strings.NewReplacer("SELF", self, "ISSUER", issuer, "TOKEN", tokenURL).Replace(document))
	})
}

func TestDiscovery(t *testing.T) {
	issuer, config := setUp(t)
	protected := func(resource, issuer string) string {
		return `{"resource":"` + resource + `","authorization_servers":["` + issuer + `"]}`
	}
	for name, test := range map[string]struct {
		documents                 map[string]string
		issuer, resource, refusal string
	}{
		"metadata at the server's path": {
			documents: map[string]string{resourceMetadata + "/v1/mcp": protected("SELF/v1/mcp", "ISSUER")}, issuer: issuer.URL, resource: "/v1/mcp",
		},
		"a named issuer, whatever the server names": {
			documents: map[string]string{resourceMetadata: protected("SELF", "SELF/other")}, issuer: issuer.URL,
		},
		"metadata at the root, behind a page that is not JSON": {
			documents: map[string]string{resourceMetadata + "/v1/mcp": "<html>", resourceMetadata: protected("SELF/", "ISSUER/")},
			issuer:    issuer.URL, resource: "/",
		},
		"a server that is its own issuer": {documents: map[string]string{issuerMetadata: `{"issuer":"SELF","token_endpoint":"TOKEN"}`}, resource: "/v1/mcp"},
		"an issuer with a path": {documents: map[string]string{
			resourceMetadata: protected("SELF/v1", "SELF/realms/a"),
			"/realms/a/.well-known/openid-configuration": `{"issuer":"SELF/realms/a","token_endpoint":"TOKEN","token_endpoint_auth_methods_supported":["client_secret_post"]}`,
		}, resource: "/v1"},
		"no metadata":               {refusal: "found no token endpoint"},
		"another server's resource": {documents: map[string]string{resourceMetadata: protected("ISSUER/v1/mcp", "ISSUER")}, refusal: "metadata is for"},
		"another path's resource":   {documents: map[string]string{resourceMetadata: protected("SELF/v1/m", "ISSUER")}, refusal: "metadata is for"},
		"another issuer's metadata": {documents: map[string]string{issuerMetadata: `{"issuer":"ISSUER","token_endpoint":"TOKEN"}`}, refusal: "found no token endpoint"},
	} {
		t.Run(name, func(t *testing.T) {
			origin := serve(t, documents(issuer.URL, issuer.TokenURL(), test.documents))
			config.Resource, config.Issuer = origin+"/v1/mcp?key=hunter2", test.issuer
			token, err := must(oauth.New(config)).Token(t.Context())
			if test.refusal != "" {
				if !errors.Is(err, oauth.ErrDenied) || !strings.Contains(err.Error(), test.refusal) || !strings.Contains(err.Error(), "tokenURL") {
					t.Errorf("got %v", err)
				}
			} else if grant, _ := issuer.Lookup(token); grant.Resource != origin+test.resource {
				t.Errorf("granted for %q: %v", grant.Resource, err)
			}
		})
	}
}

func TestAnHTTPSServerCannotSendTheSecretOverHTTP(t *testing.T) {
	issuer, config := setUp(t)
	config.Issuer, config.Pinned = "", issuer.URL
	for _, byPath := range []map[string]string{
		{resourceMetadata: `{"resource":"SELF","authorization_servers":["ISSUER"]}`},
		{issuerMetadata: `{"issuer":"SELF","token_endpoint":"TOKEN"}`},
	} {
		server := httptest.NewTLSServer(documents(issuer.URL, issuer.TokenURL(), byPath))
		if byPath[issuerMetadata] != "" {
			config.Pinned = server.URL
		}
		config.Resource, config.HTTP = server.URL+"/mcp", server.Client()
		if _, err := must(oauth.New(config)).Token(t.Context()); !errors.Is(err, oauth.ErrDenied) || issuer.Grants.Load() != 0 {
			t.Errorf("got %v", err)
		}
		server.Close()
	}
}

func TestAServerCannotMoveTheSecretToAnotherIssuer(t *testing.T) {
	issuer, config := setUp(t)
	other, _ := setUp(t)
	config.Issuer, config.Pinned = "", issuer.URL
	var named atomic.Pointer[string]
	named.Store(&issuer.URL)
	config.Resource = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		documents(*named.Load(), "", map[string]string{resourceMetadata: `{"resource":"SELF","authorization_servers":["ISSUER"]}`}).ServeHTTP(w, r)
	}))
	source := must(oauth.New(config))
	token := must(source.Token(t.Context()))
	named.Store(&other.URL)
	source.Rejected(token, "")
	if _, err := source.Token(t.Context()); !errors.Is(err, oauth.ErrDenied) || other.Grants.Load()+other.Refusals.Load() != 0 {
		t.Errorf("got %v", err)
	}
}

func TestASecretGoesToNoIssuerThatOnlyTheServerNames(t *testing.T) {
	issuer, config := setUp(t)
	config.Issuer = ""
	for _, named := range []string{"ISSUER", "SELF0", "SELF@" + strings.TrimPrefix(issuer.URL, "http://")} {
		config.Resource = serve(t, documents(issuer.URL, "", map[string]string{resourceMetadata: `{"resource":"SELF","authorization_servers":["` + named + `"]}`}))
		_, err := must(oauth.New(config)).Token(t.Context())
		if !errors.Is(err, oauth.ErrDenied) || !strings.Contains(err.Error(), `issuer: "http://`) || issuer.Grants.Load()+issuer.Refusals.Load() != 0 {
			t.Errorf("%s: got %v", named, err)
		}
	}
}

func TestTheGuardCoversOAuthEndpoints(t *testing.T) {
	issuer, config := setUp(t)
	// The server is allowed by name, and its issuer, known by address, is not.
	config.Resource = strings.Replace(config.Resource, "127.0.0.1", "localhost", 1)
	config.HTTP = &http.Client{Transport: must(dial.NewGuard([]string{"localhost"}, nil)).Transport("sales", nil)}
	for _, config.TokenURL = range []string{"", issuer.TokenURL() + "?key=hunter2"} {
		_, err := must(oauth.New(config)).Token(t.Context())
		if _, refused := errors.AsType[*dial.RefusedError](err); !refused || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("tokenURL %q: got %v", config.TokenURL, err)
		}
	}
}
