---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: approvalrequests.toolbind.dev
spec:
  group: toolbind.dev
  names:
    categories:
    - toolbind
    kind: ApprovalRequest
    listKind: ApprovalRequestList
    plural: approvalrequests
    shortNames:
    - tbapproval
    singular: approvalrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.request.tool
      name: Tool
      type: string
    - jsonPath: .spec.request.user
      name: User
      type: string
    - jsonPath: .spec.decidedBy
      name: Decided by
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.request.expiresAt
      name: Expires
      priority: 1
      type: string
    - jsonPath: .spec.request.reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "ApprovalRequest is one gated call that waits for a person. The
          gateway creates it. To decide it:\n\n\tkubectl patch tbapproval NAME --type
          merge -p '{\"spec\":{\"decision\":\"Approved\"}}'"
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is the call, and the decision on it.
            properties:
              comment:
                description: Comment is written together with the decision. The agent
                  is told it.
                maxLength: 1024
                type: string
              decidedBy:
                description: DecidedBy is stamped by admission from the authenticated
                  user, whatever is written here.
                maxLength: 1024
                type: string
              decision:
                description: |-
                  Decision is Approved or Denied. It is written once, by someone who has the verb "approve" on the ToolBinding,
                  or on the MCPServer if request.ownerGate is true. Absent, the call waits.
                enum:
                - Approved
                - Denied
                type: string
              request:
                description: Request is the call. It never changes.
                properties:
                  arguments:
                    description: |-
                      Arguments is the JSON that would be sent, before injections: keys sorted, numbers as the agent wrote them,
                      control and invisible characters escaped.
                    maxLength: 262144
                    type: string
                  binding:
                    description: Binding is the ToolBinding that the call came through.
                    maxLength: 253
                    type: string
                  bindingUID:
                    description: BindingUID tells that binding from a later one of
                      the same name.
                    maxLength: 64
                    type: string
                  callDigest:
                    description: CallDigest is the same for identical calls by the
                      same caller.
                    maxLength: 64
                    type: string
                  conversation:
                    description: Conversation is where the call was asked for. Absent,
                      any conversation of the caller can spend the approval.
                    properties:
                      id:
                        description: ID is a digest of the binding, the server, the
                          caller, and its run or MCP session.
                        maxLength: 64
                        type: string
                      session:
                        description: |-
                          Session names the conversation's session at the server, and is not the id that the server issued. Absent, the
                          conversation had not called that server, or the server has no sessions.
                        maxLength: 64
                        type: string
                    required:
                    - id
                    type: object
                  destination:
                    description: Destination is a digest of the server's UID and of
                      how it is reached. If that changes, the request expires.
                    maxLength: 71
                    type: string
                  epoch:
                    description: Epoch is how many gaps the cluster's history had
                      had when the request was made. After another, it expires.
                    format: int64
                    type: integer
                  expiresAt:
                    description: ExpiresAt is when the request can no longer be decided
                      or spent.
                    format: date-time
                    type: string
                  injected:
                    description: Injected describes what is added to the call, without
                      the values.
                    maxLength: 4096
                    type: string
                  keyring:
                    description: Keyring names the keyring that callDigest was made
                      with. If that is replaced, the request expires.
                    maxLength: 64
                    type: string
                  mayHaveRun:
                    description: MayHaveRun is true if this call may have run already,
                      in a part of the cluster's history that is missing.
                    type: boolean
                  ownerGate:
                    description: OwnerGate is true if the server's owner imposed the
                      gate. Deciding then takes "approve" on the MCPServer.
                    type: boolean
                  previous:
                    description: Previous is the last request for an identical call,
                      if one is still kept.
                    properties:
                      name:
                        description: Name of the earlier request.
                        maxLength: 253
                        type: string
                      phase:
                        description: Phase is how it ended. After Succeeded or OutcomeUnknown,
                          approving this one may do the same thing twice.
                        enum:
                        - Pending
                        - Approved
                        - Denied
                        - Expired
                        - Executing
                        - Succeeded
                        - Failed
                        - OutcomeUnknown
                        type: string
                      reason:
                        description: Reason is that request's status.reason.
                        enum:
                        - Withdrawn
                        - CallChanged
                        - SessionLost
                        - HistoryGap
                        - KeyringReplaced
                        - NotSent
                        - InvalidOutput
                        type: string
                    required:
                    - name
                    - phase
                    type: object
                  reason:
                    description: Reason is what the gate says to the approver.
                    maxLength: 2048
                    type: string
                  run:
                    description: Run is the agent's run, if it has one.
                    maxLength: 512
                    type: string
                  server:
                    description: Server is the MCPServer that would get the call.
                    maxLength: 253
                    type: string
                  serverNamespace:
                    description: ServerNamespace is that server's namespace. Absent,
                      the request's own.
                    maxLength: 63
                    type: string
                  subject:
                    description: Subject is who authenticated.
                    maxLength: 512
                    type: string
                  tool:
                    description: Tool is the server's name for the tool.
                    maxLength: 256
                    type: string
                  toolDigest:
                    description: ToolDigest is the digest of the tool's definition.
                      If that changes, the request expires.
                    maxLength: 71
                    type: string
                  user:
                    description: User is whom the call is made for.
                    maxLength: 512
                    type: string
                required:
                - arguments
                - binding
                - expiresAt
                - server
                - subject
                - tool
                - toolDigest
                type: object
                x-kubernetes-validations:
                - message: the request cannot be changed
                  rule: self == oldSelf
            required:
            - request
            type: object
            x-kubernetes-validations:
            - message: a decision must be stamped by Toolbind's admission webhook;
                check that it is installed
              rule: has(self.decision) == has(self.decidedBy)
            - message: a comment is written together with the decision
              rule: has(self.decision) || !has(self.comment)
            - message: a decision is final
              rule: '!has(oldSelf.decision) || (has(self.decision) && self.decision
                == oldSelf.decision && has(self.decidedBy) && self.decidedBy == oldSelf.decidedBy
                && has(self.comment) == has(oldSelf.comment) && (!has(self.comment)
                || self.comment == oldSelf.comment))'
          status:
            default:
              phase: Pending
            description: Status says what became of the call.
            properties:
              claim:
                description: Claim is written once, by the one gateway that may send
                  the call.
                properties:
                  gateway:
                    description: Gateway is the replica that claimed.
                    maxLength: 253
                    type: string
                  nonce:
                    description: Nonce tells a gateway whether the claim is its own.
                    maxLength: 64
                    type: string
                  resultBy:
                    description: ResultBy is the time after which a request with no
                      result is OutcomeUnknown.
                    format: date-time
                    type: string
                  sendBy:
                    description: SendBy is the time after which that gateway will
                      not start to send.
                    format: date-time
                    type: string
                required:
                - gateway
                - nonce
                - resultBy
                - sendBy
                type: object
              conditions:
                description: 'Conditions follow kstatus: Ready, with Reconciling while
                  waiting may help and Stalled when only an edit will.'
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              decidedAt:
                description: DecidedAt is when the decision was first seen.
                format: date-time
                type: string
              deliveredAt:
                description: DeliveredAt is when the caller was first given the result,
                  or told of the expiry.
                format: date-time
                type: string
              execution:
                description: Execution is written with the claim, and says when and
                  where the call goes.
                properties:
                  attemptDigest:
                    description: |-
                      AttemptDigest is the same for each call of the same caller with the same name and arguments. By it a retry finds its
                      result, whatever has become of the gate or the server.
                    maxLength: 64
                    type: string
                  calledAt:
                    description: |-
                      CalledAt is when the agent made the call that claimed. Before another request's claimedAt, it shows that the two were
                      made side by side. Absent, they are taken to follow each other.
                    format: date-time
                    type: string
                  claimedAt:
                    description: ClaimedAt is startedAt to the microsecond, which
                      orders calls that follow each other closely.
                    format: date-time
                    type: string
                  conversation:
                    description: |-
                      Conversation is the one that spent the approval, as it stood before the call. Absent, the server's sessionPolicy is
                      Stateless.
                    properties:
                      id:
                        description: ID is a digest of the binding, the server, the
                          caller, and its run or MCP session.
                        maxLength: 64
                        type: string
                      session:
                        description: |-
                          Session names the conversation's session at the server, and is not the id that the server issued. Absent, the
                          conversation had not called that server, or the server has no sessions.
                        maxLength: 64
                        type: string
                    required:
                    - id
                    type: object
                  session:
                    description: Session names the session in which the call is sent.
                      Absent, the server keeps none.
                    maxLength: 64
                    type: string
                required:
                - claimedAt
                type: object
              finishedAt:
                description: FinishedAt is when the request ended.
                format: date-time
                type: string
              notified:
                description: Notified is the phase that the binding's notify webhook
                  was last told of.
                enum:
                - Pending
                - Approved
                - Denied
                - Expired
                - Executing
                - Succeeded
                - Failed
                - OutcomeUnknown
                type: string
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation of the spec that
                  this status describes; -1 until the operator has seen it.
                format: int64
                type: integer
              phase:
                default: Pending
                description: Phase runs Pending, Approved, Executing, then Succeeded,
                  Failed or OutcomeUnknown; or ends in Denied or Expired.
                enum:
                - Pending
                - Approved
                - Denied
                - Expired
                - Executing
                - Succeeded
                - Failed
                - OutcomeUnknown
                type: string
              reason:
                description: Reason says more about how the request ended. Absent,
                  the phase says it all.
                enum:
                - Withdrawn
                - CallChanged
                - SessionLost
                - HistoryGap
                - KeyringReplaced
                - NotSent
                - InvalidOutput
                type: string
              resultBytes:
                description: ResultBytes is the size of the result that was kept,
                  which counts against the limits on storage. Absent, none was.
                format: int32
                maximum: 1048576
                minimum: 0
                type: integer
              session:
                description: |-
                  Session is set if the conversation in spec.request had no session when it first asked, and has asked again in this
                  one. No other conversation can then spend the approval.
                maxLength: 64
                type: string
              startedAt:
                description: StartedAt is when the call was claimed.
                format: date-time
                type: string
            type: object
            x-kubernetes-validations:
            - message: a claim is final
              rule: '!has(oldSelf.claim) || (has(self.claim) && self.claim == oldSelf.claim)'
            - message: an execution is final
              rule: '!has(oldSelf.execution) || (has(self.execution) && self.execution
                == oldSelf.execution)'
            - message: a reason is final
              rule: '!has(oldSelf.reason) || (has(self.reason) && self.reason == oldSelf.reason)'
            - message: the phase must agree with the claim
              rule: has(self.claim) == (self.phase in ['Executing','Succeeded','Failed','OutcomeUnknown'])
            - message: the request has ended
              rule: self.phase == oldSelf.phase || oldSelf.phase in ['Pending','Approved','Executing']
                || (oldSelf.phase == 'OutcomeUnknown' && self.phase in ['Succeeded','Failed'])
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a request cannot be created already decided
          optionalOldSelf: true
          rule: oldSelf.hasValue() || !has(self.spec.decision)
        - message: only an approved request can be claimed
          rule: '!has(self.status) || !has(self.status.claim) || (has(self.spec.decision)
            && self.spec.decision == ''Approved'')'
        - message: only a pending request can be decided
          rule: has(self.spec.decision) == has(oldSelf.spec.decision) || !has(oldSelf.status)
            || oldSelf.status.phase == 'Pending'
    selectableFields:
    - jsonPath: .spec.request.binding
    - jsonPath: .spec.request.callDigest
    - jsonPath: .spec.request.server
    - jsonPath: .spec.request.user
    - jsonPath: .spec.request.run
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}
