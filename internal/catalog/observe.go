package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"encoding/json/jsontext"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

const (
	maxName       = 256
	maxDefinition = 1 << 20
	maxSkipped    = 100
)

// Observe digests what a server listed. An entry that cannot be served is skipped, and costs the others nothing.
// The listing keeps no part of its arguments.
func Observe(revision, instructions string, capabilities rawjson.Node, definitions []rawjson.Node) *Listing {
	listing := &Listing{Revision: strings.Clone(revision), Capabilities: rawjson.Raw(rawjson.Canonical(capabilities))}
	skip := func(name string, why error) {
		listing.Skipped = append(listing.Skipped, Skip{Name: text.Line(name, maxName), Reason: text.Line(why.Error(), 256)})
	}
	tools, ambiguous := map[string]*Tool{}, map[string]bool{}
	add := func(name string, definition rawjson.Node) {
		tool, err := newTool(name, definition)
		switch twin := tools[name]; {
		case err != nil:
			ambiguous[name] = true
			skip(name, err)
		case twin == nil:
			tools[tool.Name] = tool
		case twin.Digest != tool.Digest:
			ambiguous[name] = true
			skip(name, errors.New("the server lists different tools under this name"))
		}
	}
	if instructions != "" {
		add("", rawjson.Object(rawjson.String(instructions).As("instructions")))
	}
	for _, definition := range definitions {
		name := definition.Get("name").Text()
		if err := CheckName(name); err != nil {
			skip(name, err)
		} else {
			add(name, definition)
		}
	}
	maps.DeleteFunc(tools, func(name string, _ *Tool) bool { return ambiguous[name] })
	listing.Observed = slices.SortedFunc(maps.Values(tools), byName)
	slices.SortFunc(listing.Skipped, func(a, b Skip) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Reason, b.Reason)) })
	listing.Skipped = slices.Compact(listing.Skipped)
	listing.Skipped = slices.Clone(listing.Skipped[:min(len(listing.Skipped), maxSkipped)])
	return listing
}

// CheckName says why a tool cannot have a name, if it cannot.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("it has no name")
	case len(name) > maxName:
		return fmt.Errorf("its name is longer than %d bytes", maxName)
	case strings.ContainsFunc(name, text.Hidden):
		return errors.New("its name has a control or invisible character")
	}
	return nil
}

func newTool(name string, definition rawjson.Node) (*Tool, error) {
	compact := jsontext.Value(bytes.Clone(definition.Bytes()))
	parsed, err := rawjson.Parse(compact)
	if err != nil {
		return nil, fmt.Errorf("its definition is not sound JSON: %w", err)
	}
	// A client that is blind to case would show the model a name or a schema that no rule has seen.
	for _, member := range parsed.Members() {
		for _, field := range []string{"name", "description", "inputSchema", "outputSchema"} {
			if member.Name != field && rawjson.Fold(member.Name) == rawjson.Fold(field) {
				return nil, fmt.Errorf("its definition spells %q as %q", field, member.Name)
			}
		}
	}
	if err := compact.Compact(); err != nil {
		return nil, err
	}
	if len(compact) > maxDefinition {
		return nil, fmt.Errorf("its definition is larger than %d MiB", maxDefinition>>20)
	}
	definition = rawjson.Raw(compact)
	return &Tool{Name: strings.Clone(name), Digest: Digest(definition), Definition: definition}, nil
}
