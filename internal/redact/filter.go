package redact

import (
	"slices"
	"strings"
)

const (
	gramLength = 4
	gramBits   = 14
	maxAnchor  = 32
)

// filter rules out text with no secret in less time than one search takes. No encoder escapes letters or digits, so text
// that has a form has its anchor: its longest run of them. Any anchor covers one of the positions that the filter samples.
type filter struct {
	anchors []string
	// stride is below 1 if some anchor is too short to sample.
	stride int
	// grams has a bit for the hash of every gramLength bytes of an anchor.
	grams [1 << gramBits / 64]uint64
}

func newFilter(forms []string) filter {
	f := filter{stride: maxAnchor}
	for _, form := range forms {
		var anchor string
		for run := range strings.FieldsFuncSeq(form, func(r rune) bool { return !('0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z') }) {
			if len(run) > len(anchor) {
				anchor = run[:min(len(run), maxAnchor)]
			}
		}
		if slices.Contains(f.anchors, anchor) {
			continue
		}
		f.anchors, f.stride = append(f.anchors, anchor), min(f.stride, len(anchor)-gramLength+1)
		for ; len(anchor) >= gramLength; anchor = anchor[1:] {
			hash := gramHash(anchor)
			f.grams[hash/64] |= 1 << (hash % 64)
		}
	}
	return f
}

func gramHash(text string) uint32 {
	const golden = 0x9e3779b1
	return (uint32(text[3])<<24 | uint32(text[2])<<16 | uint32(text[1])<<8 | uint32(text[0])) * golden >> (32 - gramBits)
}

func (f *filter) matches(text string) bool {
	if f.stride < 1 {
		return true
	}
	for i := 0; i+gramLength <= len(text); i += f.stride {
		if hash := gramHash(text[i:]); f.grams[hash/64]&(1<<(hash%64)) == 0 {
			continue
		}
		around := text[max(0, i-maxAnchor):min(len(text), i+maxAnchor)]
		if slices.ContainsFunc(f.anchors, func(anchor string) bool { return strings.Contains(around, anchor) }) {
			return true
		}
	}
	return false
}
