package approval

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// errDeleted means that a request is gone, though another may have taken its name.
var errDeleted = errors.New("the request was deleted")

// persistFor is how long a gateway that knows what became of a call tries to tell an API that does not answer.
const persistFor = 10 * time.Minute

func ignoreDeleted(err error) error {
	if errors.Is(err, errDeleted) {
		return nil
	}
	return err
}

// wholeSecond rounds up, since the API stores no fractions and would round down.
func wholeSecond(t time.Time) metav1.Time {
	return metav1.NewTime(t.Add(time.Second - 1).Truncate(time.Second))
}

// read returns the request as the API server has it, and tells the other waiters.
func (b *Broker) read(ctx context.Context, w *watch) (*v1alpha1.ApprovalRequest, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	known, live := w.current().request, &v1alpha1.ApprovalRequest{}
	err := b.Client.Get(ctx, client.ObjectKeyFromObject(known), live)
	switch {
	case apierrors.IsNotFound(err), err == nil && live.UID != w.uid:
		w.change(func(v *view) { v.deleted = true })
		return nil, errDeleted
	case err != nil:
		return nil, fmt.Errorf("reading the request: %w", err)
	}
	w.offerAfter(known, live)
	return live, nil
}

// swap writes an edit of the status, only if the request is still exactly r.
func (b *Broker) swap(ctx context.Context, w *watch, r *v1alpha1.ApprovalRequest, edit func(*v1alpha1.ApprovalRequest),
) (*v1alpha1.ApprovalRequest, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	edited := r.DeepCopy()
	edit(edited)
	patch := client.MergeFromWithOptions(r, client.MergeFromWithOptimisticLock{})
	if err := b.Client.Status().Patch(ctx, edited, patch); err != nil {
		return nil, fmt.Errorf("writing the request's status: %w", err)
	}
	w.offer(edited)
	return edited, nil
}

// update edits the status if the edit applies to the newest request, and reports whether it did.
func (b *Broker) update(ctx context.Context, w *watch,
	applies func(*v1alpha1.ApprovalRequest) bool, edit func(*v1alpha1.ApprovalRequest),
) (bool, error) {
	for r := w.current().request; applies(r); {
		_, err := b.swap(ctx, w, r, edit)
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err == nil, err
		}
		if r, err = b.read(ctx, w); err != nil {
			return false, err
		}
	}
	return false, nil
}

// persist repeats a step until it works, the request is gone, or persistFor has passed.
func persist(ctx context.Context, step func() error) error {
	ctx, cancel := context.WithTimeout(ctx, persistFor)
	defer cancel()
	var last error
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: 2 * time.Second}
	if backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		last = step()
		return last == nil || errors.Is(last, errDeleted) || apierrors.IsInvalid(last), nil
	}) != nil {
		return fmt.Errorf("gave up after %s: %w", persistFor, last)
	}
	return last
}
