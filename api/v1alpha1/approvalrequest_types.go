package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ApprovalRequest is one gated call that waits for a person. The gateway creates it. To decide it:
//
//	kubectl patch tbapproval NAME --type merge -p '{"spec":{"decision":"Approved"}}'
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=tbapproval,categories=toolbind
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations={"helm.sh/resource-policy=keep","kustomize.toolkit.fluxcd.io/prune=disabled","argocd.argoproj.io/sync-options=Delete=false"}
// +kubebuilder:selectablefield:JSONPath=`.spec.request.binding`
// +kubebuilder:selectablefield:JSONPath=`.spec.request.callDigest`
// +kubebuilder:selectablefield:JSONPath=`.spec.request.server`
// +kubebuilder:selectablefield:JSONPath=`.spec.request.user`
// +kubebuilder:selectablefield:JSONPath=`.spec.request.run`
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Tool",type=string,JSONPath=`.spec.request.tool`
// +kubebuilder:printcolumn:name="User",type=string,JSONPath=`.spec.request.user`
// +kubebuilder:printcolumn:name="Decided by",type=string,JSONPath=`.spec.decidedBy`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.spec.request.expiresAt`,priority=1
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.request.reason`,priority=1
// +kubebuilder:validation:XValidation:rule="oldSelf.hasValue() || !has(self.spec.decision)",optionalOldSelf=true,message="a request cannot be created already decided"
// +kubebuilder:validation:XValidation:rule="!has(self.status) || !has(self.status.claim) || (has(self.spec.decision) && self.spec.decision == 'Approved')",message="only an approved request can be claimed"
// +kubebuilder:validation:XValidation:rule="has(self.spec.decision) == has(oldSelf.spec.decision) || !has(oldSelf.status) || oldSelf.status.phase == 'Pending'",message="only a pending request can be decided"
type ApprovalRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the call, and the decision on it.
	Spec ApprovalRequestSpec `json:"spec"`

	// Status says what became of the call.
	// +kubebuilder:default={phase:"Pending"}
	// +optional
	Status ApprovalRequestStatus `json:"status,omitzero"`
}

// ApprovalRequestList is a list of ApprovalRequests.
// +kubebuilder:object:root=true
type ApprovalRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ApprovalRequest `json:"items"`
}

// Decision is a person's answer.
// +kubebuilder:validation:Enum=Approved;Denied
type Decision string

// The decisions.
const (
	DecisionApproved Decision = "Approved"
	DecisionDenied   Decision = "Denied"
)

// ApprovalRequestSpec is a call, and the decision on it.
// +kubebuilder:validation:XValidation:rule="has(self.decision) == has(self.decidedBy)",message="a decision must be stamped by Toolbind's admission webhook; check that it is installed"
// +kubebuilder:validation:XValidation:rule="has(self.decision) || !has(self.comment)",message="a comment is written together with the decision"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.decision) || (has(self.decision) && self.decision == oldSelf.decision && has(self.decidedBy) && self.decidedBy == oldSelf.decidedBy && has(self.comment) == has(oldSelf.comment) && (!has(self.comment) || self.comment == oldSelf.comment))",message="a decision is final"
type ApprovalRequestSpec struct {
	// Request is the call. It never changes.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the request cannot be changed"
	Request Call `json:"request"`

	// Decision is Approved or Denied. It is written once, by someone who has the verb "approve" on the ToolBinding,
	// or on the MCPServer if request.ownerGate is true. Absent, the call waits.
	// +optional
	Decision Decision `json:"decision,omitempty"`

	// Comment is written together with the decision. The agent is told it.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Comment string `json:"comment,omitempty"`

	// DecidedBy is stamped by admission from the authenticated user, whatever is written here.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	DecidedBy string `json:"decidedBy,omitempty"`
}

// MaxArgumentsBytes bounds a gated call's arguments, as they are written in its request.
const MaxArgumentsBytes = 256 << 10

// Call is one gated call.
type Call struct {
	// Binding is the ToolBinding that the call came through.
	// +kubebuilder:validation:MaxLength=253
	Binding string `json:"binding"`

	// BindingUID tells that binding from a later one of the same name.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	// +optional
	BindingUID types.UID `json:"bindingUID,omitempty"`

	// Server is the MCPServer that would get the call.
	// +kubebuilder:validation:MaxLength=253
	Server string `json:"server"`

	// ServerNamespace is that server's namespace. Absent, the request's own.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	ServerNamespace string `json:"serverNamespace,omitempty"`

	// Destination is a digest of the server's UID and of how it is reached. If that changes, the request expires.
	// +kubebuilder:validation:MaxLength=71
	// +optional
	Destination string `json:"destination,omitempty"`

	// Tool is the server's name for the tool.
	// +kubebuilder:validation:MaxLength=256
	Tool string `json:"tool"`

	// ToolDigest is the digest of the tool's definition. If that changes, the request expires.
	// +kubebuilder:validation:MaxLength=71
	ToolDigest string `json:"toolDigest"`

	// Arguments is the JSON that would be sent, before injections: keys sorted, numbers as the agent wrote them,
	// control and invisible characters escaped.
	// +kubebuilder:validation:MaxLength=262144
	Arguments string `json:"arguments"`

	// Injected describes what is added to the call, without the values.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Injected string `json:"injected,omitempty"`

	// Subject is who authenticated.
	// +kubebuilder:validation:MaxLength=512
	Subject string `json:"subject"`

	// User is whom the call is made for.
	// +kubebuilder:validation:MaxLength=512
	// +optional
	User string `json:"user,omitempty"`

	// Run is the agent's run, if it has one.
	// +kubebuilder:validation:MaxLength=512
	// +optional
	Run string `json:"run,omitempty"`

	// Reason is what the gate says to the approver.
	// +kubebuilder:validation:MaxLength=2048
	// +optional
	Reason string `json:"reason,omitempty"`

	// OwnerGate is true if the server's owner imposed the gate. Deciding then takes "approve" on the MCPServer.
	// +optional
	OwnerGate bool `json:"ownerGate,omitempty"`

	// CallDigest is the same for identical calls by the same caller.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	CallDigest string `json:"callDigest,omitempty"`

	// Keyring names the keyring that callDigest was made with. If that is replaced, the request expires.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Keyring string `json:"keyring,omitempty"`

	// Epoch is how many gaps the cluster's history had had when the request was made. After another, it expires.
	// +optional
	Epoch int64 `json:"epoch,omitempty"`

	// Conversation is where the call was asked for. Absent, any conversation of the caller can spend the approval.
	// +optional
	Conversation Conversation `json:"conversation,omitzero"`

	// MayHaveRun is true if this call may have run already, in a part of the cluster's history that is missing.
	// +optional
	MayHaveRun bool `json:"mayHaveRun,omitempty"`

	// Previous is the last request for an identical call, if one is still kept.
	// +optional
	Previous *PreviousRequest `json:"previous,omitempty"`

	// ExpiresAt is when the request can no longer be decided or spent.
	ExpiresAt metav1.Time `json:"expiresAt"`
}

// Conversation is a caller's run or MCP session, as one server knows it.
type Conversation struct {
	// ID is a digest of the binding, the server, the caller, and its run or MCP session.
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id"`

	// Session names the conversation's session at the server, and is not the id that the server issued. Absent, the
	// conversation had not called that server, or the server has no sessions.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Session string `json:"session,omitempty"`
}

