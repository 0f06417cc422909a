package controllers

import (
	"cmp"
	"fmt"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// requestHealth says whether the call was sent, and what comes next.
func requestHealth(request *v1alpha1.ApprovalRequest) health {
	reason, by := cmp.Or(string(request.Status.Reason), string(request.Status.Phase)), request.Spec.DecidedBy
	switch reason {
	case string(v1alpha1.PhasePending):
		call, warning := &request.Spec.Request, ""
		if call.MayHaveRun {
			warning = ", which may already have run in a gap of the cluster's history"
		}
		return waiting(reason, fmt.Sprintf("%s asks to call %s%s; set spec.decision to Approved or Denied by %s",
			call.Subject, call.Tool, warning, call.ExpiresAt.UTC().Format(time.RFC3339)))
	case string(v1alpha1.PhaseApproved):
		return waiting(reason, "Approved by "+by+"; the call is sent when its caller is waiting or calls again")
	case string(v1alpha1.PhaseExecuting):
		return waiting(reason, "Approved by "+by+" and claimed by gateway "+request.Status.Claim.Gateway)
	case string(v1alpha1.PhaseSucceeded):
		return ready(reason, "Approved by "+by+" and sent once")
	case string(v1alpha1.EndInvalidOutput):
		return ready(reason, "Approved by "+by+" and sent once, but the result broke the binding's output rule and was withheld")
	case string(v1alpha1.PhaseDenied):
		return stalled(reason, "Denied by "+by+"; the call was not sent")
	case string(v1alpha1.PhaseFailed):
		return stalled(reason, "Approved by "+by+" and sent once; the server answered with an error")
	case string(v1alpha1.EndNotSent):
		return stalled(reason, "Approved by "+by+" but not sent; the gateway's audit log has the cause, and a new call needs a new approval")
	case string(v1alpha1.PhaseOutcomeUnknown):
		return stalled(reason, fmt.Sprintf("Approved by %s and perhaps run, but the result was lost; it will not be sent again. "+
			"Look at the server for the idempotency key %s", by, request.UID))
	case string(v1alpha1.EndWithdrawn):
		return stalled(reason, "The caller withdrew the request; the call was not sent")
	case string(v1alpha1.EndCallChanged):
		return stalled(reason, "The tool, its server or its binding changed after the request was made; the call was not sent")
	case string(v1alpha1.EndSessionLost):
		return stalled(reason, "The session in which the call was asked for is gone, and with it what earlier calls had set up; the call was not sent")
	case string(v1alpha1.EndHistoryGap):
		return stalled(reason, "The cluster's history has a gap, as after a restore of etcd, and the call may have run in it; it will not be sent now. "+
			"Look at the server for the idempotency key "+string(request.UID))
	case string(v1alpha1.EndKeyringReplaced):
		return stalled(reason, "The keyring was replaced after the request was made; the call was not sent")
	default:
		return stalled(reason, "The request was not approved and spent in time; the call was not sent")
	}
}
