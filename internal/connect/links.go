package connect

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/mcp/upstream"
)

// ErrUnknownServer is the error of Find for a server that is gone, or that this replica has yet to hear of.
var ErrUnknownServer = errors.New("this replica does not know the server")

// Links keeps a gateway's one client for each server that is in use. A client, and so its sessions, lasts for as long
// as the server's destination does.
type Links struct {
	Dialer *Dialer
	Cache  client.Reader

	// changes counts changes of servers and Secrets. A link from before one checks its settings at its next use.
	changes atomic.Int64
	mu      sync.RWMutex
	byUID   map[types.UID]*Link
}

// Link is a client, and where it leads.
type Link struct {
	*upstream.Client
	Destination string

	server      *v1alpha1.MCPServer
	fingerprint [sha256.Size]byte
	changes     int64
}

// Stateless reports whether the server's owner says that it keeps nothing in its sessions.
func (l *Link) Stateless() bool { return l.server.Spec.SessionPolicy == v1alpha1.Stateless }

// Changed notes that a server's spec, a Secret or the keyring has changed.
func (l *Links) Changed() { l.changes.Add(1) }

// Get returns the link for this generation of the server, or for a later one if that has been seen. Its error is an
// *upstream.Failure.
func (l *Links) Get(ctx context.Context, server *v1alpha1.MCPServer) (*Link, error) {
	if link := l.current(server.UID); link != nil && link.server.Generation >= server.Generation {
		return link, nil
	}
	return l.refresh(ctx, client.ObjectKeyFromObject(server), server.UID, server)
}

// Find is Get for a caller that has only the server's name and UID.
func (l *Links) Find(ctx context.Context, key types.NamespacedName, uid types.UID) (*Link, error) {
	if link := l.current(uid); link != nil {
		return link, nil
	}
	return l.refresh(ctx, key, uid, nil)
}

func (l *Links) current(uid types.UID) *Link {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if link := l.byUID[uid]; link != nil && link.changes == l.changes.Load() {
		return link
	}
	return nil
}

// refresh makes the link from the newest of three copies of the server: the caller's, the last link's and the cache's.
func (l *Links) refresh(ctx context.Context, key types.NamespacedName, uid types.UID, server *v1alpha1.MCPServer) (*Link, error) {
	changes := l.changes.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.byUID[uid]
	if last != nil && (server == nil || last.server.Generation >= server.Generation) {
		server = last.server
	}
	// A table's server may have an old status, and the status says which OAuth issuer to trust.
	if cached := (&v1alpha1.MCPServer{}); l.Cache.Get(ctx, key, cached) == nil && cached.UID == uid &&
		(server == nil || cached.Generation >= server.Generation) {
		server = &v1alpha1.MCPServer{ObjectMeta: cached.ObjectMeta, Spec: cached.Spec, Status: v1alpha1.MCPServerStatus{OAuth: cached.Status.OAuth}}
	}
	if server == nil {
		return nil, upstream.Unsent(ErrUnknownServer)
	}
	settings, err := l.Dialer.Resolve(ctx, l.Cache, server)
	if err != nil { // the last client stays, since a Secret may be rotated by deleting it and making it again
		return nil, &upstream.Failure{Cause: upstream.Unauthorized, Err: err}
	}
	next := &Link{server: server, Destination: binding.Destination(server), fingerprint: settings.Fingerprint, changes: changes}
	if last == nil || last.Destination != next.Destination {
		l.drop(uid)
		next.Client = l.Dialer.Open(settings)
	} else if next.Client = last.Client; last.fingerprint != next.fingerprint {
		next.Update(settings.config)
	}
	if l.byUID == nil {
		l.byUID = map[types.UID]*Link{}
	}
	l.byUID[uid] = next
	return next, nil
}

// Forget closes the client of a server that is gone.
func (l *Links) Forget(server types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drop(server)
}

func (l *Links) drop(server types.UID) {
	if last := l.byUID[server]; last != nil {
		delete(l.byUID, server)
		go last.Close()
	}
}

// Close closes every client.
func (l *Links) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all sync.WaitGroup
	for _, link := range l.byUID {
		all.Go(link.Close)
	}
	all.Wait()
}
