package dial

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	maxIdlePerHost = 1024
	// Node and uvicorn close an idle connection after 5 s. Closing first spares a call the race, which it could not
	// tell from a server that ran it and hung up.
	idleTimeout = 4 * time.Second
)

type transport struct {
	guard           *Guard
	namespace       string
	direct, proxied *http.Transport
}

// Transport returns a pooled transport for URLs of the namespace. It honours HTTPS_PROXY, HTTP_PROXY and NO_PROXY, and
// has a CloseIdleConnections method. A nil config trusts the system's roots.
func (g *Guard) Transport(namespace string, config *tls.Config) http.RoundTripper {
	t := &transport{guard: g, namespace: namespace, direct: pool(config), proxied: pool(config)}
	t.direct.DialContext = t.dial
	// The proxy is the administrator's choice, so its own address is not guarded.
	t.proxied.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	t.proxied.Proxy = func(request *http.Request) (*url.URL, error) { return g.proxy(request.URL) }
	return t
}

func pool(config *tls.Config) *http.Transport {
	return &http.Transport{
		TLSClientConfig:     config.Clone(),
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: maxIdlePerHost,
		IdleConnTimeout:     idleTimeout,
		DisableCompression:  true,
		ForceAttemptHTTP2:   true,
		// One dead HTTP/2 connection would otherwise swallow every call to its server.
		// An answer that waits for memory keeps its receive buffer, which is 4 MiB by default.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, MaxReceiveBufferPerStream: 256 << 10},
	}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	proxy, err := t.guard.proxy(request.URL)
	if err == nil && proxy == nil {
		return t.direct.RoundTrip(request)
	}
	if err == nil {
		err = t.checkProxied(request.Context(), request.URL.Hostname())
	}
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	return t.proxied.RoundTrip(request)
}

func (t *transport) CloseIdleConnections() {
	t.direct.CloseIdleConnections()
	t.proxied.CloseIdleConnections()
}

// dial checks each address just before connecting to it, so a name cannot change its answer after the check.
func (t *transport) dial(ctx context.Context, network, hostPort string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{
		Timeout: connectTimeout,
		ControlContext: func(ctx context.Context, _, address string, _ syscall.RawConn) error {
			resolved, err := netip.ParseAddrPort(address)
			if err != nil {
				return err
			}
			return t.guard.Check(ctx, t.namespace, host, resolved.Addr())
		},
	}
	return dialer.DialContext(ctx, network, hostPort)
}

// checkProxied checks every address of the host, since the proxy may dial any of them.
func (t *transport) checkProxied(ctx context.Context, host string) error {
	if t.guard.allowsHost(host) {
		return nil
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return fmt.Errorf("a host that only the proxy can resolve must be listed in --allow-destinations: %w", err)
	}
	for _, address := range addresses {
		if err := t.guard.Check(ctx, t.namespace, host, address); err != nil {
			return err
		}
	}
	return nil
}
