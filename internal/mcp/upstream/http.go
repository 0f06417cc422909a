package upstream

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"toolbind.dev/toolbind/internal/mcp"
)

const (
	maxRedirects = 3
	maxDeclines  = 3
)

// outbound is one HTTP request. Its header may be shared, and is never changed.
type outbound struct {
	method string
	url    *url.URL // nil for the server's endpoint
	header http.Header
	body   []byte
	once   bool
}

func post(header http.Header, m *mcp.Message) outbound {
	return outbound{method: http.MethodPost, header: header, body: m.Append(make([]byte, 0, m.Size()))}
}

// header returns a new header for a caller's requests.
func (s *settings) header(injected http.Header) http.Header {
	header := http.Header{
		"Content-Type": {mcp.TypeJSON},
		"Accept":       {mcp.TypeJSON + ", " + mcp.TypeEvents},
		"User-Agent":   {"toolbind"},
	}
	maps.Copy(header, s.Header)
	maps.Copy(header, injected)
	return header
}

// getEvents returns the request for an event stream.
func getEvents(header http.Header, lastID string) outbound {
	header = maps.Clone(header)
	header.Del("Content-Type")
	header.Set("Accept", mcp.TypeEvents)
	if lastID != "" {
		header.Set("Last-Event-Id", lastID)
	}
	return outbound{method: http.MethodGet, header: header}
}

// authorize adds an OAuth token, unless the binding injects an Authorization header of its own.
func (s *settings) authorize(ctx context.Context, header http.Header) (_ http.Header, token string, err error) {
	if s.Token == nil || header["Authorization"] != nil {
		return header, "", nil
	}
	if token, err = s.Token(ctx); err != nil {
		return header, "", Unsent(err)
	}
	authorized := http.Header{"Authorization": {"Bearer " + token}}
	maps.Copy(authorized, header)
	return authorized, token, nil
}

// do sends a request, and again after the answers that HTTP defines as "not acted on": a declined stream, a 401 to a
// token that can be renewed, and a redirect that keeps the method. A request that may go only once never is.
func (c *Client) do(ctx context.Context, out outbound) (*http.Response, error) {
	config, target := c.config(), out.url
	if target == nil {
		target = c.endpoint.Load()
	}
	for redirects, declines, renewed := 0, 0, false; ; {
		header, token, err := config.authorize(ctx, out.header)
		if err != nil {
			return nil, err
		} else if token != "" {
			c.secrets.addToken(token)
		}
		response, err := c.roundTrip(ctx, out.method, target, header, out.body)
		if err != nil && declined(err) {
			if declines++; declines <= maxDeclines && !out.once {
				continue
			}
			err = Unsent(err)
		}
		if err != nil {
			return nil, err
		}
		switch status := response.StatusCode; {
		case status == http.StatusUnauthorized && token != "":
			config.Rejected(token, response.Header.Get("Www-Authenticate"))
			if discard(response); renewed || out.once {
				return nil, statusFailure(statusError{code: status})
			}
			renewed = true
		case status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect:
			discard(response)
			if out.once {
				return nil, statusFailure(statusError{code: status})
			}
			if target, err = sameOrigin(target, response.Header.Get("Location")); err != nil {
				return nil, Unsent(err)
			}
			if redirects++; redirects > maxRedirects {
				return nil, Unsent(protocolFailure("the server redirects in a loop"))
			}
			if out.url == nil && (out.method == http.MethodPost || config.Transport == SSE) {
				c.endpoint.Store(target)
			}
		case config.Transport == Bridge && (status == http.StatusNotFound || status == http.StatusBadGateway || status == http.StatusServiceUnavailable):
			return nil, bridgeFailure(ctx, response)
		default:
			return response, nil
		}
	}
}

// roundTrip leaves GetBody nil, since net/http would use it to send a request again on its own.
func (c *Client) roundTrip(ctx context.Context, method string, target *url.URL, header http.Header, body []byte) (*http.Response, error) {
	if trace.SpanContextFromContext(ctx).IsValid() {
		header = maps.Clone(header)
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	}
	var trip struct { // one allocation for the three
		body      bytes.Reader
		trace     httptrace.ClientTrace
		connected atomic.Bool
	}
	trip.trace.GotConn = func(httptrace.GotConnInfo) { trip.connected.Store(true) }
	request := http.Request{Method: method, URL: target, Header: header, ContentLength: int64(len(body))}
	if body != nil {
		trip.body.Reset(body)
		request.Body = io.NopCloser(&trip.body)
	}
	response, err := c.config().HTTP.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, &trip.trace)))
	if err != nil {
		return nil, &Failure{Cause: Unreachable, Sent: trip.connected.Load(), Err: err}
	}
	return response, nil
}

// sameOrigin resolves a reference from the server, which must not lead the credentials elsewhere.
func sameOrigin(base *url.URL, reference string) (*url.URL, error) {
	target, err := base.Parse(strings.TrimSpace(reference))
	if err != nil {
		return nil, protocolFailure("the server points to a URL that cannot be parsed")
	}
	if origin(target) != origin(base) {
		return nil, protocolFailure("the server points to another origin, %s; if that is right, put it in spec.http.url", origin(target))
	}
	return target, nil
}

func origin(u *url.URL) string {
	defaultPort := ":80"
	if u.Scheme == "https" {
		defaultPort = ":443"
	}
	return fmt.Sprintf("%s://%s", u.Scheme, strings.TrimSuffix(strings.ToLower(u.Host), defaultPort))
}

// deliver sends a request whose answer is only its status.
func (c *Client) deliver(ctx context.Context, out outbound) error {
	response, err := c.do(ctx, out)
	if err != nil {
		return err
	}
	if discard(response); !succeeded(response) {
		return statusFailure(statusError{code: response.StatusCode})
	}
	return nil
}

func succeeded(response *http.Response) bool { return response.StatusCode/100 == 2 }
