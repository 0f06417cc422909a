package approval

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
)

// These are the questions that the tracker answers without a request to the API.

type callerKey struct {
	binding            types.NamespacedName
	subject, user, run string
}

func callerOf(r *v1alpha1.ApprovalRequest) callerKey {
	call := &r.Spec.Request
	return callerKey{r.BindingKey(), call.Subject, call.User, call.Run}
}

// uncollectedOf leaves out the results that no longer answer a call.
func (t *tracker) uncollectedOf(through types.NamespacedName, caller *binding.Caller, clock clock.PassiveClock) (found []*v1alpha1.ApprovalRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.uncollected) == 0 {
		return nil
	}
	for _, r := range t.uncollected[callerKey{through, Name(caller.Subject), Name(caller.User), Name(caller.Run)}] {
		if answers(r, &v1alpha1.Approvals{}, clock.Now()) {
			found = append(found, r)
		}
	}
	return found
}

// any reports whether one of a binding's requests fits.
func (t *tracker) any(binding types.NamespacedName, fits func(*v1alpha1.ApprovalRequest) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.bindings[binding] {
		if fits(r) {
			return true
		}
	}
	return false
}

func (t *tracker) unfinishedOf(conversation string, now time.Time) (found []*v1alpha1.ApprovalRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.unfinished[conversation] {
		if !PhaseAt(r, now).Final() {
			found = append(found, r)
		}
	}
	return found
}

// openBefore returns the open requests of earlier epochs.
func (t *tracker) openBefore(epoch int64, now time.Time) (found []*v1alpha1.ApprovalRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, requests := range t.unfinished {
		for _, r := range requests {
			if r.Spec.Request.Epoch < epoch && PhaseAt(r, now).Open() {
				found = append(found, r)
			}
		}
	}
	return found
}

func (t *tracker) noteClaim(r *v1alpha1.ApprovalRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.Status.Claim != nil {
		t.claimed[r.UID] = r.Spec.Request.ExpiresAt.Time
	}
}

func (t *tracker) claimSeen(request types.UID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, seen := t.claimed[request]
	return seen
}

// forgetClaims drops those of requests that could not be claimed again even if they came back.
func (t *tracker) forgetClaims(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.claimed, func(_ types.UID, expiresAt time.Time) bool { return now.After(expiresAt) })
}
