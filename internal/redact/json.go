package redact

import (
	"bytes"
	"encoding/base64"

	"encoding/json/jsontext"

	"toolbind.dev/toolbind/internal/rawjson"
)

// JSON returns a value with no secret in its strings, keys or numbers. All else stays as it was written.
func (s *Secrets) JSON(value rawjson.Node) rawjson.Node {
	if !s.mayBeInValue(value) {
		return value
	}
	raw := value.Bytes()
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var hidden, previous []byte
	copied := 0
	for kind := decoder.PeekKind(); kind != 0; kind = decoder.PeekKind() {
		if kind != '"' && kind != '0' {
			_, _ = decoder.ReadToken() // a Node is valid JSON
			continue
		}
		token, _ := decoder.ReadValue()
		if text, changed := s.scalar(rawjson.Raw(token), string(previous) == `"blob"` || string(previous) == `"data"`); changed {
			end := int(decoder.InputOffset())
			hidden, copied = rawjson.AppendString(append(hidden, raw[copied:end-len(token)]...), text), end
		}
		previous = token
	}
	if hidden == nil {
		return value
	}
	return rawjson.Raw(append(hidden, raw[copied:]...)).As(value.Name)
}

// mayBeInValue does not put an edited value together, which would copy it.
func (s *Secrets) mayBeInValue(value rawjson.Node) bool {
	if s == nil || value.Raw() != nil {
		return s.mayBeIn(value.Source())
	}
	for _, member := range value.Members() {
		if s.mayBeIn(member.Name) || s.mayBeInValue(member) {
			return true
		}
	}
	return false
}

// scalar hides the secrets in a string or a number. Binary content stays valid base64, since strict clients check that.
func (s *Secrets) scalar(value rawjson.Node, binary bool) (hidden string, changed bool) {
	text := value.Source()
	if !s.mayBeIn(text) {
		return "", false
	}
	if value.Kind == '"' {
		text = value.Text()
	}
	if binary {
		if content, err := base64.StdEncoding.DecodeString(text); err == nil {
			if hidden = s.Text(string(content)); hidden != string(content) {
				return base64.StdEncoding.EncodeToString([]byte(hidden)), true
			}
		}
	}
	hidden = s.Text(text)
	return hidden, hidden != text
}
