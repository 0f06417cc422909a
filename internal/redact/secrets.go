// Package redact takes secrets out of what a server sends back. Servers quote their input, above all in errors.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"

	"toolbind.dev/toolbind/internal/rawjson"
)

// Mark stands in for a secret.
const Mark = "[redacted]"

// minLength leaves alone values that ordinary text is likely to contain.
const minLength = 8

// Secrets hides a fixed set of values, as written or in a common encoding. Nil hides nothing.
type Secrets struct {
	values []string
	// forms are the values and their encodings, with escapes resolved.
	forms  []string
	filter filter
}

// New returns nil if no value is long enough to hide.
func New(secrets ...string) *Secrets {
	var values, forms []string
	for _, secret := range secrets {
		values = append(values, parts(secret)...)
	}
	if values = slices.DeleteFunc(values, func(value string) bool { return len(value) < minLength }); len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	values = slices.Compact(values)
	for _, value := range values {
		forms = append(forms, encodings(value)...)
	}
	s := &Secrets{values: values, filter: newFilter(forms)}
	for _, value := range values { // a backslash that is itself escaped starts no escape
		forms = append(forms, strings.ReplaceAll(value, `\`, ""))
	}
	for _, form := range forms {
		if form = unescape(form); len(form) >= minLength/2 && !slices.Contains(s.forms, form) {
			s.forms = append(s.forms, form)
		}
	}
	return s
}

// parts returns a secret and the pieces into which a server may take it apart.
func parts(secret string) []string {
	found := []string{secret}
	switch fields := strings.Fields(secret); {
	case strings.HasPrefix(secret, "{") || strings.HasPrefix(secret, "["):
		parsed, _ := rawjson.Parse([]byte(secret)) // what is not JSON has no members
		found = appendCredentials(found, parsed)
	case len(fields) == 2: // a scheme and its credential
		found = append(found, fields[1])
		if login, err := base64.StdEncoding.DecodeString(fields[1]); err == nil && strings.EqualFold(fields[0], "Basic") {
			_, password, _ := strings.Cut(string(login), ":")
			found = append(found, string(login), password)
		}
	}
	return found
}

// appendCredentials leaves the other strings of a JSON secret alone, such as its host or project, since results need them.
func appendCredentials(found []string, value rawjson.Node) []string {
	for _, member := range value.Members() {
		name := strings.ToLower(member.Name)
		if slices.ContainsFunc([]string{"key", "secret", "token", "password"}, func(word string) bool { return strings.Contains(name, word) }) {
			found = append(found, member.Text())
		}
		found = appendCredentials(found, member)
	}
	return found
}

// encodings returns a value as written, in hex, and in base64 at each of the three offsets that it can have in longer text.
func encodings(value string) []string {
	hexed := hex.EncodeToString([]byte(value))
	forms := []string{value, hexed, strings.ToUpper(hexed)}
	for offset := range 3 {
		// The characters at each end also depend on the bytes around the value.
		first, last := (offset*8+5)/6, (offset+len(value))*8/6
		shifted := append(make([]byte, offset), value...)
		forms = append(forms, base64.RawStdEncoding.EncodeToString(shifted)[first:last], base64.RawURLEncoding.EncodeToString(shifted)[first:last])
	}
	return forms
}

// span is a range of bytes.
type span struct{ from, to int }

// Text returns text with Mark in place of each secret.
func (s *Secrets) Text(text string) string {
	if !s.mayBeIn(text) {
		return text
	}
	spans := slices.Concat(find(text, s.values), escapedSpans(text, merge(find(unescape(text), s.forms))), s.cutEnds(text))
	if len(spans) == 0 {
		return text
	}
	var hidden strings.Builder
	end := 0
	for _, secret := range merge(spans) {
		hidden.WriteString(text[end:secret.from])
		hidden.WriteString(Mark)
		end = secret.to
	}
	hidden.WriteString(text[end:])
	return hidden.String()
}

// mayBeIn is a quick test that is false for nearly all text with no secret. The text may be JSON.
func (s *Secrets) mayBeIn(text string) bool {
	return s != nil && (s.filter.matches(text) || len(s.cutEnds(text)) > 0)
}

func find(text string, needles []string) (spans []span) {
	for _, needle := range needles {
		for from := 0; ; {
			i := strings.Index(text[from:], needle)
			if i < 0 {
				break
			}
			from += i + len(needle)
			spans = append(spans, span{from - len(needle), from})
		}
	}
	return spans
}

// merge sorts spans, and joins those that touch.
func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	merged := spans[:0]
	for _, next := range spans {
		if last := len(merged) - 1; last >= 0 && next.from <= merged[last].to {
			merged[last].to = max(merged[last].to, next.to)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}
