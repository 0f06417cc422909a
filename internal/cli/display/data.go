package display

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

// Format is the value of -o. The zero Format is text for a person.
type Format string

// The formats for programs.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

func (f *Format) String() string { return string(*f) }

// Type names the values in the flag's help.
func (f *Format) Type() string { return "json|yaml" }

// Set parses the flag.
func (f *Format) Set(value string) error {
	if *f = Format(strings.ToLower(value)); *f != JSON && *f != YAML {
		return errors.New("use json or yaml")
	}
	return nil
}

// Data writes value for a program. Numbers in a json.RawMessage stay as written, and hidden characters are escaped in
// the format's own way, so the output is both exact and harmless to a terminal.
func (s Screen) Data(format Format, value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("encoding the output: %w", err)
	}
	if format == JSON {
		_, err := s.writer.Write(escapeHidden(encoded.Bytes(), text.AppendVisible))
		return err
	}
	node, err := rawjson.ParseTo(encoded.Bytes(), rawjson.MaxDepth)
	if err != nil {
		return fmt.Errorf("encoding the output: %w", err)
	}
	return s.Document(yamlValue(node))
}

// Document writes a value of the YAML library's, which can carry comments. Its strings must have no hidden characters.
func (s Screen) Document(value any) error {
	var encoded bytes.Buffer
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(value), encoder.Close()); err != nil {
		return fmt.Errorf("encoding the output: %w", err)
	}
	_, err := s.writer.Write(escapeHidden(encoded.Bytes(), func(dst []byte, r rune) []byte {
		return fmt.Appendf(dst, `\U%08X`, r)
	}))
	return err
}

// scalar returns s for Document. A string with hidden characters gets double quotes, where alone YAML has escapes.
func scalar(s string) any {
	if strings.ContainsFunc(s, text.Hidden) {
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: strings.ToValidUTF8(s, "\ufffd")}
	}
	return s
}

func yamlValue(node rawjson.Node) any {
	switch node.Kind {
	case '{':
		object := map[any]any{}
		for _, member := range node.Members() {
			object[scalar(member.Name)] = yamlValue(member)
		}
		return object
	case '[':
		array := []any{}
		for _, element := range node.Members() {
			array = append(array, yamlValue(element))
		}
		return array
	case '"':
		return scalar(node.Text())
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(node.Raw())}
	}
}

// escapeHidden escapes the hidden characters that an encoder lets through. They can only be inside its strings.
func escapeHidden(encoded []byte, escape func([]byte, rune) []byte) []byte {
	safe := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r != '\n' && text.Hidden(r) {
			safe = escape(safe, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	return safe
}

var backslashOrNewline = regexp.MustCompile(`\\(\\|u000a)`)

// Outline lays JSON out for reading and comparing: keys sorted, one value a line, numbers as written and hidden
// characters escaped. A string goes on to a new line after each \n in it, further in than any member beside it.
func Outline(node rawjson.Node) string {
	var indented bytes.Buffer
	if err := json.Indent(&indented, rawjson.Canonical(node), "", "  "); err != nil {
		return string(rawjson.Canonical(node)) + "\n" // too deep to indent
	}
	var outline strings.Builder
	for line := range strings.Lines(indented.String() + "\n") {
		if strings.Contains(line, `\u000a`) {
			next := "\\n\n" + line[:len(line)-len(strings.TrimLeft(line, " "))] + "  ↳ "
			line = backslashOrNewline.ReplaceAllStringFunc(line, func(escape string) string {
				if escape == `\\` {
					return escape
				}
				return next
			})
		}
		outline.WriteString(line)
	}
	return outline.String()
}
