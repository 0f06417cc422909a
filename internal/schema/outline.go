package schema

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"encoding/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	// lookBack is how many of an array's distinct elements the next one is compared with.
	lookBack = 16
	// A schema remembers this many outlines that fit, of up to this many bytes.
	rememberedOutlines = 16
	maxRemembered      = 256
)

// outline is a value less what no subschema can see, so the validator gives both the same verdict. A string or number
// of which only the type matters is blank, one that passes the same lone subschema as an earlier one is replaced by
// that, and an element that repeats an earlier one is left out. A thousand records thus come down to their few shapes.
type outline struct {
	text []byte
	// quotes is true if it holds a string or number of the value.
	quotes bool
	// distinct are the elements so far of each open array.
	distinct []span
	standIns map[role]rawjson.Node
}

type span struct{ start, end int }

// readsContent reports whether a schema can tell two values of one kind apart by more than their outlines. It
// compares objects and arrays in full, or not at all.
func readsContent(s *jsonschema.Schema, kind jsontext.Kind) bool {
	if s.Const != nil || s.Enum != nil {
		return true
	}
	switch kind {
	case '"':
		return s.MinLength != nil || s.MaxLength != nil || s.Pattern != nil
	case '0':
		return s.Minimum != nil || s.Maximum != nil || s.ExclusiveMinimum != nil || s.ExclusiveMaximum != nil || s.MultipleOf != nil
	case '[':
		return s.UniqueItems
	}
	return false
}

// counted returns how many of an array's first elements matter to a schema by their place or number.
func counted(s *jsonschema.Schema, length int) int {
	if s.MinContains != nil || s.MaxContains != nil || (s.MaxItems != nil && length > *s.MaxItems) {
		return length
	}
	if s.MinItems != nil {
		return max(len(tuple(s)), *s.MinItems)
	}
	return len(tuple(s))
}

// scalar adds a value whose content only reader can see, or nothing if that is nil.
func (o *outline) scalar(value rawjson.Node, reader *jsonschema.Schema, exact bool) {
	blank := blankOf(value)
	switch {
	case value.Kind != '"' && value.Kind != '0':
		o.text = value.Append(o.text)
	case exact || blank == "":
		o.quote(value)
	case reader != nil:
		o.quote(o.standIn(value, role{reader, blank}))
	default:
		o.text = append(o.text, blank...)
	}
}

func (o *outline) quote(value rawjson.Node) { o.text, o.quotes = value.Append(o.text), true }

// role is all that a schema can tell of a string or number that passes its one reader.
type role struct {
	reader *jsonschema.Schema
	blank  string
}

// standIn returns the first value that had the role, if this one has it too.
func (o *outline) standIn(value rawjson.Node, r role) rawjson.Node {
	first, known := o.standIns[r]
	switch {
	case known && first.Source() == value.Source(), backtracks(r.reader.Pattern), r.reader.Validate(value.Any()) != nil:
		return value
	case known:
		return first
	}
	o.standIns[r] = value
	return value
}

// blankOf returns the least value of the same type, or "" if the type is not plain from the spelling.
func blankOf(value rawjson.Node) string {
	switch raw := value.Raw(); {
	case value.Kind == '"':
		return `""`
	case value.Kind != '0' || bytes.IndexByte(raw, 'e') >= 0 || bytes.IndexByte(raw, 'E') >= 0:
		return ""
	case hasFraction(raw):
		return "0.5"
	default:
		return "0"
	}
}

func hasFraction(decimal []byte) bool {
	point := bytes.IndexByte(decimal, '.')
	return point >= 0 && len(bytes.TrimRight(decimal, "0")) > point+1
}

func (o *outline) put(delimiter byte) { o.text = append(o.text, delimiter) }

func (o *outline) key(name string) {
	o.text, _ = jsontext.AppendQuote(o.text, name) // a parsed name is valid text
	o.put(':')
}

// end closes an object or array, each of whose members was followed by a comma.
func (o *outline) end(bracket byte) {
	if last := len(o.text) - 1; o.text[last] == ',' {
		o.text = o.text[:last]
	}
	o.put(bracket)
}

// dropRepeat takes back the element at text[start:] if it is among distinct[first:].
func (o *outline) dropRepeat(start, first int) {
	earlier := o.distinct[first:]
	if slices.ContainsFunc(earlier, func(at span) bool { return bytes.Equal(o.text[at.start:at.end], o.text[start:]) }) {
		o.text = o.text[:start]
	} else if len(earlier) < lookBack {
		o.distinct = append(o.distinct, span{start, len(o.text)})
	}
}

// fitting remembers outlines that the validator passed. The calls to one tool have few.
type fitting struct {
	seed  maphash.Seed
	slots [rememberedOutlines]atomic.Pointer[string]
}

// slot returns where an outline is kept, or nil for one that is not: callers share a schema, so it keeps no content.
func (f *fitting) slot(o *outline) *atomic.Pointer[string] {
	if o.quotes || len(o.text) > maxRemembered {
		return nil
	}
	return &f.slots[maphash.Bytes(f.seed, o.text)%rememberedOutlines]
}

func (f *fitting) has(o *outline) bool {
	slot := f.slot(o)
	if slot == nil {
		return false
	}
	known := slot.Load()
	return known != nil && *known == string(o.text)
}

func (f *fitting) add(o *outline) {
	if slot := f.slot(o); slot != nil {
		slot.Store(new(string(o.text)))
	}
}
