package cli

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/cli/display"
	"toolbind.dev/toolbind/internal/pause"
)

const rewatchAfter = 2 * time.Second

// pendingWatch is "pending -w". It is no informer, since silence must mean that nothing waits, never that the API
// server is out of reach.
type pendingWatch struct {
	*plugin
	filter  requestFilter
	table   *display.Table
	waiting map[types.UID]*v1alpha1.ApprovalRequest
	started bool
	broken  bool
}

func (p *plugin) watchPending(ctx context.Context, c cluster, filter requestFilter) error {
	w := &pendingWatch{plugin: p, filter: filter, table: filter.table(p.out), waiting: map[types.UID]*v1alpha1.ApprovalRequest{}}
	for {
		switch err := w.follow(ctx, c); {
		case ctx.Err() != nil:
			return nil
		case err == nil, apierrors.IsResourceExpired(err):
		case !w.started, exitCode(err) == exitForbidden:
			return err
		case !w.broken:
			w.broken = true
			p.warn("not watching, and trying again: %s", err)
		}
		if pause.For(ctx, rewatchAfter) != nil {
			return nil
		}
	}
}

// follow lists, then watches until the API server ends the watch.
func (w *pendingWatch) follow(ctx context.Context, c cluster) error {
	list, err := w.filter.pending(ctx, c)
	if err != nil {
		return err
	}
	// Not by phase: a request that leaves a selection is reported as it was, without its decision.
	options := w.filter.options(c, client.MatchingFields{})
	options.Raw = &metav1.ListOptions{ResourceVersion: list.ResourceVersion}
	events, err := c.Watch(ctx, &v1alpha1.ApprovalRequestList{}, options)
	if err != nil {
		return err
	}
	defer events.Stop()
	if w.broken || (!w.started && len(list.Items) == 0) {
		w.notes.Printf("Watching for calls that wait for a decision %s.\n", w.filter.scope(c))
	}
	w.started, w.broken = true, false
	if err := w.catchUp(ctx, c, list); err != nil {
		return err
	}
	for event := range events.ResultChan() {
		request, ok := event.Object.(*v1alpha1.ApprovalRequest)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		if err := w.report(request, event.Type == watch.Deleted); err != nil {
			return err
		}
		w.table.Flush()
	}
	return nil
}

// catchUp reports what happened while nothing was watching.
func (w *pendingWatch) catchUp(ctx context.Context, c cluster, list *v1alpha1.ApprovalRequestList) error {
	defer w.table.Flush()
	listed := map[types.UID]bool{}
	for i := range list.Items {
		listed[list.Items[i].UID] = true
		if err := w.report(&list.Items[i], false); err != nil {
			return err
		}
	}
	for uid, request := range w.waiting {
		if listed[uid] {
			continue
		}
		current := &v1alpha1.ApprovalRequest{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(request), current); client.IgnoreNotFound(err) != nil {
			return err
		}
		deleted := current.UID != uid
		if deleted {
			current = request
		}
		if err := w.report(current, deleted); err != nil {
			return err
		}
	}
	return nil
}

// report prints a request if it has begun or ceased to wait.
func (w *pendingWatch) report(request *v1alpha1.ApprovalRequest, deleted bool) error {
	if deleted && phaseOf(request) == v1alpha1.PhasePending {
		request.Status.Phase = v1alpha1.PhaseExpired // it can no longer be decided
	}
	waits := phaseOf(request) == v1alpha1.PhasePending
	if _, waited := w.waiting[request.UID]; waits == waited {
		return nil
	}
	if delete(w.waiting, request.UID); waits {
		w.waiting[request.UID] = request
	}
	if w.format == "" {
		w.table.Row(w.filter.row(request)...)
		return nil
	}
	if w.format == display.YAML {
		w.out.Printf("---\n")
	}
	return w.out.Data(w.format, forOutput(request))
}
