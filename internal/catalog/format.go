package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"encoding/json/jsontext"
	"encoding/json/v2"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

const format = "toolbind.dev/catalog/v1"

// document is a catalog in a ConfigMap or a file.
type document struct {
	Format       string         `json:"format"`
	Namespace    string         `json:"namespace,omitzero"`
	Server       string         `json:"server,omitzero"`
	Revision     string         `json:"protocolVersion"`
	Capabilities jsontext.Value `json:"capabilities,omitzero"`
	Observed     []entry        `json:"observed"`
	// Accepted has a definition only where it differs from the observed one.
	Accepted []entry `json:"accepted"`
	Pin      []entry `json:"pin,omitempty"`
	Skipped  []Skip  `json:"skipped,omitempty"`
}

// sloppy admits a server's capabilities as it wrote them. Definitions are parsed strictly on their own.
func sloppy() json.Options { return jsontext.AllowDuplicateNames(true) }

type entry struct {
	Name       string         `json:"name"`
	Digest     string         `json:"digest"`
	Definition jsontext.Value `json:"definition,omitzero"`
}

// encodeSet leaves out the definitions that are known from elsewhere.
func encodeSet(set Set, known func(*Tool) bool) []entry {
	list := make([]entry, len(set))
	for i, tool := range set {
		if list[i] = (entry{Name: tool.Name, Digest: tool.Digest}); !known(tool) {
			list[i].Definition = tool.Definition.Bytes()
		}
	}
	return list
}

func (c *Catalog) encode(server types.NamespacedName, options ...json.Options) ([]byte, error) {
	return json.Marshal(document{
		Format: format, Namespace: server.Namespace, Server: server.Name,
		Revision: c.Revision, Capabilities: c.Capabilities.Bytes(), Skipped: c.Skipped,
		Observed: encodeSet(c.Observed, func(*Tool) bool { return false }),
		Accepted: encodeSet(c.Accepted, c.Observed.Has),
		Pin:      encodeSet(c.Pin, func(*Tool) bool { return true }),
	}, append(options, jsontext.PreserveRawStrings(true), sloppy())...)
}

func (d *document) catalog() (*Catalog, error) {
	if d.Format != format {
		return nil, fmt.Errorf("its format is %q, and this version of Toolbind reads %q", d.Format, format)
	}
	observed, err1 := decodeSet(d.Observed)
	accepted, err2 := decodeSet(d.Accepted)
	pin, err3 := decodeSet(d.Pin)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(observed, func(tool *Tool) bool { return !tool.Definition.Exists() }); i >= 0 {
		return nil, fmt.Errorf("tool %q has no definition", observed[i].Name)
	}
	return &Catalog{
		Revision: d.Revision, Capabilities: rawjson.Raw(rawjson.Canonical(rawjson.Raw(d.Capabilities))),
		Observed: observed, Skipped: d.Skipped,
		Accepted: reuse(accepted, observed), Pin: reuse(pin, observed),
	}, nil
}

func decodeSet(entries []entry) (Set, error) {
	set := make(Set, len(entries))
	for i, e := range entries {
		if i > 0 && entries[i-1].Name >= e.Name {
			return nil, fmt.Errorf("tool %q is repeated or out of order", e.Name)
		}
		if set[i] = (&Tool{Name: e.Name, Digest: e.Digest}); e.Definition == nil {
			continue
		}
		tool, err := newTool(e.Name, rawjson.Raw(e.Definition))
		if err != nil {
			return nil, fmt.Errorf("tool %q: %w", e.Name, err)
		}
		if tool.Digest != e.Digest || tool.Definition.Get("name").Text() != e.Name {
			return nil, fmt.Errorf("tool %q does not match its name and digest", e.Name)
		}
		set[i] = tool
	}
	return set, nil
}

// Exported is one server's catalog in a file.
type Exported struct {
	Server  types.NamespacedName
	Catalog *Catalog
}

// Export returns the catalog as a file, laid out to be read in a diff, with hidden characters escaped. Files may be
// concatenated.
func (c *Catalog) Export(server types.NamespacedName) ([]byte, error) {
	data, err := c.encode(server, jsontext.WithIndent("  "))
	file := make([]byte, 0, len(data)+1)
	for _, r := range string(data) {
		if r == '\n' { // only ever layout: JSON escapes it in a string
			file = append(file, '\n')
		} else {
			file = text.AppendVisible(file, r)
		}
	}
	return append(file, '\n'), err
}

// Import reads exported catalogs. The file may have a byte order mark, and so be UTF-16, as PowerShell writes it.
func Import(file []byte) ([]Exported, error) {
	const advice = `write it again with "kubectl toolbind export"`
	decoder := jsontext.NewDecoder(transform.NewReader(bytes.NewReader(file), unicode.BOMOverride(encoding.Nop.NewDecoder())), sloppy())
	var all []Exported
	for {
		var d document
		switch err := json.UnmarshalDecode(decoder, &d); {
		case errors.Is(err, io.EOF) && len(all) > 0:
			return all, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("the catalog file is empty; " + advice)
		case err != nil:
			return nil, fmt.Errorf("this is not a catalog file: %w; %s", err, advice)
		}
		c, err := d.catalog()
		if err != nil {
			return nil, fmt.Errorf("the catalog file cannot be used: %w; %s", err, advice)
		}
		all = append(all, Exported{Server: types.NamespacedName{Namespace: d.Namespace, Name: d.Server}, Catalog: c})
	}
}
