package credential

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/test/authserver"
)

const deskURL = gatewayURL + "/mcp/sales/desk"

type claims = map[string]any

// withIssuer lists the user ada and the group sales.
func withIssuer(t testing.TB, options OIDCOptions) (*world, *authserver.Server) {
	issuer := authserver.Start(t, &tls.Config{})
	options.Issuer, options.CAFile = issuer.URL, filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(options.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return newWorld(t, Options{OIDC: options},
		v1alpha1.Subject{Kind: v1alpha1.SubjectUser, Name: "ada"}, v1alpha1.Subject{Kind: v1alpha1.SubjectGroup, Name: "sales"}), issuer
}

// edited returns the token with a change to one of its three parts, and its old signature.
func edited(token string, part int, old, replacement string) string {
	parts := strings.Split(token, ".")
	plain := string(must(base64.RawURLEncoding.DecodeString(parts[part])))
	parts[part] = base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(plain, old, replacement, 1)))
	return strings.Join(parts, ".")
}

func TestOIDCClaims(t *testing.T) {
	w, issuer := withIssuer(t, OIDCOptions{Audience: "toolbind-sso"})
	member := claims{"groups": []string{"staff", "sales"}}
	for name, test := range map[string]struct {
		user, audience string
		claims         claims
		status         int
	}{
		"a listed user":              {"ada", deskURL, nil, 200},
		"a listed group":             {"bo", deskURL, member, 200},
		"one group as a string":      {"bo", deskURL, claims{"groups": "sales"}, 200},
		"the gateway's audience":     {"ada", "", claims{"aud": []string{"other", "toolbind-sso"}}, 200},
		"a trailing slash":           {"ada", deskURL + "/", nil, 200},
		"a clock a little ahead":     {"ada", deskURL, claims{"nbf": time.Now().Unix() + 20}, 200},
		"an unlisted user":           {"bo", deskURL, claims{"groups": []string{"ada"}}, 403},
		"a user named as the group":  {"sales", deskURL, nil, 403},
		"another binding's audience": {"ada", deskURL + "2", nil, 401},
		"only a path as audience":    {"ada", "/mcp/sales/desk", nil, 401},
		"an empty audience":          {"ada", "", nil, 401},
		"another issuer":             {"ada", deskURL, claims{"iss": issuer.URL + "/other"}, 401},
		"expired":                    {"ada", deskURL, claims{"exp": time.Now().Unix() - 5}, 401},
		"no expiry":                  {"ada", deskURL, claims{"exp": nil}, 401},
		"not yet valid":              {"ada", deskURL, claims{"nbf": time.Now().Unix() + 600}, 401},
		"no user":                    {"", deskURL, member, 401},
		"a forged line":              {"bo\nada", deskURL, member, 401},
		"a binding's name":           {"binding:sales/desk", deskURL, member, 401},
		"a system name":              {"system:admin", deskURL, member, 401},
		"a padded system name":       {" system:admin", deskURL, member, 401},
		"a ServiceAccount's name":    {"system:serviceaccount:sales:agent", deskURL, member, 401},
	} {
		t.Run(name, func(t *testing.T) {
			w.TB = t
			if id := w.expect(test.status, issuer.SignIn(t, test.user, test.audience, test.claims)); test.status == 200 && id.Subject != test.user {
				t.Errorf("got %+v", id)
			}
		})
	}
	w.TB = t
	token := issuer.SignIn(t, "bo", deskURL, nil)
	w.expect(401, edited(token, 1, `"bo"`, `"ada"`))
	w.expect(401, edited(issuer.SignIn(t, "ada", deskURL, nil), 0, "RS256", "none"))
	w.expect(401, edited(issuer.SignIn(t, "ada", deskURL, nil), 0, "RS256", "HS256"))
}

func TestMappedClaims(t *testing.T) {
	w, issuer := withIssuer(t, OIDCOptions{UsernameClaim: "email", GroupsClaim: "roles"})
	signIn := func(email string, verified any) string {
		return issuer.SignIn(t, "1234", deskURL, claims{"email": email, "email_verified": verified, "roles": []string{"sales"}})
	}
	if id := w.expect(200, signIn("bo@corp.test", true)); id.Subject != "bo@corp.test" {
		t.Errorf("got %+v", id)
	}
	w.expect(401, signIn("bo@corp.test", false))
	w.expect(401, signIn("system:serviceaccount:sales:agent", true))
	w.expect(403, issuer.SignIn(t, "ada", deskURL, claims{"email": "bo@corp.test", "groups": []string{"sales"}}))
}

func TestACachedLoginIsStillHeldToTheBinding(t *testing.T) {
	w, issuer := withIssuer(t, OIDCOptions{})
	token := issuer.SignIn(t, "ada", deskURL, claims{"exp": w.clock.Now().Unix() + 30})
	run := w.mint(token, fullRequest)
	if id := w.expect(200, run); id.Subject != "ada" || id.User != "operator-a" {
		t.Errorf("got %+v", id)
	}
	w.neighbour("other").expect(401, token)

	subjects := w.binding.Spec.Subjects
	w.binding.Spec.Subjects = subjects[1:]
	w.expect(403, token)
	w.expect(403, run)
	w.binding.Spec.Subjects = subjects
	w.clock.Step(30 * time.Second)
	w.expect(401, token)
	w.expect(401, run)
}

