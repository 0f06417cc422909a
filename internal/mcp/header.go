package mcp

import (
	"encoding/base64"
	"math/big"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	base64Open  = "=?base64?"
	base64Close = "?="
)

// EncodeHeader returns a name or an argument in the form that an Mcp- header carries.
func EncodeHeader(value string) string {
	plain := !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) &&
		strings.TrimSpace(value) == value &&
		(!strings.HasPrefix(value, base64Open) || !strings.HasSuffix(value, base64Close))
	if plain {
		return value
	}
	return base64Open + base64.StdEncoding.EncodeToString([]byte(value)) + base64Close
}

// HeaderSays reports whether an Mcp- header is there once, and carries the value.
func HeaderSays(values []string, value rawjson.Node) bool {
	if len(values) != 1 {
		return false
	}
	got := values[0]
	if encoded, ok := strings.CutPrefix(got, base64Open); ok && strings.HasSuffix(encoded, base64Close) {
		decoded, err := base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, base64Close))
		if err != nil {
			return false
		}
		got = string(decoded)
	}
	if value.Kind == '0' {
		number, err := rawjson.Parse([]byte(got))
		return err == nil && number.Kind == '0' && headerText(number) == headerText(value)
	}
	return got == headerText(value)
}

// headerText spells a whole number in plain digits, so that 42.0 and 42 agree.
func headerText(value rawjson.Node) string {
	if value.Kind == '"' {
		return value.Text()
	}
	if number, ok := new(big.Rat).SetString(string(value.Raw())); ok && number.IsInt() {
		return number.Num().String()
	}
	return string(value.Raw())
}

// Target returns what the Mcp-Name header must repeat for a request, or nothing if the method has none.
func Target(method string, params rawjson.Node) rawjson.Node {
	switch method {
	case MethodCallTool, MethodGetPrompt:
		return params.Get("name")
	case MethodReadResource:
		return params.Get("uri")
	}
	return rawjson.Node{}
}

// HeaderParam is an argument that a tool wants repeated in a header.
type HeaderParam struct {
	Header string
	Path   []string
}

// HeaderParams finds the x-mcp-header marks in a tool's input schema.
func HeaderParams(schema rawjson.Node) []HeaderParam { return appendHeaderParams(nil, schema, nil) }

func appendHeaderParams(params []HeaderParam, schema rawjson.Node, path []string) []HeaderParam {
	if len(path) == rawjson.MaxDepth {
		return params
	}
	for _, property := range schema.Get("properties").Members() {
		path := append(slices.Clip(path), property.Name)
		if name := property.Get("x-mcp-header").Text(); httpguts.ValidHeaderFieldName(name) {
			params = append(params, HeaderParam{Header: http.CanonicalHeaderKey(HeaderParamPrefix + name), Path: path})
		}
		params = appendHeaderParams(params, property, path)
	}
	return params
}

func (p *HeaderParam) argument(arguments rawjson.Node) (rawjson.Node, bool) {
	value := arguments.Get(p.Path...)
	return value, value.IsSet() && value.Kind != '{' && value.Kind != '['
}

// Set sets the header from the arguments, if they have a value for it.
func (p *HeaderParam) Set(header http.Header, arguments rawjson.Node) {
	if value, ok := p.argument(arguments); ok {
		header[p.Header] = []string{EncodeHeader(headerText(value))}
	}
}

// Agrees reports whether the header says what the arguments do.
func (p *HeaderParam) Agrees(header http.Header, arguments rawjson.Node) bool {
	value, ok := p.argument(arguments)
	if !ok {
		return len(header[p.Header]) == 0
	}
	return HeaderSays(header[p.Header], value)
}

// First is header.Get for a name that is spelt as net/http stores it.
func First(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// HasType reports whether a message's Content-Type is the given media type, in any case and with any parameters.
func HasType(header http.Header, mediaType string) bool {
	got, _, _ := strings.Cut(First(header, "Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(got), mediaType)
}

// HeaderMismatch is the error for a header that does not repeat the body.
func HeaderMismatch(header string) *Error {
	return Errorf(CodeHeaderMismatch, "the %s header must say what the body does", header)
}
