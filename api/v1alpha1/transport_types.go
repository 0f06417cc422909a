package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
)

// AllowSSEAnnotation, set to "true" on an MCPServer, silences the warning about the deprecated SSE transport.
const AllowSSEAnnotation = "toolbind.dev/allow-deprecated-transport"

// URL is an http or https URL without a user name or password.
// +kubebuilder:validation:MaxLength=2048
// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/?#@ ]+([/?][^ #]*)?$') && isURL(self)",message="must be an http:// or https:// URL with no spaces, fragment or password; put credentials in auth"
type URL string

// Transport is a way to speak MCP over HTTP.
// +kubebuilder:validation:Enum=StreamableHTTP;SSE
type Transport string

// The transports.
const (
	TransportStreamableHTTP Transport = "StreamableHTTP"
	TransportSSE            Transport = "SSE"
)

// HTTPServer is a server at a URL.
// +kubebuilder:validation:XValidation:rule="!has(self.auth) || !has(self.headers) || self.headers.all(h, h.name.lowerAscii() != 'authorization')",message="auth sets the Authorization header; remove it from headers"
type HTTPServer struct {
	// URL is the MCP endpoint. It may lead to a private address only as the ClusterIP of a Service with a selector in
	// this namespace, or where the administrator's --allow-destinations lists it.
	URL URL `json:"url"`

	// Transport is StreamableHTTP, or SSE for the deprecated HTTP+SSE transport.
	// +kubebuilder:default=StreamableHTTP
	// +optional
	Transport Transport `json:"transport,omitempty"`

	// Headers go with every request to the server.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	// +optional
	Headers []Header `json:"headers,omitempty"`

	// InjectableHeaders are the only headers that a binding may set. Absent, none.
	// +kubebuilder:validation:MaxItems=32
	// +listType=set
	// +optional
	InjectableHeaders []HeaderName `json:"injectableHeaders,omitempty"`

	// Auth is how Toolbind proves itself to the server. An agent's own token never goes upstream.
	// +optional
	Auth *Auth `json:"auth,omitempty"`

	// TLS adjusts trust for the server and its OAuth endpoints. Absent, the system's roots are used.
	// +optional
	TLS *TLS `json:"tls,omitempty"`
}

// Header is one HTTP header.
// +kubebuilder:validation:XValidation:rule="has(self.value) != has(self.secretKeyRef)",message="set exactly one of value and secretKeyRef"
type Header struct {
	// Name of the header.
	Name HeaderName `json:"name"`

	// Value is the header's value in the clear.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Value string `json:"value,omitempty"`

	// SecretKeyRef takes the header's value from a Secret.
	// +optional
	SecretKeyRef *SecretKeyRef `json:"secretKeyRef,omitempty"`
}

// Auth is how Toolbind proves itself to a server.
// +kubebuilder:validation:XValidation:rule="has(self.bearer) != has(self.oauth)",message="set exactly one of bearer and oauth"
type Auth struct {
	// Bearer sends a fixed token.
	// +optional
	Bearer *Bearer `json:"bearer,omitempty"`

	// OAuth gets tokens with the client credentials grant.
	// +optional
	OAuth *OAuth `json:"oauth,omitempty"`
}

// Bearer is a fixed token.
type Bearer struct {
	// SecretKeyRef holds the token. A new value is used without a restart.
	SecretKeyRef SecretKeyRef `json:"secretKeyRef"`
}

// OAuth is an OAuth client that uses the client credentials grant.
// +kubebuilder:validation:XValidation:rule="has(self.clientSecretRef) != has(self.privateKeyRef)",message="set exactly one of clientSecretRef and privateKeyRef"
// +kubebuilder:validation:XValidation:rule="!has(self.keyID) || has(self.privateKeyRef)",message="keyID needs privateKeyRef"
// +kubebuilder:validation:XValidation:rule="!has(self.issuer) || !has(self.tokenURL)",message="set at most one of issuer and tokenURL"
type OAuth struct {
	// ClientID identifies the client at the authorization server.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	ClientID string `json:"clientID"`

	// ClientSecretRef holds the client's secret.
	// +optional
	ClientSecretRef *SecretKeyRef `json:"clientSecretRef,omitempty"`

	// PrivateKeyRef holds a PEM key (RSA, ECDSA or Ed25519) that signs a client assertion, as in RFC 7523.
	// +optional
	PrivateKeyRef *SecretKeyRef `json:"privateKeyRef,omitempty"`

	// KeyID is the assertion's kid header. Absent, it has none.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	KeyID string `json:"keyID,omitempty"`

	// Scopes to ask for. Absent, none.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=256
	// +listType=atomic
	// +optional
	Scopes []string `json:"scopes,omitempty"`

	// Issuer is the authorization server, whose metadata (RFC 8414) gives the token endpoint. Absent, with no tokenURL, the
	// server's own metadata (RFC 9728) names it. A client secret then goes only to the server's origin or to status.oauth.
	// +optional
	Issuer URL `json:"issuer,omitempty"`

	// TokenURL is the token endpoint, for an issuer that has no metadata.
	// +optional
	TokenURL URL `json:"tokenURL,omitempty"`
}

