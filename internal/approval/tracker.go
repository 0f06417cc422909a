package approval

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
)

// maxOpen caps the open requests of one binding.
const maxOpen = 1000

// tracker mirrors the informer, to count requests and wake their waiters. Nothing is ever sent on its word.
type tracker struct {
	mu sync.Mutex
	// bindings holds each binding's requests by name. One that has no UID is a reservation.
	bindings map[types.NamespacedName]map[string]*v1alpha1.ApprovalRequest
	watches  map[types.UID]*watch
	// unfinished holds the requests whose stored phase is not final, by conversation and UID.
	unfinished map[string]map[types.UID]*v1alpha1.ApprovalRequest
	// uncollected holds the requests whose result nobody has had, by caller and UID.
	uncollected map[callerKey]map[types.UID]*v1alpha1.ApprovalRequest
	// claimed holds when each request that was seen with a claim expires. It outlasts a restore of etcd.
	claimed map[types.UID]time.Time
	// stored was counted at weighedAt, and has each request added that has come since.
	stored    usage
	weighedAt time.Time
}

func newTracker() *tracker {
	return &tracker{
		bindings:    map[types.NamespacedName]map[string]*v1alpha1.ApprovalRequest{},
		watches:     map[types.UID]*watch{},
		unfinished:  map[string]map[types.UID]*v1alpha1.ApprovalRequest{},
		uncollected: map[callerKey]map[types.UID]*v1alpha1.ApprovalRequest{},
		claimed:     map[types.UID]time.Time{},
		stored:      newUsage(),
	}
}

func (t *tracker) OnAdd(object any, _ bool) { t.OnUpdate(object, object) }

func (t *tracker) OnUpdate(old, object any) {
	before, r := old.(*v1alpha1.ApprovalRequest), object.(*v1alpha1.ApprovalRequest)
	// After a gap in the watch, a request that was deleted and made again looks like an update.
	if before.UID != r.UID {
		t.OnDelete(before)
		before = r
	}
	t.noteClaim(r)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.put(r)
	if w := t.watches[r.UID]; w != nil {
		w.offerAfter(before, r)
	}
}

func (t *tracker) OnDelete(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	r := object.(*v1alpha1.ApprovalRequest)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(r)
	if w := t.watches[r.UID]; w != nil {
		w.offer(r)
		w.change(func(v *view) { v.deleted = true })
	}
}

func (t *tracker) put(r *v1alpha1.ApprovalRequest) {
	if t.bindings[r.BindingKey()][r.Name] == nil {
		t.stored.add(r, weight(r, t.weighedAt))
	}
	putIn(t.bindings, r.BindingKey(), r.Name, r)
	if conversation := r.Spec.Request.Conversation.ID; r.UID != "" && !r.Status.Phase.Final() {
		putIn(t.unfinished, conversation, r.UID, r)
	} else {
		removeFrom(t.unfinished, conversation, r.UID)
	}
	if isUncollected(r) {
		putIn(t.uncollected, callerOf(r), r.UID, r)
	} else {
		removeFrom(t.uncollected, callerOf(r), r.UID)
	}
}

func (t *tracker) remove(r *v1alpha1.ApprovalRequest) {
	removeFrom(t.bindings, r.BindingKey(), r.Name)
	removeFrom(t.unfinished, r.Spec.Request.Conversation.ID, r.UID)
	removeFrom(t.uncollected, callerOf(r), r.UID)
}

func putIn[Group, Key comparable](groups map[Group]map[Key]*v1alpha1.ApprovalRequest, group Group, key Key, r *v1alpha1.ApprovalRequest) {
	if groups[group] == nil {
		groups[group] = map[Key]*v1alpha1.ApprovalRequest{}
	}
	groups[group][key] = r
}

func removeFrom[Group, Key comparable](groups map[Group]map[Key]*v1alpha1.ApprovalRequest, group Group, key Key) {
	if delete(groups[group], key); len(groups[group]) == 0 {
		delete(groups, group)
	}
}

// reserve counts a request that is about to be created, so that a burst cannot pass the caps before the informer
// hears of it. Call cancel if it was not created.
func (t *tracker) reserve(r *v1alpha1.ApprovalRequest, now time.Time) (cancel func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	requests := t.bindings[r.BindingKey()]
	if requests[r.Name] != nil {
		return func() {}, nil
	}
	reservation := stripped(r)
	if err := t.weigh(now).refusal(r, weight(reservation, now)); err != nil {
		return nil, err
	}
	if len(requests) >= maxOpen && countOpen(requests, now) >= maxOpen {
		return nil, mcp.Refuse(mcp.Unavailable, "This binding has %d calls waiting for approval, which is the limit, so "+
			"this call was not sent. Call again when some have been decided.", maxOpen)
	}
	t.put(reservation)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.bindings[reservation.BindingKey()][reservation.Name] == reservation {
			t.remove(reservation)
		}
	}, nil
}

// roomForResult returns nil unless results have taken a request's binding well past a cap.
func (t *tracker) roomForResult(r *v1alpha1.ApprovalRequest, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.weigh(now).refusal(r, -resultSlack)
}

// weigh counts anew at most once a second. The caller holds the lock.
func (t *tracker) weigh(now time.Time) *usage {
	if now.Sub(t.weighedAt).Abs() >= time.Second {
		t.stored, t.weighedAt = newUsage(), now
		for _, requests := range t.bindings {
			for _, r := range requests {
				t.stored.add(r, weight(r, now))
			}
		}
	}
	return &t.stored
}

func countOpen(requests map[string]*v1alpha1.ApprovalRequest, now time.Time) (open int) {
	for _, r := range requests {
		if PhaseAt(r, now).Open() {
			open++
		}
	}
	return open
}

// follow returns the watch of a request that was just read. Release it when done.
func (t *tracker) follow(r *v1alpha1.ApprovalRequest) *watch {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.watches[r.UID]
	if w == nil {
		w = &watch{uid: r.UID, turn: make(chan struct{}, 1), view: view{request: stripped(r), changed: make(chan struct{})}}
		t.watches[r.UID] = w
	}
	w.followers++
	w.offer(r)
	if cached := t.bindings[r.BindingKey()][r.Name]; cached != nil {
		w.offer(cached)
	}
	return w
}

func (t *tracker) release(w *watch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.followers--; w.followers == 0 {
		delete(t.watches, w.uid)
	}
}
