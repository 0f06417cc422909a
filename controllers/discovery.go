package controllers

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/connect"
)

// minListTimeout keeps a short callTimeout from cutting off a listing of many pages.
const minListTimeout = 10 * time.Second

// discovery keeps one probe running for each server, and queues a server whenever its probe has news.
type discovery struct {
	dialer *connect.Dialer
	// lifetime and queue are the controller's, and are set before its first reconcile.
	lifetime context.Context
	queue    workqueue.TypedRateLimitingInterface[reconcile.Request]

	mu     sync.Mutex
	probes map[types.NamespacedName]*runningProbe
}

type runningProbe struct {
	probe
	uid     types.UID
	started time.Time
	stop    context.CancelFunc
}

// Start makes discovery a source of the controller, so probes run only on the leader and end with it.
func (d *discovery) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	d.lifetime, d.queue, d.probes = ctx, queue, map[types.NamespacedName]*runningProbe{}
	return nil
}

// String names the source in logs.
func (d *discovery) String() string { return "discovery" }

// follow returns the server's probe, after replacing one that was made for other settings.
func (d *discovery) follow(server *v1alpha1.MCPServer, settings connect.Settings) *runningProbe {
	key := client.ObjectKeyFromObject(server)
	interval, timeout := server.Spec.Interval(), max(server.Spec.Timeout(), minListTimeout)
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.probes[key]; p != nil {
		if p.uid == server.UID && p.settings.Fingerprint == settings.Fingerprint && p.interval == interval && p.timeout == timeout {
			return p
		}
		p.stop()
	}
	ctx, stop := context.WithCancel(d.lifetime)
	p := &runningProbe{uid: server.UID, started: time.Now(), stop: stop,
		settings: settings, client: d.dialer.Open(settings), interval: interval, timeout: timeout,
		found: func() { d.queue.Add(reconcile.Request{NamespacedName: key}) }}
	d.probes[key] = p
	go p.run(ctx)
	return p
}

// forget stops the server's probe, if it has one.
func (d *discovery) forget(key types.NamespacedName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.probes[key]; p != nil {
		p.stop()
		delete(d.probes, key)
	}
}