func TestKeyRotation(t *testing.T) {
	t.Parallel()
	w, issuer := withIssuer(t, OIDCOptions{})
	old := issuer.SignIn(t, "ada", deskURL, nil)
	w.expect(200, old)
	issuer.RotateKey(t)
	fresh := issuer.SignIn(t, "ada", deskURL, nil)
	w.expect(200, fresh)
	w.expect(200, old)

	issuer.WithdrawOldKeys()
	w.clock.Step(keysFreshFor)
	w.expect(401, old)
	w.expect(200, fresh)
}

func TestAnIssuerThatIsDown(t *testing.T) {
	t.Parallel()
	w, issuer := withIssuer(t, OIDCOptions{})
	issuer.Down.Store(true)
	w.expect(503, issuer.SignIn(t, "ada", deskURL, nil))
	w.expect(200, w.issue())
	issuer.Down.Store(false)
	w.expect(200, issuer.SignIn(t, "ada", deskURL, nil))
	issuer.Down.Store(true)
	w.clock.Step(keysFreshFor)
	w.expect(200, issuer.SignIn(t, "ada", deskURL, nil))
	w.clock.Step(keysKeptFor)
	w.expect(503, issuer.SignIn(t, "ada", deskURL, map[string]any{"exp": w.clock.Now().Add(time.Hour).Unix()}))
}

func TestBadTokensNeitherFloodTheIssuerNorShutOutANewKey(t *testing.T) {
	t.Parallel()
	w, issuer := withIssuer(t, OIDCOptions{})
	token := issuer.SignIn(t, "ada", deskURL, nil)
	started := time.Now()
	var group sync.WaitGroup
	for i := range 200 {
		group.Go(func() { w.expect(401, edited(token, 0, `"kid":"`, `"kid":"`+strings.Repeat("x", i+1))) })
	}
	group.Wait()
	issuer.RotateKey(t)
	w.expect(200, issuer.SignIn(t, "ada", deskURL, nil))
	if fetches := issuer.KeyFetches.Load(); fetches > 1+int64(time.Since(started).Seconds()) {
		t.Errorf("%d fetches in %s", fetches, time.Since(started))
	}
}

func TestKeysAreNotFetchedThroughARedirectToPlainHTTP(t *testing.T) {
	w, _ := withIssuer(t, OIDCOptions{Audience: "toolbind-sso"})
	for target, followed := range map[string]bool{"https://keys.test/jwks": true, "http://keys.test/jwks": false} {
		if err := w.auth.issuer.client.CheckRedirect(&http.Request{URL: must(url.Parse(target))}, nil); (err == nil) != followed {
			t.Errorf("%s: %v", target, err)
		}
	}
}

func TestOIDCOptions(t *testing.T) {
	for want, options := range map[string]OIDCOptions{
		"must be an https": {Issuer: "http://sso.test", Audience: "a"},
		"--external-url":   {Issuer: "https://sso.test"},
		"--oidc-ca-file":   {Issuer: "https://sso.test", Audience: "a", CAFile: filepath.Join(t.TempDir(), "missing")},
	} {
		if _, err := NewAuthenticator(Options{Cluster: noClusterConfig(t), OIDC: options}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMetadataLeadsAClientToTheIssuer(t *testing.T) {
	w, issuer := withIssuer(t, OIDCOptions{})
	want := `{"resource":"` + deskURL + `","authorization_servers":["` + issuer.URL + `"],"bearer_methods_supported":["header"]}`
	if got := string(w.auth.Metadata(w.binding.Path())); got != want {
		t.Errorf("got %s", got)
	}
	want = `Bearer realm="toolbind", resource_metadata="https://tools.test/.well-known/oauth-protected-resource/mcp/sales/%22%0A"`
	if got := w.auth.Challenge("/mcp/sales/\"\n"); got != want {
		t.Errorf("got %s", got)
	}
	if plain := newWorld(t, Options{}).auth; plain.Metadata("/mcp/a/b") != nil || strings.Contains(plain.Challenge("/mcp/a/b"), "metadata") {
		t.Error("sign-in is offered without an issuer")
	}
}

func BenchmarkAuthenticate(b *testing.B) {
	w, issuer := withIssuer(b, OIDCOptions{})
	issued, login := w.issue(), issuer.SignIn(b, "ada", deskURL, nil)
	access := w.access()
	for _, kind := range [][2]string{{"issued", issued}, {"run", w.mint(issued, fullRequest)}, {"oidc", login}, {"run-of-oidc", w.mint(login, fullRequest)}} {
		b.Run(kind[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(w.auth.Authenticate(b.Context(), access, kind[1]))
			}
		})
	}
}
