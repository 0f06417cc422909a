package approval

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/seal"
)

// The version of the stored result is in its key, and in the purpose that it is sealed for.
const (
	resultKey     = "result.v1"
	resultPurpose = "approval-result-v1"
)

// result is what became of a call. Exactly one field is set.
type result struct {
	value   rawjson.Node
	failure *mcp.Error
	refusal *mcp.Refusal
}

func resultOf(value rawjson.Node, err error) *result {
	if err == nil {
		return &result{value: value}
	}
	if refusal, ok := errors.AsType[*mcp.Refusal](err); ok {
		if refusal.Outcome == mcp.OutcomeUnknown || refusal.Outcome == mcp.InvalidOutput {
			return &result{refusal: refusal}
		}
		return notSent(refusal)
	}
	if failure, ok := errors.AsType[*mcp.Error](err); ok {
		return &result{failure: failure}
	}
	return unknown()
}

func (r *result) outcome() string {
	switch {
	case r.refusal != nil:
		return string(r.refusal.Outcome)
	case r.failure != nil || r.value.Get("isError").IsTrue():
		return audit.Failed
	default:
		return audit.Succeeded
	}
}

// ending returns how the request of a claimed call ends.
func (r *result) ending() (phase v1alpha1.Phase, reason v1alpha1.EndReason) {
	switch r.outcome() {
	case audit.Succeeded:
		return v1alpha1.PhaseSucceeded, ""
	case string(mcp.InvalidOutput):
		return v1alpha1.PhaseSucceeded, v1alpha1.EndInvalidOutput
	case audit.Failed:
		return v1alpha1.PhaseFailed, ""
	case string(mcp.OutcomeUnknown):
		return v1alpha1.PhaseOutcomeUnknown, ""
	default:
		return v1alpha1.PhaseFailed, v1alpha1.EndNotSent
	}
}

// seal binds the result to its request, so that it cannot be copied to another caller's.
func (r *result) seal(keys *seal.Keyring, request types.UID) []byte {
	stored := rawjson.Object(r.value.As("result"))
	switch {
	case r.failure != nil:
		stored = rawjson.Object(mcp.Reply(rawjson.Node{}, rawjson.Node{}, r.failure).Error.As("error"))
	case r.refusal != nil:
		stored = rawjson.Object(rawjson.String(string(r.refusal.Outcome)).As("outcome"), rawjson.String(r.refusal.Text).As("text"))
	}
	return keys.Seal(resultPurpose, stored.Bytes(), []byte(request))
}

func openResult(keys *seal.Keyring, sealed []byte, request types.UID) (*result, error) {
	plain, err := keys.Open(resultPurpose, sealed, []byte(request))
	if err != nil {
		return nil, err
	}
	stored, err := rawjson.ParseTo(plain, 1)
	if err != nil {
		return nil, err
	}
	if outcome := stored.Get("outcome").Text(); outcome != "" {
		return &result{refusal: &mcp.Refusal{Outcome: mcp.Outcome(outcome), Text: stored.Get("text").Text()}}, nil
	}
	reply := mcp.Message{Error: stored.Get("error")}
	return resultOf(stored.Get("result"), reply.Err()), nil
}

// ResultKey returns the ConfigMap that holds a request's sealed result, apart from the eyes of its approvers.
func ResultKey(r *v1alpha1.ApprovalRequest) types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: "toolbind-result-" + string(r.UID)}
}

// record stores the result before the phase, so that whoever sees the phase finds the result. A known result replaces
// OutcomeUnknown.
func (b *Broker) record(ctx context.Context, w *watch, res *result) error {
	phase, reason := res.ending()
	return persist(ctx, func() error {
		if err := b.keep(ctx, w.current().request, res); err != nil {
			return err
		}
		_, err := b.update(ctx, w,
			func(r *v1alpha1.ApprovalRequest) bool { return r.Status.Phase != phase },
			func(r *v1alpha1.ApprovalRequest) {
				End(r, phase, reason, b.Clock.Now())
				if size := res.value.Size(); size <= maxStoredBytes {
					r.Status.ResultBytes = int32(size)
				}
				r.Status.DeliveredAt = nil // whoever was told "unknown" has not had this result
			})
		return err
	})
}

// keep stores a result. One that is too large, or that a quota refuses, is left out: the phase is recorded regardless.
func (b *Broker) keep(ctx context.Context, r *v1alpha1.ApprovalRequest, res *result) error {
	if res.value.Size() > maxStoredBytes {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	key := ResultKey(r)
	err := b.Client.Create(ctx, &corev1.ConfigMap{
		Namespace: key.Namespace, Name: key.Name, OwnerReferences: v1alpha1.OwnedBy("ApprovalRequest", r),
		Immutable:  new(true),
		BinaryData: map[string][]byte{resultKey: res.seal(b.Keys(), r.UID)},
	})
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return nil
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err),
		apierrors.IsNotFound(err), apierrors.IsRequestEntityTooLargeError(err):
		slog.Warn("The result of an approved call was not kept", "namespace", r.Namespace, "approval", r.Name, "error", err)
		return nil
	default:
		return fmt.Errorf("keeping the result: %w", err)
	}
}

// load returns the kept result of a claimed request that has ended, or else what its phase tells.
func (b *Broker) load(ctx context.Context, r *v1alpha1.ApprovalRequest) (*result, error) {
	var kept corev1.ConfigMap
	if err := b.Client.Get(ctx, ResultKey(r), &kept); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the result: %w", err)
	}
	if res, err := openResult(b.Keys(), kept.BinaryData[resultKey], r.UID); err == nil {
		return res, nil
	}
	return lost(r), nil
}
