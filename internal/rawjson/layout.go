package rawjson

import (
	"math"
	"unsafe"

	"encoding/json/jsontext"
)

// Node is an immutable JSON value. The zero Node is a value that is absent.
//
// A parsed Node, and each string taken from it, points into the parsed bytes. Never change those, and clone a string
// that must outlive them.
//
// A Node is four words, which is the most that the compiler keeps in registers. With a slice each for its text and its
// members it would be nine, and copying those was a large part of a call. Only this file knows the layout.
type Node struct {
	// Name is the value's key, if it is a member of an object.
	Name string
	data unsafe.Pointer
	shape
}

type shape struct {
	// Kind is one of { [ " 0 t f n.
	Kind   jsontext.Kind
	form   form
	length uint32
}

// maxLength is the longest text that a Node can hold.
const maxLength = math.MaxUint32

// form says what a Node's data is.
type form uint8

const (
	// built is the members of an object or array that has no text.
	built form = iota
	// written is bytes.
	written
	// parsed is a written Node, followed by its members.
	parsed
)

func ofText(kind jsontext.Kind, text []byte) Node {
	return Node{data: unsafe.Pointer(unsafe.SliceData(text)), shape: shape{kind, written, uint32(len(text))}}
}

func ofMembers(kind jsontext.Kind, members []Node) Node {
	return Node{data: unsafe.Pointer(unsafe.SliceData(members)), shape: shape{kind, built, uint32(len(members))}}
}

// ofBoth copies the members into room, which must be one longer.
func ofBoth(kind jsontext.Kind, text []byte, members, room []Node) Node {
	room[0] = ofText(kind, text)
	copy(room[1:], members)
	return Node{data: unsafe.Pointer(&room[0]), shape: shape{kind, parsed, uint32(len(room))}}
}

// Raw returns the value as it was written, or nil for an object or array that was built or edited.
func (n Node) Raw() []byte {
	switch n.form {
	case built:
		return nil
	case parsed:
		n = *(*Node)(n.data)
	case written:
	}
	return unsafe.Slice((*byte)(n.data), n.length)
}

// kids returns the members as far as n was parsed.
func (n Node) kids() []Node {
	if n.form == written {
		return nil
	}
	all := unsafe.Slice((*Node)(n.data), n.length)
	if n.form == parsed {
		return all[1:]
	}
	return all
}

// unopened reports whether n is an object or array that is only text.
func (n Node) unopened() bool { return n.form == written && (n.Kind == '{' || n.Kind == '[') }

// asString is for parsed bytes, which are never changed.
func asString(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
