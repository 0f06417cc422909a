// Package history notices when the cluster's history has a gap, as it has after etcd is restored from a snapshot.
//
// Gateways keep one Lease, the mark, fresh. A mark that has gone back or is old starts a new epoch, and nothing that was
// approved in an earlier epoch is sent.
package history

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/clock"
)

// MarkName is the name of the Lease, in Toolbind's namespace.
const MarkName = "toolbind-history"

const (
	// The format's version is in the names of its annotations.
	epochAnnotation = "toolbind.dev/epoch.v1"
	countAnnotation = "toolbind.dev/count.v1"

	maxAge = time.Minute
	// One replica renews the mark. Another takes over once it is this old.
	takeOverAfter = 4 * time.Second
	followEvery   = 5 * time.Second
)

// Epoch is a stretch of history with no gap in it.
type Epoch struct {
	// Number counts the gaps before it.
	Number int64
	Began  time.Time
}

// position is what the mark said at one time.
type position struct {
	Epoch
	count   int64
	renewed time.Time
	// lease is nil if there is no mark.
	lease *coordinationv1.Lease
}

func positionOf(lease *coordinationv1.Lease) position {
	// A mark that cannot be parsed reads as zero, and so as one that has gone back.
	p := position{lease: lease}
	p.Number, _ = strconv.ParseInt(lease.Annotations[epochAnnotation], 10, 64)
	p.count, _ = strconv.ParseInt(lease.Annotations[countAnnotation], 10, 64)
	if spec := lease.Spec; spec.AcquireTime != nil && spec.RenewTime != nil {
		p.Began, p.renewed = spec.AcquireTime.Time, spec.RenewTime.Time
	}
	return p
}

// behind reports whether p cannot have followed from an earlier reading.
func (p position) behind(earlier position) bool {
	if p.Number != earlier.Number {
		return p.Number < earlier.Number
	}
	return p.count < earlier.count || p.count == earlier.count && !p.renewed.Equal(earlier.renewed)
}

// Mark is one process's view of the mark.
type Mark struct {
	leases leases.LeaseInterface
	clock  clock.PassiveClock
	onGap  func()

	mu   sync.Mutex
	last position
	// wrote is true if this process wrote last.
	wrote bool
}

// NewMark returns a mark that calls onGap whenever it learns of a gap.
func NewMark(leases leases.LeaseInterface, clock clock.PassiveClock, onGap func()) *Mark {
	return &Mark{leases: leases, clock: clock, onGap: onGap}
}

// Known returns the latest epoch that this process has seen.
func (m *Mark) Known() Epoch { return m.latest().Epoch }

// Check reads the mark live, starts a new epoch if it shows a gap, and returns the current one.
func (m *Mark) Check(ctx context.Context) (Epoch, error) {
	current, err := m.check(ctx, -1)
	return current.Epoch, err
}

// Break ends an epoch in which the caller has seen history go back, though the mark may not show it.
func (m *Mark) Break(ctx context.Context, broken Epoch) (Epoch, error) {
	current, err := m.check(ctx, broken.Number)
	return current.Epoch, err
}

// Renew keeps the mark fresh. Reached is true if the API answered, even if it then refused the write.
func (m *Mark) Renew(ctx context.Context) (reached bool, err error) {
	m.mu.Lock()
	current, wrote := m.last, m.wrote
	m.mu.Unlock()
	// The write fails unless the mark is as this process left it, which saves a read.
	if wrote && m.clock.Since(current.renewed) < maxAge {
		if _, err := m.write(ctx, current, current.Epoch); err == nil {
			return true, nil
		}
	}
	if current, err = m.check(ctx, -1); err == nil && m.clock.Since(current.renewed) > takeOverAfter {
		_, err = m.write(ctx, current, current.Epoch)
	}
	if overtaken(err) {
		err = nil
	}
	return err == nil || current.lease != nil, err
}

// Follow watches for gaps until ctx ends, and writes nothing. It is for a process that is not a gateway.
func (m *Mark) Follow(ctx context.Context) error {
	for ticks := time.Tick(followEvery); ; {
		reading, cancel := context.WithTimeout(ctx, followEvery)
		current, err := m.read(reading)
		cancel()
		if before := m.latest(); err == nil {
			m.mu.Lock()
			m.last = current
			m.mu.Unlock()
			if current.behind(before) || before.lease != nil && current.Number != before.Number {
				m.onGap()
			}
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *Mark) check(ctx context.Context, broken int64) (position, error) {
	for {
		// Both are taken before the read, so that a slow read or a concurrent one shows no false gap.
		before, now := m.latest(), m.clock.Now()
		current, err := m.read(ctx)
		if err != nil {
			return current, err
		}
		next := Epoch{Number: max(current.Number, before.Number) + 1, Began: now}
		switch {
		case current.lease == nil && before.lease == nil:
			next.Number = 0
		case !current.behind(before) && now.Sub(current.renewed) <= maxAge && current.Number > broken:
			m.remember(current, false)
			return current, nil
		}
		if written, err := m.write(ctx, current, next); err == nil {
			return written, nil
		} else if !overtaken(err) {
			return current, err
		}
	}
}

func (m *Mark) read(ctx context.Context) (position, error) {
	lease, err := m.leases.Get(ctx, MarkName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return position{}, nil
	} else if err != nil {
		return position{}, fmt.Errorf("reading Lease %s: %w", MarkName, err)
	}
	return positionOf(lease), nil
}

// write is a compare-and-swap on from.
func (m *Mark) write(ctx context.Context, from position, epoch Epoch) (written position, err error) {
	lease := &coordinationv1.Lease{Name: MarkName}
	if from.lease != nil {
		lease = from.lease.DeepCopy()
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, epochAnnotation, strconv.FormatInt(epoch.Number, 10))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, countAnnotation, strconv.FormatInt(from.count+1, 10))
	lease.Spec.AcquireTime, lease.Spec.RenewTime = &metav1.MicroTime{Time: epoch.Began}, &metav1.MicroTime{Time: m.clock.Now()}
	if from.lease == nil {
		lease, err = m.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = m.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return written, fmt.Errorf("writing Lease %s: %w", MarkName, err)
	}
	written = positionOf(lease)
	m.remember(written, true)
	return written, nil
}

func overtaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func (m *Mark) latest() position {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last
}

func (m *Mark) remember(p position, wrote bool) {
	m.mu.Lock()
	before := m.last
	if p.Number > before.Number || p.Number == before.Number && p.count > before.count {
		m.last, m.wrote = p, wrote
	}
	m.mu.Unlock()
	if before.lease != nil && p.Number > before.Number {
		slog.Warn("The cluster's history has a gap, so etcd may have been restored; open approval requests expire", "epoch", p.Number)
		m.onGap()
	}
}
