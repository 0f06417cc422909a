package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/oauth"
)

func invalid(format string, args ...any) error {
	return &inputs.Problem{Reason: v1alpha1.ReasonInvalidCredential, Message: fmt.Sprintf(format, args...)}
}

func (r *resolver) headers(ctx context.Context, spec *v1alpha1.HTTPServer) (http.Header, error) {
	header := http.Header{}
	for _, h := range spec.Headers {
		secret, err := r.credential(ctx, h.SecretKeyRef)
		if err != nil {
			return nil, err
		}
		header.Set(string(h.Name), strings.TrimSpace(cmp.Or(h.Value, secret)))
	}
	if spec.Auth != nil && spec.Auth.Bearer != nil {
		token, err := r.credential(ctx, &spec.Auth.Bearer.SecretKeyRef)
		if err != nil {
			return nil, err
		}
		// People save the header's whole value as often as the bare token.
		header.Set("Authorization", "Bearer "+strings.TrimPrefix(strings.TrimSpace(token), "Bearer "))
	}
	for name, values := range header {
		if !httpguts.ValidHeaderFieldValue(values[0]) {
			return nil, invalid("the value of header %s has a line break or a control character; save it as one line", name)
		}
	}
	return header, nil
}

func (r *resolver) tls(ctx context.Context, spec *v1alpha1.TLS) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if spec == nil {
		return config, nil
	}
	if spec.CARef != nil {
		roots, err := r.secret(ctx, spec.CARef)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(roots)) {
			return nil, invalid("key %q of Secret %q has no PEM certificate; correct it or spec.http.tls.caRef", spec.CARef.Key, spec.CARef.Name)
		}
	}
	if ref := spec.ClientCertSecretRef; ref != nil {
		chain, chainErr := r.secret(ctx, &v1alpha1.SecretKeyRef{Name: ref.Name, Key: corev1.TLSCertKey})
		key, keyErr := r.secret(ctx, &v1alpha1.SecretKeyRef{Name: ref.Name, Key: corev1.TLSPrivateKeyKey})
		if err := cmp.Or(chainErr, keyErr); err != nil {
			return nil, err
		}
		certificate, err := tls.X509KeyPair([]byte(chain), []byte(key))
		if err != nil {
			return nil, invalid("Secret %q needs a matching PEM certificate and key in tls.crt and tls.key (%v)", ref.Name, err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (r *resolver) oauth(ctx context.Context, server *v1alpha1.MCPServer, guarded *http.Client) (*oauth.Source, error) {
	spec := server.Spec.HTTP.Auth.OAuth
	var issuer string
	if pinned := server.Status.OAuth; pinned.ClientID == spec.ClientID {
		issuer = pinned.Issuer
	}
	secret, secretErr := r.credential(ctx, spec.ClientSecretRef)
	key, keyErr := r.secret(ctx, spec.PrivateKeyRef)
	if err := cmp.Or(secretErr, keyErr); err != nil {
		return nil, err
	}
	source, err := oauth.New(oauth.Config{
		Resource: string(server.Spec.HTTP.URL), ClientID: spec.ClientID, ClientSecret: secret, PrivateKey: []byte(key), KeyID: spec.KeyID,
		Scopes: spec.Scopes, TokenURL: string(spec.TokenURL), Issuer: string(spec.Issuer), Pinned: issuer, HTTP: guarded,
	})
	if err != nil {
		return nil, invalid("spec.http.auth.oauth: %v", err)
	}
	return source, nil
}
