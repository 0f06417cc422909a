// Package replica runs a gateway's conversation manager in a test's process, with a real peer listener on loopback.
package replica

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/peer"
	"toolbind.dev/toolbind/internal/testenv"
)

// NewNamespace returns a namespace in which the gateway has the rights that it is shipped with in Toolbind's own. Tests
// that keep their Leases in one can run side by side.
func NewNamespace(ctx context.Context, cluster *testenv.Cluster) (string, error) {
	namespace, err := cluster.NewNamespace(ctx, "leases")
	if err != nil {
		return "", err
	}
	for _, shipped := range []client.Object{&rbacv1.Role{}, &rbacv1.RoleBinding{}} {
		if err := cluster.Client.Get(ctx, client.ObjectKey{Namespace: testenv.Namespace, Name: "toolbind-gateway"}, shipped); err != nil {
			return "", err
		}
		shipped.SetNamespace(namespace)
		shipped.SetResourceVersion("")
		if err := cluster.Client.Create(ctx, shipped); err != nil {
			return "", err
		}
	}
	gateway, err := leases.NewForConfig(cluster.Gateway)
	if err != nil {
		return "", err
	}
	return namespace, testenv.Await(ctx, func() error {
		_, err := gateway.Leases(namespace).List(ctx, metav1.ListOptions{})
		return err
	})
}

// Replica is a running manager.
type Replica struct {
	*conversation.Manager
	peers       *http.Server
	drain, stop context.CancelFunc
	stopped     chan struct{}
}

// Start returns once the manager is ready. It sets the options Informers, Peers and Draining.
func Start(ctx context.Context, options conversation.Options) (*Replica, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Replica{stopped: make(chan struct{})}
	options.Informers, options.Peers = &history.Informers{}, peer.NewClient(listener.Addr().String(), options.Keys)
	options.Draining, r.drain = context.WithCancel(context.Background())
	r.Manager = conversation.NewManager(options)
	r.peers = &http.Server{Handler: http.HandlerFunc(r.servePeer), ReadHeaderTimeout: time.Minute, TLSConfig: &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			mutual := options.Keys().PeerTLS()
			mutual.NextProtos = []string{"h2"}
			return mutual, nil
		},
	}}
	ctx, r.stop = context.WithCancel(ctx)
	go func() { _ = r.peers.ServeTLS(listener, "", "") }()
	go func() {
		defer close(r.stopped)
		_ = r.Start(ctx)
	}()
	return r, testenv.Await(ctx, r.Ready)
}

func (r *Replica) servePeer(w http.ResponseWriter, request *http.Request) {
	if body, err := io.ReadAll(request.Body); err == nil {
		r.ServePeer(w, request, body, nil)
	}
}

// Stop ends the replica as SIGTERM does.
func (r *Replica) Stop(ctx context.Context) error {
	defer r.Kill()
	r.drain()
	err := r.peers.Shutdown(ctx)
	r.Close(ctx)
	return errors.Join(err, ctx.Err())
}

// Kill ends the replica as a crash does: it cuts its connections, and saves and ends nothing.
func (r *Replica) Kill() {
	r.stop()
	<-r.stopped
	_ = r.peers.Close()
	over, cancel := context.WithCancel(context.Background())
	cancel()
	r.Close(over)
}
