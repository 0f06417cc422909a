package conversation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"toolbind.dev/toolbind/internal/peer"
)

const apiTimeout = 5 * time.Second

// errOvertaken means that another replica has changed the record. The directory has the new one.
var errOvertaken = errors.New("another replica has changed the conversation")

// directory is this replica's copy of every record. It never goes back to an older version: a record that the API has
// lost, as after a restore of etcd, is written there again.
type directory struct {
	leases leases.LeaseInterface
	self   peer.Name
	// changed is told, with no lock held, of each record that came from the API.
	changed func(ID)
	listed  atomic.Bool

	mu        sync.RWMutex
	records   map[ID]*record
	ofBinding map[types.NamespacedName]int
}

func newDirectory(leases leases.LeaseInterface, self peer.Name, changed func(ID)) *directory {
	return &directory{leases: leases, self: self, changed: changed, records: map[ID]*record{}, ofBinding: map[types.NamespacedName]int{}}
}

// get returns the zero record if there is none.
func (d *directory) get(id ID) record {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if r := d.records[id]; r != nil {
		return *r
	}
	return record{}
}

func (d *directory) count(binding types.NamespacedName) (ofBinding, all int) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.ofBinding[binding], len(d.records)
}

// where returns the conversations whose records fit.
func (d *directory) where(fits func(ID, *record) bool) (ids []ID) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for id, r := range d.records {
		if fits(id, r) {
			ids = append(ids, id)
		}
	}
	return ids
}

// set replaces a record, or removes it for nil. The caller holds the lock.
func (d *directory) set(id ID, r *record) {
	if old := d.records[id]; old != nil {
		delete(d.records, id)
		if d.ofBinding[old.Place.Binding]--; d.ofBinding[old.Place.Binding] == 0 {
			delete(d.ofBinding, old.Place.Binding)
		}
	}
	if r != nil {
		d.records[id] = r
		d.ofBinding[r.Place.Binding]++
	}
}

// write stores the successor of a record that get returned, by compare-and-swap.
func (d *directory) write(ctx context.Context, id ID, next record) (record, error) {
	// The step is larger than any number of notes, so that a write wins over what another replica has yet to save.
	next.changed = time.Now()
	next.Version = max(next.changed.UnixMicro(), next.Version+time.Millisecond.Microseconds())
	return d.store(ctx, id, next)
}

// note changes a record that this replica holds, at once, and leaves it to be saved. It is for changes that must take
// effect without the API, and whose loss in a crash can do no more than tell an agent of a lost session again.
func (d *directory) note(id ID, edit func(*record)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.records[id]; r != nil && r.holder == d.self {
		edit(r)
		r.Version, r.changed, r.unsaved = r.Version+1, time.Now(), true
	}
}

// save gives the API a record that it lacks, or deletes one that is empty.
func (d *directory) save(ctx context.Context, id ID) (err error) {
	switch r := d.get(id); {
	case !r.unsaved:
	case r.empty():
		err = d.delete(ctx, id, r)
	default:
		_, err = d.store(ctx, id, r)
	}
	return err
}

func (d *directory) store(ctx context.Context, id ID, r record) (_ record, err error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	lease := r.lease(id)
	if r.resourceVersion == "" {
		lease, err = d.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = d.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return r, d.failed(ctx, id, err)
	}
	d.merge(lease, true)
	return d.get(id), nil
}

func (d *directory) delete(ctx context.Context, id ID, r record) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if r.resourceVersion != "" {
		err := d.leases.Delete(ctx, leaseName(id), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &r.resourceVersion}})
		if err != nil && !apierrors.IsNotFound(err) {
			return d.failed(ctx, id, err)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := d.records[id]; now != nil && now.Version == r.Version {
		d.set(id, nil)
	}
	return nil
}

// failed returns errOvertaken if a write failed because the API has another record, and reads that.
func (d *directory) failed(ctx context.Context, id ID, err error) error {
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing Lease %s: %w", leaseName(id), err)
	}
	if err := d.refresh(ctx, id); err != nil {
		return err
	}
	return errOvertaken
}

// refresh reads one record live.
func (d *directory) refresh(ctx context.Context, id ID) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	lease, err := d.leases.Get(ctx, leaseName(id), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		d.mu.Lock()
		defer d.mu.Unlock()
		if r := d.records[id]; r != nil {
			r.resourceVersion, r.unsaved = "", true
		}
	case err != nil:
		return fmt.Errorf("reading Lease %s: %w", leaseName(id), err)
	default:
		d.merge(lease, true)
	}
	return nil
}

// merge takes a record from the API unless it knows a newer one. If it does, and the Lease is live rather than from a
// watch that may lag, the API is behind.
func (d *directory) merge(lease *coordinationv1.Lease, live bool) ID {
	id, stored, ok := recordIn(lease)
	if !ok {
		return id
	}
	d.mu.Lock()
	known := d.records[id]
	newer := known == nil || stored.Version > known.Version
	if newer {
		stored.takenAway = known != nil && stored.holder != d.self && (known.holder == d.self || known.takenAway && known.holder == stored.holder)
		d.set(id, &stored)
	} else if live || stored.Version == known.Version {
		known.resourceVersion, known.unsaved = stored.resourceVersion, stored.Version < known.Version
	}
	d.mu.Unlock()
	if newer {
		d.changed(id)
	}
	return id
}
