// Package rawjson reads and edits JSON without decoding it, so that big numbers and unknown fields leave as they came.
package rawjson

import (
	"slices"
	"strconv"

	"encoding/json/jsontext"
)

// Raw wraps one valid JSON value that has no white space before it. Nothing gives the absent Node.
func Raw(value []byte) Node {
	if len(value) == 0 {
		return Node{}
	}
	return ofText(jsontext.Value(value).Kind(), value)
}

// String returns s as a JSON string.
func String(s string) Node {
	return ofText('"', AppendString(make([]byte, 0, len(s)+2), s))
}

// Bool returns b as JSON.
func Bool(b bool) Node { return Raw(strconv.AppendBool(nil, b)) }

// Int returns i as a JSON number.
func Int(i int64) Node { return ofText('0', strconv.AppendInt(nil, i, 10)) }

// Null returns JSON's null.
func Null() Node { return Raw([]byte("null")) }

// Object returns an object of the members, which are named with As. Absent ones are left out.
func Object(members ...Node) Node {
	if slices.ContainsFunc(members, absent) {
		members = slices.DeleteFunc(slices.Clone(members), absent)
	}
	return ofMembers('{', members)
}

// Array returns an array of the elements.
func Array(elements ...Node) Node { return ofMembers('[', elements) }

func absent(n Node) bool { return n.Kind == 0 }

// As returns n with the given key.
func (n Node) As(name string) Node {
	n.Name = name
	return n
}

// Exists reports whether there is a value, null included.
func (n Node) Exists() bool { return n.Kind != 0 }

// IsObject reports whether n is an object.
func (n Node) IsObject() bool { return n.Kind == '{' }

// IsTrue reports whether n is true.
func (n Node) IsTrue() bool { return n.Kind == 't' }

// IsSet reports whether there is a value other than null.
func (n Node) IsSet() bool { return n.Kind != 0 && n.Kind != 'n' }

// Text returns the value of a string, and "" for anything else.
func (n Node) Text() string {
	if n.Kind != '"' {
		return ""
	}
	return unquote(n.Raw())
}

// Source is Raw as a string.
func (n Node) Source() string { return asString(n.Raw()) }

// Members returns the members of an object or the elements of an array, or nil if there are more than MaxValues. Do not
// change the slice.
func (n Node) Members() []Node { return n.open(1).kids() }

// open parses an object or array that was left as text.
func (n Node) open(depth int) Node {
	if !n.unopened() {
		return n
	}
	opened, _ := ParseTo(n.Raw(), depth) // the text is valid, so this fails only at MaxValues
	return opened.As(n.Name)
}

// Get follows a path of keys through objects. Of repeated keys the last counts, as in most parsers.
func (n Node) Get(path ...string) Node {
	for _, name := range path {
		if n.Kind != '{' {
			return Node{}
		}
		members := n.Members()
		i := len(members) - 1
		for i >= 0 && members[i].Name != name {
			i--
		}
		if i < 0 {
			return Node{}
		}
		n = members[i]
	}
	return n
}

// With returns the object with one member set, in its old place if it had one. An absent value removes the member.
// Anything but an object counts as an empty one.
func (n Node) With(name string, value Node) Node {
	if !value.Exists() {
		return n.asObject().Without(name)
	}
	return n.WithAll(value.As(name))
}

// WithAll is With for a few values that exist, and are named with As.
func (n Node) WithAll(values ...Node) Node {
	old := n.asObject().Members()
	members := append(make([]Node, 0, len(old)+len(values)), old...)
	for _, value := range values {
		named := func(member Node) bool { return member.Name == value.Name }
		if i := slices.IndexFunc(members, named); i < 0 {
			members = append(members, value)
		} else {
			members[i] = value
			members = members[:i+1+len(slices.DeleteFunc(members[i+1:], named))]
		}
	}
	return ofMembers('{', members).As(n.Name)
}

// Merge is WithAll for the members of an object. Merging into nothing keeps that object's text.
func (n Node) Merge(object Node) Node {
	if n = n.asObject().open(1); len(n.kids()) == 0 {
		return object.As(n.Name)
	}
	return n.WithAll(object.Members()...)
}

func (n Node) asObject() Node {
	if n.IsObject() {
		return n
	}
	return Object().As(n.Name)
}

// Without returns the object less the named members.
func (n Node) Without(names ...string) Node {
	return n.Drop(func(member Node) bool { return slices.Contains(names, member.Name) })
}

// DropKeys returns the object less the members whose keys are unwanted.
func (n Node) DropKeys(unwanted func(key string) bool) Node {
	return n.Drop(func(member Node) bool { return unwanted(member.Name) })
}

// Drop returns the object or array less its unwanted members. It keeps n's text if nothing goes, and copies nothing if
// only the last members do.
func (n Node) Drop(unwanted func(Node) bool) Node {
	opened := n.open(1)
	if !opened.Exists() { // too many to judge, so none may pass
		return ofMembers(n.Kind, nil).As(n.Name)
	}
	members := opened.kids()
	kept := members[:0:0]
	for i, member := range members {
		switch {
		case unwanted(member):
		case len(kept) == i:
			kept = members[: i+1 : i+1]
		default:
			kept = append(kept, member)
		}
	}
	if len(kept) == len(members) {
		return opened
	}
	return ofMembers(n.Kind, kept).As(n.Name)
}
