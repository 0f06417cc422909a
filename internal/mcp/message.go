// Package mcp holds what both ends of the gateway share: JSON-RPC messages, MCP's names, headers and event streams.
// Messages stay raw JSON throughout. It knows nothing of Kubernetes.
package mcp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"toolbind.dev/toolbind/internal/rawjson"
)

// Limits on one message.
const (
	MaxRequestBytes = 8 << 20
	MaxResultBytes  = 32 << 20
	// MaxCopiedBytes is the size up to which a message is put together in memory before it is written to an agent.
	MaxCopiedBytes = 128 << 10
)

// Message is a JSON-RPC request, notification or response.
type Message struct {
	ID     rawjson.Node
	Method string
	Params rawjson.Node
	Result rawjson.Node
	Error  rawjson.Node
}

// ParseMessage reads a message that is only to be passed on, or whose sender no policy restricts.
func ParseMessage(data []byte) (Message, error) {
	node, err := rawjson.ParseTo(data, 2)
	if err != nil {
		return Message{}, err
	}
	return MessageOf(node)
}

// MessageOf takes a parsed message apart.
func MessageOf(node rawjson.Node) (Message, error) {
	m := Message{
		ID: node.Get("id"), Method: node.Get("method").Text(), Params: node.Get("params"),
		Result: node.Get("result"), Error: node.Get("error"),
	}
	if m.Method == "" && !m.Result.Exists() && !m.Error.IsObject() {
		return m, errors.New("a JSON-RPC message is an object with a method, a result or an error")
	}
	return m, nil
}

// Reply returns the response to the request with the given id. Any error but an *Error is an internal one.
func Reply(id, result rawjson.Node, err error) Message {
	if err == nil {
		return Message{ID: id, Result: result}
	}
	rpcErr, ok := errors.AsType[*Error](err)
	if !ok {
		rpcErr = &Error{Code: CodeInternal, Message: err.Error()}
	}
	if !id.Exists() {
		id = rawjson.Null()
	}
	return Message{ID: id, Error: rawjson.Object(
		rawjson.Int(rpcErr.Code).As("code"), rawjson.String(rpcErr.Message).As("message"), rpcErr.Data.As("data"))}
}

// IDKey makes a request's id, or a progress token, comparable. It takes 7, 7.0 and "7" for the same, since servers change
// one into another. It is "" for none and for null.
func IDKey(id rawjson.Node) string {
	switch {
	case !id.IsSet():
		return ""
	case id.Kind == '"':
		return cmp.Or(id.Text(), `""`)
	default:
		return strings.TrimSuffix(id.Source(), ".0")
	}
}

// IsRequest reports whether m wants a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID.Exists() }

// IsNotification reports whether m has a method and wants no response.
func (m *Message) IsNotification() bool { return m.Method != "" && !m.ID.Exists() }

// IsResponse reports whether m answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" }

// Err returns a response's error, or nil.
func (m *Message) Err() error {
	if !m.Error.IsObject() {
		return nil
	}
	code, err := strconv.ParseInt(string(m.Error.Get("code").Raw()), 10, 64)
	if err != nil {
		code = CodeInternal
	}
	return &Error{Code: code, Message: m.Error.Get("message").Text(), Data: m.Error.Get("data")}
}

// Size estimates the length of m as JSON.
func (m *Message) Size() int {
	const punctuation = 64
	return punctuation + len(m.Method) + m.ID.Size() + m.Params.Size() + m.Result.Size() + m.Error.Size()
}

// Append appends m as JSON.
func (m *Message) Append(dst []byte) []byte {
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	dst = appendField(dst, `,"id":`, m.ID)
	if m.Method != "" {
		dst = rawjson.AppendString(append(dst, `,"method":`...), m.Method)
	}
	dst = appendField(dst, `,"params":`, m.Params)
	dst = appendField(dst, `,"result":`, m.Result)
	dst = appendField(dst, `,"error":`, m.Error)
	return append(dst, '}')
}

func appendField(dst []byte, key string, value rawjson.Node) []byte {
	if !value.Exists() {
		return dst
	}
	return value.Append(append(dst, key...))
}

// Node returns m as a value.
func (m *Message) Node() rawjson.Node {
	var method rawjson.Node
	if m.Method != "" {
		method = rawjson.String(m.Method)
	}
	return rawjson.Object(rawjson.String("2.0").As("jsonrpc"), m.ID.As("id"), method.As("method"),
		m.Params.As("params"), m.Result.As("result"), m.Error.As("error"))
}

// AppendLine appends m and a newline, as stdio and event streams need it.
func (m *Message) AppendLine(dst []byte) []byte {
	start := len(dst)
	dst = m.Append(dst)
	spaceLineBreaks(dst[start:])
	return append(dst, '\n')
}

// spaceLineBreaks relies on valid JSON breaking lines only between tokens, where a space does as well.
func spaceLineBreaks(text []byte) {
	for _, lineBreak := range []byte("\r\n") {
		for rest := text; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
}

// JSON-RPC error codes.
const (
	CodeParse               = -32700
	CodeInvalidRequest      = -32600
	CodeMethodNotFound      = -32601
	CodeInvalidParams       = -32602
	CodeInternal            = -32603
	CodeOldResourceNotFound = -32002
	CodeHeaderMismatch      = -32020
	CodeMissingCapability   = -32021
	CodeUnsupportedRevision = -32022
)

// Error is a JSON-RPC error.
type Error struct {
	Code    int64
	Message string
	Data    rawjson.Node
}

// Errorf returns a JSON-RPC error.
func Errorf(code int64, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// HasCode reports whether err is a JSON-RPC error with the given code.
func HasCode(err error, code int64) bool {
	rpcErr, ok := errors.AsType[*Error](err)
	return ok && rpcErr.Code == code
}
