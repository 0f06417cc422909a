package redact

import "strings"

// minStart is above minLength because many keys start with a public prefix, which documentation shows as "github_pat_...".
const minStart = 12

// cutEnds finds the start of a secret before an ellipsis, and its end after one. Validators such as pydantic shorten the
// input that they quote in this way.
func (s *Secrets) cutEnds(text string) (spans []span) {
	for _, ellipsis := range [...]string{"...", "…", `\u2026`} {
		for from := 0; ; {
			i := strings.Index(text[from:], ellipsis)
			if i < 0 {
				break
			}
			before, after := text[:from+i], strings.TrimLeft(text[from+i+len(ellipsis):], ".")
			from = len(text) - len(after)
			for _, value := range s.values {
				if n := startAtEndOf(before, value); n > 0 {
					spans = append(spans, span{len(before) - n, len(before)})
				}
				if n := endAtStartOf(after, value); n > 0 {
					spans = append(spans, span{from, from + n})
				}
			}
		}
	}
	return spans
}

// startAtEndOf returns how many of the first bytes of value end text, or 0 if they are too few.
func startAtEndOf(text, value string) int {
	if len(text) >= minStart {
		if i := strings.LastIndex(value, text[len(text)-minStart:]); i >= 0 && strings.HasSuffix(text, value[:i+minStart]) {
			return i + minStart
		}
	}
	return 0
}

// endAtStartOf returns how many of the last bytes of value start text, or 0 if they are too few.
func endAtStartOf(text, value string) int {
	if len(text) >= minLength {
		if i := strings.Index(value, text[:minLength]); i >= 0 && strings.HasPrefix(text, value[i:]) {
			return len(value) - i
		}
	}
	return 0
}
