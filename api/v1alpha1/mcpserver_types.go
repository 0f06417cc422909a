package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MCPServer is an MCP server whose tools Toolbind discovers, pins and lends to ToolBindings.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=tbserver,categories=toolbind
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations={"helm.sh/resource-policy=keep","kustomize.toolkit.fluxcd.io/prune=disabled","argocd.argoproj.io/sync-options=Delete=false"}
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Tools",type=integer,JSONPath=`.status.toolCount`
// +kubebuilder:printcolumn:name="Drifted",type=string,JSONPath=`.status.conditions[?(@.type=="Drifted")].status`
// +kubebuilder:printcolumn:name="Protocol",type=string,JSONPath=`.status.protocolVersion`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Digest",type=string,JSONPath=`.status.digest`,priority=1
type MCPServer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says where the server is and on what terms it may be used.
	Spec MCPServerSpec `json:"spec"`

	// Status is what discovery last found.
	// +kubebuilder:default={}
	// +optional
	Status MCPServerStatus `json:"status,omitzero"`
}

// MCPServerList is a list of MCPServers.
// +kubebuilder:object:root=true
type MCPServerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MCPServer `json:"items"`
}

// MCPServerSpec says where a server is and on what terms it may be used.
// +kubebuilder:validation:XValidation:rule="has(self.http) != has(self.stdio)",message="set exactly one of http and stdio"
type MCPServerSpec struct {
	// HTTP reaches a server at a URL.
	// +optional
	HTTP *HTTPServer `json:"http,omitempty"`

	// Stdio runs a server as a Pod in this namespace. Setting or changing it takes the right to create Deployments here.
	// +optional
	Stdio *StdioServer `json:"stdio,omitempty"`

	// Client is how Toolbind presents itself to the server.
	// +optional
	Client Client `json:"client,omitzero"`

	// DiscoveryInterval is the time between listings of the server's tools. A list_changed notification triggers one
	// at once.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('10s')",message="must be a duration of at least 10s, in s, m or h"
	// +optional
	DiscoveryInterval *metav1.Duration `json:"discoveryInterval,omitempty"`

	// CallTimeout bounds each call, unless a binding sets its own for the tool.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('1h')",message="must be a duration of at most 1h, in ms, s, m or h"
	// +optional
	CallTimeout *metav1.Duration `json:"callTimeout,omitempty"`

	// SessionPolicy Stateful gives each conversation a session of its own, and tells the agent if that is lost.
	// Stateless is for a server that keeps nothing in its sessions: a caller's conversations share one, and a lost one is
	// replaced in silence. Neither matters for a server that issues no session id.
	// +kubebuilder:default=Stateful
	// +optional
	SessionPolicy SessionPolicy `json:"sessionPolicy,omitempty"`

	// Drift says what happens when the server's tools change.
	// +kubebuilder:default={}
	// +optional
	Drift Drift `json:"drift,omitzero"`

	// AllowedNamespaces says whose bindings may use this server.
	// +kubebuilder:default={}
	// +optional
	AllowedNamespaces AllowedNamespaces `json:"allowedNamespaces,omitzero"`

	// Tools are the owner's rules. They hold in every binding, and their gates are decided by whoever may approve
	// this MCPServer.
	// +kubebuilder:validation:MaxItems=128
	// +listType=atomic
	// +optional
	Tools []OwnerRule `json:"tools,omitempty"`
}

// SessionPolicy says whether a server keeps state in its sessions.
// +kubebuilder:validation:Enum=Stateful;Stateless
type SessionPolicy string

// The session policies.
const (
	Stateful  SessionPolicy = "Stateful"
	Stateless SessionPolicy = "Stateless"
)