// PreviousRequest points to an earlier request for an identical call.
type PreviousRequest struct {
	// Name of the earlier request.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Phase is how it ended. After Succeeded or OutcomeUnknown, approving this one may do the same thing twice.
	Phase Phase `json:"phase"`

	// Reason is that request's status.reason.
	// +optional
	Reason EndReason `json:"reason,omitempty"`
}

// Ran reports whether the server is known to have got the earlier call.
func (p *PreviousRequest) Ran() bool {
	return p.Phase == PhaseSucceeded || p.Phase == PhaseFailed && p.Reason != EndNotSent
}

// Phase is a step in a request's life.
// +kubebuilder:validation:Enum=Pending;Approved;Denied;Expired;Executing;Succeeded;Failed;OutcomeUnknown
type Phase string

// The phases.
const (
	PhasePending        Phase = "Pending"
	PhaseApproved       Phase = "Approved"
	PhaseDenied         Phase = "Denied"
	PhaseExpired        Phase = "Expired"
	PhaseExecuting      Phase = "Executing"
	PhaseSucceeded      Phase = "Succeeded"
	PhaseFailed         Phase = "Failed"
	PhaseOutcomeUnknown Phase = "OutcomeUnknown"
)

// Open reports whether the call is still to be sent.
func (p Phase) Open() bool { return p == PhasePending || p == PhaseApproved }

// Final reports whether the request has ended.
func (p Phase) Final() bool { return !p.Open() && p != PhaseExecuting }

// EndReason says more about how a request ended than its phase does.
// +kubebuilder:validation:Enum=Withdrawn;CallChanged;SessionLost;HistoryGap;KeyringReplaced;NotSent;InvalidOutput
type EndReason string

