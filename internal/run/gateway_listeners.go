package run

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/certwatcher"

	"toolbind.dev/toolbind/internal/gateway"
	"toolbind.dev/toolbind/internal/mcp/agent"
)

// listeners are the gateway's two ports: one for agents, and one for other replicas.
type listeners struct {
	agents, peers net.Listener
	// peerAddress is how other replicas dial peers.
	peerAddress string
	draining    atomic.Bool
}

func (o *GatewayOptions) listen(p *process) (*listeners, error) {
	secure, err := o.servingTLS(p)
	if err != nil {
		return nil, err
	}
	l := &listeners{}
	if l.agents, err = net.Listen("tcp", o.Listen); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if secure != nil {
		l.agents = tls.NewListener(l.agents, secure)
	}
	if o.PeerListen == Off {
		return l, nil
	}
	if l.peers, err = net.Listen("tcp", o.PeerListen); err != nil {
		l.close()
		return nil, fmt.Errorf("--peer-listen: %w", err)
	}
	_, port, _ := net.SplitHostPort(l.peers.Addr().String())
	l.peerAddress = net.JoinHostPort(o.PeerHost, port)
	return l, nil
}

func (o *GatewayOptions) servingTLS(p *process) (*tls.Config, error) {
	if o.TLSCertFile == "" && o.TLSKeyFile == "" {
		return nil, nil // no certificate means plain HTTP
	}
	files, err := certwatcher.New(o.TLSCertFile, o.TLSKeyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file and --tls-key-file must name a PEM certificate and its key: %w", err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: files.GetCertificate, NextProtos: []string{"h2", "http/1.1"}}, p.Add(files)
}

func (l *listeners) close() {
	if _ = l.agents.Close(); l.peers != nil {
		_ = l.peers.Close()
	}
}

func (l *listeners) notDraining(*http.Request) error {
	if l.draining.Load() {
		return errors.New("shutting down")
	}
	return nil
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       10 * time.Minute, // longer than clients' and proxies' own, so that they close first
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelInfo),
	}
}

// serve serves until ctx ends. Then it sends agents away in an order that fails no call: first by closing each
// connection after its answer, then by answering the calls that are held, and last by waiting for the rest.
func (l *listeners) serve(ctx context.Context, g *gateway.Gateway, delay, timeout time.Duration) error {
	agents := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		g.ServeHTTP(w, r)
	}))
	peers := newServer(g.PeerHandler())
	peers.TLSConfig = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		// Until this replica is ready, the other does better to adopt the session.
		if err := g.Ready(hello.Context()); err != nil || g.Dialer.Keys() == nil {
			return nil, errors.Join(errors.New("this replica is starting"), err)
		}
		mutual := g.Dialer.Keys().PeerTLS()
		mutual.NextProtos = []string{"h2"}
		return mutual, nil
	}}
	peers.BaseContext = func(net.Listener) context.Context { return agent.Forwarded(context.Background()) }
	failed := make(chan error, 2)
	go func() { failed <- agents.Serve(l.agents) }()
	if l.peers != nil {
		go func() { failed <- peers.ServeTLS(l.peers, "", "") }()
	}

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		l.draining.Store(true)
		time.Sleep(delay)
	}
	g.Drain()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	// Peers go first, so that other replicas adopt this one's sessions instead of sending it new calls.
	ended := make(chan error, 1)
	go func() { ended <- peers.Shutdown(draining) }()
	return errors.Join(err, agents.Shutdown(draining), <-ended, g.Close(draining))
}
