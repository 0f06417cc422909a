package schema

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"encoding/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

const (
	location = "mcp:///schema"
	// The library's compiler takes time with the square of the number of subschemas.
	maxObjects = 5000
)

type compiled struct {
	root *jsonschema.Schema
	// spellings maps the fold of each property name, at any depth, to the names that have it.
	spellings map[string][]string
	// anchors are where a dynamic reference may lead, besides its static target.
	anchors    []*jsonschema.Schema
	backtracks bool
	fitting    fitting
}

// compile tries the dialect that MCP prescribes, then those that servers use without saying so.
func compile(raw []byte) (*compiled, error) {
	source, err := rawjson.Parse(raw)
	if err != nil {
		return nil, err
	}
	if countObjects(source) > maxObjects {
		return nil, fmt.Errorf("it has more than %d subschemas", maxObjects)
	}
	var first error
	for _, draft := range []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7, jsonschema.Draft4} {
		compiler := newCompiler(draft)
		root, err := compileRoot(compiler, source)
		if err == nil {
			return index(root, appendAnchors(nil, compiler, source, ""))
		}
		first = cmp.Or(first, err)
		source = source.Without("$schema") // it may name a dialect that the schema does not keep to
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](first); ok {
		if faults, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			return nil, explain(faults, nil)
		}
	}
	return nil, errors.New(text.Line(first.Error(), maxFaultText))
}

func newCompiler(draft *jsonschema.Draft) *jsonschema.Compiler {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(draft)
	compiler.UseLoader(noLoader{}) // the default reads files
	compiler.UseRegexpEngine(compilePattern)
	return compiler
}

func compileRoot(compiler *jsonschema.Compiler, source rawjson.Node) (*jsonschema.Schema, error) {
	if err := compiler.AddResource(location, source.Any()); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

// appendAnchors appends the dynamic anchors under n. The validator may jump to one that no other keyword leads to.
func appendAnchors(dst []*jsonschema.Schema, compiler *jsonschema.Compiler, n rawjson.Node, at jsontext.Pointer) []*jsonschema.Schema {
	if n.Get("$dynamicAnchor").Kind == '"' {
		// What does not compile is data, such as an example.
		anchor, _ := compiler.Compile(location + "#" + (&url.URL{Fragment: string(at)}).EscapedFragment())
		dst = appendSet(dst, anchor)
	}
	for i, member := range n.Members() {
		if !n.IsObject() {
			member.Name = strconv.Itoa(i)
		}
		if len(member.Members()) > 0 {
			dst = appendAnchors(dst, compiler, member, at.AppendToken(member.Name))
		}
	}
	return dst
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a $ref to another document is never fetched")
}

func countObjects(n rawjson.Node) int {
	count := 0
	if n.IsObject() {
		count++
	}
	for _, member := range n.Members() {
		count += countObjects(member)
	}
	return count
}

func index(root *jsonschema.Schema, anchors []*jsonschema.Schema) (*compiled, error) {
	c := &compiled{root: root, spellings: map[string][]string{}, fitting: fitting{seed: maphash.MakeSeed()}}
	anchored := map[string]bool{}
	all := reach(root, func(dst []*jsonschema.Schema, s *jsonschema.Schema) []*jsonschema.Schema {
		if s == root {
			dst = append(dst, anchors...)
		}
		return appendBelow(appendBeside(dst, s), s)
	})
	for _, s := range all {
		s.Format = nil // an annotation in 2020-12, and servers of older dialects mean no more by it
		if fitsDraft6(s) {
			s.DraftVersion = 6 // from draft 7 on, the library copies each string in case it must decode it
		}
		for name := range s.Properties {
			if fold := rawjson.Fold(name); !slices.Contains(c.spellings[fold], name) {
				c.spellings[fold] = append(c.spellings[fold], name)
			}
		}
		c.backtracks = c.backtracks || backtracks(s.Pattern)
		for pattern := range s.PatternProperties {
			c.backtracks = c.backtracks || backtracks(pattern)
		}
		if s.DynamicAnchor != "" || s.RecursiveAnchor {
			anchored[s.DynamicAnchor] = true
			c.anchors = append(c.anchors, s)
		}
	}
	if len(anchored) == len(c.anchors) {
		c.anchors = nil // no anchor overrides another
	}
	trial := c.surveyor(nil)
	defer trial.release()
	if err := trial.survey(new(rawjson.Null())); err != nil {
		return nil, errors.New("its references loop, or multiply beyond the cost limit")
	}
	return c, nil
}

// fitsDraft6 reports whether s has none of the keywords that later dialects added or changed.
func fitsDraft6(s *jsonschema.Schema) bool {
	return s.DraftVersion > 6 && len(appendBelow(nil, s)) == 0 && s.AdditionalProperties == nil && len(s.DependentRequired) == 0 &&
		len(appendBeside(nil, s)) == len(s.AllOf)+len(s.AnyOf)+len(s.OneOf)
}

func properties(root *jsonschema.Schema) []Property {
	types := map[string][]string{}
	for _, s := range reach(root, appendBeside) {
		for name, property := range s.Properties {
			named := types[name]
			for _, part := range reach(property, appendBeside) {
				if part.Types != nil {
					named = append(named, part.Types.ToStrings()...)
				}
			}
			types[name] = named
		}
	}
	list := make([]Property, 0, len(types))
	for _, name := range slices.Sorted(maps.Keys(types)) {
		list = append(list, Property{Name: name, TakesText: len(types[name]) == 0 || slices.Contains(types[name], "string")})
	}
	return list
}
