package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"encoding/json/jsontext"
)

// Limits of Parse. MaxValues also bounds the Nodes that ParseTo builds.
const (
	MaxDepth  = 100
	MaxValues = 500_000
	// A validator does exact arithmetic, so 1e999999999 would cost it gigabytes.
	maxNumberLength   = 400
	maxExponentDigits = 3
)

const whole = math.MaxInt

// Parse reads a whole value for policy to judge. It refuses what two parsers could read differently: repeated keys,
// invalid UTF-8 and lone surrogates.
func Parse(data []byte) (Node, error) { return parse(data, whole, true) }

// ParseTo reads a value that is only to be passed on. It checks all of the syntax but opens objects and arrays just
// depth levels down, and it tolerates repeated keys and broken text.
func ParseTo(data []byte, depth int) (Node, error) { return parse(data, depth, false) }

type parser struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	data    []byte
	stack   []Node // the members of all open containers
	free    []Node // what is left of the newest block
	values  int
	strict  bool
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func parse(data []byte, depth int, strict bool) (Node, error) {
	if data = bytes.TrimPrefix(data, []byte("\ufeff")); isBlank(data) {
		return Node{}, errors.New("there is no JSON value")
	} else if uint64(len(data)) > maxLength {
		return Node{}, errors.New("the JSON is over 4 GiB")
	}
	p := parsers.Get().(*parser)
	defer p.release()
	// The decoder reads a bytes.Buffer in place, so the values that it returns are parts of data.
	p.data, p.input, p.values, p.strict = data, *bytes.NewBuffer(data), 0, strict
	if strict {
		p.decoder.Reset(&p.input)
	} else {
		p.decoder.Reset(&p.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	node, err := p.value(p.decoder.PeekKind(), depth)
	if err != nil {
		return Node{}, err
	}
	if end := p.decoder.InputOffset(); !isBlank(data[end:]) {
		return Node{}, fmt.Errorf("text follows the JSON value, at byte %d", end)
	}
	return node, nil
}

func isBlank(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c != ' ' && c != '\t' && c != '\r' && c != '\n' })
}

func (p *parser) release() {
	if cap(p.stack) > 4096 {
		return
	}
	clear(p.stack)
	p.data, p.free, p.stack = nil, nil, p.stack[:0]
	parsers.Put(p)
}

func (p *parser) value(kind jsontext.Kind, depth int) (Node, error) {
	if p.values++; p.values > MaxValues {
		return Node{}, fmt.Errorf("the JSON has more than %d values", MaxValues)
	}
	if depth > 0 && (kind == '{' || kind == '[') {
		return p.container(kind, depth)
	}
	raw, err := p.decoder.ReadValue()
	if err == nil && p.strict && kind == '0' && !modest(raw) {
		err = fmt.Errorf("the number at %q is too long or too large; send it as a string", p.decoder.StackPointer())
	}
	return ofText(kind, raw), err
}

func (p *parser) container(kind jsontext.Kind, depth int) (Node, error) {
	if p.strict && p.decoder.StackDepth() == MaxDepth {
		return Node{}, fmt.Errorf("the JSON is nested more than %d deep", MaxDepth)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return Node{}, err
	}
	start, base := p.decoder.InputOffset()-1, len(p.stack)
	for next := p.decoder.PeekKind(); next != '}' && next != ']'; next = p.decoder.PeekKind() {
		var name string
		if kind == '{' {
			key, err := p.decoder.ReadValue()
			if err != nil {
				return Node{}, err
			}
			name, next = unquote(key), p.decoder.PeekKind()
		}
		member, err := p.value(next, depth-1)
		if err != nil {
			return Node{}, err
		}
		p.stack = append(p.stack, member.As(name))
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return Node{}, err
	}
	node := ofBoth(kind, p.data[start:p.decoder.InputOffset()], p.stack[base:], p.room(1+len(p.stack)-base))
	clear(p.stack[base:])
	p.stack = p.stack[:base]
	return node, nil
}

// room hands out Nodes from blocks, since most objects have few members. Blocks grow with the value.
func (p *parser) room(count int) []Node {
	const smallestBlock, largestBlock = 12, 1024
	if count > len(p.free) {
		p.free = make([]Node, max(count, min(max(p.values/2, smallestBlock), largestBlock)))
	}
	room := p.free[:count]
	p.free = p.free[count:]
	return room
}

func modest(number []byte) bool {
	e := bytes.IndexAny(number, "eE")
	return len(number) <= maxNumberLength && (e < 0 || len(bytes.TrimLeft(number[e+1:], "+-0")) <= maxExponentDigits)
}

// unquote copies only a string that has escapes.
func unquote(quoted []byte) string {
	value := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(value, '\\') >= 0 {
		value, _ = jsontext.AppendUnquote(make([]byte, 0, len(value)), quoted) // broken text becomes U+FFFD
	}
	return asString(value)
}

// Fold returns the same key for all strings that some parser takes for one name: those equal under Unicode simple
// case folding, as in Go, or under upper- and lower-casing, as in Java and .NET.
func Fold(s string) string {
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf {
			r = unicode.ToLower(unicode.ToUpper(r))
			for other := unicode.SimpleFold(r); other > r; {
				r, other = other, unicode.SimpleFold(other)
			}
			r = unicode.SimpleFold(r) // the least of those that fold together
		}
		return unicode.ToLower(r)
	}, s)
}
