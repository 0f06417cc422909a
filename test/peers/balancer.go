package peers

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
)

// RoundRobin returns the base URL of a proxy that sends each request to the next of some base URLs, until the test
// ends. It leaves Host and Origin alone. transport may be nil.
func RoundRobin(t testing.TB, transport http.RoundTripper, targets []string) string {
	var requests atomic.Int64
	forward := &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, _ = strings.Cut(targets[int(requests.Add(1))%len(targets)], "://")
		},
		// Clients hang up on streams all the time, which is not worth a log line.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// net/http closes a request's body when the answer starts. A proxy that has not seen its end by then cuts the answer.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}