// Client is how Toolbind presents itself to a server.
type Client struct {
	// Name is sent as the client's name. Absent, it is "toolbind".
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Name string `json:"name,omitempty"`

	// Version is sent as the client's version. Absent, it is Toolbind's own.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Version string `json:"version,omitempty"`

	// Features are what this server may ask of agents, where the binding and the agent allow it too. Absent, nothing.
	// +kubebuilder:validation:MaxItems=3
	// +listType=set
	// +optional
	Features []Feature `json:"features,omitempty"`
}

// DriftPolicy says which definitions are served.
// +kubebuilder:validation:Enum=TrustFirstUse;Pinned;Follow
type DriftPolicy string

// The drift policies.
const (
	TrustFirstUse DriftPolicy = "TrustFirstUse"
	Pinned        DriftPolicy = "Pinned"
	Follow        DriftPolicy = "Follow"
)

// Drift says what happens when a server's tools change.
type Drift struct {
	// Policy TrustFirstUse accepts the first catalog seen, then withholds each changed or added tool until accept
	// names it. Pinned serves only what accept names. Follow reports drift and serves the new definitions.
	// +kubebuilder:default=TrustFirstUse
	// +optional
	Policy DriftPolicy `json:"policy,omitempty"`

	// Accept names the definitions that someone has reviewed. Copy the digests from status.drift or status.digest.
	// +kubebuilder:validation:MaxItems=2000
	// +listType=atomic
	// +optional
	Accept []Acceptance `json:"accept,omitempty"`
}

// Acceptance accepts one definition of one tool, or one whole catalog.
type Acceptance struct {
	// Tool is the server's name for the tool. Absent, digest is that of the whole catalog.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Tool string `json:"tool,omitempty"`

	// Digest is "sha256:" and 64 hexadecimal digits.
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
	Digest string `json:"digest"`
}

// NamespacesFrom is a kind of consent.
// +kubebuilder:validation:Enum=Same;All;Selector
type NamespacesFrom string

// The kinds of consent.
const (
	NamespacesSame     NamespacesFrom = "Same"
	NamespacesAll      NamespacesFrom = "All"
	NamespacesSelector NamespacesFrom = "Selector"
)

