package controllers

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/seal"
)

// Indexes of ApprovalRequests, by "namespace/name".
const (
	requestsOfBinding    = "binding"
	openRequestsOfServer = "openServer"
)

func indexRequestBinding(object client.Object) []string {
	return []string{object.(*v1alpha1.ApprovalRequest).BindingKey().String()}
}

func indexOpenRequestServer(object client.Object) []string {
	if request := object.(*v1alpha1.ApprovalRequest); request.Status.Phase.Open() {
		return []string{request.ServerKey().String()}
	}
	return nil
}

func enqueueRequests(cache client.Reader, index string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []ctrl.Request {
		return inputs.Requests(ctx, cache, &v1alpha1.ApprovalRequestList{}, client.MatchingFields{index: client.ObjectKeyFromObject(object).String()})
	})
}

// expireIfSuperseded ends an open request whose binding, destination or tool is no longer the one that it shows.
// Expiry is final and the cache may be older than the request, so the API server has to agree.
func (r *ApprovalReconciler) expireIfSuperseded(ctx context.Context, request *v1alpha1.ApprovalRequest, now time.Time) error {
	if !approval.PhaseAt(request, now).Open() {
		return nil
	}
	for _, reader := range []client.Reader{r.Client, r.Live} {
		var through v1alpha1.ToolBinding
		if err := reader.Get(ctx, request.BindingKey(), &through); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading the binding: %w", err)
		}
		var server v1alpha1.MCPServer
		if err := reader.Get(ctx, request.ServerKey(), &server); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading the server: %w", err)
		}
		if !superseded(&request.Spec.Request, &through, &server) {
			return nil
		}
	}
	approval.End(request, v1alpha1.PhaseExpired, v1alpha1.EndCallChanged, now)
	return nil
}

// expireIfKeyringReplaced ends an open request that no call can match any more. The keyring in memory may be older than
// the request, so the API server has to agree.
func (r *ApprovalReconciler) expireIfKeyringReplaced(ctx context.Context, request *v1alpha1.ApprovalRequest, now time.Time) error {
	made, keys := request.Spec.Request.Keyring, r.Keys()
	if made == "" || keys == nil || made == approval.KeyringID(keys) || !approval.PhaseAt(request, now).Open() {
		return nil
	}
	var stored corev1.Secret
	if err := r.Live.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: seal.SecretName}, &stored); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the keyring: %w", err)
	}
	if keys, err := seal.Parse(stored.Data[seal.SecretKey]); err == nil && made != approval.KeyringID(keys) {
		approval.End(request, v1alpha1.PhaseExpired, v1alpha1.EndKeyringReplaced, now)
	}
	return nil
}

// superseded takes a missing object as an empty one.
func superseded(call *v1alpha1.Call, through *v1alpha1.ToolBinding, server *v1alpha1.MCPServer) bool {
	if call.BindingUID != "" && call.BindingUID != through.UID || call.Destination != "" && call.Destination != approval.Destination(server) {
		return true
	}
	status := &server.Status
	if i := slices.IndexFunc(status.Tools, func(tool v1alpha1.DiscoveredTool) bool { return tool.Name == call.Tool }); i >= 0 {
		return status.Tools[i].Digest != call.ToolDigest
	}
	// The tool is gone, unless the status is too short to list it.
	listsAll := status.Digest != "" && int(status.ToolCount) == len(status.Tools)
	return listsAll || slices.ContainsFunc(status.Drift, func(drift v1alpha1.ToolDrift) bool {
		return drift.Tool == call.Tool && drift.Digest != call.ToolDigest
	})
}
