package mcp

import (
	"slices"
	"time"

	"toolbind.dev/toolbind/internal/rawjson"
)

// Limits on the questions of one request.
const (
	// InputTime is how long an agent has to answer.
	InputTime = 10 * time.Minute
	MaxRounds = 256
)

// Request starts the one exchange that the gateway knows, that of 2026-07-28: a request, some notifications, then a
// result that is complete or asks for input. The two ends translate older revisions to and from it.
type Request struct {
	Method string
	// Params has no _meta.
	Params rawjson.Node
	// Meta is the request's _meta, less the keys that describe the connection.
	Meta rawjson.Node
	// Capabilities are what the agent can be asked.
	Capabilities rawjson.Node
	// Roots changes whenever the agent's roots may have, since old servers ask for them once a session.
	Roots string
	// LogLevel is the least severe log message that the agent wants; "" for none.
	LogLevel string
	// Unanswered has a JSON-RPC error for each question of the last round that an old agent would not answer.
	Unanswered rawjson.Node
}

// MayNeedInput reports whether a method's result can ask for input.
func MayNeedInput(method string) bool {
	return method == MethodCallTool || method == MethodGetPrompt || method == MethodReadResource
}

// Notify passes on one notification of an exchange. It is safe for concurrent use.
type Notify func(method string, params rawjson.Node)

// NeedsInput reports whether a result asks for another round.
func NeedsInput(result rawjson.Node) bool { return result.Get("resultType").Text() == "input_required" }

// InputRequired returns a result that asks questions, each an object with method and params.
func InputRequired(questions, state rawjson.Node) rawjson.Node {
	return rawjson.Object(rawjson.String("input_required").As("resultType"), questions.As("inputRequests"), state.As("requestState"))
}

// WithMeta returns params or a result with one key of its _meta set.
func WithMeta(node rawjson.Node, key string, value rawjson.Node) rawjson.Node {
	return node.With("_meta", node.Get("_meta").With(key, value))
}

// DropMeta returns params or a result less the unwanted keys of its _meta.
func DropMeta(node rawjson.Node, unwanted func(key string) bool) rawjson.Node {
	meta := node.Get("_meta")
	if !meta.Exists() {
		return node
	}
	if meta = meta.DropKeys(unwanted); meta.Raw() == nil && len(meta.Members()) == 0 {
		meta = rawjson.Node{}
	}
	return node.With("_meta", meta)
}

// Severity ranks a log level from 0, for debug. It is -1 for anything else.
func Severity(level string) int {
	return slices.Index([]string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}, level)
}

// Features is a set of the things that a server may ask of an agent.
type Features uint8

// The features.
const (
	Elicitation Features = 1 << iota
	Sampling
	Roots
)

// featureNamed returns the feature with this name in the API or in a client's capabilities, or none.
func featureNamed(name string) Features {
	switch name {
	case "Elicitation", "elicitation":
		return Elicitation
	case "Sampling", "sampling":
		return Sampling
	case "Roots", "roots":
		return Roots
	}
	return 0
}

// FeaturesNamed returns the set of the named features.
func FeaturesNamed[Name ~string](names []Name) Features {
	var set Features
	for _, name := range names {
		set |= featureNamed(string(name))
	}
	return set
}

// Filter returns those of a client's capabilities that are in the set.
func (f Features) Filter(capabilities rawjson.Node) rawjson.Node {
	if f == 0 || !capabilities.IsObject() {
		return rawjson.Object()
	}
	return capabilities.Drop(func(c rawjson.Node) bool { return f&featureNamed(c.Name) == 0 || !c.IsObject() })
}

// Capability returns the client capability that a server's question needs, or "" if it is not a known question.
func Capability(method string) string {
	switch method {
	case MethodElicit:
		return "elicitation"
	case MethodSample:
		return "sampling"
	case MethodListRoots:
		return "roots"
	}
	return ""
}

// MayAsk reports whether an agent with these capabilities can be asked a question.
func MayAsk(capabilities rawjson.Node, method string) bool {
	capability := Capability(method)
	return capability != "" && capabilities.Get(capability).IsObject()
}