// AllowedNamespaces says whose bindings may use a server. The server's own namespace always may.
// +kubebuilder:validation:XValidation:rule="has(self.selector) == (has(self.from) && self.from == 'Selector')",message="set selector together with from: Selector"
type AllowedNamespaces struct {
	// From is Same, All, or Selector.
	// +kubebuilder:default=Same
	// +optional
	From NamespacesFrom `json:"from,omitempty"`

	// Selector matches the labels of the namespaces that may bind this server.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// OwnerRule restricts tools in every binding of a server.
type OwnerRule struct {
	// Name is the server's name for a tool, or a glob.
	Name Pattern `json:"name"`

	// Deny keeps the tools out of every binding.
	// +optional
	Deny bool `json:"deny,omitempty"`

	Rules `json:",inline"`
}

// MCPServerStatus is what discovery last found. It outlasts an outage of the server.
type MCPServerStatus struct {
	Observed `json:",inline"`

	// ProtocolVersion is the MCP revision that the server and Toolbind agreed on.
	// +kubebuilder:validation:MaxLength=32
	// +optional
	ProtocolVersion string `json:"protocolVersion,omitempty"`

	// Sessions is true if the server issues session ids, so that spec.sessionPolicy applies.
	// +optional
	Sessions bool `json:"sessions,omitempty"`

	// ServerInfo is how the server names itself.
	// +optional
	ServerInfo *ServerInfo `json:"serverInfo,omitempty"`

	// OAuth is the issuer that the server first led to, if its token URL is discovered.
	// +optional
	OAuth OAuthStatus `json:"oauth,omitzero"`

	// Digest covers every tool that the server offers now, and its instructions.
	// +kubebuilder:validation:MaxLength=71
	// +optional
	Digest string `json:"digest,omitempty"`

	// ToolCount is the number of tools that the server offers now.
	// +optional
	ToolCount int32 `json:"toolCount,omitempty"`

	// Tools are the first 1,000 of them by name, or as many as fit in 384 KiB.
	// +kubebuilder:validation:MaxItems=1000
	// +listType=atomic
	// +optional
	Tools []DiscoveredTool `json:"tools,omitempty"`

	// Drift is the first 1,000 differences between what the server offers and what was accepted, or as many as fit
	// in 384 KiB.
	// +kubebuilder:validation:MaxItems=1000
	// +listType=atomic
	// +optional
	Drift []ToolDrift `json:"drift,omitempty"`

	// Superseded is where a whole catalog that spec.drift.accept names differs from what is accepted now. It lets the
	// operator recognise that catalog again if the stored one is lost.
	// +kubebuilder:validation:MaxItems=1000
	// +listType=atomic
	// +optional
	Superseded []SupersededTool `json:"superseded,omitempty"`

	// Catalog locates the stored definitions.
	// +optional
	Catalog *CatalogRef `json:"catalog,omitempty"`
}

// OAuthStatus ties a client's credentials to one issuer, so that a server cannot have them sent to another.
type OAuthStatus struct {
	// ClientID is the client that the issuer knows. Another clientID in the spec starts afresh.
	// +kubebuilder:validation:MaxLength=512
	ClientID string `json:"clientID"`

	// Issuer has granted it a token. To move to another, set spec.http.auth.oauth.issuer.
	// +kubebuilder:validation:MaxLength=2048
	Issuer string `json:"issuer"`
}

// ServerInfo is how a server names itself.
type ServerInfo struct {
	// Name of the server's software.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Name string `json:"name,omitempty"`

	// Version of the server's software.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Version string `json:"version,omitempty"`
}

// DiscoveredTool is one tool that a server offers.
type DiscoveredTool struct {
	// Name is the server's name for the tool.
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// Digest covers the tool's whole definition.
	// +kubebuilder:validation:MaxLength=71
	Digest string `json:"digest"`

	// Drifted is true if nobody has accepted this definition.
	// +optional
	Drifted bool `json:"drifted,omitempty"`
}

// Change is a kind of drift.
// +kubebuilder:validation:Enum=Added;Changed;Removed
type Change string

// The kinds of drift.
const (
	Added   Change = "Added"
	Changed Change = "Changed"
	Removed Change = "Removed"
)

// ToolDrift is one difference between what a server offers and what was accepted.
type ToolDrift struct {
	// Tool is the server's name for the tool. Absent, the server's instructions changed.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Tool string `json:"tool,omitempty"`

	// Change is Added, Changed or Removed.
	Change Change `json:"change"`

	// Fields are the top-level fields of a changed definition that differ.
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=64
	// +listType=atomic
	// +optional
	Fields []string `json:"fields,omitempty"`

	// Digest is what to put in spec.drift.accept, with tool, to accept this change.
	// +kubebuilder:validation:MaxLength=71
	Digest string `json:"digest"`

	// AcceptedDigest is the digest of the definition that was accepted before.
	// +kubebuilder:validation:MaxLength=71
	// +optional
	AcceptedDigest string `json:"acceptedDigest,omitempty"`
}

// SupersededTool is one tool as it was in a catalog that was accepted whole.
type SupersededTool struct {
	// Tool is the server's name for the tool. Absent, this is the server's instructions.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Tool string `json:"tool,omitempty"`

	// Digest is that of its definition there. Absent, the catalog did not have it.
	// +kubebuilder:validation:MaxLength=71
	// +optional
	Digest string `json:"digest,omitempty"`
}

// CatalogRef locates and authenticates a stored catalog.
type CatalogRef struct {
	// Digest covers the stored bytes. ConfigMaps that do not match it are ignored.
	// +kubebuilder:validation:MaxLength=71
	Digest string `json:"digest"`

	// ConfigMaps hold the compressed catalog, in order.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=atomic
	ConfigMaps []string `json:"configMaps"`
}