// The reasons for an ending.
const (
	// EndWithdrawn is Expired at the caller's wish.
	EndWithdrawn EndReason = "Withdrawn"
	// EndCallChanged is Expired because the request no longer says what would be sent, or where.
	EndCallChanged EndReason = "CallChanged"
	// EndSessionLost is Expired because the session in which the call was asked for is gone.
	EndSessionLost EndReason = "SessionLost"
	// EndHistoryGap is Expired because etcd may have been restored. The call may have run.
	EndHistoryGap EndReason = "HistoryGap"
	// EndKeyringReplaced is Expired because no call can match the request any more.
	EndKeyringReplaced EndReason = "KeyringReplaced"
	// EndNotSent is Failed before the server got the call.
	EndNotSent EndReason = "NotSent"
	// EndInvalidOutput is Succeeded with a result that the binding does not let through.
	EndInvalidOutput EndReason = "InvalidOutput"
)

// ApprovalRequestStatus says what became of a call.
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.claim) || (has(self.claim) && self.claim == oldSelf.claim)",message="a claim is final"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.execution) || (has(self.execution) && self.execution == oldSelf.execution)",message="an execution is final"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.reason) || (has(self.reason) && self.reason == oldSelf.reason)",message="a reason is final"
// +kubebuilder:validation:XValidation:rule="has(self.claim) == (self.phase in ['Executing','Succeeded','Failed','OutcomeUnknown'])",message="the phase must agree with the claim"
// +kubebuilder:validation:XValidation:rule="self.phase == oldSelf.phase || oldSelf.phase in ['Pending','Approved','Executing'] || (oldSelf.phase == 'OutcomeUnknown' && self.phase in ['Succeeded','Failed'])",message="the request has ended"
type ApprovalRequestStatus struct {
	Observed `json:",inline"`

	// Phase runs Pending, Approved, Executing, then Succeeded, Failed or OutcomeUnknown; or ends in Denied or Expired.
	// +kubebuilder:default=Pending
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// Reason says more about how the request ended. Absent, the phase says it all.
	// +optional
	Reason EndReason `json:"reason,omitempty"`

	// Session is set if the conversation in spec.request had no session when it first asked, and has asked again in this
	// one. No other conversation can then spend the approval.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Session string `json:"session,omitempty"`

	// Claim is written once, by the one gateway that may send the call.
	// +optional
	Claim *Claim `json:"claim,omitempty"`

	// Execution is written with the claim, and says when and where the call goes.
	// +optional
	Execution *Execution `json:"execution,omitempty"`

	// DecidedAt is when the decision was first seen.
	// +optional
	DecidedAt *metav1.Time `json:"decidedAt,omitempty"`

	// StartedAt is when the call was claimed.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// FinishedAt is when the request ended.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`

	// DeliveredAt is when the caller was first given the result, or told of the expiry.
	// +optional
	DeliveredAt *metav1.MicroTime `json:"deliveredAt,omitempty"`

	// ResultBytes is the size of the result that was kept, which counts against the limits on storage. Absent, none was.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1048576
	// +optional
	ResultBytes int32 `json:"resultBytes,omitempty"`

	// Notified is the phase that the binding's notify webhook was last told of.
	// +optional
	Notified Phase `json:"notified,omitempty"`
}

// Claim is one gateway's exclusive right to send a call.
type Claim struct {
	// Nonce tells a gateway whether the claim is its own.
	// +kubebuilder:validation:MaxLength=64
	Nonce string `json:"nonce"`

	// Gateway is the replica that claimed.
	// +kubebuilder:validation:MaxLength=253
	Gateway string `json:"gateway"`

	// SendBy is the time after which that gateway will not start to send.
	SendBy metav1.Time `json:"sendBy"`

	// ResultBy is the time after which a request with no result is OutcomeUnknown.
	ResultBy metav1.Time `json:"resultBy"`
}

// Execution places a claimed call among its caller's other calls.
type Execution struct {
	// ClaimedAt is startedAt to the microsecond, which orders calls that follow each other closely.
	ClaimedAt metav1.MicroTime `json:"claimedAt"`

	// CalledAt is when the agent made the call that claimed. Before another request's claimedAt, it shows that the two were
	// made side by side. Absent, they are taken to follow each other.
	// +optional
	CalledAt metav1.MicroTime `json:"calledAt,omitzero"`

	// AttemptDigest is the same for each call of the same caller with the same name and arguments. By it a retry finds its
	// result, whatever has become of the gate or the server.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	AttemptDigest string `json:"attemptDigest,omitempty"`

	// Conversation is the one that spent the approval, as it stood before the call. Absent, the server's sessionPolicy is
	// Stateless.
	// +optional
	Conversation Conversation `json:"conversation,omitzero"`

	// Session names the session in which the call is sent. Absent, the server keeps none.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Session string `json:"session,omitempty"`
}
