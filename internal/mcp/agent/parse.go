package agent

import (
	"slices"
	"strings"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

const (
	maxBatch    = 32
	maxIDLength = 256
	// maxCapabilities keeps a session id within the header limits of common proxies.
	maxCapabilities = 1024
)

// parse is the only parser of what agents send. With an error it returns one message, which has the id if that is known.
func parse(body []byte) (messages []mcp.Message, batch bool, err error) {
	root, err := rawjson.Parse(body)
	if err != nil {
		loose, _ := rawjson.ParseTo(body, 1)
		return []mcp.Message{{ID: validID(loose.Get("id"))}}, false,
			mcp.Errorf(mcp.CodeParse, "the request is not valid JSON: %s", text.Line(strings.TrimPrefix(err.Error(), "jsontext: "), 256))
	}
	members := []rawjson.Node{root}
	if batch = root.Kind == '['; batch {
		if members = root.Members(); len(members) == 0 || len(members) > maxBatch {
			return []mcp.Message{{}}, batch, mcp.Errorf(mcp.CodeInvalidRequest, "a batch has 1 to %d messages", maxBatch)
		}
	}
	messages = make([]mcp.Message, len(members))
	for i, member := range members {
		if messages[i], err = checkMessage(member); err != nil {
			return []mcp.Message{{ID: validID(root.Get("id"))}}, batch, err
		}
	}
	return messages, batch, nil
}

func checkMessage(node rawjson.Node) (mcp.Message, error) {
	m, err := mcp.MessageOf(node)
	switch {
	case err != nil:
		return m, mcp.Errorf(mcp.CodeInvalidRequest, "%v", err)
	case node.Get("jsonrpc").Text() != "2.0":
		return m, mcp.Errorf(mcp.CodeInvalidRequest, `set "jsonrpc": "2.0"`)
	case m.IsRequest() && !validID(m.ID).Exists():
		return m, mcp.Errorf(mcp.CodeInvalidRequest, "id must be a string or a number of at most %d bytes", maxIDLength)
	case m.Params.IsSet() && !m.Params.IsObject():
		return m, mcp.Errorf(mcp.CodeInvalidRequest, "params must be an object")
	}
	if err := checkSpelling(node, "jsonrpc", "id", "method", "params"); err != nil {
		return m, err
	}
	if err := checkSpelling(m.Params, "name", "arguments", "_meta", "uri", "ref", "requestState", "inputResponses", "task"); err != nil {
		return m, err
	}
	if err := checkSpelling(m.Params.Get("ref"), "type", "name", "uri"); err != nil {
		return m, err
	}
	return m, checkSpelling(m.Params.Get("_meta"), mcp.MetaProgress)
}

func validID(id rawjson.Node) rawjson.Node {
	if (id.Kind == '"' || id.Kind == '0') && len(id.Raw()) <= maxIDLength {
		return id
	}
	return rawjson.Node{}
}

// checkSpelling refuses a key that policy would overlook, but that a server which ignores case would obey.
func checkSpelling(object rawjson.Node, known ...string) error {
	for _, member := range object.Members() {
		if slices.Contains(known, member.Name) || strings.Contains(member.Name, "/") { // no known key has a prefix
			continue
		}
		folded := rawjson.Fold(member.Name)
		for _, name := range known {
			if strings.EqualFold(folded, name) {
				return mcp.Errorf(mcp.CodeInvalidRequest, "the key %q must be spelt %q", member.Name, name)
			}
		}
	}
	return nil
}

// askable returns the capabilities by which an agent can be asked questions, which are all that a server is shown.
func askable(capabilities rawjson.Node) (rawjson.Node, error) {
	if capabilities = (mcp.Elicitation | mcp.Sampling | mcp.Roots).Filter(capabilities); capabilities.Size() > maxCapabilities {
		return capabilities, mcp.Errorf(mcp.CodeInvalidParams, "the elicitation, sampling and roots capabilities are over %d bytes together", maxCapabilities)
	}
	return capabilities, nil
}

// requestOf takes a request apart, and drops the keys of _meta that only the gateway may send to a server.
func (in *inbound) requestOf(m *mcp.Message) *Request {
	r := &Request{Method: m.Method, Connection: in.request.Context()}
	if m.Params.IsObject() {
		r.Params = m.Params.Without("_meta", "task") // tasks are not offered, so the call runs as a plain one
	}
	if meta := m.Params.Get("_meta"); meta.IsObject() {
		r.Meta = meta.DropKeys(func(key string) bool {
			const protocolPrefix = "io.modelcontextprotocol/"
			if strings.HasPrefix(key, protocolPrefix) {
				return true
			}
			key = rawjson.Fold(key)
			return strings.HasPrefix(key, mcp.MetaPrefix) || strings.HasPrefix(key, protocolPrefix)
		})
	}
	return r
}
