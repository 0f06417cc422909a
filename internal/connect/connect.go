// Package connect turns an MCPServer and its Secrets into a client for it, the same for the operator and the gateway.
package connect

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"net/url"

	"encoding/json/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/dial"
	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/oauth"
	"toolbind.dev/toolbind/internal/seal"
	"toolbind.dev/toolbind/internal/version"
)

// Dialer makes clients for servers.
type Dialer struct {
	Guard *dial.Guard
	Keys  func() *seal.Keyring
}

// Settings are all that a client for one server needs. They hold its credentials.
type Settings struct {
	// Fingerprint changes when the server needs a new client.
	Fingerprint [sha256.Size]byte
	config      upstream.Config
	clientID    string
	tokens      *oauth.Source
}

// OAuth returns what the server's status must keep, once an issuer that was discovered has granted a token.
func (s *Settings) OAuth() v1alpha1.OAuthStatus {
	if s.tokens == nil || s.tokens.Issuer() == "" {
		return v1alpha1.OAuthStatus{}
	}
	return v1alpha1.OAuthStatus{ClientID: s.clientID, Issuer: s.tokens.Issuer()}
}

// Open returns a client. It connects at its first call.
func (d *Dialer) Open(settings Settings) *upstream.Client { return upstream.New(settings.config) }

// Resolve reads a server's Secrets. What a user must mend is an *inputs.Problem.
func (d *Dialer) Resolve(ctx context.Context, from client.Reader, server *v1alpha1.MCPServer) (Settings, error) {
	spec := &server.Spec
	r := &resolver{from: from, namespace: server.Namespace, seen: sha256.New()}
	if err := json.MarshalWrite(r.seen, []any{server.UID, spec.HTTP, spec.Client}); err != nil {
		return Settings{}, fmt.Errorf("fingerprinting the server: %w", err)
	}
	settings := Settings{config: upstream.Config{
		Name: cmp.Or(spec.Client.Name, "toolbind"), Version: cmp.Or(spec.Client.Version, version.String()),
		Features: mcp.FeaturesNamed(spec.Client.Features),
	}}
	var err error
	if spec.HTTP != nil {
		err = d.reachURL(ctx, r, server, &settings)
	} else {
		err = d.reachBridge(r, server, &settings.config)
	}
	settings.config.Secrets = r.sent
	settings.Fingerprint = [sha256.Size]byte(r.seen.Sum(nil))
	return settings, err
}

func (d *Dialer) reachURL(ctx context.Context, r *resolver, server *v1alpha1.MCPServer, settings *Settings) (err error) {
	spec, config := server.Spec.HTTP, &settings.config
	if config.URL, err = url.Parse(string(spec.URL)); err != nil {
		return &inputs.Problem{Reason: v1alpha1.ReasonUnreachable, Message: "spec.http.url cannot be parsed; correct it", Stalled: true}
	}
	if spec.Transport == v1alpha1.TransportSSE {
		config.Transport = upstream.SSE
	}
	trust, err := r.tls(ctx, spec.TLS)
	if err != nil {
		return err
	}
	config.HTTP = d.Guard.Transport(r.namespace, trust)
	if config.Header, err = r.headers(ctx, spec); err != nil || spec.Auth == nil || spec.Auth.OAuth == nil {
		return err
	}
	tokens, err := r.oauth(ctx, server, &http.Client{Transport: config.HTTP})
	if err != nil {
		return err
	}
	settings.clientID, settings.tokens, config.Rejected = spec.Auth.OAuth.ClientID, tokens, tokens.Rejected
	config.Token = func(ctx context.Context) (string, error) {
		token, err := tokens.Token(ctx)
		if errors.Is(err, oauth.ErrDenied) {
			err = &upstream.Failure{Cause: upstream.Unauthorized, Err: err}
		}
		return token, err
	}
	return nil
}

// resolver reads the Secrets of one server, and adds each to its fingerprint.
type resolver struct {
	from      client.Reader
	namespace string
	seen      hash.Hash
	// sent are the values that go to the server or its issuer.
	sent []string
}

func (r *resolver) note(secret string) { _, _ = fmt.Fprintf(r.seen, "%q", secret) }

func (r *resolver) secret(ctx context.Context, ref *v1alpha1.SecretKeyRef) (string, error) {
	if ref == nil {
		return "", nil
	}
	value, err := inputs.SecretValue(ctx, r.from, r.namespace, *ref)
	r.note(value)
	return value, err
}

// credential reads a value that is sent, and so may be quoted back.
func (r *resolver) credential(ctx context.Context, ref *v1alpha1.SecretKeyRef) (string, error) {
	value, err := r.secret(ctx, ref)
	r.sent = append(r.sent, value)
	return value, err
}
