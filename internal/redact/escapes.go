package redact

import (
	"html"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Encoders differ in which characters they escape and how. So secrets and text are compared with their escapes resolved:
// those of URLs, of HTML, and of JSON and programming languages at any depth of quoting.

const escapeStarts = `\%&+`

func unescape(text string) string {
	if !strings.ContainsAny(text, escapeStarts) {
		return text
	}
	plain := make([]byte, 0, len(text))
	for text != "" {
		decoded, n := nextPiece(text)
		plain, text = append(plain, decoded...), text[n:]
	}
	return string(plain)
}

// escapedSpans turns sorted spans of unescape(text) into spans of text.
func escapedSpans(text string, spans []span) []span {
	at, plainAt := 0, 0
	seek := func(target int) int {
		for plainAt < target {
			decoded, n := nextPiece(text[at:])
			at, plainAt = at+n, plainAt+len(decoded)
		}
		return at
	}
	for i, plain := range spans {
		spans[i] = span{seek(plain.from), seek(plain.to)}
	}
	return spans
}

// nextPiece returns what the first n bytes of text stand for: one escape, or one byte.
func nextPiece(text string) (decoded string, n int) {
	switch text[0] {
	case '\\':
		return backslashEscape(text)
	case '%':
		rest := text[1:]
		if again, twice := strings.CutPrefix(rest, "25"); twice && hexValue(again, 2) >= 0 {
			rest = again
		}
		if value := hexValue(rest, 2); value >= 0 {
			return comparablePiece(string([]byte{byte(value)})), len(text) - len(rest) + 2
		}
	case '&':
		const longestEntity = 10
		if end := strings.IndexByte(text[:min(len(text), longestEntity)], ';'); end > 0 {
			if decoded := html.UnescapeString(text[:end+1]); !strings.HasSuffix(decoded, ";") {
				return comparablePiece(decoded), end + 1
			}
		}
	}
	return comparablePiece(text[:1]), 1
}

// comparablePiece makes a plus equal to a space, since forms write one for the other, and drops a backslash.
func comparablePiece(piece string) string {
	switch piece {
	case "+":
		return " "
	case `\`:
		return ""
	}
	return piece
}

// backslashEscape drops backslashes that start no escape, since each level of quoting adds more.
func backslashEscape(text string) (decoded string, n int) {
	rest := strings.TrimLeft(text, `\`)
	n = len(text) - len(rest)
	if rest == "" {
		return "", n
	}
	switch kind, digits := rest[0], rest[1:]; {
	case kind == 'u' && hexValue(digits, 4) >= 0:
		r, after := rune(hexValue(digits, 4)), digits[4:]
		if low, ok := strings.CutPrefix(strings.TrimLeft(after, `\`), "u"); ok && utf16.IsSurrogate(r) && hexValue(low, 4) >= 0 {
			r, after = utf16.DecodeRune(r, rune(hexValue(low, 4))), low[4:]
		}
		return comparablePiece(string(r)), len(text) - len(after)
	case kind == 'x' && hexValue(digits, 2) >= 0:
		return string([]byte{byte(hexValue(digits, 2))}), n + 3
	case kind == 'n':
		return "\n", n + 1
	case kind == 'r':
		return "\r", n + 1
	case kind == 't':
		return "\t", n + 1
	}
	return "", n
}

// hexValue returns the value of the first digits of text, or -1.
func hexValue(text string, digits int) int {
	if len(text) >= digits && strings.Trim(text[:digits], "0123456789abcdefABCDEF") == "" {
		value, _ := strconv.ParseUint(text[:digits], 16, 16)
		return int(value)
	}
	return -1
}
