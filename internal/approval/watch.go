package approval

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// watch is what the waiters for one request share on one gateway.
type watch struct {
	uid       types.UID
	followers int // guarded by the tracker
	// turn lets one waiter at a time try to spend the approval. It saves work; the claim is what excludes.
	turn chan struct{}

	mu   sync.Mutex
	view view
}

// view is the newest that a gateway knows of a request.
type view struct {
	// request has no arguments, and must not be changed.
	request *v1alpha1.ApprovalRequest
	deleted bool
	// executing is set while this gateway holds the claim, and result once it has finished.
	executing bool
	result    *result
	// changed is closed when there is a newer view.
	changed chan struct{}
}

func (w *watch) current() view {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.view
}

func (w *watch) change(edit func(*view)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(&w.view)
	w.wake()
}

// offer takes a copy of the request, from the informer or a live read, if it is the newest.
func (w *watch) offer(r *v1alpha1.ApprovalRequest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.UID == w.uid && newer(r, w.view.request) {
		w.view.request = stripped(r)
		w.wake()
	}
}

// offerAfter is offer for a copy that was read after an earlier one. If it is older all the same, etcd was restored, and
// the copy replaces whatever is known.
func (w *watch) offerAfter(earlier, r *v1alpha1.ApprovalRequest) {
	if r.UID == w.uid && newer(earlier, r) {
		w.change(func(v *view) { v.request = stripped(r) })
	} else {
		w.offer(r)
	}
}

func newer(a, b *v1alpha1.ApprovalRequest) bool {
	order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return order > 0
}

func (w *watch) wake() {
	close(w.view.changed)
	w.view.changed = make(chan struct{})
}

func stripped(r *v1alpha1.ApprovalRequest) *v1alpha1.ApprovalRequest {
	light := *r
	_, _ = Strip(&light)
	return &light
}
