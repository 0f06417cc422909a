package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"toolbind.dev/toolbind/internal/text"
)

const (
	resourceMetadata = "/.well-known/oauth-protected-resource"
	issuerMetadata   = "/.well-known/oauth-authorization-server"
	openIDMetadata   = "/.well-known/openid-configuration"

	maxMetadata  = 1 << 20
	maxIssuer    = 2048
	maxRedirects = 5
	setTokenURL  = "set spec.http.auth.oauth.tokenURL"
)

// endpoint is where and how to ask for a token.
type endpoint struct {
	// issuer is empty if the token URL was given.
	issuer, tokenURL string
	// resource is the RFC 8707 parameter, and audience that of a client assertion.
	resource, audience string
	style              oauth2.AuthStyle
}

// discover follows RFC 9728, then RFC 8414. The go-sdk's fetchers are not used because they refuse plain HTTP and
// private addresses, which is what a Service in the cluster has; the transport's guard decides that here.
func (s *Source) discover(ctx context.Context, challenge string) (*endpoint, error) {
	origin, path := split(s.resource)
	at := &endpoint{tokenURL: s.config.TokenURL, audience: s.config.TokenURL, resource: origin + s.resource.EscapedPath()}
	if at.tokenURL != "" {
		return at, nil
	}
	if challenge == "" {
		challenge = s.probe(ctx)
	}
	resource, err := firstDocument[oauthex.ProtectedResourceMetadata](ctx, s, "the server's OAuth metadata",
		metadataURL(challenge), origin+resourceMetadata+path, origin+resourceMetadata)
	if err != nil {
		return nil, err
	}
	// Before MCP 2025-06-18 there was no such document, and the server's origin was the issuer.
	issuer := origin
	if len(resource.AuthorizationServers) > 0 {
		// A server that could name another's resource would be handed a token for that other.
		if !s.covers(resource.Resource) {
			return nil, denied("the server's OAuth metadata is for %s; use that as its URL, or %s", text.Line(resource.Resource, 200), setTokenURL)
		}
		issuer, at.resource = resource.AuthorizationServers[0], resource.Resource
	}
	if s.config.Issuer != "" {
		issuer = s.config.Issuer
	} else if err := s.checkIssuer(issuer); err != nil {
		return nil, err
	}
	at.issuer = strings.TrimSuffix(issuer, "/")
	return at, s.discoverIssuer(ctx, issuer, at)
}

// checkIssuer keeps a server from having the client's credentials sent to an issuer of its choice. An assertion is of use
// only to the issuer that it names, so its first issuer needs no check.
func (s *Source) checkIssuer(named string) error {
	origin, _ := split(s.resource)
	shown, known := text.Line(named, 200), s.Issuer()
	switch named = strings.TrimSuffix(named, "/"); {
	case known != "" && named != known:
		return denied("the server now names the issuer %s, and the client's credentials are for %s; if it has really moved, set spec.http.auth.oauth.issuer",
			shown, text.Line(known, 200))
	case known == "" && s.signer == nil && !strings.HasPrefix(strings.ToLower(named)+"/", strings.ToLower(origin)+"/"):
		return denied("the server names an issuer on another host, so the client secret was not sent; if the secret is for that issuer, "+
			"add this line to spec.http.auth.oauth: issuer: %q", shown)
	}
	return nil
}

func (s *Source) discoverIssuer(ctx context.Context, issuer string, at *endpoint) error {
	unusable := denied("found no token endpoint (with https, if the server has it) for the issuer %s; %s", text.Line(issuer, 200), setTokenURL)
	parsed, err := url.Parse(issuer)
	if err != nil || len(issuer) > maxIssuer {
		return unusable
	}
	origin, path := split(parsed)
	metadata, err := firstDocument[oauthex.AuthServerMeta](ctx, s, "the authorization server's metadata",
		origin+issuerMetadata+path, origin+openIDMetadata+path, origin+path+openIDMetadata)
	if err != nil {
		return err
	}
	if strings.TrimSuffix(metadata.Issuer, "/") != at.issuer || !s.asSecure(metadata.TokenEndpoint) {
		return unusable
	}
	at.tokenURL, at.audience, at.style = metadata.TokenEndpoint, metadata.Issuer, oauth2.AuthStyleAutoDetect
	if methods := metadata.TokenEndpointAuthMethodsSupported; slices.Contains(methods, "client_secret_post") && !slices.Contains(methods, "client_secret_basic") {
		at.style = oauth2.AuthStyleInParams
	}
	return nil
}

// probe returns the challenge with which the server refuses a ping that has no token, if it has one.
func (s *Source) probe(ctx context.Context) string {
	response, err := s.send(ctx, http.MethodPost, s.config.Resource, `{"jsonrpc":"2.0","id":0,"method":"ping"}`)
	if err != nil {
		// The well-known URLs come next, on the same host, and report it.
		return ""
	}
	defer response.Body.Close()
	return strings.Join(response.Header.Values("WWW-Authenticate"), ", ")
}

// firstDocument returns the first JSON document among the URLs, or an empty one if none of them has any.
func firstDocument[T any](ctx context.Context, s *Source, what string, urls ...string) (T, error) {
	var none T
	for _, target := range slices.Compact(urls) {
		if !s.asSecure(target) {
			continue
		}
		response, err := s.send(ctx, http.MethodGet, target, "")
		if err != nil {
			return none, unreachable(what, err)
		}
		var document T
		err = json.NewDecoder(io.LimitReader(response.Body, maxMetadata)).Decode(&document)
		_ = response.Body.Close()
		if response.StatusCode >= http.StatusInternalServerError {
			return none, fmt.Errorf("fetching %s: HTTP %d", what, response.StatusCode)
		}
		if response.StatusCode == http.StatusOK && err == nil {
			return document, nil
		}
	}
	return none, nil
}

func (s *Source) send(ctx context.Context, method, target, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if body != "" {
		request.Header.Set("Accept", "application/json, text/event-stream")
		request.Header.Set("Content-Type", "application/json")
	}
	client := http.Client{Transport: s.config.HTTP.Transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects || !s.asSecure(next.URL.String()) {
			return errors.New("too many redirects, or one from https to http")
		}
		return nil
	}}
	return client.Do(request)
}

// asSecure keeps an https server from sending the client's credentials anywhere in the clear.
func (s *Source) asSecure(target string) bool {
	return strings.HasPrefix(target, "https://") || s.resource.Scheme == "http" && strings.HasPrefix(target, "http://")
}

func metadataURL(challenge string) string {
	// A challenge that does not parse names nothing, which leaves the well-known URLs.
	parsed, _ := oauthex.ParseWWWAuthenticate([]string{challenge})
	for _, c := range parsed {
		if target := c.Params["resource_metadata"]; target != "" {
			return target
		}
	}
	return ""
}

func split(u *url.URL) (origin, path string) {
	return u.Scheme + "://" + u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
}

// covers reports whether a resource identifier is the server's URL, or a directory above it.
func (s *Source) covers(resource string) bool {
	parsed, err := url.Parse(resource)
	if err != nil {
		return false
	}
	origin, path := split(parsed)
	serverOrigin, serverPath := split(s.resource)
	return strings.EqualFold(origin, serverOrigin) && strings.HasPrefix(serverPath+"/", path+"/")
}
