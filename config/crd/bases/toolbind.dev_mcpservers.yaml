---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: mcpservers.toolbind.dev
spec:
  group: toolbind.dev
  names:
    categories:
    - toolbind
    kind: MCPServer
    listKind: MCPServerList
    plural: mcpservers
    shortNames:
    - tbserver
    singular: mcpserver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.toolCount
      name: Tools
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      type: string
    - jsonPath: .status.protocolVersion
      name: Protocol
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.digest
      name: Digest
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: MCPServer is an MCP server whose tools Toolbind discovers, pins
          and lends to ToolBindings.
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
            description: Spec says where the server is and on what terms it may be
              used.
            properties:
              allowedNamespaces:
                default: {}
                description: AllowedNamespaces says whose bindings may use this server.
                properties:
                  from:
                    default: Same
                    description: From is Same, All, or Selector.
                    enum:
                    - Same
                    - All
                    - Selector
                    type: string
                  selector:
                    description: Selector matches the labels of the namespaces that
                      may bind this server.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
                x-kubernetes-validations:
                - message: 'set selector together with from: Selector'
                  rule: has(self.selector) == (has(self.from) && self.from == 'Selector')
              callTimeout:
                default: 60s
                description: CallTimeout bounds each call, unless a binding sets its
                  own for the tool.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at most 1h, in ms, s, m or h
                  rule: duration(self) > duration('0s') && duration(self) <= duration('1h')
              client:
                description: Client is how Toolbind presents itself to the server.
                properties:
                  features:
                    description: Features are what this server may ask of agents,
                      where the binding and the agent allow it too. Absent, nothing.
                    items:
                      description: Feature is something that a server may ask of an
                        agent in the middle of a call.
                      enum:
                      - Elicitation
                      - Sampling
                      - Roots
                      type: string
                    maxItems: 3
                    type: array
                    x-kubernetes-list-type: set
                  name:
                    description: Name is sent as the client's name. Absent, it is
                      "toolbind".
                    maxLength: 128
                    type: string
                  version:
                    description: Version is sent as the client's version. Absent,
                      it is Toolbind's own.
                    maxLength: 64
                    type: string
                type: object
              discoveryInterval:
                default: 5m
                description: |-
                  DiscoveryInterval is the time between listings of the server's tools. A list_changed notification triggers one
                  at once.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 10s, in s, m or h
                  rule: duration(self) >= duration('10s')
              drift:
                default: {}
                description: Drift says what happens when the server's tools change.
                properties:
                  accept:
                    description: Accept names the definitions that someone has reviewed.
                      Copy the digests from status.drift or status.digest.
                    items:
                      description: Acceptance accepts one definition of one tool,
                        or one whole catalog.
                      properties:
                        digest:
                          description: Digest is "sha256:" and 64 hexadecimal digits.
                          maxLength: 71
                          pattern: ^sha256:[0-9a-f]{64}$
                          type: string
                        tool:
                          description: Tool is the server's name for the tool. Absent,
                            digest is that of the whole catalog.
                          maxLength: 256
                          type: string
                      required:
                      - digest
                      type: object
                    maxItems: 2000
                    type: array
                    x-kubernetes-list-type: atomic
                  policy:
                    default: TrustFirstUse
                    description: |-
                      Policy TrustFirstUse accepts the first catalog seen, then withholds each changed or added tool until accept
                      names it. Pinned serves only what accept names. Follow reports drift and serves the new definitions.
                    enum:
                    - TrustFirstUse
                    - Pinned
                    - Follow
                    type: string
                type: object
              http:
                description: HTTP reaches a server at a URL.
                properties:
                  auth:
                    description: Auth is how Toolbind proves itself to the server.
                      An agent's own token never goes upstream.
                    properties:
                      bearer:
                        description: Bearer sends a fixed token.
                        properties:
                          secretKeyRef:
                            description: SecretKeyRef holds the token. A new value
                              is used without a restart.
                            properties:
                              key:
                                description: Key in the Secret's data.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: Name of the Secret.
                                maxLength: 253
                                minLength: 1
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                      oauth:
                        description: OAuth gets tokens with the client credentials
                          grant.
                        properties:
                          clientID:
                            description: ClientID identifies the client at the authorization
                              server.
                            maxLength: 512
                            minLength: 1
                            type: string
                          clientSecretRef:
                            description: ClientSecretRef holds the client's secret.
                            properties:
                              key:
                                description: Key in the Secret's data.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: Name of the Secret.
                                maxLength: 253
                                minLength: 1
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          issuer:
                            description: |-
                              Issuer is the authorization server, whose metadata (RFC 8414) gives the token endpoint. Absent, with no tokenURL, the
                              server's own metadata (RFC 9728) names it. A client secret then goes only to the server's origin or to status.oauth.
                            maxLength: 2048
                            type: string
                            x-kubernetes-validations:
                            - message: must be an http:// or https:// URL with no
                                spaces, fragment or password; put credentials in auth
                              rule: 'self.matches(''^https?://[^/?#@ ]+([/?][^ #]*)?$'')
                                && isURL(self)'
                          keyID:
                            description: KeyID is the assertion's kid header. Absent,
                              it has none.
                            maxLength: 256
                            type: string
                          privateKeyRef:
                            description: PrivateKeyRef holds a PEM key (RSA, ECDSA
                              or Ed25519) that signs a client assertion, as in RFC
                              7523.
                            properties:
                              key:
                                description: Key in the Secret's data.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: Name of the Secret.
                                maxLength: 253
                                minLength: 1
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          scopes:
                            description: Scopes to ask for. Absent, none.
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          tokenURL:
                            description: TokenURL is the token endpoint, for an issuer
                              that has no metadata.
                            maxLength: 2048
                            type: string
                            x-kubernetes-validations:
                            - message: must be an http:// or https:// URL with no
                                spaces, fragment or password; put credentials in auth
                              rule: 'self.matches(''^https?://[^/?#@ ]+([/?][^ #]*)?$'')
                                && isURL(self)'
                        required:
                        - clientID
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of clientSecretRef and privateKeyRef
                          rule: has(self.clientSecretRef) != has(self.privateKeyRef)
                        - message: keyID needs privateKeyRef
                          rule: '!has(self.keyID) || has(self.privateKeyRef)'
                        - message: set at most one of issuer and tokenURL
                          rule: '!has(self.issuer) || !has(self.tokenURL)'
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of bearer and oauth
                      rule: has(self.bearer) != has(self.oauth)
                  headers:
                    description: Headers go with every request to the server.
                    items:
                      description: Header is one HTTP header.
                      properties:
                        name:
                          description: Name of the header.
                          maxLength: 64
                          pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                          type: string
                          x-kubernetes-validations:
                          - message: this header belongs to HTTP or MCP; choose another
                            rule: '!self.lowerAscii().startsWith(''mcp-'') && !(self.lowerAscii()
                              in [''host'',''accept'',''connection'',''content-type'',''content-length'',''transfer-encoding'',''upgrade''])'
                        secretKeyRef:
                          description: SecretKeyRef takes the header's value from
                            a Secret.
                          properties:
                            key:
                              description: Key in the Secret's data.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: Name of the Secret.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        value:
                          description: Value is the header's value in the clear.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of value and secretKeyRef
                        rule: has(self.value) != has(self.secretKeyRef)
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  injectableHeaders:
                    description: InjectableHeaders are the only headers that a binding
                      may set. Absent, none.
                    items:
                      description: HeaderName is the name of an HTTP header that neither
                        HTTP nor MCP reserves.
                      maxLength: 64
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                      type: string
                      x-kubernetes-validations:
                      - message: this header belongs to HTTP or MCP; choose another
                        rule: '!self.lowerAscii().startsWith(''mcp-'') && !(self.lowerAscii()
                          in [''host'',''accept'',''connection'',''content-type'',''content-length'',''transfer-encoding'',''upgrade''])'
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: set
                  tls:
                    description: TLS adjusts trust for the server and its OAuth endpoints.
                      Absent, the system's roots are used.
                    properties:
                      caRef:
                        description: CARef holds the PEM certificates to trust in
                          place of the system's roots.
                        properties:
                          key:
                            description: Key in the Secret's data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: Name of the Secret.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      clientCertSecretRef:
                        description: ClientCertSecretRef names a labelled Secret with
                          tls.crt and tls.key to present to the server.
                        properties:
                          name:
                            description: Name of the Secret.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  transport:
                    default: StreamableHTTP
                    description: Transport is StreamableHTTP, or SSE for the deprecated
                      HTTP+SSE transport.
                    enum:
                    - StreamableHTTP
                    - SSE
                    type: string
                  url:
                    description: |-
                      URL is the MCP endpoint. It may lead to a private address only as the ClusterIP of a Service with a selector in
                      this namespace, or where the administrator's --allow-destinations lists it.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// URL with no spaces,
                        fragment or password; put credentials in auth
                      rule: 'self.matches(''^https?://[^/?#@ ]+([/?][^ #]*)?$'') &&
                        isURL(self)'
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: auth sets the Authorization header; remove it from headers
                  rule: '!has(self.auth) || !has(self.headers) || self.headers.all(h,
                    h.name.lowerAscii() != ''authorization'')'
              sessionPolicy:
                default: Stateful
                description: |-
                  SessionPolicy Stateful gives each conversation a session of its own, and tells the agent if that is lost.
                  Stateless is for a server that keeps nothing in its sessions: a caller's conversations share one, and a lost one is
                  replaced in silence. Neither matters for a server that issues no session id.
                enum:
                - Stateful
                - Stateless
                type: string
              stdio:
                description: Stdio runs a server as a Pod in this namespace. Setting
                  or changing it takes the right to create Deployments here.
                properties:
                  args:
                    description: Args follow the command.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  command:
                    description: Command starts the server. The image's entry point
                      is not used.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  env:
                    description: Env is as in a Pod. HOME is /tmp unless set here.
                    items:
                      description: EnvVar represents an environment variable present
                        in a Container.
                      properties:
                        name:
                          description: |-
                            Name of the environment variable.
                            May consist of any printable ASCII characters except '='.
                          type: string
                        value:
                          description: |-
                            Variable references $(VAR_NAME) are expanded
                            using the previously defined environment variables in the container and
                            any service environment variables. If a variable cannot be resolved,
                            the reference in the input string will be unchanged. Double $$ are reduced
                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                            Escaped references will never be expanded, regardless of whether the variable
                            exists or not.
                            Defaults to "".
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value.
                            Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: |-
                                    The key to select from the ConfigMap's Data field.
                                    Keys in the BinaryData field are not currently propagated to container env vars.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                            fieldRef:
                              description: |-
                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath
                                    is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the
                                    specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                              x-kubernetes-map-type: atomic
                            fileKeyRef:
                              description: |-
                                FileKeyRef selects a key of the env file.
                                Requires the EnvFiles feature gate to be enabled.
                              properties:
                                key:
                                  description: |-
                                    The key within the env file. An invalid key will prevent the pod from starting.
                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                  type: string
                                optional:
                                  default: false
                                  description: |-
                                    Specify whether the file or its key must be defined. If the file or key
                                    does not exist, then the env var is not published.
                                    If optional is set to true and the specified key does not exist,
                                    the environment variable will not be set in the Pod's containers.

                                    If optional is set to false and the specified key does not exist,
                                    an error will be returned during Pod creation.
                                  type: boolean
                                path:
                                  description: |-
                                    The path within the volume from which to select the file.
                                    Must be relative and may not contain the '..' path or start with '..'.
                                  type: string
                                volumeName:
                                  description: The name of the volume mount containing
                                    the env file.
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                              x-kubernetes-map-type: atomic
                            resourceFieldRef:
                              description: |-
                                Selects a resource of the container: only resources limits and requests
                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                              properties:
                                containerName:
                                  description: 'Container name: required for volumes,
                                    optional for env vars'
                                  type: string
                                divisor:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: Specifies the output format of the
                                    exposed resources, defaults to "1"
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE][-+]?[0-9]{1,2}))?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: 'Required: resource to select'
                                  type: string
                              required:
                              - resource
                              type: object
                              x-kubernetes-map-type: atomic
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's
                                namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must
                                    be a valid secret key.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key
                                    must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                          type: object
                      required:
                      - name
                      type: object
                    maxItems: 128
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  image:
                    description: Image holds the server. It needs no changes, but
                      must be able to run as a user other than root.
                    maxLength: 512
                    minLength: 1
                    type: string
                  imagePullPolicy:
                    description: ImagePullPolicy is as in a Pod.
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    type: string
                  imagePullSecrets:
                    description: ImagePullSecrets are as in a Pod.
                    items:
                      description: |-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: atomic
                  maxSessions:
                    default: 16
                    description: |-
                      MaxSessions bounds the processes. At the bound, an idle one makes room: first one that holds no conversation's state,
                      then one of the binding that has most. While conversations hold them all, one more may run to list tools.
                    format: int32
                    maximum: 1024
                    minimum: 2
                    type: integer
                  resources:
                    description: Resources are as in a Pod, and shared by all of the
                      server's processes.
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE][-+]?[0-9]{1,2}))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE][-+]?[0-9]{1,2}))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  runAsUser:
                    default: 65532
                    description: RunAsUser is the user and group that the command
                      runs as.
                    format: int64
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  serviceAccountName:
                    description: ServiceAccountName is the Pod's identity. Absent,
                      no ServiceAccount token is mounted.
                    maxLength: 253
                    type: string
                  volumeMounts:
                    description: VolumeMounts are as in a Pod.
                    items:
                      description: VolumeMount describes a mounting of a Volume within
                        a container.
                      properties:
                        bindMountOptions:
                          description: |-
                            bindMountOptions is the list of additional bind mount options to apply when
                            mounting this volume into the container. Allowed values are noexec,
                            nodev, and nosuid. These are Linux mount options and have no effect on
                            Windows nodes.
                            This field is not supported with image volumes.
                            This is an alpha field and requires enabling the VolumeBindMountOptions feature gate.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: set
                        mountPath:
                          description: Path within the container at which the volume
                            should be mounted.
                          type: string
                        mountPropagation:
                          description: |-
                            mountPropagation determines how mounts are propagated from the host
                            to container and the other way around.
                            When not set, MountPropagationNone is used.
                            This field is beta in 1.10.
                            When RecursiveReadOnly is set to IfPossible or to Enabled, MountPropagation must be None or unspecified
                            (which defaults to None).
                          type: string
                        name:
                          description: This must match the Name of a Volume.
                          type: string
                        readOnly:
                          description: |-
                            Mounted read-only if true, read-write otherwise (false or unspecified).
                            Defaults to false.
                          type: boolean
                        recursiveReadOnly:
                          description: |-
                            RecursiveReadOnly specifies whether read-only mounts should be handled
                            recursively.

                            If ReadOnly is false, this field has no meaning and must be unspecified.

                            If ReadOnly is true, and this field is set to Disabled, the mount is not made
                            recursively read-only.  If this field is set to IfPossible, the mount is made
                            recursively read-only, if it is supported by the container runtime.  If this
                            field is set to Enabled, the mount is made recursively read-only if it is
                            supported by the container runtime, otherwise the pod will not be started and
                            an error will be generated to indicate the reason.

                            If this field is set to IfPossible or Enabled, MountPropagation must be set to
                            None (or be unspecified, which defaults to None).

                            If this field is not specified, it is treated as an equivalent of Disabled.
                          type: string
                        subPath:
                          description: |-
                            Path within the volume from which the container's volume should be mounted.
                            Defaults to "" (volume's root).
                          type: string
                        subPathExpr:
                          description: |-
                            Expanded path within the volume from which the container's volume should be mounted.
                            Behaves similarly to SubPath but environment variable references $(VAR_NAME) are expanded using the container's environment.
                            Defaults to "" (volume's root).
                            SubPathExpr and SubPath are mutually exclusive.
                          type: string
                      required:
                      - mountPath
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  volumes:
                    description: Volumes may be mounted by volumeMounts. /tmp is always
                      writable.
                    items:
                      description: Volume is a Pod volume of one of four kinds.
                      properties:
                        configMap:
                          description: ConfigMap is as in a Pod.
                          properties:
                            defaultMode:
                              maximum: 511
                              minimum: 0
                              description: |-
                                defaultMode is optional: mode bits used to set permissions on created files by default.
                                Must be an octal value between 0000 and 0777 or a decimal value between 0 and 511.
                                YAML accepts both octal and decimal values, JSON requires decimal values for mode bits.
                                Defaults to 0644.
                                Directories within the path are not affected by this setting.
                                This might be in conflict with other options that affect the file
                                mode, like fsGroup, and the result can be other mode bits set.
                              format: int32
                              type: integer
                            defaultUser:
                              description: |-
                                defaultUser is Optional: The owner UID of the created files by default.
                                The defaultUser field is only used as a fallback when the item-level user field is unset.
                                (Alpha) This field requires the AtomicWriteVolumeUserFields feature gate to be enabled.
                              format: int64
                              type: integer
                            items:
                              description: |-
                                items if unspecified, each key-value pair in the Data field of the referenced
                                ConfigMap will be projected into the volume as a file whose name is the
                                key and content is the value. If specified, the listed keys will be
                                projected into the specified paths, and unlisted keys will not be
                                present. If a key is specified which is not present in the ConfigMap,
                                the volume setup will error unless it is marked optional. Paths must be
                                relative and may not contain the '..' path or start with '..'.
                              items:
                                description: Maps a string key to a path within a
                                  volume.
                                properties:
                                  key:
                                    description: key is the key to project.
                                    type: string
                                  mode:
                                    maximum: 511
                                    minimum: 0
                                    description: |-
                                      mode is Optional: mode bits used to set permissions on this file.
                                      Must be an octal value between 0000 and 0777 or a decimal value between 0 and 511.
                                      YAML accepts both octal and decimal values, JSON requires decimal values for mode bits.
                                      If not specified, the volume defaultMode will be used.
                                      This might be in conflict with other options that affect the file
                                      mode, like fsGroup, and the result can be other mode bits set.
                                    format: int32
                                    type: integer
                                  path:
                                    description: |-
                                      path is the relative path of the file to map the key to.
                                      May not be an absolute path.
                                      May not contain the path element '..'.
                                      May not start with the string '..'.
                                    type: string
                                  user:
                                    description: |-
                                      user is Optional: The owner UID of the created file.
                                      If specified, the item-level user field takes precedence over defaultUser.
                                      (Alpha) This field requires the AtomicWriteVolumeUserFields feature gate to be enabled.
                                    format: int64
                                    type: integer
                                required:
                                - key
                                - path
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: optional specify whether the ConfigMap
                                or its keys must be defined
                              type: boolean
                          type: object
                          x-kubernetes-map-type: atomic
                        emptyDir:
                          description: EmptyDir is as in a Pod.
                          properties:
                            medium:
                              description: |-
                                medium represents what type of storage medium should back this directory.
                                The default is "" which means to use the node's default medium.
                                Must be an empty string (default) or Memory.
                                More info: https://kubernetes.io/docs/concepts/storage/volumes#emptydir
                              type: string
                            mode:
                              maximum: 511
                              minimum: 0
                              description: |-
                                mode specifies the permission bits for the emptyDir directory, in numeric
                                notation (e.g., 0755, 01777). Must be a value between 0000 and 01777.
                                If not specified, defaults to 0777.
                                This might be in conflict with other options that affect the file
                                mode, like fsGroup. If fsGroup is specified, the fsGroup permissions
                                will override the mode specified here.
                                This field has no effect on Windows.
                                This field is alpha and requires EmptyDirVolumeMode featuregate to be enabled.
                              format: int32
                              type: integer
                            sizeLimit:
                              anyOf:
                              - type: integer
                              - type: string
                              description: |-
                                sizeLimit is the total amount of local storage required for this EmptyDir volume.
                                The size limit is also applicable for memory medium.
                                The maximum usage on memory medium EmptyDir would be the minimum value between
                                the SizeLimit specified here and the sum of memory limits of all containers in a pod.
                                The default is nil which means that the limit is undefined.
                                More info: https://kubernetes.io/docs/concepts/storage/volumes#emptydir
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE][-+]?[0-9]{1,2}))?$
                              x-kubernetes-int-or-string: true
                          type: object
                        name:
                          description: Name is what volumeMounts refer to.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: names that start with toolbind- are reserved
                            rule: '!self.startsWith(''toolbind-'')'
                        persistentVolumeClaim:
                          description: PersistentVolumeClaim is as in a Pod.
                          properties:
                            claimName:
                              description: |-
                                claimName is the name of a PersistentVolumeClaim in the same namespace as the pod using this volume.
                                More info: https://kubernetes.io/docs/concepts/storage/persistent-volumes#persistentvolumeclaims
                              type: string
                            readOnly:
                              description: |-
                                readOnly Will force the ReadOnly setting in VolumeMounts.
                                Default false.
                              type: boolean
                          required:
                          - claimName
                          type: object
                        secret:
                          description: Secret is as in a Pod.
                          properties:
                            defaultMode:
                              maximum: 511
                              minimum: 0
                              description: |-
                                defaultMode is Optional: mode bits used to set permissions on created files by default.
                                Must be an octal value between 0000 and 0777 or a decimal value between 0 and 511.
                                YAML accepts both octal and decimal values, JSON requires decimal values
                                for mode bits. Defaults to 0644.
                                Directories within the path are not affected by this setting.
                                This might be in conflict with other options that affect the file
                                mode, like fsGroup, and the result can be other mode bits set.
                              format: int32
                              type: integer
                            defaultUser:
                              description: |-
                                defaultUser is Optional: The owner UID of the created files by default.
                                The defaultUser field is only used as a fallback when the item-level user field is unset.
                                (Alpha) This field requires the AtomicWriteVolumeUserFields feature gate to be enabled.
                              format: int64
                              type: integer
                            items:
                              description: |-
                                items If unspecified, each key-value pair in the Data field of the referenced
                                Secret will be projected into the volume as a file whose name is the
                                key and content is the value. If specified, the listed keys will be
                                projected into the specified paths, and unlisted keys will not be
                                present. If a key is specified which is not present in the Secret,
                                the volume setup will error unless it is marked optional. Paths must be
                                relative and may not contain the '..' path or start with '..'.
                              items:
                                description: Maps a string key to a path within a
                                  volume.
                                properties:
                                  key:
                                    description: key is the key to project.
                                    type: string
                                  mode:
                                    maximum: 511
                                    minimum: 0
                                    description: |-
                                      mode is Optional: mode bits used to set permissions on this file.
                                      Must be an octal value between 0000 and 0777 or a decimal value between 0 and 511.
                                      YAML accepts both octal and decimal values, JSON requires decimal values for mode bits.
                                      If not specified, the volume defaultMode will be used.
                                      This might be in conflict with other options that affect the file
                                      mode, like fsGroup, and the result can be other mode bits set.
                                    format: int32
                                    type: integer
                                  path:
                                    description: |-
                                      path is the relative path of the file to map the key to.
                                      May not be an absolute path.
                                      May not contain the path element '..'.
                                      May not start with the string '..'.
                                    type: string
                                  user:
                                    description: |-
                                      user is Optional: The owner UID of the created file.
                                      If specified, the item-level user field takes precedence over defaultUser.
                                      (Alpha) This field requires the AtomicWriteVolumeUserFields feature gate to be enabled.
                                    format: int64
                                    type: integer
                                required:
                                - key
                                - path
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            optional:
                              description: optional field specify whether the Secret
                                or its keys must be defined
                              type: boolean
                            secretName:
                              description: |-
                                secretName is the name of the secret in the pod's namespace to use.
                                More info: https://kubernetes.io/docs/concepts/storage/volumes#secret
                              type: string
                          type: object
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of secret, configMap, emptyDir and
                          persistentVolumeClaim
                        rule: (has(self.secret)?1:0) + (has(self.configMap)?1:0) +
                          (has(self.emptyDir)?1:0) + (has(self.persistentVolumeClaim)?1:0)
                          == 1
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  workingDir:
                    description: WorkingDir is where the command runs. Absent, the
                      image's.
                    maxLength: 1024
                    type: string
                required:
                - command
                - image
                type: object
              tools:
                description: |-
                  Tools are the owner's rules. They hold in every binding, and their gates are decided by whoever may approve
                  this MCPServer.
                items:
                  description: OwnerRule restricts tools in every binding of a server.
                  properties:
                    deny:
                      description: Deny keeps the tools out of every binding.
                      type: boolean
                    inject:
                      description: Inject sets arguments or headers that the model
                        can neither see nor choose.
                      items:
                        description: Injection puts one value into a call. If its
                          source has no value, the call is refused.
                        properties:
                          argument:
                            description: |-
                              Argument is the top-level argument to set, on the tools that declare it. It is removed from the schema that
                              the model sees, and overwrites whatever the model sends.
                            maxLength: 128
                            minLength: 1
                            type: string
                          from:
                            description: From takes the value from the caller's identity.
                            enum:
                            - User
                            - Run
                            - Subject
                            type: string
                          header:
                            description: Header is the HTTP header to set. In a binding,
                              it must be among the server's injectableHeaders.
                            maxLength: 64
                            pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                            type: string
                          prefix:
                            description: Prefix goes before the value, such as "Bearer
                              ".
                            maxLength: 64
                            type: string
                          runValue:
                            description: RunValue takes the value of this name that
                              is sealed in the caller's run token.
                            maxLength: 128
                            minLength: 1
                            type: string
                          secretKeyRef:
                            description: SecretKeyRef takes the value from a Secret
                              in this object's namespace.
                            properties:
                              key:
                                description: Key in the Secret's data.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: Name of the Secret.
                                maxLength: 253
                                minLength: 1
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          value:
                            description: Value is a constant.
                            maxLength: 4096
                            minLength: 1
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of argument and header
                          rule: has(self.argument) != has(self.header)
                        - message: set exactly one of from, value, secretKeyRef and
                            runValue
                          rule: (has(self.from)?1:0) + (has(self.value)?1:0) + (has(self.secretKeyRef)?1:0)
                            + (has(self.runValue)?1:0) == 1
                      maxItems: 8
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name is the server's name for a tool, or a glob.
                      maxLength: 256
                      minLength: 1
                      type: string
                    requireApproval:
                      description: RequireApproval holds a call until a person approves
                        it. Absent, this entry gates nothing.
                      properties:
                        reason:
                          description: Reason is shown to the approver.
                          maxLength: 512
                          type: string
                        when:
                          description: |-
                            When is a CEL expression over args, tool, server, subject, user and run. The call is gated if it is true or
                            fails to evaluate. Absent, every call is gated.
                          maxLength: 4096
                          type: string
                      type: object
                    validations:
                      description: Validations must all be true, or the call is refused.
                        One that fails to evaluate refuses too.
                      items:
                        description: Validation is a condition on a call.
                        properties:
                          expression:
                            description: Expression is CEL over args, tool, server,
                              subject, user and run, such as "args.amount < 100000".
                            maxLength: 4096
                            minLength: 1
                            type: string
                          message:
                            description: Message tells the model why it was refused.
                              Absent, the model is shown the expression.
                            maxLength: 512
                            type: string
                        required:
                        - expression
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-validations:
            - message: set exactly one of http and stdio
              rule: has(self.http) != has(self.stdio)
          status:
            default: {}
            description: Status is what discovery last found.
            properties:
              catalog:
                description: Catalog locates the stored definitions.
                properties:
                  configMaps:
                    description: ConfigMaps hold the compressed catalog, in order.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  digest:
                    description: Digest covers the stored bytes. ConfigMaps that do
                      not match it are ignored.
                    maxLength: 71
                    type: string
                required:
                - configMaps
                - digest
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
              digest:
                description: Digest covers every tool that the server offers now,
                  and its instructions.
                maxLength: 71
                type: string
              drift:
                description: |-
                  Drift is the first 1,000 differences between what the server offers and what was accepted, or as many as fit
                  in 384 KiB.
                items:
                  description: ToolDrift is one difference between what a server offers
                    and what was accepted.
                  properties:
                    acceptedDigest:
                      description: AcceptedDigest is the digest of the definition
                        that was accepted before.
                      maxLength: 71
                      type: string
                    change:
                      description: Change is Added, Changed or Removed.
                      enum:
                      - Added
                      - Changed
                      - Removed
                      type: string
                    digest:
                      description: Digest is what to put in spec.drift.accept, with
                        tool, to accept this change.
                      maxLength: 71
                      type: string
                    fields:
                      description: Fields are the top-level fields of a changed definition
                        that differ.
                      items:
                        maxLength: 64
                        type: string
                      maxItems: 8
                      type: array
                      x-kubernetes-list-type: atomic
                    tool:
                      description: Tool is the server's name for the tool. Absent,
                        the server's instructions changed.
                      maxLength: 256
                      type: string
                  required:
                  - change
                  - digest
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              oauth:
                description: OAuth is the issuer that the server first led to, if
                  its token URL is discovered.
                properties:
                  clientID:
                    description: ClientID is the client that the issuer knows. Another
                      clientID in the spec starts afresh.
                    maxLength: 512
                    type: string
                  issuer:
                    description: Issuer has granted it a token. To move to another,
                      set spec.http.auth.oauth.issuer.
                    maxLength: 2048
                    type: string
                required:
                - clientID
                - issuer
                type: object
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation of the spec that
                  this status describes; -1 until the operator has seen it.
                format: int64
                type: integer
              protocolVersion:
                description: ProtocolVersion is the MCP revision that the server and
                  Toolbind agreed on.
                maxLength: 32
                type: string
              serverInfo:
                description: ServerInfo is how the server names itself.
                properties:
                  name:
                    description: Name of the server's software.
                    maxLength: 128
                    type: string
                  version:
                    description: Version of the server's software.
                    maxLength: 128
                    type: string
                type: object
              sessions:
                description: Sessions is true if the server issues session ids, so
                  that spec.sessionPolicy applies.
                type: boolean
              superseded:
                description: |-
                  Superseded is where a whole catalog that spec.drift.accept names differs from what is accepted now. It lets the
                  operator recognise that catalog again if the stored one is lost.
                items:
                  description: SupersededTool is one tool as it was in a catalog that
                    was accepted whole.
                  properties:
                    digest:
                      description: Digest is that of its definition there. Absent,
                        the catalog did not have it.
                      maxLength: 71
                      type: string
                    tool:
                      description: Tool is the server's name for the tool. Absent,
                        this is the server's instructions.
                      maxLength: 256
                      type: string
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              toolCount:
                description: ToolCount is the number of tools that the server offers
                  now.
                format: int32
                type: integer
              tools:
                description: Tools are the first 1,000 of them by name, or as many
                  as fit in 384 KiB.
                items:
                  description: DiscoveredTool is one tool that a server offers.
                  properties:
                    digest:
                      description: Digest covers the tool's whole definition.
                      maxLength: 71
                      type: string
                    drifted:
                      description: Drifted is true if nobody has accepted this definition.
                      type: boolean
                    name:
                      description: Name is the server's name for the tool.
                      maxLength: 256
                      type: string
                  required:
                  - digest
                  - name
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
