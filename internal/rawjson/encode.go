package rawjson

import (
	"encoding/json"
	"slices"
	"strings"

	"encoding/json/jsontext"

	"toolbind.dev/toolbind/internal/text"
)

// Append appends n as JSON. Whatever was not edited is copied as it was written.
func (n Node) Append(dst []byte) []byte {
	switch {
	case n.form != built:
		return append(dst, n.Raw()...)
	case !n.Exists():
		return append(dst, "null"...)
	}
	return appendMembers(dst, n.Kind, n.kids(), AppendString, Node.Append)
}

// Pieces passes on n as JSON, a piece at a time, so that a large value is not copied. Do not keep or change a piece.
func (n Node) Pieces(each func([]byte)) {
	const gathered = 32 << 10
	var pass func(Node, []byte) []byte
	pass = func(n Node, dst []byte) []byte {
		if n.form == built && n.Exists() {
			return appendMembers(dst, n.Kind, n.kids(), AppendString, pass)
		}
		if len(dst)+n.Size() > gathered {
			each(dst)
			dst = dst[:0]
		}
		if n.Size() <= gathered {
			return n.Append(dst)
		}
		each(n.Raw())
		return dst
	}
	each(pass(n, nil))
}

// Bytes returns n as JSON, or nil if it is absent. Do not change the result.
func (n Node) Bytes() []byte {
	if n.form != built || !n.Exists() {
		return n.Raw()
	}
	return n.Append(make([]byte, 0, n.Size()))
}

// Written returns n with its text, for a value that is built once and sent many times.
func (n Node) Written() Node { return Raw(n.Bytes()).As(n.Name).open(1) }

// Size returns the length of n as JSON, not counting escapes in the keys of edited objects.
func (n Node) Size() int {
	if n.form != built {
		return len(n.Raw())
	}
	size := len("{}")
	for _, member := range n.kids() {
		size += len(`"":,`) + len(member.Name) + member.Size()
	}
	return size
}

// Canonical returns the one spelling of n that is fit to hash and to show a person: keys sorted, no white space,
// numbers as written, and hidden characters escaped.
func Canonical(n Node) []byte { return appendCanonical(n, make([]byte, 0, n.Size())) }

func appendCanonical(n Node, dst []byte) []byte {
	switch n = n.open(whole); n.Kind {
	case '"':
		return appendVisible(dst, n.Text())
	case '{':
		sorted := slices.Clone(n.kids())
		slices.SortStableFunc(sorted, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
		return appendMembers(dst, n.Kind, sorted, appendVisible, appendCanonical)
	case '[':
		return appendMembers(dst, n.Kind, n.kids(), appendVisible, appendCanonical)
	default:
		return n.Append(dst)
	}
}

func appendMembers(dst []byte, kind jsontext.Kind, members []Node,
	key func([]byte, string) []byte, value func(Node, []byte) []byte,
) []byte {
	dst = append(dst, byte(kind))
	for i := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		if kind == '{' {
			dst = append(key(dst, members[i].Name), ':')
		}
		dst = value(members[i], dst)
	}
	if kind == '{' {
		return append(dst, '}')
	}
	return append(dst, ']')
}

// AppendString appends s as a JSON string.
func AppendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // broken text becomes U+FFFD
	return dst
}

func appendVisible(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, r := range s {
		if r == '"' || r == '\\' {
			dst = append(dst, '\\')
		}
		dst = text.AppendVisible(dst, r)
	}
	return append(dst, '"')
}

// Any returns n as encoding/json would with UseNumber, for libraries that want Go values. Strings are not copied.
func (n Node) Any() any {
	switch n = n.open(whole); n.Kind {
	case '{':
		object := make(map[string]any, len(n.kids()))
		for _, member := range n.kids() {
			object[member.Name] = member.Any()
		}
		return object
	case '[':
		array := make([]any, len(n.kids()))
		for i, element := range n.kids() {
			array[i] = element.Any()
		}
		return array
	case '"':
		return n.Text()
	case '0':
		return json.Number(n.Raw())
	case 't', 'f':
		return n.IsTrue()
	default:
		return nil
	}
}
