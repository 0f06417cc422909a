package oauth_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/dial"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/test/authserver"
)

// site is a go-sdk server and its issuer, both behind a private CA and both wanting a client certificate.
type site struct {
	issuer *authserver.Server
	spec   v1alpha1.HTTPServer
	secret map[string][]byte
	calls  atomic.Int64
}

func selfSigned(key *ecdsa.PrivateKey) *x509.Certificate {
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
}

func ref(key string) *v1alpha1.SecretKeyRef { return &v1alpha1.SecretKeyRef{Name: "crm", Key: key} }

func newSite(t *testing.T, stateless bool) *site {
	serverKey, clientKey := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	serverCert, clientCert := selfSigned(serverKey), selfSigned(clientKey)
	mutual := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{serverCert.Raw}, PrivateKey: serverKey}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(),
	}
	mutual.ClientCAs.AddCert(clientCert)

	s := &site{issuer: authserver.Start(t, mutual, authserver.Client{ID: "toolbind", Secret: secret, Key: &jose.JSONWebKey{Key: clientKey.Public()}})}
	crm := sdk.NewServer(&sdk.Implementation{Name: "crm"}, nil)
	sdk.AddTool(crm, &sdk.Tool{Name: "count"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		s.calls.Add(1)
		return &sdk.CallToolResult{}, nil, nil
	})
	server := httptest.NewUnstartedServer(s.issuer.Protect(
		sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return crm }, &sdk.StreamableHTTPOptions{Stateless: stateless})))
	server.TLS, server.EnableHTTP2, server.Config.ErrorLog = mutual, stateless, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	// As saved on Windows.
	encode := func(kind string, der []byte) []byte {
		return []byte("\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n"))
	}
	s.secret = map[string][]byte{
		"secret": []byte(secret + "\r\n"), "ca.crt": encode("CERTIFICATE", serverCert.Raw),
		"tls.crt": encode("CERTIFICATE", clientCert.Raw), "tls.key": encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(clientKey))),
	}
	s.spec = v1alpha1.HTTPServer{
		URL:  v1alpha1.URL(server.URL + "/mcp"),
		Auth: &v1alpha1.Auth{OAuth: &v1alpha1.OAuth{Issuer: v1alpha1.URL(s.issuer.URL), ClientID: "toolbind", ClientSecretRef: ref("secret"), Scopes: []string{authserver.Scope}}},
		TLS:  &v1alpha1.TLS{CARef: ref("ca.crt"), ClientCertSecretRef: &v1alpha1.SecretRef{Name: "crm"}},
	}
	return s
}

// open makes a client from the spec and its Secret, as the operator and the gateway do.
func (s *site) open(t *testing.T) *upstream.Client {
	meta := metav1.ObjectMeta{Namespace: "sales", Name: "crm", Labels: map[string]string{v1alpha1.CredentialLabel: "true"}}
	secrets := fake.NewClientBuilder().WithObjects(&corev1.Secret{ObjectMeta: meta, Data: s.secret}).Build()
	dialer := &connect.Dialer{Guard: must(dial.NewGuard([]string{"127.0.0.1"}, nil))}
	client := dialer.Open(must(dialer.Resolve(t.Context(), secrets, &v1alpha1.MCPServer{ObjectMeta: meta, Spec: v1alpha1.MCPServerSpec{HTTP: &s.spec}})))
	t.Cleanup(client.Close)
	return client
}

func count(ctx context.Context, client *upstream.Client) error {
	request := mcp.Request{Method: "tools/call", Params: must(rawjson.Parse([]byte(`{"name":"count","arguments":{}}`)))}
	_, err := client.Exchange(ctx, &upstream.Call{Request: request, Scope: "desk"}, func(string, rawjson.Node) {})
	return err
}

func TestEveryCallRunsOnceThroughExpiryAndRevocation(t *testing.T) {
	for name, modern := range map[string]bool{"sessions, HTTP/1.1 and a secret": false, "stateless, HTTP/2 and a private key": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, modern)
			if modern {
				s.spec.Auth.OAuth.ClientSecretRef, s.spec.Auth.OAuth.PrivateKeyRef = nil, ref("tls.key")
			}
			s.issuer.SetLifetime(2 * time.Second)
			client := s.open(t)
			if description, err := client.Describe(t.Context()); err != nil || len(description.Tools) != 1 {
				t.Fatalf("found %d tools: %v", len(description.Tools), err)
			}

			var answered atomic.Int64
			together(8, func() {
				for s.issuer.Grants.Load() < 5 || answered.Load() < 50 {
					if err := count(t.Context(), client); err != nil {
						t.Error(err)
						return
					}
					if answered.Add(1) == 30 {
						s.issuer.RevokeAll()
					}
					time.Sleep(20 * time.Millisecond)
				}
			})
			if s.calls.Load() != answered.Load() {
				t.Errorf("%d answers to %d calls", answered.Load(), s.calls.Load())
			}
		})
	}
}

func TestABrokenCredentialSendsNothingAndSaysWhy(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*site)
		cause upstream.Cause
		text  string
	}{
		"no CA":                  {func(s *site) { s.spec.TLS.CARef = nil }, upstream.Unreachable, "unknown authority"},
		"no client certificate":  {func(s *site) { s.spec.TLS.ClientCertSecretRef = nil }, upstream.Unreachable, ""},
		"an issuer that is down": {func(s *site) { s.issuer.Down.Store(true) }, upstream.Unreachable, "HTTP 503"},
		"a wrong secret":         {func(s *site) { s.secret["secret"] = []byte("hunter3") }, upstream.Unauthorized, "check clientID"},
		"too few scopes":         {func(s *site) { s.spec.Auth.OAuth.Scopes = nil }, upstream.Unauthorized, "HTTP 403"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, true)
			test.spoil(s)
			err := count(t.Context(), s.open(t))
			failure, ok := errors.AsType[*upstream.Failure](err)
			if !ok || failure.Sent || failure.Cause != test.cause || !strings.Contains(err.Error(), test.text) || strings.Contains(err.Error(), "hunter") {
				t.Errorf("got %#v: %v", failure, err)
			}
			if s.calls.Load() != 0 {
				t.Error("the call ran")
			}
		})
	}
}
