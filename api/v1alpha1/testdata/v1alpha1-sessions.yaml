# The fields that came with conversations and the history mark. Add to this file, but change nothing in it.
apiVersion: toolbind.dev/v1alpha1
kind: MCPServer
metadata: {name: stored-sessions, namespace: default}
spec:
  http: {url: "https://crm.example.com/mcp"}
  sessionPolicy: Stateless
status:
  sessions: true
---
apiVersion: toolbind.dev/v1alpha1
kind: ApprovalRequest
metadata: {name: stored-sessions-0123456789-1, namespace: default}
spec:
  request:
    binding: stored-sessions
    bindingUID: binding-uid
    server: stored-sessions
    destination: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
    tool: update_deal
    toolDigest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
    arguments: '{}'
    subject: binding:default/stored-sessions
    callDigest: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    keyring: 0123456789abcdef
    epoch: 3
    conversation: {id: 0123456789abcdef0123456789abcdef, session: 4ZCQ2MIYKPYPFLPW4KEBNYIXWG}
    mayHaveRun: true
    previous: {name: stored-sessions-0123456789-0, phase: Expired, reason: HistoryGap}
    expiresAt: "2027-01-01T01:00:00Z"
  decision: Approved
  decidedBy: alice
status:
  phase: Failed
  reason: NotSent
  claim: {nonce: one, gateway: gateway-0, sendBy: "2027-01-01T00:00:10Z", resultBy: "2027-01-01T00:01:25Z"}
  session: 4ZCQ2MIYKPYPFLPW4KEBNYIXWG
  execution:
    attemptDigest: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    calledAt: "2027-01-01T00:00:00.000000Z"
    claimedAt: "2027-01-01T00:00:00.000001Z"
    conversation: {id: 0123456789abcdef0123456789abcdef, session: 4ZCQ2MIYKPYPFLPW4KEBNYIXWG}
    session: 4ZCQ2MIYKPYPFLPW4KEBNYIXWG
  startedAt: "2027-01-01T00:00:00Z"
  finishedAt: "2027-01-01T00:00:01Z"
  resultBytes: 120
