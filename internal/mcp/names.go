package mcp

// Revisions of the protocol. Being dates, they sort as strings.
const (
	Revision20241105 = "2024-11-05"
	Revision20250326 = "2025-03-26"
	Revision20250618 = "2025-06-18"
	Revision20251125 = "2025-11-25"
	Revision20260728 = "2026-07-28"
)

// Requests from an agent.
const (
	MethodDiscover      = "server/discover"
	MethodListen        = "subscriptions/listen"
	MethodListTools     = "tools/list"
	MethodCallTool      = "tools/call"
	MethodListResources = "resources/list"
	MethodListTemplates = "resources/templates/list"
	MethodReadResource  = "resources/read"
	MethodListPrompts   = "prompts/list"
	MethodGetPrompt     = "prompts/get"
	MethodComplete      = "completion/complete"
)

// Methods that only the revisions with sessions have.
const (
	MethodInitialize   = "initialize"
	MethodInitialized  = "notifications/initialized"
	MethodPing         = "ping"
	MethodSetLevel     = "logging/setLevel"
	MethodSubscribe    = "resources/subscribe"
	MethodUnsubscribe  = "resources/unsubscribe"
	MethodRootsChanged = "notifications/roots/list_changed"
)

// Questions from a server.
const (
	MethodElicit    = "elicitation/create"
	MethodSample    = "sampling/createMessage"
	MethodListRoots = "roots/list"
)

// Notifications.
const (
	MethodCancelled        = "notifications/cancelled"
	MethodProgress         = "notifications/progress"
	MethodLog              = "notifications/message"
	MethodAcknowledged     = "notifications/subscriptions/acknowledged"
	MethodToolsChanged     = "notifications/tools/list_changed"
	MethodPromptsChanged   = "notifications/prompts/list_changed"
	MethodResourcesChanged = "notifications/resources/list_changed"
	MethodResourceUpdated  = "notifications/resources/updated"
	MethodElicitationDone  = "notifications/elicitation/complete"
)

// Keys in _meta that the protocol defines.
const (
	MetaRevision     = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaServerInfo   = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaProgress     = "progressToken"
)

// Keys in _meta that are Toolbind's. Neither an agent nor a server can set one.
const (
	MetaPrefix         = "dev.toolbind/"
	MetaOutcome        = MetaPrefix + "outcome"
	MetaApproval       = MetaPrefix + "approval"
	MetaReplay         = MetaPrefix + "replay"
	MetaIdempotencyKey = MetaPrefix + "idempotency-key"
)

// HTTP headers, spelt as net/http stores them.
const (
	HeaderRevision    = "Mcp-Protocol-Version"
	HeaderSession     = "Mcp-Session-Id"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
	// HeaderRun names the run of a caller that has no run token.
	HeaderRun = "Toolbind-Run"
	// HeaderBridgeSession tells the bridge which process gets a request of a revision that has no sessions.
	HeaderBridgeSession = "Toolbind-Session"
	// HeaderBridgeOwner, on initialize, tells the bridge that the session will hold state, and for which binding.
	HeaderBridgeOwner = "Toolbind-Owner"
)

// Media types.
const (
	TypeJSON   = "application/json"
	TypeEvents = "text/event-stream"
)
