package v1alpha1_test

const (
	anyCall  = "request: {binding: b, server: s, tool: t, toolDigest: d, arguments: '{}', subject: u, expiresAt: '2030-01-01T00:00:00Z'}"
	anyClaim = "claim: {nonce: one, gateway: g, sendBy: '2030-01-01T00:00:00Z', resultBy: '2030-01-01T00:01:00Z'}"

	create  = "spec: {" + anyCall + "}"
	approve = "spec: {decision: Approved, decidedBy: alice, comment: ok}"
	claim   = "status: {phase: Executing, " + anyClaim + "}"
)

var _ = describeRules("ApprovalRequest", []ruleCase{
	{
		"", "a request cannot be created already decided", []string{"spec: {" + anyCall + ", %s}"},
		[]string{""}, []string{"decision: Approved, decidedBy: alice", "decision: Denied, decidedBy: alice"},
	},
	{
		"", "only an approved request can be claimed", []string{create, "spec: {%s}", claim},
		[]string{"decision: Approved, decidedBy: alice"}, []string{"", "decision: Denied, decidedBy: alice"},
	},
	{
		"", "only a pending request can be decided", []string{create, "status: {%s}", approve},
		[]string{"", "observedGeneration: 1"}, []string{"phase: Expired"},
	},
	{
		"spec", "a decision must be stamped by Toolbind's admission webhook; check that it is installed", []string{create, "spec: {%s}"},
		[]string{"decision: Denied, decidedBy: alice"}, []string{"decision: Approved", "decidedBy: alice"},
	},
	{
		"spec", "a comment is written together with the decision", []string{create, "spec: {comment: ok, %s}"},
		[]string{"decision: Denied, decidedBy: alice"}, []string{""},
	},
	{
		"spec", "a decision is final", []string{create, approve, "spec: {%s}"},
		[]string{"decision: Approved"},
		[]string{"decision: Denied", "decidedBy: bob", "comment: other", "comment: null", "decision: null, decidedBy: null, comment: null"},
	},
	{
		"spec.request", "the request cannot be changed", []string{create, "spec: {request: {%s}}"},
		[]string{"tool: t"}, []string{"tool: other", `arguments: '{"a":1}'`, "user: bob", "expiresAt: '2031-01-01T00:00:00Z'"},
	},
	{
		"status", "a claim is final", []string{create, approve, claim, "status: {%s}"},
		[]string{"phase: Succeeded"}, []string{"claim: {nonce: two}", "claim: null, phase: Approved"},
	},
	{
		"status", "a claim is final", []string{create, approve, claim, "status: %s"},
		[]string{"{}"}, []string{"null"},
	},
	{
		"status", "an execution is final", []string{create, approve, claim, "status: {execution: {claimedAt: '2030-01-01T00:00:00.000000Z'}}", "status: {%s}"},
		[]string{"phase: Succeeded"}, []string{"execution: {session: other}", "execution: null"},
	},
	{
		"status", "a reason is final", []string{create, "status: {phase: Expired, reason: Withdrawn}", "status: {%s}"},
		[]string{"observedGeneration: 1"}, []string{"reason: CallChanged", "reason: null"},
	},
	{
		"status", "the phase must agree with the claim", []string{create, approve, "status: {%s}"},
		[]string{"phase: Approved", "phase: Expired", "phase: Executing, " + anyClaim},
		[]string{"phase: Executing", "phase: Succeeded", "phase: Approved, " + anyClaim},
	},
	{
		"status", "the request has ended", []string{create, approve, claim, "status: {phase: %s}", "status: {phase: Failed}"},
		[]string{"Executing", "OutcomeUnknown", "Failed"}, []string{"Succeeded"},
	},
	{
		"status", "the request has ended", []string{create, approve, "status: {phase: %s}", claim},
		[]string{"Pending", "Approved"}, []string{"Expired"},
	},
})
