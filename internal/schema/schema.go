// Package schema holds JSON values to the schemas that servers publish, at a bounded cost and without fetching anything.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

const (
	maxFaults    = 5
	maxFaultText = 300
)

// Schema is a JSON Schema that is known to compile. It is safe for concurrent use.
type Schema struct {
	// Properties are the top-level members that the schema declares, by name.
	Properties []Property

	// The compiled form is ten times the size of the text and most tools are never called, so it is kept only from
	// its first use.
	compiled func() (*compiled, error)
}

// Property is a member that a schema declares.
type Property struct {
	Name string
	// TakesText is false if the member's type rules out a string.
	TakesText bool
}

// New checks a schema. An absent or null one allows everything.
func New(source rawjson.Node) (*Schema, error) {
	raw := source.Bytes()
	if !source.IsSet() {
		raw = []byte("true")
	}
	trial, err := compile(raw)
	if err != nil {
		return nil, err
	}
	return &Schema{
		Properties: properties(trial.root),
		compiled:   sync.OnceValues(func() (*compiled, error) { return compile(raw) }),
	}, nil
}

// Property returns the top-level member of this name, if the schema declares it.
func (s *Schema) Property(name string) (Property, bool) {
	i, found := slices.BinarySearchFunc(s.Properties, name, func(p Property, name string) int { return strings.Compare(p.Name, name) })
	if !found {
		return Property{}, false
	}
	return s.Properties[i], true
}

// Keys are what policy adds to a schema's own account of a call's keys.
type Keys struct {
	// Read maps the rawjson.Fold of each key that policy reads or sets to its spellings.
	Read map[string][]string
	// Secret are the top-level keys whose values no error may quote.
	Secret []string
}

// Validate says why a value does not fit. With keys, it also refuses a key that policy and a case-blind parser would
// read differently.
func (s *Schema) Validate(value rawjson.Node, keys *Keys) (err error) {
	c, err := s.compiled()
	if err != nil {
		return err
	}
	if c.backtracks {
		defer recoverTimeout(&err)
	}
	surveyor := c.surveyor(keys)
	defer surveyor.release()
	if err := surveyor.survey(&value); err != nil {
		return err
	}
	err = c.judge(value, &surveyor.outline)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		var secret []string
		if keys != nil {
			secret = keys.Secret
		}
		return explain(invalid, secret)
	}
	return err
}

// judge asks the validator about the outline if that saves work. Faults come from the value, since they name its parts.
func (c *compiled) judge(value rawjson.Node, o *outline) error {
	if c.fitting.has(o) {
		return nil
	}
	if len(o.text) > value.Size()/2 || c.root.Validate(rawjson.Raw(o.text).Any()) != nil {
		if err := c.root.Validate(value.Any()); err != nil {
			return err
		}
	}
	c.fitting.add(o)
	return nil
}

// explain lists the first few faults, each with the place of its value.
func explain(invalid *jsonschema.ValidationError, secret []string) error {
	leaves := appendLeaves(nil, invalid)
	slices.SortStableFunc(leaves, func(a, b *jsonschema.ValidationError) int {
		return slices.Compare(a.InstanceLocation, b.InstanceLocation)
	})
	printer := message.NewPrinter(language.English)
	var faults []string
	for _, leaf := range leaves[:min(len(leaves), maxFaults)] {
		at := leaf.InstanceLocation
		if len(at) > 0 && slices.Contains(secret, at[0]) {
			faults = append(faults, fmt.Sprintf("the value that the binding injects as %q is not valid", at[0]))
			continue
		}
		fault := "at " + place(at) + ": "
		if pattern, ok := leaf.ErrorKind.(*kind.Pattern); ok {
			fault += fmt.Sprintf("does not match the pattern %q", pattern.Want) // the library would quote the whole value
		} else {
			fault += leaf.ErrorKind.LocalizedString(printer)
		}
		faults = append(faults, text.Line(fault, maxFaultText))
	}
	if len(leaves) > maxFaults {
		faults = append(faults, fmt.Sprintf("and %d more", len(leaves)-maxFaults))
	}
	return errors.New(strings.Join(slices.Compact(faults), "; "))
}

func appendLeaves(leaves []*jsonschema.ValidationError, fault *jsonschema.ValidationError) []*jsonschema.ValidationError {
	if _, ofKey := fault.ErrorKind.(*kind.PropertyNames); ofKey || len(fault.Causes) == 0 {
		return append(leaves, fault)
	}
	for _, cause := range fault.Causes {
		leaves = appendLeaves(leaves, cause)
	}
	return leaves
}

func place(path []string) string {
	if len(path) == 0 {
		return "the top level"
	}
	return "/" + strings.Join(path, "/")
}