// TLS adjusts trust for a server.
type TLS struct {
	// CARef holds the PEM certificates to trust in place of the system's roots.
	// +optional
	CARef *SecretKeyRef `json:"caRef,omitempty"`

	// ClientCertSecretRef names a labelled Secret with tls.crt and tls.key to present to the server.
	// +optional
	ClientCertSecretRef *SecretRef `json:"clientCertSecretRef,omitempty"`
}

// SecretRef names a Secret in the same namespace.
type SecretRef struct {
	// Name of the Secret.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
}

// StdioServer is a command that Toolbind runs in a restricted Pod, one process for each upstream session.
type StdioServer struct {
	// Image holds the server. It needs no changes, but must be able to run as a user other than root.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Image string `json:"image"`

	// ImagePullPolicy is as in a Pod.
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// ImagePullSecrets are as in a Pod.
	// +kubebuilder:validation:MaxItems=8
	// +listType=atomic
	// +optional
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Command starts the server. The image's entry point is not used.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=4096
	// +listType=atomic
	Command []string `json:"command"`

	// Args follow the command.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=4096
	// +listType=atomic
	// +optional
	Args []string `json:"args,omitempty"`

	// WorkingDir is where the command runs. Absent, the image's.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	WorkingDir string `json:"workingDir,omitempty"`

	// Env is as in a Pod. HOME is /tmp unless set here.
	// +kubebuilder:validation:MaxItems=128
	// +listType=map
	// +listMapKey=name
	// +optional
	Env []corev1.EnvVar `json:"env,omitempty"`

	// ServiceAccountName is the Pod's identity. Absent, no ServiceAccount token is mounted.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// RunAsUser is the user and group that the command runs as.
	// +kubebuilder:default=65532
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	// +optional
	RunAsUser int64 `json:"runAsUser,omitempty"`

	// Resources are as in a Pod, and shared by all of the server's processes.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	// MaxSessions bounds the processes. At the bound, an idle one makes room: first one that holds no conversation's state,
	// then one of the binding that has most. While conversations hold them all, one more may run to list tools.
	// +kubebuilder:default=16
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:validation:Maximum=1024
	// +optional
	MaxSessions int32 `json:"maxSessions,omitempty"`

	// Volumes may be mounted by volumeMounts. /tmp is always writable.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	Volumes []Volume `json:"volumes,omitempty"`

	// VolumeMounts are as in a Pod.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
}

// Volume is a Pod volume of one of four kinds.
// +kubebuilder:validation:XValidation:rule="(has(self.secret)?1:0) + (has(self.configMap)?1:0) + (has(self.emptyDir)?1:0) + (has(self.persistentVolumeClaim)?1:0) == 1",message="set exactly one of secret, configMap, emptyDir and persistentVolumeClaim"
type Volume struct {
	// Name is what volumeMounts refer to.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('toolbind-')",message="names that start with toolbind- are reserved"
	Name string `json:"name"`

	// Secret is as in a Pod.
	// +optional
	Secret *corev1.SecretVolumeSource `json:"secret,omitempty"`

	// ConfigMap is as in a Pod.
	// +optional
	ConfigMap *corev1.ConfigMapVolumeSource `json:"configMap,omitempty"`

	// EmptyDir is as in a Pod.
	// +optional
	EmptyDir *corev1.EmptyDirVolumeSource `json:"emptyDir,omitempty"`

	// PersistentVolumeClaim is as in a Pod.
	// +optional
	PersistentVolumeClaim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim,omitempty"`
}
